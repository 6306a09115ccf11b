"""How a flat array of draws divides into chains, which may differ in length."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from truepost.cases.validation import Array

_MAX_CHAINS_NAMED = 8
# From here the spread between the chains gives the Monte Carlo error to 9%, however short or slow they are.
MANY_CHAINS = 64


@dataclass(frozen=True)
class Chains:
    """Arrays of draws hold one chain after another along their last axis."""

    lengths: Array

    @classmethod
    def of_shape(cls, count: int, length: int) -> "Chains":
        return cls(np.full(count, length))

    @property
    def count(self) -> int:
        return len(self.lengths)

    @property
    def many(self) -> bool:
        return self.count >= MANY_CHAINS

    @cached_property
    def size(self) -> int:
        return int(self.lengths.sum())

    @cached_property
    def longest(self) -> int:
        return int(self.lengths.max())

    @cached_property
    def starts(self) -> Array:
        return np.asarray(np.cumsum(self.lengths) - self.lengths)

    @cached_property
    def drawn(self) -> Array:
        """Which places of a (chain, draw) array hold a draw."""
        return np.asarray(np.arange(self.longest) < self.lengths[:, None])

    @cached_property
    def owners(self) -> Array:
        """The chain of every draw."""
        return np.repeat(np.arange(self.count), self.lengths)

    def of(self, positions: Array) -> Array:
        """The chain that each position is in."""
        return np.asarray(np.searchsorted(self.starts, positions, side="right") - 1)

    def cuts(self, shares: Array) -> Array:
        """The positions at these shares of each chain's length, as (chain, share)."""
        return np.asarray(self.starts[:, None] + np.round(self.lengths[:, None] * shares).astype(int))

    def split(self, values: Array, most: int) -> list[Array]:
        """The first chains."""
        return np.split(values, self.starts[1 : most + 1], axis=-1)[:most]

    def merged(self, most: int) -> "Chains":
        """With neighbours joined, so that there are at most so many."""
        return Chains(np.add.reduceat(self.lengths, np.unique(np.arange(most) * self.count // most)))

    def padded(self, values: Array, fill: float = np.nan) -> Array:
        """As (..., chain, draw), with `fill` after the end of the shorter chains."""
        shape = (*values.shape[:-1], self.count, self.longest)
        if self.size == self.count * self.longest:
            return values.reshape(shape)
        padded = np.full(shape, fill)
        padded[..., self.drawn] = values
        return padded

    def rectangle(self, values: Array) -> Array:
        """The largest (..., chain, draw) array with no gaps, for what takes only chains of one length."""
        descending = np.sort(self.lengths)[::-1]
        length = descending[np.argmax(descending * np.arange(1, self.count + 1))]
        if length == descending[-1] == self.longest:
            return self.padded(values)
        return np.asarray(values[..., self.starts[self.lengths >= length, None] + np.arange(length)])

    def blocks(self, size: int) -> tuple[Array, "Chains"]:
        """Where each block of up to `size` successive draws starts, and the chains of those blocks."""
        blocks = Chains(-(-self.lengths // size))
        within = np.arange(blocks.size) - np.repeat(blocks.starts, blocks.lengths)
        return np.repeat(self.starts, blocks.lengths) + size * within, blocks


def chain_names(indices: Array) -> str:
    if len(indices) > _MAX_CHAINS_NAMED:
        return f"{len(indices)} chains"
    *others, last = (str(index + 1) for index in indices)
    return f"chains {', '.join(others)} and {last}" if others else f"chain {last}"
