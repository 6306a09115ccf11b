"""Tests the pooled statistics against the exact posterior, with one false-alarm rate for them all."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import betainc, ndtr, ndtri, stdtr, stdtrit

from truepost.cases.validation import Array
from truepost.comparisons.records import Resolution
from truepost.comparisons.statistics.far_tails import MAX_VISITS
from truepost.comparisons.statistics.pooled import PooledStatistics
from truepost.comparisons.statistics.reference import EDGE_PROBABILITIES, EDGE_SCORES, Reference
from truepost.comparisons.statistics.series import DIRECTIONS, FOUND, SQUARES, Statistic, StatisticKind

FALSE_ALARM_RATE = 1e-3
# How that rate is shared out. The shares leave about half unspent, for what the approximations miss.
SHARES = {
    (StatisticKind.LOCATION,): 0.10,
    (StatisticKind.SPREAD,): 0.32,
    (
        StatisticKind.GIVEN_LOCATION,
        StatisticKind.GIVEN_SPREAD,
        StatisticKind.CORRELATION,
        StatisticKind.FUNNEL,
        StatisticKind.CROSS,
        StatisticKind.TRIPLE,
    ): 0.04,
    (StatisticKind.NORM, StatisticKind.NORM_SPREAD): 0.01,
    (StatisticKind.NORM_FUNNEL, StatisticKind.NORM_CROSS): 0.01,
    (*DIRECTIONS["widest"], *DIRECTIONS["narrowest"], *FOUND): 0.02,
}
ECDF_SHARE, WINDOW_SHARE, FAR_TAIL_SHARE = 0.06, 0.02, 0.02
# A resolution promises 90% power. It is worked out for 97%, because τ is itself an estimate.
_POWER_SCORE = float(ndtri(0.97))


@dataclass(frozen=True)
class Tests:
    """Adjusted p-values: a statistic fails where its own is below `level`."""

    pooled: PooledStatistics
    level: float = FALSE_ALARM_RATE
    coarse: bool = False
    """With coarsely rounded draws, only faults too large to come from the rounding count."""

    @cached_property
    def weights(self) -> Array:
        weights = np.zeros(len(self.pooled.statistics))
        for kinds, share in SHARES.items():
            members = self.pooled.where(*kinds)
            tried = len(members) + self.pooled.passed_over * (StatisticKind.CORRELATION in kinds)
            weights[members] = share / max(tried, 1)
        return weights

    @cached_property
    def effective_sizes(self) -> Array:
        return np.asarray(self.pooled.sizes / self.pooled.tau)

    @cached_property
    def adjusted(self) -> Array:
        """For each statistic; infinite for those that are only reported."""
        means, sizes, squares = self._means(), self.effective_sizes, self.pooled.where(*SQUARES)
        deviations = means * np.sqrt(sizes)
        deviations[squares] = variance_deviation(means[squares], sizes[squares])
        with np.errstate(divide="ignore", invalid="ignore"):
            adjusted = 2 * stdtr(self.pooled.df, -np.abs(deviations)) / self.weights
        return np.where(self.weights > 0, adjusted, np.inf)

    def _means(self) -> Array:
        pooled = self.pooled
        if not self.coarse:
            return pooled.means
        means = np.zeros_like(pooled.means)
        means[pooled.where(*SQUARES)] = 1
        slack = np.where(pooled.rounding_steps < 1, 2 * pooled.rounding_steps, np.inf)
        for kind, expected in ((StatisticKind.LOCATION, 0), (StatisticKind.SPREAD, 1)):
            seen = pooled.means[pooled.where(kind)]
            means[pooled.where(kind)] = np.clip(expected, seen - slack, seen + slack)
        return means

    @cached_property
    def edge_sizes(self) -> Array:
        """The effective number of draws for the count below each edge."""
        pooled = self.pooled
        pair = np.stack([pooled.where(StatisticKind.LOCATION), pooled.where(StatisticKind.SPREAD)])
        # Weights cost most in one part of the range, which says nothing of the other edges.
        times = np.maximum(pooled.edge_tau, pooled.tau[pair].max(axis=0)[:, None] * (pooled.largest_weight == 1))
        # Shrunk by as much as Student's t widens the normal, since τ is an estimate.
        tail = self.level * self._edge_weight / 2
        widening = (stdtrit(pooled.df[pair].min(axis=0), tail) / ndtri(tail)) ** 2
        return np.asarray(pooled.size / times / widening[:, None])

    @property
    def _edge_weight(self) -> float:
        return float(ECDF_SHARE / self.pooled.below.size)

    @cached_property
    def edge_adjusted(self) -> Array:
        """For each label and edge of the ECDF."""
        return self._edge_adjusted(self.pooled.below / self.pooled.size)

    def _edge_adjusted(self, share: Array) -> Array:
        """Binomial tails at the effective size, counting the draws on the rarer side of the edge."""
        lower = EDGE_PROBABILITIES <= 0.5
        p, seen = (
            np.where(lower, EDGE_PROBABILITIES, 1 - EDGE_PROBABILITIES),
            np.where(lower, share, 1 - share),
        )
        # Visits to a tail come in runs of uneven length, which makes an excess likelier than a binomial's.
        size = self.edge_sizes / np.where(seen > p, 2 - 2 * p, 1)
        count = seen * size
        with np.errstate(all="ignore"):
            tails = np.where(seen > p, betainc(count, size - count + 1, p), betainc(size - count, count + 1, 1 - p))
        return np.where(self.pooled.sharp_edges, 2 * np.nan_to_num(tails, nan=1) / self._edge_weight, np.inf)

    def band(self) -> tuple[Array, Array]:
        """The range of each ECDF value that does not fail."""
        limits = []
        for far_end in (0.0, 1.0):
            inside = np.broadcast_to(EDGE_PROBABILITIES, self.pooled.below.shape)
            outside = np.full(inside.shape, far_end)
            for _ in range(30):
                middle = (inside + outside) / 2
                fails = self._edge_adjusted(middle) < self.level
                inside, outside = np.where(fails, inside, middle), np.where(fails, middle, outside)
            limits.append(outside)
        return limits[0], limits[1]

    @cached_property
    def window_adjusted(self) -> Array:
        """For each score's worst window."""
        windows, steps = self.pooled.windows, dict(zip(self.pooled.labels, self.pooled.rounding_steps, strict=True))
        adjusted = np.array([window.p_value * len(windows) / WINDOW_SHARE for _, window in windows])
        # Coarse rounding distorts every window alike, unless it leaves a chain only a value or two.
        usable = [
            not self.coarse or (name.kind is StatisticKind.LOCATION and steps[name.label] < 1) for name, _ in windows
        ]
        return np.where(usable, adjusted, np.inf)

    @cached_property
    def visit_adjusted(self) -> Array:
        """For each score's visits to far tails."""
        visits = self.pooled.visits
        least = [
            np.inf if self.coarse and own.conditional else own.p_values(self.pooled.size).min(initial=1)
            for own in visits
        ]
        return np.asarray(np.array(least) * MAX_VISITS * len(visits) / FAR_TAIL_SHARE)

    @cached_property
    def p_value(self) -> float:
        parts = self.adjusted, self.edge_adjusted, self.window_adjusted, self.visit_adjusted
        return min(float(part.min(initial=1)) for part in parts)

    def by_label(self) -> dict[str, float]:
        """The least adjusted p-value of the statistics that concern each parameter."""
        pooled, least = self.pooled, dict(zip(self.pooled.labels, self.edge_adjusted.min(axis=1).tolist(), strict=True))
        named = [
            *zip(pooled.statistics, self.adjusted, strict=True),
            *zip((name for name, _ in pooled.windows), self.window_adjusted, strict=True),
            *zip(
                (Statistic(StatisticKind.VALUE, own.label) for own in pooled.visits), self.visit_adjusted, strict=True
            ),
        ]
        for (_, *labels), p in named:
            for label in filter(None, labels):
                least[label] = min(least[label], float(p))
        return least

    def threshold(self, at: Array | int) -> Array:
        """How many standard errors a statistic may be off."""
        return np.asarray(-stdtrit(self.pooled.df[at], self.level * self.weights[at] / 2))

    def resolution(self, reference: Reference) -> Resolution:
        pooled = self.pooled
        shift, stretch = np.array([reference.marginals[label].sensitivities for label in pooled.labels]).T
        located, spread = (
            (self.threshold(at) + _POWER_SCORE) / np.sqrt(self.effective_sizes[at])
            for at in (pooled.where(StatisticKind.LOCATION), pooled.where(StatisticKind.SPREAD))
        )
        logs = spread / math.sqrt(2)
        if pooled.largest_weight > 1:
            # Weighted draws that are too narrow lack variance, which widens their error. The ECDF may see more.
            excess = np.maximum(pooled.largest_weight / pooled.tau[pooled.where(StatisticKind.SPREAD)] - 1, 0)
            for _ in range(4):
                logs = spread * np.sqrt((1 - np.expm1(-4 * logs) * excess) / 2)
            logs = np.minimum(logs, self._stretches_of_the_ecdf())
        return Resolution(float((located / shift).max()), math.expm1(min(float((logs / stretch).max()), 50)))

    def _stretches_of_the_ecdf(self) -> Array:
        """For each label, the logarithm of the least stretch of its scores that some edge would show, either way."""
        found = np.full(len(self.pooled.labels), np.inf)
        margin = _POWER_SCORE * np.sqrt(EDGE_PROBABILITIES * (1 - EDGE_PROBABILITIES) / self.edge_sizes)
        for log in np.geomspace(0.5, 0.005, 40):
            moved = (ndtr(EDGE_SCORES * math.exp(side * log)) - EDGE_PROBABILITIES for side in (-1, 1))
            least = (EDGE_PROBABILITIES + np.sign(own) * np.maximum(np.abs(own) - margin, 0) for own in moved)
            found[np.all([self._edge_adjusted(own).min(axis=1) < self.level for own in least], axis=0)] = log
        return found


def variance_deviation(ratio: Array, size: Array) -> Array:
    """A mean of squared scores, in standard errors from 1, with its skewness taken out.

    The cube root does that for independent draws and the logarithm for strongly correlated ones.
    Each side takes the one that is the more cautious there.
    """
    ratio = np.maximum(ratio, 1e-300)
    return np.asarray(np.where(ratio > 1, np.log(ratio), 3 * (np.cbrt(ratio) - 1)) * np.sqrt(size / 2))
