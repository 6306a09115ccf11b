"""The check that needs no sampling: PyMC's log density less the exact one must be constant.

Exact draws from the bulk and the tails are mapped back to the model's unconstrained space, by
Newton's method, and the map's Jacobian is taken numerically. So the check takes nothing on trust
from the model but its log density and its variables, and holds for any parameterisation.
"""

from collections.abc import Callable, Mapping
from typing import Protocol

import numpy as np

from truepost.analytic.posterior import Posterior
from truepost.cases.arrays import Array
from truepost.comparisons.matching import match_variables, require_every_parameter
from truepost.comparisons.records import DensityCheck

POINTS = 24
FURTHEST_SCORE = 4.0
# What the numerical Jacobian and the exact side's own error can leave.
LEAST_TOLERANCE = 1e-6
# A tolerance wider than this could hide a wrong prior.
WIDEST_TOLERANCE = 0.02
_NEWTON_STEPS = 40
_STEP_LENGTHS = np.array([1, 2, 4, 16, 0.5, 0.25, 0.1, 0.03, 1e-2, 1e-3, 1e-4, 1e-6, 1e-9])
# Sixth-order central differences.
_STENCIL = {1: 45 / 60, -1: -45 / 60, 2: -9 / 60, -2: 9 / 60, 3: 1 / 60, -3: -1 / 60}


class Model(Protocol):
    dimension: int

    def start(self) -> Array: ...
    def log_density(self, points: Array) -> Array: ...
    def variables(self, points: Array) -> dict[str, Array]: ...


def check_density(model: Model, posterior: Posterior, names: Mapping[str, str] | None = None) -> DensityCheck:
    chart = _Chart(model, posterior, names or {})
    start = model.start()[None]
    require_every_parameter(chart.columns(start), model.variables(start), posterior, "The model has no variable")
    if model.dimension != len(posterior.labels):
        return DensityCheck(
            None,
            "The log density was not compared: the model's free variables don't map one to one onto the parameters.",
        )
    scores = _probe_scores(len(posterior.labels))
    wanted = posterior.by_label(posterior.from_scores(scores))
    with np.errstate(all="ignore"):
        points = chart.invert(np.column_stack([wanted[label] for label in posterior.labels]))
        steps = 0.02 * np.clip(points.std(axis=0), 1e-300, 1)
        # A nudge too small to matter shows how much of the variation is rounding.
        nudged = points + 1e-6 * steps * np.random.default_rng(1).uniform(-1, 1, points.shape)
        both = np.vstack([points, nudged])
        values = chart.values(both)
        point = posterior.by_name(dict(zip(posterior.labels, values.T, strict=True)))
        jacobians = _jacobians(chart.values, both, np.repeat([steps, 1.1 * steps], POINTS, axis=0), _STENCIL)
        gaps = model.log_density(both) - posterior.logpdf(point) - np.linalg.slogdet(jacobians)[1]
        missed = ~(np.abs(posterior.to_scores(point)[:POINTS] - scores).max(axis=1) < 0.5)
    gap, again = gaps[:POINTS], gaps[POINTS:]
    usable = np.isfinite(gap) & np.isfinite(again)
    noise = float(np.abs(gap - again)[usable].max(initial=0))
    tolerance = LEAST_TOLERANCE + 10 * noise + 8 * float(np.spacing(np.abs(gap[usable]).max(initial=1)))
    variation = float(np.ptp(gap[usable])) if usable.any() else 0.0
    if variation > tolerance:
        explanation = _mismatch(gap[usable], values[:POINTS][usable], posterior.labels, variation)
        return DensityCheck(False, explanation, variation, tolerance)
    if tolerance > WIDEST_TOLERANCE or _unresolved(wanted, posterior):
        return DensityCheck(None, "The log density was not compared: double precision is too coarse for it here.")
    if (lost := np.flatnonzero(missed | ~usable)).size:
        where = ", ".join(f"{label} = {wanted[label][lost[0]]:.6g}" for label in posterior.labels[:3])
        if not missed[lost[0]]:
            return DensityCheck(
                False, f"The model is wrong: it has no density at {where}, where the exact posterior has."
            )
        return DensityCheck(
            None,
            f"The log density was compared only in part: no point of the model was found near {where}. Are its bounds"
            " right?",
        )
    explanation = (
        f"The model is right: its log density is the exact one plus a constant, to {max(variation, 1e-15):.0e}."
    )
    return DensityCheck(True, explanation, variation, tolerance, float(np.median(gap)))


def _probe_scores(dimension: int) -> Array:
    """The centre, points ever further out, and each of the first columns far out by itself."""
    directions = np.random.default_rng(0).standard_normal((POINTS, dimension))
    scores = (
        directions / np.abs(directions).max(axis=1, keepdims=True) * np.linspace(0, FURTHEST_SCORE, POINTS)[:, None]
    )
    alone = FURTHEST_SCORE * np.eye(dimension)[[0, 1 % dimension, -1]]
    scores[1:19:3] = np.vstack([alone, -alone])
    return scores


def _unresolved(wanted: Mapping[str, Array], posterior: Posterior) -> bool:
    """Whether doubles can't tell the probes from each other, or from a bound."""
    return any(
        np.spacing(np.abs(wanted[label]).min()) > 1e-3 * posterior[label].unit
        or np.isclose(wanted[label][:, None], posterior[label].support(), rtol=1e-13, atol=1e-300).any()
        for label in posterior.labels
    )


def _mismatch(gap: Array, values: Array, labels: list[str], variation: float) -> str:
    ranks = np.argsort(np.argsort(np.column_stack([gap, values]), axis=0), axis=0)
    trends = np.asarray(np.corrcoef(ranks.T))[0, 1:]
    at = int(np.argmax(np.abs(trends)))
    hint = f" It favours {'high' if trends[at] > 0 else 'low'} values of {labels[at]}." if abs(trends[at]) > 0.6 else ""
    return (
        f"The model is wrong: its log density less the exact one varies by {variation:.2g}, and should be"
        f" constant.{hint}"
    )


class _Chart:
    """The map from the model's unconstrained space to the posterior's parameters."""

    def __init__(self, model: Model, posterior: Posterior, names: Mapping[str, str]) -> None:
        self.model, self.posterior, self.names = model, posterior, names

    def columns(self, points: Array) -> dict[str, Array]:
        found = match_variables(self.model.variables(points[None]), self.posterior, self.names)
        return {label: values[0] ** (1 / power) for label, (values, power) in found.items()}

    def values(self, points: Array) -> Array:
        columns = self.columns(points)
        return np.column_stack([columns[label] for label in self.posterior.labels])

    def unbounded(self, points: Array) -> Array:
        """The parameters in coordinates that the usual transforms make nearly straight."""
        return self._unbound(self.values(points))

    def _unbound(self, values: Array) -> Array:
        columns = []
        for label, x in zip(self.posterior.labels, values.T, strict=True):
            low, high = self.posterior[label].support()
            logs = [sign * np.log(sign * (x - end)) for sign, end in ((1, low), (-1, high)) if np.isfinite(end)]
            columns.append(sum(logs) if logs else x / self.posterior[label].unit)
        return np.column_stack(columns)

    def invert(self, values: Array) -> Array:
        """Points that map near `values`. Of several lengths of each Newton step, the best is taken."""
        wanted = self._unbound(values)
        units = np.clip(wanted.std(axis=0), 1e-300, 1)
        points = np.tile(self.model.start(), (len(wanted), 1))
        going, reached = np.arange(len(wanted)), self.unbounded(points)
        for _ in range(_NEWTON_STEPS):
            here = points[going]
            steps = 1e-3 * np.maximum(1, 1e-6 * np.abs(here))
            slopes = _jacobians(self.unbounded, here, steps, {1: 0.5, -1: -0.5})
            sizes = np.abs(slopes).max(axis=2, keepdims=True)
            inverse = np.linalg.pinv(np.nan_to_num(slopes / sizes), rcond=1e-15)
            step = (inverse @ np.nan_to_num((wanted[going] - reached)[..., None] / sizes))[..., 0]
            trials = here + _STEP_LENGTHS[:, None, None] * step
            tried = self.unbounded(trials.reshape(-1, here.shape[1])).reshape(trials.shape)
            misses = np.nan_to_num((np.abs(tried - wanted[going]) / units).sum(axis=2), nan=np.inf)
            best = np.argmin(misses, axis=0), np.arange(len(going))
            points[going], far = trials[best], misses[best] > 1e-7
            going, reached = going[far], tried[best][far]
            if not going.size or np.abs(points[going] - here[far]).max() < 1e-6 * steps.min():
                break
        return points


def _jacobians(function: Callable[[Array], Array], points: Array, steps: Array, stencil: Mapping[int, float]) -> Array:
    """As (point, output, coordinate)."""
    count, size = points.shape
    moves = steps[:, :, None] * np.eye(size)
    moved = np.stack([points[:, None] + multiple * moves for multiple in stencil])
    values = function(moved.reshape(-1, size)).reshape(len(stencil), count, size, size)
    slopes = np.tensordot(list(stencil.values()), values - values[0], 1) / steps[:, :, None]
    return np.asarray(slopes.transpose(0, 2, 1))
