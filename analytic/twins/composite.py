"""Distributions that are made from a table of masses, or from other distributions."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import logsumexp

from truepost.analytic.twins.univariate import Univariate, as_univariate
from truepost.cases.validation import Array


class Masses(Univariate):
    """Of the integers from `first` on, as logarithms along the last axis. They need not be normalised."""

    integer = True

    def __init__(self, log_masses: Array, first: float = 0) -> None:
        self._first, self._logs = first, log_masses - logsumexp(log_masses, axis=-1, keepdims=True)
        masses, none = np.exp(self._logs), np.zeros((*self._logs.shape[:-1], 1))
        self._below = np.concatenate([none, masses.cumsum(axis=-1)], axis=-1)
        self._above = np.concatenate([masses[..., ::-1].cumsum(axis=-1)[..., ::-1], none], axis=-1)

    def support(self) -> tuple[Any, Any]:
        return self._first, self._first + self._logs.shape[-1] - 1

    def _read(self, table: Array, at: Array) -> Array:
        at = np.clip(np.nan_to_num(at - self._first), 0, table.shape[-1] - 1).astype(int)
        return np.asarray(table[at] if table.ndim == 1 else table[np.arange(len(table)), at])

    def logpdf(self, x: Array) -> Array:
        return np.where(np.clip(np.floor(x), *self.support()) == x, self._read(self._logs, x), -np.inf)

    def tail(self, x: Array, upper: bool) -> Array:
        return self._read(self._above if upper else self._below, np.floor(x) + 1)


def tabulated(frozen: Any) -> Masses:
    """For SciPy's distributions that sum their tails one value at a time."""
    low, high = frozen.support()
    return Masses(frozen.logpmf(np.arange(low, high + 1)), low)


class Atom(Univariate):
    def __init__(self, place: float) -> None:
        self._place, self.integer = place, isinstance(place, int | np.integer)

    def support(self) -> tuple[Any, Any]:
        return self._place, self._place

    def logpdf(self, x: Array) -> Array:
        return np.where(x == self._place, 0.0, -np.inf)

    def mass(self, x: Array) -> Array:
        return np.exp(self.logpdf(x))

    def tail(self, x: Array, upper: bool) -> Array:
        return np.asarray((x >= self._place) != upper, float)


class Mixture(Univariate):
    def __init__(self, weights: Sequence[float] | Array, parts: Sequence[Any]) -> None:
        self._weights, self._parts = np.asarray(weights, float), list(map(as_univariate, parts))
        self.integer = all(part.integer for part in self._parts)

    def support(self) -> tuple[Any, Any]:
        return _hull([part.support() for part in self._parts])

    def reach(self) -> tuple[Any, Any]:
        return _hull([part.reach() for part in self._parts])

    def logpdf(self, x: Array) -> Array:
        with np.errstate(divide="ignore"):
            terms = [np.log(weight) + part.logpdf(x) for weight, part in zip(self._weights, self._parts, strict=True)]
            mass = 0 if self.integer else self.mass(x)
            return np.where(mass > 0, np.log(mass), logsumexp(terms, axis=0))

    def mass(self, x: Array) -> Array:
        return np.tensordot(self._weights, [part.mass(x) for part in self._parts], 1)

    def tail(self, x: Array, upper: bool) -> Array:
        return np.tensordot(self._weights, [part.tail(x, upper) for part in self._parts], 1)


def _hull(ranges: Sequence[tuple[Any, Any]]) -> tuple[Any, Any]:
    return min(low for low, _ in ranges), max(high for _, high in ranges)


class _Bounded(Univariate):
    """Both bounds belong to the support."""

    def __init__(self, whole: Any, lower: float = -np.inf, upper: float = np.inf) -> None:
        self.whole, self.lower, self.upper = as_univariate(whole), np.array(lower, float), np.array(upper, float)
        self.integer = self.whole.integer

    def support(self) -> tuple[Any, Any]:
        low, high = np.clip(self.whole.support(), self.lower, self.upper)
        return low, high

    def reach(self) -> tuple[Any, Any]:
        low, high = self.support()
        return low if np.isfinite(low) else self.whole.reach()[0], high if np.isfinite(high) else self.whole.reach()[1]

    def inside(self, x: Array) -> Array:
        return np.asarray((x >= self.lower) & (x <= self.upper))

    def before(self, x: Array) -> Array:
        return np.asarray(x - 1 if self.integer else np.nextafter(x, -np.inf))


class Truncated(_Bounded):
    def __init__(self, whole: Any, lower: float = -np.inf, upper: float = np.inf) -> None:
        super().__init__(whole, lower, upper)
        # Differences are taken in the tail that the range lies in, where they keep their digits.
        self._from_above = bool(self.whole.cdf(self.before(self.lower)) > 0.5)
        self._ends = self._level(self.before(self.lower)), self._level(self.upper)
        self._total = self._ends[1] - self._ends[0]

    def _level(self, x: Array) -> Array:
        """The CDF, less a constant."""
        return -self.whole.sf(x) if self._from_above else self.whole.cdf(x)

    def logpdf(self, x: Array) -> Array:
        return np.where(self.inside(x), self.whole.logpdf(x) - np.log(self._total), -np.inf)

    def mass(self, x: Array) -> Array:
        return np.asarray(self.inside(x) * self.whole.mass(x) / self._total)

    def tail(self, x: Array, upper: bool) -> Array:
        x = np.clip(x, self.before(self.lower), self.upper)
        share = self.whole.sf(x) - self.whole.sf(self.upper) if upper else self._level(x) - self._ends[0]
        if upper and self.whole.cdf(self.upper) < 0.5:
            share = self._ends[1] - self._level(x)
        return np.asarray(share / self._total)


class Censored(_Bounded):
    def _piled(self, x: Array) -> Array:
        return np.asarray(
            (x == self.lower) * self.whole.cdf(self.lower) + (x == self.upper) * self.whole.sf(self.before(self.upper))
        )

    def logpdf(self, x: Array) -> Array:
        with np.errstate(divide="ignore"):
            piled = self._piled(x)
            return np.where(piled > 0, np.log(piled), np.where(self.inside(x), self.whole.logpdf(x), -np.inf))

    def mass(self, x: Array) -> Array:
        return np.where((piled := self._piled(x)) > 0, piled, self.inside(x) * self.whole.mass(x))

    def tail(self, x: Array, upper: bool) -> Array:
        return np.where(x < self.lower, upper, np.where(x >= self.upper, not upper, self.whole.tail(x, upper)))

    def quantile(self, tail: Array, upper: bool) -> Array:
        return np.asarray(np.clip(self.whole.quantile(tail, upper), self.lower, self.upper))
