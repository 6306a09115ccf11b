"""A calibration, or one data set of it, as a run."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from truepost.analytic.solve import exact_posterior
from truepost.cells import result_of, sample_cell
from truepost.comparisons import calibration
from truepost.comparisons.settings import Cell
from truepost.results import Results
from truepost.runs import describe_run
from truepost.saving import save_results


def calibrate_cell(
    cell: Cell,
    datasets: int,
    out: Path | None,
    *,
    only: int | None = None,
    command: str = "",
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> Results:
    """`only` repeats the data set of that number, with the same data, seed and settings."""
    cell = calibration.with_defaults(cell, datasets)
    run = describe_run([cell], command)
    if only is not None:
        result = sample_cell(calibration.simulated(cell, calibration.prior_of(cell), only)[0])
        run = replace(run, verdict=result.record.verdict, results=[result.record])
    else:
        found, (worst, judgement) = calibration.calibrate(cell, datasets, progress)
        result = result_of(worst.case, exact_posterior(worst.case), judgement, worst)
        run = replace(run, verdict=found.verdict, results=[result.record], calibration=found)
    return Results(run if out is None else save_results(run, [result], out), [result])
