"""Highest-density intervals and regions, from a distribution's density and quantiles."""

from typing import Any, Protocol

import numpy as np
from scipy.optimize import brentq

from truepost.cases.arrays import Array

SCAN_POINTS = 33
MOST_LOWER_ENDS = 500
# Out to these scores and in these steps, every mode with more than about 2% of the mass is met.
_SCAN_SCORES = np.linspace(-6, 6, 241)


class Distribution(Protocol):
    discrete: bool

    def pdf(self, x: Any) -> Any: ...
    def cdf(self, x: Any) -> Any: ...
    def ppf(self, p: Any) -> Any: ...
    def isf(self, p: Any) -> Any: ...
    def from_score(self, z: Any) -> Any: ...
    def support(self) -> tuple[float, float]: ...


def shortest_interval(distribution: Distribution, level: float) -> tuple[float, float]:
    """Scan the ways to share the outside mass between the tails, then equalise the ends' densities."""
    outside = 1 - level
    if distribution.discrete:
        return _shortest_run(distribution, outside)
    least = min(max(1e-12, 1e-14 / outside), 1e-3)

    def ends(share: Any) -> Array:
        return np.array([distribution.ppf(outside * share), distribution.isf(outside * (1 - share))])

    def imbalance(share: float) -> float:
        low, high = distribution.pdf(ends(share))
        with np.errstate(invalid="ignore"):
            return float(np.nan_to_num((low - high) / (low + high), nan=1.0 if low > high else -1.0))

    shares = np.linspace(0, 1, SCAN_POINTS)
    scanned = ends(shares)
    best = int(np.argmin(scanned[1] - scanned[0]))
    candidates = [scanned[:, best]]
    left, right = np.clip(shares[[max(best - 1, 0), min(best + 1, SCAN_POINTS - 1)]], least, 1 - least)
    if imbalance(left) < 0 < imbalance(right):
        candidates.insert(0, ends(brentq(imbalance, left, right, xtol=1e-13)))
    low, high = min(candidates, key=lambda pair: pair[1] - pair[0])
    return float(low), float(high)


def _shortest_run(distribution: Distribution, outside: float) -> tuple[float, float]:
    """Try the possible lower ends. Of runs equally short, take the one with most mass."""
    first, last = distribution.ppf([outside * 1e-6, outside])
    lows = np.unique(np.round(np.linspace(first, last, MOST_LOWER_ENDS)))
    below = distribution.cdf(lows - 1)
    highs = distribution.isf(np.maximum(outside - below, 0))
    best = np.lexsort([below - distribution.cdf(highs), highs - lows])[0]
    return float(lows[best]), float(highs[best])


def densest_region(distribution: Distribution, level: float) -> list[tuple[float, float]]:
    """The set where the density is above the height that leaves `level` of the mass inside."""
    if distribution.discrete:
        return [shortest_interval(distribution, level)]
    points, density = scan(distribution)
    if len(valleys(density)) == 0:
        return [shortest_interval(distribution, level)]
    bounds = distribution.support()

    def pieces(height: float) -> Array:
        above = density > height
        crossings = [
            brentq(lambda x: distribution.pdf(x) - height, *points[at : at + 2], xtol=1e-300, rtol=1e-14)
            for at in np.flatnonzero(above[1:] != above[:-1])
        ]
        first = [bounds[0] if np.isfinite(bounds[0]) else points[0]] if above[0] else []
        last = [bounds[1] if np.isfinite(bounds[1]) else points[-1]] if above[-1] else []
        return np.reshape(first + crossings + last, (-1, 2))

    def excess(log_height: float) -> float:
        return float(np.diff(distribution.cdf(pieces(np.exp(log_height)))).sum() - level)

    top = np.log(density[np.isfinite(density)].max())
    region = pieces(np.exp(brentq(excess, top - 100, top + 1e-9, xtol=1e-11)))
    return [(float(low), float(high)) for low, high in region]


def scan(distribution: Distribution) -> tuple[Array, Array]:
    """Points that show every mode and every gap between modes, and the density at them."""
    quantiles = distribution.from_score(_SCAN_SCORES)
    points = np.unique(np.concatenate([quantiles, (quantiles[1:] + quantiles[:-1]) / 2]))
    return points, distribution.pdf(points)


def valleys(density: Array, depth: float = 0.999) -> Array:
    """The indices of the minima that fall below `depth` times the peaks on both sides."""
    walls = np.minimum(np.maximum.accumulate(density), np.maximum.accumulate(density[::-1])[::-1])
    sunken = np.flatnonzero(density < depth * walls)
    runs = np.split(sunken, np.flatnonzero(np.diff(sunken) > 1) + 1)
    return np.array([run[np.argmin(density[run])] for run in runs if run.size], dtype=int)
