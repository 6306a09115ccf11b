"""Draws, in the form that the comparison works on."""

import zlib
from dataclasses import dataclass, field, replace
from functools import cached_property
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
    weights: Array | None = None
    """Positive, with a mean of 1."""
    superchains: Array | None = None
    """For each chain, the number of the group that it shares a start with."""
    of_our_density: bool = False
    """Whether the sampler ran on a density that is known to be right, and that the user is not to change."""

    @property
    def size(self) -> int:
        return self.chains.size

    def rng(self) -> np.random.Generator:
        """Noise that is the same for the same draws, and independent between batches."""
        return np.random.default_rng([zlib.crc32(np.ascontiguousarray(x).data) for x in self.columns.values()])

    def followed_by(self, other: "Draws") -> "Draws":
        """Each chain continued by the other's of the same number."""

        ends = np.repeat(self.chains.starts + self.chains.lengths, other.chains.lengths)

        def joined(mine: dict[str, Array], theirs: dict[str, Array]) -> dict[str, Array]:
            return {name: np.insert(values, ends, theirs[name]) for name, values in mine.items() if name in theirs}

        return replace(
            self,
            columns=joined(self.columns, other.columns),
            chains=Chains(self.chains.lengths + other.chains.lengths),
            stats=joined(self.stats, other.stats),
            weights=None
            if self.weights is other.weights is None
            else np.insert(self.weights_or_ones, ends, other.weights_or_ones),
        )

    @property
    def weights_or_ones(self) -> Array:
        return np.ones(self.size) if self.weights is None else self.weights

    @cached_property
    def resampled(self) -> "Draws":
        """With equal weights, by systematic resampling. For figures and descriptions, and never for a test."""
        if self.weights is None:
            return self
        picked = np.searchsorted(np.cumsum(self.weights), np.arange(self.size) + 0.5)
        columns, stats = ({name: x[picked] for name, x in own.items()} for own in (self.columns, self.stats))
        return replace(self, columns=columns, stats=stats, chains=Chains.of_shape(1, self.size), weights=None)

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
        if kept := self.stats | ({} if self.weights is None else {"log_weight": np.log(self.weights)}):
            stats = {name: (("chain", "draw"), chains.padded(values)) for name, values in kept.items()}
            groups["sample_stats"] = xr.Dataset(stats, counters)
        return Fit(groups).to_tree()
