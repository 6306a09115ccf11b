"""Reads one column of a long text file straight into floats, without holding its cells as text."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pyarrow as pa
from pyarrow.csv import ConvertOptions, ParseOptions, ReadOptions, read_csv

from truepost.cases.errors import DataError
from truepost.cases.io.arrow import POOL, holds, scalar, to_arrow, to_floats
from truepost.cases.io.csv import OPENING_SIZE, separator_of, table_from_text
from truepost.cases.io.files import MAX_CELLS, decoded, require_shape
from truepost.cases.io.layout import OPENING_ROWS
from truepost.cases.io.table import SUMMARY_WORDS, Table
from truepost.cases.validation import MAX_MAGNITUDE

_SAMPLE_BYTES = 2**18
# The start of whatever `layout` may take for a remark.
_NOTE = r'(?i)(^|[\r\n])"?(#|```|sep=|sources?:|notes?:|\(\d+ row)'


def read_directly(content: bytes, source: str, wanted: Sequence[str], decimal: str | None) -> Table | None:
    """The one `wanted` column, unless anything calls for a look at the text: notes, gaps, odd cells or rows."""
    if len(content) <= OPENING_SIZE or b"\0" in content:
        return None
    with suppress(DataError, pa.ArrowInvalid):
        opening = content[: content.rfind(b"\n", 0, _SAMPLE_BYTES) + 1]
        sample = table_from_text(text := decoded(opening, source), source, wanted, decimal)
        at, first = sample.position(name := wanted[0] if wanted else sample.only_column()), sample.rows[0]
        start = sum(map(len, opening.splitlines(keepends=True)[: first - 1]))
        separator, mark = separator_of(text, source, decimal), decimal or sample.likely_decimal
        if len(sample.rows) < OPENING_ROWS or mark not in (".", ",") or not _is_plain(content, start, separator):
            return None
        if len(content) > 4 * MAX_CELLS:  # Counting is slow, and a smaller file fits in memory anyway.
            require_shape(source, content.count(b"\n"), len(sample.headings))
        names = list(map(str, range(len(sample.headings))))
        reading = ReadOptions(column_names=names, use_threads=False)  # Threads hold many parsed blocks at once.
        parsing = ParseOptions(delimiter=separator, newlines_in_values=b'"' in content, ignore_empty_lines=False)
        floats = ConvertOptions(column_types={names[at]: "f8"}, include_columns=[names[at]], decimal_point=mark)
        floats.null_values = []
        values = to_floats(read_csv(pa.py_buffer(content)[start:], reading, parsing, floats, POOL)[0])
        require_shape(source, len(values), len(names))
        # The opening shows that this is the right column. NaN fails both tests.
        same = np.array_equal(values[: len(sample.rows)], sample.numbers(name))
        if same and max(values.max(), -values.min()) <= MAX_MAGNITUDE:
            columns, rows = [pa.chunked_array([to_arrow(values)])], range(first, first + len(values))
            return replace(sample, headings=[sample.headings[at]], columns=columns, rows=rows)
    return None


def _is_plain(content: bytes, start: int, separator: str) -> bool:
    """Whether the rows from `start` on are free of notes, summaries and loose quotes."""
    body, cell = scalar(content, start), f'(("[^"]*")+|[^"{separator}\r\n]*)'
    # Single bytes are found many times faster than patterns.
    return not (
        separator == " "
        or holds(scalar(content, max(start, len(content) - OPENING_SIZE)), rf"\b{SUMMARY_WORDS}\b")
        or (any(sign in content for sign in b"#`=:(") and holds(body, _NOTE))
        or (b'"' in content and not holds(body, f"^{cell}([{separator}\r\n]{cell})*$"))
    )
