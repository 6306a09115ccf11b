"""Joins the two sides for a user's own model or prior: `models` describes it, and `analytic` solves the description."""

import math
from collections import deque
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from truepost.cases.errors import InputError, PriorError
from truepost.cases.families.own import Density, OwnModel
from truepost.cases.joint import JointDensity
from truepost.cases.priors.declaration import Distribution, DistributionType
from truepost.cases.priors.distributions import ANY
from truepost.cases.priors.prior import Prior
from truepost.cases.progress import LISTENER, report
from truepost.cases.validation import Array, Point

if TYPE_CHECKING:
    from truepost.analytic.automatic.posterior import AutomaticPosterior
    from truepost.analytic.posterior import Posterior
    from truepost.models.objects import Untwinned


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


def read_pymc_prior(value: Any) -> Distribution | None:
    """None for anything but what ``pm.X.dist(...)`` gives."""
    if not type(value).__module__.startswith("pytensor.tensor"):
        return None
    from truepost.models.objects import Untwinned, declaration_of

    if found := declaration_of(value):
        return found
    own = Untwinned.of(value)
    return DistributionType(
        own.text, (), ANY, support=own.support, exact=_SolvedPrior(own), pymc=own, written_twice=False
    )()


@dataclass(frozen=True)
class _SolvedPrior:
    """Where PyMC's density is all that there is, the solver normalises it and finds its quantiles."""

    written: "Untwinned"

    def __call__(self) -> "_SolvedPrior":
        return self

    def support(self) -> tuple[float, float]:
        return self.written.support

    @property
    def probability_error(self) -> float:
        return self._solved.error_bound

    @property
    def _solved(self) -> "Posterior":
        # By identity too, since no hash can tell all black boxes apart.
        return _solved_prior(self.written, id(self.written.dist))

    def logpdf(self, x: Array) -> Array:
        return self._solved.logpdf({"x": x})

    def ppf(self, p: Array) -> Array:
        return np.asarray(self._solved["x"].ppf(p))


@lru_cache(maxsize=8)
def _solved_prior(written: "Untwinned", identity: int) -> "Posterior":
    from truepost.analytic.automatic.posterior import AutomaticPosterior

    try:
        solved = AutomaticPosterior(written.density())
    except InputError as refusal:
        raise PriorError(f"The prior {written.text} can't be integrated by itself. {refusal}") from None
    # Its draws would have led the search to any mass that is missing.
    if not written.can_be_drawn and (log_mass := solved.log_evidence or 0) < -1e-6:
        raise PriorError(
            f"Only {math.exp(log_mass):.6g} of the mass of the prior {written.text} was found. It lacks its "
            "normalising constant, or has a spike too narrow to find. Normalise it, or give it a random=."
        )
    return solved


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
