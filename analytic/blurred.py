"""A tabulated mean plus normal noise that may be far narrower than the table's panels."""

import math
from collections.abc import Callable

import numpy as np
from scipy.special import ndtr

from truepost.analytic import panels
from truepost.analytic.marginal import Smoothed
from truepost.analytic.tabulated import Tabulated
from truepost.cases.arrays import Array

_NOISE_EDGES = np.array([-9.0, -4.5, -1.5, 1.5, 4.5, 9.0])


class Blurred(Smoothed):
    """μ + σ·ε, where σ takes the values `sigmas` with `weights`.

    `log_density` gives the unnormalised density of μ's coordinate, one row for each σ. Each value
    asked about gets its own rule, whose edges are the table's and the noise's together.
    """

    def __init__(
        self,
        mean: Tabulated,
        log_density: Callable[[Array], Array],
        sigmas: Array,
        weights: Array,
        moments: Callable[[], tuple[float, float]],
    ) -> None:
        self._axis, self._log_density = mean.axis, log_density
        self._sigmas, self._weights = sigmas[:, None], weights / weights.sum()
        self._edges = np.broadcast_to(mean.edges, (len(sigmas), len(mean.edges)))
        low, centre, high = mean.from_score([-1.0, 0.0, 1.0]) - mean.axis.origin
        width = math.hypot((high - low) / 2, sigmas[np.argmax(weights)])
        super().__init__(mean.axis.origin, centre, width, moments)

    def _tail_and_density(self, offset: Array, upper: bool) -> tuple[Array, Array]:
        tail, density = np.empty_like(offset), np.empty_like(offset)
        for at, x in enumerate(offset):
            extra = np.clip(self._axis.coordinate(x + self._sigmas * _NOISE_EDGES), *self._edges[0, [0, -1]])
            v, mass = panels.gauss_rule(np.sort(np.hstack([self._edges, extra])))
            logs = self._log_density(v)
            mass = mass * np.exp(np.maximum(logs - logs.max(axis=1, keepdims=True), -600))
            shares = self._weights / mass.sum(axis=1)
            z = np.clip((x - self._axis.offset(v)) / self._sigmas, -37, 37)
            tail[at] = shares @ (mass * ndtr(-z if upper else z)).sum(axis=1)
            heights = (mass * np.exp(-z * z / 2)).sum(axis=1) / math.sqrt(2 * math.pi)
            density[at] = shares @ (heights / self._sigmas[:, 0])
        return tail, density
