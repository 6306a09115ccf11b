"""What the draws are held against: each marginal cut into bins at its exact quantiles.

A draw's *marginal score* is the mean normal score of its bin. Under the exact posterior the bins'
probabilities are known, so the score's moments are too, and no interpolation can bias them.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import ndtr

from truepost.analytic.core import PosteriorCore, score_between
from truepost.analytic.distributions.base import Marginal
from truepost.cases.validation import Array

BIN_WIDTH = 0.1
EDGE_SCORES = np.arange(-40, 41) * BIN_WIDTH
EDGE_PROBABILITIES = ndtr(EDGE_SCORES)
BIN_PROBABILITIES = np.diff(EDGE_PROBABILITIES, prepend=0, append=1)
_MEANS = -np.diff(np.exp(-(EDGE_SCORES**2) / 2), prepend=0, append=0) / BIN_PROBABILITIES
BIN_SCORES = _MEANS / math.sqrt(_MEANS**2 @ BIN_PROBABILITIES)
"""With mean 0 and variance 1. Their squares have a variance just under 2."""
# Finding the principal directions takes the cube of the dimension, which is a few seconds here.
MAX_FOR_DIRECTIONS = 2000
QUANTILES = (0.025, 0.05, 0.5, 0.95, 0.975)


@dataclass(frozen=True)
class BinnedMarginal:
    """One parameter's exact marginal, and what is worked out from it once."""

    marginal: Marginal

    @cached_property
    def edges(self) -> Array:
        return np.asarray(np.maximum.accumulate(self.marginal.from_score(EDGE_SCORES)))

    def bins(self, values: Array, rng: np.random.Generator) -> Array:
        """Each value's bin, as an index into `BIN_SCORES`. An integer's is drawn from those that it covers."""
        if not self.marginal.discrete:
            return np.searchsorted(self.edges, values)
        distinct, which = np.unique(np.round(values), return_inverse=True)
        low, high = (self.marginal.to_score(distinct - step)[which] for step in (1, 0))
        return np.searchsorted(EDGE_SCORES, score_between(low, high, rng))

    @property
    def median(self) -> float:
        return float(self.edges[len(self.edges) // 2])

    @cached_property
    def unit(self) -> float:
        return max(self.marginal.unit, math.ulp(self.median))

    @cached_property
    def moments(self) -> tuple[float, float]:
        """The mean and sd; not finite where they don't exist or can't be computed."""
        return self.marginal.moments_if_known()

    def standardised_square(self, values: Array) -> Array | None:
        """(x² − E x²)/sd(x²), or None if the fourth moment is infinite, or lies too far out to be found."""
        if (spread := self._spread_of_square) is None:
            return None
        return np.asarray(
            (self._square(values) - self._square(self.moments[0]) - (self.moments[1] / self.unit) ** 2) / spread
        )

    def _square(self, values: Any) -> Any:
        """x² less the median's, in squared units, without the cancellation."""
        offsets = np.clip((values - self.median) / self.unit, -1e50, 1e50)
        return offsets * (offsets + 2 * self.median / self.unit)

    @cached_property
    def _spread_of_square(self) -> float | None:
        if not np.isfinite(self.moments).all():
            return None
        outer = np.linspace(4.25, 7, 12)
        scores = np.concatenate([-outer[::-1], EDGE_SCORES, outer])
        low, high = np.split(self.marginal.from_score(np.append(-outer[::-1], outer)), 2)
        squares, weights = (
            self._square(np.concatenate([low, self.edges, high])),
            np.gradient(scores) * np.exp(-(scores**2) / 2),
        )
        terms = weights * (squares - np.average(squares, weights=weights)) ** 2
        return math.sqrt(terms.sum() / weights.sum()) if terms[[0, -1]].sum() < 1e-3 * terms.sum() else None

    @cached_property
    def quantiles(self) -> tuple[Array, Array]:
        """At `QUANTILES`, with the density there."""
        points = self.marginal.ppf(QUANTILES)
        return points, self.marginal.pdf(points)

    @cached_property
    def sensitivities(self) -> tuple[float, float]:
        """How much of a shift, and of a stretch, shows in the scores. Both are 1 for a normal."""
        if self.marginal.discrete:
            return self._discrete_sensitivities()
        offsets = self.edges - self.median
        points = np.interp(BIN_SCORES, EDGE_SCORES, offsets)

        def moment(moved: Array, order: int) -> float:
            return float(np.interp(moved, offsets, EDGE_SCORES) ** order @ BIN_PROBABILITIES)

        step = 0.1
        shift = min(abs(moment(points + sign * step * self.unit, 1) - moment(points, 1)) for sign in (-1, 1))
        stretch = min(
            abs(math.log(moment(points * math.exp(sign * step), 2) / moment(points, 2))) / 2 for sign in (-1, 1)
        )
        return min(max(shift / step, 0.01), 1), min(max(stretch / step, 0.01), 1)

    def _discrete_sensitivities(self) -> tuple[float, float]:
        """Integers shift by a tilt of their probabilities, which shows as far as they correlate with their scores."""
        values = self.marginal.from_score(BIN_SCORES)
        shift = min(max(float((values - self.median) * BIN_SCORES @ BIN_PROBABILITIES) / self.unit, 0.01), 1)
        low, high = self.marginal.support()
        if high - low <= 1:
            # The mean p of two values fixes their sd, whose logarithm moves by (1 − 2p)/(2·sd) for each sd of shift.
            lopsided = abs(1 - 2 * (self.moments[0] - low))
            return shift, shift * math.sqrt(2) * self.unit / max(lopsided, shift * math.sqrt(2) * self.unit)
        # Where one value is rare, its count resolves the spread.
        return shift, max(min(shift, self.unit), 0.01)


class Reference:
    """An exact posterior, ready to judge many sets of draws."""

    def __init__(self, posterior: PosteriorCore) -> None:
        self.posterior = posterior
        # Entries that are exchangeable may share one marginal.
        binned = {id(own := posterior[label]): BinnedMarginal(own) for label in posterior.entries}
        self.marginals = {label: binned[id(posterior[label])] for label in posterior.entries}

    @cached_property
    def directions(self) -> list[Array]:
        """The unit vectors of the joint scores that move the parameters the most and the least, if any stand out.

        Along any fixed one the scores are standard normal, so the linear approximation that finds them biases nothing.
        """
        labels = self.posterior.labels
        if not 3 <= len(labels) <= MAX_FOR_DIRECTIONS:
            return []
        ends = self.posterior.by_label(
            self.posterior.from_scores(np.vstack([np.eye(len(labels)), -np.eye(len(labels))]))
        )
        slopes = np.subtract(*np.split(np.array([ends[label] for label in labels], float), 2, axis=1))
        _, widths, axes = np.linalg.svd(np.nan_to_num(slopes))
        return [axes[0], axes[-1]] if widths[0] > 1.5 * widths[-1] else []

    @cached_property
    def conditional(self) -> list[int]:
        """The columns of the joint scores that are not just a parameter's marginal score."""
        labels = self.posterior.labels
        point = self.posterior.sample(20, seed=0)
        values, scores = self.posterior.by_label(point), self.posterior.to_scores(point)
        return [
            at
            for at, label in enumerate(labels[: scores.shape[-1]])
            if len(labels) > 1
            and not np.allclose(self.posterior[label].to_score(values[label]), scores[:, at], atol=1e-4)
        ]
