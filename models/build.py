"""Finds the PyMC model of a case."""

import threading
from collections.abc import Callable
from inspect import signature
from typing import Any

import pymc as pm

from truepost.cases.case import Case
from truepost.cases.errors import InputError
from truepost.models import counts, hierarchical, normal, regression, two_groups
from truepost.models.blueprint import Blueprint, data_name
from truepost.models.prepared import Prepared

MOST_MODELS_KEPT = 32

_FAMILIES: dict[str, Callable[[Case], Blueprint]] = {
    "normal": normal.blueprint,
    "binomial": counts.beta_binomial,
    "poisson": counts.gamma_poisson,
    "two-groups": two_groups.blueprint,
    "regression": regression.blueprint,
    "hierarchical": hierarchical.blueprint,
}
# A kept model holds the data of its latest case, so threads must not share one.
_kept = threading.local()


def pymc_model(case: Case) -> pm.Model:
    """The case as a plain PyMC model."""
    return case.data.model(case.prior) if hasattr(case.data, "model") else _blueprint(case).plain()


def prepare(case: Case, own_model: Any = None) -> Prepared:
    """The model, ready to evaluate and sample. Cases of one shape share their compiled code.

    `own_model` stands in for ours: a ``pm.Model``, or a function from the case to one.
    """
    if own_model is not None or hasattr(case.data, "model"):
        model = pymc_model(case) if own_model is None else own_model
        while callable(model) and not isinstance(model, pm.Model):
            model = model(case) if signature(model).parameters else model()
        if not isinstance(model, pm.Model):
            raise InputError(f"The model must be a pm.Model, not {type(model).__name__}.")
        return Prepared(model)
    blueprint = _blueprint(case)
    models: dict[Any, Prepared] = vars(_kept).setdefault("models", {})
    prepared = models.pop(blueprint.key, None) or Prepared(*blueprint.reusable())
    models[blueprint.key], prepared.blueprint = prepared, blueprint
    if len(models) > MOST_MODELS_KEPT:
        del models[next(iter(models))]
    for name, value in blueprint.arrays.items():
        prepared.model[data_name(name)].set_value(value)
    return prepared


def _blueprint(case: Case) -> Blueprint:
    if case.data.family not in _FAMILIES:
        raise InputError(f"The family {case.data.family!r} does not define model(self, prior).")
    return _FAMILIES[case.data.family](case)
