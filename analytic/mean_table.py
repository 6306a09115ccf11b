"""A mean alone on the adaptive grid: its prior, times the likelihood under a known σ."""

import math
from functools import partial

import numpy as np

from truepost.analytic import adaptive, panels
from truepost.analytic.densities import Density
from truepost.analytic.mean_axis import MeanAxis, centres_of, prior_reach
from truepost.analytic.normal_sample import Sample
from truepost.analytic.scale_axis import highest_moment
from truepost.analytic.tabulated import Tabulated
from truepost.cases.arrays import Array


class MeanTable(Tabulated):
    """The posterior of μ or, with no data, its prior."""

    axis: MeanAxis

    def __init__(self, prior: Density, data: Sample, sigma: float = 1.0) -> None:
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
        axis.settle_origin(panels.nodes(self.grid.edges[0]), self.grid.density)
        super().__init__(self.grid, 0, axis, tail_index)

    def _log_density(self, v: Array) -> Array:
        axis, prior, data = self.axis, self._prior, self._data
        total = prior.log_density(axis.distance(v, prior.origin)) + np.log(axis.slope(v))
        return np.asarray(total - data.n / 2 * (axis.distance(v, data.mean) / self._sigma) ** 2 if data.n else total)

    def exact_density(self, v: Array) -> Array:
        """The density of the coordinate, from its formula."""
        return np.asarray(np.exp(self._log_density(v) - self.grid.log_total))
