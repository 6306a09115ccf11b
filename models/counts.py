"""The beta-binomial and gamma-Poisson models in PyMC."""

from types import SimpleNamespace
from typing import Any

import pymc as pm

from truepost.cases.case import Case
from truepost.cases.counts import NEW_TRIALS
from truepost.models.blueprint import Blueprint
from truepost.models.priors import Term


def beta_binomial(case: Case) -> Blueprint:
    def write(given: SimpleNamespace) -> Any:
        p = pm.Beta("p", given.alpha, given.beta, initval=(given.successes + 1) / (given.trials + 2))
        pm.Binomial("successes", given.trials.astype("int64"), p, observed=given.successes.astype("int64"))
        return pm.Binomial.dist(NEW_TRIALS, p)

    return Blueprint("binomial", {**case.prior["p"].arguments, **vars(case.data)}, write)


def gamma_poisson(case: Case) -> Blueprint:
    prior = Term("rate", case.prior["rate"])

    def write(given: SimpleNamespace) -> Any:
        rate = prior.write_scale(given, start=(given.events + 1) / given.exposure)
        pm.Poisson("events", rate * given.exposure, observed=given.events.astype("int64"))
        return pm.Poisson.dist(rate * given.exposure)

    return Blueprint(("poisson", prior.structure), {**prior.numbers, **vars(case.data)}, write)
