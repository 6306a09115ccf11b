"""Verdicts on integers, simplexes and covariance matrices."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from domains import CASES, Dirichlet, Outside, Pairs, Wishart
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


def case_of(posterior):
    class Given(Outside):
        family, likelihood = "given", "none"

        def exact(self, prior):
            return posterior

    return tp.Case(Given(), "Reference")


@pytest.mark.parametrize("marginal", [stats.vonmises(2), stats.vonmises_line(2)], ids=["unbounded", "one turn"])
def test_an_angle_may_come_in_any_turn(marginal):
    posterior = tp.OneParameter("angle", marginal)
    posterior.parameters = (tp.Parameter("angle", domain="circular"),)
    angles, case = np.random.default_rng(3).vonmises(0, 2, SHAPE), case_of(posterior)
    assert tp.check({"angle": angles % (2 * np.pi)}, case).verdict == "pass"
    assert tp.check({"angle": (angles + 0.2) % (2 * np.pi)}, case).verdict == "fail"
    for kappa in (2, 2.2):
        with pm.Model() as model:
            pm.VonMises("angle", 0, kappa)
        assert (density_of(case, model).agrees is False) == (kappa != 2)


def test_a_rare_value_too_scarce_to_count_earns_no_pass():
    rng, case = np.random.default_rng(4), case_of(tp.OneParameter("k", stats.bernoulli(0.01)))
    assert "pass" not in {tp.check({"k": rng.binomial(1, 0.02, SHAPE)}, case).verdict for _ in range(10)}
    assert tp.check({"k": rng.binomial(1, 0.01, (4, 100_000))}, case).verdict == "pass"


def test_long_stays_at_a_rare_value_are_no_fault():
    rng, case = np.random.default_rng(5), case_of(tp.OneParameter("k", stats.bernoulli(0.02)))
    for _ in range(20):
        # A fresh draw on one step in ten keeps the distribution.
        renewed = np.maximum.accumulate((rng.random((4, 2000)) < 0.1) * np.arange(2000), axis=1)
        assert tp.check({"k": np.take_along_axis(rng.binomial(1, 0.02, (4, 2000)), renewed, 1)}, case).verdict != "fail"


def test_integers_that_are_never_odd_fail():
    rng, case = np.random.default_rng(6), case_of(tp.OneParameter("k", stats.poisson(1000)))
    counts = rng.poisson(1000, SHAPE)
    result = tp.check({"k": counts + counts % 2 * rng.choice([-1, 1], SHAPE)}, case)
    assert (result.verdict, "multiples of 2" in result.reasons[0]) == ("fail", True)
    large = rng.poisson(1e9, SHAPE).astype("f4")
    assert tp.check({"k": large}, case_of(tp.OneParameter("k", stats.poisson(1e9)))).verdict == "pass"


@pytest.mark.parametrize("alpha", [[0.2] * 4, [0.1] * 4, [0.02, 5, 0.02, 0.02]], ids=str)
@pytest.mark.parametrize("digits", [6, 17])
def test_draws_within_rounding_of_a_simplex_s_face_do_not_fail(alpha, digits):
    rng, case = np.random.default_rng(7), case_of(Dirichlet(np.array(alpha)))
    for _ in range(3):
        shares = np.char.mod(f"%.{digits}g", rng.dirichlet(alpha, SHAPE)).astype(float)
        assert (result := tp.check({"p": shares}, case)).verdict != "fail", result
    assert tp.check({"p": rng.dirichlet(3 * np.array(alpha), SHAPE)}, case).verdict != "pass"


def test_only_positive_definite_matrices_reach_the_transform():
    class Strict(Wishart):
        def to_scores(self, point):
            np.linalg.cholesky(point["W"])
            return super().to_scores(point)

    matrices, case = draws_of("pairs")["W"], case_of(Strict(10, Pairs.scale))
    assert tp.check({"W": matrices.round(1)}, case).verdict != "fail"
    matrices[0, 500] = [[1, 2], [2, 1]]
    assert "negative eigenvalue" in tp.check({"W": matrices}, case).reasons[0]
