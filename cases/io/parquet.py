"""Reads Parquet files."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from truepost.cases.errors import DataError
from truepost.cases.io.arrow import TEXT, Column, scalar
from truepost.cases.io.files import require_shape, require_size
from truepost.cases.io.table import Table

_NESTED_OR_BINARY = re.compile("list<|struct<|map<|extension<|binary")
_LIST_OF_NUMBERS = re.compile(r"(\w*list<\w+: )+(u?int|float|double|bool)")


def table_from_parquet(content: bytes, source: str, decimal: str | None) -> Table:
    unpacked = f"Unpacked, {source}"
    try:
        layout = pq.ParquetFile(pa.py_buffer(content)).metadata
        groups, leaves = list(map(layout.row_group, range(layout.num_row_groups))), range(layout.num_columns)
        require_shape(source, layout.num_rows, layout.num_columns)
        require_size(unpacked, sum(group.total_byte_size for group in groups))
        # Lists hold more values than they have cells.
        require_shape(source, sum(group.column(at).num_values for group in groups for at in leaves), 1)
        # As dictionaries, repeated texts can be measured before they take up room.
        frame = pq.ParquetFile(pa.py_buffer(content), read_dictionary=leaves).read()
        named = list(zip(frame.column_names, frame.columns, strict=True))
        flat = [(name, own) for name, own in named if not _NESTED_OR_BINARY.search(str(own.type))]
        texts = [chunk for _, column in flat if pa.types.is_dictionary(column.type) for chunk in column.chunks]
        sizes = (pc.sum(pc.binary_length(own.dictionary).take(own.indices), min_count=0).as_py() for own in texts)
        require_size(unpacked, sum(sizes))
        columns = [_numbers_or_text(column) for _, column in flat]
    except (OSError, pa.ArrowException) as problem:
        raise DataError(f"Can't read {source} as Parquet: {str(problem).splitlines()[0][:200]}") from None
    if not frame.num_rows:
        raise DataError(f"{source} has no rows of data.")
    lists = {name: own for name, own in named if _LIST_OF_NUMBERS.match(str(own.type))}
    return Table(source, [name for name, _ in flat], columns, np.arange(frame.num_rows) + 1, decimal, vectors=lists)


def _numbers_or_text(column: Column) -> Column:
    if pa.types.is_duration(kind := column.type):  # Without its unit, it would pass for a number.
        return pc.binary_join_element_wise(column.cast(TEXT), scalar(kind.unit), scalar(" "))
    numeric = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean)
    return column if any(test(kind) for test in numeric) else column.cast(TEXT)
