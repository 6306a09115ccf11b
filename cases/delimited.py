"""Reads text whose cells are parted by commas, semicolons, tabs, bars or spaces."""

import csv
import io
import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

import polars as pl

from truepost.cases.cells import evident_marks, is_number
from truepost.cases.errors import DataError
from truepost.cases.files import require_shape
from truepost.cases.layout import (
    NO_HEADER,
    OPENING_ROWS,
    Row,
    find_header,
    first_observation,
    has_number,
    is_remark,
    table_of,
)
from truepost.cases.table import Table

_OPENING_CHARACTERS = 2**21
# The comma comes last, as it also stands inside the numbers and texts of the others.
_SEPARATORS = "\t;|,"
_NO_SEPARATOR = "\x1f"


def table_from_text(text: str, source: str, wanted: Sequence[str] = (), decimal: str | None = None) -> Table:
    """Split text into cells, passing over whatever stands above the header."""
    if not text or text.isspace():
        raise DataError(f"{source} has no rows of data.")
    try:
        separator = _separator(text, source, decimal)
        text = _unpadded(text, separator)
        rows, ends = _opening(text, separator)
    except csv.Error as problem:
        raise DataError(f"Can't read {source}: {problem}. Is a closing quote missing?") from None
    header = find_header(rows, wanted)
    start = first_observation(rows, header)
    offset = ends[start - 1] if start else 0
    headings = _headings(rows[header], rows[start:], text[offset : offset + 3]) if header != NO_HEADER else []
    # One spare column catches the rows that have more cells than the header.
    width = max(map(len, [headings, *rows[start:]])) + 1
    require_shape(source, text.count("\n") + 1, width - 1)
    table = table_of(source, headings, _cells(text, offset, separator, width, source), start + 1)
    marks = evident_marks(cell for row in rows[start:] for cell in row)
    # Semicolons come from places where "1.234" may well be a whole number.
    likely = "," if marks == {","} else "." if marks == {"."} or separator != ";" else None
    return replace(table, decimal=decimal, likely_decimal=likely)


def _opening(text: str, separator: str) -> tuple[list[Row], list[int]]:
    """The first rows as trimmed cells, and the offset at which each ends."""
    lines = io.StringIO(text[:_OPENING_CHARACTERS])
    rows, ends = [], []
    for row in islice(csv.reader(lines, delimiter=separator, skipinitialspace=True), OPENING_ROWS):
        rows.append([cell.strip() for cell in row])
        ends.append(lines.tell())
    return rows, ends


def _content(text: str, separator: str) -> list[Row]:
    try:
        return [row for row in _opening(text, separator)[0] if any(row) and not is_remark(row)]
    except csv.Error:
        # Under the wrong separator, a whole line is one cell, which may be too long for one.
        return []


def _separator(text: str, source: str, decimal: str | None) -> str:
    if declared := re.match(f"sep=([{_SEPARATORS}])\n", text):
        return declared[1]
    splits = {separator: _content(text, separator) for separator in _SEPARATORS}
    counts = {key: sum(len(row) > 1 and has_number(row) for row in rows) for key, rows in splits.items()}
    bare = sum(has_number(row) for row in _content(text, _NO_SEPARATOR))
    fitting = [key for key, count in counts.items() if count * 2 > max(bare, *counts.values())]
    headed = [key for key, rows in splits.items() if any(len(row) > 1 and not has_number(row) for row in rows)]
    separator = next((key for key in fitting if key in headed), fitting[0] if fitting else None)
    if separator == "," and bare * 2 > counts[","]:
        return _comma_or_none(text, source, decimal)
    if separator is None and _is_spaced(text):
        return " "
    # With no numbers to go by, the header alone decides.
    return separator or (headed[0] if headed and not bare else _NO_SEPARATOR)


def _comma_or_none(text: str, source: str, decimal: str | None) -> str:
    """Rows such as "34,38" are one column with decimal commas, or two of whole numbers."""
    lines = ["".join(row) for row in _opening(text, _NO_SEPARATOR)[0]]
    rows = _opening(text, ",")[0]
    first = next(at for at, line in enumerate(lines) if is_number(line))
    above = [at for at in range(first) if any(rows[at]) and not has_number(rows[at])]
    if decimal == "," or (above and len(rows[above[-1]]) == 1):
        return _NO_SEPARATOR
    # "Height, cm" is more likely one heading than two.
    if decimal == "." or (above and ", " not in lines[above[-1]]):
        return ","
    if any(re.fullmatch(r"-?\d+(,0\d+)?", line) for line in lines):
        return _NO_SEPARATOR
    raise DataError(
        f"{source}, row {first + 1}: {lines[first]!r} could be one number or two columns. "
        "Pass --decimal , for one number, or --decimal . for two columns under a header."
    )


def _is_spaced(text: str) -> bool:
    """Whether a header and most rows of numbers have the same number of words."""
    rows = _content(_unpadded(text[:_OPENING_CHARACTERS], " "), " ")
    widths = [len(row) for row in rows if has_number(row)]
    usual = max(set(widths), key=widths.count, default=0)
    # R's header is one short, as the row names have no heading.
    allowed = (usual, usual - 1) if '\n"1" ' in text[:_OPENING_CHARACTERS] else (usual,)
    return usual > 1 and any(len(row) in allowed and not has_number(row) for row in rows)


def _unpadded(text: str, separator: str) -> str:
    """The text without the spaces that polars would take for cells, or for the end of quoting."""
    if separator == " ":
        return re.sub(r"(?<![^ \n]) +| (?= *$)", "", text, flags=re.MULTILINE)
    if ' "' in text or '" ' in text:
        edge = f"[{separator}\n]"
        return re.sub(f'(?<={edge}) +(?=")|(?<=") +(?={edge})', "", text)
    return text


def _headings(header: Row, below: list[Row], next_characters: str) -> Row:
    # A separator at the end of the header names no column, unless every row fills that column.
    always_filled = min((_filled_width(row) for row in below if any(row)), default=0)
    headings = header[: max(_filled_width(header), always_filled)]
    # R's write.table gives its quoted row names no heading.
    if next_characters == '"1"' and any(len(row) == len(headings) + 1 and row[-1] for row in below[:1]):
        return ["", *headings]
    return headings


def _filled_width(row: Row) -> int:
    return max((at + 1 for at, cell in enumerate(row) if cell), default=0)


def _cells(text: str, offset: int, separator: str, width: int, source: str) -> pl.DataFrame:
    # Where no cell starts with a quote, one such as the inch mark in 5" is plain text.
    quoted = text.startswith('"', offset) or any(text.find(edge + '"', offset) >= 0 for edge in separator + "\n")
    try:
        # The blank first row keeps polars from taking a start such as "x^" for compressed data.
        return pl.read_csv(
            f"\n{text[offset:]}".encode(),
            has_header=False,
            separator=separator,
            quote_char='"' if quoted else None,
            schema=dict.fromkeys(map(str, range(width)), pl.String),
            truncate_ragged_lines=True,
            missing_columns="insert",
            extra_columns="ignore",
        )[1:]
    except pl.exceptions.ComputeError:
        cell = f'(?:"(?:[^"]|"")*+"|[^"{separator}]*+)'
        is_sound = re.compile(f"{cell}(?:[{separator}]{cell})*+").fullmatch
        lines = enumerate(text[offset:].split("\n"), text.count("\n", 0, offset) + 1)
        row = next((f", row {row}" for row, line in lines if not is_sound(line)), "")
        raise DataError(f'{source}{row}: a quote (") is not closed, or stands inside a cell.') from None
