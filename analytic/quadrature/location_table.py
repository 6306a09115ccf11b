"""A mean alone on the adaptive grid: its prior, times the likelihood under a known σ."""

import math
from functools import partial

import numpy as np

from truepost.analytic.distributions.priors import Density
from truepost.analytic.families.normal.likelihood import SufficientStatistics
from truepost.analytic.quadrature import adaptive, chebyshev
from truepost.analytic.quadrature.location_axis import MeanAxis, centres_of, prior_reach
from truepost.analytic.quadrature.scale_axis import highest_moment
from truepost.analytic.quadrature.tabulated import Tabulated
from truepost.cases.validation import Array


class MeanTable(Tabulated):
    """The posterior of μ or, with no data, its prior."""

    axis: MeanAxis

    def __init__(self, prior: Density, data: SufficientStatistics, sigma: float = 1.0) -> None:
        self._prior, self._data, self._sigma = prior, data, sigma
        centres = centres_of(prior, data.mean if data.n else None, prior.width)
        if data.n:
            unit, tail_index = min(prior.width, sigma / math.sqrt(data.n)), math.inf
            reach = 15 * (sigma + prior.width) + abs(data.mean - prior.origin)
        else:
            unit, tail_index, reach = prior.width, prior.tail_index, prior_reach(prior)
        self.axis = axis = MeanAxis(prior, centres, unit, reach)
        emphasis = partial(axis.emphasis, order=highest_moment(tail_index))
        self.grid = adaptive.integrate(self._log_density, [axis.edges], [emphasis], [axis.resolution])
        axis.settle_origin(chebyshev.nodes(self.grid.edges[0]), self.grid.density)
        super().__init__(self.grid, 0, axis, tail_index)

    def _log_density(self, v: Array) -> Array:
        axis, prior, data = self.axis, self._prior, self._data
        total = prior.log_density(axis.distance(v, prior.origin)) + np.log(axis.slope(v))
        return np.asarray(total - data.n / 2 * (axis.distance(v, data.mean) / self._sigma) ** 2 if data.n else total)

    def exact_density(self, v: Array) -> Array:
        """The density of the coordinate, from its formula."""
        return np.asarray(np.exp(self._log_density(v) - self.grid.log_total))
