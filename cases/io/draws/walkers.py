"""Recovers the walkers of an ensemble whose draws were flattened step by step, as by emcee's ``flat=True``.

With W walkers, a draw resembles the one W places back, and none in between. Antithetic and periodic chains
also peak at a lag, so the peak only proposes W. The proof is that the steps x[t] - x[t - W] of different
walkers are uncorrelated, however slowly they mix and wherever they sit, while those of one chain overlap.
"""

from itertools import islice

import numpy as np

from truepost.cases.io.draws.ragged import Fit, drawn_in, regrouped, shape_of
from truepost.cases.io.draws.values import variables_of
from truepost.cases.validation import Array

MAX_WALKERS = 1024
MIN_STEPS = 8
MIN_DRAWS = 200
# More draws or columns than these would only take longer.
MAX_DRAWS = 2**16
MAX_COLUMNS = 6
# In standard errors. Independent draws reach it about once in 50 million tries.
MIN_PEAK = 5.5
# One chain's steps correlate by a third or more where its peak is high. Walkers' steps do by under a tenth.
MAX_STEP_CORRELATION = 0.2
# A curved function of an antithetic chain can mimic the steps of so few walkers, but not their independence.
MAX_MIMICKED_PERIOD = 3
MAX_DEPENDENCE = 0.3
# Where one value is commoner than this, a few coincidences make a peak.
MAX_TIED_SHARE = 0.8


def with_walkers(fit: Fit) -> Fit:
    """The walkers as chains, if the draws are one sequence that shows their period."""
    chains, size = shape_of(fit.posterior)
    if chains != 1 or size < MIN_DRAWS or "recorded" in fit.groups or not drawn_in(fit.posterior).all():
        return fit
    tails = (held[0, -MAX_DRAWS:] for held in variables_of(fit.posterior).values() if held.dtype != object)
    columns = (column for tail in tails for column in tail.values.reshape(len(tail), -1).T)
    ranks = list(islice((own for own in map(_ranks, columns) if own is not None), MAX_COLUMNS))
    if not ranks or not (count := _period(np.array(ranks))):
        return fit
    walker = np.arange(size) % count
    fit = regrouped(fit, np.argsort(walker, kind="stable"), np.bincount(walker))
    attrs = {key: value for key, value in fit.posterior.attrs.items() if key != "chains_known"}
    return fit.replacing(posterior=fit.posterior.drop_attrs(deep=False).assign_attrs(attrs)).noting(
        f"The draws interleave {count:,} walkers, as emcee's flat=True does, so each walker was taken as a chain."
    )


def _ranks(values: Array) -> Array | None:
    """Centred mid-ranks, which no unit or tail affects, or None for a column that is nearly constant or a clock."""
    _, which, counts = np.unique(values, return_inverse=True, return_counts=True)
    if counts.max() > MAX_TIED_SHARE * len(values) or (np.diff(which) >= 0).all():
        return None
    return np.asarray((np.cumsum(counts) - counts / 2)[which] / len(values) - 0.5)


def _period(ranks: Array) -> int | None:
    size = ranks.shape[1]
    error = size**-0.5
    correlations = _autocorrelations(_standardised(ranks), min(MAX_WALKERS, size // MIN_STEPS))
    peaks = (correlations[:, 1:] - np.maximum.accumulate(correlations.clip(0), axis=1)[:, :-1]).max(axis=0)
    if peaks.max() < MIN_PEAK * error:
        return None
    # Walkers in different modes can raise a lesser peak before their own.
    count = int(np.flatnonzero(peaks >= MIN_PEAK * error)[-1]) + 2
    peak = correlations[:, count - 1].max()
    if count <= MAX_MIMICKED_PERIOD and _dependence(ranks, count) > MAX_DEPENDENCE * peak:
        return None
    # Distances from the median show a chain that only swaps sides.
    both = np.vstack([ranks, np.abs(ranks)])
    steps = _standardised(both[:, count:] - both[:, :-count])
    # Draws that repeat exactly are copies, not walkers.
    if not len(steps):
        return None
    across = steps[:, 1:] @ steps[:, :-1].T / size
    worst = max(np.abs(_autocorrelations(steps, count - 1)).max(), np.abs(across).max())
    return count if worst < min(MAX_STEP_CORRELATION, MAX_STEP_CORRELATION * peak + 5 * error) else None


def _dependence(ranks: Array, count: int) -> float:
    """The largest correlation between waves of the ranks of different walkers, which shows curved relations too."""
    waves = _standardised(np.vstack([np.cos(np.pi * order * (ranks + 0.5)) for order in (1, 2, 3, 4)]))
    return max(float(np.abs(waves[:, lag:] @ waves[:, :-lag].T).max()) for lag in range(1, count)) / len(ranks[0])


def _standardised(series: Array) -> Array:
    series = series[np.ptp(series, axis=1) > 0]
    return np.asarray((series - series.mean(axis=1, keepdims=True)) / series.std(axis=1, keepdims=True))


def _autocorrelations(series: Array, lags: int) -> Array:
    """At lags from 1 on."""
    size = series.shape[1]
    length = -(-(size + lags) // 2048) * 2048  # A round length keeps the transform quick.
    return np.asarray(np.fft.irfft(np.abs(np.fft.rfft(series, length)) ** 2, length)[:, 1 : lags + 1] / size)
