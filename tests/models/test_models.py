import os
import subprocess
import sys

import numpy as np
import nutpie
import pymc as pm
import pytest
from scipy import optimize, stats
from support import ROOT, TAPWATER_PRIOR, density_of

import truepost as tp
from truepost.models.build import prepare
from truepost.models.samplers.registry import SAMPLERS
from truepost.models.samplers.request import Request

NOISE = np.random.default_rng(1).standard_normal(5000)


def observed(case):
    return [variable.name for variable in tp.pymc_model(case).observed_RVs]


def test_rows_are_observed_until_summaries_pay():
    assert observed(tp.Case(NOISE[:352], "Reference")) == ["y"]
    assert observed(tp.Case(NOISE, "Reference")) == observed("heights") == ["ybar", "s2"]


def test_the_plain_model_works_with_pymc_s_own_functions():
    model = tp.pymc_model("heights")
    prior = pm.sample_prior_predictive(2000, model=model, random_seed=1).prior
    assert stats.kstest(prior["mu"].values.ravel(), stats.norm(178, 20).cdf).pvalue > 1e-4
    assert stats.kstest(prior["sigma"].values.ravel(), stats.uniform(0, 50).cdf).pvalue > 1e-4
    assert isinstance(pm.do(model, {"sigma": 7.0}), pm.Model)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("data", "prior"),
    [
        (1e9 + NOISE[:30], "mu ~ Normal(1e9, 10); sigma ~ Uniform(0, 50)"),
        (1e-9 * NOISE[:40], "mu ~ Normal(0, 1e-8); sigma ~ Uniform(0, 5e-8)"),
        (1e9 + NOISE[:30], "NormalGamma(m0=1e9, n0=1, s2_0=1, v0=3)"),
        (1e-9 * NOISE[:50], "NormalGamma(m0=0, n0=1, s2_0=1e-18, v0=3)"),
    ],
)
def test_sampling_works_in_any_units(data, prior):
    result = tp.validate(tp.Case(data, prior), seed=1, resolution=0.05, draws=5000)
    assert (result.verdict, result.density.agrees, result.divergences) == ("pass", True, 0)


def test_new_data_reuse_the_compiled_model_and_do_not_leak_into_each_other():
    first, second = tp.Case(NOISE[:20], TAPWATER_PRIOR), tp.Case(50 + 9 * NOISE[20:70], TAPWATER_PRIOR)
    with prepare(first) as lent, prepare(second) as other:
        assert lent is not other
        assert lent.log_density(np.zeros((1, 2))) != other.log_density(np.zeros((1, 2)))
    with prepare(second) as again:
        assert again in (lent, other)
    results = [tp.validate(case, "nutpie", seed=1, draws=1000) for case in (first, second, first)]
    assert [result.verdict for result in results] == ["pass"] * 3
    np.testing.assert_array_equal(results[0].draws.posterior["mu"], results[2].draws.posterior["mu"])


def test_nutpie_compiles_once_and_starts_where_the_new_data_are(monkeypatch):
    tp.validate(tp.Case(NOISE[:20], TAPWATER_PRIOR), "nutpie", seed=1, draws=100)
    monkeypatch.delattr(nutpie, "compile_pymc_model")
    with prepare(tp.Case(1e12 * NOISE[:300], TAPWATER_PRIOR)) as far:
        # After one step of tuning, the chains are still about where they began.
        first = SAMPLERS["nutpie"].run(far, Request(draws=1, tune=1, chains=4, seed=1)).posterior["sigma"]
    assert (abs(np.log10(first) - 12) < 1).all()


def test_nutpie_refuses_to_run_without_tuning():
    with pytest.raises(tp.InputError, match="without tuning"):
        tp.validate("poisson-rate", "nutpie", tune=0)


def test_the_default_is_the_plain_call_in_every_batch(monkeypatch):
    calls, sample = [], pm.sample

    def watched(**options):
        calls.append(options)
        return sample(**options)

    monkeypatch.setattr(pm, "sample", watched)
    result = tp.validate("poisson-rate", seed=1, draws=1000, resolution=0.1)
    assert (result.verdict, result.sampler, result.sampler_picked) == ("pass", "pm.sample", "nutpie")
    assert "pm.sample (nutpie)" in repr(result)
    assert len(calls) > 1
    assert all(call.keys() == {"draws", "chains", "cores", "random_seed", "model", "progressbar"} for call in calls)
    tp.validate("poisson-rate", draws=100, tune=0, target_accept=0.7)
    assert (calls[-1]["tune"], calls[-1]["target_accept"]) == (0, 0.7)


@pytest.mark.parametrize("sampler", ["pm.sample", "nutpie"])
def test_a_bug_in_nutpie_s_compiler_fails(monkeypatch, sampler):
    compile_model = nutpie.compile_pymc_model

    def without_jacobians(model, **options):
        monkeypatch.setattr(model, "logp", lambda: pm.Model.logp(model, jacobian=False))
        return compile_model(model, **options)

    monkeypatch.setattr(nutpie, "compile_pymc_model", without_jacobians)
    result = tp.validate("poisson-rate", sampler, seed=1, draws=3000, model=tp.pymc_model("poisson-rate"))
    assert (result.verdict, result.density.agrees) == ("fail", True)


@pytest.mark.slow
def test_single_precision_gives_a_verdict_and_no_false_accusation():
    code = """
import truepost as tp
from support import density_of
result = tp.validate("tapwater", seed=1, draws=1000)
print(result.verdict, result.density.agrees, len(result.plot_data.predictives))
print(*(density_of(case).agrees for case in tp.load_suite("quick")))
shifted = tp.Case(tp.load_case("tapwater").data, "NormalGamma(m0=36, n0=25, s2_0=156.25, v0=24)")
print(density_of(shifted, posterior=tp.exact("tapwater")).agrees)
"""
    flags = {
        "PYTENSOR_FLAGS": os.environ.get("PYTENSOR_FLAGS", "") + ",floatX=float32",
        "PYTHONPATH": str(ROOT / "tests"),
    }
    done = subprocess.run([sys.executable, "-c", code], env=os.environ | flags, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    fitted, suite, wrong = done.stdout.splitlines()
    assert (fitted, wrong) == ("pass True 2", "False")
    assert "False" not in suite


@pytest.mark.parametrize(
    "case",
    [
        tp.Case([3.0, 3.0, 3.0], "mu ~ Normal(0, 5); sigma ~ InverseGamma(3, 2)"),
        tp.Case(tp.Summary(3, 3.0, 0), "NormalGamma(m0=0, n0=1, s2_0=1, v0=3)"),
        tp.Case(tp.Summary(5, 3.0, 1), "NormalGamma(m0=0, n0=0, s2_0=1, v0=3)"),
        tp.Case(tp.TwoGroups(NOISE[:7], NOISE[10:2000]), "UnitInformation(m0=0)"),
        tp.Case(
            tp.Regression(NOISE[:12].reshape(3, 4), NOISE[20:23]),
            "NormalInverseGamma(m0=[1, 2, 3, 4, 5], n0=[1, 2, 3, 4, 5], s2_0=2, v0=3)",
        ),
        tp.Case(tp.Regression(2000 + 10 * NOISE[:2500], 1e6 + NOISE[2500:]), "Reference"),
        tp.Case(tp.Estimates([1, 5, 2], [1, 2, 1]), "mu ~ Flat; tau ~ HalfNormal(2)", form="centered"),
    ],
)
def test_unusual_data_give_the_exact_density(case):
    density = density_of(case)
    assert density.agrees, density.explanation


@pytest.mark.parametrize("name", ["tapwater", "heights", "binomial", "two-groups-small", "regression", "eight-schools"])
def test_pymc_s_prior_predictive_is_the_exact_one(name):
    with prepare(tp.load_case(name)) as compiled:
        drawn, exact = compiled.predict_from_prior(4000, seed=1), tp.exact(name).prior_predictive
    points = exact.ppf([0.1, 0.5, 0.9])
    np.testing.assert_allclose((drawn[:, None] <= points).mean(axis=0), exact.cdf(points), atol=0.03)


def test_a_target_gives_its_gradient_and_the_map_back():
    target = tp.target("tapwater")
    point = target.start + 0.3
    np.testing.assert_allclose(target.gradient(point), optimize.approx_fprime(point, target.log_density), rtol=1e-4)
    assert target.to_parameters(np.tile(point, (2, 5, 1)))["sigma"].shape == (2, 5)


@pytest.mark.parametrize("name", SAMPLERS)
def test_every_sampler_runs(name):
    """An approximation need not pass, but on a posterior so near a log-normal it must come close."""
    pytest.importorskip(SAMPLERS[name].requires)
    short = {} if "advi" in name else {"draws": 300, "chains": 20} if name == "smc" else {"draws": 2000, "tune": 500}
    result = tp.validate("poisson-rate", name, seed=1, resolution=0.3, **short)
    assert (result.sampler, result.approximate) == (name, "advi" in name)
    assert result.largest_error < 0.3 if result.approximate else result.verdict == "pass"


def test_smc_reports_its_evidence_on_the_scale_of_the_rows():
    result = tp.validate("tapwater", "smc", seed=1, draws=400, chains=8)
    assert result.evidence.exact == pytest.approx(-139.2837954283504)
    assert result.evidence.estimate == pytest.approx(-139.2837954283504, abs=0.6)
    assert result.largest_error < 0.2


def test_a_registered_sampler_may_return_smc_s_result():
    def smc(model, *, draws, tune, chains, seed):
        return pm.sample_smc(draws, chains=chains, cores=1, random_seed=seed, model=model, progressbar=False)

    tp.register_sampler("mine", smc)
    result = tp.validate("poisson-rate", "mine", seed=1, draws=300, chains=16)
    assert result.verdict == "pass"
    assert result.evidence.estimate == pytest.approx(result.evidence.exact, abs=0.2)


def test_smc_without_a_proper_prior_is_an_error_with_its_cause():
    result = tp.validate("tapwater-reference", "smc", seed=1)
    assert result.verdict == "error"
    assert "proper" in result.reasons[0]


@pytest.mark.slow
@pytest.mark.parametrize("case", ["tapwater", "heights"])
@pytest.mark.parametrize("name", SAMPLERS)
def test_every_sampler_reaches_a_verdict_with_its_defaults(name, case):
    result = tp.validate(case, name, seed=1)
    assert result.approximate == ("advi" in name)
    assert result.largest_error < 0.3 if result.approximate else result.verdict == "pass"


def test_a_template_is_not_reused_once_anything_that_it_refers_to_has_changed():
    held = {}

    def write(given):
        pm.Normal("x", held["centre"], given.sd)

    for held["centre"] in (0.0, 3.0):
        with prepare(None, tp.ModelTemplate(write, {"sd": 1.0})) as compiled:
            assert compiled.log_density(np.array([[held["centre"]]])) == pytest.approx(-0.5 * np.log(2 * np.pi))
