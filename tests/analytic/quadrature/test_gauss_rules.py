import numpy as np
import pytest
from scipy.special import ndtr

from truepost.analytic.distributions.mixture import gauss_rules_of_offsets


@pytest.mark.parametrize("seed", range(5))
def test_a_condensed_rule_gives_the_same_blurred_cdf(seed):
    rng = np.random.default_rng(seed)
    offsets = np.sort(np.concatenate([rng.normal(0, 3, 1500), rng.normal(2, 1e-9, 300)]))
    # A bell, a bell with a spike, and a spike alone.
    bell, spike = np.exp(-(offsets**2) / 2), np.abs(offsets - 2) < 1e-7
    weights = np.stack([bell, bell + 100 * spike, 1e-30 * bell + spike])
    points, few = gauss_rules_of_offsets(offsets, weights)
    for x in (-6, -1, 0.3, 4):
        expected = (weights * ndtr(x - offsets)).sum(axis=1)
        np.testing.assert_allclose((few * ndtr(x - points)).sum(axis=1), expected, rtol=1e-8, atol=1e-11)
