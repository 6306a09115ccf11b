"""Study files: many cases, with their samplers and settings, in one TOML file."""

import tomllib
from pathlib import Path
from typing import Any

import msgspec

from truepost.cases.errors import InputError, unknown

MAX_STUDY = 2**22
MAX_CASES = 1000


class Choices(msgspec.Struct, kw_only=True):
    """What the study sets for all cases, and a case may set for itself."""

    samplers: str | list[str] | None = None
    draws: int | None = None
    tune: int | None = None
    chains: int | None = None
    target_accept: float | None = None
    resolution: float | None = None
    time_limit: float | None = None


class CaseEntry(Choices, kw_only=True):
    name: str | None = None
    about: str = ""
    builtin: str | None = None
    data: str | None = None
    column: str | list[str] = []
    where: str | None = None
    decimal: str | None = None
    summary: str | dict[str, Any] | None = None
    family: str = "normal"
    prior: str | list[str] | None = None
    form: str | None = None


class Study(Choices, kw_only=True):
    seed: int | None = None
    plugins: str | list[str] = []
    case: list[CaseEntry] = []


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


def _refuse_unknown_keys(table: Any, form: type[msgspec.Struct], place: str) -> None:
    for key in table if isinstance(table, dict) else ():
        if key not in form.__struct_fields__:
            raise InputError(f"{place}: {unknown('key', key, form.__struct_fields__)}")
