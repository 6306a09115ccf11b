"""Finds a posterior's parameters among draws, whatever form they come in."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np
import xarray as xr

from truepost.analytic.core import PosteriorCore
from truepost.cases.errors import DataError, listed
from truepost.cases.io.draws.chains import as_chains, recorded_together
from truepost.cases.io.draws.values import problem_of, variables_of
from truepost.cases.io.draws.weights import log_weights_in
from truepost.cases.parameters import Domain, trailing
from truepost.cases.validation import Array, Point, TargetDraws
from truepost.comparisons.draws.beside import kept_statistics, variables_beside, weights_of
from truepost.comparisons.draws.chains import Chains
from truepost.comparisons.draws.draws import Draws
from truepost.comparisons.draws.layout import check_layout, check_size, superchains_of
from truepost.comparisons.draws.naming import Place, locate, require_found, vector_names
from truepost.comparisons.draws.rounding import PARTS_INSPECTED, Spacing, cell_of_constant, spacing_of

# Two forms of a parameter that differ by less than this many sd are the same to any test.
_SAME = 1e-4
_NUDGES, _MAX_IMPLIED = 5, 1_000_000


def find_draws(
    source: Any,
    posterior: PosteriorCore,
    names: Mapping[str, str] | None = None,
    only: Iterable[str] | None = None,
    whole: bool = False,
    *,
    independent_runs: bool = False,
    log_weights: Any = None,
    weights: str | None = None,
    superchains: Any = None,
    gradients: Any = None,
) -> Draws:
    """Take the posterior's parameters from anything that `as_chains` reads.

    `names` maps our names to the source's, as in ``{"mu": "mean", "phi": "tau"}``. `only` names the
    parameters to take, and leaves out the rest. With `whole`, none may be missing. The others are as in
    `truepost.check`.
    """
    names = {} if names is None else names
    beside, chosen = variables_beside(log_weights, weights, gradients)
    tree = as_chains(source, vector_names(posterior, names), beside)
    dataset = tree["posterior"].to_dataset()
    places = locate(variables_of(dataset), posterior, names, only, dataset.coords)
    used = {place.variable for own in places.values() for place in own}
    tree = recorded_together(tree, {own[0].variable for own in places.values()})
    dataset = tree["posterior"].to_dataset()
    variables, stats = variables_of(dataset), variables_of(tree["sample_stats"].to_dataset())
    arrays = {name: _numbers(name, variables[name].values) for name in used}
    weighted = log_weights_in(tree, {*used, *posterior.variables, *posterior.implied, *names.values()}, chosen)
    # A variable that is left over may be a parameter misspelt.
    if whole or (only is None and variables.keys() - {*used, *beside, weighted and weighted[0]}):
        advice = "" if whole else " To check only a part, name it with --only, or only=[...]."
        require_found(posterior.labels, places, variables, posterior, "There are no draws of", advice)
    shape = next(iter(arrays.values())).shape[:2]
    check_size(shape, len(places))
    if not dataset.attrs.get("axes_known", True) and superchains is None and not independent_runs:
        check_layout(_at(own[0], arrays) for own in places.values())
    drawn = dataset["drawn"].values.astype(bool) if "drawn" in dataset.coords else np.ones(shape, dtype=bool)
    if not drawn.any():
        raise DataError("There are no draws.")
    kept, notes = kept_statistics(stats, drawn, gradients), list(tree.attrs.get("notes", []))
    weighting = weighted and weights_of(*weighted, drawn, independent_runs)
    if weighting:
        kept = weighting.statistics(kept, drawn)
        drawn, independent_runs, notes = weighting.drawn, weighting.independent_runs, notes + weighting.notes
    lengths = drawn.sum(axis=1)

    chains, columns, spacings, contradictions = Chains(lengths[lengths > 0]), {}, {}, []
    for label, (first, *others) in places.items():
        columns[label], spacings[label] = _as_parameter(_at(first, arrays)[drawn], first.power, chains)
        if label in posterior.entries:
            columns[label], spacings[label] = _in_domain(columns[label], spacings[label], label, posterior)
        for other in others:
            unit = posterior[label].unit if label in posterior.entries else 0
            values, spacing = _as_parameter(_at(other, arrays)[drawn], other.power, chains)
            slack = 4 * (spacing(values) + spacings[label](columns[label])) + _SAME * unit
            # A form that was thinned differently is NaN in between.
            values = np.where(np.isnan(values) & ("recorded" in tree.children), columns[label], values)
            contradictions += _contradiction(label, columns[label], values, slack, first.variable, other.variable)
    _explain_constants(columns, spacings, posterior)
    contradictions += _complete(columns, spacings, posterior)
    if missing := [label for label in posterior.labels if label not in columns]:
        cause = "the draws lack" if only is None else "left out are"
        notes.append(f"Only {listed(columns)} could be checked, each by itself: {cause} {listed(missing)}.")
    else:
        contradictions += _add_derived(columns, spacings, posterior)
        held = [name for name in posterior.implied if name in variables.keys() - used and only is None]
        contradictions += _check_implied(
            {name: variables[name].values[drawn] for name in held}, columns, spacings, posterior
        )
    return Draws(
        columns,
        chains,
        spacings,
        kept,
        notes,
        independent_runs,
        bool(dataset.attrs.get("chains_known", True)),
        contradictions,
        weighting.weights if weighting else None,
        None if superchains is None else superchains_of(superchains, lengths > 0),
        isinstance(source, TargetDraws),
    )


def place_parameters(dataset: xr.Dataset, posterior: PosteriorCore, names: Mapping[str, str]) -> dict[str, Place]:
    """Where a model's variables hold each free entry."""
    vector_names(posterior, names)
    places = locate(variables := variables_of(dataset), posterior, names, None, dataset.coords)
    require_found(posterior.labels, places, variables, posterior, "The model has no variable")
    return {label: places[label][0] for label in posterior.labels}


def _numbers(name: str, values: Array) -> Array:
    if problem := problem_of(values):
        raise DataError(f"The draws of {name} can't be read: {problem}")
    return values


def _at(place: Place, arrays: Mapping[str, Any]) -> Array:
    values = np.asarray(arrays[place.variable])
    if values.ndim != 2 + len(place.at):
        raise DataError(f"The draws of {place.variable} must have the shape (chain, draw), not {values.shape}.")
    return np.asarray(values[trailing(*place.at)], dtype=float)


def _as_parameter(values: Array, power: float, chains: Chains) -> tuple[Array, Spacing]:
    spacing = spacing_of(values, power, chains.split(values, PARTS_INSPECTED))
    # The sign is kept, so that a negative variance shows as a value outside the support.
    with np.errstate(divide="ignore"):
        return values if power == 1 else np.copysign(np.abs(values) ** (1 / power), values), spacing


def _contradiction(label: str, values: Array, again: Array, slack: Array, first: str, other: str) -> list[str]:
    with np.errstate(invalid="ignore"):
        differing = np.flatnonzero(np.isfinite(values) & ~(np.abs(values - again) <= slack))
    if not differing.size:
        return []
    return [
        f"{other} and {first} disagree in {differing.size:,} of the {values.size:,} draws: one "
        f"makes {label} {again[differing[0]]:.6g} where the other has {values[differing[0]]:.6g}."
    ]


def _in_domain(values: Array, spacing: Spacing, label: str, posterior: PosteriorCore) -> tuple[Array, Spacing]:
    domain = posterior.entries[label][0].domain
    if domain is Domain.CIRCULAR:
        # SciPy's von Mises has no bounds, and one turn about its centre.
        low = posterior[label].support()[0]
        low = low if np.isfinite(low) else posterior[label].median() - np.pi
        return (values - low) % (2 * np.pi) + low, replace(spacing, absolute=float(spacing(values).max()))
    # Whole numbers are exact, not rounded.
    return values, Spacing() if domain is Domain.INTEGER else spacing


def _complete(columns: dict[str, Array], spacings: dict[str, Spacing], posterior: PosteriorCore) -> list[str]:
    """Add the entries that the free ones imply. Check, and then drop, those that only repeat others."""
    contradictions = []
    for own in posterior.parameters:
        repeated = {label: columns.pop(label) for label in own.every_entry if label in columns.keys() - own.entries}
        if len(own.free_entries) == len(own.every_entry) or not columns.keys() >= own.free_entries.keys():
            continue
        whole = own.assembled(columns)
        for label in own.entries.keys() - columns.keys():
            step = max(float(np.median(spacings[free](columns[free]))) for free in own.free_entries)
            columns[label], spacings[label] = whole[trailing(*own.entries[label])], Spacing(absolute=step)
        for label, values in repeated.items():
            implied = whole[trailing(*own.every_entry[label])]
            if not np.all(np.abs(values - implied) <= 4 * spacings[label](values) + 1e-6 * np.abs(implied).max()):
                contradictions.append(f"{own.name} is no {own.domain} matrix: {label} does not fit the other entries.")
    return contradictions


def _explain_constants(columns: dict[str, Array], spacings: dict[str, Spacing], posterior: PosteriorCore) -> None:
    """A constant does not show its rounding. It had the other parameters' or, failing those, any that explains it."""
    labels = [label for label in columns if label in posterior.entries and not posterior[label].discrete]
    varied = [spacings[label] for label in labels if np.ptp(columns[label]) > 0]
    for label in (label for label in labels if np.ptp(columns[label]) == 0):
        value, marginal = columns[label][:1], posterior[label]
        spacing = reduce(Spacing.coarser, varied or [cell_of_constant(float(value[0]))], spacings[label])
        if marginal.cdf(value + spacing(value) / 2) - marginal.cdf(value - spacing(value) / 2) > 0.99:
            spacings[label] = spacing


def _add_derived(columns: dict[str, Array], spacings: dict[str, Spacing], posterior: PosteriorCore) -> list[str]:
    """A derived number must follow from the parameters, and is as coarse as they are, whoever computed it."""
    contradictions = []
    for name, compute in posterior.derived.items():
        whole, moves = _computed(compute, columns, spacings, posterior)
        for label, index in posterior.variables[name].entries.items():
            implied, steps = whole[trailing(*index)], moves[trailing(*index)]
            own = spacing_of(given := columns.setdefault(label, implied))
            slack = _written_within(own, given, implied) + 4 * steps + _SAME * posterior[label].unit
            contradictions += _contradiction(label, implied, given, slack, "the parameters", label)
            spacings[label] = own.coarser(Spacing(absolute=float(np.quantile(steps, 0.9)) / 2))
            spacings[label] = Spacing() if posterior[label].discrete else spacings[label]
    return contradictions[:1]


def _check_implied(
    given: Mapping[str, Array], columns: dict[str, Array], spacings: dict[str, Spacing], posterior: PosteriorCore
) -> list[str]:
    """Deterministics that have no marginal. A large one is checked in draws spread over the chains."""
    for name, values in given.items():
        some = slice(None, None, 1 + values.size // _MAX_IMPLIED)
        implied, steps = _computed(
            posterior.implied[name], {at: x[some] for at, x in columns.items()}, spacings, posterior
        )
        if np.squeeze(values[0]).shape != np.squeeze(implied[0]).shape or values.dtype.kind not in "biuf":
            raise DataError(
                f"{name} is numbers of the shape {implied.shape[1:]} in the model, and {values.dtype} of the shape "
                f"{values.shape[1:]} in the draws. Rename it, or leave it out with --only, or only=[...]."
            )
        flat, known = values[some].astype(float).ravel(), np.where(np.isfinite(implied), implied, 0)
        offsets = np.abs(known - np.median(known, axis=0))
        spread = np.quantile(offsets, 0.9, axis=0)
        # Beside a pole or a step, the rounding of the parameters leaves nothing of the value.
        moves = np.where(4 * steps > offsets + spread, np.inf, 4 * steps) + _SAME * spread
        slack = _written_within(spacing_of(flat), flat, known.ravel()) + moves.ravel()
        differing = np.isfinite(implied.ravel()) & ~(np.abs(flat - known.ravel()) <= slack)
        if differing.reshape(len(implied), -1).any(axis=1).mean() > 0.001:
            return _contradiction(name, implied.ravel(), flat, slack, "the parameters", name)
    return []


def _written_within(spacing: Spacing, given: Array, implied: Array) -> Array:
    """How far writing may have moved each value. Small whole numbers look rounded, and are exact."""
    exact = bool((implied % 1 == 0).all()) & (np.abs(implied) <= 256)
    return np.where(exact, 0, spacing(given))


def _computed(
    compute: Callable[[Point], Array], columns: dict[str, Array], spacings: dict[str, Spacing], posterior: PosteriorCore
) -> tuple[Array, Array]:
    """A function of the parameters, and how far their rounding may move it."""
    rng, free = np.random.default_rng(0), {label: columns[label] for label in posterior.labels}
    with np.errstate(all="ignore"):
        found, steps = compute(posterior.by_name(free)), {label: spacings[label](x) for label, x in free.items()}
        nudged = (
            {
                label: x + sign * steps[label] * (not posterior[label].discrete)
                for (label, x), sign in zip(free.items(), signs, strict=True)
            }
            for signs in rng.choice([-1, 1], (_NUDGES, len(free)))
        )
        moves = reduce(np.fmax, (np.abs(compute(posterior.by_name(own)) - found) for own in nudged))
    moves = np.nan_to_num(moves, posinf=1e290)
    return found, np.maximum(moves, np.median(moves, axis=0))
