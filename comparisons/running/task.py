"""One unit of work: a case under a sampler."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from truepost.cases.case import Case
from truepost.cases.digests import deep_digest, digest
from truepost.cases.errors import InputError
from truepost.cases.settings import Settings
from truepost.comparisons.records import Record, Verdict
from truepost.models.samplers.registry import USUAL, Sampler


@dataclass(frozen=True)
class Task:
    """One case under one sampler."""

    case: Case
    sampler: Sampler
    settings: Settings
    run_seed: int
    tasks_in_run: int = 1
    cores: int = 1
    own_model: Any = None
    names: Mapping[str, str] | None = None
    plugins: tuple[Callable[[], Any], ...] = ()
    """To run first in a worker's process, since they may change the libraries there."""

    def __post_init__(self) -> None:
        checked_seed(self.run_seed)
        if self.settings.tune is not None and self.settings.tune < self.sampler.min_tune:
            raise InputError(
                f"{self.sampler.name} can't run without tuning: tune must be at least {self.sampler.min_tune}."
            )

    @property
    def defaults(self) -> Settings:
        """The sampler's or, for a case that is slow to sample, none finer than most samplers'."""
        usual = self.sampler.defaults
        if not self.case.data.slow_to_sample or (usual.resolution or 1) >= (USUAL.resolution or 1):
            return usual
        return replace(usual, draws=USUAL.draws, resolution=USUAL.resolution)

    @property
    def resolved(self) -> Settings:
        """The settings, with the sampler's defaults filled in."""
        resolved = self.settings.over(self.defaults)
        return replace(resolved, resolution=self.settings.resolution) if self.settings.draws else resolved

    @property
    def resolved_settings(self) -> dict[str, Any]:
        return asdict(self.resolved)

    @property
    def seed(self) -> int:
        """From the run's seed and the task's own name, so that order and workers change nothing."""
        return int(digest(int(self.run_seed), self.case.name, self.sampler.name)[:12], 16)

    @property
    def key(self) -> str:
        """Equal for tasks whose results can stand in for each other."""
        case, settings = self.case, replace(self.resolved, time_limit=1)
        problem: tuple[Any, ...] = case.family, case.data, case.prior, case.form, case.left_out
        # A model's file may stay the same while the data that it reads change.
        problem += () if case.data.written_twice else (fingerprint(case),)
        return deep_digest((self.seed, problem, self.sampler, settings, self.own_model, self.names, self.plugins))


def checked_seed(seed: int) -> int:
    if not (isinstance(seed, int | np.integer) and 0 <= seed < 2**63):
        raise InputError(f"The seed must be a whole number of 0 or more, not {seed!r}.")
    return seed


def as_reason(cause: str) -> str:
    return " ".join(cause.split())[:400].rstrip(".") + "."


def error_record(task: Task, cause: str) -> Record:
    return Record(
        case=task.case.name,
        sampler=task.sampler.name,
        verdict=Verdict.ERROR,
        reasons=[as_reason(cause)],
        seed=task.run_seed,
        fingerprint=fingerprint(task.case),
    )


def fingerprint(case: Case) -> str:
    """Of the data and the prior."""
    return digest(case.data, str(case.prior))
