"""Groups variables so that one difference measures many columns of a sparse matrix (Curtis, Powell and Reid, 1974)."""

import numpy as np

from truepost.cases.validation import Array


def colours(entries: Array) -> Array:
    """For the columns of a pattern, so that no row has two entries of one colour."""
    as_numbers = entries.astype(np.float32)
    clashes, found = as_numbers.T @ as_numbers > 0, np.full(entries.shape[1], -1)
    for column in range(len(found)):
        taken = np.zeros(len(found) + 1, bool)
        taken[found[clashes[column]]] = True
        found[column] = np.argmin(taken)
    return found


def symmetric_colours(touching: Array) -> tuple[Array, Array]:
    """Colours, and which columns have one to themselves. Those give their rows too, which then need no care."""
    degrees = touching.sum(axis=1)

    def probes(alone: Array) -> int:
        return int(alone.sum() + touching[np.ix_(~alone, ~alone)].sum(axis=1).max(initial=0))

    alone = min(
        (degrees > most for most in np.unique(np.quantile(degrees, np.linspace(0, 1, 30), method="lower"))), key=probes
    )
    found = np.cumsum(alone) - 1
    found[~alone] = alone.sum() + colours(touching[np.ix_(~alone, ~alone)])
    return found, alone
