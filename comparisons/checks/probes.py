"""Where a model that is right in the bulk can still be wrong: bounds, far tails, stray modes and the gradient.

Each probe returns what it found, or None if it found nothing.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtri

from truepost.cases.validation import Array
from truepost.comparisons.checks.chart import Chart
from truepost.comparisons.records import DensityCheck

# Beyond 7 sd lies 1e-12 of the mass. A difference that touches less than that shows in no sample.
FAR_SCORES = (5.5, 7.0)
MIN_LOG_MASS = math.log(1e-12)
# In posterior sd.
DISTANCES_PAST_A_BOUND = (1e-3, 0.1, 1.0, 3.0, 10.0, 100.0)
# Far from the bulk the numerical Jacobian is rougher, so only a difference this large counts.
MIN_FAR_DIFFERENCE = 0.02
# A point costs the square of the dimension for its Jacobian, and the size of the data for its density.
MAX_POINTS, MAX_JACOBIAN_ENTRIES, MAX_DATA_VALUES = 2000, 100_000, 100_000_000
WRONG = "The model is wrong:"


@dataclass(frozen=True)
class Bulk:
    """The points at which the model was found right. The first is the centre."""

    chart: Chart
    points: Array
    steps: Array
    """For the numerical Jacobian."""
    constant: float
    """The model's log density less the exact one."""
    tolerance: float

    @cached_property
    def values(self) -> Array:
        return self.chart.values(self.points)

    @cached_property
    def typical(self) -> float:
        return float(np.median(self.chart.exact_density(self.values)))

    def matters(self, values: Array, log_density: Array) -> Array:
        """Whether such a density could hold any mass, over a region as wide as it is far from the centre."""
        widths = np.maximum(np.abs(values - self.values[0]) / self.chart.units, 1)
        return np.asarray(log_density + np.log(widths).sum(axis=1) - self.typical > MIN_LOG_MASS)

    def model_density(self, points: Array, stretch: float = 1.0) -> Array:
        """Normalised. `stretch` lengthens the Jacobian's steps."""
        # Far out in a heavy tail, the usual step would be lost in rounding.
        steps = np.maximum(self.steps, 1e4 * self.chart.model.epsilon * np.abs(points))
        return self.chart.model_density(points, stretch * steps) - self.constant

    def place(self, values: Array) -> str:
        """Names the parameters that are furthest from the centre."""
        furthest = np.argsort(-np.abs(values - self.values[0]) / self.chart.units)[:2]
        return ", ".join(f"{self.chart.labels[at]} = {values[at]:.6g}" for at in furthest)


def nudge(chart: Chart, points: Array, steps: Array, seed: int) -> Array:
    """A move too small to matter, which rounds differently."""
    return points + (1e-2 if chart.single else 1e-6) * steps * np.random.default_rng(seed).uniform(-1, 1, points.shape)


def wrong(cause: str) -> DensityCheck:
    return DensityCheck(False, f"{WRONG} {cause}")


def beyond_the_support(bulk: Bulk) -> DensityCheck | None:
    """The model must have no mass past a bound of the exact posterior."""
    chart, rows, sides = bulk.chart, [], []
    for at, label in enumerate(chart.labels):
        for outward, bound in ((-1, chart.low[at]), (1, chart.high[at])):
            if not np.isfinite(bound) or chart.angles[at]:
                continue
            nearest = bulk.values[np.argmax(outward * bulk.values[:, at])]
            # The last is the centre's mirror image, where a scale that may be negative has a second mode.
            distances = [*(chart.units[at] * np.array(DISTANCES_PAST_A_BOUND)), abs(bound - bulk.values[0, at])]
            for base in (bulk.values[0], nearest):
                for distance in distances:
                    rows.append(np.where(np.arange(len(base)) == at, bound + outward * distance, base))
                    sides.append((at, outward, bound, f"{label} {'above' if outward > 0 else 'below'} {bound:.6g}"))
    if not rows:
        return None
    points, _ = chart.invert(np.array(rows), bulk.points[0], beyond=True)
    values, density = chart.values(points), bulk.model_density(points)
    for row, wanted, heavy, (at, outward, bound, side) in zip(
        values, rows, bulk.matters(values, density) & np.isfinite(density), sides, strict=True
    ):
        rounding = 100 * chart.model.epsilon * (abs(bound) + abs(bulk.values[0, at]))
        if heavy and outward * (row[at] - bound) > max(abs(wanted[at] - bound) / 2, rounding):
            return wrong(
                f"it has mass at {side}, where the exact posterior has none. Is a bound or truncation missing?"
            )
    return None


def ends_of_the_model(chart: Chart, bulk: Bulk | None) -> DensityCheck | None:
    """Where a coordinate runs off to infinity and the parameters come to rest, the model has a bound."""
    points = bulk.points if bulk else chart.model.start()[None]
    origin, moves = chart.values(points[:1])[0], 1e9 * np.diag(np.maximum(points.std(axis=0), 1))
    ends, further = (chart.values(points[0] + times * np.vstack([-moves, moves])) for times in (1, 2))
    rounding = 100 * chart.model.epsilon * (np.abs(ends) + np.abs(origin))
    at_rest = (np.abs(ends - further) <= 1e-6 * chart.units).all(axis=1) & (np.abs(ends - origin) > rounding).any(
        axis=1
    )
    elsewhere = chart.values(points[0] + 1 + np.vstack([-moves, moves]))
    within = at_rest & chart.inside(ends - rounding) & chart.inside(ends + rounding)
    for end, other in zip(ends[within], elsewhere[within], strict=True):
        at = int(np.argmax(np.abs(end - origin) / chart.units))
        marginal, upper = chart.posterior[chart.labels[at]], end[at] > origin[at]
        # A bound that does not move with the other parameters cuts off a whole tail of the marginal.
        fixed = abs(other[at] - end[at]) <= 1e-6 * chart.units[at]
        tail = (marginal.sf if upper else marginal.cdf)(end[at])
        # A bound that other parameters set is shared with the exact posterior if that ends there too.
        past = end + 1e-6 * (end - origin)
        if (fixed and tail > math.exp(MIN_LOG_MASS)) or (
            # With no bulk in common, the model's bound has cut off most of the posterior.
            bulk.matters(past[None], chart.exact_density(past[None]))[0] if bulk else tail > 0.1
        ):
            side = f"{chart.labels[at]} {'above' if upper else 'below'} {end[at]:.6g}"
            return wrong(f"it has no mass at {side}, where the exact posterior has. Is it bounded or truncated there?")
    return None


def far_tails(bulk: Bulk) -> DensityCheck | None:
    """Each score far out by itself, then along with the first and the last, one of which is the scale's."""
    size = len(bulk.chart.labels)
    alone = np.eye(size)[np.argsort(np.minimum(np.arange(size), np.arange(size)[::-1]))]
    # A location's far tail lies where the scale is large. The weights make a unit vector.
    paired = [
        0.9 * alone[at] + side * row
        for at in range(size)[:2]
        for row in np.delete(alone, at, 0)
        for side in (-0.436, 0.436)
    ]
    scores = np.array(
        [
            sign * score * row
            for rows in (alone, paired)
            for score in FAR_SCORES[::-1]
            for row in rows
            for sign in (-1, 1)
        ]
    )
    return _compare(bulk, bulk.chart.from_scores(scores[: _budget(bulk.chart)]))[0]


def at_the_draws(bulk: Bulk, columns: Mapping[str, Array]) -> DensityCheck | None:
    """Draws show where a model has mass that it should not, and exact draws where it lacks some."""
    chart, rng, count = bulk.chart, np.random.default_rng(0), _budget(bulk.chart)
    draws = chart.stacked(columns)
    draws = draws[np.isfinite(draws).all(axis=1)]
    # Ranks from the extremes inward in each parameter, and as many draws again from all over.
    depths = np.geomspace(1, len(draws) or 1, max(count // (4 * draws.shape[1]), 1)).astype(int) - 1
    extreme = np.argsort(draws, axis=0)[np.concatenate([depths, -1 - depths])] if len(draws) else []
    draws = draws[np.union1d(extreme, np.arange(0, len(draws), 1 + 2 * len(draws) // count)).astype(int)]
    # One exact draw from each of `count` equal slices of every score, so that no small mode is skipped.
    slices = rng.permuted(np.tile(ndtri((np.arange(count) + 0.5) / count), (draws.shape[1], 1)), axis=1).T
    inside = chart.inside(draws)
    found, settled = _compare(bulk, np.vstack([draws[inside], chart.from_scores(slices)]))
    if found and found.agrees is False:
        return found
    if not inside.all():
        points, reached = chart.invert(draws[~inside], bulk.points[0], beyond=True)
        values, density = chart.values(points), bulk.model_density(points)
        rounding = 100 * chart.model.epsilon * (np.abs(values) + np.abs(bulk.values[0]))
        stray = (
            reached
            & np.isfinite(density)
            & ((values < chart.low - rounding) | (values > chart.high + rounding)).any(axis=1)
        )
        for row in values[stray & bulk.matters(values, density)]:
            return wrong(f"it has mass at {bulk.place(row)}, where the exact posterior has none.")
        for row in values[stray]:
            return _unsettled(
                f"differs from the exact one at {bulk.place(row)}, where there are draws but the model has little mass."
            )
    return found or (None if settled > 0.9 else _unsettled("it could not be evaluated accurately where the draws are."))


def gradient(bulk: Bulk) -> DensityCheck | None:
    """Along any line, the gradient lies between the forward and backward differences, even at a kink."""
    model, points = bulk.chart.model, np.tile(bulk.points, (2, 1))
    if (slopes := model.gradient(bulk.points)) is None:
        return None
    directions = np.random.default_rng(0).standard_normal(points.shape)
    directions *= bulk.points.std(axis=0) / np.linalg.norm(directions, axis=1, keepdims=True)
    claimed = (np.tile(slopes, (2, 1)) * directions).sum(axis=1)
    step = max(0.01, bulk.tolerance**0.5)
    lengths = step * np.array([0, 1, -1, 0.25, -0.25])
    moved = points + lengths[:, None, None] * directions
    heights = model.log_density(moved.reshape(-1, model.dimension)).reshape(len(lengths), -1)
    differences = (heights[1:] - heights[0]) / lengths[1:, None]
    excess = np.maximum(differences.min(axis=0) - claimed, claimed - differences.max(axis=0))
    off = np.flatnonzero(excess > 1e-3 * (1 + np.abs(claimed)) + 4 * bulk.tolerance / step)
    # One point may sit where the curvature changes within a step.
    if len(set(off % len(bulk.points))) > 1:
        at = off[np.argmax(excess[off])]
        return wrong(
            f"its gradient is not that of its own log density. At {bulk.place(bulk.values[at % len(bulk.points)])}, it"
            f" gives a slope of {claimed[at]:.3g} where differences give {differences[2:, at].mean():.3g}."
        )
    for row in bulk.values[~np.isfinite(slopes).all(axis=1)]:
        return _unsettled(f"its gradient is not finite at {bulk.place(row)}.")
    return None


def _compare(bulk: Bulk, values: Array) -> tuple[DensityCheck | None, float]:
    """A sure difference in log density near `values`, and the share of the exact mass's points that agreed."""
    chart = bulk.chart
    # Closer to a bound than this, rounding swamps the Jacobian.
    values = values[np.isfinite(values).all(axis=1) & chart.inside(values, chart.model.epsilon**0.5)]
    if not len(values):
        return None, 0.0
    wanted = bulk.matters(values, chart.exact_density(values))
    points, reached = chart.invert(values, bulk.points[0])
    values = chart.values(points)
    exact, own = chart.exact_density(values), bulk.model_density(points)
    usable = reached & np.isfinite(exact)
    empty = usable & (chart.model.log_density(points) == -np.inf)
    for row in values[empty & bulk.matters(values, exact)]:
        return wrong(f"it has no density at {bulk.place(row)}, where the exact posterior has."), 1.0
    gaps, margin = own - exact, max(MIN_FAR_DIFFERENCE, 5 * bulk.tolerance)
    settled = usable & (np.abs(gaps) <= margin)
    share = float(settled[wanted].mean()) if wanted.any() else 0.0
    suspects = np.flatnonzero(usable & np.isfinite(gaps) & ~settled)
    if not suspects.size:
        return None, share
    # Rounding can fake a difference, but not the same one four times.
    noise = np.zeros(len(suspects))
    for seed in (1, 2, 3):
        nudged = nudge(chart, points[suspects], bulk.steps, seed)
        again = bulk.model_density(nudged, 1 + seed / 10) - chart.exact_density(chart.values(nudged))
        noise = np.maximum(noise, np.abs(again - gaps[suspects]))
    sure = suspects[np.abs(gaps[suspects]) > margin + 50 * noise + 1e4 * chart.model.epsilon * np.abs(exact[suspects])]
    if (heavy := sure[bulk.matters(values[sure], np.maximum(own, exact)[sure])]).size:
        at = heavy[np.argmax(np.maximum(own, exact)[heavy] + np.log(np.minimum(np.abs(gaps[heavy]), 1)))]
        size = f"{abs(gaps[at]):.2g} too {'high' if gaps[at] > 0 else 'low'}"
        return wrong(f"it is right in the bulk, but its log density is {size} at {bulk.place(values[at])}."), share
    for row in values[sure]:
        return _unsettled(
            f"differs from the exact one at {bulk.place(row)}, though neither side has much mass there."
        ), share
    return None, share


def _unsettled(cause: str) -> DensityCheck:
    return DensityCheck(None, f"The model's log density is right in the bulk, but {cause}")


def _budget(chart: Chart) -> int:
    model = chart.model
    return max(min(MAX_POINTS, MAX_JACOBIAN_ENTRIES // model.dimension**2, MAX_DATA_VALUES // model.size), 24)
