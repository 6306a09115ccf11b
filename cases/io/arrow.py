"""Between Arrow and NumPy. pyarrow's own conversions import pandas, which takes longer than reading most files."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from truepost.cases.validation import Array

type Column = pa.ChunkedArray
TEXT = pa.large_string()
# Arrow's own pool holds on to what it frees, and is slower for a single read.
POOL = pa.system_memory_pool()


def scalar(text: str | bytes, start: int = 0) -> Any:
    """The text from the byte `start` on. Bytes are not copied."""
    data = pa.py_buffer(text.encode() if isinstance(text, str) else text)
    return pa.Array.from_buffers(TEXT, 1, [None, pa.py_buffer(np.array([start, data.size], np.int64)), data])[0]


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
    return np.from_dlpack(values.chunk(0) if values.num_chunks == 1 else values.combine_chunks(POOL))


def holds(text: Any, pattern: str) -> bool:
    """Whether a `scalar` matches. On long texts this is far quicker than `re`."""
    return bool(pc.match_substring_regex(text, pattern).as_py())


def matches(column: Column, pattern: str) -> Array:
    return to_mask(pc.match_substring_regex(column, pattern))
