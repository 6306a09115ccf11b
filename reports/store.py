"""A run's folder on disk.

report.html, results.json       replaced only once the new run is whole
draws-ID/                       one for each run; the earlier ones go when a later one ends
    plan.json                   lists the only files that truepost may delete there
    NAME.json, NAME.nc          one task's record and figures' data, and its draws
"""

import hashlib
import re
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec
from filelock import FileLock, Timeout

from truepost.cases.errors import InputError
from truepost.comparisons.records import Record, Verdict
from truepost.comparisons.summaries.plot_data import PlotData
from truepost.reports.files import PARTIAL, refuse_foreign, write_whole, writing
from truepost.reports.run import FORMAT, FORMAT_VERSION, Run, library_versions, to_json

RESULTS, REPORT, _PLAN = "results.json", "report.html", "plan.json"
REPORT_MARK = '<meta name="generator" content="truepost">'
_FILE_NAME = re.compile(r"[\w-]+", re.ASCII)


class SavedTask(msgspec.Struct, frozen=True, rename={"plot_data": "portrait"}):
    record: Record | None
    plot_data: PlotData | None
    has_draws: bool = False


@dataclass(frozen=True)
class _Plan:
    format: str
    number: int
    seed: int | None
    versions: dict[str, str]
    files: list[str]


def file_name(title: str, key: str) -> str:
    """A name that any file system takes, whatever the user called the case."""
    return f"{re.sub(r'[^A-Za-z0-9]+', '-', title).strip('-')[:60]}-{key[:10]}"


def last_seed(folder: Path) -> int | None:
    """The seed of the latest run that was begun in `folder`."""
    return next((plan.seed for _, plan in _plans(folder)), None)


def refuse_to_replace(inputs: Sequence[Path], folder: Path) -> None:
    """A new run in `folder` deletes the old one's draws, which must not be what it was given to read."""
    subfolders = {subfolder.resolve() for subfolder, _ in _plans(folder)}
    for path in inputs:
        if subfolders & {path.resolve(), path.resolve().parent}:
            raise InputError(
                f"{path} belongs to the run in {folder}, which this would replace. Choose another folder with --out."
            )


class RunWriter:
    """Saves tasks as they end, into a subfolder of its own."""

    def __init__(self, folder: Path, seed: int | None, files: Sequence[str]) -> None:
        self.folder, self.files = folder, list(files)
        self.earlier = _plans(folder)
        self.own = folder / f"draws-{uuid.uuid4().hex[:8]}"
        self.plan = _Plan(
            FORMAT,
            1 + max((plan.number for _, plan in self.earlier), default=0),
            seed,
            library_versions(),
            self.files,
        )
        self.own.mkdir()
        write_whole(self.own / _PLAN, to_json(self.plan))

    def save(self, name: str, task: SavedTask, netcdf: bytes | None) -> None:
        if netcdf is not None:
            write_whole(self.own / f"{name}.nc", netcdf)
        fields = msgspec.json.encode(task, enc_hook=lambda number: number.item()).removeprefix(b"{")
        write_whole(self.own / f"{name}.json", _seal(fields, netcdf) + fields)

    def reuse(self, name: str) -> SavedTask | None:
        """Take over the same task from an earlier run with the same libraries, if that left it finished and whole."""
        for subfolder, plan in self.earlier:
            if name in plan.files and plan.versions == self.plan.versions:
                with suppress(InputError, OSError):
                    task = read_task(subfolder, name)
                    netcdf = (subfolder / f"{name}.nc").read_bytes() if task.has_draws else None
                    seal, comma, fields = (subfolder / f"{name}.json").read_bytes().partition(b",")
                    whole = seal + comma == _seal(fields, netcdf)
                    if whole and task.record and task.record.verdict is not Verdict.ERROR:
                        self.save(name, task, netcdf)
                        return task
        return None

    def finish(self, run: Run, page: str) -> Run:
        run = replace(run, folder=self.own.name, files=self.files)
        refuse_foreign(self.folder / REPORT, REPORT_MARK)
        write_whole(self.folder / RESULTS, to_json(run), staging=self.own)
        write_whole(self.folder / REPORT, page.encode(), staging=self.own)
        for subfolder, plan in self.earlier:
            names = [f"{name}{ending}" for name in plan.files for ending in (".json", ".nc")]
            for path in [*(f"{name}{PARTIAL}" for name in (*names, RESULTS, REPORT)), *names, _PLAN]:
                (subfolder / path).unlink(missing_ok=True)
            # Whatever someone else has put there stays, and the folder with it.
            with suppress(OSError):
                subfolder.rmdir()
        return run


@contextmanager
def writing_run(folder: Path, seed: int | None, files: Sequence[str]) -> Iterator[RunWriter]:
    """Claim `folder`, before any work is done, or say why it can't be written."""
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        refuse_foreign(folder / RESULTS, f'"format": "{FORMAT}"')
        refuse_foreign(folder / REPORT, REPORT_MARK)
        try:
            with FileLock(folder / ".truepost.lock", timeout=0):
                yield RunWriter(folder, seed, files)
        except Timeout:
            raise InputError(
                f"Another truepost run is writing to {folder}. Choose another folder with --out."
            ) from None


def holds_calibration(folder: Path) -> bool:
    with suppress(InputError):
        return read_run(folder)[0].calibration is not None
    return False


def read_run(path: Path) -> tuple[Run, Path]:
    """A saved run, given its folder or its results.json, and the subfolder of its tasks."""
    file = path if path.is_file() else path / RESULTS
    if not file.is_file():
        advice = " A run was begun there: finish it with --resume." if _plans(path) else ""
        raise InputError(f"{path} holds no finished run: it has no {RESULTS}.{advice}")
    header = _read(file, dict)
    if header.get("format") != FORMAT:
        raise InputError(f"{file} was not written by truepost.")
    if header.get("format_version") != FORMAT_VERSION:
        raise InputError(
            f"{file} has format version {header.get('format_version')!r}, and this truepost reads "
            f"version {FORMAT_VERSION}. If the run is from a newer truepost, upgrade."
        )
    run = _read(file, Run)
    names = (run.folder, *run.files)
    if len(run.files) != len(run.results) + len(run.answers) or not all(map(_FILE_NAME.fullmatch, names)):
        raise InputError(f"The run is damaged: {file} does not list the files of its results.")
    return run, file.parent / run.folder


def read_task(subfolder: Path, name: str) -> SavedTask:
    return _read(subfolder / f"{name}.json", SavedTask)


def read_saved_draws(subfolder: Path, name: str) -> Any:
    """The task's draws as a DataTree, or None if it has none."""
    if not read_task(subfolder, name).has_draws:
        return None
    import xarray as xr

    path = subfolder / f"{name}.nc"
    try:
        with xr.open_datatree(path, engine="h5netcdf") as tree:
            if "posterior" not in tree.children:
                raise ValueError("it has no posterior group")
            return tree.load()
    except (OSError, ValueError, KeyError, RuntimeError) as problem:
        cause = problem if path.exists() else "it is missing"
        raise InputError(f"The run is damaged: can't read {path}: {cause}.") from None


def _read[T](path: Path, form: type[T]) -> T:
    try:
        return msgspec.json.decode(path.read_bytes(), type=form)
    except (OSError, ValueError, msgspec.MsgspecError) as problem:
        raise InputError(f"The run is damaged: can't read {path}: {getattr(problem, 'strerror', problem)}.") from None


def _plans(folder: Path) -> list[tuple[Path, _Plan]]:
    """Our own subfolders, the latest first."""
    plans = []
    for path in folder.glob(f"draws-*/{_PLAN}"):
        with suppress(InputError):
            plan = _read(path, _Plan)
            if plan.format == FORMAT and all(map(_FILE_NAME.fullmatch, plan.files)) and not path.parent.is_symlink():
                plans.append((path.parent, plan))
    return sorted(plans, key=lambda pair: -pair[1].number)


def _seal(task: bytes, netcdf: bytes | None) -> bytes:
    """The start of a task's JSON: a checksum of the rest of that file, and of the draws."""
    return b'{"checksum":"%s",' % hashlib.sha256(task + (netcdf or b"")).hexdigest().encode()
