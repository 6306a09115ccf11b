"""The beta-binomial and gamma-Poisson models in PyMC."""

from types import SimpleNamespace
from typing import Any

import pymc as pm

from truepost.cases.families.counts import NEW_TRIALS, Binomial, Poisson
from truepost.cases.priors.prior import Prior
from truepost.models.priors import Term
from truepost.models.template import ModelTemplate


def beta_binomial(data: Binomial, prior: Prior) -> ModelTemplate:
    def write(given: SimpleNamespace) -> Any:
        p = pm.Beta("p", given.alpha, given.beta, initval=(given.successes + 1) / (given.trials + 2))
        pm.Binomial("successes", given.trials.astype("int64"), p, observed=given.successes.astype("int64"))
        return pm.Binomial.dist(NEW_TRIALS, p)

    return ModelTemplate(write, {**prior["p"].arguments, **vars(data)})


def gamma_poisson(data: Poisson, prior: Prior) -> ModelTemplate:
    term = Term("rate", prior["rate"])

    def write(given: SimpleNamespace) -> Any:
        rate = term.write_scale(given, start=(given.events + 1) / given.exposure)
        pm.Poisson("events", rate * given.exposure, observed=given.events.astype("int64"))
        return pm.Poisson.dist(rate * given.exposure)

    return ModelTemplate(write, {**term.numbers, **vars(data)}, term.structure)
