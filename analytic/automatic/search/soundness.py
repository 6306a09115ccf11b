"""Refuses a posterior that has no finite mass, or whose density is noise."""

import math

import numpy as np

from truepost.analytic.automatic.search.modes import Modes, conditioning
from truepost.analytic.automatic.space.integrand import Integrand
from truepost.cases.errors import AccuracyError, ImproperPosteriorError, listed
from truepost.cases.validation import Array

MAX_NOISE = 3e-7
_RAYS = 24
_DISTANCES = np.append(4 * 1.35 ** np.arange(34), 1e5 * 1e3 ** np.arange(1, 7))
_LOG_DISTANCES = 6 * 1.1 ** np.arange(40)
# The exponential of a number in this range, or its square, leaves the range of doubles.
_OVERFLOW = 300, 1100
_KNOWN = 1e-4


def refuse_improper(integrand: Integrand, modes: Modes, rng: np.random.Generator) -> None:
    """Follow rays from the main mode. Along almost every one, a proper density has a finite integral."""
    top, chart, layout = modes[[np.argmax(modes.log_mass)]], integrand.chart, integrand.layout
    if not (size := chart.dimension):
        return

    def along(origin: Array, directions: Array, distances: Array) -> tuple[Array, Array, Array]:
        points = origin + distances[:, None] * directions[:, None]
        found = integrand(np.repeat(top.state, points.size // size), points.reshape(-1, size))
        values, errors = np.reshape(found, (2, len(directions), len(distances)))
        return values, errors, np.abs(points * (directions != 0)[:, None]).max(axis=2)

    bounded, widths = np.array([chart.bounded(axis) for axis in range(size)]), np.linalg.norm(top.axes[0], axis=1)
    for axis, unit in enumerate(np.eye(size)):
        both = np.array([-unit, unit])
        # A coordinate with a bound is a logarithm, and any may be. It starts from 0, in case the climb ran away.
        values, errors, sizes = along(top.u * (1 - unit), both, _LOG_DISTANCES)
        rises, slack = _last_rises(values, errors, sizes)
        flat = np.isinf(errors[:, -1]) & (np.abs(rises) <= slack).all(axis=1)
        endless = (
            (rises >= -slack).all(axis=1)
            if bounded[axis]
            else flat | _endless(*along(top.u, both * widths, _DISTANCES))
        )
        for limit in np.array([layout.low, layout.high])[endless, chart.free[axis]]:
            raise ImproperPosteriorError(
                f"The posterior is improper: its mass has no end as {layout.labels[chart.free[axis]]} goes to "
                f"{limit:g}. Give it a proper prior."
            )
    free = listed(layout.labels[at] for at in np.array(chart.free)[~bounded])
    slanted = np.vstack([top.u, rng.standard_normal((_RAYS, size)) @ top.axes[0].T]) * ~bounded
    if np.count_nonzero(~bounded) > 1 and _endless(*along(top.u, slanted[slanted.any(axis=1)], _DISTANCES)).any():
        raise ImproperPosteriorError(
            f"The posterior is improper: its mass has no end as {free} grow together. Are the data separated? Give "
            "them proper priors."
        )
    if not conditioning(top.axes)[0] < 1e10:
        raise ImproperPosteriorError(
            f"The posterior is improper, or too nearly so: the model does not tell "
            f"{listed(layout.names(chart.free))} apart. Give them proper priors."
        )


def _endless(values: Array, errors: Array, sizes: Array) -> Array:
    """Whether the mass on each ray, for each unit of log distance, has stopped falling."""
    # A ray that is known only a short way is along a logarithm, such as a scale's.
    short = ~(np.isfinite(values) & (errors < _KNOWN) & (_DISTANCES > 1e5)).any(axis=1, keepdims=True)
    rises, slack = _last_rises(values + ~short * np.log(_DISTANCES), errors, sizes)
    return np.asarray((rises >= -slack).all(axis=1))


def _last_rises(values: Array, errors: Array, sizes: Array) -> tuple[Array, Array]:
    """The changes between each ray's last three known values, NaN if there are fewer, and their errors."""
    rises, slack = np.full((len(values), 2), np.nan), np.zeros((len(values), 1))
    for ray, empty in enumerate(values == -np.inf):
        # A zero that follows unknown values, or comes just where an exponential overflows, is no end of the support.
        false_end = np.isinf(errors[ray]).any() or _OVERFLOW[0] < sizes[ray, np.argmax(empty)] < _OVERFLOW[1]
        known = np.flatnonzero((errors[ray] < _KNOWN + 1e-9 * np.abs(values[ray])) & ~(empty & false_end))[-3:]
        if len(known) == 3:
            rises[ray], slack[ray] = np.diff(values[ray, known]), _KNOWN + 2 * errors[ray, known].max()
    return rises, slack


def noise_of(integrand: Integrand, modes: Modes, rng: np.random.Generator) -> float:
    """The sd of what rounding, or anything else, adds to the log density in the bulk, beyond what is allowed for."""
    top, size = modes[[np.argmax(modes.log_mass)]], integrand.chart.dimension
    if not size:
        return 0.0
    centres, directions = rng.standard_normal((2, 9, 1, size))
    # Over steps this short a smooth function has no sixth difference. A kink spoils few of the points.
    points = (
        top.u + (centres + np.multiply.outer([1e-3, 3e-5], np.arange(7))[:, None, :, None] * directions) @ top.axes[0].T
    )
    found = integrand(np.repeat(top.state, points.size // size), points.reshape(-1, size))
    values, errors = np.reshape(found, (2, 2, -1, 7))
    sizes: Array = np.abs(np.diff(values, 6)[..., 0]) / np.sqrt(math.comb(12, 6)) - errors.max(axis=2)
    noise = 1.5 * max(float(np.median(np.nan_to_num(sizes, posinf=0, neginf=0), axis=1).min()), 0)
    if noise > MAX_NOISE:
        where = integrand.layout.place(integrand.rows(top.state, top.u)[0][0], integrand.chart.free)
        raise AccuracyError(
            f"The log density is noise at the level of {noise:.1g} near {where}, so no answer can be good to 1e-6. "
            "The usual causes are float32, data far from 0, and a nearly singular matrix."
        )
    return noise
