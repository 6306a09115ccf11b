"""A distribution whose density is a polynomial on each panel of some coordinate."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from truepost.analytic.distributions.base import Marginal
from truepost.analytic.quadrature import chebyshev
from truepost.analytic.quadrature.roots import solve_increasing
from truepost.cases.validation import Array


class Map(Protocol):
    """An increasing map from the coordinate to a quantity, `origin + offset(u)`, smooth on each panel."""

    @property
    def origin(self) -> float: ...
    @property
    def support(self) -> tuple[float, float]: ...

    def offset(self, u: Array) -> Array: ...
    def coordinate(self, offset: Array) -> Array: ...
    def slope(self, u: Array) -> Array: ...


class Piecewise(Marginal):
    """`by_panel` holds the normalised density of the coordinate at each panel's Chebyshev points."""

    smallest_tail = 1e-15

    def __init__(self, edges: Array, by_panel: Array, axis: Map) -> None:
        self.edges, self.axis = edges, axis
        self._half_widths = np.diff(self.edges) / 2
        self._series = by_panel @ chebyshev.TO_SERIES
        self._integral = by_panel @ chebyshev.TO_INTEGRAL * self._half_widths[:, None]
        self._mass = np.maximum(self._integral.sum(axis=1), 0)
        self._below = np.cumsum(self._mass) - self._mass
        self._above = np.cumsum(self._mass[::-1])[::-1]

    def support(self) -> tuple[float, float]:
        return self.axis.support

    def _pdf(self, x: Array) -> Array:
        u = self.axis.coordinate(x - self.axis.origin)
        inside = (x >= self.axis.support[0]) & (x <= self.axis.support[1])
        inside &= np.abs(u - np.clip(u, self.edges[0], self.edges[-1])) < 1e-12
        return np.where(inside, self._density(u) / self.axis.slope(u), 0.0)

    def _density(self, u: Array) -> Array:
        return np.asarray(np.maximum(chebyshev.evaluate(self._series, *chebyshev.locate(self.edges, u)), 0))

    def _tail(self, x: Array, upper: bool) -> Array:
        return self.tail_at(self.axis.coordinate(x - self.axis.origin), upper)

    def tail_at(self, u: Array, upper: bool) -> Array:
        """The probability below a coordinate, or above it."""
        panel, place = chebyshev.locate(self.edges, u)
        part = chebyshev.evaluate(self._integral, panel, place)
        tail = self._above[panel] - part if upper else self._below[panel] + part
        return np.where(u <= self.edges[0], upper, np.where(u >= self.edges[-1], not upper, tail))

    def average(self, function: Callable[[Array], Array], cuts: Array) -> Array:
        """The mean of a function that is smooth between the values `cuts`. Its values are along its last axis."""
        with np.errstate(divide="ignore"):
            inner = np.clip(self.axis.coordinate(cuts - self.axis.origin), self.edges[0], self.edges[-1])
        u, weights = chebyshev.gauss_rule(np.union1d(self.edges, inner))
        return np.asarray(function(self.axis.origin + self.axis.offset(u)) @ (weights * self._density(u)))

    def _quantile(self, tail: Array, upper: bool) -> Array:
        if upper:
            panel = np.maximum(np.searchsorted(-self._above, -tail, side="right") - 1, 0)
            part = self._above[panel] - tail
        else:
            panel = np.searchsorted(self._below, tail, side="right") - 1
            part = tail - self._below[panel]

        def miss_and_slope(place: Array, which: Array) -> tuple[Array, Array]:
            at = panel[which]
            miss = chebyshev.evaluate(self._integral, at, place) - part[which]
            return miss, chebyshev.evaluate(self._series, at, place) * self._half_widths[at]

        start = np.clip(np.nan_to_num(2 * part / self._mass[panel] - 1), -1, 1)
        place = solve_increasing(miss_and_slope, start, -np.ones_like(start), np.ones_like(start))
        u = self.edges[panel] + (place + 1) * self._half_widths[panel]
        return np.asarray(np.clip(self.axis.origin + self.axis.offset(u), *self.axis.support))
