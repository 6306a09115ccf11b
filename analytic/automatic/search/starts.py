"""Rows to search from: draws of the prior, and others scattered over many scales."""

import numpy as np

from truepost.analytic.automatic.space.charts import Chart
from truepost.analytic.automatic.space.layout import Layout
from truepost.cases.parameters import Domain
from truepost.cases.validation import Array

# More where values are cheap. They show a spike that holds a few parts in so many of the prior.
MIN_STARTS, MAX_STARTS, _WORK = 200, 8000, 4e6


def count_for(cost: int, least: int = MIN_STARTS) -> int:
    return int(np.clip(_WORK / cost, least, MAX_STARTS))


def starting_rows(layout: Layout, rng: np.random.Generator) -> Array:
    rows = layout.rows(layout.joint.starts(count := count_for(layout.joint.cost + 5 * len(layout.labels))))
    for group in set(layout.groups.values()):
        if group.domain is Domain.ORDERED:
            rows[:, group.columns] = np.sort(rows[:, group.columns], axis=1)
    chart = Chart(layout, np.flatnonzero(~layout.integer).tolist())
    u, bounded = chart.coordinates(rows), np.array([chart.bounded(axis) for axis in range(chart.dimension)], bool)
    # A very diffuse prior gives draws that are beyond any use.
    known = np.where(bounded, np.abs(u) < 30, np.abs(u) < 1e30)
    scatter = ~known | (np.ptp(np.where(known, u, 0), axis=0) == 0) | (rng.random((count, 1)) < 0.1)
    widths = np.where(
        bounded, 3 ** rng.uniform(-1, 2, (count, 1)), 10 ** (3 * rng.standard_t(4, (count, 1))).clip(-9, 9)
    )
    # The first row is the model's own start.
    widths[0] = 0
    u = np.where(known, u, 0) + scatter * widths * rng.standard_normal(u.shape)
    chart.fill(rows, u)
    integers = rows[:, layout.integer]
    middle = np.clip(0, layout.low, layout.high)[layout.integer]
    rows[:, layout.integer] = np.where(np.isnan(integers), middle, integers)
    return rows


def with_density(layout: Layout, rows: Array) -> Array:
    """Those that have a density, the highest first."""
    values = layout.log_density(rows)
    return np.asarray(rows[np.argsort(-np.where(values < np.inf, values, -np.inf))[: np.isfinite(values).sum()]])
