"""The textbook cases against brute force, and every built-in case against the solver on its PyMC model."""

import numpy as np
import pytest
from scipy import special, stats
from support import density_of

import truepost as tp
from truepost.catalogue import ENTRIES

LEVELS = np.array([0.001, 0.025, 0.5, 0.975, 0.999])
QUICK = ("heights", "binomial", "regression", "change-point")
# A refusal is allowed for these. A wrong answer is not.
REFUSED = {
    "billion-rows": "PyMC's density has rounding noise of 4e-7",
    "nist-mcmc01": "the deterministic mu, near 1e8, gets no marginal",
}


def assert_matches_grid(posterior, log_density, **axes):
    """The trapezoid rule converges geometrically where a smooth density dies out at both ends."""
    grids = dict(zip(axes, np.meshgrid(*axes.values(), indexing="ij"), strict=True))
    logs = log_density(**grids)
    weights = special.softmax(logs)
    for name, values in grids.items():
        label, values = (name[4:], np.exp(values)) if name.startswith("log_") else (name, values)
        mean = (weights * values).sum()
        sd = np.sqrt((weights * (values - mean) ** 2).sum())
        assert [posterior[label].mean(), posterior[label].std()] == pytest.approx([mean, sd], abs=1e-6 * sd)
    if posterior.log_evidence is not None:
        cell = np.prod([axis[1] - axis[0] for axis in axes.values()])
        assert posterior.log_evidence == pytest.approx(special.logsumexp(logs) + np.log(cell), abs=1e-6)


def test_bioassay():
    def log_density(alpha, beta):
        p = special.expit(alpha[..., None] + beta[..., None] * [-0.86, -0.3, -0.05, 0.73])
        return stats.binom.logpmf([0, 1, 3, 5], 5, p).sum(axis=-1)

    assert_matches_grid(tp.exact("bioassay"), log_density, alpha=np.arange(-12, 30, 0.2), beta=np.arange(-10, 150, 0.4))


def test_student_t_mean():
    y = tp.load_case("student-t-mean").data.y

    def log_density(mu, log_sigma):
        sigma = np.exp(log_sigma)
        prior = stats.norm.logpdf(mu, 0, 10) + stats.halfnorm.logpdf(sigma, 0, 5) + log_sigma
        return prior + stats.t.logpdf(y, 4, mu[..., None], sigma[..., None]).sum(axis=-1)

    axes = {"mu": np.arange(-5, 11, 0.1), "log_sigma": np.arange(-2, 3, 0.05)}
    assert_matches_grid(tp.exact("student-t-mean"), log_density, **axes)


def test_two_peaks():
    y, posterior = tp.load_case("two-peaks").data.y, tp.exact("two-peaks")

    def log_density(theta):
        return stats.norm.logpdf(theta, 0, 100) + stats.cauchy.logpdf(y, theta[:, None]).sum(axis=1)

    assert_matches_grid(posterior, log_density, theta=np.arange(-50, 150, 0.02))
    assert len(posterior["theta"].hdr()) == 2


def test_change_point():
    y, posterior = tp.load_case("change-point").data.y, tp.exact("change-point")

    def log_evidence(part):
        """Each count is negative binomial given those before it."""
        seen = np.arange(len(part))
        return stats.nbinom.logpmf(part, 2 + np.cumsum(part) - part, (1 + seen) / (2 + seen)).sum()

    times = np.arange(1, len(y))
    logs = np.array([log_evidence(y[:at]) + log_evidence(y[at:]) for at in times]) - np.log(len(times))
    assert posterior.log_evidence == pytest.approx(special.logsumexp(logs), abs=1e-6)
    np.testing.assert_allclose(posterior["switch"].pdf(times), special.softmax(logs), atol=1e-7)
    early = stats.gamma.cdf(3, 2 + np.cumsum(y)[:-1], scale=1 / (1 + times)) @ special.softmax(logs)
    assert posterior["early"].cdf(3) == pytest.approx(early, abs=1e-7)


@pytest.mark.slow
def test_varying_intercepts():
    data, posterior = tp.load_case("varying-intercepts").data, tp.exact("varying-intercepts")
    shared, together = 25 + 25 * np.outer(data.x, data.x), data.group[:, None] == data.group

    def log_density(log_tau, log_sigma):
        found = np.empty(log_tau.shape)
        for row, (tau, sigma) in enumerate(zip(np.exp(log_tau[:, 0]), np.exp(log_sigma), strict=True)):
            spectrum, vectors = np.linalg.eigh(shared + tau**2 * together)
            found[row] = stats.norm.logpdf(data.y @ vectors, 0, np.sqrt(spectrum + sigma[:, None] ** 2)).sum(axis=1)
        return found + sum(stats.halfnorm.logpdf(np.exp(own), 0, 2) + own for own in (log_tau, log_sigma))

    assert_matches_grid(posterior, log_density, log_tau=np.arange(-4, 3, 0.1), log_sigma=np.arange(-2, 1.5, 0.04))
    prior = posterior.prior
    point = prior.from_scores(scores := np.random.default_rng(0).standard_normal((4000, len(prior.labels))))
    np.testing.assert_allclose(prior.to_scores(point), scores, atol=1e-9)
    assert stats.kstest(point["alpha"][:, 0], prior["alpha[0]"].cdf).pvalue > 1e-4
    assert prior["alpha[0]"].var() == pytest.approx(5**2 + 2**2)


@pytest.mark.parametrize("name", ["student-t-mean", "change-point", "two-peaks"])
def test_data_simulated_from_the_prior_fit_the_same_model(name):
    case, rng = tp.load_case(name), np.random.default_rng(0)
    truth = {label: values[0] for label, values in tp.exact(case).prior.sample(1, rng).items()}
    assert density_of(case.with_data(case.data.simulate(truth, rng))).agrees


def marked(name):
    refusal = [pytest.mark.xfail(reason=REFUSED[name], raises=tp.InputError)] if name in REFUSED else []
    return pytest.param(name, marks=[pytest.mark.slow] * (name not in QUICK) + refusal)


@pytest.mark.parametrize("name", [marked(name) for name in ENTRIES])
def test_the_solver_reproduces_each_case_from_its_pymc_model(name):
    family, solved = tp.exact(name), tp.exact(tp.pymc_model(name))
    for label in family.entries:
        expected, found = family[label], solved[label]
        # A large deterministic is solved on demand, outside the posterior's own bound.
        bound = family.error_bound + max(solved.error_bound, getattr(found, "error_bound", 0))
        points = expected.ppf(LEVELS)
        assert (np.abs(found.ppf(LEVELS) - points) <= bound * expected.unit_at(points)).all(), label
        if np.isfinite(expected.var()):
            assert [found.mean(), found.std()] == pytest.approx(
                [expected.mean(), expected.std()], abs=bound * expected.std()
            ), label


def test_the_unknown_total_by_its_sum():
    posterior, totals = tp.exact("unknown-total"), np.arange(5, 90)
    masses = stats.poisson.pmf(totals, 9) * stats.binom.pmf(5, totals, 0.6)
    np.testing.assert_allclose(posterior["total"].pdf(totals), masses / masses.sum(), atol=1e-14)
    assert posterior.log_evidence == pytest.approx(np.log(masses.sum()), abs=1e-12)


def test_the_shares_by_scipys_dirichlet_multinomial():
    posterior, y = tp.exact("shares"), tp.load_case("shares").data.y
    assert posterior.log_evidence == pytest.approx(stats.dirichlet_multinomial.logpmf(y, [2] * 4, y.sum()), abs=1e-12)
    assert [posterior[f"p[{at}]"].var() for at in range(4)] == pytest.approx(stats.dirichlet(y + 2).var(), rel=1e-12)


def test_the_middle_of_the_ordered_means_by_one_integral():
    posterior, x = tp.exact("ordered-means"), np.linspace(-9, 11, 401)
    weights = stats.norm.cdf(x, 0) * stats.norm.pdf(x, 1.5) * stats.norm.sf(x, 1)
    assert posterior["mu[1]"].mean() == pytest.approx(weights @ x / weights.sum(), abs=posterior.error_bound)
