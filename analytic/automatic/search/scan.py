"""Finds where the mass is: climbs from many starts, then scans each axis through the main mode."""

import numpy as np

from truepost.analytic.automatic.lines.panels import counted
from truepost.analytic.automatic.search.modes import Modes, climb
from truepost.analytic.automatic.space.integrand import OVERHEAD, Integrand
from truepost.cases.errors import AccuracyError
from truepost.cases.validation import Array

# What a scan may spend on resolving a rugged density, and on climbing its peaks.
_SCAN_WORK, _CLIMB_WORK = 3e8, 4e6
# Turns of the density that are fewer points apart than this may hide others between them.
_POINTS_FOR_A_TURN = 4
_SCANS = 4
_MODES_COMPARED, _ON_THE_WAY = 50, np.array([0.2, 0.5, 0.8])


def find_modes(integrand: Integrand, candidates: Array, climbs: int, rng: np.random.Generator) -> Modes:
    """For every state: climb from the highest candidates, from others by chance, and from other states' modes."""
    states, size = len(integrand.states), integrand.chart.dimension
    tried = candidates[: max(2 * len(candidates) // states, 8)]
    values = integrand(np.repeat(np.arange(states), len(tried)), np.tile(tried, (states, 1)))[0].reshape(states, -1)
    rank = np.argsort(np.argsort(-values, axis=1), axis=1)
    # The best starts tend to share a basin, so half are taken by chance.
    priority = np.where(values > -np.inf, np.where(rank < (climbs + 1) // 2, -1, rng.random(values.shape)), 2)
    chosen = np.argsort(priority, axis=1)[:, :climbs]
    found = climb(integrand, np.repeat(np.arange(states), chosen.shape[1]), candidates[chosen.ravel()])
    for _ in range(_SCANS if len(found) and size else 0):
        state, u = _past_a_valley(integrand, found, tried, values, climbs)
        if not len(u) or len(more := Modes.joined([found, climb(integrand, state, u)]).distinct()) <= len(found):
            break
        found = more
    for _ in range(3 if states > 1 and len(found) and size else 0):
        others = found[np.argsort(-found.log_mass)[np.unique(np.geomspace(1, len(found), 10).astype(int) - 1)]]
        state, other = counted(np.full(states, len(others)))
        values, own = integrand(state, others.u[other])[0].reshape(states, -1), np.full(states, -np.inf)
        np.maximum.at(own, found.state, found.value)
        if not (better := np.flatnonzero(values.max(axis=1) > own + 0.1)).size:
            break
        best = others[np.argmax(values[better], axis=1)]
        found = Modes.joined([found, climb(integrand, better, best.u, best.axes)]).distinct()
    for _ in range(_SCANS if len(found) and size else 0):
        top = found[[np.argmax(found.log_mass)]]
        found = Modes.joined([found, *(_along(integrand, top, candidates[:, axis], axis) for axis in range(size))])
        if (found := found.distinct()).log_mass.max() < top.log_mass[0] + 1:
            break
    return found


def _past_a_valley(integrand: Integrand, found: Modes, tried: Array, values: Array, most: int) -> tuple[Array, Array]:
    """The highest candidates that a dip parts from their nearest mode, so that they may lie under another.

    `values` are by state and candidate.
    """
    best = np.argsort(-values.ravel())[: min(len(tried), np.isfinite(values).sum())]
    state, u, own = best // len(tried), tried[best % len(tried)], values.ravel()[best]
    modes = found[np.argsort(-found.log_mass)[:_MODES_COMPARED]]
    distances = np.linalg.norm((u - modes.u[:, None]) @ np.linalg.inv(modes.axes).mT, axis=2)
    distances[modes.state[:, None] != state] = np.inf
    far = np.flatnonzero((distances.min(axis=0) > 3) & (distances.min(axis=0) < np.inf))
    between = u[far, None] + _ON_THE_WAY[:, None] * (modes.u[distances.argmin(axis=0)] - u)[far, None]
    lowest = integrand(np.repeat(state[far], len(_ON_THE_WAY)), between.reshape(-1, u.shape[1]))[0]
    parted = far[lowest.reshape(-1, len(_ON_THE_WAY)).min(axis=1) < own[far] - 0.5][: (most + 1) // 2]
    return state[parted], u[parted]


def _along(integrand: Integrand, top: Modes, candidates: Array, axis: int) -> Modes:
    """Draws of the prior show its spikes, however narrow. Where peaks crowd, as over a period, points are added."""
    spreads = 1 / np.linalg.norm(np.linalg.inv(top.axes[0]), axis=0)
    around = top.u[0, axis] + np.linalg.norm(top.axes[0, axis]) * np.linspace(-8, 8, len(candidates) // 2 | 1)
    u, values, errors, new = np.empty(0), np.empty(0), np.empty(0), np.union1d(candidates, around)

    def points(at: Array) -> Array:
        return np.where(np.arange(len(spreads)) == axis, at[:, None], top.u)

    while new.size:
        if (len(u) + len(new)) * (integrand.cost + OVERHEAD) > _SCAN_WORK and u.size:
            raise _too_rugged(integrand, axis)
        found = integrand(np.repeat(top.state, len(new)), points(new))
        u, order = np.unique(np.append(u, new), return_index=True)
        values, errors = np.append(values, found[0])[order], np.append(errors, found[1])[order]
        # Far below the mode, small ripples are rounding or of no account.
        noise = 100 * errors + 1e-3 * (1 + np.abs(top.value - values))
        rises = np.where(np.abs(np.diff(values)) > np.minimum(noise[1:], noise[:-1]), np.sign(np.diff(values)), 0)
        sure = np.flatnonzero(rises * np.isfinite(np.diff(values)))
        turns = sure[1:][np.diff(rises[sure]) != 0]
        crowded = turns[1:-1][(turns[2:] - turns[:-2] < 2 * _POINTS_FOR_A_TURN)]
        gaps = np.unique(np.clip(crowded[:, None] + np.arange(-5, 5), 0, len(u) - 2))
        new = np.setdiff1d(u[gaps, None] + np.diff(u)[gaps, None] * np.array([0.31, 0.67]), u)
    # A spike on a slope is no maximum among far neighbours, but it stands above the line between them.
    steps = np.diff(u)
    chord = (values[:-2] * steps[1:] + values[2:] * steps[:-1]) / (u[2:] - u[:-2])
    spikes = values[1:-1] - chord > 10 * steps[1:] * steps[:-1] / spreads[axis] ** 2 + noise[1:-1]
    peaks = values[1:-1] > np.maximum(values[:-2], values[2:]) + 100 * errors[1:-1] + 1e-6 * noise[1:-1]
    peaks = 1 + np.flatnonzero((spikes & np.isfinite(chord)) | peaks)
    peaks = peaks[np.abs(u[peaks] - top.u[0, axis]) > np.minimum(0.02 * spreads[axis], steps[peaks])]
    most = max(int(_CLIMB_WORK / (integrand.cost + OVERHEAD) / len(spreads) ** 2), 12)
    peaks = peaks[np.argsort(-values[peaks])]
    if len(peaks) > most and values[peaks[most]] > top.value[0] - 20:
        raise _too_rugged(integrand, axis)
    axes = np.tile(np.diag(spreads), (len(peaks := peaks[:most]), 1, 1))
    axes[:, axis, axis] = np.minimum(steps[peaks - 1], steps[peaks])
    return climb(integrand, np.repeat(top.state, len(peaks)), points(u[peaks]), axes)


def _too_rugged(integrand: Integrand, axis: int) -> AccuracyError:
    label = integrand.layout.labels[integrand.chart.free[axis]]
    return AccuracyError(f"The density has too many peaks along {label} to be sure of them all, or is noise there.")
