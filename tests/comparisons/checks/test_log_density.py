import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from pytensor.compile.ops import wrap_py
from pytensor.graph import Apply, Op
from support import density_of

import truepost as tp

Y = [34.0, 61.0, 48.5, 90.2, 55.0]
CASE = tp.Case(Y, "NormalGamma(m0=35, n0=4, s2_0=150, v0=4)")


class Miswritten(Op):
    """The identity, with a gradient that is 5% too large."""

    def make_node(self, x):
        return Apply(self, [x], [x.type()])

    def perform(self, node, inputs, outputs):
        outputs[0][0] = np.array(inputs[0])

    def pullback(self, inputs, outputs, slopes):
        return [1.05 * slopes[0]]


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
    assert density_of(CASE, model_of(write, **arguments)).agrees is agrees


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
    assert density_of(CASE, model, names={"sigma": "sd"}).agrees is False


# With sigma known, the posterior of mu under Normal(0, 1) is Normal(0, 1/√2).
SD = 0.5**0.5


def one_mean(prior=lambda: pm.Normal("mu"), extra=None):
    with pm.Model() as model:
        pm.Normal("y", mu := prior(), 1, observed=0.0)
        if extra:
            pm.Potential("extra", extra(mu))
    return model


def check(model, prior="Normal(0, 1)", draws=None):
    case = tp.Case([0.0], f"mu ~ {prior}; sigma = 1")
    return density_of(case, model, draws=draws)


def truncated(**bounds):
    return lambda: pm.TruncatedNormal("mu", 0, 1, **bounds)


@pytest.mark.parametrize(
    ("model", "prior", "words"),
    [
        ({}, "TruncatedNormal(0, 1, lower=-0.5)", "mass at mu below -0.5"),
        ({}, "TruncatedNormal(0, 1, upper=3.5)", "mass at mu above 3.5"),
        ({"prior": truncated(lower=-1)}, "TruncatedNormal(0, 1, -1, 1)", "mass at mu above 1"),
        ({"prior": truncated(lower=-0.51)}, "TruncatedNormal(0, 1, lower=-0.5)", "mass at mu below -0.5"),
        ({"extra": lambda mu: pt.switch(abs(mu + 1.5) < 0.5, -np.inf, 0)}, "TruncatedNormal(0, 1, -1)", "below -1"),
        ({"prior": truncated(upper=1)}, "Normal(0, 1)", "no mass at mu above 1"),
        ({"prior": truncated(lower=-6 * SD)}, "Normal(0, 1)", "no mass at mu below -4.24"),
        ({"prior": truncated(lower=20)}, "Normal(0, 1)", "wrong"),
        ({"extra": lambda mu: pt.switch(mu > 6 * SD, -np.inf, 0)}, "Normal(0, 1)", "no density at mu = 4.9"),
        ({"extra": lambda mu: pt.maximum(-mu - 5 * SD, 0)}, "Normal(0, 1)", "too high at mu = -"),
        ({"extra": lambda mu: mu**2 - Miswritten()(mu) ** 2}, "Normal(0, 1)", "gradient"),
    ],
)
def test_a_model_that_is_right_in_the_bulk_can_be_wrong(model, prior, words):
    found = check(one_mean(**model), prior)
    assert found.agrees is False
    assert words in found.explanation


@pytest.mark.parametrize(
    ("model", "prior"),
    [
        ({"prior": truncated(lower=-1, upper=2)}, "TruncatedNormal(0, 1, -1, 2)"),
        ({"extra": lambda mu: pt.switch(mu < -1, -np.inf, 0)}, "TruncatedNormal(0, 1, -1)"),
        ({"extra": lambda mu: pt.switch(mu < -1, -1e10, 0)}, "TruncatedNormal(0, 1, -1)"),
        ({"prior": truncated(lower=-30)}, "Normal(0, 1)"),
        ({}, "TruncatedNormal(0, 1, -30)"),
        ({"prior": lambda: pm.Laplace("mu", 0, 0.3)}, "Laplace(0, 0.3)"),
        ({"extra": wrap_py([pt.dscalar], [pt.dscalar])(lambda mu: np.array(0.0))}, "Normal(0, 1)"),
    ],
)
def test_no_model_is_blamed_for_a_wall_a_kink_a_bound_with_no_mass_or_having_no_gradient(model, prior):
    found = check(one_mean(**model), prior, {"mu": np.random.default_rng(1).uniform(-1, 4, 4000)})
    assert found.agrees, found.explanation


def draws_with(stray):
    def sample(model, *, draws, tune, chains, seed):
        mu = np.random.default_rng(seed).normal(0, SD, (chains, draws))
        return {"mu": stray(mu)}

    return sample


@pytest.mark.parametrize(
    ("extra", "stray", "agrees"),
    [
        # A second mode, a missing slice, and a sampler that strays from a right model.
        (lambda mu: pt.switch(abs(mu - 30) < 1, mu**2, 0), lambda mu: np.where(mu > 2, 30 + mu / 10, mu), False),
        (
            lambda mu: pt.switch(abs(mu - 0.43) < 0.04, -50, 0),
            lambda mu: np.where(abs(mu - 0.43) < 0.04, -mu, mu),
            False,
        ),
        (None, lambda mu: np.where(mu > 2, 30 + mu / 10, mu), True),
        (lambda mu: pt.switch(abs(mu - 30) < 1, 5, 0), lambda mu: np.where(mu > 2, 30 + mu / 10, mu), None),
    ],
)
def test_after_a_fail_the_model_is_probed_where_the_draws_disagree(extra, stray, agrees):
    model = one_mean(extra=extra)
    assert check(model).agrees
    tp.register_sampler("strays", draws_with(stray))
    result = tp.validate(tp.Case([0.0], "mu ~ Normal(0, 1); sigma = 1"), "strays", 1, model=model, draws=20_000)
    assert (result.verdict, result.density.agrees) == ("fail", agrees)
    assert ("fault is the sampler's" in result.advice) == (agrees is True)


def test_a_scale_that_may_be_negative_is_the_model_s_fault():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", 50, 20), abs(pm.Normal("sigma", 0, 20, initval=10)), observed=Y)
    case = tp.Case(Y, "mu ~ Normal(50, 20); sigma ~ HalfNormal(20)")
    assert "mass at sigma below 0" in density_of(case, model).explanation


@pytest.mark.parametrize("cut", ["bound at 4", "bound at 8", "bend at -5"])
def test_a_cut_far_out_in_a_location_s_heavy_tail_is_found(cut):
    """Beyond these lie 6e-5, 1e-8 and 6e-8 of the mass, nearly all of it where sigma is large."""
    y, place = [1.2, 0.3, 2.2, 1.9, 0.8, 1.1], float(cut.split()[-1])
    with pm.Model() as model:
        mu = pm.TruncatedNormal("mu", 0, 5, upper=place) if place > 0 else pm.Normal("mu", 0, 5)
        pm.Potential("bend", -pm.math.maximum(place - mu, 0) * float(place < 0))
        pm.Normal("y", mu, pm.HalfNormal("sigma", 2), observed=y)
    assert density_of(tp.Case(y, "mu ~ Normal(0, 5); sigma ~ HalfNormal(2)"), model).agrees is False
