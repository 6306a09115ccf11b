"""A log density as a polynomial on each panel of a line.

The logarithm of a posterior is nearly a parabola, so a dozen values fix it where the density itself would
take fifty. Nested four deep, that is 300 times fewer.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cache
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.polynomial import chebyshev, legendre

from truepost.cases.validation import Array

# Both rules integrate a normal curve over ±9 sd to 1e-10. Their difference shows a peak that is narrower.
FINE_POINTS, _CHECK_POINTS = 44, 34
# A polynomial that may be off by more than this in the logarithm is not used at all.
ROUGH = 0.2
FLOOR = -1e300
"""Stands for the logarithm of 0 where −inf would make NaN."""


class Rows:
    """A dataclass of arrays that share their first axis."""

    def __getitem__(self, chosen: Any) -> Self:
        return type(self)(*(getattr(self, own.name)[chosen] for own in fields(self)))  # type: ignore[arg-type]

    def __setitem__(self, chosen: Any, values: Self) -> None:
        for own in fields(self):  # type: ignore[arg-type]
            getattr(self, own.name)[chosen] = getattr(values, own.name)

    def __len__(self) -> int:
        return len(getattr(self, fields(self)[0].name))  # type: ignore[arg-type]

    @classmethod
    def adding_to(cls, base: "Rows", *more: Array) -> Self:
        """The fields that this class shares with `base`, then `more`."""
        count = len(fields(cls)) - len(more)  # type: ignore[arg-type]
        return cls(*list(vars(base).values())[:count], *more)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        if len(parts) == 1:
            return parts[0]
        return cls(*(np.concatenate([getattr(part, own.name) for part in parts]) for own in fields(cls)))  # type: ignore[arg-type]


class Basis(NamedTuple):
    """Matrices for values at the Chebyshev points of [0, 1], ends included."""

    nodes: Array
    to_series: Array
    fine: Array
    """The Gauss points of both rules."""
    weights: Array
    """A column for each rule."""
    to_fine: Array


@cache
def basis(degree: int) -> Basis:
    nodes = (1 - np.cos(np.pi * np.arange(degree + 1) / degree)) / 2
    to_series = np.linalg.inv(chebyshev.chebvander(2 * nodes - 1, degree)).T
    (first, first_weights), (second, second_weights) = map(legendre.leggauss, (FINE_POINTS, _CHECK_POINTS))
    fine, weights = np.append(first, second), np.zeros((FINE_POINTS + _CHECK_POINTS, 2))
    weights[:FINE_POINTS, 0], weights[FINE_POINTS:, 1] = first_weights / 2, second_weights / 2
    return Basis(nodes, to_series, (fine + 1) / 2, weights, to_series @ chebyshev.chebvander(fine, degree).T)


@dataclass
class Spans(Rows):
    """Stretches of lines. A *place* runs from 0 to 1 along one."""

    line: Array
    low: Array
    high: Array
    growth: Array
    """The logarithm of how much wider the steps are at the high end. A power-law tail is straight on such steps."""

    def at(self, place: Array) -> Array:
        """The coordinates of places, which have a row for each span or one row for all."""
        share = place
        if self.growth.any():
            growth = self._growth()
            share = np.expm1(growth * place) / np.expm1(growth)
        return np.where(place == 1, self.high[:, None], self.low[:, None] + (self.high - self.low)[:, None] * share)

    def slope(self, place: Array) -> Array:
        width = (self.high - self.low)[:, None]
        if not self.growth.any():
            return width
        growth = self._growth()
        return np.asarray(width * growth / np.expm1(growth) * np.exp(growth * place))

    def place(self, u: Array) -> Array:
        """The inverse of `at`, for one coordinate in each span."""
        growth, share = self._growth()[:, 0], np.clip((u - self.low) / (self.high - self.low), 0, 1)
        return np.asarray(np.log1p(share * np.expm1(growth)) / growth)

    def part(self, start: Array, end: Array) -> "Spans":
        low, high = self.at(np.column_stack([start, end])).T
        return Spans(self.line, low, high, self.growth * (end - start))

    def _growth(self) -> Array:
        return np.where(self.growth == 0, 1e-100, self.growth)[:, None]


@dataclass
class Panels(Spans):
    """Spans with a log density. Errors are relative to each one's mass."""

    values: Array
    """At the nodes."""
    log_mass: Array
    error: Array
    """Of the polynomial and its integral."""
    inherited: Array
    """From the errors of the values."""
    slow: Array
    """Whether the series falls off as slowly as at a kink or a step."""
    peak: Array
    """The largest value, then the mean and variance under the squared density, and its log integral."""

    @classmethod
    def through(cls, spans: Spans, values: Array, errors: Array) -> "Panels":
        degree = values.shape[1] - 1
        own = basis(degree)
        top = np.maximum(values.max(axis=1), FLOOR)
        heights = np.maximum(values - top[:, None], -1e9)
        series = np.abs(heights @ own.to_series[:, degree // 2 - 1 :])
        # One term may vanish by symmetry, and at a kink two may by chance.
        error = series[:, -1] + series[:, -2] / 2 + series[:, -3] / 16
        slow = series[:, -3:].sum(axis=1) > 0.12 * series[:, :3].sum(axis=1)
        # At a kink, the terms that were left out add up to several times the last.
        error[slow] *= 4
        fine = heights @ own.to_fine
        # A polynomial may hold a fall from one end that is too steep for any Gauss point to see.
        if (rough := np.flatnonzero((error > ROUGH) | (top == FLOOR) | (fine.max(axis=1) < -1))).size:
            # The higher of the two nearest values, which bounds a density that is monotone between them.
            after = np.searchsorted(own.nodes, own.fine)
            fine[rough] = np.maximum(heights[rough][:, after - 1], heights[rough][:, after])
        highest = fine.max(axis=1)
        density = np.exp(np.maximum(fine - highest[:, None], -300))
        terms = density * spans.slope(own.fine)
        mass, again = (terms @ own.weights).T
        error += np.abs(again / mass - 1)
        error[rough] = 1
        terms = terms[:, :FINE_POINTS] * own.weights[:FINE_POINTS, 0]
        influence = np.abs(terms @ own.to_fine[:, :FINE_POINTS].T) / mass[:, None]
        influence[rough] = 0
        inherited = np.minimum(np.einsum("pn,pn->p", influence, np.minimum(errors, 1)), 1)
        terms *= density[:, :FINE_POINTS]
        square, places = terms.sum(axis=1) + 1e-300, own.fine[:FINE_POINTS]
        first, second = (terms @ np.column_stack([places, places**2])).T / square
        level = np.where(top == FLOOR, -np.inf, top + highest)
        variance = (np.maximum(second - first**2, 0) + 1e-6) * spans.slope(first[:, None])[:, 0] ** 2
        peak = np.column_stack([level, spans.at(first[:, None])[:, 0], variance, 2 * level + np.log(square)])
        return cls.adding_to(spans, values, level + np.log(mass), error, inherited, slow, peak)

    @property
    def spans(self) -> Spans:
        return Spans.adding_to(self)

    def mirrored(self) -> "Panels":
        """Of one line, with the coordinate's sign changed."""
        return replace(self, low=-self.high, high=-self.low, growth=-self.growth, values=self.values[:, ::-1])[::-1]

    def log_density(self, place: Array) -> Array:
        """At places, which have a row for each panel or one row for all. A rough panel's mass is spread evenly."""
        degree = self.values.shape[1] - 1
        smooth = (self.error < ROUGH)[:, None]
        top = np.maximum(self.values.max(axis=1, keepdims=True), FLOOR)
        series = np.where(smooth, self.values - top, 0) @ basis(degree).to_series
        found = top + chebyshev.chebval(2 * place - 1, series.T[..., None], tensor=False)
        return np.where(smooth, found, self.log_mass[:, None] - np.log(self.slope(place)))


def sum_by_line(line: Array, logs: Array, count: int) -> Array:
    """The logarithm of the sum of each line's terms, from their logarithms."""
    top = np.full(count, FLOOR)
    np.maximum.at(top, line, logs)
    return np.asarray(top + np.log(np.bincount(line, np.exp(logs - top[line]), count)))


def counted(counts: Array) -> tuple[Array, Array]:
    """For items that come in groups of these sizes, each one's group and its number within it."""
    group = np.repeat(np.arange(len(counts)), counts)
    return group, np.arange(len(group)) - (np.cumsum(counts) - counts)[group]
