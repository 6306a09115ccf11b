"""Samples one task and gives its result. `work` is what a worker process runs."""

import sys
from typing import TYPE_CHECKING, Any

from truepost.cases.case import Case
from truepost.comparisons.running.task import Task
from truepost.comparisons.summaries.plot_data import PlotData
from truepost.reports.tables import left_out
from truepost.results import Result
from truepost.saving import Outcome, outcome_of

if TYPE_CHECKING:
    from truepost.analytic.posterior import Posterior
    from truepost.comparisons.verdict import Judgement


def result_of(case: Case, posterior: "Posterior", judgement: "Judgement", task: Task | None = None) -> Result:
    """The plot_data and the tree of draws are made only if they are asked for."""

    def plot_data() -> PlotData:
        from truepost.comparisons.summaries.curves import build_plot_data

        if task is None:
            return build_plot_data(case, posterior, judgement)
        from truepost.comparisons.summaries.predictions import predict

        return build_plot_data(case, posterior, judgement, predict(task, posterior, judgement))

    def draws() -> Any:
        return judgement.draws and judgement.draws.to_tree(posterior)

    if case.left_out:
        judgement = judgement.noted(f"{left_out(case.left_out)}.")
    return Result(judgement.record, plot_data, draws, task and {task.sampler.name: task.resolved_settings})


def sample_task(task: Task) -> Result:
    from truepost.analytic.families.normal.routes import exact_posterior
    from truepost.comparisons.running.sampling import run_task

    posterior = exact_posterior(task.case)
    return result_of(task.case, posterior, run_task(task, posterior), task)


def work(task: Task, all_figures: bool) -> Outcome:
    for plugin in task.plugins:
        plugin()
    result = sample_task(task)
    # ArviZ leaves a lazy stand-in for JAX here. Matplotlib's look for JAX arrays would load it, in 0.3 s.
    jax = sys.modules.pop("jax", None)
    try:
        return outcome_of(result, task.tasks_in_run, all_figures)
    finally:
        if jax is not None:
            sys.modules["jax"] = jax
