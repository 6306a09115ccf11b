"""Brings draws in any form into one: a DataTree of chains."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import xarray as xr

from truepost.cases.errors import DataError, listed
from truepost.cases.io.draws.arrays import from_dataset, from_mapping, with_variables
from truepost.cases.io.draws.names import CHAIN_COUNTERS, DRAW_COUNTERS, bare, bookkeeping, is_other_group
from truepost.cases.io.draws.ragged import DIMS, Fit, drawn_in, kept, shape_of
from truepost.cases.io.draws.tables import from_columns
from truepost.cases.io.draws.unfinished import only_written
from truepost.cases.io.draws.values import Variable, variables_of
from truepost.cases.io.draws.walkers import with_walkers
from truepost.cases.io.draws.weights import is_weight


def as_chains(source: Any, vectors: Collection[str] = (), beside: Mapping[str, Any] | None = None) -> xr.DataTree:
    """Draws as a DataTree, from a DataTree, a Dataset, a named DataArray, a table or a mapping of arrays.

    Parameters
    ----------
    source
        Plain arrays have the shape (chain, draw, ...), or (draw, ...) where one of them is 1-D.
    vectors
        Names of variables known to be vectors, whose plain 2-D arrays are therefore (draw, entry).
    beside
        More variables, each with a number for each draw, laid out as the source is.

    Returns
    -------
    xarray.DataTree
        ``posterior`` holds variables of dimensions (chain, draw, ...). One that can't be read is an object
        array of its error message. Chains of unequal length end in NaN, where the coordinate ``drawn`` is
        false. Its attribute ``chains_known`` is 0 if the draws came with no chains, and ``axes_known``
        if their axes had no names. ``sample_stats`` holds
        the sampler's bookkeeping, and the root's attribute ``notes`` holds sentences for the user.
        ``recorded`` is there only if some variables skip iterations: see `recorded_together`.
    """
    return tidied(read_fit(source, vectors, beside)).to_tree()


def recorded_together(tree: xr.DataTree, names: Collection[str]) -> xr.DataTree:
    """Only the iterations at which all these variables were recorded, with a note if that costs one any draws.

    JAGS and BUGS can thin each variable differently. Such a variable is NaN in between, and the group
    ``recorded`` holds its mask. Any other tree is returned as it is.
    """
    if "recorded" not in tree.children:
        return tree
    fit = Fit({key: child.to_dataset() for key, child in tree.children.items()}, tree.attrs["notes"])
    drawn, partial = drawn_in(fit.posterior), variables_of(fit.groups["recorded"])
    masks = {name: partial[name].values == 1 if name in partial else drawn for name in names}
    shared = drawn.copy()
    for mask in masks.values():
        shared &= mask
    if not shared.any(axis=1).all():
        raise DataError(f"{listed(masks)} were never recorded at the same iteration. Monitor them with the same thin.")
    if longer := [f"{name} ({mask.sum():,})" for name, mask in masks.items() if mask.sum() > shared.sum()]:
        fit = fit.noting(
            f"Only the {shared.sum():,} draws at which every parameter was recorded were checked. There are more of "
            f"{listed(longer)}: monitor all the parameters from the same iteration and with the same thin."
        )
    return kept(fit, shared).to_tree()


def read_fit(source: Any, vectors: Collection[str] = (), beside: Mapping[str, Any] | None = None) -> Fit:
    """What is `beside` the source joins it first, since rows may be put in another order."""
    beside = beside or {}
    if isinstance(source, xr.DataTree):
        return _from_tree(source, vectors, beside)
    if isinstance(source, xr.DataArray):
        if source.name is None:
            raise DataError("The DataArray of draws has no name. Give it the parameter's, as in .rename('mu').")
        source = source.to_dataset()
    if isinstance(source, xr.Dataset):
        weights = {name: (name, np.ravel(held)) for name, held in source.attrs.items() if is_weight(name)}
        fit = from_dataset(with_variables(source, beside), vectors)
        return (
            fit.replacing(sample_stats=xr.Dataset({f"{name}__": held for name, held in weights.items()}))
            if weights
            else fit
        )
    if isinstance(source, Mapping):
        if not isinstance(source.get("posterior"), Mapping):
            return from_mapping({**source, **beside}, vectors)
        weights = {name: values for name, values in source.items() if is_weight(name)}
        fit, stats = read_fit({**source["posterior"], **weights}, vectors, beside), source.get("sample_stats")
        return fit.replacing(sample_stats=read_fit(stats).posterior) if stats else fit
    if isinstance(source, np.ndarray) and source.dtype.names:
        return from_mapping({name: source[name] for name in source.dtype.names} | dict(beside), vectors)
    if hasattr(source, "columns") and hasattr(source, "index"):  # pandas
        levels = [(name or "", source.index.get_level_values(at)) for at, name in enumerate(source.index.names)]
        # `set_index(drop=False)` leaves a column in both places.
        levels = [(name, values) for name, values in levels if not name or name not in source.columns]
        return _from_table([*levels, *source.items()], beside)
    if hasattr(source, "columns") and hasattr(source, "__arrow_c_stream__"):
        return _from_table(list(zip((table := pa.table(source)).column_names, table.columns, strict=True)), beside)
    raise DataError(
        "Draws are a DataTree, a Dataset, a DataFrame, or a mapping from names to arrays of shape (chain, draw), "
        f"not {type(source).__name__}."
    )


def _from_table(columns: list[tuple[Any, Any]], beside: Mapping[str, Any]) -> Fit:
    for name, values in beside.items():
        if columns and np.shape(values) != (rows := len(columns[0][1]),):
            raise DataError(
                f"{name} needs a number for each of the {rows:,} rows, but its shape is {np.shape(values)}."
            )
    return from_columns((name, np.asarray(values)) for name, values in (*columns, *beside.items()))


def _from_tree(tree: xr.DataTree, vectors: Collection[str], beside: Mapping[str, Any]) -> Fit:
    posterior = tree.children.get("posterior", tree).to_dataset()
    if not posterior.data_vars:
        raise DataError(f"The draws have no posterior. Their groups are: {listed(tree.children) or 'none'}.")
    groups = {key: tree[key].to_dataset() for key in ("sample_stats", "recorded") if key in tree.children}
    stats = groups.get("sample_stats", xr.Dataset())
    if weights := stray_weights(tree):
        # Those that can't be paired with the draws are kept too, so that they are refused and not ignored.
        paired = {dim: posterior.sizes.get(dim) for dim in DIMS}
        groups["sample_stats"] = stats.assign(
            {
                name: held.transpose(*DIMS) if held.sizes == paired else (f"{name}_dim_0", held.values.ravel())
                for name, held in weights.items()
            }
        )
    notes = tree.attrs.get("notes", [])
    fit = Fit(
        from_dataset(with_variables(posterior, beside), vectors).groups | groups,
        [notes] if isinstance(notes, str) else list(notes),
    )
    return only_written(fit, tree)


def stray_weights(tree: xr.DataTree) -> dict[str, Variable]:
    """The weights that a tree holds elsewhere than in the variables of its posterior and statistics."""
    found = {}
    for key, node in (("", tree), *tree.children.items()) if "posterior" in tree.children else ():
        if key not in ("posterior", "recorded") and not is_other_group(key):
            for name in node.coords if key == "sample_stats" else node.variables:
                named = is_weight(name) or (is_weight(key) and name in node.data_vars)
                if named and {"chain", "draw", "sample"} & {*node.variables[name].dims}:
                    found[f"{name}__" if key == "sample_stats" else str(name if is_weight(name) else key)] = (
                        node.variables[name]
                    )
    return found


def tidied(fit: Fit) -> Fit:
    """With only the model's variables in the posterior, and an ensemble's walkers as chains."""
    posterior, stats = fit.posterior, fit.groups.get("sample_stats", xr.Dataset())
    if 0 in shape_of(posterior):
        raise DataError("There are no draws.")
    variables = variables_of(posterior)
    moved = bookkeeping(list(variables))
    # A source that keeps its own statistics apart means the plain names in its posterior as variables.
    moved = {name: new for name, new in moved.items() if name.endswith("__") or new not in stats}
    counters = [name for name, held in variables.items() if _is_counter(name, held)]
    own = [name for name in variables if name not in moved and name not in counters]
    third = own[: len(own) // 3]
    if "lp__" in moved and own and own == [prefix + name for prefix in ("", "p_", "g_") for name in third]:
        raise DataError(
            f"The draws are from Stan's diagnostic file, with momenta and gradients such as p_{own[0]} and g_{own[0]}. "
            "Its values are on the unconstrained scale. Give the sampler's output file instead."
        )
    fits = all(stats.sizes.get(dim, size) == size for dim, size in posterior.sizes.items())
    added = {}
    for name, new in moved.items():
        if is_weight(name):
            own.append(name)
        elif fits and new not in stats and variables[name].dtype != object:
            added[new] = variables[name]
    if len(own) < len(variables):
        posterior = posterior.drop_vars(variables.keys() - set(own))
    # A DataTree reads "/" in a name as a path.
    if paths := {
        name: str(name).replace("/", "∕") for name in {*posterior.variables, *posterior.dims} if "/" in str(name)
    }:
        posterior = posterior.rename(paths)
    added = {name: held for name, held in added.items() if "/" not in name}
    return with_walkers(fit.replacing(posterior=posterior, sample_stats=stats.assign(added) if added else stats))


def _is_counter(name: str, held: Variable) -> bool:
    key = bare(name)
    if key.startswith("step") and key in DRAW_COUNTERS:
        return held.ndim == 2 and held.dtype.kind in "iu" and bool((np.diff(held.values) > 0).all())
    return key in CHAIN_COUNTERS or key in DRAW_COUNTERS
