"""A model's log density in its parameters' own space. None of PyMC's transforms or Jacobians enters it."""

import math
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions import transforms
from pymc.logprob.basic import conditional_logp
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph import Constant, ancestors, graph_inputs, graph_replace
from pytensor.tensor.random.type import RandomType

from truepost.cases.errors import InputError, ReachError
from truepost.cases.joint import Deterministic, JointDensity
from truepost.cases.parameters import Domain, Parameter
from truepost.cases.validation import Array, Point
from truepost.models.batching import as_sampled, batched
from truepost.models.build import has_proper_prior
from truepost.models.loops import has_loop, loops_in
from truepost.models.own.curvature import curved_entries
from truepost.models.own.prior_draws import PriorDraws
from truepost.models.own.supports import continuous_support, integer_bounds, steps_of


def joint_density(model: pm.Model) -> JointDensity:
    """It holds the model's data as they are now, whatever ``pm.set_data`` does later."""
    if not model.free_RVs:
        raise InputError("The model has no free variables, so it has no posterior.")
    if not all(isinstance(own.type, pt.TensorType) for own in model.basic_RVs):
        raise InputError("truepost can't read the distributions of pymc.dims. Use PyMC's plain ones, with dims=.")
    graph = _Graph(model)
    return JointDensity(
        [graph.parameter(variable) for variable in model.free_RVs],
        graph.log_density,
        graph.draws,
        graph.gradient,
        graph.deterministics(),
        graph.cost,
        has_proper_prior(model),
        graph.curved,
    )


class _Graph:
    def __init__(self, model: pm.Model) -> None:
        self._model, self.draws = model, PriorDraws(model)
        self._values = {
            own.name: pt.TensorType(own.dtype, self.draws.start[own.name].shape)(own.name) for own in model.free_RVs
        }
        self._given = {own: own.type.filter_variable(self._values[own.name]) for own in model.free_RVs}
        self._given |= {own: model.rvs_to_values[own] for own in model.observed_RVs}
        self._terms = dict(zip(self._given, map(conditional_logp(self._given).get, self._given.values()), strict=True))
        terms = [*self._terms.values(), *self._valued(model.potentials), *map(self._constraint, model.free_RVs)]
        self._logp = as_sampled(self._frozen(pt.add(0.0, *(pt.sum(own, dtype="float64") for own in terms))))
        if _is_random(self._logp):
            raise ReachError("the log density is itself random, as with minibatches or a simulator")
        if any(loop.info.as_while for loop in loops_in([self._logp])):
            raise ReachError(
                "a scan stops with `until`, so it can't run on many points at once. Give it a fixed length"
            )
        # A matrix of data mostly goes through BLAS, which is far quicker for each number.
        arrays = [np.atleast_1d(own.data) for own in graph_inputs([self._logp]) if isinstance(own, Constant)]
        sizes = [max(own.shape) + own.size // 10 * (own.ndim > 1) for own in arrays]
        largest = max([*sizes, *(own.size for own in self.draws.start.values())])
        self.cost = 10 + largest * (5 if has_loop([self._logp]) else 1)
        self._draws_for_support = int(np.clip(1e6 / sum(own.size for own in self.draws.start.values()), 200, 8000))
        self.curved = curved_entries(self._logp, self._values)
        self._functions: dict[Any, Callable[..., list[Array]]] = {}

    def _valued(self, graphs: Sequence[Any]) -> list[Any]:
        return [
            self._given[own] if own in self._given else graph_replace(own, self._given, strict=False) for own in graphs
        ]

    @staticmethod
    def _frozen(graph: Any) -> Any:
        data = (own for own in graph_inputs([graph]) if isinstance(own, SharedVariable))
        fixed = {own: own.type.filter_variable(own.get_value()) for own in data if not isinstance(own.type, RandomType)}
        return graph_replace(graph, fixed) if fixed else graph

    def _constraint(self, variable: Any) -> Any:
        value, step = self._values[variable.name], (steps_of(self._model.rvs_to_transforms[variable]) or [None])[-1]
        if isinstance(step, transforms.Ordered) and not step.ascending:
            return pt.switch(pt.diff(value) < 0, 0.0, -np.inf)
        if isinstance(step, transforms.ZeroSumTransform):
            # PyMC's density is for the plane's own area, and ours for all entries but the last.
            return pt.constant(math.log(value.type.shape[-1]) / 2 * math.prod(value.type.shape[:-1]))
        return pt.constant(0.0)

    def _declared(self, name: str, shape: tuple[int, ...], **rest: Any) -> Parameter:
        dims, coords = self._model.named_vars_to_dims.get(name) or [None] * len(shape), {}
        for axis, (dim, size) in enumerate(zip(dims, shape, strict=True)):
            labels = self._model.coords.get(dim) or ()
            usable = len(set(map(str, labels))) == len(labels) == size
            coords[dim if dim and dim not in coords else f"{name}_dim_{axis}"] = list(
                map(str, labels if usable else range(size))
            )
        return Parameter(name, shape, coords=coords, **rest)

    def parameter(self, variable: Any) -> Parameter:
        shape = self._values[variable.name].type.shape
        if variable.dtype.startswith("float"):
            domain, bounds = continuous_support(
                self._model, variable, self.draws(self._draws_for_support)[variable.name]
            )
            return self._declared(variable.name, shape, domain=domain, bounds=bounds)
        draws, own_term = self.draws(40), self._function([as_sampled(self._frozen(self._terms[variable]))])

        def allowed(values: Array) -> Array:
            logp = self._call(own_term, draws | {variable.name: np.broadcast_to(values, (40, *shape))})[0]
            return np.asarray(logp > -np.inf if logp.shape == (40, *shape) else np.ones((40, *shape), bool))

        bounds = integer_bounds(allowed, np.nan_to_num(draws[variable.name], nan=draws[variable.name][0]))
        return self._declared(variable.name, shape, domain=Domain.INTEGER, bounds=bounds)

    def _function(self, outputs: Sequence[Any], varying: Sequence[str] | None = None) -> Any:
        """With `varying`, the batch has a second axis, along which only those variables change."""
        inputs = {
            own: pt.tensor(
                dtype=own.dtype,
                shape=(None, *([] if varying is None else [None if name in varying else 1]), *own.type.shape),
            )
            for name, own in self._values.items()
        }
        return batched(list(inputs.values()), outputs, inputs)

    def _call(self, function: Callable[..., list[Array]], point: Point) -> list[Array]:
        return function(*(np.ascontiguousarray(point[name], own.dtype) for name, own in self._values.items()))

    def log_density(self, point: Point) -> Array:
        if () not in self._functions:
            self._functions[()] = self._function([self._logp])
        return self._call(self._functions[()], point)[0]

    def gradient(self, point: Point, names: Sequence[str]) -> tuple[Array, Sequence[Array]]:
        if (key := tuple(names)) not in self._functions:
            slopes = pt.grad(self._logp, [self._values[name] for name in names], disconnected_inputs="ignore")
            self._functions[key] = self._function([self._logp, *slopes], names)
        logp, *slopes = self._call(self._functions[key], point)
        return logp, slopes

    def deterministics(self) -> list[Deterministic]:
        found, start = [], {name: own[None] for name, own in self.draws.start.items()}
        for variable, graph in zip(self._model.deterministics, self._valued(self._model.deterministics), strict=True):
            inputs = [name for name, own in self._values.items() if own in set(ancestors([graph]))]
            if inputs and not _is_random(graph):
                compute = partial(self._computed, cache(partial(self._function, [self._frozen(graph)])))
                if (value := compute(start)).size:
                    found.append(Deterministic(self._declared(variable.name, value.shape[1:]), inputs, compute))
        return found

    def _computed(self, function: Callable[[], Any], point: Point) -> Array:
        """For a batch of any shape."""
        arrays = {name: np.asarray(point[name]) for name in self._values}
        batch = np.broadcast_shapes(*(x.shape[: x.ndim - self._values[name].ndim] for name, x in arrays.items()))
        shapes = {name: own.type.shape for name, own in self._values.items()}
        flat = {name: np.broadcast_to(x, batch + shapes[name]).reshape(-1, *shapes[name]) for name, x in arrays.items()}
        values = self._call(function(), flat)[0]
        return values.reshape(batch + values.shape[1:])


def _is_random(graph: Any) -> bool:
    return any(isinstance(own.type, RandomType) for own in graph_inputs([graph]))
