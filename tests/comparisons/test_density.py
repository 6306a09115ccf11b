import pymc as pm
import pytest

import truepost as tp
from truepost.comparisons.density import check_density
from truepost.models.build import prepare

Y = [34.0, 61.0, 48.5, 90.2, 55.0]
CASE = tp.Case(Y, "NormalGamma(m0=35, n0=4, s2_0=150, v0=4)")


def by_precision(rate=300.0, m0=35.0):
    phi = pm.Gamma("phi", 2, rate)
    pm.Normal("y", pm.Normal("mu", m0, tau=4 * phi), tau=phi, observed=Y)


def by_log_sigma(jacobian=1):
    log_sigma = pm.Flat("log_sigma", initval=3)
    sigma = pm.Deterministic("sigma", pm.math.exp(log_sigma))
    pm.Potential("prior", pm.logp(pm.Gamma.dist(2, 300), sigma**-2) - 2 * jacobian * log_sigma)
    pm.Normal("y", pm.Deterministic("mu", 35 + sigma / 2 * pm.Normal("z")), sigma, observed=Y)


def with_a_latent_variable():
    by_precision()
    pm.Normal("unrelated")


def model_of(write, **arguments):
    with pm.Model() as model:
        write(**arguments)
    return model


@pytest.mark.parametrize(
    ("write", "arguments", "agrees"),
    [
        (by_precision, {}, True),
        (by_log_sigma, {}, True),
        (by_precision, {"rate": 1 / 300}, False),
        (by_precision, {"rate": 300.01}, False),
        (by_precision, {"m0": 0}, False),
        (by_log_sigma, {"jacobian": 0}, False),
        (by_log_sigma, {"jacobian": 2}, False),
        (with_a_latent_variable, {}, None),
    ],
)
def test_any_parameterisation_is_judged_without_sampling(write, arguments, agrees):
    assert check_density(prepare(CASE, model_of(write, **arguments)), tp.exact(CASE)).agrees is agrees


def test_a_wrong_model_is_told_from_a_wrong_sampler():
    wrong_model = tp.validate(CASE, seed=1, model=model_of(by_log_sigma, jacobian=0), draws=2000)
    assert wrong_model.verdict == "fail"
    assert "model is wrong" in wrong_model.reasons[0]
    assert "high values of sigma" in wrong_model.reasons[0]
    assert "sigma is" in wrong_model.reasons[1]

    def shifted(model, *, draws, tune, chains, seed):
        return {name: 1.1 * x for name, x in tp.exact(CASE).sample((chains, draws), seed).items()}

    tp.register_sampler("shifted", shifted)
    wrong_sampler = tp.validate(CASE, "shifted", seed=1)
    assert (wrong_sampler.verdict, wrong_sampler.density.agrees) == ("fail", True)
    assert "the fault is the sampler's" in wrong_sampler.advice


def test_a_model_must_name_every_parameter():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", 35, 20), pm.HalfNormal("sd", 20), observed=Y)
    with pytest.raises(tp.DataError, match="--map sigma=THEIRS"):
        tp.validate(CASE, model=model)
    assert check_density(prepare(CASE, model), tp.exact(CASE), {"sigma": "sd"}).agrees is False
