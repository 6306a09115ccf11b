"""The total mass of smooth lines with one mode, by the trapezoid rule in asinh of the coordinate.

Its error falls exponentially with the step (Trefethen and Weideman, 2014), and each node's own error counts only
by that node's weight. So an inner integral takes a third of the values that panels would.
"""

from dataclasses import dataclass

import numpy as np

from truepost.analytic.automatic.lines.adaptive import Lines
from truepost.analytic.automatic.lines.breaks import Sampler
from truepost.analytic.automatic.lines.panels import FLOOR, Rows, counted
from truepost.cases.validation import Array

# Nodes are evenly spaced within so many spreads, and geometrically beyond.
_BEND = 2.5
_MAX_NODES, _EXTENSIONS, _ATTEMPTS = 150, 6, 3
# A pass at this tolerance finds a line's centre and spread, which a wrong guess would make costly to find later.
_PILOT = 0.02
# A line that needs no more than this is not worth a search for the place where its values stop being known.
_LOOSE = 1e-4
# The rule's error is the Fourier transform at 2π a step. It is extrapolated from these multiples of π.
_FREQUENCIES, _PERIOD = np.array([0.6, 0.8, 1.0]), 10
_WAVES = np.exp(1j * np.pi * np.outer(np.arange(_PERIOD), _FREQUENCIES))


@dataclass
class _Nodes(Rows):
    line: Array
    number: Array
    u: Array
    log_weight: Array
    errors: Array
    noise: Array
    """The part of the error that asking for more would not cure."""
    hints: Array


@dataclass
class _Grid(Rows):
    """For each line. Its nodes have the numbers from `first` to `last`."""

    line: Array
    centre: Array
    spread: Array
    step: Array
    first: Array
    last: Array

    def number_at(self, line: Array, u: Array) -> Array:
        return np.asarray(_BEND * np.arcsinh((u - self.centre[line]) / self.spread[line] / _BEND) / self.step[line])


@dataclass
class _Pass:
    grid: _Grid
    nodes: _Nodes
    shares: Array
    lines: Lines
    aliasing: Array
    noise: Array
    excess: Array
    """The kurtosis above a normal's."""


class Trapezoid:
    """For the lines of one axis. It learns what step they need. `shoulder` is as in `Integration`."""

    def __init__(self, shoulder: float) -> None:
        self._shoulder = shoulder
        self._rate = 9.0
        """The step times the logarithm of the accuracy that it gives."""
        self._fair = self._light = False
        """Whether the first guesses have been good, and the tails no heavier than a normal's."""

    def solve(
        self, sample: Sampler, centre: Array, spread: Array, tolerance: Array, hints: Array
    ) -> tuple[Lines, Array]:
        """What was found, and for which lines that is good enough."""
        count = len(centre)
        found, done = Lines.blank(hints), np.zeros(count, bool)
        found.centre[:], found.spread[:] = centre, spread
        going, rates, before = np.arange(count), np.full(count, self._rate), None
        pilot = hints.shape[1] > 0 and not self._fair and tolerance.min() < _PILOT / 10
        for attempt in range(_ATTEMPTS + pilot):
            wanted = np.maximum(tolerance[going], _PILOT * (pilot and attempt == 0))
            step = np.minimum(rates[going] / np.log(3 / wanted), 1.3)
            grid = _Grid(going, found.centre[going], found.spread[going], step, *np.zeros((2, len(going)), int))
            latest = _integrated(
                sample, grid, wanted, found.hints[going], before, 50 if self._light else 7, self._shoulder
            )
            lines = latest.lines
            good = (lines.error <= 2 * tolerance[going] + 3 * latest.noise) & (
                latest.aliasing <= tolerance[going] + latest.noise
            )
            good |= (wanted > _LOOSE) & (latest.noise > wanted / 10) & (attempt >= pilot + 1)
            good &= wanted == tolerance[going]
            usable = np.isfinite(lines.log_mass)
            found[going[usable | good]], done[going[good]] = lines[usable | good], True
            # Where the guess was good, the error tells what step the line needs.
            fair = (np.abs(np.log(lines.spread / grid.spread)) < 0.4) & (
                np.abs(lines.centre - grid.centre) < grid.spread
            )
            if attempt == 0:
                self._fair = bool(fair.mean() > 0.9)
                self._light = self._fair and bool((latest.excess > 0.5).mean() < 0.1)
            reached = np.clip(step * -np.log(latest.aliasing), 0.4 * rates[going], 1.2 * rates[going])
            if (telling := fair & usable & (wanted < 1e-4)).sum() > 3 and attempt == pilot:
                self._rate = float(np.clip(np.quantile(reached[telling], 0.1) * 0.95, 3, 13))
            shorter = ~good & (latest.aliasing > wanted) & (fair | (attempt > pilot))
            rates[going[shorter]] = np.minimum(reached, rates[going])[shorter] * 0.85
            going, before = going[usable & ~good], latest
            if not going.size:
                break
        return found, done


def _integrated(
    sample: Sampler, grid: _Grid, tolerance: Array, hints: Array, before: _Pass | None, df: int, shoulder: float
) -> _Pass:
    """Until more is known, each line is taken for a Student t on `df` degrees of freedom."""
    count, cut = len(grid), 0.2 * tolerance
    reach = np.sqrt(-2 * np.log(tolerance / np.maximum(shoulder / grid.spread, 1))) + 0.1
    ends = grid.centre[:, None] + np.outer(grid.spread * reach, [-1, 1])
    if before:
        # The mass that the last pass found reaches as far as its last nodes of any weight.
        earlier, heavy = np.searchsorted(before.grid.line, grid.line), before.shares > 1e-3
        for side, extreme in enumerate((np.minimum, np.maximum)):
            bounds = before.lines.centre.copy()
            extreme.at(bounds, before.nodes.line[heavy], before.nodes.u[heavy])
            ends[:, side] = extreme(ends[:, side], bounds[earlier])
    numbers = np.round(np.clip(np.abs(grid.number_at(np.arange(count)[:, None], ends)), 2, _MAX_NODES / 2)).astype(int)
    grid.first, grid.last = -numbers[:, 0], numbers[:, 1]
    line, number = counted(numbers.sum(axis=1) + 1)
    number, parts, guess = number + grid.first[line], [], None
    for _ in range(_EXTENSIONS):
        stretch = np.exp(number * (grid.step / _BEND)[line])
        offset = _BEND / 2 * (stretch - 1 / stretch)
        u, width = grid.centre[line] + grid.spread[line] * offset, grid.step[line] * (stretch + 1 / stretch) / 2
        own_hints, asked = hints[line], tolerance[line]
        if hints.shape[1]:
            share = 0.4 * width * (1 + offset**2 / df) ** -((df + 1) / 2) if guess is None else guess
            if before:
                at = _nearest(before, earlier[line], u)
                own_hints = before.nodes.hints[at]
                share = np.maximum(
                    share, before.shares[at] * (np.abs(before.nodes.u[at] - u) < width * grid.spread[line])
                )
            asked = np.minimum(asked / (10 * share) ** 0.9, _PILOT * 2)
        found = sample(grid.line[line], u[:, None], asked, own_hints[:, None])
        log_weight = found.values[:, 0] + np.log(width * grid.spread[line])
        errors = np.minimum(found.errors[:, 0], 1)
        noise = errors * (errors > 2 * asked) if hints.shape[1] else errors
        parts.append(_Nodes(line, number, u, log_weight, errors, noise, found.hints[:, 0]))
        nodes = _Nodes.joined(parts)
        top = np.full(count, FLOOR)
        np.maximum.at(top, nodes.line, nodes.log_weight)
        shares = np.exp(np.maximum(nodes.log_weight - top[nodes.line], -300))
        total = np.bincount(nodes.line, shares, count)
        shares /= total[nodes.line]
        last, ratio = _ends(grid, nodes, shares)
        widths = (grid.step * grid.spread)[:, None] * np.cosh(
            np.column_stack([grid.first, grid.last]) * grid.step[:, None] / _BEND
        )
        beyond = last * np.maximum(ratio / (1 - ratio), shoulder / widths * ratio**0.5)
        more = np.where(beyond > cut[:, None], np.clip(np.log(cut[:, None] / beyond) / np.log(ratio), 1, 8), 0)
        more = np.ceil(more).astype(int) * ((grid.last - grid.first < _MAX_NODES) & (top > FLOOR))[:, None]
        if not more.any() or len(parts) == _EXTENSIONS:
            break
        end, step = counted(more.ravel())
        line, upper = end // 2, end % 2
        number, guess = np.where(upper, grid.last[line] + 1 + step, grid.first[line] - 1 - step), last.ravel()[end]
        grid.first, grid.last = grid.first - more[:, 0], grid.last + more[:, 1]
    folded = np.bincount(nodes.line * _PERIOD + nodes.number % _PERIOD, shares, count * _PERIOD).reshape(count, -1)
    low, high, highest = np.abs(folded @ _WAVES).T + 1e-16
    high = np.maximum(high, highest / 2)
    # Straight in the logarithm, from 0 or from the lower frequency, whichever falls less. Noise can't fall at all.
    inherited = np.bincount(nodes.line, shares * nodes.errors, count)
    aliasing = np.maximum(high**2.5, high * np.minimum(high / low, 1) ** 6)
    aliasing = np.where(high < inherited, np.minimum(aliasing, tolerance / 2), aliasing)
    noise = np.bincount(nodes.line, shares * nodes.noise, count)
    error = aliasing + inherited + beyond.sum(axis=1)
    if (empty := np.flatnonzero(nodes.log_weight == -np.inf)).size:
        # An end of the support, or of what is known, is for panels to find, unless it is far out in a tail.
        keys = nodes.line * 4 * _MAX_NODES + nodes.number
        beside = np.isin(keys, [keys[empty] - 1, keys[empty] + 1])
        doubt = np.where(top > FLOOR, 3 * np.bincount(nodes.line, shares * beside, count), np.inf)
        unknown = (np.bincount(nodes.line[empty], nodes.errors[empty], count) > 0) & (tolerance > _LOOSE)
        error, noise = error + doubt, noise + np.where(unknown, doubt, 0)
    squares = shares**2 / np.hypot(_BEND, (nodes.u - grid.centre[nodes.line]) / grid.spread[nodes.line])
    squares /= np.bincount(nodes.line, squares, count)[nodes.line]
    centre = np.bincount(nodes.line, squares * nodes.u, count)
    spread = np.sqrt(2 * np.bincount(nodes.line, squares * (nodes.u - centre[nodes.line]) ** 2, count))
    # A peak that falls between the nodes is still somewhere within a step.
    spread = np.maximum(spread, 0.15 * grid.step * np.hypot(grid.spread, (centre - grid.centre) / _BEND))
    excess = np.bincount(nodes.line, shares * np.square((nodes.u - centre[nodes.line]) ** 2), count) / spread**4 - 3
    if hints.shape[1]:
        hints, best = hints.copy(), nodes.log_weight == top[nodes.line]
        hints[nodes.line[best]] = nodes.hints[best]
        order = np.lexsort([nodes.number, nodes.line])
        nodes, shares = nodes[order], shares[order]
    log_mass = np.where(top > FLOOR, top + np.log(total), -np.inf)
    return _Pass(grid, nodes, shares, Lines(log_mass, error, centre, spread, hints), aliasing, noise, excess)


def _ends(grid: _Grid, nodes: _Nodes, shares: Array) -> tuple[Array, Array]:
    """The share of each line's first and last node, and its ratio to the next one's."""
    found = np.zeros((2, len(grid), 2))
    for side, inward in enumerate((nodes.number - grid.first[nodes.line], grid.last[nodes.line] - nodes.number)):
        near = np.flatnonzero(inward < 2)
        found[inward[near], nodes.line[near], side] = shares[near]
    return found[0], np.clip(found[0] / found[1], 1e-30, 0.99)


def _nearest(before: _Pass, line: Array, u: Array) -> Array:
    grid = before.grid
    number = np.clip(np.round(grid.number_at(line, u)), grid.first[line], grid.last[line]).astype(int)
    return np.asarray(np.searchsorted(before.nodes.line, line) + number - grid.first[line])
