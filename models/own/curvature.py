"""Which entries the graph puts through something other than sums and products.

No number of trial points can rule out a far, narrow mode in a block that looks Gaussian. The graph can.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import pytensor.scalar as ps
from pytensor.compile.builders import OpFromGraph
from pytensor.graph import Constant, graph_inputs
from pytensor.tensor.elemwise import Elemwise
from pytensor.tensor.shape import Shape, Shape_i
from pytensor.tensor.subtensor import Subtensor

from truepost.cases.validation import Array
from truepost.models.batching import NUMPY

_POLYNOMIAL = (ps.Add, ps.Sub, ps.Neg, ps.Mul, ps.Sqr, ps.Identity, ps.Cast)


def curved_entries(logp: Any, values: Mapping[str, Any]) -> dict[str, Array]:
    found = {own: np.zeros(own.type.shape, bool) for own in values.values()}

    def picks_entries(variable: Any) -> bool:
        node = variable.owner
        indexed = isinstance(node.op, Subtensor) and node.inputs[0] in found
        return indexed and all(isinstance(own, Constant) for own in graph_inputs(node.inputs[1:]))

    for source, curved in _sources(logp, picks_entries):
        if curved and source in found:
            found[source][...] = True
        elif curved and source.owner:
            whole, *index = source.owner.inputs
            numbers = np.arange(found[whole].size).reshape(whole.type.shape)
            found[whole].flat[source.owner.op(numbers, *index).eval(mode=NUMPY).ravel()] = True
    return {name: found[own] for name, own in values.items()}


def _sources(output: Any, stop: Callable[[Any], bool] = lambda variable: False) -> Iterator[tuple[Any, bool]]:
    waiting, seen = [(output, False)], set()
    while waiting:
        variable, curved = step = waiting.pop()
        if step not in seen:
            seen.add(step)
            if variable.owner is None or stop(variable):
                yield step
            else:
                waiting += [(own, curved or bends) for own, bends in _inputs(variable)]


def _inputs(variable: Any) -> Iterator[tuple[Any, bool]]:
    """Those that its value depends on, each with whether it does so as no polynomial does."""
    op, inputs = variable.owner.op, variable.owner.inputs
    scalar = op.scalar_op if isinstance(op, Elemwise) else None
    if isinstance(op, OpFromGraph):
        outer = dict(zip(op.inner_inputs, inputs, strict=True))
        yield from ((outer[own], bends) for own, bends in _sources(op.inner_outputs[variable.index]) if own in outer)
    elif isinstance(scalar, ps.Switch):
        # A wall can only take mass away, and trial points show whether it does.
        yield from [] if any(_is(own, -np.inf) for own in inputs[1:]) else [(inputs[0], True)]
        yield from ((own, False) for own in inputs[1:])
    elif isinstance(scalar, ps.Second):
        yield inputs[1], False
    elif isinstance(scalar, ps.TrueDiv) or (isinstance(scalar, ps.Pow) and _is(inputs[1], 2)):
        yield from zip(inputs, (False, True), strict=True)
    elif not isinstance(op, Shape | Shape_i):
        yield from ((own, scalar is not None and not isinstance(scalar, _POLYNOMIAL)) for own in inputs)


def _is(variable: Any, number: float) -> bool:
    return isinstance(variable, Constant) and bool(np.all(variable.data == number))
