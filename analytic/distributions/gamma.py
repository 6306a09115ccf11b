"""The gamma distribution, accurate at any shape."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import gammainc, gammaincc, gammainccinv, gammaincinv, gammaln, xlogy

from truepost.analytic.distributions.base import Marginal
from truepost.analytic.distributions.priors import gamma
from truepost.analytic.quadrature.scale_axis import ScaleAxis, ScalePrior
from truepost.analytic.quadrature.tabulated import Tabulated
from truepost.cases.validation import Array

# Beyond this shape SciPy's density loses digits, and its series for the lower tail stops unconverged.
MAX_CLOSED_SHAPE = 2e4


def gamma_marginal(shape: float, rate: float) -> Marginal:
    if shape <= MAX_CLOSED_SHAPE:
        return _Gamma(shape, rate)
    return _NarrowGamma(shape, rate)


class _Gamma(Marginal):
    """On SciPy's special functions, since scipy.stats is slow to import."""

    def __init__(self, shape: float, rate: float) -> None:
        self.shape, self.rate = shape, rate

    def logpdf(self, x: ArrayLike) -> Any:
        scaled = self.rate * np.asarray(x, dtype=float)
        with np.errstate(invalid="ignore"):
            inside = xlogy(self.shape - 1, scaled) - scaled - gammaln(self.shape) + math.log(self.rate)
        return np.where((scaled < 0) | np.isinf(scaled), -np.inf, inside)[()]

    def _pdf(self, x: Array) -> Array:
        return np.asarray(np.exp(self.logpdf(x)))

    def _tail(self, x: Array, upper: bool) -> Array:
        return np.asarray((gammaincc if upper else gammainc)(self.shape, self.rate * np.maximum(x, 0)))

    def _quantile(self, tail: Array, upper: bool) -> Array:
        return np.asarray((gammainccinv if upper else gammaincinv)(self.shape, tail) / self.rate)

    def mean(self) -> float:
        return self.shape / self.rate

    def var(self) -> float:
        return self.shape / self.rate**2

    def support(self) -> tuple[float, float]:
        return 0.0, math.inf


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

    def precise_logpdf(self, x: float) -> float:
        return float(self.logpdf(x))
