"""Which of a source's variables, or entries of them, hold each of a posterior's parameters."""

import re
import shlex
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from truepost.analytic.posterior import Posterior
from truepost.cases.draw_values import problem_of
from truepost.cases.errors import DataError, listed, unknown

_CUSTOMARY_NAMES = {"sig2": "sigma2"}
# theta[A] and theta[1]; Stan's theta.1; and what R's make.names leaves of the first two.
_ENTRY = re.compile(r"(.+?)(?:\[(.+)\]|\.(\d+)|\.([^.]+)\.)")


class Place(NamedTuple):
    """A variable, or the entry of it `at` an index, that holds a parameter to this `power`."""

    variable: str
    at: int | None = None
    power: float = 1.0


class _Entry(NamedTuple):
    key: str
    """A label, or a position as text."""
    place: Place
    is_label: bool | None
    """None where the source does not say."""


def locate(
    variables: Mapping[str, Any],
    posterior: Posterior,
    names: Mapping[str, str],
    only: Iterable[str] | None = None,
    coords: Mapping[Any, Any] | None = None,
) -> dict[str, list[Place]]:
    """For each label found, every place that holds it, the one to check first.

    `variables` have the shape (chain, draw, ...), and `coords` label their dimensions. `names` maps
    our names and labels to theirs.
    """
    forms, entries = _forms(posterior), _entries(variables, {} if coords is None else coords)
    wanted = None if only is None else _chosen(only, posterior)
    found: dict[str, list[Place]] = defaultdict(list)
    mapped = {_split(ours, posterior): theirs for ours, theirs in names.items()}
    singles = {(form, label): _single(theirs, entries, variables) for (form, label), theirs in mapped.items() if label}
    for (form, label), place in singles.items():
        found[f"{forms[form][0]}[{label}]"].append(place._replace(power=forms[form][1]))
    # A name that the user has mapped comes first, and is not also taken for what it sounds like.
    candidates = [(form, theirs) for (form, label), theirs in mapped.items() if not label]
    guesses = [*((form, form) for form in forms), *((ours, theirs) for theirs, ours in _CUSTOMARY_NAMES.items())]
    taken = set(singles.values())
    for at, (form, theirs) in enumerate(candidates + [pair for pair in guesses if (pair[0], "") not in mapped]):
        if form not in forms or (wanted is not None and forms[form][0] not in {own for own, _ in wanted.values()}):
            continue
        name, power = forms[form]
        own = [entry for entry in _named(theirs, entries) or [] if entry.place not in taken]
        if own and (problem := problem_of(np.asarray(variables[own[0].place.variable]))):
            raise DataError(f"The draws of {theirs} can't be read: {problem}")
        if name in posterior.coords:
            rest = [label for label in posterior.coords[name][1] if (form, label) not in singles]
            places = {
                f"{name}[{label}]": place
                for label, place in _by_label(name, theirs, own, rest, len(posterior.coords[name][1])).items()
            }
        elif at < len(candidates):
            places = {name: _single(theirs, entries, variables)}
        else:
            places = {name: _scalar(theirs, own, variables)} if _is_scalar(own) else {}
        if at < len(candidates) and not places:
            raise DataError(unknown("variable in the draws called", theirs, variables))
        for label, place in places.items():
            taken.add(place)
            found[label].append(place._replace(power=power))
    if wanted is not None:
        require_found(wanted, found, variables, posterior, "There are no draws of")
        found = {label: [min(found[label], key=lambda own: own.power != power)] for label, (_, power) in wanted.items()}
    if not found:
        raise DataError(
            f"The draws hold none of {listed(forms)}. They hold: {listed(variables) or 'nothing'}. "
            f"{_how_to_map(posterior.names[0])}"
        )
    return {label: found[label] for label in posterior.entries if label in found}


def vector_names(posterior: Posterior, names: Mapping[str, str]) -> list[str]:
    """What the source should call the parameters that are vectors."""
    if not isinstance(names, Mapping) or not all(isinstance(name, str) for pair in names.items() for name in pair):
        raise DataError(f"names maps our parameters to yours, as in {{'mu': 'mean'}}; it can't be {names!r}.")
    return [names.get(form, form) for form, (name, _) in _forms(posterior).items() if name in posterior.coords]


def require_found(
    wanted: Iterable[str],
    found: Collection[str],
    held: Iterable[str],
    posterior: Posterior,
    holder: str,
    more: str = "",
) -> None:
    if missing := [label for label in wanted if label not in found]:
        name = posterior.entries[missing[0]][0]
        partly = any(posterior.entries[label][0] == name for label in found)
        raise DataError(
            f"{holder} {listed(missing)}, only {listed(held)}. {_how_to_map(missing[0] if partly else name)}{more}"
        )


def _forms(posterior: Posterior) -> dict[str, tuple[str, float]]:
    """Each name that draws may come under, with the parameter and the power of it."""
    forms = {name: (name, 1.0) for name in (*posterior.names, *posterior.derived)}
    return forms | {alias: form for alias, form in posterior.aliases.items() if form[0] in forms}


def _split(ours: str, posterior: Posterior) -> tuple[str, str]:
    """One of our names, and the label of an entry or else ""."""
    forms, parts = _forms(posterior), re.fullmatch(r"(\w+)\[(.+)\]", ours)
    if ours in forms:
        return ours, ""
    name = forms[parts[1]][0] if parts and parts[1] in forms else ""
    if parts and name in posterior.coords and (label := _label(parts[2], posterior.coords[name][1])):
        return parts[1], label
    raise DataError(unknown("parameter", ours, {**forms, **posterior.entries}))


def _chosen(only: Iterable[str], posterior: Posterior) -> dict[str, tuple[str, float]]:
    """The labels that the user asked for, each with its parameter and the power in which it was named."""
    chosen: dict[str, tuple[str, float]] = {}
    for ours in [only] if isinstance(only, str) or not isinstance(only, Iterable) else only:
        form, label = _split(str(ours), posterior)
        name, power = _forms(posterior)[form]
        own = [f"{name}[{label}]"] if label else [key for key, (of, _) in posterior.entries.items() if of == name]
        chosen |= dict.fromkeys(own, (name, power))
    if not chosen:
        raise DataError("only names no parameter. Leave it out to check them all.")
    return chosen


def _entries(variables: Mapping[str, Any], coords: Mapping[Any, Any]) -> dict[str, list[_Entry]]:
    """By name: a variable itself, the entries along its last axis, or variables such as theta[1]."""
    entries: dict[str, list[_Entry]] = defaultdict(list)
    for name, values in variables.items():
        if values.ndim == 3:
            dimension = getattr(values, "dims", "   ")[2]
            keys = np.asarray(coords[dimension]) if dimension in coords else np.arange(values.shape[2])
            # ArviZ counts from 0 along a dimension that has no labels.
            counted = keys.dtype.kind in "iu" and np.array_equal(keys, np.arange(len(keys)))
            is_label = not counted or (None if dimension in coords and "_dim_" not in dimension else False)
            entries[name] = [_Entry(_text(key), Place(name, at), is_label) for at, key in enumerate(keys)]
        else:
            entries[name] = [_Entry("", Place(name), None)]
    for name in variables:
        if (parts := _ENTRY.fullmatch(name)) and parts[1] not in variables:
            key = _text(parts[2] or parts[3] or parts[4])
            entries[parts[1]].append(_Entry(key, Place(name), False if parts[3] else None))
    return dict(entries)


def _text(key: Any) -> str:
    text = key.decode(errors="replace") if isinstance(key, bytes) else str(key)
    return re.sub(r"^(\d+)\.0$", r"\1", text.strip().strip("'\""))


def _label(key: str, labels: Iterable[str]) -> str | None:
    """The label that `key` spells, but for case and punctuation if that leaves no doubt."""
    if key in (labels := list(labels)):
        return key
    # R writes "(Intercept)", and turns spaces into dots. In a number, a dot counts.
    for ignored in ("^$", r"[\s._:()]")[: 1 + any(map(str.isalpha, key))]:
        folded, *others = (re.sub(ignored, "", _text(text)).casefold() for text in (key, *labels))
        if others.count(folded) == 1:
            return labels[others.index(folded)]
    return None


def _named(theirs: str, entries: Mapping[str, list[_Entry]]) -> list[_Entry] | None:
    alike = [name for name in entries if name.casefold() == theirs.casefold()]
    return entries.get(theirs) or (entries[alike[0]] if len(alike) == 1 else None)


def _is_scalar(entries: Sequence[_Entry]) -> bool:
    return len(entries) == 1 or (bool(entries) and entries[0].place.at is not None)


def _scalar(theirs: str, entries: Sequence[_Entry], variables: Mapping[str, Any]) -> Place:
    if len(entries) > 1:
        shape = variables[entries[0].place.variable].shape
        raise DataError(f"The draws of {theirs} must have the shape (chain, draw), not {shape}.")
    return entries[0].place


def _single(theirs: str, entries: Mapping[str, list[_Entry]], variables: Mapping[str, Any]) -> Place:
    """The place of one number that the user named: a variable, or an entry such as b[1]."""
    if _is_scalar(own := _named(theirs, entries) or []):
        return _scalar(theirs, own, variables)
    if parts := _ENTRY.fullmatch(theirs):
        places = {entry.key: entry.place for entry in _named(parts[1], entries) or []}
        if key := _label(_text(parts[2] or parts[3] or parts[4]), places):
            return places[key]
    raise DataError(unknown("variable in the draws called", theirs, variables))


def _by_label(name: str, theirs: str, entries: Sequence[_Entry], labels: list[str], size: int) -> dict[str, Place]:
    """A vector's entries, by their labels or else by a whole set of positions. Never by a guess between the two."""
    if not entries or not labels:
        return {}
    keys = [entry.key for entry in entries]
    if keys == [""]:
        if len(labels) > 1:
            raise DataError(f"The draws of {theirs} must have the shape (chain, draw, {len(labels)}).")
        return {labels[0]: entries[0].place}
    matched = [_label(key, labels) for key in keys]
    by_label = {label: entry.place for label, entry in zip(matched, entries, strict=True) if label is not None}
    all_labels = len(by_label) == len(entries) and entries[0].is_label is not False
    numbers = [int(key) for key in keys if key.isdecimal()]
    if all_labels and (entries[0].is_label or len(numbers) < len(keys) or max(numbers) > len(labels)):
        return by_label
    advice = _how_to_map(f"{name}[{labels[0]}]")
    if len(numbers) < len(keys):
        raise DataError(f"The entries of {theirs} in the draws ({listed(keys)}) are not {listed(labels)}. {advice}")
    # Only an entry that was mapped by itself may leave a gap in the count.
    whole = len(set(numbers)) == len(numbers) == len(labels) and max(numbers) - min(min(numbers), 1) < size
    by_position = {label: entries[at].place for label, at in zip(labels, np.argsort(numbers), strict=False)}
    if whole and (not all_labels or by_position == by_label):
        return by_position
    if whole:
        raise DataError(f"The entries of {theirs} ({listed(keys)}) could be labels or positions. {advice}")
    if len(by_label) == len(entries) and all(labels[at - 1 : at] == [str(at)] for at in numbers):
        return by_label
    raise DataError(
        f"{theirs} has the entries {listed(keys)} in the draws, but {len(labels)} in the case: {listed(labels)}. "
        f"{advice}"
    )


def _how_to_map(name: str) -> str:
    return f"Map a name with --map {shlex.quote(f'{name}=THEIRS')}, or names={{...}} in Python."
