"""A normal or flat prior on μ with any prior on σ: μ integrates out, and the grid has one dimension.

With μ ~ Normal(m, τ):

    p(σ | y) ∝ p(σ) · σ^−(n−1) · exp(−(n − 1)s² / 2σ²) · Normal(ȳ; m, variance τ² + σ²/n)
    μ | σ, y ~ Normal(ȳ + (m − ȳ)·w, variance w·τ²),   w = (σ²/n) / (τ² + σ²/n)
"""

import math
from functools import cache, cached_property

import numpy as np

from truepost.analytic.distributions.base import Marginal
from truepost.analytic.distributions.mixture import Mixture
from truepost.analytic.distributions.special import LOG_ROOT_TWO_PI
from truepost.analytic.families.normal.likelihood import GridPosterior
from truepost.analytic.quadrature import adaptive, chebyshev
from truepost.analytic.quadrature.moments import mixture_moments
from truepost.cases.validation import Array, Point


class NormalMeanPosterior(GridPosterior):
    """The posterior for μ ~ Normal(m, τ), μ ~ Normal(m, c·σ) or a flat μ."""

    def _integrate(self) -> adaptive.Grid:
        axis, data = self.scale_axis, self.data

        def log_density(t: Array) -> Array:
            total = axis.log_prior(t) + data.log_likelihood(t, axis.anchor)
            if data.n == 0:
                return np.asarray(total)
            error = axis.offset(t) / math.sqrt(data.n)
            if not self.mean_prior.proper:
                return np.asarray(total + np.log(error) + LOG_ROOT_TWO_PI)
            spread = np.hypot(self._tau(axis.offset(t)), error)
            return np.asarray(total + np.log(error / spread) - ((data.mean - self.mean_prior.origin) / spread) ** 2 / 2)

        return axis.integrate(log_density)

    def _tau(self, sigma: Array) -> Array:
        return self.mean_prior.width * (sigma if self.per_sigma else np.ones_like(sigma))

    @cached_property
    def _origin(self) -> float:
        """Whichever of ȳ and m the posterior is nearer to."""
        sigma = self.scale_axis.offset(self.grid.edges[0][np.argmax(self.grid.density[:: chebyshev.DEGREE])])
        tight = self.mean_prior.proper and self._tau(sigma) ** 2 * self.data.n < sigma**2
        return self.mean_prior.origin if tight else self.data.mean

    def _given(self, sigma: Array) -> tuple[Array, Array]:
        """The mean, less the origin, and the sd of μ given σ."""
        if not self.mean_prior.proper:
            return np.zeros_like(sigma), sigma / math.sqrt(self.data.n)
        tau = self._tau(sigma)
        data_weight = self.data.n * (tau / sigma) ** 2
        pulls = (self.mean_prior.origin - self._origin) + data_weight * (self.data.mean - self._origin)
        return pulls / (1 + data_weight), tau / np.sqrt(1 + data_weight)

    def _given_t(self, t: Array) -> tuple[Array, Array]:
        return self._given(self.scale_axis.offset(t))

    @cached_property
    def _rule(self) -> tuple[Array, Array]:
        return self.sigma.rule(self._given_t)

    def _mu(self) -> Marginal:
        t, weights = self._rule
        moments = cache(lambda: mixture_moments(self.sigma, self._origin, self._given_t, self.mu_tail_index))
        return Mixture(weights, self._origin, *self._given_t(t), moments)

    @cached_property
    def predictive(self) -> Marginal:
        t, weights = self._rule
        offsets, sds = self._given_t(t)
        scales = np.hypot(sds, self.scale_axis.offset(t))
        return Mixture(weights, self._origin, offsets, scales, self._predictive_moments)

    def to_scores(self, point: Point) -> Array:
        offset, sd = self._given(np.asarray(point["sigma"], dtype=float))
        return np.stack([(point["mu"] - self._origin - offset) / sd, self.sigma.to_score(point["sigma"])], -1)

    def from_scores(self, scores: Array) -> Point:
        sigma = self.sigma.from_score(scores[..., 1])
        offset, sd = self._given(sigma)
        return {"mu": self._origin + (offset + sd * scores[..., 0]), "sigma": sigma}
