"""Picks the exact route for a case: a closed form where there is one, otherwise quadrature.

Routes that need scipy.stats or mpmath, which are slow to load, are imported where they are taken.
"""

from collections.abc import Callable
from typing import Any

from truepost.analytic.any_mean import AnyMeanPosterior
from truepost.analytic.densities import density_of
from truepost.analytic.hierarchical import HierarchicalPosterior
from truepost.analytic.normal_gamma import Hyperparameters, NormalGammaPosterior
from truepost.analytic.normal_mean import NormalMeanPosterior
from truepost.analytic.normal_sample import Sample
from truepost.analytic.posterior import Posterior
from truepost.analytic.regression import regression_posterior
from truepost.analytic.scale_axis import POWERS, ScalePrior
from truepost.cases.case import Case
from truepost.cases.distributions import Distribution
from truepost.cases.errors import InputError
from truepost.cases.normal import Summary, conjugate_prior, separate_priors
from truepost.cases.priors import Prior
from truepost.cases.two_groups import TwoGroups


def exact_posterior(case: Case) -> Posterior:
    """The exact posterior, or an `InputError` that says why there is none."""
    if hasattr(case.data, "exact"):
        posterior: Posterior = case.data.exact(case.prior)
        return posterior
    if case.data.family not in _FAMILIES:
        raise InputError(f"The family {case.data.family!r} does not define exact(self, prior).")
    return _FAMILIES[case.data.family](case.data, case.prior)


def _normal(summary: Summary, prior: Prior) -> Posterior:
    data = Sample(summary.n, summary.mean, summary.squares)
    if conjugate_prior(prior) is not None:
        return _conjugate(summary, prior)
    mean, scale_name, scale = separate_priors(prior)
    if scale.name == "Known":
        from truepost.analytic.known_sigma import known_sigma_posterior

        return known_sigma_posterior(data, mean, scale.value ** (1 / POWERS.get(scale_name, 1)))
    if (start := _as_normal_gamma(mean, scale_name, scale)) is not None:
        return NormalGammaPosterior(start, data)
    route = NormalMeanPosterior if mean.name in ("Normal", "Flat") else AnyMeanPosterior
    return route(data, density_of(mean), mean.per_sigma, ScalePrior.of(scale_name, scale))


def _conjugate(summary: Summary, prior: Prior) -> NormalGammaPosterior:
    declared: Any = conjugate_prior(prior)
    start = Hyperparameters(declared.m0, declared.n0, declared.v0, declared.v0 * declared.s2_0)
    return NormalGammaPosterior(start, Sample(summary.n, summary.mean, summary.squares))


def _as_normal_gamma(mean: Distribution, scale_name: str, scale: Distribution) -> Hyperparameters | None:
    """The normal-gamma that two separate priors amount to, if they amount to one."""
    match scale_name, scale.name:
        case ("phi", "Gamma") | ("sigma2", "InverseGamma"):
            v, squares = 2 * scale.alpha, 2 * scale.beta
        case "phi", "Exponential":
            v, squares = 2.0, 2 * scale.lam
        case _, "Jeffreys":
            v, squares = 0.0, 0.0
        case _, "HalfFlat":
            v, squares = -POWERS.get(scale_name, 1.0), 0.0
        case _:
            return None
    if mean.name == "Flat":
        # A flat prior lacks the factor √φ that the normal one brings.
        return Hyperparameters(0.0, 0.0, v - 1, squares)
    if mean.name == "Normal" and mean.per_sigma:
        return Hyperparameters(mean.mu, mean.sigma**-2, v, squares)
    return None


def _two_groups(data: TwoGroups, prior: Prior) -> Posterior:
    from truepost.analytic.two_groups import TwoGroupsPosterior

    return TwoGroupsPosterior([_conjugate(group, prior) for group in data.groups], data.names)


def _counts(data: Any, prior: Prior) -> Posterior:
    from truepost.analytic import counts

    return (counts.beta_binomial if data.family == "binomial" else counts.gamma_poisson)(data, prior)


_FAMILIES: dict[str, Callable[[Any, Prior], Posterior]] = {
    "normal": _normal,
    "binomial": _counts,
    "poisson": _counts,
    "two-groups": _two_groups,
    "regression": regression_posterior,
    "hierarchical": HierarchicalPosterior,
}
