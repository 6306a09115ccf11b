"""`tp.target` in batches and in JAX, and the examples that use it."""

import runpy

import numpy as np
import pymc as pm
import pytest
from scipy import stats
from support import EXAMPLES

import truepost as tp
from truepost.catalogue import ENTRIES


def cut_model():
    with pm.Model() as model:
        pm.Normal("y", 0, pm.Normal("scale", 1, 1), observed=pm.Data("rows", [0.5, -1.0]))
    return model


@pytest.mark.parametrize("backend", ["numpy", "jax"])
def test_a_batch_has_each_point_s_own_density_and_an_invalid_point_spoils_no_other(backend):
    target, points = tp.target(cut_model(), backend), np.array([[[0.5], [-1.0]], [[2.0], [np.nan]]])
    logp, gradient = target.log_density_and_gradient(points)
    valid = points[:, 0, 0]
    np.testing.assert_allclose(
        logp[:, 0], stats.norm.logpdf(valid, 1) + stats.norm.logpdf([[0.5], [-1]], 0, valid).sum(0)
    )
    np.testing.assert_allclose(gradient[:, 0, 0], 1 - valid - 2 / valid + 1.25 / valid**3)
    assert (logp[:, 1] == -np.inf).all()
    assert target.log_density([0.5]) == pytest.approx(logp[0, 0])
    with pytest.raises(tp.InputError, match="coordinates"):
        target.log_density(np.zeros((1, 2)))


@pytest.mark.parametrize(
    "name", [name if name == "funnel" else pytest.param(name, marks=pytest.mark.slow) for name in ENTRIES]
)
def test_jax_can_trace_every_case(name):
    import jax

    from truepost.models.compiled import CompiledModel

    target, plain = tp.target(name, "jax"), CompiledModel(tp.pymc_model(name))
    points = target.start + 0.1 * np.random.default_rng(0).standard_normal((3, target.dimension))
    logp, gradient = jax.jit(jax.vmap(jax.value_and_grad(target.log_density)))(points)
    np.testing.assert_allclose(logp, plain.log_density(points), rtol=1e-7, atol=1e-6)
    assert np.isfinite(gradient).all()
    if (slopes := plain.gradient(points)) is not None:
        np.testing.assert_allclose(gradient, slopes, rtol=1e-5, atol=1e-4)


def test_the_blackjax_example():
    result = runpy.run_path(str(EXAMPLES / "blackjax_target.py"))["check"](seed=1)
    assert (result.verdict, result.superchains) == ("pass", 16)
    assert result.efficiency.gradients > result.total_draws


@pytest.mark.parametrize("kernel", ["AIES", pytest.param("NUTS", marks=pytest.mark.slow)])
def test_the_numpyro_example(kernel):
    assert runpy.run_path(str(EXAMPLES / "numpyro_target.py"))["check"](kernel, seed=1, draws=10_000).verdict == "pass"


@pytest.mark.slow
def test_an_index_out_of_range_has_no_density():
    with pm.Model() as model:
        pm.Normal("y", pm.math.as_tensor([0.0, 1, 2])[pm.Categorical("k", [0.2, 0.5, 0.3])], observed=1.0)
    np.testing.assert_allclose(tp.target(model).log_density([[3], [1.2]]), [-np.inf, np.log(0.5 * stats.norm.pdf(0))])
