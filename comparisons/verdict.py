"""Turns a summary of draws into a verdict."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from truepost.cases.errors import listed
from truepost.cases.validation import Array
from truepost.comparisons.advice import CHECK_WEIGHTS, advice_for
from truepost.comparisons.doubts import doubt, doubt_of_a_fail
from truepost.comparisons.draws.draws import Draws
from truepost.comparisons.explain import explain
from truepost.comparisons.phrases import resolution_sentence
from truepost.comparisons.records import Record, Resolution, Verdict, finite
from truepost.comparisons.statistics import estimates
from truepost.comparisons.statistics.batch import BatchSummary
from truepost.comparisons.statistics.efficiency import efficiency
from truepost.comparisons.statistics.reference import Reference
from truepost.comparisons.statistics.significance import FALSE_ALARM_RATE, Tests


@dataclass(frozen=True)
class Judgement:
    """A record, and what figures are drawn from."""

    record: Record
    draws: Draws | None = None
    tests: Tests | None = None
    cause: str = ""
    """For a fail, the kind of its first finding."""
    reference: Reference | None = None
    predictions: Mapping[str, Array] = field(default_factory=dict)
    """PyMC's draws of a new observation, under "prior" and "posterior"."""

    def amended(self, **changes: Any) -> "Judgement":
        return replace(self, record=replace(self.record, **changes))

    def noted(self, note: str) -> "Judgement":
        return self.amended(notes=[*self.record.notes, note])


def judge(batch: BatchSummary, reference: Reference, level: float = FALSE_ALARM_RATE) -> Judgement:
    tests = None if batch.pooled is None else Tests(batch.pooled, level, batch.coarse)
    parameters = estimates.parameter_table(batch, reference)
    resolution, cause = None, ""
    if batch.defects or (tests and tests.p_value < level):
        findings = explain(batch, tests, reference, parameters)
        verdict, advice = Verdict.FAIL, advice_for(cause := findings[0].kind, batch.kept.of_our_density)
        advice = f"{CHECK_WEIGHTS} {advice}" if batch.kept.weights is not None else advice
        reasons = [finding.sentence for finding in findings]
        if tests and not batch.defects and (excuse := doubt_of_a_fail(batch, tests, reasons[0])):
            verdict, reasons, advice, tests = Verdict.INCONCLUSIVE, [excuse.reason], excuse.advice, excuse.tests
    elif excuse := doubt(batch, tests, parameters, reference):
        verdict, reasons, advice = Verdict.INCONCLUSIVE, [excuse.reason], excuse.advice
    else:
        assert tests is not None
        resolution = tests.resolution(reference)
        verdict, reasons, advice = Verdict.PASS, [agreement(resolution, batch.kept, reference)], ""
    record = Record(
        case="",
        sampler="draws",
        verdict=verdict,
        reasons=reasons,
        advice=advice,
        notes=batch.kept.notes + _notes(batch, reference),
        resolution=resolution,
        largest_error=estimates.largest_error(parameters),
        p_value=tests.p_value if tests and not batch.coarse and not batch.defects else None,
        parameters=parameters,
        efficiency=efficiency(batch, reference, parameters),
        chains=batch.kept.chains.count,
        total_draws=batch.size,
        divergences=batch.divergences,
        superchains=None if batch.kept.superchains is None else int(batch.kept.superchains.max()) + 1,
        pareto_k=finite(batch.pareto_k),
    )
    return Judgement(record, batch.kept, None if batch.coarse else tests, cause)


def agreement(resolution: Resolution, draws: Draws, reference: Reference) -> str:
    partial = "" if draws.columns.keys() >= set(reference.posterior.labels) else f" in {listed(draws.columns)} alone"
    return f"Agrees with the exact posterior{partial}: {resolution_sentence(resolution)}."


def _notes(batch: BatchSummary, reference: Reference) -> list[str]:
    notes = []
    if batch.divergences:
        notes.append(f"{batch.divergences:,} of the {batch.size:,} transitions diverged.")
    if (weights := batch.kept.weights) is not None and batch.pareto_k is not None:
        size = len(weights) ** 2 / (weights @ weights)
        notes.append(f"The weights have a Pareto k of {batch.pareto_k:.2f}, and an effective size of {size:,.0f}.")
    if batch.together > max(batch.repeats, 1.2):
        notes.append("The chains depend on each other, as shuffled walkers do, so the errors are those of their sum.")
    elif batch.repeats > 1.2:
        notes.append(f"A typical draw appears {batch.repeats:.2g} times, so the errors are widened to match.")
    if batch.size > batch.kept.size:
        notes.append(f"The verdict used {batch.size:,} draws; the first {batch.kept.size:,} are kept.")
    pressed = []
    for label in batch.kept.columns:
        binned = reference.marginals[label]
        # The 0.5% and 99.5% quantiles.
        for bound, near in zip(binned.marginal.support(), binned.edges[[14, -15]], strict=True):
            if abs(bound - near) < 0.1 * binned.unit and not (
                binned.marginal.discrete or (bound == 0 and label == reference.posterior.scale)
            ):
                pressed.append(f"The posterior of {label} is pressed against its bound at {bound:g}.")
    return notes + pressed[:3] * (not batch.kept.of_our_density)
