"""Reads the CODA files of JAGS and BUGS: an index of names and line ranges, and a file for each chain."""

import re
from collections import defaultdict
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xarray as xr

from truepost.cases.errors import DataError, listed
from truepost.cases.io.arrow import TEXT, to_mask
from truepost.cases.io.draws.ragged import Fit, require_room
from truepost.cases.io.draws.values import variable
from truepost.cases.io.files import decoded, read_bytes, source_name
from truepost.cases.io.numbers import to_numbers
from truepost.cases.validation import Array

type Texts = list[tuple[Path, str]]

CODA_NAME = re.compile(r".*(index0?|(chain|table|coda)\d+)\.txt", re.IGNORECASE)
_INDEX = re.compile(r"(?:\s*+[A-Za-z.]\S*+[ \t]++\d{1,18}[ \t]++\d{1,18}(?!\S))++\s*+")
_CHAIN_START = re.compile(r"\s*+(?:\d++[ \t]++[^\s,;]++[ \t]*+\n\s*+){2}")
_TABLE = re.compile(r"(?:\s*+[A-Za-z.]\S*+[ \t]++(?:[-+.\d]\S*+|NA|nan|inf)(?!\S))*+\s*+")


def is_coda(path: Path, text: str) -> bool:
    return bool(_INDEX.fullmatch(text) or _CHAIN_START.match(text)) or _is_summary(path, text)


def _is_summary(path: Path, text: str) -> bool:
    """JAGS writes means and variances to tables, and what it pools over chains, such as pD, to index0 and chain0."""
    if named := re.fullmatch(r"(.*)chain0\.txt", path.name):
        return path.with_name(f"{named[1]}index0.txt").exists()
    if path.name.endswith("index0.txt"):
        return bool(_INDEX.fullmatch(text))
    return bool(re.fullmatch(r".*table\d+\.txt", path.name) and _TABLE.fullmatch(text))


def read_coda(texts: Texts) -> list[Fit]:
    """The chains in these files. The index, or else the chains, may be left to be found beside them."""
    summaries = [path.name for path, text in texts if _is_summary(path, text)]
    texts = [(path, text) for path, text in texts if not _is_summary(path, text)]
    if summaries and not texts:
        raise DataError(
            f"There are no draws in {listed(summaries)}, only JAGS's summaries, such as means or pD. "
            "Monitor the parameters with type(trace), which is the default."
        )
    # Runs in several folders each have an index of their own.
    shared_index = sum(bool(_INDEX.fullmatch(text)) for _, text in texts) == 1
    runs: dict[Path | None, Texts] = defaultdict(list)
    for path, text in texts:
        runs[None if shared_index else path.parent].append((path, text))
    notes = [f"JAGS's summaries in {listed(summaries)} are no draws, and were left out."] if summaries else []
    return [_run(own).noting(*notes) for own in runs.values()]


def _run(texts: Texts) -> Fit:
    indexes = [(path, text) for path, text in texts if _INDEX.fullmatch(text)]
    chains = [(path, text) for path, text in texts if not _INDEX.fullmatch(text)]
    indexes = indexes or _beside(chains[0][0], r"chain\d*", "index")
    if len(indexes) != 1 or not _INDEX.fullmatch(indexes[0][1]):
        raise DataError(
            f"{source_name(texts[0][0])} looks like CODA draws, which need exactly one index file, "
            "such as CODAindex.txt. Any other table needs a header line."
        )
    index, listing = indexes[0]
    chains = chains or [found for found in _beside(index, "index", r"chain\d+") if not _is_summary(*found)]
    if not chains:
        raise DataError(f"{source_name(index)} is a CODA index, but no chain files are given.")
    words = listing.split()
    spans: dict[str, slice] = {}
    for name, first, last in zip(words[::3], words[1::3], words[2::3], strict=True):
        if name in spans or not 0 < int(first) <= int(last):
            raise DataError(f"{source_name(index)}: {name} must be listed once, with its first row and then its last.")
        spans[name] = slice(int(first) - 1, int(last))
    rows = max(span.stop for span in spans.values())
    return _aligned([_chain(text, source_name(path), rows) for path, text in chains], spans)


def _beside(path: Path, own_part: str, other_part: str) -> Texts:
    """The files in the same folder whose names differ from this one's in that part alone."""
    named = re.fullmatch(f"(.*){own_part}(.*)", path.name, re.IGNORECASE)
    if not named:
        return []
    pattern = re.compile(re.escape(named[1]) + other_part + re.escape(named[2]), re.IGNORECASE)
    found = [other for other in path.parent.iterdir() if pattern.fullmatch(other.name)]
    found.sort(key=lambda other: (len(other.name), other.name))
    return [(other, decoded(read_bytes(other), other.name)) for other in found]


def _chain(text: str, source: str, expected: int) -> tuple[Array, Array]:
    """Each row's iteration and value."""
    lines = pc.utf8_trim_whitespace(pc.list_flatten(pc.split_pattern(pa.chunked_array([[text]], TEXT), "\n")))
    rows = np.flatnonzero(to_mask(pc.not_equal(lines, "")))
    cells = pc.list_slice(pc.utf8_split_whitespace(lines.take(rows), max_splits=1), 0, 2, return_fixed_size_list=True)
    iterations, values = (to_numbers(pc.list_element(cells, at), rows + 1, source, ".", finite=False) for at in (0, 1))
    if len(values) != expected:
        raise DataError(f"{source} has {len(values):,} rows, but its index describes {expected:,}.")
    return iterations, values


def _aligned(chains: list[tuple[Array, Array]], spans: dict[str, slice]) -> Fit:
    """Every iteration at which anything was recorded, since monitors may start and thin differently."""
    grids = [np.unique(iterations, return_inverse=True) for iterations, _ in chains]
    if len(sizes := {len(grid) for grid, _ in grids}) > 1:
        raise DataError("The CODA chains were not recorded at matching iterations. Are they from one run?")
    shape = (len(chains), sizes.pop())
    require_room(*shape, len(spans))
    variables, recorded = {}, {}
    for name, span in spans.items():
        draws, mask = np.full(shape, np.nan), np.zeros(shape, bool)
        for chain, ((_, places), (_, values)) in enumerate(zip(grids, chains, strict=True)):
            draws[chain, places[span]], mask[chain, places[span]] = values[span], True
        if mask.sum() < shape[0] * (span.stop - span.start):
            raise DataError(f"An iteration occurs twice among the rows of {name}. Is the CODA index from this run?")
        variables[name] = variable(name, draws)
        if not mask.all():
            recorded[name] = variable(name, mask)
    return Fit({"posterior": xr.Dataset(variables)} | ({"recorded": xr.Dataset(recorded)} if recorded else {}))
