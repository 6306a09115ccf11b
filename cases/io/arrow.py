"""Between Arrow and NumPy. pyarrow's own conversions import pandas, which takes longer than reading most files."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from truepost.cases.validation import Array

type Column = pa.ChunkedArray
TEXT = pa.large_string()


def scalar(text: str, start: int = 0) -> Any:
    """`text[start:]`, with only one copy made."""
    offsets = np.array([len(text[:start].encode()), len(data := text.encode())], np.int64)
    return pa.Array.from_buffers(TEXT, 1, [None, pa.py_buffer(offsets), pa.py_buffer(data)])[0]


def to_arrow(values: Array) -> Any:
    data = np.packbits(values, bitorder="little") if values.dtype == bool else values
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [None, pa.py_buffer(data)])


def to_mask(flags: Column) -> Array:
    """False for null."""
    return np.from_dlpack(pc.and_kleene(flags, flags.is_valid()).cast(pa.uint8()).combine_chunks()).view(bool)


def to_floats(column: Column) -> Array:
    """NaN for null."""
    values = column.cast("f8", safe=False)
    values = pc.coalesce(values, scalar("nan").cast("f8")) if values.null_count else values
    return np.from_dlpack(values.combine_chunks(pa.system_memory_pool()))


def matches(column: Column, pattern: str) -> Array:
    return to_mask(pc.match_substring_regex(column, pattern))
