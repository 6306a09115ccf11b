"""Reduces a batch of draws to statistics that can be pooled, so that memory does not grow with effort."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from truepost.cases.validation import Array
from truepost.comparisons.statistics.autocorrelation import MAX_BLOCKS, MIN_BLOCKS
from truepost.comparisons.statistics.errors import Errors
from truepost.comparisons.statistics.far_tails import Visits, far_visits
from truepost.comparisons.statistics.normal_scores import MAX_SCORE, Scores
from truepost.comparisons.statistics.reference import EDGE_SCORES, MAX_FOR_DIRECTIONS, Reference
from truepost.comparisons.statistics.series import (
    FOUND,
    MAX_FOR_EVERY_PAIR,
    MAX_FOR_FUNNELS,
    Statistic,
    StatisticKind,
    found_directions,
    joint_series,
    strongest_pairs,
)
from truepost.comparisons.statistics.windows import Window, worst_window

_OF_A_MARGINAL = StatisticKind.LOCATION, StatisticKind.SPREAD, StatisticKind.VALUE, StatisticKind.SQUARE
# The joint statistics of one score together get about this many blocks, which bounds their cost.
_JOINT_BLOCKS = 100_000
# In a chain of this many autocorrelation times, the halves are as good as independent.
_FORGOTTEN = 200


@dataclass(frozen=True)
class PooledStatistics:
    """One entry of the first five fields for each statistic; one row of the next three for each label."""

    statistics: list[Statistic]
    sizes: Array
    means: Array
    tau: Array
    df: Array
    labels: list[str]
    below: Array
    """How many draws fell below each bin edge."""
    edge_tau: Array
    sharp_edges: Array
    size: int
    value_variances: Array
    """Of x and of x², for each label."""
    rounding_steps: Array
    visits: list[Visits]
    windows: list[tuple[Statistic, Window]]
    """The worst window of each score, in each batch."""
    largest_weight: float
    shared: int
    """How many statistics every batch has. Those after them were each picked in one batch, and don't pool."""
    passed_over: int
    """How many others those were picked from."""

    def where(self, *kinds: StatisticKind) -> Array:
        return np.sort(np.concatenate([self._by_kind[kind] for kind in kinds]))

    @cached_property
    def _by_kind(self) -> dict[StatisticKind, Array]:
        kinds = np.array([statistic.kind for statistic in self.statistics])
        return {kind: np.flatnonzero(kinds == kind) for kind in StatisticKind}

    @cached_property
    def places(self) -> dict[Statistic, int]:
        return {statistic: at for at, statistic in enumerate(self.statistics)}

    def pooled_with(self, other: "PooledStatistics") -> "PooledStatistics":
        """Batches are independent, so their sums and their variances add."""
        share, both = other.size / (self.size + other.size), [self._table, other._table]
        sizes, means, tau, df = np.stack([own[:, : self.shared] for own in both], axis=1)
        total, variances = sizes.sum(axis=0), sizes * tau
        variance = variances.sum(axis=0)
        pooled = (
            total,
            (sizes * means).sum(axis=0) / total,
            variance / total,
            variance**2 / (variances**2 / df).sum(axis=0),
        )
        sizes, means, tau, df = np.hstack([pooled, *(own[:, self.shared :] for own in both)])
        return replace(
            self,
            statistics=self.statistics + other.statistics[self.shared :],
            sizes=sizes,
            means=means,
            tau=tau,
            df=df,
            largest_weight=max(self.largest_weight, other.largest_weight),
            passed_over=self.passed_over + other.passed_over,
            below=self.below + other.below,
            edge_tau=(1 - share) * self.edge_tau + share * other.edge_tau,
            sharp_edges=self.sharp_edges & other.sharp_edges,
            size=self.size + other.size,
            value_variances=(1 - share) * self.value_variances + share * other.value_variances,
            visits=list(map(Visits.pooled_with, self.visits, other.visits)),
            windows=self.windows + other.windows,
        )

    @property
    def _table(self) -> Array:
        return np.stack([self.sizes, self.means, self.tau, self.df])

    def inflated(self, factor: float) -> "PooledStatistics":
        """With every variance multiplied, for dependence between draws that their order does not show."""
        # Such draws break one visit to a tail into many, so only the furthest still counts.
        count = 1 if factor > 1.01 else None
        return replace(
            self,
            tau=self.tau * factor,
            edge_tau=self.edge_tau * factor,
            visits=[replace(own, tails=own.tails[:count], peaks=own.peaks[:count]) for own in self.visits],
            windows=[(name, replace(own, deviation=own.deviation / math.sqrt(factor))) for name, own in self.windows],
        )


def pooled_statistics(errors: Errors, scores: Scores, reference: Reference) -> PooledStatistics:
    draws, chains = errors.draws, errors.draws.chains
    statistics: list[Statistic] = []
    parts: list[Array] = []
    # Particles have no order, and in a window one weight may be all.
    ordered = not draws.independent_runs and draws.weights is None and chains.longest > 1

    def add(named: list[Statistic], series: Array, blocks: int = MAX_BLOCKS) -> None:
        times = errors.times(series, np.array([own.kind.variance for own in named]), blocks)
        if named[0].kind in (StatisticKind.NORM, *FOUND):
            # Draws that move, and keep such a number to the last digit, are on a shell or a plane and not merely slow.
            times[0][np.ptp(series, axis=1) < 1e-5] = 1
        statistics.extend(named)
        parts.append(np.stack([np.full(len(named), chains.size), errors.mean(series), *times]))

    variances, windows = [], []
    for label, m, bins in zip(scores.labels, scores.marginal, scores.bins, strict=True):
        binned = reference.marginals[label]
        x = np.clip((draws.columns[label] - binned.median) / binned.unit, -1e50, 1e50)
        add([Statistic(kind, label) for kind in _OF_A_MARGINAL], series := np.stack([m, m * m, x, x * x]))
        variances.append(errors.variance(series[2:]))
        if ordered:
            centre = (binned.moments[0] - binned.median) / binned.unit
            values = x - centre if math.isfinite(binned.moments[1]) and not binned.marginal.discrete else m
            windows.append((Statistic(StatisticKind.LOCATION, label), worst_window(bins, values, chains)))
    shared, passed_over = len(statistics), 0
    if scores.joint is not None:
        z = np.clip(scores.joint, -MAX_SCORE, MAX_SCORE)
        blocks = max(MIN_BLOCKS, min(MAX_BLOCKS, _JOINT_BLOCKS // (chains.count * len(z))))
        for named, series in joint_series(z, reference):
            add(named, series, blocks)
            if named[0].kind in (StatisticKind.GIVEN_LOCATION, StatisticKind.NORM) and ordered:
                windows.append((named[0], worst_window(np.searchsorted(EDGE_SCORES, series[0]), series[0], chains)))
        shared = len(statistics)
        if len(z) > MAX_FOR_EVERY_PAIR:
            for named, series in strongest_pairs(z, reference.posterior.labels, draws.weights):
                add(named, series, blocks)
            passed_over = len(z) * (len(z) - 1) - (len(statistics) - shared)
        if MAX_FOR_FUNNELS < len(z) <= MAX_FOR_DIRECTIONS:
            slow = chains.longest < _FORGOTTEN * max(own[2, :2].max() for own in parts[: len(scores.labels)])
            add(*found_directions(z, draws, slow))
            # Each part helps to pick the other's direction, which can double the variance.
            parts[-1][2] *= 2
    sizes, means, times, df = np.hstack(parts)
    below, edge_tau = np.stack([errors.below_edges(bins) for bins in scores.bins], axis=1)
    # Any slow score can carry another out to its tail again and again.
    slowest = max((window.tau for _, window in windows), default=math.inf)
    return PooledStatistics(
        statistics,
        sizes,
        means,
        times,
        df,
        scores.labels,
        below,
        edge_tau,
        scores.sharp_edges,
        draws.size,
        np.array(variances),
        scores.rounding_steps,
        far_visits(draws, scores, reference, slowest),
        windows,
        1.0 if draws.weights is None else float(draws.weights.max()),
        shared,
        passed_over,
    )
