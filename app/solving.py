"""Joins the two sides for a user's own model: `models` describes it, and `analytic` solves the description."""

from collections import deque
from collections.abc import Callable
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from truepost.cases.families.own import Density, OwnModel
from truepost.cases.joint import JointDensity
from truepost.cases.priors.prior import Prior
from truepost.cases.progress import LISTENER, report
from truepost.cases.validation import Array, Point

if TYPE_CHECKING:
    from truepost.analytic.automatic.posterior import AutomaticPosterior
    from truepost.analytic.posterior import Posterior


class _Kept(NamedTuple):
    state: Any
    posterior: "AutomaticPosterior"
    point: Point
    values: Array


# People check many sets of draws against one model, so its posterior is kept for as long as the model is unchanged.
_recent = deque[_Kept](maxlen=4)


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

    for kept in list(_recent):
        # A function of the user's may read data that have changed since.
        if kept.state == state and np.allclose(kept.posterior.logpdf(kept.point), kept.values, 1e-11, 1e-11, True):
            return kept.posterior.latest
    with nullcontext() if LISTENER.get() else progress("Solving"):
        found = AutomaticPosterior(describe())
        report("")
    _recent.append(_Kept(state, found, found.spanning, found.logpdf(found.spanning)))
    return found
