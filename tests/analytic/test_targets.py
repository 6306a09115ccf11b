"""The hard targets' exact distributions, against SciPy, mpmath and their own generative recipes."""

import mpmath as mp
import numpy as np
import pytest
from scipy import stats

import truepost as tp


def exact(name, **arguments):
    return tp.exact(tp.load_case(name, **arguments))


def mean_over_a_normal(function, marks):
    with mp.workdps(25):
        return float(mp.quad(lambda z: mp.npdf(z) * function(z), sorted({*np.linspace(-11, 11, 23), *marks})))


@pytest.mark.parametrize("sigma", [0.01, 3, 5])
def test_the_funnel_s_marginal(sigma):
    marginal = exact("funnel", sigma=sigma)["x[3]"]
    for p in 1e-9, 0.02, 0.499:
        x = marginal.ppf(p)
        assert mean_over_a_normal(lambda z, x=x: mp.ncdf(x * mp.exp(-sigma * z / 2)), []) == pytest.approx(p, rel=1e-9)
    assert marginal.var() == pytest.approx(stats.lognorm(sigma).mean())


@pytest.mark.parametrize(
    ("name", "arguments", "label", "a", "b", "c", "noise"),
    [
        ("banana", {}, "x[1]", 3, 0, -3, 1),
        ("banana", {"curvature": 1}, "x[1]", 100, 0, -100, 1),
        ("rosenbrock", {}, "y[17]", 1, 2, 1, 0.3),
        ("rosenbrock", {"width": 0.01}, "y[0]", 1, 2, 1, 0.01),
    ],
)
def test_a_parabola_s_marginal(name, arguments, label, a, b, c, noise):
    marginal = exact(name, **arguments)[label]
    for p in 1e-6, 0.4:
        x = marginal.isf(p)
        marks = [float(root) for step in (-8, -3, 0, 3, 8) for root in np.roots([a, b, c - x + step * noise]).real]
        tail = mean_over_a_normal(lambda z, x=x: mp.ncdf((a * z * z + b * z + c - x) / noise), marks)
        assert tail == pytest.approx(p, rel=1e-9)
    mean = mean_over_a_normal(lambda z: a * z * z + b * z + c, [])
    assert marginal.mean() == pytest.approx(mean, abs=1e-12)
    assert marginal.var() == pytest.approx(
        mean_over_a_normal(lambda z: (a * z * z + b * z + c - mean) ** 2, []) + noise**2
    )


def test_the_gaussian_has_its_condition_number_and_is_correlated():
    root = exact("gaussian-100").from_scores(np.eye(100))["x"]
    assert np.linalg.cond(cov := root.T @ root) == pytest.approx(1e4)
    assert np.linalg.cond(cov / np.sqrt(np.outer(np.diag(cov), np.diag(cov)))) > 5e3


def recipes(rng, shape=(4, 1000)):
    z, v = rng.standard_normal((*shape, 10)), rng.normal(0, 3, shape)
    rows = stats.wishart(6, np.eye(5)).rvs(shape, rng)
    sds, light = np.sqrt(np.diagonal(rows, axis1=-2, axis2=-1)), rng.random((*shape, 1)) < 0.25
    x = rng.normal(1, 1, (*shape, 18))
    return {
        "funnel": {"v": v, "x": z[..., 1:] * np.exp(v[..., None] / 2)},
        "banana": {"x": np.stack([10 * z[..., 0], z[..., 1] + 3 * (z[..., 0] ** 2 - 1)], axis=-1)},
        "rosenbrock": {"x": x, "y": rng.normal(x**2, 0.3)},
        "multivariate-t": {"x": z / np.sqrt(rng.chisquare(3, (*shape, 1)) / 3)},
        "mixture": {"x": np.where(light, 5 / 2**0.5 + z[..., :2] / 2, z[..., :2])},
        "dirichlet": {"p": rng.dirichlet([0.5] * 10, shape)},
        # The correlations of a Wishart matrix on n + 1 degrees of freedom are uniform.
        "lkj": {"R": rows / sds[..., None] / sds[..., None, :]},
    }


DRAWS = recipes(np.random.default_rng(1))


@pytest.mark.parametrize("name", DRAWS)
def test_draws_by_the_textbook_s_recipe_pass(name):
    assert tp.check(DRAWS[name], name).verdict == "pass"


@pytest.mark.parametrize("name", ["funnel", "multivariate-t", "mixture"])
def test_right_marginals_without_their_dependence_fail(name):
    shuffled = {key: np.random.default_rng(2).permuted(own, axis=1) for key, own in DRAWS[name].items()}
    assert tp.check(shuffled, name).verdict == "fail"


@pytest.mark.parametrize(
    ("name", "arguments", "words"),
    [
        ("funnel", {"dimension": 2.5}, "whole number"),
        ("funnel", {"dimension": 10**6}, "to 10000"),
        ("funnel", {"scale": 2}, "sigma"),
        ("rosenbrock", {"dimension": 3}, "even"),
        ("lkj", {"eta": "1"}, "number"),
        ("tapwater", {"dimension": 3}, "targets"),
    ],
)
def test_bad_arguments_are_refused(name, arguments, words):
    with pytest.raises(tp.InputError, match=words):
        tp.load_case(name, **arguments)
