"""Finds draws that are copies of others, which R-hat and ESS take for fresh information."""

from collections import Counter
from collections.abc import Collection

import numpy as np

from truepost.cases.validation import Array
from truepost.comparisons.checks.validity import Finding
from truepost.comparisons.draws.chains import chain_names
from truepost.comparisons.draws.draws import Draws

# Independent chains come this close in every score at under 0.6% of their steps.
COPY_DISTANCE = 0.01
_STEPS_COMPARED = 1000
# So many successive values make a stretch, which is looked for in each chain's last draws.
STRETCH, _DRAWS_SEARCHED = 6, 5000
# A parameter with only two values carries about two bits a move, in how long it waited.
INTEGER_STRETCH = 20


def shared_stretches(draws: Draws, continuous: Collection[str]) -> list[Finding]:
    """Chains that hold the same stretches of one parameter, at any lag."""
    for label, values in draws.columns.items():
        recent = [chain[-_DRAWS_SEARCHED:] for chain in draws.chains.split(values)]
        length = STRETCH if label in continuous else INTEGER_STRETCH
        moves = [_moves(chain, label not in continuous) for chain in recent]
        sizes = [max(len(own) - length + 1, 0) for own in moves]
        owners = np.repeat(np.arange(len(moves)), sizes)
        forward, backward = (np.concatenate([_stretches(own[::way], length) for own in moves]) for way in (1, -1))
        known, first, position = np.unique(forward, return_index=True, return_inverse=True)
        sources = owners[first][position]
        # Chains that only happen to share stretches, as rounded ones do, share as many read backwards.
        by_chance = np.isin(np.sort(backward), known).mean() if known.size else 0
        for chain in np.flatnonzero(np.bincount(owners[sources != owners], minlength=len(moves))):
            taken = sources[(owners == chain) & (sources != chain)]
            if len(taken) >= 30 + (0.1 + 3 * by_chance) * sizes[chain]:
                pair = chain_names(np.array([np.bincount(taken).argmax(), chain])).capitalize()
                share = f"{len(taken) / sizes[chain]:.0%} of their length"
                return [Finding("copied", f"{pair} hold the same run of values of {label}, for {share}.")]
    return []


def _moves(chain: Array, with_waits: bool) -> Array:
    """The chain's values as bit patterns, with each wait at one value counted once."""
    starts = np.flatnonzero(np.append(True, chain[1:] != chain[:-1]))
    waits = [np.diff(starts, append=len(chain)).astype(np.uint64)] * with_waits
    return _hashed([chain[starts].view(np.uint64), *waits])


def _stretches(values: Array, length: int) -> Array:
    count = max(len(values) - length + 1, 0)
    return _hashed([values[at : at + count] for at in range(length)])


def _hashed(columns: list[Array]) -> Array:
    """One number for each row of the columns' bit patterns."""
    hashes = np.zeros(len(columns[0]), dtype=np.uint64)
    for column in columns:
        hashes = (hashes ^ column) * np.uint64(0x9E3779B97F4A7C15)
        hashes ^= hashes >> np.uint64(32)
    return hashes


def chains_in_step(scores: Array) -> list[Finding]:
    """Chains that move together. `scores` has the shape (column, chain, draw)."""
    length = scores.shape[2]
    moved = (scores[:, :, 1:] != scores[:, :, :-1]).any(axis=0)
    steps = 1 + np.flatnonzero(moved.any(axis=0))
    steps = steps[:: max(1, len(steps) // _STEPS_COMPARED)]
    # Two chains that meet by chance and then stand still have met only once.
    arrivals = np.where(moved[:, steps - 1], scores[:, :, steps], np.nan)
    together = _close_pairs(arrivals)
    # Chains compared at unrelated steps show how often they meet by chance.
    shuffled = np.stack([np.roll(arrivals[:, chain], 37 * chain, axis=1) for chain in range(len(moved))], 1)
    chance = _close_pairs(shuffled)
    pairs = [pair for pair, count in together.items() if count >= max(30, 0.1 * len(steps)) + 3 * chance[pair]]
    if not pairs:
        return []
    group = set(pairs[0])
    for pair in sorted(pairs):
        group |= set(pair) if group & set(pair) else set()
    first, second = pairs[0]
    apart = np.flatnonzero(np.abs(scores[:, first] - scores[:, second]).max(axis=0) >= COPY_DISTANCE)
    if apart.size == 0:
        extent = ""
    elif apart[-1] < 0.9 * length:
        extent = f" after their first {apart[-1] + 1:,} draws"
    else:
        extent = f" for {1 - apart.size / length:.0%} of their draws"
    return [Finding("copied", f"{chain_names(np.array(sorted(group))).capitalize()} are identical{extent}.")]


def repetition(draws: Draws, labels: Collection[str]) -> float:
    """How many times a typical draw appears, not counting a chain's standing still.

    Copies at other steps, as from resampling or pasting, carry no new information, and ESS misses them.
    """
    moved, columns = np.ones(draws.size, dtype=bool), [draws.columns[label] for label in labels]
    moved[1:] = np.any([values[1:] != values[:-1] for values in columns], axis=0)
    moved[draws.chains.starts] = True
    hashes = _hashed([values[moved].view(np.uint64) for values in columns])
    counts = np.unique(hashes, return_counts=True)[1].astype(float)
    return float(counts @ counts / counts.sum())


def _close_pairs(scores: Array) -> Counter[tuple[int, int]]:
    """How often each pair of chains coincides, found among neighbours in the first score."""
    order = np.argsort(scores[0], axis=0, kind="stable")
    ranked = np.take_along_axis(scores, order[None], axis=1)
    close = np.abs(np.diff(ranked, axis=1)).max(axis=0, initial=0) < COPY_DISTANCE
    one, other = order[:-1][close], order[1:][close]
    return Counter(zip(np.minimum(one, other).tolist(), np.maximum(one, other).tolist(), strict=True))
