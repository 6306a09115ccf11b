"""A PyMC model as functions of one unconstrained vector."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.initial_point import make_initial_point_fn
from pymc.logprob.utils import local_check_parameter_to_ninf_switch
from pytensor.compile.mode import Mode
from pytensor.graph import graph_replace, rewrite_graph, vectorize_graph
from pytensor.graph.rewriting.basic import out2in

from truepost.cases.arrays import Array, Point
from truepost.models.blueprint import Blueprint

# Run as NumPy over a whole batch of points, a graph is quick and needs no compilation.
_NUMPY = Mode(linker="py", optimizer=None)


class Prepared:
    """A model, and what has been compiled from it so far.

    Parameters
    ----------
    new_observation
        The unnamed distribution of a new observation, where the model's author gave one.
    blueprint
        Where the model is one of ours, the blueprint whose numbers it now holds.
    """

    def __init__(self, model: pm.Model, new_observation: Any = None, blueprint: Blueprint | None = None) -> None:
        self.model, self.new_observation, self.blueprint = model, new_observation, blueprint
        self.compiled: dict[str, Any] = {}
        self._initial_point = make_initial_point_fn(model=model, jitter_rvs=set(), return_transformed=True)
        point = self._initial_point(0)
        self._shapes = {value: point[value.name].shape for value in model.value_vars}
        self.dimension = sum(math.prod(shape) for shape in self._shapes.values())

    def start(self) -> Array:
        """The model's own starting point."""
        point = self._initial_point(0)
        return np.concatenate([np.ravel(point[value.name]) for value in self._shapes]).astype(float)

    def log_density(self, points: Array) -> Array:
        """At each row of `points`, with the Jacobians of PyMC's transforms."""
        return self._log_density(points)[0]

    def variables(self, points: Array) -> dict[str, Array]:
        """The model's free and deterministic variables, at points along the last axis."""
        names, function = self._variables
        values = function(points.reshape(-1, self.dimension))
        return {name: x.reshape(points.shape[:-1] + x.shape[1:]) for name, x in zip(names, values, strict=True)}

    def density_graph(self) -> tuple[Any, Any, Any]:
        """A symbolic point, and the log density and gradient at it."""
        point = pt.vector(shape=(self.dimension,))
        pieces = {value: piece.astype(value.dtype) for value, piece in self._split(point).items()}
        logp = rewrite_graph(graph_replace(self._logp, pieces), include=["canonicalize", "stabilize"])
        return point, logp, pt.grad(logp, point)

    def predict(self, point: Point, seed: int) -> Array:
        """PyMC's draw of a new observation for each draw of the parameters."""
        inputs = {self.model[name]: pt.as_tensor(values) for name, values in point.items()}
        inputs = {old: new for old, new in inputs.items() if old in self._prediction_inputs}
        return np.asarray(pm.draw(vectorize_graph(self.new_observation, inputs), random_seed=seed, mode=_NUMPY))

    def predict_from_prior(self, draws: int, seed: int) -> Array:
        return np.asarray(pm.draw(self.new_observation, draws, random_seed=seed, mode=_NUMPY))

    @cached_property
    def _prediction_inputs(self) -> set[Any]:
        return set(pytensor.graph.ancestors([self.new_observation]))

    @cached_property
    def _logp(self) -> Any:
        return self.model.logp()

    @cached_property
    def _log_density(self) -> Callable[[Array], list[Array]]:
        unchecked = out2in(local_check_parameter_to_ninf_switch)
        return self._batched([rewrite_graph(self._logp, include=[], custom_rewrite=unchecked, clone=True)])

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
        return pieces

    def _batched(self, outputs: Sequence[Any]) -> Callable[[Array], list[Array]]:
        points = pt.matrix()
        batched = vectorize_graph(list(outputs), self._split(points))
        function = pytensor.function([points], batched, mode=_NUMPY, on_unused_input="ignore")

        def evaluate(values: Array) -> list[Array]:
            with np.errstate(all="ignore"):
                results = function(values)
            # An output that depends on no parameter comes back without the batch's axis.
            return [
                np.broadcast_to(result, (len(values), *np.shape(result))) if new.ndim == old.ndim else result
                for result, new, old in zip(results, batched, outputs, strict=True)
            ]

        return evaluate
