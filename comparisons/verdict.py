"""Turns a summary of draws into a verdict."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from truepost.cases.errors import listed
from truepost.cases.validation import Array
from truepost.comparisons.draws.draws import Draws
from truepost.comparisons.explain import ADVICE, WRONG_TARGET, explain
from truepost.comparisons.phrases import percent, resolution_sentence, rounded_up
from truepost.comparisons.records import ParameterSummary, Record, Resolution, Verdict
from truepost.comparisons.statistics import estimates
from truepost.comparisons.statistics.batch import MIN_DRAWS, BatchSummary
from truepost.comparisons.statistics.pooled import StatisticKind
from truepost.comparisons.statistics.reference import Reference
from truepost.comparisons.statistics.significance import FALSE_ALARM_RATE, Tests

# Below these, the estimate of the Monte Carlo error is itself too rough to pass anything on.
MIN_EFFECTIVE_DRAWS = {StatisticKind.LOCATION: 200, StatisticKind.SPREAD: 100, StatisticKind.NORM: 50}
# Correct samples with an ESS of 1,000 often exceed the usual 1.01.
MAX_R_HAT = 1.05
# Draws that could not have shown an error of this share in spread earn no pass.
MAX_SPREAD_MISSED = 1 / 3
# Even with no fourth moment, as for a Student t on 3 degrees of freedom, under 1 in 100 samples exceed this.
MAX_SD_RATIO = 1.5
# The τ that draws with no chains may be hiding. NUTS's is seldom more, and Metropolis's repeats give it away.
HIDDEN_TAU = 10
MAX_REASONS = 4
_EXPORT_CHAINS = (
    "Export the draws with their chains, in order: in R, posterior::as_draws_df(fit) or extract(fit, permuted ="
    " FALSE); in emcee, get_chain() without flat=True. If they are independent, give them the shape (1, draw)."
)
_MORE_DRAWS = "Run the chains for longer."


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
        verdict, advice = Verdict.FAIL, ADVICE.get(cause := findings[0].kind, WRONG_TARGET)
        reasons = [finding.sentence for finding in findings[:MAX_REASONS]]
        if tests and batch.may_be_permuted and not batch.defects:
            lenient = replace(tests, pooled=tests.pooled.inflated(HIDDEN_TAU))
            if lenient.p_value >= level:
                verdict, advice, tests = Verdict.INCONCLUSIVE, _EXPORT_CHAINS, lenient
                reasons = [
                    f"The draws came with no chains, and hidden autocorrelation could explain this: {reasons[0]}"
                ]
    elif doubt := _doubt(batch, tests, parameters, reference):
        verdict, reasons, advice = Verdict.INCONCLUSIVE, [doubt[0]], doubt[1]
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
        efficiency=estimates.efficiency(batch, reference, parameters),
        chains=batch.kept.chains.count,
        total_draws=batch.size,
        divergences=batch.divergences,
    )
    return Judgement(record, batch.kept, None if batch.coarse else tests, cause)


def agreement(resolution: Resolution, draws: Draws, reference: Reference) -> str:
    partial = "" if draws.columns.keys() >= set(reference.posterior.labels) else f" in {listed(draws.columns)} alone"
    return f"Agrees with the exact posterior{partial}: {resolution_sentence(resolution)}."


def scarcest(tests: Tests) -> tuple[float, str, float]:
    """The effective size that falls furthest short of enough: its share of enough, its label, itself."""
    return min(
        (
            float(tests.effective_sizes[at]) / fewest,
            tests.pooled.statistics[at].label or "the distance from the centre",
            float(tests.effective_sizes[at]),
        )
        for kind, fewest in MIN_EFFECTIVE_DRAWS.items()
        for at in tests.pooled.where(kind)
    )


def _doubt(
    batch: BatchSummary, tests: Tests | None, parameters: dict[str, ParameterSummary], reference: Reference
) -> tuple[str, str] | None:
    """Why draws that did not fail can't pass either, and what to try."""
    if tests is None:
        return f"Chains of fewer than {MIN_DRAWS} draws are too short to judge.", _MORE_DRAWS
    if batch.coarse:
        return (
            f"The draws of {batch.coarsest_label} are rounded too coarsely to judge: their floating point "
            "or printed digits can't resolve this posterior.",
            "Save the draws with more digits, or centre and rescale the data.",
        )
    r_hat, label = max((parameter.r_hat or 0, label) for label, parameter in parameters.items())
    if r_hat > MAX_R_HAT:
        return (
            f"The chains have not mixed: R-hat is {r_hat:.3g} for {label}.",
            "Run the chains for longer, or reparameterise the model.",
        )
    for label, parameter in parameters.items():
        sd = parameter.estimates["sd"]
        if sd.exact and sd.sampled and sd.sampled > MAX_SD_RATIO * sd.exact:
            return (
                f"A few far draws make the sd of {label} {sd.sampled / sd.exact:.2g} times too large. Its tail is "
                "heavy enough that one long visit could be chance.",
                "Run the chains for longer, and see whether such visits recur.",
            )
    for name, window in tests.pooled.windows:
        if window.slow_chain is not None and name.kind is StatisticKind.LOCATION:
            return (
                f"Chain {window.slow_chain + 1} hardly moves in {name.label}, while the others mix well.",
                "Compare that chain's step size and tuning with the others'.",
            )
    share, label, size = scarcest(tests)
    if share < 1:
        return (
            f"Too few effective draws to judge: {size:.0f} for {label}, where {size / share:.0f} are needed.",
            _MORE_DRAWS,
        )
    if (spread := tests.resolution(reference).spread) > MAX_SPREAD_MISSED:
        size_missed = percent(rounded_up(spread)) if spread < 10 else "over 1,000%"
        return (
            f"Too few effective draws to judge the spread: an error of {size_missed} could be missed.",
            "Run the chains for longer. If HMC's draws hop from side to side, jitter its path length.",
        )
    return None


def _notes(batch: BatchSummary, reference: Reference) -> list[str]:
    notes = []
    if batch.divergences:
        notes.append(f"{batch.divergences:,} of the {batch.size:,} transitions diverged.")
    if batch.repeats > 1.2:
        notes.append(f"A typical draw appears {batch.repeats:.2g} times, so the errors are widened to match.")
    if batch.size > batch.kept.size:
        notes.append(f"The verdict used {batch.size:,} draws; the first {batch.kept.size:,} are kept.")
    for label in batch.kept.columns:
        binned = reference.marginals[label]
        # The 0.5% and 99.5% quantiles.
        for bound, near in zip(binned.marginal.support(), binned.edges[[14, -15]], strict=True):
            if abs(bound - near) < 0.1 * binned.unit and not (
                binned.marginal.discrete or (bound == 0 and label == reference.posterior.scale)
            ):
                notes.append(f"The posterior of {label} is pressed against its bound at {bound:g}.")
    return notes
