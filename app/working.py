"""Hands pieces of work to worker processes, and saves each as it ends."""

import secrets
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from truepost.cases.errors import InputError
from truepost.cases.progress import LISTENER
from truepost.comparisons.records import Record, worst
from truepost.reports import store
from truepost.reports.html import Section, render_page
from truepost.reports.run import Run
from truepost.saving import Outcome, saved_section

type Progress = Callable[[int, int], None]


@dataclass(frozen=True)
class Work:
    file: str
    """Equal for work whose results can stand in for each other."""
    call: Callable[[], Outcome]
    seconds: float
    lost: Callable[[str], Record]
    """The record of a crash or a hang, from its cause."""
    plugins: Sequence[Callable[[], Any]] = ()


@dataclass(frozen=True, kw_only=True)
class Place:
    """Where a run's work is done and saved."""

    out: Path = Path("truepost-out")
    workers: int | None = None
    executor: Executor | None = None
    resume: bool = False
    all_figures: bool = False

    def seed_of(self, *chosen: int | None) -> int:
        """The first that is given, or else that of the run being resumed, or a new one."""
        seeds = (*chosen, store.last_seed(self.out) if self.resume else None)
        return next((seed for seed in seeds if seed is not None), new_seed())

    def workers_for(self, pieces: int) -> int:
        from truepost.comparisons.running.workers import core_count

        if self.workers is not None and self.workers < 1:
            raise InputError(f"The number of workers must be at least 1, not {self.workers}.")
        return min(self.workers or core_count(), pieces)


def new_seed() -> int:
    return secrets.randbelow(10**9)


def run_and_save(
    work: Sequence[Work], seed: int, place: Place, describe: Callable[[Sequence[Record]], Run], progress: Progress
) -> Run:
    from truepost.comparisons.running.workers import Lost, run_isolated

    done, workers = dict[int, tuple[Record, Section]](), place.workers_for(len(work))
    with store.writing_run(place.out, seed, [own.file for own in work]) as writer:
        for at, own in enumerate(work if place.resume else []):
            if (saved := writer.reuse(own.file)) and saved.record:
                done[at] = saved.record, saved_section(writer.own, own.file, len(work), place.all_figures)
        left = [at for at in range(len(work)) if at not in done]
        calls = [(partial(_in_worker, work[at].plugins, work[at].call), work[at].seconds) for at in left]
        progress(len(done), len(work))
        with closing(run_isolated(calls, workers, place.executor)) as finished:
            for index, outcome in finished:
                at = left[index]
                if isinstance(outcome, Lost):
                    outcome = Outcome.of_record(replace(work[at].lost(outcome.cause), seconds=outcome.seconds))
                writer.save(work[at].file, outcome.saved, outcome.netcdf)
                assert outcome.saved.record is not None
                done[at] = outcome.saved.record, outcome.section
                progress(len(done), len(work))
        records, sections = zip(*(done[at] for at in range(len(work))), strict=True)
        run = replace(describe(records), verdict=worst(record.verdict for record in records), results=list(records))
        return writer.finish(run, render_page(run, sections))


def _in_worker(plugins: Sequence[Callable[[], Any]], call: Callable[[], Outcome]) -> Outcome:
    # The parent shows the progress.
    LISTENER.set(lambda *state: None)
    for plugin in plugins:
        plugin()
    return call()
