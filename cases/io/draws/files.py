"""Reads other programs' draws: ArviZ NetCDF, Zarr, CmdStan CSV, CODA, NumPy's npz and plain tables."""

import io
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import xarray as xr

from truepost.cases.errors import DataError, listed
from truepost.cases.io.csv import table_from_text
from truepost.cases.io.draws.chains import read_fit, tidied
from truepost.cases.io.draws.cmdstan import is_cmdstan, read_cmdstan
from truepost.cases.io.draws.coda import CODA_NAME, is_coda, read_coda
from truepost.cases.io.draws.ragged import Fit, joined
from truepost.cases.io.draws.stores import NETCDF_SIGNATURES, is_zarr_folder, read_netcdf, read_zarr_folder, zipped_zarr
from truepost.cases.io.draws.tables import from_columns, holds_labels, is_counter
from truepost.cases.io.draws.values import unreadable
from truepost.cases.io.files import read_bytes, require_size, source_name
from truepost.cases.io.formats import table_or_text
from truepost.cases.io.numbers import cleaned
from truepost.cases.io.table import Table
from truepost.cases.validation import Array

_SUFFIXES = (".csv", ".tsv", ".parquet", ".nc", ".zarr")
# As many as might set chains apart.
MAX_BLANK_ROWS, MAX_BLANK_SHARE = 10, 0.01


def read_draws(paths: Sequence[str | Path], decimal: str | None = None) -> xr.DataTree:
    """Read files or folders of draws, each holding one or more chains, in the form that `as_chains` returns."""
    if not paths:
        raise DataError("No files of draws are given.")
    fits: list[Fit] = []
    coda: list[tuple[Path, str]] = []
    notes: list[str] = []
    for given in map(Path, paths):
        files = [given]
        if given.is_dir() and not is_zarr_folder(given):
            files = _files_in(given)
            notes.append(f"Read from the folder {given.resolve().name}: {listed(file.name for file in files)}.")
        for path in files:
            if isinstance(found := _read(path, decimal), Fit):
                fits.append(found)
            else:
                coda.append((path, found))
    return joined([tidied(fit) for fit in (*fits, *read_coda(coda))]).noting(*notes).to_tree()


def _files_in(folder: Path) -> list[Path]:
    """CODA files if there are any, as the model and its data often lie beside them, and else all tables and stores."""
    try:
        shown = [path for path in folder.iterdir() if not path.name.startswith(".")]
    except OSError as problem:
        raise DataError(f"Can't read {folder}: {problem.strerror}.") from None
    found = [path for path in shown if CODA_NAME.fullmatch(path.name)]
    if not any("index" in path.name.lower() for path in found):
        found += [path for path in shown if path.suffix.lower() in _SUFFIXES]
    # Beside other draws, arrays are more likely the data.
    if not (found := found or [path for path in shown if path.suffix.lower() == ".npz"]):
        raise DataError(f"The folder {folder} is no Zarr store, and has no CODA files or any in {listed(_SUFFIXES)}.")
    return sorted(found, key=lambda path: (len(path.name), path.name))


def _read(path: Path, decimal: str | None) -> Fit | str:
    """A file's chains, or the text of a CODA file, which means nothing by itself."""
    if is_zarr_folder(path):
        return read_zarr_folder(path)
    source, content = source_name(path), read_bytes(path)
    if content.startswith(NETCDF_SIGNATURES):
        return read_netcdf(content, source)
    if content.startswith(b"PK\x03\x04") and (fit := zipped_zarr(content, source) or _from_npz(content, source)):
        return fit
    if isinstance(text := table_or_text(content, source, (), decimal), Table):
        return _from_table(text)
    if is_cmdstan(text):
        fit = _from_table(*read_cmdstan(text, source, decimal))
        return fit.replacing(posterior=fit.posterior.drop_attrs(deep=False))
    return text if is_coda(path, text) else _from_table(table_from_text(text, source, (), decimal))


def _from_npz(content: bytes, source: str) -> Fit | None:
    """The draws in a zip file, if it holds NumPy's arrays."""
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            found = [entry for entry in archive.infolist() if entry.filename.endswith(".npy")]
            require_size(f"Unpacked, {source}", sum(entry.file_size for entry in found))
            arrays = {
                own.filename[:-4]: np.lib.format.read_array(archive.open(own), allow_pickle=False) for own in found
            }
    except (ValueError, MemoryError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error) as problem:
        raise DataError(f"Can't read {source} as npz: {problem}") from None
    return read_fit(arrays) if arrays else None


def _from_table(table: Table, skipped: int = 0) -> Fit:
    table.refuse_summaries(np.ones(len(table.rows), bool))
    # Cut after reading, so that a stray row can't hide among the warm-up and shift the count.
    columns = ((heading, values[skipped:]) for heading, values in _columns(table))
    fit = from_columns(columns, table.source, np.asarray(table.rows)[skipped:])
    return fit.noting(*_on_blank_rows(table))


def _on_blank_rows(table: Table) -> list[str]:
    """With no counter in it, a draw that is all NaN is saved as a blank row, just as a gap in the layout is."""
    blank, spacings = table.blank_rows, np.diff(table.rows)
    if not blank or any(map(is_counter, table.headings)) or len(set(spacings)) < 2:
        return []
    if blank > max(MAX_BLANK_ROWS, MAX_BLANK_SHARE * len(table.rows)):
        raise DataError(
            f"{table.source} has {blank:,} empty rows among its draws, which may be draws that are all NaN. "
            "Save it with a column that numbers the draws, or remove those rows if they are only layout."
        )
    return [f"{table.source}: {blank:,} empty row(s) were taken for layout, not for draws that are all NaN."]


def _columns(table: Table) -> Iterator[tuple[str, Array]]:
    for heading, cells in zip(table.headings, table.columns, strict=True):
        try:
            yield heading, table.numbers(heading, finite=False)
        except DataError as problem:
            yield heading, cleaned(cells).to_numpy() if holds_labels(heading) else unreadable(str(problem), len(cells))
    yield from ((heading, cells.to_numpy()) for heading, cells in table.vectors.items())
