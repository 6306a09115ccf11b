"""The pieces of the test, each against theory or another implementation."""

import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy import stats
from support import autoregressive

from truepost.comparisons.draws.chains import Chains
from truepost.comparisons.statistics.autocorrelation import (
    autocorrelation_times,
    indicator_times,
    order_shows,
    times_between_runs,
)
from truepost.comparisons.statistics.far_tails import Visits
from truepost.comparisons.statistics.normal_scores import norm_scores
from truepost.comparisons.statistics.reference import BIN_PROBABILITIES, BIN_SCORES, EDGE_SCORES
from truepost.comparisons.statistics.significance import variance_deviation
from truepost.comparisons.statistics.windows import worst_window


@pytest.mark.parametrize("lengths", [[2000] * 4, [30_000], [9000, 100, 2500, 20], [300] * 64])
@pytest.mark.parametrize("correlation", [-0.5, 0, 0.8])
def test_tau_is_that_of_an_autoregression_and_as_noisy_as_stated(correlation, lengths):
    rng, chains = np.random.default_rng(1), Chains(np.array(lengths))
    series = np.hstack([autoregressive(rng, (100, length), correlation) for length in lengths])
    tau, df = autocorrelation_times(series, chains)
    ratios = tau * (1 - correlation) / (1 + correlation)
    # Geyer's estimate stops only at a negative sum, so it errs on the long side.
    assert 0.97 < ratios.mean() < 1.15
    # It is an estimate that is too short which causes false alarms.
    assert np.quantile(ratios, 0.05) > stats.chi2.ppf(0.01, df.mean()) / df.mean()


def test_tau_agrees_with_arviz():
    series = autoregressive(np.random.default_rng(1), (80, 1000), 0.6).reshape(20, 4, 1000)
    ours = autocorrelation_times(series.reshape(20, -1), Chains.of_shape(4, 1000))[0]
    assert np.median(ours * array_stats.ess(series, method="mean") / 4000) == pytest.approx(1, abs=0.05)


def test_tau_counts_a_faint_slow_component():
    rng = np.random.default_rng(1)
    series = np.sqrt(0.03) * autoregressive(rng, (400, 2000), 0.99) + np.sqrt(0.97) * rng.standard_normal((400, 2000))
    tau = autocorrelation_times(series.reshape(100, -1), Chains.of_shape(4, 2000))[0]
    assert np.median(tau) == pytest.approx(0.97 + 0.03 * 199, rel=0.25)


def test_tau_between_runs_is_the_design_effect():
    rng, sizes = np.random.default_rng(1), np.array([50, 200] * 20)
    series = np.sqrt(0.1) * np.repeat(rng.standard_normal((300, 40)), sizes, 1)
    series += np.sqrt(0.9) * rng.standard_normal(series.shape)
    expected = 0.9 + 0.1 * (sizes @ sizes) / sizes.sum()
    assert times_between_runs(series, Chains(sizes))[0].mean() == pytest.approx(expected, rel=0.06)


def test_the_median_s_indicator_has_sheppard_s_autocorrelation():
    rng, chains = np.random.default_rng(1), Chains.of_shape(4, 5000)
    times = [indicator_times((autoregressive(rng, (4, 5000), 0.8) > 0).ravel(), 2, chains, False) for _ in range(100)]
    assert np.mean(times) == pytest.approx(1 + 4 / np.pi * np.arcsin(0.8 ** np.arange(1, 200)).sum(), rel=0.07)


def test_order_shows_in_a_chain_and_not_in_its_permutation():
    rng = np.random.default_rng(1)
    for correlation in (-0.3, 0.2, 0.99):
        chain = autoregressive(rng, (2, 4000), correlation)
        assert order_shows(chain)
        assert not any(order_shows(rng.permuted(chain, axis=1)) for _ in range(50))


@pytest.mark.parametrize("dimension", [2, 7, 1000])
def test_the_norm_s_score_is_standardised(dimension):
    scores = norm_scores(stats.chi2(dimension).ppf((np.arange(200_000) + 0.5) / 200_000), dimension)
    assert (scores.mean(), scores.var()) == pytest.approx((0, 1), abs=1e-4)
    assert (scores**2).var() <= 2.001


def test_bin_scores_are_standardised_means_of_a_normal():
    means = stats.truncnorm(np.append(-np.inf, EDGE_SCORES), np.append(EDGE_SCORES, np.inf)).mean()
    np.testing.assert_allclose(BIN_SCORES, means / np.sqrt(means**2 @ BIN_PROBABILITIES), rtol=1e-9)


@pytest.mark.parametrize("size", [30, 1000])
@pytest.mark.parametrize("score", [-4.5, 4.5])
def test_a_variance_s_deviation_is_chi_squared_s_or_more_cautious(score, size):
    ratio = stats.chi2(size).ppf(stats.norm.cdf(score)) / size
    assert 0.75 < variance_deviation(np.array(ratio), np.array(size)) / score < 1.005


def test_far_visits_have_the_p_values_of_order_statistics():
    tails = np.array([1e-7, 3e-6, 1e-4])
    expected = stats.binom(5000, 2 * tails).sf([0, 1, 2])
    np.testing.assert_allclose(Visits("x", False, tails, tails, False).p_values(5000), expected, rtol=1e-3)


@pytest.mark.parametrize(
    ("shape", "correlation"), [((4, 500), 0), ((16, 200), 0.8), ((1, 2000), 0.5), ((100, 20), 0.3)]
)
def test_the_worst_window_s_p_value_is_valid(shape, correlation):
    rng, chains = np.random.default_rng(1), Chains.of_shape(*shape)
    samples = (autoregressive(rng, shape, correlation).ravel() for _ in range(200))
    assert sum(worst_window(np.searchsorted(EDGE_SCORES, z), z, chains).p_value < 0.05 for z in samples) <= 10
