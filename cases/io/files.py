"""Files as bytes and as text, within the limits on size."""

import sys
from contextlib import nullcontext
from pathlib import Path

from charset_normalizer import from_bytes

from truepost.cases.errors import DataError

MAX_FILE = 2 * 2**30
# A cell takes 8 bytes of memory even when it is empty, so a small file can stand for a huge table.
MAX_CELLS = 200_000_000
MAX_COLUMNS = 20_000
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]


def source_name(path: str | Path) -> str:
    """What messages call a file."""
    return "standard input" if str(path) == "-" else Path(path).name


def require_size(source: str, size: int, limit: int = MAX_FILE) -> None:
    if size > limit:
        raise DataError(f"{source} is larger than the limit of {limit / 2**30:g} GiB.")


def require_shape(source: str, rows: int, columns: int, limit: int = MAX_CELLS) -> None:
    if rows * columns > limit or columns > MAX_COLUMNS:
        raise DataError(
            f"{source} spans {rows:,} rows and {columns:,} columns; "
            f"the limit is {limit:,} cells and {MAX_COLUMNS:,} columns."
        )


def read_bytes(path: str | Path) -> bytes:
    """The content of a file, or of standard input for "-"."""
    try:
        if str(path) != "-":
            require_size(str(path), Path(path).stat().st_size)
        with nullcontext(sys.stdin.buffer) if str(path) == "-" else Path(path).open("rb") as file:
            content = file.read(MAX_FILE + 1)  # A pipe has no size until it is read.
    except OSError as problem:
        raise DataError(f"Can't read {path}: {problem.strerror}.") from None
    require_size(source_name(path), len(content))
    return content


def decoded(content: bytes, source: str) -> str:
    """Text with plain line ends."""
    # With no chunks to judge, the first encoding that fits wins. Judged as language, short UTF-8 gets garbled.
    match = from_bytes(content, steps=1, chunk_size=0, cp_isolation=_ENCODINGS, preemptive_behaviour=False).best()
    if match is None or "\0" in (text := str(match)):
        raise DataError(f"{source} is not text in UTF-8, UTF-16 or Windows-1252.")
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text
