"""Reads other programs' draws: ArviZ NetCDF, CmdStan CSV, CODA and plain CSV."""

import math
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl
import xarray as xr

from truepost.cases.arrays import Array
from truepost.cases.errors import DataError
from truepost.cases.files import LARGEST_FILE, decoded, read_bytes, read_table, table_from_text
from truepost.cases.table import Table

type Chain = dict[str, Array]

_CHAIN_HEADINGS = (".chain", "chain", "chains", "chain__", "chain_id")
_DRAW_HEADINGS = (".iteration", "iteration", "iter", "draw", "iter__", ".draw", "draw__")
_NETCDF_SIGNATURES = (b"\x89HDF", b"CDF\x01", b"CDF\x02")
_CODA_INDEX = re.compile(rb"\A(?:\xef\xbb\xbf)?(?:[A-Za-z]\S*[ \t]+\d+[ \t]+\d+\s*(?:\n|\Z))+\s*\Z")
_CODA_CHAIN = re.compile(rb"\A\s*\d+[ \t]+\S+\s*\n\s*\d+[ \t]+\S+\s*\n")
# Enough of a file's start to tell its format, and to hold a whole CODA index.
_OPENING_BYTES = 2**20


def read_draws(paths: Sequence[str | Path], decimal: str | None = None) -> xr.DataTree:
    """Read files of draws, each holding one or more chains, as an ArviZ DataTree.

    Chains of unequal length are cut to the shortest, and ``attrs["notes"]`` says so.
    """
    openings = [(Path(path), _opening(Path(path))) for path in paths]
    netcdf = [path for path, opening in openings if opening.startswith(_NETCDF_SIGNATURES)]
    if netcdf:
        if len(netcdf) < len(paths):
            raise DataError("NetCDF files can't be checked together with files of other formats.")
        return _from_netcdf(netcdf)
    indexes = [path for path, opening in openings if _CODA_INDEX.match(opening)]
    others = [(path, opening) for path, opening in openings if path not in indexes]
    if indexes or any(_CODA_CHAIN.match(opening) and path.suffix != ".tsv" for path, opening in others):
        return _tree(_from_coda(indexes, [path for path, _ in others]))
    chains = []
    for path, opening in others:
        is_stan = b"stan_version_major" in opening[:200]
        chains += [_from_cmdstan(path)] if is_stan else _from_table(read_table(path, decimal=decimal))
    return _tree(chains)


def _opening(path: Path) -> bytes:
    if str(path) == "-":
        return b""
    try:
        if path.stat().st_size > LARGEST_FILE:
            raise DataError(f"{path} is larger than the limit of {LARGEST_FILE // 2**30} GiB.")
        with path.open("rb") as file:
            return file.read(_OPENING_BYTES)
    except OSError as problem:
        raise DataError(f"Can't read {path}: {problem.strerror}.") from None


def _from_netcdf(paths: Sequence[Path]) -> xr.DataTree:
    groups: dict[str, list[xr.Dataset]] = {"posterior": [], "sample_stats": []}
    for path in paths:
        try:
            with xr.open_datatree(path) as tree:
                groups["posterior"].append(tree.children.get("posterior", tree).to_dataset().load())
                if "sample_stats" in tree.children:
                    groups["sample_stats"].append(tree.children["sample_stats"].to_dataset().load())
        except (OSError, ValueError, KeyError, TypeError) as problem:
            raise DataError(f"Can't read {path.name} as NetCDF: {problem}") from None
    try:
        return xr.DataTree.from_dict(
            {
                name: xr.concat(parts, "chain", join="exact") if len(parts) > 1 else parts[0]
                for name, parts in groups.items()
                if len(parts) == len(paths)
            }
        )
    except ValueError:
        raise DataError("The NetCDF files differ in their variables or numbers of draws.") from None


def _from_cmdstan(path: Path) -> Chain:
    text = decoded(read_bytes(path), path.name)
    settings = dict(re.findall(r"^#\s*(\w+) ?= ?(\S+)", text[:_OPENING_BYTES], re.MULTILINE))
    warm_up = 0
    if settings.get("save_warmup", "0").lower() in ("1", "true"):
        iterations, thin = settings.get("num_warmup", settings.get("warmup", "")), settings.get("thin", "1")
        if not (iterations.isdecimal() and thin.isdecimal() and int(thin)):
            raise DataError(f"{path.name} holds warm-up rows, but its header does not say how many.")
        warm_up = math.ceil(int(iterations) / int(thin))
    elif settings.get("method") == "variational":
        warm_up = 1  # The first row is the approximation's mean and no draw.
    table = table_from_text(re.sub(r"^#.*", "", text, flags=re.MULTILINE), path.name)
    return {name: values[warm_up:] for name, values in _columns(table).items()}


def _from_coda(indexes: Sequence[Path], chain_paths: Sequence[Path]) -> list[Chain]:
    indexes = indexes or sorted(chain_paths[0].parent.glob(chain_paths[0].name.split("chain")[0] + "index*"))
    if len(indexes) != 1:
        raise DataError("CODA draws need exactly one index file, such as CODAindex.txt, beside the chains.")
    index = indexes[0]
    chain_paths = chain_paths or sorted(index.parent.glob(index.name.split("index")[0] + "chain*"))
    if not chain_paths:
        raise DataError(f"{index.name} is a CODA index, but no chain files are given.")
    chains = []
    for path in chain_paths:
        try:
            spans = [line.split() for line in decoded(read_bytes(index), index.name).strip().splitlines()]
            lines = decoded(read_bytes(path), path.name).replace("NA", "nan").splitlines()
            values = np.loadtxt(lines, usecols=1, ndmin=1)
            chains.append(
                {name: values[int(first) - 1 : int(last)] for name, first, last in filter(None, spans)}
            )
        except ValueError as problem:
            raise DataError(f"Can't read {path.name} as a CODA chain: {problem}") from None
        if len(values) != (expected := max(int(span[2]) for span in spans if span)):
            raise DataError(f"{path.name} has {len(values)} rows, but {index.name} describes {expected}.")
    return chains


def _columns(table: Table) -> Chain:
    """Each named column as floats. One that is not numbers keeps its error, for whoever needs it."""
    columns = {}
    for heading in filter(None, table.headings):
        try:
            columns[heading] = table.numbers(heading, finite=False).to_numpy()
        except DataError as problem:
            columns[heading] = np.full(len(table.cells), str(problem), dtype=object)
    return columns


def _from_table(table: Table) -> list[Chain]:
    columns = _columns(table)
    chain_heading = next(filter(table.has, _CHAIN_HEADINGS), None)
    draw_heading = next(filter(table.has, _DRAW_HEADINGS), None)
    rows = np.arange(len(table.cells))
    draw = table.numbers(draw_heading).to_numpy() if draw_heading else rows
    if chain_heading:
        names = table.texts(chain_heading)
        if names.has_nulls():
            raise DataError(f"{table.source}: some rows have no value for {chain_heading!r}.")
        numbers = names.cast(pl.Float64, strict=False)
        chain = (names if numbers.has_nulls() else numbers).rank("dense").to_numpy()
    else:
        # Chains stacked in one file show as a draw counter that starts again.
        chain = np.cumsum(draw == draw[:1])
    order = np.lexsort((draw, chain))
    parts = np.split(order, np.flatnonzero(np.diff(chain[order])) + 1)
    return [{name: values[part] for name, values in columns.items()} for part in parts]


def _tree(chains: list[Chain]) -> xr.DataTree:
    names = [name for name in chains[0] if all(name in chain for chain in chains)]
    if differing := sorted({name for chain in chains for name in chain} - set(names)):
        raise DataError(f"Only some of the files hold {differing[0]!r}. Are they from one fit?")
    lengths = {len(chain[name]) for chain in chains for name in names}
    if not names or min(lengths) == 0:
        raise DataError("A chain holds no draws.")
    variables = {
        name: (("chain", "draw"), np.stack([chain[name][: min(lengths)] for chain in chains]))
        for name in names
        if name.casefold() not in _CHAIN_HEADINGS + _DRAW_HEADINGS
    }
    stats = {
        ours: variables.pop(theirs)
        for theirs, ours in (("divergent__", "diverging"), ("energy__", "energy"))
        if theirs in variables
    }
    # A DataTree reads "/" in a name as a path.
    posterior = xr.Dataset({name.replace("/", "∕"): values for name, values in variables.items()})
    tree = xr.DataTree.from_dict({"posterior": posterior, "sample_stats": xr.Dataset(stats)})
    if len(lengths) > 1:
        tree.attrs["notes"] = [
            f"The chains hold {min(lengths):,} to {max(lengths):,} draws; "
            f"only the first {min(lengths):,} of each were checked."
        ]
    return tree
