"""Picks the exact route for a case: a closed form where there is one, otherwise quadrature.

Routes that need scipy.stats or mpmath, which are slow to load, are imported where they are taken.
"""

from collections.abc import Callable
from typing import Any

from truepost.analytic.distributions.priors import BUILT_IN, density_of
from truepost.analytic.families.hierarchical import HierarchicalPosterior
from truepost.analytic.families.normal.general import AnyMeanPosterior
from truepost.analytic.families.normal.likelihood import SufficientStatistics
from truepost.analytic.families.normal.semiconjugate import NormalMeanPosterior
from truepost.analytic.families.normal_gamma import Hyperparameters, NormalGammaPosterior
from truepost.analytic.families.regression import regression_posterior
from truepost.analytic.posterior import Posterior
from truepost.analytic.quadrature.scale_axis import ScalePrior
from truepost.cases.case import Case
from truepost.cases.errors import InputError
from truepost.cases.families.normal import Summary
from truepost.cases.families.two_groups import TwoGroups
from truepost.cases.parameters import SIGMA
from truepost.cases.priors.distributions import Distribution
from truepost.cases.priors.prior import Prior


def exact_posterior(case: Case) -> Posterior:
    """The exact posterior, or an `InputError` that says why there is none."""
    if hasattr(case.data, "exact"):
        posterior: Posterior = case.data.exact(case.prior)
        return posterior
    if case.data.family not in _FAMILIES:
        raise InputError(f"The family {case.data.family!r} does not define exact(self, prior).")
    return _FAMILIES[case.data.family](case.data, case.prior)


def normal_posterior(summary: Summary, prior: Prior) -> Posterior:
    data = SufficientStatistics(summary.n, summary.mean, summary.squares)
    if prior.joint is not None:
        if prior.joint.name != "JZS":
            return NormalGammaPosterior(Hyperparameters.of(prior.joint), data)
        # μ | σ ~ Cauchy(m0, r·σ) and p(σ²) ∝ 1/σ².
        cauchy = BUILT_IN["Cauchy"](prior.joint.m0, prior.joint.r)
        return AnyMeanPosterior(data, cauchy, True, ScalePrior(BUILT_IN["Jeffreys"](), 2.0))
    name, power = prior.of_scale(SIGMA)
    mean, scale = prior["mu"], prior[name]
    if scale.name == "Known":
        from truepost.analytic.families.normal.known_sigma import known_sigma_posterior

        return known_sigma_posterior(data, mean, scale.value ** (1 / power))
    if (start := _as_normal_gamma(mean, power, scale)) is not None:
        return NormalGammaPosterior(start, data)
    route = NormalMeanPosterior if mean.name in ("Normal", "Flat") else AnyMeanPosterior
    return route(data, density_of(mean), mean.per_sigma, ScalePrior.of(prior, SIGMA))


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


def _two_groups(data: TwoGroups, prior: Prior) -> Posterior:
    from truepost.analytic.families.two_groups import TwoGroupsPosterior

    return TwoGroupsPosterior([normal_posterior(group, prior) for group in data.groups], data.names)


def _counts(data: Any, prior: Prior) -> Posterior:
    from truepost.analytic.families import counts

    return (counts.beta_binomial if data.family == "binomial" else counts.gamma_poisson)(data, prior)


_FAMILIES: dict[str, Callable[[Any, Prior], Posterior]] = {
    "normal": normal_posterior,
    "binomial": _counts,
    "poisson": _counts,
    "two-groups": _two_groups,
    "regression": regression_posterior,
    "hierarchical": HierarchicalPosterior,
}
