"""The predictive distributions of counts, which keep their digits where SciPy's do not."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import stats
from scipy.special import betainc, betaincc, gammainc, gammaincc

from truepost.analytic.distributions.base import Marginal
from truepost.analytic.quadrature.piecewise import Piecewise
from truepost.cases.errors import AccuracyError
from truepost.cases.validation import Array


class Count(Marginal):
    """A distribution on 0, 1, 2 …, whose `pdf` is a probability."""

    discrete = True

    def support(self) -> tuple[float, float]:
        return 0.0, math.inf

    def _ceiling(self, tail: Array) -> Array:
        """A count with at most this tail above it, by Cantelli's inequality."""
        return np.asarray(self.mean() + self.std() / np.sqrt(tail))

    def _quantile(self, tail: Array, upper: bool) -> Array:
        """The least count that reaches each tail, by bisection."""
        high = np.ceil(np.minimum(self._ceiling(tail), self.support()[1]))
        low = np.full_like(tail, -1.0)
        while ((low < (middle := np.floor((low + high) / 2))) & (middle < high)).any():
            reached = self._tail(middle, True) <= tail if upper else self._tail(middle, False) >= tail
            low, high = np.where(reached, low, middle), np.where(reached, middle, high)
        return np.asarray(high)


class Finite(Marginal):
    """Whole numbers in order, by default from 0. `support` is given where it reaches past them."""

    discrete = True

    def __init__(self, mass: Array, values: Array | None = None, support: tuple[float, float] | None = None) -> None:
        self.mass, self.values = mass, np.arange(len(mass), dtype=float) if values is None else values
        self._support = support or self.values[[0, -1]]
        self._below, self._above = np.cumsum(np.append(0, mass)), np.cumsum(np.append(0, mass[::-1]))[::-1]

    def support(self) -> tuple[float, float]:
        return float(self._support[0]), float(self._support[1])

    def _pdf(self, x: Array) -> Array:
        at = np.minimum(np.searchsorted(self.values, x), len(self.mass) - 1)
        return np.where(self.values[at] == x, self.mass[at], 0.0)

    def _tail(self, x: Array, upper: bool) -> Array:
        return np.asarray((self._above if upper else self._below)[np.searchsorted(self.values, x, side="right")])

    def _quantile(self, tail: Array, upper: bool) -> Array:
        at = np.searchsorted(-self._above[1:], -tail) if upper else np.searchsorted(self._below[1:], tail)
        return np.asarray(self.values[at])

    def mean(self) -> float:
        return float(self.values @ self.mass)

    def var(self) -> float:
        return float((self.values - self.mean()) ** 2 @ self.mass)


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


class MixedPoisson(Count):
    """Poisson with the mean `exposure` times a tabulated `rate`."""

    smallest_tail = 1e-14

    def __init__(self, rate: Piecewise, exposure: float) -> None:
        self._rate, self._exposure = rate, exposure

    def _averaged(self, function: Callable[[float, Array], Array], counts: Array) -> Array:
        """For each count, the mean of a function of it and of the Poisson's mean."""

        def of_rate(count: float, rate: Array) -> Array:
            return function(count, rate * self._exposure)

        # On the scale of its square root, a Poisson count has an sd of 1/2.
        cuts = np.maximum(np.sqrt(counts[:, None] + 1) + np.arange(-6, 7), 0) ** 2 / self._exposure
        return np.array([self._rate.average(partial(of_rate, k), own) for k, own in zip(counts, cuts, strict=True)])

    def _pdf(self, x: Array) -> Array:
        found, is_count = np.zeros(len(x)), (x >= 0) & (x == np.floor(x)) & (x < math.inf)
        found[is_count] = self._averaged(stats.poisson.pmf, x[is_count])
        return found

    def _tail(self, x: Array, upper: bool) -> Array:
        found, inside = np.where(x < 0, float(upper), float(not upper)), (x >= 0) & (x < math.inf)
        tail = gammainc if upper else gammaincc
        found[inside] = self._averaged(lambda count, mean: tail(count + 1, mean), np.floor(x[inside]))
        return found

    def _ceiling(self, tail: Array) -> Array:
        """The rate may have no variance, so half of the tail is left to it and half to the Poisson."""
        mean = self._rate.isf(tail / 2) * self._exposure
        return np.asarray(mean + np.sqrt(2 * mean / tail))

    def mean(self) -> float:
        return self._rate.mean() * self._exposure

    def var(self) -> float:
        return self.mean() + self._rate.var() * self._exposure**2
