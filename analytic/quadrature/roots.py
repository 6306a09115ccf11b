"""Solves many increasing equations at once."""

from collections.abc import Callable

import numpy as np

from truepost.cases.errors import AccuracyError
from truepost.cases.validation import Array

MAX_STEPS = 200
# Newton's method squares its error, so what follows a step this small is far below rounding.
LAST_STEP = 1e-12


def solve_increasing(
    miss_and_slope: Callable[[Array, Array], tuple[Array, Array]], start: Array, low: Array, high: Array
) -> Array:
    """Newton's method, falling back on bisection, for coordinates of order 1.

    `miss_and_slope(x, which)` gives the function and its derivative for the equations numbered
    `which`. SciPy's `find_root` uses no derivative, and its set-up alone outlasts a whole solve here.
    """
    roots = np.array(start, dtype=float)
    which = np.arange(roots.size)
    x, last_step = roots.copy(), high - low
    for _ in range(MAX_STEPS):
        with np.errstate(all="ignore"):
            miss, slope = miss_and_slope(x, which)
            step = np.where(miss == 0, 0.0, -miss / slope)
        low, high = np.where(miss < 0, x, low), np.where(miss > 0, x, high)
        trusted = (x + step >= low) & (x + step <= high) & (np.abs(step) <= 0.7 * last_step)
        step = np.where(trusted, step, (low + high) / 2 - x)
        roots[which] = x = x + step
        going = np.abs(step) > np.where(trusted, LAST_STEP, 1e-15) * np.maximum(1, np.abs(x))
        if not going.any():
            return roots
        last_step = np.where(trusted, np.abs(step), high - low)
        which, x, low, high, last_step = which[going], x[going], low[going], high[going], last_step[going]
    raise AccuracyError("A quantile of the exact posterior could not be found.")
