"""A distribution of any shape, as a chain of univariate conditionals.

That one description gives its density, which is normalised by construction, its normal scores, and their inverse.
"""

import math
from collections.abc import Callable, Generator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import ndtri

from truepost.analytic.distributions.base import MAX_SCORE
from truepost.analytic.twins.univariate import Univariate, as_univariate
from truepost.cases.validation import Array

type Conditionals = Generator[Any, Array, Array]
"""Yields each coordinate's distribution, is sent that coordinate for a batch of values, and returns those values."""


def flattened(values: Array) -> Array:
    return values.reshape(len(values), math.prod(values.shape[1:]))


@dataclass(frozen=True)
class Joint:
    """Arrays of values have a batch as their first axis."""

    conditionals: Callable[[], Conditionals]
    size: int
    """The number of coordinates."""
    coordinates: Callable[[Array], Array] = flattened
    log_slope: Callable[[Array], Any] = lambda values: 0.0
    """From the coordinates' density to that under the usual measure."""
    scalar: Univariate | None = None
    """The distribution itself, if it is of one number."""

    @property
    def univariate(self) -> Univariate:
        assert self.scalar is not None
        return self.scalar

    @cached_property
    def integer(self) -> bool:
        """Whether every coordinate is."""
        middle = self.from_scores(np.zeros((1, self.size)))
        return bool(self._measured(middle, lambda own, x: own.integer)[0].all())

    def _walk(self, choose: Callable[[int, Univariate], Array]) -> Array:
        chain, found = self.conditionals(), None
        try:
            with np.errstate(all="ignore"):
                for at in range(self.size + 1):
                    found = choose(at, as_univariate(chain.send(found)))  # type: ignore[arg-type]
        except StopIteration as end:
            return np.asarray(end.value, float)
        raise AssertionError("more conditionals than coordinates")

    def _measured(self, values: Array, measure: Callable[[Univariate, Array], Any]) -> tuple[Array, Array]:
        """The measure of each coordinate, and whether each value meets the constraints between its entries."""
        with np.errstate(all="ignore"):
            coordinates, found = self.coordinates(values).astype(float), []

        def choose(at: int, own: Univariate) -> Array:
            found.append(measure(own, coordinates[:, at]))
            return coordinates[:, at]

        rebuilt, entries = flattened(self._walk(choose)), flattened(values)
        slack = 1e-9 * np.abs(entries).max(axis=1, keepdims=True)
        return np.stack(found, axis=-1), ((rebuilt == entries) | (np.abs(rebuilt - entries) <= slack)).all(axis=1)

    def logpdf(self, values: Array) -> Array:
        with np.errstate(all="ignore"):
            terms, valid = self._measured(values, lambda own, x: own.logpdf(x))
            return np.where(valid & (terms > -np.inf).all(axis=1), terms.sum(axis=1) + self.log_slope(values), -np.inf)

    def steps(self, values: Array) -> tuple[Array, Array]:
        """Each coordinate's CDF given those before it, just below the value and at it. NaN for an invalid value."""
        (high, mass), valid = self._measured(values, lambda own, x: (own.cdf(x), own.mass(x)))
        high[~valid] = np.nan
        return high - mass, high

    def scores(self, values: Array, rng: np.random.Generator) -> Array:
        """Independent standard normals for right draws. A value with mass gets a random place in its step."""
        low, high = self.steps(values)
        found = ndtri(np.clip(low + rng.random(low.shape) * (high - low), 0, 1))
        return np.asarray(np.clip(np.nan_to_num(found, nan=MAX_SCORE), -MAX_SCORE, MAX_SCORE))

    def from_scores(self, scores: Array) -> Array:
        return self._walk(lambda at, own: own.from_score(scores[:, at]))


def as_joint(given: Any) -> Joint:
    if isinstance(given, Joint):
        return given
    scalar = as_univariate(given)

    def alone() -> Conditionals:
        return (yield scalar)

    return Joint(alone, 1, scalar=scalar)


def in_turn(size: int, conditional: Callable[..., Any]) -> Joint:
    """A vector. `conditional` takes the list of earlier entries."""

    def conditionals() -> Conditionals:
        entries: list[Array] = []
        while len(entries) < size:
            entries.append((yield conditional(entries)))
        return np.stack(entries, axis=-1)

    return Joint(conditionals, size)
