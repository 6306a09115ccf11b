"""Thousands of short chains, superchains and ensembles."""

import numpy as np
import pytest
import xarray as xr
from arviz_stats.base import array_stats
from support import autoregressive, tapwater_draws

import truepost as tp
from truepost.comparisons.statistics.diagnostics import diagnostics


def check(draws, **options):
    return tp.check(draws, "tapwater", **options)


def shifted(draws, by):
    return draws | {"mu": draws["mu"] + 3.004 * by}


@pytest.mark.parametrize(("shape", "rho"), [((65_536, 1), 0), ((256, 16), 0), ((1024, 100), 0.97), ((32, 150), 0.7)])
def test_stationary_chains_pass_however_short_and_a_fault_of_the_stated_size_fails(shape, rho):
    result = check(draws := tapwater_draws(1, *shape, rho))
    assert result.verdict == "pass", result.reasons
    assert check(shifted(draws, 1.3 * result.resolution.shift)).verdict == "fail"


def test_the_error_is_that_of_the_chains_means():
    # The variance of the mean of n autoregressive values, by its definition.
    lags = np.abs(np.subtract.outer(*[np.arange(10)] * 2))
    found = check(tapwater_draws(2, 4000, 10, 0.9)).parameters["mu"].estimates["mean"].mcse
    assert found == pytest.approx(3.004 * np.sqrt((0.9**lags).mean() / 4000), rel=0.05)


def test_warm_up_left_in_many_short_chains_is_named():
    result = check(shifted(tapwater_draws(3, 2048, 16), 0.3 * (np.arange(16) < 2)))
    assert "first" in result.reasons[0]
    assert "warm-up" in result.reasons[0]


def test_short_chains_that_share_a_key_or_never_move_fail():
    draws = tapwater_draws(4, 512, 12)
    assert "identical" in check({name: np.tile(own[:128], (4, 1)) for name, own in draws.items()}).reasons[0]
    assert "never moves" in check(draws | {"mu": draws["mu"][:, :1].repeat(12, axis=1)}).reasons[0]


def superchains(seed, memory, length=4):
    """Exact draws, of which each 64 chains remember one start."""
    rng = np.random.default_rng(seed)
    starts = rng.standard_normal((16, 1, 2)).repeat(64, axis=0)
    return tp.exact("tapwater").from_scores(
        memory * starts + (1 - memory**2) ** 0.5 * rng.normal(size=(1024, length, 2))
    )


@pytest.mark.parametrize("length", [1, 4])
def test_nested_r_hat_tells_whether_starts_are_forgotten(length):
    assert check(superchains(5, 0, length), superchains=16).verdict == "pass"
    result = check(superchains(5, 0.5, length), superchains=np.arange(1024) // 64)
    assert (result.verdict, "nested R-hat" in result.reasons[0]) == ("inconclusive", True)
    assert check(shifted(superchains(5, 0, length), 0.3), superchains=16).verdict == "fail"


def test_nested_r_hat_is_arviz_s():
    draws, groups = superchains(6, 0.5, 8), np.arange(1024) // 64
    expected = array_stats.rhat_nested(draws["mu"], groups, method="identity")
    assert check(draws, superchains=groups).parameters["mu"].r_hat == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("given", [7, 1, 1024, [0, 1], True, "16"])
def test_superchains_that_do_not_fit_are_refused(given):
    with pytest.raises(tp.DataError, match="superchains"):
        check(superchains(1, 0), superchains=given)


def test_labelled_dimensions_are_trusted_and_plain_arrays_are_looked_at():
    draws = tapwater_draws(7, 1024, 64, 0.8)
    assert check(xr.Dataset({name: (("draw", "chain"), own.T) for name, own in draws.items()})).verdict == "pass"
    with pytest.raises(tp.DataError, match="transposed"):
        check({name: own.T for name, own in draws.items()})
    with pytest.raises(tp.DataError, match="transposed"):
        check({name: own.T for name, own in tapwater_draws(7, 4096, 4, 0.8).items()})
    remembering = xr.Dataset({name: (("chain", "draw"), own) for name, own in superchains(1, 0.9, 1).items()})
    assert check(remembering).chains == 1024


def test_walkers_that_are_shuffled_at_each_step_keep_their_true_error():
    draws, rng = tapwater_draws(8, 16, 4000, 0.9), np.random.default_rng(8)
    order = np.argsort(rng.random((16, 4000)), axis=0)
    result = check({name: np.take_along_axis(own, order, axis=0) for name, own in draws.items()})
    assert result.verdict == "pass"
    assert 0.9 < result.parameters["mu"].estimates["mean"].mcse / (3.004 * np.sqrt(19 / 64_000)) < 1.5


@pytest.mark.parametrize(("name", "verdict"), [("tapwater-2048x16", "pass"), ("tapwater-2048x16-cold", "fail")])
def test_numpyro_s_vectorised_draws(shared, name, verdict):
    assert check(tp.read_draws(shared / "draws/numpyro" / f"{name}.npz")).verdict == verdict


@pytest.mark.parametrize(("shape", "digits"), [((4, 500), 12), ((3, 333), 1), ((1, 200), 12), ((40, 9), 2)])
def test_the_diagnostics_are_arviz_s_own(shape, digits):
    x = autoregressive(np.random.default_rng(9), shape, 0.6).round(digits) ** 3
    expected = [float(array_stats.ess(x, method="bulk")), float(array_stats.ess(x, method="tail", prob=(0.05, 0.95)))]
    assert diagnostics(x) == pytest.approx((float(array_stats.rhat(x)) if len(x) > 1 else None, *expected), abs=1e-8)
