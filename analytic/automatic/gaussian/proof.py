"""Holds the quadratic that the gradient gave against the log density's own values, all over the bulk."""

import numpy as np

from truepost.analytic.automatic.gaussian.block import Block
from truepost.cases.errors import ReachError, listed
from truepost.cases.validation import Array

POINTS = 512
# So many points this wide reach past 7 sd on both sides of any plane, so a wall or kink can't hide in the bulk.
_WIDTH = 2.5
_MAX_GAP = 2e-7
# A wall is harmless where the density is this far below the bulk's, in the logarithm. A rise never is.
_FAR_BELOW = 40


class NotGaussianError(ReachError):
    """A block that was Gaussian at the first points tried, and is not. `rows` show it."""

    rows: Array


def prove(block: Block, bulk: Array, starts: Array, rng: np.random.Generator) -> float:
    """The largest gap at one sd. `bulk` spans the other parameters' posterior, and `starts` are from anywhere."""
    layout, variables, worst, proven = block.layout, block.variables, 0.0, 0
    problem = NotGaussianError(
        f"the posterior of {listed(layout.names(block.columns))} is nearly Gaussian given the other parameters, but "
        "not over the whole bulk"
    )
    problem.rows = starts[:200]
    for part, given in block.conditionals(bulk):
        rows, count = bulk[part], len(bulk[part])
        known = given.error < _MAX_GAP
        proven += int(known.sum())
        for turn in range(2 * max(POINTS // len(bulk), 1)):
            widths = 1 if turn == 0 or turn % 2 else _WIDTH
            values = given.mean + given.factor.from_scores(widths * rng.standard_normal(given.mean.shape))
            if turn % 2:
                # A spike in one variable's prior, or another mode, lies where the starts do.
                which, other = rng.integers(block.size, size=count), starts[rng.integers(len(starts), size=count)]
                moved = (np.arange(block.size)[:, None] == which) | (turn % 4 == 3)
                values = np.where(moved, other[:, variables].T, values)
            values = np.clip(values.T, layout.low[variables], layout.high[variables])
            points = block.filled(rows, values[:, None])[:, 0]
            scores = given.factor.to_scores(values.T - given.mean)
            heights, expected = layout.log_density(points), given.log_mass + given.log_density(scores)
            gaps, depth = heights - expected, (scores**2).sum(axis=0) / 2
            noise = 1e-14 * np.abs(expected) + 4 * np.sqrt(given.rounding * depth)
            wrong = known & ~(np.abs(gaps) <= _MAX_GAP + 1e-9 * depth + noise)
            if turn % 2:
                wrong &= (gaps > 0) | (depth < block.size + _FAR_BELOW)
            if wrong.any():
                problem.rows = np.vstack([block.filled(rows, given.mean.T[:, None])[known, 0], points[known]])
                raise problem
            if turn == 0:
                worst = max(worst, float((np.abs(gaps) - noise)[known].max(initial=0)))
    # A slope that is left at the mean shows as a large error.
    if proven < len(bulk) / 2:
        raise problem
    return worst
