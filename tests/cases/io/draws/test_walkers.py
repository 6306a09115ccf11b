import emcee
import numpy as np
import pytest
from scipy.signal import lfilter

from truepost.cases.io.draws.chains import as_chains


def autoregressive(rng, coefficients, shape):
    return lfilter([1], [1, *-np.array(coefficients)], rng.normal(size=(shape[0] + 500, *shape[1:])), axis=0)[500:]


@pytest.mark.parametrize(("walkers", "thin"), [(6, 1), (32, 1), (32, 10), (1024, 3)])
def test_emcee_s_walkers_are_recovered(walkers, thin):
    sampler = emcee.EnsembleSampler(walkers, 2, lambda x: -np.log1p(x**2).sum(axis=1), vectorize=True)
    sampler.random_state = np.random.RandomState(0).get_state()
    sampler.run_mcmc(np.random.default_rng(0).normal(3, 1e-3, (walkers, 2)), 400)
    flat, expected = sampler.get_chain(flat=True, thin=thin), sampler.get_chain(thin=thin)
    tree = as_chains({"a": flat[:, 0] * 1e-9, "b": flat[:, 1], "log_prob": sampler.get_log_prob(flat=True, thin=thin)})
    np.testing.assert_array_equal(tree["posterior"]["b"], expected[..., 1].T)
    np.testing.assert_array_equal(tree["sample_stats"]["log_prob"], sampler.get_log_prob(thin=thin).T)
    assert tree["posterior"].attrs == {}
    assert f"{walkers:,} walkers" in tree.attrs["notes"][0]
    assert as_chains(tree).identical(tree)


@pytest.mark.parametrize("walkers", [2, 3, 10])
def test_no_draw_is_lost_from_an_incomplete_step(walkers):
    flat = autoregressive(np.random.default_rng(1), [0.8], (2000, walkers)).ravel()[1:]
    found = as_chains({"mu": flat})["posterior"]
    assert found["drawn"].sum() == len(flat)
    np.testing.assert_array_equal(found["mu"][0], flat[::walkers])


def test_walkers_that_never_met_are_recovered():
    rng = np.random.default_rng(2)
    apart = autoregressive(rng, [0.99], (300, 8)) + 100 * rng.normal(size=8)
    np.testing.assert_array_equal(as_chains({"mu": apart.ravel()})["posterior"]["mu"], apart.T)


def test_one_chain_is_never_split():
    rng = np.random.default_rng(3)
    for _ in range(100):
        shape = (rng.choice([200, 1000, 4000]), 2)
        chain = autoregressive(rng, [rng.uniform(-0.99, 0.99)], shape)
        radius, angle = rng.uniform(0.5, 0.999), 2 * np.pi / rng.choice([2.5, 3, 4, 6, 32])
        periodic = autoregressive(rng, [2 * radius * np.cos(angle), -(radius**2)], shape)
        slow, antithetic = (autoregressive(rng, [sign * 0.9], shape[:1]) for sign in (1, -1))
        mixed = np.column_stack([slow + antithetic, slow - antithetic])
        copies = np.tile(chain, (10, 1))
        for draws in chain, chain.round(), (chain + 1) ** 2, periodic, mixed, copies, rng.standard_cauchy(shape):
            assert as_chains({"theta": draws[None]})["posterior"].sizes["chain"] == 1
