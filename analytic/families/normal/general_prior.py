"""The prior of a normal sample whose μ is not normal: μ = m + z, or m + σ·z, with z independent of σ.

Where z is itself normal given a random sd S, as the Student t and the Laplace are, so are μ and a
new observation, given S and σ.
"""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np

from truepost.analytic.distributions.base import Marginal
from truepost.analytic.distributions.convolution import GaussianConvolution
from truepost.analytic.distributions.mixture import Mixture, interpolated_scales
from truepost.analytic.families.normal.likelihood import GridPosterior, SufficientStatistics
from truepost.analytic.quadrature import adaptive
from truepost.analytic.quadrature.location_table import MeanTable
from truepost.analytic.quadrature.scale_axis import ScaleAxis, ScalePrior
from truepost.analytic.quadrature.tabulated import Tabulated
from truepost.cases.validation import Array, Point


class AnyMeanPrior(GridPosterior):
    """The prior, with the interface of a posterior."""

    def _integrate(self) -> adaptive.Grid:
        return self.scale_axis.integrate(self.scale_axis.log_prior)

    @cached_property
    def _z(self) -> MeanTable:
        return MeanTable(
            replace(self.mean_prior, origin=0.0, landmarks=(0.0,)) if self.per_sigma else self.mean_prior,
            SufficientStatistics(),
        )

    def _mu(self) -> Marginal:
        return self._normal_mixture(with_noise=False) if self.per_sigma else self._z

    def _moments_of_mu(self) -> tuple[float, float]:
        mean = self.mean_prior.origin if self.mu_tail_index > 1 else math.nan
        return mean, self._z.var() * self["sigma2"].mean() if self.mu_tail_index > 2 else math.inf

    @cached_property
    def predictive(self) -> Marginal:
        if self.mean_prior.variance is not None:
            return self._normal_mixture(with_noise=True)
        t, weights = self.sigma.rule()
        return GaussianConvolution(self._z, self.scale_axis.offset(t), weights, self._predictive_moments)

    def _normal_mixture(self, with_noise: bool) -> Marginal:
        assert self.mean_prior.variance is not None
        axis = ScaleAxis("mu's scale", ScalePrior(self.mean_prior.variance(), 2.0), [], 0.5, (0.0, 0.0))
        s, s_weights = Tabulated(axis.integrate(axis.log_prior), 0, axis, axis.large_decay).rule()
        t, t_weights = self.sigma.rule()
        sigma = self.scale_axis.offset(t)[:, None]
        sds = np.hypot(axis.offset(s) * (sigma if self.per_sigma else 1), sigma * with_noise)
        sds, weights = interpolated_scales(sds, np.outer(t_weights, s_weights))
        moments = self._predictive_moments if with_noise else self._moments_of_mu
        return Mixture(weights, self.mean_prior.origin, np.zeros(1), sds, moments)

    def to_scores(self, point: Point) -> Array:
        mu, sigma = np.broadcast_arrays(point["mu"], point["sigma"])
        z = (mu - self.mean_prior.origin) / sigma if self.per_sigma else mu
        return np.stack([self._z.to_score(z), self.sigma.to_score(sigma)], -1)

    def from_scores(self, scores: Array) -> Point:
        z, sigma = self._z.from_score(scores[..., 0]), self.sigma.from_score(scores[..., 1])
        return {"mu": self.mean_prior.origin + sigma * z if self.per_sigma else z, "sigma": sigma}
