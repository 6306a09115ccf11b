"""Exact answers as the tables and lines that the terminal and the page share."""

import math
from collections.abc import Sequence

from truepost.comparisons.phrases import to_unit
from truepost.comparisons.summaries.plot_data import Answer, Description
from truepost.reports.tables import NOTHING, TextTable, in_sd, span, spans


def exact_values(answer: Answer) -> TextTable:
    described = {**answer.parameters, "new y": answer.predictive, "new y, prior": answer.prior_predictive}
    level = f"{100 * answer.level:g}%"
    return TextTable(
        ["", "Mean", "SD", f"{level} equal-tailed", f"{level} highest-density"],
        [[label, *_described(found)] for label, found in described.items() if found],
    )


def exact_findings(answer: Answer) -> list[str]:
    lines = [f"P({event}) {_probability(p, answer)}" for event, p in answer.probabilities.items()]
    for null, factor in answer.log_bayes_factors.items():
        if factor is not None:
            lines.append(f"Bayes factor against {null}: {_factor(factor)} (log {factor:.6g})")
    absent = "none; the prior is improper, or the family gives none"
    lines.append(f"Log evidence: {absent if answer.log_evidence is None else f'{answer.log_evidence:.10g}'}")
    if grid := answer.grid:
        for name, pair in grid.quantiles.items():
            unit = answer.parameters[name].unit / 100
            lines.append(
                f"Grid of {grid.size} points, {name} from {span(grid.bounds[name], 100 * unit)}: 5% to 95% is"
                f" {span(pair, unit)}"
            )
        lines.append(f"The grid's largest error in those quantiles is {in_sd(grid.error)}.")
    return lines + answer.notes


def side_by_side(answers: Sequence[Answer]) -> TextTable:
    lines = {}
    for label in dict.fromkeys(label for answer in answers for label in answer.parameters):
        cells = [_described(a.parameters[label]) if label in a.parameters else [NOTHING] * 3 for a in answers]
        for at, name in enumerate(("mean", "sd", f"{100 * answers[0].level:g}% interval")):
            lines[f"{label}, {name}"] = [own[at] for own in cells]
    for event in answers[0].probabilities:
        lines[f"P({event})"] = [_probability(a.probabilities[event], a).removeprefix("= ") for a in answers]
    for null in answers[0].log_bayes_factors:
        lines[f"Bayes factor against {null}"] = [_factor(a.log_bayes_factors[null]) for a in answers]
    lines["Log evidence"] = ["none" if a.log_evidence is None else f"{a.log_evidence:.4f}" for a in answers]
    return TextTable(["", *(answer.case for answer in answers)], [[title, *own] for title, own in lines.items()])


def _described(found: Description) -> list[str]:
    unit = found.unit
    return [
        to_unit(found.mean, unit, 4),
        to_unit(found.sd, unit, 4),
        span(found.interval, unit),
        spans(found.hdr, unit),
    ]


def _probability(p: float, answer: Answer) -> str:
    if p < answer.smallest_probability:
        return f"< {answer.smallest_probability:g}"
    return "> 0.999999" if p > 0.999999 else f"= {p:.{6 if p > 1e-9 or answer.smallest_probability < 1e-100 else 2}g}"


def _factor(log_factor: float | None) -> str:
    if log_factor is None:
        return "none"
    return f"{math.exp(log_factor):.6g}" if abs(log_factor) < 700 else f"10^{log_factor / math.log(10):.0f}"
