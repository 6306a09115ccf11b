"""Turns evidence into a verdict."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from truepost.analytic.posterior import Posterior
from truepost.cases.errors import listed
from truepost.comparisons import estimates
from truepost.comparisons.draws import Draws
from truepost.comparisons.evidence import FEWEST_DRAWS, Evidence, examine
from truepost.comparisons.explain import advice_for, explain
from truepost.comparisons.matching import find_draws
from truepost.comparisons.phrases import resolution_sentence
from truepost.comparisons.records import Parameter, Record, Resolution, Verdict
from truepost.comparisons.significance import FALSE_ALARM_RATE, Tests
from truepost.comparisons.tally import Sort
from truepost.comparisons.yardstick import Yardstick

# Below these, the estimate of the Monte Carlo error is itself too rough to pass anything on.
FEWEST_EFFECTIVE_DRAWS = {Sort.LOCATION: 200, Sort.SPREAD: 100}
# Correct samples with an ESS of 1,000 often exceed the usual 1.01.
LARGEST_R_HAT = 1.05
MOST_REASONS = 4
_MORE_DRAWS = "Run the chains for longer."


@dataclass(frozen=True)
class Judgement:
    """A record, and what figures are drawn from."""

    record: Record
    draws: Draws | None = None
    tests: Tests | None = None

    def amended(self, **changes: Any) -> "Judgement":
        return replace(self, record=replace(self.record, **changes))

    def noted(self, note: str) -> "Judgement":
        return self.amended(notes=[*self.record.notes, note])


def check_draws(
    source: Any, posterior: Posterior, names: Mapping[str, str] | None = None, independent_runs: bool = False
) -> Judgement:
    """The verdict on a fixed set of draws."""
    yardstick = Yardstick.of(posterior)
    return judge(examine(find_draws(source, posterior, names), yardstick, independent_runs), yardstick)


def judge(evidence: Evidence, yardstick: Yardstick, level: float = FALSE_ALARM_RATE) -> Judgement:
    tests = None if evidence.tally is None else Tests(evidence.tally, level, evidence.coarse)
    parameters = estimates.parameter_table(evidence, yardstick)
    resolution = None
    if evidence.defects or (tests and tests.p_value < level):
        findings = explain(evidence, tests, yardstick, parameters)
        verdict, advice = Verdict.FAIL, advice_for(findings)
        reasons = [finding.sentence for finding in findings[:MOST_REASONS]]
    elif doubt := _doubt(evidence, tests, parameters):
        verdict, reasons, advice = Verdict.INCONCLUSIVE, [doubt[0]], doubt[1]
    else:
        assert tests is not None
        resolution = tests.resolution(yardstick)
        verdict, reasons, advice = Verdict.PASS, [agreement(resolution, evidence.kept, yardstick)], ""
    record = Record(
        case="",
        sampler="draws",
        verdict=verdict,
        reasons=reasons,
        advice=advice,
        notes=evidence.kept.notes + _notes(evidence, yardstick),
        resolution=resolution,
        largest_error=estimates.largest_error(parameters),
        p_value=tests.p_value if tests and not evidence.coarse and not evidence.defects else None,
        parameters=parameters,
        efficiency=estimates.efficiency(evidence, yardstick, parameters),
        chains=evidence.kept.shape[0],
        total_draws=evidence.size,
        divergences=evidence.divergences,
    )
    return Judgement(record, evidence.kept, None if evidence.coarse else tests)


def agreement(resolution: Resolution, draws: Draws, yardstick: Yardstick) -> str:
    partial = "" if draws.columns.keys() >= set(yardstick.posterior.labels) else f" in {listed(draws.columns)} alone"
    return f"Agrees with the exact posterior{partial}: {resolution_sentence(resolution)}."


def scarcest(tests: Tests) -> tuple[float, str, float]:
    """The effective size that falls furthest short of enough: its share of enough, its label, itself."""
    return min(
        (
            float(tests.effective_sizes[at]) / fewest,
            tests.tally.statistics[at].label,
            float(tests.effective_sizes[at]),
        )
        for sort, fewest in FEWEST_EFFECTIVE_DRAWS.items()
        for at in tests.tally.where(sort)
    )


def _doubt(evidence: Evidence, tests: Tests | None, parameters: dict[str, Parameter]) -> tuple[str, str] | None:
    """Why draws that did not fail can't pass either, and what to try."""
    if tests is None:
        return f"Chains of fewer than {FEWEST_DRAWS} draws are too short to judge.", _MORE_DRAWS
    if evidence.coarse:
        return (
            f"The draws of {evidence.blurred_label} are rounded too coarsely to judge: their floating point "
            "or printed digits can't resolve this posterior.",
            "Save the draws with more digits, or centre and rescale the data.",
        )
    r_hat, label = max((parameter.r_hat or 0, label) for label, parameter in parameters.items())
    if r_hat > LARGEST_R_HAT:
        return (
            f"The chains have not mixed: R-hat is {r_hat:.3g} for {label}.",
            "Run the chains for longer, or reparameterise the model.",
        )
    share, label, size = scarcest(tests)
    if share < 1:
        return (
            f"Too few effective draws to judge: {size:.0f} for {label}, where {size / share:.0f} are needed.",
            _MORE_DRAWS,
        )
    return None


def _notes(evidence: Evidence, yardstick: Yardstick) -> list[str]:
    notes = []
    if evidence.divergences:
        notes.append(f"{evidence.divergences:,} of the {evidence.size:,} transitions diverged.")
    if evidence.repeats > 1.2:
        notes.append(f"A typical draw appears {evidence.repeats:.2g} times, so the errors are widened to match.")
    if evidence.size > evidence.kept.size:
        notes.append(f"The verdict used {evidence.size:,} draws; the first {evidence.kept.size:,} are kept.")
    for label in evidence.kept.columns:
        gauge = yardstick.gauges[label]
        # The 0.5% and 99.5% quantiles.
        for bound, near in zip(gauge.marginal.support(), gauge.edges[[14, -15]], strict=True):
            if abs(bound - near) < 0.1 * gauge.unit and not (bound == 0 and label == yardstick.posterior.scale):
                notes.append(f"The posterior of {label} is pressed against its bound at {bound:g}.")
    return notes
