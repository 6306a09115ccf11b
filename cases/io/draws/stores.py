"""Reads draws from NetCDF files and Zarr stores."""

import io
import zipfile
import zlib
from bisect import bisect_left
from pathlib import Path
from typing import Any

import xarray as xr

from truepost.cases.errors import DataError, listed
from truepost.cases.io.draws.chains import read_fit, stray_weights
from truepost.cases.io.draws.ragged import Fit
from truepost.cases.io.draws.unfinished import is_nutpie_store
from truepost.cases.io.files import require_size, source_name

NETCDF_SIGNATURES = (b"\x89HDF", b"CDF\x01", b"CDF\x02")
# A store's root has one of these, in formats 3 and 2.
_ZARR_ROOTS = ("zarr.json", ".zgroup")
_READ_GROUPS = ("sample_stats", "recorded", "_sampling_state")


def read_netcdf(content: bytes, source: str) -> Fit:
    return _read(io.BytesIO(content), source, "NetCDF-4", engine="h5netcdf")


def is_zarr_folder(path: Path) -> bool:
    return any((path / name).is_file() for name in _ZARR_ROOTS)


def read_zarr_folder(path: Path) -> Fit:
    # Consolidated metadata may be older than the draws.
    return _read(path, source_name(path), "Zarr", engine="zarr", consolidated=False)


def zipped_zarr(content: bytes, source: str) -> Fit | None:
    """The draws in a zip file, if it holds a Zarr store, at its top or in a folder."""
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            roots = [name for name in archive.namelist() if name.rpartition("/")[2] in _ZARR_ROOTS]
            if not roots:
                return None
            require_size(f"Unpacked, {source}", sum(entry.file_size for entry in archive.infolist()))
            top = min((name[: name.rfind("/") + 1] for name in roots), key=len)
            inside = [name for name in archive.namelist() if name.startswith(top) and not name.endswith("/")]
            files = {name.removeprefix(top): archive.read(name) for name in inside}
    except (zipfile.BadZipFile, zlib.error, RuntimeError, EOFError) as problem:
        raise DataError(f"Can't read {source} as a zip file: {problem}") from None
    from zarr.buffer.cpu import Buffer
    from zarr.storage import MemoryStore

    store = MemoryStore({name: Buffer.from_bytes(data) for name, data in files.items()}, read_only=True)
    return _read(store, source, "Zarr", engine="zarr", consolidated=False)


def _read(store: Any, source: str, kind: str, **options: Any) -> Fit:
    try:
        with xr.open_datatree(store, create_default_indexes=False, **options) as tree:
            posterior = tree.children.get("posterior", tree).to_dataset()
            if not posterior.data_vars:
                raise DataError(f"{source} has no posterior. Its groups are: {listed(tree.children) or 'none'}.")
            groups = {key: tree[key].to_dataset() for key in _READ_GROUPS if key in tree.children}
            groups["posterior"] = posterior
            if is_nutpie_store(tree):
                groups = _worth_reading(groups)
            for name, held in stray_weights(tree).items():
                groups[name] = xr.Dataset({name: held})
            require_size(f"Unpacked, {source}", sum(group.nbytes for group in groups.values()))
            groups = {key: _indexed(group.load()) for key, group in groups.items()}
            if "warmup_posterior" in tree.children:
                groups["warmup_posterior"] = xr.Dataset()
            return read_fit(xr.DataTree.from_dict({"/": xr.Dataset(attrs=tree.attrs), **groups}))
    except DataError:
        raise
    except (OSError, ValueError, KeyError, TypeError, IndexError, RuntimeError) as problem:
        raise DataError(f"Can't read {source} as {kind}: {problem}") from None


def _worth_reading(groups: dict[str, xr.Dataset]) -> dict[str, xr.Dataset]:
    """nutpie lays out room for every draw and statistic, in tiny chunks that take long to read even when empty."""
    stats = groups["sample_stats"][["diverging", "energy", "logp"]]
    end = bisect_left(range(stats.sizes["draw"]), True, key=lambda at: bool(stats["logp"][:, at].isnull().all()))
    # One unwritten draw stays, to show that the run did not finish.
    return {key: group.isel(draw=slice(end + 1)) for key, group in (groups | {"sample_stats": stats}).items()}


def _indexed(group: xr.Dataset) -> xr.Dataset:
    """Indexes would have been read in full before the size was known, so they are made only now."""
    return group.assign_coords({key: group[key].values for key in group.dims if key in group.coords})
