"""Regression, two groups, hierarchies and counts, each against an independent route."""

import math

import mpmath
import numpy as np
import pytest
from scipy import special, stats

from truepost import exact
from truepost.cases.case import Case
from truepost.cases.errors import AccuracyError, ImproperPosteriorError
from truepost.cases.families.counts import Binomial, Poisson
from truepost.cases.families.hierarchical import Estimates
from truepost.cases.families.normal import Summary
from truepost.cases.families.regression import Regression
from truepost.cases.families.two_groups import TwoGroups

from .. import oracle

LEVELS = oracle.LEVELS
SCHOOLS = Estimates([28, 8, -3, 7, -1, 1, 18, 12], [15, 10, 16, 11, 9, 11, 10, 18])


@pytest.fixture(autouse=True)
def _many_digits():
    with mpmath.workdps(50):
        yield


@pytest.mark.parametrize(
    ("n", "size", "apart", "shift", "n0"),
    [
        (60, 49, 1, 0, None),
        (12, 19, 1, 0, 0.5),
        (40, 3, 1e-6, 0, None),
        (40, 3, 1e-6, 0, 1e-10),
        (2000, 2, 1e-5, 0, None),
        (30, 2, 1, 1e5, 1e-12),
    ],
)
def test_regression_against_the_normal_equations(n, size, apart, shift, n0):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(n, 1)) + apart * rng.normal(size=(n, size))
    data = Regression(x + shift, 3 + x.sum(axis=1) + rng.normal(size=n))
    prior = f"NormalInverseGamma(m0=0.5, n0={n0}, s2_0=2, v0=3)" if n0 else "Reference"
    posterior, size, weight = exact(Case(data, prior)), size + 1, mpmath.mpf(n0 or 0)
    design, y, ones = mpmath.matrix(data.design), mpmath.matrix(data.y), mpmath.ones(size, 1)
    precision = design.T * design + weight * mpmath.eye(size)
    inverse = precision**-1
    m = inverse * (design.T * y + weight * ones / 2)
    squares = mpmath.norm(y - design * m) ** 2 + weight * mpmath.norm(m - ones / 2) ** 2 + (6 if n0 else 0)
    v, row = n + 3 if n0 else n - size, mpmath.matrix(data.design.mean(axis=0))
    wanted = [(posterior[label], m[at], inverse[at, at]) for at, label in enumerate(posterior.labels[:-1])]
    wanted.append((posterior.predictive, (row.T * m)[0], 1 + (row.T * inverse * row)[0]))
    for marginal, centre, multiple in wanted:
        points = float(centre) + math.sqrt(multiple * squares / v) * special.stdtrit(v, LEVELS)
        assert marginal.ppf(LEVELS) == pytest.approx(points, rel=0, abs=posterior.error_bound * marginal.std())
    assert posterior["sigma2"].mean() == pytest.approx(float(squares / (v - 2)), rel=posterior.error_bound)
    assert posterior.error_bound < 2e-8 or apart <= 1e-6
    assert posterior.numerical_error < 1e-8
    if n0:
        evidence = mpmath.gamma(v / 2) / mpmath.gamma(1.5) * 6**1.5 / squares ** (v / 2) / mpmath.pi ** (n / 2)
        evidence *= mpmath.sqrt(weight**size / mpmath.det(precision))
        assert posterior.log_evidence == pytest.approx(float(mpmath.log(evidence)), abs=posterior.error_bound)


def test_regression_refusals():
    x, y = np.arange(6.0), [1, 3, 2, 5, 4, 7]
    for data, cause in [
        (Regression(np.column_stack([x, 2 * x]), y), "linear combinations"),
        (Regression(x, 3 * x + 0.1), "exactly"),
        (Regression(x[:2], y[:2]), "too few"),
    ]:
        with pytest.raises(ImproperPosteriorError, match=cause):
            exact(Case(data, "Reference"))
    with pytest.raises(AccuracyError, match="collinear"):
        exact(Case(Regression(np.column_stack([x, x]), y), "NormalInverseGamma(m0=0, n0=1e-40, s2_0=1, v0=1)"))


@pytest.mark.parametrize(
    ("n1", "n2", "sd"), [(12, 9, 2.9), (2, 2, 1), (2, 10**9, 1e4), (3, 40, 1e-4), (10**6, 10**7, 3)]
)
def test_the_difference_of_two_means_is_a_convolution(n1, n2, sd):
    posterior = exact(Case(TwoGroups(Summary(n1, 5, 1.2), Summary(n2, 6, sd)), "Reference"))
    for marginal, new in [(posterior["difference"], 0), (posterior.predictive, 1)]:
        a, b = 1.2 * math.sqrt(1 / n1 + new), sd * math.sqrt(1 / n2 + new)
        gaps = []
        for x in marginal.ppf(LEVELS) + 1:
            bell = np.arange(-8, 9, 2)
            edges = [oracle.ladder(b, 1e18), x - oracle.ladder(a, 1e18), b * bell, x + a * bell]
            u, weights = oracle.rule(np.unique(np.concatenate(edges)))
            weights *= np.exp(-n2 / 2 * np.log1p((u / b) ** 2 / (n2 - 1)))
            gaps.append(special.stdtr(n1 - 1, (x - u) / a) @ weights / weights.sum())
        assert gaps == pytest.approx(LEVELS, rel=0, abs=1e-11)
        variance = a**2 * (n1 - 1) / (n1 - 3) + b**2 * (n2 - 1) / (n2 - 3) if n1 > 3 else math.inf
        assert marginal.var() == pytest.approx(variance, rel=1e-12)


def test_a_vague_prior_of_two_groups_refuses_only_its_difference():
    data = TwoGroups(Summary(5, 3, 2), Summary(4, 3, 1))
    prior = exact(Case(data, "NormalGamma(m0=0, n0=1, s2_0=1, v0=0.002)")).prior
    assert prior.hyperparameters["v[1]"] == 0.002
    with pytest.raises(AccuracyError, match="diffuse"):
        prior["difference"]


@pytest.mark.parametrize("prior", ["mu ~ Normal(0, 5); tau ~ Gamma(0.1, 0.1)", "mu ~ Flat; tau ~ HalfFlat"])
def test_a_group_effect(prior):
    case = Case(SCHOOLS, prior)
    posterior = exact(case)
    assert max(oracle.hierarchical_errors(posterior, case, "theta[3]").values()) < 1e-10


def test_hierarchical_bayes_factors_are_ratios_of_evidence():
    posterior = exact(Case(SCHOOLS, "mu ~ Normal(0, 5); tau ~ HalfNormal(5)"))
    pooled = stats.multivariate_normal(np.zeros(8), np.diag(SCHOOLS.se**2) + 25).logpdf(SCHOOLS.y)
    assert posterior.log_bayes_factor(tau=0) == pytest.approx(posterior.log_evidence - pooled, abs=1e-11)
    tau, weights = oracle.rule(np.arange(0, 60.0, 3))
    for mu in (0, 70):
        likelihood = stats.norm(mu, np.hypot(SCHOOLS.se, tau[:, None])).pdf(SCHOOLS.y).prod(axis=1)
        null = math.log(likelihood * stats.halfnorm.pdf(tau, 0, 5) @ weights)
        assert posterior.log_bayes_factor(mu=mu) == pytest.approx(posterior.log_evidence - null, abs=1e-10)


def test_jeffreys_prior_for_tau_is_improper():
    with pytest.raises(ImproperPosteriorError, match="tau = 0"):
        exact(Case(SCHOOLS, "mu ~ Normal(0, 5); tau ~ Jeffreys"))


def assert_quantiles(posterior, label, log_density, low, high):
    """Integrates the density between the quantiles, and from the outer ones on where that is easy."""
    marginal = posterior[label]
    points = [mpmath.mpf(x) for x in marginal.ppf(LEVELS)]
    middle = points[2]
    with mpmath.workdps(35):
        for level, x in zip(LEVELS, points, strict=True):
            if low < x < high:
                logs = mpmath.linspace(mpmath.log(middle), mpmath.log(x), 3)
                mass = mpmath.quad(lambda t: mpmath.exp(log_density(mpmath.exp(t)) + t), logs, method="gauss-legendre")
                slack = sum(mpmath.exp(log_density(end)) for end in (x, middle)) * marginal.std()
                assert abs(mass - (mpmath.mpf(level) - 0.5)) <= posterior.error_bound * slack
    assert posterior.error_bound < 1e-8


@pytest.mark.parametrize(
    ("k", "n", "alpha", "beta"),
    [(0, 20, 0.5, 0.5), (20, 20, 1, 1), (0, 10**9, 0.1, 1), (3 * 10**8, 10**9, 2, 3), (10**11, 10**12, 1, 1)],
)
def test_beta_binomial(k, n, alpha, beta):
    posterior = exact(Case(Binomial(k, n), f"p ~ Beta({alpha}, {beta})"))
    a, b = mpmath.mpf(alpha) + k, mpmath.mpf(beta) + n - k
    log_beta = mpmath.log(mpmath.beta(a, b))

    def log_density(p):
        return (a - 1) * mpmath.log(p) + (b - 1) * mpmath.log1p(-p) - log_beta

    assert_quantiles(posterior, "p", log_density, 0, 1)
    p = posterior["p"].median()
    assert posterior["p"].logpdf(p) == pytest.approx(float(log_density(p)), abs=1e-9)
    likelihood = mpmath.log(mpmath.binomial(n, k)) + k * mpmath.log(p) + (n - k) * mpmath.log1p(-p)
    evidence = likelihood + stats.beta(alpha, beta).logpdf(p) - log_density(p)
    assert posterior.log_evidence == pytest.approx(float(evidence), abs=1e-11)
    assert posterior.log_bayes_factor(p=p) == pytest.approx(float(evidence - likelihood), abs=1e-9)
    mass = [float(math.comb(20, j) * mpmath.beta(a + j, b + 20 - j) / mpmath.beta(a, b)) for j in range(21)]
    assert posterior.predictive.pdf(range(21)) == pytest.approx(mass, rel=1e-12, abs=0)
    assert list(posterior.predictive.ppf(LEVELS)) == list(np.searchsorted(np.cumsum(mass), LEVELS))


def test_an_interval_at_a_pole_of_the_density():
    rate = exact(Case(Poisson(0, 10), "rate ~ Gamma(0.001, 0.001)"))["rate"]
    assert rate.hdi(0.9) == pytest.approx((0, special.gammaincinv(0.001, 0.9) / 10.001), rel=1e-9, abs=0)


def test_a_null_at_the_boundary():
    posterior = exact(Case(Binomial(0, 9), "p ~ Beta(0.5, 2)"))
    assert posterior.log_bayes_factor(p=0) == pytest.approx(posterior.log_evidence)
    assert exact(Case(Poisson(2, 9), "rate ~ Exponential(1)")).log_bayes_factor(rate=0) == math.inf


@pytest.mark.parametrize(
    ("k", "exposure", "alpha", "beta"),
    [(0, 3, 0.5, 1), (7, 1e-9, 1e9, 1e3), (10**9, 5, 2, 1e-3), (19_000, 2, 1, 1)],
)
def test_gamma_poisson(k, exposure, alpha, beta):
    posterior = exact(Case(Poisson(k, exposure), f"rate ~ Gamma({alpha}, {beta})"))
    a, b = mpmath.mpf(alpha) + k, mpmath.mpf(beta) + exposure

    def log_density(rate, a=a, b=b):
        return (a - 1) * mpmath.log(rate) - b * rate + a * mpmath.log(b) - mpmath.loggamma(a)

    assert_quantiles(posterior, "rate", log_density, 0, math.inf)
    rate = mpmath.mpf(posterior["rate"].median())
    likelihood = k * mpmath.log(rate * exposure) - rate * exposure - mpmath.loggamma(k + 1)
    evidence = likelihood + log_density(rate, mpmath.mpf(alpha), mpmath.mpf(beta)) - log_density(rate)
    assert posterior.log_evidence == pytest.approx(float(evidence), rel=1e-15, abs=1e-11)
    assert posterior.log_bayes_factor(rate=float(rate)) == pytest.approx(float(evidence - likelihood), abs=1e-9)
    predictive = posterior.predictive
    for level, j in zip(LEVELS, predictive.ppf(LEVELS), strict=True):
        mass = mpmath.rf(a, j) / mpmath.factorial(j) * (b / (b + exposure)) ** a * (exposure / (b + exposure)) ** j
        assert predictive.pdf(j) == pytest.approx(float(mass), rel=1e-9, abs=0)
        assert predictive.cdf(j - 1) < level <= predictive.cdf(j)
        assert predictive.cdf(j) - predictive.cdf(j - 1) == pytest.approx(float(mass), abs=1e-11)
