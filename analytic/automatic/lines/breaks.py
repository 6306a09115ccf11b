"""Closes in on a kink, a step or an end of the support, which halving a panel would take 30 rounds to reach."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from truepost.analytic.automatic.lines.panels import Rows, Spans
from truepost.cases.validation import Array

_PLACES = np.linspace(0, 1, 13)
_MAX_ROUNDS = 24
# Each round narrows a bracket four to six times. A fourth difference then falls by that much at a kink, and by
# 256 times or more where the function is smooth.
_SMOOTH_FALL = 60
# A singularity this near a panel's end is taken to be at the end, where cutting it out would leave it in place.
_AT_THE_END = 0.03


@dataclass
class Samples(Rows):
    """Values along lines, as (row, point)."""

    u: Array
    values: Array
    errors: Array
    """Relative. An infinite one marks a value that is not known."""
    hints: Array
    """What each evaluation learnt that helps one nearby, on a last axis."""

    @classmethod
    def at(cls, u: Array, found: tuple[Array, Array], hints: Array) -> "Samples":
        """From flat values and errors."""
        return cls(u, found[0].reshape(u.shape), found[1].reshape(u.shape), hints)

    def nearest_hints(self, u: Array) -> Array:
        if not self.hints.shape[-1]:
            return np.empty((*u.shape, 0))
        distances = np.abs(u[:, :, None] - self.u[:, None, :]) + np.where(self.values > -np.inf, 0, np.inf)[:, None]
        return np.take_along_axis(self.hints, np.argmin(distances, axis=2)[..., None], axis=1)

    def columns(self, chosen: Array) -> "Samples":
        rows = np.arange(len(self))[:, None]
        return Samples(*(own[rows, chosen] for own in vars(self).values()))


class Sampler(Protocol):
    def __call__(self, line: Array, u: Array, tolerance: Array, hints: Array) -> Samples: ...


@dataclass
class Brackets(Rows):
    """Where each search ended, as places in the span that it was given."""

    start: Array
    end: Array
    roughness: Array
    """How far the log density may be from a straight line within the bracket. NaN where it has no break."""


def locate(
    sample: Sampler, spans: Spans, start: Array, end: Array, near: Samples, tolerance: Array, log_slack: Array
) -> tuple[Brackets, Samples]:
    """The roughest place between `start` and `end` of each span, and the samples at its two ends.

    A search stops once the mass that is in doubt within its bracket is under exp(`log_slack`).
    """
    found = Brackets(start.copy(), end.copy(), np.zeros(len(spans)))
    ends = near.columns(np.zeros((len(spans), 2), int))
    going, before = np.arange(len(spans)), np.zeros(len(spans))
    for turn in range(_MAX_ROUNDS):
        places = found.start[going, None] + (found.end - found.start)[going, None] * _PLACES
        u = spans[going].at(places)
        near = sample(spans.line[going], u, tolerance[going], near.nearest_hints(u))
        empty = near.values == -np.inf
        differences = np.abs(np.diff(np.where(empty, 0, near.values), 4))
        centre = np.argmax(differences, axis=1) + 2
        pair = np.column_stack([np.where(centre == 2, 0, centre - 1), np.where(centre == 10, 12, centre + 1)])
        steps = np.where(empty[:, 1:] != empty[:, :-1], np.maximum(near.values[:, 1:], near.values[:, :-1]), -np.inf)
        edge = steps.max(axis=1) > -np.inf
        pair[edge] = np.argmax(steps[edge], axis=1)[:, None] + [0, 1]
        roughness = np.where(edge, 1, differences.max(axis=1))
        smooth = ~edge & (_SMOOTH_FALL * roughness <= before[going])
        before[going] = roughness
        bend = np.where(edge, 1, np.maximum(roughness, 2 * np.abs(np.diff(near.values, 2)).max(axis=1)))
        smooth |= ~edge & (roughness < 8 * np.median(near.errors, axis=1))
        found.start[going], found.end[going] = np.take_along_axis(places, pair, axis=1).T
        ends[going] = latest = near.columns(pair)
        width = latest.u[:, 1] - latest.u[:, 0]
        doubt = latest.values.max(axis=1) + np.log(width * np.minimum(bend, 1))
        # An inner line may only have lost track of a thin support. Short steps let it follow.
        tight = (doubt < log_slack[going]) & (~edge | (turn >= 3 * bool(near.hints.size)))
        # Where values stop being known, all that lies beyond is in doubt, unless the density has fallen to nothing.
        reach = np.log(spans.high - spans.low)[going]
        tight = np.where(
            np.isinf(latest.errors).any(axis=1), latest.values.max(axis=1) + reach < log_slack[going], tight
        )
        tight |= width < 32 * np.spacing(np.abs(latest.u).max(axis=1))
        smooth |= ~edge & ((found.end[going] < _AT_THE_END) | (found.start[going] > 1 - _AT_THE_END))
        found.roughness[going] = np.where(smooth, np.nan, bend)
        near, going = near[~(smooth | tight)], going[~(smooth | tight)]
        if not going.size:
            break
    return found, ends
