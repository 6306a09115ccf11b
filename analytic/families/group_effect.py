"""The marginal of one group's θ in a hierarchy, from the solved posterior of μ and τ.

    p(θ | y) ∝ N(y_j; θ, se_j) ∫∫ p(μ, τ) · N(θ; μ, τ) · Π_{k≠j} N(y_k; μ, √(se_k² + τ²)) dμ dτ

At small τ the integrand is a thin ridge along μ = θ, which no one rule for all θ resolves. But given θ and τ, all
except the prior is a normal curve in μ, so the rule is cut around that curve, and wherever the prior has detail.
"""

import math
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from scipy.special import logsumexp, roots_legendre

from truepost.analytic.automatic.guide import first_spans
from truepost.analytic.automatic.lines.adaptive import Integration
from truepost.analytic.automatic.lines.breaks import Samples
from truepost.analytic.automatic.lines.panels import Panels, basis
from truepost.analytic.automatic.marginal import MAX_ERROR, LineMarginal
from truepost.analytic.automatic.nested import radius
from truepost.analytic.distributions.special import LOG_ROOT_TWO_PI
from truepost.analytic.families.joint_prior import JointPrior
from truepost.analytic.families.solved import SolvedPosterior
from truepost.analytic.quadrature.chebyshev import subdivide
from truepost.cases.errors import AccuracyError
from truepost.cases.families.hierarchical import Estimates
from truepost.cases.priors.arithmetic import LINE
from truepost.cases.validation import Array

# Gauss points in each panel. Each rule is the check of the next.
_ORDERS = 6, 8, 12
_SCORES = np.linspace(-7, 7, 15)
_WINDOW = np.array([-8.5, -6.5, -4.5, -3, -1.5, 0, 1.5, 3, 4.5, 6.5, 8.5])
# A panel this many log units below the heaviest is left out.
_NEGLIGIBLE = 28
# In log τ.
_WIDEST_PANEL = 2.0
_TOLERANCE, _DEGREE = 3e-8, 24


@dataclass(frozen=True)
class GroupEffect:
    """`group` is None for a new one."""

    data: Estimates
    prior: JointPrior
    top: SolvedPosterior
    group: int | None

    def marginal(self) -> LineMarginal:
        tolerance, doubt = np.array([_TOLERANCE]), self.top.error_bound
        spans = first_spans(np.zeros(5, int), *self._modes(), radius(tolerance, 0.5))
        for coarse, fine in pairwise(_ORDERS):

            def sample(line: Array, u: Array, tolerance: Array, hints: Array, order: int = fine) -> Samples:
                return Samples(u, self._log_density(u, order), np.full(u.shape, _TOLERANCE / 10), hints)

            solution = Integration(sample, tolerance, _DEGREE, 0.5, keep=True, max_rounds=8).solve(
                *spans, np.empty((1, 0))
            )
            panels = solution.panels
            errors = np.abs(panels.values - self._log_density(panels.at(basis(_DEGREE).nodes), coarse))
            inherited = panels.inherited + Panels.through(panels.spans, panels.values, np.fmin(errors, 1)).inherited
            found = LineMarginal(
                replace(panels, inherited=inherited), LINE, solution.beyond[0], self.top.numerical_error
            )
            # The line must hold the mass that the solver found by another route.
            lacking = abs(float(solution.lines.log_mass[0]) - self.top.log_mass)
            if found.error_bound <= MAX_ERROR and lacking <= 3 * _TOLERANCE + doubt:
                return found
        raise AccuracyError("The marginal of a group's effect can't be found to 1e-6 under this prior of mu and tau.")

    def _modes(self) -> tuple[Array, Array]:
        """Where θ is, and its sd, at some quantiles of μ and τ."""
        z = np.array([0, -2, 2, -1, 1])
        mu, tau = self.top["mu"].from_score(z), self.top["tau"].from_score(np.abs(z) * 1.5 - 1.5)
        y, se = (0.0, math.inf) if self.group is None else (self.data.y[self.group], self.data.se[self.group])
        pooling = 1 / (1 + (tau / se) ** 2)
        return y + pooling * (mu - y), np.sqrt(pooling * (tau**2 + pooling * self.top["mu"].unit ** 2))

    def _cuts(self, name: str) -> Array:
        """A marginal's quantiles, and between them its prior's landmarks."""
        cuts = np.asarray(self.top[name].from_score(_SCORES))
        term, power = next((term, power) for label, term, power in self.prior.entries if label == name)
        marks = term.landmarks(lambda name: np.nan) ** (1 / power)
        return np.union1d(cuts, marks[(cuts[0] < marks) & (marks < cuts[-1])])

    def _log_density(self, theta: Array, order: int) -> Array:
        nodes, weights = roots_legendre(order)
        edges = np.log(self._cuts("tau"))
        edges = subdivide(edges, np.ceil(np.diff(edges) / _WIDEST_PANEL))
        half = np.diff(edges)[:, None] / 2
        tau = np.exp(edges[:-1, None] + half * (1 + nodes)).ravel()
        others = np.arange(len(self.data.y)) != self.group
        y, precisions = self.data.y[others], 1 / (self.data.se[others] ** 2 + tau[:, None] ** 2)
        total = precisions.sum(axis=1)
        mean = precisions @ y / np.maximum(total, 1e-300)
        misfit = precisions * (y - mean[:, None]) ** 2 - np.log(precisions) + 2 * LOG_ROOT_TWO_PI
        # The rule's factor τ cancels that of N(θ; μ, τ).
        of_tau = np.log(half * weights).ravel() - misfit.sum(axis=1) / 2 - LOG_ROOT_TWO_PI
        sd = 1 / np.sqrt(total + tau**-2)
        term = next(term for label, term, _ in self.prior.entries if label == "mu")
        moving = (
            term.landmarks(self.prior.lookup({"mu": tau * np.nan, "tau": tau}))
            if term.declared.parents
            else np.empty(0)
        )
        fixed = np.hstack([np.broadcast_to(own, (len(tau), np.shape(own)[-1])) for own in (self._cuts("mu"), moving)])

        def at(value: float) -> float:
            centre = value + (mean - value) * total * sd**2
            height = of_tau - (value - mean) ** 2 * total * (sd / tau) ** 2 / 2 + np.log(sd)

            def integrand(row: Array, z: Array) -> Array:
                point = {"mu": centre[row] + sd[row] * z, "tau": tau[row]}
                return np.asarray(height[row] - z**2 / 2 + self.prior.log_density(point))

            cuts = np.hstack([(fixed - centre[:, None]) / sd[:, None], np.tile(_WINDOW, (len(tau), 1))])
            cuts = np.sort(np.clip(cuts, *((end - centre[:, None]) / sd[:, None] for end in term.support)), axis=1)
            middle, reach = (cuts[:, 1:] + cuts[:, :-1]) / 2, np.diff(cuts) / 2
            rough = integrand(np.arange(len(tau))[:, None], middle) + np.log(reach)
            row, column = np.nonzero(rough > np.nanmax(rough) - _NEGLIGIBLE)
            middle, reach = middle[row, column, None], reach[row, column, None]
            values = integrand(row[:, None], middle + reach * nodes) + np.log(reach * weights)
            return float(logsumexp(values)) if row.size else -math.inf

        found = np.reshape([at(value) for value in theta.ravel()], theta.shape)
        if self.group is None:
            return found
        y, se = self.data.y[self.group], self.data.se[self.group]
        return np.asarray(found - ((theta - y) / se) ** 2 / 2 - math.log(se) - LOG_ROOT_TWO_PI)
