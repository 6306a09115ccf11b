"""The classroom grid: add log prior and log likelihood at each point, exponentiate and normalise.

It is here to be taught and compared. Verdicts use the adaptive grid, which is far more accurate.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from truepost.analytic.posterior import Posterior
from truepost.cases.errors import InputError, unknown
from truepost.cases.parameters import Domain
from truepost.cases.validation import Array

if TYPE_CHECKING:
    import xarray as xr

MAX_SIZE = 4000
# Bounds that leave out more than this share of the posterior are refused.
MAX_MASS_CUT_OFF = 1e-3
AUTOMATIC_TAIL = 1e-5


@dataclass(frozen=True)
class GridMarginal:
    """Probabilities at equally spaced points."""

    points: Array
    mass: Array

    def ppf(self, p: ArrayLike) -> Any:
        """The first point at which the running total reaches `p`."""
        return self.points[np.minimum(np.searchsorted(np.cumsum(self.mass), p), len(self.points) - 1)]

    def pdf(self, x: Array) -> Any:
        """The height of the bar that `x` falls in."""
        step = self.points[1] - self.points[0]
        bar = np.clip(np.round((x - self.points[0]) / step), -1, len(self.points)).astype(int)
        return np.append(self.mass / step, 0)[bar]

    def mean(self) -> float:
        return float(self.points[0] + (self.points - self.points[0]) @ self.mass)

    def std(self) -> float:
        return math.sqrt((self.points - self.mean()) ** 2 @ self.mass)


class ClassroomGrid:
    """The posterior of two parameters on `size` × `size` points.

    Bounds are given by name, as in ``mu=(140, 160)``; the others are set to hold the posterior.
    """

    def __init__(self, exact: Posterior, size: int = 200, **bounds: tuple[float, float] | None) -> None:
        if len(exact.names) != 2 or any(own.shape or own.domain is Domain.INTEGER for own in exact.parameters):
            raise InputError("The classroom grid is for models with two parameters, such as mu and sigma.")
        if not 2 <= size <= MAX_SIZE:
            raise InputError(f"A grid has from 2 to {MAX_SIZE:,} points a side, not {size:,}.")
        for name in bounds.keys() - set(exact.names):
            raise InputError(unknown("parameter", name, exact.names))
        self.exact, self.size, self.title = exact, size, f"Grid, {size} × {size}"
        self.axes = {name: np.linspace(*_bounds(exact, name, bounds.get(name)), size) for name in exact.names}
        log_posterior = exact.logpdf(dict(zip(self.axes, np.ix_(*self.axes.values()), strict=True)))
        if not np.isfinite(log_posterior.max()):
            raise InputError("No point of the grid lies where the posterior has mass. Use more points.")
        weights = np.exp(np.maximum(log_posterior - log_posterior.max(), -700)) * np.isfinite(log_posterior)
        self.weights = weights / weights.sum()
        self.marginals = {
            name: GridMarginal(points, self.weights.sum(axis=1 - at))
            for at, (name, points) in enumerate(self.axes.items())
        }

    def __getitem__(self, name: str) -> GridMarginal:
        return self.marginals[name]

    @cached_property
    def joint(self) -> "xr.DataArray":
        """The probability of each point."""
        import xarray as xr

        return xr.DataArray(self.weights, coords=self.axes, dims=list(self.axes), name="probability")

    def marginal(self, name: str) -> "xr.DataArray":
        return self.joint.sum([other for other in self.axes if other != name])

    def sample(self, size: int = 10_000, seed: Any = None) -> dict[str, Array]:
        """Points of the grid, resampled by weight."""
        chosen = np.random.default_rng(seed).choice(self.weights.size, size, p=self.weights.ravel())
        indices = np.unravel_index(chosen, self.weights.shape)
        return {name: points[at] for (name, points), at in zip(self.axes.items(), indices, strict=True)}

    @property
    def error(self) -> float:
        """The largest error of a 5% or 95% quantile, in posterior sd."""
        return self.exact.error_of(self.marginals)


def _bounds(exact: Posterior, name: str, given: tuple[float, float] | None) -> tuple[float, float]:
    marginal = exact[name]
    automatic = marginal.interval(1 - 2 * AUTOMATIC_TAIL)
    if given is None:
        return automatic
    if np.shape(given) != (2,):
        raise InputError(f"The bounds of {name} are a pair, as in {name}=(140, 160).")
    low, high = given
    if not -math.inf < low < high < math.inf:
        raise InputError(f"The bounds of {name} must be finite, the lower one first.")
    if (lost := marginal.cdf(low) + marginal.sf(high)) > MAX_MASS_CUT_OFF:
        raise InputError(
            f"The grid's bounds for {name}, {low:g} to {high:g}, cut off {lost:.1%} of the posterior. "
            f"Its mass lies from {automatic[0]:.6g} to {automatic[1]:.6g}."
        )
    return low, high
