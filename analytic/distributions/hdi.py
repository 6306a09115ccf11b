"""Highest-density intervals and regions, from a distribution's density and quantiles."""

from typing import Any, Protocol

import numpy as np
from scipy.optimize import brentq

from truepost.cases.validation import Array

SCAN_POINTS = 33
MAX_LOWER_ENDS = 500
# Of the locally shortest intervals that the scan shows, this many are refined.
MAX_REFINED = 4
# Out to these scores and in these steps, every mode with more than about 2% of the mass is met.
_SCAN_SCORES = np.linspace(-6, 6, 241)


class Univariate(Protocol):
    discrete: bool

    def pdf(self, x: Any) -> Any: ...
    def cdf(self, x: Any) -> Any: ...
    def sf(self, x: Any) -> Any: ...
    def ppf(self, p: Any) -> Any: ...
    def isf(self, p: Any) -> Any: ...
    def from_score(self, z: Any) -> Any: ...
    def landmarks(self) -> Array: ...
    def support(self) -> tuple[float, float]: ...


def shortest_interval(distribution: Univariate, level: float) -> tuple[float, float]:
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
    if (marks := distribution.landmarks()).size:
        # The shortest interval may end at a spike or a step.
        for side, own in enumerate([distribution.cdf(marks) / outside, 1 - distribution.sf(marks) / outside]):
            usable = own > least if side else own < 1 - least
            pairs = ends(np.clip(own[usable], least, 1 - least))
            pairs[side] = marks[usable]
            shares, scanned = np.append(shares, own[usable]), np.hstack([scanned, pairs])
        shares, scanned = np.sort(shares), scanned[:, np.argsort(shares)]
    widths = np.pad(scanned[1] - scanned[0], 1, constant_values=np.inf)
    dips = np.flatnonzero((widths[1:-1] <= widths[:-2]) & (widths[1:-1] <= widths[2:]))
    candidates = []
    for best in dips[np.argsort(widths[dips + 1], kind="stable")][:MAX_REFINED]:
        left, right = np.clip(shares[[max(best - 1, 0), min(best + 1, len(shares) - 1)]], least, 1 - least)
        if imbalance(left) < 0 < imbalance(right):
            candidates.append(ends(brentq(imbalance, left, right, xtol=1e-13, disp=False)))
        candidates.append(scanned[:, best])
    low, high = min(candidates, key=lambda pair: pair[1] - pair[0])
    return float(low), float(high)


def _shortest_run(distribution: Univariate, outside: float) -> tuple[float, float]:
    """Try the possible lower ends. Of runs equally short, take the one with most mass."""
    first, last = distribution.ppf([outside * 1e-6, outside])
    lows = np.unique(np.round(np.linspace(first, last, MAX_LOWER_ENDS)))
    below = distribution.cdf(lows - 1)
    highs = distribution.isf(np.maximum(outside - below, 0))
    best = np.lexsort([below - distribution.cdf(highs), highs - lows])[0]
    return float(lows[best]), float(highs[best])


def densest_region(distribution: Univariate, level: float) -> list[tuple[float, float]]:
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
            brentq(lambda x: distribution.pdf(x) - height, *points[at : at + 2], xtol=1e-300, rtol=1e-14, disp=False)
            for at in np.flatnonzero(above[1:] != above[:-1])
        ]
        first = [bounds[0] if np.isfinite(bounds[0]) else points[0]] if above[0] else []
        last = [bounds[1] if np.isfinite(bounds[1]) else points[-1]] if above[-1] else []
        return np.reshape(first + crossings + last, (-1, 2))

    def excess(log_height: float) -> float:
        return float(np.diff(distribution.cdf(pieces(np.exp(log_height)))).sum() - level)

    top = np.log(density[np.isfinite(density)].max())
    if not excess(top - 100) > 0 > excess(top + 1e-9):
        # The distribution spans so few doubles that its modes are only rounding.
        return [shortest_interval(distribution, level)]
    log_height = brentq(excess, top - 100, top + 1e-9, xtol=1e-11)
    region = pieces(np.exp(log_height))
    if abs(excess(log_height)) > 1e-9:
        region = _with_part_of_plateau(distribution, level, *(pieces(np.exp(log_height + h)) for h in (1e-8, -1e-8)))
    return [(float(low), float(high)) for low, high in region]


def _with_part_of_plateau(distribution: Univariate, level: float, inner: Array, outer: Array) -> Array:
    """Where the density is flat at the height sought: `outer` left of a cut, and `inner` right of it."""

    def joined(p: float) -> Array:
        cut = distribution.ppf(p)
        left, right = np.minimum(outer[outer[:, 0] < cut], cut), np.maximum(inner[inner[:, 1] > cut], cut)
        ends = np.append(left, right)
        return np.asarray(ends[ends != cut] if (ends == cut).sum() == 2 else ends).reshape(-1, 2)

    return joined(brentq(lambda p: np.diff(distribution.cdf(joined(p))).sum() - level, 0, 1, xtol=1e-13))


def scan(distribution: Univariate) -> tuple[Array, Array]:
    """Points that show every mode and every gap between modes, and the density at them."""
    quantiles = distribution.from_score(_SCAN_SCORES)
    marks = np.union1d(quantiles, distribution.landmarks())
    points = np.union1d(marks, (marks[1:] + marks[:-1]) / 2)
    return points, distribution.pdf(points)


def valleys(density: Array, depth: float = 0.999) -> Array:
    """The indices of the minima that fall below `depth` times the peaks on both sides."""
    walls = np.minimum(np.maximum.accumulate(density), np.maximum.accumulate(density[::-1])[::-1])
    sunken = np.flatnonzero(density < depth * walls)
    runs = np.split(sunken, np.flatnonzero(np.diff(sunken) > 1) + 1)
    return np.array([run[np.argmin(density[run])] for run in runs if run.size], dtype=int)
