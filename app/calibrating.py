"""A calibration, or one data set of it, as a run."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from truepost.analytic.families.normal.routes import exact_posterior
from truepost.cells import result_of, sample_task
from truepost.comparisons.checks import sbc
from truepost.comparisons.running.task import Task
from truepost.results import Results
from truepost.runs import describe_run
from truepost.saving import save_results


def calibrate_task(
    task: Task,
    datasets: int,
    out: Path | None,
    *,
    only: int | None = None,
    command: str = "",
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> Results:
    """`only` repeats the data set of that number, with the same data, seed and settings."""
    task = sbc.with_defaults(task, datasets)
    run = describe_run([task], command)
    if only is not None:
        result = sample_task(sbc.simulated(task, sbc.prior_of(task), only)[0])
        run = replace(run, verdict=result.record.verdict, results=[result.record])
    else:
        found, (worst, judgement) = sbc.calibrate(task, datasets, progress)
        result = result_of(worst.case, exact_posterior(worst.case), judgement, worst)
        run = replace(run, verdict=found.verdict, results=[result.record], calibration=found)
    return Results(run if out is None else save_results(run, [result], out), [result])
