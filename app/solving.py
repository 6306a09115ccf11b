"""Joins the two sides for a user's own model: `models` describes it, and `analytic` solves the description."""

from collections import deque
from collections.abc import Callable
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any

import numpy as np

from truepost.cases.families.own import Density, OwnModel
from truepost.cases.joint import JointDensity
from truepost.cases.priors.prior import Prior
from truepost.cases.progress import LISTENER, report
from truepost.cases.validation import Array, Point

if TYPE_CHECKING:
    from truepost.analytic.posterior import Posterior

# People check many sets of draws against one model, so its posterior is kept for as long as the model is unchanged.
_recent: deque[tuple[Any, "Posterior", Point, Array]] = deque(maxlen=4)


def solve_model(data: OwnModel, prior: Prior) -> "Posterior":
    from truepost.comparisons.running.sampling import quietly
    from truepost.models.own.joint import joint_density

    with quietly():
        return _remembered(data.state(), lambda: joint_density(data.built))


def solve_density(data: Density, prior: Prior) -> "Posterior":
    return _remembered(data, data.joint)


def _remembered(state: Any, describe: Callable[[], JointDensity]) -> "Posterior":
    from truepost.analytic.automatic.posterior import AutomaticPosterior
    from truepost.reports.terminal import progress

    posterior: Posterior
    for earlier, posterior, point, values in reversed(list(_recent)):
        # A function of the user's may read data that have changed since.
        if earlier == state and np.allclose(posterior.logpdf(point), values, rtol=1e-11, atol=1e-11, equal_nan=True):
            return posterior
    with nullcontext() if LISTENER.get() else progress("Solving"):
        found = AutomaticPosterior(describe())
        report("")
    _recent.append((state, found, found.spanning, found.logpdf(found.spanning)))
    return found
