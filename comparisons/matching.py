"""Finds a posterior's parameters among draws, whatever form and names they come in."""

import re
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np
import xarray as xr

from truepost.analytic.posterior import Posterior
from truepost.cases.arrays import Array
from truepost.cases.errors import DataError, listed, unknown
from truepost.comparisons.draws import Draws
from truepost.comparisons.rounding import Spacing, spacing_of

MOST_CHAINS = 1024
MOST_VALUES = 200_000_000
_KEPT_STATS = ("diverging", "energy")
_CUSTOMARY_NAMES = {"sig2": "sigma2"}


def find_draws(source: Any, posterior: Posterior, names: Mapping[str, str] | None = None) -> Draws:
    """Take the posterior's parameters from a DataTree, a Dataset, a DataFrame or a mapping of arrays.

    `names` maps our names to the source's, as in ``{"mu": "mean", "phi": "tau"}``.
    """
    variables, stats, notes = _unpacked(source)
    columns, spacings = {}, {}
    for label, (values, power) in match_variables(variables, posterior, names or {}).items():
        columns[label], spacings[label] = _as_parameter(values, power)
    shapes = {values.shape for values in columns.values()}
    if len(shapes) > 1:
        raise DataError(f"The parameters have different numbers of chains or draws: {sorted(shapes)}.")
    [shape] = shapes
    _check_size(shape, len(columns))
    _check_layout(next(iter(columns.values())))
    if missing := [label for label in posterior.labels if label not in columns]:
        notes.append(
            f"Only {listed(columns)} could be checked, each by itself: the draws lack {listed(missing)}. "
            f"They hold: {listed(variables)}."
        )
    else:
        for name in posterior.derived.keys() - columns.keys():
            columns[name], spacings[name] = (
                posterior.derived[name](posterior.by_name(columns)),
                spacing_of(np.array([])),
            )
    kept = {name: np.asarray(stats[name]) for name in _KEPT_STATS if name in stats and stats[name].shape == shape}
    if "diverging" in kept:
        kept["diverging"] = kept["diverging"] == 1
    evidences = np.asarray(stats["log_marginal_likelihood"]) if "log_marginal_likelihood" in stats else None
    return Draws(columns, spacings, kept, notes, evidences, list(variables))


def match_variables(
    variables: Mapping[str, Any], posterior: Posterior, names: Mapping[str, str]
) -> dict[str, tuple[Array, float]]:
    """For each label found, its values and the power of the parameter that they are."""
    if not isinstance(names, Mapping):
        raise DataError(f"names maps our parameters to yours, as in {{'mu': 'mean'}}; it can't be {names!r}.")
    forms = {name: (name, 1.0) for name in (*posterior.names, *posterior.derived)}
    forms |= {alias: form for alias, form in posterior.aliases.items() if form[0] in forms}
    for ours, theirs in names.items():
        if ours not in forms:
            raise DataError(unknown("parameter", ours, forms))
        if not _entries(variables, theirs):
            raise DataError(unknown("variable in the draws called", theirs, variables))
    # A name that the user has mapped comes first, and is not also taken for what it sounds like.
    candidates = [*names.items(), *((name, name) for name in forms)]
    candidates += [(ours, theirs) for theirs, ours in _CUSTOMARY_NAMES.items() if ours in forms]
    found: dict[str, tuple[Array, float]] = {}
    for at, (ours, theirs) in enumerate(candidates):
        name, power = forms[ours]
        taken = any(posterior.entries[label][0] == name for label in found)
        if not taken and (at < len(names) or theirs not in names.values()):
            for label, values in _labelled(name, _entries(variables, theirs), posterior).items():
                found[label] = (values, power)
    if not found:
        raise DataError(
            f"The draws hold none of {listed(forms)}. They hold: {listed(variables) or 'nothing'}. "
            f"{_how_to_map(posterior.names[0])}"
        )
    return {label: found[label] for label in posterior.entries if label in found}


def _unpacked(source: Any) -> tuple[dict[str, Any], Mapping[Any, Any], list[str]]:
    stats: Mapping[Any, Any] = {}
    notes: list[str] = []
    if isinstance(source, xr.DataTree):
        notes = list(source.attrs.get("notes", []))
        stats = source.children.get("sample_stats", {})
        source = source.children.get("posterior", source).to_dataset()
    if hasattr(source, "columns") and not isinstance(source, xr.Dataset):
        source = _from_frame(source)
    if not isinstance(source, Mapping):
        raise DataError(
            "Draws are a DataTree, a Dataset, or a mapping from names to arrays of shape (chain, draw), "
            f"not {type(source).__name__}."
        )
    return {str(name): values for name, values in source.items()}, stats, notes


def _from_frame(frame: Any) -> Any:
    if "chain" in getattr(getattr(frame, "index", None), "names", ()):
        frame = frame.reset_index()
    columns = {name: np.asarray(frame[name]) for name in frame.columns}
    chain = columns.pop("chain", columns.pop(".chain", np.zeros(len(frame))))
    if len(set(np.unique(chain, return_counts=True)[1])) != 1:
        raise DataError("The table of draws is empty, or its chains differ in length.")
    order = np.argsort(chain, kind="stable").reshape(len(np.unique(chain)), -1)
    return {name: values[order] for name, values in columns.items()}


def _entries(variables: Mapping[str, Any], name: str) -> dict[str | None, Any]:
    """The variable itself under None, or its flattened entries, such as theta[1] or theta.1, by index."""
    for flags in (re.NOFLAG, re.IGNORECASE):
        pattern = re.compile(rf"{re.escape(name)}(?:\[(.+)\]|\.(\d+))?", flags)
        matches = [(pattern.fullmatch(key), values) for key, values in variables.items()]
        if found := {match[1] or match[2]: values for match, values in matches if match}:
            return found
    return {}


def _labelled(name: str, entries: dict[str | None, Any], posterior: Posterior) -> dict[str, Array]:
    if name not in posterior.coords:
        return {name: _numbers(name, entries[None], 2)} if None in entries else {}
    labels = list(posterior.coords[name][1])
    if None in entries:
        whole = entries[None]
        values = _numbers(name, whole, 3)
        if values.shape[-1] != len(labels):
            raise DataError(f"{name} has {values.shape[-1]} entries in the draws, but {len(labels)} in the case.")
        coords = [whole[dim].values for dim in getattr(whole, "dims", ()) if dim not in ("chain", "draw")]
        theirs = [str(label) for label in coords[0]] if coords else labels
        order = theirs if set(theirs) == set(labels) else labels
        return {f"{name}[{label}]": values[..., at] for at, label in enumerate(order)}
    for keys in (labels, range(1, len(labels) + 1), range(len(labels))):
        label_of = dict(zip(map(str, keys), labels, strict=True))
        if entries.keys() <= label_of.keys():
            return {f"{name}[{label_of[str(key)]}]": _numbers(name, values, 2) for key, values in entries.items()}
    raise DataError(f"The entries of {name} in the draws ({listed(map(str, entries))}) are not {listed(labels)}.")


def _numbers(name: str, values: Any, dimensions: int) -> Array:
    if isinstance(values, xr.DataArray):
        values = values.transpose("chain", "draw", ..., missing_dims="ignore")
    try:
        array = np.asarray(values, dtype=float)
    except (TypeError, ValueError):
        first = next(iter(np.asarray(values, dtype=object).flat), "")
        cause = first if isinstance(first, str) else "its chains must be numbers, and equally long"
        raise DataError(f"The draws of {name} can't be read: {cause}") from None
    if array.ndim == dimensions - 1:
        array = array[None]
    if array.ndim != dimensions:
        wanted = "(chain, draw)" if dimensions == 2 else "(chain, draw, entry)"
        raise DataError(f"The draws of {name} must have the shape {wanted}, not {array.shape}.")
    return array


def _as_parameter(values: Array, power: float) -> tuple[Array, Spacing]:
    spacing = spacing_of(values)
    if power == 1:
        return np.ascontiguousarray(values), spacing

    def converted_spacing(x: Array) -> Array:
        with np.errstate(all="ignore"):
            return np.asarray(np.nan_to_num(spacing(x**power) / np.abs(power * x ** (power - 1))))

    # The sign is kept, so that a negative variance shows as a value outside the support.
    with np.errstate(divide="ignore"):
        return np.copysign(np.abs(values) ** (1 / power), values), converted_spacing


def _check_size(shape: tuple[int, ...], columns: int) -> None:
    chains, draws = shape
    if chains * draws == 0:
        raise DataError("There are no draws.")
    if chains > MOST_CHAINS or chains > 20 * draws:
        raise DataError(
            f"The draws have {chains:,} chains of {draws:,}. Arrays must have the shape (chain, draw), "
            f"with at most {MOST_CHAINS:,} chains; are these transposed?"
        )
    if chains * draws * columns > MOST_VALUES:
        raise DataError(f"The draws hold more than the limit of {MOST_VALUES:,} values.")


def _check_layout(values: Array) -> None:
    """Independent chains have no order, so neighbours that resemble each other are really successive draws."""
    chains, draws = values.shape
    if chains > max(draws, 50) and draws > 1:
        signs = np.sign(values - np.median(values))
        between, within = (abs((own[1:] * own[:-1]).mean()) for own in (signs, signs.T))
        if between > 0.05 + 5 / np.sqrt(values.size) + within:
            raise DataError(
                f"The draws look transposed: arrays must have the shape (chain, draw), and these have {chains:,} rows"
                f" of {draws:,}."
            )


def require_every_parameter(found: Collection[str], held: Iterable[str], posterior: Posterior, holder: str) -> None:
    """Where truepost drives the sampling, a missing parameter is a slip in a name, and no choice."""
    if missing := [label for label in posterior.labels if label not in found]:
        raise DataError(
            f"{holder} {listed(missing)}, only {listed(held)}. {_how_to_map(posterior.entries[missing[0]][0])}"
        )


def _how_to_map(name: str) -> str:
    return f"Map a name with --map {name}=THEIRS, or names={{...}} in Python."
