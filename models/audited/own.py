"""A user's own distribution, as the audit builds it."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions import transforms
from pymc.distributions.shape_utils import change_dist_size
from pymc.logprob.abstract import MeasurableOp
from pytensor.graph import Constant, clone_replace, graph_inputs

from truepost.cases.errors import InputError
from truepost.models.audited.distributions import Build
from truepost.models.objects import draws_of

_ADVICE = (
    "Give the name of one of PyMC's distributions, a variable such as pm.CustomDist.dist(...), or a function that "
    "returns one, with its parameters."
)


def own_distribution(given: Any, values: Sequence[Any], named: Mapping[str, Any]) -> tuple[str, Build, dict[str, Any]]:
    """Its name, how to build it, and the numbers among its parameters."""
    if isinstance(given, pt.TensorVariable):
        if values or named:
            raise InputError("That variable has its parameters already. To set them here, give a function instead.")
        return _of_variable(_checked(given))
    if not callable(make := getattr(given, "dist", given)):
        raise InputError(f"Can't audit a {type(given).__name__}. {_ADVICE}")
    name = getattr(given, "__name__", "distribution").strip("<>")
    parameters = {f"parameter {at + 1}": own for at, own in enumerate(values)} | dict(named)

    def build(arguments: Mapping[str, Any], size: tuple[int, ...] | None = None) -> Any:
        every = parameters | dict(arguments)
        variable = _checked(make(*list(every.values())[: len(values)], **{key: every[key] for key in named}))
        return variable if size is None else change_dist_size(variable, size, expand=True)

    try:
        build({})
    except InputError:
        raise
    except Exception as problem:
        raise InputError(f"{name} raised {type(problem).__name__}: {problem}") from problem
    setting = {}
    for key, own in parameters.items():
        # A shape, a flag or a function can't be an input. A whole number often stands for a real one.
        if np.asarray(own).dtype.kind in "iuf" and not isinstance(own, tuple):
            with suppress(Exception):
                build({key: pt.tensor(shape=np.shape(own), dtype="float64")})
                draws_of(build({key: pt.as_tensor(np.asarray(own, float))}), 1)
                setting[key] = np.asarray(own, float)[()]
    return name, build, setting


def transform_of(given: Any, variable: Any) -> Any:
    """The one that the current model gives it, or that its draws need. None leaves it PyMC's default."""
    if (model := pm.Model.get_context(error_if_none=False)) and given in model.free_RVs:
        return model.rvs_to_transforms[given]
    if variable.ndim != 1 or not variable.dtype.startswith("float") or not (draws := draws_of(variable, 20)).size:
        return None
    if np.allclose(draws.sum(axis=-1), 1, rtol=0, atol=1e-6) and draws.min() >= 0:
        return transforms.simplex
    zero_sum = np.abs(draws.sum(axis=-1)).max() < 1e-6 * np.abs(draws).max()
    return transforms.ZeroSumTransform([-1]) if zero_sum else None


def _checked(variable: Any) -> Any:
    if not isinstance(getattr(getattr(variable, "owner", None), "op", None), MeasurableOp):
        raise InputError(f"{variable!r} is no random variable. {_ADVICE}")
    return variable


def _of_variable(variable: Any) -> tuple[str, Build, dict[str, Any]]:
    leaves = list(graph_inputs(variable.owner.op.dist_params(variable.owner)))
    numbers = [own for own in leaves if isinstance(own, Constant) and getattr(own, "dtype", "").startswith("float")]
    constants = {f"parameter {at + 1}": own for at, own in enumerate(numbers)}

    def build(arguments: Mapping[str, Any], size: tuple[int, ...] | None = None) -> Any:
        replaced = {constants[key]: pt.as_tensor(own) for key, own in arguments.items()}
        copy = clone_replace(variable, replaced, rebuild_strict=False)
        return change_dist_size(copy, size or (), expand=True)

    setting = {}
    for key, own in constants.items():
        with suppress(Exception):
            build({key: pt.tensor(shape=own.type.shape, dtype="float64")})
            setting[key] = np.asarray(own.data, float)[()]
    return variable.name or str(variable.owner.op.name), build, setting
