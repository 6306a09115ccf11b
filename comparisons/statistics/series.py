"""The statistics by kind, and the series that those of the joint scores are the means of."""

import math
from collections.abc import Iterator
from enum import StrEnum
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.special import erf

from truepost.cases.validation import Array
from truepost.comparisons.draws.draws import Draws
from truepost.comparisons.statistics.normal_scores import MAX_SCORE, norm_scores
from truepost.comparisons.statistics.reference import Reference

# With more parameters than the first, each has only its strongest partner tested. With more than the second, only
# the scale is tested against each other's spread.
MAX_FOR_EVERY_PAIR, MAX_FOR_FUNNELS, MAX_FOR_TRIPLES = 32, 12, 8
_VALUES_AT_ONCE = 2**20


class StatisticKind(StrEnum):
    """What a statistic averages, for marginal scores m, joint scores z and values x in posterior sd.

    u is the rank of z, f that of |z|, r the score of the squared norm of z, and r' that norm without this z.
    a and b are z along the posterior's widest and narrowest directions, and c and d along those in which
    another part of the draws is widest and narrowest. Each has mean 0 and variance 1.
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
    WIDEST = "a"
    WIDEST_SPREAD = "a²"
    NARROWEST = "b"
    NARROWEST_SPREAD = "b²"
    FOUND_WIDE = "c²"
    FOUND_NARROW = "d²"
    VALUE = "x"
    SQUARE = "x²"

    @property
    def variance(self) -> int:
        """If the draws are right, or 0 for the values, which are only reported."""
        return 0 if self in (StatisticKind.VALUE, StatisticKind.SQUARE) else 2 if self in SQUARES else 1


FOUND = StatisticKind.FOUND_WIDE, StatisticKind.FOUND_NARROW
SQUARES = (
    StatisticKind.SPREAD,
    StatisticKind.GIVEN_SPREAD,
    StatisticKind.NORM_SPREAD,
    StatisticKind.WIDEST_SPREAD,
    StatisticKind.NARROWEST_SPREAD,
    *FOUND,
)
"""These have mean 1 and variance 2 if the draws are right. The other scores have mean 0 and variance 1."""
DIRECTIONS = {
    "widest": (StatisticKind.WIDEST, StatisticKind.WIDEST_SPREAD),
    "narrowest": (StatisticKind.NARROWEST, StatisticKind.NARROWEST_SPREAD),
}


class Statistic(NamedTuple):
    kind: StatisticKind
    label: str = ""
    other: str = ""
    third: str = ""


type Named = tuple[list[Statistic], Array]
"""Statistics, and a row of draws for each."""


def joint_series(z: Array, reference: Reference) -> Iterator[Named]:
    """Those that every batch has."""
    labels, squares, folded = reference.posterior.labels, z * z, _folded(z)
    r = norm_scores(total := squares.sum(axis=0), len(labels))
    yield [Statistic(StatisticKind.NORM), Statistic(StatisticKind.NORM_SPREAD)], np.stack([r, r * r])
    for kinds, direction in zip(DIRECTIONS.values(), reference.directions, strict=False):
        yield list(map(Statistic, kinds)), np.stack([along := direction @ z, along**2])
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
        if len(labels) <= MAX_FOR_EVERY_PAIR and (later := labels[at + 1 :]):
            yield [Statistic(StatisticKind.CORRELATION, label, other) for other in later], z[at] * z[at + 1 :]
            yield [Statistic(StatisticKind.CROSS, label, other) for other in later], folded[at] * folded[at + 1 :]
        if len(labels) <= MAX_FOR_FUNNELS or label == reference.posterior.scale:
            for others in _parts(np.delete(np.arange(len(labels)), at), z.shape[1]):
                named = [Statistic(StatisticKind.FUNNEL, label, labels[index]) for index in others]
                yield named, z[at] * (squares[others] - 1) / math.sqrt(2)
        if len(labels) > 2:
            rest = norm_scores(total - squares[at], len(labels) - 1)
            yield (
                [Statistic(StatisticKind.NORM_FUNNEL, label), Statistic(StatisticKind.NORM_CROSS, label)],
                np.stack([z[at], folded[at]]) * rest,
            )


def strongest_pairs(z: Array, labels: list[str], weights: Array | None) -> Iterator[Named]:
    """Each score with the partner that it is furthest from independent of.

    A product of matrices finds them for a thousandth of what one pair's autocorrelation time costs.
    """
    for kind, scores in ((StatisticKind.CORRELATION, z), (StatisticKind.CROSS, _folded(z))):
        single, partners = scores.astype(np.float32), []
        for rows in _parts(np.arange(len(z)), len(z)):
            sums = np.abs((single[rows] if weights is None else single[rows] * weights.astype(np.float32)) @ single.T)
            sums[np.arange(len(rows)), rows] = -1
            partners += sums.argmax(axis=1).tolist()
        pairs = np.unique(np.sort(list(enumerate(partners)), axis=1), axis=0)
        for own in _parts(pairs, z.shape[1]):
            yield (
                [Statistic(kind, labels[one], labels[other]) for one, other in own],
                scores[own[:, 0]] * scores[own[:, 1]],
            )


def found_directions(z: Array, draws: Draws, slow: bool) -> Named:
    """Among many scores, an error along one direction hardly shows in any pair, or in the norm.

    Each part of the draws is measured along the extreme eigenvectors of another. The parts are early against late,
    since walkers depend on each other. Where the chains are `slow`, they are also in different chains.
    """
    chains = draws.chains
    chain_of = chains.owners
    late = 2 * (np.arange(chains.size) - chains.starts[chain_of]) >= chains.lengths[chain_of]
    odd = (chain_of if draws.superchains is None else draws.superchains[chain_of]) % 2
    by_time, by_chain = (
        chains.longest > 1 and not draws.independent_runs,
        chains.count > 1 and (slow or draws.independent_runs),
    )
    parts, series = late * by_time + 2 * odd * by_chain, np.empty((2, chains.size))
    rooted = z if draws.weights is None else z * np.sqrt(draws.weights)
    for part in np.unique(parts):
        other = rooted[:, parts == part ^ (by_time + 2 * by_chain)]
        axes = np.linalg.eigh(other @ other.T)[1][:, [-1, 0]]
        series[:, parts == part] = np.minimum((axes.T @ z[:, parts == part]) ** 2, MAX_SCORE**2)
    return list(map(Statistic, FOUND)), series


def _folded(z: Array) -> Array:
    return np.asarray(math.sqrt(12) * (erf(np.abs(z) / math.sqrt(2)) - 0.5))


def _parts(rows: Array, length: int) -> list[Array]:
    return np.array_split(rows, min(1 + len(rows) * length // _VALUES_AT_ONCE, len(rows)))
