"""A PyMC model as functions of one unconstrained vector."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import xarray as xr
from pymc.distributions.shape_utils import change_dist_size
from pymc.initial_point import make_initial_point_fn
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.gradient import NullTypeGradError
from pytensor.graph import Constant, graph_inputs, graph_replace, vectorize_graph

from truepost.cases.validation import Array, Point
from truepost.models.batching import NUMPY, as_sampled, batched
from truepost.models.template import ModelTemplate

# Points times rows of data in one evaluation, which bounds the memory.
MAX_BATCH_VALUES = 4_000_000


class CompiledModel:
    """A model, and what has been compiled from it so far.

    Parameters
    ----------
    new_observation
        The unnamed distribution of a new observation, where the model's author gave one.
    """

    def __init__(self, model: pm.Model, new_observation: Any = None) -> None:
        self.model, self.new_observation = model, new_observation
        self.template: ModelTemplate | None = None
        self.nutpie: Any = None
        self._initial_point = make_initial_point_fn(model=model, jitter_rvs=set(), return_transformed=True)
        point = self._initial_point(0)
        self._shapes = {value: point[value.name].shape for value in model.value_vars}
        self.dimension = sum(math.prod(shape) for shape in self._shapes.values())
        self.integers = np.concatenate(
            [np.full(math.prod(shape), not value.dtype.startswith("float")) for value, shape in self._shapes.items()]
        )

    def load(self, template: ModelTemplate) -> None:
        """Take the numbers of a template of the shape that this model was built from."""
        self.template = template
        for name, values in template.data.items():
            self.model[name].set_value(values)

    def own_copy(self) -> pm.Model:
        """The model for a single fit, which no later case will change."""
        return self.template.constant() if self.template else self.model

    def labelled(self, points: Array) -> xr.Dataset:
        """`variables` of one chain of points, with the model's dimensions and labels."""
        dims, variables = self.model.named_vars_to_dims, {}
        for name, values in self.variables(points[None]).items():
            own = dims.get(name) or [None] * (values.ndim - 2)
            variables[name] = (("chain", "draw", *(dim or f"{name}_dim_{at}" for at, dim in enumerate(own))), values)
        return xr.Dataset(variables, {dim: list(map(str, keys)) for dim, keys in self.model.coords.items() if keys})

    @cached_property
    def epsilon(self) -> float:
        """The relative rounding error of the coarsest floats that the model computes in."""
        types = [variable.dtype for variable in self.model.value_vars if variable.dtype.startswith("float")]
        return max(float(np.finfo(dtype).eps) for dtype in (*types, pytensor.config.floatX))

    @property
    def size(self) -> int:
        """The length of the model's largest array of data, which sets the cost of one evaluation."""
        arrays = (own.get_value(borrow=True) if isinstance(own, SharedVariable) else own.data for own in self._data)
        return max(self.dimension, *(np.size(array) for array in arrays), 1)

    def start(self) -> Array:
        """The model's own starting point."""
        point = self._initial_point(0)
        return np.concatenate([np.ravel(point[value.name]) for value in self._shapes]).astype(float)

    def log_density(self, points: Array) -> Array:
        """At each row of `points`, with the Jacobians of PyMC's transforms."""
        parts = np.array_split(points, min(1 + len(points) * self.size // MAX_BATCH_VALUES, len(points)))
        return np.concatenate([self._log_density(part)[0] for part in parts])

    def gradient(self, points: Array) -> Array | None:
        """Of `log_density`, as the model gives it to a sampler; None if it gives none."""
        return self._gradient(points)[0] if self._gradient else None

    def variables(self, points: Array) -> dict[str, Array]:
        """The model's free and deterministic variables, at points along the last axis.

        A free integer keeps the fraction of its coordinate, which gives the map a slope there.
        """
        (names, function), flat, start = self._variables, points.reshape(-1, self.dimension), 0
        values = dict(zip(names, function(flat), strict=True))
        for value, shape in self._shapes.items():
            if self.integers[start]:
                values[value.name] = flat[:, start : start + math.prod(shape)].reshape(-1, *shape)
            start += math.prod(shape)
        return {name: x.reshape(points.shape[:-1] + x.shape[1:]) for name, x in values.items()}

    def density_graph(self) -> tuple[Any, Any]:
        """A symbolic point, and the log density at it."""
        point = pt.vector(shape=(self.dimension,), dtype="float64")
        return point, graph_replace(self._sampled_logp, self._split(point), strict=False)

    def predict(self, point: Point, seed: int) -> Array:
        """PyMC's draw of a new observation for each draw of the parameters."""
        inputs = {
            self.model[name]: pt.as_tensor(values).astype(self.model[name].dtype) for name, values in point.items()
        }
        inputs = {old: new for old, new in inputs.items() if old in self._prediction_inputs}
        return np.asarray(pm.draw(vectorize_graph(self.new_observation, inputs), random_seed=seed, mode=NUMPY))

    def predict_from_prior(self, draws: int, seed: int) -> Array:
        # pm.draw would run the graph once for each draw.
        widened: dict[Any, Any] = {}
        for variable in filter(self._prediction_inputs.__contains__, self.model.free_RVs):
            if widened.keys() & set(pytensor.graph.ancestors([variable])):
                # PyTensor can't widen a variable that has a size, or is made of others, so it is drawn anew.
                op, shape = variable.owner.op, self._shapes[self.model.rvs_to_values[variable]]
                narrow = [pt.atleast_Nd(own, n=len(shape)) for own in op.dist_params(variable.owner)]
                widened[variable] = getattr(op, "rebuild_rv", op)(
                    *vectorize_graph(narrow, widened), size=(draws, *shape)
                )
            else:
                widened[variable] = change_dist_size(variable, (draws,), expand=True)
        return np.asarray(pm.draw(vectorize_graph(self.new_observation, widened), random_seed=seed, mode=NUMPY))

    @cached_property
    def _prediction_inputs(self) -> set[Any]:
        return set(pytensor.graph.ancestors([self.new_observation]))

    @cached_property
    def _logp(self) -> Any:
        return self.model.logp()

    @cached_property
    def _data(self) -> list[Any]:
        return [source for source in graph_inputs([self._logp]) if isinstance(source, SharedVariable | Constant)]

    @cached_property
    def _sampled_logp(self) -> Any:
        return as_sampled(self._logp)

    @cached_property
    def _log_density(self) -> Callable[[Array], list[Array]]:
        return self._batched([self._sampled_logp])

    @cached_property
    def _gradient(self) -> Callable[[Array], list[Array]] | None:
        if self.integers.any():
            return None
        try:
            slopes = pt.grad(self._sampled_logp, list(self._shapes), disconnected_inputs="ignore")
        except (NotImplementedError, NullTypeGradError):
            return None
        return self._batched([pt.concatenate([slope.ravel() for slope in slopes])])

    @cached_property
    def _variables(self) -> tuple[list[str], Callable[[Array], list[Array]]]:
        named = [*self.model.free_RVs, *self.model.deterministics]
        return [variable.name for variable in named], self._batched(self.model.replace_rvs_by_values(named))

    def _split(self, points: Any) -> Mapping[Any, Any]:
        pieces, start = {}, 0
        for value, shape in self._shapes.items():
            size = math.prod(shape)
            pieces[value] = (
                points[..., start : start + size].reshape((-1, *shape)[2 - points.ndim :])
                if shape
                else points[..., start]
            )
            start += size
        return {
            value: (piece if value.dtype.startswith("float") else piece.round()).astype(value.dtype)
            for value, piece in pieces.items()
        }

    def _batched(self, outputs: Sequence[Any]) -> Callable[[Array], list[Array]]:
        points = pt.matrix(dtype="float64")
        return batched([points], outputs, self._split(points))
