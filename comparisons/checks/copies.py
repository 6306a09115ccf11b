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
# Chains are copies from this many shared steps or stretches.
_MIN_SHARED = 30


def shared_stretches(draws: Draws, continuous: Collection[str]) -> list[Finding]:
    """Chains that hold the same stretches of one parameter, at any lag."""
    chains = draws.chains
    if chains.count < 2 or chains.longest < _MIN_SHARED:
        return []
    chain_of = chains.owners
    recent = np.flatnonzero((chains.starts + chains.lengths)[chain_of] - np.arange(chains.size) <= _DRAWS_SEARCHED)
    for label, values in draws.columns.items():
        length = STRETCH if label in continuous else INTEGER_STRETCH
        moves, movers = _moves(values[recent], chain_of[recent], label not in continuous)
        firsts = np.flatnonzero(movers[length - 1 :] == movers[: max(len(movers) - length + 1, 0)])
        owners, steps = movers[firsts], [moves[firsts + at] for at in range(length)]
        known, first, position = np.unique(_hashed(steps), return_index=True, return_inverse=True)
        if not (copied := (sources := owners[first][position]) != owners).any():
            continue
        # Chains that only happen to share stretches, as rounded ones do, share as many read backwards.
        by_chance = np.isin(np.sort(_hashed(steps[::-1])), known).mean()
        sizes, taken = np.bincount(owners), np.bincount(owners, copied)
        for chain in np.flatnonzero(taken >= _MIN_SHARED + (0.1 + 3 * by_chance) * sizes):
            pair = chain_names(
                np.array([np.bincount(sources[copied & (owners == chain)]).argmax(), chain])
            ).capitalize()
            share = f"{taken[chain] / sizes[chain]:.0%} of their length"
            return [Finding("copied", f"{pair} hold the same run of values of {label}, for {share}.")]
    return []


def _moves(values: Array, chain_of: Array, with_waits: bool) -> tuple[Array, Array]:
    """The values as bit patterns, with each wait at one value counted once, and the chain of each."""
    starts = np.flatnonzero(np.append(True, (values[1:] != values[:-1]) | (chain_of[1:] != chain_of[:-1])))
    waits = [np.diff(starts, append=len(values)).astype(np.uint64)] * with_waits
    return _hashed([values[starts].view(np.uint64), *waits]), chain_of[starts]


def identical_chains(draws: Draws, continuous: Collection[str]) -> list[Finding]:
    """Chains that move, and are equal throughout. This finds copies among chains too short for the other checks."""
    if not continuous:
        return []
    chains, hashes = draws.chains, _hashed([draws.columns[label].view(np.uint64) for label in continuous])
    moved = np.append(False, hashes[1:] != hashes[:-1])
    moved[chains.starts] = False
    moving = np.flatnonzero(np.add.reduceat(moved, chains.starts) >= STRETCH - 1)
    places = (np.arange(chains.size) - np.repeat(chains.starts, chains.lengths)).astype(np.uint64)
    totals = np.add.reduceat(_hashed([hashes, places]), chains.starts)[moving]
    distinct, counts = np.unique(totals, return_counts=True)
    if counts.max(initial=0) < 2:
        return []
    others = f" Only {len(distinct):,} of the {len(moving):,} chains differ." * bool((counts > 1).sum() > 1)
    return [
        Finding(
            "copied", f"{chain_names(moving[totals == distinct[counts.argmax()]]).capitalize()} are identical.{others}"
        )
    ]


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
    if len(steps) < _MIN_SHARED or len(moved) < 2:
        return []
    # Two chains that meet by chance and then stand still have met only once.
    arrivals = np.where(moved[:, steps - 1], scores[:, :, steps], np.nan)
    least = max(_MIN_SHARED, 0.1 * len(steps))
    if not (together := _close_pairs(arrivals, least)):
        return []
    # Chains compared at unrelated steps show how often they meet by chance.
    shuffled = np.stack([np.roll(arrivals[:, chain], 37 * chain, axis=1) for chain in range(len(moved))], 1)
    chance = _close_pairs(shuffled, 1)
    pairs = [pair for pair, count in together.items() if count >= least + 3 * chance[pair]]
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


def _close_pairs(scores: Array, least: float) -> Counter[tuple[int, int]]:
    """How often each pair of chains coincides, if that is at `least`, found among neighbours in the first score."""
    order = np.argsort(scores[0], axis=0, kind="stable")
    ranked = np.take_along_axis(scores, order[None], axis=1)
    close = np.abs(np.diff(ranked, axis=1)).max(axis=0, initial=0) < COPY_DISTANCE
    one, other = order[:-1][close], order[1:][close]
    pairs, counts = np.unique(np.minimum(one, other) * len(order) + np.maximum(one, other), return_counts=True)
    often = counts >= least
    return Counter({divmod(int(pair), len(order)): int(n) for pair, n in zip(pairs[often], counts[often], strict=True)})
