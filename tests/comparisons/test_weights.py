"""Importance weights, particles and nested samples."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats
from support import autoregressive, tapwater_draws

import truepost as tp

CASE = tp.Case(tp.Summary(4, 0, 1), "mu ~ Flat; sigma = 2")
"""A standard normal."""


def proposed(seed, proposal=stats.norm(0.5, 2), shape=(4, 1000), target=stats.norm):  # noqa: B008
    x = proposal.rvs(shape, random_state=seed)
    return {"mu": x}, target.logpdf(x) - proposal.logpdf(x) + 700


def test_right_weights_pass_and_wrong_or_absent_ones_fail():
    draws, logs = proposed(1)
    result = tp.check(draws, CASE, log_weights=logs)
    assert (result.verdict, result.pareto_k < 0) == ("pass", True)
    assert tp.check(draws, CASE).verdict == "fail"
    for wrong in stats.norm(1.3 * result.resolution.shift), stats.norm(0, 1 - 1.3 * result.resolution.spread):
        assert tp.check(draws, CASE, log_weights=proposed(1, target=wrong)[1]).verdict == "fail"


def test_the_error_is_the_self_normalised_one():
    proposal, (draws, logs) = stats.norm(1, 1.5), proposed(2, stats.norm(1, 1.5), (1, 40_000))
    variance = stats.norm.expect(lambda x: x * x * stats.norm.pdf(x) / proposal.pdf(x), lb=-15, ub=15)
    mean = tp.check(draws, CASE, log_weights=logs).parameters["mu"].estimates["mean"]
    assert mean.sampled == pytest.approx(np.average(draws["mu"], weights=np.exp(logs - 700)))
    assert mean.mcse == pytest.approx(np.sqrt(variance / 40_000), rel=0.08)


@pytest.mark.parametrize("seed", range(6))
def test_a_proposal_that_is_too_narrow_is_inconclusive(seed):
    draws, logs = proposed(seed, stats.norm(0, 0.3))
    assert tp.check(draws, CASE, log_weights=logs).verdict == "inconclusive"


def test_every_way_to_give_weights_gives_one_result(tmp_path, cli):
    (draws, logs), dims = proposed(3), ("chain", "draw")
    expected, dataset = tp.check(draws, CASE, log_weights=logs), xr.Dataset({"mu": (dims, draws["mu"])})
    table = dataset.assign(odd=(dims, logs)).to_dataframe().reset_index().sample(frac=1, random_state=1)
    results = [
        tp.check(dataset, CASE, log_weights=xr.DataArray(logs.T, dims=dims[::-1])),
        tp.check(table.drop(columns="odd"), CASE, log_weights=table["odd"].to_numpy()),
        tp.check(table, CASE, log_weights="odd"),
        tp.check(table.assign(odd=np.exp(table["odd"] - 700)), CASE, weights="odd"),
        tp.check(table.rename(columns={"odd": ".log_weight"}), CASE),
        tp.check(expected.draws, CASE),
    ]
    table.to_csv("draws.csv", index=False)
    problem = "--summary", "n=4,mean=0,sd=1", "--prior", "mu ~ Flat; sigma = 2"
    assert cli("check", "draws.csv", *problem, "--log-weights", "odd").returncode == 0
    for result in *results, tp.load_run("truepost-out")[0]:
        pd.testing.assert_frame_equal(result.to_pandas(), expected.to_pandas())


def test_draws_of_no_weight_may_lie_outside_the_support():
    p = np.random.default_rng(4).normal(0.6, 0.3, (2, 3000))
    logs = stats.beta.logpdf(p, 8, 5) - stats.norm.logpdf(p, 0.6, 0.3)
    assert tp.check({"p": p}, "binomial", log_weights=logs).verdict == "pass"


def test_multiplicities_are_the_chain_that_they_stand_for():
    draws, counts = tapwater_draws(5, 1, 5000, 0.5), np.random.default_rng(5).geometric(0.3, (1, 5000))
    short = tp.check(draws | {"multiplicity": counts}, "tapwater")
    long = tp.check({name: own.repeat(counts[0], axis=1) for name, own in draws.items()}, "tapwater")
    assert short.verdict == long.verdict == "pass"
    one, other = (own.parameters["mu"].estimates["mean"] for own in (short, long))
    assert (one.sampled, one.mcse) == (pytest.approx(other.sampled), pytest.approx(other.mcse, rel=0.2))


@pytest.mark.parametrize(
    ("more", "options", "words"),
    [
        ({}, {"log_weights": np.zeros((1000, 4))}, "shape"),
        ({}, {"log_weights": np.full((4, 1000), np.nan)}, "NaN"),
        ({}, {"log_weights": np.full((4, 1000), -np.inf)}, "are 0"),
        ({"weight": np.zeros((4, 1000))}, {}, "are 0"),
        ({}, {"log_weights": proposed(1)[1] - [[0], [0], [900], [0]]}, "chain 3 has next to no weight"),
        ({}, {"log_weights": "lw"}, "lw"),
        ({"weight": -proposed(1)[1]}, {}, "logarithms"),
        ({"weight": proposed(1)[1], "logwt": proposed(2)[1]}, {}, "two sets"),
    ],
)
def test_weights_that_can_t_be_used_are_refused(more, options, words):
    with pytest.raises(tp.DataError, match=words):
        tp.check(proposed(1)[0] | more, CASE, **options)


def test_one_run_of_particles_is_not_enough():
    result = tp.check(tapwater_draws(6, 1, 4000), "tapwater", independent_runs=True)
    assert (result.verdict, "one run" in result.reasons[0]) == ("inconclusive", True)


@pytest.mark.slow
def test_dynesty_s_output_needs_several_runs_and_then_shows_a_wrong_likelihood():
    import dynesty

    def runs(sd, count):
        found = []
        for seed in range(count):
            sampler = dynesty.NestedSampler(
                lambda x: -((x[0] / sd) ** 2) / 2, lambda u: 40 * u - 20, 1, 300, rstate=np.random.default_rng(seed)
            )
            sampler.run_nested(print_progress=False)
            found.append(sampler.results)
        return {"mu": [own.samples[:, 0] for own in found], "logwt": [own.logwt for own in found]}

    right = runs(1, 20)
    assert tp.check(right, CASE).verdict == "pass"
    assert "one run" in tp.check({name: own[0] for name, own in right.items()}, CASE).reasons[0]
    assert tp.check(runs(1.15, 20), CASE).verdict == "fail"


def test_sorted_runs_are_no_copies_but_equal_ones_are():
    runs = np.sort(np.random.default_rng(7).normal(size=(20, 3000)))
    assert tp.check({"mu": runs}, CASE, independent_runs=True).verdict == "pass"
    assert "identical" in tp.check({"mu": runs[[0, *range(20)]]}, CASE, independent_runs=True).reasons[0]


def test_slow_weighted_chains_are_not_taken_for_nested_samples():
    x = 1.4 * autoregressive(np.random.default_rng(8), (512, 400), 0.9995)
    logs = x**2 / 2 * (1 / 1.4**2 - 1)
    assert tp.check({"mu": x}, CASE, log_weights=logs).verdict == "pass"
    assert tp.check({"mu": x / 1.4}, CASE, log_weights=-((x / 1.4) ** 2) / 2).verdict == "fail"


def test_many_small_runs_neither_fail_for_their_bias_nor_pass_without_their_weights():
    for shape in (2000, 10), (4000, 1):
        draws, logs = proposed(
            9, stats.norm(0, 3 if shape[1] > 1 else 1), shape, stats.norm(0, 1 if shape[1] > 1 else 0.5)
        )
        assert tp.check(draws, CASE, log_weights=logs, independent_runs=True).verdict == "inconclusive"


def test_draws_of_no_weight_still_cost_their_gradients():
    x = np.random.default_rng(10).normal(size=(2, 4000))
    logs = np.where(np.random.default_rng(11).random(x.shape) < 0.1, 0, -np.inf)
    assert tp.check({"mu": x}, CASE, log_weights=logs, gradients=10).efficiency.gradients == pytest.approx(80_000)
