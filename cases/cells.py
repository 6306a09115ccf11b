"""Cells as numbers, whichever way their decimals and thousands are marked."""

import re
from collections.abc import Iterable

import polars as pl

from truepost.cases.arrays import LARGEST_MAGNITUDE
from truepost.cases.errors import DataError

EMPTY_CELLS = ["", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "None"]
_TRUTH_VALUES = {"true": 1.0, "false": 0.0}
_SPACERS = " \u00a0\u202f'’"
_OTHER_MARK = {".": ",", ",": "."}


def _pattern(decimal: str) -> str:
    mark = re.escape(decimal)
    groups = "|".join(f"(?:[{spacer}][0-9]{{3}})+" for spacer in (_OTHER_MARK[decimal], _SPACERS))
    whole = f"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{groups}))"
    return f"^[-+−]?(?:{whole}(?:{mark}[0-9]*)?|{mark}[0-9]+)(?:[eE][-+]?[0-9]+)?$"


_PATTERNS = {decimal: _pattern(decimal) for decimal in _OTHER_MARK}
is_number = re.compile("|".join(_PATTERNS.values())).match
"""Matches a trimmed cell that is a number under either decimal mark."""


def evident_marks(cells: Iterable[str]) -> set[str]:
    """The decimal marks that some cell can't be read without."""
    point, comma = (re.compile(_PATTERNS[mark]).match for mark in ".,")
    return {"." if point(cell) else "," for cell in cells if bool(point(cell)) != bool(comma(cell))}


def cleaned(column: pl.Series) -> pl.Series:
    """Trimmed text, with null for an empty cell."""
    return column.cast(pl.String).str.strip_chars().replace(EMPTY_CELLS, None)


def to_numbers(
    column: pl.Series,
    rows: pl.Series,
    place: str,
    decimal: str | None = None,
    likely_decimal: str | None = ".",
    *,
    finite: bool = True,
) -> pl.Series:
    """Read a column as floats, with null for an empty cell, or name the first row that is not a number.

    `decimal` is the mark that the user stated, and `likely_decimal` the one that the file suggests.
    """
    if column.dtype == pl.String:
        values = column.cast(pl.Float64, strict=False)
        if (decimal or likely_decimal) != "." or values.null_count() > column.null_count():
            values = _from_text(cleaned(column), rows, place, decimal, likely_decimal)
    else:
        values = column.cast(pl.Float64)
    values = values.fill_nan(None)
    if finite and (huge := values.abs() > LARGEST_MAGNITUDE).any():
        raise _refusal(place, rows, column, huge, f"is infinite or beyond {LARGEST_MAGNITUDE:g}.")
    return values


def _from_text(
    text: pl.Series, rows: pl.Series, place: str, decimal: str | None, likely_decimal: str | None
) -> pl.Series:
    plain = text.cast(pl.Float64, strict=False)
    if (decimal or likely_decimal) == "." and plain.null_count() == text.null_count():
        return plain
    if all(cell.lower() in _TRUTH_VALUES for cell in text.drop_nulls().head(1)):
        truths = text.str.to_lowercase().replace_strict(_TRUTH_VALUES, default=None)
        if truths.null_count() == text.null_count():
            return truths.cast(pl.Float64)
    spelt_out = (~plain.is_finite()).fill_null(False)  # "inf" suits either mark.
    unreadable = {mark: ~text.str.contains(pattern) & ~spelt_out for mark, pattern in _PATTERNS.items()}
    if (neither := unreadable["."] & unreadable[","]).any():
        raise _refusal(place, rows, text, neither, "is not a number.")
    mark = decimal or min(unreadable, key=lambda mark: (unreadable[mark].sum(), mark != likely_decimal))
    if unreadable[mark].any():
        rule = "--decimal asks" if decimal else "other rows do"
        raise _refusal(place, rows, text, unreadable[mark], f"does not mark decimals by {mark!r}, as {rule}.")
    if decimal is None:
        # "1,234" is taken for thousands only beside a cell that must be, such as "1,234.5".
        other = _OTHER_MARK[mark]
        grouped = text.str.contains(other, literal=True)
        unsettled = mark != likely_decimal and not unreadable[other].any()
        doubtful = text.str.contains("[.,]") if unsettled else grouped
        if doubtful.any() and not (grouped & unreadable[other]).any():
            advice = "could hold decimals or thousands. Name the decimal mark: --decimal . or --decimal ,"
            raise _refusal(place, rows, text, doubtful, advice)
    replacements = dict.fromkeys(_SPACERS + _OTHER_MARK[mark], "") | {mark: ".", "−": "-"}
    return text.str.replace_many(replacements).cast(pl.Float64)


def _refusal(place: str, rows: pl.Series, cells: pl.Series, bad: pl.Series, cause: str) -> DataError:
    at = bad.arg_true()[0]
    return DataError(f"{place}, row {rows[at]}: {str(cells[at])[:60]!r} {cause}")
