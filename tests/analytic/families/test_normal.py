"""Hard corners of the normal family."""

import math

import mpmath
import numpy as np
import pytest
from scipy import integrate, stats

from truepost import exact
from truepost.analytic.distributions.priors import density_of
from truepost.analytic.families.normal.general import AnyMeanPosterior
from truepost.analytic.families.normal.likelihood import SufficientStatistics
from truepost.analytic.families.normal.semiconjugate import NormalMeanPosterior
from truepost.analytic.quadrature.scale_axis import ScalePrior
from truepost.cases.case import Case
from truepost.cases.errors import AccuracyError, ImproperPosteriorError, InputError
from truepost.cases.families.normal import Summary
from truepost.cases.priors import distributions

from .. import oracle

LEVELS = oracle.LEVELS
CONJUGATE = "NormalGamma(m0=35, n0=25, s2_0=156.25, v0=24)"


def solved(data, prior):
    return exact(Case(Summary(*data), prior))


@pytest.mark.parametrize(
    ("data", "prior", "predictive"),
    [
        ((12, 0, 1), "mu ~ StudentT(30, 50, 0.001); sigma ~ HalfCauchy(1)", False),
        ((12, 0, 1), "mu ~ Laplace(0.3, 0.1); sigma ~ Exponential(1)", True),
        ((12, 0, 1), "mu ~ TruncatedNormal(0, 1, 40, 41); sigma2 ~ HalfNormal(100)", False),
        ((2, 0, 1), "mu ~ Normal(0, 5); sigma ~ LogNormal(5, 1e-4)", True),
        ((3, 3, 1), "mu ~ Normal(0, 10); phi ~ Gamma(0.001, 0.001)", True),
        ((2, 3, 0), "mu ~ Normal(0, 10); sigma ~ Gamma(1.2, 1)", True),
        ((5, 3, 0), "mu ~ Uniform(4, 8); sigma ~ Jeffreys", False),
        ((10_000, -1, 0.124), "mu ~ Normal(1.3, 1.7); sigma2 ~ Uniform(0, 0.0005)", True),
        ((10_000, 0, 1), "mu ~ Normal(18, 0.002); phi ~ TruncatedNormal(80, 3.6, 27)", True),
        ((4, 0, 1), "mu ~ Normal(0, 5); sigma ~ TruncatedNormal(-1e5, 10, 0.5, 0.6)", True),
        ((9, 3e-9, 1e-9), "mu ~ Cauchy(0, 1e-9); phi ~ Gamma(2, 2e-18)", False),
    ],
)
def test_hard_shapes(data, prior, predictive):
    case = Case(Summary(*data), prior)
    posterior = exact(case)
    errors = oracle.normal_errors(posterior, case, predictive=predictive)
    assert max(errors.values()) < min(posterior.error_bound, 1e-8), errors


@pytest.mark.parametrize(
    ("data", "prior"),
    [
        ((10**9, 3.5, 2), "mu ~ Normal(0, 10); sigma ~ HalfCauchy(5)"),
        ((10**9, 3.5, 0.24197), "mu ~ Normal(0, 10 * sigma); phi ~ Gamma(2, 1)"),
        ((30, 1e9 + 0.3, 1), "mu ~ Normal(1e9, 10); sigma ~ Exponential(1)"),
    ],
)
def test_the_bound_covers_what_doubles_round_away(data, prior):
    case = Case(Summary(*data), prior)
    posterior = exact(case)
    errors = oracle.normal_errors(posterior, case, oracle.MPMATH)
    assert max(errors.values()) < posterior.error_bound < 1e-5
    assert max(error for key, error in errors.items() if "sigma" in key) < 1e-8


@pytest.mark.parametrize("route", [NormalMeanPosterior, AnyMeanPosterior])
@pytest.mark.parametrize(
    ("n", "v0"), [(28, 24), (2, 0.002), (2, 2.002), (3, 1), (10**9, 3), (2, 1e6), (3, 1 + math.pi / 1000)]
)
def test_grids_reproduce_the_normal_gamma(route, n, v0):
    """Including moments that barely exist, and those that barely do not."""
    closed = solved((n, 5, 2), f"NormalGamma(m0=3, n0=4, s2_0=9, v0={v0})")
    scale_prior = ScalePrior(density_of(distributions.Gamma(v0 / 2, v0 * 9 / 2)), -2.0)
    grid = route(SufficientStatistics(n, 5, (n - 1) * 4), density_of(distributions.Normal(3, 0.5)), True, scale_prior)
    pairs = [(closed[label], grid[label]) for label in ("mu", "sigma", "sigma2", "phi")]
    for wanted, found in [*pairs, (closed.predictive, grid.predictive)]:
        figures = [[each.mean(), each.std(), *each.ppf(LEVELS)] for each in (found, wanted)]
        assert figures[0] == pytest.approx(figures[1], rel=0, abs=1e-9 * wanted.unit, nan_ok=True)
        assert found.pdf(figures[1][2:]) == pytest.approx(wanted.pdf(figures[1][2:]), rel=1e-8, abs=0)
    assert grid.log_evidence == pytest.approx(closed.log_evidence, rel=1e-15, abs=1e-11)
    assert grid.log_bayes_factor(mu=5) == pytest.approx(closed.log_bayes_factor(mu=5), rel=0, abs=1e-11 + n / 1e15)
    scores = np.random.default_rng(0).standard_normal((200, 2))
    point = closed.from_scores(scores)
    assert grid.to_scores(point) == pytest.approx(scores, abs=1e-8)
    assert grid.logpdf(point) == pytest.approx(closed.logpdf(point), abs=1e-8)


@pytest.mark.parametrize("n", [1, 2])
def test_moments_that_barely_exist_under_the_vague_gamma(n):
    def moment(order):
        def density(t):
            variance = mpmath.exp(2 * t)
            spread = 100 + variance / n
            exponent = (order - 0.002 - (n - 1)) * t - (0.001 + (n - 1) / 2) / variance - 4.5 / spread
            return mpmath.exp(exponent) / mpmath.sqrt(spread)

        return mpmath.quad(density, [-8, -4, -2, 0, 2, 4, 8, 30, 300, 3000, 30_000])

    sigma = solved((n, 3, n - 1), "mu ~ Normal(0, 10); phi ~ Gamma(0.001, 0.001)")["sigma"]
    assert sigma.mean() == pytest.approx(float(moment(1) / moment(0)), rel=1e-10)
    square = float(moment(2) / moment(0)) if n == 2 else math.inf
    assert sigma.var() + sigma.mean() ** 2 == pytest.approx(square, rel=1e-10)


@pytest.mark.parametrize(("n", "nu"), [(1, 1), (2, 0.3)])
def test_the_grid_in_two_dimensions_against_integrating_sigma_out_first(n, nu):
    """Here the variance of μ, or that of σ, barely exists."""
    shape = mpmath.mpf(0.001) + n / 2

    def integral(function):
        def density(v):
            mu = 3 + mpmath.sinh(v)
            rate = 0.001 + (n - 1) / 2 + n * (mu - 3) ** 2 / 2
            return function(mu, rate) * (1 + mu**2 / 100 / nu) ** (-(nu + 1) / 2) / rate**shape * mpmath.cosh(v)

        steps = [0, 0.05, 0.5, 2, 4, 8, 30, 300, 3000, 30_000]
        return mpmath.quad(lambda v: density(v) + density(-v), steps)

    posterior = solved((n, 3, n - 1), f"mu ~ StudentT({nu}, 0, 10); phi ~ Gamma(0.001, 0.001)")
    total, mu = integral(lambda mu, rate: 1), posterior["mu"]
    found = [mu.mean(), mu.var() + mu.mean() ** 2, posterior["sigma"].mean()]
    ratio = mpmath.gamma(shape - 0.5) / mpmath.gamma(shape)
    wanted = [lambda mu, rate: mu, lambda mu, rate: mu**2, lambda mu, rate: ratio * rate**0.5]
    assert found == pytest.approx([float(integral(function) / total) for function in wanted], rel=1e-9)


@pytest.mark.parametrize(
    ("n", "prior", "of_mu", "of_sigma"),
    [
        (2, "Reference", 0, 0),
        (3, "Reference", 1, 1),
        (4, "Reference", 2, 2),
        (1, "mu ~ Flat; sigma ~ HalfCauchy(1)", 0, 0),
        (1, "mu ~ Normal(0, 1); sigma ~ HalfCauchy(1)", 2, 1),
        (2, "mu ~ Normal(0, 1); sigma ~ HalfFlat", 2, 0),
        (2, "mu ~ Cauchy(0, 1); sigma ~ HalfFlat", 1, 0),
        (2, "JZS(m0=0)", 1, 1),
    ],
)
def test_only_the_moments_that_exist_are_finite(n, prior, of_mu, of_sigma):
    posterior = solved((n, 1, 2 * (n > 1)), prior)
    for marginal, count in [
        (posterior["mu"], of_mu),
        (posterior["sigma"], of_sigma),
        (posterior.predictive, of_sigma),
    ]:
        assert [math.isfinite(marginal.mean()), math.isfinite(marginal.var())] == [count > 0, count > 1]
    assert of_mu or math.isnan(posterior["mu"].mean())
    assert of_sigma or posterior["sigma"].mean() == math.inf


@pytest.mark.parametrize(
    ("data", "prior", "cause"),
    [
        ((2, 3, 0), "mu ~ Normal(0, 10); sigma ~ Uniform(0, 50)", "sigma = 0"),
        ((2, 3, 0), "mu ~ Cauchy(0, 10); sigma ~ TruncatedNormal(1e6, 1, 0)", "sigma = 0"),
        ((3, 3, 0), "mu ~ Uniform(3, 4); sigma2 ~ Exponential(1)", "sigma = 0"),
        ((1, 3, 0), "mu ~ Laplace(0, 1); sigma ~ Jeffreys", "sigma = 0"),
        ((2, 3, 0), "JZS(m0=0)", "sigma = 0"),
        ((5, 3, 0), "Reference", "sigma = 0"),
        ((1, 3, 0), "Reference", "too few"),
        ((1, 3, 0), "mu ~ Normal(0, 1); sigma ~ HalfFlat", "too few"),
        ((3, 3, 1), "mu ~ Flat; sigma2 ~ HalfFlat", "too few"),
    ],
)
def test_improper_posteriors_are_refused_with_the_cause(data, prior, cause):
    with pytest.raises(ImproperPosteriorError, match=cause):
        solved(data, prior)


def test_a_moment_out_of_reach_leaves_the_lower_ones():
    case = Case(Summary(2, 0, 1), "mu ~ Normal(0, 5); sigma ~ LogNormal(0, 10)")
    posterior = exact(case)
    assert max(oracle.normal_errors(posterior, case).values()) < posterior.error_bound < 1e-8
    with pytest.raises(AccuracyError, match="moment"):
        posterior["sigma2"].var()


def test_what_doubles_cannot_hold_is_refused():
    with pytest.raises(AccuracyError, match="too sharp"):
        solved((10**12, 0, 1), "mu ~ Normal(0, 1); sigma ~ LogNormal(5, 1e-7)")
    with pytest.raises(AccuracyError, match="diffuse"):
        solved((1, 0, 0), "mu ~ Normal(0, 1); sigma ~ Gamma(0.001, 0.001)")


def test_a_vague_conjugate_prior_has_tails_beyond_1e154():
    mu = solved((5, 3, 2), "NormalGamma(m0=0, n0=1, s2_0=1, v0=0.002)").prior["mu"]
    tail = float(mpmath.betainc(0.001, 0.5, 0, 0.002 / mpmath.mpf(1e200) ** 2, regularized=True) / 2)
    assert (mu.sf(1e200), mu.cdf(-1e200), 1 - mu.cdf(1e200)) == pytest.approx([tail] * 3, rel=1e-12)
    assert mu.isf(tail) == pytest.approx(1e200, rel=1e-9)
    assert mu.interval(0.95) == (-math.inf, math.inf)


def test_updating_in_batches_equals_updating_at_once():
    rows = np.random.default_rng(0).normal(50, 20, 30)
    whole, first = exact(Case(rows, CONJUGATE)), exact(Case(rows[:1], CONJUGATE))
    second = first.update(rows[1:])
    assert second.hyperparameters == pytest.approx(whole.hyperparameters, rel=1e-14)
    assert first.log_evidence + second.log_evidence == pytest.approx(whole.log_evidence, rel=1e-14)


@pytest.mark.parametrize("prior", ["Normal(1, 2)", "Laplace(1, 0.5 * sigma)", "Cauchy(9, 0.01)", "Uniform(3.5, 9)"])
def test_known_sigma(prior):
    rows, sigma = np.array([2.0, 3.5, 4.1]), 1.5
    posterior = exact(Case(rows, [f"mu ~ {prior}", f"phi = {sigma**-2}"]))
    frozen = {"N": stats.norm(1, 2), "L": stats.laplace(1, 0.75), "C": stats.cauchy(9, 0.01)}.get(
        prior[0], stats.uniform(3.5, 5.5)
    )
    mu, news = posterior["mu"], posterior.predictive.ppf(LEVELS)
    xs = mu.ppf(LEVELS)
    points, weights = oracle.rule(np.unique([*np.arange(-9, 16, 0.5), *xs, *9 + oracle.ladder(0.01, 0.5)]))
    weights *= frozen.pdf(points) * stats.norm(points[:, None], sigma).pdf(rows).prod(axis=1)
    assert posterior.log_evidence == pytest.approx(math.log(weights.sum()), abs=1e-11)
    null = stats.norm(4, sigma).logpdf(rows).sum()
    assert posterior.log_bayes_factor(mu=4) == pytest.approx(math.log(weights.sum()) - null, abs=1e-11)
    weights /= weights.sum()
    noise = stats.norm(points, sigma)
    assert (points < xs[:, None]) @ weights == pytest.approx(LEVELS, abs=1e-12)
    assert (mu.mean(), mu.var()) == pytest.approx((points @ weights, (points - mu.mean()) ** 2 @ weights), abs=1e-11)
    assert noise.cdf(news[:, None]) @ weights == pytest.approx(LEVELS, abs=1e-12)
    assert posterior.predictive.pdf(news) == pytest.approx(noise.pdf(news[:, None]) @ weights, abs=1e-12)
    assert posterior.prior["mu"].ppf(LEVELS) == pytest.approx(frozen.ppf(LEVELS), rel=1e-9)


def test_noise_far_narrower_than_the_prior_leaves_its_density():
    predictive = solved((3, 0, 1), ["mu ~ Cauchy(0, 1e6)", "sigma = 1e-6"]).prior_predictive
    points = np.array([-1e13, -1e6, 0, 3e5, 1e9])
    assert predictive.pdf(points) == pytest.approx(stats.cauchy(0, 1e6).pdf(points), rel=1e-10, abs=0)


@pytest.mark.parametrize(
    ("mean", "z"),
    [
        ("Normal(1, 2)", stats.norm(0, 2)),
        ("Cauchy(1, 2)", stats.cauchy(0, 2)),
        ("StudentT(2.01, 1, 2)", stats.t(2.01, 0, 2)),
        ("StudentT(4, 1, 2 * sigma)", stats.t(4, 0, 2)),
        ("Laplace(1, 2 * sigma)", stats.laplace(0, 2)),
        ("Uniform(-1, 3)", stats.uniform(-2, 4)),
    ],
)
def test_the_prior_and_its_predictive(mean, z):
    prior, of_sigma = solved((5, 1, 2), f"mu ~ {mean}; sigma ~ Gamma(5, 2)").prior, stats.gamma(5, scale=0.5)
    t, weights = oracle.rule(np.arange(-8, 4.0, 0.75))
    sigma = np.exp(t)
    weights, multiple = weights * sigma * of_sigma.pdf(sigma), sigma if "sigma" in mean else sigma**0
    assert prior["sigma"].ppf(LEVELS) == pytest.approx(of_sigma.ppf(LEVELS), rel=1e-10)
    assert z.cdf((prior["mu"].ppf(LEVELS)[:, None] - 1) / multiple) @ weights == pytest.approx(LEVELS, abs=1e-11)
    variance = z.var() * (multiple**2 @ weights) + 7.5 if "Cauchy" not in mean else math.inf
    assert prior.predictive.var() == pytest.approx(variance, rel=1e-9)
    for level, new in zip(LEVELS, prior.predictive.ppf(LEVELS) - 1, strict=True):
        kinks = np.clip((new - np.outer(multiple, [-2, 0, 2])) / sigma[:, None], -9, 9)
        noise, lengths = oracle.rule(np.sort(np.hstack([kinks, np.tile(np.arange(-9, 9.1, 0.5), (len(t), 1))])))
        rest, lengths = (new - sigma[:, None] * noise) / multiple[:, None], lengths * stats.norm.pdf(noise)
        assert (z.cdf(rest) * lengths).sum(axis=1) @ weights == pytest.approx(level, abs=1e-11)
        height = (z.pdf(rest) * lengths).sum(axis=1) / multiple @ weights
        assert prior.predictive.pdf(new + 1) == pytest.approx(height, rel=1e-9)
    point = prior.sample(20, seed=0)
    multiple = point["sigma"] if "sigma" in mean else 1
    wanted = z.logpdf((point["mu"] - 1) / multiple) - np.log(multiple) + of_sigma.logpdf(point["sigma"])
    assert prior.logpdf(point) == pytest.approx(wanted, abs=1e-10)


@pytest.mark.parametrize("prior", ["mu ~ Normal(0, 2)", "mu ~ Laplace(0, 1 * sigma)", "mu ~ Normal(0, 2 * sigma)"])
def test_under_the_null_sigma_keeps_its_prior(prior):
    rows = np.array([2.0, 3.5, 4.1, 0.2])
    posterior = exact(Case(rows, [prior, "sigma2 ~ InverseGamma(3, 5)"]))
    null = stats.multivariate_t(np.ones(4), 5 / 3, df=6).logpdf(rows)
    assert posterior.log_bayes_factor(mu=1) == pytest.approx(posterior.log_evidence - null, abs=1e-11)


def test_a_bayes_factor_needs_a_proper_prior_for_mu():
    with pytest.raises(InputError, match="proper prior"):
        solved((5, 1, 2), "Reference").log_bayes_factor(mu=0)


@pytest.fixture
def register(monkeypatch):
    def add(name, exact):
        monkeypatch.setitem(distributions.KINDS, name, None)
        distributions.register_distribution(name, exact=exact, pymc=None)

    return add


@pytest.mark.parametrize(
    ("frozen", "prior", "built_in"),
    [
        (stats.t(2.5, 40, 0.01), "mu ~ {}; sigma ~ HalfNormal(5)", "StudentT(2.5, 40, 0.01)"),
        (stats.laplace(1.2, 0.3), "mu ~ {}; sigma ~ HalfNormal(5)", "Laplace(1.2, 0.3)"),
        (stats.uniform(2, 3), "mu ~ {}; sigma ~ HalfNormal(5)", "Uniform(2, 5)"),
        (stats.norm(1e4, 1), "mu ~ {}; sigma ~ HalfCauchy(5)", "Normal(1e4, 1)"),
        (stats.halfcauchy(0, 2), "mu ~ Normal(0, 5); sigma ~ {}", "HalfCauchy(2)"),
        (stats.gamma(0.4, scale=2), "mu ~ Normal(0, 5); phi ~ {}", "Gamma(0.4, 0.5)"),
        (stats.lognorm(0.001, scale=math.exp(4)), "mu ~ Flat; sigma2 ~ {}", "LogNormal(4, 0.001)"),
    ],
)
def test_a_registered_distribution_agrees_with_its_built_in_twin(register, frozen, prior, built_in):
    register("Mine", lambda: frozen)
    mine, twin = (solved((4, 1, 2), prior.format(name)) for name in ("Mine", built_in))
    assert mine.log_evidence == pytest.approx(twin.log_evidence, abs=1e-9)
    pairs = [(mine["mu"], twin["mu"]), (mine["sigma"], twin["sigma"])]
    if twin.prior is not None:
        pairs.append((mine.prior_predictive, twin.prior_predictive))
    for found, wanted in pairs:
        figures = [[each.mean(), each.std(), *each.ppf(LEVELS[1:-1])] for each in (found, wanted)]
        assert figures[0] == pytest.approx(figures[1], rel=0, abs=1e-8 * wanted.unit, nan_ok=True)


@pytest.mark.parametrize(
    "frozen",
    [stats.gamma(2.5), stats.triang(0.3, -1, 4), stats.gumbel_r(3, 0.2), stats.lognorm(1), stats.pareto(1.5)],
    ids=lambda frozen: frozen.dist.name,
)
def test_registered_priors_with_bounds_kinks_and_skew(register, frozen):
    register("Mine", lambda: frozen)
    posterior = solved((1, 1, 0), ["mu ~ Mine", "sigma = 2"])
    low = max(frozen.support()[0], -20)
    total, _ = integrate.quad(
        lambda mu: frozen.pdf(mu) * stats.norm.pdf(1, mu, 2), low, 20, points=[0.2, 2, 3, 5], epsabs=1e-13
    )
    assert posterior.log_evidence == pytest.approx(math.log(total), abs=1e-9)
    prior = posterior.prior["mu"]
    assert prior.ppf(LEVELS) == pytest.approx(frozen.ppf(LEVELS), rel=1e-9, abs=1e-9)
    assert (prior.mean(), prior.var()) == pytest.approx((frozen.mean(), frozen.var()), rel=1e-9)


@pytest.mark.parametrize("frozen", [stats.beta(0.5, 0.5), stats.gamma(0.5)], ids=["beta", "gamma"])
def test_a_pole_in_the_prior_of_mu_is_refused(register, frozen):
    register("Mine", lambda: frozen)
    with pytest.raises(AccuracyError, match="infinite at a bound"):
        solved((4, 1, 2), ["mu ~ Mine", "sigma = 2"])
