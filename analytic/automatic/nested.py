"""Iterated quadrature: each value on a line is the integral of a line in the next coordinate.

Every line finds its own range and breaks, so a ridge, a funnel or a bound that moves needs nothing special.
"""

from collections.abc import Hashable
from functools import partial

import numpy as np

from truepost.analytic.automatic.guide import Guide
from truepost.analytic.automatic.integrand import OVERHEAD, Integrand
from truepost.analytic.automatic.lines.adaptive import Integration, Solution
from truepost.analytic.automatic.lines.breaks import Sampler, Samples
from truepost.analytic.automatic.lines.panels import Spans, counted
from truepost.analytic.automatic.search import Modes
from truepost.cases.validation import Array

DEGREES = (8, 12, 16, 22, 30)
_LINES_AT_ONCE = 3000
_SLICES = 6
_SURVEY_WORK = 20_000


class Nested:
    """A line is named by a state and a *prefix*: the coordinates before its own."""

    def __init__(self, integrand: Integrand, modes: Modes, tolerance: float, known: dict[Hashable, Array]) -> None:
        """`known` holds the breaks that other charts have found, and takes this one's."""
        self._known = known
        self.integrand, self.guide, self.size = integrand, Guide(modes), integrand.chart.dimension
        self.degrees = [16] * self.size
        self._survey(tolerance)

    def lines(self, state: Array, prefix: Array, tolerance: Array, power: float = 0.5) -> Solution:
        """Lines whose tails are accurate too, with their panels."""
        return self._solve(state, prefix, tolerance, self.guide.no_hints(len(state)), power, keep=True)[0]

    def _solve(
        self, state: Array, prefix: Array, tolerance: Array, hints: Array, power: float = 1.0, keep: bool = False
    ) -> tuple[Solution, Array]:
        axis = prefix.shape[1]
        spans, shares, guiding = self.guide.spans(state, prefix, hints, radius(tolerance, power))
        integration = Integration(partial(self._sample, state, prefix), tolerance, self.degrees[axis], power, keep)
        return integration.solve(spans, shares, hints if axis + 1 < self.size else hints[:, :0]), guiding

    def _sample(self, state: Array, prefix: Array, line: Array, u: Array, tolerance: Array, hints: Array) -> Samples:
        count, axis = u.shape[1], prefix.shape[1]
        state, points = np.repeat(state[line], count), np.column_stack([np.repeat(prefix[line], count, 0), u.ravel()])
        if axis + 1 == self.size:
            return Samples(u, *(own.reshape(u.shape) for own in self.integrand(state, points)), hints)
        tolerance, hints = np.repeat(tolerance, count), hints.reshape(u.size, self.guide.hint_size).copy()
        values, errors = np.empty((2, u.size))
        for start in range(0, u.size, _LINES_AT_ONCE):
            part = slice(start, start + _LINES_AT_ONCE)
            solution, guiding = self._solve(state[part], points[part], tolerance[part], hints[part])
            found = solution.lines
            values[part], errors[part] = found.log_mass, found.error
            learnt = found.hints if found.hints.size else self.guide.no_hints(len(found))
            learnt[:, 0] = np.where(np.isnan(learnt[:, 0]) & (axis + 2 < self.size), np.nan, guiding)
            learnt[:, 1 : axis + 2] = points[part]
            learnt[:, 2 + axis + self.size], learnt[:, 2 + axis + 2 * self.size] = found.centre, found.spread
            hints[part] = learnt
        return Samples(u, values.reshape(u.shape), errors.reshape(u.shape), hints.reshape(*u.shape, hints.shape[1]))

    def _survey(self, tolerance: float) -> None:
        """Cheap slices through the bulk show the breaks that all lines share, and the degree that suits each axis."""
        guide, rng = self.guide, np.random.default_rng(0)
        weights = np.exp((guide.modes.log_mass - guide.modes.log_mass.max()) / 4)
        mode = rng.choice(len(weights), _SLICES, p=weights / weights.sum())
        modes = guide.modes[mode]
        points = modes.u + (modes.axes @ rng.standard_normal((_SLICES, self.size, 1)))[..., 0]
        nothing = np.empty((_SLICES, 0))
        for axis in range(self.size):
            counts: list[int] = []
            straight = self._slices(modes.state, points, np.eye(self.size)[[axis] * _SLICES], axis, counts)
            reach = 10 * np.linalg.norm(modes.axes[:, axis], axis=1)
            if (known := self._known.get(key := self.integrand.chart.meaning(axis))) is None:
                # Where values are cheap, many short spans also show a narrow hole or step.
                pieces = int(np.clip(_SURVEY_WORK / (self.integrand.cost + OVERHEAD), 1, 60))
                line, piece = counted(np.full(_SLICES, pieces))
                low, high = (points[line, axis] + reach[line] * (2 * at / pieces - 1) for at in (piece, piece + 1))
                integration = Integration(straight, np.full(_SLICES, 1e-4 * tolerance), 16, 0.7)
                found = integration.solve(Spans(line, low, high, 0 * low), np.ones(len(line)), nothing)
                known = self._known[key] = _shared(found.breaks, 1e-4 * tolerance * reach.min())
            guide.breaks[axis] = known
            # The inner coordinates follow this one along the ridge.
            ridge = np.linalg.inv(guide.whiten[mode])[:, :, axis] / guide.spreads[mode, axis, None]
            along, tolerances = self._slices(modes.state, points, ridge, axis, counts), np.full(_SLICES, tolerance)
            power, costs = 0.5 if axis == 0 else 1, []
            spans, shares, _ = guide.spans(modes.state, points[:, :axis], guide.no_hints(_SLICES), radius(tolerances, power))
            for degree in DEGREES if self.size > 2 or len(self.integrand.states) > 20 else ():
                counts.clear()
                Integration(along, tolerances, degree, power).solve(spans, shares, nothing)
                costs.append(sum(counts))
                if costs[-1] == len(spans) * (degree + 1):
                    break
            self.degrees[axis] = DEGREES[np.argmin(costs)] if costs else 16

    def _slices(self, state: Array, points: Array, directions: Array, axis: int, counts: list[int]) -> Sampler:
        def sample(line: Array, u: Array, tolerance: Array, hints: Array) -> Samples:
            counts.append(u.size)
            moved = points[line, None] + (u - points[line, axis, None])[..., None] * directions[line, None]
            moved[..., axis] = u
            found = self.integrand(np.repeat(state[line], u.shape[1]), moved.reshape(-1, self.size))
            return Samples(u, *(own.reshape(u.shape) for own in found), hints)

        return sample


def radius(tolerance: Array, power: float) -> Array:
    """How many sd a normal curve must be followed for, with a little to spare for skew."""
    return np.asarray(np.sqrt(-2 * np.log(np.minimum(tolerance, 0.1)) / power) + 1)


def _shared(breaks: Spans, widest: float) -> Array:
    """The slivers that several slices agree on. Lines leave them out, so each must be too thin to matter."""
    breaks = breaks[np.argsort(breaks.low)]
    overlap = (breaks.low[1:] < breaks.high[:-1]) & (breaks.line[1:] != breaks.line[:-1])
    low, high = breaks.low[1:][overlap], np.minimum(breaks.high[1:], breaks.high[:-1])[overlap]
    apart = np.append(True, low[1:] > np.maximum.accumulate(high)[:-1])[: len(low)]
    starts = np.flatnonzero(apart)
    if not starts.size:
        return np.empty((0, 2))
    low, high = np.maximum.reduceat(low, starts), np.minimum.reduceat(high, starts)
    middle, half = (low + high) / 2, np.minimum(np.abs(high - low), widest) / 2
    half = np.maximum(half, 4 * np.spacing(np.abs(middle)))
    return np.column_stack([middle - half, middle + half])
