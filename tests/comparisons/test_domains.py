"""Verdicts on integers, simplexes and covariance matrices."""

import numpy as np
import pandas as pd
import pytest
from domains import CASES, Outside
from scipy import stats
from support import density_of

import truepost as tp

SHAPE = (4, 1000)
each_case = pytest.mark.parametrize("case", CASES.values(), ids=CASES)


def draws_of(name, seed=0):
    return CASES[name].data.draws(np.random.default_rng(seed), SHAPE)


def failure(draws, name):
    result = tp.check(draws, CASES[name])
    assert result.verdict == "fail"
    return " ".join(result.reasons)


@each_case
def test_right_draws_pass_and_wrong_ones_fail(case):
    rng = np.random.default_rng(1)
    for error, verdict in ((0, "pass"), (0.2, "fail"), (-0.2, "fail")):
        assert [tp.check(case.data.draws(rng, SHAPE, error), case).verdict for _ in range(5)] == [verdict] * 5


@each_case
def test_a_model_with_another_prior_is_blamed(case):
    assert density_of(case, case.data.model(None, rate=10)).agrees is False


@pytest.mark.parametrize("name", [pytest.param(name, marks=[pytest.mark.slow] * (name != "switch")) for name in CASES])
def test_pymc_s_own_fit_passes_and_is_reported(name, tmp_path):
    result = tp.validate(CASES[name], seed=1, draws=3000, resolution=0.15)
    assert (result.verdict, result.density.agrees) == ("pass", True)
    result.save(tmp_path)
    assert tp.load_run(tmp_path)[0].draws.posterior.equals(result.draws.posterior)


def test_an_integer_must_be_one_and_have_probability():
    counts = draws_of("population")["N"].astype(float)
    assert "value 7.5" in failure({"N": np.where(counts == 7, 7.5, counts)}, "population")
    assert "outside its support" in failure({"N": np.where(counts == 5, 4, counts)}, "population")


def test_right_marginals_do_not_make_up_for_a_wrong_dependence():
    rng, draws = np.random.default_rng(2), draws_of("switch")
    failure({**draws, "z": rng.permuted(draws["z"], axis=1)}, "switch")
    assert "sum of 1" in failure({"p": rng.permuted(draws_of("votes")["p"], axis=1)}, "votes")
    matrices = draws_of("pairs")["W"]
    matrices[..., 0, 1] = matrices[..., 1, 0] = rng.permuted(matrices[..., 1, 0], axis=1)
    assert "negative eigenvalue" in failure({"W": matrices}, "pairs")


def test_the_triangle_that_is_not_scored_is_still_checked():
    matrices = draws_of("pairs")["W"]
    matrices[..., 0, 1] *= 1.05
    assert "W[0, 1] does not fit" in failure({"W": matrices}, "pairs")


@pytest.mark.parametrize(("name", "parameter"), [("votes", "p"), ("pairs", "W")])
def test_stan_s_columns_at_six_digits_pass(name, parameter):
    values = draws_of(name)[parameter]
    columns = {
        ".".join([parameter, *(str(at + 1) for at in index)]): [float(f"{x:.6g}") for x in values[:, :, *index].flat]
        for index in np.ndindex(values.shape[2:])
    }
    table = pd.DataFrame({"chain": np.repeat(range(SHAPE[0]), SHAPE[1]), **columns})
    assert tp.check(table, CASES[name]).verdict == "pass"


def test_an_angle_may_come_in_any_turn():
    class Bearing(Outside):
        family, likelihood = "bearing", "y ~ VonMises(angle, 2)"

        def exact(self, prior):
            posterior = tp.OneParameter("angle", stats.vonmises_line(2))
            posterior.parameters = (tp.Parameter("angle", domain="circular"),)
            return posterior

    rng, case = np.random.default_rng(3), tp.Case(Bearing(), "Reference")
    angles = rng.vonmises(0, 2, SHAPE)
    assert tp.check({"angle": angles % (2 * np.pi)}, case).verdict == "pass"
    assert tp.check({"angle": (angles + 0.2) % (2 * np.pi)}, case).verdict == "fail"
