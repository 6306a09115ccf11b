"""A pm.Model wherever a case goes."""

import json
import shutil
from pathlib import Path

import numpy as np
import pymc as pm
import pytensor
import pytest
from pymc.logprob.transforms import LogTransform
from pytensor.scan.utils import until
from scipy import stats
from support import EXAMPLES, density_of

import truepost as tp
from truepost.testing import assert_posterior

COUNTS = [3, 5, 2]


def counts(observed=COUNTS):
    """The rate's posterior is Gamma(2 + Σy, 1 + n)."""
    with pm.Model() as model:
        rate = pm.Gamma("rate", 2, 1)
        pm.Deterministic("wait", 1 / rate)
        pm.Deterministic("wave", pm.math.sin(3 * rate))
        pm.Poisson("y", rate, observed=pm.Data("counts", observed))
    return model


def rates(seed=1):
    return stats.gamma(12, scale=1 / 4).rvs((4, 1000), random_state=seed)


def regression():
    """With a known sigma and flat priors, the coefficients are normal around least squares."""
    rng = np.random.default_rng(5)
    x, y = np.column_stack([np.ones(30), rng.normal(2, 1, 30)]), rng.normal(size=30)
    with pm.Model(coords={"term": ["level", "slope"]}) as model:
        beta = pm.Flat("beta", dims="term")
        pm.Normal("y", pm.Deterministic("fit", x @ beta), 1, observed=y)
    return model, x, stats.multivariate_normal(np.linalg.lstsq(x, y)[0], np.linalg.inv(x.T @ x))


def test_right_draws_pass_and_the_result_says_what_it_cannot_tell():
    result = assert_posterior({"rate": rates()}, counts())
    assert list(result.parameters) == ["rate", "wait"]
    assert any("the model that you meant" in note for note in result.notes)
    assert tp.check({"rate": 1.04 * rates()}, counts()).verdict == "fail"


@pytest.mark.parametrize("name", ["wait", "wave"])
def test_a_deterministic_must_follow_from_the_parameters(name):
    draws = {"rate": rates(), "wait": 1 / rates(), "wave": np.sin(3 * rates())}
    assert tp.check({key: values.astype("float32") for key, values in draws.items()}, counts()).verdict == "pass"
    result = tp.check(draws | {name: draws[name][::-1]}, counts())
    assert (result.verdict, result.reasons[0].split(" disagree")[0]) == ("fail", f"{name} and the parameters")


def test_deterministics_have_marginals_or_a_reason():
    posterior, truth = tp.exact(counts()), stats.invgamma(12, scale=4)
    wait = posterior["wait"]
    assert (wait.mean(), wait.std(), wait.cdf(0.3), wait.pdf(0.3)) == pytest.approx(
        (truth.mean(), truth.std(), truth.cdf(0.3), truth.pdf(0.3)), rel=1e-6
    )
    with pytest.raises(tp.InputError, match="monotone in one parameter"):
        posterior["wave"]
    model, x, truth = regression()
    assert tp.exact(model)["fit[7]"].std() == pytest.approx(np.sqrt(x[7] @ truth.cov @ x[7]), rel=1e-8)
    assert tp.exact(model)["beta[slope]"].mean() == pytest.approx(truth.mean[1], abs=1e-8)


def test_a_deterministic_with_a_step_or_a_notch_gets_no_marginal():
    with pm.Model() as model:
        a, s = pm.Normal("a"), pm.Gamma("s", 3, 1)
        pm.Deterministic("step", s + (s > 3))
        pm.Deterministic("notch", pm.math.switch(abs(a - 0.5) < 0.02, 10, a))
        pm.Deterministic("steep", pm.math.exp(0.6 * s))
    assert list(tp.exact(model).derived) == ["steep"]
    mean, sd = tp.exact(model)["steep"].moments_if_known()
    assert (mean, np.isfinite(sd)) == (pytest.approx(0.4**-3), False)


def test_an_indicator_must_follow_too_and_a_pole_does_no_harm():
    with pm.Model() as model:
        k = pm.Poisson("k", 4)
        pm.Deterministic("big", k > 4)
        pm.Deterministic("each", pm.Gamma("a", 5, 1) / k)
    rng = np.random.default_rng(0)
    a, (k, other) = rng.gamma(5, 1, (4, 500)), rng.poisson(4, (2, 4, 500))
    with np.errstate(divide="ignore"):
        right = {"a": a, "k": k, "big": k > 4, "each": a / k}
    assert tp.check(right, model).verdict == "pass"
    assert tp.check(right | {"big": other > 4}, model).verdict == "fail"
    assert tp.check(right | {"each": a / (k + 1)}, model).verdict == "fail"
    with pytest.raises(tp.DataError, match="shape"):
        tp.check(right | {"each": np.ones((4, 500, 3))}, model)


@pytest.mark.slow
def test_a_branch_is_solved_and_a_loop_of_no_fixed_length_is_refused():
    with pm.Model() as model:
        a = pm.Normal("a")
        pm.Normal("y", pytensor.ifelse(a > 0, a, 2 * a), 1, observed=0.0)
    # Each side is half a normal, with the precision 2 or 5.
    assert tp.exact(model)["a"].sf(0) == pytest.approx(1 / (1 + 0.4**0.5), abs=1e-7)
    with pm.Model() as model:
        halves = pytensor.scan(
            lambda x: (x / 2, until(x < 1)), outputs_info=pm.Uniform("a", 1, 9), n_steps=9, return_updates=False
        )
        pm.Normal("y", halves[-1], 1, observed=0.0)
    with pytest.raises(tp.ReachError, match="until"):
        tp.exact(model)


def test_right_marginals_with_the_wrong_dependence_fail():
    model, _, truth = regression()
    beta = truth.rvs((4, 1000), random_state=1)
    assert tp.check({"beta": beta}, model).verdict == "pass"
    assert tp.check({"beta": np.random.default_rng(1).permuted(beta, axis=1)}, model).verdict == "fail"


def test_new_data_give_a_new_posterior_and_leave_the_old_one():
    before = tp.exact(model := counts())
    assert tp.exact(model) is before
    pm.set_data({"counts": [0, 0, 1]}, model)
    assert tp.exact(model)["rate"].mean() == pytest.approx(3 / 4, rel=1e-7)
    assert before.logpdf({"rate": np.array(2.5)}) == pytest.approx(stats.gamma(12, scale=1 / 4).logpdf(2.5))


def test_runs_pair_by_the_model_and_its_data():
    first, again, other = (tp.check({"rate": rates()}, counts(y)).fingerprint for y in (COUNTS, COUNTS, [3, 5, 3]))
    assert first == again != other


def test_a_missing_jacobian_in_pymc_is_caught(monkeypatch):
    assert density_of(tp.Case(counts())).agrees
    monkeypatch.setattr(LogTransform, "log_jac_det", lambda self, value, *inputs: 0 * value)
    assert density_of(tp.Case(counts())).agrees is False


def test_a_transform_that_misses_part_of_the_support_does_not_move_the_exact_side(monkeypatch):
    monkeypatch.setattr(LogTransform, "backward", lambda self, value, *inputs: pm.math.exp(value) + 0.3)
    with pm.Model() as model:
        pm.Exponential("x", 1)
    assert tp.exact(model)["x"].mean() == pytest.approx(1)
    assert density_of(tp.Case(model)).agrees is False


@pytest.mark.parametrize(
    "prior",
    [
        lambda: pm.Censored("x", pm.Normal.dist(), lower=0),
        lambda: pm.CustomDist("x", logp=lambda x: -(x**2), random=lambda rng, size: rng.normal(size=size).clip(-1)),
    ],
)
def test_a_parameter_with_a_point_mass_is_refused(prior):
    with pm.Model() as model:
        prior()
    with pytest.raises(tp.ReachError, match="point mass"):
        tp.exact(model)


def test_a_wall_in_a_large_block_is_not_integrated_over():
    with pm.Model() as model:
        pm.Potential("wall", pm.math.switch(pm.Normal("x", shape=8).sum() < 11, 0, -np.inf))
    with pytest.raises(tp.ReachError):
        tp.exact(model)


def test_an_integer_s_rare_far_mode_is_enumerated():
    with pm.Model() as model:
        pm.Mixture("n", [1 - 1e-6, 1e-6], pm.Poisson.dist([3, 500]))
    assert tp.exact(model)["n"].mean() == pytest.approx(3 + 497e-6, rel=1e-10)


def test_a_far_mode_that_no_trial_point_meets_still_rules_out_a_block():
    with pm.Model() as model:
        x = pm.Flat("x", shape=6)
        pm.Potential("two", pm.math.logaddexp(*(pm.logp(pm.Normal.dist(*own), x).sum() for own in ((0, 1), (20, 0.1)))))
    with pytest.raises(tp.ReachError):
        tp.exact(model)


def test_one_entry_of_a_vector_may_be_the_scale_of_the_others():
    with pm.Model() as model:
        x = pm.Normal("x", shape=6)
        pm.Normal("y", x[1:], pm.math.exp(x[0]), observed=np.zeros(5))
    assert tp.exact(model).method.startswith("quadrature over x[0];")


@pytest.mark.parametrize(("mean", "step"), [(lambda: 0, 3.0), (lambda: pm.Flat("mu"), 0.3)])
def test_a_plateau_that_only_rounding_ends_is_improper(mean, step):
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("t", mean(), pm.math.exp(pm.Flat("log_tau")), shape=8), observed=np.arange(8) * step)
    with pytest.raises(tp.ImproperPosteriorError, match="log_tau goes to -inf"):
        tp.exact(model)


def test_any_text_may_name_a_variable():
    with pm.Model() as model:
        pm.Normal("1|group", pm.Normal("int8", 2))
    assert tp.exact(model)["1|group"].mean() == pytest.approx(2)


def test_a_model_takes_no_prior():
    with pytest.raises(tp.PriorError, match="has its priors in it"):
        tp.Case(counts(), "Reference")


def test_a_model_s_file_may_import_a_module_beside_it(cli):
    Path("folder").mkdir()
    Path("folder/numbers_beside.py").write_text("MEAN = 7")
    Path("folder/m.py").write_text(
        "import pymc as pm, numbers_beside\nwith pm.Model() as model: pm.Normal('x', numbers_beside.MEAN)"
    )
    assert json.loads(cli("exact", "--model", "folder/m.py", "--json").stdout)["parameters"]["x"][
        "mean"
    ] == pytest.approx(7)


def test_the_command_line_and_studies(cli):
    Path("models").mkdir()
    shutil.copy(EXAMPLES / "dose_response.py", "models")
    Path("models/study.toml").write_text('[[case]]\nmodel = "dose_response.py"\nname = "doses"\n')
    answer = json.loads(cli("exact", "models/study.toml", "--json").stdout)
    assert (answer["case"], list(answer["parameters"])) == ("doses", ["intercept", "slope", "odds_ratio"])
    np.savez("draws.npz", intercept=rates(), slope=rates(2))
    assert cli("check", "draws.npz", "--model", "models/dose_response.py").returncode == 1
    assert "slope ~ HalfNormal" in Path("truepost-out/report.html").read_text(encoding="utf-8")
    done = cli("exact", "--model", "models/dose_response.py", "--prior", "Reference")
    assert (done.returncode, "don't apply" in done.stderr) == (2, True)
