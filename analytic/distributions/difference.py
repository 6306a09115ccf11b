"""The difference of two independent quantities, by convolving tables of their densities."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from truepost.analytic.distributions.base import Marginal
from truepost.analytic.quadrature import chebyshev
from truepost.analytic.quadrature.piecewise import Piecewise
from truepost.cases.errors import AccuracyError
from truepost.cases.validation import Array

# A panel with mass m may be off by _TOLERANCE·√m, and by _FLOOR, which is about what each table leaves out.
_TOLERANCE, _FLOOR = 2e-11, 2e-15
_MAX_ROUNDS, _MAX_PANELS, _MAX_ERROR = 50, 2000, 1e-6
_SCORES = np.array([-7.9, -6, -4, -2, 0, 2, 4, 6, 7.9])
# Over this much of the coordinate an offset grows about fourfold, and 16 Gauss points still integrate its powers.
_WIDEST_PANEL = 1.4
# The stated error covers quantiles from 0.1% to 99.9%.
_MIN_TAIL = 1e-3
_PLACES = chebyshev.nodes(np.array([0.0, 1.0]))


@dataclass(frozen=True)
class _Axis:
    """Linear near the origin and logarithmic far from it, so that heavy tails take few panels."""

    origin: float
    width: float
    support: tuple[float, float]

    def offset(self, u: Array) -> Array:
        return np.asarray(self.width * np.sinh(u))

    def slope(self, u: Array) -> Array:
        return np.asarray(self.width * np.cosh(u))

    def coordinate(self, offset: Array) -> Array:
        return np.asarray(np.arcsinh(offset / self.width))


@dataclass(frozen=True)
class _Table:
    axis: _Axis
    edges: Array
    values: Array
    """The density of the coordinate, as (panel, point)."""
    error: float
    """Of any probability."""

    @classmethod
    def fitted(cls, density: Callable[[Array], Array], axis: _Axis, cuts: Array, rounding: float = 0.0) -> "_Table":
        """Halves the panels between `cuts` until polynomials fit `density`, of offsets that `rounding` blurs."""
        edges = np.unique(axis.coordinate(cuts))
        if not np.isfinite(edges).all():
            raise AccuracyError("The difference has tails beyond the range of double precision.")
        edges = chebyshev.subdivide(edges, np.ceil(np.diff(edges) / _WIDEST_PANEL))
        low, high, done, error = edges[:-1], edges[1:], [], 0.0
        for attempt in range(_MAX_ROUNDS):
            u = low[:, None] + (high - low)[:, None] * _PLACES
            heights = density(axis.offset(u).ravel()).reshape(u.shape)
            values = heights * axis.slope(u)
            mass, errors = (
                own[:, 0] * (high - low) for own in chebyshev.integrals_and_errors(values, np.array([0.0, 1.0]))
            )
            good = errors <= _TOLERANCE * np.sqrt(np.abs(mass)) + _FLOOR + rounding * np.ptp(heights, axis=1)
            good |= attempt == _MAX_ROUNDS - 1 or len(low) > _MAX_PANELS
            done.append((low[good], values[good]))
            error += float(errors[good].sum())
            if good.all():
                break
            middle = (low + high)[~good] / 2
            low, high = np.append(low[~good], middle), np.append(middle, high[~good])
        low, values = map(np.concatenate, zip(*done, strict=True))
        edges, values = np.append(np.sort(low), edges[-1]), values[np.argsort(low)]
        total = float(values @ chebyshev.TO_INTEGRAL.sum(axis=1) @ np.diff(edges) / 2)
        # A spike that the panels missed shows in the total.
        return cls(axis, edges, values / total, error + abs(total - 1))

    @classmethod
    def of(cls, marginal: Marginal) -> "_Table":
        low, middle, high = marginal.from_score([-1.0, 0.0, 1.0])
        axis, points = _Axis(middle, (high - low) / 2, marginal.support()), marginal.from_score(_SCORES)
        marks = marginal.landmarks()[:: chebyshev.DEGREE // 2]
        cuts = np.append(points, np.clip(marks, points[0], points[-1])) - middle
        inside = np.nextafter(axis.support, middle)
        return cls.fitted(lambda x: marginal.pdf(np.clip(middle + x, *inside)), axis, cuts, 4 * math.ulp(middle))

    def negated(self) -> "_Table":
        axis = _Axis(-self.axis.origin, self.axis.width, (-self.axis.support[1], -self.axis.support[0]))
        return _Table(axis, -self.edges[::-1], self.values[::-1, ::-1], self.error)

    @property
    def cuts(self) -> Array:
        return self.axis.offset(self.edges)

    def density(self, offset: Array) -> Array:
        u = self.axis.coordinate(offset)
        values = chebyshev.evaluate(self.values @ chebyshev.TO_SERIES, *chebyshev.locate(self.edges, u))
        return np.asarray(values / np.hypot(self.axis.width, offset))


def _nearer_half(near: _Table, far: _Table, totals: Array) -> Array:
    """∫ near(x)·far(total − x) dx over the x that are nearer to 0 than to the total, where x keeps its digits."""
    found = []
    for part in np.array_split(totals, len(totals) * (len(near.edges) + len(far.edges)) // 4000 + 1):
        total = part[:, None]
        own, others = np.broadcast_to(near.cuts, (len(part), len(near.edges))), total - far.cuts[::-1]
        low = np.max([own[:, :1], others[:, :1], np.where(total < 0, total / 2, -np.inf)], axis=0)
        high = np.min([own[:, -1:], others[:, -1:], np.where(total < 0, np.inf, total / 2)], axis=0)
        cuts = np.sort(np.clip(np.hstack([own, others]), low, high))
        row, column = np.nonzero(np.diff(cuts))
        x, weights = chebyshev.gauss_rule(np.column_stack([cuts[row, column], cuts[row, column + 1]]))
        heights = near.density(x.ravel()) * far.density((total[row] - x).ravel())
        found.append(np.bincount(row, (weights * heights.reshape(x.shape)).sum(axis=1), len(part)))
    return np.concatenate(found)


class Difference(Piecewise):
    """`first` less `second`. A tail probability p is off by at most `error`·√p, beyond their own errors."""

    def __init__(self, first: Marginal, second: Marginal) -> None:
        self._first, self._second = first, second
        with np.errstate(all="ignore"):
            one = _Table.of(first)
            two = (one if second is first else _Table.of(second)).negated()
            low, high = np.add(one.axis.support, two.axis.support).tolist()
            axis = _Axis(one.axis.origin + two.axis.origin, math.hypot(one.axis.width, two.axis.width), (low, high))
            ends = one.cuts[[0, -1]] + two.cuts[[0, -1]]
            # A light spike of either shows beside the other's centre.
            cuts = np.concatenate([ends, [0.0], one.cuts[2:-2:4], two.cuts[2:-2:4]])
            table = _Table.fitted(lambda x: _nearer_half(one, two, x) + _nearer_half(two, one, x), axis, cuts)
        self.error = (one.error + two.error + table.error) / math.sqrt(_MIN_TAIL)
        # Far from zero the values themselves are coarse. That is stated in the error, and is no cause to refuse.
        rounding = sum(4 * math.ulp(own.axis.origin) / own.axis.width for own in (one, two))
        if not self.error <= _MAX_ERROR + rounding / math.sqrt(_MIN_TAIL):
            raise AccuracyError(f"The difference can't be computed to {_MAX_ERROR:g}: its density is too sharp.")
        super().__init__(table.edges, table.values, axis)

    def mean(self) -> float:
        return self._first.mean() - self._second.mean()

    def var(self) -> float:
        return self._first.var() + self._second.var()
