"""Checked numbers and arrays, and the array types that every layer shares."""

import math
from collections.abc import Iterable, Mapping
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from truepost.cases.errors import DataError, InputError

type Array = NDArray[Any]
type Point = Mapping[str, Array]
"""Values by parameter name. A vector parameter keeps its entries on the last axis."""


class TargetDraws(dict[str, Array]):
    """Draws from a sampler that ran on our own density, so that no fault of a model can be in them."""


# Squares of numbers beyond this, and their products with prior scales, would leave a double's range.
MAX_MAGNITUDE, MIN_MAGNITUDE = 1e60, 1e-60
MAX_COUNT = 10**15


def number(name: str, value: Any, error: type[InputError] = DataError) -> float:
    """Return `value` as a finite float."""
    if isinstance(value, bool) or not isinstance(value, Real):
        raise error(f"{name} must be a number, not {value!r}.")
    if not abs(value) <= MAX_MAGNITUDE:  # type: ignore[operator]
        raise error(f"{name} must be finite and at most {MAX_MAGNITUDE:g} in size, not {value}.")
    if 0 < abs(float(value)) < MIN_MAGNITUDE:
        raise error(f"{name} must be 0 or at least {MIN_MAGNITUDE:g} in size, not {value}.")
    return float(value)


def count(name: str, value: Any, least: int = 0) -> int:
    """Return `value` as a whole number of at least `least`."""
    checked = number(name, value)
    if checked != math.floor(checked) or not least <= checked <= MAX_COUNT:
        raise DataError(f"{name} must be a whole number from {least} to {MAX_COUNT:.0e}, not {value}.")
    return int(checked)


def as_floats(name: str, values: Any) -> Array:
    """Return a copy of `values` as floats of any shape, with NaN for None, NA and masked entries."""
    if isinstance(values, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(values), np.nan, as_floats(name, values.data))
    try:
        array = np.asarray(values)
        if array.dtype.kind in "biuf":
            return array.astype(float)
        if array.dtype.kind in "cMm":
            raise TypeError("complex numbers and dates are not measurements")
        # As objects, the numbers in a list that also holds text stay numbers.
        entries = np.asarray(values, dtype=object)
        found = [_entry(entry, at) for at, entry in np.ndenumerate(entries)]
    except (TypeError, ValueError, OverflowError) as problem:
        raise DataError(f"{name} must be a list or an array of numbers: {str(problem).rstrip('.')}.") from None
    return np.reshape(found, entries.shape)


def _entry(entry: Any, position: tuple[int, ...]) -> float:
    # pandas' NA is known by name, which spares the import.
    if entry is None or type(entry).__name__ == "NAType":
        return math.nan
    if not isinstance(entry, Real | Decimal | np.bool):
        raise TypeError(f"found {entry!r:.60}" + (f" at position {position[0] + 1}" if position else ""))
    return float(entry)


def floats(name: str, values: Any, dimensions: int | None = 1, *, allow_missing: bool = False) -> Array:
    """Return a copy of `values` as finite floats, with NaN for missing ones where those are allowed."""
    array = as_floats(name, values)
    if array.ndim == 0:
        raise DataError(f"{name} must be a list or an array of numbers, not {values!r:.60}.")
    if dimensions == 1 and array.shape[1:] == (1,):
        array = array[:, 0]
    if array.ndim not in ((dimensions,) if dimensions else (1, 2)):
        raise DataError(f"{name} must have {dimensions or '1 or 2'} dimension(s), but its shape is {array.shape}.")
    # The extremes need no copy of a long column. They are NaN only if all of it is.
    largest = max(abs(extreme.reduce(array, None, initial=np.nan)) for extreme in (np.fmin, np.fmax))
    if largest > MAX_MAGNITUDE or (not allow_missing and np.isnan(array).any()):
        bad = np.abs(array) > MAX_MAGNITUDE if allow_missing else ~(np.abs(array) <= MAX_MAGNITUDE)
        raise DataError(
            f"{name} holds {array[bad][0]} at position {np.argwhere(bad)[0, 0] + 1}; "
            f"values must be finite and at most {MAX_MAGNITUDE:g} in size."
        )
    if np.isnan(largest):
        raise DataError(f"{name} has no rows with a value.")
    array.flags.writeable = False
    return array


def labels(name: str, given: Any, size: int) -> tuple[str, ...]:
    """Return `size` distinct labels, counting from 1 where none are given."""
    if isinstance(given, str) or not isinstance(given, Iterable | None):
        raise DataError(f"{name} needs a list of labels, not {given!r}.")
    texts = tuple(map(str, range(1, size + 1) if given is None else given))
    if len(texts) != size or len(set(texts)) != size:
        raise DataError(f"{name} needs {size} different labels, but has {len(set(texts))}.")
    return texts


def shortest(value: float) -> str:
    """The shortest text that reads back as `value`."""
    return repr(float(value)).removesuffix(".0")
