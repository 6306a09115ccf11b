"""Turns named arrays into chains: an xarray Dataset, or a mapping whose shapes must tell what each axis is."""

import math
from collections import defaultdict
from collections.abc import Collection, Hashable, Mapping
from typing import Any

import numpy as np
import xarray as xr

from truepost.cases.errors import DataError
from truepost.cases.io.draws.names import CHAIN_COUNTERS, DRAW_COUNTERS, bare, bookkeeping
from truepost.cases.io.draws.ragged import DIMS, Fit, padded, padding, shape_of
from truepost.cases.io.draws.tables import from_columns
from truepost.cases.io.draws.values import Variable, problem_of, to_array, unreadable, variable, variables_of
from truepost.cases.io.draws.weights import is_weight
from truepost.cases.validation import Array

_ROW_DIMS = ("draw", "sample", *DRAW_COUNTERS, "samples", "index")
# A short array beside much longer chains, one value for each, is no sequence of draws.
MAX_SUMMARISED_CHAINS = 100


def from_dataset(dataset: xr.Dataset, vectors: Collection[str] = ()) -> Fit:
    """The chains in a Dataset, by the names of its dimensions if they tell, and else by position."""
    chain, draw = _dimension(dataset, CHAIN_COUNTERS), _dimension(dataset, _ROW_DIMS)
    weights = [name for name in dataset.coords if is_weight(name) and name not in dataset.indexes]
    dataset = dataset.reset_coords([name for name in weights if {chain, draw} & {*dataset[name].dims}])
    if draw is None:
        arrays = {name: values.transpose(chain, ..., missing_dims="ignore") for name, values in dataset.items()}
        posterior = from_mapping(arrays, vectors).posterior
    elif chain is None:
        posterior = _from_stacked(dataset, draw)
    else:
        posterior = _from_grid(
            dataset.rename({old: new for old, new in ((chain, "chain"), (draw, "draw")) if old != new})
        )
    return Fit({"posterior": posterior.assign_attrs(dataset.attrs)})


def with_variables(dataset: xr.Dataset, arrays: Mapping[str, Any]) -> xr.Dataset:
    """Each array has a number for each draw. One with no labels is (chain, draw), or flat if there is one chain."""
    dims = [dim for names in (CHAIN_COUNTERS, _ROW_DIMS) if (dim := _dimension(dataset, names)) is not None]
    shape = tuple(dataset.sizes[dim] for dim in dims)
    for name, given in arrays.items():
        labelled = isinstance(given, xr.DataArray) and set(given.dims) == set(dims)
        values = to_array(name, given.transpose(*dims) if labelled else given)
        if not dims or values.shape not in (shape, shape[shape[0] == 1 :]):
            raise DataError(f"{name} needs a number for each draw, in the shape {shape}, but has {values.shape}.")
        if labelled and not all(given.get_index(dim).equals(dataset.get_index(dim)) for dim in given.indexes):
            raise DataError(f"{name} is labelled with other chains or draws than the draws are.")
        dataset = dataset.assign({name: (dims, values.reshape(shape))})
    return dataset


def _dimension(dataset: xr.Dataset | xr.DataArray, names: tuple[str, ...]) -> Hashable | None:
    return min((dim for dim in dataset.dims if bare(dim) in names), key=lambda d: names.index(bare(d)), default=None)


def _from_grid(dataset: xr.Dataset) -> xr.Dataset:
    variables = {}
    for name, held in variables_of(dataset).items():
        if not set(DIMS) <= set(held.dims):
            problem = f"{name} has the dimensions {held.dims}, but draws need both of {DIMS}."
            variables[name] = variable(name, unreadable(problem, shape_of(dataset)))
        else:
            held = held if held.dims[:2] == DIMS else held.transpose(*DIMS, ...)
            numeric = held.dtype.kind in "biuf"
            variables[name] = held if numeric else _read(name, held)
    posterior = xr.Dataset(variables, dataset.coords)
    return posterior.set_coords("drawn") if "drawn" in variables and variables["drawn"].dtype == bool else posterior


def _read(name: str, held: Variable) -> Variable:
    values = to_array(name, held.values)
    if problem := problem_of(values):
        return variable(name, unreadable(problem, held.shape[:2]))
    return variable(name, values, held.dims[2:] if values.ndim == held.ndim else None)


def _from_stacked(dataset: xr.Dataset, dim: Hashable) -> xr.Dataset:
    """Draws along one dimension are a table's rows, and their coordinates are its counters."""
    size, coords = dataset.sizes[dim], dataset.coords.variables
    columns: list[tuple[Any, Any]] = [
        (name, np.broadcast_to(labels.values, size))
        for name, labels in coords.items()
        if labels.dims in ((), (dim,)) and bare(name) in (*CHAIN_COUNTERS, *DRAW_COUNTERS, "drawn")
    ]
    for name, held in variables_of(dataset).items():
        constant = unreadable(f"{name} has the dimensions {held.dims}, but the draws lie along {dim!r}.", size)
        columns.append((name, held.transpose(dim, ...) if dim in held.dims else constant))
    labels = {name: labels for name, labels in coords.items() if labels.dims and dim not in labels.dims}
    return from_columns(columns, "The Dataset", resampled=True).posterior.assign_coords(labels)


def from_mapping(source: Mapping[Any, Any], vectors: Collection[str] = ()) -> Fit:
    """The chains in arrays of shape (chain, draw, ...), or in the columns of a table.

    The 2-D arrays named in `vectors` are known to be (draw, entry).
    """
    given = {str(name): values for name, values in source.items()}
    if given and all(isinstance(v, xr.DataArray) and _dimension(v, _ROW_DIMS) is not None for v in given.values()):
        try:
            return from_dataset(xr.merge([v.rename(n) for n, v in given.items()], join="exact", compat="equals"))
        except ValueError as problem:
            if isinstance(problem, DataError):
                raise
    arrays, coords = _labelled(given)
    values = {name: _chains(name, array) for name, array in arrays.items()}
    counters = {name for name in values if bare(name) in (*CHAIN_COUNTERS, *DRAW_COUNTERS)}
    # A single number under such a name is a count or a label.
    values = {name: held for name, held in values.items() if name not in counters or np.iterable(held)}
    aside = counters | bookkeeping(list(values)).keys() | set(filter(is_weight, values))
    numeric = {name: held for name, held in values.items() if isinstance(held, list) or _has_draws(held)}
    voters = {name: held for name, held in numeric.items() if name not in aside} or numeric
    if not voters:
        problems = (problem_of(held) for held in values.values() if not isinstance(held, list))
        raise DataError(f"There are no draws: {next(filter(None, problems), 'no variable has any.')}")
    sequences = _sequences(voters, vectors)
    layouts = {name: _lengths(held, sequences) for name, held in numeric.items()}
    # The layout of most variables wins, and a few draws count for less than many.
    votes: dict[tuple[int, ...], float] = defaultdict(float)
    for name in voters:
        votes[layouts[name]] += math.log1p(sum(layouts[name]))
    layout = max(votes, key=votes.__getitem__)
    model = next(name for name in voters if layouts[name] == layout)
    as_table = layout[0] in sequences and len(layout) == 1

    fitting: dict[str, Any] = {}
    for name, held in values.items():
        if layouts.get(name) == layout:
            fitting[name] = held
        elif as_table and name in counters and np.shape(np.asarray(arrays[name], object)) == layout:
            fitting[name] = np.asarray(arrays[name])  # Chain labels may be text.
        else:
            misfit = f"{name} has {_described(held)}, but {model} has {_described(values[model])}."
            fitting[name] = unreadable((not isinstance(held, list) and problem_of(held)) or misfit, sum(layout))
    further = {name: _further(arrays[name], held, as_table) for name, held in fitting.items()}
    if as_table:
        rows = {name: held if len(held) == layout[0] else held[0] for name, held in fitting.items()}
        columns = [(name, xr.Variable(("draw", *further[name]), v) if further[name] else v) for name, v in rows.items()]
        posterior = from_columns(columns).posterior
    else:
        posterior = _grid(fitting, further, np.array(layout))
    return Fit({"posterior": posterior.assign_coords({d: v for d, v in coords.items() if d in posterior.dims})})


def _grid(arrays: dict[str, Any], further: dict[str, tuple[Hashable, ...]], lengths: Array) -> xr.Dataset:
    drawn = padding(lengths, sum(held[0][0].size for held in arrays.values() if isinstance(held, list)))
    variables = {}
    for name, held in arrays.items():
        if isinstance(held, list):
            held = padded(np.concatenate(held), lengths)
        elif held.ndim == 1:
            held = padded(held, lengths)
        if name == "drawn" and held.dtype == bool:
            drawn = {name: variable(name, held)}
        elif name not in DIMS:
            variables[name] = variable(name, held, further[name])
    return xr.Dataset(variables, drawn, {"axes_known": 0})


def _labelled(given: dict[str, Any]) -> tuple[dict[str, Any], dict[Hashable, Array]]:
    """DataArrays with their draws first and dimensions that can't clash, and the labels of those dimensions."""
    arrays = dict(given)
    coords: dict[Hashable, Array] = {}
    for name, array in given.items():
        if isinstance(array, xr.DataArray):
            if _dimension(array, _ROW_DIMS) is not None:
                posterior = from_dataset(array.to_dataset(name=name)).posterior
                if name not in posterior:
                    continue
                array = posterior[name]
                if "drawn" in array.coords:
                    arrays[name] = [chain[own] for chain, own in zip(array.values, array["drawn"].values, strict=True)]
                    if array.ndim == 2:
                        continue
                    raise DataError(f"{name} has chains of unequal length. Give such draws as one Dataset.")
                array = array[0] if posterior.attrs.get("chains_known") == 0 else array
            dims = [f"{name}_{dim}" for dim in array.dims]
            arrays[name] = xr.Variable(dims, array.values, fastpath=True)
            coords |= {new: array[old].values for old, new in zip(array.dims, dims, strict=True) if old in array.coords}
    return arrays, coords


def _further(given: Any, held: Any, as_table: bool) -> tuple[Hashable, ...]:
    if not isinstance(given, xr.Variable) or problem_of(held):
        return ()
    return given.dims[1 if as_table and len(held) > 1 else 2 :]


def _chains(name: str, given: Any) -> Array | list[Array]:
    """An array, or a list of chains of unequal length."""
    values = to_array(name, given)
    if values.ndim == 0 and problem_of(values) and isinstance(given, list | tuple | np.ndarray):
        chains = [to_array(name, chain) for chain in (given if np.iterable(given) else ())]
        if chains and all(_has_draws(chain) and chain.shape[1:] == chains[0].shape[1:] for chain in chains):
            return chains
    return values


def _has_draws(values: Array) -> bool:
    return bool(values.ndim and values.size and not problem_of(values))


def _sequences(arrays: Mapping[str, Any], vectors: Collection[str]) -> set[int]:
    """The lengths along a first axis that count draws, not chains."""
    shapes = {name: held.shape for name, held in arrays.items() if not isinstance(held, list)}
    per_chain = {s[0] for s in shapes.values() if len(s) > 1 and s[0] < MAX_SUMMARISED_CHAINS and s[1] > 10 * s[0]}
    found = {shape[0] for shape in shapes.values() if len(shape) == 1} - per_chain
    return found | {shape[0] for name, shape in shapes.items() if name in vectors and len(shape) == 2}


def _lengths(held: Array | list[Array], sequences: set[int]) -> tuple[int, ...]:
    if isinstance(held, list):
        return tuple(map(len, held))
    return (len(held),) if held.ndim == 1 or len(held) in sequences else (held.shape[1],) * len(held)


def _described(held: Array | list[Array]) -> str:
    return f"chains of lengths {[*map(len, held)]}" if isinstance(held, list) else f"the shape {held.shape}"
