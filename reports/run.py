"""A finished run, as `results.json` holds it."""

import platform
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from importlib import metadata
from typing import Any

import msgspec

from truepost.comparisons.records import AUDIT, Calibration, Record, Verdict, worst
from truepost.comparisons.summaries.plot_data import Answer

FORMAT, FORMAT_VERSION = "truepost-run", 1
_LIBRARIES = "truepost pymc pytensor nutpie numba arviz arviz-stats numpy scipy xarray numpyro jax"


@dataclass(frozen=True)
class Trap:
    """A case on which a standard sampler is known to go wrong, and whether it did."""

    case: str
    sampler: str
    expectation: str
    as_described: bool


@dataclass(frozen=True, kw_only=True)
class Run:
    format: str = FORMAT
    format_version: int = FORMAT_VERSION
    verdict: Verdict | None = None
    """None for a run of exact answers alone."""
    results: list[Record] = field(default_factory=list)
    answers: list[Answer] = field(default_factory=list)
    calibration: Calibration | None = None
    traps: list[Trap] = field(default_factory=list)
    not_installed: list[str] = field(default_factory=list)
    not_covered: str = ""
    """What a suite leaves untested."""
    seed: int | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    command: str = ""
    created: str = field(default_factory=lambda: datetime.now(UTC).isoformat(timespec="seconds"))
    versions: dict[str, str] = field(default_factory=lambda: library_versions())
    folder: str = ""
    files: list[str] = field(default_factory=list)
    """For each result or answer, the name in `folder` of its .json and, if it has draws, its .nc file."""

    @property
    def is_audit(self) -> bool:
        return any(record.sampler == AUDIT for record in self.results)

    @property
    def trap_verdicts(self) -> list[Verdict]:
        return [as_expected(record, trap.as_described) for record, trap in zip(self.results, self.traps, strict=False)]

    @property
    def exit_code(self) -> int:
        if self.traps:
            return worst(self.trap_verdicts).exit_code
        return self.verdict.exit_code if self.verdict else 0


def as_expected(record: Record, expected: bool) -> Verdict:
    """The verdict on a trap or a planted fault. One that could not be run has not been missed."""
    return Verdict.ERROR if record.verdict is Verdict.ERROR else Verdict.PASS if expected else Verdict.FAIL


def library_versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for name in _LIBRARIES.split():
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions


def to_json(value: Any) -> bytes:
    """Records as indented JSON, with null for a number that is not finite."""
    return msgspec.json.format(msgspec.json.encode(value, enc_hook=lambda number: number.item()), indent=1)
