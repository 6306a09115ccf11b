import itertools

import pytest
from support import tapwater_draws

import truepost as tp
from truepost.comparisons.draws.matching import find_draws
from truepost.comparisons.running.sequential import MAX_BATCH, Plan, judge_in_stages
from truepost.comparisons.statistics.reference import Reference
from truepost.testing import assert_posterior

POSTERIOR = tp.exact("tapwater")


def staged(shifts, **plan):
    """Each batch is shifted by the next of `shifts`, in posterior sd."""
    shifts, sizes = iter(shifts), []

    def source(draws, seed):
        sizes.append(draws)
        point = tapwater_draws(seed, 4, draws)
        return find_draws({**point, "mu": point["mu"] + 3.004 * next(shifts)}, POSTERIOR)

    return judge_in_stages(source, Reference(POSTERIOR), Plan(1000, 1, **plan)).record, sizes


def test_a_fluke_is_cleared_by_a_fresh_larger_sample():
    record, sizes = staged([0.095, 0])
    assert (record.verdict, record.stages, sizes) == ("pass", 2, [1000, 4000])
    assert record.resolution.shift > 0.08, "the first, smaller stage sets the resolution"


def test_a_real_fault_is_confirmed():
    record, _ = staged(itertools.repeat(0.095))
    assert (record.verdict, record.stages) == ("fail", 2)


def test_a_gross_fault_gets_no_second_chance():
    record, sizes = staged([1, 0])
    assert (record.verdict, sizes) == ("fail", [1000])


def test_sampling_goes_on_in_bounded_batches_until_the_resolution_is_met():
    record, sizes = staged(itertools.repeat(0), resolution=0.006)
    assert record.verdict == "pass"
    assert record.resolution.coarsest <= 0.006
    assert record.total_draws == 4 * sum(sizes) > MAX_BATCH
    assert 2 * 4 * max(sizes) <= MAX_BATCH
    assert record.efficiency.saved_draws < record.total_draws


@pytest.mark.parametrize("cap", [{"most_draws": 30_000}, {"seconds": 0}])
def test_the_cap_on_effort_ends_in_inconclusive(cap):
    record, _ = staged(itertools.repeat(0), resolution=0.001, **cap)
    assert record.verdict == "inconclusive"
    assert record.total_draws <= 30_000


def test_assert_posterior_takes_draws_or_a_function():
    assert assert_posterior(tapwater_draws(1), "tapwater").verdict == "pass"
    result = assert_posterior(lambda n, s: tapwater_draws(s, 2, n, 0.8), "tapwater", seed=1)
    assert result.resolution.coarsest <= 0.1


def test_assert_posterior_fails_with_the_table_and_the_seed():
    def wrong(draws, seed):
        return {name: 1.02 * x for name, x in tapwater_draws(seed, 4, draws).items()}

    with pytest.raises(AssertionError, match=r"(?s)sd too high.*Exact +Sampled +MCSE.*seed=7"):
        assert_posterior(wrong, "tapwater", seed=7)
    with pytest.raises(AssertionError, match="inconclusive"):
        assert_posterior(tapwater_draws(1, 1, 50), "tapwater")
    with pytest.raises(AssertionError, match="Too few draws"):
        assert_posterior(tapwater_draws(1), "tapwater", resolution=0.01)


def test_a_function_that_ignores_its_seed_earns_no_extra_resolution():
    with pytest.raises(AssertionError, match="same draws"):
        assert_posterior(lambda: tapwater_draws(1), "tapwater", resolution=0.05)


@pytest.mark.parametrize(
    "sample",
    [
        lambda seed, n: tapwater_draws(seed, 4, n),
        lambda n, seed=0: tapwater_draws(seed, 4, n),
        lambda n_draws=10, rng=None, chains=4: tapwater_draws(rng, chains, n_draws),
        lambda seed: tapwater_draws(seed),
    ],
)
def test_a_function_s_arguments_are_told_by_their_names(sample):
    assert assert_posterior(sample, "tapwater", resolution=0.05, seed=1).total_draws > 10_000


def test_a_misnamed_parameter_does_not_go_unchecked():
    mu, sigma = tapwater_draws(1).values()
    for draws in ({"mu": mu, "sd": sigma}, lambda: {"mu": mu, "sd": sigma}):
        with pytest.raises(tp.DataError, match="no draws of sigma, only mu, sd"):
            assert_posterior(draws, "tapwater")
    assert assert_posterior({"mu": mu}, "tapwater")


@pytest.mark.parametrize("seed", range(4))
def test_a_short_top_up_batch_discards_nothing(seed):
    sizes = []

    def source(draws, own_seed):
        sizes.append(64 * draws)
        return find_draws(tapwater_draws(own_seed, 64, draws), POSTERIOR)

    record = judge_in_stages(source, Reference(POSTERIOR), Plan(50, seed, 0.1)).record
    assert (record.verdict, record.total_draws) == ("pass", sum(sizes))
    assert len(sizes) > 1


def test_a_coarse_resolution_is_still_sampled_until_it_can_pass():
    result = assert_posterior(lambda n, s: tapwater_draws(s, 1, n, -0.95), "tapwater", resolution=0.9, seed=1)
    assert result.resolution.spread <= 1 / 3
