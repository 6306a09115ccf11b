"""What holds on every route: the scores, the joint density, and the highest-density sets."""

import math
from functools import cache

import numpy as np
import pytest
from scipy import stats

from truepost import exact
from truepost.cases.case import Case
from truepost.cases.families.counts import Binomial, Poisson
from truepost.cases.families.hierarchical import Estimates
from truepost.cases.families.normal import Summary
from truepost.cases.families.regression import Regression
from truepost.cases.families.two_groups import TwoGroups

from . import oracle

CONJUGATE = "NormalGamma(m0=1, n0=2, s2_0=3, v0=4)"
CASES = {
    "normal-gamma": (Summary(5, 3, 2), CONJUGATE),
    "two-modes": (Summary(6, 8, 1), "mu ~ Normal(0, 1.5); sigma ~ Exponential(0.6)"),
    "kink": (Summary(5, 3, 2), "mu ~ Laplace(2, 0.5 * sigma); phi ~ Gamma(3, 3)"),
    "bounds": (Summary(5, 3, 2), "mu ~ Uniform(4, 9); sigma ~ Uniform(0, 2)"),
    "spike": (Summary(5, 3, 2), "mu ~ Cauchy(-1, 0.1); sigma ~ HalfNormal(2)"),
    "known-sigma": (Summary(5, 3, 2), ["mu ~ StudentT(3, 0, 1)", "sigma = 2"]),
    "two-groups": (TwoGroups(Summary(5, 3, 2), Summary(9, 1, 1)), CONJUGATE),
    "regression": (
        Regression([1, 2, 4, 5], [2, 1, 5, 7]),
        "NormalInverseGamma(m0=[1, 0], n0=[1, 3], s2_0=2, v0=5)",
    ),
    "hierarchical": (Estimates([3, -1, 8], [1, 2, 3]), "mu ~ Normal(0, 5); tau ~ HalfNormal(3)"),
    "binomial": (Binomial(0, 9), "p ~ Beta(0.5, 2)"),
    "poisson": (Poisson(7, 2), "rate ~ Gamma(2, 0.5)"),
}
every_case = pytest.mark.parametrize("name", CASES)


@cache
def solved(name):
    return exact(Case(*CASES[name]))


@every_case
@pytest.mark.parametrize("of_prior", [False, True])
def test_scores_carry_the_density_to_independent_standard_normals(name, of_prior):
    """By the change of variables, which also shows that `logpdf` is normalised."""
    posterior = solved(name).prior if of_prior else solved(name)
    size, step = len(posterior.labels), 1e-5
    scores = np.random.default_rng(0).standard_normal((30, size))
    point = posterior.from_scores(scores)
    assert posterior.to_scores(point) == pytest.approx(scores, abs=1e-9)
    ahead, behind = (
        posterior.by_label(posterior.from_scores(scores[:, None] + sign * step * np.eye(size))) for sign in (1, -1)
    )
    jacobian = np.stack([(ahead[label] - behind[label]) / (2 * step) for label in posterior.labels], -1)
    wanted = stats.norm.logpdf(scores).sum(axis=1) - np.linalg.slogdet(jacobian)[1]
    assert posterior.logpdf(point) == pytest.approx(wanted, abs=1e-5)


@every_case
@pytest.mark.parametrize("of_prior", [False, True])
def test_marginals_are_those_of_the_joint_draws(name, of_prior):
    posterior = solved(name).prior if of_prior else solved(name)
    size, levels = 20_000, np.array([0.05, 0.3, 0.5, 0.9])
    for label, draws in posterior.by_label(posterior.sample(size, seed=0)).items():
        shares = (draws[:, None] < posterior[label].ppf(levels)).mean(axis=0)
        assert (np.abs(shares - levels) < 5 * np.sqrt(levels * (1 - levels) / size)).all(), label


@every_case
def test_marginals_take_any_number(name):
    posterior = solved(name)
    for marginal in [
        *map(posterior.__getitem__, posterior.entries),
        posterior.predictive,
        posterior.prior_predictive,
    ]:
        points = [-math.inf, -1e300, 1e300, math.inf, math.nan]
        assert marginal.cdf(points) == pytest.approx([0, 0, 1, 1, math.nan], nan_ok=True)
        assert marginal.sf(points) == pytest.approx([1, 1, 0, 0, math.nan], nan_ok=True)
        assert marginal.pdf(points) == pytest.approx([0, 0, 0, 0, math.nan], nan_ok=True)
        assert marginal.ppf([0, 1, 2]) == pytest.approx([*marginal.support(), math.nan], nan_ok=True)
        assert marginal.cdf([]).shape == (0,)


@every_case
def test_highest_density_sets(name):
    posterior = solved(name)
    for label in [*list(posterior.entries)[-3:], *(["sigma2", "phi"] if posterior.scale == "sigma" else [])]:
        marginal, shares = posterior[label], np.linspace(0, 0.1, 101)
        low, high = marginal.hdi(0.9)
        assert marginal.cdf(high) - marginal.cdf(low) == pytest.approx(0.9, abs=1e-10)
        assert high - low <= np.min(marginal.isf(0.1 - shares) - marginal.ppf(shares)) + 1e-10
        region = np.array(marginal.hdr(0.9))
        assert np.diff(marginal.cdf(region)).sum() == pytest.approx(0.9, abs=1e-9)
        points = marginal.ppf(np.linspace(0.001, 0.999, 300))
        inside = np.searchsorted(region.ravel(), points) % 2 == 1
        assert marginal.pdf(points[inside]).min() >= marginal.pdf(points[~inside]).max() * (1 - 1e-9)


def test_a_region_has_a_piece_for_each_mode():
    assert len(solved("spike")["mu"].hdr(0.9)) == 2


@pytest.mark.parametrize("name", ["binomial", "poisson"])
@pytest.mark.parametrize("level", [0.3, 0.5, 0.8, 0.95])
def test_the_shortest_run_of_counts(name, level):
    predictive = solved(name).predictive
    totals = np.cumsum(np.sort(predictive.pdf(np.arange(100)))[::-1])
    low, high = predictive.hdi(level)
    assert high - low == np.searchsorted(totals, level)
    assert predictive.cdf(high) - predictive.cdf(low - 1) == pytest.approx(totals[int(high - low)])


@pytest.mark.parametrize(("label", "power"), [("sigma2", 2), ("phi", -2)])
@pytest.mark.parametrize("shape", [4.004, 2.002, 30])
def test_moments_of_powers_of_sigma(label, power, shape):
    """With one observation and a flat μ, σ keeps its prior, here one with a barely finite moment."""
    family = "InverseGamma" if power > 0 else "Gamma"
    marginal = exact(Case([1.0], f"mu ~ Flat; sigma ~ {family}({shape}, 3)"))[label]
    mean, square = (9.0**k / math.prod(shape - j for j in range(1, 2 * k + 1)) for k in (1, 2))
    assert marginal.mean() == pytest.approx(mean, rel=1e-9)
    wanted = square - mean**2 if shape > 4 else math.inf
    assert marginal.var() == pytest.approx(wanted, rel=1e-9)
    inverse = stats.invgamma(shape, scale=3)
    assert marginal.ppf(oracle.LEVELS) == pytest.approx(inverse.ppf(oracle.LEVELS) ** 2, rel=1e-10)
