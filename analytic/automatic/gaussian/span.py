"""Recovers a precision matrix from one product with it, where it is always a sum of the same few matrices.

A regression's is XᵀX/σ² + P. That takes two gradients in place of one for each coefficient.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from truepost.cases.validation import Array

SNAPSHOTS = 14
# Relative to the largest: a direction that is only rounding, and a product that still fits.
_ROUNDING, _FIT = 3e-14, 1e-12


@dataclass(frozen=True)
class Span:
    step: Array
    """The vector whose product with the matrix is measured."""
    basis: Array
    """As (matrix, entry)."""
    products: Array
    """Of each matrix of the basis, scaled by `units`."""
    diagonals: Array
    """The part of those products that the diagonal makes."""
    units: Array

    @classmethod
    def of(cls, snapshots: Array, rows: Array, columns: Array, steps: Array) -> "Span | None":
        """`snapshots` are lower triangles, as (matrix, entry). None unless a few of them span the rest."""
        snapshots = snapshots[np.isfinite(snapshots).all(axis=1) & (snapshots[:, rows == columns] > 0).all(axis=1)]
        if len(snapshots) < SNAPSHOTS // 2:
            return None
        roots = np.sqrt(np.median(snapshots[:, rows == columns], axis=0))
        scaled = snapshots / (scales := roots[rows] * roots[columns])
        _, sizes, basis = np.linalg.svd(scaled / np.linalg.norm(scaled, axis=1, keepdims=True), full_matrices=False)
        basis = basis[sizes > _ROUNDING * sizes[0]] * scales
        if len(basis) > min(len(snapshots) - 3, len(steps) // 2):
            return None
        # In units that make the diagonal 1, every variable's part of the product is of one size.
        step = (
            np.min(np.abs(steps) * roots)
            / roots
            * np.sign(steps)
            * np.random.default_rng(0).uniform(0.3, 1, len(steps))
        )
        lower = (sparse.coo_array((own / (1 + (rows == columns)), (rows, columns))) for own in basis)
        products = np.array([(own + own.T) @ step for own in lower])
        return cls(step, basis, products / roots, basis[:, rows == columns] * step / roots, roots)

    def entries(self, products: Array) -> tuple[Array, Array]:
        """The entries that these products imply, and whether each product fits."""
        products = np.nan_to_num(products / self.units, posinf=0, neginf=0)
        weights = np.linalg.lstsq(self.products.T, products.T)[0].T
        misses = np.abs(weights @ self.products - products)
        # Each row by its own size, or a part of the matrix that is small beside the rest would be lost.
        return weights @ self.basis, (misses < _FIT * (np.abs(products) + np.abs(weights @ self.diagonals))).all(axis=1)
