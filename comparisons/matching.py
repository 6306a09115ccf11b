"""Finds a posterior's parameters among draws, whatever form they come in."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from truepost.analytic.posterior import Posterior
from truepost.cases.arrays import Array
from truepost.cases.chains import as_chains, recorded_together, refuse_weights
from truepost.cases.draw_values import problem_of, variables_of
from truepost.cases.errors import DataError, listed
from truepost.comparisons.chains import Chains
from truepost.comparisons.draws import Draws
from truepost.comparisons.naming import Place, locate, require_found, vector_names
from truepost.comparisons.rounding import Spacing, spacing_of

MAX_CHAINS = 1024
MAX_VALUES = 200_000_000
_KEPT_STATS = ("diverging", "energy")
# Two forms of a parameter that differ by less than this many sd are the same to any test.
_SAME = 1e-4
_DRAWS_JIGGLED = 300


def find_draws(
    source: Any, posterior: Posterior, names: Mapping[str, str] | None = None, only: Iterable[str] | None = None
) -> Draws:
    """Take the posterior's parameters from anything that `as_chains` reads.

    `names` maps our names to the source's, as in ``{"mu": "mean", "phi": "tau"}``. `only` names the
    parameters to take, and leaves out the rest.
    """
    names = {} if names is None else names
    tree = as_chains(source, vector_names(posterior, names))
    dataset = tree["posterior"].to_dataset()
    places = locate(variables_of(dataset), posterior, names, only, dataset.coords)
    used = {place.variable for own in places.values() for place in own}
    refuse_weights(tree, used)
    tree = recorded_together(tree, used)
    dataset = tree["posterior"].to_dataset()
    variables, stats = variables_of(dataset), variables_of(tree["sample_stats"].to_dataset())
    arrays = {name: _numbers(name, variables[name].values) for name in used}
    if only is None and variables.keys() - used:
        # One of those may be a parameter misspelt.
        advice = " To check only a part, name it with --only, or only=[...]."
        require_found(posterior.labels, places, variables, posterior, "There are no draws of", advice)
    shape = next(iter(arrays.values())).shape[:2]
    _check_size(shape, len(places))
    _check_layout(_at(next(iter(places.values()))[0], arrays))
    drawn = dataset["drawn"].values.astype(bool) if "drawn" in dataset.coords else np.ones(shape, dtype=bool)
    if not (lengths := drawn.sum(axis=1)).any():
        raise DataError("There are no draws.")

    columns, spacings, contradictions = {}, {}, []
    for label, (first, *others) in places.items():
        columns[label], spacings[label] = _as_parameter(_at(first, arrays)[drawn], first.power)
        for other in others:
            values, spacing = _as_parameter(_at(other, arrays)[drawn], other.power)
            slack = 4 * (spacing(values) + spacings[label](columns[label])) + _SAME * posterior[label].unit
            contradictions += _contradiction(label, columns[label], values, slack, first, other)
    notes = list(tree.attrs.get("notes", []))
    if missing := [label for label in posterior.labels if label not in columns]:
        cause = "the draws lack" if only is None else "left out are"
        notes.append(f"Only {listed(columns)} could be checked, each by itself: {cause} {listed(missing)}.")
    else:
        _add_derived(columns, spacings, posterior)
    kept = {name: stats[name].values[drawn] for name in _KEPT_STATS if name in stats and stats[name].shape == shape}
    if "diverging" in kept:
        kept["diverging"] = kept["diverging"] == 1
    return Draws(
        columns,
        Chains(lengths[lengths > 0]),
        spacings,
        kept,
        notes,
        stats["log_marginal_likelihood"].values if "log_marginal_likelihood" in stats else None,
        list(variables),
        bool(dataset.attrs.get("chains_known", True)),
        contradictions,
    )


def match_variables(
    variables: Mapping[str, Any],
    posterior: Posterior,
    names: Mapping[str, str],
    coords: Mapping[Any, Any] | None = None,
) -> dict[str, tuple[Array, float]]:
    """For each label found, its values and the power of the parameter that they are."""
    places = locate(variables, posterior, names, None, coords)
    return {label: (_at(own[0], variables), own[0].power) for label, own in places.items()}


def require_every_parameter(found: Collection[str], held: Iterable[str], posterior: Posterior, holder: str) -> None:
    """Where truepost drives the sampling, a missing parameter is a slip in a name, and no choice."""
    require_found(posterior.labels, found, held, posterior, holder)


def _numbers(name: str, values: Array) -> Array:
    if problem := problem_of(values):
        raise DataError(f"The draws of {name} can't be read: {problem}")
    return values


def _at(place: Place, arrays: Mapping[str, Any]) -> Array:
    values = np.asarray(arrays[place.variable])
    if place.at is None and values.ndim != 2:
        raise DataError(f"The draws of {place.variable} must have the shape (chain, draw), not {values.shape}.")
    return np.asarray(values if place.at is None else values[..., place.at], dtype=float)


def _as_parameter(values: Array, power: float) -> tuple[Array, Spacing]:
    # The sign is kept, so that a negative variance shows as a value outside the support.
    with np.errstate(divide="ignore"):
        return values if power == 1 else np.copysign(np.abs(values) ** (1 / power), values), spacing_of(values, power)


def _contradiction(label: str, values: Array, again: Array, slack: Array, first: Place, other: Place) -> list[str]:
    with np.errstate(invalid="ignore"):
        differing = np.flatnonzero(np.isfinite(values) & ~(np.abs(values - again) <= slack))
    if not differing.size:
        return []
    return [
        f"{other.variable} and {first.variable} disagree in {differing.size:,} of the {values.size:,} draws: one "
        f"makes {label} {again[differing[0]]:.6g} where the other has {values[differing[0]]:.6g}."
    ]


def _add_derived(columns: dict[str, Array], spacings: dict[str, Spacing], posterior: Posterior) -> None:
    """A derived number is as coarse as the parameters that it comes from, whoever computed it."""
    for name, compute in posterior.derived.items():
        few = {label: columns[label][:: max(1, len(columns[label]) // _DRAWS_JIGGLED)] for label in posterior.labels}
        with np.errstate(all="ignore"):
            columns.setdefault(name, compute(posterior.by_name(columns)))
            moved = [compute(posterior.by_name(few | {label: x + spacings[label](x)})) for label, x in few.items()]
            steps = np.abs(np.array(moved) - compute(posterior.by_name(few))).max(axis=0)
        own = spacing_of(columns[name])
        step = float(np.quantile(np.nan_to_num(steps, posinf=0), 0.9))
        spacings[name] = replace(own, absolute=max(own.absolute, step))


def _check_size(shape: tuple[int, ...], columns: int) -> None:
    chains, draws = shape
    if chains * draws == 0:
        raise DataError("There are no draws.")
    if chains > MAX_CHAINS or chains > 20 * draws:
        raise DataError(
            f"The draws have {chains:,} chains of {draws:,}. Arrays must have the shape (chain, draw), "
            f"with at most {MAX_CHAINS:,} chains; are these transposed?"
        )
    if chains * draws * columns > MAX_VALUES:
        raise DataError(f"The draws hold more than the limit of {MAX_VALUES:,} values.")


def _check_layout(values: Array) -> None:
    """Independent chains have no order, so neighbours that resemble each other are really successive draws."""
    chains, draws = values.shape
    if chains > max(draws, 50) and draws > 1:
        signs = np.sign(values - np.median(values))
        between, within = (abs((own[1:] * own[:-1]).mean()) for own in (signs, signs.T))
        if between > 0.05 + 5 / np.sqrt(values.size) + within:
            raise DataError(
                f"The draws look transposed: arrays must have the shape (chain, draw), and these have {chains:,} rows"
                f" of {draws:,}."
            )
