"""The normal model in PyMC, with one prior on μ and one on σ, σ² or φ.

The founding example is μ ~ Normal(178, 20), σ ~ Uniform(0, 50), y ~ Normal(μ, σ).
"""

import math
from functools import partial
from types import SimpleNamespace
from typing import Any

import pymc as pm

from truepost.cases.case import Case
from truepost.cases.families.normal import conjugate_prior, separate_priors
from truepost.models.families import normal_gamma
from truepost.models.families.likelihood import observe, sample_numbers
from truepost.models.priors import Standardization, Term
from truepost.models.template import ModelTemplate

_POWER_OF_SIGMA = {"sigma": 1, "sigma2": 2, "phi": -2}


def write(given: SimpleNamespace, mean: Term, scale: Term) -> Any:
    sigma = scale.write_scale(given, given.start)
    if scale.name != "sigma":
        sigma = pm.math.sqrt(sigma) if scale.name == "sigma2" else 1 / pm.math.sqrt(sigma)
        if scale.declared.name != "Known":
            sigma = pm.Deterministic("sigma", sigma)
    mu = mean.write_mean(given, Standardization(given.centre, given.unit), sigma)
    observe(given, mu, sigma)
    return pm.Normal.dist(mu, sigma)


def template(case: Case) -> ModelTemplate:
    data: Any = case.data
    if (conjugate := conjugate_prior(case.prior)) is not None:
        return normal_gamma.template(data, conjugate)
    mean_prior, scale_name, scale_prior = separate_priors(case.prior)
    mean, scale, power = Term("mu", mean_prior), Term(scale_name, scale_prior), _POWER_OF_SIGMA[scale_name]
    start = scale.scale_start(data.sd**power if data.sd else 0)
    sigma = start ** (1 / power)
    centre, unit = mean.mean_standardization(data.mean, sigma / math.sqrt(data.n), sigma)
    numbers = {**mean.numbers, **scale.numbers, "start": start, "centre": centre, "unit": unit}
    structure = ("normal", mean.structure, scale.structure)
    return ModelTemplate(structure, numbers | sample_numbers(data), partial(write, mean=mean, scale=scale))
