import numpy as np
import pytest
from scipy import stats

import truepost as tp
from truepost.comparisons.checks.sbc import check_ranks

CASE = tp.Case(tp.Binomial(6, 9), "p ~ Beta(2, 2)")


def beta_sampler(extra_successes=0, crash_at=None):
    def sample(model, *, draws, tune, chains, seed):
        successes = float(model.rvs_to_values[model.observed_RVs[0]].eval())
        if successes == crash_at:
            raise RuntimeError("planted crash")
        return {"p": np.random.default_rng(seed).beta(2 + successes + extra_successes, 11 - successes, (chains, draws))}

    return sample


def test_a_right_sampler_passes():
    tp.register_sampler("right", beta_sampler())
    found = tp.calibrate(CASE, 60, "right", seed=1).calibration
    assert (found.verdict, found.fits["pass"], len(found.ranks["p"].ranks)) == ("pass", 60, 60)


def test_a_wrong_sampler_fails_both_checks(tmp_path):
    tp.register_sampler("wrong", beta_sampler(extra_successes=5))
    found = tp.calibrate(CASE, 60, "wrong", seed=1, out=tmp_path).calibration
    assert (found.verdict, found.rank_verdict, found.fits["fail"]) == ("fail", "fail", 60)
    assert found.ranks["p"].finding == "the draws are too high"
    assert tp.load_run(tmp_path).calibration == found


def test_a_fit_that_crashes_is_counted_and_shown():
    tp.register_sampler("crashes", beta_sampler(crash_at=4))
    found = tp.calibrate(CASE, 40, "crashes", seed=1).calibration
    assert found.verdict == "error"
    assert found.fits["error"] + found.fits["pass"] == 40
    assert len(found.not_passed) == found.fits["error"] > 0
    assert "planted crash" in found.not_passed[found.worst_dataset][1]


def test_an_improper_prior_is_refused():
    with pytest.raises(tp.InputError, match="must be proper"):
        tp.calibrate("tapwater-reference")


def test_rank_tests_keep_their_level_and_see_a_wrong_spread():
    rng = np.random.default_rng(1)
    assert sum(check_ranks(list(rng.random(100)), 1).verdict == "fail" for _ in range(300)) <= 3
    assert check_ranks(list(stats.norm.cdf(1.6 * rng.standard_normal(100))), 1).finding == "the draws are too narrow"
    assert check_ranks([0.2, 0.5, 0.7], 1).verdict == "inconclusive"
