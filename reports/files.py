"""Writes files: whole or not at all, and never over someone else's."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from truepost.cases.errors import InputError

PARTIAL = ".partial"
# What another path would cure. A full or failing disk is no fault in the input.
_WRONG_PATH = {
    getattr(errno, name)
    for name in ("EACCES", "EEXIST", "EINVAL", "EISDIR", "ELOOP", "ENAMETOOLONG", "ENOENT", "ENOTDIR", "EPERM", "EROFS")
}


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """A path that can't be written is bad input."""
    try:
        yield
    except OSError as problem:
        if problem.errno in _WRONG_PATH:
            raise InputError(f"Can't write to {path}: {problem.strerror}.") from None
        problem.filename = problem.filename or str(path)
        raise


def write_whole(path: Path, content: bytes, staging: Path | None = None) -> None:
    partial = (staging or path.parent) / f"{path.name}{PARTIAL}"
    try:
        partial.write_bytes(content)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def refuse_foreign(path: Path, mark: str) -> None:
    """An empty file holds nothing to lose."""
    if path.exists():
        with path.open("rb") as file:
            opening = file.read(1024)
        if opening and mark.encode() not in opening:
            raise InputError(f"{path} was not written by truepost, so it is left alone. Move it, or write elsewhere.")


def check_extra(path: Path, mark: str) -> None:
    """Refuse a file that the user named, if it is someone else's."""
    with writing(path):
        if not _is_appended_to(path):
            refuse_foreign(path, mark)


def write_extra(path: Path, content: bytes, mark: str) -> None:
    """Write a file that the user named."""
    check_extra(path, mark)
    with writing(path):
        if (descriptor := _own_stream(path)) is not None:
            # Opened afresh, a redirected stream would be written over by what is printed next.
            with open(descriptor, "wb", closefd=False) as stream:
                stream.write(content)
        elif _is_appended_to(path):
            with path.open("ab") as file:
                file.write(b"\n" * bool(path.stat().st_size) + content)
        else:
            path.parent.mkdir(parents=True, exist_ok=True)
            write_whole(path.resolve(), content)


def _is_appended_to(path: Path) -> bool:
    """Streams and devices, a file that someone made for us to fill, and the summary that a GitHub step shares."""
    if not path.exists() or path.is_dir():
        return False
    summary = os.environ.get("GITHUB_STEP_SUMMARY")
    shared = _own_stream(path) is not None or bool(summary and Path(summary).resolve() == path.resolve())
    return shared or not path.is_file() or path.stat().st_size == 0


def _own_stream(path: Path) -> int | None:
    for descriptor in (1, 2):
        with suppress(OSError):
            if os.path.samestat(path.stat(), os.fstat(descriptor)):
                return descriptor
    return None
