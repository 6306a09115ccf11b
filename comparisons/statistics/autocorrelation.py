"""Monte Carlo error: the autocorrelation time τ = draws / ESS of a mean.

The estimator is Geyer's initial monotone sequence ("Practical Markov chain Monte Carlo", 1992), as in
ArviZ. ArviZ's own can't take chains of unequal length, or leave a stretch of draws out.
"""

import numpy as np
from scipy import fft

from truepost.cases.validation import Array
from truepost.comparisons.draws.chains import Chains

# Long chains are summed in blocks first, which leaves the variance of the mean as it is and makes the cost linear.
# More blocks would give a less noisy τ, for a longer FFT.
MAX_BLOCKS = 1000
# With fewer blocks a chain, the sum over lags would be too short to find where it ends.
MIN_BLOCKS = 100
# Batch means on 40 batches give a variance to √(2/39) = 23%, and still see a stay of a fortieth of the draws.
_BATCHES, _MAX_BATCHES = 40, 1024
# Antithetic chains can have a τ near 0, which no finite sample could confirm. This caps the ESS at ten times
# the draws; a higher floor would be safer, and would understate more chains' precision.
_MIN_TAU = 0.1
# Steps at lag 1 are compared with steps at this lag. It is long enough for a Markov chain to have moved further,
# and short enough that few pairs span two chains.
_FAR_LAG = 25
# Far lags are averaged in groups that widen by this factor, or noise would cut off a slow component that is faint.
# One that holds 5% of the variance is then found on average whole, against 47% ungrouped.
_GROUP_GROWTH = 1.25
# The series are of order 1, so one with a smaller variance is constant but for rounding.
_MIN_VARIANCE = 1e-20


def autocorrelation_times(
    series: Array, chains: Chains, blocks: int = MAX_BLOCKS, kept: Array | None = None
) -> tuple[Array, Array]:
    """τ for each row of `series`, and the degrees of freedom of that estimate.

    Deviations are from the mean of all chains, so chains that disagree lengthen τ. Draws outside the
    mask `kept` are left out.
    """
    if kept is None:
        counts, centred = np.full(len(series), chains.size), series - series.mean(axis=1, keepdims=True)
    else:
        counts = kept.sum(axis=1)
        centred = (series - ((series * kept).sum(axis=1) / counts)[:, None]) * kept
    squares = np.einsum("sn,sn->s", centred, centred)
    starts, of_blocks = chains.blocks(size := -(-chains.longest // blocks))
    sums = of_blocks.padded(np.add.reduceat(centred, starts, axis=1) if size > 1 else centred, 0.0)
    length = fft.next_fast_len(2 * of_blocks.longest, real=True)
    spectrum = fft.rfft(sums, length)
    products = fft.irfft((spectrum.real**2 + spectrum.imag**2).sum(axis=1), length)
    products = products[:, : of_blocks.longest + of_blocks.longest % 2]
    pairs = products[:, ::2] + products[:, 1::2]
    # Four groups more than double the lag, so these reach the last pair.
    firsts = np.unique(np.floor(_GROUP_GROWTH ** np.arange(4 * np.log2(pairs.shape[1]) + 1)).astype(int) - 1)
    firsts = firsts[firsts < pairs.shape[1]]
    widths = np.diff(firsts, append=pairs.shape[1])
    heights = np.maximum(np.minimum.accumulate(np.add.reduceat(pairs, firsts, axis=1) / widths, axis=1), 0)
    # Subtracting the mean takes the same amount from every lag that is summed; this gives it back, up to a factor
    # of 2. With k pairs, the lags from 1 − 2k to 2k − 1 are summed, which makes 4k − 1.
    window = np.minimum(4 * (heights > 0) @ widths - 1, of_blocks.longest)
    total = (2 * heights @ widths - products[:, 0]) / np.maximum(1 - window / of_blocks.size, 0.5)
    with np.errstate(all="ignore"):
        varies = squares > _MIN_VARIANCE * counts
        tau = np.where(varies, np.clip(total / squares, _MIN_TAU, chains.longest), chains.longest)
        block_tau = np.where(varies, np.fmax(total / products[:, 0], _MIN_TAU), 1)
    # A sum over lags −M to M has the relative variance 2(2M + 1)/N (Madras and Sokal, 1988), which is that of
    # N/(2M + 1) degrees of freedom, and Geyer's rule stops by M = 1 + 4τ. Antithetic terms nearly cancel, which
    # leaves their noise 1/τ times as large beside the sum.
    df = of_blocks.size * counts / chains.size / (3 + 8 * np.maximum(block_tau, block_tau**-2.0))
    return tau, np.maximum(df, 1)


def times_between_runs(series: Array, runs: Chains, groups: Array | None = None) -> tuple[Array, Array]:
    """τ and its degrees of freedom from the spread between independent runs alone, or between `groups` of them."""
    centred = series - series.mean(axis=1, keepdims=True)
    squares = np.einsum("sn,sn->s", centred, centred)
    sums, sizes = np.add.reduceat(centred, runs.starts, axis=1), runs.lengths
    if groups is not None:
        sums, sizes = np.array([np.bincount(groups, own) for own in sums]), np.bincount(groups, sizes)
    with np.errstate(all="ignore"):
        tau = np.fmax(_variance_of_sum(sums, sizes) / squares, 1)
    # Runs of unequal length count as fewer.
    df = np.full(len(series), max(runs.size**2 / (sizes @ sizes) - 1, 1))
    return np.where(squares > _MIN_VARIANCE * runs.size, tau, runs.longest), df


def indicator_times(
    bins: Array, bin_count: int, chains: Chains, between_chains: bool, weights: Array | None = None
) -> Array:
    """τ of the indicator of falling below each bin edge, by batch means. It sees a long stay in a tail."""
    parts = 1 if between_chains else max(1, _BATCHES // chains.count)
    sizes = np.diff(chains.merged(_MAX_BATCHES).cuts(np.linspace(0, 1, parts + 1))).ravel()
    if len(sizes := sizes[sizes > 0]) < 2:
        return np.ones(bin_count - 1)
    cells = np.repeat(bin_count * np.arange(len(sizes)), sizes) + bins
    counts = np.bincount(cells, weights, bin_count * len(sizes)).reshape(len(sizes), -1).cumsum(axis=1).T
    share = counts[:-1].sum(axis=1) / chains.size
    with np.errstate(all="ignore"):
        variance = _variance_of_sum(counts[:-1] - np.outer(share, counts[-1]), sizes)
        return np.asarray(np.fmax(variance / (chains.size * share * (1 - share)), 1))


def _variance_of_sum(centred_sums: Array, sizes: Array) -> Array:
    """From the sums of independent batches, with Bessel's correction for batches of any sizes."""
    return np.asarray((centred_sums**2).sum(axis=1) / (1 - ((sizes / sizes.sum()) ** 2).sum()))


def order_shows(scores: Array) -> bool:
    """Whether successive draws are nearer, or further apart, than a permutation would leave them."""
    if scores.shape[1] <= 2 * _FAR_LAG:
        return False
    series = np.vstack([scores, np.abs(scores)])
    next_, far = (np.abs(series[:, lag:] - series[:, :-lag]).mean(axis=1) for lag in (1, _FAR_LAG))
    # Under a permutation the log of the ratio has an sd of about 0.8/√N, so this is 5 sd.
    with np.errstate(all="ignore"):
        return bool((np.abs(np.log(next_ / far)) > 4 / np.sqrt(scores.shape[1])).any())
