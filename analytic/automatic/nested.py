"""Iterated quadrature: each value on a line is the integral of a line in the next coordinate.

Every line finds its own range and breaks, so a ridge, a funnel or a bound that moves needs nothing special.
"""

from functools import partial

import numpy as np

from truepost.analytic.automatic.guide import Guide, first_spans
from truepost.analytic.automatic.lines.adaptive import Integration, Lines, Solution
from truepost.analytic.automatic.lines.breaks import Samples
from truepost.analytic.automatic.lines.trapezoid import Trapezoid
from truepost.analytic.automatic.search.modes import Modes
from truepost.analytic.automatic.space.integrand import Integrand
from truepost.analytic.automatic.survey import Survey
from truepost.cases.validation import Array

# A higher degree needs fewer panels on a smooth line, and wastes more values between breaks.
DEGREE, DEGREE_BETWEEN_BREAKS = 22, 14
_LINES_AT_ONCE = 4000
# In the logarithm. No tail is followed this far, and out there the density is often only rounding.
_FAR_BELOW = 300


class Nested:
    """A line is named by a state and a *prefix*: the coordinates before its own."""

    def __init__(self, integrand: Integrand, modes: Modes, survey: Survey) -> None:
        self.integrand, self.guide, self.size = integrand, Guide(modes), integrand.chart.dimension
        self._shoulders = [float(integrand.chart.bounded(axis)) for axis in range(self.size)]
        self._survey, self._trapezoids = survey, list(map(Trapezoid, self._shoulders))
        self._floor = modes.log_mass.max() - _FAR_BELOW

    def lines(self, state: Array, prefix: Array, tolerance: Array, power: float = 0.5) -> Solution:
        """Lines whose tails are accurate too, with their panels."""
        return self._by_panels(state, prefix, tolerance, self.guide.no_hints(len(state)), power)

    def _by_panels(self, state: Array, prefix: Array, tolerance: Array, hints: Array, power: float = 1.0) -> Solution:
        axis, guesses = prefix.shape[1], self.guide.guesses(state, prefix, hints)[:3]
        spans = first_spans(*guesses, radius(tolerance, power), self._survey.breaks[axis])
        degree = DEGREE if self._survey.smooth[axis] and tolerance.min() < 1e-5 else DEGREE_BETWEEN_BREAKS
        integration = Integration(
            partial(self._sample, state, prefix),
            tolerance,
            degree,
            power,
            power < 1,
            shoulder=self._shoulders[axis],
            floor=self._floor,
        )
        return integration.solve(*spans, hints if axis + 1 < self.size else hints[:, :0])

    def _totals(self, state: Array, prefix: Array, tolerance: Array, hints: Array) -> tuple[Lines, Array]:
        """With the one mode that guided each line, or NaN."""
        axis, count = prefix.shape[1], len(state)
        line, centre, spread, guiding = self.guide.guesses(state, prefix, hints)
        passed = hints if axis + 1 < self.size else hints[:, :0]
        found, left = Lines.blank(passed), np.ones(count, bool)
        if self._survey.smooth[axis] and (alone := (np.bincount(line) == 1)[line]).any():
            own = line[alone]
            sample = partial(self._sample, state[own], prefix[own])
            found[own], done = self._trapezoids[axis].solve(
                sample, centre[alone], spread[alone], tolerance[own], passed[own]
            )
            left[own[done]] = False
        if left.any():
            found[left] = self._by_panels(state[left], prefix[left], tolerance[left], hints[left]).lines
        return found, guiding

    def _sample(self, state: Array, prefix: Array, line: Array, u: Array, tolerance: Array, hints: Array) -> Samples:
        count, axis = u.shape[1], prefix.shape[1]
        state, points = np.repeat(state[line], count), np.column_stack([np.repeat(prefix[line], count, 0), u.ravel()])
        if axis + 1 == self.size:
            return Samples.at(u, self.integrand(state, points), hints)
        tolerance, hints = np.repeat(tolerance, count), hints.reshape(u.size, self.guide.hint_size).copy()
        values, errors = np.empty((2, u.size))
        for start in range(0, u.size, _LINES_AT_ONCE):
            part = slice(start, start + _LINES_AT_ONCE)
            found, guiding = self._totals(state[part], points[part], tolerance[part], hints[part])
            values[part], errors[part] = found.log_mass, found.error
            learnt = found.hints if found.hints.size else self.guide.no_hints(len(found))
            learnt[:, 0] = np.where(np.isnan(learnt[:, 0]) & (axis + 2 < self.size), np.nan, guiding)
            learnt[:, 1 : axis + 2] = points[part]
            learnt[:, 2 + axis + self.size], learnt[:, 2 + axis + 2 * self.size] = found.centre, found.spread
            hints[part] = learnt
        return Samples.at(u, (values, errors), hints.reshape(*u.shape, hints.shape[1]))


def radius(tolerance: Array, power: float) -> Array:
    """How many sd a normal curve must be followed for, with a little to spare for skew."""
    return np.asarray(np.sqrt(-2 * np.log(np.minimum(tolerance, 0.1)) / power) + 1)
