"""Declarations of PyMC's distributions, and of arguments that depend on other parameters."""

import inspect
import itertools
import math

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import truepost as tp
from truepost.cases.priors.arithmetic import evaluate, range_of
from truepost.cases.priors.distributions import KINDS
from truepost.cases.priors.prior import Prior
from truepost.cases.priors.text import read_distribution
from truepost.comparisons.running.task import fingerprint

DATA = tp.Summary(6, 3.0, 1.5)
CONTINUOUS = sorted(pm.distributions.continuous.__all__)
VALUES = {"lower": 0.1, "upper": 0.9, "c": 0.7, "mu": 0.45, "sigma": 0.2, "q": 0.3}


def test_every_continuous_distribution_of_pymc_is_public():
    assert [getattr(tp, name).name for name in CONTINUOUS] == CONTINUOUS


@pytest.mark.parametrize("name", [*CONTINUOUS, "Truncated", "Mixture", "NormalMixture"])
def test_arguments_have_pymcs_names_and_order(name):
    theirs = inspect.signature(getattr(pm, name).dist).parameters.values()
    theirs = [own for own in theirs if own.name not in ("args", "kwargs", "max_n_steps")]
    positional = tuple(own.name for own in theirs if own.kind is own.POSITIONAL_OR_KEYWORD)
    assert set(KINDS[name].parameters) == {own.name for own in theirs}
    assert KINDS[name].parameters[: len(positional)] == positional


@pytest.mark.parametrize(
    "name",
    [pytest.param(own, marks=[pytest.mark.slow] * (own != "Wald")) for own in CONTINUOUS if own != "Interpolated"],
)
def test_any_arguments_that_are_taken_mean_what_they_do_to_pymc(name):
    """With each subset of the arguments, so PyMC's defaults and conflicts are held too."""
    from truepost.models.objects import declaration_of

    kind = KINDS[name]
    for names in (own for size in range(6) for own in itertools.combinations(kind.parameters, size)):
        given = {key: VALUES.get(key, 1.3 + kind.parameters.index(key)) for key in names}
        try:
            theirs = declaration_of(getattr(pm, name).dist(**given))
        except (TypeError, ValueError, NotImplementedError):
            theirs = None
        try:
            ours = kind(**given)
        except tp.PriorError:
            # PyMC ignores what is given beyond one whole form of these three.
            assert theirs is None or (
                name in ("Beta", "Gamma", "InverseGamma") and not any(given.keys() <= set(own) for own in kind.forms)
            )
            continue
        written = {key: value for key, value in ours.arguments.items() if math.isfinite(value)}
        assert declaration_of(getattr(pm, name).dist(**written)) == theirs is not None


@pytest.mark.parametrize(
    ("text", "printed"),
    [
        ("Normal(1, tau=4)", "Normal(1, tau=4)"),
        ("LogNormal", "LogNormal(0, 1)"),
        ("Exponential(scale=2)", "Exponential(scale=2)"),
        ("Wald(2, None, 3)", "Wald(2, phi=3, alpha=0)"),
        ("Truncated(Cauchy(0, 2), lower=0)", "Truncated(Cauchy(0, 2), 0, inf)"),
        ("Mixture([0.5, 0.5], [Normal, Gamma(2, 1)])", "Mixture([0.5, 0.5], [Normal(0, 1), Gamma(2, 1)])"),
        ("Normal(0, sigma / 4)", "Normal(0, 0.25 * sigma)"),
        ("Normal(-(mu - 1), (-2 + sigma)^2)", "Normal(-(mu - 1), (-2 + sigma) ** 2)"),
        ("Normal(beta['a b'], exp(beta[c]) / sqrt(2 * 2))", "Normal(beta['a b'], exp(beta[c]) / 2)"),
    ],
)
def test_a_distribution_reads_back(text, printed):
    assert str(found := read_distribution(text)) == printed
    assert read_distribution(printed) == found


def test_python_writes_the_same_formulas():
    found = tp.Normal(np.float64(2) * tp.symbol("beta[a]") - 1, 1 / np.sqrt(tp.sigma) ** 3)
    assert found == read_distribution("Normal(2 * beta[a] - 1, 1 / sqrt(sigma)**3)")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("mu ~ Normal(0, sigma=1, tau=1)", "can't take mu and sigma and tau together"),
        ("mu ~ Gamma(alpha=2, sigma=1)", r"Gamma\(alpha, beta\) or Gamma\(mu, sigma\)"),
        ("mu ~ Wald(phi=2)", "needs a value for mu"),
        ("mu ~ Beta(mu=0.5, sigma=0.6)", "must be below mu"),
        ("mu ~ Triangular(0, 1, 2)", "c must be from lower to upper"),
        ("mu ~ AsymmetricLaplace(q=1, mu=0, b=1)", "q must be below 1"),
        ("mu ~ Interpolated([1, 0], [1, 1])", "must increase"),
        ("mu ~ Interpolated(1, 1)", "two lists"),
        ("mu ~ Mixture([0.5, 0.6], [Normal, Normal])", "add up to 1"),
        ("mu ~ Mixture([1], [Normal, Normal])", "for each component"),
        ("mu ~ Truncated(Gamma(2, 1), upper=0)", "leave some"),
        ("mu ~ Truncated(Flat, 0, 1)", "proper"),
        ("mu ~ Truncated(Normal(0, sigma), 0)", "numbers for arguments"),
        ("mu ~ Jeffreys; sigma = 1", "no prior of a mean"),
        ("mu = 1; sigma = 1", "known value"),
        ("mu ~ Flat; sigma ~ SkewNormal(9, 5, 1)", "sigma can't be negative"),
        ("mu ~ Gamma(2, 1); sigma ~ Uniform(mu - 1, mu + 1)", "sigma can't be negative"),
        ("mu ~ Normal(0, sigma); sigma ~ HalfNormal(exp(mu))", "circle"),
        ("mu ~ Flat; phi ~ Gamma(2, sigma)", "circle"),
        ("mu ~ Normal(0, tau); sigma ~ HalfNormal", "depends on tau, which this model lacks"),
        ("mu ~ Normal; sigma ~ HalfNormal(log(mu))", "for some mu from 0 to inf: sigma in HalfNormal must be positive"),
        ("mu ~ Normal(0, sigma - 1); sigma ~ HalfNormal", "must be positive"),
        ("mu ~ Normal(0, sqrt(1 - sigma)); sigma ~ HalfNormal", "must exist"),
        ("mu ~ Normal; sigma ~ HalfNormal(mu - mu)", "must be positive"),
        ("mu ~ Normal; sigma = mu", "must be a number"),
    ],
)
def test_bad_priors(text, message):
    with pytest.raises(tp.PriorError, match=message):
        tp.Case(DATA, text)


def test_a_support_decides_a_role():
    tp.Case(tp.Binomial(3, 9), "p ~ Triangular(0, 1, 0.2)")
    with pytest.raises(tp.PriorError, match="outside 0 to 1"):
        tp.Case(tp.Binomial(3, 9), "p ~ Weibull(2, 0.1)")
    with pytest.raises(tp.PriorError, match="rate can't be negative"):
        tp.Case(tp.Poisson(3), "rate ~ Gumbel(5, 1)")


def test_a_family_that_names_its_priors_gets_the_usual_arguments():
    with pytest.raises(tp.PriorError, match="numbers for alpha, beta"):
        Prior.read("rate ~ Gamma(mu=2, sigma=1)").require(rate=["Gamma"])


@pytest.mark.parametrize(
    ("given", "cut"),
    [
        ("mu ~ Normal(3, 2); sigma ~ HalfNormal(0.2 * mu)", "TruncatedNormal(3, 2, 0, inf)"),
        ("mu ~ Cauchy(3, 2); sigma ~ HalfNormal(sqrt(8 - 2 * mu))", "Truncated(Cauchy(3, 2), -inf, 4)"),
        ("mu ~ Flat; sigma ~ Uniform(0.5 * mu, mu)", "HalfFlat"),
        ("mu ~ Gamma(3, 2); sigma ~ HalfNormal(0.2 * mu)", "Gamma(3, 2)"),
        ("mu ~ Normal(3, 2); sigma ~ HalfNormal(1 + mu * mu)", "Normal(3, 2)"),
    ],
)
def test_a_mean_is_cut_to_where_the_other_prior_is_valid(given, cut):
    prior = tp.Case(DATA, given).prior
    assert str(prior["mu"]) == cut
    assert Prior.read(prior.lines()) == prior


def test_ranges_hold_every_value_of_random_formulas():
    rng, finite = np.random.default_rng(0), 0
    steps = [np.add, np.subtract, np.multiply, np.true_divide, np.power, np.sqrt, np.log, np.exp, np.negative]

    def formula(depth):
        if not depth:
            return tp.symbol(rng.choice(["a", "b"]))
        step = steps[rng.integers(len(steps))]
        other = formula(depth - 1) if rng.random() < 0.5 else float(rng.choice([-2, -1, -0.5, 0.5, 2, 3]))
        return step(*[formula(depth - 1), other][: step.nin][:: rng.choice([1, -1])])

    for _ in range(400):
        ranges = {name: tuple(np.sort(rng.choice([-3.0, -1, 0, 0.5, 2], 2, replace=False))) for name in "ab"}
        points, own = {name: rng.uniform(*ends, 300) for name, ends in ranges.items()}, formula(rng.integers(1, 4))
        with np.errstate(all="ignore"):
            values = evaluate(own, points.__getitem__, np)
        # Formulas that don't exist everywhere are refused.
        if np.isfinite(values).all():
            low, high = range_of(own, ranges.__getitem__)
            assert low - 1e-9 * (1 + abs(low)) <= values.min(), own
            assert values.max() <= high + 1e-9 * (1 + abs(high)), own
            finite += math.isfinite(high - low)
    assert finite > 100


def test_a_name_that_is_now_built_in_can_still_be_registered():
    tp.register_distribution(
        "Logistic",
        exact=lambda s, mu: stats.norm(s, mu),
        pymc=lambda name, s, mu: pm.Normal(name, s, mu),
    )
    case = tp.Case(DATA, "mu ~ Logistic(1, 2); sigma = 3")
    assert tp.exact(case)["mu"].mean() == pytest.approx((1 / 4 + 3 * 6 / 9) / (1 / 4 + 6 / 9), abs=1e-8)
    assert isinstance(tp.pymc_model(case)["mu"].owner.op, pm.Normal)


def test_fingerprints_are_those_of_saved_runs():
    assert fingerprint(tp.Case(DATA, "mu ~ Cauchy(1, sigma / 3); phi ~ TruncatedNormal(lower=0)")) == "b60b3edefb4c1aa3"
