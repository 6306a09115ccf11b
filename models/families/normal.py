"""A normal sample under any prior: one on μ, and one on σ, σ² or φ."""

import math
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import pymc as pm

from truepost.cases.families.normal import Summary
from truepost.cases.parameters import SIGMA
from truepost.cases.priors import distributions as priors
from truepost.cases.priors.declaration import Distribution
from truepost.cases.priors.prior import Prior
from truepost.models.families import normal_gamma, normal_uniform
from truepost.models.families.likelihood import observe, sample_numbers
from truepost.models.priors import GAMMA_KERNEL, Term, write_pair
from truepost.models.template import ModelTemplate


@dataclass(frozen=True)
class NormalPrior:
    mean: Term
    scale: Term

    @classmethod
    def of(cls, prior: Prior) -> "NormalPrior":
        """A joint prior is written as one on the scale and one on μ given that."""
        if (joint := prior.joint) is None:
            return cls(Term("mu", prior["mu"]), Term.of_scale(prior, SIGMA))
        mean, scale = priors.Flat(), priors.Jeffreys()
        if joint.name == "JZS":
            mean = priors.Cauchy(joint.m0, joint.r * priors.sigma)
        elif joint.name == "UnitInformation":
            mean = priors.Normal(joint.m0, priors.sigma)
        elif joint.name == "NormalGamma":
            # As n0 tends to 0, a factor √φ is all that is left of the normal density.
            shape, rate = (joint.v0 + (joint.n0 == 0)) / 2, joint.v0 * joint.s2_0 / 2
            mean = priors.Normal(joint.m0, priors.sigma / math.sqrt(joint.n0)) if joint.n0 else mean
            scale = Distribution(priors.Gamma if rate else GAMMA_KERNEL, {"alpha": shape, "beta": rate})
        return cls(Term("mu", mean), Term("phi", scale, SIGMA))

    def starting_numbers(self, data: Summary) -> dict[str, float]:
        """Rough guesses, which set only where and in what units the sampler starts."""
        start = self.scale.scale_start(data.sd or (abs(data.mean - self.mean.position) * self.scale.improper))
        sigma = start ** (1 / self.scale.power)
        centre, unit = self.mean.mean_standardization(data.mean, sigma / math.sqrt(data.n), sigma)
        return {"start": start, "centre": centre, "unit": unit}

    def write(self, given: SimpleNamespace, **shape: Any) -> tuple[Any, Any]:
        return write_pair(self.mean, self.scale, given, **shape)


def template(data: Summary, prior: Prior) -> ModelTemplate:
    terms = NormalPrior.of(prior)
    numbers = terms.starting_numbers(data) | sample_numbers(data)
    # The two founding models are written out by themselves.
    if (
        data.sd
        and prior.joint
        and prior.joint.name == "NormalGamma"
        and prior.joint.n0 * prior.joint.v0 * prior.joint.s2_0
    ):
        return ModelTemplate(normal_gamma.write, numbers | dict(prior.joint.arguments))
    numbers |= terms.mean.numbers | terms.scale.numbers
    kinds = terms.mean.declared.name, terms.mean.declared.per_sigma, terms.scale.name, terms.scale.declared.name
    if data.sd and kinds == ("Normal", False, "sigma", "Uniform") and terms.mean.declared.usual and not prior.dependent:
        return ModelTemplate(normal_uniform.write, numbers)

    def write(given: SimpleNamespace) -> Any:
        observe(given, *(parameters := terms.write(given)))
        return pm.Normal.dist(*parameters)

    return ModelTemplate(write, numbers, (terms.mean.structure, terms.scale.structure))
