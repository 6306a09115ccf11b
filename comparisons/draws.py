"""Draws, in the form that the comparison works on."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import xarray as xr

from truepost.analytic.posterior import Posterior
from truepost.cases.arrays import Array
from truepost.comparisons.rounding import Spacing


@dataclass(frozen=True)
class Draws:
    """Arrays of shape (chain, draw), by label."""

    columns: dict[str, Array]
    spacings: dict[str, Spacing]
    stats: dict[str, Array] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    log_evidences: Array | None = None
    """One estimate for each chain, from a sampler that makes them."""
    held: list[str] = field(default_factory=list)
    """The names of all the source's variables."""

    @property
    def shape(self) -> tuple[int, int]:
        chains, draws = next(iter(self.columns.values())).shape
        return chains, draws

    @property
    def size(self) -> int:
        return self.shape[0] * self.shape[1]

    def followed_by(self, other: "Draws") -> "Draws":
        def joined(mine: dict[str, Array], theirs: dict[str, Array]) -> dict[str, Array]:
            return {name: np.hstack([values, theirs[name]]) for name, values in mine.items()}

        return replace(self, columns=joined(self.columns, other.columns), stats=joined(self.stats, other.stats))

    def to_tree(self, posterior: Posterior) -> xr.DataTree:
        """As ArviZ has them, with the labels of vector parameters."""
        variables: dict[str, Any] = {}
        for name in (*posterior.names, *posterior.derived):
            held = {
                at: label for label, (own, at) in posterior.entries.items() if own == name and label in self.columns
            }
            if None in held:
                variables[name] = (("chain", "draw"), self.columns[name])
            elif held:
                dimension, labels = posterior.coords[name]
                values = np.stack([self.columns[label] for label in held.values()], -1)
                coords = {dimension: [labels[at] for at in held if at is not None]}
                variables[name] = xr.DataArray(values, dims=("chain", "draw", dimension), coords=coords)
        counters = {"chain": np.arange(self.shape[0]), "draw": np.arange(self.shape[1])}
        vectors = xr.merge([v.rename(n) for n, v in variables.items() if isinstance(v, xr.DataArray)], join="outer")
        groups = {"posterior": xr.Dataset({n: vectors.get(n, v) for n, v in variables.items()}, counters)}
        if self.stats:
            stats = {name: (("chain", "draw"), values) for name, values in self.stats.items()}
            groups["sample_stats"] = xr.Dataset(stats, counters)
        return xr.DataTree.from_dict(groups)
