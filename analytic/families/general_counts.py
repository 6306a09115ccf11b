"""Binomial and Poisson counts under any prior, by the general solver.

Each log likelihood is written as its value at a point near the peak, in many digits, plus the change from there.
For large counts the two would otherwise cancel to noise.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import mpmath
import numpy as np
from scipy import stats

from truepost.analytic.distributions.base import Marginal
from truepost.analytic.distributions.discrete import Finite, MixedPoisson
from truepost.analytic.distributions.priors import Density, density_of
from truepost.analytic.families.solved import FamilyDensity, SolvedPosterior, starts_for
from truepost.analytic.posterior import Posterior
from truepost.analytic.quadrature.piecewise import Piecewise
from truepost.cases.errors import ImproperPosteriorError
from truepost.cases.families.counts import NEW_TRIALS, Binomial, Poisson
from truepost.cases.parameters import Domain, Parameter
from truepost.cases.priors.declaration import Distribution
from truepost.cases.priors.prior import require_support
from truepost.cases.validation import Array

_DIGITS = 50


def binomial_posterior(data: Binomial, declared: Distribution) -> Posterior:
    """p(k | p) = C(n, k)·pᵏ·(1 − p)ⁿ⁻ᵏ."""
    prior, k, n = density_of(declared), data.successes, data.trials
    require_support("p", "probability", declared, prior.support)
    near = (k + 0.5) / (n + 1)
    with mpmath.workdps(_DIGITS):
        height = float(mpmath.log(mpmath.binomial(n, k)) + k * mpmath.log(near) + (n - k) * mpmath.log1p(-near))

    def log_likelihood(p: Array) -> Array:
        return height + _log_power(k, p, near, p - near) + _log_power(n - k, 1 - p, 1 - near, near - p)

    def predictive(p: Piecewise) -> Marginal:
        successes = np.arange(NEW_TRIALS + 1)[:, None]
        return Finite(p.average(lambda x: stats.binom.pmf(successes, NEW_TRIALS, x), np.linspace(0, 1, 11)))

    return _solved("p", prior, log_likelihood, (near, math.sqrt(near * (1 - near) / n)), predictive)


def poisson_posterior(data: Poisson, declared: Distribution) -> Posterior:
    """p(k | rate) = (rate·t)ᵏ·exp(−rate·t) / k!, for the exposure t."""
    prior, k, t = density_of(declared), data.events, data.exposure
    require_support("rate", "scale", declared, prior.support)
    if declared.name == "Jeffreys" and k == 0:
        raise ImproperPosteriorError(
            "The posterior is improper: with no events it has infinite mass at rate = 0. Use a proper prior."
        )
    near = (k + 0.5) / t
    with mpmath.workdps(_DIGITS):
        expected = mpmath.mpf(near) * t
        height = float(k * mpmath.log(expected) - expected - mpmath.loggamma(k + 1))

    def log_likelihood(rate: Array) -> Array:
        return np.asarray(height + _log_power(k, rate, near, rate - near) - (rate - near) * t)

    return _solved("rate", prior, log_likelihood, (near, math.sqrt(near / t)), lambda rate: MixedPoisson(rate, t))


def _log_power(power: int, x: Array, base: float, gap: Array) -> Array:
    """power·log(x/base), where `gap` is x − base without the rounding of either."""
    if power == 0:
        return np.zeros_like(x)
    with np.errstate(all="ignore"):
        return np.asarray(power * np.where(np.abs(gap) < base / 2, np.log1p(gap / base), np.log(x / base)))


def _solved(
    name: str,
    prior: Density,
    log_likelihood: Callable[[Array], Array],
    estimate: tuple[float, float],
    predictive: Callable[[Piecewise], Marginal],
) -> Posterior:
    def predicted(posterior: Posterior) -> Marginal:
        marginal = posterior[name]
        assert isinstance(marginal, Piecewise)
        return predictive(marginal)

    before = FamilyDensity(
        [Parameter(name, domain=Domain.INTERVAL, bounds=prior.support)],
        lambda point: prior.at(point[name]),
        lambda count: {name: starts_for(prior, *estimate, count, np.random.default_rng(0))},
        cost=20,
        normalised=prior.proper,
        predictive=predicted,
    )
    after = replace(
        before,
        log_density=lambda point: prior.at(point[name]) + log_likelihood(point[name]),
        prior=lambda: SolvedPosterior(before),
        log_likelihood_at=lambda value: float(log_likelihood(np.array(float(value)))),
    )
    return SolvedPosterior(after)
