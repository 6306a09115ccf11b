"""The posterior of μ when σ is known: closed for a normal or flat prior, tabulated for any other."""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy import stats

from truepost.analytic.distributions.convolution import GaussianConvolution
from truepost.analytic.distributions.priors import Density, mean_density_of
from truepost.analytic.families.normal.likelihood import SufficientStatistics
from truepost.analytic.posterior import OneParameter, Posterior
from truepost.analytic.quadrature.location_table import MeanTable
from truepost.cases.priors.declaration import Distribution
from truepost.cases.validation import Array, Point


def known_sigma_posterior(data: SufficientStatistics, mean_prior: Distribution, sigma: float) -> Posterior:
    posterior = _update(data, _given(mean_prior, sigma), sigma)
    posterior.observations = data.n
    return posterior


def known_sigma_prior(mean_prior: Distribution, sigma: float) -> Posterior:
    own = _given(mean_prior, sigma)
    if own.name == "Normal":
        return _normal(own.mu, own.sigma, sigma)
    return _Tabulated(SufficientStatistics(), mean_density_of(own), sigma)


def _given(mean_prior: Distribution, sigma: float) -> Distribution:
    if not mean_prior.per_sigma:
        return mean_prior
    spread = str(mean_prior.kind.spread)
    fixed = {**mean_prior.arguments, spread: mean_prior.arguments[spread] * sigma}
    return replace(mean_prior, arguments=fixed, per_sigma=False)


def _update(data: SufficientStatistics, mean_prior: Distribution, sigma: float) -> Posterior:
    if mean_prior.name == "Flat":
        return _normal(data.mean, sigma / math.sqrt(data.n), sigma)
    if mean_prior.name != "Normal":
        return _Tabulated(data, mean_density_of(mean_prior), sigma)
    # The normal-normal model: precisions add, and the mean is their weighted average.
    m, tau, error = mean_prior.mu, mean_prior.sigma, sigma / math.sqrt(data.n)
    spread_of_mean = math.hypot(tau, error)
    if tau < error:
        mean = m + (data.mean - m) * (tau / spread_of_mean) ** 2
    else:
        mean = data.mean + (m - data.mean) * (error / spread_of_mean) ** 2
    log_evidence = (
        data.log_likelihood_at(sigma) + math.log(error / spread_of_mean) - ((data.mean - m) / spread_of_mean) ** 2 / 2
    )
    return _normal(mean, tau * error / spread_of_mean, sigma, log_evidence, _normal(m, tau, sigma))


def _normal(
    mean: float, sd: float, sigma: float, log_evidence: float | None = None, prior: Posterior | None = None
) -> Posterior:
    return OneParameter(
        "mu",
        stats.norm(mean, sd),
        log_evidence=log_evidence,
        predictive=stats.norm(mean, math.hypot(sd, sigma)),
        prior=prior,
        hyperparameters={"mean": mean, "sd": sd},
    )


class _Tabulated(OneParameter):
    method = "adaptive quadrature"

    def __init__(self, data: SufficientStatistics, prior: Density, sigma: float) -> None:
        self.data, self.mean_prior, self.sigma = data, prior, sigma
        table = MeanTable(prior, data, sigma)
        self.numerical_error, self._log_total = table.grid.error, table.grid.log_total
        super().__init__(
            "mu",
            table,
            log_evidence=float(self._log_total + data.log_likelihood_at(sigma)),
            predictive=GaussianConvolution(
                table, np.array([sigma]), np.ones(1), lambda: (table.mean(), table.var() + sigma**2)
            ),
        )

    def logpdf(self, point: Point) -> Array:
        mu = np.asarray(point["mu"], dtype=float)
        misfit = self.data.n / 2 * ((mu - self.data.mean) / self.sigma) ** 2
        return np.asarray(self.mean_prior.at(mu) - misfit - self._log_total)

    @cached_property
    def prior(self) -> Posterior:
        return _Tabulated(SufficientStatistics(), self.mean_prior, self.sigma)

    def _log_bayes_factor(self, label: str, value: float) -> float:
        return float(self._log_total + self.data.n / 2 * ((value - self.data.mean) / self.sigma) ** 2)
