"""Faults that need no Monte Carlo error: draws that can't be a valid sample of this posterior."""

import math
from dataclasses import dataclass

import numpy as np

from truepost.cases.arrays import Array
from truepost.comparisons.chains import chain_names
from truepost.comparisons.draws import Draws
from truepost.comparisons.yardstick import Yardstick

# A working Metropolis chain can stand still for a few dozen times its usual wait.
MIN_MISSED_MOVES = 90
# A stall counts if it takes this share of its chain, or √N draws, which adds 1 to τ.
MIN_STALLED_SHARE = 0.05
# A step this much smaller than the usual one is no move.
_NO_MOVE = 0.01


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
    return findings + [Finding("contradiction", sentence) for sentence in draws.contradictions]


def stalls(draws: Draws, bins: Array, coarse: bool) -> list[Finding]:
    """Chains that stand still for far longer than their own rate of moves, and the others', explains."""
    findings, chains = [], draws.chains
    for (label, values), own_bins in zip(draws.columns.items(), bins, strict=True):
        steps = np.abs(np.diff(values, prepend=values[0]))
        steps[chains.starts] = 0
        # On a logarithmic scale a real move can be a tiny step, but then it crosses bins.
        crossed = np.abs(np.diff(own_bins.astype(np.int16), prepend=0)) > 1
        begins = (steps > _NO_MOVE * steps.mean()) | (crossed & (steps > 0))
        begins[chains.starts] = True
        starts = np.flatnonzero(begins)
        holds, first_holds = np.diff(starts, append=chains.size), np.searchsorted(starts, chains.starts)
        longest, moves = np.maximum.reduceat(holds, first_holds), np.diff(first_holds, append=len(holds)) - 1
        # Ten more draws keep one early move from passing for a high rate. Coarse values flicker in bursts.
        rates = moves / (chains.lengths if coarse else chains.lengths - longest + 10)
        usual = np.median(rates[moves > 0]) if moves.any() else 1.0
        missed = longest * np.where(moves > 0, np.minimum(rates, usual), usual)
        stalled = (missed >= MIN_MISSED_MOVES) & ((moves == 0) | (not coarse))
        stalled &= longest >= np.minimum(MIN_STALLED_SHARE * chains.lengths, math.sqrt(chains.size))
        # Rounding can hold every chain at one value, but not each at its own.
        if not stalled.any() or (coarse and values.min() == values.max()):
            continue
        if (still := np.flatnonzero(stalled & (moves == 0))).size:
            where = "" if still.size == chains.count else f" in {chain_names(still)}"
            sentence = f"{label} never moves{where}: it is frozen at {values[chains.starts[still[0]]]:.6g}."
            findings.append(Finding("frozen", sentence))
            continue
        chain = int(np.argmax(longest * stalled))
        start = starts[first_holds[chain] + np.argmax(holds[first_holds[chain] :] == longest[chain])]
        sentence = (
            f"Chain {chain + 1} stalls at {label} = {values[start]:.6g} for {longest[chain]:,} draws, from draw "
            f"{start - chains.starts[chain] + 1:,}."
        )
        # A stall of the whole chain shows in every parameter, and one is enough to name.
        if not any(finding.kind == "stall" for finding in findings):
            findings.append(Finding("stall", sentence))
    return findings
