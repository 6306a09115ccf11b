"""What comes with draws beside the parameters: weights, counts of gradients, and the sampler's statistics."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from truepost.cases.errors import DataError
from truepost.cases.io.draws.names import GRADIENTS, counts_gradients
from truepost.cases.io.draws.values import Variable, problem_of
from truepost.cases.io.draws.weights import GIVEN
from truepost.cases.validation import Array
from truepost.comparisons.draws.chains import MANY_CHAINS

_GIVEN_GRADIENTS = "n_gradients__"
# Nested sampling's weights rise from near 0 and fall back, so their steps add up to about twice the largest. A
# Markov chain's wander much further to cover that range.
_MAX_TRAVEL, _MIN_LENGTH = 5, 30
# A chain whose log weights all lie this much below another's counts for under a thousandth of it.
_MAX_OFFSET = 7


def variables_beside(log_weights: Any, weights: Any, gradients: Any) -> tuple[dict[str, Any], tuple[str, bool] | None]:
    """The arrays among these arguments, by name. Then the weights' name, and whether they are logarithms."""
    if weights is not None and (log_weights is not None or not isinstance(weights, str)):
        raise DataError("Give either the weights' logarithms, as log_weights=, or the name of a variable, as weights=.")
    arrays = {} if gradients is None or isinstance(gradients, Real) else {_GIVEN_GRADIENTS: gradients}
    if log_weights is None or isinstance(log_weights, str):
        name = log_weights or weights
        return arrays, (name, weights is None) if name else None
    return arrays | {GIVEN: log_weights}, (GIVEN, True)


def kept_statistics(stats: Mapping[str, Variable], drawn: Array, gradients: Any) -> dict[str, Array]:
    """Divergences, energies and counts of gradients, for the draws marked."""
    usable = {name: own.values[drawn] for name, own in stats.items() if own.shape == drawn.shape}
    kept: dict[str, Array] = {name: usable[name] for name in ("diverging", "energy") if name in usable}
    if "diverging" in kept:
        kept["diverging"] = kept["diverging"] == 1
    if gradients is None:
        counts = next((own for name, own in usable.items() if counts_gradients(name)), None)
    else:
        counts = np.full(drawn.sum(), gradients) if isinstance(gradients, Real) else usable.get(_GIVEN_GRADIENTS)
    if counts is not None and gradients is not True and not problem_of(counts) and _are_counts(counts.astype(float)):
        kept[GRADIENTS] = counts.astype(float)
    elif gradients is not None:
        raise DataError(f"gradients is a positive number, or a count for each draw in the shape {drawn.shape}.")
    return kept


def _are_counts(values: Array) -> bool:
    return bool(np.isfinite(values).all() and values.min() >= 0 and values.any())


@dataclass(frozen=True)
class Weighting:
    drawn: Array
    """Which places of a (chain, draw) array hold a draw of some weight."""
    weights: Array
    independent_runs: bool
    notes: list[str]

    def statistics(self, stats: Mapping[str, Array], drawn: Array) -> dict[str, Array]:
        """Of the draws that are left. Those dropped still cost their gradients."""
        kept = {name: own[self.drawn[drawn]] for name, own in stats.items()}
        return kept | {
            name: np.full(len(own), stats[name].sum() / len(own)) for name, own in kept.items() if name == GRADIENTS
        }


def weights_of(name: str, logs: Array, drawn: Array, independent_runs: bool) -> Weighting:
    """Chains share one normalising constant. Independent runs each have their own, and count alike."""
    if bad := np.count_nonzero(~(logs < np.inf)):
        raise DataError(f"{bad:,} of the weights in {name!r} are NaN, missing or infinite.")
    if logs.max() == -np.inf:
        raise DataError(f"All the weights in {name!r} are 0.")
    notes = [] if name == GIVEN else [f"The draws are weighted by {name!r}."]
    with np.errstate(invalid="ignore"):
        weights = np.nan_to_num(np.exp(logs - logs.max(axis=1, keepdims=True)))
    if not independent_runs and (independent_runs := _follow_their_order(weights, drawn)):
        notes.append("The weights follow their order, as nested sampling's do, so each chain was taken as one run.")
    weights = (
        weights / np.maximum(weights.sum(axis=1, keepdims=True), 1) if independent_runs else np.exp(logs - logs.max())
    )
    if not independent_runs:
        _require_one_scale(name, logs)
    kept = weights > 1e-290
    return Weighting(kept, weights[kept] / weights[kept].mean(), independent_runs, notes)


def _follow_their_order(weights: Array, drawn: Array) -> bool:
    """`weights` have a largest of 1 in each chain."""
    steps, least = np.abs(np.diff(weights)) * drawn[:, 1:], np.where(drawn, weights, 1).min(axis=1)
    # One weight that outweighs all others travels no further, but in two leaps.
    gradual = (steps.sum(axis=1) < _MAX_TRAVEL) & (steps.max(axis=1, initial=0) < 0.5)
    return bool((gradual & (least < 0.1) & (drawn.sum(axis=1) >= _MIN_LENGTH)).all())


def _require_one_scale(name: str, logs: Array) -> None:
    """Chains with another constant in their weights would drop out of the verdict unseen."""
    finite = np.isfinite(logs)
    if not 1 < len(long := np.flatnonzero(finite.sum(axis=1) >= _MIN_LENGTH)) < MANY_CHAINS:
        return
    usual, top = np.transpose([np.quantile(logs[at, finite[at]], [0.1, 1]) for at in long])
    if top.min() < usual.max() - _MAX_OFFSET:
        raise DataError(
            f"In {name!r}, chain {long[top.argmin()] + 1} has next to no weight beside the others. If each is a run "
            "with a scale of its own, say so with independent_runs=True or --independent-runs."
        )
