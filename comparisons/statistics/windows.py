"""Tests each chain, and each stretch of the chains, against the rest.

A fault in part of the draws looks like autocorrelation: it lengthens τ, and so hides in the tests of the whole
sample. Here τ comes from the typical draws alone.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri, stdtr

from truepost.cases.validation import Array
from truepost.comparisons.draws.chains import MANY_CHAINS, Chains
from truepost.comparisons.statistics.autocorrelation import autocorrelation_times
from truepost.comparisons.statistics.reference import BIN_PROBABILITIES, BIN_SCORES

# From and to, as shares of a chain: all of it, its start, its end, and stretches that overlap by half.
_ENDS, _PARTS = (0.02, 0.3, 0.5), (5, 10, 20, 40)
SPANS = np.array(
    [
        (0, 1),
        *((0, end) for end in _ENDS),
        *((1 - end, 1) for end in _ENDS),
        *((k / 2 / parts, (k + 2) / 2 / parts) for parts in _PARTS for k in range(2 * parts - 1)),
    ]
)
# A part of the draws is not typical if its mean is this many robust standard errors out.
_OUTLYING = 2.5
# That standard error comes from this quantile of the parts' sizes, so that half of them may be off.
_ROBUST_QUANTILE = 0.4
# Leaving out the outlying parts of correct chains shortens τ a little, and real chains are not all alike.
_ALLOWANCE = 1.25
# A chain hardly moves if it has fewer effective draws than the first, and a τ the second times the usual one.
_MIN_EFFECTIVE, _MAX_SLOWNESS = 10, 30
# One of many chains that are shorter than this holds too little to be told from the rest.
_MIN_LONG = 150
# In standard errors. It only picks the chains to name.
_CLEARLY_OFF = 4


def _standardised(by_bin: Array) -> Array:
    centred = by_bin - by_bin @ BIN_PROBABILITIES
    return np.asarray(centred / math.sqrt(centred**2 @ BIN_PROBABILITIES))


# Ranks and folded ranks. Being bounded, their means over a short window have no heavy tails.
_RANKS = np.cumsum(BIN_PROBABILITIES) - BIN_PROBABILITIES / 2
_LOCATION_AND_SPREAD = np.stack([_standardised(_RANKS), _standardised(np.abs(_RANKS - 0.5))])


@dataclass(frozen=True)
class Window:
    """The part of the draws in which one score is furthest from both the exact answer and the rest."""

    chains: tuple[int, ...]
    """Empty for a stretch of every chain."""
    span: tuple[int, int]
    """From and to, in the draws of a chain of this `length`."""
    length: int
    deviation: float
    """In standard errors."""
    df: float
    windows: float
    """How many such were tried, for the share of the level that they have."""
    shift: float
    """The mean of the values there, in sd."""
    spread: float | None
    """The spread of the scores there, if it is that and not the location which is off."""
    tau: float
    """Of the typical draws."""
    slow_chain: int | None
    """A chain that hardly moves, among others that mix well."""

    @property
    def p_value(self) -> float:
        return float(2 * stdtr(self.df, -self.deviation) * self.windows)


def worst_window(bins: Array, values: Array, chains: Chains) -> Window:
    """`bins` are those of a score, and `values` are in sd from their exact centre."""
    series = _LOCATION_AND_SPREAD[:, bins]
    if chains.many and chains.longest < _MIN_LONG:
        return _worst_stretch(series, bins, values, chains)
    totals = _running_totals(series)
    kept = _typical(totals, chains)
    tau, df = autocorrelation_times(series, chains, kept=kept)
    centres = (series * kept).sum(axis=1) / kept.sum(axis=1)

    starts, stops = chains.cuts(SPANS[:, 0]), chains.cuts(SPANS[:, 1])
    sizes, sums = stops - starts, totals[:, stops] - totals[:, starts]
    # A chain that merely mixes more slowly than the others is no fault, so it is given a τ to match.
    own_tau = _lag_one_times(series, starts, stops, sums).max(axis=0)
    usual_tau = np.median(own_tau[:, 0])
    # A slow drift in location moves the folded ranks too, if too faintly for their own τ to show it.
    times = _ALLOWANCE * np.maximum(np.maximum.accumulate(tau), 1)[:, None, None]
    slowness = np.maximum(own_tau / np.clip(tau.max(), 1, usual_tau), 1)
    of_one = sizes * np.minimum(times * np.maximum(slowness, slowness[:, :1]), sizes)
    of_all = (sizes * np.minimum(times * slowness[:, :1], sizes)).sum(axis=1, keepdims=True)
    variances = np.concatenate([of_one, of_all], axis=1)
    sizes, sums = (np.concatenate([x, x.sum(axis=-2, keepdims=True)], axis=-2) for x in (sizes, sums))
    excess = np.minimum(np.abs(sums), np.abs(sums - centres[:, None, None] * sizes))
    deviations = excess / np.sqrt(np.maximum(variances, 1))

    # Whole chains and their ends are the likeliest to be off, and get as much of the level as all the short ones.
    main = ((SPANS[:, 0] == 0) | (SPANS[:, 1] == 1)) & (
        (np.arange(len(sizes)) == chains.count)[:, None] | (np.diff(SPANS)[:, 0] == 1)
    )
    each = np.stack([np.where(main, 0, deviations).max(axis=(1, 2)), deviations[:, main].max(axis=1)])
    counts = 2 * np.array([[(~main).sum()], [main.sum()]])
    chosen = np.argmin(counts * stdtr(df, -each), axis=0)
    furthest, tried = each[chosen, [0, 1]], counts[chosen, 0]
    p_values = tried * stdtr(df, -furthest)
    # A shift shows in the folded ranks too, and is then the better description.
    folded = int(p_values[1] < p_values[0] and furthest[1] > 1.5 * furthest[0])
    chain, span = np.unravel_index(np.argmax(deviations[folded]), sizes.shape)
    rows = np.arange(chains.count) if chain == chains.count else np.array([chain])
    if span == 0:
        # Several whole chains may be off in the same way.
        signed = deviations[folded, :-1, 0] * np.sign(sums[folded, :-1, 0] * sums[folded, chain, 0])
        alike = np.flatnonzero(signed > max(signed.max() / 2, _CLEARLY_OFF))
        rows = alike if alike.size else rows
    length = int(chains.lengths[rows].max())
    shares = _sharpened(SPANS[span], totals[folded], chains, rows)
    inside = np.concatenate([np.arange(*cuts) for cuts in chains.cuts(shares)[rows]])
    decisive = int(np.argmin(p_values))
    return Window(
        chains=tuple(rows.tolist()) if len(rows) < chains.count else (),
        span=(round(length * shares[0]), round(length * shares[1])),
        length=length,
        deviation=float(furthest[decisive]),
        df=float(df[decisive]),
        windows=float(2 * tried[decisive]),
        shift=float(values[inside].mean()) if inside.size else 0.0,
        spread=float(np.sqrt((BIN_SCORES[bins[inside]] ** 2).mean())) if folded else None,
        tau=float(tau.max()),
        slow_chain=_slow_chain(np.clip(values, -3, 3), chains) if chains.count > 1 else None,
    )


def _worst_stretch(series: Array, bins: Array, values: Array, chains: Chains) -> Window:
    """Of many short chains together. The spread between groups of them gives each stretch's error."""
    length, firsts = chains.longest, np.unique(np.arange(MANY_CHAINS * 4) * chains.count // (MANY_CHAINS * 4))
    spans = np.unique(np.round(SPANS * length).astype(int), axis=0)
    starts, stops = spans[(spans[:, 1] > spans[:, 0]) & (spans[:, 1] - spans[:, 0] < length)].T
    grouped = np.add.reduceat(np.vstack([chains.padded(series, 0), chains.drawn[None]]), firsts, axis=1)
    totals = np.cumulative_sum(grouped, axis=-1, include_initial=True)
    *sums, sizes = totals[..., stops] - totals[..., starts]
    total, count = np.sum(sums, axis=1), np.maximum(sizes.sum(axis=0), 1)
    variances = np.maximum(((sums - (total / count)[:, None] * sizes) ** 2).sum(axis=1), count)
    deviations = np.minimum(np.abs(total), np.abs(total - series.mean(axis=1)[:, None] * count)) / np.sqrt(variances)
    # A shift shows in the folded ranks too, and is then the better description.
    folded = int(deviations[1].max() > 1.5 * deviations[0].max())
    span = slice(starts[at := np.argmax(deviations[folded])], stops[at])
    inside = chains.padded(np.arange(chains.size), 0)[:, span][chains.drawn[:, span]].astype(int)
    return Window(
        chains=(),
        span=(int(span.start), int(span.stop)),
        length=length,
        deviation=float(deviations.max()),
        df=len(firsts) - 1.0,
        windows=float(deviations.size),
        shift=float(values[inside].mean()),
        spread=float(np.sqrt((BIN_SCORES[bins[inside]] ** 2).mean())) if folded else None,
        tau=math.inf,
        slow_chain=None,
    )


def _sharpened(span: Array, totals: Array, chains: Chains, rows: Array) -> Array:
    """A span at one end of the chains, with its other edge moved to where the fault most likely stops."""
    if (span[0] == 0) == (span[1] == 1):
        return span
    length, late = int(chains.lengths[rows].max()), int(span[1] == 1)
    shares = np.unique(np.round(np.geomspace(1, 0.9 * length, 1000))) / length
    cuts = chains.cuts(np.abs(late - np.append(0, shares)))[rows]
    sums, sizes = ((x[:, 1:] - x[:, :1]).sum(axis=0) for x in (totals[cuts], cuts))
    best = shares[np.argmax(sums**2 / np.maximum(np.abs(sizes), 1))]
    return np.array([1 - best, 1] if late else [0, best])


def _slow_chain(values: Array, chains: Chains) -> int | None:
    starts, stops = chains.starts[:, None], (chains.starts + chains.lengths)[:, None]
    tau = _lag_one_times(values[None], starts, stops, np.add.reduceat(values, chains.starts)[:, None]).ravel()
    slow = (chains.lengths < _MIN_EFFECTIVE * tau) & (tau > _MAX_SLOWNESS * np.median(tau))
    return int(np.argmax(slow)) if slow.any() else None


def _running_totals(series: Array) -> Array:
    totals = np.zeros((len(series), series.shape[1] + 1))
    np.cumsum(series, axis=1, out=totals[:, 1:])
    return totals


def _typical(totals: Array, chains: Chains) -> Array:
    """A mask of the draws that are in no outlying chain, tenth of a chain, or tenth of all the chains."""
    cuts = chains.cuts(np.linspace(0, 1, 11))
    sums, sizes = np.diff(totals[:, cuts]), np.diff(cuts)[None]
    outlying = np.zeros(sums.shape, dtype=bool)
    for axis in ((), 1, 2):
        parts = np.abs(sums.sum(axis=axis, keepdims=True)) / np.sqrt(np.maximum(sizes.sum(axis=axis, keepdims=True), 1))
        error = np.sort(parts.reshape(len(parts), -1))[:, int(_ROBUST_QUANTILE * (parts[0].size - 1)), None, None]
        outlying |= parts > _OUTLYING * np.maximum(error / ndtri(0.5 + _ROBUST_QUANTILE / 2), 1)
    # Where little is left, nothing is typical.
    outlying &= (outlying * sizes).sum(axis=(1, 2), keepdims=True) < 0.75 * chains.size
    return np.repeat(~outlying.reshape(len(sums), -1), sizes.ravel(), axis=1)


def _lag_one_times(series: Array, starts: Array, stops: Array, sums: Array) -> Array:
    """Each window's τ if it were autoregressive: 4·variance/(mean squared jump) − 1, and at least 1."""
    squares, jumps = _running_totals(series**2), _running_totals(np.diff(series, append=0) ** 2)
    sizes = np.maximum(stops - starts, 1)
    spread = squares[:, stops] - squares[:, starts] - sums**2 / sizes
    moved = jumps[:, np.maximum(stops - 1, starts)] - jumps[:, starts]
    with np.errstate(all="ignore"):
        return np.asarray(np.where(moved > 1e-6, np.clip(4 * spread / moved - 1, 1, sizes), sizes))
