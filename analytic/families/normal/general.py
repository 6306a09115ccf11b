"""Any prior on μ with any prior on σ, on the adaptive grid in two dimensions."""

import math
from collections.abc import Callable
from functools import cached_property, partial

import numpy as np
from scipy.special import ndtr, ndtri

from truepost.analytic.distributions.base import MAX_SCORE, Marginal
from truepost.analytic.distributions.mixture import Mixture, gauss_rules_of_offsets
from truepost.analytic.families.normal.general_prior import AnyMeanPrior
from truepost.analytic.families.normal.likelihood import GridPosterior
from truepost.analytic.posterior import Posterior
from truepost.analytic.quadrature import adaptive, chebyshev
from truepost.analytic.quadrature.conditional import Conditional
from truepost.analytic.quadrature.location_axis import MeanAxis, centres_of
from truepost.analytic.quadrature.scale_axis import highest_moment
from truepost.analytic.quadrature.tabulated import Tabulated, continued
from truepost.cases.validation import Array, Point


class AnyMeanPosterior(GridPosterior):
    """The posterior for a prior on μ that does not integrate out."""

    def _integrate(self) -> adaptive.Grid:
        data, prior, scale_axis = self.data, self.mean_prior, self.scale_axis
        width = prior.width * (scale_axis.anchor if self.per_sigma else 1)
        centres = centres_of(prior, data.mean, width)
        unit = min(width, scale_axis.anchor / math.sqrt(data.n))
        if data.squares == 0:
            # Nothing keeps σ from 0, so μ has detail at every scale.
            unit *= math.exp(-min(30 / scale_axis.small_decay, 100))
        largest_sigma = float(scale_axis.offset(scale_axis.edges[-1]))
        reach = 15 * largest_sigma + abs(data.mean - prior.origin) + 15 * width
        self.mean_axis = MeanAxis(prior, centres, unit, reach)
        emphasis = partial(self.mean_axis.emphasis, order=highest_moment(self.mu_tail_index))
        grid = adaptive.integrate(
            self._log_density,
            [scale_axis.edges, self.mean_axis.edges],
            [scale_axis.emphasis, emphasis],
            [scale_axis.resolution, self.mean_axis.resolution],
        )
        self.mean_axis.settle_origin(chebyshev.nodes(grid.edges[1]), grid.marginal(1))
        self._mu_table = _MeanMarginal(grid, self.mean_axis, self.mu_tail_index, self)
        return grid

    def _log_density(self, t: Array, v: Array) -> Array:
        data, prior, axis = self.data, self.mean_prior, self.mean_axis
        sigma = self.scale_axis.offset(t)
        of_t = self.scale_axis.log_prior(t) + data.log_likelihood(t, self.scale_axis.anchor)
        of_v, from_prior = np.log(axis.slope(v)), axis.distance(v, prior.origin)
        if self.per_sigma:
            total = prior.log_density(from_prior / sigma) + (of_t - np.log(sigma)) + of_v
        else:
            total = of_t + (of_v + prior.log_density(from_prior))
        total -= data.n / 2 * axis.distance(v, data.mean) ** 2 * sigma**-2
        return np.asarray(total)

    def _mu(self) -> Marginal:
        return self._mu_table

    @cached_property
    def predictive(self) -> Marginal:
        t, t_weights = self.sigma.rule()
        t, t_weights = t[t_weights > 1e-18], t_weights[t_weights > 1e-18]
        sigmas, axis = self.scale_axis.offset(t), self.mean_axis
        # Given σ, μ is about as narrow as σ or narrower, so the grid's own panels resolve the added noise.
        v, v_weights = chebyshev.gauss_rule(self.grid.edges[1])
        with np.errstate(all="ignore"):
            given = np.exp(self._log_density(t[:, None], v) - self.grid.log_total) * v_weights
        # Beside a step in the prior of σ, a point of the rule may have no density.
        live = given.sum(axis=1) > 0
        offsets, weights = gauss_rules_of_offsets(
            axis.offset(v), given[live] * (t_weights[live] / given[live].sum(axis=1))[:, None]
        )
        return Mixture(weights, axis.origin, offsets, sigmas[live, None], self._predictive_moments)

    @cached_property
    def prior(self) -> Posterior | None:
        return self._prior_as(AnyMeanPrior)

    @cached_property
    def _conditional(self) -> Conditional:
        return Conditional(self.grid)

    def to_scores(self, point: Point) -> Array:
        mu, sigma = np.broadcast_arrays(point["mu"], point["sigma"])
        t, v = self.scale_axis.coordinate(sigma), self.mean_axis.coordinate(mu - self.mean_axis.origin)
        below = self._conditional.cdf(t.ravel(), v.ravel()).reshape(t.shape)
        return np.stack([np.clip(ndtri(below), -MAX_SCORE, MAX_SCORE), self.sigma.to_score(sigma)], -1)

    def from_scores(self, scores: Array) -> Point:
        sigma = self.sigma.from_score(scores[..., 1])
        t = self.scale_axis.coordinate(sigma)
        v = self._conditional.ppf(t.ravel(), ndtr(scores[..., 0]).ravel()).reshape(t.shape)
        mu = np.clip(self.mean_axis.origin + self.mean_axis.offset(v), *self.mean_axis.support)
        return {"mu": mu, "sigma": sigma}


class _MeanMarginal(Tabulated):
    """The marginal of μ. The grid stops at a finite σ, so heavy tails are continued along σ."""

    def __init__(self, grid: adaptive.Grid, axis: MeanAxis, tail_index: float, owner: AnyMeanPosterior) -> None:
        at_far_end = grid.edges[0][-1] == owner.scale_axis.ends[1]
        self._last_rows = grid.density[[-1, -6]] if at_far_end else None
        self._last_t, self._scale_decay = chebyshev.nodes(grid.edges[0])[[-1, -6]], owner.scale_axis.large_decay
        super().__init__(grid, 1, axis, tail_index)

    def _beyond(self, function: Callable[[Array], Array], decays: tuple[float, float]) -> tuple[float, float]:
        total, doubt = super()._beyond(function, decays)
        if self._last_rows is not None:
            rows = self._last_rows * function(chebyshev.nodes(self.edges))
            sums = chebyshev.integrals_and_errors(rows, self.edges)[0].sum(axis=1)
            part, error = continued(self._last_t, sums, min(*decays, self._scale_decay))
            total, doubt = total + part, doubt + error
        return total, doubt
