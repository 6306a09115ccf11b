"""Finds the PyMC model of a case."""

import threading
from collections.abc import Callable
from inspect import signature
from typing import Any

import pymc as pm

from truepost.cases.case import Case
from truepost.cases.errors import InputError
from truepost.models.compiled import CompiledModel
from truepost.models.families import counts, hierarchical, normal, regression, two_groups
from truepost.models.template import ModelTemplate, data_name

MAX_MODELS_KEPT = 32

_FAMILIES: dict[str, Callable[[Case], ModelTemplate]] = {
    "normal": normal.template,
    "binomial": counts.beta_binomial,
    "poisson": counts.gamma_poisson,
    "two-groups": two_groups.template,
    "regression": regression.template,
    "hierarchical": hierarchical.template,
}
# A kept model holds the data of its latest case, so threads must not share one.
_kept = threading.local()


def pymc_model(case: Case) -> pm.Model:
    """The case as a plain PyMC model."""
    return case.data.model(case.prior) if hasattr(case.data, "model") else _blueprint(case).plain()


def prepare(case: Case, own_model: Any = None) -> CompiledModel:
    """The model, ready to evaluate and sample. Cases of one shape share their compiled code.

    `own_model` stands in for ours: a ``pm.Model``, or a function from the case to one.
    """
    if own_model is not None or hasattr(case.data, "model"):
        model = pymc_model(case) if own_model is None else own_model
        while callable(model) and not isinstance(model, pm.Model):
            model = model(case) if signature(model).parameters else model()
        if not isinstance(model, pm.Model):
            raise InputError(f"The model must be a pm.Model, not {type(model).__name__}.")
        return CompiledModel(model)
    template = _blueprint(case)
    models: dict[Any, CompiledModel] = vars(_kept).setdefault("models", {})
    compiled = models.pop(template.key, None) or CompiledModel(*template.reusable())
    models[template.key], compiled.template = compiled, template
    if len(models) > MAX_MODELS_KEPT:
        del models[next(iter(models))]
    for name, value in template.arrays.items():
        compiled.model[data_name(name)].set_value(value)
    return compiled


def _blueprint(case: Case) -> ModelTemplate:
    if case.data.family not in _FAMILIES:
        raise InputError(f"The family {case.data.family!r} does not define model(self, prior).")
    return _FAMILIES[case.data.family](case)
