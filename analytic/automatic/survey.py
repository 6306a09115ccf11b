"""Cheap slices through the bulk, which show each coordinate's kinks and steps before any integral meets them."""

from dataclasses import dataclass

import numpy as np

from truepost.analytic.automatic.lines.adaptive import Integration
from truepost.analytic.automatic.lines.breaks import Samples
from truepost.analytic.automatic.lines.panels import Spans, counted
from truepost.analytic.automatic.search.modes import Modes
from truepost.analytic.automatic.space.integrand import OVERHEAD, Integrand
from truepost.cases.validation import Array

_SLICES, _REACH, _DEGREE = 6, 8, 16
_TOLERANCE = 1e-11
# Where values are cheap, a slice starts as many short spans, which also show a narrow hole or step.
_WORK, _MAX_SPANS = 20_000, 60


@dataclass(frozen=True)
class Survey:
    """Each list has an entry for each axis."""

    breaks: list[Array]
    """Slivers around the breaks that lie at the same place on every line, too thin to hold any mass."""
    smooth: list[bool]

    @classmethod
    def of(cls, integrand: Integrand, modes: Modes) -> "Survey":
        size, rng = integrand.chart.dimension, np.random.default_rng(0)
        weights = np.exp((modes.log_mass - modes.log_mass.max()) / 4)
        modes = modes[np.tile(rng.choice(len(modes), _SLICES, p=weights / weights.sum()), size)]
        lines, axis = np.arange(len(modes)), np.repeat(np.arange(size), _SLICES)
        points = modes.u + (modes.axes @ rng.standard_normal((len(modes), size, 1)))[..., 0]
        # Half run along the axis, and half along the ridge, on which the coordinate covers its whole range.
        ridges = (modes.axes @ modes.axes.transpose(0, 2, 1))[lines, axis]
        directions = np.where(lines[:, None] % 2, np.eye(size)[axis], ridges / ridges[lines, axis, None])

        def moved(line: Array, u: Array) -> Array:
            found = points[line, None] + (u - points[line, axis[line], None])[..., None] * directions[line, None]
            return np.where(np.arange(size) == axis[line, None, None], u[..., None], found)

        def sample(line: Array, u: Array, tolerance: Array, hints: Array) -> Samples:
            found = integrand(np.repeat(modes.state[line], u.shape[1]), moved(line, u).reshape(-1, size))
            return Samples.at(u, found, hints)

        spans, reach = (
            int(np.clip(_WORK / (integrand.cost + OVERHEAD), 1, _MAX_SPANS)),
            _REACH * np.sqrt(ridges[lines, axis]),
        )
        line, span = counted(np.full(len(lines), spans))
        low, high = (points[line, axis[line]] + reach[line] * (2 * at / spans - 1) for at in (span, span + 1))
        integration = Integration(sample, np.full(len(lines), _TOLERANCE), _DEGREE, 0.8, max_rounds=25)
        found = integration.solve(Spans(line, low, high, 0 * low), np.ones(len(line)), np.empty((len(lines), 0))).breaks
        # A break that is still there on a line nearby is across the axis. Any other is slanted, and leaves its
        # trace in every outer integral.
        u = (found.low + found.high)[:, None] / 2 + np.outer(found.high - found.low, np.arange(-6, 7, 2))
        nearby = moved(found.line, u[:, 3:4]) + 0.05 * (modes.axes @ rng.standard_normal(size))[found.line, None]
        nearby = np.where(np.arange(size) == axis[found.line, None, None], u[..., None], nearby)
        values, errors = np.reshape(
            integrand(np.repeat(modes.state[found.line], 7), nearby.reshape(-1, size)), (2, -1, 7)
        )
        empty = values == -np.inf
        across = np.abs(np.diff(values, 4)).max(axis=1) > 100 * errors.max(axis=1)
        across = np.where(empty.any(axis=1), ~empty.all(axis=1), across)
        breaks = [
            _slivers(found[across & (axis[found.line] == own)], _TOLERANCE * reach[axis == own].min())
            for own in range(size)
        ]
        # A slice along the ridge also crosses the other axes' breaks.
        ends = np.sort(moved(found.line, np.column_stack([found.low, found.high])), axis=1)
        for own, slivers in enumerate(breaks):
            slack = 1e-4 * reach[axis == own].min()
            across |= ((ends[:, :1, own] < slivers[:, 1] + slack) & (ends[:, 1:, own] > slivers[:, 0] - slack)).any(
                axis=1
            )
        return cls(breaks, [across.all() and not own.size for own in breaks])

    def reordered(self, order: list[int]) -> "Survey":
        return Survey([self.breaks[at] for at in order], [self.smooth[at] for at in order])


def _slivers(breaks: Spans, widest: float) -> Array:
    """One for each set of brackets that overlap."""
    if not len(breaks := breaks[np.argsort(breaks.low)]):
        return np.empty((0, 2))
    starts = np.flatnonzero(np.append(True, breaks.low[1:] > np.maximum.accumulate(breaks.high)[:-1]))
    low, high = np.maximum.reduceat(breaks.low, starts), np.minimum.reduceat(breaks.high, starts)
    middle, half = (low + high) / 2, np.minimum(np.abs(high - low), widest) / 2
    half = np.maximum(half, 4 * np.spacing(np.abs(middle)))
    return np.column_stack([middle - half, middle + half])
