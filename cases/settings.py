"""What a user may set about sampling. Python's keywords, the options and the keys of a study all come from here."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from numbers import Integral, Real
from typing import Any, Self

from truepost.cases.errors import InputError, unknown

MAX_FIRST_BATCH = 10_000_000
DEFAULT_TIME_LIMIT = 900.0


def _setting(low: float, high: float, about: str) -> Any:
    return field(default=None, metadata={"range": (low, high), "help": about})


@dataclass(frozen=True, kw_only=True)
class Settings:
    """None leaves the choice to whoever comes next: a study, the sampler, and then its library."""

    draws: int | None = _setting(1, 2_000_000, "For each chain. Without --resolution, just this many are taken.")
    tune: int | None = _setting(0, 1_000_000, "Tuning steps for each chain; for ADVI, steps of the fit.")
    chains: int | None = _setting(1, 256, "For SMC, independent runs.")
    target_accept: float | None = _setting(0.01, 0.9999, "For the Hamiltonian samplers.")
    resolution: float | None = _setting(
        1e-6, 10.0, "Sample until a shift of this many sd, or this error in spread, would show."
    )
    time_limit: float | None = _setting(
        0.001, 7 * 86_400.0, f"Seconds for one case under one sampler.  [default: {DEFAULT_TIME_LIMIT:g}]"
    )

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> Self:
        for name in values.keys() - (known := [own.name for own in fields(cls)]):
            raise InputError(unknown("setting", name, known))
        return cls(**values)

    def __post_init__(self) -> None:
        for own in fields(Settings):
            (low, high), value = own.metadata["range"], getattr(self, own.name)
            whole = isinstance(low, int)
            if value is not None and not (isinstance(value, Integral if whole else Real) and low <= value <= high):
                kind = "whole number" if whole else "number"
                raise InputError(f"{own.name} must be a {kind} from {low:,} to {high:,}, not {value!r}.")
        if (self.draws or 0) * (self.chains or 4) > MAX_FIRST_BATCH:
            raise InputError(
                f"draws × chains may be at most {MAX_FIRST_BATCH:,}. For more, ask for a resolution, "
                "which samples in batches."
            )

    @property
    def chosen(self) -> dict[str, Any]:
        return {own.name: value for own in fields(Settings) if (value := getattr(self, own.name)) is not None}

    def over(self, defaults: "Settings") -> "Settings":
        return replace(Settings(**defaults.chosen), **self.chosen)
