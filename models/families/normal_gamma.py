"""The normal-gamma model in PyMC.

φ ~ Gamma(v0/2, rate v0·s2_0/2)        μ | φ ~ Normal(m0, variance 1/(n0·φ))        y ~ Normal(μ, 1/√φ)
"""

import math
from functools import partial
from types import SimpleNamespace
from typing import Any

import pymc as pm

from truepost.cases.families.normal import Summary
from truepost.cases.priors.distributions import Distribution
from truepost.models.families.likelihood import observe, sample_numbers
from truepost.models.priors import Standardization, compromise
from truepost.models.template import ModelTemplate


def write_prior(given: SimpleNamespace, proper: tuple[bool, bool], **shape: Any) -> tuple[Any, Any]:
    """μ and σ. `proper` tells, for φ and for μ, whether the prior can be normalised."""
    alpha, beta = given.v0 / 2, given.v0 * given.s2_0 / 2
    if proper[0]:
        phi = pm.Gamma("phi", alpha=alpha, beta=beta, initval=given.start, **shape)
    else:
        phi = pm.HalfFlat("phi", initval=given.start, **shape)
        pm.Potential("gamma_kernel", (alpha - 1) * pm.math.log(phi) - beta * phi)
    sigma = pm.Deterministic("sigma", 1 / pm.math.sqrt(phi), **shape)
    standardization = Standardization(given.centre, given.unit)
    if proper[1]:
        return standardization.normal("mu", given.m0, sigma / pm.math.sqrt(given.n0), **shape), sigma
    # As n0 tends to 0, this factor is all that is left of the normal density.
    pm.Potential("normal_kernel", pm.math.log(phi) / 2)
    return standardization.flat("mu", **shape), sigma


def write(given: SimpleNamespace, proper: tuple[bool, bool]) -> Any:
    mu, sigma = write_prior(given, proper)
    observe(given, mu, sigma)
    return pm.Normal.dist(mu, sigma)


def propriety(prior: Distribution) -> tuple[bool, bool]:
    return prior.v0 > 0 and prior.s2_0 > 0, prior.n0 > 0


def starting_numbers(data: Summary, prior: Distribution) -> dict[str, float]:
    """Rough guesses, which set only where and in what units the sampler starts."""
    sigma = max(data.sd, math.sqrt(prior.s2_0)) if data.n < max(prior.v0, 5) or not data.sd else data.sd
    sigma = sigma or abs(data.mean - prior.m0) or 1.0
    prior_sd = sigma / math.sqrt(prior.n0) if prior.n0 else math.inf
    centre, unit = compromise(data.mean, sigma / math.sqrt(data.n), prior.m0, prior_sd)
    return {"start": sigma**-2, "centre": centre, "unit": unit}


def template(data: Summary, prior: Distribution) -> ModelTemplate:
    numbers = {**prior.arguments, **starting_numbers(data, prior), **sample_numbers(data)}
    return ModelTemplate(("normal-gamma", propriety(prior)), numbers, partial(write, proper=propriety(prior)))
