"""Two normal groups in PyMC, each with its own mean and variance under one prior."""

from types import SimpleNamespace
from typing import Any

import numpy as np
import pymc as pm

from truepost.cases.families.two_groups import TwoGroups
from truepost.cases.priors.prior import Prior
from truepost.models.families.likelihood import observe, sample_numbers
from truepost.models.families.normal import NormalPrior
from truepost.models.template import ModelTemplate


def template(data: TwoGroups, prior: Prior) -> ModelTemplate:
    terms, samples = NormalPrior.of(prior), [sample_numbers(group) for group in data.groups]
    first, second = map(terms.starting_numbers, data.groups)
    numbers = {**terms.mean.numbers, **terms.scale.numbers, **{name: [first[name], second[name]] for name in first}}
    numbers |= {f"{name}_in_group_{at}": value for at, sample in enumerate(samples) for name, value in sample.items()}

    def write(given: SimpleNamespace) -> Any:
        pm.modelcontext(None).add_coord("group", data.names)
        mu, sigma = terms.write(given, dims="group")
        # A known σ is one number.
        sigma = sigma if np.ndim(sigma) else [sigma, sigma]
        pm.Deterministic("difference", mu[0] - mu[1])
        for at, sample in enumerate(samples):
            own = SimpleNamespace(**{name: getattr(given, f"{name}_in_group_{at}") for name in sample})
            observe(own, mu[at], sigma[at], suffix=f"_{at + 1}")
        return pm.Normal.dist(mu[0] - mu[1], pm.math.sqrt(sigma[0] ** 2 + sigma[1] ** 2))

    return ModelTemplate(write, numbers, (terms.mean.structure, terms.scale.structure, data.names))
