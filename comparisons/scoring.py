"""Turns draws into scores that are standard normal if the draws are right, allowing for their rounding."""

from dataclasses import dataclass

import numpy as np

from truepost.cases.arrays import Array
from truepost.comparisons.draws import Draws
from truepost.comparisons.yardstick import BIN_PROBABILITIES, BIN_SCORES, BIN_WIDTH, EDGE_SCORES, Yardstick

# Clipping here moves a variance by 1e-6, and keeps one wild draw from deciding a mean.
LARGEST_SCORE = 5.0
_DRAWS_JIGGLED = 200
_DRAWS_AT_ONCE = 2**17


@dataclass(frozen=True)
class Scores:
    """Arrays have the shape (column, chain, draw)."""

    labels: list[str]
    bins: Array
    marginal: Array
    joint: Array | None
    """The Rosenblatt scores, where the draws hold every parameter and there are several."""
    smooth: Array
    """Scores that keep nearby draws apart, for finding copies."""
    sharp_edges: Array
    """For each column and bin edge, whether rounding is too fine to move draws across it."""
    blur: float
    """The variance that rounding adds to the worst score."""
    blurred_label: str
    rounding_steps: Array
    """For each column, the typical gap between its possible marginal scores."""


def score(draws: Draws, yardstick: Yardstick) -> Scores:
    labels = list(draws.columns)
    columns, sharp, blurs = {}, [], {}
    for at, label in enumerate(labels):
        gauge, spacing = yardstick.gauges[label], draws.spacings[label]
        widths = np.diff(gauge.edges)
        narrower = np.minimum(np.append(widths, widths[-1]), np.append(widths[0], widths))
        with np.errstate(all="ignore"):
            coarseness = np.fmin(spacing(gauge.edges) / narrower, 30)
        sharp.append(coarseness < 0.5)
        # Rounding and the dither that undoes it each add a twelfth of the squared spacing.
        blurs[label] = float((coarseness * BIN_WIDTH) ** 2 @ BIN_PROBABILITIES[1:]) / 6
        columns[label] = draws.columns[label]
        if coarseness.max() > 1e-4:
            columns[label] = _dithered(columns[label], spacing(columns[label]), gauge.marginal.support(), at)
    bins = np.stack([yardstick.gauges[label].bins(columns[label]).astype(np.uint8) for label in labels])
    steps = np.sqrt(6 * np.array(list(blurs.values())))
    joint, wanted = None, yardstick.posterior.labels
    if len(wanted) > 1 and columns.keys() >= set(wanted):
        joint = _joint_scores(columns, yardstick)
        few = {label: values.ravel()[:: max(1, values.size // _DRAWS_JIGGLED)] for label, values in columns.items()}
        rng = np.random.default_rng(0)
        jiggled = {label: x + draws.spacings[label](x) * rng.choice([-1, 1], x.shape) for label, x in few.items()}
        moves = (_joint_scores(jiggled, yardstick) - _joint_scores(few, yardstick)) ** 2
        for label, move in zip(wanted, np.median(moves, axis=1) / 6, strict=True):
            blurs[label] = max(blurs[label], float(move))
    smooth = joint
    if smooth is None:
        smooth = np.stack([np.interp(columns[label], yardstick.gauges[label].edges, EDGE_SCORES) for label in labels])
    blurred = max(blurs, key=blurs.__getitem__)
    return Scores(labels, bins, BIN_SCORES[bins], joint, smooth, np.array(sharp), blurs[blurred], blurred, steps)


def _dithered(values: Array, spacing: Array, support: tuple[float, float], seed: int) -> Array:
    """Spread each value over the range that rounds to it. Chains share the noise, so copies stay copies."""
    noise = np.random.default_rng(seed).random(values.shape[1])
    low, high = np.clip(values - spacing / 2, *support), np.clip(values + spacing / 2, *support)
    return np.asarray(low + noise * (high - low))


def _joint_scores(columns: dict[str, Array], yardstick: Yardstick) -> Array:
    posterior = yardstick.posterior
    shape = columns[posterior.labels[0]].shape
    scores = np.empty((len(posterior.labels), int(np.prod(shape))))
    for start in range(0, scores.shape[1], _DRAWS_AT_ONCE):
        part = slice(start, start + _DRAWS_AT_ONCE)
        point = posterior.by_name({label: columns[label].reshape(-1)[part] for label in posterior.labels})
        with np.errstate(all="ignore"):
            scores[:, part] = posterior.to_scores(point).T
    np.nan_to_num(scores, copy=False, nan=LARGEST_SCORE)
    return np.clip(scores, -LARGEST_SCORE, LARGEST_SCORE, out=scores).reshape(-1, *shape)
