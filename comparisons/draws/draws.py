"""Draws, in the form that the comparison works on."""

import zlib
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import xarray as xr

from truepost.analytic.core import PosteriorCore
from truepost.cases.io.draws.ragged import Fit
from truepost.cases.validation import Array
from truepost.comparisons.draws.chains import Chains
from truepost.comparisons.draws.rounding import Spacing


@dataclass(frozen=True)
class Draws:
    """Flat arrays by label, which `chains` divides."""

    columns: dict[str, Array]
    chains: Chains
    spacings: dict[str, Spacing]
    stats: dict[str, Array] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    independent_runs: bool = False
    """Whether each "chain" holds the particles of one run, in no order."""
    chains_known: bool = True
    """False for draws that came as one heap, which may have been permuted."""
    contradictions: list[str] = field(default_factory=list)
    """Where the source holds a parameter in two forms that disagree."""

    @property
    def size(self) -> int:
        return self.chains.size

    def rng(self) -> np.random.Generator:
        """Noise that is the same for the same draws, and independent between batches."""
        return np.random.default_rng([zlib.crc32(np.ascontiguousarray(x).data) for x in self.columns.values()])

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

    def to_tree(self, posterior: PosteriorCore) -> xr.DataTree:
        """As ArviZ has them, with the labels of vector parameters. Short chains are padded with NaN."""
        chains, variables = self.chains, {}
        for own in posterior.variables.values():
            if held := {label: self.columns[label] for label in own.entries if label in self.columns}:
                # Entries that were not checked are NaN.
                unknown = {} if held.keys() >= own.free_entries.keys() else dict.fromkeys(own.every_entry, np.nan)
                values = np.moveaxis(own.assembled(unknown | held), 0, -1)
                variables[own.name] = ((*own.coords, "chain", "draw"), chains.padded(values))
        counters: dict[str, Any] = {"chain": np.arange(chains.count), "draw": np.arange(chains.longest)}
        if not chains.drawn.all():
            counters["drawn"] = (("chain", "draw"), chains.drawn)
        labels = {dim: list(keys) for name in variables for dim, keys in posterior.variables[name].coords.items()}
        dataset = xr.Dataset(variables, counters | labels, {} if self.chains_known else {"chains_known": 0})
        groups = {"posterior": dataset.transpose("chain", "draw", ...)}
        if self.stats:
            stats = {name: (("chain", "draw"), chains.padded(values)) for name, values in self.stats.items()}
            groups["sample_stats"] = xr.Dataset(stats, counters)
        return Fit(groups).to_tree()
