"""Two normal groups in PyMC, each with its own mean and variance under one normal-gamma prior."""

from types import SimpleNamespace
from typing import Any

import pymc as pm

from truepost.cases.case import Case
from truepost.cases.families.normal import conjugate_prior
from truepost.models.families import normal_gamma
from truepost.models.families.likelihood import observe, sample_numbers
from truepost.models.template import ModelTemplate


def template(case: Case) -> ModelTemplate:
    data: Any = case.data
    prior: Any = conjugate_prior(case.prior)
    proper = normal_gamma.propriety(prior)
    first, second = (normal_gamma.starting_numbers(group, prior) for group in data.groups)
    samples = [sample_numbers(group) for group in data.groups]
    numbers = {**prior.arguments, **{name: [first[name], second[name]] for name in first}}
    numbers |= {f"{name}_in_group_{at}": value for at, sample in enumerate(samples) for name, value in sample.items()}

    def write(given: SimpleNamespace) -> Any:
        pm.modelcontext(None).add_coord("group", data.names)
        mu, sigma = normal_gamma.write_prior(given, proper, dims="group")
        pm.Deterministic("difference", mu[0] - mu[1])
        for at, sample in enumerate(samples):
            own = SimpleNamespace(**{name: getattr(given, f"{name}_in_group_{at}") for name in sample})
            observe(own, mu[at], sigma[at], suffix=f"_{at + 1}")
        return pm.Normal.dist(mu[0] - mu[1], pm.math.sqrt(sigma[0] ** 2 + sigma[1] ** 2))

    return ModelTemplate(("two-groups", proper, data.names), numbers, write)
