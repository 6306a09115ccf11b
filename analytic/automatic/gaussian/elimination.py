"""Cholesky's method for a batch of precision matrices that share one sparse pattern.

No library factors many small sparse matrices at once. Variables that don't touch each other are eliminated
together, level by level, and LAPACK takes the dense core that is left. Arrays have the batch last.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.linalg import solve_triangular

from truepost.cases.validation import Array


@dataclass(frozen=True)
class _Level:
    """An *edge* joins a pivot to a variable that comes later. A *pair* is two edges of one pivot."""

    pivots: Array
    edge_pivot: Array
    edge_other: Array
    edge_slot: Array
    pairs: Array
    targets: Array
    """The slots that the pairs change."""
    to_targets: sparse.csr_array
    to_pivots: sparse.csr_array
    to_others: sparse.csr_array


def _adder(index: Array, size: int) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(index)), (index, np.arange(len(index)))), shape=(size, len(index)))


class Pattern:
    """A *slot* holds one entry of the matrix, or of its fill. The first slots are the diagonal."""

    def __init__(self, touching: Array) -> None:
        self.size = size = len(touching)
        touching, left = touching & ~np.eye(size, dtype=bool), np.ones(size, bool)
        self.slots = np.full((size, size), -1)
        np.fill_diagonal(self.slots, np.arange(size))
        self._count, self.levels = size, list[_Level]()
        self._give_slots(*np.nonzero(np.tril(touching)))
        self.given = np.nonzero(np.tril(self.slots >= 0))
        """The rows and columns of the entries that the caller supplies."""
        while (pivots := _independent(touching, left)).size:
            edge, other = np.nonzero(touching[pivots])
            same = sparse.tril(_adder(edge, len(pivots)).T @ _adder(edge, len(pivots))).tocoo()
            first, second = other[same.row], other[same.col]
            self._give_slots(first, second)
            touching[first, second] = touching[second, first] = first != second
            touching[pivots] = touching[:, pivots] = left[pivots] = False
            targets, target = np.unique(self.slots[first, second], return_inverse=True)
            adders = _adder(target, len(targets)), _adder(edge, len(pivots)), _adder(other, size)
            own = pivots[edge], other, self.slots[pivots[edge], other], np.stack([same.row, same.col]), targets
            self.levels.append(_Level(pivots, *own, *adders))
        self.core, self.outer = np.flatnonzero(left), np.flatnonzero(~left)
        self.cost = sum(10 * own.pairs.shape[1] for own in self.levels) + len(self.core) ** 2 * (
            4 + len(self.core) // 300
        )

    def _give_slots(self, rows: Array, columns: Array) -> None:
        new = self.slots[rows, columns] < 0
        rows, columns = np.divmod(np.unique(rows[new] * self.size + columns[new]), self.size)
        self.slots[rows, columns] = self.slots[columns, rows] = self._count + np.arange(len(rows))
        self._count += len(rows)

    def factor(self, entries: Array) -> "Factor":
        # The last slot stays 0, for the core's entries that have none.
        values = np.zeros((self._count + 1, entries.shape[1]))
        values[self.slots[self.given]] = entries
        diagonal, weights = values[: self.size].copy(), []
        for level in self.levels:
            edges = values[level.edge_slot]
            weights.append(edges / values[level.edge_pivot])
            values[level.targets] -= level.to_targets @ (weights[-1][level.pairs[0]] * edges[level.pairs[1]])
        core = values[self.slots[np.ix_(self.core, self.core)]].transpose(2, 0, 1)
        lower, least = cholesky(core, diagonal[self.core].T)
        kept = np.nan_to_num((values[self.outer] / diagonal[self.outer]).min(axis=0, initial=1))
        return Factor(self, weights, np.sqrt(values[self.outer]), lower, least, kept)


def _independent(touching: Array, left: Array) -> Array:
    """Variables of low degree that don't touch each other; none once a dense factor would be quicker."""
    degrees, count = np.where(left, touching.sum(axis=1), len(left)), left.sum()
    most, free, chosen = min(2 * degrees.min() + 1, count // 8 + 3, count - 2), left.copy(), []
    for at in np.argsort(degrees, kind="stable")[: np.count_nonzero(degrees <= most)]:
        if free[at]:
            chosen.append(at)
            free &= ~touching[at]
    return np.array(chosen if len(chosen) > max(count // 20, 2) else [], int)


def cholesky(matrices: Array, diagonal: Array) -> tuple[Array, Array]:
    """Lower factors, and the least share of `diagonal` that a pivot kept, which is 0 if it had to be raised."""
    scale = np.sqrt(diagonal)
    scaled, size = matrices / scale[:, :, None] / scale[:, None], matrices.shape[1]
    sound = np.isfinite(scaled).all(axis=(1, 2))
    scaled[~sound] = np.eye(size)
    try:
        lower = np.linalg.cholesky(scaled)
    except np.linalg.LinAlgError:
        least, floor = np.linalg.eigvalsh(scaled)[:, 0], 1e-14 * size
        sound &= least > floor
        lower = np.linalg.cholesky(scaled + np.maximum(floor - 2 * least, 0)[:, None, None] * np.eye(size))
    return lower * scale[:, :, None], sound * np.diagonal(lower, axis1=1, axis2=2).min(axis=1, initial=1) ** 2


@dataclass
class Factor:
    """L, with precision = L Lᵀ."""

    pattern: Pattern
    weights: list[Array]
    roots: Array
    """Of the pivots outside the core."""
    lower: Array
    """The core's factor, with the batch first."""
    kept_in_core: Array
    kept_outside: Array
    """The least share of its diagonal entry that a pivot kept. Rounding is magnified by its reciprocal."""

    def __getitem__(self, chosen: Array) -> "Factor":
        weights, rest = [own[:, chosen] for own in self.weights], (self.lower, self.kept_in_core, self.kept_outside)
        return Factor(self.pattern, weights, self.roots[:, chosen], *(own[chosen] for own in rest))

    @property
    def log_determinant(self) -> Array:
        return np.asarray(
            np.log(self.roots).sum(axis=0) + np.log(np.diagonal(self.lower, axis1=1, axis2=2)).sum(axis=1)
        )

    def to_scores(self, offsets: Array) -> Array:
        """Lᵀx."""
        scores, pattern = offsets.copy(), self.pattern
        for level, weights in zip(pattern.levels, self.weights, strict=True):
            scores[level.pivots] += level.to_pivots @ (weights * offsets[level.edge_other])
        scores[pattern.outer] *= self.roots
        scores[pattern.core] = np.einsum("bij,ib->jb", self.lower, offsets[pattern.core])
        return scores

    def from_scores(self, scores: Array) -> Array:
        """L⁻ᵀz."""
        offsets, pattern = scores.copy(), self.pattern
        offsets[pattern.outer] /= self.roots
        upper = self.lower.transpose(0, 2, 1)[:, ::-1, ::-1]
        offsets[pattern.core[::-1]] = _substituted(upper, scores[pattern.core[::-1]].T[..., None])[..., 0].T
        for level, weights in zip(pattern.levels[::-1], self.weights[::-1], strict=True):
            offsets[level.pivots] -= level.to_pivots @ (weights * offsets[level.edge_other])
        return offsets

    def whitened(self, slopes: Array) -> Array:
        """L⁻¹g."""
        slopes, pattern = slopes.copy(), self.pattern
        for level, weights in zip(pattern.levels, self.weights, strict=True):
            slopes -= level.to_others @ (weights * slopes[level.edge_pivot])
        slopes[pattern.outer] /= self.roots
        slopes[pattern.core] = _substituted(self.lower, slopes[pattern.core].T[..., None])[..., 0].T
        return slopes

    def variances(self, variable: Array, output: Array, coefficients: Array, outputs: int) -> Array:
        """Of sums of the variables, as (batch, output). A term has a variable, an output, and a row of numbers."""
        pattern, count = self.pattern, len(self.lower)

        def stacked(variables: Array) -> Array:
            return np.ravel(variables[:, None] * count + np.arange(count))

        size = pattern.size * count
        terms = sparse.csr_array((coefficients.ravel(), (stacked(variable), np.repeat(output, count))), (size, outputs))
        for level, weights in zip(pattern.levels, self.weights, strict=True):
            places = stacked(level.edge_other), stacked(level.edge_pivot)
            terms = terms - sparse.csr_array((weights.ravel(), places), (size, size)) @ terms
        places = np.tile(np.arange(count), len(pattern.outer)), stacked(pattern.outer)
        outer = sparse.csr_array((self.roots.ravel() ** -2, places), (count, size)) @ terms.power(2)
        core = terms[stacked(pattern.core)].toarray().reshape(len(pattern.core), count, outputs).transpose(1, 0, 2)
        return np.asarray(outer.toarray() + (_substituted(self.lower, core) ** 2).sum(axis=1))


def _substituted(lower: Array, right: Array) -> Array:
    """Solves triangular systems, looping over whichever is fewer: the systems or their rows."""
    if 0 < len(lower) < lower.shape[1]:
        # A zero on the diagonal becomes NaN, as in the other branch, and raises nothing.
        scale = np.diagonal(lower, axis1=1, axis2=2)[..., None]
        return np.asarray(
            solve_triangular(lower / scale, right / scale, lower=True, unit_diagonal=True, check_finite=False)
        )
    found = np.empty(right.shape)
    for row in range(lower.shape[1]):
        known = np.einsum("bj,bjm->bm", lower[:, row, :row], found[:, :row])
        found[:, row] = (right[:, row] - known) / lower[:, row, row, None]
    return found
