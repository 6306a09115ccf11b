"""Plans a run's tasks, and describes it when they are done."""

import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from truepost.cases.errors import InputError, listed
from truepost.cases.settings import Settings
from truepost.catalogue import ENTRIES
from truepost.comparisons.records import Record
from truepost.comparisons.running.task import Task, error_record
from truepost.models.samplers.registry import DEFAULT_SAMPLER, SAMPLERS, find_sampler
from truepost.reports import store
from truepost.reports.run import Run, Trap
from truepost.results import Result, Results
from truepost.saving import Outcome, outcome_of
from truepost.study import Job, with_distinct_names
from truepost.working import Place, Progress, Work, run_and_save


@dataclass(frozen=True, kw_only=True)
class Options(Place):
    """What the user chose for the whole run. `samplers`, `settings` and `seed` override a study's."""

    samplers: Sequence[str] = ()
    settings: Settings = field(default_factory=Settings)
    seed: int | None = None
    own_model: Any = None
    names: dict[str, str] | None = None
    suite: str | None = None
    command: str = ""
    default_sampler: str = DEFAULT_SAMPLER

    @property
    def traps(self) -> bool:
        return self.suite == "traps"


def plan_tasks(jobs: Sequence[Job], options: Options) -> list[Task]:
    from truepost.comparisons.running.workers import core_count

    seed = options.seed_of(options.seed, *(job.seed for job in jobs))
    # Tasks share workers, so a plugin that changes a library there changes it for all.
    plugins = tuple(dict.fromkeys(plugin for job in jobs for plugin in job.plugins))
    tasks = []
    for job in with_distinct_names(jobs):
        usual = ENTRIES[job.case.name].sampler if options.traps else None
        names = options.samplers or job.samplers or [usual or options.default_sampler]
        installed = [sampler.name for sampler in SAMPLERS.values() if sampler.installed] if "all" in names else []
        for name in dict.fromkeys([*installed, *(name for name in names if name != "all")]):
            if options.suite and ENTRIES[job.case.name].integers and not find_sampler(name).integers:
                continue
            settings = options.settings.over(job.settings)
            tasks.append(
                Task(
                    job.case,
                    find_sampler(name),
                    settings,
                    job.seed if options.seed is None and job.seed is not None else seed,
                    own_model=options.own_model,
                    names=options.names,
                    plugins=plugins,
                )
            )
    if not tasks:
        raise InputError("There is no case to run.")
    cores = max(1, core_count() // options.workers_for(len(tasks))) if options.executor is None else 1
    return [replace(task, tasks_in_run=len(tasks), cores=cores) for task in tasks]


def run_jobs(jobs: Sequence[Job], options: Options, progress: Progress = lambda done, total: None) -> Run:
    tasks = plan_tasks(jobs, options)
    _refuse_unsolvable(jobs)
    work = [
        Work(
            store.file_name(f"{task.case.name}-{task.sampler.name}", task.key),
            partial(_work, task, options.all_figures),
            task.resolved.time_limit or 0,
            partial(error_record, task),
            task.plugins,
        )
        for task in tasks
    ]

    def described(records: Sequence[Record]) -> Run:
        asked_for_all = any("all" in (options.samplers or job.samplers) for job in jobs)
        return replace(
            describe_run(tasks, options),
            traps=[_trap(record) for record in records] if options.traps else [],
            not_installed=[name for name, sampler in SAMPLERS.items() if asked_for_all and not sampler.installed],
            not_covered=_beyond_the_suite(jobs, tasks) if options.suite and not options.traps else "",
        )

    return run_and_save(work, tasks[0].run_seed, options, described, progress)


def _beyond_the_suite(jobs: Sequence[Job], tasks: Sequence[Task]) -> str:
    runs = Counter(task.case.name for task in tasks)
    skipped = [job.case.name for job in jobs if runs[job.case.name] < max(runs.values())]
    return (
        "Not covered: most of PyMC's distributions, transforms and step methods, and all CDFs and forward draws. "
        "`truepost audit` checks those."
    ) + f" Only samplers that take integers ran {listed(skipped)}." * bool(skipped)


def sample_task(task: Task) -> Result:
    from truepost.comparisons.running.sampling import run_task, with_predictions

    return Result.of(task.case, with_predictions(task, run_task(task)), task)


def _work(task: Task, all_figures: bool) -> Outcome:
    """What a worker process runs."""
    result = sample_task(task)
    # ArviZ leaves a lazy stand-in for JAX here. Matplotlib's look for JAX arrays would load it, in 0.3 s.
    jax = sys.modules.pop("jax", None)
    try:
        return outcome_of(result, task.tasks_in_run, all_figures)
    finally:
        if jax is not None:
            sys.modules["jax"] = jax


def calibrate_task(
    task: Task,
    datasets: int,
    options: Options,
    only: int | None = None,
    progress: Progress = lambda done, total: None,
) -> Results:
    """`only` repeats the data set of that number, with the same data, seed and settings."""
    from truepost.comparisons.checks import sbc
    from truepost.comparisons.running.sampling import with_predictions

    task = sbc.with_defaults(task, datasets)
    if only is not None:
        found, result = None, sample_task(sbc.simulated(task, sbc.prior_of(task), only)[0])
    else:
        found, (own, judgement) = sbc.calibrate(task, datasets, progress)
        result = Result.of(own.case, with_predictions(own, judgement), own)
    run = replace(describe_run([task], options), verdict=(found or result).verdict, results=[result.record])
    return Results(replace(run, calibration=found), [result])


def describe_run(tasks: Sequence[Task], options: Options) -> Run:
    """A run's seed and settings, and the command that repeats it."""
    seed, settings = tasks[0].run_seed, dict[str, Any]()
    for task in tasks:
        if settings.setdefault(task.sampler.name, task.resolved_settings) != task.resolved_settings:
            settings[f"{task.sampler.name} on {task.case.name}"] = task.resolved_settings
    # Where studies have seeds of their own, --seed would override them.
    if (command := options.command) and options.seed is None and all(task.run_seed == seed for task in tasks):
        command += f" --seed {seed}"
    return Run(seed=seed, settings=settings, command=command)


def _refuse_unsolvable(jobs: Sequence[Job]) -> None:
    """Bad input ends a run before it starts. The built-in cases are known to be solvable.

    A user's own model may take long to solve, so its worker does that, once.
    """
    for job in jobs:
        if not job.built_in and job.case.data.written_twice:
            try:
                job.case.exact()
            except InputError as refusal:
                raise type(refusal)(f"{job.case.name}: {refusal}" if len(jobs) > 1 else str(refusal)) from None


def _trap(record: Record) -> Trap:
    entry = ENTRIES[record.case]
    return Trap(record.case, record.sampler, f"{entry.tests}.", record.verdict in entry.verdicts)
