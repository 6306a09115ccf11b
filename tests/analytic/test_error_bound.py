"""On random priors and data, every error is under `error_bound`. Run with -s for the worst figures."""

from itertools import product

import numpy as np
import pytest

from truepost import exact
from truepost.cases.errors import AccuracyError, ImproperPosteriorError

from . import oracle
from .random_cases import NORMAL_MEANS, OTHER_MEANS, POWERS, SCALES, hierarchical_case, normal_case

STUDIES = {
    "mpmath": (NORMAL_MEANS, POWERS, lambda *pair: oracle.normal_errors(*pair, oracle.MPMATH)),
    "normal-mean": (NORMAL_MEANS, POWERS, lambda *pair: oracle.normal_errors(*pair, predictive=True)),
    "any-mean": (OTHER_MEANS, POWERS, oracle.normal_errors),
    "hierarchical": (("Normal", "Flat"), ["tau"], oracle.hierarchical_errors),
}


def study(name, size, seed):
    """Goes through the combinations of priors in a random order, with new arguments and data each time."""
    means, scale_names, errors_of = STUDIES[name]
    rng, combinations = np.random.default_rng(seed), list(product(means, SCALES, scale_names))
    results, improper, refused = [], 0, []
    for at in np.resize(rng.permutation(len(combinations)), size):
        case = (hierarchical_case if name == "hierarchical" else normal_case)(rng, *combinations[at])
        try:
            posterior = exact(case)
        except ImproperPosteriorError:
            rows = len(case.data.y) if name == "hierarchical" else case.data.n
            assert rows <= 3 or "tau ~ Jeffreys" in str(case.prior), case
            improper += 1
            continue
        except AccuracyError:
            refused.append(case)
            continue
        errors = errors_of(posterior, case)
        assert all(error <= min(posterior.error_bound, 1e-8) for error in errors.values()), (case, errors)
        results.append((max(errors.values()), max(errors.values()) / posterior.error_bound))
    worst, ratio = np.max(results, axis=0)
    print(f"\n{name}: {len(results)} solved, {improper} improper, {len(refused)} refused", end="; ")
    print(f"worst error {worst:.1e}, worst error/bound {ratio:.2f}", *refused, sep="\n")
    return refused


@pytest.mark.parametrize(("name", "size"), [("mpmath", 8), ("normal-mean", 50), ("any-mean", 4), ("hierarchical", 22)])
def test_errors_are_within_the_bound(name, size):
    assert not study(name, size, seed=0)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "size"), [("mpmath", 297), ("normal-mean", 1980), ("any-mean", 264), ("hierarchical", 880)]
)
def test_errors_are_within_the_bound_for_every_pair_of_priors(name, size):
    assert not study(name, size, seed=1)
