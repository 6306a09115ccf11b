"""Counts: the beta-binomial and gamma-Poisson models, and the way to the solver for other priors."""

import math
from collections.abc import Callable
from typing import Any

import mpmath
import numpy as np

from truepost.analytic.distributions.beta import beta_marginal
from truepost.analytic.distributions.declared import in_usual_form
from truepost.analytic.distributions.discrete import Finite, NegativeBinomial
from truepost.analytic.distributions.gamma import gamma_marginal
from truepost.analytic.families.underflow import without_underflow
from truepost.analytic.posterior import OneParameter, Posterior
from truepost.cases.families.counts import NEW_TRIALS, Binomial, Poisson
from truepost.cases.priors.prior import Prior

# The evidence is a small difference of log-gammas, which reach 1e16 for the largest counts.
DIGITS = 50


def binomial_posterior(data: Binomial, prior: Prior) -> Posterior:
    if (prior := in_usual_form(prior))["p"].name == "Beta":
        return beta_binomial(data, prior)
    from truepost.analytic.families import general_counts

    posterior = general_counts.binomial_posterior(data, prior["p"])
    share = data.successes / data.trials
    return without_underflow(posterior, prior, {"p": (share, math.sqrt(share * (1 - share) / data.trials))})


def poisson_posterior(data: Poisson, prior: Prior) -> Posterior:
    if (prior := in_usual_form(prior))["rate"].name in ("Gamma", "Exponential"):
        return gamma_poisson(data, prior)
    from truepost.analytic.families import general_counts

    posterior = general_counts.poisson_posterior(data, prior["rate"])
    estimate = data.events / data.exposure, math.sqrt(data.events) / data.exposure
    return without_underflow(posterior, prior, {"rate": estimate})


def beta_binomial(data: Binomial, prior: Prior) -> Posterior:
    """p ~ Beta(α, β) gives Beta(α + k, β + n − k). The evidence is that of the total k."""
    alpha, beta = prior["p"].alpha, prior["p"].beta
    k, failures = data.successes, data.trials - data.successes
    with mpmath.workdps(DIGITS):
        ways = mpmath.binomial(data.trials, k)
        evidence = ways * mpmath.rf(alpha, k) * mpmath.rf(beta, failures)
        evidence /= mpmath.rf(mpmath.mpf(alpha) + beta, data.trials)
    posterior = _beta(alpha + k, beta + failures, _beta(alpha, beta))
    return posterior.with_evidence(evidence, lambda p: ways * p**k * (1 - p) ** failures)


def gamma_poisson(data: Poisson, prior: Prior) -> Posterior:
    """rate ~ Gamma(α, rate β) gives Gamma(α + k, β + exposure). The evidence is that of the total k."""
    declared = prior["rate"]
    alpha, beta = (1.0, declared.lam) if declared.name == "Exponential" else (declared.alpha, declared.beta)
    k, exposure = data.events, data.exposure
    with mpmath.workdps(DIGITS):
        scale, orders = mpmath.mpf(exposure) / beta, mpmath.factorial(k)
        evidence = mpmath.rf(alpha, k) / orders * scale**k / (1 + scale) ** (mpmath.mpf(alpha) + k)
    posterior = _gamma(alpha + k, beta + exposure, exposure, _gamma(alpha, beta, exposure))
    return posterior.with_evidence(
        evidence, lambda rate: (rate * exposure) ** k * mpmath.exp(-rate * exposure) / orders
    )


class _CountPosterior(OneParameter):
    """Its Bayes factor comes from the likelihood itself, so a null may lie on the boundary."""

    _likelihood: Callable[[Any], Any] | None = None

    def with_evidence(self, evidence: Any, likelihood: Callable[[Any], Any]) -> Posterior:
        self._evidence, self._likelihood = evidence, likelihood
        self.log_evidence = float(mpmath.log(evidence))
        return self

    def _log_bayes_factor(self, label: str, value: float) -> float:
        if self._likelihood is None:
            return super()._log_bayes_factor(label, value)
        with mpmath.workdps(DIGITS):
            return float(mpmath.log(self._evidence) - mpmath.log(self._likelihood(mpmath.mpf(value))))


def _beta(alpha: float, beta: float, prior: Posterior | None = None) -> _CountPosterior:
    # From rising products, since SciPy's differences of log-betas lose their digits for large counts.
    with mpmath.workdps(DIGITS):
        whole = mpmath.rf(mpmath.mpf(alpha) + beta, NEW_TRIALS)
        mass = [
            float(math.comb(NEW_TRIALS, k) * mpmath.rf(alpha, k) * mpmath.rf(beta, NEW_TRIALS - k) / whole)
            for k in range(NEW_TRIALS + 1)
        ]
    return _CountPosterior(
        "p",
        beta_marginal(alpha, beta),
        predictive=Finite(np.array(mass)),
        prior=prior,
        hyperparameters={"alpha": alpha, "beta": beta},
    )


def _gamma(alpha: float, beta: float, exposure: float, prior: Posterior | None = None) -> _CountPosterior:
    return _CountPosterior(
        "rate",
        gamma_marginal(alpha, beta),
        predictive=NegativeBinomial(alpha, exposure / beta),
        prior=prior,
        hyperparameters={"alpha": alpha, "beta": beta},
    )
