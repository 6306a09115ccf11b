"""Tells a table's header and observations from the titles, units and notes around them."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
import pyarrow.compute as pc

from truepost.cases.errors import DataError
from truepost.cases.io.arrow import Column, matches, to_arrow, to_mask
from truepost.cases.io.numbers import EMPTY_CELLS, is_number, refusal
from truepost.cases.io.table import Table, folded
from truepost.cases.validation import Array

type Row = list[str]

# The header, the separator and the decimal mark are judged from this many rows.
OPENING_ROWS = 200
_NO_HEADER = -1

_REMARK = r"^(#[ #]|```|sep=|(?i:sources?|notes?):|\(\d+ rows?\)$)"
# Beside other cells this is a label. Before capitals, "#" is a spreadsheet's error such as #DIV/0!.
_LONE_REMARK = r"^#($|[A-Z]?[a-z])"
# What people write in place of a number: "<0.5", "ca. 34", "inf", "ND", "#DIV/0!", "?".
_STAND_IN = re.compile(
    r"^[^\w(\[%°]|^\d|\s[-+<>]?\d[\d.,]*$|^(inf|infinity|n\.?/?[ad]\.?|b[dq]l|b?lo[dq]|bloq|trace"
    r"|missing|unknown|error|none|null|nan|(not|non)[ -]?detect(ed)?)$",
    re.IGNORECASE,
)
_UNIT = (
    r"(?:[kcdmµμun]?(?:m|g|s|l|L|mol|Pa|Hz|V|W|J)[²³23]?|pp[mbt]|%|°[CF]?|ft|in|lbs?|min|h|sec|mmHg"
    r"|USD|EUR|[$€£]|(?:year|month|week|day|hour|second|count|unit)s?)"
)
_UNITS = re.compile(rf"[(\[]?{_UNIT}(?:/{_UNIT})*[)\]]?")


def has_number(row: Row) -> bool:
    return any(map(is_number, row))


def is_remark(row: Row) -> bool:
    return bool(row and re.match(_REMARK if any(row[1:]) else f"{_REMARK}|{_LONE_REMARK}", row[0]))


def _header_index(rows: list[Row], wanted: Sequence[str]) -> int:
    """The index of the header. In doubt it is the higher row, so that no observation is passed over."""
    numeric = [at for at, row in enumerate(rows) if has_number(row) and not is_remark(row)]
    names = set(map(folded, wanted))
    named = [at for at, row in enumerate(rows) if names and at not in numeric and names <= {*map(folded, row)}]
    if named:
        # A title may repeat the column's name.
        end = next((at for at in numeric if at > named[0]), len(rows))
        return max(at for at in named if at < end)
    sizes = [sum(map(bool, row)) for row in rows]
    if not numeric:
        lines = {at: "".join(row) for at, row in enumerate(rows) if sizes[at]}
        return sizes.index(max(sizes)) if max(sizes) > 1 else _lone_heading(lines)
    usual = Counter(sizes[at] for at in numeric).most_common(1)[0][0]
    first = next(at for at in numeric if sizes[at] >= usual)
    above = [at for at in range(first) if sizes[at] and not is_remark(rows[at])]
    if usual == 1 and (not above or sizes[above[-1]] == 1):
        return _lone_heading({at: "".join(rows[at]) for at in above})
    # The column of row names may have no heading.
    if worded := [at for at in above if at not in numeric and sizes[at] >= usual - 1]:
        return max(worded, key=lambda at: sum(map(_is_word, rows[at])))
    if first and sizes[first - 1] == usual and is_remark(rows[first - 1]):
        return first - 1  # NumPy writes its header as a comment.
    # Some headings may be numbers, and all of them may be years.
    years = all(re.fullmatch(r"(19|20)\d\d|", cell) for cell in rows[first])
    return first if years or any(cell and not is_number(cell) for cell in rows[first]) else _NO_HEADER


def _is_word(cell: str) -> bool:
    return cell not in EMPTY_CELLS and not _STAND_IN.search(cell)


def _lone_heading(lines: dict[int, str]) -> int:
    """The heading among the lines above a bare column. Only a blank row sets a title apart from it."""
    worded = [at for at, line in lines.items() if _is_word(line)]
    top = max(worded, default=_NO_HEADER)
    while top - 1 in lines:
        top -= 1
    return top if top in worded else _NO_HEADER


def header_and_start(rows: list[Row], wanted: Sequence[str]) -> tuple[Row, int]:
    """The header, if any, and the index of the row below it, or below the units that follow it."""
    if (header := _header_index(rows, wanted)) == _NO_HEADER:
        return [], 0
    units, values = rows[header + 1 : header + 3] if header + 2 < len(rows) else ([], [])
    over = [cell for cell, below in zip(units, values, strict=False) if cell not in ("", "-") and is_number(below)]
    has_units = over and not has_number(units) and all(map(_UNITS.fullmatch, over))
    return rows[header], header + (2 if has_units else 1)


def table_of(source: str, headings: Row, body: list[Column], first_row: int) -> Table:
    """The table of the text cells below a header, without blank rows, remarks and unused columns."""
    rows = np.arange(first_row, first_row + len(body[0]), dtype=np.int32)
    filled = np.array([to_mask(pc.invert(pc.utf8_is_space(column))) for column in body])
    written = filled.any(axis=0)
    kept = written & ~_remarks(source, body, rows, filled[1:].any(axis=0))
    if not kept.any():
        raise DataError(f"{source} has no rows of data.")
    filled &= kept
    used = np.flatnonzero(filled.any(axis=1))
    top = 0 if headings else kept.argmax()
    if not headings and len(used) > 1:
        raise DataError(f"{source} has several columns but no header line that names them.")
    headings = headings or [""] * used[0] + ["value"]
    if used[-1] >= len(headings):
        raise DataError(
            f"{source}, row {rows[filled[len(headings) :].any(axis=0)][0]}: there are more cells than the header "
            "has names. Does a number or a text hold the separator, without quotes?"
        )
    shown = sorted({*used, *(at for at, heading in enumerate(headings) if heading)})
    table = Table(source, [headings[at].removeprefix("# ") for at in shown], [body[at] for at in shown], rows)
    table.blank_rows = int(np.count_nonzero(~written[top : len(kept) - kept[::-1].argmax()]))
    # In a single column, a blank row among the values is an empty cell.
    table.left_out = table.blank_rows if len(shown) == 1 else 0
    return table if kept.all() else table.filtered(kept)


def _remarks(source: str, body: list[Column], rows: Array, accompanied: Array) -> Array:
    """Which rows are comments and notes. The `accompanied` ones have more than a first cell."""
    found = matches(body[0], f"{_REMARK}|{_LONE_REMARK}")
    if (found & accompanied).any():
        found = found & (~accompanied | matches(body[0], _REMARK))
        first, *rest = (column.filter(to_arrow(found)) for column in body)
        if (doubtful := np.any([matches(column, r"\d") for column in rest], axis=0)).any():
            advice = "looks like a note, but has numbers beside it. Remove or rename that row."
            raise refusal(source, rows[found], first, doubtful, advice)
    return found
