"""The distribution of one number, whether it has a density, masses, or both."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr, roots_legendre

from truepost.cases.validation import Array

_NODES, _WEIGHTS = roots_legendre(10)
_FAR_TAIL = 1e-30


class Univariate(ABC):
    """It has the methods of SciPy's frozen distributions. Where a value has mass, `logpdf` is that mass's logarithm."""

    integer = False
    proper = True

    @abstractmethod
    def support(self) -> tuple[Any, Any]: ...

    @abstractmethod
    def logpdf(self, x: Array) -> Array: ...

    @abstractmethod
    def tail(self, x: Array, upper: bool) -> Array:
        """The probability of at most `x`, or of more than `x` if `upper`."""

    def mass(self, x: Array) -> Array:
        return np.exp(self.logpdf(x)) if self.integer else np.zeros(np.shape(x))

    def reach(self) -> tuple[Any, Any]:
        """Values between which every quantile is looked for."""
        return self.support()

    def quantile(self, tail: Array, upper: bool) -> Array:
        """The least value at which the tail has come to `tail`, by bisection over the doubles in their order."""
        low, high = (_ordered(np.asarray(end + 0.0 * tail).view(np.int64)) for end in self.reach())
        for _ in range(64):
            middle = (low >> 1) + (high >> 1) + (low & high & 1)
            found = self.tail(_ordered(middle).view(float), upper)
            reached = found <= tail if upper else found >= tail
            low, high = np.where(reached, low, np.minimum(middle + 1, high)), np.where(reached, middle, high)
        return np.asarray(_ordered(high).view(float) + 0.0)

    def cdf(self, x: ArrayLike) -> Array:
        return self.tail(np.asarray(x, float), False)

    def sf(self, x: ArrayLike) -> Array:
        return self.tail(np.asarray(x, float), True)

    def ppf(self, p: ArrayLike) -> Array:
        p = np.asarray(p, float)
        return self._nearer_tail(np.minimum(p, 1 - p), p > 0.5)

    def from_score(self, z: ArrayLike) -> Array:
        return self._nearer_tail(ndtr(-np.abs(z)), np.asarray(z) > 0)

    def _nearer_tail(self, tail: Array, upper: Array) -> Array:
        return np.where(upper, self.quantile(tail, True), self.quantile(tail, False))


def _ordered(bits: Array) -> Array:
    """Maps the bits of doubles to integers in the same order, and back."""
    return np.where(bits < 0, bits ^ np.iinfo(np.int64).max, bits)


class Frozen(Univariate):
    """One of SciPy's."""

    def __init__(self, frozen: Any) -> None:
        self.frozen, self.integer = frozen, hasattr(frozen, "pmf")

    def support(self) -> tuple[Any, Any]:
        low, high = self.frozen.support()
        return low, high

    def logpdf(self, x: Array) -> Array:
        return np.asarray(self.frozen.logpmf(x) if self.integer else self.frozen.logpdf(x))

    def tail(self, x: Array, upper: bool) -> Array:
        return np.asarray(self.frozen.sf(x) if upper else self.frozen.cdf(x))

    def reach(self) -> tuple[Any, Any]:
        if not self.integer:
            return self.frozen.ppf(_FAR_TAIL), self.frozen.isf(_FAR_TAIL)
        low, high = self.support()
        return low, np.fmin(high, np.ceil(self.frozen.mean() + 1000 * self.frozen.std() + 100))

    def quantile(self, tail: Array, upper: bool) -> Array:
        # SciPy finds most discrete upper quantiles from 1 − p, which loses a far tail.
        if self.integer:
            return super().quantile(tail, upper)
        return np.asarray(self.frozen.isf(tail) if upper else self.frozen.ppf(tail))


def as_univariate(given: Any) -> Univariate:
    return given if isinstance(given, Univariate) else Frozen(given)


@dataclass
class Formula(Univariate):
    """Closed forms, which need hold only inside the support."""

    bounds: tuple[Any, Any]
    log_density: Callable[[Array], Array]
    tails: Callable[[Array, bool], Array]
    inverse: Callable[[Array, bool], Array]
    integer: bool = False
    proper: bool = True

    def support(self) -> tuple[Any, Any]:
        return self.bounds

    def logpdf(self, x: Array) -> Array:
        inside = (x >= self.bounds[0]) & (x <= self.bounds[1]) & np.isfinite(x)
        with np.errstate(all="ignore"):
            return np.where(inside, self.log_density(x), -np.inf)

    def tail(self, x: Array, upper: bool) -> Array:
        with np.errstate(all="ignore"):
            found = self.tails(np.floor(x) if self.integer else x, upper)
        return np.where(x < self.bounds[0], upper, np.where(x >= self.bounds[1], not upper, found))

    def reach(self) -> tuple[Any, Any]:
        return self.quantile(np.array(_FAR_TAIL), False), self.quantile(np.array(_FAR_TAIL), True)

    def quantile(self, tail: Array, upper: bool) -> Array:
        with np.errstate(all="ignore"):
            return np.asarray(np.clip(self.inverse(tail, upper), *self.bounds))


class Integrated(Univariate):
    """A density whose tails are its integrals, by Gauss's rule between `knots`. It need not be normalised."""

    def __init__(
        self, log_density: Callable[[Array], Array], knots: Array, bounds: tuple[float, float] = (-math.inf, math.inf)
    ) -> None:
        self._log_density, self._bounds, self._knots = log_density, bounds, np.unique(np.clip(knots, *bounds))
        self._log_total = 0.0
        self._log_total = float(np.nanmax(self.logpdf(self._knots)))
        masses = self._between(self._knots[:-1], self._knots[1:])
        self._log_total += math.log(masses.sum())
        masses /= masses.sum()
        self._below, self._above = np.append(0, masses.cumsum()), np.append(masses[::-1].cumsum()[::-1], 0)

    def support(self) -> tuple[Any, Any]:
        return self._bounds

    def logpdf(self, x: Array) -> Array:
        with np.errstate(all="ignore"):
            inside = (x >= self._bounds[0]) & (x <= self._bounds[1]) & np.isfinite(x)
            return np.where(inside, self._log_density(x) - self._log_total, -np.inf)

    def _between(self, low: Array, high: Array) -> Array:
        nodes = (low + high)[..., None] / 2 + (high - low)[..., None] / 2 * _NODES
        return np.asarray(np.nan_to_num(np.exp(self.logpdf(nodes))) @ _WEIGHTS * (high - low) / 2)

    def tail(self, x: Array, upper: bool) -> Array:
        x = np.asarray(np.clip(x, *self.reach()))
        at = np.clip(np.searchsorted(self._knots, x) - 1, 0, len(self._knots) - 2)
        if upper:
            return np.asarray(self._above[at + 1] + self._between(x, np.asarray(self._knots[at + 1])))
        return np.asarray(self._below[at] + self._between(np.asarray(self._knots[at]), x))

    def reach(self) -> tuple[Any, Any]:
        return self._knots[0], self._knots[-1]
