"""The beta distribution, accurate at any shapes."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betainc, betaincc, betainccinv, betaincinv, expit, ndtri, xlogy

from truepost.analytic.distributions.base import Marginal
from truepost.analytic.distributions.priors import BUILT_IN
from truepost.analytic.distributions.special import LOG_ROOT_TWO_PI, stirling_remainder
from truepost.analytic.quadrature import adaptive
from truepost.analytic.quadrature.roots import solve_increasing
from truepost.analytic.quadrature.scale_axis import ScaleAxis, ScalePrior
from truepost.analytic.quadrature.tabulated import Tabulated
from truepost.cases.validation import Array

# With both shapes large SciPy's quantiles drift: by 1e-6 sd at 1e10, and by a third of one at 1e14.
MAX_CLOSED_SHAPE = 2e4
# Smaller odds are no normal doubles.
MAX_LOG_ODDS = 708.0


def beta_marginal(alpha: float, beta: float) -> Marginal:
    return (_Beta if min(alpha, beta) <= MAX_CLOSED_SHAPE else _NarrowBeta)(alpha, beta)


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


def beta_logpdf(alpha: float, beta: float, x: Array) -> Array:
    """SciPy's log density loses its digits at large shapes, and its density overflows beside a pole."""
    p = np.asarray(x, dtype=np.longdouble)
    with np.errstate(all="ignore"):
        t = np.log(p / (1 - p) * beta / alpha)
        inside = log_density_of_log_odds(alpha, beta, t) - np.log(p) - np.log1p(-p)
        at_end = np.where(x == 0, xlogy(alpha - 1, 0) + math.log(beta), xlogy(beta - 1, 0) + math.log(alpha))
        return np.where((x < 0) | (x > 1), -np.inf, np.where((x == 0) | (x == 1), at_end, inside)).astype(float)


class _Beta(Marginal):
    def __init__(self, alpha: float, beta: float) -> None:
        self.alpha, self.beta = alpha, beta

    def logpdf(self, x: ArrayLike) -> Any:
        return beta_logpdf(self.alpha, self.beta, np.asarray(x, dtype=float))[()]

    def _pdf(self, x: Array) -> Array:
        return np.asarray(np.exp(self.logpdf(x)))

    def _tail(self, x: Array, upper: bool) -> Array:
        return np.asarray((betaincc if upper else betainc)(self.alpha, self.beta, np.clip(x, 0, 1)))

    def _quantile(self, tail: Array, upper: bool) -> Array:
        """SciPy's inverse is checked, since it is many sd off at some shapes, such as 1e12 and 1,000."""
        x = np.asarray((betainccinv if upper else betaincinv)(self.alpha, self.beta, tail))
        # This is quicker than `betaincc`. Where it is coarser, that only costs a solve.
        reached = betainc(self.beta, self.alpha, 1 - x) if upper else betainc(self.alpha, self.beta, x)
        if (off := ~(np.abs(reached / tail - 1) < 1e-13)).any():
            x[off] = self._solve(tail[off], upper)
        return x

    def _solve(self, tail: Array, upper: bool) -> Array:
        """The quantiles, by way of their log odds."""
        a, b = (self.beta, self.alpha) if upper else (self.alpha, self.beta)
        centre, wanted = math.log(a / b), np.log(tail)

        # The log of this tail is concave, so Newton's method closes in on it from anywhere.
        def miss_and_slope(u: Array, which: Array) -> tuple[Array, Array]:
            logs, left = np.empty_like(u), u < 0
            logs[left], logs[~left] = np.log(betainc(a, b, expit(u[left]))), np.log(betaincc(b, a, expit(-u[~left])))
            return logs - wanted[which], np.exp(log_density_of_log_odds(a, b, u - centre).astype(float) - logs)

        reach = np.full_like(tail, MAX_LOG_ODDS)
        start = np.clip(centre + ndtri(tail) * math.sqrt(1 / a + 1 / b), -reach, reach)
        root = solve_increasing(miss_and_slope, start, -reach, reach)
        return np.asarray(expit(-root if upper else root))

    def mean(self) -> float:
        return self.alpha / (self.alpha + self.beta)

    def var(self) -> float:
        total = self.alpha + self.beta
        return self.mean() * (self.beta / total) / (total + 1)

    def support(self) -> tuple[float, float]:
        return 0.0, 1.0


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
