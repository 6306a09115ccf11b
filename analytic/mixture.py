"""A weighted sum of normal or Student t distributions: what quadrature over a scale leaves."""

import math
from collections.abc import Callable

import numpy as np
from scipy.special import ndtr, stdtr

from truepost.analytic import panels
from truepost.analytic.marginal import Smoothed
from truepost.analytic.special import log_student_t
from truepost.cases.arrays import Array

# Far below the smallest tail probability that is reported.
NEGLIGIBLE_WEIGHT = 1e-24
ENTRIES_AT_ONCE = 2**18
# Over this much of t, one panel interpolates Φ(x·e^−t) to rounding.
THINNED_PANEL = 0.5


class Mixture(Smoothed):
    """Components with centres `origin + offsets` and the given scales, all with `df` degrees of freedom."""

    def __init__(
        self,
        weights: Array,
        origin: float,
        offsets: Array,
        scales: Array,
        moments: Callable[[], tuple[float, float]],
        df: float = math.inf,
    ) -> None:
        kept = np.abs(weights) > NEGLIGIBLE_WEIGHT
        self.weights = weights[kept] / weights[kept].sum()
        self.offsets = np.broadcast_to(offsets, weights.shape)[kept]
        self.scales = np.broadcast_to(scales, weights.shape)[kept]
        self.df = df
        heaviest = np.argmax(self.weights)
        super().__init__(origin, self.offsets[heaviest], self.scales[heaviest], moments)

    def _tail_and_density(self, offset: Array, upper: bool) -> tuple[Array, Array]:
        tail, density = np.empty_like(offset), np.empty_like(offset)
        step = max(1, ENTRIES_AT_ONCE // len(self.weights))
        for start in range(0, len(offset), step):
            part = slice(start, start + step)
            z = (offset[part, None] - self.offsets) / (-self.scales if upper else self.scales)
            if math.isinf(self.df):
                below, height = ndtr(z), np.exp(-z * z / 2) / math.sqrt(2 * math.pi)
            else:
                below, height = stdtr(self.df, z), np.exp(log_student_t(z, self.df))
            tail[part], density[part] = below @ self.weights, height @ (self.weights / self.scales)
        return tail, density


def thinned(scales: Array, weights: Array) -> tuple[Array, Array]:
    """Far fewer scales and weights, some of them negative, that give the same mixture about one centre."""
    kept = weights > NEGLIGIBLE_WEIGHT
    logs, weights = np.log(scales[kept]), weights[kept]
    edges = logs.min() + THINNED_PANEL * np.arange(np.ptp(logs) // THINNED_PANEL + 2)
    panel, place = panels.locate(edges, logs)
    terms = panels.basis(place, panels.DEGREE + 1).T
    sums = np.column_stack([np.bincount(panel, weights * term, len(edges) - 1) for term in terms])
    return np.exp(panels.by_panel(panels.nodes(edges))).ravel(), (sums @ panels.TO_SERIES.T).ravel()
