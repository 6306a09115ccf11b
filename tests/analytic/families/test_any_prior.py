"""Counts, two groups and regression under priors that are not conjugate, against SciPy and closed forms."""

import numpy as np
import pymc as pm
import pytest
from scipy import integrate, stats
from support import density_of

import truepost as tp
from truepost.analytic.distributions.base import ClosedForm
from truepost.analytic.distributions.difference import Difference
from truepost.cases.errors import ReachError

LEVELS = [0.001, 0.025, 0.5, 0.975, 0.999]
ROWS = tp.load_case("regression").data
GROUPS = tp.TwoGroups([2.1, 3.4, 4.0, 2.9], [4.4, 6.1, 1.9, 5.0, 3.8], ["a", "b"])


def quad(function, low, high, **options):
    return integrate.quad(function, low, high, epsabs=0, epsrel=1e-10, limit=200, **options)[0]


def assert_same(found, expected, bound=1e-6):
    np.testing.assert_allclose(
        [found.mean(), found.std(), *found.ppf(LEVELS)],
        [expected.mean(), expected.std(), *expected.ppf(LEVELS)],
        rtol=0,
        atol=bound * expected.std(),
    )


@pytest.mark.parametrize(
    ("data", "text", "prior"),
    [
        (tp.Binomial(3, 10), "p ~ TruncatedNormal(0.5, 0.2, 0, 1)", stats.truncnorm(-2.5, 2.5, 0.5, 0.2)),
        (tp.Binomial(0, 10), "p ~ Uniform(0.2, 0.9)", stats.uniform(0.2, 0.7)),
        (tp.Poisson(4, 3), "rate ~ HalfCauchy(2)", stats.halfcauchy(0, 2)),
        (tp.Poisson(0, 3), "rate ~ LogNormal(0, 1)", stats.lognorm(1)),
    ],
)
def test_counts_against_quadrature(data, text, prior):
    posterior, (low, high) = tp.exact(tp.Case(data, text)), prior.support()
    [name] = posterior.names

    def likelihood(x):
        return stats.binom.pmf(data.successes, 10, x) if name == "p" else stats.poisson.pmf(data.events, 3 * x)

    def new(x):
        return stats.binom.cdf(5, 20, x) if name == "p" else stats.poisson.cdf(5, 3 * x)

    def mass(function=np.ones_like, end=high):
        return quad(lambda x: function(x) * prior.pdf(x) * likelihood(x), low, end)

    total, own = mass(), posterior[name]
    found = [posterior.log_evidence, own.mean(), own.cdf(0.4), posterior.predictive.cdf(5)]
    expected = [np.log(total), mass(lambda x: x) / total, mass(end=0.4) / total, mass(new) / total]
    assert found == pytest.approx(expected, abs=1e-7)
    assert posterior.log_bayes_factor(**{name: 0.85}) == pytest.approx(np.log(total / likelihood(0.85)), abs=1e-7)
    before = quad(lambda x: new(x) * prior.pdf(x), low, high)
    assert posterior.prior_predictive.cdf(5) == pytest.approx(before, abs=1e-7)


@pytest.mark.parametrize(("k", "n"), [(0, 20), (3, 10**6), (3 * 10**11, 10**12)])
def test_a_uniform_p_is_a_beta_at_any_size(k, n):
    found, closed = (tp.exact(tp.Case(tp.Binomial(k, n), prior)) for prior in ("p ~ Uniform", "p ~ Beta(1, 1)"))
    assert_same(found["p"], closed["p"])
    assert found.log_evidence == pytest.approx(-np.log(n + 1), abs=1e-7)
    np.testing.assert_allclose(found.predictive.pdf(range(21)), closed.predictive.pdf(range(21)), atol=1e-7)


def test_an_improper_prior_of_a_rate():
    posterior = tp.exact(tp.Case(tp.Poisson(7, 2), "rate ~ Jeffreys"))
    assert_same(posterior["rate"], stats.gamma(7, scale=0.5))
    np.testing.assert_allclose(posterior.predictive.pdf(range(40)), stats.nbinom.pmf(range(40), 7, 0.5), atol=1e-8)
    assert posterior.predictive.interval() == stats.nbinom(7, 0.5).interval(0.95)
    assert (posterior.log_evidence, posterior.prior) == (None, None)


def test_a_registered_prior_of_p():
    tp.register_distribution(
        "Tent", exact=lambda c: stats.triang(c), pymc=lambda name, c: pm.Triangular(name, lower=0, c=c, upper=1)
    )
    case = tp.Case(tp.Binomial(3, 10), "p ~ Tent(0.4)")
    total = quad(lambda p: stats.triang.pdf(p, 0.4) * stats.binom.pmf(3, 10, p), 0, 1, points=[0.4])
    assert tp.exact(case).log_evidence == pytest.approx(np.log(total), abs=1e-6)
    assert density_of(case).agrees
    tp.register_distribution("Wide", exact=lambda: stats.uniform(-1, 3), pymc=lambda name: pm.Uniform(name, -1, 2))
    for data, prior in ((case.data, "p ~ Wide"), (tp.Poisson(3), "rate ~ Wide")):
        with pytest.raises(tp.PriorError, match="Wide"):
            tp.exact(tp.Case(data, prior))


@pytest.mark.parametrize(
    ("data", "prior", "message"),
    [
        (tp.Binomial(3, 10), "p ~ Normal(0.5, 0.1)", "outside 0 to 1"),
        (tp.Binomial(3, 10), "p ~ TruncatedNormal(0.5, 0.1, lower=0)", "outside 0 to 1"),
        (tp.Binomial(3, 10), "p ~ Uniform(0, 2)", "outside 0 to 1"),
        (tp.Poisson(3), "rate ~ Uniform(-1, 2)", "negative"),
        (tp.Poisson(0), "rate ~ Jeffreys", "improper"),
        (ROWS, "beta[x1] ~ Normal; sigma = 1", r"beta\[intercept\] has no prior"),
        (ROWS, "beta ~ Normal; beta[x3] ~ Normal; sigma = 1", "Did you mean"),
        (ROWS, "beta ~ Normal", "sigma has no prior"),
        (ROWS, "beta ~ Normal; sigma = 1; phi = 1", "same scale"),
        (tp.Regression([1, 2, 3, 4], [2, 4, 6, 8]), "beta ~ Normal; sigma ~ HalfNormal", "fit y exactly"),
        (tp.Regression([[1, 2], [2, 4], [3, 6], [5, 10]], [2, 1, 6, 8]), "beta ~ Flat; sigma = 1", "improper"),
        (tp.load_case("bioassay").data, "alpha ~ Normal", "no prior but its own"),
    ],
)
def test_refusals(data, prior, message):
    with pytest.raises(tp.InputError, match=message):
        tp.exact(tp.Case(data, prior))


def test_too_many_coefficients_that_are_not_gaussian():
    with pytest.raises(ReachError, match="51 continuous parameters"):
        tp.exact(tp.Case(tp.load_case("regression-50").data, "beta ~ Cauchy(0, 1); sigma ~ HalfNormal"))


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        (stats.norm(1e6, 3), stats.norm(-2, 0.001), stats.norm(1e6 + 2, np.hypot(3, 0.001))),
        (stats.cauchy(1, 2), stats.cauchy(5, 0.1), stats.cauchy(-4, 2.1)),
        (stats.expon(), stats.expon(), stats.laplace()),
        (stats.uniform(), stats.uniform(), stats.triang(0.5, -1, 2)),
    ],
)
def test_differences_with_closed_forms(first, second, expected):
    found, levels = Difference(ClosedForm(first), ClosedForm(second)), np.array([1e-6, *LEVELS])
    assert found.error < 1e-8
    np.testing.assert_allclose(found.cdf(expected.ppf(levels)), levels, rtol=0, atol=1e-10)
    assert found.support() == expected.support()


@pytest.mark.parametrize("prior", ["mu ~ Laplace(3, 1); phi ~ Gamma(2, 2)", "mu ~ Normal(0, 5); sigma ~ HalfCauchy(2)"])
def test_two_groups_against_quadrature(prior):
    posterior = tp.exact(tp.Case(GROUPS, prior))
    a, b = (tp.exact(tp.Case(group, prior)) for group in GROUPS.groups)

    def below(first, second, d):
        cuts = np.union1d(second.from_score(np.linspace(-6.5, 6.5, 14)), [3, 3 - d])
        x, weights = np.polynomial.legendre.leggauss(30)
        x = cuts[:-1, None] + np.diff(cuts)[:, None] * (x + 1) / 2
        return first.cdf(x + d) * second.pdf(x) @ weights @ np.diff(cuts) / 2

    for level, d in zip(LEVELS, posterior["difference"].ppf(LEVELS), strict=True):
        assert below(a["mu"], b["mu"], d) == pytest.approx(level, abs=1e-9)
    assert posterior.predictive.cdf(1) == pytest.approx(below(a.predictive, b.predictive, 1), abs=1e-9)
    assert posterior.error_bound < 1e-7
    assert posterior["phi[b]"].median() == b["phi"].median()
    assert posterior.log_evidence == a.log_evidence + b.log_evidence


def test_two_groups_far_from_zero_keep_to_their_bound():
    def solved(at):
        groups = tp.TwoGroups(tp.Summary(11, at + 0.25, 0.1), tp.Summary(9, at, 0.1))
        return tp.exact(tp.Case(groups, f"mu ~ Normal({at}, 1); sigma ~ HalfNormal"))

    far = solved(1e8)
    assert far.error_bound < 1e-4
    assert_same(far["difference"], solved(0)["difference"], far.error_bound)


def test_the_bayes_factor_of_no_difference():
    posterior = tp.exact(tp.Case(GROUPS, "mu ~ Normal(0, 5); sigma = 2"))
    # Given that the means are equal, their prior is the product of the two.
    y = GROUPS.observations()
    null = stats.multivariate_normal(np.zeros(len(y)), 4 * np.eye(len(y)) + 25 / 2).logpdf(y)
    assert posterior.log_bayes_factor(difference=0) == pytest.approx(posterior.log_evidence - null, abs=1e-8)


@pytest.mark.parametrize("rows", [2, 40, 200_000])
def test_a_conjugate_regression_written_as_independent_priors(rows):
    rng = np.random.default_rng(0)
    x = rng.normal(50, 3, (rows, 2))
    data = tp.Regression(x, x @ [0.5, -1] + rng.normal(size=rows), ["a", "b"])
    found = tp.exact(tp.Case(data, "beta ~ Normal(1, 2 * sigma); phi ~ Gamma(5, 10)"))
    closed = tp.exact(tp.Case(data, "NormalInverseGamma(m0=1, n0=0.25, s2_0=2, v0=10)"))
    for label in [*closed.entries, "sigma2", "phi"]:
        assert_same(found[label], closed[label])
        assert_same(found.prior[label], closed.prior[label])
    assert_same(found.predictive, closed.predictive)
    assert_same(found.prior_predictive, closed.prior_predictive)
    assert found.log_evidence == pytest.approx(closed.log_evidence, abs=1e-6)
    null = {"beta[b]": 0}
    assert found.log_bayes_factor(**null) == pytest.approx(closed.log_bayes_factor(**null), abs=1e-6)
    point = found.prior.from_scores(scores := rng.normal(size=(5, 4)))
    np.testing.assert_allclose(found.prior.to_scores(point), scores, atol=1e-7)
    np.testing.assert_allclose(found.prior.logpdf(point), closed.prior.logpdf(point), atol=1e-7)


def test_a_regression_with_a_laplace_prior_against_quadrature():
    posterior = tp.exact(tp.Case(ROWS, "beta ~ Normal(0, 2); beta[x1] ~ Laplace(0, 0.3); sigma = 3"))
    others = ROWS.design[:, [0, 2]]
    noise = stats.multivariate_normal(cov=9 * np.eye(len(others)) + 4 * others @ others.T)

    def mass(order):
        return quad(
            lambda b: b**order * stats.laplace.pdf(b, 0, 0.3) * noise.pdf(ROWS.y - b * ROWS.x[:, 0]), -9, 9, points=[0]
        )

    assert posterior.log_evidence == pytest.approx(np.log(mass(0)), abs=1e-6)
    assert posterior["beta[x1]"].mean() == pytest.approx(mass(1) / mass(0), abs=1e-7)
    factor = np.log(mass(0)) - noise.logpdf(ROWS.y)
    assert posterior.log_bayes_factor(**{"beta[x1]": 0}) == pytest.approx(factor, abs=1e-6)


@pytest.mark.parametrize("scale", ["sigma = 1", "sigma ~ HalfNormal(2)"])
def test_a_null_of_the_only_coefficient(scale):
    y, prior = [0.3, 1.9, 1.2, 0.8], "~ Cauchy(0, 1); " + scale
    found = tp.exact(tp.Case(tp.Regression({"one": np.ones(4)}, y, intercept=False), "beta " + prior))
    expected = tp.exact(tp.Case(y, "mu " + prior)).log_bayes_factor(mu=0)
    assert found.log_bayes_factor(**{"beta[one]": 0}) == pytest.approx(expected, abs=1e-6)
