"""Draws, in the form that the comparison works on."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import xarray as xr

from truepost.analytic.posterior import Posterior
from truepost.cases.arrays import Array
from truepost.comparisons.chains import Chains
from truepost.comparisons.rounding import Spacing


@dataclass(frozen=True)
class Draws:
    """Flat arrays by label, which `chains` divides."""

    columns: dict[str, Array]
    chains: Chains
    spacings: dict[str, Spacing]
    stats: dict[str, Array] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    log_evidences: Array | None = None
    """One estimate for each chain, from a sampler that makes them."""
    held: list[str] = field(default_factory=list)
    """The names of all the source's variables."""
    chains_known: bool = True
    """False for draws that came as one heap, which may have been permuted."""
    contradictions: list[str] = field(default_factory=list)
    """Where the source holds a parameter in two forms that disagree."""

    @property
    def size(self) -> int:
        return self.chains.size

    def followed_by(self, other: "Draws") -> "Draws":
        """Each chain continued by the other's of the same number."""

        def joined(mine: dict[str, Array], theirs: dict[str, Array]) -> dict[str, Array]:
            ends = np.repeat(self.chains.starts + self.chains.lengths, other.chains.lengths)
            return {name: np.insert(values, ends, theirs[name]) for name, values in mine.items() if name in theirs}

        return replace(
            self,
            columns=joined(self.columns, other.columns),
            chains=Chains(self.chains.lengths + other.chains.lengths),
            stats=joined(self.stats, other.stats),
        )

    def to_tree(self, posterior: Posterior) -> xr.DataTree:
        """As ArviZ has them, with the labels of vector parameters. Short chains are padded with NaN."""
        chains, columns = self.chains, {label: self.chains.padded(x) for label, x in self.columns.items()}
        variables: dict[str, Any] = {}
        for name in (*posterior.names, *posterior.derived):
            held = {at: label for label, (own, at) in posterior.entries.items() if own == name and label in columns}
            if None in held:
                variables[name] = (("chain", "draw"), columns[name])
            elif held:
                dimension, labels = posterior.coords[name]
                values = np.stack([columns[label] for label in held.values()], -1)
                coords = {dimension: [labels[at] for at in held if at is not None]}
                variables[name] = xr.DataArray(values, dims=("chain", "draw", dimension), coords=coords)
        counters: dict[str, Any] = {"chain": np.arange(chains.count), "draw": np.arange(chains.longest)}
        if not chains.drawn.all():
            counters["drawn"] = (("chain", "draw"), chains.drawn)
        vectors = xr.merge([v.rename(n) for n, v in variables.items() if isinstance(v, xr.DataArray)], join="outer")
        attrs = {} if self.chains_known else {"chains_known": 0}
        groups = {"posterior": xr.Dataset({n: vectors.get(n, v) for n, v in variables.items()}, counters, attrs)}
        if self.stats:
            stats = {name: (("chain", "draw"), chains.padded(values)) for name, values in self.stats.items()}
            groups["sample_stats"] = xr.Dataset(stats, counters)
        return xr.DataTree.from_dict(groups)
