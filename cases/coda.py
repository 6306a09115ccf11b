"""Reads the CODA files of JAGS and BUGS: an index of names and line ranges, and a file for each chain."""

import re
from collections.abc import Mapping
from functools import reduce
from pathlib import Path

import numpy as np
import polars as pl

from truepost.cases.arrays import Array
from truepost.cases.cells import to_numbers
from truepost.cases.errors import DataError
from truepost.cases.files import decoded, read_bytes, source_name

_INDEX = re.compile(r"(?:\s*+[A-Za-z.]\S*+[ \t]++\d{1,18}[ \t]++\d{1,18}(?!\S))++\s*+")
_CHAIN_START = re.compile(r"\s*+(?:\d++[ \t]++[^\s,;]++[ \t]*+\n\s*+){2}")


def is_coda(text: str) -> bool:
    return bool(_INDEX.fullmatch(text) or _CHAIN_START.match(text))


def read_coda(texts: list[tuple[Path, str]]) -> list[dict[str, Array]]:
    """The chains in these files. The index, or else the chains, may be left to be found beside them."""
    indexes = [(path, text) for path, text in texts if _INDEX.fullmatch(text)]
    chains = [(path, text) for path, text in texts if not _INDEX.fullmatch(text)]
    indexes = indexes or _beside(chains[0][0], r"chain\d*", "index")
    if len(indexes) != 1 or not _INDEX.fullmatch(indexes[0][1]):
        raise DataError(
            f"{source_name(texts[0][0])} looks like CODA draws, which need exactly one index file, "
            "such as CODAindex.txt. Any other table needs a header line."
        )
    index, listing = indexes[0]
    chains = chains or _beside(index, "index", r"chain\d+")
    if not chains:
        raise DataError(f"{source_name(index)} is a CODA index, but no chain files are given.")
    words = listing.split()
    spans = {
        name: slice(int(first) - 1, int(last))
        for name, first, last in zip(words[::3], words[1::3], words[2::3], strict=True)
    }
    return [_chain(text, source_name(path), spans) for path, text in chains]


def _beside(path: Path, own_part: str, other_part: str) -> list[tuple[Path, str]]:
    """The files in the same folder whose names differ from this one's in that part alone."""
    named = re.fullmatch(f"(.*){own_part}(.*)", path.name, re.IGNORECASE)
    if not named:
        return []
    pattern = re.compile(re.escape(named[1]) + other_part + re.escape(named[2]), re.IGNORECASE)
    found = [other for other in path.parent.iterdir() if pattern.fullmatch(other.name)]
    found.sort(key=lambda other: (len(other.name), other.name))
    return [(other, decoded(read_bytes(other), other.name)) for other in found]


def _chain(text: str, source: str, spans: Mapping[str, slice]) -> dict[str, Array]:
    lines = pl.Series([text]).str.split("\n").explode().str.strip_chars()
    rows = (lines != "").arg_true()
    cells = lines[rows].str.extract_groups(r"^(\S+)\s*(.*)").struct.unnest()
    iterations, values = (to_numbers(column, rows + 1, source, ".", finite=False).to_numpy() for column in cells)
    if len(values) != (expected := max(span.stop for span in spans.values())):
        raise DataError(f"{source} has {len(values):,} rows, but its index describes {expected:,}.")
    # Monitors may start at different iterations or thin differently, and a joint draw needs them all.
    shared = reduce(np.intersect1d, (iterations[span] for span in spans.values()))
    return {name: values[span][np.isin(iterations[span], shared)] for name, span in spans.items()}
