"""Faults that need no statistics: draws that can't be a valid sample of this posterior."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from truepost.cases.arrays import Array
from truepost.comparisons.draws import Draws
from truepost.comparisons.yardstick import Yardstick

# A working Metropolis chain can stand still for a few dozen steps.
FEWEST_DRAWS_TO_CALL_FROZEN = 100
# The chance that a correct sample holds a draw called impossible, whatever its autocorrelation.
IMPOSSIBLE_LEVEL = 1e-9
# Independent chains come this close in every score at under 0.6% of their steps.
COPY_DISTANCE = 0.01
_STEPS_COMPARED = 1000


@dataclass(frozen=True)
class Finding:
    """What is wrong, and the sort of fault that it is."""

    kind: str
    sentence: str


def invalid_values(draws: Draws, yardstick: Yardstick) -> list[Finding]:
    """NaN, infinity, and values further outside the support than rounding explains."""
    findings = []
    for label, values in draws.columns.items():
        if bad := int((~np.isfinite(values)).sum()):
            sentence = f"{bad:,} of the {values.size:,} draws of {label} are NaN, missing or infinite."
            findings.append(Finding("invalid", sentence))
            continue
        low, high = yardstick.gauges[label].marginal.support()
        ends = np.array([values.min(), values.max()])
        slack = draws.spacings[label](ends) / 2
        if ends[0] < low - slack[0] or ends[1] > high + slack[1]:
            outside = int(((values < low) | (values > high)).sum())
            example = ends[0] if ends[0] < low - slack[0] else ends[1]
            sentence = (
                f"{outside:,} of the draws of {label}, such as {example:.6g}, lie outside its support, "
                f"{low:g} to {high:g}."
            )
            findings.append(Finding("support", sentence))
    return findings


def impossible_values(draws: Draws, yardstick: Yardstick) -> list[Finding]:
    """Draws so far out that no sample of this size would hold one."""
    findings = []
    least = max(IMPOSSIBLE_LEVEL / (2 * draws.size * len(draws.columns)), 1e-15)
    for label, values in draws.columns.items():
        gauge = yardstick.gauges[label]
        ends = np.array([values.min(), values.max()])
        inner = ends + np.array([1, -1]) * (draws.spacings[label](ends) / 2 + 4 * np.spacing(np.abs(ends)))
        for end, tail in zip(ends, (gauge.marginal.cdf(inner[0]), gauge.marginal.sf(inner[1])), strict=True):
            if tail < least:
                distance = abs(end - gauge.median) / gauge.unit
                sentence = (
                    f"{label} reaches {end:.6g}, {distance:.3g} sd from the exact median, where the posterior "
                    "has no mass to speak of."
                )
                findings.append(Finding("outlier", sentence))
                break
    return findings


def frozen_chains(draws: Draws) -> list[Finding]:
    findings = []
    for label, values in draws.columns.items():
        still = np.flatnonzero(values.min(axis=1) == values.max(axis=1))
        if still.size and draws.shape[1] >= FEWEST_DRAWS_TO_CALL_FROZEN:
            where = "" if still.size == len(values) else f" in {_chains(still)}"
            sentence = f"{label} never moves{where}: it is frozen at {values[still[0], 0]:.6g}."
            findings.append(Finding("frozen", sentence))
    return findings


def copied_chains(scores: Array) -> list[Finding]:
    """Chains that move together. `scores` has the shape (column, chain, draw) and is not binned."""
    length = scores.shape[2]
    moved = (scores[:, :, 1:] != scores[:, :, :-1]).any(axis=(0, 1))
    steps = 1 + np.flatnonzero(moved)
    steps = steps[:: max(1, len(steps) // _STEPS_COMPARED)]
    together = _close_pairs(scores[:, :, steps])
    # Chains compared at unrelated steps show how often they meet by chance.
    shuffled = np.stack([scores[:, chain, (steps + 37 * chain) % length] for chain in range(scores.shape[1])], 1)
    chance = _close_pairs(shuffled)
    pairs = [pair for pair, count in together.items() if count >= max(30, 0.1 * len(steps)) + 3 * chance[pair]]
    if not pairs:
        return []
    group = set(pairs[0])
    for pair in sorted(pairs):
        group |= set(pair) if group & set(pair) else set()
    first, second = pairs[0]
    apart = np.flatnonzero(np.abs(scores[:, first] - scores[:, second]).max(axis=0) >= COPY_DISTANCE)
    if apart.size == 0:
        extent = ""
    elif apart[-1] < 0.9 * length:
        extent = f" after their first {apart[-1] + 1:,} draws"
    else:
        extent = f" for {1 - apart.size / length:.0%} of their draws"
    return [Finding("copied", f"{_chains(np.array(sorted(group))).capitalize()} are identical{extent}.")]


def repetition(draws: Draws) -> float:
    """How many times a typical draw appears, not counting a chain's standing still.

    Copies at other steps, as from resampling or pasting, carry no new information, and ESS misses them.
    """
    moved = np.ones(draws.shape, dtype=bool)
    moved[:, 1:] = np.any([values[:, 1:] != values[:, :-1] for values in draws.columns.values()], axis=0)
    hashes = np.zeros(int(moved.sum()), dtype=np.uint64)
    for values in draws.columns.values():
        hashes = hashes * np.uint64(1_000_003) + values[moved].view(np.uint64)
    counts = np.unique(hashes, return_counts=True)[1].astype(float)
    return float(counts @ counts / counts.sum())


def _close_pairs(scores: Array) -> Counter[tuple[int, int]]:
    """How often each pair of chains coincides, found among neighbours in the first score."""
    order = np.argsort(scores[0], axis=0, kind="stable")
    ranked = np.take_along_axis(scores, order[None], axis=1)
    close = np.abs(np.diff(ranked, axis=1)).max(axis=0, initial=0) < COPY_DISTANCE
    one, other = order[:-1][close], order[1:][close]
    return Counter(zip(np.minimum(one, other).tolist(), np.maximum(one, other).tolist(), strict=True))


def _chains(indices: Array) -> str:
    *others, last = (str(index + 1) for index in indices)
    return f"chains {', '.join(others)} and {last}" if others else f"chain {last}"
