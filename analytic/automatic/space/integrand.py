"""What quadrature integrates: the log density in a chart's coordinates, with any Gaussian block integrated out."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace

import numpy as np

from truepost.analytic.automatic.space.charts import Chart
from truepost.analytic.automatic.space.layout import Layout
from truepost.cases.errors import AccuracyError
from truepost.cases.validation import Array

# What the bookkeeping of one point costs, in the units of `JointDensity.cost`.
OVERHEAD = 60
# About three minutes of one core.
MAX_WORK = 3e10
# A value that rounding may have moved by more than this is not known.
_UNKNOWN = 0.05
_RESOLVED = 1e-8


@dataclass
class Work:
    """Counts evaluations, so that whether a model is solved does not depend on the machine's speed."""

    done: float = 0.0
    limit: float = MAX_WORK

    def add(self, amount: float) -> None:
        self.done += amount
        if self.done > self.limit:
            raise AccuracyError(
                "The posterior has too much fine detail, such as slanted kinks or many modes, to be integrated to "
                "1e-6 within the limit on work."
            )


@dataclass(frozen=True)
class Integrand:
    layout: Layout
    chart: Chart
    states: Array
    """A row for each joint value of the integers."""
    density: Callable[[Array], tuple[Array, Array]]
    """The log density of rows, and its error."""
    cost: int
    noise: float = 0.0
    work: Work = field(default_factory=Work)

    def rows(self, state: Array, u: Array, exact: Collection[int] = ()) -> tuple[Array, Array, Array]:
        """The rows, with what `Chart.fill` returns."""
        rows = np.zeros((len(u), len(self.layout.labels)), order="F")
        rows[:, self.layout.integer] = self.states[state]
        return rows, *self.chart.fill(rows, u, exact)

    def __call__(self, state: Array, u: Array) -> tuple[Array, Array]:
        """Values and their errors. One that is not known is −inf, with an infinite error."""
        return self._continued(state, u, ())

    def _continued(self, state: Array, u: Array, exact: tuple[int, ...]) -> tuple[Array, Array]:
        """Nearer to a bound than doubles resolve, a density is a power of the distance: a straight line here."""
        values, errors = self._evaluated(state, u, exact)
        for axis, anchors in self.chart.last_resolved:
            outward = np.sign(anchors[1] - anchors[0])
            past = np.flatnonzero((outward * (u[:, axis] - anchors[0]) > 0) & (errors > _RESOLVED))
            if past.size and axis > max(exact, default=-1):
                points = np.repeat(u[past], 3, axis=0)
                points[:, axis] = np.tile(anchors, len(past))
                heights, own = np.reshape(
                    self._continued(np.repeat(state[past], 3), points, (*exact, axis)), (2, -1, 3)
                )
                first, second = (np.diff(heights) / np.diff(anchors)).T
                distance = u[past, axis] - anchors[1]
                # What bends the line falls with the distance, and so leaves far less in the second slope.
                doubt = np.abs(first - second) * (5 + np.abs(distance) / 10) + own.max(axis=1) * (1 + np.abs(distance))
                better = doubt < np.minimum(errors[past], 1e-3)
                values[past[better]], errors[past[better]] = (heights[:, 1] + second * distance)[better], doubt[better]
        return values, errors

    def _evaluated(self, state: Array, u: Array, exact: tuple[int, ...]) -> tuple[Array, Array]:
        self.work.add(len(u) * (self.cost + OVERHEAD) + 20_000)
        rows, log_slope, errors = self.rows(state, u, exact)
        values, usable = np.full(len(u), np.nan), errors < _UNKNOWN
        if usable.any():
            values[usable], own = self.density(rows if usable.all() else rows[usable])
            errors[usable] += own
        values += log_slope
        errors += self.noise + 2e-16 * np.abs(values)
        errors[values == -np.inf] = 0
        # Far below the mode, a value is of use even when rounding leaves it few digits.
        unknown = ~((values < np.inf) & (errors < _UNKNOWN + 1e-6 * np.abs(values)))
        values[unknown], errors[unknown] = -np.inf, np.inf
        return values, errors

    def leading_with(self, column: int) -> "Integrand":
        return replace(self, chart=Chart(self.layout, self.chart.columns, column))
