"""The Rosenblatt transform of the coordinates, from tables of conditional quantiles.

The tables are interpolated, so the map is exact for a density q that is only close to the posterior p. Callers
know both, and make up the difference.
"""

import math
from functools import partial

import numpy as np

from truepost.analytic.automatic.lines.rules import quantiles
from truepost.analytic.automatic.nested import Nested
from truepost.cases.validation import Array

_REACH, _STEP = 6.0, 0.125
SCORES = np.arange(-_REACH, _REACH + _STEP / 2, _STEP)
STRIDES = (12, 6, 3, 1)
"""Conditionals are tabulated given every so many of the scores."""
_TOLERANCE = 5e-5
_LINES_AT_ONCE = 2000


class Transport:
    def __init__(self, nested: Nested, states: Array, stride: int) -> None:
        self._stride, self._size = stride, len(SCORES[::stride])
        self._position = np.full(len(nested.integrand.states), -1)
        self._position[states] = np.arange(len(states))
        self._tables, prefix = list[Array](), np.empty((len(states), 0))
        for _ in range(nested.size):
            parts = (slice(at, at + _LINES_AT_ONCE) for at in range(0, len(states), _LINES_AT_ONCE))
            self._tables.append(table := np.vstack([self._table(nested, states[own], prefix[own]) for own in parts]))
            prefix = np.column_stack([np.repeat(prefix, self._size, axis=0), table[:, ::stride].ravel()])
            states = np.repeat(states, self._size)

    @staticmethod
    def _table(nested: Nested, state: Array, prefix: Array) -> Array:
        table = quantiles(nested.lines(state, prefix, np.full(len(state), _TOLERANCE)), SCORES)
        # A line with no mass borrows the nearest one that has.
        if (known := np.flatnonzero(~np.isnan(table[:, 0]))).size:
            return np.asarray(
                table[known[np.interp(np.arange(len(table)), known, np.arange(len(known))).round().astype(int)]]
            )
        return np.tile(SCORES, (len(table), 1))

    def covers(self, state: Array) -> Array:
        return np.asarray((state >= 0) & (self._position[state] >= 0))

    def mapped(self, state: Array, given: Array, *, to_scores: bool) -> tuple[Array, Array]:
        """Coordinates to scores, or back, with the log density of q given the state."""
        corners, weights = np.maximum(self._position[state], 0)[None], np.ones((1, len(state)))
        found, log_density = np.empty_like(given), np.zeros(len(state))
        for axis, table in enumerate(self._tables):
            quantile = partial(_interpolated, table, corners, weights)
            if to_scores:
                node = np.zeros(len(state), int)
                for step in 2 ** np.arange(int(math.log2(len(SCORES))), -1, -1):
                    ahead = np.minimum(node + step, len(SCORES) - 2)
                    node = np.where(quantile(ahead) <= given[:, axis], ahead, node)
            else:
                node = np.clip(np.nan_to_num((given[:, axis] + _REACH) // _STEP), 0, len(SCORES) - 2).astype(int)
            low = quantile(node)
            slope = np.maximum(quantile(node + 1) - low, np.spacing(np.abs(low))) / _STEP
            u = given[:, axis] if to_scores else low + (given[:, axis] - SCORES[node]) * slope
            z = SCORES[node] + (u - low) / slope if to_scores else given[:, axis]
            found[:, axis] = z if to_scores else u
            log_density -= z * z / 2 + np.log(slope * math.sqrt(2 * math.pi))
            cell = node // self._stride
            low, high = quantile(cell * self._stride), quantile((cell + 1) * self._stride)
            # By distance and not by score, so that a point beside one mode takes little from the other.
            share = np.clip(np.nan_to_num((u - low) / (high - low)), 0, 1)
            corners = np.vstack([corners * self._size + cell, corners * self._size + cell + 1])
            weights = np.vstack([weights * (1 - share), weights * share])
        return found, log_density


def _interpolated(table: Array, corners: Array, weights: Array, node: Array) -> Array:
    return np.asarray(np.einsum("cn,cn->n", table.ravel()[corners * len(SCORES) + node], weights))
