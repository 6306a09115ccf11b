"""One cell, from its sampling to what is saved and shown of it. This is what a worker process runs."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from truepost.cases.case import Case
from truepost.comparisons.portrait import Portrait
from truepost.comparisons.settings import Cell
from truepost.reports import figures
from truepost.reports.page import wants_every_figure
from truepost.reports.store import SavedCell
from truepost.results import Result

if TYPE_CHECKING:
    from truepost.analytic.posterior import Posterior
    from truepost.comparisons.verdict import Judgement


@dataclass(frozen=True)
class Outcome:
    saved: SavedCell
    netcdf: bytes | None
    pictures: list[figures.Picture]


def result_of(case: Case, posterior: "Posterior", judgement: "Judgement", cell: Cell | None = None) -> Result:
    """The portrait and the tree of draws are made only if they are asked for."""

    def portrait() -> Portrait:
        from truepost.comparisons.portray import portray

        if cell is None:
            return portray(case, posterior, judgement)
        from truepost.comparisons.predictions import predict

        return portray(case, posterior, judgement, predict(cell, posterior, judgement))

    def draws() -> Any:
        return judgement.draws and judgement.draws.to_tree(posterior)

    if case.left_out:
        from truepost.reports.tables import left_out

        judgement = judgement.noted(f"{left_out(case.left_out)}.")
    return Result(judgement.record, portrait, draws, cell and {cell.sampler.name: cell.resolved_settings})


def sample_cell(cell: Cell) -> Result:
    from truepost.analytic.solve import exact_posterior
    from truepost.comparisons.cell import run_cell

    posterior = exact_posterior(cell.case)
    return result_of(cell.case, posterior, run_cell(cell, posterior), cell)


def outcome_of(result: Result, results: int, all_figures: bool) -> Outcome:
    draws = result.draws
    netcdf = None if draws is None else bytes(draws.to_netcdf(engine="h5netcdf"))
    saved = SavedCell(result.record, result.portrait, draws is not None)
    return Outcome(saved, netcdf, pictures_of(saved, lambda: draws, results, all_figures))


def pictures_of(saved: SavedCell, draws: Any, results: int, all_figures: bool) -> list[figures.Picture]:
    """`draws` is called only if a figure needs them."""
    if saved.portrait is None:
        return []
    everything = wants_every_figure(saved.record, results, all_figures)
    return figures.render(
        saved.portrait, draws() if everything and saved.has_draws else None, everything=everything
    )


def work(cell: Cell, all_figures: bool) -> Outcome:
    return outcome_of(sample_cell(cell), cell.cells_in_run, all_figures)
