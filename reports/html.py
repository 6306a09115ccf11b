"""A run as one self-contained HTML page."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined

from truepost.comparisons.records import CHECKS, Record, Verdict
from truepost.comparisons.summaries.plot_data import PlotData
from truepost.reports import answer_tables, audit_tables, cost_tables, tables
from truepost.reports.figures import catalogue as figures
from truepost.reports.figures.catalogue import Picture
from truepost.reports.run import Run

# In a run of at most this many results, those that passed get every figure too.
SMALL_RUN = 4


@dataclass(frozen=True)
class Section:
    """What the page shows for one result or answer."""

    plot_data: PlotData | None
    pictures: list[Picture]


def wants_every_figure(record: Record | None, results: int, all_figures: bool) -> bool:
    return all_figures or results <= SMALL_RUN or (record is not None and record.verdict is not Verdict.PASS)


def render_page(run: Run, sections: Sequence[Section]) -> str:
    """`sections` follow the run's results, or its answers."""
    pictures = {"lead": _lead_picture(run, sections), "costs": list(_cost_pictures(run))}
    return _environment().get_template("page.html").render(run=run, sections=sections, **pictures)


def render_fragment(record: Record) -> str:
    """A result for a notebook."""
    return _environment().get_template("fragment.html").render(record=record)


def render_overview(run: Run) -> str:
    """A run for a notebook."""
    return _environment().get_template("fragment.html").render(record=None, run=run)


def _cost_pictures(run: Run) -> Iterator[Picture]:
    if run.traps or not cost_tables.compared(run.results):
        return
    from truepost.reports.figures import cost

    for unit, figure in cost.figures(run.results).items():
        cases = [axes.get_title() for axes in figure.axes]
        yield figures.picture(unit, f"Error against {unit}", cost.CAPTION, figure, cases, "this run")


def _lead_picture(run: Run, sections: Sequence[Section]) -> Picture | None:
    if not (run.calibration and run.calibration.ranks) and len(run.answers) < 2:
        return None
    from truepost.reports.figures import canvas
    from truepost.reports.figures import exact as exact_plots

    with canvas.styled():
        if run.calibration:
            figure, labels = exact_plots.calibration(run.calibration)
            caption = (
                "Good: the line stays in the band. Bad: an arch means shifted draws and a wave a wrong spread; "
                "the table's tests of those two can fail a line that stays inside."
            )
            return figures.picture(
                "calibration", "Ranks of the true values", caption, figure, labels, run.calibration.case
            )
        figure = exact_plots.priors([section.plot_data for section in sections if section.plot_data])
    caption = "Curves that agree mean that the data decide. Curves that differ mean that the prior matters."
    return figures.picture(
        "priors", "The posteriors", caption, figure, [axes.get_xlabel() for axes in figure.axes], "every case"
    )


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("truepost.reports"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {
        "tables": tables,
        "answer_tables": answer_tables,
        "audit_tables": audit_tables,
        "cost_tables": cost_tables,
        "checks": CHECKS,
    }
    environment.tests["verdict"] = lambda value: isinstance(value, Verdict)
    return environment
