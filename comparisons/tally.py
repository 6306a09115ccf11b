"""Reduces a batch of draws to statistics that can be pooled, so that memory does not grow with effort."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from truepost.cases.arrays import Array
from truepost.comparisons.autocorrelation import (
    FEWEST_BLOCKS,
    MOST_BLOCKS,
    autocorrelation_times,
    indicator_times,
)
from truepost.comparisons.draws import Draws
from truepost.comparisons.scoring import Scores
from truepost.comparisons.yardstick import BIN_SCORES, Yardstick

# The shares of each chain's start that are tested for left-over warm-up.
EARLY_SHARES = (0.02, 0.1, 0.3)
# With more parameters than this, only the scale is tested against the others' spread.
MOST_FOR_ALL_PAIRS = 12


class Sort(StrEnum):
    """What a statistic averages, for marginal scores m, joint scores z and values x in posterior sd."""

    LOCATION = "m"
    SPREAD = "m²"
    GIVEN_LOCATION = "z"
    GIVEN_SPREAD = "z²"
    CORRELATION = "z·z'"
    FUNNEL = "z·(z'² − 1)/√2"
    EARLY_LOCATION = "m, early"
    EARLY_SPREAD = "m², early"
    VALUE = "x"
    SQUARE = "x²"


SQUARES = (Sort.SPREAD, Sort.GIVEN_SPREAD, Sort.EARLY_SPREAD)
"""These have mean 1 and variance 2 if the draws are right. The other scores have mean 0 and variance 1."""


class Statistic(NamedTuple):
    sort: Sort
    label: str
    other: str = ""


@dataclass(frozen=True)
class Tally:
    """One entry of the first five fields for each statistic; one row of the next three for each label."""

    statistics: list[Statistic]
    sizes: Array
    means: Array
    times: Array
    freedom: Array
    labels: list[str]
    below: Array
    """How many draws fell below each bin edge."""
    edge_times: Array
    sharp_edges: Array
    size: int
    value_variances: Array
    """Of x and of x², for each label."""
    rounding_steps: Array

    def where(self, *sorts: Sort) -> Array:
        return np.flatnonzero([statistic.sort in sorts for statistic in self.statistics])

    def pooled_with(self, other: "Tally") -> "Tally":
        """Batches are independent, so their sums and their variances add."""
        sizes, share = self.sizes + other.sizes, other.size / (self.size + other.size)
        mine, theirs = self.sizes * self.times, other.sizes * other.times
        return replace(
            self,
            sizes=sizes,
            means=(self.sizes * self.means + other.sizes * other.means) / sizes,
            times=(mine + theirs) / sizes,
            freedom=(mine + theirs) ** 2 / (mine**2 / self.freedom + theirs**2 / other.freedom),
            below=self.below + other.below,
            edge_times=(1 - share) * self.edge_times + share * other.edge_times,
            sharp_edges=self.sharp_edges & other.sharp_edges,
            size=self.size + other.size,
            value_variances=(1 - share) * self.value_variances + share * other.value_variances,
        )


def tally(draws: Draws, scores: Scores, yardstick: Yardstick, independent_runs: bool, repeats: float) -> Tally:
    """`repeats` is how many times a typical draw was copied, which multiplies every variance."""
    chains, length = draws.shape
    statistics: list[Statistic] = []
    parts: list[Array] = []

    def add(named: list[Statistic], series: Array, times: tuple[Array, Array]) -> None:
        statistics.extend(named)
        parts.append(np.stack([np.full(len(named), series[0].size), series.mean(axis=(1, 2)), *times]))

    variances = []
    for at, label in enumerate(scores.labels):
        gauge, m = yardstick.gauges[label], scores.marginal[at]
        x = np.clip((draws.columns[label] - gauge.median) / gauge.unit, -1e50, 1e50)
        series = np.stack([m, m * m, x, x * x])
        named = [Statistic(sort, label) for sort in (Sort.LOCATION, Sort.SPREAD, Sort.VALUE, Sort.SQUARE)]
        add(named, series, autocorrelation_times(series, independent_runs))
        variances.append(series[2:].var(axis=(1, 2)))
        if not independent_runs:
            late_times, freedom = autocorrelation_times(series[:2, :, length // 2 :], False)
            for share in EARLY_SHARES:
                window = math.ceil(share * length)
                named = [Statistic(sort, label, str(share)) for sort in (Sort.EARLY_LOCATION, Sort.EARLY_SPREAD)]
                add(named, series[:2, :, :window], (np.clip(late_times, 1, window), freedom))
    blocks = max(FEWEST_BLOCKS, min(MOST_BLOCKS, 100_000 // (chains * len(scores.labels))))
    for named, series in _joint_series(scores, yardstick):
        add(named, series, autocorrelation_times(series, independent_runs, blocks))
    sizes, means, times, freedom = np.hstack(parts)
    counts = np.array([np.bincount(bins.ravel(), minlength=len(BIN_SCORES)) for bins in scores.bins])
    edge_times = np.array([indicator_times(bins, len(BIN_SCORES), independent_runs) for bins in scores.bins])
    return Tally(
        statistics,
        sizes,
        means,
        times * repeats,
        freedom,
        scores.labels,
        counts.cumsum(axis=1)[:, :-1],
        edge_times * repeats,
        scores.sharp_edges,
        draws.size,
        np.array(variances),
        scores.rounding_steps,
    )


def _joint_series(scores: Scores, yardstick: Yardstick) -> Iterator[tuple[list[Statistic], Array]]:
    if scores.joint is None:
        return
    z, labels = scores.joint, yardstick.posterior.labels
    for at in yardstick.conditional:
        yield (
            [Statistic(sort, labels[at]) for sort in (Sort.GIVEN_LOCATION, Sort.GIVEN_SPREAD)],
            np.stack([z[at], z[at] ** 2]),
        )
    for at, label in enumerate(labels):
        if later := labels[at + 1 :]:
            yield [Statistic(Sort.CORRELATION, label, other) for other in later], z[at] * z[at + 1 :]
        if len(labels) <= MOST_FOR_ALL_PAIRS or label == yardstick.posterior.scale:
            others = [index for index in range(len(labels)) if index != at]
            named = [Statistic(Sort.FUNNEL, label, labels[index]) for index in others]
            yield named, z[at] * (z[others] ** 2 - 1) / math.sqrt(2)
