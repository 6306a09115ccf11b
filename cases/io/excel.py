"""Reads the sheet of an Excel workbook that holds the wanted columns."""

import io
import re
import zipfile
import zlib
from collections.abc import Sequence
from dataclasses import replace

import fastexcel
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from truepost.cases.errors import DataError
from truepost.cases.io.arrow import TEXT, Column, scalar, to_arrow
from truepost.cases.io.files import require_shape, require_size
from truepost.cases.io.layout import OPENING_ROWS, header_and_start, table_of
from truepost.cases.io.table import Table

# A sheet takes several times the memory of a text file, so its limits are lower.
MAX_WORKBOOK = 2**29
MAX_SHEET_CELLS = 30_000_000


def table_from_workbook(content: bytes, source: str, wanted: Sequence[str], decimal: str | None) -> Table:
    try:
        _require_modest(content, source)
        workbook = fastexcel.read_excel(content)
        sheets = {name: _cells(workbook, name, decimal or ".") for name in workbook.sheet_names}
    except (fastexcel.FastExcelError, zipfile.BadZipFile, zlib.error, RuntimeError, IndexError) as problem:
        raise DataError(f"Can't read {source} as a workbook: {str(problem).splitlines()[0]}") from None
    tables, problems = [], []
    for name in filter(sheets.get, sheets):
        try:
            tables.append(_table(f"{source}, sheet {name!r}" if len(sheets) > 1 else source, sheets[name], wanted))
        except DataError as problem:  # A sheet of notes is no reason to refuse the others.
            problems.append(problem)
    if not tables:
        raise problems[0] if problems else DataError(f"{source} has no rows of data.")
    if len(fitting := [table for table in tables if all(map(table.has, wanted))]) > 1:
        raise DataError(f"Both {fitting[0].source} and {fitting[1].source} fit. Save the one you mean as its own file.")
    return replace((fitting or tables)[0], decimal=decimal)


def _require_modest(content: bytes, source: str) -> None:
    """Measure the workbook first: the reader fills a whole rectangle of cells, and aborts without memory."""
    unpacked = f"Unpacked, {source}"
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        if "xl/workbook.xml" not in (names := archive.namelist()):
            raise DataError(f"{source} is an archive but no xlsx workbook. Save it as xlsx or CSV.")
        require_size(unpacked, sum(part.file_size for part in archive.infolist()), MAX_WORKBOOK)
        shared = archive.read("xl/sharedStrings.xml") if "xl/sharedStrings.xml" in names else b""
        lengths = [len(entry) for entry in shared.split(b"<si>")[1:]]
        for name in filter(re.compile(r"xl/worksheets/[^/]+\.xml").fullmatch, names):
            sheet = archive.read(name)
            # Cells that have only a format end in "/>", and take no room.
            letters = set(re.findall(rb' r="([A-Z]+)\d+"[^>/]*>', sheet))
            height = max(map(int, re.findall(rb' r="[A-Z]+(\d{1,9})"[^>/]*>', sheet)), default=0)
            require_shape(source, height, max(map(_column_number, letters), default=0), MAX_SHEET_CELLS)
            uses = re.findall(rb' t="s"[^>]*><v>(\d{1,9})', sheet) if lengths else []
            require_size(unpacked, sum(lengths[int(use)] for use in uses), MAX_WORKBOOK)


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters)))


def _cells(workbook: fastexcel.ExcelReader, name: str, decimal: str) -> list[Column]:
    """A sheet's cells as text that loses nothing."""
    sheet = workbook.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
    if not sheet.width or not sheet.height:
        return []
    texts, errors = sheet.to_arrow_with_errors()
    # Numbers are read a second time, as numbers: their text form is rounded.
    numbers = workbook.load_sheet(name, header_row=None, skip_rows=0, dtypes="float").to_arrow()
    # The reader leaves a formula's error empty, which is right only for #N/A.
    failed = np.zeros(texts.shape, bool)
    for error in errors.errors if errors else []:
        failed[error.offset_position] = "Error(NA)" not in error.detail
    columns = []
    for text, values, errs in zip(texts.columns, numbers.columns, failed.T, strict=True):
        fractional = pc.and_kleene(values.is_valid(), pc.not_equal(values, pc.floor(values)))
        exact = pc.replace_substring(values.cast(TEXT), ".", decimal)
        cells = pc.if_else(fractional, exact, pc.replace_substring_regex(text.cast(TEXT), " 00:00:00$", ""))
        cells = pc.if_else(pc.equal(cells, scalar("")), pa.NA, cells)
        columns.append(pa.chunked_array([pc.if_else(to_arrow(errs), scalar("#ERROR!"), cells)]))
    return columns


def _table(source: str, columns: list[Column], wanted: Sequence[str]) -> Table:
    opening = zip(*(column[:OPENING_ROWS].to_pylist() for column in columns), strict=True)
    header, start = header_and_start([[(cell or "").strip() for cell in row] for row in opening], wanted)
    return table_of(source, header, [column[start:] for column in columns], start + 1)
