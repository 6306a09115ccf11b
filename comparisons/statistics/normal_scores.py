"""Turns draws into scores that are standard normal if the draws are right, allowing for their rounding."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy.special import ndtri, poch

from truepost.cases.validation import Array
from truepost.comparisons.draws.draws import Draws
from truepost.comparisons.statistics.reference import BIN_PROBABILITIES, BIN_SCORES, BIN_WIDTH, EDGE_SCORES, Reference

# Clipping here moves a variance by 1e-6, and keeps one wild draw from deciding a mean.
MAX_SCORE = 5.0
# Doubles resolve a bin to about 1e-14 of its width, and eight printed digits to about 1e-7.
_ROUNDED = 1e-10
# A draw whose joint scores move by more than this within its rounding says nothing of the dependence.
_UNRESOLVED = 1.0
_DRAWS_AT_ONCE = 2**17


@dataclass(frozen=True)
class Scores:
    """Arrays have a row for each label, and a column for each draw."""

    labels: list[str]
    bins: Array
    marginal: Array
    joint: Array | None
    """The Rosenblatt scores, not clipped, where the draws hold every parameter and there are several."""
    smooth: Array
    """Scores that keep nearby draws apart, for finding copies. Integers have none."""
    sharp_edges: Array
    """For each label and bin edge, whether rounding is too fine to move draws across it."""
    rounding_variance: float
    """The variance that rounding adds to the worst score."""
    coarsest_label: str
    rounding_steps: Array
    """For each label, the typical gap between its possible marginal scores."""


def score(draws: Draws, reference: Reference) -> Scores:
    labels, sharp, variances, ranges = list(draws.columns), [], {}, {}
    for label in labels:
        binned, spacing = reference.marginals[label], draws.spacings[label]
        widths = np.diff(binned.edges) + (np.inf if binned.marginal.discrete else 0)
        narrower = np.minimum(np.append(widths, widths[-1]), np.append(widths[0], widths))
        with np.errstate(all="ignore"):
            coarseness = np.fmin(spacing(binned.edges) / narrower, 30)
        sharp.append(coarseness < 0.5)
        # Rounding and the dither that undoes it each add a twelfth of the squared spacing.
        variances[label] = float((coarseness * BIN_WIDTH) ** 2 @ BIN_PROBABILITIES[1:]) / 6
        if coarseness.max() > _ROUNDED:
            # Just below a power of ten, printed digits are ten times finer than just above it.
            values = draws.columns[label]
            ends = (values + side * spacing(values + side * 1e-9 * np.abs(values)) / 2 for side in (-1, 1))
            ranges[label] = np.clip(list(ends), *binned.marginal.support())
    rng = draws.rng()
    columns = _dithered(draws, ranges, rng)
    bins = np.stack([reference.marginals[label].bins(columns[label], rng).astype(np.uint8) for label in labels])
    steps = np.sqrt(6 * np.array(list(variances.values())))
    joint, wanted = None, reference.posterior.labels
    if len(wanted) > 1 and columns.keys() >= set(wanted):
        # Each dither gets the same noise for its integers, so that only their rounding tells them apart.
        scores_of = partial(_joint_scores, reference=reference, seed=int(rng.integers(2**63)))
        joint = scores_of(columns)
        if ranges or np.isnan(joint).any():
            others = [scores_of(_dithered(draws, ranges, rng)) for _ in range(2)] if ranges else [joint]
            for label, rounding_variance in zip(
                wanted, _set_aside_unresolved(joint, others, reference, rng), strict=True
            ):
                variances[label] = max(variances[label], float(rounding_variance))
    smooth = joint
    if smooth is None or any(reference.marginals[label].marginal.discrete for label in labels):
        continuous = [label for label in labels if not reference.marginals[label].marginal.discrete]
        smooth = np.array(
            [np.interp(columns[label], reference.marginals[label].edges, EDGE_SCORES) for label in continuous]
        )
    coarsest = max(variances, key=variances.__getitem__)
    # The squared norm adds up every score's share, against a standard error that grows as √d.
    rounding_variance = max(variances[coarsest], sum(variances.values()) / math.sqrt(len(variances)))
    return Scores(labels, bins, BIN_SCORES[bins], joint, smooth, np.array(sharp), rounding_variance, coarsest, steps)


def norm_scores(squared_norm: Array, dimension: int) -> Array:
    """The squared norm of standard normals as a score of mean 0 and variance 1.

    Its cube root is nearly normal (Wilson and Hilferty, 1931), and the moments of that are exact.
    """
    first, second = (2**power * poch(dimension / 2, power) for power in (1 / 3, 2 / 3))
    root = np.cbrt(squared_norm)
    return np.asarray(np.clip((root - first) / math.sqrt(second - first**2), -MAX_SCORE, MAX_SCORE))


def _dithered(draws: Draws, ranges: dict[str, Array], rng: np.random.Generator) -> dict[str, Array]:
    """Spread each rounded value over the range that rounds to it."""
    columns = dict(draws.columns)
    for label, (low, high) in ranges.items():
        columns[label] = low + rng.random(draws.size) * (high - low)
    return columns


def _set_aside_unresolved(joint: Array, others: list[Array], reference: Reference, rng: np.random.Generator) -> Array:
    """Replace, in `joint`, the conditional scores that rounding has erased. Return the variance it adds to each row.

    That happens in a funnel's neck, where a conditional sd is below the rounding step. Other dithers of the
    same draws show it: two differ by as much as one differs from the values before rounding.
    """
    moves = np.nan_to_num(np.mean([(other - joint) ** 2 for other in others], axis=0), nan=_UNRESOLVED**2 + 1)
    # Draws on a constraint were the furthest out, so their loss takes more from a variance than their share.
    share = (on_constraint := np.isnan(joint)).mean(axis=1)
    joint[on_constraint] = rng.standard_normal(np.count_nonzero(on_constraint))
    rows = np.array(reference.conditional, dtype=int)
    erased = np.ix_(rows, np.flatnonzero((moves[rows] > _UNRESOLVED**2).any(axis=0)))
    joint[erased] = rng.standard_normal(joint[erased].shape)
    return np.asarray(np.minimum(moves, _UNRESOLVED**2).mean(axis=1) + share * ndtri(np.clip(share, 1e-9, 0.5)) ** 2)


def _joint_scores(columns: dict[str, Array], reference: Reference, seed: int) -> Array:
    """NaN where a draw is on a constraint between entries, or past it. One that is clearly past is a defect."""
    posterior, rng = reference.posterior, np.random.default_rng(seed)
    constrained = [own for own in posterior.parameters if own.constrained]
    scores = np.full((len(posterior.labels), len(columns[posterior.labels[0]])), np.nan)
    for start in range(0, scores.shape[1], _DRAWS_AT_ONCE):
        part: Any = slice(start, start + _DRAWS_AT_ONCE)
        point = posterior.by_name({label: columns[label][part] for label in posterior.labels})
        if constrained:
            inside = np.all([own.interior(point[own.name]) for own in constrained], axis=0)
            part, point = start + np.flatnonzero(inside), {name: values[inside] for name, values in point.items()}
        with np.errstate(all="ignore"):
            scores[:, part] = posterior.normal_scores(point, rng).T
    if not constrained:
        np.nan_to_num(scores, copy=False, nan=MAX_SCORE)
    for row, label in enumerate(posterior.labels):
        if posterior.entries[label][0].constrained:
            scores[row, np.isinf(scores[row])] = np.nan
    # The limit keeps squares finite, and leaves rounding's effect on a wild score in view.
    return np.asarray(np.clip(scores, -1e100, 1e100, out=scores))
