"""Reads CSV, TSV, Excel and Parquet files into a `Table`, as people really save them."""

import csv
import io
import re
import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

import fastexcel
import polars as pl
from charset_normalizer import from_bytes

from truepost.cases.cells import EMPTY_CELLS, decimal_marks, evident_marks
from truepost.cases.errors import DataError
from truepost.cases.table import ROW, Table

LARGEST_FILE = 2 * 2**30
# The header, the separator and the decimal mark are judged from this much of the file's start.
OPENING_ROWS = 200
OPENING_CHARACTERS = 2**21
SEPARATORS = "\t;|,"
_NO_SEPARATOR = "\x1f"


def read_bytes(path: str | Path) -> bytes:
    """The content of a file, or of standard input for "-"."""
    try:
        if str(path) == "-":
            content = sys.stdin.buffer.read(LARGEST_FILE + 1)
            size = len(content)
        elif (size := Path(path).stat().st_size) <= LARGEST_FILE:
            content = Path(path).read_bytes()
    except OSError as problem:
        raise DataError(f"Can't read {path}: {problem.strerror}.") from None
    if size > LARGEST_FILE:
        raise DataError(f"{path} is larger than the limit of {LARGEST_FILE // 2**30} GiB.")
    return content


def decoded(content: bytes, source: str) -> str:
    """Text with plain line ends."""
    # A threshold of 1 turns off the guess at whether the text reads like a human language.
    match = from_bytes(content, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1).best()
    if match is None or "\0" in (text := str(match)):
        raise DataError(f"{source} is not text in UTF-8, UTF-16 or Windows-1252.")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_table(path: str | Path, wanted: Sequence[str] = (), decimal: str | None = None) -> Table:
    """Read a file. `wanted` columns pick the sheet of a workbook; `decimal` settles cells like "1,234"."""
    source = "standard input" if str(path) == "-" else Path(path).name
    if decimal not in (None, ".", ","):
        raise DataError(f"The decimal mark is '.' or ',', not {decimal!r}.")
    content = read_bytes(path)
    try:
        if content.startswith(b"PAR1"):
            frame = pl.read_parquet(content)
            table = Table(source, frame.columns, _numbered(frame, 1), ".")
        elif content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
            table = _from_workbook(content, source, wanted)
        else:
            table = table_from_text(decoded(content, source), source, decimal)
    except (pl.exceptions.PolarsError, fastexcel.FastExcelError) as problem:
        raise DataError(f"Can't read {source}: {str(problem).splitlines()[0][:200]}") from None
    return replace(table, decimal=decimal or table.decimal)


def table_from_text(text: str, source: str, decimal: str | None = None) -> Table:
    """Split delimited text into cells, passing over whatever stands above the header."""
    if not text or text.isspace():
        raise DataError(f"{source} has no rows.")
    opening = text[:OPENING_CHARACTERS]
    try:
        separator = _separator(opening, source, decimal)
        rows = _split(opening, separator)
        header = _header_row(rows)
        width = max(len(row) for row in rows[max(header, 0) :])
        reader = csv.reader(io.StringIO(opening), delimiter=separator)
        for _ in islice(reader, header + 1):
            pass
    except csv.Error as problem:
        raise DataError(f"Can't read {source}: {problem}.") from None
    # One spare column catches the rows that have more cells than the header.
    frame = pl.read_csv(
        text.split("\n", reader.line_num)[-1].encode() if text.count("\n", 0) >= reader.line_num else b"",
        has_header=False,
        separator=separator,
        schema=dict.fromkeys(map(str, range(width + 1)), pl.String),
        truncate_ragged_lines=True,
        missing_columns="insert",
        extra_columns="ignore",
        raise_if_empty=False,
    )
    marks = evident_marks(cell for row in rows[header + 1 :] for cell in row)
    if not marks:
        # With nothing to go by, "1.234" is read as every program writes it, and "1,234" is asked about.
        unsure = any("," in cell and decimal_marks(cell) for row in rows[header + 1 :] for cell in row)
        marks = {".", ","} if unsure else {"."}
    headings = rows[header] if header >= 0 else []
    return _table(source, headings, frame, header + 2, marks.pop() if len(marks) == 1 else None)


def _split(opening: str, separator: str) -> list[list[str]]:
    reader = csv.reader(io.StringIO(opening), delimiter=separator)
    return [[cell.strip() for cell in row] for row in islice(reader, OPENING_ROWS)]


def _separator(opening: str, source: str, decimal: str | None) -> str:
    if declared := re.match(r"sep=(.)\n", opening):
        return declared[1]
    for separator in SEPARATORS:
        rows = [row for row in _split(opening, separator) if any(row) and not row[0].startswith("#")]
        body = [row for row in rows if any(map(decimal_marks, row))] or rows
        if sum(len(row) > 1 for row in body) * 2 <= len(body):
            continue
        if separator == "," and all("," in decimal_marks(",".join(row)) for row in body):
            return _comma_or_none(rows, body, source, decimal)
        return separator
    return _NO_SEPARATOR


def _comma_or_none(rows: list[list[str]], body: list[list[str]], source: str, decimal: str | None) -> str:
    """Rows such as "34,38" are one column with decimal commas, or two of whole numbers."""
    above = rows[: rows.index(body[0])]
    if above:
        return "," if len(above[-1]) > 1 else _NO_SEPARATOR
    if decimal == "," or any(len(row) == 1 or re.match(r"0\d", row[1]) for row in body):
        return _NO_SEPARATOR
    raise DataError(
        f"{source}, row 1: {','.join(body[0])!r} could be one number or two columns. "
        "Add a header line, or pass --decimal ,"
    )


def _header_row(rows: list[list[str]]) -> int:
    """The index of the header, or −1 where the numbers start at once."""
    sizes = [sum(map(bool, row)) for row in rows]
    numeric = [any(map(decimal_marks, row)) and not row[0].startswith("#") if row else False for row in rows]
    typical = Counter(size for size, flag in zip(sizes, numeric, strict=True) if flag).most_common(1)
    if not typical:
        return sizes.index(max(sizes))
    usual = typical[0][0]
    first = next(at for at, size in enumerate(sizes) if numeric[at] and size == usual)
    above = [at for at in range(first) if sizes[at] and not rows[at][0].startswith("#")]
    if max(map(len, rows)) == 1:
        # In a bare column, text that starts like a number or marks a gap is a cell and no heading.
        cells = [at for at in above if rows[at][0] in EMPTY_CELLS or re.match(r"[<>~≈]", rows[at][0])]
        above = [at for at in above if at < min(cells, default=first)]
        if not above:
            return -1
        # A heading stands right above its cells, and a title apart from them or above the heading.
        return above[-1]
    worded = [at for at in above if not numeric[at] and sizes[at] >= usual - 1]
    if worded:
        widest = max(sizes[at] for at in worded)
        return next(at for at in worded if sizes[at] == widest)
    # Headings may be numbers themselves, such as years.
    return next((at for at in range(first + 1) if sizes[at] >= usual and usual > 1), -1)


def _numbered(frame: pl.DataFrame, first_row: int) -> pl.DataFrame:
    by_position = [column.alias(str(at)) for at, column in enumerate(frame)]
    return pl.DataFrame(
        [*by_position, pl.int_range(first_row, first_row + len(frame), eager=True).alias(ROW)]
    )


def _table(
    source: str, headings: list[str], body: pl.DataFrame, first_row: int, decimal: str | None
) -> Table:
    cells = _numbered(body, first_row)
    filled = [pl.col(name).str.strip_chars().fill_null("") != "" for name in cells.columns[:-1]]
    cells = cells.filter(pl.any_horizontal(filled) & ~pl.col("0").fill_null("").str.contains("^#( |$)"))
    used = cells.select(flag.any() for flag in filled).row(0)
    if not headings and sum(used) > 1:
        raise DataError(f"{source} has several columns but no header line that names them.")
    for at in range(len(headings), len(used)):
        if headings and used[at]:
            row = cells.filter(filled[at])[ROW][0]
            raise DataError(
                f"{source}, row {row}: there are more cells than the header has names. "
                "Does a number or a text hold the separator, without quotes?"
            )
    names = (headings or ["value" if flag else "" for flag in used]) + [""] * len(used)
    kept = [at for at, flag in enumerate(used) if flag or names[at]]
    return Table(source, [names[at] for at in kept], cells.select(*map(str, kept), ROW), decimal)


def _from_workbook(content: bytes, source: str, wanted: Sequence[str]) -> Table:
    workbook = fastexcel.read_excel(content)
    tables = []
    for name in workbook.sheet_names:
        options = {"header_row": None, "skip_rows": 0}
        frame = workbook.load_sheet(name, dtypes="string", **options).to_polars()  # type: ignore[call-overload]
        if frame.is_empty():
            continue
        # Numbers are read a second time, as numbers: their text form is rounded.
        exact = workbook.load_sheet(name, dtypes="float", **options).to_polars()  # type: ignore[call-overload]
        frame = pl.DataFrame(
            [_unrounded(text, values).alias(text.name) for text, values in zip(frame, exact, strict=True)]
        )
        rows = [[(cell or "").strip() for cell in row] for row in frame.head(OPENING_ROWS).rows()]
        header = _header_row(rows)
        place = f"{source}, sheet {name!r}" if len(workbook.sheet_names) > 1 else source
        tables.append(
            _table(place, rows[header] if header >= 0 else [], frame[header + 1 :], header + 2, ".")
        )
    if not tables:
        raise DataError(f"{source} has no rows.")
    fitting = [table for table in tables if all(map(table.has, wanted))]
    if len(fitting) > 1:
        raise DataError(
            f"Both {fitting[0].source} and {fitting[1].source} fit. Save the one you mean as its own file."
        )
    return (fitting or tables)[0]


def _unrounded(text: pl.Series, values: pl.Series) -> pl.Series:
    fractional = (values != values.floor()) & text.cast(pl.Float64, strict=False).is_not_null()
    return values.cast(pl.String).zip_with(fractional.fill_null(False), text)
