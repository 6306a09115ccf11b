"""The beta-binomial and gamma-Poisson models."""

import mpmath
from scipy import stats

from truepost.analytic.gamma import gamma_marginal
from truepost.analytic.posterior import OneParameter, Posterior
from truepost.cases.counts import NEW_TRIALS, Binomial, Poisson
from truepost.cases.priors import Prior

# The evidence is a small difference of log-gammas, which reach 1e16 for the largest counts.
DIGITS = 50


def beta_binomial(data: Binomial, prior: Prior) -> Posterior:
    """p ~ Beta(α, β) gives Beta(α + k, β + n − k). The evidence is that of the total k."""
    alpha, beta = prior["p"].alpha, prior["p"].beta
    k, failures = data.successes, data.trials - data.successes
    with mpmath.workdps(DIGITS):
        ratio = mpmath.beta(mpmath.mpf(alpha) + k, mpmath.mpf(beta) + failures) / mpmath.beta(alpha, beta)
        log_evidence = float(mpmath.log(mpmath.binomial(data.trials, k) * ratio))
    return _beta(alpha + k, beta + failures, log_evidence, _beta(alpha, beta))


def gamma_poisson(data: Poisson, prior: Prior) -> Posterior:
    """rate ~ Gamma(α, rate β) gives Gamma(α + k, β + exposure). The evidence is that of the total k."""
    declared = prior["rate"]
    alpha, beta = (1.0, declared.lam) if declared.name == "Exponential" else (declared.alpha, declared.beta)
    k, exposure = data.events, data.exposure
    with mpmath.workdps(DIGITS):
        share = mpmath.mpf(beta) / (mpmath.mpf(beta) + exposure)
        ways = mpmath.rf(alpha, k) / mpmath.factorial(k)
        log_evidence = float(mpmath.log(ways * share**alpha * (1 - share) ** k))
    return _gamma(alpha + k, beta + exposure, exposure, log_evidence, _gamma(alpha, beta, exposure))


def _beta(
    alpha: float, beta: float, log_evidence: float | None = None, prior: Posterior | None = None
) -> Posterior:
    return OneParameter(
        "p",
        stats.beta(alpha, beta),
        log_evidence=log_evidence,
        predictive=stats.betabinom(NEW_TRIALS, alpha, beta),
        prior=prior,
        hyperparameters={"alpha": alpha, "beta": beta},
    )


def _gamma(
    alpha: float,
    beta: float,
    exposure: float,
    log_evidence: float | None = None,
    prior: Posterior | None = None,
) -> Posterior:
    return OneParameter(
        "rate",
        gamma_marginal(alpha, beta),
        log_evidence=log_evidence,
        predictive=stats.nbinom(alpha, beta / (beta + exposure)),
        prior=prior,
        hyperparameters={"alpha": alpha, "beta": beta},
    )
