"""A table of users' cells, from which named columns are read as numbers or labels."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import polars as pl

from truepost.cases.arrays import Array
from truepost.cases.cells import cleaned, to_numbers
from truepost.cases.errors import DataError, listed, unknown

ROW = "\0row"
"""The column that holds each row's number in the file. No heading can have this name."""

_FOOTER_WORDS = r"(?i)^(grand )?(totals?|sum|mean|average):?$"


@dataclass
class Table:
    """Cells under their headings. `left_out` counts the rows that reading dropped for an empty cell."""

    source: str
    headings: list[str]
    cells: pl.DataFrame
    """One column for each heading, named by its position, then `ROW`."""
    decimal: str | None = None
    """The decimal mark that the user, or else the rest of the file, says is in use."""
    left_out: int = field(default=0, init=False)

    def only_column(self) -> str:
        if len(self.headings) != 1:
            raise DataError(f"Name the column to use. {self.source} has: {listed(self.headings)}.")
        return self.headings[0]

    def has(self, name: str) -> bool:
        return _folded(name) in map(_folded, self.headings)

    def column(self, name: str) -> pl.Series:
        """The cells under a heading. Letter case and spaces count only where they tell two apart."""
        found = [at for at, heading in enumerate(self.headings) if heading == name] or [
            at for at, heading in enumerate(self.headings) if _folded(heading) == _folded(name)
        ]
        if not found:
            raise DataError(f"{self.source}: {unknown('column', name, self.headings)}")
        if len(found) > 1:
            raise DataError(f"{self.source} has {len(found)} columns called {name!r}. Rename all but one.")
        return self.cells.to_series(found[0])

    def numbers(self, name: str, *, finite: bool = True) -> pl.Series:
        """A column as floats, with null for an empty cell."""
        place = f"{self.source}, column {name!r}"
        return to_numbers(self.column(name), self.cells[ROW], place, self.decimal, finite=finite)

    def texts(self, name: str) -> pl.Series:
        """A column as trimmed text, with null for an empty cell."""
        return cleaned(self.column(name))

    def read(self, numbers: Sequence[str], texts: Sequence[str] = ()) -> list[Array]:
        """Columns of numbers, then columns of labels, without the rows in which one of them is empty."""
        columns = [*map(self.numbers, numbers), *map(self.texts, texts)]
        self._refuse_footer(columns[0])
        complete = pl.DataFrame({str(at): column for at, column in enumerate(columns)}).drop_nulls()
        if complete.is_empty():
            raise DataError(f"{self.source} has no rows with a value in {listed([*numbers, *texts])}.")
        self.left_out = len(self.cells) - len(complete)
        return [column.to_numpy() for column in complete]

    def _refuse_footer(self, values: pl.Series) -> None:
        last = self.cells.filter(values.is_not_null()).tail(1)
        for column in last.drop(ROW):
            text = cleaned(column)
            if text.str.contains(_FOOTER_WORDS).any():
                raise DataError(
                    f"{self.source}, row {last[ROW][0]}: {text[0]!r} looks like a summary of the rows "
                    "above it, not an observation. Remove that row, or leave it out with --where."
                )


def _folded(name: str) -> str:
    return re.sub(r"[\s_]+", "", name).casefold()
