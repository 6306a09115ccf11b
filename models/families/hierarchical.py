"""The hierarchical normal model in PyMC: θ_j ~ Normal(μ, τ) and y_j ~ Normal(θ_j, se_j)."""

import math
from types import SimpleNamespace
from typing import Any

import pymc as pm

from truepost.cases.case import Case
from truepost.cases.families.hierarchical import SCALE_NAMES
from truepost.models.priors import Standardization, Term
from truepost.models.template import ModelTemplate

_POWER_OF_TAU = {"tau": 1, "tau2": 2, "phi": -2}


def template(case: Case) -> ModelTemplate:
    data: Any = case.data
    name = case.prior.scale_name(SCALE_NAMES)
    mean, scale = Term("mu", case.prior["mu"]), Term(name, case.prior[name])
    typical = float(max(data.y.std(), data.se.min()))
    centre, unit = mean.mean_standardization(float(data.y.mean()), typical / math.sqrt(len(data.y)), typical)

    def write(given: SimpleNamespace) -> Any:
        pm.modelcontext(None).add_coord("group", data.names)
        mu = mean.write_mean(given, Standardization(given.centre, given.unit))
        tau = scale.write_scale(given, given.start)
        if name != "tau":
            tau = pm.Deterministic("tau", pm.math.sqrt(tau) if name == "tau2" else 1 / pm.math.sqrt(tau))
        if case.form == "centered":
            theta = Standardization(given.centre + 0 * given.se, given.se).normal("theta", mu, tau, dims="group")
        else:
            theta = pm.Deterministic("theta", mu + tau * pm.Normal("eta", 0, 1, dims="group"), dims="group")
        pm.Normal("y", theta, given.se, observed=given.y, dims="group")
        return pm.Normal.dist(mu, tau)

    numbers = {**mean.numbers, **scale.numbers, "centre": centre, "unit": unit, "y": data.y, "se": data.se}
    structure = ("hierarchical", case.form, mean.structure, scale.structure, data.names)
    return ModelTemplate(structure, numbers | {"start": scale.scale_start((typical / 2) ** _POWER_OF_TAU[name])}, write)
