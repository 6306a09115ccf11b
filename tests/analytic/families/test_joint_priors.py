"""Priors beyond the closed forms, in each family, against tensor rules over densities that are written out here."""

from itertools import pairwise

import mpmath
import numpy as np
import pymc as pm
import pytest
from scipy import special, stats
from support import density_of

import truepost as tp
from truepost.analytic.distributions.conditional import Conditional
from truepost.cases.priors.distributions import KINDS
from truepost.cases.priors.prior import Prior
from truepost.models.batching import NUMPY

Y = np.array([1.2, 4.9, 2.4, 3.3, 1.9, 4.3])
SCHOOLS = tp.Estimates([28, 8, -3, 7], [15, 10, 16, 11])
slow = pytest.mark.slow
# The arguments that the manual says must be numbers.
FIXED = {"PolyaGamma": "h z", "Rice": "nu b sigma", "VonMises": "mu kappa", "SkewNormal": "alpha"}
FIXED |= {"Wald": "mu lam phi alpha", "ExGaussian": "sigma nu"}


def rule(*edges, panels=24):
    """Gauss's, on so many panels between each two edges."""
    cuts = np.unique([np.linspace(a, b, panels + 1) for a, b in pairwise(edges)])
    nodes, weights = special.roots_legendre(10)
    half = np.diff(cuts)[:, None] / 2
    return (cuts[:-1, None] + half * (nodes + 1)).ravel(), (half * weights).ravel()


def log_rule(low, high):
    t, weights = rule(np.log(low), np.log(high), panels=60)
    return np.exp(t), weights * np.exp(t)


def assert_moments(posterior, weights, **values):
    """`weights` are the joint density of parameters and data, times the rule's."""
    assert posterior.log_evidence == pytest.approx(np.log(weights.sum()), abs=posterior.error_bound + 1e-9)
    weights = weights / weights.sum()
    for label, (x, variance) in values.items():
        mean = (weights * x).sum()
        sd = np.sqrt((weights * ((x - mean) ** 2 + variance)).sum())
        found = posterior.predictive if label == "new" else posterior[label]
        bound = 1e-6 if label == "new" else posterior.error_bound + 1e-9
        assert [found.mean(), found.std()] == pytest.approx([mean, sd], abs=bound * sd), label


def likelihood(mu, sigma, y=Y):
    return stats.norm.pdf(y, mu[..., None], sigma[..., None]).prod(axis=-1)


def normal_weights(log_prior, mu_rule, y=Y):
    (mu, a), (sigma, b) = mu_rule, log_rule(0.02, 3e3)
    mu, sigma = np.meshgrid(mu, sigma, indexing="ij")
    return mu, sigma, np.exp(log_prior(mu, sigma)) * likelihood(mu, sigma, y) * np.outer(a, b)


def cut_normal(mu, sigma):
    return stats.norm.logpdf(mu, 2, 2) - stats.norm.logsf(0, 2, 2) + stats.halfnorm.logpdf(sigma, 0, 0.2 * mu)


NORMAL = {
    "mu ~ Normal(2, 2); sigma ~ HalfNormal(0.2 * mu)": (cut_normal, (0, 25)),
    "mu ~ Normal(1, tau=phi / 4); phi ~ Gamma(mu=1, sigma=0.5)": (
        lambda mu, s: stats.norm.logpdf(mu, 1, 2 * s) + stats.gamma.logpdf(s**-2, 4, 0, 0.25) + np.log(2 / s**3),
        (-60, -5, 10, 60),
    ),
    "mu ~ Logistic(2, 1); sigma2 ~ LogNormal(mu / 4, 0.5)": (
        lambda mu, s: stats.logistic.logpdf(mu, 2) + stats.lognorm.logpdf(s**2, 0.5, 0, np.exp(mu / 4)) + np.log(2 * s),
        (-30, -5, 10, 40),
    ),
    "mu ~ SkewNormal(3, 1, sqrt(sigma)); sigma ~ Wald(2, 3)": (
        lambda mu, s: stats.skewnorm.logpdf(mu, 3, 1, s**0.5) + stats.invgauss.logpdf(s, 2 / 3, 0, 3),
        (-10, -1, 8, 40),
    ),
    "mu ~ LogNormal(1, 0.01); sigma ~ Weibull(2, 3)": (
        lambda mu, s: stats.lognorm.logpdf(mu, 0.01, 0, np.e) + stats.weibull_min.logpdf(s, 2, 0, 3),
        (2.4, 3.1),
    ),
}


@pytest.mark.parametrize("text", [pytest.param(own, marks=[slow] * bool(at)) for at, own in enumerate(NORMAL)])
def test_a_normal_sample(text):
    log_prior, edges = NORMAL[text]
    mu, sigma, weights = normal_weights(log_prior, rule(*edges))
    posterior = tp.exact(case := tp.Case(Y, text))
    assert_moments(posterior, weights, mu=(mu, 0), sigma=(sigma, 0), new=(mu, sigma**2))
    assert density_of(case, posterior=posterior).log_normaliser == pytest.approx(posterior.log_evidence, abs=1e-6)


@slow
def test_bounds_that_move():
    (mu, a), (share, b) = rule(0, 3, 8, 50), rule(0.1, 1)
    mu, share = np.meshgrid(mu, share, indexing="ij")
    weights = stats.gamma.pdf(mu, 4) / 0.9 * likelihood(mu, share * mu) * np.outer(a, b)
    posterior = tp.exact(tp.Case(Y, "mu ~ Gamma(4, 1); sigma ~ Uniform(0.1 * mu, mu)"))
    assert_moments(posterior, weights, mu=(mu, 0), sigma=(share * mu, 0))


@slow
def test_a_mean_whose_prior_has_poles():
    # With mu = sin²(u), the Beta(1/2, 1/2) is uniform.
    u, a = rule(0, np.pi / 2)
    mu, sigma, weights = normal_weights(lambda mu, s: stats.halfnorm.logpdf(s, 0, 3), (np.sin(u) ** 2, a * 2 / np.pi))
    posterior = tp.exact(tp.Case(Y, "mu ~ Beta(0.5, 0.5); sigma ~ HalfNormal(3)"))
    assert_moments(posterior, weights, mu=(mu, 0), sigma=(sigma, 0))


@slow
def test_the_prior_and_bayes_factors():
    posterior = tp.exact(tp.Case(Y, next(iter(NORMAL))))
    draws = posterior.prior.sample(4000, seed=1)
    assert stats.kstest(draws["mu"], stats.truncnorm(-1, np.inf, 2, 2).cdf).pvalue > 1e-4
    assert stats.kstest(draws["sigma"] / draws["mu"], stats.halfnorm(0, 0.2).cdf).pvalue > 1e-4
    # Under the null, mu keeps its prior given that sigma.
    (mu, a), sigma = rule(0, 25), np.array(1.5)
    given = np.exp(cut_normal(mu, sigma)) * a
    null = given @ likelihood(mu, sigma) / given.sum()
    whole = normal_weights(cut_normal, rule(0, 25))[2].sum()
    assert posterior.log_bayes_factor(sigma=1.5) == pytest.approx(np.log(whole / null), abs=1e-6)


@slow
def test_two_groups():
    case, other = tp.Case(tp.TwoGroups(Y, Y[:4] + 1), next(iter(NORMAL))), Y[:4] + 1
    posterior, moments = tp.exact(case), []
    for y in (Y, other):
        mu, _, weights = normal_weights(cut_normal, rule(0, 25), y)
        moments.append([(weights * mu**power).sum() / weights.sum() for power in (1, 2)])
    (first, square), (second, other_square) = moments
    sd, found = np.sqrt(square - first**2 + other_square - second**2), posterior["difference"]
    assert [found.mean(), found.std()] == pytest.approx([first - second, sd], abs=posterior.error_bound * sd)
    assert density_of(case, posterior=posterior).agrees
    assert tp.check(posterior.sample((4, 25_000), 1), case).verdict == "pass"


HIERARCHIES = {
    "mu ~ Laplace(3, 4); tau ~ HalfNormal(5)": lambda mu, tau: (
        stats.laplace.pdf(mu, 3, 4) * stats.halfnorm.pdf(tau, 0, 5)
    ),
    "mu ~ Normal(3, 5 + tau); tau ~ Gamma(2, 1)": lambda mu, tau: (
        stats.norm.pdf(mu, 3, 5 + tau) * stats.gamma.pdf(tau, 2)
    ),
    "mu ~ Logistic(3, 4); tau ~ Gamma(3, exp(-mu / 20))": lambda mu, tau: (
        stats.logistic.pdf(mu, 3, 4) * stats.gamma.pdf(tau, 3, 0, np.exp(mu / 20))
    ),
}


@slow
@pytest.mark.parametrize("text", HIERARCHIES)
def test_a_hierarchy(text):
    (mu, a), (tau, b) = rule(-120, 3, 120), log_rule(1e-11, 3e3)
    mu, tau = np.meshgrid(mu, tau, indexing="ij")
    of_y = stats.norm.pdf(SCHOOLS.y, mu[..., None], np.hypot(tau[..., None], SCHOOLS.se)).prod(axis=-1)
    weights, precision = HIERARCHIES[text](mu, tau) * of_y * np.outer(a, b), tau**-2 + 15**-2
    theta = (mu / tau**2 + 28 / 15**2) / precision, 1 / precision
    posterior = tp.exact(case := tp.Case(SCHOOLS, text))
    assert_moments(posterior, weights, mu=(mu, 0), tau=(tau, 0), **{"theta[1]": theta})
    if "Laplace" in text:
        assert_moments(posterior, weights, new=(mu, tau**2))
    assert density_of(case, posterior=posterior).log_normaliser == pytest.approx(posterior.log_evidence, abs=1e-6)
    assert tp.check(posterior.sample((4, 10_000), 1), case).verdict == "pass"
    draws = posterior.prior.sample(2000, seed=1)
    assert stats.kstest((draws["theta"][:, 0] - draws["mu"]) / draws["tau"], "norm").pvalue > 1e-4


@slow
def test_a_regression():
    x = np.array([0.0, 1, 2, 3, 4, 5])
    text = "beta[intercept] ~ Gamma(3, 1); beta ~ Normal(beta[intercept] / 4, sqrt(sigma)); sigma ~ Weibull(3, 2)"
    axes = rule(0, 22, panels=12), rule(-6, 6, panels=20), rule(0.25, 9, panels=12)
    a, b, sigma = np.meshgrid(*(own[0] for own in axes), indexing="ij", sparse=True)
    weights = (
        np.einsum("i,j,k", *(own[1] for own in axes)) * stats.gamma.pdf(a, 3) * stats.norm.pdf(b, a / 4, sigma**0.5)
    )
    for at, y in zip(x, Y, strict=True):
        weights *= stats.norm.pdf(y, a + b * at, sigma)
    weights *= stats.weibull_min.pdf(sigma, 3, 0, 2)
    posterior = tp.exact(case := tp.Case(tp.Regression({"x": x}, Y), text))
    values = {"beta[intercept]": (a, 0), "beta[x]": (b, 0), "sigma": (sigma, 0), "new": (a + 2.5 * b, sigma**2)}
    assert_moments(posterior, weights, **values)
    assert density_of(case, posterior=posterior).log_normaliser == pytest.approx(posterior.log_evidence, abs=1e-6)


def test_counts():
    def moment(power):
        return mpmath.quad(lambda p: p**power * 6 * p * (1 - p**2) ** 2 * 84 * p**3 * (1 - p) ** 6, [0, 1])

    posterior = tp.exact(tp.Case(tp.Binomial(3, 9), "p ~ Kumaraswamy(2, 3)"))
    assert posterior["p"].mean() == pytest.approx(float(moment(1) / moment(0)), abs=1e-8)
    assert posterior.log_evidence == pytest.approx(float(mpmath.log(moment(0))), abs=1e-8)


def test_a_shape_that_has_no_batched_twin_is_refused():
    with pytest.raises(tp.PriorError, match="alpha of SkewNormal depends on another"):
        tp.exact(tp.Case(Y, "mu ~ SkewNormal(sigma, 0, 2); sigma ~ HalfNormal"))


@slow
@pytest.mark.parametrize(
    ("data", "text"),
    [
        (Y, "mu ~ Normal(2, 2); sigma ~ Weibull(2, mu)"),
        (Y, "mu ~ Truncated(Cauchy(0, 2), lower=0); sigma ~ Mixture([0.5, 0.5], [Gamma(2, 1), LogNormal(1, 0.5)])"),
        (Y, "mu ~ Triangular(0, 8, 1); sigma ~ Shifted(Gamma(2, 1), 0.5)"),
        (tp.TwoGroups(Y, Y[:4] + 1), "mu ~ Gamma(4, 1); sigma ~ Gamma(4, 8 / mu)"),
        (tp.Regression({"x": Y[::-1]}, Y), "beta ~ Gamma(3, 3 / sigma); sigma ~ Gamma(9, 6)"),
        (SCHOOLS, "mu ~ StudentT(4, 0, 5); tau ~ Wald(4, 8)"),
        (tp.Regression({"x": Y[::-1]}, Y), "beta ~ Normal(0, tau=0.2); beta[x] ~ Gumbel(0, sigma); sigma ~ Rice(1, 1)"),
    ],
)
def test_pymc_passes(data, text):
    result = tp.validate(tp.Case(data, text), "nutpie", seed=1)
    assert (result.verdict, result.record.density.agrees) == ("pass", True)


@slow
def test_calibration_draws_from_a_joint_prior():
    case = tp.Case(Y, "mu ~ Gamma(20, 4); sigma ~ Gamma(8, 16 / mu)")
    assert tp.calibrate(case, 10, seed=1).verdict != "fail"


@slow
@pytest.mark.parametrize(
    "name", [name for name, own in KINDS.items() if "mean" in own.roles and not (own.parts or own.vectors)]
)
def test_each_argument_that_may_depend_gives_the_density_of_its_value(name):
    """A batch of arguments, by a shift and a stretch or otherwise, against PyMC's density at each."""
    values = {"lower": 0.1, "upper": 0.9, "c": 0.7, "mu": 0.45, "sigma": 0.2, "q": 0.3, "alpha": 0.3}
    factors, x = np.array([0.9, 1.1]), np.array([0.5, 0.8])
    for form in KINDS[name].forms:
        for key in form:
            given = {own: values.get(own, 1.3) for own in form}
            declared = KINDS[name](**given | {key: given[key] * tp.symbol("phi")})
            try:
                found = Conditional(declared, Prior({"phi": tp.Uniform(0.9, 1.1)}), "mean").at(x, lambda name: factors)
            except tp.PriorError:
                assert key in FIXED.get(name, "").split()
                continue
            expected = pm.logp(getattr(pm, name).dist(**given | {key: given[key] * factors}), x).eval(mode=NUMPY)
            np.testing.assert_allclose(found, expected, atol=1e-9, err_msg=str(declared))
