"""A scale parameter on the grid, whose coordinate is t = log(σ / anchor)."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from truepost.analytic.distributions.base import Marginal, Power
from truepost.analytic.distributions.priors import Density, density_of
from truepost.analytic.quadrature import adaptive
from truepost.analytic.quadrature.survey import edges_at
from truepost.analytic.quadrature.tabulated import Tabulated
from truepost.cases.errors import AccuracyError, ImproperPosteriorError
from truepost.cases.parameters import Parameter
from truepost.cases.priors.prior import Prior, require_support
from truepost.cases.validation import Array

# How far, in t, the grid looks beyond every scale in the problem. The shorter reach is the least for a power
# tail. The longer is for a tail with no such rate, as a log-normal's: σ⁴ is then e⁵²⁰, and doubles end at e⁷⁰⁹.
REACH, LONG_REACH = 32.0, 130.0
# A slow power tail is followed until its mass is negligible, or to this |log σ|, where σ² still fits in a double.
FARTHEST = 340.0
# That is once it has fallen by this many log units: e⁻³⁶ is a double's relative precision.
_TAIL_DROP = 36


@dataclass(frozen=True)
class ScalePrior:
    """The prior of σ, declared for σ to some `power`."""

    density: Density
    power: float

    @classmethod
    def of(cls, prior: Prior, scale: Parameter) -> "ScalePrior":
        name, power = prior.of_scale(scale)
        density = density_of(distribution := prior[name])
        require_support(name, "scale", distribution, density.support)
        return cls(density, power)

    def log_density_of_log(self, sigma: Array) -> Array:
        """The log density of log σ, inside the support."""
        declared = sigma**self.power
        jacobian = math.log(abs(self.power)) + np.log(declared)
        return np.asarray(self.density.log_density(declared - self.density.origin) + jacobian)

    def _as_sigma(self, declared: list[float]) -> list[float]:
        with np.errstate(divide="ignore"):
            return list((np.abs(declared) ** (1 / self.power)).tolist())

    @cached_property
    def support(self) -> tuple[float, float]:
        low, high = sorted(self._as_sigma(list(self.density.support)))
        return low, high

    @cached_property
    def landmarks(self) -> list[float]:
        """The prior's typical sizes, then its other landmarks."""
        typical = sorted(self._as_sigma([mark for mark in (self.density.width, self.density.origin) if mark > 0]))
        return typical + self._as_sigma(list(self.density.landmarks)) if self.density.proper else []

    @property
    def decays(self) -> tuple[float, float]:
        """The rates at which the density of t falls off toward σ = 0 and toward σ = ∞."""
        rates = self.density.decay(1, toward_zero=True), self.density.decay(1)
        small, large = rates if self.power > 0 else rates[::-1]
        return small * abs(self.power), large * abs(self.power)


class ScaleAxis:
    """The range and starting panels for a scale, given what the likelihood does at its two ends.

    Parameters
    ----------
    scales
        Sizes at which the likelihood changes; the first is where it peaks.
    sharpness
        About the likelihood's width in t there.
    decays
        The rates at which the likelihood falls off in t toward 0 and toward ∞.
    """

    origin = 0.0

    def __init__(
        self, name: str, prior: ScalePrior, scales: list[float], sharpness: float, decays: tuple[float, float]
    ) -> None:
        self.prior, self.support = prior, prior.support
        # Rounded, so that rates which cancel give exactly 0.
        self.small_decay, self.large_decay = (
            round(own + other, 12) for own, other in zip(prior.decays, decays, strict=True)
        )
        for total, own, other in zip((self.small_decay, self.large_decay), prior.decays, decays, strict=True):
            # The tail is known to fall, but too slowly to measure.
            if total <= 0 and (other >= 0 if prior.density.proper else own >= 0 and other > 0):
                raise AccuracyError(f"The prior of {name} is too diffuse for double precision.")
        if self.small_decay <= 0:
            raise ImproperPosteriorError(
                f"The posterior is improper: it has infinite mass at {name} = 0, because the data show "
                f"no spread that rules this out (equal values, or too few). Use a prior that keeps {name} "
                "away from 0, such as LogNormal or InverseGamma."
            )
        if self.large_decay <= 0:
            raise ImproperPosteriorError(
                f"The posterior is improper: there are too few observations to bound {name} under this "
                "prior. Use more data or a proper prior."
            )
        marks = [scale for scale in (*scales, *prior.landmarks) if 0 < scale < math.inf] or [1.0]
        self.anchor = float(np.clip(marks[0], *self.support))
        with np.errstate(divide="ignore"):
            bounds = np.log(np.array(self.support) / self.anchor)
        known = np.clip(np.log(np.array(marks) / self.anchor), *bounds)
        lowest, highest = np.array([-FARTHEST, FARTHEST]) - math.log(self.anchor)
        if not lowest < known.min() - REACH < known.max() + REACH < highest:
            raise AccuracyError(f"The scales of the data and of the prior of {name} are too far apart.")
        low = bounds[0] if self.support[0] > 0 else max(known.min() - _reach(self.small_decay), lowest)
        high = bounds[1] if bounds[1] < math.inf else min(known.max() + _reach(self.large_decay), highest)
        self.ends = (low if low > bounds[0] else -math.inf, high if high < bounds[1] else math.inf)
        # Edges at 3, 9, 27, … times the likelihood's width, to at least 100 in t. The grid refines them as needed.
        steps = 3 * sharpness * 3.0 ** np.arange(math.ceil(math.log(100 / sharpness, 3)))
        if sharpness < 0.1:
            # Tuned for speed alone: these resolve a nearly normal likelihood at once, which saves two rounds.
            steps = np.append(steps, sharpness * np.array([5.5, 7.2, 11.5, 14]))
        # A landmark next to the anchor would only add a sliver.
        edges = np.concatenate([[0.0, low, high], steps, -steps, known[np.abs(known) > sharpness]])
        self.resolution = self._resolution if prior.density.surveyed else None
        if self.resolution:
            sigmas = np.sort(np.array(prior.density.landmarks) ** (1 / prior.power))
            t, heights = self.coordinate(sigmas), prior.log_density_of_log(sigmas)
            edges = np.append(edges, edges_at(t, self._resolution, heights, self.log_prior))
        self.edges = np.unique(np.clip(edges, low, high))

    @staticmethod
    def _resolution(t: Array) -> Array:
        # Rounding moves t by up to ε|t|/2, and σ = anchor·eᵗ by about ε of itself.
        return np.asarray(np.finfo(float).eps * (1 + np.abs(t) / 2))

    def offset(self, u: Array) -> Array:
        return np.asarray(self.anchor * np.exp(u))

    slope = offset

    def coordinate(self, offset: Array) -> Array:
        with np.errstate(divide="ignore"):
            return np.asarray(np.log(np.maximum(offset, 0) / self.anchor))

    def log_prior(self, t: Array) -> Array:
        return self.prior.log_density_of_log(self.offset(t))

    def integrate(self, log_density: Callable[[Array], Array]) -> adaptive.Grid:
        """The grid for a density of this coordinate alone."""
        return adaptive.integrate(log_density, [self.edges], [self.emphasis], [self.resolution])

    def log_total(self, log_density: Callable[[Array], Array]) -> float:
        """The log of a density's integral."""
        grid = self.integrate(log_density)
        Tabulated(grid, 0, self, self.large_decay)  # Refuses if mass is left beyond the grid.
        return grid.log_total

    def emphasis(self, t: Array, peak: float) -> Array:
        """The weights of the moments that exist, up to the variances of σ² and of φ."""
        # The mean and variance of σ take its powers 1 and 2, those of σ² take 2 and 4, and those of φ take −2 and −4.
        orders = [order for order in (-4, -2, 1, 2, 4) if -self.small_decay < order < self.large_decay]
        # The cap prevents overflow, and keeps the grid's floor of e⁻⁶⁰⁰ negligible even when weighted.
        return np.asarray(1 + np.exp(np.minimum(np.outer(orders, t - peak), 560)))

    def to_log_density(self, sigma: Array, log_density_of_t: Callable[[Array], Array]) -> Array:
        """Turn a log density of t into that of σ, which is −∞ outside the support."""
        sigma = np.asarray(sigma, dtype=float)
        inside = (sigma > 0) & (sigma >= self.support[0]) & (sigma <= self.support[1])
        with np.errstate(all="ignore"):
            return np.where(inside, log_density_of_t(self.coordinate(sigma)) - np.log(sigma), -np.inf)

    def raised(self, table: Tabulated, power: float) -> Marginal:
        """The marginal of the scale to a power."""

        def moment(order: int, centre: float) -> float:
            decay = (self.large_decay if power > 0 else self.small_decay) - order * abs(power)
            if decay <= 0:
                return math.inf
            decays = (math.inf, decay) if power > 0 else (decay, math.inf)
            return table.expect(lambda t: (self.offset(t) ** power - centre) ** order, decays)

        mean = cache(lambda: moment(1, 0))
        return Power(table, power, mean, cache(lambda: moment(2, mean())))


def highest_moment(tail_index: float) -> int:
    """Which of the mean and the variance exist: 0, 1 or 2."""
    return (tail_index > 1) + (tail_index > 2)


def _reach(decay: float) -> float:
    return max(REACH, _TAIL_DROP / decay) if decay < math.inf else LONG_REACH
