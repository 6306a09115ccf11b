"""The marginal that a solved line gives, with its moments and the errors of both."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from truepost.analytic.automatic.lines.panels import ROUGH, Panels, Spans, counted
from truepost.analytic.automatic.space.charts import constrained, unconstrained
from truepost.analytic.core import BOUNDED_QUANTILES
from truepost.analytic.distributions.base import Marginal
from truepost.analytic.quadrature import chebyshev
from truepost.analytic.quadrature.piecewise import Piecewise
from truepost.cases.errors import AccuracyError
from truepost.cases.validation import Array

MAX_ERROR = 1e-6
"""In posterior sd: the most that any stated mean, sd, quantile or log evidence may be off."""
_PLACES = chebyshev.nodes(np.array([0.0, 1.0]))
_PIECE_ERROR, _HALVINGS = 1e-10, 4
# A tail's power is read between these masses. The last is 1e4 times what a line leaves out.
_FAR_TAILS = np.array([1e-8, 1e-10, 1e-12])


@dataclass(frozen=True)
class _Axis:
    """The coordinate is a piece's number plus the place in it."""

    pieces: Spans
    support: tuple[float, float]
    origin = 0.0

    def _located(self, t: Array) -> tuple[Spans, Array]:
        piece = np.clip(np.nan_to_num(t), 0, len(self.pieces) - 1).astype(int)
        return self.pieces[piece], np.clip(t - piece, 0, 1)[:, None]

    def offset(self, t: Array) -> Array:
        pieces, place = self._located(t)
        return constrained(pieces.at(place)[:, 0], *self.support)[0]

    def slope(self, t: Array) -> Array:
        pieces, place = self._located(t)
        return np.asarray(constrained(pieces.at(place)[:, 0], *self.support)[1] * pieces.slope(place)[:, 0])

    def coordinate(self, offset: Array) -> Array:
        u = unconstrained(np.clip(offset, *self.support), *self.support)
        piece = np.maximum(np.searchsorted(self.pieces.low, u, side="right") - 1, 0)
        t = piece + self.pieces[piece].place(u)
        return np.where(u < self.pieces.low[0], -1, np.where(u > self.pieces.high[-1], len(self.pieces) + 1, t))


class LineMarginal(Piecewise):
    """`beyond` is the mass past each end, and `doubt` any further relative error.

    `deeper` solves the line again further into its tails, for a moment that lies out there.
    """

    def __init__(
        self,
        panels: Panels,
        support: tuple[float, float],
        beyond: Array,
        doubt: float = 0.0,
        deeper: "Callable[[], LineMarginal] | None" = None,
    ) -> None:
        # Where a line overshot the end of its mass, the last panels say only that next to nothing is there.
        shares = np.exp(panels.log_mass - panels.log_mass.max())
        sound = np.flatnonzero((panels.error + panels.inherited < ROUGH) | (shares > _FAR_TAILS[-1] / 10))
        beyond = beyond + np.array([shares[: sound[0]].sum(), shares[sound[-1] + 1 :].sum()]) / shares.sum()
        panels = panels[sound[0] : sound[-1] + 1]
        # Each piece spans so little of the log density that a polynomial holds the density itself.
        falls = np.nan_to_num(np.ptp(panels.values, axis=1)) * (panels.error < 1) + 2 * np.abs(panels.growth)
        widths = (panels.high - panels.low) * np.isfinite(support).any()
        counts = np.clip(np.ceil(falls / 4 + widths / 3), 1, 100).astype(int)
        for _ in range(_HALVINGS + 1):
            panel, number = counted(counts)
            own, start, share = panels[panel], number / counts[panel], 1 / counts[panel]
            pieces = own.part(start, start + share)
            logs = own.log_density(start[:, None] + share[:, None] * _PLACES) - panels.log_mass.max()
            heights = np.exp(logs) * pieces.slope(_PLACES)
            # A wide panel may have more detail than its small fall shows, as around a heavy-tailed peak.
            missed = np.abs(heights @ chebyshev.TO_SERIES[:, -3:]).sum(axis=1) / (heights.mean(axis=1) + 1e-300)
            if not (coarse := np.unique(panel[missed > np.maximum(own.error / 10, _PIECE_ERROR)])).size:
                break
            counts[coarse] *= 2
        self._weights = heights * chebyshev.TO_INTEGRAL.sum(axis=1) / 2
        total = self._weights.sum()
        super().__init__(np.arange(len(pieces) + 1.0), heights / total, _Axis(pieces, support))
        self._weights /= total
        self._nodes = constrained(pieces.at(_PLACES), *support)[0]
        self._errors, self._beyond, self._deeper = own.error + own.inherited + np.minimum(missed, 1), beyond, deeper
        self._doubt = doubt
        self._slivers = pieces.high - pieces.low < 1e-6 * np.median(pieces.high - pieces.low)

    def landmarks(self) -> Array:
        return np.unique(self._nodes[(self._mass > 1e-9) & ~self._slivers, 1:-1:3])

    def mean(self) -> float:
        return self.own_moments.exact(0)

    def var(self) -> float:
        return self.own_moments.exact(1)

    @cached_property
    def own_moments(self) -> "Moments":
        return self.moments(np.asarray)

    @property
    def has_moments(self) -> bool:
        """Whether the mean and variance are known, if only to be infinite."""
        return not any(error > MAX_ERROR for error in self.own_moments.errors)

    def roughness(self, function: Callable[[Array], Array]) -> float:
        """How far a function is from a polynomial on each piece, on average and beside its own spread."""
        values = function(self._nodes.ravel()).reshape(self._nodes.shape)
        sizes = np.maximum(np.abs(values - np.median(middle := function(self._middle))).max(axis=1), np.ptp(middle))
        # A kink far out weighs little in the mass, and may still weigh in the variance.
        squares = np.nan_to_num(self._mass * sizes**2, posinf=0)
        weights = self._mass + squares / (squares.sum() + 1e-300)
        return float(np.nan_to_num(np.abs(values @ chebyshev.TO_SERIES[:, -3:]).sum(axis=1) / sizes) @ weights)

    def moments(self, function: Callable[[Array], Array]) -> "Moments":
        """Of a monotone function of this quantity."""
        with np.errstate(all="ignore"):
            values = function(self._nodes.ravel()).reshape(self._nodes.shape)
            centre = float(values[np.searchsorted(self._below, 0.5) - 1, chebyshev.DEGREE // 2])
            first, first_error = self._power_mean(values - centre, 1)
            variance, error = self._power_mean(values - centre - first, 2) if math.isfinite(first) else (math.inf, 0)
            unit = (
                math.sqrt(variance)
                if variance < math.inf
                else float(self._weights.ravel() @ abs(values - centre).ravel())
            )
            rounding = 4 * math.ulp(centre)
            found = Moments((centre + first, variance), ((first_error + rounding) / unit, error / variance / 2))
        if not all(own <= MAX_ERROR for own in found.errors) and self._deeper:
            with suppress(AccuracyError):
                further = self._further.moments(function)
                return further if further.errors[0] <= max(MAX_ERROR, found.errors[0]) else found
        return found

    @cached_property
    def _further(self) -> "LineMarginal":
        assert self._deeper is not None
        return self._deeper()

    def _power_mean(self, offsets: Array, order: int) -> tuple[float, float]:
        terms = np.where(self._weights > 0, self._weights * offsets**order, 0)
        # An overflow is no sign that a moment is infinite.
        if not np.isfinite(terms).all():
            return 1.0, math.inf
        sums, sizes = terms.sum(axis=1), np.abs(terms).sum(axis=1)
        total, error, counted_in = 0.0, 0.0, np.ones(len(sums), bool)
        for side, inward in enumerate((slice(None), slice(None, None, -1))):
            # The mass outside each piece's outer end, and the offset there.
            mass = self._mass[inward]
            tails, ends = self._beyond[side] + np.cumsum(mass) - mass, offsets[inward, -side]
            at = np.maximum(np.searchsorted(tails, _FAR_TAILS) - 1, 0)
            earlier, index = np.nan_to_num(-np.diff(np.log(tails[at])) / np.diff(np.log(np.abs(ends[at]))), nan=np.inf)
            index = math.inf if index <= 0 else index
            drift, factor = abs(index - earlier), 1 / (1 - order / index) if index > order else math.inf
            rest = tails[at[-1]] * ends[at[-1]] ** order * factor
            if drift < 0.02 * index < 1 and abs(rest) > 1e-9 * sizes.sum():
                if index <= order + max(3 * drift, 1e-3):
                    # A bound, however far away, leaves the moment finite and out of reach.
                    if abs(self.support()[side]) < math.inf and _growing(
                        self._nodes[inward, -side][at] - self.median()
                    ):
                        return 1.0, math.inf
                    total += math.copysign(math.inf, ends[0] ** order)
                    continue
                counted_in[inward][: at[-1]] = False
                total, error = (
                    total + rest,
                    error + abs(rest) * (drift / (index - order) + self._errors[inward][at[-1]]),
                )
            elif index < 0.97 * earlier < math.inf and _ever_steeper(
                self._nodes[inward, -side][at] - self.median(), ends[at]
            ):
                # A tail that the function makes ever heavier, as exp does a Student t's, may hold any moment.
                error = math.inf
            elif self._beyond[side]:
                error += self._beyond[side] * abs(ends[0]) ** order * factor
        error += sizes[counted_in] @ self._errors[counted_in] + abs(sums.sum()) * (self._mass @ self._errors)
        error += self._doubt * sizes.sum()
        return float(total + sums[counted_in].sum()), float(error) if math.isfinite(total) else 0.0

    @cached_property
    def tail_errors(self) -> tuple[Array, Array]:
        """The quantiles from 0.1% to 99.9%, and how far off the probability at each may be."""
        tails, upper = np.minimum(BOUNDED_QUANTILES, 1 - BOUNDED_QUANTILES), BOUNDED_QUANTILES > 0.5
        points = self.ppf(BOUNDED_QUANTILES)
        below = np.append(0, np.cumsum(self._mass * self._errors)) + self._beyond[0]
        total = below[-1] + self._beyond[1]
        # Within a piece the error is taken to be spread as the mass is.
        lower = np.interp(BOUNDED_QUANTILES, np.append(self._below, 1), below)
        own = np.where(upper, total - lower, lower)
        return points, (1 - tails) * own + tails * (total - own + self._doubt) + 1e-15

    def allow_for(self, tails: Array, moments: Array) -> None:
        """Errors that were found in another way: of the probabilities in `tail_errors`, and of the mean and sd."""
        self.tail_errors = self.tail_errors[0], self.tail_errors[1] + tails
        self.own_moments = Moments(self.own_moments.values, tuple(moments + self.own_moments.errors))

    @cached_property
    def error_bound(self) -> float:
        return bound_of(self, *self.tail_errors, self.own_moments)


def _growing(x: Array) -> bool:
    return bool(abs(x[-1]) > 10 * abs(x[0]))


def _ever_steeper(x: Array, y: Array) -> bool:
    """Whether y grows faster than any one power of x, over three points."""
    rises = np.diff(np.log(np.abs(y)))
    first, second = rises / np.diff(np.log(np.abs(x)))
    return bool(rises.sum() > 0.4 and second > 1.03 * first)


@dataclass(frozen=True)
class Moments:
    """The mean and variance, and their errors in sd."""

    values: tuple[float, float]
    errors: tuple[float, float]

    def exact(self, which: int) -> float:
        if not self.errors[which] <= MAX_ERROR and math.isfinite(self.values[which]):
            raise AccuracyError("This moment lies too far out in the posterior's tail to be computed.")
        return self.values[which]


def bound_of(marginal: Marginal, points: Array, errors: Array, moments: Moments) -> float:
    """The largest error, in posterior sd, of these quantiles and of the moments that are given."""
    with np.errstate(all="ignore"):
        unit = marginal.unit_at(points)
        height = marginal.pdf(points) * unit
        # In the gap between two modes no accuracy fixes a quantile's place. There its probability is what is bounded.
        moved = np.where(height < 1e-5, errors, errors / height) + 4 * np.spacing(np.abs(points)) / unit
    return max([float(moved.max()), *(own for own in moments.errors if own <= MAX_ERROR)])
