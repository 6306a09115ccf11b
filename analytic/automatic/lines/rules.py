"""Quantiles and Gauss rules of solved lines."""

import numpy as np
from scipy.special import ndtr

from truepost.analytic.automatic.lines.adaptive import Solution
from truepost.analytic.automatic.lines.panels import FINE_POINTS, FLOOR, Panels, basis, counted
from truepost.analytic.distributions.mixture import gauss_rules_of_offsets
from truepost.cases.validation import Array

_PLACES = np.linspace(0, 1, 129)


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

    Every panel is cut into `pieces`, each with the Gauss rule of its own density. A piece that holds all the
    mass gets `order` nodes, a lighter one fewer, and one under `least` none.
    """
    panels: Panels = solution.panels
    scale = np.log(weights) - np.maximum(solution.lines.log_mass, FLOOR)
    panels = panels[panels.log_mass + scale[panels.line] > np.log(least)]
    panel, piece = counted(np.full(len(panels), pieces))
    panels, own = panels[panel], basis(panels.values.shape[1] - 1)
    places = (piece[:, None] + own.fine[:FINE_POINTS]) / pieces
    terms = np.exp(panels.log_density(places) + scale[panels.line, None]) * panels.slope(places)
    terms *= own.weights[:FINE_POINTS, 0] / pieces
    depth = 1 - np.log(terms.sum(axis=1) + 1e-300) / np.log(least)
    sizes = np.ceil(order * np.clip(depth, 0, 1) ** 0.75).astype(int)
    # A sliver around a break is too short for any function to vary on it.
    sizes[panels.high - panels.low < 1e-3 * solution.lines.spread[panels.line]] = 1
    found = []
    for size in np.unique(sizes[(sizes > 0) & (depth > 0)]):
        chosen = (sizes == size) & (depth > 0)
        nodes, shares = gauss_rules_of_offsets(own.fine[:FINE_POINTS], terms[chosen], size)
        u = panels.spans[chosen].at((piece[chosen, None] + np.clip(nodes, 0, 1)) / pieces)
        found.append((np.repeat(panels.line[chosen], size), u.ravel(), shares.ravel()))
    line, u, shares = map(np.concatenate, zip(*found, strict=True))
    return line[shares > least / 10], u[shares > least / 10], shares[shares > least / 10]
