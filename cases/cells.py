"""Cells as numbers, whichever way their decimals and thousands are marked."""

import re
from collections.abc import Iterable

import polars as pl

from truepost.cases.errors import DataError

EMPTY_CELLS = ["", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "None"]
_SPACERS = " \u00a0\u202f'’"
_OTHER_MARK = {".": ",", ",": "."}


def _pattern(decimal: str) -> str:
    mark, spacer = re.escape(decimal), f"[{_OTHER_MARK[decimal]}{_SPACERS}]"
    whole = f"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{spacer}[0-9]{{3}})+)"
    return f"^[-+−]?(?:{whole}(?:{mark}[0-9]*)?|{mark}[0-9]+)(?:[eE][-+]?[0-9]+)?$"


_PATTERNS = {decimal: _pattern(decimal) for decimal in _OTHER_MARK}


def decimal_marks(cell: str) -> set[str]:
    """The decimal marks under which `cell` is a number: none, one or both."""
    return {decimal for decimal, pattern in _PATTERNS.items() if re.match(pattern, cell.strip())}


def evident_marks(cells: Iterable[str]) -> set[str]:
    """The decimal marks that some cell can't be read without."""
    return {marks.pop() for marks in map(decimal_marks, cells) if len(marks) == 1}


def cleaned(column: pl.Series) -> pl.Series:
    """Trimmed text, with null for an empty cell."""
    text = column.cast(pl.String).str.strip_chars()
    return text.set(text.is_in(EMPTY_CELLS).fill_null(False), None)


def to_numbers(
    column: pl.Series, rows: pl.Series, place: str, decimal: str | None, *, finite: bool = True
) -> pl.Series:
    """Read a column as floats, or name the first row that is not a number.

    `decimal` settles cells such as "1,234" where the column itself does not.
    """
    if column.dtype.is_numeric() or column.dtype == pl.Boolean:
        values = column.cast(pl.Float64).fill_nan(None)
    elif column.dtype.is_nested() or column.dtype == pl.Binary:
        raise DataError(f"{place} holds {column.dtype}, not numbers.")
    else:
        values = _from_text(cleaned(column), rows, place, decimal)
    if finite and (infinite := ~values.is_finite()).any():
        at = infinite.arg_true()[0]
        raise DataError(f"{place}, row {rows[at]}: {column[at]!r} is not a finite number.")
    return values


def _from_text(text: pl.Series, rows: pl.Series, place: str, decimal: str | None) -> pl.Series:
    plain = text.cast(pl.Float64, strict=False)
    if decimal == "." and plain.null_count() == text.null_count():
        return plain
    unreadable = {mark: ~text.str.contains(pattern) for mark, pattern in _PATTERNS.items()}
    unreadable["."] &= plain.is_null()
    readings = {mark: _read(text, mark) for mark, bad in unreadable.items() if not bad.any()}
    if not readings:
        neither = unreadable["."] & unreadable[","]
        at = (neither if neither.any() else min(unreadable.values(), key=pl.Series.sum)).arg_true()[0]
        cause = "is not a number" if neither.any() else "has another decimal mark than the other rows"
        raise DataError(f"{place}, row {rows[at]}: {text[at][:60]!r} {cause}.")
    if len(readings) == 2 and (differs := readings["."] != readings[","]).any():
        if decimal is None:
            at = differs.arg_true()[0]
            raise DataError(
                f"{place}, row {rows[at]}: {text[at]!r} could be {readings['.'][at]:g} or "
                f"{readings[','][at]:g}. Say which with --decimal . or --decimal ,"
            )
        return readings[decimal]
    return next(iter(readings.values()))


def _read(text: pl.Series, decimal: str) -> pl.Series:
    replacements = dict.fromkeys(_SPACERS + _OTHER_MARK[decimal], "") | {decimal: ".", "−": "-"}
    return text.str.replace_many(replacements).cast(pl.Float64)
