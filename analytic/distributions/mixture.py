"""A weighted sum of normal or Student t distributions: what quadrature over a scale leaves."""

import math
from collections.abc import Callable

import numpy as np
from scipy.special import ndtr, stdtr

from truepost.analytic.distributions.base import Smoothed
from truepost.analytic.distributions.special import log_student_t
from truepost.analytic.quadrature import chebyshev
from truepost.cases.validation import Array

# Far below the smallest tail probability that is reported.
NEGLIGIBLE_WEIGHT = 1e-24
ENTRIES_AT_ONCE = 2**18
# Over this much of t, one panel interpolates Φ(x·e^−t) to rounding.
SCALE_PANEL = 0.5
# This many Gauss points integrate noise that is at least as wide as their distribution to 1e-15.
GAUSS_POINTS = 32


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


def interpolated_scales(scales: Array, weights: Array) -> tuple[Array, Array]:
    """Far fewer scales and weights, some of them negative, that give the same mixture about one centre."""
    kept = weights > NEGLIGIBLE_WEIGHT
    logs, weights = np.log(scales[kept]), weights[kept]
    edges = logs.min() + SCALE_PANEL * np.arange(np.ptp(logs) // SCALE_PANEL + 2)
    panel, place = chebyshev.locate(edges, logs)
    terms = chebyshev.basis(place, chebyshev.DEGREE + 1).T
    sums = np.column_stack([np.bincount(panel, weights * term, len(edges) - 1) for term in terms])
    return np.exp(chebyshev.by_panel(chebyshev.nodes(edges))).ravel(), (sums @ chebyshev.TO_SERIES.T).ravel()


def gauss_rules_of_offsets(offsets: Array, weights: Array, size: int = GAUSS_POINTS) -> tuple[Array, Array]:
    """For each row of weights on offsets, a few offsets and weights with the same moments.

    These are the row's own Gauss rule, from the Lanczos recurrence (Golub and Welsch).
    """
    totals = weights.sum(axis=1, keepdims=True)
    centres = (weights / totals * offsets).sum(axis=1)
    # Points of no weight are moved to the centre, where they can't swamp the recurrence.
    x = np.where(weights > NEGLIGIBLE_WEIGHT * totals, offsets - centres[:, None], 0)
    latest, before, link = np.sqrt(weights / totals), np.zeros_like(weights), np.zeros((len(weights), 1))
    jacobi = np.zeros((len(weights), size + 1, size))
    for at in range(size):
        following = x * latest - link * before
        jacobi[:, at, at] = np.einsum("rp,rp->r", following, latest)
        following -= jacobi[:, at, at, None] * latest
        link = np.linalg.norm(following, axis=1, keepdims=True)
        jacobi[:, at + 1, at] = link[:, 0]
        latest, before = following / np.maximum(link, 1e-300), latest
    points, vectors = np.linalg.eigh(jacobi[:, :-1])
    return centres[:, None] + points, totals * vectors[:, 0] ** 2
