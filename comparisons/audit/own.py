"""Audits a distribution that has no twin. Its own density, integrated by the solver, takes the twin's place."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from truepost.analytic.automatic.posterior import AutomaticPosterior
from truepost.analytic.twins.joint import Joint, as_joint
from truepost.analytic.twins.univariate import Formula
from truepost.cases.errors import AccuracyError, ImproperPosteriorError, ReachError
from truepost.cases.parameters import Domain
from truepost.cases.validation import Array
from truepost.comparisons.audit.findings import not_covered
from truepost.comparisons.audit.run import audited, check_distribution
from truepost.comparisons.audit.subjects import Subject, call_text
from truepost.comparisons.records import Record, Verdict
from truepost.comparisons.running.sampling import quietly
from truepost.models.audited.functions import model_of
from truepost.models.audited.own import own_distribution, transform_of
from truepost.models.own.joint import joint_density

# The solver's probabilities are good to 1e-6 of their square root.
_LEAST_TAIL = 1e-6
_NO_TWIN = (
    "With no twin, its parts were held against its own density, at these parameters alone. That can't tell whether it "
    "is the density that you meant."
)
_ATOMS = "its draws repeat a value, which no density does. Are they clipped, or is it discrete and lacks dtype='int64'?"
_UNSEEN = "A transform that a model gives this variable was not tried. For that, audit it inside `with model:`."


def audit_variable(given: Any, values: Sequence[Any], named: Mapping[str, Any], seed: int) -> Record:
    with quietly():
        name, build, setting = own_distribution(given, values, named)
        transform = transform_of(given, variable := build({}))
        # Only a constraint is part of the distribution. Any other transform is under test.
        constraint = transform if variable.ndim else None
        try:
            exact = _twin_of(AutomaticPosterior(joint_density(model_of([(variable, constraint, None)]))))
        except ImproperPosteriorError:
            reason = f"density: {call_text(name, setting)} does not integrate to 1, but to infinity."
            return replace(not_covered(name, ""), verdict=Verdict.FAIL, reasons=[reason])
        except NotImplementedError:
            return not_covered(name, "it has no logp to hold anything against")
        except (ReachError, AccuracyError) as refusal:
            if "point mass" in refusal.args[0]:
                return not_covered(name, _ATOMS)
            return not_covered(name, f"its density could not be integrated. {refusal.args[0].rstrip('.')}")
    subject = Subject(
        lambda own: call_text(name, own),
        build,
        lambda own: exact,
        [setting],
        least_tail=_LEAST_TAIL,
        transform=lambda: transform,
    )
    unseen = transform is None and bool(getattr(given, "owner", None) and given.name)
    record = audited(name, lambda judge: check_distribution([subject], judge), seed, 1)
    return replace(record, notes=[*record.notes, _NO_TWIN, *[_UNSEEN] * unseen])


def _twin_of(posterior: AutomaticPosterior) -> Joint:
    if posterior.parameters[0].shape:
        return _Solved(lambda: iter(()), len(posterior.labels), posterior=posterior)  # type: ignore[arg-type, return-value]
    marginal = posterior["x0"]
    return as_joint(
        Formula(
            marginal.support(),
            lambda x: posterior.logpdf({"x0": x}),
            lambda x, upper: marginal.sf(x) if upper else marginal.cdf(x),
            lambda p, upper: (marginal.isf if upper else marginal.ppf)(np.maximum(p, _LEAST_TAIL**2)),
            marginal.discrete,
        )
    )


@dataclass(frozen=True, kw_only=True)
class _Solved(Joint):
    """The solver has a whole transform, and no chain of conditionals."""

    posterior: AutomaticPosterior

    def __post_init__(self) -> None:
        def free_entries(values: Array) -> Array:
            columns = self.posterior.by_label({"x0": values})
            return np.stack([columns[label] for label in self.posterior.labels], axis=-1)

        object.__setattr__(self, "coordinates", free_entries)

    @cached_property
    def integer(self) -> bool:
        return self.posterior.parameters[0].domain is Domain.INTEGER

    def logpdf(self, values: Array) -> Array:
        return self.posterior.logpdf({"x0": values})

    def scores(self, values: Array, rng: np.random.Generator) -> Array:
        return np.nan_to_num(self.posterior.normal_scores({"x0": values}, rng), nan=30, posinf=30, neginf=-30)

    def from_scores(self, scores: Array) -> Array:
        return np.asarray(self.posterior.from_scores(scores)["x0"], float)
