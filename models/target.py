"""A case as a target for other people's samplers."""

from collections.abc import Callable
from functools import cached_property
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from numpy.typing import ArrayLike
from pytensor.graph import graph_replace

from truepost.cases.case import Case
from truepost.cases.errors import InputError, unknown
from truepost.cases.validation import Array, TargetDraws
from truepost.models.build import pymc_model
from truepost.models.compiled import CompiledModel


class Target:
    """The unnormalised log posterior in unconstrained space, Jacobians included, and the map back.

    Each method takes one point, or a batch with the coordinates on its last axis.

    Attributes
    ----------
    dimension
        The length of a point.
    start
        A point near the mass, from the data and prior alone.
    case
        What to check the draws against.

    Examples
    --------
    >>> target = tp.target("binomial")
    >>> target.gradient([0.0])  # of 8 log p + 5 log(1 − p), in logit p
    array([1.5])
    >>> target.log_density(np.zeros((4, 10, 1))).shape
    (4, 10)
    >>> target.to_parameters([[[0.0]]])["p"]
    array([[0.5]])
    """

    def __init__(self, case: Case) -> None:
        self.case, self._compiled = case, CompiledModel(pymc_model(case))
        self.dimension, self.start = self._compiled.dimension, self._compiled.start()

    def log_density(self, points: ArrayLike) -> Any:
        return self._evaluated(self._density, points)[0]

    def gradient(self, points: ArrayLike) -> Any:
        return self.log_density_and_gradient(points)[1]

    def log_density_and_gradient(self, points: ArrayLike) -> tuple[Any, Any]:
        logp, gradient = self._evaluated(self._both, points)
        return logp, gradient

    def to_parameters(self, points: ArrayLike) -> dict[str, Array]:
        """Map points of shape (chain, draw, dimension) to the draws that `truepost.check` takes."""
        found = self._compiled.variables(self._checked(np.asarray(points, dtype=float)))
        for variable in self._compiled.model.discrete_value_vars:
            found[variable.name] = found[variable.name].round()
        return TargetDraws(found)

    def _checked(self, points: Any) -> Any:
        if points.shape[-1:] != (self.dimension,):
            raise InputError(
                f"A point has {self.dimension:,} coordinates, on the last axis, but the shape is {points.shape}."
            )
        return points

    @cached_property
    def _density(self) -> "_Function":
        return _Function(self._compiled, False)

    @cached_property
    def _both(self) -> "_Function":
        return _Function(self._compiled, True)

    def _evaluated(self, function: "_Function", given: ArrayLike) -> list[Any]:
        if (points := self._checked(np.ascontiguousarray(given, dtype=float))).ndim == 1:
            return function.at(points)
        try:
            found = function.of_many(rows := points.reshape(-1, self.dimension))
        except IndexError:
            found = map(np.array, zip(*map(function.at, rows), strict=True))
        return [own.reshape(points.shape[:-1] + own.shape[1:]) for own in found]


class _Function:
    """The log density, with or without its gradient. Each form is compiled when it is first called."""

    def __init__(self, compiled: CompiledModel, with_gradient: bool) -> None:
        self._point, logp = compiled.density_graph()
        self._outputs = [pt.switch(pt.isnan(logp), -np.inf, logp)]
        if with_gradient:
            self._outputs.append(pt.grad(logp, self._point, disconnected_inputs="ignore"))

    def at(self, point: Array) -> list[Any]:
        try:
            logp, *slopes = self._of_one(point)
        except IndexError:
            # An integer that is out of its range was used as an index.
            logp, slopes = -np.inf, [np.zeros_like(point)] * (len(self._outputs) - 1)
        return [float(logp), *slopes]

    @cached_property
    def _of_one(self) -> Any:
        return pm.compile([self._point], self._outputs)

    @cached_property
    def of_many(self) -> Any:
        """A compiled loop over the rows, so that one invalid point spoils no other."""
        rows = pt.matrix(dtype="float64", shape=(None, *self._point.type.shape))
        found = pytensor.map(lambda row: graph_replace(self._outputs, {self._point: row}), [rows], return_updates=False)
        return pm.compile([rows], found if isinstance(found, list) else [found])


class JaxTarget(Target):
    """Its functions can be traced, so they work under ``jax.jit``, ``jax.grad`` and ``jax.vmap``."""

    def __init__(self, case: Case) -> None:
        if not find_spec("jax"):
            raise InputError("This backend needs JAX. Install truepost with its extra 'jax'.")
        from pymc.sampling.jax import get_jaxified_graph

        jax = import_module("jax")
        super().__init__(case)
        point, logp = self._compiled.density_graph()
        traced, jnp = get_jaxified_graph([point], [logp]), jax.numpy

        def of_one(point: Any) -> Any:
            found = traced(point)[0]
            return jnp.where(jnp.isnan(found), -jnp.inf, found)

        density = jax.jit(jnp.vectorize(of_one, signature="(d)->()"))
        both = jax.jit(jnp.vectorize(jax.value_and_grad(of_one), signature="(d)->(),(d)"))
        self._traced: dict[bool, Callable[[Any], Any]] = {False: density, True: both}
        self._as_array: Callable[[Any], Any] = lambda points: self._checked(jnp.asarray(points, float))

    def log_density(self, points: ArrayLike) -> Any:
        return self._traced[False](self._as_array(points))

    def log_density_and_gradient(self, points: ArrayLike) -> tuple[Any, Any]:
        logp, gradient = self._traced[True](self._as_array(points))
        return logp, gradient


def target_of(case: Case, backend: str) -> Target:
    backends = {"numpy": Target, "jax": JaxTarget}
    if backend not in backends:
        raise InputError(unknown("backend", str(backend), backends))
    return backends[backend](case)
