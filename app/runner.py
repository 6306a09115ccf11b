"""Plans a run, hands its tasks to workers, and saves each as it ends."""

import secrets
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from truepost.cases.errors import InputError
from truepost.cases.progress import LISTENER
from truepost.cases.settings import Settings
from truepost.catalogue import ENTRIES
from truepost.comparisons.records import Record, worst
from truepost.comparisons.running.task import Task, error_record
from truepost.models.samplers.registry import DEFAULT_SAMPLER, SAMPLERS, find_sampler
from truepost.reports import store
from truepost.reports.html import Section, render_page
from truepost.reports.run import Run, Trap
from truepost.results import Result, Results
from truepost.saving import Outcome, outcome_of, saved_section
from truepost.study import Job, with_distinct_names


@dataclass(frozen=True)
class Options:
    """What the user chose for the whole run. `samplers`, `settings` and `seed` override a study's."""

    out: Path = Path("truepost-out")
    samplers: Sequence[str] = ()
    settings: Settings = field(default_factory=Settings)
    seed: int | None = None
    own_model: Any = None
    names: dict[str, str] | None = None
    workers: int | None = None
    executor: Executor | None = None
    resume: bool = False
    all_figures: bool = False
    traps: bool = False
    command: str = ""
    default_sampler: str = DEFAULT_SAMPLER


def new_seed() -> int:
    return secrets.randbelow(10**9)


def plan_tasks(jobs: Sequence[Job], options: Options) -> list[Task]:
    from truepost.comparisons.running.workers import core_count

    seeds = (
        options.seed,
        *(job.seed for job in jobs),
        store.last_seed(options.out) if options.resume else None,
    )
    seed = next((seed for seed in seeds if seed is not None), new_seed())
    # Tasks share workers, so a plugin that changes a library there changes it for all.
    plugins = tuple(dict.fromkeys(plugin for job in jobs for plugin in job.plugins))
    tasks = []
    for job in with_distinct_names(jobs):
        usual = ENTRIES[job.case.name].sampler if options.traps else None
        names = options.samplers or job.samplers or [usual or options.default_sampler]
        installed = [sampler.name for sampler in SAMPLERS.values() if sampler.installed] if "all" in names else []
        for name in dict.fromkeys([*installed, *(name for name in names if name != "all")]):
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
    cores = max(1, core_count() // _workers(options, len(tasks))) if options.executor is None else 1
    return [replace(task, tasks_in_run=len(tasks), cores=cores) for task in tasks]


def run_jobs(
    jobs: Sequence[Job], options: Options, progress: Callable[[int, int], None] = lambda done, total: None
) -> Run:
    from truepost.comparisons.running.workers import Lost, run_isolated

    tasks = plan_tasks(jobs, options)
    _refuse_unsolvable(jobs)
    files = [store.file_name(f"{task.case.name}-{task.sampler.name}", task.key) for task in tasks]
    done: dict[int, tuple[Record, Section]] = {}
    with store.writing_run(options.out, tasks[0].run_seed, files) as writer:
        for at, name in enumerate(files if options.resume else []):
            if (saved := writer.reuse(name)) and saved.record:
                done[at] = saved.record, saved_section(writer.own, name, len(tasks), options.all_figures)
        left = [at for at in range(len(tasks)) if at not in done]
        calls = [(partial(_work, tasks[at], options.all_figures), tasks[at].resolved.time_limit or 0) for at in left]
        progress(len(done), len(tasks))
        with closing(run_isolated(calls, _workers(options, len(tasks)), options.executor)) as finished:
            for index, outcome in finished:
                at = left[index]
                if isinstance(outcome, Lost):
                    record = replace(error_record(tasks[at], outcome.cause), seconds=outcome.seconds)
                    outcome = Outcome(store.SavedTask(record, None), None, Section(None, []))
                writer.save(files[at], outcome.saved, outcome.netcdf)
                assert outcome.saved.record is not None
                done[at] = outcome.saved.record, outcome.section
                progress(len(done), len(tasks))
        records, sections = zip(*(done[at] for at in range(len(tasks))), strict=True)
        asked_for_all = any("all" in (options.samplers or job.samplers) for job in jobs)
        run = replace(
            describe_run(tasks, options),
            verdict=worst(record.verdict for record in records),
            results=list(records),
            traps=[_trap(record) for record in records] if options.traps else [],
            not_installed=[name for name, sampler in SAMPLERS.items() if asked_for_all and not sampler.installed],
        )
        return writer.finish(run, render_page(run, sections))


def sample_task(task: Task) -> Result:
    from truepost.comparisons.running.sampling import run_task, with_predictions

    return Result.of(task.case, with_predictions(task, run_task(task)), task)


def _work(task: Task, all_figures: bool) -> Outcome:
    """What a worker process runs."""
    # The parent shows the progress.
    LISTENER.set(lambda *state: None)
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


def calibrate_task(
    task: Task,
    datasets: int,
    options: Options,
    only: int | None = None,
    progress: Callable[[int, int], None] = lambda done, total: None,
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


def _workers(options: Options, tasks: int) -> int:
    from truepost.comparisons.running.workers import core_count

    if options.workers is not None and options.workers < 1:
        raise InputError(f"The number of workers must be at least 1, not {options.workers}.")
    return min(options.workers or core_count(), tasks)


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
