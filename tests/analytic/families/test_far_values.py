"""Bayes factors far in a tail, and shapes at which SciPy overflows or errs, against mpmath."""

import json
import math

import mpmath
import numpy as np
import pytest

from truepost import exact
from truepost.cases.case import Case
from truepost.cases.errors import AccuracyError
from truepost.cases.families.counts import Binomial
from truepost.cases.families.hierarchical import Estimates
from truepost.cases.families.normal import Summary
from truepost.cases.families.two_groups import TwoGroups


@pytest.fixture(autouse=True)
def _digits():
    with mpmath.workdps(30):
        yield


def log_t(x, v, centre, squared_scale):
    constant = mpmath.loggamma((v + 1) / 2) - mpmath.loggamma(v / 2) - mpmath.log(mpmath.pi * v * squared_scale) / 2
    return constant - (v + 1) / 2 * mpmath.log1p((x - centre) ** 2 / v / squared_scale)


def log_integral(log_density, points):
    """Split at the highest of the points, and ever further from it."""
    peak = max(points, key=log_density)
    top, steps = log_density(peak), [0, *(sign * 4.0**k for sign in (-1, 1) for k in range(-6, 4))]
    edges = sorted({points[0], points[-1], *(peak + s for s in steps if points[0] < peak + s < points[-1])})
    return top + mpmath.log(mpmath.quad(lambda x: mpmath.exp(log_density(x) - top), edges, method="gauss-legendre"))


@pytest.mark.parametrize(
    ("n1", "n2", "effect", "sd", "v0"),
    [(100, 100, 1, 1, 2), (100, 30, 20, 3, 2), (10**5, 10**4, 1, 0.5, 1), (5, 8, 1e3, 1, 4), (40, 40, 3, 2, 0.002)],
)
def test_the_two_group_bayes_factor_of_a_large_effect(n1, n2, effect, sd, v0):
    groups = Summary(n1, effect, 1), Summary(n2, 0, sd)
    posterior = exact(Case(TwoGroups(*groups), f"NormalGamma(m0=0, n0=0.5, s2_0=1, v0={v0})"))
    v0, means = mpmath.mpf(v0), []
    for group in groups:
        n, v = group.n + mpmath.mpf(0.5), v0 + group.n
        squares = v0 + group.squares + 0.5 * group.n / n * group.mean**2
        means.append((v, group.n * group.mean / n, squares / v / n))
    # The density of the difference at 0 is the overlap of the two means' densities.
    points = [mpmath.mpf(u) for u in np.linspace(-40, 40, 801)]
    before = log_integral(lambda u: 2 * log_t(mpmath.sinh(u), v0, 0, 2) + mpmath.log(mpmath.cosh(u)), points)
    points = [mpmath.mpf(x) for x in [-300, *np.linspace(0, effect, 500), effect + 300]]
    after = log_integral(lambda x: log_t(x, *means[0]) + log_t(x, *means[1]), points)
    assert posterior.log_bayes_factor(difference=0) == pytest.approx(float(before - after), abs=1e-9)


@pytest.mark.parametrize("n", [500, 10**6])
def test_a_far_null_for_a_scale(n):
    posterior = exact(Case(TwoGroups(Summary(n, 0, 1), Summary(5, 0, 1)), "NormalGamma(m0=0, n0=1, s2_0=1, v0=2)"))

    def log_gamma(shape, rate):
        phi = 1 / mpmath.mpf(40) ** 2
        return shape * mpmath.log(rate * phi) - rate * phi - mpmath.loggamma(shape)

    wanted = log_gamma(1, 1) - log_gamma(1 + n / 2, (n + 1) / 2)
    assert posterior.log_bayes_factor(**{"sigma[1]": 40}) == pytest.approx(float(wanted), rel=1e-13)


@pytest.mark.parametrize("prior", ["phi ~ Gamma(0.001, 0.001)", "tau2 ~ InverseGamma(0.001, 0.001)"])
def test_the_bugs_prior_of_a_hierarchy(prior):
    y, se = [28, 8, -3], [1, 2, 2]
    posterior = exact(Case(Estimates(y, se), f"mu ~ Normal(1, 5); {prior}"))
    a, points = mpmath.mpf(0.001), [mpmath.mpf(u) for u in range(-20, 100)]

    def log_total(rows, extra=lambda u: 0):
        """Over u = log τ², of rows (value, variance given θ) that are normal about μ ~ Normal(1, 5)."""

        def log_density(u):
            pairs = [(value - 1, 1 / (variance + mpmath.exp(u))) for value, variance in rows]
            precision = sum(w for _, w in pairs) + mpmath.mpf(1) / 25
            squares = sum(w * d**2 for d, w in pairs) - sum(w * d for d, w in pairs) ** 2 / precision
            volume = mpmath.log(25 * precision) + sum(mpmath.log(2 * mpmath.pi / w) for _, w in pairs)
            of_u = a * (mpmath.log(a) - u - mpmath.exp(-u)) - mpmath.loggamma(a)
            return of_u + extra(u) - (squares + volume) / 2

        return log_integral(log_density, points)

    rows = [(value, error**2) for value, error in zip(y, se, strict=True)]
    evidence = log_total(rows)
    assert posterior.log_evidence == pytest.approx(float(evidence), abs=1e-10)
    for label, power in [("tau", 0.5), ("phi", -1), ("tau2", 1)]:
        wanted = mpmath.exp(log_total(rows, lambda u, power=power: power * u) - evidence)
        assert posterior[label].mean() == pytest.approx(float(wanted), rel=1e-9)
    # θ₁ = 0 is 28 standard errors from its estimate.
    null = log_total([(0, 0), *rows[1:]]) - log_total([(0, 0)]) - 28**2 / 2 - math.log(2 * math.pi) / 2
    assert posterior.log_bayes_factor(**{"theta[1]": 0}) == pytest.approx(float(evidence - null), abs=1e-9)
    factors = [posterior.log_bayes_factor(**null) for null in ({"tau": 2}, {"tau2": 4}, {"phi": 0.25})]
    assert factors == pytest.approx([factors[0]] * 3)


def beta_cdf(a, b, x):
    if x > 0.5:
        return 1 - beta_cdf(b, a, 1 - x)
    term = total = mpmath.mpf(1)
    k = 0
    while term > 1e-25 * total:
        term *= (a + b + k) / (a + 1 + k) * x
        total, k = total + term, k + 1
    return x**a * (1 - x) ** b / a / mpmath.beta(a, b) * total


@pytest.mark.parametrize(
    ("successes", "trials", "shape"), [(0, 10**6, 0.01), (10**6, 10**6, 0.01), (999, 10**12, 1), (0, 1, 1e-9)]
)
def test_extreme_beta_quantiles(successes, trials, shape):
    marginal = exact(Case(Binomial(successes, trials), f"p ~ Beta({shape}, {shape})"))["p"]
    a, b = mpmath.mpf(shape) + successes, mpmath.mpf(shape) + trials - successes
    for p in (0.001, 0.3, 0.975, 0.999):
        x = mpmath.mpf(marginal.ppf(p))
        slack = 1e-11 * marginal.std() + 4 * math.ulp(x)
        assert beta_cdf(a, b, max(x - slack, 0)) <= p <= beta_cdf(a, b, min(x + slack, 1))


@pytest.mark.parametrize(
    ("family", "summary", "prior", "label", "mean"),
    [
        ("binomial", "successes=0,trials=1000000", "p ~ Beta(0.01, 0.01)", "p", 0.01 / 1000000.02),
        ("poisson", "events=1,exposure=2", "rate ~ Gamma(1e60, 1000)", "rate", 1e60 / 1002),
        ("normal", "n=5,mean=0,sd=1", "NormalGamma(m0=0, n0=1, s2_0=4, v0=1e60)", "sigma", 2),
        ("normal", "n=10000,mean=3,sd=1", "mu ~ Normal(3, 1); sigma2 ~ Gamma(1e-30, 1)", "mu", 3),
    ],
)
def test_extreme_inputs_get_an_answer(cli, family, summary, prior, label, mean):
    done = cli("exact", "--family", family, "--summary", summary, "--prior", prior, "--json")
    assert json.loads(done.stdout)["parameters"][label]["mean"] == pytest.approx(mean, rel=1e-10)


def test_a_proper_prior_is_not_called_improper():
    with pytest.raises(AccuracyError, match="too diffuse"):
        exact(Case(Estimates([1, 2], [1, 1]), "mu ~ Normal(0, 1); tau ~ Gamma(1e-30, 1)"))
