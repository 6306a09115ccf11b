"""Turns a graph of one point into a function of many."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pytensor
from pymc.logprob.utils import local_check_parameter_to_ninf_switch
from pytensor.compile.mode import Mode
from pytensor.graph import ancestors, rewrite_graph, vectorize_graph
from pytensor.graph.rewriting.basic import out2in
from pytensor.scan.op import Scan

from truepost.cases.validation import Array

# Run as NumPy over a whole batch of points, a graph is quick and needs no compilation.
NUMPY = Mode(linker="py", optimizer=None)


def unchecked(logp: Any) -> Any:
    """An invalid parameter gives −inf, as it does in a sampler, and raises nothing.

    This must come before batching, or one invalid point would spoil the whole batch.
    """
    return rewrite_graph(logp, include=[], custom_rewrite=out2in(local_check_parameter_to_ninf_switch), clone=True)


def has_loop(outputs: Sequence[Any]) -> bool:
    graphs = (own.owner.op for own in ancestors(outputs) if own.owner)
    return any(isinstance(op, Scan) or has_loop(getattr(op, "inner_outputs", [])) for op in graphs)


def batched(
    inputs: Sequence[Any], outputs: Sequence[Any], replaced: Mapping[Any, Any], *, often: bool = False
) -> Callable[..., list[Array]]:
    """`replaced` maps the graph's variables to batches made of `inputs`, whose first axes are the batch.

    It is compiled if it will be called `often`, or has a loop that NumPy would run point by point.
    """
    graphs = vectorize_graph(list(outputs), replaced)
    mode = "NUMBA" if often or has_loop(outputs) else NUMPY
    function = pytensor.function(list(inputs), graphs, mode=mode, on_unused_input="ignore")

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
