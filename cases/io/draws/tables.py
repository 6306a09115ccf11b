"""Turns a table with one row for each draw into chains, whether it came from a file or from memory."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np
import xarray as xr

from truepost.cases.errors import DataError
from truepost.cases.io.draws.names import CHAIN_COUNTERS, DRAW_COUNTERS, ROW_NAMES, bare, column_name
from truepost.cases.io.draws.ragged import Fit, regrouped
from truepost.cases.io.draws.values import Variable, problem_of, to_array, unreadable, variable
from truepost.cases.validation import Array

# ArviZ labels a row by its chain and draw.
_PAIR = re.compile(r"\((?:np\.int\d+\()?(\d+)\)?, (?:np\.int\d+\()?(\d+)\)?\)")


def from_columns(
    columns: Iterable[tuple[Any, Any]],
    source: str = "The table of draws",
    row_numbers: Array | None = None,
    *,
    resampled: bool = False,
) -> Fit:
    """The chains in columns of equal length, each with its heading. A DataArray keeps its further dimensions.

    `resampled` lets one draw stand in several rows, as it does after drawing with replacement.
    """
    named = [(name, values) for heading, values in columns if (name := column_name(heading)) is not None]
    if not named or not (size := len(named[0][1])):
        raise DataError(f"{source} holds no draws.")
    numbers = np.arange(1, size + 1) if row_numbers is None else row_numbers
    chains: list[Array] = []
    counters: dict[str, Array] = {}
    row_names: list[Array] = []
    variables: dict[str, Variable] = {}
    rows = np.arange(size)
    times = Counter(name for name, _ in named)
    for name, given in named:
        key, values = bare(name), to_array(name, given)
        flat = values.ndim == 1
        if flat and key in CHAIN_COUNTERS:
            chains += _complete(_codes(given, values), name, source, numbers)
        elif flat and key in DRAW_COUNTERS and (not key.startswith("step") or _whole(values)):
            counters.update(zip([name], _complete(values, name, source, numbers), strict=False))
        elif ROW_NAMES.fullmatch(key) and (pairs := _pairs(given)) is not None:
            chains.append(pairs[:, 0])
            counters.setdefault("draw", pairs[:, 1])
        elif not key or (flat and ROW_NAMES.fullmatch(key) and _names_rows(values, key)):
            row_names.append(values)
        elif name == "drawn" and flat and np.isin(values, (0, 1)).all():
            rows = np.flatnonzero(values)
        else:
            problem = f"{source} has {times[name]} columns called {name!r}." if times[name] > 1 else problem_of(values)
            values = unreadable(problem, size) if problem else values
            variables[name] = variable(name, values[None], None if problem else getattr(given, "dims", ())[1:])
    if not variables or not rows.size:
        raise DataError(f"{source} holds no draws, only counters.")

    # Only padding may be left out, and that is NaN.
    numeric = [held.values[0].reshape(size, -1) for held in variables.values() if held.dtype.kind == "f"]
    rows = rows if len(rows) == size else np.union1d(rows, np.flatnonzero(np.isfinite(np.hstack(numeric)).any(axis=1)))
    heading = min(counters, key=lambda name: DRAW_COUNTERS.index(bare(name)), default=None)
    # Rows that were shuffled or sorted keep their old numbers, which give their order back.
    numbered = [names for names in row_names if _whole(names) and len(np.unique(names)) == size]
    draw = counters[heading] if heading else next(iter(numbered), np.arange(size))
    # Chains stacked with no labels show as a counter, or as row numbers, that start again.
    chains = chains or ([_runs(draw)] if heading else [_runs(names) for names in row_names if _restarts(names)])
    rows = rows[np.lexsort([key[rows] for key in (draw, *reversed(chains))])]
    same_chain = np.ones(len(rows) - 1, bool)
    for chain in chains:
        same_chain &= chain[rows[1:]] == chain[rows[:-1]]
    repeats = np.flatnonzero(same_chain & (draw[rows[1:]] == draw[rows[:-1]]))
    if repeats.size and not (resampled and _same(variables, rows[repeats], rows[repeats + 1])):
        row = rows[repeats + 1].min()
        raise DataError(
            f"{source}, row {numbers[row]}: {heading} {draw[row]:g} occurs twice in one chain. "
            "Give each draw one row, each parameter one column, and the chains a column called 'chain'."
        )
    lengths = np.diff([0, *np.flatnonzero(~same_chain) + 1, len(rows)])
    posterior = xr.Dataset(
        variables, attrs={} if chains and (heading or numbered or _orderly(chains[0])) else {"chains_known": 0}
    )
    return regrouped(Fit({"posterior": posterior}), rows, lengths)


def holds_labels(heading: str) -> bool:
    """Whether `from_columns` can use text in this column."""
    return bare(heading) in ("", "sample", *CHAIN_COUNTERS)


def is_counter(heading: str) -> bool:
    return holds_labels(heading) or bare(heading) in DRAW_COUNTERS


def _complete(values: Array, name: str, source: str, numbers: Array) -> list[Array]:
    """The counter, unless it is empty throughout, which is how R says that chains are unknown."""
    if problem := problem_of(values):
        raise DataError(problem)
    missing = np.isnan(values)
    if missing.any() and not missing.all():
        raise DataError(f"{source}, row {numbers[missing.argmax()]}: there is no value for {name!r}.")
    return [] if missing.all() else [values]


def _codes(given: Any, values: Array) -> Array:
    """A number for each chain label, with NaN for none. "chain 2" comes before "chain 10"."""
    if not problem_of(values) or problem_of(labels := np.asarray(given)):
        return values
    texts = [str(label).strip() for label in labels]
    distinct = sorted(set(texts) - {"", "None", "nan", "<NA>"}, key=lambda text: (len(text), text))
    codes = {text: float(code) for code, text in enumerate(distinct)}
    return np.array([codes.get(text, np.nan) for text in texts])


def _pairs(given: Any) -> Array | None:
    if (labels := np.asarray(given)).ndim != 1 or not _PAIR.fullmatch(str(labels[0])):
        return None
    found = [match.groups() for label in labels if (match := _PAIR.fullmatch(str(label)))]
    return np.array(found).astype(float) if len(found) == len(labels) else None


def _whole(values: Array) -> bool:
    return values.dtype != object and bool((values == np.floor(values)).all())


def _names_rows(values: Array, key: str) -> bool:
    if problem_of(values):
        return key != "x"
    return _whole(values) and (len(np.unique(values)) == len(values) or _counts_up(values))


def _runs(counter: Array) -> Array:
    """Which run each row is in, where a new one starts whenever the counter falls back to its first value."""
    return np.cumsum(np.append(False, (counter[1:] == counter[0]) & (counter[:-1] > counter[0])))


def _counts_up(counter: Array) -> bool:
    return bool(((counter[1:] > counter[:-1]) | (np.diff(_runs(counter)) > 0)).all())


def _orderly(chain: Array) -> bool:
    """Whether the chains come one after another or in turn, and not shuffled."""
    count = len(np.unique(chain))
    return bool(np.count_nonzero(np.diff(chain)) < 2 * count or (chain[count:] == chain[:-count]).mean() > 0.9)


def _restarts(names: Array) -> bool:
    """Whether row numbers show a few long chains. Many short runs would rather be an ensemble's steps."""
    return _whole(names) and _counts_up(names) and 1 < _runs(names)[-1] + 1 <= len(names) ** 0.5


def _same(variables: dict[str, Variable], these: Array, those: Array) -> bool:
    numeric = (held.values[0] for held in variables.values() if held.dtype != object)
    return all(np.array_equal(values[these], values[those], equal_nan=True) for values in numeric)
