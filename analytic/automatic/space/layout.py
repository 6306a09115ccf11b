"""Every entry of every parameter as a column of one array."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from truepost.cases.errors import ReachError
from truepost.cases.joint import JointDensity
from truepost.cases.parameters import Domain, Parameter
from truepost.cases.validation import Array, Point

# Points times the model's cost in one call, which bounds the memory.
MAX_BATCH_VALUES = 1_000_000


@dataclass(frozen=True)
class Group:
    """Columns that constrain each other: one row of a simplex, ordered or zero-sum parameter."""

    domain: Domain
    columns: tuple[int, ...]


class Layout:
    """A *row* holds a value for each column."""

    def __init__(self, joint: JointDensity) -> None:
        self.joint, self.parameters = joint, joint.parameters
        self.labels = [label for own in self.parameters for label in own.every_entry]
        self.owners = [own for own in self.parameters for _ in own.every_entry]
        self.low, self.high = np.hstack([own.limits for own in self.parameters])
        self.integer = np.array([own.domain is Domain.INTEGER for own in self.owners])
        self.free = np.array([label in own.free_entries for label, own in zip(self.labels, self.owners, strict=True)])
        self.columns: dict[str, Array] = {}
        self.groups: dict[int, Group] = {}
        for own in self.parameters:
            if own.domain in (Domain.CORRELATION, Domain.COVARIANCE):
                raise ReachError(f"{own.name} is a {own.domain} matrix")
            start = sum(columns.size for columns in self.columns.values())
            self.columns[own.name] = start + np.arange(len(own.every_entry)).reshape(own.shape)
            for row in self.columns[own.name].reshape(-1, own.shape[-1]).tolist() if own.constrained else ():
                self.groups |= dict.fromkeys(row, Group(own.domain, tuple(row)))

    def point(self, rows: Array) -> dict[str, Array]:
        return {name: rows[..., columns] for name, columns in self.columns.items()}

    def rows(self, point: Point) -> Array:
        """Of a point whose arrays may only broadcast together."""
        arrays = [np.asarray(point[own.name], float) for own in self.parameters]
        flat = [
            x.reshape(*x.shape[: x.ndim - len(own.shape)], len(own.every_entry))
            for x, own in zip(arrays, self.parameters, strict=True)
        ]
        batch = np.broadcast_shapes(*(x.shape[:-1] for x in flat))
        return np.concatenate([np.broadcast_to(x, batch + x.shape[-1:]) for x in flat], axis=-1)

    def log_density(self, rows: Array) -> Array:
        found = np.empty(len(rows))
        for part in batches(len(rows), self.joint.cost):
            found[part] = self.joint.log_density(self.point(rows[part]))
        return found

    def inside(self, rows: Array) -> Array:
        """Whether each row is within the bounds, and in order where it has to be."""
        inside = ((rows >= self.low) & (rows <= self.high)).all(axis=1)
        inside &= (rows[:, self.integer] % 1 == 0).all(axis=1)
        for group in set(self.groups.values()):
            if group.domain is Domain.ORDERED:
                inside &= (np.diff(rows[:, group.columns]) > 0).all(axis=1)
        return np.asarray(inside)

    def names(self, columns: Sequence[int] | Array) -> list[str]:
        """The parameters that these columns belong to, or the entries where they are only a part of one."""
        owners: dict[str, Parameter] = {self.owners[at].name: self.owners[at] for at in columns}
        chosen = {self.labels[at] for at in columns}
        return [
            text
            for name, own in owners.items()
            for text in ([name] if chosen >= own.free_entries.keys() else [x for x in own.entries if x in chosen])
        ]

    def place(self, row: Array, columns: Sequence[int] | Array) -> str:
        return ", ".join(f"{self.labels[at]} = {row[at]:.4g}" for at in columns)


def batches(count: int, cost: int) -> list[slice]:
    step = max(1, MAX_BATCH_VALUES // cost)
    return [slice(start, start + step) for start in range(0, count, step)]
