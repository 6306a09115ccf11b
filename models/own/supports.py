"""The domain and bounds of a model's free variables."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions import transforms
from pymc.logprob.transforms import (
    CircularTransform,
    IntervalTransform,
    LogOddsTransform,
    LogTransform,
    SimplexTransform,
)
from pytensor.graph import ancestors

from truepost.cases.errors import ReachError
from truepost.cases.parameters import Domain
from truepost.cases.validation import Array
from truepost.models.batching import NUMPY

_HUGE = 1e300
# Known here, so that a fault in one of these transforms can't move the exact side too.
_RANGES: dict[type, list[Any]] = {
    LogTransform: [0.0, None],
    transforms.LogExpM1: [0.0, None],
    LogOddsTransform: [0.0, 1.0],
}
_OFFSETS = np.append(np.arange(64), 2.0 ** np.arange(6, 41))


def steps_of(transform: Any) -> list[Any]:
    if hasattr(transform, "transform_list"):
        return [step for own in transform.transform_list for step in steps_of(own)]
    return [] if transform is None else [transform]


def continuous_support(model: pm.Model, variable: Any, draws: Array) -> tuple[Domain, tuple[Any, Any]]:
    """What its transform is meant to reach. A bound that other parameters set is left for the density to show."""
    steps, domain, shape = steps_of(model.rvs_to_transforms[variable]), Domain.REAL, draws.shape[1:]
    _refuse_point_masses(model, variable, draws)
    kinds = [type(step) for step in steps]
    if kinds == [SimplexTransform] or (not steps and isinstance(variable.owner.op, pm.Dirichlet)):
        return Domain.SIMPLEX, (None, None)
    if kinds == [CircularTransform]:
        return Domain.CIRCULAR, (None, None)
    if kinds == [transforms.ZeroSumTransform] and tuple(steps[0].zerosum_axes) == (-1,):
        return Domain.ZERO_SUM, (None, None)
    low, high = np.full(shape, -np.inf), np.full(shape, np.inf)
    if kinds[-1:] == [transforms.Ordered]:
        ordered = steps.pop()
        domain, low = Domain.ORDERED if ordered.ascending else domain, np.zeros(shape) if ordered.positive else low
    for step in steps[::-1]:
        if getattr(step, "ndim_supp", 0) or isinstance(step, SimplexTransform | transforms.CholeskyCovPacked):
            raise ReachError(f"{variable.name} has the constraint {step.name!r}, which quadrature has no map for")
        low, high = _image(model, variable, step, low, high)
    # Users restrict a prior on purpose with PyMC's own transforms. Any other cut is a fault, and is not followed.
    if steps and (_is_default(variable, steps) or not all(type(own).__module__.startswith("pymc") for own in steps)):
        low, high = (
            np.where((draws < low).any(axis=0), -np.inf, low),
            np.where((draws > high).any(axis=0), np.inf, high),
        )
    if domain is Domain.ORDERED and (np.ptp(low, axis=-1) > 0).any() | (np.ptp(high, axis=-1) > 0).any():
        raise ReachError(f"the entries of the ordered {variable.name} have different bounds")
    return domain if domain is Domain.ORDERED or np.isinf([low, high]).all() else Domain.INTERVAL, (low, high)


def _is_default(variable: Any, steps: list[Any]) -> bool:
    with pm.Model(model=None) as other:
        usual = other.rvs_to_transforms[other.register_rv(variable.owner.clone().outputs[variable.index], "copy")]
    if list(map(type, steps_of(usual))) != list(map(type, steps)):
        return False
    return not isinstance(usual, IntervalTransform) or usual.args_fn.__code__ is steps[0].args_fn.__code__


def _refuse_point_masses(model: pm.Model, variable: Any, draws: Array) -> None:
    parts = ancestors([variable], blockers=[own for own in model.basic_RVs if own is not variable])
    ops = [own.owner.op for own in parts if own.owner and (own is variable or own not in model.basic_RVs)]
    if any(isinstance(op, pm.Censored | pm.DiracDelta) or "Hurdle" in type(op).__name__ for op in ops) or has_atom(
        draws
    ):
        raise ReachError(f"the continuous parameter {variable.name} has a point mass, which has no density")


def has_atom(draws: Array) -> bool:
    """Whether one value stands out among the first entry's, other than by rounding, which has close neighbours."""
    values, counts = np.unique(draws[1:].reshape(len(draws) - 1, -1)[:, 0], return_counts=True)
    atom = values[np.argmax(counts)]
    alone = np.count_nonzero(np.abs(values - atom) <= 3e-7 * abs(atom) + 1e-30) == 1
    # Draws may have been reused, all equally often.
    return bool(
        len(values) > 2 and counts.max() > 4 * counts.min() and alone and np.isfinite(atom) and abs(atom) < 1e100
    )


def _image(model: pm.Model, variable: Any, step: Any, low: Array, high: Array) -> tuple[Array, Array]:
    inputs = variable.owner.inputs
    if type(step) in _RANGES and np.isinf([low, high]).all():
        ends = _RANGES[type(step)]
    elif isinstance(step, IntervalTransform) and np.isinf([low, high]).all():
        ends = list(step.args_fn(*inputs))
    else:
        ends = [step.backward(pt.as_tensor(np.clip(end, -_HUGE, _HUGE)), *inputs) for end in (low, high)]
    with np.errstate(all="ignore"):
        first, second = (
            np.broadcast_to(
                usual
                if end is None or set(ancestors([pt.as_tensor(end)])) & set(model.free_RVs)
                else pt.as_tensor(end).eval(mode=NUMPY),
                low.shape,
            ).astype(float)
            for end, usual in zip(ends, (-np.inf, np.inf), strict=True)
        )
    found = np.sort([first, second], axis=0)
    low, high = np.where(np.abs(found) < _HUGE / 1e10, found, np.sign(found) * np.inf)
    return low, high


def integer_bounds(allowed: Callable[[Array], Array], draws: Array) -> tuple[Array, Array]:
    """The ends of an integer's support, or infinity where it has none or other parameters move it.

    `allowed` tells, for each of several draws of the other parameters, whether each entry's value has any mass.
    """
    found = []
    for sign, start in ((-1, draws.min(axis=0)), (1, draws.max(axis=0))):
        inside, outside = np.zeros(start.shape), np.full(start.shape, np.inf)
        for offset, following in zip(_OFFSETS, [*_OFFSETS[1:], np.inf], strict=True):
            reached = allowed(start + sign * offset).any(axis=0)
            inside, outside = np.where(reached, offset, inside), np.where(reached, following, outside)
        while (np.isfinite(gap := outside - inside) & (gap > 1)).any():
            middle = inside + np.where(np.isfinite(gap), gap, 0) // 2
            reached = allowed(start + sign * middle).any(axis=0)
            inside, outside = np.where(reached, middle, inside), np.where(reached, outside, middle)
        fixed = np.isfinite(outside) & (allowed(start + sign * inside).mean(axis=0) > 0.9)
        found.append(np.where(fixed, start + sign * inside, sign * np.inf))
    return found[0], found[1]
