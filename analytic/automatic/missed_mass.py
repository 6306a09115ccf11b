"""Looks among draws under test for places where the density is high and the solution has no mass."""

from collections.abc import Mapping

import numpy as np

from truepost.analytic.automatic.scores import Scores
from truepost.analytic.automatic.search.modes import NEGLIGIBLE, Modes, climb
from truepost.analytic.automatic.solve import Solved
from truepost.cases.validation import Array

_EXAMINED, _STARTS = 600, 30
# The density may be this much higher than the solution's, in the logarithm, before a draw is suspect.
_EXCESS = 1.5


def unexplained(solved: Solved, scores: Scores, columns: Mapping[str, Array]) -> Array:
    """Rows that a new search should start from; none if the solution accounts for all of them."""
    quadrature, block, rng = solved.quadrature, solved.block, np.random.default_rng(0)
    integrand, layout = quadrature.integrand, quadrature.integrand.layout
    given = {at: columns[label] for at, label in enumerate(layout.labels) if label in columns}
    if not given:
        return np.empty((0, len(layout.labels)))
    size = len(next(iter(given.values())))
    extremes = [pick(np.nan_to_num(values)) for values in given.values() for pick in (np.argmin, np.argmax)]
    chosen = np.union1d(rng.choice(size, min(size, _EXAMINED), replace=False), extremes[:_EXAMINED])
    # What the draws lack comes from the solution, and from far around it.
    rows = scores.from_scores(
        rng.choice([1, 5], (len(chosen), 1)) * rng.standard_normal((len(chosen), len(layout.labels)))
    ).rows
    rows[:, list(given)] = np.column_stack([values[chosen] for values in given.values()])
    rows = block.filled(rows, rows[:, None, block.variables])[:, 0] if block else rows
    rows = rows[layout.inside(rows)]
    rows, heights = rows[np.isfinite(values := layout.log_density(rows))], values[np.isfinite(values)]
    state, u = solved.box.state_of(rows), integrand.chart.coordinates(rows)
    rows, heights, state, u = (own[np.isfinite(u).all(axis=1)] for own in (rows, heights, state, u))
    suspect = state < 0
    if block:
        for part, own in block.conditionals(rows):
            expected = own.log_mass + own.log_density(own.factor.to_scores(rows[part, block.variables].T - own.mean))
            suspect[part] |= heights[part] - expected > 1e-4 * (1 + own.log_mass - expected + 1e4 * own.error)
    if suspect.any() or not (integrand.chart.dimension and len(rows)):
        return np.asarray(rows[suspect][np.argsort(-heights[suspect])[:_STARTS]])
    excess, depth = scores.excess(rows)
    order = np.argsort(-np.where(excess > _EXCESS, depth, -np.inf))[: np.count_nonzero(excess > _EXCESS)]
    order = order[np.unique(np.geomspace(1, len(order) or 1, _STARTS).astype(int) - 1)[: len(order)]]
    # Such a draw is in a mode that is not known, or is as dense as the bulk and was passed over.
    found = climb(integrand, state[order], u[order], np.tile(1e-6 * np.eye(u.shape[1]), (len(order), 1, 1)))
    found = found[found.log_mass > quadrature.log_evidence - NEGLIGIBLE]
    known = quadrature.modes.distinct()
    new = len(Modes.joined([known, found]).distinct()) > len(known)
    return np.asarray(rows[order if new else order[depth[order] > 0]])
