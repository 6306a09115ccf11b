"""The hierarchical normal model: θ_j ~ Normal(μ, τ) and y_j ~ Normal(θ_j, se_j), with μ ~ Normal(m, s).

Given τ everything is normal, so the grid has one dimension. With w_j = 1/(se_j² + τ²):

    μ | τ, y      ~ Normal(μ̂, variance V),   1/V = 1/s² + Σ w_j,   μ̂ = V·(m/s² + Σ w_j·y_j)
    θ_j | μ, τ, y ~ Normal(μ + b_j·(y_j − μ), variance τ²·(1 − b_j)),   b_j = τ²·w_j
    p(τ | y) ∝ p(τ) · √(V/s²) · Π √w_j · exp(−[Σ w_j·(y_j − μ̂)² + (m − μ̂)²/s²] / 2)
"""

import math
from collections.abc import Callable
from functools import cache, cached_property
from typing import Any

import numpy as np

from truepost.analytic.distributions.base import Marginal
from truepost.analytic.distributions.declared import in_usual_form
from truepost.analytic.distributions.mixture import Mixture
from truepost.analytic.distributions.special import LOG_ROOT_TWO_PI
from truepost.analytic.families.underflow import without_underflow
from truepost.analytic.posterior import Posterior
from truepost.analytic.quadrature.moments import mixture_moments
from truepost.analytic.quadrature.scale_axis import ScaleAxis, ScalePrior
from truepost.analytic.quadrature.tabulated import Tabulated
from truepost.cases.errors import InputError
from truepost.cases.families.hierarchical import Estimates
from truepost.cases.parameters import MU, TAU, Parameter
from truepost.cases.priors.prior import Prior
from truepost.cases.validation import Array, Point


def hierarchical_posterior(data: Estimates, prior: Prior) -> Posterior:
    prior = in_usual_form(prior)
    if prior["mu"].name in ("Normal", "Flat") and not prior.dependent:
        posterior: Posterior = HierarchicalPosterior(data, prior)
    else:
        from truepost.analytic.families.general_hierarchical import solved_posterior

        posterior = solved_posterior(data, prior)
    excess = max(float(data.y.var() - np.mean(data.se**2)), 0)
    error = math.sqrt((excess + data.se.min() ** 2) / len(data.y))
    return without_underflow(posterior, prior, {"mu": (data.y.mean(), error), "tau": (math.sqrt(excess), error / 2)})


class HierarchicalPosterior(Posterior):
    """The posterior or, if the data are not `observed`, the prior."""

    scale = "tau"
    method = "adaptive quadrature"

    def __init__(self, data: Estimates, prior: Prior, observed: bool = True) -> None:
        self.data, self.declared, self.observed = data, prior, observed
        self.parameters = MU, TAU, Parameter("theta", coords={"group": data.names})
        self.flat = prior["mu"].name == "Flat"
        m, s = (0.0, math.inf) if self.flat else (prior["mu"].mu, prior["mu"].sigma)
        self.origin = m if s < data.se.min() or not observed else float(data.y[np.argmin(data.se)])
        self.y, self.m, self.s = data.y - self.origin, m - self.origin, s
        self.variances = data.se**2 if observed else np.full(len(data.y), np.inf)
        scale_prior = ScalePrior.of(prior, TAU)
        self._at_nodes: dict[bytes, tuple[Array, Array]] = {}
        scales = [float(self.y.std()), data.se.min(), data.se.max(), *([] if self.flat else [abs(self.m), s])]
        decay = len(data.y) - self.flat if observed else 0
        self.axis = ScaleAxis("tau", scale_prior, scales if observed else [], 0.3, (0, decay))
        self.grid = self.axis.integrate(self._log_density)
        self.tau = Tabulated(self.grid, 0, self.axis, self.axis.large_decay)
        self.numerical_error, self.observations = self.grid.error, len(data.y)
        if scale_prior.density.proper and not self.flat:
            self.log_evidence = float(self.grid.log_total)

    def _mu_given(self, tau: Array) -> tuple[Array, Array]:
        w = 1 / (self.variances + tau[..., None] ** 2)
        variance = 1 / (self.s**-2 + w.sum(axis=-1))
        return variance * (self.m * self.s**-2 + w @ self.y), np.sqrt(variance)

    def _mu_given_nodes(self, tau: Array) -> tuple[Array, Array]:
        """Every group's moments are sums over the same few sets of nodes."""
        if (key := tau.tobytes()) not in self._at_nodes:
            self._at_nodes = dict([*self._at_nodes.items()][-16:]) | {key: self._mu_given(tau)}
        return self._at_nodes[key]

    def _theta_given(self, mu: Array, tau: Array, groups: slice = slice(None)) -> tuple[Array, Array, Array]:
        """Each θ's mean and sd, and how far its mean follows μ."""
        ratio = tau[..., None] ** 2 / self.variances[groups]
        pooling = 1 / (1 + ratio)
        return pooling * (mu[..., None] + ratio * self.y[groups]), tau[..., None] * np.sqrt(pooling), pooling

    def _log_density(self, t: Array) -> Array:
        prior = self.axis.log_prior(t)
        return np.asarray(prior + self._log_likelihood(self.axis.offset(t))) if self.observed else prior

    def _log_likelihood(self, tau: Array) -> Array:
        """Of τ, with μ integrated out."""
        centre, sd = self._mu_given(tau)
        of_mu = np.log(sd) + LOG_ROOT_TWO_PI
        if not self.flat:
            of_mu -= math.log(self.s) + LOG_ROOT_TWO_PI + ((self.m - centre) / self.s) ** 2 / 2
        return np.asarray(of_mu + self._log_likelihood_given(centre, tau))

    def _log_likelihood_given(self, mu: Array, tau: Array) -> Array:
        variances = self.variances + tau[..., None] ** 2
        terms = ((self.y - mu[..., None]) ** 2 / variances + np.log(variances)) / 2 + LOG_ROOT_TWO_PI
        return np.asarray(-terms.sum(axis=-1))

    def _log_bayes_factor(self, label: str, value: float) -> float:
        """A ratio of evidences. Only the parameter that the null fixes needs a proper prior."""
        if label in TAU.forms and self.axis.prior.density.proper:
            if label == "phi" and value == 0:
                raise InputError("phi = 0 makes tau infinite. The null of no spread between groups is tau = 0.")
            tau = value ** (1 / TAU.forms[label])
            return float(self.grid.log_total - self._log_likelihood(np.array(tau)))
        if label.startswith("theta") and self.log_evidence is not None:
            return self._savage_dickey(self.labels.index(label) - 2, value - self.origin)
        if label != "mu" or self.flat:
            return super()._log_bayes_factor(label, value)
        mu = np.array(value - self.origin)
        scales = [math.sqrt(np.mean((self.y - mu) ** 2)), self.data.se.min(), self.data.se.max()]
        axis = ScaleAxis("tau", self.axis.prior, scales, 0.3, (0, len(self.y)))
        null = axis.log_total(lambda t: axis.log_prior(t) + self._log_likelihood_given(mu, axis.offset(t)))
        return float(self.grid.log_total - null)

    def _savage_dickey(self, group: int, theta: float) -> float:
        """Each density is a log integral over τ, so neither a far value nor a diffuse prior costs digits."""
        scales = [math.hypot(theta - self.m, self.s), self.s, abs(theta - self.y[group]), self.data.se.min()]

        def log_total(log_of_tau: Callable[[Array], Array], given: Callable[[Array], Any], decay: float) -> float:
            def log_density(t: Array) -> Array:
                mean, sd = given(axis.offset(t))
                of_theta = -(((theta - mean) / sd) ** 2) / 2 - np.log(sd)
                return np.asarray(axis.log_prior(t) + log_of_tau(axis.offset(t)) + of_theta)

            axis = ScaleAxis("tau", self.axis.prior, [self.axis.anchor, *scales], 0.3, (0, decay))
            return axis.log_total(log_density)

        before = log_total(np.zeros_like, lambda tau: (self.m, np.hypot(self.s, tau)), 1)
        after = log_total(self._log_likelihood, lambda tau: [rows[group] for rows in self._given_tau(tau)], len(self.y))
        return float(before - after + self.grid.log_total)

    def _given(self, t: Array) -> tuple[Array, Array]:
        return self._given_tau(self.axis.offset(t))

    def _given_tau(self, tau: Array, groups: slice = slice(None)) -> tuple[Array, Array]:
        """Means and sds given τ alone, as rows: each θ, a new group's θ, then μ."""
        centre, sd = self._mu_given_nodes(tau)
        means, sds, pooling = self._theta_given(centre, tau, groups)
        spreads = np.hypot(sds, pooling * sd[:, None])
        return np.vstack([means.T, centre, centre]), np.vstack([spreads.T, np.hypot(sd, tau), sd])

    @cached_property
    def _components(self) -> tuple[Array, Array, Array]:
        t, weights = self.tau.rule(self._given)
        return weights, *self._given(t)

    def _mixture(self, row: int, follows_tau: bool) -> Marginal:
        def given(t: Array) -> tuple[Array, Array]:
            means, sds = self._given_tau(self.axis.offset(t), slice(max(row, 0), max(row + 1, 0)))
            return means[min(row, 0)], sds[min(row, 0)]

        tail_index = self.axis.large_decay if follows_tau else math.inf
        weights, means, sds = self._components
        moments = cache(lambda: mixture_moments(self.tau, self.origin, given, tail_index))
        return Mixture(weights, self.origin, means[row], sds[row], moments)

    def marginal(self, name: str, index: int | None = None) -> Marginal:
        if index is not None:
            return self._mixture(index, not self.observed)
        if name in TAU.powers:
            return self.axis.raised(self.tau, TAU.powers[name])
        return self.tau if name == "tau" else self._mixture(-1, self.flat)

    @cached_property
    def predictive(self) -> Marginal:
        return self._mixture(-2, True)

    def _standardised(self, point: Point) -> tuple[Array, Array]:
        """The scores of μ and of each θ, and their conditional sds."""
        tau, mu = np.broadcast_arrays(np.asarray(point["tau"], dtype=float), point["mu"] - self.origin)
        centre, sd = self._mu_given(tau)
        means, sds, _ = self._theta_given(mu, tau)
        gaps = np.concatenate([(mu - centre)[..., None], point["theta"] - self.origin - means], -1)
        sds = np.concatenate([sd[..., None], sds], -1)
        return gaps / sds, sds

    def logpdf(self, point: Point) -> Array:
        of_tau = self.axis.to_log_density(point["tau"], self._log_density) - self.grid.log_total
        with np.errstate(all="ignore"):
            scores, sds = self._standardised(point)
            rest = (scores**2 / 2 + np.log(sds) + LOG_ROOT_TWO_PI).sum(axis=-1)
            return np.where(np.isfinite(of_tau), of_tau - rest, -np.inf)

    def to_scores(self, point: Point) -> Array:
        return np.insert(self._standardised(point)[0], 1, self.tau.to_score(point["tau"]), axis=-1)

    def from_scores(self, scores: Array) -> Point:
        tau = np.asarray(self.tau.from_score(scores[..., 1]))
        centre, sd = self._mu_given(tau)
        mu = np.asarray(centre + sd * scores[..., 0])
        means, sds, _ = self._theta_given(mu, tau)
        return {"mu": self.origin + mu, "tau": tau, "theta": self.origin + (means + sds * scores[..., 2:])}

    @cached_property
    def prior(self) -> Posterior | None:
        return None if self.log_evidence is None else HierarchicalPosterior(self.data, self.declared, False)
