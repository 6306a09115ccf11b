"""The joint values of the integer parameters that are enumerated."""

import math
from dataclasses import dataclass

import numpy as np

from truepost.analytic.automatic.space.layout import Layout
from truepost.cases.errors import ReachError, listed
from truepost.cases.validation import Array

MAX_STATES = 10_000
# An open end of a range may hold this much of the mass.
MAX_MASS_AT_AN_END = 1e-16


@dataclass(frozen=True)
class Box:
    """A range for each integer, both ends included. States count through it with the last integer fastest."""

    layout: Layout
    low: Array
    high: Array

    @classmethod
    def around(cls, layout: Layout, rows: Array) -> "Box":
        """The whole support if that is small enough, and else what these rows span."""
        whole = cls(layout, layout.low[layout.integer], layout.high[layout.integer])
        values = rows[:, layout.integer]
        box = whole if whole.size <= MAX_STATES else cls(layout, values.min(axis=0), values.max(axis=0))
        if box.size > MAX_STATES:
            raise box.refusal(f"{box.size:,.0f}" if box.size < 1e15 else "far more")
        return box

    @property
    def size(self) -> float:
        return math.prod((self.high - self.low + 1).tolist())

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple((self.high - self.low + 1).astype(int).tolist())

    @property
    def states(self) -> Array:
        return np.asarray(self.low + np.indices(self.shape).reshape(len(self.shape), int(self.size)).T)

    def state_of(self, rows: Array) -> Array:
        """−1 for a row outside the box."""
        values = rows[:, self.layout.integer]
        inside = ((values >= self.low) & (values <= self.high) & (values % 1 == 0)).all(axis=1)
        strides = np.cumprod([1, *self.shape[:0:-1]])[::-1][: len(self.shape)]
        return np.where(inside, (values - self.low) @ strides, -1).astype(int)

    def outside(self, state: int, count: int) -> Array:
        """Values beyond the open ends, ever further apart. Each differs from that state in one integer."""
        offsets, found = np.unique(np.geomspace(1, 1e7, count).round()), [np.empty((0, len(self.low)))]
        for axis, (low, high) in enumerate(
            zip(self.layout.low[self.layout.integer], self.layout.high[self.layout.integer], strict=True)
        ):
            values = np.append(self.low[axis] - offsets, self.high[axis] + offsets)
            values = values[(values >= low) & (values <= high)]
            found.append(np.where(np.arange(len(self.low)) == axis, values[:, None], self.states[state]))
        return np.vstack(found)

    def holding(self, states: Array) -> "Box":
        box = Box(self.layout, np.minimum(self.low, states.min(axis=0)), np.maximum(self.high, states.max(axis=0)))
        if box.size > MAX_STATES:
            raise self.refusal("more")
        return box

    def grown(self, log_mass: Array) -> "Box | None":
        """A larger box, if states at an open end have mass, or if no state has."""
        mass, ends = np.exp(log_mass - log_mass.max()).reshape(self.shape), np.array([self.low, self.high])
        faces = [[np.take(mass, -side, axis).sum() for axis in range(mass.ndim)] for side in (0, 1)]
        limits = np.array([self.layout.low, self.layout.high])[:, self.layout.integer]
        short = ~(np.array(faces) <= MAX_MASS_AT_AN_END) & (ends != limits)
        if not short.any():
            return None
        for share in (1, 0.5, 0.25, 0.1, 0.03, 0):
            steps = np.floor(share * np.array(self.shape)) + 1
            box = Box(self.layout, *np.clip(ends + short * [[-1], [1]] * steps, *limits))
            if box.size <= MAX_STATES:
                return box
        raise self.refusal("more")

    def refusal(self, count: str) -> ReachError:
        names = listed(self.layout.names(np.flatnonzero(self.layout.integer)))
        return ReachError(
            f"at most {MAX_STATES:,} joint values of integers are enumerated, and there are {count} of {names}"
        )
