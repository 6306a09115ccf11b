"""ArviZ's R-hat, and its bulk and tail ESS."""

from functools import lru_cache

import numpy as np
from arviz_stats.base import array_stats
from scipy.special import ndtri

from truepost.cases.validation import Array
from truepost.comparisons.records import finite

# It needs four draws in each half of a chain.
_MIN_DRAWS = 8


def diagnostics(chains: Array) -> tuple[float | None, float | None, float | None]:
    """The values are those of its default methods. Those spend most of their time on ranks, which are shared here."""
    if (length := chains.shape[1]) < _MIN_DRAWS:
        return None, None, None
    # Splitting leaves out the middle draw of an odd number.
    halves = np.delete(chains, length // 2, axis=1) if length % 2 else chains
    bulk, ordered = _normalised(halves)
    with np.errstate(all="ignore"):
        r_hat = None
        if len(chains) > 1:
            folded = _normalised(np.abs(halves - ordered[len(ordered) // 2 - 1 :][:2].mean()))[0]
            r_hat = max(array_stats.rhat(own, method="split") for own in (bulk, folded))
        ends = np.quantile(chains if length % 2 else ordered, [0.05, 0.95])
        middle, *tails = (array_stats.ess(own, method="mean") for own in (bulk, *(halves <= end for end in ends)))
    return finite(r_hat), finite(middle), finite(min(tails))


def _normalised(values: Array) -> tuple[Array, Array]:
    """The normal scores of the mean ranks, and the values in order."""
    order = np.argsort(values, axis=None)
    ordered, scores = values.ravel()[order], np.empty(values.size)
    if (distinct := ordered[1:] != ordered[:-1]).all():
        scores[order] = _untied_scores(values.size)
    else:
        counts = np.diff(np.flatnonzero(distinct), prepend=-1, append=values.size - 1)
        scores[order] = np.repeat(_blom(np.cumsum(counts) - (counts - 1) / 2, values.size), counts)
    return scores.reshape(values.shape), ordered


@lru_cache(maxsize=1)
def _untied_scores(size: int) -> Array:
    return _blom(np.arange(1, size + 1), size)


def _blom(ranks: Array, size: int) -> Array:
    return np.asarray(ndtri((ranks - 3 / 8) / (size + 1 / 4)))
