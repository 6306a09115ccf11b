"""Samples one cell and gives its result. `work` is what a worker process runs."""

import sys
from typing import TYPE_CHECKING, Any

from truepost.cases.case import Case
from truepost.comparisons.portrait import Portrait
from truepost.comparisons.settings import Cell
from truepost.reports.tables import left_out
from truepost.results import Result
from truepost.saving import Outcome, outcome_of

if TYPE_CHECKING:
    from truepost.analytic.posterior import Posterior
    from truepost.comparisons.verdict import Judgement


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
        judgement = judgement.noted(f"{left_out(case.left_out)}.")
    return Result(judgement.record, portrait, draws, cell and {cell.sampler.name: cell.resolved_settings})


def sample_cell(cell: Cell) -> Result:
    from truepost.analytic.solve import exact_posterior
    from truepost.comparisons.cell import run_cell

    posterior = exact_posterior(cell.case)
    return result_of(cell.case, posterior, run_cell(cell, posterior), cell)


def work(cell: Cell, all_figures: bool) -> Outcome:
    for plugin in cell.plugins:
        plugin()
    result = sample_cell(cell)
    # ArviZ leaves a lazy stand-in for JAX here. Matplotlib's look for JAX arrays would load it, in 0.3 s.
    jax = sys.modules.pop("jax", None)
    try:
        return outcome_of(result, cell.cells_in_run, all_figures)
    finally:
        if jax is not None:
            sys.modules["jax"] = jax
