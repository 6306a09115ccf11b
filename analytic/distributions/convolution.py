"""A tabulated mean plus normal noise that may be far narrower than the table's panels."""

import math
from collections.abc import Callable

import numpy as np
from scipy.special import ndtr

from truepost.analytic.distributions.base import Smoothed
from truepost.analytic.quadrature import chebyshev
from truepost.analytic.quadrature.location_table import MeanTable
from truepost.cases.validation import Array

_NOISE_EDGES = np.array([-9.0, -4.5, -1.5, 1.5, 4.5, 9.0])


class GaussianConvolution(Smoothed):
    """μ + σ·ε, where σ is independent of μ and takes the values `sigmas` with `weights`.

    Each value asked about gets its own rule, whose edges are the table's and the noise's together.
    """

    def __init__(
        self, mean: MeanTable, sigmas: Array, weights: Array, moments: Callable[[], tuple[float, float]]
    ) -> None:
        kept = weights > self.smallest_tail / 100
        self._mean, self._sigmas, self._weights = mean, sigmas[kept], weights[kept] / weights[kept].sum()
        low, centre, high = mean.from_score([-1.0, 0.0, 1.0]) - mean.axis.origin
        width = math.hypot((high - low) / 2, sigmas[np.argmax(weights)])
        super().__init__(mean.axis.origin, centre, width, moments)

    def landmarks(self) -> Array:
        """Noise hides the detail that is much finer than most of it."""
        marks, step = self._mean.landmarks(), self._sigmas[np.argmax(self._weights)] / 2
        return np.asarray(marks[np.unique(np.round(marks / step), return_index=True)[1]])

    def _tail_and_density(self, offset: Array, upper: bool) -> tuple[Array, Array]:
        pairs = np.reshape([self._given_sigma(x, upper) @ self._weights for x in offset], (-1, 2))
        return pairs[:, 0], pairs[:, 1]

    def _given_sigma(self, x: float, upper: bool) -> Array:
        """The tail and the density for each σ."""
        axis, edges = self._mean.axis, self._mean.edges
        if not math.isfinite(x):
            return np.outer([(x < 0) == upper, 0], np.ones_like(self._sigmas))
        local = float(axis.slope(axis.coordinate(np.array(x))))
        # Narrower noise is lost in the rounding of the coordinate, and would change no digit.
        sigmas = np.maximum(self._sigmas, 1e-13 * local)
        noise = np.clip(axis.coordinate(x + sigmas[:, None] * _NOISE_EDGES), edges[0], edges[-1])
        cuts = np.sort(np.hstack([np.clip(edges, noise[:, :1], noise[:, -1:]), noise]))
        row, column = np.nonzero(np.diff(cuts))
        v, lengths = chebyshev.gauss_rule(np.column_stack([cuts[row, column], cuts[row, column + 1]]))
        z = (x - axis.offset(v)) / sigmas[row, None]
        mass = lengths * self._mean.exact_density(v)
        bell = np.exp(-z * z / 2) / (sigmas[row, None] * math.sqrt(2 * math.pi))
        tail, density, area = (
            np.bincount(row, terms.sum(axis=1), len(sigmas))
            for terms in (mass * ndtr(-z if upper else z), mass * bell, lengths * axis.slope(v) * bell)
        )
        # Under narrow noise z is coarsely rounded. The bell's own area has the same error, which cancels.
        low, high = ndtr((axis.offset(edges[[0, -1], None]) - x) / sigmas)
        correction = np.where((sigmas < 1e-3 * local) & (area > 1e-3), (high - low) / area, 1)
        outside = self._mean.tail_at(noise[:, -1 if upper else 0], upper)
        return np.array([tail + outside, density * correction])
