"""Reads a table from a file of any supported format, which its content tells."""

from collections.abc import Sequence
from pathlib import Path

from truepost.cases.errors import DataError
from truepost.cases.io.csv import table_from_text
from truepost.cases.io.direct import read_directly
from truepost.cases.io.files import decoded, read_bytes, source_name
from truepost.cases.io.table import Table


def read_table(path: str | Path, wanted: Sequence[str] = (), decimal: str | None = None, alone: bool = False) -> Table:
    """Read a file. The `wanted` columns point to the header, and to the sheet of a workbook.

    With `alone`, the table may hold no other columns.
    """
    source, content = source_name(path), read_bytes(path)
    if alone and len(wanted) <= 1 and (table := read_directly(content, source, wanted, decimal)):
        return table
    found = table_or_text(content, source, wanted, decimal)
    del content  # It may be large.
    return found if isinstance(found, Table) else table_from_text(found, source, wanted, decimal)


def table_or_text(content: bytes, source: str, wanted: Sequence[str], decimal: str | None) -> Table | str:
    """The table in a workbook or a Parquet file, or else the file's text."""
    if decimal not in (None, ".", ","):
        raise DataError(f"The decimal mark is '.' or ',', not {decimal!r}.")
    # These readers are imported late, so that text files don't wait for them.
    if content.startswith(b"PAR1\x15"):
        from truepost.cases.io.parquet import table_from_parquet

        return table_from_parquet(content, source, decimal)
    if content.startswith(b"PK\x03\x04"):
        from truepost.cases.io.excel import table_from_workbook

        return table_from_workbook(content, source, wanted, decimal)
    if content.startswith(b"\xd0\xcf\x11\xe0"):
        raise DataError(f"{source} is an old or password-protected workbook. Save it as xlsx or CSV.")
    return decoded(content, source)
