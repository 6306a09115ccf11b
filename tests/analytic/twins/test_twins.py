"""The twins against textbook formulas in mpmath, and against SciPy's multivariate densities."""

import mpmath as mp
import numpy as np
import pytest
from scipy import special, stats

from truepost.analytic.twins.composite import Censored, Truncated
from truepost.analytic.twins.table import TWINS
from truepost.analytic.twins.targets import STEP_TARGETS, in_order
from truepost.analytic.twins.univariate import Frozen


def jones_faddy(x, a, b, mu, sigma):
    r = (x - mu) / sigma / mp.sqrt(a + b + ((x - mu) / sigma) ** 2)
    return (1 + r) ** (a + 0.5) * (1 - r) ** (b + 0.5) / (2 ** (a + b - 1) * mp.beta(a, b) * mp.sqrt(a + b) * sigma)


def polya_gamma(x, h, z):
    """By inverting its Laplace transform."""
    untilted = mp.invertlaplace(lambda t: mp.exp(-h * (r := mp.sqrt(t / 2))) * (2 / (1 + mp.exp(-2 * r))) ** h, x)
    return mp.cosh(z / 2) ** h * mp.exp(-(z**2) * x / 2) * untilted


# Those that the twins write out, or reach through another distribution.
DENSITIES = {
    "AsymmetricLaplace": lambda x, kappa, mu, b: (
        b / (kappa + 1 / kappa) * mp.exp(-abs(x - mu) * b * kappa ** mp.sign(x - mu))
    ),
    "ExGaussian": lambda x, mu, sigma, nu: (
        mp.exp((mu - x) / nu + sigma**2 / (2 * nu**2)) * mp.ncdf((x - mu) / sigma - sigma / nu) / nu
    ),
    "HalfStudentT": lambda x, nu, sigma: (
        2 * (1 + (x / sigma) ** 2 / nu) ** (-(nu + 1) / 2) / (sigma * mp.sqrt(nu) * mp.beta(nu / 2, 0.5))
    ),
    "Kumaraswamy": lambda x, a, b: a * b * x ** (a - 1) * (1 - x**a) ** (b - 1),
    "LogitNormal": lambda x, mu, sigma: mp.npdf(mp.log(x / (1 - x)), mu, sigma) / (x * (1 - x)),
    "PolyaGamma": polya_gamma,
    "Rice": lambda x, nu, sigma: (
        x / sigma**2 * mp.exp(-(x**2 + nu**2) / (2 * sigma**2)) * mp.besseli(0, x * nu / sigma**2)
    ),
    "SkewNormal": lambda x, alpha, mu, sigma: 2 * mp.npdf(x, mu, sigma) * mp.ncdf(alpha * (x - mu) / sigma),
    "SkewStudentT": jones_faddy,
    "VonMises": lambda x, mu, kappa: mp.exp(kappa * mp.cos(x - mu)) / (2 * mp.pi * mp.besseli(0, kappa)),
    "Wald": lambda x, mu, lam: mp.sqrt(lam / (2 * mp.pi * x**3)) * mp.exp(-lam * (x - mu) ** 2 / (2 * mu**2 * x)),
    "DiscreteWeibull": lambda x, q, beta: q ** (x**beta) - q ** ((x + 1) ** beta),
}


def settings(name, extreme, seed=0):
    form, rng = TWINS[name][0], np.random.default_rng(seed)
    return [(own, form.exact(own)) for own in (form.extremes(rng, {}) if extreme else [form.ordinary(rng)])]


@pytest.mark.parametrize("extreme", [False, pytest.param(True, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", [pytest.param(own, marks=[pytest.mark.slow] * (own[0] == "P")) for own in DENSITIES])
def test_density_is_the_textbook_s(name, extreme):
    for setting, exact in settings(name, extreme):
        points = exact.univariate.from_score(np.array([-5.0, -2, 0.1, 2, 5]))
        points = points[(points != 1) & (points != 0)]
        with mp.workdps(160 if extreme else 50):
            numbers = {key: mp.mpf(float(own)) for key, own in setting.items()}
            expected = [float(mp.log(DENSITIES[name](mp.mpf(x), **numbers))) for x in points]
        np.testing.assert_allclose(exact.logpdf(points), expected, atol=3e-7, err_msg=str(setting))


@pytest.mark.parametrize("extreme", [False, pytest.param(True, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", [own for own in DENSITIES if own not in ("DiscreteWeibull", "PolyaGamma")])
@np.errstate(divide="ignore", over="ignore", invalid="ignore")
def test_both_tails_are_integrals_of_the_density(name, extreme):
    nodes, weights = special.roots_legendre(12)
    for setting, exact in settings(name, extreme):
        one, scores = exact.univariate, np.linspace(-6, 6, 241 if extreme else 61)
        edges = one.from_score(scores)
        half, middle = np.diff(edges) / 2, (edges[1:] + edges[:-1]) / 2
        # Not where doubles can't resolve a step, nor at a kink or where one spans decades.
        usable = (half > 1e-7 * np.abs(middle)) & (np.abs(np.diff(np.log(half), append=np.inf)) < 1)
        usable &= (np.abs(middle - setting.get("mu", 0)) > half) | (name != "AsymmetricLaplace")
        usable &= (half < 0.5) | (name != "VonMises")
        masses = np.exp(one.logpdf(middle[:, None] + half[:, None] * nodes)) @ weights * half
        steps = np.where(scores[1:] < 0, np.diff(one.cdf(edges)), -np.diff(one.sf(edges)))
        np.testing.assert_allclose(steps[usable], masses[usable], rtol=1e-6, err_msg=str(setting))
        assert extreme or usable.mean() > 0.7


def lkj_factor(value, n, eta):
    """The correlations' density, with its constant from the LKJ paper, times the Jacobian to their factor."""
    k = np.arange(1, n)
    constant = (
        (2 * eta - 2 + n - k) * (n - k) * np.log(2) + (n - k) * special.betaln(*[eta + (n - k - 1) / 2] * 2)
    ).sum()
    return (eta - 1) * np.linalg.slogdet(value @ value.T)[1] + np.log(np.diag(value)) @ np.arange(n)[::-1] - constant


def car(x, mu, W, alpha, tau):
    return stats.multivariate_normal.logpdf(
        x, mu, np.linalg.inv(tau * np.diag(W.sum(1)) @ (np.eye(4) - alpha * W / W.sum(1)[:, None]))
    )


JOINT_DENSITIES = {
    "CAR": car,
    "Dirichlet": lambda x, a: stats.dirichlet.logpdf(x, a),
    "DirichletMultinomial": lambda x, n, a: stats.dirichlet_multinomial.logpmf(x, a, n),
    "LKJCorr": lkj_factor,
    "MatrixNormal": lambda x, mu, rowcov, colcov: stats.matrix_normal.logpdf(x, mu, rowcov, colcov),
    "Multinomial": lambda x, n, p: stats.multinomial.logpmf(x, n, p),
    "MvNormal": lambda x, mu, cov: stats.multivariate_normal.logpdf(x, mu, cov),
    "MvStudentT": lambda x, nu, mu, scale: stats.multivariate_t.logpdf(x, mu, scale, nu),
    "Wishart": lambda x, nu, V: stats.wishart.logpdf(x, nu, V),
    "ZeroSumNormal": lambda x, sigma, support_shape: stats.multivariate_normal.logpdf(
        x, cov=sigma**2 * (np.eye(3) - 1 / 3), allow_singular=True
    ),
}


@pytest.mark.parametrize("name", JOINT_DENSITIES)
def test_a_chain_of_conditionals_has_the_joint_density(name):
    [(setting, exact)] = settings(name, False)
    values = exact.from_scores(np.random.default_rng(1).standard_normal((4, exact.size)))
    expected = [JOINT_DENSITIES[name](value, **setting, **TWINS[name][0].constants) for value in values]
    np.testing.assert_allclose(exact.logpdf(values), expected, atol=1e-10)


@pytest.mark.slow
@pytest.mark.parametrize("name", [*(own for own in TWINS if "Flat" not in own), *STEP_TARGETS])
def test_scores_undo_their_inverse(name):
    rng = np.random.default_rng(2)
    for exact in (
        [STEP_TARGETS[name]] if name in STEP_TARGETS else [own.exact(own.ordinary(rng)) for own in TWINS[name]]
    ):
        scores = 1.5 * rng.standard_normal((50, exact.size))
        low, high = exact.steps(exact.from_scores(scores))
        assert ((low - 1e-9 < special.ndtr(scores)) & (special.ndtr(scores) < high + 1e-9)).all()


@pytest.mark.parametrize("descending", [False, True])
def test_sorted_draws_have_normal_scores(descending):
    rng, exact = np.random.default_rng(3), in_order(Frozen(stats.gamma(2)), 3, descending)
    values = np.sort(rng.gamma(2, size=(4000, 3)))[:, :: -1 if descending else 1]
    assert stats.kstest(exact.scores(values, rng).ravel(), "norm").pvalue > 1e-4
    np.testing.assert_allclose(exact.logpdf(values), stats.gamma.logpdf(values, 2).sum(axis=1) + np.log(6))


def test_bounds_on_integers_include_both_ends():
    k, masses = np.arange(-1, 9), stats.poisson.pmf(np.arange(100), 3)
    np.testing.assert_allclose(
        Truncated(stats.poisson(3), 2, 5).mass(k), [0, 0, 0, *masses[2:6] / masses[2:6].sum(), 0, 0, 0]
    )
    np.testing.assert_allclose(
        Censored(stats.poisson(3), 2, 5).mass(k), [0, 0, 0, masses[:3].sum(), *masses[3:5], masses[5:].sum(), 0, 0, 0]
    )
