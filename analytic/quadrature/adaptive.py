"""The adaptive grid: finds all the mass of a log density in one or two dimensions, and bounds its error.

Each round evaluates the density on a product of panels. While any local maximum could hide a peak
between its neighbours, the panels around it are cut; this works on the log density, which points
to a peak from far away. Then panels without mass are dropped from the ends, and the others are cut
until a polynomial fits each.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from truepost.analytic.quadrature import chebyshev
from truepost.analytic.quadrature.chebyshev import DEGREE
from truepost.cases.errors import AccuracyError
from truepost.cases.validation import Array

# A panel with mass m may be off by TOLERANCE·√m, which keeps small tail probabilities meaningful.
# The stated error sums this over all cells, so it lies far below MAX_ERROR. A smaller one costs more panels.
TOLERANCE = 2e-12
# A funnel needs many panels on both axes. Past this many points the tolerance grows, up to fivefold.
MANY_POINTS = 100_000
# Beyond this total error the grid refuses to answer.
MAX_ERROR = 1e-8
# Mass this many log units below the peak, at 1e-26 of its height, changes no reported digit.
NEGLIGIBLE = 60.0
# Each cut at least halves a panel, so this leaves rounds to spare after a double's 53 bits are used up.
MAX_ROUNDS = 80
# This bounds the memory, at 80 MB for each array of doubles.
MAX_POINTS = 10_000_000
# Most densities are done by now. The rest may be at the floor that rounding sets.
_ROUND_TO_MEASURE_NOISE = 5
# With more noise than this, the density is evaluated in long doubles, where the platform has them.
_NOISE_OF_DOUBLES = 1e-11
# A panel's closest nodes are 0.6% of its width apart. In one this many rounding steps wide, that is 60 steps.
_MIN_ROUNDING_STEPS = 1e4
# At a normal peak the gain is (gap / sd)², so a peak counts as seen once its nodes are within 2 sd of each other.
_MAX_GAIN = 4
# The stated error covers quantiles from 0.1% to 99.9%.
_MIN_TAIL = 1e-3

type LogDensity = Callable[..., Array]
type Emphasis = Callable[[Array, float], Array]
"""Given coordinates and the peak's, the weight that each moment wanted puts on them, as rows."""
type Resolution = Callable[[Array], Array]
"""How far rounding may move each coordinate, on an axis whose prior may have spikes and steps."""


@dataclass(frozen=True)
class Grid:
    """A normalised density at the nodes of its panels."""

    edges: tuple[Array, ...]
    density: Array
    log_total: float
    errors: tuple[Array, ...]
    """For each axis, the error of each of its panels."""
    error: float

    def marginal(self, axis: int) -> Array:
        """The density of one axis, at its nodes."""
        if self.density.ndim == 1:
            return self.density
        rows = self.density.T if axis else self.density
        return np.asarray(chebyshev.integrals_and_errors(rows, self.edges[1 - axis])[0].sum(axis=1))


def integrate(
    log_density: LogDensity,
    edges: Sequence[Array],
    emphases: Sequence[Emphasis],
    resolutions: Sequence[Resolution | None] = (),
) -> Grid:
    """Refine the starting `edges` of each axis until the density is resolved, or raise `AccuracyError`."""
    edges, precision = list(edges), np.dtype(float)
    rough = {axis: resolution for axis, resolution in enumerate(resolutions) if resolution}
    for round_number in range(MAX_ROUNDS):
        points = [chebyshev.nodes(axis) for axis in edges]
        if np.prod([len(axis) for axis in points]) > MAX_POINTS:
            raise AccuracyError(
                "The posterior spans too many orders of magnitude for the grid, as when nothing in the data "
                "keeps sigma from 0. Use more data, a normal prior for mu, or a tighter prior for the scale."
            )
        logs = _evaluate(log_density, points, precision)
        peak = np.unravel_index(np.argmax(logs), logs.shape)
        top = float(logs[peak])
        if not np.isfinite(top):
            raise AccuracyError("The posterior's density is zero everywhere, infinite or not a number.")
        pieces = _around_hidden_peaks(logs, points, top)
        for axis, resolution in rough.items():
            pieces[axis][is_sliver(edges[axis], resolution)] = 1
        if all(axis.max() == 1 for axis in pieces):
            noise = float(np.finfo(precision).eps) * abs(top)
            if round_number >= _ROUND_TO_MEASURE_NOISE:
                noise += _rounding_noise(log_density, edges, _heaviest(logs, points) if rough else peak, precision)
            if noise > _NOISE_OF_DOUBLES and precision != np.longdouble:
                precision = np.dtype(np.longdouble)
                continue
            if noise > MAX_ERROR:
                break
            weights = [np.atleast_2d(weigh(u, u[at])) for weigh, u, at in zip(emphases, points, peak, strict=True)]
            for axis in rough:
                # Beside a spike, very little mass can make most of the variance.
                # This is the variance's weight for a spike as narrow as MAX_ERROR.
                steps = np.minimum(np.abs(points[axis] - points[axis][peak[axis]]), 1) / MAX_ERROR
                weights[axis] = np.vstack([weights[axis], 1 + steps**2])
            fit = _Fit(np.maximum(logs - top, -1e300).astype(float), edges, weights, noise, rough)
            if fit.resolved:
                if (grid := fit.grid(top)).error > MAX_ERROR:
                    break
                return grid
            edges, pieces = fit.edges, fit.pieces
        edges = [chebyshev.subdivide(axis, cuts) for axis, cuts in zip(edges, pieces, strict=True)]
    raise AccuracyError(
        f"The exact posterior can't be computed to {MAX_ERROR:g}: its density is too sharp for "
        "double precision. This happens when a very large sample contradicts a very tight prior, "
        "or when a prior's density is infinite at a bound or has too narrow a spike."
    )


def is_sliver(edges: Array, resolution: Resolution) -> Array:
    """Which panels are so narrow that rounding jumbles their nodes. A step of the prior ends up in one."""
    return np.asarray(np.diff(edges) < _MIN_ROUNDING_STEPS * resolution(edges[1:]))


def _evaluate(log_density: LogDensity, points: Sequence[Array], precision: np.dtype) -> Array:
    coordinates = np.ix_(*(axis.astype(precision) for axis in points))
    with np.errstate(all="ignore"):
        return np.broadcast_to(log_density(*coordinates), [len(axis) for axis in points])


def _around_hidden_peaks(logs: Array, points: Sequence[Array], top: float) -> list[Array]:
    """Pieces to cut each panel into, around local maxima that may be much higher than they look."""
    summit = np.isfinite(logs)
    for axis in range(logs.ndim):
        along, flags = logs.swapaxes(0, axis), summit.swapaxes(0, axis)
        flags[1:] &= along[1:] > along[:-1]
        flags[:-1] &= along[:-1] >= along[1:]
    summits = np.unravel_index(np.flatnonzero(summit), logs.shape)
    heights = logs[summits]
    gains = []
    for axis, u in enumerate(points):
        at, last = summits[axis], len(u) - 1
        gap = np.maximum(u[np.minimum(at + 1, last)] - u[at], u[at] - u[np.maximum(at - 1, 0)])
        slopes = []
        for side in (np.maximum(at - 2, 0), np.minimum(at + 2, last)):
            beside = logs[(*summits[:axis], side, *summits[axis + 1 :])]
            with np.errstate(all="ignore"):
                slopes.append(np.where(side == at, np.inf, np.abs((heights - beside) / (u[side] - u[at]))))
        # Where the log density is concave, either side's slope bounds the rise within one gap.
        gains.append(np.where(gap > 0, np.fmin(*slopes), 0) * gap)
    # The 2 is a margin for log densities that are not concave.
    contending = heights + 2 * sum(gains) > top - NEGLIGIBLE
    pieces = [np.ones(len(u) // DEGREE) for u in points]
    for cuts, at, gain in zip(pieces, summits, gains, strict=True):
        # Quarters close in on a peak in half as many rounds as halves would, for more points in each.
        unresolved = at[contending & (gain > _MAX_GAIN)]
        cuts[np.maximum(unresolved - 1, 0) // DEGREE] = 4
        cuts[np.minimum(unresolved // DEGREE, len(cuts) - 1)] = 4
    return pieces


def _heaviest(logs: Array, points: Sequence[Array]) -> tuple[np.intp, ...]:
    """The node that stands for most mass. The highest may be on a step, or on a spike of no weight."""
    with np.errstate(divide="ignore"):
        gaps = (np.diff(u, prepend=u[0], append=u[-1]) for u in points)
        lengths = np.ix_(*(np.log(np.maximum(np.minimum(gap[1:], gap[:-1]), 0)) for gap in gaps))
    return np.unravel_index(np.argmax(logs + sum(lengths)), logs.shape)


def _rounding_noise(
    log_density: LogDensity, edges: Sequence[Array], peak: Sequence[np.intp], precision: np.dtype
) -> float:
    """The scatter of the log density over a sliver beside the peak, too small to hold real detail."""
    slivers = []
    for axis, at in zip(edges, peak, strict=True):
        panel = min(int(at) // DEGREE, len(axis) - 2)
        # The sliver is 1% of the panel, and keeps 2% clear of both edges, where the prior may have a step.
        place = np.clip(chebyshev.nodes(axis)[at], *np.interp([0.02, 0.97], [0, 1], axis[panel : panel + 2]))
        slivers.append(chebyshev.nodes(place + np.array([0, 0.01 * (axis[panel + 1] - axis[panel])])))
    logs = _evaluate(log_density, slivers, precision)
    diagonal = logs if logs.ndim == 1 else logs.diagonal()
    # There the last 8 terms are pure noise, each with √(2/DEGREE) of its sd. Four times the largest is about 2 sd.
    return 4 * float(np.abs((diagonal - diagonal[0]) @ chebyshev.TO_SERIES[:, -8:]).max())


class _Fit:
    """How well polynomials fit each cell, once the empty ends of each axis are dropped."""

    def __init__(
        self, logs: Array, edges: Sequence[Array], weights: Sequence[Array], noise: float, rough: dict[int, Resolution]
    ) -> None:
        self.noise, self.edges = noise, list(edges)
        weights = self._drop_empty_ends(logs, weights)
        self.mass, errors = _cell_integrals(self.density, self.edges)
        self.total = float(self.mass.sum())
        self.mass = np.maximum(self.mass / self.total, 0)
        self.errors = [error / self.total for error in errors]
        # Each moment is an integral too, and has to meet the same tolerance.
        self.tolerance = tolerance = TOLERANCE * min(max(self.density.size / MANY_POINTS, 1) ** 2, 5)
        # The terms in 1e-6, here and below, are floors: without them, cells with no mass would be cut for ever.
        allowed = tolerance * np.sqrt(self.mass) + 1e-6 * TOLERANCE**2
        for axis, weight in ((axis, row) for axis, rows in enumerate(weights) for row in rows):
            windows = chebyshev.by_panel(weight)
            least, most = (np.expand_dims(w, 1 - axis) if logs.ndim == 2 else w for w in _range(windows))
            moment = max(float((self.mass * least).sum()), float(self.mass.max()) * float(weight.min()), 1e-300)
            share = np.minimum(self.mass * most / moment, 1)
            allowed = np.minimum(allowed, tolerance * (np.sqrt(share) + 1e-6) * moment / most)
        # No fit is better than the density's noise, or than the rounding in a panel's own sums: 1e-14 is 45 ulp.
        allowed = np.maximum(allowed, (noise + 1e-14) * self.mass)
        # No cut helps where the misfit is that of rounded coordinates, as at a step or on a narrow spike.
        self.blur = np.zeros_like(self.mass)
        for axis, resolution in rough.items():
            # A panel that can still be cut gets a fourfold margin, so that rounding alone does not keep it being cut.
            blur, factor = self._blur(axis, resolution), np.where(is_sliver(self.edges[axis], resolution), 1, 4)
            self.blur += blur
            allowed = allowed + blur * (np.expand_dims(factor, 1 - axis) if logs.ndim == 2 else factor)
        self.pieces = []
        for axis, error in enumerate(self.errors):
            excess = (error / allowed).swapaxes(0, axis).reshape(error.shape[axis], -1).max(axis=1)
            # Cutting in k shrinks the terms from degree 18 on by about k¹⁸: 3e5 for halves, 4e8 for thirds.
            self.pieces.append(1 + (excess > 1) + (excess > 1e5) + (excess > 1e8))
        self.resolved = all(cuts.max() == 1 for cuts in self.pieces)

    def _blur(self, axis: int, resolution: Resolution) -> Array:
        """The mass that rounding the coordinates of one axis can move in each cell."""
        at_edges = resolution(self.edges[axis])
        rows = self.density.swapaxes(axis, -1)
        moved = np.abs(np.diff(chebyshev.by_panel(rows))).sum(axis=-1)
        # A bound is a step too.
        moved[..., [0, -1]] += rows[..., [0, -1]]
        moved *= np.minimum(at_edges[1:], at_edges[:-1]) / self.total
        if moved.ndim == 1:
            return np.asarray(moved)
        return chebyshev.integrals_and_errors(moved.T, self.edges[1 - axis])[0].swapaxes(0, axis)

    def _drop_empty_ends(self, logs: Array, weights: Sequence[Array]) -> list[Array]:
        emphasised = logs
        for axis, weight in enumerate(weights):
            lifted = np.log(weight.max(axis=0, initial=1))
            emphasised = np.maximum(emphasised, logs + (np.expand_dims(lifted, 1 - axis) if logs.ndim == 2 else lifted))
        kept = []
        for axis, edges in enumerate(self.edges):
            profile = emphasised.max(axis=1 - axis) if logs.ndim == 2 else emphasised
            # A wide, low shelf can hold as much as a narrow peak: the 10 allows for one e¹⁰ times as wide.
            live = np.flatnonzero(chebyshev.by_panel(profile).max(axis=1) > -NEGLIGIBLE - 10)
            self.edges[axis] = edges[live[0] : live[-1] + 2]
            kept.append(slice(live[0] * DEGREE, (live[-1] + 1) * DEGREE + 1))
        # Subnormal numbers, below e⁻⁷⁰⁸, are slow, and this floor is far below anything that counts.
        self.density = np.exp(np.maximum(logs[tuple(kept)], -600))
        return [weight[:, part] for weight, part in zip(weights, kept, strict=True)]

    def _tails(self) -> Array:
        """For each cell, the least tail probability that it is part of. A sliver's own mass would say nothing."""
        tails = np.ones_like(self.mass)
        for axis in range(tails.ndim):
            own = self.mass.sum(axis=tuple({0, tails.ndim - 1} - {axis}), keepdims=True)
            below = np.cumsum(own, axis=axis)
            tails = np.minimum(tails, np.minimum(below, 1 - below + own))
        return tails

    def grid(self, top: float) -> Grid:
        errors = np.sum(self.errors, axis=0)
        errors, share = (errors + self.blur, self._tails()) if self.blur.any() else (errors, self.mass)
        error = float((errors / np.sqrt(np.maximum(share, _MIN_TAIL))).sum()) + self.noise + self.tolerance
        by_axis = tuple(errors.sum(axis=1 - axis) for axis in (0, 1)) if errors.ndim == 2 else (errors,)
        return Grid(tuple(self.edges), self.density / self.total, top + np.log(self.total), by_axis, error)


def _range(windows: Array) -> tuple[Array, Array]:
    return windows.min(axis=1), windows.max(axis=1)


def _cell_integrals(density: Array, edges: Sequence[Array]) -> tuple[Array, list[Array]]:
    """Each cell's mass, and its error along each axis."""
    along_last, last_error = chebyshev.integrals_and_errors(density, edges[-1])
    if density.ndim == 1:
        return along_last, [last_error]
    first_error = chebyshev.integrals_and_errors(density.T, edges[0])[1]
    return chebyshev.integrals_and_errors(along_last.T, edges[0])[0].T, [
        chebyshev.integrals_and_errors(first_error.T, edges[1])[0],
        chebyshev.integrals_and_errors(last_error.T, edges[0])[0].T,
    ]
