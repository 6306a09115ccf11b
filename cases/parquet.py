"""Reads Parquet files."""

import io

import polars as pl
import polars.selectors as cs
import pyarrow
import pyarrow.parquet

from truepost.cases.errors import DataError
from truepost.cases.files import require_shape, require_size
from truepost.cases.table import Table, numbered


def table_from_parquet(content: bytes, source: str, decimal: str | None) -> Table:
    unpacked = f"Unpacked, {source}"
    try:
        # polars does not tell the unpacked size before it unpacks.
        layout = pyarrow.parquet.read_metadata(io.BytesIO(content))
        require_shape(source, layout.num_rows, layout.num_columns)
        require_size(unpacked, sum(layout.row_group(at).total_byte_size for at in range(layout.num_row_groups)))
        flat = pl.scan_parquet(content).select(~cs.nested() & ~cs.binary())
        frame = flat.with_columns((~cs.numeric() & ~cs.boolean() & ~cs.duration()).cast(pl.String)).collect()
    except (
        OSError,
        pyarrow.ArrowException,
        pl.exceptions.PolarsError,
        pl.exceptions.PanicException,
    ) as problem:
        raise DataError(f"Can't read {source} as Parquet: {str(problem).splitlines()[0][:200]}") from None
    if frame.is_empty():
        raise DataError(f"{source} has no rows of data.")
    # A repeated text is stored once, until it is trimmed.
    texts = frame.select(cs.string())
    require_size(unpacked, sum(int(text.str.len_bytes().cast(pl.Int64).sum()) for text in texts))
    frame = frame.with_columns(cs.duration().dt.to_string())
    return Table(source, frame.columns, numbered(frame, 1), decimal)
