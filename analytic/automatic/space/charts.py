"""Our own maps from unbounded coordinates to the parameters that quadrature covers."""

from collections.abc import Collection, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import expit

from truepost.analytic.automatic.space.layout import Layout
from truepost.cases.parameters import Domain
from truepost.cases.validation import Array

# Squares and reciprocals of values within this range stay within a double's.
MAX_VALUE = 1e120
_NEAR_ZERO, _NEAR_A_NUMBER = np.array([1e-60, 1e-80, 1e-100]), np.array([1e-10, 1e-12, 1e-14])


class Chart:
    """Each coordinate moves one column between bounds that only earlier ones set.

    So the first coordinate alone fixes the first column, whose marginal is that of the outermost integral.
    """

    def __init__(self, layout: Layout, columns: Sequence[int], first: int | None = None) -> None:
        self.layout = layout

        def rank(at: int) -> tuple[int, int]:
            group = layout.groups.get(at)
            if first is not None and first in (group.columns if group else [at]):
                return 0, abs(at - first)
            # A location given its scale is nearly normal, which makes the innermost integrals cheap.
            return 1 if group or self._bounded(at) else 2, at

        self.columns = sorted(columns, key=rank)
        self._implied = {
            at: [own for own in self.columns if own in group.columns][:-1]
            for group in set(layout.groups.values())
            if group.domain is not Domain.ORDERED and group.columns[0] in self.columns
            for at in [max(group.columns, key=self.columns.index)]
        }
        self.free = [at for at in self.columns if at not in self._implied]
        self.dimension = len(self.free)

    def _bounded(self, at: int) -> bool:
        return bool(np.isfinite([self.layout.low[at], self.layout.high[at]]).any())

    def bounded(self, axis: int) -> bool:
        at = self.free[axis]
        earlier = self.layout.groups[at].columns if at in self.layout.groups else ()
        ordered = self.layout.owners[at].domain is Domain.ORDERED
        return self._bounded(at) or (ordered and any(own in earlier for own in self.free[:axis]))

    def order_in(self, other: "Chart") -> list[int] | None:
        """Each axis's number in a chart that has the same coordinates in another order; None if they differ."""
        if [at for at in self.free if at in self.layout.groups] != [
            at for at in other.free if at in other.layout.groups
        ]:
            return None
        return [other.free.index(at) for at in self.free]

    @cached_property
    def last_resolved(self) -> list[tuple[int, Array]]:
        """For each fixed bound, its axis and the coordinates of three doubles that are ever nearer to it."""
        found = []
        for axis, at in enumerate(self.free):
            low, high, domain = self.layout.low[at], self.layout.high[at], self.layout.owners[at].domain
            for inward, bound in ((1, low), (-1, high)) if domain is not Domain.ORDERED else ():
                if domain is Domain.SIMPLEX:
                    found.append((axis, inward * np.log(_NEAR_ZERO)))
                elif np.isfinite(bound):
                    distances = abs(bound) * _NEAR_A_NUMBER if bound else _NEAR_ZERO
                    found.append((axis, unconstrained(bound + inward * distances, low, high)))
        return found

    def _bounds(self, rows: Array, axis: int) -> tuple[Any, Any]:
        """They may read the columns of earlier axes."""
        at = self.free[axis]
        low, high, group = self.layout.low[at], self.layout.high[at], self.layout.groups.get(at)
        earlier = [own for own in self.free[:axis] if group and own in group.columns]
        if group and earlier and group.domain is Domain.ORDERED:
            return (rows[:, at - 1], high) if at - 1 in earlier else (low, rows[:, at + 1])
        return low, high

    def fill(self, rows: Array, u: Array, exact: Collection[int] = ()) -> tuple[Array, Array]:
        """Write the columns. Return the log Jacobian, and the error that rounding near a bound leaves in it.

        The axes in `exact` have coordinates from `last_resolved`, which leave none.
        """
        log_slope, rounding = np.zeros(len(u)), np.zeros(len(u))
        for at in self._implied:
            rows[:, at] = self.layout.owners[at].domain is Domain.SIMPLEX
        for axis, at in enumerate(self.free):
            last = next((last for last, others in self._implied.items() if at in others), None)
            if last is not None and self.layout.owners[at].domain is Domain.SIMPLEX:
                # Stick-breaking. What is left is a product, so that a small last entry keeps its digits.
                rows[:, at], rows[:, last] = rows[:, last] * expit(u[:, axis]), rows[:, last] * expit(-u[:, axis])
                slope = rows[:, at] * expit(-u[:, axis])
            else:
                rows[:, at], slope = constrained(u[:, axis], *self._bounds(rows, axis))
                rounding += 4e-16 * np.abs(rows[:, at]) / slope if self.bounded(axis) and axis not in exact else 0
                if last is not None:
                    rows[:, last] -= rows[:, at]
            log_slope += np.log(slope)
            rounding[~((np.abs(rows[:, at]) < MAX_VALUE) & (slope > 1 / MAX_VALUE))] = np.inf
        return log_slope, rounding

    def coordinates(self, rows: Array) -> Array:
        """NaN or infinite for a row that is not inside the bounds."""
        u = np.empty((len(rows), self.dimension))
        for axis, at in enumerate(self.free):
            if self.layout.owners[at].domain is Domain.SIMPLEX:
                later = [own for own in self.layout.groups[at].columns if own not in self.free[: axis + 1]]
                u[:, axis] = np.log(rows[:, at] / rows[:, later].sum(axis=1))
            else:
                u[:, axis] = unconstrained(rows[:, at], *self._bounds(rows, axis))
        return u


def constrained(u: Array, low: Any, high: Any) -> tuple[Array, Array]:
    """An increasing map onto the range between the bounds, and its slope."""
    below, above = _finite(low), _finite(high)
    if below and above:
        width, near = high - low, expit(-np.abs(u))
        return np.where(u < 0, low + width * near, high - width * near), width * near * (1 - near)
    if below or above:
        distance = np.exp(u if below else -u)
        return (low + distance if below else high - distance), distance
    return u, np.ones_like(u)


def unconstrained(x: Array, low: Any, high: Any) -> Array:
    below, above = _finite(low), _finite(high)
    if not (below or above):
        return x
    return np.asarray((np.log(x - low) if below else 0) - (np.log(high - x) if above else 0))


def _finite(bound: Any) -> bool:
    return bool(np.ndim(bound) or np.isfinite(bound))
