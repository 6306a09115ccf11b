"""Quantiles and Gauss rules of solved lines."""

import numpy as np
from scipy.special import ndtr

from truepost.analytic.automatic.lines.adaptive import Solution
from truepost.analytic.automatic.lines.panels import FINE_POINTS, FLOOR, basis, counted
from truepost.analytic.distributions.mixture import gauss_rules_of_offsets
from truepost.cases.validation import Array

_PLACES = np.linspace(0, 1, 129)
_BEND = 2.5


def quantiles(solution: Solution, scores: Array) -> Array:
    """Each line's quantiles at these normal scores, to about 1e-3 of a score. NaN for a line with no mass."""
    panels, count = solution.panels, len(solution.lines)
    panels = panels[panels.log_mass > -np.inf]
    total = solution.lines.log_mass[panels.line]
    places = np.linspace(0, 1, 2 * len(_PLACES) - 1)
    density = np.exp(panels.log_density(places) - total[:, None]) * panels.slope(places)
    steps = density[:, :-2:2] + 4 * density[:, 1::2] + density[:, 2::2] + 1e-300
    steps *= (np.exp(panels.log_mass - total) / steps.sum(axis=1))[:, None]
    u, bounds = panels.at(_PLACES), np.searchsorted(panels.line, np.arange(count + 1))
    found, tails = np.full((count, len(scores)), np.nan), ndtr(-np.abs(scores))
    for line in np.flatnonzero(np.diff(bounds)):
        own = slice(bounds[line], bounds[line + 1])
        masses, points = steps[own].ravel(), u[own, 1:].ravel()
        points = np.append(u[own.start, 0], points)
        lower = np.interp(tails, np.cumsum(np.append(0, masses)), points)
        found[line] = np.where(scores < 0, lower, np.interp(tails, np.cumsum(np.append(0, masses[::-1])), points[::-1]))
    return found


def gauss_rule(solution: Solution, weights: Array, order: int, pieces: int, least: float) -> tuple[Array, Array, Array]:
    """The line, coordinate and weight of each node. Each line's nodes add up to its entry of `weights`.

    A line is cut into `pieces`, each with the Gauss rule of its own density, which takes in any kinks and modes.
    A piece that holds all the mass gets `order` nodes, a lighter one fewer, and one under `least` none.
    """
    panels, lines = solution.panels, solution.lines
    scale = np.log(weights) - np.maximum(lines.log_mass, FLOOR)
    panels = panels[panels.log_mass + scale[panels.line] > np.log(least)]
    # Each piece needs several times as many fine points as it gets nodes.
    own, counts = basis(panels.values.shape[1] - 1), np.bincount(panels.line)[panels.line]
    cuts = np.ceil(pieces * (1 + order // 16) / np.maximum(counts / 6, 1)).astype(int)
    panel, part = counted(cuts)
    panels, cuts = panels[panel], cuts[panel, None]
    places = (part[:, None] + own.fine[:FINE_POINTS]) / cuts
    terms = np.exp(panels.log_density(places) + scale[panels.line, None]) * panels.slope(places)
    terms *= own.weights[:FINE_POINTS, 0] / cuts
    # In asinh of the coordinate, a long tail draws few nodes away from the bulk.
    t = np.arcsinh((panels.at(places) - lines.centre[panels.line, None]) / (_BEND * lines.spread[panels.line, None]))
    piece = counted(parts := np.bincount(panels.line))[1] * pieces // parts[panels.line]
    _, first, counts = np.unique(panels.line * pieces + piece, return_index=True, return_counts=True)
    depth = 1 - np.log(np.add.reduceat(terms.sum(axis=1), first) + 1e-300) / np.log(least)
    sizes, found = np.ceil(order * np.clip(depth, 0, 1) ** 0.75).astype(int), []
    for size, count in np.unique(np.column_stack([sizes, counts])[sizes > 0], axis=0):
        chosen = first[(sizes == size) & (counts == count)]
        points, masses = (x[chosen[:, None] + np.arange(count)].reshape(len(chosen), -1) for x in (t, terms))
        nodes, shares = gauss_rules_of_offsets(points, masses, size)
        found.append((np.repeat(panels.line[chosen], size), nodes.ravel(), shares.ravel()))
    line, t, shares = (np.concatenate(column) for column in zip(*found, strict=True))
    kept = shares > least
    return line[kept], (lines.centre[line] + _BEND * lines.spread[line] * np.sinh(t))[kept], shares[kept]
