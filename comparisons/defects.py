"""Faults that need no statistics: draws that can't be a valid sample of this posterior."""

from dataclasses import dataclass

import numpy as np

from truepost.cases.arrays import Array
from truepost.comparisons.draws import Draws
from truepost.comparisons.yardstick import Yardstick

# A working Metropolis chain can stand still while the others move a few dozen times.
FEWEST_MISSED_MOVES = 90
# The chance that a correct sample holds a draw called impossible, whatever its autocorrelation.
IMPOSSIBLE_LEVEL = 1e-9
_MOST_CHAINS_NAMED = 8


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


def frozen_chains(draws: Draws, coarse: bool) -> list[Finding]:
    findings = []
    for label, values in draws.columns.items():
        moves = (values[:, 1:] != values[:, :-1]).sum(axis=1)
        still = np.flatnonzero(moves == 0)
        expected = np.median(moves[moves > 0]) if moves.any() else draws.shape[1]
        # Rounding can hold every chain at one value, but not each at its own.
        explained = coarse and not moves.any() and values.min() == values.max()
        if still.size and expected >= FEWEST_MISSED_MOVES and not explained:
            where = "" if still.size == len(values) else f" in {chain_names(still)}"
            sentence = f"{label} never moves{where}: it is frozen at {values[still[0], 0]:.6g}."
            findings.append(Finding("frozen", sentence))
    return findings


def chain_names(indices: Array) -> str:
    if len(indices) > _MOST_CHAINS_NAMED:
        return f"{len(indices)} chains"
    *others, last = (str(index + 1) for index in indices)
    return f"chains {', '.join(others)} and {last}" if others else f"chain {last}"
