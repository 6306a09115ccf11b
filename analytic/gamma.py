"""The gamma distribution, accurate at any shape."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from truepost.analytic.densities import gamma
from truepost.analytic.marginal import ClosedForm, Marginal
from truepost.analytic.scale_axis import ScaleAxis, ScalePrior
from truepost.analytic.tabulated import Tabulated
from truepost.cases.arrays import Array

# Beyond this shape SciPy's density loses digits, and its series for the lower tail stops unconverged.
LARGEST_CLOSED_SHAPE = 2e4


def gamma_marginal(shape: float, rate: float) -> Marginal:
    if shape <= LARGEST_CLOSED_SHAPE:
        return ClosedForm(stats.gamma(shape, scale=1 / rate))
    return _NarrowGamma(shape, rate)


class _NarrowGamma(Tabulated):
    def __init__(self, shape: float, rate: float) -> None:
        self._formula = gamma(shape, rate)
        axis = ScaleAxis("the rate", ScalePrior(self._formula, 1.0), [], 1 / math.sqrt(shape), (0, 0))

        def log_density(t: Array) -> Array:
            # t − (e^t − 1), by its series where the difference would cancel.
            series = -(t**2) * np.polyval([1 / math.factorial(order) for order in range(9, 1, -1)], t)
            return np.asarray(shape * np.where(np.abs(t) < 0.05, series, t - np.expm1(t)))

        super().__init__(axis.integrate(log_density), 0, axis, math.inf)

    def logpdf(self, x: ArrayLike) -> Any:
        values = np.asarray(x, dtype=float)
        return np.where((values == 0) | np.isinf(values), -np.inf, self._formula.at(values))[()]
