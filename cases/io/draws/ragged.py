"""Arranges draws as chains of any lengths. Shorter chains end in NaN, where the coordinate `drawn` is false."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import xarray as xr

from truepost.cases.errors import DataError
from truepost.cases.io.draws.values import Variable, problem_of, unreadable, variable, variables_of
from truepost.cases.io.draws.weights import is_weight
from truepost.cases.validation import Array

MAX_VALUES = 200_000_000
DIMS = ("chain", "draw")


@dataclass(frozen=True)
class Fit:
    """A DataTree's groups, of which `posterior` is always one, and the notes for the user."""

    groups: dict[str, xr.Dataset]
    notes: list[str] = field(default_factory=list)

    @property
    def posterior(self) -> xr.Dataset:
        return self.groups["posterior"]

    def noting(self, *notes: str) -> "Fit":
        return Fit(self.groups, [*self.notes, *notes])

    def replacing(self, **groups: xr.Dataset) -> "Fit":
        return Fit(self.groups | groups, self.notes)

    def to_tree(self) -> xr.DataTree:
        root = xr.Dataset(attrs={"notes": list(dict.fromkeys(self.notes))})
        return xr.DataTree.from_dict({"/": root, "sample_stats": xr.Dataset(), **self.groups})


def shape_of(group: xr.Dataset) -> tuple[int, int]:
    return group.sizes.get("chain", 0), group.sizes.get("draw", 0)


def drawn_in(group: xr.Dataset) -> Array:
    return group["drawn"].transpose(*DIMS).values if "drawn" in group.coords else np.ones(shape_of(group), bool)


def require_room(chains: int, draws: int, width: int) -> None:
    if chains * draws * max(width, 1) > MAX_VALUES:
        raise DataError(
            f"{chains:,} chains of up to {draws:,} draws, with {width:,} values in each draw, "
            f"are more than the limit of {MAX_VALUES:,} values."
        )


def padding(lengths: Array, width: int) -> dict[str, Variable]:
    """The coordinate `drawn`, if chains of these lengths need it. `width` counts the values in one draw."""
    if lengths.min() == lengths.max():
        return {}
    require_room(len(lengths), int(lengths.max()), width)
    return {"drawn": xr.Variable(DIMS, np.arange(lengths.max()) < lengths[:, None])}


def padded(rows: Array, lengths: Array) -> Array:
    """Cut rows into chains."""
    shape = (len(lengths), int(lengths.max()), *rows.shape[1:])
    if problem := problem_of(rows):
        return unreadable(problem, shape)
    if lengths.min() == lengths.max():
        return rows.reshape(shape)
    kind = rows.dtype.kind
    chains = np.full(shape, np.nan, rows.dtype if kind == "f" else float if kind in "biu" else object)
    chains[np.arange(shape[1]) < lengths[:, None]] = rows
    return chains


def regrouped(fit: Fit, rows: Array, lengths: Array) -> Fit:
    """New chains of these lengths, from the draws at these positions, which count through all the old chains."""
    shape = shape_of(fit.posterior)
    drawn = padding(lengths, _width(fit.posterior))
    in_order = len(rows) == shape[0] * shape[1] and bool((np.diff(rows) == 1).all())
    groups = dict(fit.groups)
    for key, group in fit.groups.items():
        if shape_of(group) == shape:
            variables = {}
            for name, old in variables_of(group).items():
                if set(DIMS) <= set(old.dims):
                    old = old.transpose(*DIMS, ...)
                    flat = old.values.reshape(shape[0] * shape[1], *old.shape[2:])
                    flat = flat if in_order or problem_of(flat) else flat[rows]
                    variables[name] = variable(name, padded(flat, lengths), old.dims[2:])
                elif is_weight(name):
                    variables[name] = xr.Variable(f"{name}_dim_0", old.values.ravel())
            groups[key] = xr.Dataset(variables, _labels(group) | (drawn if key == "posterior" else {}), group.attrs)
    return Fit(groups, fit.notes)


def kept(fit: Fit, wanted: Array) -> Fit:
    """Only the draws that a mask of shape (chain, draw) marks, and the chains that have any."""
    lengths = wanted.sum(axis=1)
    return regrouped(fit, np.flatnonzero(wanted), lengths[lengths > 0])


def joined(fits: Sequence[Fit]) -> Fit:
    """The chains of several files."""
    if len(fits) == 1:
        return fits[0]
    for key in ("posterior", "recorded"):
        held = [set(map(str, fit.groups.get(key, ()))) for fit in fits]
        if differing := set.union(*held) - set.intersection(*held):
            verb = "hold" if key == "posterior" else "thin"
            raise DataError(f"Only some of the files {verb} {min(differing)!r}. Are they from one fit?")
    first = xr.Dataset(coords=_labels(fits[0].posterior))
    if not all(first.equals(xr.Dataset(coords=_labels(fit.posterior))) for fit in fits):
        raise DataError("The files differ in their coordinates. Are they from one fit?")
    groups = {key: _joined_group(key, fits) for key in {key: None for fit in fits for key in fit.groups}}
    groups["posterior"].attrs.pop("chains_known", None)
    return Fit(groups, [note for fit in fits for note in fit.notes])


def _joined_group(key: str, fits: Sequence[Fit]) -> xr.Dataset:
    groups = [fit.groups.get(key, xr.Dataset()) for fit in fits]
    # SMC's statistics count stages along `draw`.
    masks = [
        drawn_in(fit.posterior if shape_of(group) == shape_of(fit.posterior) else group)
        for fit, group in zip(fits, groups, strict=True)
    ]
    lengths = np.concatenate([mask.sum(axis=1) for mask in masks])
    drawn = padding(lengths, _width(groups[0])) if lengths.size else {}
    held = list(map(variables_of, groups))
    variables = {}
    for name in {name: None for own in held for name in own}:
        parts = [own[name].transpose(*DIMS, ..., missing_dims="ignore") for own in held if name in own]
        problem = next(filter(None, (problem_of(part.values) for part in parts)), None)
        alike = all(part.dims[:2] == DIMS and part.shape[2:] == parts[0].shape[2:] for part in parts)
        if alike and not problem and len(parts) == len(fits):
            rows = np.concatenate([part.values[mask] for part, mask in zip(parts, masks, strict=True)])
            variables[name] = variable(name, padded(rows, lengths), parts[0].dims[2:])
        elif key == "posterior":
            problem = problem or f"{name} has another number of entries in some of the files."
            variables[name] = variable(name, unreadable(problem, (len(lengths), int(lengths.max()))))
        elif is_weight(name):
            variables[name] = xr.Variable(f"{name}_dim_0", np.concatenate([part.values.ravel() for part in parts]))
        elif len(parts) == len(fits) and all(part.dims == ("chain",) for part in parts):
            variables[name] = xr.Variable("chain", np.concatenate([part.values for part in parts]))
    return xr.Dataset(variables, _labels(groups[0]) | drawn if key == "posterior" else {}, dict(groups[0].attrs))


def _width(group: xr.Dataset) -> int:
    """How many values one draw holds."""
    return sum(values.size for values in variables_of(group).values()) // max(1, int(np.prod(shape_of(group))))


def _labels(group: xr.Dataset) -> dict[str, Variable]:
    """The coordinates of the further dimensions."""
    coords = group.coords.variables
    return {str(name): labels for name, labels in coords.items() if labels.dims and not {*DIMS} & {*labels.dims}}
