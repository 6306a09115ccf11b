"""Newton's method from many starts at once, with no gradient and in any units."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy.special import softmax

from truepost.analytic.automatic.lines.panels import Rows
from truepost.analytic.automatic.space.integrand import Integrand
from truepost.cases.validation import Array

MAX_STEPS, _RESHAPINGS = 80, 12
# A climb on a plateau or at a wall never settles on a curvature, and ends after so many steps with no gain.
_PATIENCE = 14
_STEP_LENGTHS = np.array([30, 4, 1, 0.3, 0.03])
# A mode lighter than the heaviest by this much in the logarithm is left out. Laplace's estimate of a mass may be
# off by a few, and marginals reach down to e^−35.
NEGLIGIBLE = 50


@dataclass
class Modes(Rows):
    """Local maxima, each with a normal approximation."""

    state: Array
    u: Array
    value: Array
    axes: Array
    """Its columns are steps of one sd, and `axes @ axes.T` is the covariance."""

    @property
    def log_mass(self) -> Array:
        return np.asarray(self.value + np.linalg.slogdet(self.axes)[1])

    def distinct(self, radius: float = 2.0) -> "Modes":
        """Without those that a higher one of the same state stands for."""
        left, kept = self[np.lexsort([-self.value, self.state])], []
        while len(left):
            first = np.searchsorted(left.state, left.state)
            kept.append(left[np.unique(first)])
            inverse = np.linalg.inv(left.axes[first])
            distance = np.linalg.norm(inverse @ (left.u - left.u[first])[..., None], axis=(1, 2))
            # A mode that is much wider or narrower than the one it lies in holds mass of its own.
            ratios = np.linalg.svd(inverse @ left.axes, compute_uv=False)
            unlike = (ratios > 8).any(axis=1) | (ratios < 1 / 8).any(axis=1)
            left = left[(distance > radius) | unlike]
        return Modes.joined(kept or [self])

    def in_chart(self, old: Integrand, new: Integrand) -> "Modes":
        if (order := new.chart.order_in(old.chart)) is not None:
            return Modes(self.state, self.u[:, order], self.value, self.axes[:, order])
        count, size = self.u.shape
        steps = 1e-3 * np.concatenate([np.zeros((count, 1, size)), self.axes.transpose(0, 2, 1)], axis=1)
        rows = old.rows(np.repeat(self.state, size + 1), (self.u[:, None] + steps).reshape(count * (size + 1), size))[0]
        u = new.chart.coordinates(rows).reshape(count, size + 1, size)
        axes = 1e3 * (u[:, 1:] - u[:, :1]).transpose(0, 2, 1)
        moved = Modes(self.state, u[:, 0], new(self.state, u[:, 0])[0], axes)
        return moved[np.isfinite(moved.log_mass)]


def climb(integrand: Integrand, state: Array, u: Array, axes: Array | None = None, *, stay: bool = False) -> Modes:
    """Differences are taken over steps of half an sd, so that a kink shows as a curvature.

    With `stay`, the points stay where they are, and only the curvature there is found.
    """
    size = u.shape[1]
    unit, pairs = np.eye(size), np.array(list(combinations(range(size), 2)), int).reshape(-1, 2)
    stencil = np.vstack([unit, unit[pairs].sum(axis=1)])
    axes = np.tile(0.1 * unit, (len(u), 1, 1)) if axes is None else axes
    start = Modes(state, u.copy(), integrand(state, u)[0], axes)
    going, done = start[start.value > -np.inf], []
    stalls = np.zeros(len(going))

    def tried(steps: Array) -> tuple[Array, Array]:
        points = going.u[:, None] + steps @ going.axes.transpose(0, 2, 1)
        values = integrand(np.repeat(going.state, points.shape[1]), points.reshape(-1, size))[0]
        return points, values.reshape(points.shape[:2])

    for _ in range(MAX_STEPS if size else 0):
        if not len(going):
            break
        # Far below the mode the values are so large that a short step would be lost in their rounding.
        step = np.maximum(0.5, 1e-5 * np.sqrt(np.abs(going.value)))[:, None]
        near, heights = tried(step[..., None] * np.vstack([stencil, -stencil]))
        up, down = np.split(np.maximum(heights - going.value[:, None], -1e6 * step**2), 2, axis=1)
        # At a wall the density is mirrored, and only its fall away from the wall sets the scale.
        walled = [own == -np.inf for own in np.split(heights, 2, axis=1)]
        up, down = np.where(walled[0], -np.abs(down), up), np.where(walled[1], -np.abs(up), down)
        up, down = (np.where(walled[0] & walled[1], -8 * step**2, own) for own in (up, down))
        bends = -(up + down) / step**2
        hessian = bends[:, :size, None] * unit
        across = (bends[:, size:] - bends[:, pairs].sum(axis=2)) / 2 * ~(walled[0] | walled[1]).any(axis=1)[:, None]
        hessian[:, pairs[:, 0], pairs[:, 1]] = hessian[:, pairs[:, 1], pairs[:, 0]] = across
        curvatures, turn = np.linalg.eigh(hessian)
        curvatures = np.maximum(np.abs(curvatures), 1e-2)
        newton = (
            (turn / curvatures[:, None]) @ turn.transpose(0, 2, 1) @ ((up - down)[:, :size] / (2 * step))[..., None]
        )
        far, further = tried(_STEP_LENGTHS[:, None] * newton.transpose(0, 2, 1))
        points, values = np.hstack([near, far]), np.hstack([heights, further])
        best = np.arange(len(going)), np.argmax(values, axis=1)
        gain = np.zeros(len(going)) if stay else values[best] - going.value
        going.u[gain > 0], going.value[gain > 0] = points[best][gain > 0], values[best][gain > 0]
        stalls = np.where(gain > 0.02, 0, stalls + 1)
        stretch = np.minimum(curvatures, 1e4) ** (-0.5 / np.maximum(stalls - 7, 1))[:, None]
        going.axes = going.axes @ turn * stretch[:, None]
        steady = (stalls > 0) & (np.abs(np.log(curvatures)) < 0.7).all(axis=1)
        over = steady | (stay & (stalls > 5)) | (stalls >= _PATIENCE) | ~(conditioning(going.axes) < 1e11)
        done.append(going[over])
        # A climb that has come within an sd of a mode already found would only find it again.
        found = Modes.joined(done)
        left = ~over & ~_arrived(going, found)
        going, stalls = going[left], stalls[left]
    found = Modes.joined([*done, going])
    found = found[np.isfinite(found.log_mass)]
    heaviest = np.full(len(integrand.states), -np.inf)
    np.maximum.at(heaviest, found.state, found.log_mass)
    found = found[found.log_mass > heaviest[found.state] - NEGLIGIBLE].distinct()
    return found if stay or not size else _reshaped(integrand, found)


def _reshaped(integrand: Integrand, modes: Modes) -> Modes:
    """At a step or on a plateau, differences give axes that mean nothing. Such a mode takes the moments around it."""
    count, size = modes.u.shape
    steps = np.hstack(
        [modes.axes.transpose(0, 2, 1), np.eye(size) / np.linalg.norm(np.linalg.inv(modes.axes), axis=1)[:, None]]
    )
    points = modes.u[:, None] + 3 * np.hstack([steps, -steps])
    values = integrand(np.repeat(modes.state, 4 * size), points.reshape(-1, size))[0].reshape(count, 4 * size)
    flat = (values > modes.value[:, None] - 0.7).any(axis=1) & (conditioning(modes.axes) < 1e9)
    rough, rng, draws = modes[flat], np.random.default_rng(0), 50 * size
    for _ in range(_RESHAPINGS if flat.any() else 0):
        z = 2 * rng.standard_normal((draws, size))
        points = rough.u[:, None] + z @ rough.axes.transpose(0, 2, 1)
        logs = integrand(np.repeat(rough.state, draws), points.reshape(-1, size))[0].reshape(-1, draws)
        # Tempered, so that no one draw decides.
        logs = np.maximum(logs - np.maximum(logs.max(axis=1, keepdims=True), -1e300), -1e9) + (z**2).sum(axis=1) / 8
        weights = softmax(
            logs * np.minimum(4 / np.abs(np.diff(np.quantile(logs, [0.9, 1], axis=1), axis=0)).T, 1), axis=1
        )
        mean = weights @ z
        spread = np.einsum("md,di,dj->mij", weights, z, z) - mean[:, :, None] * mean[:, None]
        u = rough.u + (rough.axes @ mean[..., None])[..., 0]
        inside = (value := integrand(rough.state, u)[0]) > rough.value - 3 * size
        rough.u[inside], rough.value[inside] = u[inside], value[inside]
        rough.axes = rough.axes @ np.linalg.cholesky(0.8 * spread + 0.2 * np.eye(size))
        rough = rough.distinct()
    return Modes.joined([modes[~flat], rough]).distinct()


def conditioning(axes: Array) -> Array:
    """The condition number of the correlations' square root."""
    scaled = np.nan_to_num(axes / np.linalg.norm(axes, axis=2, keepdims=True))
    return np.asarray(np.linalg.cond(scaled)) if axes.size else np.ones(len(axes))


def _arrived(going: Modes, found: Modes) -> Array:
    if not len(found):
        return np.zeros(len(going), bool)
    found = found[np.lexsort([-found.value, found.state])]
    top = found[np.minimum(np.searchsorted(found.state, going.state), len(found) - 1)]
    distance = np.linalg.norm(np.linalg.pinv(top.axes, rcond=0) @ (going.u - top.u)[..., None], axis=(1, 2))
    return np.asarray((top.state == going.state) & (distance < 1) & (going.value <= top.value))
