"""A parameter's name, shape and domain: all that is said of it before anything is solved."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from typing import Any

import numpy as np

from truepost.cases.errors import InputError, unknown
from truepost.cases.validation import Array, labels

type Index = tuple[int, ...]


def trailing(*index: int | slice) -> Any:
    """The key that picks along an array's last axes, whatever batch of draws comes before them."""
    return (..., *index)


class Domain(StrEnum):
    """Where a parameter lives. A constraint holds along the last axis, or the last two for a matrix."""

    REAL = "real"
    INTERVAL = "interval"
    """Bounded on one side or both, as its marginal's support says."""
    INTEGER = "integer"
    SIMPLEX = "simplex"
    ORDERED = "ordered"
    ZERO_SUM = "zero-sum"
    CIRCULAR = "circular"
    """An angle, whose draws may come in any turn."""
    CORRELATION = "correlation"
    COVARIANCE = "covariance"


_TOTALS = {Domain.SIMPLEX: 1.0, Domain.ZERO_SUM: 0.0}
_MATRICES = (Domain.CORRELATION, Domain.COVARIANCE)


@dataclass(frozen=True)
class Parameter:
    """A number, or an array of them.

    Parameters
    ----------
    name
        As draws and reports call it.
    shape
        A tuple, or one length. By default that of `coords`.
    domain
        "real", "interval", "integer", "simplex", "ordered", "zero-sum", "circular", "correlation" or "covariance".
    coords
        For each axis in order, its name and labels. Without it, entries count from 0.
    powers
        Other names that draws may come under, each with the power of this parameter that it is.
    bounds
        The least and greatest value, each a number, an array of this shape, or None. Only a `Density` needs them.

    Examples
    --------
    >>> shares = tp.Parameter("p", domain="simplex", coords={"party": ["red", "green", "blue"]})
    >>> list(shares.entries), shares.degrees_of_freedom
    (['p[red]', 'p[green]', 'p[blue]'], 2)
    >>> list(tp.Parameter("S", (2, 2), "covariance").entries)
    ['S[0, 0]', 'S[1, 0]', 'S[1, 1]']
    """

    name: str
    shape: tuple[int, ...] = ()
    domain: Domain = Domain.REAL
    coords: Mapping[str, Sequence[str]] = field(default_factory=dict)
    powers: Mapping[str, float] = field(default_factory=dict)
    bounds: tuple[Any, Any] = field(default=(None, None), compare=False)

    def __post_init__(self) -> None:
        if self.domain not in Domain:
            raise InputError(unknown("domain", str(self.domain), Domain))
        shape = tuple(np.atleast_1d(self.shape).astype(int).tolist()) or tuple(map(len, self.coords.values()))
        axes: Mapping[str, Any] = self.coords or {
            f"{self.name}_dim_{axis}": range(size) for axis, size in enumerate(shape)
        }
        least = 2 if self.domain in _MATRICES else int(self.domain in (*_TOTALS, Domain.ORDERED))
        if len(axes) != len(shape) or len(shape) < least or 0 in shape or len(set(shape[len(shape) - least :])) > 1:
            raise InputError(f"The {self.domain} parameter {self.name} can't have the shape {shape} and those coords.")
        coords = {dim: labels(dim, own, size) for (dim, own), size in zip(axes.items(), shape, strict=True)}
        for name, value in (("shape", shape), ("domain", Domain(self.domain)), ("coords", coords)):
            object.__setattr__(self, name, value)

    @cached_property
    def limits(self) -> Array:
        """`bounds` for every entry, as (side, entry), and what the domain implies."""
        implied = {Domain.SIMPLEX: (0, 1), Domain.CIRCULAR: (-math.pi, math.pi)}.get(self.domain, (-math.inf, math.inf))
        try:
            sides = [usual if own is None else own for own, usual in zip(self.bounds, implied, strict=True)]
            limits = np.array([np.broadcast_to(np.asarray(side, float), self.shape).ravel() for side in sides])
        except (TypeError, ValueError):
            raise InputError(
                f"The bounds of {self.name} must be a pair such as (0, None), not {self.bounds!r}."
            ) from None
        if not (limits[0] < limits[1] + (self.domain is Domain.INTEGER)).all():
            raise InputError(f"The lower bound of {self.name} must be below its upper bound.")
        return limits

    @property
    def forms(self) -> dict[str, float]:
        """Its own name and the others, each with its power."""
        return {self.name: 1, **self.powers}

    @cached_property
    def every_entry(self) -> dict[str, Index]:
        """By label, such as "theta[A]"."""
        axes = list(self.coords.values())
        return {
            self.label([axis[at] for axis, at in zip(axes, index, strict=True)]): index
            for index in np.ndindex(self.shape)
        }

    def label(self, keys: Sequence[str]) -> str:
        return f"{self.name}[{', '.join(keys)}]" if keys else self.name

    @cached_property
    def entries(self) -> dict[str, Index]:
        """Those with a marginal of their own: of a symmetric matrix, the lower triangle, less a fixed diagonal."""
        if self.domain not in _MATRICES:
            return self.every_entry
        gap = int(self.domain is Domain.CORRELATION)
        return {label: index for label, index in self.every_entry.items() if index[-2] >= index[-1] + gap}

    @cached_property
    def free_entries(self) -> dict[str, Index]:
        """Those that determine the rest. The joint density is theirs, and each has a column of the scores."""
        if self.domain not in _TOTALS:
            return self.entries
        return {label: index for label, index in self.entries.items() if index[-1] < self.shape[-1] - 1}

    @property
    def degrees_of_freedom(self) -> int:
        return len(self.free_entries)

    @property
    def constrained(self) -> bool:
        """Whether its entries bound each other."""
        return self.domain in (*_TOTALS, *_MATRICES, Domain.ORDERED)

    def assembled(self, columns: Mapping[str, Any]) -> Array:
        """The whole parameter from its entries by label. Any but the free ones may be missing."""
        if not self.shape:
            return np.asarray(columns[self.name])
        given = {index: columns[label] for label, index in self.every_entry.items() if label in columns}
        whole = np.zeros(
            np.broadcast_shapes(*map(np.shape, given.values())) + self.shape, np.result_type(*given.values())
        )
        for index, values in given.items():
            whole[trailing(*index)] = values
        for index in (index for index in self.every_entry.values() if index not in given):
            if self.domain in _TOTALS:
                whole[trailing(*index)] = _TOTALS[self.domain] - whole[trailing(*index[:-1], slice(None))].sum(axis=-1)
            else:
                *matrix, row, column = index
                whole[trailing(*index)] = 1 if row == column else whole[trailing(*matrix, column, row)]
        return whole

    def interior(self, values: Array) -> Array:
        """Whether each draw, along the first axis, is strictly inside the constraint between its entries."""
        if self.domain in _MATRICES:
            # Cholesky's method may fail on an eigenvalue that is positive only by rounding.
            values = (eigenvalues := np.linalg.eigvalsh(values)) - 1e-14 * eigenvalues[..., -1:]
        elif self.domain is Domain.ORDERED:
            values = np.diff(values)
        elif self.domain is not Domain.SIMPLEX:
            return np.ones(len(values), bool)
        return np.asarray((values > 0).all(axis=tuple(range(1, values.ndim))))

    def violation(self, values: Array) -> Array:
        """How far each draw, along the first axis, is from meeting the constraint between its entries."""
        if self.domain in _TOTALS:
            gaps = np.abs(values.sum(axis=-1) - _TOTALS[self.domain])
        elif self.domain in _MATRICES:
            gaps = -np.linalg.eigvalsh(values)
        else:
            gaps = -np.diff(values) if self.domain is Domain.ORDERED else np.zeros(len(values))
        return np.asarray(gaps.reshape(len(values), math.prod(gaps.shape[1:])).max(axis=1, initial=0))


MU = Parameter("mu")
SIGMA = Parameter("sigma", domain=Domain.INTERVAL, powers={"sigma2": 2, "phi": -2, "sig2": 2})
TAU = Parameter("tau", domain=Domain.INTERVAL, powers={"tau2": 2, "phi": -2})
