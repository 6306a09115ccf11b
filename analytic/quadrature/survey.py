"""Finds all the detail of a prior that is known only by its `logpdf`, `ppf` and `support`.

The support is cut into panels until a polynomial fits the density and its logarithm on each. That
resolves all that the nodes touch. The rest shows in the mass: the panels between two quantiles must
hold the difference of their probabilities. Where they don't, more quantiles are taken, until one lands
in the spike or beside the gap. Panels are then merged again, and the edges left start every grid.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from truepost.analytic.quadrature import chebyshev
from truepost.analytic.quadrature.adaptive import MAX_ERROR, Resolution, is_sliver
from truepost.cases.errors import AccuracyError
from truepost.cases.validation import Array

# Less prior mass than this is lost in the rounding of probabilities near 1.
MIN_MASS = 1e-13
# The last coefficients of a panel whose polynomial fits.
MAX_MISFIT = 1e-11
# A misfit that moves less mass than this is left to the grid, which will see it if the data lead there.
MIN_MASS_MOVED = 1e-22
# A peak that is gone within this share of its position has too few doubles under it.
MIN_WIDTH = 1e-11
MAX_PANELS = 200_000
MAX_ROUNDS = 40
# The survey reaches this factor further out than the quartiles, or nearer to a bound.
_REACH = math.exp(300)
_EPSILON = float(np.finfo(float).eps)
_NODES = chebyshev.nodes(np.array([0.0, 1.0]))
_WEIGHTS = chebyshev.TO_INTEGRAL.sum(axis=1) / 2


@dataclass(frozen=True)
class _Panels:
    """Panels from `a` to `b`, in no order, each with a row of nodes `x` and of log densities `logs`."""

    a: Array
    b: Array
    x: Array
    logs: Array
    mass: Array
    doubt: Array
    """What rounding may have done to the mass."""
    slack: Array
    """What rounding may have done to the log density."""
    noise: Array
    """The part of the misfit that is scatter in `logpdf`."""
    resolved: Array

    def __getitem__(self, which: Array) -> "_Panels":
        return _Panels(*(field[which] for field in vars(self).values()))

    @staticmethod
    def joined(parts: list["_Panels"]) -> "_Panels":
        whole = _Panels(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))
        return whole[np.argsort(whole.a)]


class Survey:
    """The `landmarks` between which a prior is smooth, and the `log_total` of its density.

    `quantiles` are those of the increasing probabilities `levels`, and lie `spread` about the `median`.
    """

    def __init__(self, name: str, frozen: Any, levels: Array, quantiles: Array, median: float, spread: float) -> None:
        self._name, self._frozen, self._median, self._spread = name, frozen, median, spread
        # Of the probabilities of its quantiles, where those are themselves computed.
        self._blur = float(getattr(frozen, "probability_error", 0))
        self._low, self._high = map(float, frozen.support())
        with np.errstate(all="ignore"):
            self._ends = np.array([self._end(self._low, -1), self._end(self._high, 1)])
            if not (spread > 0 and self._ends[0] < self._ends[1]):
                raise self._refusal("Most of it lies within rounding of one value.")
            found, self.log_total = self._find_all_mass(levels, quantiles)
            self._require_wide_peaks(found)
            self.landmarks = self._merged(found)[1:-1]

    def _refusal(self, cause: str) -> AccuracyError:
        return AccuracyError(f"The grid can't be shown to hold all of the prior {self._name}. {cause}")

    def _end(self, bound: float, side: int) -> float:
        if math.isinf(bound):
            return self._median + side * min(self._spread * _REACH, 1e300)
        return bound - side * max(abs(self._median - bound) / _REACH, 4 * math.ulp(bound), 1e-300)

    def _find_all_mass(self, levels: Array, quantiles: Array) -> tuple[_Panels, float]:
        edges = np.union1d(self._ends, np.clip(quantiles, *self._ends))
        found = self._resolve(edges[:-1], edges[1:])
        for _ in range(MAX_ROUNDS):
            # Quantiles out of the survey's reach are left out.
            inside = (quantiles > self._ends[0]) & (quantiles < self._ends[1])
            cuts, p = np.maximum.accumulate(quantiles[inside]), np.concatenate([[0], levels[inside], [1]])
            mass, doubt, focused = self._between(cuts, found)
            lacking = abs(1 - mass.sum())
            complete = lacking <= MIN_MASS + doubt.sum()
            # A quantile is rounded too. A shortfall spread thinly over all intervals is no spike.
            moved = np.pad(4 * _EPSILON * np.abs(cuts) * np.exp(self._logs(cuts)) + self._blur, 1)
            allowed = np.maximum(MIN_MASS + doubt + moved[1:] + moved[:-1], lacking / 200)
            excess = np.abs(np.diff(p) - mass) / allowed
            # With all the mass found, a mismatch is mostly an inexact ppf, and gets little effort.
            worst = np.argsort(-excess)[: min(int((excess > 1).sum()), 3 if complete else 200)]
            # The doubt about one sharp feature must not excuse a wide stretch beside it.
            split = np.union1d(worst, np.flatnonzero(focused & (np.diff(p) > allowed)))
            new = np.setdiff1d(p[split, None] + np.diff(p)[split, None] * np.arange(1, 4) / 4, [0, *levels, 1])
            if not new.size:
                break
            more = np.asarray(self._frozen.ppf(new), dtype=float)
            if np.isnan(more).any():
                break
            order = np.argsort(np.append(levels, new))
            levels, quantiles = np.append(levels, new)[order], np.append(quantiles, more)[order]
            found = self._cut(found, np.clip(more, *self._ends))
        if complete:
            return found, 0.0
        # Only a constant factor, such as the rounding of a normalising constant, may be left.
        uneven = np.abs(np.cumsum(mass) / mass.sum() - p[1:]) - moved[1:] > lacking / 4 + MIN_MASS
        if uneven.any() or not lacking < MAX_ERROR:
            raise self._refusal(
                f"Its density integrates to {mass.sum():.15g}, where its quantiles show 1. Either it has a spike "
                "too narrow for double precision, or its logpdf is not normalised, or its ppf does not match."
            )
        return found, math.log(mass.sum())

    def _between(self, cuts: Array, found: _Panels) -> tuple[Array, Array, Array]:
        """For each interval: its mass, the doubt about that, and whether a small part of it causes the doubt."""
        interval, widths = np.searchsorted(cuts, found.a, side="right"), found.b - found.a
        mass, doubt, width, extent = (
            np.bincount(interval, each, len(cuts) + 1)
            for each in (found.mass, found.doubt, widths, found.doubt * widths)
        )
        focused = (doubt > MIN_MASS) & (width > 1e3 * extent / doubt)
        for end in (0, -1):
            beyond = self._mass_beyond(found, end)
            mass[end] += beyond
            doubt[end] += 1e-9 * beyond
        return mass, doubt, focused

    def _require_wide_peaks(self, found: _Panels) -> None:
        narrow = found[found.b - found.a < MIN_WIDTH * np.abs(found.a)]
        sides = [self._logs(np.clip(narrow.x * (1 + side), *self._ends)) for side in (-MIN_WIDTH, MIN_WIDTH)]
        if (peaks := narrow.x[narrow.logs > np.maximum(*sides) + 0.01]).size:
            raise self._refusal(f"Its spike at {peaks[0]:.6g} is too narrow for double precision.")

    def _mass_beyond(self, found: _Panels, end: int) -> float:
        """Past an end of the survey, the density is a power of the distance from the pole."""
        x = np.array([found.a[0], found.b[0]] if end == 0 else [found.b[-1], found.a[-1]])
        distances = np.log(np.abs(x - self._pole(found.a[end], found.b[end])))
        logs = self._logs(x) + distances
        rate = (logs[1] - logs[0]) / abs(distances[1] - distances[0])
        return float(np.exp(logs[0]) / rate) if rate > 0 else 0.0

    def _cut(self, found: _Panels, points: Array) -> _Panels:
        edges = np.union1d(np.append(found.a, found.b[-1]), points)
        whole = found.b == edges[np.searchsorted(edges, found.a) + 1]
        new = ~np.isin(edges[:-1], found.a[whole])
        return _Panels.joined([found[whole], self._resolve(edges[:-1][new], edges[1:][new])])

    def _resolve(self, a: Array, b: Array) -> _Panels:
        done: list[_Panels] = []
        while sum(len(part.a) for part in done) + len(a) < MAX_PANELS:
            fitted = self._fit(a, b)
            done.append(fitted[fitted.resolved])
            if fitted.resolved.all():
                return _Panels.joined(done)
            cuts = np.sort(fitted.x[~fitted.resolved][:, [0, 7, 10, 13, -1]])
            a, b = cuts[:, :-1][np.diff(cuts) > 0], cuts[:, 1:][np.diff(cuts) > 0]
        raise self._refusal(f"Its logpdf is too rough, or not accurate to {MAX_ERROR:g}.")

    def _logs(self, x: Array) -> Array:
        logs = np.asarray(self._frozen.logpdf(x.ravel()), dtype=float).reshape(x.shape)
        return np.asarray(np.minimum(np.fmax(logs, -1000), 700))

    def _pole(self, a: Array, b: Array) -> Array:
        """The point from which a panel's nodes are spaced geometrically, which straightens power laws."""
        above = a >= self._median
        behind = self._median + np.where(above, -self._spread, self._spread)
        poles = np.stack(np.broadcast_arrays(self._low, self._high, behind))
        return np.asarray(np.choose(np.argmin(np.maximum(a - poles, poles - b), axis=0), poles))

    def _map(self, a: Array, b: Array) -> tuple[Array, Array, Array, Array]:
        """x = near + lever·(exp(s·length) − 1) runs from `near` to `far` as s runs from 0 to 1."""
        pole = self._pole(a, b)
        near, far = np.where(pole < a, a, b), np.where(pole < a, b, a)
        return near, far, near - pole, np.log1p((far - near) / (near - pole))

    def _fit(self, a: Array, b: Array) -> _Panels:
        near, far, lever, length = self._map(a, b)
        steps = length[:, None] * _NODES
        x = np.clip(near[:, None] + lever[:, None] * np.expm1(steps), a[:, None], b[:, None])
        x[:, -1] = far
        logs = self._logs(x)
        per_step = logs + steps + np.log(np.abs(lever) * length)[:, None]
        top = per_step.max(axis=1)
        shape = np.exp(per_step - top[:, None])
        blur = _EPSILON * np.minimum(np.abs(a), np.abs(b)) / (np.abs(lever) * length)
        slack = 4 * blur * np.ptp(logs, axis=1) + 8 * _EPSILON * np.abs(logs).max(axis=1)
        misfit = np.maximum(_misfit(logs), _misfit(shape))
        # Noise is as large on a sliver of the panel. The foot of a spike is not.
        sliver = x[:, 8, None] + 1e-3 * (x[:, 9] - x[:, 8])[:, None] * _NODES
        noise = np.minimum(misfit, np.minimum(10 * _misfit(self._logs(sliver)), MAX_ERROR))
        resolved = (
            (misfit <= MAX_MISFIT + slack + noise)
            | (np.exp(top) * np.minimum(misfit, 1) < MIN_MASS_MOVED)
            | (blur > 0.25)
        )
        mass = np.exp(top) * (shape @ _WEIGHTS)
        doubt = np.exp(top) * np.minimum(blur, 1) * np.ptp(shape, axis=1) * 4 + noise * mass
        return _Panels(a, b, x, logs, mass, doubt, slack, noise, resolved)

    def _merged(self, found: _Panels) -> Array:
        """Drop each edge across which one polynomial gives the log density at every node seen."""
        edges, idle = np.append(found.a, found.b[-1]), 0
        for turn in range(4 * MAX_ROUNDS):
            middle = np.arange(1 + turn % 2, len(edges) - 1, 2)
            if idle == 2 or not middle.size:
                break
            pairs = self._fit(edges[middle - 1], edges[middle + 1])
            pair = np.searchsorted(pairs.a, found.a, side="right") - 1
            parts = np.flatnonzero((pair >= 0) & (found.b <= pairs.b[pair]))
            near, _, lever, length = (each[pair[parts], None] for each in self._map(pairs.a, pairs.b))
            place = np.clip(2 * np.log1p((found.x[parts] - near) / lever) / length - 1, -1, 1)
            rows = np.repeat(pair[parts], len(_NODES))
            fitted = chebyshev.evaluate(pairs.logs @ chebyshev.TO_SERIES, rows, place.ravel()).reshape(place.shape)
            misses = np.abs(fitted - found.logs[parts]).max(axis=1)
            allowed = 10 * (MAX_MISFIT + found.noise[parts] + pairs.noise[pair[parts]]) + pairs.slack[pair[parts]]
            needed = (misses > allowed) & (np.minimum(misses, 1) * found.mass[parts] > 10 * MIN_MASS_MOVED)
            spare = np.setdiff1d(middle[edges[middle] != self._median], middle[pair[parts][needed]])
            edges, idle = np.delete(edges, spare), 0 if spare.size else idle + 1
        return edges


def _misfit(rows: Array) -> Array:
    return np.asarray(np.abs(rows @ chebyshev.TO_SERIES[:, -3:]).max(axis=1))


def edges_at(marks: Array, resolution: Resolution, heights: Array, log_prior: Callable[[Array], Array]) -> Array:
    """A grid's edges for landmarks at the coordinates `marks`, where the prior's log density is `heights`.

    Rounding may move a mark across a step, so two that are close get a margin on either side.
    """
    below, above = marks - 4 * resolution(marks), marks + 4 * resolution(marks)
    with np.errstate(all="ignore"):
        lost = np.maximum(log_prior(below), log_prior(above)) < heights - 1
    if lost.any():
        raise AccuracyError("The prior has a spike too narrow for double precision. Make it wider.")
    close = is_sliver(marks, resolution)
    return np.concatenate([marks, below[:-1][close], above[1:][close]])
