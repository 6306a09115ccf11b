"""The batched sparse factor, against NumPy's dense algebra."""

import numpy as np
import pytest

from truepost.analytic.automatic.gaussian.colouring import symmetric_colours
from truepost.analytic.automatic.gaussian.elimination import Pattern


def random_precisions(rng, count):
    """A band, scattered entries, and a few full rows."""
    size = int(rng.integers(1, 90))
    touching = np.abs(np.subtract.outer(*[np.arange(size)] * 2)) <= rng.integers(0, 3)
    touching |= (rng.random((size, size)) < rng.choice([0, 0.01, 0.3])) | (np.arange(size) < rng.integers(0, 3))
    touching |= touching.T
    matrices = rng.normal(size=(count, size, size)) * touching
    matrices += matrices.transpose(0, 2, 1)
    return touching, matrices + (np.abs(matrices).sum(axis=2, keepdims=True) + 1) * np.eye(size)


@pytest.mark.parametrize("seed", range(20))
def test_the_factor_is_that_of_the_dense_matrix(seed):
    rng = np.random.default_rng(seed)
    touching, matrices = random_precisions(rng, count := int(rng.choice([2, 100])))
    pattern, size = Pattern(touching), len(touching)
    factor, x = pattern.factor(matrices[:, *pattern.given].T), rng.normal(size=(size, count))
    assert 2 * factor.log_determinant == pytest.approx(np.linalg.slogdet(matrices)[1])
    assert (factor.to_scores(x) ** 2).sum(axis=0) == pytest.approx(np.einsum("ib,bij,jb->b", x, matrices, x))
    assert factor.from_scores(factor.whitened(x)) == pytest.approx(np.linalg.solve(matrices, x.T[..., None])[..., 0].T)
    sums = rng.normal(size=(size, 5, count)) * (rng.random((size, 5, 1)) < 0.3)
    terms = np.nonzero(sums[..., 0])
    expected = np.einsum("iob,bij,job->bo", sums, np.linalg.inv(matrices), sums)
    assert factor.variances(*terms, sums[terms], 5) == pytest.approx(expected)


def test_a_hierarchy_takes_one_probe_for_all_its_groups():
    touching = np.eye(200, dtype=bool) | (np.arange(200) < 2) | (np.arange(200) < 2)[:, None]
    assert symmetric_colours(touching)[0].max() + 1 == 3
