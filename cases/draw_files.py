"""Reads other programs' draws: ArviZ NetCDF, CmdStan CSV, CODA and plain tables."""

import io
import math
import re
from collections.abc import Hashable, Iterable, Sequence
from pathlib import Path

import numpy as np
import polars as pl
import xarray as xr

from truepost.cases.arrays import Array
from truepost.cases.coda import is_coda, read_coda
from truepost.cases.delimited import table_from_text
from truepost.cases.errors import DataError, listed
from truepost.cases.files import read_bytes, require_size, source_name
from truepost.cases.table import ROW, Table, folded
from truepost.cases.table_files import table_or_text

type Chain = dict[str, Array]

_CHAIN_HEADINGS = (".chain", "chain", "chains", "chain_id")
_DRAW_HEADINGS = (".iteration", "iteration", "iterations", "iter", "draw", ".draw")
_NETCDF_SIGNATURES = (b"\x89HDF", b"CDF\x01", b"CDF\x02")
# A spreadsheet may have put the comment in quotes.
_STAN_COMMENT = '^"?#'


def read_draws(paths: Sequence[str | Path], decimal: str | None = None) -> xr.DataTree:
    """Read files of draws, each holding one or more chains, as an ArviZ DataTree.

    Chains of unequal length are cut to the shortest, and ``attrs["notes"]`` says so. A column that
    is not numbers becomes an object array of its error message, for whoever needs that column.
    """
    if not paths:
        raise DataError("No files of draws are given.")
    fits: list[dict[str, xr.Dataset]] = []
    coda: list[tuple[Path, str]] = []
    chains: list[Chain] = []
    for path in map(Path, paths):
        source, content = source_name(path), read_bytes(path)
        if content.startswith(_NETCDF_SIGNATURES):
            fits.append(_from_netcdf(content, source))
        elif isinstance(text := table_or_text(content, source, (), decimal), Table):
            chains += _from_table(text)
        elif "stan_version_major" in text[:1000]:
            chains.append(_from_cmdstan(text, source, decimal))
        elif is_coda(text):
            coda.append((path, text))
        else:
            chains += _from_table(table_from_text(text, source, (), decimal))
    if fits and len(fits) < len(paths):
        raise DataError("NetCDF files can't be checked together with files of other formats.")
    return _joined(fits) if fits else _tree(chains + (read_coda(coda) if coda else []))


def _from_netcdf(content: bytes, source: str) -> dict[str, xr.Dataset]:
    try:
        with xr.open_datatree(io.BytesIO(content), engine="h5netcdf", create_default_indexes=False) as tree:
            posterior = tree.children.get("posterior", tree).to_dataset()
            stats = tree.children.get("sample_stats", xr.DataTree()).to_dataset()
            if not posterior.data_vars:
                raise DataError(f"{source} has no posterior. Its groups are: {listed(tree.children) or 'none'}.")
            require_size(f"Unpacked, {source}", posterior.nbytes + stats.nbytes)
            groups = {"posterior": posterior.load(), "sample_stats": stats.load()}
    except DataError:
        raise
    except (OSError, ValueError, KeyError, TypeError, IndexError, RuntimeError) as problem:
        raise DataError(f"Can't read {source} as NetCDF-4: {problem}") from None
    # Indexes would have been read in full before the size was known, so they are made only now.
    return {
        name: group.assign_coords({key: group[key].values for key in group.dims if key in group.coords})
        for name, group in groups.items()
    }


def _joined(fits: list[dict[str, xr.Dataset]]) -> xr.DataTree:
    groups = fits[0]
    if len(fits) > 1:
        _require_same_names([fit["posterior"].data_vars for fit in fits])
        groups = {name: _concatenated([fit[name] for fit in fits]) for name in groups}
    return xr.DataTree.from_dict({"/": xr.Dataset(attrs={"notes": []}), **groups})


def _concatenated(parts: list[xr.Dataset]) -> xr.Dataset:
    """The chains of the variables that every part holds."""
    names = [name for name in parts[0] if all(name in part for part in parts)]
    # Each file numbers its own chains and draws.
    parts = [part[names].drop_vars(["chain", "draw"], errors="ignore") for part in parts]
    try:
        return xr.concat(parts, "chain", join="exact")
    except ValueError:
        raise DataError("The NetCDF files differ in their numbers of draws or their coordinates.") from None


def _require_same_names(parts: Sequence[Iterable[Hashable]]) -> None:
    names = [set(map(str, part)) for part in parts]
    if differing := set.union(*names) - set.intersection(*names):
        raise DataError(f"Only some of the files hold {min(differing)!r}. Are they from one fit?")


def _from_cmdstan(text: str, source: str, decimal: str | None) -> Chain:
    settings = dict(re.findall(rf"{_STAN_COMMENT} *(\w+) ?= ?(\w+)", text, re.MULTILINE))
    warm_up = 0
    if settings.get("method") == "variational":
        warm_up = 1  # The first row is the approximation's mean and no draw.
    elif (
        settings.get("save_warmup", "0").lower() in ("1", "true")
        and settings.get("algorithm", "").lower() != "fixed_param"
    ):
        iterations, thin = settings.get("num_warmup", settings.get("warmup", "")), settings.get("thin", "1")
        if not (iterations.isdecimal() and thin.isdecimal() and int(thin)):
            raise DataError(f"{source} holds warm-up rows, but its header does not say how many.")
        warm_up = math.ceil(int(iterations) / int(thin))
    # Comments become blank lines, which keeps the rows' numbers. A run that was stopped ends in mid-row.
    whole_rows = re.sub(f"{_STAN_COMMENT}.*", "", text[: text.rfind("\n") + 1], flags=re.MULTILINE)
    table = table_from_text(whole_rows, source, (), decimal)
    if len(table.cells) <= warm_up:
        raise DataError(f"{source} holds no draws after its {warm_up:,} warm-up rows.")
    # Cut after reading, so that a stray row can't hide among the warm-up and shift the count.
    return {name: values[warm_up:] for name, values in _columns(table).items()}


def _columns(table: Table) -> Chain:
    columns = {}
    for heading in filter(None, table.headings):
        try:
            columns[heading] = table.numbers(heading, finite=False).to_numpy()
        except DataError as problem:
            columns[heading] = np.broadcast_to(np.array(str(problem), dtype=object), len(table.cells))
    return columns


def _from_table(table: Table) -> list[Chain]:
    chain_heading = next(filter(table.has, _CHAIN_HEADINGS), None)
    draw_heading = next(filter(table.has, _DRAW_HEADINGS), None)
    table.refuse_summaries()
    draw = np.arange(len(table.cells))
    if draw_heading:
        draw = _complete(table, table.numbers(draw_heading), draw_heading).to_numpy()
    if chain_heading:
        names = _complete(table, table.texts(chain_heading), chain_heading)
        numbers = names.cast(pl.Float64, strict=False)
        chain = (names if numbers.has_nulls() else numbers).rank("dense").to_numpy()
    else:
        # Chains stacked in one file show as a draw counter that starts again.
        chain = np.cumsum(draw == draw[0])
    order = np.lexsort((draw, chain))
    same_chain = np.diff(chain[order]) == 0
    if (repeats := order[1:][same_chain & (np.diff(draw[order]) == 0)]).size:
        raise DataError(
            f"{table.source}, row {table.cells[ROW][int(repeats.min())]}: {draw_heading} "
            f"{draw[repeats.min()]:g} occurs twice in one chain. "
            "Give each draw one row, each parameter one column, and the chains a column called 'chain'."
        )
    counters = set(map(folded, _CHAIN_HEADINGS + _DRAW_HEADINGS))
    columns = {name: values for name, values in _columns(table).items() if folded(name) not in counters}
    parts = np.split(order, np.flatnonzero(~same_chain) + 1)
    return [{name: values[part] for name, values in columns.items()} for part in parts]


def _complete(table: Table, column: pl.Series, heading: str) -> pl.Series:
    if column.has_nulls():
        row = table.cells[ROW].filter(column.is_null())[0]
        raise DataError(f"{table.source}, row {row}: there is no value for {heading!r}.")
    return column


def _tree(chains: list[Chain]) -> xr.DataTree:
    _require_same_names(chains)
    lengths = {len(values) for chain in chains for values in chain.values()}
    if not (shortest := min(lengths, default=0)):
        raise DataError("A chain holds no draws.")
    variables = {
        # A DataTree reads "/" in a name as a path.
        name.replace("/", "∕"): (("chain", "draw"), _stacked([chain[name][:shortest] for chain in chains]))
        for name in chains[0]
    }
    stats = {
        ours: variables.pop(theirs)
        for theirs, ours in (("divergent__", "diverging"), ("energy__", "energy"))
        if theirs in variables and variables[theirs][1].dtype != object
    }
    tree = xr.DataTree.from_dict({"posterior": xr.Dataset(variables), "sample_stats": xr.Dataset(stats)})
    cut = f"The chains hold {shortest:,} to {max(lengths):,} draws; only the first {shortest:,} of each"
    tree.attrs["notes"] = [f"{cut} were checked."] if len(lengths) > 1 else []
    return tree


def _stacked(parts: list[Array]) -> Array:
    """One variable's chains, or its error message throughout if any chain has one."""
    failed = [part for part in parts if part.dtype == object]
    return np.stack(failed[:1] * len(parts) or parts)
