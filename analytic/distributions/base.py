"""The exact distribution of one number, with the methods of SciPy's frozen distributions."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr, ndtri

from truepost.analytic.distributions.hdi import densest_region, shortest_interval
from truepost.analytic.quadrature.roots import solve_increasing
from truepost.cases.errors import AccuracyError, InputError
from truepost.cases.validation import Array

# The score of a value at the edge of the support, where the true one is infinite.
MAX_SCORE = 37.0


class Marginal(ABC):
    """A distribution on the line.

    A mean that does not exist is NaN, or infinity for a positive quantity; such a variance is infinity.
    """

    discrete = False
    smallest_tail = 0.0
    """Tail probabilities below this are only known to be below it."""
    extrapolation_error = 0.0
    """The relative error that a tail past the grid, or a light spike, has left in the moments computed so far."""

    @abstractmethod
    def _pdf(self, x: Array) -> Array: ...

    @abstractmethod
    def _tail(self, x: Array, upper: bool) -> Array:
        """The probability of at most `x`, or of more than `x` if `upper`."""

    @abstractmethod
    def _quantile(self, tail: Array, upper: bool) -> Array:
        """The inverse of `_tail`, for probabilities above 0 and at most one half."""

    @abstractmethod
    def mean(self) -> float: ...

    @abstractmethod
    def var(self) -> float: ...

    def support(self) -> tuple[float, float]:
        return -math.inf, math.inf

    def landmarks(self) -> Array:
        """Values that show the spikes and steps which are too light for a scan of quantiles to meet."""
        return np.empty(0)

    def pdf(self, x: ArrayLike) -> Any:
        return _elementwise(lambda flat: np.where(np.isinf(flat), 0.0, self._pdf(flat)), x)

    def logpdf(self, x: ArrayLike) -> Any:
        with np.errstate(divide="ignore"):
            return np.log(self.pdf(x))

    def precise_logpdf(self, x: float) -> float:
        """The log density, or `AccuracyError` where only the density's absolute error is small."""
        if min(self.cdf(x), self.sf(x)) < self.smallest_tail * 1e7:
            raise AccuracyError(f"{x:g} is too far out for an accurate Bayes factor.")
        return float(self.logpdf(x))

    def cdf(self, x: ArrayLike) -> Any:
        return _elementwise(lambda flat: np.clip(self._tail(flat, False), 0, 1), x)

    def sf(self, x: ArrayLike) -> Any:
        return _elementwise(lambda flat: np.clip(self._tail(flat, True), 0, 1), x)

    def ppf(self, p: ArrayLike) -> Any:
        return _elementwise(lambda flat: self._either_tail(np.minimum(flat, 1 - flat), flat > 0.5), p)

    def isf(self, p: ArrayLike) -> Any:
        return _elementwise(lambda flat: self._either_tail(np.minimum(flat, 1 - flat), flat < 0.5), p)

    def std(self) -> float:
        return math.sqrt(self.var())

    def moments_if_known(self) -> tuple[float, float]:
        """The mean and sd, each NaN if it lies too far out in a tail to be computed."""
        found = [math.nan, math.nan]
        with suppress(AccuracyError):
            found[0] = self.mean()
            found[1] = self.std()
        return found[0], found[1]

    def median(self) -> float:
        return float(self._middle[1])

    def interval(self, level: float = 0.95) -> tuple[float, float]:
        """The equal-tailed interval."""
        tail = (1 - _level(level)) / 2
        return float(self.ppf(tail)), float(self.isf(tail))

    def hdi(self, level: float = 0.95) -> tuple[float, float]:
        """The shortest interval that holds `level` of the mass. See `hdr` for several modes."""
        return shortest_interval(self, _level(level))

    def hdr(self, level: float = 0.95) -> list[tuple[float, float]]:
        """The highest-density region, as one interval for each mode that it reaches."""
        return densest_region(self, _level(level))

    def rvs(self, size: int | tuple[int, ...] = 1, random_state: Any = None) -> Any:
        """Independent draws."""
        return self.from_score(np.random.default_rng(random_state).standard_normal(size))

    def to_score(self, x: ArrayLike) -> Any:
        """Φ⁻¹(F(x)), accurate in both tails."""

        def scores(flat: Array) -> Array:
            below = self.cdf(flat)
            result = ndtri(below)
            if (far := below > 0.999).any():
                result[far] = -ndtri(self.sf(flat[far]))
            return np.asarray(np.clip(result, -MAX_SCORE, MAX_SCORE))

        return _elementwise(scores, x)

    def from_score(self, z: ArrayLike) -> Any:
        """The inverse of `to_score`."""

        def values(flat: Array) -> Array:
            return self._either_tail(np.maximum(ndtr(-np.abs(flat)), self.smallest_tail), flat > 0)

        return _elementwise(values, z)

    @cached_property
    def unit(self) -> float:
        """The standard deviation or, where there is none, half the range from 16% to 84%."""
        return self._sd if math.isfinite(self._sd) else float(self._middle[2] - self._middle[0]) / 2

    def unit_at(self, x: Array) -> Array:
        """What the error of a quantile is measured in. Tails with no sd may reach any number of units."""
        return np.maximum(self.unit, np.abs(x - self.median()) if math.isinf(self._sd) else 0 * x)

    @cached_property
    def _sd(self) -> float:
        try:
            return self.std()
        except AccuracyError:
            return math.inf

    @cached_property
    def _middle(self) -> Array:
        return np.asarray(self.from_score([-1.0, 0.0, 1.0]))

    def _either_tail(self, tail: Array, upper: Array) -> Array:
        if ((tail > 0) & (tail < self.smallest_tail)).any():
            raise AccuracyError(f"Quantiles are known only for tails of {self.smallest_tail:g} or more.")
        result = np.where(tail == 0, np.where(upper, *self.support()[::-1]), np.nan)
        for side in (False, True):
            if (chosen := (upper == side) & (tail > 0)).any():
                result[chosen] = self._quantile(tail[chosen], side)
        return result


class ClosedForm(Marginal):
    """A frozen SciPy distribution. Its mean and variance may be given where SciPy's would be wrong."""

    def __init__(self, frozen: Any, mean: float | None = None, var: float | None = None) -> None:
        self.frozen, self._mean, self._var = frozen, mean, var
        self.discrete = hasattr(frozen, "pmf")

    def _pdf(self, x: Array) -> Array:
        return np.asarray(self.frozen.pmf(x) if self.discrete else self.frozen.pdf(x))

    def logpdf(self, x: ArrayLike) -> Any:
        return _elementwise(self.frozen.logpmf if self.discrete else self.frozen.logpdf, x)

    def _tail(self, x: Array, upper: bool) -> Array:
        return np.asarray(self.frozen.sf(x) if upper else self.frozen.cdf(x))

    def _quantile(self, tail: Array, upper: bool) -> Array:
        return np.asarray(self.frozen.isf(tail) if upper else self.frozen.ppf(tail))

    def mean(self) -> float:
        return float(self.frozen.mean()) if self._mean is None else self._mean

    def var(self) -> float:
        variance = float(self.frozen.var()) if self._var is None else self._var
        return math.inf if math.isnan(variance) else variance

    def support(self) -> tuple[float, float]:
        low, high = self.frozen.support()
        return float(low), float(high)


class Power(Marginal):
    """A positive quantity raised to a power. `mean` and `var` give the result's moments."""

    def __init__(self, base: Marginal, power: float, mean: Callable[[], float], var: Callable[[], float]) -> None:
        self.base, self.power, self._mean, self._var = base, power, mean, var
        self.smallest_tail = base.smallest_tail

    def _root(self, x: Array) -> Array:
        return np.asarray(np.abs(np.maximum(x, 0)) ** (1 / self.power))

    def landmarks(self) -> Array:
        return np.sort(self.base.landmarks() ** self.power)

    def precise_logpdf(self, x: float) -> float:
        with np.errstate(all="ignore"):
            root = self._root(np.array(x))
            return self.base.precise_logpdf(float(root)) + float(np.log(root) - np.log(abs(self.power * x)))

    def _pdf(self, x: Array) -> Array:
        root = self._root(x)
        inside = (x > 0) & np.isfinite(root) & np.isfinite(x)
        return np.where(inside, self.base.pdf(root) * root / np.abs(self.power * x), 0.0)

    def _tail(self, x: Array, upper: bool) -> Array:
        return self.base._tail(self._root(x), upper == (self.power > 0))

    def _quantile(self, tail: Array, upper: bool) -> Array:
        return self.base._quantile(tail, upper == (self.power > 0)) ** self.power

    def mean(self) -> float:
        return self._mean()

    def var(self) -> float:
        return self._var()

    def support(self) -> tuple[float, float]:
        with np.errstate(divide="ignore"):
            low, high = sorted(np.array(self.base.support()) ** self.power)
        return float(low), float(high)


class Smoothed(Marginal):
    """A distribution on the whole line whose quantiles are found from its tails and density.

    Subclasses work in offsets from `origin`, so that data far from zero lose no digits. `centre`
    (an offset) and `width` only start the search.
    """

    smallest_tail = 1e-15

    def __init__(self, origin: float, centre: float, width: float, moments: Callable[[], tuple[float, float]]) -> None:
        self.origin, self._centre, self._width, self._moments = origin, centre, width, moments

    @abstractmethod
    def _tail_and_density(self, offset: Array, upper: bool) -> tuple[Array, Array]: ...

    def _pdf(self, x: Array) -> Array:
        return self._tail_and_density(x - self.origin, False)[1]

    def _tail(self, x: Array, upper: bool) -> Array:
        return self._tail_and_density(x - self.origin, upper)[0]

    def _quantile(self, tail: Array, upper: bool) -> Array:
        sign = -1.0 if upper else 1.0
        wanted = sign * ndtri(tail)

        # As a score against asinh of the offset, light and heavy tails are both nearly straight.
        def miss_and_slope(u: Array, which: Array) -> tuple[Array, Array]:
            mass, density = self._tail_and_density(self._centre + self._width * np.sinh(u), upper)
            score = sign * ndtri(np.clip(mass, 0, 1))
            slope = density * self._width * np.cosh(u) * math.sqrt(2 * math.pi) * np.exp(score**2 / 2)
            return score - wanted[which], np.where(np.isfinite(slope), slope, np.nan)

        reach = np.full(tail.shape, 300.0)
        root = solve_increasing(miss_and_slope, np.arcsinh(wanted), -reach, reach)
        return np.asarray(self.origin + (self._centre + self._width * np.sinh(root)))

    def mean(self) -> float:
        return self._moments()[0]

    def var(self) -> float:
        return self._moments()[1]


def as_marginal(distribution: Any) -> Marginal:
    return distribution if isinstance(distribution, Marginal) else ClosedForm(distribution)


def _elementwise(function: Callable[[Array], Array], values: ArrayLike) -> Any:
    array = np.asarray(values, dtype=float)
    with np.errstate(all="ignore"):
        return np.where(np.isnan(array), np.nan, function(array.ravel()).reshape(array.shape))[()]


def _level(level: float) -> float:
    if not 0 < level < 1:
        raise InputError(f"An interval's level lies between 0 and 1, such as 0.95, not {level}.")
    return level
