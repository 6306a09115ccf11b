"""The questions that people ask of an exact posterior."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from truepost.analytic.distributions.base import Marginal
from truepost.analytic.posterior import Posterior
from truepost.cases.case import Case
from truepost.cases.errors import AccuracyError, InputError
from truepost.cases.expressions import finite_numbers, split_statement
from truepost.comparisons.phrases import SHARED_PRIOR
from truepost.comparisons.records import finite
from truepost.comparisons.summaries.plot_data import Answer, Description, Problem

REPORTED_QUANTILES = (0.001, 0.025, 0.05, 0.5, 0.95, 0.975, 0.999)
_NEW_OBSERVATION = ("y", "new")


@dataclass(frozen=True)
class Questions:
    level: float = 0.95
    probabilities: Sequence[str] = ()
    """Such as "mu > 80", or "y > 80" for a new observation."""
    nulls: Sequence[str] = ()
    """Such as "mu=35"."""
    lenient: bool = False
    """Whether a Bayes factor that this prior lacks is a note, and no error."""


def answer(case: Case, posterior: Posterior, questions: Questions) -> Answer:
    notes: list[str] = []

    def describe(label: str, find: Callable[[], Marginal | None], excuse: str) -> Description | None:
        try:
            return None if (marginal := find()) is None else _describe(label, marginal, questions.level, notes)
        except AccuracyError:
            notes.append(excuse)
            return None

    labels = [
        *posterior.entries,
        *(
            name + label.removeprefix(own.name)
            for own in posterior.parameters
            for name in own.powers
            if name in case.prior.terms
            for label in own.entries
        ),
    ]
    parameters = {label: _describe(label, posterior[label], questions.level, notes) for label in labels}
    notes += [] if case.prior.written_twice else [SHARED_PRIOR]
    factors: dict[str, float | None] = {}
    for null in questions.nulls:
        label, _, value = _comparison(null, ["="], "mu=35")
        try:
            factors[f"{label} = {value:g}"] = posterior.log_bayes_factor(**{label: value})
        except InputError as refusal:
            if not questions.lenient:
                raise
            factors[f"{label} = {value:g}"] = None
            notes.append(str(refusal))
    if not math.isfinite(posterior.error_bound):
        raise AccuracyError("The posterior is too narrow or too wide for double precision. Use other units.")
    predictive = describe("the predictive", lambda: posterior.predictive, "The predictive is beyond double precision.")
    prior_predictive = describe(
        "the prior predictive",
        lambda: posterior.prior_predictive,
        "The prior is too diffuse for its predictive to be computed.",
    )
    return Answer(
        case=case.name,
        problem=problem_of(case, posterior),
        level=questions.level,
        parameters=parameters,
        log_evidence=posterior.log_evidence,
        error_bound=posterior.error_bound,
        predictive=predictive,
        prior_predictive=prior_predictive,
        probabilities=dict(_probability(text, posterior) for text in questions.probabilities),
        smallest_probability=max(1e-300, *(posterior[label].smallest_tail for label in labels)),
        log_bayes_factors=factors,
        grid=None,
        notes=notes,
    )


def problem_of(case: Case, posterior: Posterior) -> Problem:
    after = posterior.hyperparameters
    before = posterior.prior.hyperparameters if after and posterior.prior else {}
    likelihood, priors = case.data.statements(case.prior)
    return Problem(
        name=case.name,
        about=case.about,
        likelihood=likelihood,
        prior=priors,
        data=case.data.describe(),
        left_out=case.left_out,
        method=posterior.method,
        error_bound=posterior.error_bound,
        log_evidence=posterior.log_evidence,
        hyperparameters={name: (finite(before.get(name)), float(value)) for name, value in after.items()},
        predicted=case.data.predicted,
    )


def _describe(label: str, marginal: Marginal, level: float, notes: list[str]) -> Description:
    mean, sd = marginal.moments_if_known()
    if math.isnan(sd):
        notes.append(f"The moments of {label} lie too far out in its tail to be computed.")
    quantiles = dict(zip(map(str, REPORTED_QUANTILES), marginal.ppf(REPORTED_QUANTILES).tolist(), strict=True))
    region = marginal.hdr(level)
    if np.isnan([*quantiles.values(), *region[0]]).any():
        raise AccuracyError(f"The quantiles of {label} are beyond double precision.")
    return Description(
        mean=finite(mean),
        sd=finite(sd),
        median=quantiles["0.5"],
        unit=min(marginal.unit, (quantiles["0.95"] - quantiles["0.05"]) or math.inf),
        quantiles=quantiles,
        interval=marginal.interval(level),
        hdi=region[0] if len(region) == 1 else marginal.hdi(level),
        hdr=region,
    )


def _comparison(text: str, signs: Sequence[str], example: str) -> tuple[str, str, float]:
    label, sign, rest = split_statement(text, signs, example)
    return label, sign, finite_numbers(rest, 1, example)[0]


def _probability(text: str, posterior: Posterior) -> tuple[str, float]:
    label, sign, value = _comparison(text, ["<", "<=", ">", ">="], "mu > 80")
    marginal = posterior.predictive if label in _NEW_OBSERVATION else posterior[label]
    if marginal is None:
        raise InputError("This family gives no predictive distribution.")
    # A count is below 3 when it is at most 2.
    at = math.ceil(value) - 1 if marginal.discrete and sign in ("<", ">=") else value
    return f"{label} {sign} {value:.15g}", float(marginal.sf(at) if ">" in sign else marginal.cdf(at))
