"""Tells a table's header and observations from the titles, units and notes around them."""

import re
from collections import Counter
from collections.abc import Sequence

import polars as pl

from truepost.cases.cells import EMPTY_CELLS, is_number
from truepost.cases.errors import DataError
from truepost.cases.table import ROW, Table, folded, numbered

type Row = list[str]

# The header, the separator and the decimal mark are judged from this many rows.
OPENING_ROWS = 200
NO_HEADER = -1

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


def find_header(rows: list[Row], wanted: Sequence[str]) -> int:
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
    return first if years or any(cell and not is_number(cell) for cell in rows[first]) else NO_HEADER


def _is_word(cell: str) -> bool:
    return cell not in EMPTY_CELLS and not _STAND_IN.search(cell)


def _lone_heading(lines: dict[int, str]) -> int:
    """The heading among the lines above a bare column. Only a blank row sets a title apart from it."""
    worded = [at for at, line in lines.items() if _is_word(line)]
    top = max(worded, default=NO_HEADER)
    while top - 1 in lines:
        top -= 1
    return top if top in worded else NO_HEADER


def first_observation(rows: list[Row], header: int) -> int:
    """The index of the row below the header, or below the units that follow it."""
    if header != NO_HEADER and header + 2 < len(rows) and not has_number(units := rows[header + 1]):
        over_numbers = [
            cell
            for cell, below in zip(units, rows[header + 2], strict=False)
            if cell not in ("", "-") and is_number(below)
        ]
        if over_numbers and all(map(_UNITS.fullmatch, over_numbers)):
            return header + 2
    return header + 1


def table_of(source: str, headings: Row, body: pl.DataFrame, first_row: int) -> Table:
    """The table of the text cells below a header, without blank rows, remarks and unused columns."""
    cells = numbered(body, first_row)
    # On `cells`, whose row numbers are chunked differently, polars would first copy every cell.
    filled = body.select(pl.all().str.contains(r"\S").fill_null(False))
    written = filled.select(pl.any_horizontal(pl.all())).to_series()
    kept = written.clone().scatter(_remarks(source, cells), False)
    if not kept.all():
        cells, filled = cells.filter(kept), filled.filter(kept)
    if cells.is_empty():
        raise DataError(f"{source} has no rows of data.")
    used = [at for at, column in enumerate(filled) if column.any()]
    if not (named := bool(headings)):
        if len(used) > 1:
            raise DataError(f"{source} has several columns but no header line that names them.")
        headings = [""] * used[0] + ["value"]
    if extra := [filled.to_series(at).arg_true()[0] for at in used if at >= len(headings)]:
        raise DataError(
            f"{source}, row {cells[ROW][min(extra)]}: there are more cells than the header has names. "
            "Does a number or a text hold the separator, without quotes?"
        )
    shown = sorted({*used, *(at for at, heading in enumerate(headings) if heading)})
    columns = pl.DataFrame([*map(cells.to_series, shown), cells[ROW]])
    table = Table(source, [headings[at].removeprefix("# ") for at in shown], columns)
    if len(shown) == 1:
        # In a single column, a blank row among the values is an empty cell.
        top = 0 if named else cells[ROW][0] - first_row
        table.left_out = int((~written[top : cells[ROW][-1] - first_row]).sum())
    return table


def _remarks(source: str, cells: pl.DataFrame) -> pl.Series:
    """The positions of the comments and notes among the rows."""
    likely = cells["0"].str.contains(f"{_REMARK}|{_LONE_REMARK}")
    rest = pl.concat_str(pl.lit(""), pl.exclude("0", ROW), ignore_nulls=True)
    found = cells.filter(likely).with_columns(rest=rest, at=likely.arg_true())
    found = found.filter(pl.col("0").str.contains(_REMARK) | ~pl.col("rest").str.contains(r"\S"))
    if not (doubtful := found.filter(pl.col("rest").str.contains(r"\d"))).is_empty():
        raise DataError(
            f"{source}, row {doubtful[ROW][0]}: {doubtful['0'][0][:60]!r} looks like a note, "
            "but has numbers beside it. Remove or rename that row."
        )
    return found["at"]
