"""Turns results into a run's files and pictures, and a saved run into pictures again."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Protocol

from truepost.cases.digests import digest
from truepost.comparisons.records import Record
from truepost.comparisons.summaries.plot_data import PlotData
from truepost.reports import store
from truepost.reports.figures import catalogue as figures
from truepost.reports.files import write_extra
from truepost.reports.html import Section, render_page, wants_every_figure
from truepost.reports.run import Run


class Finished(Protocol):
    record: Record

    @property
    def plot_data(self) -> PlotData | None: ...
    @property
    def draws(self) -> Any: ...


@dataclass(frozen=True)
class Outcome:
    """All that is saved and shown of one task, in a form that can pass between machines."""

    saved: store.SavedTask
    netcdf: bytes | None
    section: Section

    @classmethod
    def of_record(cls, record: Record) -> "Outcome":
        """With no draws and no figures."""
        return cls(store.SavedTask(record, None), None, Section(None, []))


def outcome_of(result: Finished, results: int, all_figures: bool = False) -> Outcome:
    """`results` is how many the run has, which decides how many figures each gets."""
    draws = result.draws
    netcdf = None if draws is None else bytes(draws.to_netcdf(engine="h5netcdf"))
    saved = store.SavedTask(result.record, result.plot_data, draws is not None)
    return Outcome(saved, netcdf, _section(saved, lambda: draws, results, all_figures))


def save_results(run: Run, results: Sequence[Finished], out: Path) -> Run:
    titles = [result.record.case for result in results]
    return _save(run, titles, (outcome_of(result, len(results)) for result in results), out)


def save_answers(run: Run, plot_data_list: Sequence[PlotData], out: Path) -> Run:
    saved = [store.SavedTask(None, plot_data) for plot_data in plot_data_list]
    outcomes = (Outcome(task, None, _section(task, lambda: None, len(saved), False)) for task in saved)
    return _save(run, [plot_data.problem.name for plot_data in plot_data_list], outcomes, out)


def saved_section(subfolder: Path, name: str, results: int, all_figures: bool) -> Section:
    draws = partial(store.read_saved_draws, subfolder, name)
    return _section(store.read_task(subfolder, name), draws, results, all_figures)


def rebuild_report(folder: Path, all_figures: bool) -> Run:
    run, subfolder = store.read_run(folder)
    sections = [saved_section(subfolder, name, len(run.files), all_figures) for name in run.files]
    write_extra(subfolder.parent / store.REPORT, render_page(run, sections).encode(), store.REPORT_MARK)
    return run


def export_figures(folder: Path, destination: Path, ending: str) -> None:
    """Every figure of a saved run, each as a file."""
    from truepost.reports.figures import cost

    run, subfolder = store.read_run(folder)
    for name in run.files:
        plot_data, draws = store.read_task(subfolder, name).plot_data, store.read_saved_draws(subfolder, name)
        for kind in figures.FIGURES:
            if plot_data and (figure := figures.draw(kind, plot_data, draws)):
                figures.save(figure, destination / f"{name}-{kind}.{ending}")
    for unit, figure in cost.figures(run.results).items():
        figures.save(figure, destination / f"error-against-{unit}.{ending}")


def _section(saved: store.SavedTask, draws: Callable[[], Any], results: int, all_figures: bool) -> Section:
    if saved.plot_data is None:
        return Section(None, [])
    everything = wants_every_figure(saved.record, results, all_figures)
    return Section(
        saved.plot_data, figures.render(saved.plot_data, draws() if everything else None, everything=everything)
    )


def _save(run: Run, titles: Sequence[str], outcomes: Iterable[Outcome], out: Path) -> Run:
    files, sections = [store.file_name(title, digest(at)) for at, title in enumerate(titles)], []
    with store.writing_run(out, run.seed, files) as writer:
        for name, outcome in zip(files, outcomes, strict=True):
            writer.save(name, outcome.saved, outcome.netcdf)
            sections.append(outcome.section)
        return writer.finish(run, render_page(run, sections))
