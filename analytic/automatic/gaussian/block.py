"""Integrates a Gaussian block out. Differences of the gradient give its precision exactly, at any step."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from truepost.analytic.automatic.gaussian.colouring import symmetric_colours
from truepost.analytic.automatic.gaussian.elimination import Factor, Pattern, cholesky
from truepost.analytic.automatic.gaussian.span import SNAPSHOTS, Span
from truepost.analytic.automatic.space.layout import Layout, batches
from truepost.cases.validation import Array

MAX_BLOCK = 1000
# A pivot that keeps less than this of its diagonal entry has lost too many digits, and is measured again.
_WEAK = 1e-5
# One that keeps less than this, when measured again, is the square of a rounding error: the matrix is singular.
_SINGULAR = 1e-25
# A block this small is taken as dense, so that a pattern which changes with the other parameters does no harm.
_SMALL = 8
_MANY_PROBES = 7


@dataclass
class Conditional:
    """The block given the other columns of some rows."""

    mean: Array
    """As (variable, row)."""
    factor: Factor
    log_mass: Array
    """The log density with the block integrated out."""
    error: Array
    rounding: Array
    """The squared length, in sd, of the mean's rounding."""

    def log_density(self, scores: Array) -> Array:
        return np.asarray(
            self.factor.log_determinant - ((scores**2).sum(axis=0) + len(scores) * math.log(math.tau)) / 2
        )


class Block:
    """`rows` have a density, the highest first. The block's *variables* are its free columns."""

    def __init__(self, layout: Layout, columns: Array, rows: Array) -> None:
        self.layout, self.columns, self.variables = layout, columns, columns[layout.free[columns]]
        self.size = len(self.variables)
        self._names = list(dict.fromkeys(layout.owners[at].name for at in columns))
        self.sums = {int(at): list(layout.groups[at].columns[:-1]) for at in columns[~layout.free[columns]]}
        """The last entry of each zero-sum row, and those whose sum it cancels."""
        low, high, self.origin = layout.low[self.variables], layout.high[self.variables], rows[0, self.variables]
        # Long steps lose the fewest digits.
        room = np.where(high - self.origin > self.origin - low, high, low) - self.origin
        usual = np.median(np.abs(rows[:, self.variables]), axis=0) + np.abs(self.origin)
        self.steps = np.where(np.isfinite(room), room / 2, 8 * np.where(usual > 0, usual, 1))
        touching = np.full((self.size, self.size), self.size <= _SMALL)
        for row in rows[np.unique(np.geomspace(1, len(rows), 3).astype(int) - 1)] if self.size > _SMALL else ():
            slopes = self._evaluated(row[None], self.probes(np.arange(self.size))[None])[1][0]
            hessian = np.abs((slopes[1:] - slopes[0]) / self.steps[:, None])
            touching |= ~(hessian <= 1e-14 * np.sqrt(np.outer(hessian.diagonal(), hessian.diagonal())))
        touching |= touching.T | np.eye(self.size, dtype=bool)
        self.pattern, (colour, alone) = Pattern(touching), symmetric_colours(touching)
        self._probes, (row, column) = self.probes(colour), self.pattern.given
        self._moved, self._read = np.where(alone[row], row, column), np.where(alone[row], column, row)
        self._probe = 1 + colour[self._moved]
        # Steps that are all as long in sd, since a short one would be lost beside the slopes that the others make.
        roots = np.sqrt(self._by_colours(rows[:1])[2][0, row == column])
        if (roots > 0).all() and np.isfinite(roots).all():
            self.steps = np.where(np.isfinite(room), self.steps, np.abs(self.steps * roots).max() / roots)
            self._probes = self.probes(colour)
        self._span = None
        if len(self._probes) > _MANY_PROBES:
            snapshots = np.vstack([self._by_colours(own[None])[2] for own in rows[:SNAPSHOTS]])
            self._span = Span.of(snapshots, row, column, self.steps)
        probes = 2 if self._span else len(self._probes)
        self.cost = 2 * (probes + 1) * (layout.joint.cost + 5 * self.size) + self.pattern.cost

    def probes(self, colour: Array) -> Array:
        """The origin, then a step from it in all the variables of each colour."""
        return np.asarray(self.origin + self.steps * (np.arange(-1, colour.max() + 1)[:, None] == colour))

    def filled(self, rows: Array, values: Array) -> Array:
        """For each row, copies with these values of the variables, as (row, copy, column)."""
        full = np.repeat(rows[:, None], values.shape[1], axis=1)
        full[..., self.variables] = values
        for last, others in self.sums.items():
            full[..., last] = -full[..., others].sum(axis=-1)
        return full

    def point(self, rows: Array, values: Array) -> dict[str, Array]:
        """`filled` as a point, in which the other parameters are not repeated."""
        full = self.filled(rows, values)
        return self.layout.point(rows[:, None]) | {name: full[..., self.layout.columns[name]] for name in self._names}

    def _evaluated(self, rows: Array, values: Array) -> tuple[Array, Array]:
        """The log density as (row, copy), and its slopes as (row, copy, variable)."""
        layout, count = self.layout, values.shape[1]
        if count > 1 and len(parts := batches(count, len(rows) * layout.joint.cost // 16 + 1)) > 1:
            found = [self._evaluated(rows, values[:, own]) for own in parts]
            return np.hstack([own[0] for own in found]), np.hstack([own[1] for own in found])
        if layout.joint.gradient is None:
            return self._by_differences(rows, values)
        heights, named = layout.joint.gradient(self.point(rows, values), self._names)
        full = np.zeros((len(rows), count, len(layout.labels)))
        for name, own in zip(self._names, named, strict=True):
            full[..., layout.columns[name]] = own
        for last, others in self.sums.items():
            full[..., others] -= full[..., last, None]
        return np.broadcast_to(heights, full.shape[:2]), full[..., self.variables]

    def _by_differences(self, rows: Array, values: Array) -> tuple[Array, Array]:
        # A central difference is exact for a quadratic, and a short one keeps the values small.
        steps = np.abs(self.steps) / 64
        moved = values[:, :, None] + np.vstack([np.zeros(self.size), np.diag(steps), -np.diag(steps)])
        full = self.filled(rows, moved.reshape(len(moved), -1, self.size))
        heights = self.layout.log_density(full.reshape(-1, full.shape[-1])).reshape(len(rows), values.shape[1], -1)
        return heights[..., 0], (heights[..., 1 : self.size + 1] - heights[..., self.size + 1 :]) / (2 * steps)

    def conditionals(self, rows: Array) -> Iterator[tuple[slice, Conditional]]:
        for part in batches(len(rows), self.cost // 4 + 1):
            yield part, self._conditional(rows[part])

    def log_mass(self, rows: Array) -> tuple[Array, Array]:
        values, errors = np.empty((2, len(rows)))
        for part, own in self.conditionals(rows):
            values[part], errors[part] = own.log_mass, own.error
        return values, errors

    def _by_colours(self, rows: Array) -> tuple[Array, Array, Array]:
        """The log density and its slopes at the origin, and the precision's entries."""
        heights, slopes = self._evaluated(rows, np.broadcast_to(self._probes, (len(rows), *self._probes.shape)))
        entries = (slopes[:, 0, self._read] - slopes[:, self._probe, self._read]) / self.steps[self._moved]
        return heights[:, 0], slopes[:, 0], entries

    def _quadratic(self, rows: Array) -> tuple[Array, Array, Array]:
        if self._span is None:
            return self._by_colours(rows)
        heights, slopes = self._evaluated(rows, np.tile(self.origin + [[0], [1]] * self._span.step, (len(rows), 1, 1)))
        entries, fits = self._span.entries(slopes[:, 0] - slopes[:, 1])
        if not fits.all():
            entries[~fits] = self._by_colours(rows[~fits])[2]
        return heights[:, 0], slopes[:, 0], entries

    def _conditional(self, rows: Array) -> Conditional:
        height_at_origin, slopes, entries = self._quadratic(rows)
        factor = self.pattern.factor(entries.T)
        scores = factor.whitened(slopes.T)
        mean, peak = self.origin[:, None] + factor.from_scores(scores), height_at_origin + (scores**2).sum(axis=0) / 2
        error = 1e-15 * np.abs(height_at_origin) / np.minimum(factor.kept_in_core, factor.kept_outside)
        going = np.flatnonzero(np.isfinite(peak))
        # A small scale in a centred hierarchy, or collinear predictors. A second round reaches smaller scales yet.
        for _ in range(2):
            if (weak := going[factor.kept_in_core[going] < _WEAK]).size:
                factor.lower[weak], factor.kept_in_core[weak] = self._core_again(
                    rows[weak], mean[:, weak], factor[weak]
                )
        # At the mean itself nothing large cancels. A slope left there is an error, or a density that is no Gaussian.
        for _ in range(3):
            if not going.size:
                break
            own = factor if len(going) == len(rows) else factor[going]
            height, slope = (found[:, 0] for found in self._evaluated(rows[going], mean.T[going, None]))
            scores, inside = own.whitened(slope.T), np.isfinite(height)
            rise = (scores**2).sum(axis=0) / 2
            mean[:, going[inside]] += own.from_scores(scores)[:, inside]
            peak[going[inside]], error[going[inside]] = (height + rise)[inside], rise[inside]
            going = going[inside & (rise > 1e-10)]
        error += 1e-15 * math.sqrt(self.size) / np.minimum(factor.kept_in_core, factor.kept_outside)
        # The mean can't be held more finely than a double, however narrow the block is.
        diagonal = entries[:, self._read == self._moved].T
        rounding = (diagonal * np.spacing(mean) ** 2).sum(axis=0)
        pivots = np.diagonal(factor.lower, axis1=1, axis2=2).T ** 2 / diagonal[self.pattern.core]
        error[(pivots < _SINGULAR).any(axis=0)] = np.inf
        log_mass = peak - factor.log_determinant + self.size * math.log(math.tau) / 2
        return Conditional(
            mean, factor, np.where(height_at_origin == -np.inf, -np.inf, log_mass), error + rounding, rounding
        )

    def _core_again(self, rows: Array, mean: Array, factor: Factor) -> tuple[Array, Array]:
        """Step along the factor's own axes, where the large terms of the precision cancel before they are rounded."""
        units = np.eye(self.size)[self.pattern.core]
        axes = np.stack([factor.from_scores(np.tile(unit[:, None], len(rows))).T for unit in units], axis=1)
        # An axis may be far shorter than an sd, and its step must outlast the rounding of the mean.
        lengths = np.maximum(1e-3 * (np.abs(mean.T[:, None]) * (axes != 0)).max(axis=2) / np.abs(axes).max(axis=2), 1)
        points = mean.T[:, None] + np.pad(axes * lengths[..., None], ((0, 0), (1, 0), (0, 0)))
        slopes = self._evaluated(rows, points)[1]
        small = (slopes[:, :1] - slopes[:, 1:]) / lengths[..., None] @ axes.transpose(0, 2, 1)
        small = (small + small.transpose(0, 2, 1)) / 2
        lower, kept = cholesky(small, np.maximum(np.diagonal(small, axis1=1, axis2=2), 1e-8))
        # What one pass had to correct by much, the next must confirm.
        change = np.abs(np.log(np.diagonal(lower, axis1=1, axis2=2))).max(axis=1)
        return factor.lower @ lower, np.where(change > 3, np.minimum(kept, 1e-9), kept)
