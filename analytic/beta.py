"""The beta distribution, accurate at any shapes."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from truepost.analytic import adaptive
from truepost.analytic.densities import BUILT_IN
from truepost.analytic.marginal import ClosedForm, Marginal
from truepost.analytic.scale_axis import ScaleAxis, ScalePrior
from truepost.analytic.special import LOG_ROOT_TWO_PI, stirling_remainder
from truepost.analytic.tabulated import Tabulated
from truepost.cases.arrays import Array

# With both shapes large SciPy's quantiles drift: by 1e-6 sd at 1e10, and by a third of one at 1e14.
LARGEST_CLOSED_SHAPE = 2e4


def beta_marginal(alpha: float, beta: float) -> Marginal:
    return (_Beta if min(alpha, beta) <= LARGEST_CLOSED_SHAPE else _NarrowBeta)(alpha, beta)


def odds_of_beta(alpha: float, beta: float) -> tuple[Tabulated, float]:
    """The distribution of p/(1 − p), and its error."""
    axis = odds_axis(alpha, beta, (alpha, beta))
    grid = adaptive.integrate(
        lambda t: log_density_of_log_odds(alpha, beta, t).astype(float), [axis.edges], [lambda t, peak: np.ones_like(t)]
    )
    return Tabulated(grid, 0, axis, beta), grid.error


def odds_axis(alpha: float, beta: float, decays: tuple[float, float], marks: Sequence[float] = ()) -> ScaleAxis:
    """The axis of t = log(odds·β/α), for an integrand that also changes at the odds `marks`."""
    flat_in_log, sharpness = ScalePrior(BUILT_IN["Jeffreys"](), 1.0), math.sqrt(1 / alpha + 1 / beta)
    return ScaleAxis("the odds", flat_in_log, [alpha / beta, *marks], min(sharpness, 10), decays)


def log_density_of_log_odds(alpha: float, beta: float, t: Array) -> Array:
    """Of t = log(odds·β/α), in long doubles, since its two terms cancel to first order."""
    few, many, sign = (alpha, beta, 1) if alpha < beta else (beta, alpha, -1)
    step, both = sign * t.astype(np.longdouble), np.longdouble(few) + many
    remainders = stirling_remainder(alpha + beta) - stirling_remainder(alpha) - stirling_remainder(beta)
    at_zero = remainders - math.log(1 / alpha + 1 / beta) / 2 - LOG_ROOT_TWO_PI
    return np.asarray(few * step - both * np.log1p(few / both * np.expm1(step)) + at_zero)


class _Beta(ClosedForm):
    def __init__(self, alpha: float, beta: float) -> None:
        super().__init__(stats.beta(alpha, beta))

    def logpdf(self, x: ArrayLike) -> Any:
        """SciPy's density keeps its digits at large shapes, and its log density does not."""
        height = self.pdf(x)
        return np.where(height > 1e-300, np.log(np.maximum(height, 1e-300)), super().logpdf(x))[()]


class _NarrowBeta(_Beta):
    smallest_tail = Tabulated.smallest_tail

    def __init__(self, alpha: float, beta: float) -> None:
        super().__init__(alpha, beta)
        self._odds = odds_of_beta(alpha, beta)[0]

    def _tail(self, x: Array, upper: bool) -> Array:
        p = np.clip(x, 0, 1)
        return self._odds._tail(p / (1 - p), upper)

    def _quantile(self, tail: Array, upper: bool) -> Array:
        odds = self._odds._quantile(tail, upper)
        return np.asarray(odds / (1 + odds))
