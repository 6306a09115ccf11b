"""Plain log densities, whose answers SciPy knows."""

import numpy as np
import pymc as pm
import pytest
from scipy import special, stats

import truepost as tp

P = np.array([0.001, 0.025, 0.4, 0.975, 0.999])


def assert_same(found, truth, bound):
    assert bound <= 1e-6
    assert found.ppf(P) == pytest.approx(truth.ppf(P), abs=(bound + 1e-12) * truth.std(), rel=0)
    assert (found.mean(), found.std()) == pytest.approx(
        (truth.mean(), truth.std()), abs=(bound + 1e-12) * truth.std(), rel=0
    )


@pytest.mark.parametrize("seed", range(12))
def test_any_shape_in_any_units(seed):
    rng = np.random.default_rng(seed)
    scale = 10 ** rng.uniform(-8, 8)
    family, shapes = [
        (stats.t, [rng.uniform(2.8, 9)]),
        (stats.laplace_asymmetric, [rng.uniform(0.3, 3)]),
        (stats.triang, [rng.random()]),
        (stats.skewnorm, [rng.uniform(-20, 20)]),
        (stats.expon, []),
        (stats.uniform, []),
    ][seed % 6]
    truth = family(*shapes, scale * rng.normal(0, 5), scale)
    posterior = tp.exact(tp.Density(lambda x: truth.logpdf(x), {"x": None}, {"x": truth.median()}))
    assert_same(posterior["x"], truth, posterior.error_bound)
    assert abs(posterior.log_evidence) <= posterior.error_bound


@pytest.mark.parametrize(("df", "mean", "sd"), [(1, np.nan, np.inf), (2, 0, np.inf), (2.5, 0, 5**0.5)])
def test_moments_that_only_just_do_or_do_not_exist(df, mean, sd):
    marginal = tp.exact(tp.Density(lambda x: stats.t.logpdf(x, df), {"x": None}))["x"]
    assert (marginal.mean(), marginal.std()) == pytest.approx((mean, sd), abs=2e-6, nan_ok=True)


@pytest.mark.parametrize("truth", [stats.beta(20.5, 0.5), stats.beta(0.2, 0.3), stats.gamma(0.01)])
def test_mass_nearer_to_a_bound_than_a_double_resolves(truth):
    posterior = tp.exact(tp.Density(lambda x: truth.logpdf(x), {"x": truth.support()}))
    assert_same(posterior["x"], truth, posterior.error_bound)


def test_a_slanted_kink():
    posterior = tp.exact(tp.Density(lambda a, b: -np.abs(a - b) - np.abs(a + b), {"a": None, "b": None}))
    # a is half the sum of two Laplace variables.
    assert posterior["a"].std() == pytest.approx(1, abs=posterior.error_bound)
    assert posterior["b"].sf(1.5) == pytest.approx(5 * np.exp(-3) / 4, abs=1e-7)
    assert posterior.log_evidence == pytest.approx(np.log(2), abs=posterior.error_bound)


@pytest.mark.parametrize("y", np.linspace(0, 7, 15))
def test_a_kink_anywhere_from_the_mode_to_a_far_tail(y):
    posterior = tp.exact(tp.Density(lambda x: -np.abs(x) - (x - y) ** 2 / 2, {"x": None}))
    sides = np.exp([y, -y]) * special.ndtr([-y - 1, y - 1])
    assert posterior["x"].mean() == pytest.approx(y - np.diff(sides)[0] / sides.sum(), abs=posterior.error_bound)


@pytest.mark.parametrize("seed", range(3))
def test_the_one_true_period_among_a_thousand_peaks(seed):
    rng = np.random.default_rng(seed)
    time, period = rng.uniform(0, 1000, 60), rng.uniform(1, 2)
    y = rng.normal(np.sin(2 * np.pi * time / period), 0.3)

    def log_density(p):
        return -((y - np.sin(2 * np.pi * time / p[:, None])) ** 2).sum(axis=1) / (2 * 0.3**2)

    grid = period + np.linspace(-1e-3, 1e-3, 4001)
    posterior = tp.exact(tp.Density(log_density, {"p": (1, 100)}))
    assert posterior["p"].mean() == pytest.approx(special.softmax(log_density(grid)) @ grid, abs=1e-10)


@pytest.mark.parametrize(("df", "wall"), [(6, 4), (3.1, 3.8), (5, 3.5), (4.2, 4.6)])
def test_a_heavy_tail_that_ends_in_a_steep_smooth_fall(df, wall):
    found = tp.exact(tp.Density(lambda x: stats.t.logpdf(x, df) - np.logaddexp(0, 1e5 * (x - wall)), {"x": None}))
    # The fall is symmetric about the wall, so it moves no mass to first order.
    levels = np.linspace(0.01, 0.99, 50)
    errors = found["x"].ppf(levels) - stats.t.ppf(levels * stats.t.cdf(wall, df), df)
    assert np.abs(errors).max() / found["x"].std() < found.error_bound


@pytest.mark.slow
def test_a_light_mode_off_every_axis_of_the_main_one():
    with pm.Model() as model:
        parts = [pm.MvNormal.dist(centre, np.eye(2)) for centre in ([0.0, 0.0], [15.0, -15.0])]
        pm.Normal("y", pm.Mixture("x", [0.99, 0.01], parts).sum(), 1, observed=0.0)
    assert tp.exact(model)["x[0]"].mean() == pytest.approx(0.15, abs=1e-6)


def test_a_narrow_hole_is_left_out():
    density = tp.Density(lambda x: np.where(np.abs(x - 0.7) < 0.02, -np.inf, stats.norm.logpdf(x)), {"x": None})
    assert tp.exact(density).log_evidence == pytest.approx(np.log1p(special.ndtr(0.68) - special.ndtr(0.72)), abs=1e-7)


def test_a_gaussian_block_is_found_with_no_gradient():
    rng = np.random.default_rng(1)
    x, y = rng.normal(size=(30, 6)), rng.normal(size=30)

    def log_density(beta, sigma):
        return -31 * np.log(sigma) - ((y - beta @ x.T) ** 2).sum(axis=1) / (2 * sigma**2)

    posterior = tp.exact(tp.Density(log_density, [tp.Parameter("beta", 6), tp.Parameter("sigma", bounds=(0, None))]))
    best, residual = np.linalg.lstsq(x, y)[:2]
    truth = stats.t(24, best[4], np.sqrt(residual[0] / 24 * np.linalg.inv(x.T @ x)[4, 4]))
    assert_same(posterior["beta[4]"], truth, posterior.error_bound)


def hidden_mode(x, y):
    """A third of the mass is in a mode that no search would meet."""
    main = stats.logistic.logpdf(x) + stats.logistic.logpdf(y)
    return np.logaddexp(
        main,
        np.where(np.hypot(x - 41.3, y + 27.9) < 0.02, 0, -np.inf)
        + np.log(0.5)
        + stats.norm.logpdf(x, 41.3, 1e-3)
        + stats.norm.logpdf(y, -27.9, 1e-3),
    )


@pytest.mark.parametrize(("share", "verdict"), [(1 / 3, "pass"), (0.1, "fail")])
def test_draws_that_find_a_hidden_mode_correct_the_reference(share, verdict):
    rng, density = np.random.default_rng(2), tp.Density(hidden_mode, {"x": None, "y": None})
    hidden = rng.random((4, 1000)) < share
    x, y = (
        np.where(hidden, rng.normal(at, 1e-3, hidden.shape), rng.logistic(size=hidden.shape)) for at in (41.3, -27.9)
    )
    result = tp.check({"x": x, "y": y}, density)
    assert result.verdict == verdict
    assert result.parameters["x"].estimates["mean"].exact == pytest.approx(41.3 / 3, abs=1e-4)
    assert any("solved again" in note for note in result.notes)


def ring(x, y):
    return -((np.hypot(x, y) - 3) ** 2) / (2 * 0.3**2) - np.log(np.hypot(x, y))


def test_scores_are_exactly_normal_where_the_tables_are_rough():
    rng, posterior = np.random.default_rng(3), tp.exact(tp.Density(ring, {"x": None, "y": None}))
    radius, angle = rng.normal(3, 0.3, 200_000), rng.uniform(0, 2 * np.pi, 200_000)
    scores = posterior.normal_scores({"x": radius * np.cos(angle), "y": radius * np.sin(angle)}, rng)
    assert stats.kstest(scores[:, 1], "norm").pvalue > 1e-3
    assert stats.kstest((scores**2).sum(axis=1), stats.chi2(2).cdf).pvalue > 1e-3
    assert stats.kstest(np.hypot(*posterior.sample(50_000, rng).values()), stats.norm(3, 0.3).cdf).pvalue > 1e-3
    z = rng.normal(size=(100, 2))
    assert posterior.to_scores(posterior.from_scores(z)) == pytest.approx(z, abs=1e-7)


def test_no_two_replaced_draws_get_the_same_scores():
    rng, posterior = np.random.default_rng(6), tp.exact(tp.Density(ring, {"x": None, "y": None}))
    for _ in range(20):
        assert len(np.unique(posterior.normal_scores(posterior.sample(500, rng), rng)[:, 1])) == 500


def test_three_bits_that_are_only_pairwise_independent_fail():
    density = tp.Density(lambda bits: np.zeros(len(bits)), [tp.Parameter("bits", 3, "integer", bounds=(0, 1))])
    bits = np.random.default_rng(5).integers(2, size=(4, 1000, 3))
    assert tp.check({"bits": bits}, density).verdict == "pass"
    bits[..., 2] = bits[..., 0] ^ bits[..., 1]
    assert "bits[1] and bits[2] move apart where bits[0] is high" in tp.check({"bits": bits}, density).reasons[0]


def test_draws_past_a_moving_bound_fail_however_few():
    rng = np.random.default_rng(4)
    density = tp.Density(lambda x, y: np.where(x < y, 0, -np.inf), {"x": (0, 1), "y": (0, 1)})
    x, y = np.sort(rng.random((2, 4, 1000)), axis=0)
    assert tp.check({"x": x.round(4), "y": y.round(4)}, density).verdict == "pass"
    x[0, 500], y[0, 500] = 0.51, 0.5
    assert "no density" in tp.check({"x": x, "y": y}, density).reasons[0]


@pytest.mark.parametrize(
    ("function", "bounds", "words"),
    [
        (lambda x: -(x.sum() ** 2), None, "one number for each point"),
        (lambda y: -(y**2), None, "by name"),
        (lambda x: -(x**2), (2, 1), "lower bound"),
        (lambda x: -(x**2), 3, "must be a pair"),
        (lambda x: 0 * x - np.inf, None, "at every point tried"),
        (lambda x: -np.log1p(np.abs(x)), None, "improper"),
        (lambda x: -np.log(x) - x, (0, None), "improper"),
        (lambda x: np.where(x < 1, -(x**2), np.nan), None, "only to"),
    ],
)
def test_bad_densities_are_refused(function, bounds, words):
    with pytest.raises(tp.InputError, match=words):
        tp.exact(tp.Density(function, {"x": bounds}))
