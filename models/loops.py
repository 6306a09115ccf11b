"""Moves a batch inside a `scan`, an `ifelse`, or an operation that has a graph of its own.

PyTensor batches a loop by running it once for each point, which allocates at every step of every point.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import pytensor
import pytensor.tensor as pt
from pytensor.compile.builders import OpFromGraph
from pytensor.graph import ancestors, node_rewriter, rewrite_graph, vectorize_graph
from pytensor.graph.rewriting.basic import out2in
from pytensor.scan.op import Scan
from pytensor.tensor.blockwise import Blockwise

# The class is in different modules in the versions of PyTensor that truepost supports.
_IF_ELSE = type(pytensor.ifelse(pt.bscalar(), pt.scalar(), pt.scalar()).owner.op)


def loops_in(outputs: Sequence[Any]) -> Iterator[Any]:
    for op in (own.owner.op for own in ancestors(outputs) if own.owner):
        yield from [op] if isinstance(op, Scan) else []
        yield from loops_in(getattr(op, "inner_outputs", []))


def has_loop(outputs: Sequence[Any]) -> bool:
    return any(True for _ in loops_in(outputs))


def vectorized(outputs: Sequence[Any], replaced: Mapping[Any, Any]) -> list[Any]:
    """As `vectorize_graph`, but each step of a loop works on the whole batch."""
    if has_loop(outputs):
        # A number of steps that is read from a shape would otherwise look as if it varied in the batch.
        outputs = rewrite_graph(list(outputs), include=["ShapeOpt", "canonicalize"], clone=True)
    return _inside(vectorize_graph(list(outputs), replaced))


def _inside(graphs: list[Any]) -> list[Any]:
    return list(
        rewrite_graph(graphs, include=[], custom_rewrite=out2in(_one_loop, _inlined, _both_branches), clone=True)
    )


@node_rewriter([Blockwise])  # type: ignore[untyped-decorator]
def _both_branches(fgraph: Any, node: Any) -> list[Any] | None:
    if not isinstance(node.op.core_op, _IF_ELSE):
        return None
    (condition, *branches), count = node.inputs, len(node.outputs)
    return [
        old.type.filter_variable(pt.switch(pt.shape_padright(condition, old.ndim - condition.ndim), yes, no))
        for old, yes, no in zip(node.outputs, branches[:count], branches[count:], strict=True)
    ]


@node_rewriter([Blockwise])  # type: ignore[untyped-decorator]
def _inlined(fgraph: Any, node: Any) -> list[Any] | None:
    if not isinstance(op := node.op.core_op, OpFromGraph):
        return None
    inner = op.fgraph.unfreeze()
    found = vectorize_graph(inner.outputs, dict(zip(inner.inputs, node.inputs, strict=True)))
    if all(old.type.is_super(new.type) for new, old in zip(found, node.outputs, strict=True)):
        return _inside(found)
    return None


@node_rewriter([Blockwise])  # type: ignore[untyped-decorator]
def _one_loop(fgraph: Any, node: Any) -> list[Any] | None:
    """The same loop, on values that have the batch's axes after that of time."""
    loop, axes = node.op.core_op, node.op.batch_ndim(node)
    if not isinstance(loop, Scan) or loop.info.as_while or loop.info.n_untraced_sit_sot:
        return None
    counts = [node.inputs[0], *loop.outer_nitsot(node.inputs)]
    if not all(all(own.type.broadcastable) for own in counts):
        return None
    shape = pt.broadcast_shape(*(own[(..., *[0] * (own.ndim - axes))] for own in node.inputs))
    fed_back = [*loop.outer_mitmot(node.inputs), *loop.outer_mitsot(node.inputs), *loop.outer_sitsot(node.inputs)]
    sequences, constants = loop.outer_seqs(node.inputs), loop.outer_non_seqs(node.inputs)
    step, whole, sizes = loop.fgraph.unfreeze(), (None,) * axes, [pt.lscalar() for _ in shape]
    batches = [
        *(own.type.shape[:axes] for own in sequences),
        *[whole] * (len(step.inputs) - len(sequences) - len(constants)),
        *(own.type.shape[:axes] for own in constants),
    ]
    inputs = {
        own: own.type.clone(shape=batch + own.type.shape)() for own, batch in zip(step.inputs, batches, strict=True)
    }
    # A step's value may depend on only part of the batch, and still has to fill it.
    steps = [
        old.type.clone(shape=whole + old.type.shape).filter_variable(_spread(new, sizes, old.ndim))
        for new, old in zip(vectorized(step.outputs, inputs), step.outputs, strict=True)
    ]
    inside = Scan([*inputs.values(), *sizes], steps, replace(loop.info, n_non_seqs=len(constants) + axes))
    found = inside.make_node(
        counts[0].squeeze(),
        *(pt.moveaxis(own, axes, 0) for own in sequences),
        *(pt.moveaxis(_spread(own, shape, own.ndim - axes), axes, 0) for own in fed_back),
        *(own.squeeze() for own in counts[1:]),
        *constants,
        *(pt.cast(own, "int64") for own in shape),
    ).outputs
    return [old.type.filter_variable(pt.moveaxis(new, 0, axes)) for new, old in zip(found, node.outputs, strict=True)]


def _spread(value: Any, batch: Sequence[Any], core_axes: int) -> Any:
    return pt.broadcast_to(value, (*batch, *tuple(value.shape)[value.ndim - core_axes :]))
