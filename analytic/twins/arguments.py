"""The values that the audit gives a distribution's arguments."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from truepost.cases.validation import Array

type Maker = Callable[[np.random.Generator], Any]


@dataclass(frozen=True)
class Argument:
    ordinary: Maker
    """Mild enough for any sampler, whatever ordinary values the other arguments have."""
    extremes: Sequence[Any] = ()
    """Each a value, a maker of one, or the name of another argument whose value it takes. The least comes first."""

    def mapped(self, change: Callable[[Any], Any]) -> "Argument":
        def changed(own: Any) -> Maker:
            return lambda rng: change(own(rng) if callable(own) else own)

        return Argument(changed(self.ordinary), list(map(changed, self.extremes)))


def between(low: float, high: float, *extremes: Any, size: int | None = None) -> Argument:
    """Values are rounded, so that a finding is easy to type again. An extreme of a vector goes to its first entry."""

    def ordinary(rng: np.random.Generator) -> Any:
        return np.round(rng.uniform(low, high, size), 2)

    def first(value: float) -> Maker:
        return lambda rng: np.append(value, ordinary(rng)[1:])

    values = [own if isinstance(own, str) else first(own) if size else float(own) for own in extremes]
    return Argument(ordinary, values)


def whole(low: int, high: int, *extremes: Any) -> Argument:
    return Argument(lambda rng: rng.integers(low, high + 1), extremes)


def simplex(size: int) -> Argument:
    def shares(rng: np.random.Generator, first: float = 1.0) -> Array:
        weights = rng.integers(2, 9, size) * np.append(first, np.ones(size - 1))
        return np.asarray(weights / weights.sum())

    return Argument(shares, [lambda rng: shares(rng, 1e-8), lambda rng: shares(rng, 1e8)])


def covariance(size: int) -> Argument:
    def matrix(rng: np.random.Generator, unit: float = 1.0, correlation: float | None = None) -> Array:
        root = np.tril(rng.uniform(-0.8, 0.8, (size, size)), -1) + np.diag(rng.uniform(0.8, 2, size))
        found = np.round(root @ root.T, 2)
        if correlation is not None:
            sds = np.sqrt(np.diag(found))
            found = np.outer(sds, sds) * (correlation + (1 - correlation) * np.eye(size))
        return np.asarray(found * unit)

    return Argument(
        matrix, [lambda rng: matrix(rng, 1e-8), lambda rng: matrix(rng, 1, 0.9999), lambda rng: matrix(rng, 1e8)]
    )


LOCATION = between(-3, 3, -1e3, 1e3)
LOG_LOCATION = between(-1, 1, -15, 15)
SCALE = between(1.3, 3, 1e-6, 1e6)
LOG_SCALE = between(0.3, 0.8, 1e-3, 5)
PRECISION = between(1.5, 4, 1e-12, 1e12)
LOG_PRECISION = between(2, 9, 0.04, 1e6)
SHAPE = between(2, 6, 0.05, 0.6, 1, 2e3)
DEGREES = between(5, 12, 0.3, 1, 1e6)
PROBABILITY = between(0.2, 0.8, 1e-8, 1 - 1e-8)
LOGIT = between(-1.2, 1.2, -25, 25)
LOWER, UPPER = between(-3, -0.5, -1e6), between(0.5, 3, 1e6)
TRIALS = whole(6, 15, 1, 10_000)
MEAN_COUNT = between(2.5, 4, 1e-6, 1e5)
