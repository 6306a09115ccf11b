"""A marginal that the adaptive grid has tabulated along one axis."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Protocol

import numpy as np

from truepost.analytic.quadrature import chebyshev
from truepost.analytic.quadrature.adaptive import MAX_ERROR, Grid, Resolution, is_sliver
from truepost.analytic.quadrature.piecewise import Map, Piecewise
from truepost.cases.errors import AccuracyError
from truepost.cases.validation import Array

# Over this much of a log axis, 16 Gauss points integrate Φ(x·e^−t) to 1e-12.
WIDEST_PIECE = 1.5
# Mass that the search may leave past its ends, which is then below the least error that a grid states.
MAX_MASS_BEYOND = 1e-14


class Axis(Map, Protocol):
    @property
    def ends(self) -> tuple[float, float]:
        """The coordinates at which the search for mass stopped short of the support, or ±infinity."""

    @property
    def resolution(self) -> Resolution | None: ...


def continued(u: Array, values: Array, decay: float) -> tuple[float, float]:
    """The integral beyond u[0] of values that should fall off at the rate `decay`, and its error.

    The error comes from the rate at which they do fall off, from u[1] to u[0].
    """
    if values[0] == 0:
        return 0.0, 0.0
    seen = float(np.log(abs(values[1] / values[0])) / abs(u[1] - u[0]))
    part = float(values[0]) / decay
    return part, abs(float(values[0]) / max(seen, 1e-6) - part)


class Tabulated(Piecewise):
    """The marginal of one axis of a `Grid`. Its moments exist below the order `tail_index`."""

    axis: Axis

    def __init__(self, grid: Grid, which: int, axis: Axis, tail_index: float) -> None:
        self.tail_index, self._errors, self._values = tail_index, grid.errors[which], grid.marginal(which)
        super().__init__(grid.edges[which], chebyshev.by_panel(self._values), axis)
        with np.errstate(all="ignore"):
            mass_beyond = self._beyond(np.ones_like, (math.inf, math.inf))[1]
        if mass_beyond > MAX_MASS_BEYOND:
            raise AccuracyError(
                "The distribution is so diffuse that part of its mass lies beyond the range of double "
                "precision. Use more data or a prior with lighter tails."
            )

    def landmarks(self) -> Array:
        if self.axis.resolution is None:
            return super().landmarks()
        # On the sliver that holds a step, the polynomial only rings.
        smooth = ~is_sliver(self.edges, self.axis.resolution)
        u = chebyshev.by_panel(chebyshev.nodes(self.edges))[smooth & (self._mass > 100 * self.smallest_tail)]
        u[:, [0, -1]] += 8 * self.axis.resolution(u[:, [0, -1]]) * [1, -1]
        return np.unique(self.axis.origin + self.axis.offset(u))

    def rule(self, standardised: Callable[[Array], tuple[Array, Array]] | None = None) -> tuple[Array, Array]:
        """Coordinates and weights for averaging a smooth function over this distribution.

        `standardised` gives the centres and scales of normal components along its last axis; the
        rule is then fine enough that no centre moves far, for its scale, within one piece.
        """
        pieces = np.ceil(np.diff(self.edges) / WIDEST_PIECE)
        if standardised is not None:
            centres, scales = standardised(chebyshev.nodes(self.edges))
            steps = np.abs(np.diff(centres)) / np.minimum(scales[..., 1:], scales[..., :-1])
            # The nodes of a sliver may coincide.
            gaps = np.diff(chebyshev.nodes(self.edges))
            speeds = (steps / np.where(gaps > 0, gaps, np.inf)).reshape(-1, len(pieces), chebyshev.DEGREE)
            travel = np.nan_to_num(speeds.max(axis=(0, 2))) * np.diff(self.edges)
            pieces = np.maximum(pieces, np.where(self._mass > 1e-18, np.ceil(np.minimum(travel / 3, 2000)), 1))
        u, weights = chebyshev.gauss_rule(chebyshev.subdivide(self.edges, pieces))
        weights = weights * self._density(u)
        return u, weights / weights.sum()

    @cached_property
    def _plain_rule(self) -> tuple[Array, Array]:
        return self.rule()

    def expect(self, function: Callable[[Array], Array], decays: tuple[float, float], size: float = 0) -> float:
        """The mean of a function of the coordinate, accurate relative to itself or to `size`.

        Beyond the first and last edges, the function times the density falls off at the rates `decays`.
        """
        u, weights = self._plain_rule
        with np.errstate(all="ignore"):
            values, at_edges = function(u), np.abs(function(self.edges))
            beyond, beyond_error = self._beyond(function, decays)
            total = float(values @ weights) + beyond
            doubt = beyond_error + float(np.maximum(at_edges[1:], at_edges[:-1]) @ self._errors)
            size = max(float(np.abs(values) @ weights), abs(total), size)
        if not doubt <= MAX_ERROR * size < math.inf:
            raise AccuracyError("This moment lies too far out in the posterior's tail to be computed.")
        # A light spike may make most of a moment, and then its own error counts in full.
        if error := doubt if self.axis.resolution else beyond_error:
            self.extrapolation_error = max(self.extrapolation_error, error / size)
        return total

    def _beyond(self, function: Callable[[Array], Array], decays: tuple[float, float]) -> tuple[float, float]:
        """The part of a mean that lies past the edges, and its error."""
        u, total, doubt = chebyshev.nodes(self.edges), 0.0, 0.0
        for limit, decay, last in zip(self.axis.ends, decays, ([0, 5], [-1, -6]), strict=True):
            if u[last[0]] == limit:
                part, error = continued(u[last], function(u[last]) * self._values[last], decay)
                total, doubt = total + part, doubt + error
        return total, doubt

    def _own_moment(self, function: Callable[[Array], Array], order: int) -> float:
        decay = self.tail_index - order
        return self.expect(function, (decay if math.isinf(self.axis.support[0]) else math.inf, decay))

    @cached_property
    def _mean_offset(self) -> float:
        return self._own_moment(self.axis.offset, 1)

    @cached_property
    def _variance(self) -> float:
        return self._own_moment(lambda u: (self.axis.offset(u) - self._mean_offset) ** 2, 2)

    def mean(self) -> float:
        if self.tail_index <= 1:
            return math.nan if math.isinf(self.axis.support[0]) else math.inf
        return self.axis.origin + self._mean_offset

    def var(self) -> float:
        return self._variance if self.tail_index > 2 else math.inf
