"""The tables that the terminal, the page and the Markdown summary share, as plain text cells."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from truepost.comparisons.phrases import percent, rounded_up, to_unit
from truepost.comparisons.records import Calibration, Record, Verdict
from truepost.comparisons.summaries.plot_data import Interval, PlotData
from truepost.reports.run import Run

MARKS = {Verdict.PASS: "✓", Verdict.FAIL: "✗", Verdict.INCONCLUSIVE: "?", Verdict.ERROR: "!"}
NOTHING = "–"


@dataclass(frozen=True)
class TextTable:
    headings: Sequence[str]
    rows: Sequence[Sequence[str | Verdict]]
    text_columns: int = 1
    """How many columns, from the left, hold words and not numbers."""


def worst_first(records: Sequence[Record]) -> list[int]:
    return sorted(range(len(records)), key=lambda at: -records[at].verdict.severity)


def headline(run: Run) -> str:
    if run.calibration:
        return calibration_headline(run.calibration)
    if run.traps:
        sprung = sum(trap.as_described for trap in run.traps)
        return f"{sprung} of {len(run.traps)} traps went wrong as described."
    verdicts = [record.verdict for record in run.results]
    if run.is_audit:
        subject = run.results[0].case if len(verdicts) == 1 else f"{len(verdicts)} names"
        checks = [own.verdict for record in run.results for own in record.checks.values() if own.verdict]
        names = f": {_counted(Counter(verdicts))}" * (len(verdicts) > 1)
        return f"Audit of {subject}{names}. Checks: {_counted(Counter(checks)) or 'none'}."
    if len(verdicts) == 1:
        return run.results[0].reasons[0]
    if run.verdict is Verdict.PASS:
        return f"All {len(verdicts)} results agree with their exact posteriors."
    return f"Of {len(verdicts)} results: {_counted(Counter(verdicts))}."


def calibration_headline(found: Calibration) -> str:
    fits = f"{sum(found.fits.values()):,} data sets from the prior of {found.case}, fitted with {found.sampler}"
    return f"{fits}. Against each one's exact posterior: {_counted(found.fits)}. Their ranks: {found.rank_verdict}."


def _counted(counts: dict[Verdict, int]) -> str:
    return ", ".join(f"{counts[verdict]:,} {verdict}" for verdict in reversed(Verdict) if counts.get(verdict))


def left_out(rows: int) -> str:
    return f"{rows:,} {'row' if rows == 1 else 'rows'} with an empty cell left out"


def sampler_title(record: Record) -> str:
    remark = "approximation" if record.approximate else record.sampler_picked
    return f"{record.sampler} ({remark})" if remark else record.sampler


def shown(value: float | None, form: str) -> str:
    return NOTHING if value is None else format(value, form)


def in_sd(value: float | None) -> str:
    return NOTHING if value is None else f"{value:{'.3f' if 5e-4 <= value < 10 else '.2g'}} sd"


def overview(records: Sequence[Record]) -> TextTable:
    """One row for each record, in the order of `worst_first`."""

    def row(record: Record) -> list[str | Verdict]:
        found = record.resolution
        resolution = f"{rounded_up(found.shift):.2g} sd, {percent(rounded_up(found.spread))}" if found else NOTHING
        return [
            record.case,
            sampler_title(record),
            record.verdict,
            in_sd(record.largest_error),
            resolution,
            f"{record.seconds:.1f} s",
        ]

    headings = ["Case", "Sampler", "Verdict", "Largest error", "Resolution", "Time"]
    return TextTable(headings, [row(records[at]) for at in worst_first(records)], 3)


def estimates(record: Record, statistics: Sequence[str] = (), labels: Sequence[str] = ()) -> TextTable:
    rows = [
        [
            f"{label}, {name}",
            to_unit(estimate.exact, parameter.unit / 10),
            to_unit(estimate.sampled, parameter.unit / 10),
            shown(estimate.mcse, ".2g"),
            shown(estimate.error, "+.3f"),
        ]
        for label, parameter in record.parameters.items()
        for name, estimate in parameter.estimates.items()
        if (not statistics or name in statistics) and (not labels or label in labels)
    ]
    return TextTable(["Statistic", "Exact", "Sampled", "MCSE", "Error in sd"], rows)


def intervals(record: Record, plot_data: PlotData) -> TextTable:
    rows = []
    for panel in plot_data.panels:
        if (parameter := record.parameters.get(panel.label)) and panel.sampled_densest:
            low, high = parameter.estimates["2.5%"], parameter.estimates["97.5%"]
            unit = parameter.unit
            rows += [
                [
                    f"{panel.label}, equal-tailed",
                    span((low.exact, high.exact), unit),
                    span((low.sampled, high.sampled), unit),
                ],
                [
                    f"{panel.label}, highest-density",
                    spans(panel.densest, unit),
                    span(panel.sampled_densest, unit),
                ],
            ]
    return TextTable(["95% interval", "Exact", "Sampled"], rows)


def arviz_summary(record: Record) -> TextTable:
    rows = [
        [
            label,
            *(to_unit(p.estimates[name].sampled, p.unit) for name in ("mean", "sd")),
            shown(p.ess_bulk, ",.0f"),
            shown(p.ess_tail, ",.0f"),
            shown(p.r_hat, ".3f"),
        ]
        for label, p in record.parameters.items()
    ]
    return TextTable(["Parameter", "Mean", "SD", "Bulk ESS", "Tail ESS", "R-hat"], rows)


def against_diagnostics(titles: Sequence[str], records: Sequence[Record], subject: str) -> TextTable:
    """What R-hat and ESS said, beside the verdict."""
    rows: list[list[str | Verdict]] = [
        [
            title,
            record.verdict,
            "warn" if record.diagnostics_warn else "look fine",
            shown(record.largest_r_hat, ".3f"),
            shown(record.smallest_ess, ",.0f"),
        ]
        for title, record in zip(titles, records, strict=True)
    ]
    return TextTable([subject, "truepost", "R-hat and ESS", "R-hat", "ESS"], rows, 3)


def traps(run: Run) -> TextTable:
    return against_diagnostics([f"{own.case}, {sampler_title(own)}" for own in run.results], run.results, "Trap")


def ranks(found: Calibration) -> TextTable:
    rows: list[list[str | Verdict]] = [
        [label, check.verdict, check.finding, f"{check.p_value:.2g}"] for label, check in found.ranks.items()
    ]
    return TextTable(["Ranks of", "Verdict", "Finding", "Adjusted p"], rows, 3)


def unpassed_fits(found: Calibration) -> TextTable:
    return TextTable(
        ["Data set", "Verdict", "Why"], [[str(number), *why] for number, why in found.not_passed.items()], 3
    )


def hyperparameters(plot_data: PlotData) -> TextTable:
    rows = [
        [name, shown(before, ".6g"), f"{after:.6g}"]
        for name, (before, after) in plot_data.problem.hyperparameters.items()
    ]
    return TextTable(["Hyperparameter", "Prior", "Posterior"], rows)


def shortcuts(plot_data: PlotData, record: Record | None) -> TextTable:
    rows = []
    for shortcut in plot_data.shortcuts:
        bounds = (f"{name} from {low:.6g} to {high:.6g}" for name, (low, high) in shortcut.bounds.items())
        rows.append([", ".join([shortcut.title, *bounds]), in_sd(shortcut.error)])
    compared = {label for shortcut in plot_data.shortcuts for label in shortcut.curves}
    if record and (own := [record.parameters[label] for label in compared if label in record.parameters]):
        error = max(abs(parameter.estimates[name].error or 0) for parameter in own for name in ("5%", "95%"))
        rows.append([f"The draws of {record.sampler}", in_sd(error)])
    return TextTable(["Method", "Largest error of a 5% or 95% quantile"], rows)


def span(pair: tuple[float | None, float | None], unit: float) -> str:
    return f"{to_unit(pair[0], unit)} to {to_unit(pair[1], unit)}"


def spans(pairs: Sequence[Interval], unit: float) -> str:
    return " and ".join(span(pair, unit) for pair in pairs)
