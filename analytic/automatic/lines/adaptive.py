"""Integrates many lines at once: panels are split where they err, and added where a tail still holds mass."""

from dataclasses import dataclass

import numpy as np

from truepost.analytic.automatic.lines.breaks import Sampler, Samples, locate
from truepost.analytic.automatic.lines.panels import FLOOR, Panels, Rows, Spans, basis, sum_by_line
from truepost.cases.validation import Array

MAX_PANELS = 1500
# However little a panel weighs, its values are asked for to this accuracy, so that the slope of a tail shows.
LOOSEST = 1e-3
# The share of a line's tolerance that each tail, trimmed end or break may use.
_MARGIN = 0.05
# A break is reported unless the density there is this far below the total, in the logarithm.
_FAR_TAIL = 20
_MAX_FALL = 10


@dataclass
class Lines(Rows):
    """What the integration found, for each line."""

    log_mass: Array
    error: Array
    """Relative. It is infinite where nothing is known of the line."""
    centre: Array
    spread: Array
    """The mean and sd of a normal curve whose square has the moments of the squared density."""
    hints: Array
    """Those of the highest node."""

    @classmethod
    def blank(cls, hints: Array) -> "Lines":
        log_mass, error, centre, spread = np.zeros((4, len(hints)))
        return cls(log_mass, error, centre, spread, hints.copy())


@dataclass
class Solution:
    lines: Lines
    panels: Panels
    """In order along each line. They are kept only if that is asked for."""
    beyond: Array
    """The share of each line's mass that may lie past its two ends."""
    breaks: Spans


@dataclass
class _Work(Panels):
    asked: Array
    """The tolerance that the values were asked for. It is 0 for a panel that is never refined."""
    errors: Array
    hints: Array

    @property
    def samples(self) -> Samples:
        return Samples(self.at(basis(self.values.shape[1] - 1).nodes), self.values, self.errors, self.hints)


@dataclass
class _Order(Spans):
    """A span to evaluate, with its expected share of the mass and a hint for each node."""

    share: Array
    hints: Array


@dataclass
class Integration:
    """A panel with a share s of its line's mass may have a relative error of tolerance / s^power.

    A power of 1 bounds the error of the total. A smaller one keeps the tails accurate too, and follows them
    further: out to a mass of tolerance^(1/power).
    """

    sample: Sampler
    tolerance: Array
    """For each line."""
    degree: int
    power: float = 1.0
    keep: bool = False
    max_rounds: int = 120
    shoulder: float = 0.0
    """A tail may flatten out and go on for this long, as a scale's does toward 0, however steeply it falls at first."""
    floor: float = -np.inf
    """A line whose log mass stays under this is soon left as it is."""

    def solve(self, spans: Spans, shares: Array, hints: Array) -> Solution:
        """Every line needs at least one of `spans`. `shares` are their guessed masses, and `hints` are by line."""
        count, self._nodes = len(self.tolerance), basis(self.degree).nodes
        self._log_cut = np.log(self.tolerance) / self.power + np.log(_MARGIN)
        self._breaks = [spans[:0]]
        orders = _Order.adding_to(spans, shares, np.repeat(hints[spans.line, None], self.degree + 1, axis=1))
        # A line that needs little accuracy is not worth many panels.
        most = np.minimum(4 / self.tolerance ** (0.4 / self.power), MAX_PANELS) + 2 * np.bincount(spans.line)
        work, done = self._evaluated(orders), []
        lines, beyond = Lines.blank(hints), np.zeros((count, 2))
        for turn in range(self.max_rounds + 1):
            work = work[np.lexsort([work.low, work.line])]
            present, first, sizes = np.unique(work.line, return_index=True, return_counts=True)
            total = np.maximum(sum_by_line(work.line, work.log_mass, count), FLOOR)
            share = np.exp(work.log_mass - total[work.line])
            allowed = self._allowed(work.line, share)
            # Splitting can set a few noisy values apart, but is no use where most are.
            noise = np.median(np.where(np.isinf(work.errors), 0, work.errors), axis=1)
            loose = (work.asked > 4 * allowed) & (np.maximum(work.inherited, work.error) > allowed)
            coarse = np.maximum(work.error, work.inherited * ~loose / 4) > np.maximum(
                allowed, np.minimum(2 * noise, 0.1)
            )
            coarse &= work.asked > 0
            coarse &= work.high - work.low > 256 * np.spacing(np.maximum(np.abs(work.low), np.abs(work.high)))
            centre, spread = _moments(work, count)
            tails = _Tails(work, first, first + sizes - 1, centre[present], total[present], self.shoulder)
            if turn == 0:
                tails.widen(total[present] == FLOOR)
            lively = np.repeat(
                (sizes < most[present]) & (turn < np.where(total[present] > self.floor, self.max_rounds, 5)), sizes
            )
            short = (tails.log_share > self._log_cut[present, None]) & lively[first, None]
            bad = (loose | coarse) & lively
            busy = short.any(axis=1) | np.logical_or.reduceat(bad, first)
            over = present[~busy]
            beyond[over] = np.exp(np.minimum(tails.log_share[~busy], 0))
            error = np.add.reduceat(share * (work.error + work.inherited), first)
            unknown = np.logical_or.reduceat(np.isinf(work.errors).any(axis=1), first) & (total[present] == FLOOR)
            lines.log_mass[over] = np.where(total[over] == FLOOR, -np.inf, total[over])
            lines.error[over] = np.where(unknown, np.inf, error)[~busy] + beyond[over].sum(axis=1)
            lines.centre[over], lines.spread[over] = centre[over], spread[over]
            if hints.shape[1]:
                best = np.lexsort([-work.values.max(axis=1), work.line])[first[~busy]]
                lines.hints[over] = work.hints[best, np.argmax(work.values[best], axis=1)]
            going = np.repeat(busy, sizes)
            done.append(Panels.adding_to(work[~going & self.keep]))
            if not busy.any():
                break
            parts, settled = self._refined(work[bad], coarse[bad], total, centre)
            longer = tails.extensions(short, self._log_cut[present])
            work = _Work.joined([work[going & ~bad], *settled, self._evaluated(_Order.joined([*parts, longer]))])
        panels = Panels.joined(done)
        return Solution(lines, panels[np.argsort(panels.line, kind="stable")], beyond, Spans.joined(self._breaks))

    def _allowed(self, line: Array, share: Array) -> Array:
        return np.asarray(self.tolerance[line] / np.clip(share, 1e-300, 1) ** self.power)

    def _evaluated(self, orders: _Order) -> _Work:
        spans = Spans.adding_to(orders)
        asked = np.minimum(self._allowed(orders.line, orders.share), np.maximum(LOOSEST, self.tolerance[orders.line]))
        found = self.sample(spans.line, spans.at(self._nodes), asked, orders.hints)
        return _Work.adding_to(Panels.through(spans, found.values, found.errors), asked, found.errors, found.hints)

    def _order(self, parents: _Work, start: Array, end: Array, total: Array, near: Samples | None = None) -> _Order:
        spans, own = parents.part(start, end), parents.samples
        # The nodes within a part, and the next on each side, bound its mass.
        within = (np.append(self._nodes[1:], 2) > start[:, None]) & (np.append(-1, self._nodes[:-1]) < end[:, None])
        bound = np.where(within, parents.values, -np.inf).max(axis=1) + np.log(spans.high - spans.low)
        if near is not None:
            own = Samples(*map(np.hstack, zip(vars(own).values(), vars(near).values(), strict=True)))
        share = np.exp(np.minimum(bound - total[spans.line], 0))
        hints = own.nearest_hints(spans.at(self._nodes))
        return _Order.adding_to(spans, share, hints)[spans.high > spans.low]

    def _settled(self, spans: Spans, ends: Array, error: Array | float, like: _Work) -> _Work:
        """A sliver or a trimmed end, as a straight line between the values at its ends."""
        values = np.maximum(ends, FLOOR) @ np.stack([1 - self._nodes, self._nodes])
        values[values < FLOOR / 1e6] = -np.inf
        panels = Panels.through(spans, values, np.zeros_like(values))
        panels.inherited += error
        work = _Work.adding_to(panels, np.zeros(len(spans)), np.zeros_like(values), like.hints)
        return work[spans.high > spans.low]

    def _refined(self, work: _Work, coarse: Array, total: Array, centre: Array) -> tuple[list[_Order], list[_Work]]:
        """What takes the place of panels that are not good enough."""
        if not len(work):
            return [], []
        count, degree, nodes = len(work), self.degree, self._nodes
        log_slack = (total + self._log_cut)[work.line]
        heavy = work.values + np.log(work.high - work.low)[:, None] > log_slack[:, None]
        empty = work.values == -np.inf
        edges = (heavy[:, 1:] & empty[:, :-1]) | (heavy[:, :-1] & empty[:, 1:])
        first = np.maximum(np.argmax(heavy, axis=1) - 1, 0)
        last = np.minimum(degree + 1 - np.argmax(heavy[:, ::-1], axis=1), degree)
        edge = coarse & edges.any(axis=1)
        trim = coarse & ~edge & ((nodes[last] - nodes[first] < 0.8) | (empty.any(axis=1) & (last - first < degree)))
        search = edge | (coarse & ~trim & work.slow & ~empty.any(axis=1))
        zeros, ones, orders, settled = np.zeros(count), np.ones(count), [], []
        if (again := ~coarse).any():
            orders.append(self._order(work[again], zeros[again], ones[again], total))
        if trim.any():
            own, start, end = work[trim], nodes[first[trim]], nodes[last[trim]]
            orders.append(self._order(own, start, end, total))
            for part, outside in (
                (own.part(0 * start, start), nodes <= start[:, None]),
                (own.part(end, 0 * end + 1), nodes >= end[:, None]),
            ):
                level = np.where(outside, own.values, -np.inf).max(axis=1)
                inner = np.sign(part.low + part.high - 2 * centre[own.line])
                # A steep fall outward tells the tails that there is no more to come.
                settled.append(self._settled(part, level[:, None] - 40 * (inner[:, None] == [-1, 1]), 40.0, own))
        if (halve := coarse & ~trim & ~search).any():
            own, middle = work[halve], ones[halve] / 2
            orders += [self._order(own, 0 * middle, middle, total), self._order(own, middle, 2 * middle, total)]
        if search.any():
            at = np.argmax(edges, axis=1)
            start, end = np.where(edge, nodes[at], 0)[search], np.where(edge, nodes[at + 1], 1)[search]
            more, sliver = self._around_breaks(work[search], start, end, total, centre)
            orders, settled = orders + more, [*settled, sliver]
        return orders, settled

    def _around_breaks(
        self, work: _Work, start: Array, end: Array, total: Array, centre: Array
    ) -> tuple[list[_Order], _Work]:
        share = np.exp(work.log_mass - total[work.line])
        log_slack = total[work.line] + np.log(np.minimum(self._allowed(work.line, share), 1) * share * _MARGIN / 10)
        log_slack = np.where(
            np.isinf(work.errors).any(axis=1), np.maximum(log_slack, total[work.line] - _FAR_TAIL), log_slack
        )
        found, ends = locate(self.sample, work.spans, start, end, work.samples, work.asked, log_slack)
        sharp = ~np.isnan(found.roughness)
        # With no break, a cut near the roughest place still helps most.
        cut = np.clip((found.start + found.end) / 2, 0.2, 0.8)
        start, end = np.where(sharp, found.start, cut), np.where(sharp, found.end, cut)
        orders = [self._order(work, 0 * start, start, total, ends), self._order(work, end, 0 * end + 1, total, ends)]
        own, ends = work[sharp], ends[sharp]
        spans, level = own.part(start[sharp], end[sharp]), ends.values.max(axis=1)
        unknown = np.isinf(ends.errors).any(axis=1)
        self._breaks.append(spans[~unknown & (level + np.log(own.high - own.low) > total[own.line] - _FAR_TAIL)])
        # Where values stop being known, the density is taken to go on falling as it has since the centre.
        reach = np.abs(spans.low - centre[own.line])
        reach /= np.maximum(total[own.line] - level - np.log(reach), 0.01) / 2
        error = np.where(unknown, reach / (spans.high - spans.low), np.minimum(found.roughness[sharp], 1))
        # A sliver is taken to be level, but one that may end its line keeps its fall, which tells the tails to stop.
        outermost = np.column_stack([start == 0, end == 1])[sharp] & np.isfinite(ends.values)
        kept = outermost | (ends.values > level[:, None] - 1)
        return orders, self._settled(spans, np.where(kept, ends.values, level[:, None]), error, own)


class _Tails:
    """The two ends of each line, as (line, side)."""

    def __init__(self, work: _Work, first: Array, last: Array, centre: Array, total: Array, shoulder: float) -> None:
        self._work, self._panel = work, np.column_stack([first, last])
        nodes = basis(work.values.shape[1] - 1).nodes
        u = np.stack([work.spans[first].at(nodes[:2]), work.spans[last].at(nodes[:-3:-1])], axis=1)
        values = np.stack([work.values[first, :2], work.values[last, :-3:-1]], axis=1)
        self._end, gap = u[..., 0], np.abs(u[..., 0] - u[..., 1])
        self._gap = gap
        self._distance = np.fmax(np.abs(self._end - centre[:, None]), 10 * gap)
        # The power of the distance that the density falls as. The mass beyond is exact for a power-law tail.
        self._power = np.nan_to_num((values[..., 1] - values[..., 0]) / gap * self._distance, neginf=0)
        length = np.maximum(self._distance / np.maximum(self._power - 1, 0.01), shoulder)
        self.log_share = values[..., 0] - total[:, None] + np.log(length)

    def widen(self, empty: Array) -> None:
        """A line that has shown no mass is searched far to both sides before it is given up."""
        self.log_share[empty], self._distance[empty], self._power[empty] = 0, 50 * self._gap[empty], -np.inf

    def extensions(self, short: Array, log_cut: Array) -> _Order:
        row, side = np.nonzero(short)
        work, panel, end, distance = self._work, self._panel[short], self._end[short], self._distance[short]
        fall, power = self.log_share[short] - log_cut[row] + 2, self._power[short]
        # All of a panel's values must be as good as its best, which is dear where each is an integral.
        fall = np.minimum(fall, _MAX_FALL if work.hints.shape[-1] else np.inf)
        # Enough for a tail that falls no slower than it does now.
        stretch = np.where(
            power > 1, np.clip(1.2 * fall / np.maximum(power, 1), 0.1, 20), np.where(power == -np.inf, 3000, 3)
        )
        sign, further = 2 * side - 1, end + (2 * side - 1) * stretch * distance
        hints = np.repeat(work.hints[panel, -side][:, None], work.values.shape[1], axis=1)
        share = np.exp(np.minimum(self.log_share[short], 0))
        low, high = np.minimum(end, further), np.maximum(end, further)
        return _Order(work.line[panel], low, high, sign * np.log1p(stretch), share, hints)


def _moments(panels: Panels, count: int) -> tuple[Array, Array]:
    _, mean, variance, log_square = panels.peak.T
    weight = np.nan_to_num(np.exp(log_square - sum_by_line(panels.line, log_square, count)[panels.line]))
    centre = np.bincount(panels.line, weight * mean, count)
    spread = np.bincount(panels.line, weight * (variance + (mean - centre[panels.line]) ** 2), count)
    return centre, np.sqrt(2 * spread)
