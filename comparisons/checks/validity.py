"""Faults that need no Monte Carlo error: draws that can't be a valid sample of this posterior."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from truepost.cases.parameters import Domain, Parameter
from truepost.cases.validation import Array
from truepost.comparisons.draws.chains import chain_names
from truepost.comparisons.draws.draws import Draws
from truepost.comparisons.phrases import percent
from truepost.comparisons.statistics.reference import Reference

# A working Metropolis chain can stand still for a few dozen times its usual wait.
MIN_MISSED_MOVES = 90
# A stall counts if it takes this share of its chain, or √N draws, which adds 1 to τ.
MIN_STALLED_SHARE = 0.05
# A step this much smaller than the usual one is no move.
_NO_MOVE = 0.01
# An atom is met at least this often, and this many times as often as the next value.
_MIN_ATOM, _ATOM_RATIO = 30, 10
_ARRIVALS_COUNTED = 100_000
_DEMANDS = {
    Domain.SIMPLEX: "miss a sum of 1",
    Domain.ZERO_SUM: "miss a sum of 0",
    Domain.ORDERED: "are out of order",
    Domain.CORRELATION: "have a negative eigenvalue",
    Domain.COVARIANCE: "have a negative eigenvalue",
}


@dataclass(frozen=True)
class Finding:
    """What is wrong, and the kind of fault that it is."""

    kind: str
    sentence: str


def invalid_values(draws: Draws, reference: Reference) -> list[Finding]:
    """NaN, infinity, and values further outside the support than rounding explains."""
    findings = []
    for label, values in draws.columns.items():
        if bad := int((~np.isfinite(values)).sum()):
            sentence = f"{bad:,} of the {values.size:,} draws of {label} are NaN, missing or infinite."
            findings.append(Finding("invalid", sentence))
            continue
        marginal = reference.marginals[label].marginal
        low, high = marginal.support()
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
        elif marginal.discrete and (empty := (distinct := np.unique(values))[marginal.pdf(distinct) == 0]).size:
            findings.append(Finding("support", f"{label} takes the value {empty[0]:g}, which has no probability."))
    if not findings:
        findings = [finding for own in reference.posterior.parameters for finding in _outside_domain(own, draws)]
    findings = findings or _past_a_wall(draws, reference)
    return findings + [Finding("contradiction", sentence) for sentence in draws.contradictions]


def _outside_domain(parameter: Parameter, draws: Draws) -> list[Finding]:
    if parameter.domain not in _DEMANDS or not draws.columns.keys() >= parameter.entries.keys():
        return []
    columns = {label: draws.columns[label] for label in parameter.entries}
    slack = sum(draws.spacings[label](x) + 1e-12 * np.abs(x) for label, x in columns.items())
    gaps = parameter.violation(parameter.assembled(columns))
    if not (outside := int((gaps > 2 * slack).sum())):
        return []
    sentence = (
        f"{outside:,} of the draws of {parameter.name} {_DEMANDS[parameter.domain]}, by as much as {gaps.max():.2g}."
    )
    return [Finding("support", sentence)]


def _past_a_wall(draws: Draws, reference: Reference) -> list[Finding]:
    """Draws with no density, such as those beyond a bound that another parameter sets."""
    posterior, rng = reference.posterior, np.random.default_rng(0)
    if not (posterior.walled and draws.columns.keys() >= set(posterior.labels)):
        return []
    outside = np.arange(draws.size)
    # Rounding may have carried a draw across, so each is also tried at the corners of its rounding.
    for signs in [np.zeros(len(posterior.labels)), *rng.choice([-1, 1], (32, len(posterior.labels)))]:
        columns = {label: draws.columns[label][outside] for label in posterior.labels}
        moved = {
            label: x + sign * (draws.spacings[label](x) + 4 * np.spacing(np.abs(x))) * (not posterior[label].discrete)
            for (label, x), sign in zip(columns.items(), signs, strict=True)
        }
        if not (outside := outside[posterior.logpdf(posterior.by_name(moved)) == -np.inf]).size:
            return []
    where = ", ".join(f"{label} = {draws.columns[label][outside[0]]:.6g}" for label in posterior.labels[:4])
    return [Finding("support", f"{outside.size:,} of the draws, such as {where}, lie where the model has no density.")]


def atoms(draws: Draws, labels: Sequence[str], reference: Reference) -> list[Finding]:
    """Values that the chains return to far more often than to any other, and than rounding explains."""
    findings = []
    for label in labels:
        values = draws.columns[label]
        arrivals = values[np.append(True, values[1:] != values[:-1])]
        distinct, counts = np.unique(arrivals[:: 1 + len(arrivals) // _ARRIVALS_COUNTED], return_counts=True)
        commonest = np.argsort(-counts)[:100]
        # Resampling repeats some draws more than others, but its counts fall off gradually.
        ranked = counts[commonest]
        if (ranked[:-1] >= np.maximum(_ATOM_RATIO * ranked[1:], _MIN_ATOM)).any():
            value, marginal = distinct[commonest[:1]], reference.marginals[label].marginal
            gap = draws.spacings[label](value)
            if ranked[0] > _ATOM_RATIO * counts.sum() * (marginal.cdf(value + gap) - marginal.cdf(value - gap))[0]:
                share = percent(float((values == value).mean()))
                findings.append(Finding("atom", f"{share} of the draws of {label} are exactly {value[0]:.6g}."))
    return findings


def skipped_integers(draws: Draws, reference: Reference) -> list[Finding]:
    """Integers that only ever differ by multiples of one step, which bins many integers wide can't show."""
    findings = []
    for label, values in draws.columns.items():
        marginal = reference.marginals[label].marginal
        if not marginal.discrete or np.count_nonzero(np.diff(values)) < MIN_MISSED_MOVES + draws.chains.count:
            continue
        step = int(np.gcd.reduce((values - values[0]).astype(np.int64)))
        # Large counts may have been saved as float32, or to six digits.
        largest = float(np.abs(values).max())
        rounded = step <= np.spacing(np.float32(largest)) or (step % 10 == 0 and step <= 1e-5 * largest)
        if step > 1 and not rounded and ((marginal.rvs(1000, random_state=0) - values[0]) % step != 0).mean() > 0.25:
            sentence = f"The draws of {label} differ only by multiples of {step:,}, and miss all the values between."
            findings.append(Finding("lattice", sentence))
    return findings


def stalls(draws: Draws, bins: Array, reference: Reference, coarse: bool) -> list[Finding]:
    """Chains that stand still for far longer than their own rate of moves, and the others', explains."""
    findings, chains = [], draws.chains
    for (label, values), own_bins in zip(draws.columns.items(), bins, strict=True):
        marginal = reference.marginals[label].marginal
        stepped = coarse or marginal.discrete
        steps = np.abs(np.diff(values, prepend=values[0]))
        steps[chains.starts] = 0
        # On a logarithmic scale a real move can be a tiny step, but then it crosses bins.
        crossed = np.abs(np.diff(own_bins.astype(np.int16), prepend=0)) > 1
        begins = (steps > _NO_MOVE * steps.mean()) | (crossed & (steps > 0))
        begins[chains.starts] = True
        starts = np.flatnonzero(begins)
        holds, first_holds = np.diff(starts, append=chains.size), np.searchsorted(starts, chains.starts)
        longest, moves = np.maximum.reduceat(holds, first_holds), np.diff(first_holds, append=len(holds)) - 1
        # Ten more draws keep one early move from passing for a high rate. Values in steps flicker in bursts.
        rates = moves / (chains.lengths if stepped else chains.lengths - longest + 10)
        usual = np.median(rates[moves > 0]) if moves.any() else 1.0
        if marginal.discrete:
            usual = np.minimum(usual, 1 - marginal.pdf(values[chains.starts]))
        missed = longest * np.where(moves > 0, np.minimum(rates, usual), usual)
        stalled = (missed >= MIN_MISSED_MOVES) & ((moves == 0) | (not stepped))
        stalled &= longest >= np.minimum(MIN_STALLED_SHARE * chains.lengths, math.sqrt(chains.size))
        # Chains too short to show a stall one by one still do together.
        stalled |= not (stepped or moves.any()) and chains.size - chains.count >= MIN_MISSED_MOVES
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
