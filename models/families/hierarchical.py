"""The hierarchical normal model in PyMC: θ_j ~ Normal(μ, τ) and y_j ~ Normal(θ_j, se_j)."""

import math
from types import SimpleNamespace
from typing import Any

import pymc as pm

from truepost.cases.families.hierarchical import Estimates
from truepost.cases.parameters import TAU
from truepost.cases.priors.prior import Prior
from truepost.models.priors import Standardization, Term, write_pair
from truepost.models.template import ModelTemplate


def template(data: Estimates, prior: Prior, form: str | None = None) -> ModelTemplate:
    mean, scale = Term("mu", prior["mu"]), Term.of_scale(prior, TAU)
    typical = float(max(data.y.std(), data.se.min()))
    centre, unit = mean.mean_standardization(float(data.y.mean()), typical / math.sqrt(len(data.y)), typical)

    def write(given: SimpleNamespace) -> Any:
        pm.modelcontext(None).add_coord("group", data.names)
        mu, tau = write_pair(mean, scale, given)
        if form == "centered":
            theta = Standardization(given.centre + 0 * given.se, given.se).normal("theta", mu, tau, dims="group")
        else:
            theta = pm.Deterministic("theta", mu + tau * pm.Normal("eta", 0, 1, dims="group"), dims="group")
        pm.Normal("y", theta, given.se, observed=given.y, dims="group")
        return pm.Normal.dist(mu, tau)

    numbers = {**mean.numbers, **scale.numbers, "centre": centre, "unit": unit, "y": data.y, "se": data.se}
    numbers["start"] = scale.scale_start(typical / 2)
    return ModelTemplate(write, numbers, (form, mean.structure, scale.structure, data.names))
