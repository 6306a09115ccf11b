"""Any prior on μ with any prior on σ, on the adaptive grid in two dimensions."""

import math
from collections.abc import Callable
from functools import cached_property, partial

import numpy as np
from scipy.special import ndtr, ndtri

from truepost.analytic import adaptive, panels
from truepost.analytic.blurred import Blurred
from truepost.analytic.conditional import Conditional
from truepost.analytic.marginal import LARGEST_SCORE, Marginal
from truepost.analytic.mean_axis import MeanAxis, centres_of, prior_reach
from truepost.analytic.mixture import Mixture
from truepost.analytic.normal_sample import GridPosterior
from truepost.analytic.scale_axis import highest_moment
from truepost.analytic.tabulated import Tabulated
from truepost.cases.arrays import Array, Point


class AnyMeanPosterior(GridPosterior):
    """The posterior for a prior on μ that does not integrate out."""

    def _integrate(self) -> adaptive.Grid:
        data, prior, scale_axis = self.data, self.mean_prior, self.scale_axis
        width = prior.width * (scale_axis.anchor if self.per_sigma else 1)
        centres = centres_of(prior, data.mean if data.n else None, width)
        unit = min(width, scale_axis.anchor / math.sqrt(data.n)) if data.n else width
        if data.squares == 0 and (data.n or self.per_sigma):
            # Nothing keeps σ from 0, so μ has detail at every scale.
            unit *= math.exp(-min(30 / scale_axis.small_decay, 100))
        largest_sigma = float(scale_axis.offset(scale_axis.edges[-1]))
        if data.n:
            reach = 15 * largest_sigma + abs(data.mean - prior.origin) + 15 * width
        else:
            reach = prior_reach(prior) * (largest_sigma if self.per_sigma else 1)
        self.mean_axis = MeanAxis(prior, centres, unit, reach)
        emphasis = partial(self.mean_axis.emphasis, order=highest_moment(self.mu_tail_index))
        grid = adaptive.integrate(
            self._log_density, [scale_axis.edges, self.mean_axis.edges], [scale_axis.emphasis, emphasis]
        )
        self.mean_axis.settle_origin(panels.nodes(grid.edges[1]), grid.marginal(1))
        self._mu_table = MeanTable(grid, self.mean_axis, self.mu_tail_index, self)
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
        if data.n:
            total -= data.n / 2 * axis.distance(v, data.mean) ** 2 * sigma**-2
        return np.asarray(total)

    def _mu(self) -> Marginal:
        return self._mu_table

    @cached_property
    def predictive(self) -> Marginal:
        t, t_weights = self.sigma.rule()
        t, t_weights = t[t_weights > 1e-18], t_weights[t_weights > 1e-18]
        sigmas, axis = self.scale_axis.offset(t), self.mean_axis
        if self.data.n == 0:
            log_density = partial(self._log_density, t[:, None])
            return Blurred(self._mu_table, log_density, sigmas, t_weights, self._predictive_moments)
        # With data, μ given σ is no wider than σ, so the grid's own panels resolve the noise added to it.
        v, v_weights = panels.gauss_rule(self.grid.edges[1])
        with np.errstate(all="ignore"):
            given = np.exp(self._log_density(t[:, None], v) - self.grid.log_total) * v_weights
        weights = given * (t_weights / given.sum(axis=1))[:, None]
        return Mixture(weights, axis.origin, axis.offset(v), sigmas[:, None], self._predictive_moments)

    @cached_property
    def _conditional(self) -> Conditional:
        return Conditional(self.grid)

    def to_scores(self, point: Point) -> Array:
        mu, sigma = np.broadcast_arrays(point["mu"], point["sigma"])
        t, v = self.scale_axis.coordinate(sigma), self.mean_axis.coordinate(mu - self.mean_axis.origin)
        below = self._conditional.cdf(t.ravel(), v.ravel()).reshape(t.shape)
        return np.stack(
            [np.clip(ndtri(below), -LARGEST_SCORE, LARGEST_SCORE), self.sigma.to_score(sigma)], -1
        )

    def from_scores(self, scores: Array) -> Point:
        sigma = self.sigma.from_score(scores[..., 1])
        t = self.scale_axis.coordinate(sigma)
        v = self._conditional.ppf(t.ravel(), ndtr(scores[..., 0]).ravel()).reshape(t.shape)
        mu = np.clip(self.mean_axis.origin + self.mean_axis.offset(v), *self.mean_axis.support)
        return {"mu": mu, "sigma": sigma}


class MeanTable(Tabulated):
    """The marginal of μ. The grid stops at a finite σ, so heavy tails are continued along σ."""

    def __init__(
        self, grid: adaptive.Grid, axis: MeanAxis, tail_index: float, owner: AnyMeanPosterior
    ) -> None:
        super().__init__(grid, 1, axis, tail_index)
        at_far_end = grid.edges[0][-1] == owner.scale_axis.ends[1]
        self._last_row = grid.density[-1] if at_far_end else None
        self._scale_decay = owner.scale_axis.large_decay

    def expect(self, function: Callable[[Array], Array], decay: float = math.inf, size: float = 0) -> float:
        total = super().expect(function, math.inf, size)
        if self._last_row is None:
            return total
        row = self._last_row * function(panels.nodes(self.edges))
        beyond = panels.integrals_and_errors(row, self.edges)[0].sum()
        return total + float(beyond) / min(decay, self._scale_decay)
