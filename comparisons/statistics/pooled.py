"""Reduces a batch of draws to statistics that can be pooled, so that memory does not grow with effort."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.special import erf

from truepost.cases.validation import Array
from truepost.comparisons.draws.draws import Draws
from truepost.comparisons.statistics.autocorrelation import (
    MAX_BLOCKS,
    MIN_BLOCKS,
    autocorrelation_times,
    indicator_times,
    times_between_runs,
)
from truepost.comparisons.statistics.far_tails import Visits, far_visits
from truepost.comparisons.statistics.normal_scores import MAX_SCORE, Scores, norm_scores
from truepost.comparisons.statistics.reference import BIN_SCORES, EDGE_SCORES, Reference
from truepost.comparisons.statistics.windows import Window, worst_window

# With more parameters than this, only the scale is tested against each other's spread.
MAX_FOR_ALL_PAIRS = 12
MAX_FOR_TRIPLES = 8
# The joint statistics of one score together get about this many blocks, which bounds their cost.
_JOINT_BLOCKS = 100_000


class StatisticKind(StrEnum):
    """What a statistic averages, for marginal scores m, joint scores z and values x in posterior sd.

    u is the rank of z, f that of |z|, r the score of the squared norm of z, and r' that norm without this z.
    Each has mean 0 and variance 1.
    """

    LOCATION = "m"
    SPREAD = "m²"
    GIVEN_LOCATION = "z"
    GIVEN_SPREAD = "z²"
    CORRELATION = "z·z'"
    FUNNEL = "z·(z'² − 1)/√2"
    CROSS = "f·f'"
    TRIPLE = "u·u'·u''"
    NORM = "r"
    NORM_SPREAD = "r²"
    NORM_FUNNEL = "z·r'"
    NORM_CROSS = "f·r'"
    VALUE = "x"
    SQUARE = "x²"


SQUARES = (StatisticKind.SPREAD, StatisticKind.GIVEN_SPREAD, StatisticKind.NORM_SPREAD)
"""These have mean 1 and variance 2 if the draws are right. The other scores have mean 0 and variance 1."""


class Statistic(NamedTuple):
    kind: StatisticKind
    label: str = ""
    other: str = ""
    third: str = ""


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

    def where(self, *kinds: StatisticKind) -> Array:
        return np.flatnonzero(np.isin(self._kinds, kinds))

    @cached_property
    def _kinds(self) -> Array:
        return np.array([statistic.kind for statistic in self.statistics])

    def pooled_with(self, other: "PooledStatistics") -> "PooledStatistics":
        """Batches are independent, so their sums and their variances add."""
        sizes, share = self.sizes + other.sizes, other.size / (self.size + other.size)
        mine, theirs = self.sizes * self.tau, other.sizes * other.tau
        return replace(
            self,
            sizes=sizes,
            means=(self.sizes * self.means + other.sizes * other.means) / sizes,
            tau=(mine + theirs) / sizes,
            df=(mine + theirs) ** 2 / (mine**2 / self.df + theirs**2 / other.df),
            below=self.below + other.below,
            edge_tau=(1 - share) * self.edge_tau + share * other.edge_tau,
            sharp_edges=self.sharp_edges & other.sharp_edges,
            size=self.size + other.size,
            value_variances=(1 - share) * self.value_variances + share * other.value_variances,
            visits=list(map(Visits.pooled_with, self.visits, other.visits)),
            windows=self.windows + other.windows,
        )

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


def pooled_statistics(draws: Draws, scores: Scores, reference: Reference) -> PooledStatistics:
    chains, independent_runs = draws.chains, draws.independent_runs
    statistics: list[Statistic] = []
    parts: list[Array] = []

    def add(named: list[Statistic], series: Array, blocks: int = MAX_BLOCKS) -> None:
        between = independent_runs and chains.count > 1
        times = times_between_runs(series, chains) if between else autocorrelation_times(series, chains, blocks)
        if named[0].kind is StatisticKind.NORM and np.ptp(series[0]) < 1e-6:
            # Draws that move, and keep their norm to the last digit, are on a shell and not merely slow.
            times[0][:] = 1
        statistics.extend(named)
        parts.append(np.stack([np.full(len(named), chains.size), series.mean(axis=1), *times]))

    variances, windows = [], []
    for label, m, bins in zip(scores.labels, scores.marginal, scores.bins, strict=True):
        binned = reference.marginals[label]
        x = np.clip((draws.columns[label] - binned.median) / binned.unit, -1e50, 1e50)
        series = np.stack([m, m * m, x, x * x])
        add(
            [
                Statistic(kind, label)
                for kind in (StatisticKind.LOCATION, StatisticKind.SPREAD, StatisticKind.VALUE, StatisticKind.SQUARE)
            ],
            series,
        )
        variances.append(series[2:].var(axis=1))
        if not independent_runs:
            centre = (binned.moments[0] - binned.median) / binned.unit
            values = x - centre if math.isfinite(binned.moments[1]) and not binned.marginal.discrete else m
            windows.append((Statistic(StatisticKind.LOCATION, label), worst_window(bins, values, chains)))
    if scores.joint is not None:
        z = np.clip(scores.joint, -MAX_SCORE, MAX_SCORE)
        blocks = max(MIN_BLOCKS, min(MAX_BLOCKS, _JOINT_BLOCKS // (chains.count * len(z))))
        for named, series in _joint_series(z, reference):
            add(named, series, blocks)
            if named[0].kind in (StatisticKind.GIVEN_LOCATION, StatisticKind.NORM) and not independent_runs:
                windows.append((named[0], worst_window(np.searchsorted(EDGE_SCORES, series[0]), series[0], chains)))
    sizes, means, times, df = np.hstack(parts)
    counts = np.array([np.bincount(bins, minlength=len(BIN_SCORES)) for bins in scores.bins])
    edge_tau = np.array([indicator_times(bins, len(BIN_SCORES), chains, independent_runs) for bins in scores.bins])
    # Any slow score can carry another out to its tail again and again.
    slowest = max((window.tau for _, window in windows), default=math.inf)
    return PooledStatistics(
        statistics,
        sizes,
        means,
        times,
        df,
        scores.labels,
        counts.cumsum(axis=1)[:, :-1],
        edge_tau,
        scores.sharp_edges,
        draws.size,
        np.array(variances),
        scores.rounding_steps,
        far_visits(draws, scores, reference, slowest),
        windows,
    )


def _joint_series(z: Array, reference: Reference) -> Iterator[tuple[list[Statistic], Array]]:
    labels, squares = reference.posterior.labels, z * z
    r = norm_scores(total := squares.sum(axis=0), len(labels))
    folded = math.sqrt(12) * (erf(np.abs(z) / math.sqrt(2)) - 0.5)
    yield [Statistic(StatisticKind.NORM), Statistic(StatisticKind.NORM_SPREAD)], np.stack([r, r * r])
    for at in reference.conditional:
        yield (
            [Statistic(kind, labels[at]) for kind in (StatisticKind.GIVEN_LOCATION, StatisticKind.GIVEN_SPREAD)],
            np.stack([z[at], squares[at]]),
        )
    if 3 <= len(labels) <= MAX_FOR_TRIPLES:
        ranks = math.sqrt(3) * erf(z / math.sqrt(2))
        for at, other in combinations(range(len(labels) - 1), 2):
            named = [Statistic(StatisticKind.TRIPLE, labels[at], labels[other], own) for own in labels[other + 1 :]]
            yield named, ranks[at] * ranks[other] * ranks[other + 1 :]
    for at, label in enumerate(labels):
        if later := labels[at + 1 :]:
            yield [Statistic(StatisticKind.CORRELATION, label, other) for other in later], z[at] * z[at + 1 :]
            yield [Statistic(StatisticKind.CROSS, label, other) for other in later], folded[at] * folded[at + 1 :]
        others = [index for index in range(len(labels)) if index != at]
        if len(labels) <= MAX_FOR_ALL_PAIRS or label == reference.posterior.scale:
            named = [Statistic(StatisticKind.FUNNEL, label, labels[index]) for index in others]
            yield named, z[at] * (squares[others] - 1) / math.sqrt(2)
        if len(others) > 1:
            rest = norm_scores(total - squares[at], len(others))
            yield (
                [Statistic(StatisticKind.NORM_FUNNEL, label), Statistic(StatisticKind.NORM_CROSS, label)],
                np.stack([z[at], folded[at]]) * rest,
            )
