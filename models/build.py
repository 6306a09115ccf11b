"""Finds the PyMC model of a case."""

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from inspect import signature
from threading import Lock
from typing import Any

import pymc as pm

from truepost.cases.case import Case
from truepost.cases.errors import InputError
from truepost.models.compiled import CompiledModel
from truepost.models.template import ModelTemplate

MAX_MODELS_KEPT = 32

_idle: deque[CompiledModel] = deque(maxlen=MAX_MODELS_KEPT)
_idle_lock = Lock()


def pymc_model(case: Case) -> pm.Model:
    """The case as a plain PyMC model."""
    return plain(case.model())


def plain(written: Any) -> pm.Model:
    """``pm.sample_smc`` would put every particle at a starting value, so only models that it can't run keep them."""
    if not isinstance(written, ModelTemplate):
        return written
    if has_proper_prior(model := written.constant()):
        for variable in model.free_RVs:
            model.set_initval(variable, None)
    return model


def has_proper_prior(model: pm.Model) -> bool:
    return not any(isinstance(variable.owner.op, pm.Flat | pm.HalfFlat) for variable in model.free_RVs)


@contextmanager
def prepare(case: Case, own_model: Any = None) -> Iterator[CompiledModel]:
    """Lends the model, ready to evaluate and sample. Once it is returned, another case of its shape may get it.

    `own_model` stands in for ours: a ``pm.Model``, or a function from the case to one.
    """
    written = case.model() if own_model is None else own_model
    while callable(written) and not isinstance(written, pm.Model):
        written = written(case) if signature(written).parameters else written()
    if isinstance(written, pm.Model):
        yield CompiledModel(written)
        return
    if not isinstance(written, ModelTemplate):
        raise InputError(f"The model must be a pm.Model, not {type(written).__name__}.")
    key = written.key
    with _idle_lock:
        if compiled := next((own for own in reversed(_idle) if own.template and own.template.key == key), None):
            _idle.remove(compiled)
    compiled = compiled or CompiledModel(*written.build(pm.Data))
    compiled.load(written)
    yield compiled
    with _idle_lock:
        _idle.append(compiled)
