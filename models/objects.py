"""Reads what ``pm.X.dist(...)`` gives as a declaration."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import Constant, ancestors, graph_inputs, graph_replace
from pytensor.tensor.random.type import RandomType
from scipy.special import softmax

from truepost.cases.digests import deep_digest
from truepost.cases.errors import PriorError
from truepost.cases.joint import JointDensity
from truepost.cases.parameters import Domain, Parameter
from truepost.cases.priors import distributions as d
from truepost.cases.priors.arithmetic import LINE, Range
from truepost.cases.priors.declaration import Distribution
from truepost.cases.validation import Array
from truepost.models.batching import NUMPY, as_sampled, batched
from truepost.models.declared import bounded_by
from truepost.models.own.supports import has_atom

# Not from the registry, in which a user's distribution may have taken one of these names.
_OURS = {name: getattr(d, name) for name in pm.distributions.continuous.__all__ if hasattr(d, name)}
# What a random variable's inputs are, where they are not the usual arguments in their order.
_INPUTS: dict[str, Callable[..., Distribution]] = {
    "AsymmetricLaplace": lambda b, kappa, mu: d.AsymmetricLaplace(kappa, mu, b),
    "Exponential": lambda scale: d.Exponential(_reciprocal(scale)),
    "Gamma": lambda alpha, scale: d.Gamma(alpha, _reciprocal(scale)),
    "HalfNormal": lambda loc, sigma: d.HalfNormal(sigma),
    "Interpolated": lambda x, pdf, cdf: d.Interpolated(x, pdf),
    "Rice": lambda b, sigma: d.Rice(b=b, sigma=sigma),
    "SkewNormal": lambda mu, sigma, alpha: d.SkewNormal(alpha, mu, sigma),
    "Triangular": lambda lower, c, upper: d.Triangular(lower, upper, c),
    "Wald": lambda mu, lam, alpha: d.Wald(mu, lam, alpha=alpha),
}
_DRAWS = 4000
_SIZES, _SHARES = np.geomspace(1e-12, 1e12, 2401), np.linspace(0.01, 0.99, 15)


class _NoTwinError(Exception):
    pass


def _reciprocal(value: float) -> float:
    """It undoes PyMC's own, so the last digit is rounding."""
    return float(f"{1 / value:.15g}") if value else math.inf


def declaration_of(dist: Any) -> Distribution | None:
    """None for one that has no twin."""
    if not any(map(_is_random, ancestors([dist]))):
        raise PriorError(f"{dist} is no distribution.")
    if not dist.dtype.startswith("float"):
        raise PriorError(f"{_name(dist)} is discrete, and a prior here must be continuous.")
    if dist.ndim:
        raise PriorError(f"{_name(dist)} is no distribution of one number, with one value for each of its arguments.")
    for own in (own.owner.op for own in ancestors([dist]) if own.owner):
        if isinstance(own, pm.Censored | pm.DiracDelta):
            raise PriorError(f"{_name(dist)} has a point mass, and a prior here must have a density.")
    try:
        return _read(dist)
    except _NoTwinError:
        return None


def _is_random(variable: Any) -> bool:
    return isinstance(variable.type, RandomType)


def _name(dist: Any) -> str:
    return str(getattr(dist.owner.op, "_print_name", ["a PyMC expression"])[0])


def _value(variable: Any) -> Any:
    if any(map(_is_random, graph_inputs([variable]))):
        raise PriorError(
            "A PyMC distribution that is a prior must have numbers for arguments. For one that depends on another "
            "parameter, use truepost's, as in tp.HalfNormal(0.2 * tp.mu)."
        )
    return np.asarray(variable.data if isinstance(variable, Constant) else variable.eval(mode=NUMPY), float)


def _read(dist: Any) -> Distribution:
    node = dist.owner
    if isinstance(node.op, pm.Mixture):
        _, weights, *parts = node.inputs
        w = _value(weights)
        if len(parts) == 1:
            return d.Mixture(w, [_plain(parts[0].owner, at, len(w)) for at in range(len(w))])
        return d.Mixture(w, list(map(_read, parts)))
    if isinstance(node.op, pm.Truncated):
        *inputs, lower, upper = node.inputs
        return d.Truncated(
            _read(node.op.base_rv_op.make_node(*inputs).default_output()), *map(float, map(_value, (lower, upper)))
        )
    return _plain(node)


def _plain(node: Any, at: int | None = None, count: int = 1) -> Distribution:
    """One of `count` components, or the only one."""
    op = node.op
    classes = (name for name in _OURS if type(op) is getattr(getattr(pm, name), "rv_type", None))
    name = next(classes, "LogitNormal" if type(op).__name__ == "LogitNormal" else None)
    if name is None or (at is not None and name in ("Interpolated", "LogitNormal")):
        raise _NoTwinError
    given = list(map(_value, op.dist_params(node)))
    given = given if at is None else [np.broadcast_to(own, count)[at] for own in given]
    found = _INPUTS.get(name, _OURS[name])(*(own if np.ndim(own) else float(own) for own in given))
    # Both witnesses start from this reading, so it must give the same variable back.
    again = getattr(pm, name).dist(**{key: np.array(own) for key, own in found.arguments.items()})
    inputs = map(_value, again.owner.op.dist_params(again.owner))
    if not all(np.allclose(a, b, rtol=1e-12, atol=0) for a, b in zip(given, inputs, strict=True)):
        raise _NoTwinError
    # Anyone may give a CustomDist this name.
    if name == "LogitNormal" and not np.allclose(_batched(again)(_SHARES), _batched(node.default_output())(_SHARES)):
        raise _NoTwinError
    return found


def _log_density(dist: Any) -> tuple[Any, Any]:
    value = pt.dscalar("x")
    return value, pm.logp(dist, value)


def _contents(graph: Any) -> str:
    """A hash of a graph's operations and numbers."""

    def parts(outputs: list[Any]) -> Iterator[Any]:
        places = {own: at for at, own in enumerate(ancestors(outputs))}
        for own in places:
            if own.owner:
                op, ours = own.owner.op, type(own.owner.op).__module__.startswith(("pymc", "pytensor", "abc"))
                yield str(op) if ours else op, own.index, [places[each] for each in own.owner.inputs]
                yield from parts(op.inner_outputs) if hasattr(op, "inner_outputs") else ()
            elif not _is_random(own):
                yield own.get_value() if hasattr(own, "get_value") else getattr(own, "data", None)

    return deep_digest(list(parts([graph])))


@dataclass(frozen=True)
class Untwinned:
    """A distribution that only PyMC knows. Calling it with a name adds it to the current model."""

    dist: Any = field(compare=False)
    text: str
    support: Range
    can_be_drawn: bool

    @classmethod
    def of(cls, dist: Any) -> "Untwinned":
        shared = (own for own in graph_inputs([dist]) if hasattr(own, "get_value") and not _is_random(own))
        dist = graph_replace(dist, {own: own.type.filter_variable(own.get_value()) for own in shared}, strict=False)
        try:
            _, logp = _log_density(dist)
        except (NotImplementedError, ValueError, RuntimeError) as problem:
            raise PriorError(f"PyMC has no density for {_name(dist)}: {problem}") from None
        if any(map(_is_random, graph_inputs([logp]))):
            raise PriorError(f"The density of {_name(dist)} is itself random. Its arguments must be numbers.")
        if (draws := draws_of(dist)).size and has_atom(draws):
            raise PriorError(f"{_name(dist)} has a point mass, and a prior here must have a density.")
        # The bounds that decide a role are looked for. The solver finds any others.
        heights = _batched(dist)(tried := np.concatenate([-_SIZES, _SIZES, 1 + _SIZES]))
        reached = np.append(tried[heights > -np.inf], draws)
        support = LINE if not reached.size or reached.min() < 0 else (0.0, 1.0 if reached.max() <= 1 else math.inf)
        # The graph does not show what a wrapped Python function computes.
        digest = deep_digest((_contents(logp), [f"{own:.6g}" for own in heights[::10]], bool(draws.size)))
        return cls(dist, f"{_name(dist)} #{digest[:12]}", support, bool(draws.size))

    @property
    def content_hash(self) -> str:
        return self.text

    def __call__(self, name: str) -> Any:
        tried = self._starts(11)
        start = float(np.sort(tried)[len(tried) // 2])
        return pm.CustomDist(
            name,
            logp=lambda value: pm.logp(self.dist, value),
            random=self._random,
            support_point=lambda rv, size: pt.full_like(rv, start),
            default_transform=bounded_by(self.support),
        )

    def density(self) -> JointDensity:
        """Of one parameter, x."""
        at, domain = _batched(self.dist), Domain.REAL if self.support == LINE else Domain.INTERVAL
        return JointDensity(
            [Parameter("x", domain=domain, bounds=self.support)],
            lambda point: at(point["x"]),
            lambda count: {"x": np.resize(self._starts(min(count, 2000)), count)},
            cost=20,
        )

    def _random(self, rng: np.random.Generator, size: Any) -> Any:
        shape = () if size is None else tuple(size)
        return np.reshape(pm.draw(self.dist, math.prod(shape), random_seed=rng, mode=NUMPY), shape)

    def _starts(self, count: int) -> Array:
        """Draws or, if it gives none, values on all scales in proportion to their mass."""
        if (draws := draws_of(self.dist, count)).size:
            return draws
        tried = np.concatenate([_SIZES, -_SIZES])
        logs = np.nan_to_num(_batched(self.dist)(tried), nan=-np.inf) + np.log(np.abs(tried))
        return np.asarray(np.random.default_rng(0).choice(tried, count, p=softmax(logs)))


def draws_of(dist: Any, count: int = _DRAWS) -> Array:
    """Empty if it gives none."""
    try:
        return np.asarray(pm.draw(dist, count, random_seed=0, mode=NUMPY), float)
    except NotImplementedError:
        return np.empty(0)


def _batched(dist: Any) -> Callable[[Array], Array]:
    (value, logp), points = _log_density(dist), pt.dvector()
    function = batched([points], [as_sampled(logp)], {value: points})
    return lambda x: function(np.ascontiguousarray(x, float))[0]
