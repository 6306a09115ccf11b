"""Integrates the coordinates and sums the states, once with each column outermost.

That gives every marginal, and as many values of the evidence, which must agree.
"""

from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy.special import logsumexp

from truepost.analytic.automatic.guide import first_spans
from truepost.analytic.automatic.lines.adaptive import Integration, Solution
from truepost.analytic.automatic.lines.breaks import Samples
from truepost.analytic.automatic.lines.panels import sum_by_line
from truepost.analytic.automatic.lines.rules import gauss_rule
from truepost.analytic.automatic.marginal import MAX_ERROR, LineMarginal
from truepost.analytic.automatic.nested import Nested, radius
from truepost.analytic.automatic.search.modes import NEGLIGIBLE, Modes, climb
from truepost.analytic.automatic.space.integrand import Integrand
from truepost.analytic.automatic.survey import Survey
from truepost.analytic.automatic.transport import STRIDES, Transport
from truepost.cases.errors import AccuracyError
from truepost.cases.progress import report
from truepost.cases.validation import Array

TOLERANCE = 1e-7
_ATTEMPTS = 4
# What the slivers around breaks may hold, which no line counts.
_LEAST_ERROR = 2e-9
# Nodes of a rule that weigh less than this are left out.
_LIGHTEST_NODE = 1e-17


class Quadrature:
    """`log_masses` are by state, and `error` is relative."""

    def __init__(self, integrand: Integrand, modes: Modes, tolerance: float | None = None) -> None:
        # A first attempt leaves room to spare, so that a second is seldom needed; less where values are dear.
        dear = integrand.cost * 40**integrand.chart.dimension > 5e8
        self.integrand, self.tolerance = integrand, tolerance or TOLERANCE * (2 if dear else 1)
        self.modes = modes[modes.log_mass > modes.log_mass.max() - NEGLIGIBLE]
        self.marginals: dict[int, LineMarginal] = {}
        self._rules, self._trusting = dict[Any, tuple[Array, Array]](), True
        self.orders: dict[int, tuple[Nested, Solution]] = {}
        """By the column that is outermost."""
        count = len(integrand.states)
        self.log_masses, self.error = sum_by_line(modes.state, modes.log_mass, count), integrand.noise
        self.states = np.unique(self.modes.state)
        if not integrand.chart.dimension:
            self.error += float(integrand(modes.state, modes.u)[1] @ np.exp(modes.value - self.log_evidence))
            return
        self._survey = Survey.of(integrand, self.modes)
        for _ in range(_ATTEMPTS):
            if (problem := self._attempt()) is None:
                return
        raise AccuracyError(problem)

    @property
    def log_evidence(self) -> float:
        return float(logsumexp(self.log_masses))

    @cached_property
    def tighter(self) -> "Quadrature":
        """For a marginal that needs more of these weights than their own marginals do."""
        return Quadrature(self.integrand, self.modes, self.tolerance / 10)

    @property
    def rough(self) -> bool:
        """Whether the density has breaks, or states with no mass."""
        return bool(np.isinf(self.log_masses).any() or (self.marginals and not all(self._survey.smooth)))

    def _attempt(self) -> str | None:
        """What is wrong, if anything. The next attempt then has more modes, or a tighter tolerance."""
        layout, free = self.integrand.layout, self.integrand.chart.free
        # The second of two entries with a fixed sum has the first one's line, backwards.
        mirrors = {
            own.columns[0]: own.columns[1]
            for own in map(layout.groups.get, free)
            if own and len(own.columns) == 2 and own.columns[1] not in free
        }
        columns = [at for at in self.integrand.chart.columns if at not in mirrors.values()]
        charts, solutions = list[Nested](), list[Solution]()
        for done, column in enumerate(columns):
            report("Integrating", done, len(columns))
            charts.append(self._leading_with(column))
            solutions.append(self._outermost(charts[-1], 0.5))
            self.log_masses[self.states] = solutions[-1].lines.log_mass
        masses = np.array([own.lines.log_mass for own in solutions])
        totals = logsumexp(masses, axis=1)
        shares = np.exp(masses - totals[:, None])
        errors = np.array(
            [np.minimum(own.lines.error, 1) @ share for own, share in zip(solutions, shares, strict=True)]
        )
        best = int(np.argmax(totals))
        if not np.isfinite(totals[best]):
            raise AccuracyError("The posterior's mass could not be found.")
        gaps = np.abs(np.exp(masses - totals[best]) - shares[best]).sum(axis=1)
        agreed = (gaps <= 3 * (errors + errors[best]) + self.tolerance).all()
        best, self._gap = 0 if agreed else best, float(gaps.max())
        self.orders = dict(zip(columns, zip(charts, solutions, strict=True), strict=True))
        self.nested, self._outer = charts[best], solutions[best]
        self.log_masses[self.states], self.error = masses[best], float(max(errors[best], gaps.max(), _LEAST_ERROR))
        if not agreed:
            # A small gap is a smooth line that fooled the trapezoid rule, and a large one mass that was missed.
            if gaps.max() > 1e-4 or not self._trusting:
                self._add_modes()
            self._trusting = False
            return (
                f"Integrals of the posterior in different orders disagree by {gaps.max():.1g}, so its shape is too "
                "intricate to be sure of finding all the mass."
            )
        # Mass that one order lacks, beyond what errors explain, may all be in one tail.
        lacking = np.maximum(totals.max() - totals - (errors + errors[np.argmax(totals)]) / 4, 0)
        for column, chart, solution, missed in zip(columns, charts, solutions, lacking, strict=True):
            for own in {column, mirrors.get(column, column)}:
                self.marginals[own] = self._marginal(own, chart, solution)
                self.marginals[own].allow_for(missed, missed * np.array([5, 15]))
        bound, worst = max((own.error_bound, column) for column, own in self.marginals.items())
        if max(bound, self.error) <= MAX_ERROR:
            return None
        self.tolerance /= float(np.clip(4 * bound / MAX_ERROR, 5, 30))
        problem = f"The marginal of {layout.labels[worst]} can be found only to {bound:.2g} sd, and not to 1e-6."
        if not bound < 1e-3:
            raise AccuracyError(f"{problem} Its density is too rough, or part of its mass is beyond double precision.")
        return problem

    def _leading_with(self, column: int) -> Nested:
        old, new = self.integrand, self.integrand.leading_with(column)
        modes, order = self.modes.in_chart(old, new), new.chart.order_in(old.chart)
        survey = Survey.of(new, modes) if order is None else self._survey.reordered(order)
        return Nested(new, modes, survey if self._trusting else replace(survey, smooth=[False] * len(survey.smooth)))

    def _outermost(self, nested: Nested, power: float) -> Solution:
        # Laplace's estimate of a state's mass may be well off.
        shares = np.minimum(np.exp(self.log_masses[self.states] - self.log_evidence) * 10, 1)
        tolerance = np.minimum(self.tolerance / (shares + 1e-300) ** power, 1e-3)
        return nested.lines(self.states, np.empty((len(self.states), 0)), tolerance, power)

    def _marginal(self, column: int, nested: Nested, solution: Solution | None = None) -> LineMarginal:
        deeper = partial(self._marginal, column, nested) if solution else None
        power = 0.5 if solution else 0.2
        solution = solution or self._outermost(nested, power)
        if len(self.states) > 1:
            solution = _summed(solution, self.tolerance, power)
        support = float(nested.integrand.layout.low[column]), float(nested.integrand.layout.high[column])
        if column != nested.integrand.chart.free[0]:
            return LineMarginal(solution.panels.mirrored(), support, solution.beyond[0, ::-1], self._gap, deeper)
        return LineMarginal(solution.panels, support, solution.beyond[0], self._gap, deeper)

    def _add_modes(self) -> None:
        """Points from all over the order that found most show the other orders where to look."""
        rng, size = np.random.default_rng(len(self.modes)), self.integrand.chart.dimension
        weights = np.exp((self.log_masses[self.states] - self.log_evidence) / 4)
        state = rng.choice(self.states, 60 * size, p=weights / weights.sum())
        transport = Transport(self.nested, np.unique(state), STRIDES[1])
        u = transport.mapped(state, np.clip(2.5 * rng.standard_normal((len(state), size)), -6, 6), to_scores=False)[0]
        u = self.integrand.chart.coordinates(self.nested.integrand.rows(state, u)[0])
        self.modes = Modes.joined([self.modes, climb(self.integrand, state, u, stay=True)])

    def rule(self, sizes: tuple[tuple[int, int], ...], leading: int | None = None) -> tuple[Array, Array]:
        """Rows and weights that average a smooth function over the posterior.

        `sizes` are the nodes for each piece and the pieces for each line, from the column `leading` inward. The last
        holds for all further axes.
        """
        if (sizes, leading) not in self._rules:
            state, weights = self.states, np.exp(self.log_masses[self.states] - self.log_evidence)
            prefix, integrand = np.empty((len(state), 0)), self.integrand
            for axis in range(integrand.chart.dimension):
                nested, outer = (self.nested, self._outer) if leading is None else self.orders[leading]
                tolerance, integrand = np.minimum(self.tolerance / np.sqrt(weights + 1e-300), 1e-3), nested.integrand
                solution = nested.lines(state, prefix, tolerance) if axis else outer
                line, u, weights = gauss_rule(solution, weights, *sizes[min(axis, len(sizes) - 1)], _LIGHTEST_NODE)
                state, prefix = state[line], np.column_stack([prefix[line], u])
            self._rules[sizes, leading] = integrand.rows(state, prefix)[0], weights
        return self._rules[sizes, leading]


def _summed(solution: Solution, tolerance: float, power: float) -> Solution:
    """One line for the sum of the states' lines."""
    panels, lines = solution.panels[solution.panels.log_mass > -np.inf], solution.lines
    total = logsumexp(lines.log_mass)
    left_out = np.exp(lines.log_mass - total) @ solution.beyond

    def sample(line: Array, u: Array, tolerance: Array, hints: Array) -> Samples:
        values, errors = np.empty((2, *u.shape))
        for row, points in enumerate(u):
            panel, point = np.nonzero((panels.low[:, None] <= points) & (points < panels.high[:, None]))
            own = panels[panel]
            logs = own.log_density(own.place(points[point])[:, None])[:, 0]
            values[row] = sum_by_line(point, logs, len(points))
            weighted = np.exp(logs - values[row, point]) * (own.error + own.inherited)
            errors[row] = np.bincount(point, weighted, len(points))
        return Samples(u, values, errors, hints)

    heavy = np.argsort(-lines.log_mass)[: np.count_nonzero(lines.log_mass > total - NEGLIGIBLE)]
    tolerances = np.array([tolerance])
    spans = first_spans(0 * heavy, lines.centre[heavy], lines.spread[heavy], radius(tolerances, power))
    found = Integration(sample, tolerances, 24, power, keep=True).solve(*spans, np.empty((1, 0)))
    found.beyond += left_out
    found.panels.inherited += abs(found.lines.log_mass[0] - total)
    return found
