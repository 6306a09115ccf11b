"""Binomial and Poisson counts in PyMC."""

from types import SimpleNamespace
from typing import Any

import pymc as pm

from truepost.cases.families.counts import NEW_TRIALS, Binomial, Poisson
from truepost.cases.priors.prior import Prior
from truepost.models.priors import Term
from truepost.models.template import ModelTemplate


def binomial(data: Binomial, prior: Prior) -> ModelTemplate:
    term, guess = Term("p", prior["p"]), (data.successes + 1) / (data.trials + 2)

    def write(given: SimpleNamespace) -> Any:
        p = term.write_scale(given, given.start)
        pm.Binomial("successes", given.trials.astype("int64"), p, observed=given.successes.astype("int64"))
        return pm.Binomial.dist(NEW_TRIALS, p)

    start = term.inside(guess, 0.05 * min(guess, 1 - guess))
    return ModelTemplate(write, {**term.numbers, **vars(data), "start": start}, term.structure)


def poisson(data: Poisson, prior: Prior) -> ModelTemplate:
    term = Term("rate", prior["rate"])

    def write(given: SimpleNamespace) -> Any:
        rate = term.write_scale(given, given.start)
        pm.Poisson("events", rate * given.exposure, observed=given.events.astype("int64"))
        return pm.Poisson.dist(rate * given.exposure)

    start = term.scale_start((data.events + 1) / data.exposure)
    return ModelTemplate(write, {**term.numbers, **vars(data), "start": start}, term.structure)
