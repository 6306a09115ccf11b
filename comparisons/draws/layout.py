"""Checks the shape of draws, and which of their chains share a start."""

from collections.abc import Iterable
from itertools import islice
from numbers import Integral
from typing import Any

import numpy as np

from truepost.cases.errors import DataError
from truepost.cases.io.draws.ragged import require_room
from truepost.cases.validation import Array

MAX_CHAINS = 1_000_000
# Among fewer rows than this, two that share a seed would pass for a likeness of all neighbours.
_FEW_ROWS = 16
_COLUMNS_INSPECTED = 8


def check_size(shape: tuple[int, ...], columns: int) -> None:
    chains, draws = shape
    if chains * draws == 0:
        raise DataError("There are no draws.")
    if chains > MAX_CHAINS:
        raise DataError(f"The draws have {chains:,} chains, and the limit is {MAX_CHAINS:,}. Are they transposed?")
    require_room(chains, draws, columns)


def check_layout(columns: Iterable[Array]) -> None:
    """Independent chains have no order, so rows that resemble their neighbours alone are really successive draws."""
    for values in islice(columns, _COLUMNS_INSPECTED):
        rows, length = values.shape
        if rows < 3:
            return
        offsets = values - np.median(values)
        # NUTS's draws may resemble each other in their size alone.
        for signs in (np.sign(offsets), np.sign(np.abs(offsets) - np.median(np.abs(offsets)))):
            signs -= signs.mean()
            neighbours, distant = ((signs[lag:] * signs[:-lag]).mean(axis=1) for lag in (1, max(rows // 2, 2)))
            near, far = np.abs(neighbours).min() if rows < _FEW_ROWS else abs(neighbours.mean()), abs(distant.mean())
            within = abs((signs[:, 1:] * signs[:, :-1]).mean()) if length > 1 else 0
            # Where rows outnumber their length, even a chain that forgets nothing by halfway is one.
            if near > 2 * within + far * (rows <= length) + 7 / np.sqrt(values.size):
                raise DataError(
                    f"The draws look transposed: arrays must have the shape (chain, draw), and these have {rows:,} rows"
                    f" of {length:,}, each like the one before. If the rows are chains that share starts, say which"
                    " with superchains= or --superchains."
                )


def superchains_of(given: Any, kept: Array) -> Array:
    """Each `kept` chain's group, counted from 0."""
    if isinstance(given, Integral) and not isinstance(given, bool):
        if int(given) < 1 or len(kept) % int(given):
            raise DataError(f"{len(kept):,} chains don't divide into {given} equal superchains.")
        given = np.repeat(np.arange(int(given)), len(kept) // int(given))
    if np.shape(given) != kept.shape:
        raise DataError(
            f"superchains is their number, or a label for each of the {len(kept):,} chains; its shape can't be "
            f"{np.shape(given)}."
        )
    groups = np.unique(np.asarray(given)[kept], return_inverse=True)[1]
    if not 0 < groups.max() < len(groups) - 1:
        raise DataError("Nested R-hat needs at least two superchains, and fewer superchains than chains.")
    return np.asarray(groups)
