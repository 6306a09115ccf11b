"""Finds the largest set of columns in which the log density is a quadratic, from its values alone."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from truepost.analytic.automatic.space.layout import Layout
from truepost.cases.parameters import Domain
from truepost.cases.validation import Array

_PAIRS = 6
# The entries of a larger parameter are taken to be Gaussian or not together.
_MAX_SPLIT = 64
# Only so many entries, of the smallest parameters, are tried as the one that multiplies others.
_MAX_SUSPECTS = 16


def find_block(layout: Layout, rows: Array, most_others: int, *, bounded: bool) -> Array:
    """Its columns, if at most `most_others` continuous free entries are left outside it, and else the best guess.

    `rows` have a density, the highest first. With `bounded`, entries with two bounds may join.
    """
    picks = np.unique(np.geomspace(1, len(rows), 2 * _PAIRS).astype(int) - 1)
    starts, ends = rows[picks[:_PAIRS]], rows[picks[::-1][:_PAIRS]]

    def quadratic(sets: Sequence[Sequence[int]]) -> Array:
        """Along a line in such columns, four equally spaced values have no third difference."""
        masks = np.zeros((len(sets), rows.shape[1]), bool)
        for mask, columns in zip(masks, sets, strict=True):
            mask[list(columns)] = True
        passed = np.ones(len(sets), bool)
        for start, end in zip(starts, ends, strict=True):
            points = start + masks[passed, None] * np.linspace(0, 1, 4)[:, None] * (end - start)
            values = layout.log_density(points.reshape(-1, rows.shape[1])).reshape(-1, 4)
            passed[passed] = np.abs(np.diff(values, 3)[:, 0]) < np.minimum(
                1e-8 + 1e-11 * np.abs(values).max(axis=1), 1e300
            )
        return passed

    limits = np.isfinite([layout.low, layout.high]).sum(axis=0)
    eligible = (limits == 0) | ((limits == 2) & bounded)
    for name, curved in layout.joint.curved.items():
        eligible[layout.columns[name][curved]] = False
    wholes = [
        columns.tolist()
        for own in layout.parameters
        if own.domain in (Domain.REAL, Domain.INTERVAL, Domain.ZERO_SUM)
        and (columns := layout.columns[own.name][eligible[layout.columns[own.name]]].ravel()).size
    ]
    passed = quadratic(wholes)
    singles = [
        [at]
        for columns, whole in zip(wholes, passed, strict=True)
        for at in columns
        if not whole and 1 < len(columns) <= _MAX_SPLIT and at not in layout.groups
    ]
    parts = [own for own, good in zip(wholes + singles, [*passed, *quadratic(singles)], strict=True) if good]
    block = sorted(at for own in parts for at in own)
    spare = most_others - int((layout.free & ~layout.integer).sum() - layout.free[block].sum())
    # A product of two columns is quadratic in each, and not in both.
    suspects = [at for own in sorted(parts, key=len) for at in own if at not in layout.groups][:_MAX_SUSPECTS]
    for count in range(min(spare, len(block) - 1) + 1):
        tries = [[at for at in block if at not in left_out] for left_out in combinations(suspects, count)]
        if (good := np.flatnonzero(quadratic(tries))).size:
            return np.array(tries[good[0]], int)
    return np.array(block if spare < 0 else [], int)
