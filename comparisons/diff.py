"""Compares two runs statistically: only what moved by more than noise is a change."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtr

from truepost.cases.validation import Array
from truepost.comparisons.records import Record, Verdict
from truepost.models.samplers.registry import SAMPLERS

# The chance that two runs of the same installation show any change in errors or efficiency.
FALSE_ALARM_RATE = 1e-3
# Each MCSE is itself an estimate, so changes are held against Student's t. SMC's few dozen runs set its df.
_DF = 30
# A smaller change in efficiency is not worth anyone's time, however certain.
MIN_EFFICIENCY_RATIO = 1.25
# One timing has no error bar and depends on the machine, so only a large change is worth a note.
MIN_TIME_RATIO = 3.0


@dataclass(frozen=True)
class Change:
    case: str
    sampler: str
    kind: str
    regression: bool
    description: str


@dataclass(frozen=True)
class Difference:
    regression: bool
    compared: int
    changes: list[Change]
    versions: dict[str, tuple[str | None, str | None]]


def compare_runs(
    old: Sequence[Record],
    new: Sequence[Record],
    old_versions: Mapping[str, str],
    new_versions: Mapping[str, str],
) -> Difference:
    before, after = ({(record.case, record.sampler): record for record in run} for run in (old, new))
    pairs = [key for key in before if key in after and before[key].fingerprint == after[key].fingerprint]
    level = FALSE_ALARM_RATE / 2 / max(len(pairs), 1)
    changes = [
        Change(*key, kind, worse, text)
        for key in pairs
        for kind, worse, text in _changes(before[key], after[key], level)
    ]
    for key in {**before, **after}:
        if key not in pairs:
            why = (
                "The data or prior differ"
                if key in before and key in after
                else f"Only in the {'old' if key in before else 'new'} run"
            )
            changes.append(Change(*key, "not compared", False, f"{why}."))
    versions = {
        name: (old_versions.get(name), new_versions.get(name))
        for name in {**old_versions, **new_versions}
        if old_versions.get(name) != new_versions.get(name)
    }
    changes.sort(key=lambda change: not change.regression)
    return Difference(any(change.regression for change in changes), len(pairs), changes, versions)


def why_nothing_pairs(old: Sequence[Record], new: Sequence[Record]) -> str:
    """For two runs with no pair to compare."""
    same_case = [(one, other) for one in old for other in new if one.case == other.case]
    if not same_case:
        return "They share no case."
    samplers = [(one.sampler, other.sampler) for one, other in same_case if one.fingerprint == other.fingerprint]
    if not samplers:
        return "The cases that they share by name differ in data or prior."
    before, after = samplers[0]
    changed = " The default was nutpie in truepost 0.1.0, and is now pm.sample." * (
        samplers[0] == ("nutpie", "pm.sample")
    )
    advice = f" To compare them, repeat the new one with --sampler {before}." * (before in SAMPLERS)
    return f"The old run used {before} and the new one {after}.{changed}{advice}"


def _changes(old: Record, new: Record, level: float) -> Iterator[tuple[str, bool, str]]:
    if old.sampler_picked and new.sampler_picked and old.sampler_picked != new.sampler_picked:
        yield "sampler", False, f"PyMC now picks {new.sampler_picked}, where it picked {old.sampler_picked}."
    if old.verdict != new.verdict:
        worse = new.verdict.severity > old.verdict.severity or new.verdict is Verdict.ERROR
        yield "verdict", worse, f"{old.verdict} → {new.verdict}. {new.reasons[0]}"
    # One check of an audit may break while another keeps the verdict as it was.
    for name in (name for name in old.checks if name in new.checks):
        before, after = old.checks[name].verdict, new.checks[name].verdict
        if before != after:
            worse = after is None or after.severity > (before or Verdict.PASS).severity
            yield (
                "check",
                worse,
                f"{name}: {before or 'not checked'} → {after or 'not checked'}. {new.checks[name].detail}",
            )
    # An approximation's error changes from fit to fit by more than the error of its draws.
    yield from _errors(old, new, level, 0.1 if old.approximate else 0.0)
    if old.efficiency and new.efficiency:
        yield from _efficiency(np.log(old.efficiency.ess_per_draw), np.log(new.efficiency.ess_per_draw), level)
        if old.sampling_seconds and new.sampling_seconds:
            ratio = (new.sampling_seconds / new.efficiency.ess) / (old.sampling_seconds / old.efficiency.ess)
            if max(ratio, 1 / ratio) > MIN_TIME_RATIO:
                yield (
                    "time",
                    False,
                    f"An effective draw took {ratio:.2g} times as long, compilation included.",
                )


def _errors(old: Record, new: Record, level: float, least: float) -> Iterator[tuple[str, bool, str]]:
    moves = []
    for label in old.parameters.keys() & new.parameters.keys():
        for name in ("mean", "sd", "50%"):
            one, other = old.parameters[label].estimates[name], new.parameters[label].estimates[name]
            if one.error is not None and other.error is not None and one.mcse and other.mcse:
                noise = math.hypot(one.mcse, other.mcse) / new.parameters[label].unit
                moves.append(
                    (
                        max(abs(other.error - one.error) - least, 0) / noise,
                        label,
                        name,
                        one.error,
                        other.error,
                    )
                )
    significant = [move for move in moves if 2 * stdtr(_DF, -move[0]) < level / len(moves)]
    for worse in (True, False):
        if own := [move for move in significant if (abs(move[4]) > abs(move[3])) == worse]:
            _, label, name, before, after = max(own)
            # Two passes both lie within their resolution of the truth.
            regression = worse and new.verdict is not Verdict.PASS
            yield (
                "error",
                regression,
                f"The error of the {name} of {label} moved from {before:+.3f} to {after:+.3f} sd.",
            )


def _efficiency(old: Array, new: Array, level: float) -> Iterator[tuple[str, bool, str]]:
    """A t test on the chains' log ESS per draw."""
    df = len(old) + len(new) - 2
    if df < 2:
        return
    pooled = (len(old) * old.var() + len(new) * new.var()) / df
    step, noise = new.mean() - old.mean(), math.sqrt(pooled * (1 / len(old) + 1 / len(new)))
    if abs(step) > math.log(MIN_EFFICIENCY_RATIO) and 2 * stdtr(df, -abs(step) / max(noise, 1e-9)) < level:
        sizes = f"{math.exp(old.mean()):.2g} to {math.exp(new.mean()):.2g}"
        yield "efficiency", bool(step < 0), f"ESS per draw {'fell' if step < 0 else 'rose'} from {sizes}."
