"""A distribution's methods, compiled as PyMC compiles them. The arguments are inputs, so one serves every setting."""

from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.pytensorf import compile as compiled
from pytensor.gradient import NullTypeGradError
from pytensor.graph import graph_inputs
from pytensor.graph.utils import MethodNotDefined
from pytensor.tensor.random.type import RandomType

from truepost.cases.validation import Array
from truepost.models.audited.distributions import Build

type Values = Mapping[str, Any]
VALUE = "value"
# Small, so that draws which share a value within each batch are still many enough to fail.
BATCH = 20


class NotApplicable(NotImplementedError):
    """Its text says why a check does not apply."""


def _symbolic(example: Values) -> dict[str, Any]:
    return {name: pt.tensor(name, dtype=np.asarray(own).dtype, shape=np.shape(own)) for name, own in example.items()}


def _function(inputs: Values, outputs: list[Any], seed: int = 0) -> Callable[[Values], list[Array]]:
    function = compiled(list(inputs.values()), outputs, random_seed=seed, on_unused_input="ignore", trust_input=True)
    types = [(name, own.dtype) for name, own in inputs.items()]
    return lambda values: list(function(*(np.array(values[name], dtype, order="C") for name, dtype in types)))


class Method:
    """``pm.logp``, ``pm.logcdf`` or ``pm.icdf``. `example` gives the shapes and types of the arguments and `VALUE`.

    With `slopes`, a call also gives the gradient in each of `differentiated`.
    """

    def __init__(self, build: Build, method: str, example: Values, slopes: bool = False) -> None:
        inputs = _symbolic(example)
        variable = build({name: own for name, own in inputs.items() if name != VALUE})
        found, gradients = getattr(pm, method)(variable, inputs[VALUE]), dict[str, Any]()
        if any(isinstance(own.type, RandomType) for own in graph_inputs([found])):
            raise NotApplicable("its density is random by design")
        wanted = [name for name, own in inputs.items() if slopes and own.dtype.startswith("float")]
        # One pass is far quicker to compile, and fails if any input has no gradient.
        for group in (wanted, *([name] for name in wanted)):
            if group and not gradients.keys() >= set(group):
                gradients |= gradients_of(found.sum(), {name: inputs[name] for name in group})
        self.differentiated = list(gradients)
        self._function = _function(inputs, [found, *gradients.values()])

    def __call__(self, values: Values) -> list[Array]:
        return self._function(values)


def gradients_of[Key](total: Any, inputs: Mapping[Key, Any]) -> dict[Key, Any]:
    """None at all, if any does not exist."""
    try:
        return dict(zip(inputs, pt.grad(total, list(inputs.values()), disconnected_inputs="ignore"), strict=True))
    except (NotImplementedError, NullTypeGradError, MethodNotDefined):
        return {}


def generator(build: Build, example: Values, vectors: Collection[str], seed: int) -> Callable[[Values], Array]:
    """Draws one batch: by ``size=``, or with no size from the `vectors`, which have that length."""
    inputs = _symbolic(example)
    function = _function(inputs, [build(inputs) if vectors else build(inputs, size=(BATCH,))], seed)
    return lambda values: function(values)[0]


def model_of(variables: Iterable[tuple[Any, Any, Any]]) -> pm.Model:
    """With no data. Each variable comes with a transform and a start, or None for PyMC's own."""
    model = pm.Model(model=None)
    for at, (variable, transform, start) in enumerate(variables):
        chosen = {} if transform is None else {"default_transform": transform}
        model.register_rv(variable, f"x{at}", initval=start, **chosen)
    return model


class Transformed:
    """A variable's transform, and the Jacobian that its model adds to the density."""

    def __init__(self, build: Build, setting: Values, transform: Any = None, **size: Any) -> None:
        self._arguments = {
            key: pytensor.shared(np.array(own), f"x0_{key}", shape=np.shape(own)) for key, own in setting.items()
        }
        model = model_of([(variable := build(self._arguments, **size), transform, None)])
        if (used := model.rvs_to_transforms[variable]) is None:
            raise NotApplicable("it has no default transform")
        self.name, free, value = type(used).__name__, model.rvs_to_values[variable], variable.type()
        arguments = variable.owner.inputs
        with_and_without = [model.logp(jacobian=True), model.logp(jacobian=False)]
        self._forward = _function({VALUE: value}, [used.forward(value, *arguments)])
        self._backward = _function({VALUE: free}, [used.backward(free, *arguments), *with_and_without])

    def load(self, setting: Values) -> None:
        for key, own in self._arguments.items():
            own.set_value(np.array(setting[key]))

    def forward(self, value: Array) -> Array:
        return self._forward({VALUE: value})[0]

    def backward(self, free: Array) -> Array:
        return self._backward({VALUE: free})[0]

    def log_jacobian(self, free: Array) -> float:
        _, total, plain = self._backward({VALUE: free})
        return float(total - plain)
