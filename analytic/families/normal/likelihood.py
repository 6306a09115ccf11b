"""The normal likelihood, and what every posterior of (μ, σ) shares."""

import math
from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from truepost.analytic.distributions.base import Marginal
from truepost.analytic.distributions.priors import Density
from truepost.analytic.distributions.special import LOG_ROOT_TWO_PI
from truepost.analytic.posterior import Posterior
from truepost.analytic.quadrature import adaptive
from truepost.analytic.quadrature.scale_axis import ScaleAxis, ScalePrior
from truepost.analytic.quadrature.tabulated import Tabulated
from truepost.cases.errors import InputError
from truepost.cases.parameters import MU, SIGMA
from truepost.cases.validation import Array

CLASSROOM_SIZES = (50, 100, 200, 1000)


@dataclass(frozen=True)
class SufficientStatistics:
    """n, ȳ and Σ(y − ȳ)². With n = 0, a posterior is its prior."""

    n: int = 0
    mean: float = 0.0
    squares: float = 0.0

    @property
    def sd(self) -> float:
        return math.sqrt(self.squares / max(self.n - 1, 1))

    def log_likelihood(self, t: Array, anchor: float) -> Array:
        """At μ = ȳ and σ = anchor·e^t, less its value at t = 0, which for large n would swamp the rest."""
        spread = self.squares / (2 * anchor**2) * np.expm1(-2 * t) if self.squares else 0.0
        return np.asarray(-self.n * t - spread)

    def log_likelihood_at(self, sigma: float) -> float:
        """At μ = ȳ."""
        return -self.n * (math.log(sigma) + LOG_ROOT_TWO_PI) - self.squares / (2 * sigma**2)

    def scale_axis(self, scale_prior: ScalePrior, mean_prior: Density, per_sigma: bool) -> ScaleAxis:
        """The axis of σ, once μ is integrated out under its prior."""
        if self.n == 0:
            return ScaleAxis("sigma", scale_prior, [], 0.5, (0.0, 0.0))
        distance = abs(self.mean - mean_prior.origin) if mean_prior.proper else 0.0
        if self.squares > 0 or not mean_prior.support[0] <= self.mean <= mean_prior.support[1]:
            small = math.inf
        elif per_sigma:
            small = 1 - self.n + (mean_prior.tail_index if distance else -1)
        else:
            small = 1 - self.n
        scales = [self.sd]
        if mean_prior.proper:
            outside = abs(self.mean - float(np.clip(self.mean, *mean_prior.support)))
            width = distance / mean_prior.width if per_sigma else mean_prior.width * math.sqrt(self.n)
            scales += [math.hypot(self.sd, distance), math.hypot(self.sd, outside), width]
        large = self.n - (not mean_prior.proper)
        return ScaleAxis("sigma", scale_prior, scales, 1 / math.sqrt(2 * self.n), (small, large))

    def log_null_evidence(self, mu: float, scale_prior: ScalePrior) -> float:
        """log ∫ p(y | μ, σ) p(σ) dσ at a fixed μ."""
        about = SufficientStatistics(self.n, mu, self.squares + self.n * (self.mean - mu) ** 2)
        decays = (math.inf if about.squares else -self.n, self.n)
        axis = ScaleAxis("sigma", scale_prior, [about.sd], 1 / math.sqrt(2 * self.n), decays)
        total = axis.log_total(lambda t: axis.log_prior(t) + about.log_likelihood(t, axis.anchor))
        return total + about.log_likelihood_at(axis.anchor)


class GridPosterior(Posterior):
    """A posterior of (μ, σ) for which σ is tabulated by the adaptive grid."""

    parameters = (MU, SIGMA)
    scale = "sigma"
    method = "adaptive quadrature"

    def __init__(
        self, sample_: SufficientStatistics, mean_prior: Density, per_sigma: bool, scale_prior: ScalePrior
    ) -> None:
        self.data, self.mean_prior, self.per_sigma, self.scale_prior = (
            sample_,
            mean_prior,
            per_sigma,
            scale_prior,
        )
        self.scale_axis = sample_.scale_axis(scale_prior, mean_prior, per_sigma)
        self.grid = self._integrate()
        self.sigma = Tabulated(self.grid, 0, self.scale_axis, self.scale_axis.large_decay)
        self.numerical_error, self.observations = self.grid.error, sample_.n
        self._log_total = self.grid.log_total + sample_.log_likelihood_at(self.scale_axis.anchor)
        if mean_prior.proper and scale_prior.density.proper:
            self.log_evidence = float(self._log_total)

    @abstractmethod
    def _integrate(self) -> adaptive.Grid:
        """The grid, t first, of the prior times `SufficientStatistics.log_likelihood`'s share of the likelihood."""

    @abstractmethod
    def _mu(self) -> Marginal: ...

    def marginal(self, name: str, index: int | None = None) -> Marginal:
        if name in SIGMA.powers:
            return self.scale_axis.raised(self.sigma, SIGMA.powers[name])
        return self.sigma if name == "sigma" else self._mu()

    def logpdf(self, point: Mapping[str, Array]) -> Array:
        mu, sigma = np.asarray(point["mu"], dtype=float), np.asarray(point["sigma"], dtype=float)
        axis, prior = self.scale_axis, self.mean_prior
        of_sigma = axis.to_log_density(sigma, lambda t: axis.log_prior(t) + self.data.log_likelihood(t, axis.anchor))
        with np.errstate(all="ignore"):
            of_mu = prior.log_density((mu - prior.origin) / sigma) - np.log(sigma) if self.per_sigma else prior.at(mu)
            total = (of_sigma - self.grid.log_total) + of_mu - self.data.n / 2 * ((mu - self.data.mean) / sigma) ** 2
        return np.where(sigma > 0, total, -np.inf)

    @property
    def mu_tail_index(self) -> float:
        """Moments of μ below this order exist."""
        decay, prior = self.scale_axis.large_decay, self.mean_prior
        follows_sigma = self.per_sigma or not prior.proper
        if self.data.n == 0:
            return min(prior.tail_index, decay if follows_sigma else math.inf)
        # The likelihood cuts the prior's tail off at about σ.
        return decay + (0 if follows_sigma else prior.tail_index)

    def _predictive_moments(self) -> tuple[float, float]:
        if self.scale_axis.large_decay <= 1:
            return math.nan, math.inf
        return self["mu"].mean(), self["mu"].var() + self.sigma.var() + self.sigma.mean() ** 2

    @cached_property
    def prior(self) -> Posterior | None:
        return self._prior_as(type(self))

    def _prior_as(self, route: type["GridPosterior"]) -> Posterior | None:
        if self.log_evidence is None:
            return None
        return route(SufficientStatistics(), self.mean_prior, self.per_sigma, self.scale_prior)

    def _log_bayes_factor(self, label: str, value: float) -> float:
        """Under the null, σ keeps its prior."""
        require_null_of_mu(label, self.mean_prior.proper)
        return float(self._log_total - self.data.log_null_evidence(value, self.scale_prior))

    def shortcuts(self) -> Mapping[str, Mapping[str, Any]]:
        from truepost.analytic.grid_approximation import ClassroomGrid

        return {grid.title: grid.marginals for grid in (ClassroomGrid(self, size) for size in CLASSROOM_SIZES)}


def require_null_of_mu(label: str, proper: bool) -> None:
    if label != "mu":
        raise InputError("In this model a point null fixes mu, as in mu=35.")
    if not proper:
        raise InputError("A Bayes factor needs a proper prior for mu, such as JZS or UnitInformation.")
