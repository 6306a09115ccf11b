"""A variable's draws as numbers, or else as the reason why they are none."""

from contextlib import suppress
from typing import Any

import numpy as np
import xarray as xr

from truepost.cases.errors import DataError
from truepost.cases.validation import Array, as_floats

type Variable = xr.Variable[Any, Any]


class Unreadable(str):
    """The error message that stands in for a variable's values, to be raised only if they are needed."""


def unreadable(message: str, shape: int | tuple[int, ...] = ()) -> Array:
    held = np.empty((), dtype=object)
    held[()] = Unreadable(message)
    return np.broadcast_to(held, shape)


def problem_of(values: Array) -> str | None:
    first = values.flat[0] if values.dtype == object and values.size else None
    return first if isinstance(first, Unreadable) else None


def to_array(name: str, values: Any) -> Array:
    """Numbers keep their type and are not copied. Anything else that can't be read holds its message."""
    if np.ma.is_masked(values):
        values = np.where(values.mask, np.nan, values.data)
    try:
        array = np.asarray(values)
        if array.dtype == object and array.size and np.ndim(array.flat[0]):
            array = np.array(array.tolist())  # A column whose cells are vectors.
    except (TypeError, ValueError):
        return unreadable(f"the entries of {name} differ in shape.")
    if array.dtype.kind in "biuf" or problem_of(array):
        return array
    if array.dtype.kind in "OUT":
        with suppress(TypeError, ValueError, OverflowError):
            return array.astype(float)
    try:
        return as_floats(name, array)
    except DataError as problem:
        return unreadable(str(problem), array.shape)


def variable(name: str, values: Array, dims: tuple[Any, ...] | None = None) -> Variable:
    """Values of shape (chain, draw, ...), whose further dimensions are the variable's own unless named."""
    further = dims or [f"{name}_dim_{at}" for at in range(values.ndim - 2)]
    # The slow path would copy a broadcast message into every cell.
    return xr.Variable(("chain", "draw", *further), values, fastpath=True)


def variables_of(group: xr.Dataset) -> dict[str, Variable]:
    """The data variables, in linear time: `Dataset.items` scans all the names for each."""
    variables = group.variables
    return {str(name): variables[name] for name in group.data_vars}
