"""Where along a line to look first, from the modes and from what a neighbouring line found."""

import numpy as np

from truepost.analytic.automatic.lines.panels import Spans, counted
from truepost.analytic.automatic.search.modes import Modes
from truepost.cases.validation import Array

# A mode has no say in a line that passes further from it than this many sd, unless no other is much nearer.
_REACH = 9.0
NO_BREAKS = np.empty((0, 2))


class Guide:
    """A *hint* is a row: the number of a mode, then a point, a centre and a spread for each axis.

    It tells where a line through that point had its mass along each of the inner axes.
    """

    def __init__(self, modes: Modes) -> None:
        self.modes = modes[np.lexsort([-modes.log_mass, modes.state])]
        self.size = modes.u.shape[1]
        self.hint_size = 1 + 3 * self.size
        # A triangular factor gives each coordinate's regression on those before it. QR does not square the condition.
        factor = np.linalg.qr(self.modes.axes.transpose(0, 2, 1), mode="r").transpose(0, 2, 1)
        self.spreads = np.abs(np.diagonal(factor, axis1=1, axis2=2))
        self.whiten = np.linalg.inv(factor * np.sign(np.diagonal(factor, axis1=1, axis2=2))[:, None])
        self.slopes = -self.whiten * self.spreads[..., None]

    def no_hints(self, count: int) -> Array:
        return np.full((count, self.hint_size), np.nan)

    def guesses(self, state: Array, prefix: Array, hints: Array) -> tuple[Array, Array, Array, Array]:
        """The line, centre and spread of each guess. Then, for each line, the one mode that guides it, or NaN."""
        axis, count, modes = prefix.shape[1], len(state), self.modes
        first, last = (np.searchsorted(modes.state, state, side) for side in ("left", "right"))
        line, number = counted(last - first)
        mode, starts = first[line] + number, np.flatnonzero(number == 0)
        offsets = prefix[line] - modes.u[mode, :axis]
        distance = np.linalg.norm(self.whiten[mode, :axis, :axis] @ offsets[..., None], axis=(1, 2))
        near = distance <= np.maximum(_REACH, 1.5 * np.minimum.reduceat(distance, starts))[line]
        line, mode, offsets = line[near], mode[near], offsets[near]
        centre = modes.u[mode, axis] + (self.slopes[mode, axis, :axis] * offsets).sum(axis=1)
        spread, starts = self.spreads[mode, axis], np.searchsorted(line, np.arange(count))
        guiding = np.where(np.bincount(line) == 1, mode[starts], np.nan)
        points, centres, spreads = np.split(hints[:, 1:], 3, axis=1)
        if (hinted := np.flatnonzero(spreads[:, axis] > 0)).size:
            moved = (self.slopes[mode[starts[hinted]], axis, :axis] * (prefix - points[:, :axis])[hinted]).sum(axis=1)
            kept = (hints[:, 0] != guiding)[line] | ~(spreads[line, axis] > 0)
            line = np.append(hinted, line[kept])
            centre = np.append(centres[hinted, axis] + moved, centre[kept])
            spread = np.append(spreads[hinted, axis], spread[kept])
        return *_distinct(line, centre, spread), guiding


def first_spans(
    line: Array, centre: Array, spread: Array, radius: Array, breaks: Array = NO_BREAKS
) -> tuple[Spans, Array]:
    """Spans that resolve each guess at where a line has mass, out to `radius` spreads, and their guessed shares."""
    line, centre, spread = _distinct(line, centre, spread)
    reach = radius[line] * spread
    if len(line) == len(radius) and not breaks.size:
        return Spans(line, centre - reach, centre + reach, np.zeros(len(line))), np.ones(len(line))
    starts = np.searchsorted(line, np.arange(len(radius)))
    low, high = np.minimum.reduceat(centre - reach, starts), np.maximum.reduceat(centre + reach, starts)
    owner, which = np.nonzero((breaks[:, 0] > low[:, None]) & (breaks[:, 1] < high[:, None]))
    edges = np.concatenate([centre - reach, centre + reach, *breaks[which].T])
    kinds = np.repeat([1, -1, 0, 0], [len(line), len(line), len(owner), len(owner)])
    lines = np.concatenate([line, line, owner, owner])
    order = np.lexsort([edges, lines])
    edges, lines, covered = edges[order], lines[order], np.cumsum(kinds[order])[:-1] > 0
    kept = (lines[1:] == lines[:-1]) & (edges[1:] > edges[:-1]) & ~np.isin(edges[:-1], breaks[:, 0])
    spans = Spans(lines[:-1], edges[:-1], edges[1:], np.zeros(len(kept)))
    return spans[kept], np.where(covered, 1, 1e-6)[kept]


def _distinct(line: Array, centre: Array, spread: Array) -> tuple[Array, Array, Array]:
    """Of the guesses for one line, those that no earlier one covers."""
    left, kept = np.argsort(line, kind="stable"), []
    spread = np.maximum(spread, 1e3 * np.spacing(np.abs(centre)))
    while left.size:
        first = left[np.searchsorted(line[left], line[left])]
        kept.append(np.unique(first))
        ratio = spread[left] / spread[first]
        left = left[(np.abs(centre[left] - centre[first]) > 4 * spread[first]) | (ratio < 0.25) | (ratio > 4)]
    chosen = np.concatenate(kept)
    chosen = chosen[np.argsort(line[chosen], kind="stable")]
    return line[chosen], centre[chosen], spread[chosen]
