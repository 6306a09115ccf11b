"""What a user may set about sampling, and one unit of work."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from truepost.cases.case import Case
from truepost.cases.errors import InputError, unknown
from truepost.comparisons.records import Record, Verdict
from truepost.comparisons.running.digests import deep_digest, digest
from truepost.models.samplers.registry import Sampler

# The lowest and highest value of each setting.
_RANGES = {
    "draws": (1, 2_000_000),
    "tune": (0, 1_000_000),
    "chains": (1, 256),
    "target_accept": (0.01, 0.9999),
    "resolution": (1e-6, 10.0),
    "time_limit": (0.001, 7 * 86_400.0),
}
MAX_FIRST_BATCH = 10_000_000


@dataclass(frozen=True)
class Settings:
    """None leaves the sampler's default. `draws` without `resolution` takes just that many."""

    draws: int | None = None
    tune: int | None = None
    chains: int | None = None
    target_accept: float | None = None
    resolution: float | None = None
    time_limit: float = 900.0
    """Seconds for one case under one sampler."""

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> "Settings":
        for name in values.keys() - _RANGES.keys():
            raise InputError(unknown("setting", name, _RANGES))
        return cls(**{name: value for name, value in values.items() if value is not None})

    def __post_init__(self) -> None:
        for name, (low, high) in _RANGES.items():
            value, whole = getattr(self, name), isinstance(low, int)
            allowed = (int, np.integer) if whole else (int, float, np.number)
            if value is not None and not (isinstance(value, allowed) and low <= value <= high):
                raise InputError(f"{name} must be a {'whole ' * whole}number from {low:,} to {high:,}, not {value!r}.")
        if (self.draws or 0) * (self.chains or 4) > MAX_FIRST_BATCH:
            raise InputError(
                f"draws × chains may be at most {MAX_FIRST_BATCH:,}. For more, ask for a resolution, "
                "which samples in batches."
            )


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
    def resolved(self) -> Settings:
        """The settings, with the sampler's defaults filled in."""
        sampler, chosen = self.sampler, self.settings
        return Settings(
            chosen.draws or sampler.draws,
            sampler.tune if chosen.tune is None else chosen.tune,
            chosen.chains or sampler.chains,
            chosen.target_accept or sampler.target_accept,
            chosen.resolution or (None if chosen.draws else sampler.resolution),
            chosen.time_limit,
        )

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
        problem = case.data, case.prior, case.form, case.left_out
        return deep_digest((self.seed, problem, self.sampler, settings, self.own_model, self.names, self.plugins))


def checked_seed(seed: int) -> int:
    if not (isinstance(seed, int | np.integer) and 0 <= seed < 2**63):
        raise InputError(f"The seed must be a whole number of 0 or more, not {seed!r}.")
    return seed


def error_record(task: Task, cause: str) -> Record:
    reason = " ".join(cause.split())[:400].rstrip(".") + "."
    return Record(
        case=task.case.name,
        sampler=task.sampler.name,
        verdict=Verdict.ERROR,
        reasons=[reason],
        seed=task.run_seed,
        fingerprint=fingerprint(task.case),
    )


def fingerprint(case: Case) -> str:
    """Of the data and the prior."""
    return digest(case.data, str(case.prior))
