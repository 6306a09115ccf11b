"""The predictive distributions of counts, which keep their digits where SciPy's do not."""

import math

import numpy as np
from scipy import stats
from scipy.special import betainc, betaincc

from truepost.analytic.distributions.base import Marginal
from truepost.cases.errors import AccuracyError
from truepost.cases.validation import Array


class Count(Marginal):
    """A distribution on 0, 1, 2 …, whose `pdf` is a probability."""

    discrete = True

    def support(self) -> tuple[float, float]:
        return 0.0, math.inf

    def _quantile(self, tail: Array, upper: bool) -> Array:
        """The least count that reaches each tail, by bisection."""
        # Cantelli's inequality bounds every quantile.
        high = np.ceil(np.minimum(self.mean() + self.std() / np.sqrt(tail), self.support()[1]))
        low = np.full_like(tail, -1.0)
        while ((low < (middle := np.floor((low + high) / 2))) & (middle < high)).any():
            reached = self._tail(middle, True) <= tail if upper else self._tail(middle, False) >= tail
            low, high = np.where(reached, low, middle), np.where(reached, middle, high)
        return np.asarray(high)


class Finite(Count):
    """The counts from 0 to len(mass) − 1."""

    def __init__(self, mass: Array) -> None:
        self._mass, self._counts = mass, np.arange(len(mass))

    def support(self) -> tuple[float, float]:
        return 0.0, float(self._counts[-1])

    def _pdf(self, x: Array) -> Array:
        return np.asarray((self._counts == x[:, None]) @ self._mass)

    def _tail(self, x: Array, upper: bool) -> Array:
        return np.asarray(((self._counts > x[:, None]) == upper) @ self._mass)

    def mean(self) -> float:
        return float(self._counts @ self._mass)

    def var(self) -> float:
        return float((self._counts - self.mean()) ** 2 @ self._mass)


class NegativeBinomial(Count):
    """Poisson with a Gamma(shape, scale) mean. SciPy's takes 1/(1 + scale), which rounds a small scale."""

    def __init__(self, shape: float, scale: float) -> None:
        self._shape, self._scale = shape, scale

    def _pdf(self, x: Array) -> Array:
        shape, scale = self._shape, self._scale
        if scale < 1:
            height = stats.beta.pdf(scale / (1 + scale), x + 1, shape)
        else:
            height = stats.beta.pdf(1 / (1 + scale), shape, x + 1)
        is_count = (x >= 0) & (x == np.floor(x))
        return np.where(is_count, height / (1 + scale) / (shape + x), 0.0)

    def _tail(self, x: Array, upper: bool) -> Array:
        shape, scale, beyond = self._shape, self._scale, np.floor(x) + 1
        if scale < 1:
            tail = (betainc if upper else betaincc)(beyond, shape, scale / (1 + scale))
        else:
            tail = (betaincc if upper else betainc)(shape, beyond, 1 / (1 + scale))
        if np.isnan(tail[(x >= 0) & (x < math.inf)]).any():
            raise AccuracyError("The predicted counts are too large for double precision.")
        return np.where(x < 0, upper, np.where(x == math.inf, not upper, tail))

    def mean(self) -> float:
        return self._shape * self._scale

    def var(self) -> float:
        return self.mean() * (1 + self._scale)
