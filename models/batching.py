"""Turns a graph of one point into a function of many."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
import pytensor
from pymc.logprob.utils import local_check_parameter_to_ninf_switch
from pytensor.compile.mode import Mode
from pytensor.graph import Constant, ancestors, rewrite_graph
from pytensor.graph.rewriting.basic import out2in
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import Elemwise

from truepost.cases.validation import Array
from truepost.models.loops import has_loop, vectorized

# Run as NumPy over a whole batch of points, a graph is quick and needs no compilation.
NUMPY = Mode(linker="py", optimizer=None)
# In nanoseconds. Compiling takes about twice this with a warm cache, and ten times with a cold one.
_WORTH_COMPILING = 4e8


def as_sampled(logp: Any) -> Any:
    """As a sampler has it: an invalid parameter gives −inf and raises nothing, and log(sigmoid(x)) keeps its digits.

    This must come before batching, or one invalid point would spoil the whole batch.
    """
    logp = rewrite_graph(logp, include=[], custom_rewrite=out2in(local_check_parameter_to_ninf_switch), clone=True)
    return rewrite_graph(logp, include=["ShapeOpt", "canonicalize", "stabilize"])


def _numpy_work(outputs: Sequence[Any]) -> tuple[float, float]:
    """About how many nanoseconds NumPy takes for a call, and for each point of the batch."""
    variables = list(ancestors(outputs))
    longest = max([1, *(max(np.shape(own.data), default=1) for own in variables if isinstance(own, Constant))])
    work = 1e7 * has_loop(outputs)
    for own in (own for own in variables if own.owner and hasattr(own.type, "shape")):
        size, op = math.prod(own.type.shape if None not in own.type.shape else [longest]), own.owner.op
        # What NumPy has no ufunc for is run in Python, a number or a matrix at a time.
        scalar = isinstance(op, Elemwise) and not hasattr(op.scalar_op, "nfunc_spec")
        work += size * (500 if scalar else 2) + 3e4 * isinstance(op, Blockwise)
    return 1e4 * len(variables), work


def batched(inputs: Sequence[Any], outputs: Sequence[Any], replaced: Mapping[Any, Any]) -> Callable[..., list[Array]]:
    """`replaced` maps the graph's variables to batches made of `inputs`, whose first axes are the batch.

    It runs as NumPy, until that would take longer than compiling it.
    """
    graphs, (per_call, per_point), spent = vectorized(outputs, replaced), _numpy_work(outputs), 0.0

    @cache
    def built(compiled: bool) -> Any:
        return pytensor.function(list(inputs), graphs, mode="NUMBA" if compiled else NUMPY, on_unused_input="ignore")

    def function(*values: Array) -> Any:
        nonlocal spent
        batch = max(
            math.prod(x.shape[: own.ndim - old.ndim]) for x, (old, own) in zip(values, replaced.items(), strict=False)
        )
        spent += per_call + per_point * max(batch, len(values[0]))
        return built(spent > _WORTH_COMPILING)(*values)

    def evaluate(*values: Array) -> list[Array]:
        count = len(values[0])
        try:
            with np.errstate(all="ignore"):
                results = function(*values)
        except np.linalg.LinAlgError:
            # One singular matrix fails the whole batch. Halving finds it, and there alone the value is NaN.
            if count == 1:
                return [np.full([1] * own.ndim, np.nan) for own in graphs]
            halves = (evaluate(*(own[part] for own in values)) for part in (slice(count // 2), slice(count // 2, None)))
            return list(map(_joined, *halves))
        # An output that depends on no parameter comes back without the batch's axis.
        return [
            np.asarray(np.broadcast_to(own, (count, *np.shape(own))) if new.ndim == old.ndim else own, float)
            for own, new, old in zip(results, graphs, outputs, strict=True)
        ]

    return evaluate


def _joined(*halves: Array) -> Array:
    shape = np.broadcast_shapes(*(own.shape[1:] for own in halves))
    return np.concatenate([np.broadcast_to(own, (len(own), *shape)) for own in halves])
