"""The solver against posteriors that were found by other routes."""

import json
import runpy

import numpy as np
import pytest
from solved_blocks import BLOCKS, DISCRETE, REFUSED
from solved_models import QUADRATURE

import truepost as tp

SOLVED = QUADRATURE | DISCRETE | BLOCKS
PROBABILITIES = np.array([0.001, 0.025, 0.25, 0.5, 0.975, 0.999])
# What the independent routes are good to.
TRUTH = 2e-9
QUICK = (
    "beta_binomial",
    "reference_normal",
    "cauchy_prior",
    "laplace_likelihood",
    "uniform_pareto",
    "bounded_by_parameter",
    "sign_symmetric",
    "banana",
    "dirichlet_3",
    "ordered_2",
    "von_mises",
    "zero_sum",
    "binomial_size",
    "inclusion_indicators",
    "categorical_index",
    "only_discrete",
    "raw_polynomial",
    "wide_uniform_priors",
    "non_centred_intercepts",
)


def largest_error(posterior, marginals, log_evidence):
    errors = [0 if log_evidence is None else abs(posterior.log_evidence - log_evidence)]
    for label, truth in marginals.items():
        found = posterior[label]
        for ours, theirs in ((found.mean(), truth.mean()), (found.std(), truth.std())):
            assert np.isfinite(ours) == np.isfinite(theirs), label
            errors.append(abs(ours - theirs) / found.unit if np.isfinite(theirs) else 0)
        quantiles = truth.ppf(PROBABILITIES)
        if found.discrete:
            errors.append(np.abs(found.pdf(quantiles) - truth.pmf(quantiles)).max())
        else:
            # A quantile in the gap between two modes has no fixed place.
            placed = found.pdf(quantiles) * found.unit_at(quantiles) > 1e-5
            errors.append((np.abs(found.ppf(PROBABILITIES) - quantiles) / found.unit_at(quantiles))[placed].max())
    return max(errors)


@pytest.mark.parametrize(
    ("name", "seed"),
    [
        pytest.param(name, seed, marks=[pytest.mark.slow] * (seed > 0 or name not in QUICK))
        for name in SOLVED
        for seed in range(6)
    ],
)
def test_the_error_is_within_the_stated_bound(name, seed):
    model, marginals, log_evidence = SOLVED[name](np.random.default_rng(seed))
    posterior = tp.exact(model)
    assert posterior.error_bound <= 1e-6
    assert largest_error(posterior, marginals, log_evidence) <= posterior.error_bound + TRUTH


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.slow] * (name == "separated_logistic")) for name in REFUSED]
)
def test_refusals_name_their_cause(name):
    build, cause = REFUSED[name]
    kind, words = {
        "improper": (tp.ImproperPosteriorError, "improper"),
        "reach": (tp.ReachError, "calibrate"),
        "noise": (tp.AccuracyError, "noise"),
    }[cause]
    with pytest.raises(kind, match=words):
        tp.exact(build(np.random.default_rng(0)))


@pytest.mark.parametrize(
    "name",
    [
        *("lighthouse", "moving_bound", "coal"),
        *(
            pytest.param(name, marks=pytest.mark.slow)
            for name in ("bioassay", "robust_mean", "height_by_weight", "gaussian_process", "radon")
        ),
    ],
)
def test_the_reference_models(name, shared):
    truth = json.loads((shared / "reference" / "models.json").read_text())[name]
    posterior = tp.exact(runpy.run_path(str(shared / "reference" / "models.py"))[name](**truth["data"]))
    # The file's error for gaussian_process is too small: brute force puts rho's 0.1% quantile 8e-7 sd from its own.
    allowed = posterior.error_bound + 3 * truth["error"]
    assert (posterior.log_evidence or 0) == pytest.approx(truth["log_evidence"] or 0, abs=allowed)
    for label, own in truth["parameters"].items():
        found = [posterior[label].mean(), posterior[label].std(), *posterior[label].ppf(truth["probabilities"])]
        expected = [own["mean"], own["sd"], *own.get("quantiles", [])]
        assert found[: len(expected)] == pytest.approx(expected, abs=allowed * own["sd"], rel=0)
