"""The textbook models' closed forms, or their log densities written out in NumPy for the general solver."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import singledispatch
from typing import Any

import numpy as np
from scipy import stats
from scipy.special import gammaln, log_expit

from truepost.analytic.distributions.mixture import Mixture
from truepost.analytic.distributions.normal import normal_logpdf
from truepost.analytic.families.dirichlet import Dirichlet
from truepost.analytic.families.solved import FamilyDensity, SolvedPosterior
from truepost.analytic.posterior import OneParameter, Posterior
from truepost.analytic.quadrature.chebyshev import gauss_rule
from truepost.cases.families.textbook import (
    Bioassay,
    CauchyLocation,
    ChangePoint,
    OrderedMeans,
    RobustMean,
    Shares,
    Textbook,
    UnknownTotal,
    VaryingIntercepts,
)
from truepost.cases.parameters import SIGMA, Domain, Parameter
from truepost.cases.priors.prior import Prior
from truepost.cases.validation import Array, Point

_POSITIVE = 0, None


@singledispatch
def posterior(data: Textbook, prior: Prior) -> Posterior:
    raise NotImplementedError(type(data))


@posterior.register
def bioassay(data: Bioassay, prior: Prior) -> Posterior:
    """Gelman and others, *Bayesian Data Analysis*, section 3.7. The prior is flat."""

    def log_likelihood(alpha: Array, beta: Array) -> Array:
        logit = alpha[:, None] + beta[:, None] * data.dose
        return np.asarray(log_expit(logit) @ data.y + log_expit(-logit) @ (data.animals - data.y))

    return _solved([Parameter("alpha"), Parameter("beta")], None, log_likelihood, data)


@posterior.register
def robust_mean(data: RobustMean, prior: Prior) -> Posterior:
    def log_prior(mu: Array, sigma: Array) -> Array:
        return normal_logpdf(mu, 0, 10) + _half_normal(sigma, 5)

    def log_likelihood(mu: Array, sigma: Array) -> Array:
        # On 4 degrees of freedom, the t density is (3/8)·(1 + z²/4)^(−5/2).
        z = (data.y - mu[:, None]) / sigma[:, None]
        return np.asarray(len(data.y) * np.log(3 / 8 / sigma) - 5 / 2 * np.log1p(z**2 / 4).sum(axis=1))

    return _solved([Parameter("mu"), replace(SIGMA, bounds=_POSITIVE)], log_prior, log_likelihood, data)


@posterior.register
def change_point(data: ChangePoint, prior: Prior) -> Posterior:
    n, events_before = len(data.y), np.append(0, np.cumsum(data.y))

    def log_prior(switch: Array, early: Array, late: Array) -> Array:
        # The Gamma(2, 1) density is x·exp(−x).
        return np.asarray(-math.log(n - 1) + (np.log(early) - early) + (np.log(late) - late))

    def log_likelihood(switch: Array, early: Array, late: Array) -> Array:
        before = events_before[switch.astype(int)]
        first = before * np.log(early) - switch * early
        second = (data.y.sum() - before) * np.log(late) - (n - switch) * late
        return np.asarray(first + second - gammaln(data.y + 1).sum())

    rates = [Parameter(name, domain=Domain.INTERVAL, bounds=_POSITIVE) for name in ("early", "late")]
    switch = Parameter("switch", domain=Domain.INTEGER, bounds=(1, n - 1))
    return _solved([switch, *rates], log_prior, log_likelihood, data)


@posterior.register
def varying_intercepts(data: VaryingIntercepts, prior: Prior) -> Posterior:
    """Given τ and σ, the rest is Gaussian."""

    def log_likelihood(alpha: Array, mu: Array, beta: Array, tau: Array, sigma: Array) -> Array:
        return np.asarray(
            normal_logpdf(data.y, alpha[:, data.group] + beta[:, None] * data.x, sigma[:, None]).sum(axis=1)
        )

    scales = [Parameter(name, domain=Domain.INTERVAL, bounds=_POSITIVE) for name in ("tau", "sigma")]
    parameters = [Parameter("alpha", (data.groups,)), Parameter("mu"), Parameter("beta"), *scales]
    before = _InterceptsPrior(parameters)
    return _solved(parameters, lambda **point: before.logpdf(point), log_likelihood, data, before)


class _InterceptsPrior(Posterior):
    """In closed form, since with no data the model is a funnel, which is slow to solve."""

    def __init__(self, parameters: Sequence[Parameter]) -> None:
        self.parameters = parameters

    def logpdf(self, point: Point) -> Array:
        alpha, mu, beta, tau, sigma = (np.asarray(point[name]) for name in self.names)
        intercepts = normal_logpdf(alpha, mu[..., None], tau[..., None]).sum(axis=-1)
        scales = _half_normal(tau, 2) + _half_normal(sigma, 2)
        return np.asarray(intercepts + normal_logpdf(mu, 0, 5) + normal_logpdf(beta, 0, 5) + scales)

    def marginal(self, name: str, index: int | None = None) -> Any:
        if name != "alpha":
            return stats.norm(0, 5) if name in ("mu", "beta") else stats.halfnorm(0, 2)
        tau, weights = gauss_rule(np.linspace(0, 20, 6))
        variances = self["mu"].var() + tau**2
        weights = weights * self["tau"].pdf(tau)
        return Mixture(weights, 0, np.zeros(1), np.sqrt(variances), lambda: (0.0, float(weights @ variances)))

    def to_scores(self, point: Point) -> Array:
        rest = np.stack([self[name].to_score(point[name]) for name in self.names[1:]], -1)
        return np.concatenate([(point["alpha"] - point["mu"][..., None]) / point["tau"][..., None], rest], -1)

    def from_scores(self, scores: Array) -> Point:
        rest = {name: self[name].from_score(scores[..., at]) for at, name in enumerate(self.names[1:], -4)}
        return {"alpha": rest["mu"][..., None] + rest["tau"][..., None] * scores[..., :-4], **rest}


@posterior.register
def cauchy_location(data: CauchyLocation, prior: Prior) -> Posterior:
    def log_prior(theta: Array) -> Array:
        return normal_logpdf(theta, 0, 100)

    def log_likelihood(theta: Array) -> Array:
        return np.asarray(-np.log(math.pi * (1 + (data.y - theta[:, None]) ** 2)).sum(axis=1))

    return _solved([Parameter("theta")], log_prior, log_likelihood, data)


@posterior.register
def unknown_total(data: UnknownTotal, prior: Prior) -> Posterior:
    """The seen and the unseen are independent Poisson counts, with the means 9·0.6 and 9·0.4."""
    return OneParameter(
        "total",
        stats.poisson(9 * 0.4, loc=int(data.y)),
        log_evidence=float(stats.poisson.logpmf(data.y, 9 * 0.6)),
        prior=OneParameter("total", stats.poisson(9)),
    )


@posterior.register
def shares(data: Shares, prior: Prior) -> Posterior:
    """The counts add to the Dirichlet's parameters."""
    before = Dirichlet(np.full(len(data.y), 2.0))
    after = Dirichlet(before.alpha + data.y, before)
    orders = gammaln(data.y.sum() + 1) - gammaln(data.y + 1).sum()
    after.log_evidence = float(orders + after.log_beta - before.log_beta)
    return after


@posterior.register
def ordered_means(data: OrderedMeans, prior: Prior) -> Posterior:
    def log_likelihood(mu: Array) -> Array:
        return np.asarray(normal_logpdf(data.y, mu, 1).sum(axis=1))

    return _solved([Parameter("mu", (len(data.y),), Domain.ORDERED)], None, log_likelihood, data)


def _half_normal(x: Array, sd: float) -> Array:
    return math.log(2) + normal_logpdf(x, 0, sd)


def _solved(
    parameters: Sequence[Parameter],
    log_prior: Callable[..., Array] | None,
    log_likelihood: Callable[..., Array],
    data: Textbook,
    prior: Posterior | None = None,
) -> Posterior:
    """Both functions take a batch of each parameter, by name. A `log_prior` of None is flat.

    Without a `prior`, that is solved too when it is asked for.
    """

    def starts(count: int) -> Point:
        # The solver scatters these over all scales.
        return {own.name: np.full((count, *own.shape), np.nan) for own in parameters}

    joint = FamilyDensity(parameters, lambda at: log_likelihood(**at), starts, cost=4 * data.y.size, normalised=False)
    if log_prior is None:
        return SolvedPosterior(joint)
    before = replace(joint, log_density=lambda at: log_prior(**at), normalised=True)
    after = replace(before, log_density=lambda at: log_prior(**at) + log_likelihood(**at))
    return SolvedPosterior(replace(after, prior=lambda: prior or SolvedPosterior(before)))
