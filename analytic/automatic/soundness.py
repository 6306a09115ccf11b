"""Refuses a posterior that has no finite mass, or whose density is noise."""

import math

import numpy as np

from truepost.analytic.automatic.integrand import Integrand
from truepost.analytic.automatic.modes import Modes, conditioning
from truepost.cases.errors import AccuracyError, ImproperPosteriorError, listed
from truepost.cases.validation import Array

MAX_NOISE = 3e-7
_RAYS = 24
_DISTANCES = np.append(4 * 1.35 ** np.arange(34), 1e5 * 1e3 ** np.arange(1, 7))
_LOG_DISTANCES = 6 * 1.1 ** np.arange(40)
# The exponential of a number in this range, or its square, leaves the range of doubles.
_OVERFLOW = 300, 1100
_ADVICE = "Give it a proper prior."


def refuse_improper(integrand: Integrand, modes: Modes, rng: np.random.Generator) -> None:
    """Follow rays from the main mode. Along almost every one, a proper density has a finite integral."""
    top, chart, layout = modes[[np.argmax(modes.log_mass)]], integrand.chart, integrand.layout
    if not (size := chart.dimension):
        return
    bounded = np.array([chart.bounded(axis) for axis in range(size)])
    widths = np.linalg.norm(top.axes[0], axis=1)
    along = np.vstack([np.eye(size), -np.eye(size)]) * np.where(bounded, 1, widths)
    slanted = np.vstack([top.u, rng.standard_normal((_RAYS, size)) @ top.axes[0].T]) * ~bounded
    directions = np.vstack([along, slanted]) if np.count_nonzero(~bounded) > 1 else along
    # A coordinate with a bound is a logarithm already. It starts from 0, in case the climb has run away.
    distances = np.where(((directions != 0) @ bounded)[:, None], _LOG_DISTANCES, _DISTANCES)
    points = np.where(bounded & (directions != 0), 0, top.u)[:, None]
    # So may one with no bound be, if the climb has ended where its values stop being known.
    lost = np.isinf(integrand(np.repeat(top.state, 2 * size), top.u + _DISTANCES[2] * along)[1])
    lost = np.flatnonzero(lost & (np.abs(top.u[0]) < _LOG_DISTANCES[-1])[np.arange(2 * size) % size])
    directions[lost], distances[lost], points[lost, 0, lost % size] = np.sign(along[lost]), _LOG_DISTANCES, 0
    points = points + distances[..., None] * directions[:, None]
    found = integrand(np.repeat(top.state, distances.size), points.reshape(-1, size))
    for direction, steps, sizes, values, errors in zip(
        directions,
        distances,
        np.abs(points * (directions != 0)[:, None]).max(axis=2),
        *np.reshape(found, (2, *distances.shape)),
        strict=True,
    ):
        # A zero that follows unknown values, or comes just where an exponential overflows, is no end of the support.
        empty = values == -np.inf
        false_end = np.isinf(errors).any() or _OVERFLOW[0] < sizes[np.argmax(empty)] < _OVERFLOW[1]
        known = (errors < 1e-4 + 1e-9 * np.abs(values)) & ~(empty & false_end)
        steps, values, errors = (own[known][-3:] for own in (steps, values, errors))
        # So is one whose values stop being known this soon, such as the logarithm of a scale.
        is_log = bool(bounded @ (direction != 0)) or steps.max(initial=0) < 1e5
        rise = np.diff(values if is_log else values + np.log(steps))
        if len(steps) == 3 and direction.any() and (rise >= -1e-4 - 2 * errors.max()).all():
            moving = np.flatnonzero(direction)
            names = listed(layout.labels[chart.free[axis]] for axis in moving)
            if len(moving) > 1:
                where = f"as {names} grow together. Are the data separated? Give them proper priors."
            else:
                limit = (layout.high if direction.sum() > 0 else layout.low)[chart.free[moving[0]]]
                where = f"as {names} goes to {limit:g}. {_ADVICE}"
            raise ImproperPosteriorError(f"The posterior is improper: its mass has no end {where}")
    if not conditioning(top.axes)[0] < 1e10:
        raise ImproperPosteriorError(
            f"The posterior is improper, or too nearly so: the model does not tell "
            f"{listed(layout.names(chart.free))} apart. Give them proper priors."
        )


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
