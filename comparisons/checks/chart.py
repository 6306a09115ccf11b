"""The map from a model's unconstrained space to the posterior's parameters, and back.

The way back is Newton's method, and the Jacobian is numerical. So nothing is taken on trust from the
model but its log density and its variables, and any parameterisation will do.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, Protocol

import numpy as np

from truepost.analytic.core import PosteriorCore
from truepost.cases.parameters import Domain, trailing
from truepost.cases.validation import Array
from truepost.comparisons.draws.matching import place_parameters
from truepost.comparisons.draws.naming import Place

MAX_NEWTON_STEPS = 40
_VALUES_AT_ONCE, _SMALL = 2_000_000, 64
_STEP_LENGTHS = np.array([1, 2, 4, 16, 0.5, 0.25, 0.1, 0.03, 1e-2, 1e-3, 1e-4, 1e-6, 1e-9])
# Sixth-order central differences.
_STENCIL = {1: 45 / 60, -1: -45 / 60, 2: -9 / 60, -2: 9 / 60, 3: 1 / 60, -3: -1 / 60}


class Model(Protocol):
    dimension: int
    integers: Array

    @property
    def epsilon(self) -> float: ...
    @property
    def size(self) -> int: ...
    def start(self) -> Array: ...
    def log_density(self, points: Array) -> Array: ...
    def gradient(self, points: Array) -> Array | None: ...
    def variables(self, points: Array) -> dict[str, Array]: ...
    def labelled(self, points: Array) -> Any: ...


class Chart:
    """A *point* is a row of the model's coordinates, and its *values* are a row of the posterior's labels."""

    def __init__(self, model: Model, posterior: PosteriorCore, names: Mapping[str, str]) -> None:
        self.model, self.posterior, self.labels = model, posterior, posterior.labels
        self._gathered = _by_variable(place_parameters(model.labelled(model.start()[None]), posterior, names).values())
        self.integers = np.array([posterior[label].discrete for label in self.labels])
        self.angles = np.array([posterior.entries[label][0].domain is Domain.CIRCULAR for label in self.labels])
        self.single = model.epsilon > 1e-10
        # A bound of 0 counts as this large, since floats lose digits just short of underflow.
        self._tiny = 1e-30 if self.single else 1e-287
        self.units = np.array([posterior[label].unit for label in self.labels])
        # An integer stands for the values that round to it.
        supports = np.array([posterior[label].support() for label in self.labels]).T
        self.low, self.high = supports + np.outer([-0.5, 0.5], self.integers)
        # Most coordinates of a large model are parameters as they stand, and need no inverse or Jacobian.
        trials = model.start() + np.random.default_rng(0).uniform(0.1, 1, (2, model.dimension))
        with np.errstate(all="ignore"):
            self._same = np.nonzero((self.values(trials)[:, :, None] == trials[:, None]).all(axis=0))
        self._others = [
            np.setdiff1d(np.arange(size), own)
            for size, own in zip((len(self.labels), model.dimension), self._same, strict=True)
        ]

    def values(self, points: Array) -> Array:
        variables, found = self.model.variables(points), np.empty((len(points), len(self.labels)))
        for (name, power), (columns, index) in self._gathered.items():
            own = variables[name][trailing(*index)].reshape(len(points), -1)
            found[:, columns] = own if power == 1 else own ** (1 / power)
        return found

    def stacked(self, columns: Mapping[str, Array]) -> Array:
        return np.column_stack([np.ravel(columns[label]) for label in self.labels])

    def named(self, values: Array) -> dict[str, Array]:
        return self.posterior.by_name(
            dict(zip(self.labels, np.where(self.integers, values.round(), values).T, strict=True))
        )

    def from_scores(self, scores: Array) -> Array:
        return self.stacked(self.posterior.by_label(self.posterior.from_scores(scores)))

    def inside(self, values: Array, digits: float = 0.0) -> Array:
        """Whether each row is within the exact bounds, by more than `digits` times the size of a bound."""
        margins = digits * (np.abs(np.nan_to_num([self.low, self.high], posinf=0, neginf=0)) + self._tiny)
        return np.asarray(((values - self.low > margins[0]) & (self.high - values > margins[1])).all(axis=1))

    def exact_density(self, values: Array) -> Array:
        """The exact log density, which is −inf beyond the bounds."""
        density, inside = np.full(len(values), -np.inf), self.inside(values)
        if inside.any():
            density[inside] = self.posterior.logpdf(self.named(values[inside]))
        return density

    def model_density(self, points: Array, steps: Array) -> Array:
        """The model's log density of the parameters, up to a constant."""
        parts = _jacobians(
            self.values, points, np.broadcast_to(steps, points.shape), _STENCIL, self.angles, *self._others
        )
        volumes = [np.linalg.slogdet(own)[1] for _, own in parts]
        return np.asarray(self.model.log_density(points) - (np.concatenate(volumes) if volumes else 0))

    def invert(self, values: Array, start: Array, *, beyond: bool = False) -> tuple[Array, Array]:
        """Points that map near `values`, and whether each got there. `beyond` is for values outside the bounds."""
        straighten = partial(self._straightened, beyond=beyond)

        def reach(points: Array) -> Array:
            return straighten(self.values(points))

        wanted = straighten(values)
        units = 1.0 if beyond else np.clip(wanted.std(axis=0), 1e-3 * self.model.epsilon**0.5, 1)
        points, distances = np.tile(start, (len(wanted), 1)), np.full(len(wanted), np.inf)
        points[:, self._same[1]] = values[:, self._same[0]]
        going, reached, (labels, moved) = np.arange(len(wanted)), reach(points), self._others
        if not moved.size:
            return points, np.ones(len(points), bool)
        for _ in range(MAX_NEWTON_STEPS):
            here = points[going]
            steps = (0.05 if self.single else 1e-3) * np.maximum(1, 100 * self.model.epsilon**0.5 * np.abs(here))
            step, gaps = np.zeros_like(here), (wanted[going] - reached)[:, labels, None]
            for part, slopes in _jacobians(reach, here, steps, {1: 0.5, -1: -0.5}, False, labels, moved):
                sizes = np.abs(slopes).max(axis=2, keepdims=True)
                step[part, moved] = _solved(
                    np.nan_to_num(slopes / sizes, posinf=0, neginf=0), np.nan_to_num(gaps[part] / sizes)
                )
            # Of several lengths of each step, the best is taken.
            trials = here + _STEP_LENGTHS[:, None, None] * step
            tried = reach(trials.reshape(-1, here.shape[1])).reshape(trials.shape)
            misses = np.nan_to_num((np.abs(tried - wanted[going]) / units)[..., labels].sum(axis=2), nan=np.inf)
            best = np.argmin(misses, axis=0), np.arange(len(going))
            far = (misses[best] > 1e-7) & (misses[best] < (1 - 1e-4) * distances[going])
            points[going], distances[going] = trials[best], misses[best]
            going, reached = going[far], tried[best][far]
            if not going.size:
                break
        return points, distances < 0.01 * len(self.labels)

    def _straightened(self, values: Array, beyond: bool) -> Array:
        """The parameters in coordinates that the usual transforms make nearly straight."""
        if beyond:
            return np.asarray(values / self.units)
        bounded = np.isfinite([self.low, self.high]) & ~self.integers & ~self.angles
        logs = np.where(bounded[0], np.log(values - self.low), 0) - np.where(bounded[1], np.log(self.high - values), 0)
        return np.asarray(np.where(bounded.any(axis=0), logs, values / self.units))


def _by_variable(places: Iterable[Place]) -> dict[tuple[str, float], tuple[Array, tuple[Any, ...]]]:
    """For each variable and power, the columns that it fills, and the index that takes them all at once."""
    groups = defaultdict(list)
    for column, own in enumerate(places):
        groups[own.variable, own.power].append((column, *own.at))
    return {key: ((table := np.transpose(rows))[0], tuple(table[1:])) for key, rows in groups.items()}


def _solved(matrices: Array, columns: Array) -> Array:
    """The pseudo-inverse copes with a flat direction, but on a large matrix it is thirty times slower."""
    with suppress(np.linalg.LinAlgError):
        if matrices.shape[-1] > _SMALL and np.isfinite(found := np.linalg.solve(matrices, columns)).all():
            return np.asarray(found[..., 0])
    return np.asarray((np.linalg.pinv(matrices, rcond=1e-15) @ columns)[..., 0])


def _jacobians(
    function: Callable[[Array], Array],
    points: Array,
    steps: Array,
    stencil: Mapping[int, float],
    angles: Array | bool,
    outputs: Array,
    coordinates: Array,
) -> Iterator[tuple[slice, Array]]:
    """A few points at a time, as (point, output, coordinate), for those named."""
    size = points.shape[1]
    stride = max(1, _VALUES_AT_ONCE // (len(stencil) * size * max(len(coordinates), 1)))
    for part in (slice(at, at + stride) for at in range(0, len(points) if coordinates.size else 0, stride)):
        moves = steps[part, None] * (np.arange(size) == coordinates[:, None])
        moved = np.stack([points[part, None] + multiple * moves for multiple in stencil])
        values = function(moved.reshape(-1, size)).reshape(*moved.shape[:3], -1)
        # A step across an angle's cut is no jump.
        changes = values - values[0]
        changes -= np.where(angles, 2 * np.pi * np.round(changes / (2 * np.pi)), 0)
        slopes = np.tensordot(list(stencil.values()), changes[..., outputs], 1) / steps[part][:, coordinates, None]
        yield part, slopes.transpose(0, 2, 1)
