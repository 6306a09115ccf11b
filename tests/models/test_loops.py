"""A batch that is moved inside a loop gives what the loop gives one point at a time."""

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from pytensor.graph import ancestors
from pytensor.scan.op import Scan

from truepost.models.batching import NUMPY
from truepost.models.loops import vectorized

Y = np.array([0.3, -1.2, 0.8, 2.0, -0.4])


def two_lags(a, b):
    return pytensor.scan(
        lambda y, older, old, a: [y + a * old - 0.2 * older, pt.sin(old * a)],
        sequences=pt.as_tensor(Y) * b,
        outputs_info=[{"initial": pt.as_tensor([0.1, 0.2]), "taps": [-2, -1]}, None],
        non_sequences=a,
        return_updates=False,
    )


def forward_algorithm(a, b):
    return [
        pytensor.scan(
            lambda y, state, a: y + pt.logsumexp(state[:, None] + pt.stack([a, 1 - a])[None] * np.eye(2), axis=0),
            sequences=pt.as_tensor(Y),
            outputs_info=pt.stack([b, -b]),
            non_sequences=a,
            return_updates=False,
        )
    ]


@pytest.mark.slow
@pytest.mark.parametrize("loop", [two_lags, forward_algorithm])
def test_values_and_slopes_are_those_of_single_points(loop, caplog):
    a, b, many_a, many_b = pt.scalar(), pt.scalar(), pt.tensor(shape=(None, 1)), pt.matrix()
    total = pt.add(0, *(pt.sum(own**2) for own in loop(a, b)))
    outputs = [total, *pt.grad(total, [a, b])]
    graphs = vectorized(outputs, {a: many_a, b: many_b})
    ops = [own.owner.op for own in ancestors(graphs) if own.owner]
    assert any(isinstance(op, Scan) for op in ops)
    assert not any(isinstance(getattr(op, "core_op", None), Scan) for op in ops)
    # PyTensor only logs a rewrite that fails.
    assert not caplog.records
    rng = np.random.default_rng(0)
    points = rng.random((3, 1)), rng.random((3, 2))
    single = pytensor.function([a, b], outputs, mode=NUMPY)
    expected = np.vectorize(lambda *point: tuple(single(*point)))(*points)
    np.testing.assert_allclose(pytensor.function([many_a, many_b], graphs, mode=NUMPY)(*points), expected, rtol=1e-12)
