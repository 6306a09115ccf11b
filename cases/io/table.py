"""A table of users' cells, from which named columns are read as numbers or labels."""

import math
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import product

import numpy as np
import pyarrow.compute as pc

from truepost.cases.errors import DataError, listed, unknown
from truepost.cases.io.arrow import TEXT, Column, to_arrow, to_mask
from truepost.cases.io.numbers import Rows, cleaned, to_numbers
from truepost.cases.validation import Array

SUMMARY_WORDS = (
    r"(?i:(grand |sub-?)?totals?|sum|summe|gesamt|mean|average|avg|mittelwert|moyenne|median"
    r"|sd|std|st\.? ?dev\.?|standard deviation)"
)
_SUMMARY_LABEL = re.compile(rf"\s*{SUMMARY_WORDS}\s*(:|\(.*\))?\s*$")
# Summaries are looked for among this many last rows.
_FOOTER_ROWS = 10
# Among fewer different values, the last can be the sum of the others by chance.
_MIN_SUMMANDS = 5


@dataclass
class Table:
    """Cells under their headings."""

    source: str
    headings: list[str]
    columns: list[Column]
    rows: Rows
    decimal: str | None = None
    """The decimal mark that the user stated."""
    likely_decimal: str | None = "."
    """The decimal mark that the file as a whole suggests."""
    left_out: int = 0
    """How many rows have been dropped for an empty cell."""
    blank_rows: int = 0
    """How many wholly empty rows stood among the others."""
    vectors: dict[str, Column] = field(default_factory=dict)
    """Columns whose cells are lists, which only draws can use."""

    def only_column(self) -> str:
        named = list(filter(None, self.headings))
        if len(named) != 1:
            raise DataError(f"Name the column to use. {self.source} has: {listed(named)}.")
        return named[0]

    def has(self, name: str) -> bool:
        return folded(name) in map(folded, self.headings)

    def filtered(self, kept: Array) -> "Table":
        mask = to_arrow(kept)
        return replace(self, columns=[column.filter(mask) for column in self.columns], rows=np.asarray(self.rows)[kept])

    def position(self, name: str) -> int:
        """Where a heading stands. Letter case and spaces count only where they tell two apart."""
        if self.headings.count(name) == 1:
            return self.headings.index(name)
        found = [at for at, heading in enumerate(self.headings) if folded(heading) == folded(name)]
        if not found:
            raise DataError(f"{self.source}: {unknown('column', name, filter(None, self.headings))}")
        if len(found) > 1:
            raise DataError(f"{self.source} has {len(found)} columns called {name!r}. Rename all but one.")
        return found[0]

    def texts(self, name: str) -> Column:
        """A column as trimmed text, with null for an empty cell."""
        return cleaned(self.columns[self.position(name)])

    def numbers(self, name: str, *, finite: bool = True) -> Array:
        """A column as floats, with NaN for an empty cell."""
        place, cells = f"{self.source}, column {name!r}", self.columns[self.position(name)]
        return to_numbers(cells, self.rows, place, self.decimal, self.likely_decimal, finite=finite)

    def read(self, numbers: Sequence[str], texts: Sequence[str] = ()) -> list[Array]:
        """Columns of numbers, then columns of labels, without the rows in which one of them is empty."""
        values, labels = list(map(self.numbers, numbers)), list(map(self.texts, texts))
        filled = [*(~np.isnan(own) for own in values), *(to_mask(own.is_valid()) for own in labels)]
        if not (complete := np.all(filled, axis=0)).any():
            raise DataError(f"{self.source} has no rows with a value in {listed([*numbers, *texts])}.")
        self.refuse_summaries(filled[0])
        for own in values[:1]:
            self._refuse_total(own if complete.all() else own[filled[0]], filled[0])
        self.left_out += len(complete) - int(np.count_nonzero(complete))
        values += [np.array(own.to_pylist(), object) for own in labels]
        return values if complete.all() else [own[complete] for own in values]

    def refuse_summaries(self, used: Array) -> None:
        """Refuse a label such as "Total" in the last of the rows that are `used`."""
        end = len(used) - int(used[::-1].argmax())
        last = [at for at in range(max(0, end - _FOOTER_ROWS), end) if used[at]]
        for column, at in product((column for column in self.columns if column.type == TEXT), last):
            label = column[at].as_py() or ""
            # A label that recurs is a category, as in "total" and "dissolved".
            if _SUMMARY_LABEL.match(label) and to_mask(pc.equal(column, column[at])).sum() == 1:
                raise DataError(
                    f"{self.source}, row {self.rows[at]}: {label.strip()!r} looks like a summary "
                    "of the rows above it, not an observation. Remove or rename that row."
                )

    def _refuse_total(self, values: Array, used: Array) -> None:
        above, final = values[:-1], values[-1]
        if math.isclose(above.sum(), final) and (above >= 0).all() and len(np.unique(above)) >= _MIN_SUMMANDS:
            raise DataError(
                f"{self.source}, row {self.rows[np.flatnonzero(used)[-1]]}: {final:g} is the sum of the rows above it. "
                "Remove that row if it is a total, or move it up if it is an observation."
            )


def folded(name: str) -> str:
    """A heading without what people vary when they type it."""
    return re.sub(r"^# |[\s_]+", "", unicodedata.normalize("NFKC", name)).casefold()
