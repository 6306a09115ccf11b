"""The distribution of a grid's second coordinate given its first, for the map to scores."""

import numpy as np

from truepost.analytic.quadrature import chebyshev
from truepost.analytic.quadrature.adaptive import Grid
from truepost.analytic.quadrature.roots import solve_increasing
from truepost.cases.validation import Array

# Few enough that their coefficients stay in the processor's cache.
POINTS_AT_ONCE = 512


class Conditional:
    """The conditional CDF as one polynomial in both coordinates for each cell."""

    def __init__(self, grid: Grid) -> None:
        self.first_edges, self.second_edges = grid.edges
        rows = grid.density / grid.marginal(0)[:, None]
        series = chebyshev.by_panel(rows) @ chebyshev.TO_INTEGRAL * (np.diff(self.second_edges) / 2)[:, None]
        mass = series.sum(axis=2)
        below = np.cumsum(mass, axis=1) - mass
        series[..., 0] += below
        # As (first panel, second panel, term in the first, term in the second).
        self._series = np.ascontiguousarray(_along_first(series).transpose(2, 0, 3, 1))
        self._below = np.ascontiguousarray(_along_first(below).transpose(1, 2, 0))

    def cdf(self, first: Array, second: Array) -> Array:
        result = np.empty(len(first))
        for part in _parts(len(first), 16 * POINTS_AT_ONCE):
            row, row_place = chebyshev.locate(self.first_edges, first[part])
            column, place = chebyshev.locate(self.second_edges, second[part])
            series = self._slice(row, column, chebyshev.basis(row_place, chebyshev.DEGREE + 1))
            result[part] = np.einsum("pk,pk->p", series, chebyshev.basis(place, chebyshev.DEGREE + 2))
        return np.asarray(np.clip(result, 0, 1))

    def ppf(self, first: Array, p: Array) -> Array:
        return np.concatenate([self._ppf(first[part], p[part]) for part in _parts(len(p), 8 * POINTS_AT_ONCE)])

    def _ppf(self, first: Array, p: Array) -> Array:
        row, row_place = chebyshev.locate(self.first_edges, first)
        terms = chebyshev.basis(row_place, chebyshev.DEGREE + 1)
        below = (terms[:, None] @ self._below[row])[:, 0]
        column = np.maximum((below <= p[:, None]).sum(axis=1) - 1, 0)
        series = self._slice(row, column, terms)
        slopes = np.polynomial.chebyshev.chebder(series, axis=1)

        def miss_and_slope(place: Array, which: Array) -> tuple[Array, Array]:
            return chebyshev.evaluate(series, which, place) - p[which], chebyshev.evaluate(slopes, which, place)

        ones = np.ones(len(p))
        place = solve_increasing(miss_and_slope, 0 * ones, -ones, ones)
        return np.asarray(self.second_edges[column] + (place + 1) / 2 * np.diff(self.second_edges)[column])

    def _slice(self, row: Array, column: Array, terms: Array) -> Array:
        """Each point's series in the second coordinate."""
        terms = np.ascontiguousarray(terms)
        parts = _parts(len(row), POINTS_AT_ONCE)
        return np.concatenate([(terms[at, None] @ self._series[row[at], column[at]])[:, 0] for at in parts])


def _along_first(values: Array) -> Array:
    """Turn the first axis, of nodes, into two last axes, of panels and terms."""
    return np.asarray(chebyshev.by_panel(np.moveaxis(values, 0, -1)) @ chebyshev.TO_SERIES)


def _parts(size: int, step: int) -> list[slice]:
    return [slice(start, start + step) for start in range(0, max(size, 1), step)]
