"""Reads text whose cells are parted by commas, semicolons, tabs, bars or spaces."""

import csv
import io
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from statistics import mode
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow.csv import ConvertOptions, ParseOptions, ReadOptions, read_csv

from truepost.cases.errors import DataError
from truepost.cases.io.arrow import POOL, TEXT, Column, holds, scalar, to_arrow
from truepost.cases.io.files import require_shape
from truepost.cases.io.layout import OPENING_ROWS, Row, has_number, header_and_start, is_remark, table_of
from truepost.cases.io.numbers import evident_marks, is_number
from truepost.cases.io.table import Table

OPENING_SIZE = 2**21
# The comma comes last, as it also stands inside the numbers and texts of the others.
_SEPARATORS = "\t;|,"
_NO_SEPARATOR = "\x1f"


def table_from_text(text: str, source: str, wanted: Sequence[str] = (), decimal: str | None = None) -> Table:
    """Split text into cells, passing over whatever stands above the header."""
    if not text or text.isspace():
        raise DataError(f"{source} has no rows of data.")
    try:
        separator = separator_of(text, source, decimal)
        text = _unpadded(text, separator)
        rows, ends = _opening(text, separator)
        header, start = header_and_start(rows, wanted)
        offset, below = ends[start], rows[start:]
        headings = _headings(header, below, text.startswith('"1"', offset)) if header else []
        # One spare column catches the rows that have more cells than the header.
        width = max(map(len, [headings, *below])) + 1
        require_shape(source, text.count("\n") + 1, width - 1)
        body = text[offset:].encode()
        parsing = _parsing(body, separator, source, text.count("\n", 0, offset) + 1)
        columns = _cells(body, parsing, mode([len(row) for row in below if row] or [1]), width)
    except pa.ArrowInvalid as problem:
        raise DataError(f"Can't read {source}. Is a row longer than the limit of 4 MiB? ({problem})") from None
    except csv.Error as problem:
        raise DataError(f"Can't read {source}: {problem}. Is a closing quote missing?") from None
    marks = evident_marks([cell for row in below for cell in row])
    # Semicolons come from places where "1.234" may well be a whole number.
    likely = "," if marks == {","} else "." if marks == {"."} or separator != ";" else None
    return replace(table_of(source, headings, columns, start + 1), decimal=decimal, likely_decimal=likely)


def _opening(text: str, separator: str) -> tuple[list[Row], list[int]]:
    """The first rows as trimmed cells, and the offsets that part them."""
    lines = io.StringIO(text[:OPENING_SIZE])
    rows, ends = [], [0]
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


def separator_of(text: str, source: str, decimal: str | None) -> str:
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
    above = [at for at, row in enumerate(rows[:first]) if any(row) and not has_number(row)]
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
    rows = _content(_unpadded(text[:OPENING_SIZE], " "), " ")
    widths = [len(row) for row in rows if has_number(row)]
    usual = max(set(widths), key=widths.count, default=0)
    # R's header is one short, as the row names have no heading.
    allowed = (usual, usual - 1) if '\n"1" ' in text[:OPENING_SIZE] else (usual,)
    return usual > 1 and any(len(row) in allowed and not has_number(row) for row in rows)


def _unpadded(text: str, separator: str) -> str:
    """The text without the spaces that would be taken for cells, or for the end of quoting."""
    if separator == " ":
        return re.sub(r"(?<![^ \n]) +| (?= *$)", "", text, flags=re.MULTILINE)
    if separator == _NO_SEPARATOR and '"' in text:
        text = re.sub(r'"([ \t,]+"")+$', '"', text, flags=re.MULTILINE)  # Empty cells beside a lone column.
    if '"' in text and " " in text and (' "' in text or '" ' in text):
        edge = f"[{separator}\n]"
        return re.sub(f'(?<={edge}) +(?=")|(?<=") +(?={edge})', "", text)
    return text


def _headings(header: Row, below: list[Row], numbered: bool) -> Row:
    # A separator at the end of the header names no column, unless every row fills that column.
    always_filled = min((_filled_width(row) for row in below if any(row)), default=0)
    headings = header[: max(_filled_width(header), always_filled)]
    # R's write.table gives its quoted row names no heading.
    if numbered and any(len(row) == len(headings) + 1 and row[-1] for row in below[:1]):
        return ["", *headings]
    return headings


def _filled_width(row: Row) -> int:
    return max((at + 1 for at, cell in enumerate(row) if cell), default=0)


def _parsing(body: bytes, separator: str, source: str, first_line: int) -> Any:
    # Where no cell starts with a quote, one such as the inch mark in 5" is plain text.
    quoted = b'"' in body and holds(scalar(body), f'(^|[{separator}\n])"')
    # Arrow would let a stray quote swallow the rows below it. The last line has none below it.
    plain = f'[^"{separator}\n]'
    cell = f'"[^"]*"(?:{plain}*"[^"]*")*|{plain}+(?:"[^"\n]*"{plain}*)*|'
    sound = f"^(?P<sound>(?:(?:{cell})(?:[{separator}\n]|$))*)"
    if quoted and not holds(scalar(body), f"{sound}({plain}.*)?$"):
        row = first_line + pc.extract_regex(scalar(body), sound)[0].as_py().count("\n")
        raise DataError(f'{source}, row {row}: a quote (") is not closed, or stands inside a cell.')
    quote = quoted and '"'
    return ParseOptions(delimiter=separator, quote_char=quote, newlines_in_values=quoted, ignore_empty_lines=False)


def _cells(body: bytes, parsing: Any, usual: int, width: int) -> list[Column]:
    """The first `width` columns as text. Arrow takes rows of one length at a time, and most have the `usual` one."""
    ragged: dict[int, dict[int, str]] = defaultdict(dict)
    types = dict.fromkeys(map(str, range(width)), TEXT)
    texts = ConvertOptions(column_types=types, null_values=[""], strings_can_be_null=True)
    texts.include_columns, texts.include_missing_columns = list(types), True

    def set_aside(row: Any) -> str:
        ragged[row.actual_columns][row.number - 1] = row.text
        return "skip"

    def parse(lines: bytes, length: int) -> Any:
        require_shape("A row", 1, length)
        # With threads, the rows that are set aside would have no numbers.
        reading = ReadOptions(column_names=list(map(str, range(length))), use_threads=False, block_size=2**22)
        return read_csv(pa.py_buffer(lines or b"\n"), reading, parsing, texts, POOL)

    parsing.invalid_row_handler = set_aside
    table = parse(body, usual)
    if moved := [at for own in ragged.values() for at in own]:
        table = pa.concat_tables([table, *(parse("\n".join(own.values()).encode(), n) for n, own in ragged.items())])
        table = table.take(to_arrow(np.append(np.delete(np.arange(len(table)), moved), moved).argsort(kind="stable")))
    return list(table.columns)
