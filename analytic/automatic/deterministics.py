"""Exact marginals of deterministics that are linear in the Gaussian block, or monotone in one parameter."""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, partial

import numpy as np

from truepost.analytic.automatic.gaussian.block import Block, Conditional
from truepost.analytic.automatic.gaussian.colouring import colours
from truepost.analytic.automatic.gaussian.mixtures import column_marginals, mixture_marginals
from truepost.analytic.automatic.marginal import MAX_ERROR, LineMarginal, Moments, bound_of
from truepost.analytic.automatic.quadrature import Quadrature
from truepost.analytic.automatic.space.layout import Layout, batches
from truepost.analytic.distributions.base import Marginal
from truepost.analytic.distributions.discrete import Finite
from truepost.cases.errors import AccuracyError
from truepost.cases.joint import Deterministic
from truepost.cases.validation import Array

_SCORES = np.linspace(-7, 7, 1401)


class Derived:
    """One deterministic. `rows` are draws that span the posterior, and `marginals` are by column."""

    def __init__(
        self,
        own: Deterministic,
        quadrature: Quadrature,
        block: Block | None,
        rows: Array,
        marginals: dict[int, Marginal],
    ) -> None:
        self._own, self._quadrature, self._block, self._rows, self._marginals = own, quadrature, block, rows, marginals
        self._layout: Layout = quadrature.integrand.layout
        self.size = len(own.variable.every_entry)

    def _values(self, rows: Array) -> Array:
        point = self._layout.point(rows)
        return np.reshape(self._own.compute(point), (len(rows), self.size))

    @cached_property
    def _depends(self) -> Array:
        """Whether each entry changes with each column: (entry, column)."""
        rows, layout = self._rows, self._layout
        columns = np.concatenate([layout.columns[name].ravel() for name in self._own.inputs] or [np.empty(0, int)])
        found = np.zeros((self.size, len(layout.labels)), bool)
        # Each column goes to its extremes, from several rows, since a switch may hide it in some.
        for row in rows[:: 1 if len(columns) * self.size < 1000 else len(rows) // 3]:
            base = self._values(row[None])
            for ends in (rows.min(axis=0), rows.max(axis=0)):
                moved = np.where(np.arange(len(row)) == columns[:, None], ends, row)
                for part in batches(len(columns), self.size):
                    found[:, columns[part]] |= ~(np.abs(self._values(moved[part]) - base) <= 1e-14 * np.abs(base)).T
        return found

    @cached_property
    def _linear(self) -> Array:
        if (block := self._block) is None:
            return np.zeros(self.size, bool)
        # Many points along lines through the bulk, so that a narrow departure shows too.
        steps = np.linspace(-0.5, 1.5, np.clip(100_000 // (self.size + self._rows.shape[1]), 3, 1001))[:, None]
        start, end = self._rows[:, None, block.variables], self._rows[::-1, None, block.variables]
        lines = block.filled(self._rows, start + steps * (end - start))
        values = self._values(lines.reshape(-1, self._rows.shape[1])).reshape(-1, len(steps), self.size)
        chords = values[:, :1] + (steps + 0.5) / 2 * (values[:, -1:] - values[:, :1])
        straight = (np.abs(values - chords) <= 1e-11 * np.abs(values).max(axis=(0, 1))).all(axis=1)
        return np.asarray((straight & (np.ptp(values, axis=1) > 0)).all(axis=0))

    def marginals(self, entries: list[int]) -> dict[int, Marginal]:
        """Of those among these entries that have one."""
        found: dict[int, Marginal] = {}
        for entry in entries:
            if (columns := np.flatnonzero(self._depends[entry])).size == 1:
                with suppress(AccuracyError):
                    found[entry] = self._monotone(entry, int(columns[0]))
        if self._block and (linear := [entry for entry in entries if entry not in found and self._linear[entry]]):
            depends = self._depends[linear]
            for last, others in self._block.sums.items():
                depends[:, others] |= depends[:, [last]]
            depends = depends[:, self._block.variables]
            sums = partial(self._sums, self._block, linear, np.nonzero(depends), colours(depends))
            with suppress(AccuracyError):
                found |= zip(linear, mixture_marginals(self._quadrature, self._block, sums, len(linear)), strict=True)
        return found

    def _monotone(self, entry: int, column: int) -> Marginal:
        function, quadrature = partial(self._of_column, entry, column), self._quadrature
        found = _through(function, self._marginals[column])
        if getattr(found, "error_bound", 0) <= MAX_ERROR:
            return found
        # A function that stretches a tail stretches its error too.
        if self._block and column in self._block.columns:
            [finer] = column_marginals(quadrature, self._block, np.array([column]), MAX_ERROR / 10)
        else:
            finer = quadrature.tighter.marginals[column]
        if not (again := Monotone(finer, function)).error_bound <= MAX_ERROR:
            raise AccuracyError("Its marginal can't be found to 1e-6.")
        return again

    def _of_column(self, entry: int, column: int, x: Array) -> Array:
        found = np.empty(len(x))
        for part in batches(len(x), self.size + self._rows.shape[1]):
            found[part] = self._values(
                np.where(np.arange(self._rows.shape[1]) == column, x[part, None], self._rows[0])
            )[:, entry]
        return found

    def _sums(
        self, block: Block, entries: list[int], terms: tuple[Array, ...], colour: Array, rows: Array, given: Conditional
    ) -> tuple[Array, Array, Array, Array]:
        (output, variable), steps = terms, block.probes(colour) - block.origin
        means, coefficients = np.empty((len(rows), len(entries))), np.empty((len(output), len(rows)))
        for part in batches(len(rows), len(steps) * (self.size + rows.shape[1])):
            full = block.filled(rows[part], given.mean.T[part, None] + steps)
            values = self._values(full.reshape(-1, rows.shape[1])).reshape(*full.shape[:2], -1)[..., entries]
            means[part] = values[:, 0]
            coefficients[:, part] = (
                (values[:, 1 + colour[variable], output] - values[:, 0, output]) / block.steps[variable]
            ).T
        return means, variable, output, coefficients


def _through(function: Callable[[Array], Array], base: Marginal) -> Marginal:
    with np.errstate(all="ignore"):
        if isinstance(base, LineMarginal):
            return Monotone(base, function)
        assert isinstance(base, Finite)
        values, which = np.unique(function(base.values[base.mass > 0]), return_inverse=True)
    if (values % 1 != 0).any():
        raise AccuracyError("A function of an integer has a marginal only if its values are whole.")
    # The enumeration stops where the mass does, which a function that grows fast enough outruns.
    kept = base.mass > 0
    spread = base.mass[kept] * (values[which] - values[which] @ base.mass[kept]) ** 2
    if (
        spread[[0, -1]] @ (base.values[kept][[0, -1]] != base.support()) > 1e-9 * spread.sum()
        and base.mass[kept][[0, -1]].min() < 1e-9
    ):
        raise AccuracyError("Its moments lie beyond the states that were enumerated.")
    return Finite(np.bincount(which, base.mass[base.mass > 0]), values)


class Monotone(Marginal):
    """A strictly monotone function of another quantity, or `AccuracyError` if it is not that."""

    smallest_tail = 1e-15

    def __init__(self, base: LineMarginal, function: Callable[[Array], Array]) -> None:
        self._base, self._x = base, base.from_score(_SCORES)
        values = function(self._x)
        self._sign = 1.0 if values[-1] > values[0] else -1.0
        self._function, steps = function, np.diff(self._sign * values)
        # Far out, or near a bound, rounding alone makes a function flat.
        if not ((steps >= 0) & ((steps > 0) | (np.abs(_SCORES[1:]) > 4))).all():
            raise AccuracyError("It is not monotone.")
        between = np.interp(np.arange(0, len(values) - 1, 1 / 16), np.arange(len(values)), self._x)
        if (np.diff(self._sign * (dense := function(between))) < -4 * np.spacing(np.abs(dense[1:]))).any():
            raise AccuracyError("It is not monotone.")
        if base.roughness(function) > MAX_ERROR / 10:
            raise AccuracyError("It has a step or a kink.")
        self._rising = self._sign * values
        self._moments: Moments = base.moments(function)
        points, errors = base.tail_errors
        self.error_bound = bound_of(self, function(points), errors, self._moments)

    def _inverse(self, y: Array) -> Array:
        edges = np.concatenate([self._base.ppf([1e-15]), self._x, self._base.isf([1e-15])])
        cell = np.searchsorted(self._rising, self._sign * y)
        low, high = edges[cell], edges[cell + 1]
        for _ in range(6):
            # Each round cuts the bracket in 64, with one call of the function.
            trials = low[:, None] + (high - low)[:, None] * np.linspace(0, 1, 65)
            values = self._sign * self._function(trials.ravel()).reshape(trials.shape)
            at = np.clip((values < self._sign * y[:, None]).sum(axis=1), 1, 64)
            low, high = trials[np.arange(len(y)), at - 1], trials[np.arange(len(y)), at]
        return np.asarray((low + high) / 2)

    def _tail(self, x: Array, upper: bool) -> Array:
        return self._base._tail(self._inverse(x), upper == (self._sign > 0))

    def _quantile(self, tail: Array, upper: bool) -> Array:
        return self._function(self._base._quantile(tail, upper == (self._sign > 0)))

    def _pdf(self, x: Array) -> Array:
        at = self._inverse(x)
        step = np.interp(at, self._x, np.gradient(self._x)) / 100
        slope = np.abs(self._function(at + step) - self._function(at - step)) / (2 * step)
        inside = (self._sign * x >= self._rising[0]) & (self._sign * x <= self._rising[-1]) & (slope > 0)
        return np.where(inside, self._base.pdf(at) / slope, 0.0)

    def support(self) -> tuple[float, float]:
        return self._support

    @cached_property
    def _support(self) -> tuple[float, float]:
        with np.errstate(all="ignore"):
            low, high = self._sign * self._function(np.array(self._base.support()))
        # The function need not be monotone, or defined, where the posterior has no mass.
        low, high = low if low <= self._rising[0] else -np.inf, high if high >= self._rising[-1] else np.inf
        return (float(low), float(high)) if self._sign > 0 else (float(-high), float(-low))

    def mean(self) -> float:
        return self._moments.exact(0)

    def var(self) -> float:
        return self._moments.exact(1)
