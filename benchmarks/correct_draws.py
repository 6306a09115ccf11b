"""Samplers that are known to be right, for the study of error rates."""

from functools import cache

import numpy as np
from scipy import signal, stats

import truepost as tp
from truepost.models.build import prepare
from truepost.models.samplers.registry import SAMPLERS
from truepost.models.samplers.request import Request

# Skewed, heavy-tailed, bounded and two-peaked posteriors, with 1 to 10 parameters.
EXACT_CASES = {
    **{name: tp.load_case(name) for name in ("tapwater", "heights-first-five", "sigma-at-its-bound", "two-modes")},
    **{name: tp.load_case(name) for name in ("binomial-jeffreys", "poisson-rate", "eight-schools")},
    "three rows, reference prior": tp.Case(tp.Summary(3, 0, 1), "Reference"),
}


@cache
def exact(name):
    return tp.exact(EXACT_CASES.get(name, name))


def stationary_noise(shape, correlation, rng):
    noise = rng.standard_normal(shape)
    noise[:, 1:] *= np.sqrt(1 - correlation**2)
    return signal.lfilter([1], [1, -correlation], noise, axis=1)


def autoregressive(name, correlation, shape, rng):
    """Chains that are exactly stationary, with this autocorrelation in every score."""
    return exact(name).from_scores(stationary_noise((*shape, len(exact(name).labels)), correlation, rng))


def nutpie(name, shape, rng):
    """With nutpie's own defaults, as a user would run it."""
    request = Request(draws=shape[1], tune=400, chains=shape[0], seed=int(rng.integers(2**31)))
    with prepare(tp.load_case(name)) as compiled:
        fit = SAMPLERS["nutpie"].run(compiled, request)
    return {own.name: fit.posterior[own.name].values for own in exact(name).parameters}


def metropolis(name, shape, count, rng):
    """`count` samples of a random walk in μ and log σ, begun at exact draws. Each chain has its own step."""
    posterior, (chains, length) = exact(name), shape
    start = posterior.sample(count * chains, rng)
    now = np.array([start["mu"], np.log(start["sigma"])])
    widths = np.subtract(*np.quantile(posterior.sample(2000, rng)["mu"], [0.84, 0.16])) / 2
    steps = 1.7 * np.array([[widths], [posterior["sigma"].unit / posterior["sigma"].median()]])
    steps = steps * np.exp(0.4 * rng.standard_normal(count * chains))

    def height(point):
        return posterior.logpdf({"mu": point[0], "sigma": np.exp(point[1])}) + point[1]

    kept, level = np.empty((2, count * chains, length)), height(now)
    for at in range(length):
        new = now + steps * rng.standard_normal(now.shape)
        accepted = np.log(rng.random(count * chains)) < (new_level := height(new)) - level
        kept[..., at] = now = np.where(accepted, new, now)
        level = np.where(accepted, new_level, level)
    mu, log_sigma = kept.reshape(2, count, chains, length)
    return [{"mu": one, "sigma": np.exp(other)} for one, other in zip(mu, log_sigma, strict=True)]


def ensembles(name, shape, count, rng, move, shuffled=False):
    """Walkers in μ and log σ, begun at exact draws. Each half moves by the other, by emcee's "stretch" or "DE" move."""
    posterior, (walkers, length) = exact(name), shape
    start = posterior.sample((count, walkers), rng)
    now, half = np.array([start["mu"], np.log(start["sigma"])]), walkers // 2

    def height(point):
        return posterior.logpdf({"mu": point[0], "sigma": np.exp(point[1].clip(-50, 50))}) + point[1]

    kept, level = np.empty((2, count, walkers, length)), height(now)
    for at in range(length):
        for own, others in ((slice(half), now[..., half:]), (slice(half, None), now[..., :half])):
            picks = rng.integers(half, size=(1, count, half))
            one, other = (np.take_along_axis(others, own % half, -1) for own in (picks, picks + rng.integers(1, half)))
            z = (1 + rng.random((count, half))) ** 2 / 2 if move == "stretch" else 1
            new = one + z * (now[..., own] - one) if move == "stretch" else now[..., own] + 1.19 * (one - other)
            accepted = np.log(rng.random((count, half)) / z) < (new_level := height(new)) - level[:, own]
            now[..., own] = np.where(accepted, new, now[..., own])
            level[:, own] = np.where(accepted, new_level, level[:, own])
        kept[..., at] = now[..., rng.permutation(walkers)] if shuffled else now
    return [{"mu": one, "sigma": np.exp(other)} for one, other in zip(*kept, strict=True)]


def importance(name, shape, rng, shift=0.0, width=1.0, correlation=0.0):
    """Weighted draws from a proposal that is normal in the scores, with the first one shifted and stretched."""
    noise = stationary_noise((*shape, len(exact(name).labels)), correlation, rng)
    scores = noise.copy()
    scores[..., 0] = np.clip(shift + width * noise[..., 0], -7.5, 7.5)
    return exact(name).from_scores(scores) | {
        "log_weights": stats.norm.logpdf(shift + width * noise[..., 0]) + noise[..., 0] ** 2 / 2
    }
