"""Monte Carlo error: the autocorrelation time τ = draws / ESS of a mean, through ArviZ."""

import numpy as np
from arviz_stats.base import array_stats

from truepost.cases.arrays import Array

# Long chains are averaged in blocks first. That keeps the variance of the mean, and the cost linear.
MOST_BLOCKS = 1000
FEWEST_BLOCKS = 100
_BATCHES = 40


def autocorrelation_times(series: Array, independent_runs: bool, blocks: int = MOST_BLOCKS) -> tuple[Array, Array]:
    """τ for each (chain, draw) array along the first axis, and the degrees of freedom of that estimate."""
    count, chains, length = series.shape
    variance = series.var(axis=(1, 2))
    if independent_runs and chains > 1:
        with np.errstate(all="ignore"):
            times = np.fmax(length * series.mean(axis=2).var(axis=1, ddof=1) / variance, 1)
        return np.where(variance > 1e-20, times, length), np.full(count, chains - 1.0)
    size = -(-length // blocks)
    means = block_means(series, size)
    block_times = means[0].size / np.reshape(array_stats.ess(means, method="mean"), count)
    with np.errstate(all="ignore"):
        times = block_times * size * means.var(axis=(1, 2)) / variance
    # ArviZ gives a constant series its full size.
    times = np.where(variance > 1e-20, np.clip(times, 0.1, length), length)
    # The estimate sums up to about 8τ noisy autocorrelations; for antithetic chains they nearly cancel.
    return times, np.maximum(means[0].size / (3 + 8 * np.maximum(block_times, block_times**-2.0)), 1)


def block_means(series: Array, size: int) -> Array:
    """Means of consecutive blocks along the last axis; a shorter rest at the start is dropped."""
    if size == 1:
        return series
    kept = series[..., series.shape[-1] % size :]
    return np.asarray(kept.reshape(*series.shape[:-1], -1, size).mean(axis=-1))


def indicator_times(bins: Array, bin_count: int, independent_runs: bool) -> Array:
    """τ of the indicator of falling below each bin edge, by batch means. It sees a long stay in a tail."""
    chains, length = bins.shape
    size = length if independent_runs else max(1, length // max(1, _BATCHES // chains))
    batches = bins[:, length % size :].reshape(-1, size)
    if len(batches) < 2:
        return np.ones(bin_count - 1)
    shares = np.array([np.bincount(batch, minlength=bin_count) for batch in batches]).cumsum(axis=1)[:, :-1] / size
    share = shares.mean(axis=0)
    with np.errstate(all="ignore"):
        return np.asarray(np.fmax(size * shares.var(axis=0, ddof=1) / (share * (1 - share)), 1))
