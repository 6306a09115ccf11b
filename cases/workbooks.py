"""Reads the sheet of an Excel workbook that holds the wanted columns."""

import io
import re
import zipfile
import zlib
from collections.abc import Sequence
from dataclasses import replace

import fastexcel
import polars as pl

from truepost.cases.errors import DataError
from truepost.cases.files import require_shape, require_size
from truepost.cases.layout import NO_HEADER, OPENING_ROWS, find_header, first_observation, table_of
from truepost.cases.table import Table

# A sheet takes several times the memory of a text file, so its limits are lower.
LARGEST_WORKBOOK = 2**29
MOST_SHEET_CELLS = 30_000_000


def table_from_workbook(content: bytes, source: str, wanted: Sequence[str], decimal: str | None) -> Table:
    try:
        _require_modest(content, source)
        workbook = fastexcel.read_excel(content)
        several = len(workbook.sheet_names) > 1
        sheets = {
            f"{source}, sheet {name!r}" if several else source: cells
            for name in workbook.sheet_names
            if not (cells := _cells(workbook, name, decimal or ".")).is_empty()
        }
    except (fastexcel.FastExcelError, zipfile.BadZipFile, zlib.error, RuntimeError, IndexError) as problem:
        raise DataError(f"Can't read {source} as a workbook: {str(problem).splitlines()[0]}") from None
    tables, problems = [], []
    for place, cells in sheets.items():
        try:
            tables.append(_table(place, cells, wanted))
        except DataError as problem:
            # A sheet of notes is no reason to refuse the others.
            problems.append(problem)
    if not tables:
        raise problems[0] if problems else DataError(f"{source} has no rows of data.")
    fitting = [table for table in tables if all(map(table.has, wanted))]
    if len(fitting) > 1:
        raise DataError(f"Both {fitting[0].source} and {fitting[1].source} fit. Save the one you mean as its own file.")
    return replace((fitting or tables)[0], decimal=decimal)


def _require_modest(content: bytes, source: str) -> None:
    """Measure the workbook first: the reader fills a whole rectangle of cells, and aborts without memory."""
    unpacked = f"Unpacked, {source}"
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        names = archive.namelist()
        if "xl/workbook.xml" not in names:
            raise DataError(f"{source} is an archive but no xlsx workbook. Save it as xlsx or CSV.")
        require_size(unpacked, sum(part.file_size for part in archive.infolist()), LARGEST_WORKBOOK)
        shared = archive.read("xl/sharedStrings.xml") if "xl/sharedStrings.xml" in names else b""
        lengths = [len(entry) for entry in shared.split(b"<si>")[1:]]
        for name in filter(re.compile(r"xl/worksheets/[^/]+\.xml").fullmatch, names):
            sheet = archive.read(name)
            # Cells that have only a format end in "/>", and take no room.
            letters = set(re.findall(rb' r="([A-Z]+)\d+"[^>/]*>', sheet))
            height = max(map(int, re.findall(rb' r="[A-Z]+(\d{1,9})"[^>/]*>', sheet)), default=0)
            require_shape(source, height, max(map(_column_number, letters), default=0), MOST_SHEET_CELLS)
            uses = re.findall(rb' t="s"[^>]*><v>(\d{1,9})', sheet) if lengths else []
            require_size(unpacked, sum(lengths[int(use)] for use in uses), LARGEST_WORKBOOK)


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters)))


def _cells(workbook: fastexcel.ExcelReader, name: str, decimal: str) -> pl.DataFrame:
    """A sheet's cells as text that loses nothing."""
    sheet = workbook.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
    if not sheet.width:
        return pl.DataFrame()
    batch, errors = sheet.to_arrow_with_errors()
    # Numbers are read a second time, as numbers: their text form is rounded.
    numbers = workbook.load_sheet(name, header_row=None, skip_rows=0, dtypes="float").to_polars()
    # The reader leaves a formula's error empty, which is right only for #N/A.
    failed: dict[int, list[int]] = {}
    for error in errors.errors if errors else []:
        if "Error(NA)" not in error.detail:
            row, column = error.offset_position
            failed.setdefault(column, []).append(row)
    return pl.DataFrame(
        _unrounded(text, values, decimal).scatter(failed.get(at, []), "#ERROR!").alias(str(at))
        for at, (text, values) in enumerate(zip(pl.DataFrame(batch), numbers, strict=True))
    )


def _unrounded(text: pl.Series, values: pl.Series, decimal: str) -> pl.Series:
    fractional = (values != values.floor()).fill_null(False)
    exact = values.cast(pl.String).str.replace(".", decimal, literal=True)
    return exact.zip_with(fractional, text.str.strip_suffix(" 00:00:00"))


def _table(source: str, cells: pl.DataFrame, wanted: Sequence[str]) -> Table:
    rows = [[(cell or "").strip() for cell in row] for row in cells.head(OPENING_ROWS).rows()]
    header = find_header(rows, wanted)
    start = first_observation(rows, header)
    return table_of(source, rows[header] if header != NO_HEADER else [], cells[start:], start + 1)
