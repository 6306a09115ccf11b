"""Study files: many cases, with their samplers and settings, in one TOML file."""

import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from truepost.cases.errors import InputError, unknown
from truepost.cases.settings import Settings

MAX_STUDY = 2**22
MAX_CASES = 1000


@dataclass(frozen=True, kw_only=True)
class Choices(Settings):
    """What the study sets for all cases, and a case may set for itself."""

    samplers: str | list[str] | None = None


@dataclass(frozen=True, kw_only=True)
class CaseEntry(Choices):
    name: str | None = None
    about: str = ""
    builtin: str | None = None
    model: str | None = None
    data: str | None = None
    column: str | list[str] | None = None
    where: str | None = None
    decimal: str | None = None
    summary: str | dict[str, Any] | None = None
    family: str = "normal"
    prior: str | list[str] | None = None
    form: str | None = None


@dataclass(frozen=True, kw_only=True)
class Study(Choices):
    seed: int | None = None
    plugins: str | list[str] | None = None
    case: list[CaseEntry] = field(default_factory=list)


def read_study(path: Path) -> Study:
    from truepost.cases.io.files import decoded, read_bytes

    if path.is_file() and path.stat().st_size > MAX_STUDY:
        raise InputError(f"{path} is larger than the limit of {MAX_STUDY // 2**20} MiB for a study.")
    try:
        document = tomllib.loads(decoded(read_bytes(path), path.name))
        _refuse_unknown_keys(document, Study, path.name)
        entries = document.get("case")
        for number, entry in enumerate(entries if isinstance(entries, list) else [], 1):
            _refuse_unknown_keys(entry, CaseEntry, f"{path.name}, case {number}")
        study = msgspec.convert(document, Study)
    except (tomllib.TOMLDecodeError, msgspec.ValidationError, RecursionError) as problem:
        raise InputError(f"Can't read the study {path.name}: {problem}.") from None
    if not 1 <= len(study.case) <= MAX_CASES:
        raise InputError(f"{path.name} must have from 1 to {MAX_CASES:,} tables headed [[case]].")
    return study


def as_list(value: str | list[str] | None) -> list[str]:
    return [value] if isinstance(value, str) else value or []


def _refuse_unknown_keys(table: Any, form: type[Choices], place: str) -> None:
    for key in table if isinstance(table, dict) else ():
        if key not in form.__dataclass_fields__:
            raise InputError(f"{place}: {unknown('key', key, form.__dataclass_fields__)}")
