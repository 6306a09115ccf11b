"""Cells as numbers, whichever way their decimals and thousands are marked."""

import re
from collections.abc import Collection
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from truepost.cases.errors import DataError
from truepost.cases.io.arrow import TEXT, Column, matches, scalar, to_floats, to_mask
from truepost.cases.validation import MAX_MAGNITUDE, Array

type Rows = Array | range
"""Each row's number in the file."""

EMPTY_CELLS = ["", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "None"]
_SPELT_OUT = "(?i)^[-+]?(inf|infinity|nan)$"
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


def evident_marks(cells: Collection[str]) -> set[str]:
    """The decimal marks that some cell can't be read without."""
    fits = {mark: re.compile(pattern).match for mark, pattern in _PATTERNS.items()}
    return {mark for mark, other in _OTHER_MARK.items() if not all(map(fits[other], filter(fits[mark], cells)))}


def cleaned(column: Column) -> Column:
    """Trimmed text, with null for an empty cell."""
    text = pc.utf8_trim_whitespace(column.cast(TEXT))
    if pa.types.is_floating(column.type):
        text = pc.replace_substring_regex(text, r"^-?\d+$", r"\0.0")  # As Python prints it.
    return pc.if_else(pc.is_in(text, pc.split_pattern(scalar(",".join(EMPTY_CELLS)), ",").values), pa.NA, text)


def to_numbers(
    column: Column,
    rows: Rows,
    place: str,
    decimal: str | None,
    likely: str | None = ".",
    *,
    finite: bool = True,
) -> Array:
    """Read a column as floats, with NaN for an empty cell, or name the first row that is not a number.

    `decimal` is the mark that the user stated, and `likely` the one that the file suggests.
    """
    if column.type != TEXT:
        # Arrow rounds a decimal type correctly only by way of text.
        values = to_floats(column.cast(TEXT) if pa.types.is_decimal(column.type) else column)
    elif (plain := _plain(column, decimal or likely)) is not None:
        values = plain
    else:
        values = _from_text(cleaned(column), rows, place, decimal, likely)
    if finite and (huge := (values > MAX_MAGNITUDE) | (values < -MAX_MAGNITUDE)).any():
        raise refusal(place, rows, column, huge, f"is infinite or beyond {MAX_MAGNITUDE:g}.")
    return values


def _plain(text: Column, mark: str | None) -> Array | None:
    """The quick way, if the cells hold nothing but numbers with this decimal mark."""
    if mark == "." or not to_mask(pc.match_substring(text, ".")).any():
        with suppress(pa.ArrowInvalid):
            values = to_floats(pc.replace_substring(text, ",", ".") if mark == "," else text)
            # Arrow also reads "nan(anything)".
            return values if np.isnan(values).sum() == text.null_count else None
    return None


def _from_text(text: Column, rows: Rows, place: str, decimal: str | None, likely: str | None) -> Array:
    if (plain := _plain(text, decimal or likely)) is not None:
        return plain
    filled = to_mask(text.is_valid())
    if (matches(text, "(?i)^(true|false)$") == filled).all():
        return to_floats(text.cast(pa.bool_()))
    unreadable = {mark: filled & ~matches(text, f"{own}|{_SPELT_OUT}") for mark, own in _PATTERNS.items()}
    if (neither := unreadable["."] & unreadable[","]).any():
        raise refusal(place, rows, text, neither, "is not a number.")
    mark = decimal or min(unreadable, key=lambda mark: (unreadable[mark].sum(), mark != likely))
    if unreadable[mark].any():
        rule = "--decimal asks" if decimal else "other rows do"
        raise refusal(place, rows, text, unreadable[mark], f"does not mark decimals by {mark!r}, as {rule}.")
    other = _OTHER_MARK[mark]
    if decimal is None:
        # "1,234" is taken for thousands only beside a cell that must be, such as "1,234.5".
        grouped = matches(text, f"[{other}]")
        doubtful = matches(text, "[.,]") if mark != likely and not unreadable[other].any() else grouped
        if doubtful.any() and not (grouped & unreadable[other]).any():
            advice = "could hold decimals or thousands. Name the decimal mark: --decimal . or --decimal ,"
            raise refusal(place, rows, text, doubtful, advice)
    for old, new in (dict.fromkeys(_SPACERS + other, "") | {mark: ".", "−": "-"}).items():
        text = pc.replace_substring(text, old, new)
    return to_floats(text)


def refusal(place: str, rows: Rows, cells: Column, bad: Array, cause: str) -> DataError:
    """The error that names the first of the `bad` cells."""
    return DataError(f"{place}, row {rows[bad.argmax()]}: {str(cells[bad.argmax()].as_py())[:60]!r} {cause}")
