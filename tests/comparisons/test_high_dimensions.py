"""Faults among many parameters, what is said of them, and what draws cost."""

import numpy as np
import pytest
from support import autoregressive, tapwater_draws

import truepost as tp
from truepost.testing import assert_posterior

CASE = tp.load_case("gaussian-100", dimension=40)
EXACT = tp.exact(CASE)


def scores(seed, shape=(4, 1000)):
    return np.random.default_rng(seed).standard_normal((*shape, 40))


@pytest.mark.slow
def test_a_thousand_spreads_half_a_percent_too_narrow():
    x = tp.exact("gaussian-1000").sample((4, 1000), seed=1)["x"]
    assert tp.check({"x": x}, "gaussian-1000").verdict == "pass"
    assert tp.check({"x": 0.995 * x}, "gaussian-1000").reasons[0].startswith("Every spread is about 0.")


def test_what_all_findings_share_comes_first():
    result = tp.check(EXACT.from_scores(0.96 * scores(1)), CASE)
    assert result.reasons[0].startswith("Every spread is about")
    assert float(result.reasons[0].split()[4].rstrip("%")) == pytest.approx(4, abs=0.7)
    # Half the mean square of 40 scores falls by 20·(1 − 0.96²) = 1.57.
    assert result.reasons[-1].startswith("The log density of the draws is too high, by 1.")


def test_one_wrong_spread_is_not_said_of_all():
    x = EXACT.from_scores(scores(2))["x"] * np.append(1.15, np.ones(39))
    assert not any("Every" in reason for reason in tp.check({"x": x}, CASE).reasons)


@pytest.mark.parametrize(("column", "name"), [(-1, "widest"), (0, "narrowest")])
def test_an_error_along_one_direction_is_found_and_named(column, name):
    x, axis = EXACT.from_scores(scores(3))["x"], CASE.data.axes[:, column]
    result = tp.check({"x": x - 0.1 * (x @ axis)[..., None] * axis}, CASE)
    assert f"along the {name} direction" in result.reasons[0]
    assert "too narrow" in result.reasons[0]


def test_any_one_pair_is_tested_and_batches_with_different_pairs_pool():
    z = scores(4)
    z[..., 31] = 0.15 * z[..., 7] + (1 - 0.15**2) ** 0.5 * z[..., 31]
    assert "x[7] and x[31]" in tp.check(EXACT.from_scores(z), CASE).reasons[0]
    result = assert_posterior(lambda draws, seed: EXACT.from_scores(scores(seed, (1, draws))), CASE, seed=1)
    assert result.total_draws > 2000


def test_advice_leaves_the_model_out_where_the_density_was_ours():
    target, draws = tp.target("tapwater-known-sigma"), tapwater_draws(5)
    points = target.start + np.random.default_rng(5).standard_normal((4, 1000, 1)) * 9
    funnel = tp.exact("funnel").from_scores(
        np.abs(scores(5)[..., :10]) * np.sign(scores(6)[..., :10] + np.eye(10)[0] * 9)
    )
    for result in tp.check(target.to_parameters(points), target.case), tp.check(funnel, "funnel"):
        assert result.verdict == "fail"
        assert not any(word in result.advice for word in ("prior", "reparameterise", "model"))
    assert "prior" in tp.check(draws | {"mu": draws["mu"] + 1}, "tapwater").advice


def test_gradients_to_low_error_follow_the_published_definition():
    case = tp.load_case("gaussian-1000", dimension=3, condition=1)
    x = autoregressive(np.random.default_rng(7), (9, 8000, 3), 0.7)
    errors = np.median((((x**2).cumsum(axis=1) / np.arange(1, 8001)[:, None] - 1) ** 2 / 2).max(axis=2), axis=0)
    steps = np.random.default_rng(7).integers(1, 10, (9, 8000))
    for found in (
        tp.check({"x": x, "n_steps": steps}, case).efficiency,
        tp.check({"x": x}, case, gradients=steps).efficiency,
    ):
        assert found.gradients == steps.sum()
        np.testing.assert_allclose(found.errors, errors[np.array(found.lengths) - 1], rtol=1e-2)
        assert found.gradients_to_low_error == pytest.approx(5 * (np.flatnonzero(errors >= 0.01)[-1] + 2), rel=0.15)
        # The means have a τ of 5.7 and the squares of 2.9.
        assert 0.5 < found.real_ess_per_gradient * 5 * 4.3 < 2
    with pytest.raises(tp.DataError, match="gradients"):
        tp.check({"x": x}, case, gradients=-1)


@pytest.mark.parametrize(("factor", "words"), [(0, "100% too narrow"), (1.6, "too wide")])
def test_an_error_along_a_direction_that_nothing_singles_out(factor, words):
    case, z = (
        tp.load_case("gaussian-1000", dimension=100, condition=1),
        np.random.default_rng(8).normal(size=(4, 1000, 100)),
    )
    reason = tp.check({"x": z + (factor - 1) * z.mean(axis=-1, keepdims=True)}, case).reasons[0]
    assert "along one direction" in reason
    assert words in reason
