"""Picks the exact route for a normal sample: a closed form where there is one, otherwise quadrature."""

import math

import numpy as np

from truepost.analytic.distributions.declared import in_usual_form, twin_of
from truepost.analytic.distributions.priors import BUILT_IN, mean_density_of
from truepost.analytic.families.normal.general import AnyMeanPosterior
from truepost.analytic.families.normal.general_prior import AnyMeanPrior
from truepost.analytic.families.normal.likelihood import SufficientStatistics
from truepost.analytic.families.normal.semiconjugate import NormalMeanPosterior
from truepost.analytic.families.normal_gamma import Hyperparameters, NormalGammaPosterior
from truepost.analytic.families.underflow import without_underflow
from truepost.analytic.posterior import Posterior
from truepost.analytic.quadrature.scale_axis import ScalePrior
from truepost.cases.families.normal import Summary
from truepost.cases.parameters import SIGMA
from truepost.cases.priors.declaration import Distribution
from truepost.cases.priors.prior import Prior


def normal_posterior(summary: Summary, prior: Prior) -> Posterior:
    data = SufficientStatistics(summary.n, summary.mean, summary.squares)
    if prior.joint is not None:
        if prior.joint.name != "JZS":
            return NormalGammaPosterior(Hyperparameters.of(prior.joint), data)
        # μ | σ ~ Cauchy(m0, r·σ) and p(σ²) ∝ 1/σ².
        cauchy = BUILT_IN["Cauchy"](prior.joint.m0, prior.joint.r)
        return AnyMeanPosterior(data, cauchy, True, ScalePrior(BUILT_IN["Jeffreys"](), 2.0))
    posterior = _of_terms(data, prior := in_usual_form(prior))
    error = data.sd / math.sqrt(data.n)
    return without_underflow(posterior, prior, {"mu": (data.mean, error), "sigma": (data.sd, error / math.sqrt(2))})


def _of_terms(data: SufficientStatistics, prior: Prior) -> Posterior:
    mean, scale = prior["mu"], prior[prior.of_scale(SIGMA)[0]]
    if not (prior.dependent or mean.name == "HalfFlat" or _has_pole(mean, True) or _has_pole(scale, False)):
        return _on_the_grid(data, prior)
    from truepost.analytic.families.normal.solved import solved_posterior

    return solved_posterior(data, prior)


def _has_pole(own: Distribution, at_zero_too: bool) -> bool:
    """The grid follows a density that is infinite only at a scale's 0."""
    if own.parents or own.built_in in (None, "Known") or (own.built_in in BUILT_IN and own.name != "Gamma"):
        return False
    ends = np.array([end for end in own.support() or () if math.isfinite(end) and (end or at_zero_too)])
    with np.errstate(all="ignore"):
        return bool(ends.size and (twin_of(own).logpdf(ends) == np.inf).any())


def _on_the_grid(data: SufficientStatistics, prior: Prior) -> Posterior:
    name, power = prior.of_scale(SIGMA)
    mean, scale = prior["mu"], prior[name]
    if scale.name == "Known":
        from truepost.analytic.families.normal.known_sigma import known_sigma_posterior

        return known_sigma_posterior(data, mean, scale.value ** (1 / power))
    if (start := _as_normal_gamma(mean, power, scale)) is not None:
        return NormalGammaPosterior(start, data)
    route = NormalMeanPosterior if mean.name in ("Normal", "Flat") else AnyMeanPosterior
    return route(data, mean_density_of(mean), mean.per_sigma, ScalePrior.of(prior, SIGMA))


def normal_prior(mean: Distribution, of_scale: Prior) -> Posterior:
    """Proper priors of μ and of σ, with the interface of a posterior."""
    name, power = of_scale.of_scale(SIGMA)
    if of_scale[name].name == "Known":
        from truepost.analytic.families.normal.known_sigma import known_sigma_prior

        return known_sigma_prior(mean, of_scale[name].value ** (1 / power))
    route = NormalMeanPosterior if mean.name == "Normal" else AnyMeanPrior
    return route(SufficientStatistics(), mean_density_of(mean), mean.per_sigma, ScalePrior.of(of_scale, SIGMA))


def _as_normal_gamma(mean: Distribution, power: float, scale: Distribution) -> Hyperparameters | None:
    """The normal-gamma that a prior on μ and one on σ to this `power` amount to, if they amount to one."""
    match power, scale.name:
        case (-2, "Gamma") | (2, "InverseGamma"):
            v, squares = 2 * scale.alpha, 2 * scale.beta
        case -2, "Exponential":
            v, squares = 2.0, 2 * scale.lam
        case _, "Jeffreys":
            v, squares = 0.0, 0.0
        case _, "HalfFlat":
            v, squares = -power, 0.0
        case _:
            return None
    if mean.name == "Flat":
        # A flat prior lacks the factor √φ that the normal one brings.
        return Hyperparameters(0.0, 0.0, v - 1, squares)
    if mean.name == "Normal" and mean.per_sigma:
        return Hyperparameters(mean.mu, mean.sigma**-2, v, squares)
    return None
