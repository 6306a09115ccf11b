"""Holds PyMC's gradient against differences of its own log density, which `values` holds against the twin."""

from typing import Any

import numpy as np

from truepost.cases.validation import Array
from truepost.comparisons.audit.findings import Findings
from truepost.comparisons.audit.points import LEAST_TAIL
from truepost.comparisons.audit.subjects import Subject, Trial, text
from truepost.models.audited.functions import VALUE, Method

# As shares of the input's own size. The density's scale may be far finer than that.
_STEPS = 10.0 ** -np.arange(1, 13)
# What central differences reach with room to spare. A slope that is nearer than this would not slow a sampler.
_RELATIVE = 1e-4
_POINTS = 3


def check_gradient(subject: Subject, function: Method, findings: Findings) -> None:
    if not function.differentiated:
        findings.absent = findings.absent or "PyMC has no gradient of it"
        return
    for trial in subject.trials:
        with findings.attempt(f"The gradient of {trial.title}", loud=trial.extreme), np.errstate(all="ignore"):
            if problem := _problem(trial, function, findings):
                findings.fail(problem)


def _problem(trial: Trial, function: Method, findings: Findings) -> str | None:
    points = trial.points
    values, errors = points.values[near := points.tails >= LEAST_TAIL], points.allowed[near].tolist()
    # Some of the bulk, and the two furthest out.
    chosen = np.unique(np.append(np.linspace(0, len(values) * 0.8, _POINTS).astype(int), np.arange(len(values))[-2:]))
    other = trial.subject.ordinary[trial.setting is trial.subject.ordinary[0] and -1]
    for at in chosen:
        inputs = trial.setting | {VALUE: values[at]}
        for name in function.differentiated if np.isfinite(function(inputs)[0]).all() else ():
            direction = _direction(inputs[name], values[at - 1] if name == VALUE else other[name])
            agrees, claimed, measured = _against_differences(function, inputs, name, direction, errors[at])
            findings.tested += agrees is not None
            if agrees is False:
                length, along = (np.linalg.norm(direction), " along a line") if direction.ndim else (direction, "")
                sentence = (
                    f"For {trial.title} at {text(values[at])}, the slope of logp in {name}{along} is "
                    f"{claimed / length:.6g}, and should be {measured / length:.6g}."
                )
                if not _against_differences(function, _nudged(inputs), name, direction, errors[at])[0]:
                    return sentence
                findings.remark("round", f"{sentence} It is right beside that exact setting, where no sampler lands.")
    return None


def _nudged(inputs: dict[str, Any]) -> dict[str, Any]:
    """Off any round value that a formula treats apart."""
    return inputs | {
        name: own + 1e-9
        for name, own in inputs.items()
        if name != VALUE and np.ndim(own) == 0 and isinstance(own, float) and own in (0, 1)
    }


def _direction(value: Any, other: Any) -> Array:
    """Toward another valid array of the same size, since that keeps a simplex or a covariance valid."""
    if not np.ndim(value):
        return np.array(abs(value) or 1.0)
    toward = other * np.abs(value).sum() / np.abs(other).sum() - value
    return np.asarray(toward if toward.any() else value)


def _against_differences(
    function: Method, inputs: dict[str, Any], name: str, direction: Array, error: float
) -> tuple[bool | None, float, float]:
    """Whether PyMC's slope is right, that slope, and the measured one. None where differences don't settle."""

    def moved(step: float) -> float:
        try:
            return float(function(inputs | {name: inputs[name] + step * direction})[0].sum())
        # A step may leave the valid arguments, and a few checks of those raise.
        except (ValueError, AssertionError):
            return np.nan

    claimed = float(np.sum(function(inputs)[1 + function.differentiated.index(name)] * direction))
    height, slopes, reach, settled = moved(0), list[float](), 0.0, None
    for step in _STEPS:
        below, above = moved(-step), moved(step)
        if not (reach or abs(below - height) + abs(above - height) <= 2):
            continue
        # The error that a wrong slope makes in the log density, over the longest step that a sampler might take.
        reach, slope = reach or step, float(above - below) / (2 * step)
        allowed = _RELATIVE * abs(slope) + error / reach
        if 1e-15 * (1 + abs(height)) / step > allowed:
            break
        if abs(slope - claimed) <= allowed:
            return True, claimed, slope
        slopes.append(slope)
        straight = abs(above + below - 2 * height) / step < 0.01 * abs(slope) + allowed
        # A density that has lost digits stops changing at all over short steps.
        straight &= slope != 0 or not any(slopes)
        if settled is None and len(slopes) > 2 and np.ptp(slopes[-3:]) < allowed / 2 and straight:
            settled = slopes[-2]
    return (None, claimed, np.nan) if settled is None else (False, claimed, settled)
