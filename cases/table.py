"""A table of users' cells, from which named columns are read as numbers or labels."""

import math
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from truepost.cases.arrays import Array
from truepost.cases.cells import cleaned, to_numbers
from truepost.cases.errors import DataError, listed, unknown

ROW = "row"
"""The column that holds each row's number in the file."""

_SUMMARY_LABEL = (
    r"(?i)^\s*((grand |sub-?)?totals?|sum|summe|gesamt|mean|average|avg|mittelwert|moyenne|median"
    r"|sd|std|st\.? ?dev\.?|standard deviation)\s*(:|\(.*\))?\s*$"
)
# Summaries are looked for among this many last rows.
_FOOTER_ROWS = 10
# Among fewer different values, the last can be the sum of the others by chance.
_LEAST_SUMMANDS = 5


@dataclass
class Table:
    """Cells under their headings."""

    source: str
    headings: list[str]
    cells: pl.DataFrame
    """One column for each heading, named by its position, then `ROW`."""
    decimal: str | None = None
    """The decimal mark that the user stated."""
    likely_decimal: str | None = "."
    """The decimal mark that the file as a whole suggests."""
    left_out: int = 0
    """How many rows have been dropped for an empty cell."""

    def only_column(self) -> str:
        named = list(filter(None, self.headings))
        if len(named) != 1:
            raise DataError(f"Name the column to use. {self.source} has: {listed(named)}.")
        return named[0]

    def has(self, name: str) -> bool:
        return folded(name) in map(folded, self.headings)

    def column(self, name: str) -> pl.Series:
        """The cells under a heading. Letter case and spaces count only where they tell two apart."""
        if self.headings.count(name) == 1:
            return self.cells.to_series(self.headings.index(name))
        found = [at for at, heading in enumerate(self.headings) if folded(heading) == folded(name)]
        if not found:
            raise DataError(f"{self.source}: {unknown('column', name, filter(None, self.headings))}")
        if len(found) > 1:
            raise DataError(f"{self.source} has {len(found)} columns called {name!r}. Rename all but one.")
        return self.cells.to_series(found[0])

    def numbers(self, name: str, *, finite: bool = True) -> pl.Series:
        """A column as floats, with null for an empty cell."""
        place = f"{self.source}, column {name!r}"
        rows = self.cells.to_series(-1)
        return to_numbers(self.column(name), rows, place, self.decimal, self.likely_decimal, finite=finite)

    def texts(self, name: str) -> pl.Series:
        """A column as trimmed text, with null for an empty cell."""
        return cleaned(self.column(name))

    def read(self, numbers: Sequence[str], texts: Sequence[str] = ()) -> list[Array]:
        """Columns of numbers, then columns of labels, without the rows in which one of them is empty."""
        columns = [*map(self.numbers, numbers), *map(self.texts, texts)]
        self.refuse_summaries(present := columns[0].is_not_null())
        self._refuse_total(columns[0].filter(present), self.cells[ROW].filter(present))
        complete = pl.DataFrame({str(at): column for at, column in enumerate(columns)}).drop_nulls()
        if complete.is_empty():
            raise DataError(f"{self.source} has no rows with a value in {listed([*numbers, *texts])}.")
        self.left_out += len(self.cells) - len(complete)
        return [column.to_numpy() for column in complete]

    def refuse_summaries(self, used: pl.Series | None = None) -> None:
        """Refuse a label such as "Total" in the last rows, or in the last of those that are `used`."""
        end = len(self.cells) if used is None else sum(used.arg_true().tail(1) + 1)
        last = self.cells[:end].tail(_FOOTER_ROWS)
        if used is not None:
            last = last.filter(used[:end].tail(_FOOTER_ROWS))
        for column in last.select(pl.col(pl.String)):
            for at in column.str.contains(_SUMMARY_LABEL).arg_true():
                # A label that recurs is a category, as in "total" and "dissolved".
                if (self.cells[column.name] == column[at]).sum() == 1:
                    raise DataError(
                        f"{self.source}, row {last[ROW][at]}: {column[at].strip()!r} looks like a summary "
                        "of the rows above it, not an observation. Remove or rename that row."
                    )

    def _refuse_total(self, values: pl.Series, rows: pl.Series) -> None:
        above, final = values[:-1], values.tail(1).sum()
        if math.isclose(above.sum(), final) and (above >= 0).all() and above.n_unique() >= _LEAST_SUMMANDS:
            raise DataError(
                f"{self.source}, row {rows[-1]}: {final:g} is the sum of the rows above it. "
                "Remove that row if it is a total, or move it up if it is an observation."
            )


def numbered(frame: pl.DataFrame, first_row: int) -> pl.DataFrame:
    """The columns as `Table.cells` holds them."""
    by_position = frame.rename({name: str(at) for at, name in enumerate(frame.columns)})
    return by_position.with_row_index(ROW, first_row).select(pl.exclude(ROW), ROW)


def folded(name: str) -> str:
    """A heading without what people vary when they type it."""
    return re.sub(r"^# |[\s_]+", "", unicodedata.normalize("NFKC", name)).casefold()
