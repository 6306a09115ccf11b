"""Which of a source's variables, or entries of them, hold each of a posterior's parameters."""

import re
import shlex
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from truepost.analytic.core import PosteriorCore
from truepost.cases.errors import DataError, listed, unknown
from truepost.cases.io.draws.values import problem_of
from truepost.cases.parameters import Index, Parameter

# theta[A] and theta[1]; Stan's theta.1 and S.1.2; and what R's make.names leaves of the first two.
_ENTRY = re.compile(r"(.+?)(?:\[(.+)\]|\.(\d+(?:\.\d+)*)|\.([^.]+(?:\.[^.]+)*)\.)")


class Place(NamedTuple):
    """A variable, or the entry of it `at` an index, that holds a parameter to this `power`."""

    variable: str
    at: Index = ()
    power: float = 1.0


class _Entry(NamedTuple):
    keys: tuple[str, ...]
    """For each axis a label, or a position as text. A flattened name has one text for all axes."""
    place: Place
    are_labels: tuple[bool | None, ...] = ()
    """None where the source does not say."""


def locate(
    variables: Mapping[str, Any],
    posterior: PosteriorCore,
    names: Mapping[str, str],
    only: Iterable[str] | None = None,
    coords: Mapping[Any, Any] | None = None,
) -> dict[str, list[Place]]:
    """For each label found, every place that holds it, the one to check first.

    `variables` have the shape (chain, draw, ...), and `coords` label their dimensions. `names` maps our names
    and labels to theirs.
    """
    forms, entries = _forms(posterior), _entries(variables, {} if coords is None else coords)
    wanted = None if only is None else _chosen(only, posterior)
    found: dict[str, list[Place]] = defaultdict(list)
    mapped = {_split(ours, posterior): theirs for ours, theirs in names.items()}
    taken, given = set[Place](), set[tuple[str, str]]()
    # What the user has mapped comes first, and is not also matched by its own name.
    guesses = {(form, ""): form for form in forms if (form, "") not in mapped}
    for (form, label), theirs in [*sorted(mapped.items(), key=lambda pair: not pair[0][1]), *guesses.items()]:
        parameter, power = forms[form]
        if wanted is not None and not wanted.keys() & parameter.entries.keys():
            continue
        own = [entry for entry in _named(theirs, entries) if entry.place not in taken]
        if own and (problem := problem_of(np.asarray(variables[own[0].place.variable]))):
            raise DataError(f"The draws of {theirs} can't be read: {problem}")
        if parameter.shape and not label:
            places = _of_array(parameter, theirs, own, {label for of, label in given if of == form})
        else:
            places = _of_number(label or parameter.name, theirs, own, entries, variables)
        if (form, label) in mapped and not places:
            raise DataError(unknown("variable in the draws called", theirs, variables))
        for own_label, place in places.items():
            taken.add(place)
            given.add((form, own_label))
            found[own_label].append(place._replace(power=power))
    if wanted is not None:
        require_found(wanted, found, variables, posterior, "There are no draws of")
        named = {label: [own for own in found[label] if own.power in powers] for label, powers in wanted.items()}
        found = {label: places or found[label][:1] for label, places in named.items()}
    if not found.keys() & posterior.entries.keys():
        raise DataError(
            f"The draws hold none of {listed(forms)}. They hold: {listed(variables) or 'nothing'}. "
            f"{_how_to_map(next(iter(forms)))}"
        )
    return {label: found[label] for own in posterior.variables.values() for label in own.every_entry if label in found}


def vector_names(posterior: PosteriorCore, names: Mapping[str, str]) -> list[str]:
    """What the source should call the parameters that are vectors."""
    if not isinstance(names, Mapping) or not all(isinstance(name, str) for pair in names.items() for name in pair):
        raise DataError(f"names maps our parameters to yours, as in {{'mu': 'mean'}}; it can't be {names!r}.")
    return [names.get(form, form) for form, (own, _) in _forms(posterior).items() if len(own.shape) == 1]


def require_found(
    wanted: Iterable[str],
    found: Collection[str],
    held: Iterable[str],
    posterior: PosteriorCore,
    holder: str,
    advice: str = "",
) -> None:
    if missing := [label for label in wanted if label not in found]:
        parameter = posterior.entries[missing[0]][0]
        example = missing[0] if any(label in found for label in parameter.entries) else parameter.name
        raise DataError(f"{holder} {listed(missing)}, only {listed(held)}. {_how_to_map(example)}{advice}")


def _forms(posterior: PosteriorCore) -> dict[str, tuple[Parameter, float]]:
    """Each name that draws may come under, with the parameter and the power of it."""
    return {form: (own, power) for own in posterior.variables.values() for form, power in own.forms.items()}


def _split(ours: str, posterior: PosteriorCore) -> tuple[str, str]:
    """One of our names, and the label of the entry that it picks or else ""."""
    forms, parts = _forms(posterior), re.fullmatch(r"(.+?)\[(.+)\]", ours)
    if ours in forms:
        return ours, ""
    if (
        parts
        and parts[1] in forms
        and (label := _label(forms[parts[1]][0].label([parts[2]]), forms[parts[1]][0].entries))
    ):
        return parts[1], label
    raise DataError(unknown("parameter", ours, {**forms, **posterior.entries}))


def _chosen(only: Iterable[str], posterior: PosteriorCore) -> dict[str, set[float]]:
    """The labels that the user asked for, each with the powers in which it was named."""
    chosen: dict[str, set[float]] = defaultdict(set)
    for ours in [only] if isinstance(only, str) or not isinstance(only, Iterable) else only:
        form, label = _split(str(ours), posterior)
        parameter, power = _forms(posterior)[form]
        for own in [label] if label else parameter.entries:
            chosen[own].add(power)
    if not chosen:
        raise DataError("only names no parameter. Leave it out to check them all.")
    return chosen


def _entries(variables: Mapping[str, Any], coords: Mapping[Any, Any]) -> dict[str, list[_Entry]]:
    """By name: a variable itself, the entries along its further axes, or variables such as theta[1]."""
    entries: dict[str, list[_Entry]] = defaultdict(list)
    for name, values in variables.items():
        axes, are_labels = [], []
        for dim, size in zip(getattr(values, "dims", " " * values.ndim)[2:], values.shape[2:], strict=True):
            keys = np.asarray(coords[dim]) if dim in coords else np.arange(size)
            axes.append(list(map(_text, keys)))
            # ArviZ counts from 0 along a dimension that has no labels.
            counted = keys.dtype.kind in "iu" and np.array_equal(keys, np.arange(size))
            are_labels.append(not counted or (None if dim in coords and "_dim_" not in dim else False))
        places = (Place(name, at) for at in np.ndindex(values.shape[2:]))
        entries[name] = [_Entry(*pair, tuple(are_labels)) for pair in zip(product(*axes), places, strict=True)]
    for name in variables:
        if parts := _ENTRY.fullmatch(name):
            key = _text(parts[2] or parts[4]) if parts[3] is None else parts[3]
            entries[parts[1]].append(_Entry((key,), Place(name), (False if parts[3] else None,)))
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


def _named(theirs: str, entries: Mapping[str, list[_Entry]]) -> list[_Entry]:
    alike = [name for name in entries if name.casefold() == theirs.casefold()]
    return entries.get(theirs) or (entries[alike[0]] if len(alike) == 1 else [])


def _of_number(
    label: str, theirs: str, own: Sequence[_Entry], entries: Mapping[str, list[_Entry]], variables: Mapping[str, Any]
) -> dict[str, Place]:
    """The place of one number: a variable, an array's only entry, or an entry that the user named, such as b[1]."""
    if len(own) == 1 or (own and not own[0].keys):
        return {label: own[0].place}
    if own and own[0].place.at:
        shape = variables[own[0].place.variable].shape
        raise DataError(f"The draws of {theirs} must have the shape (chain, draw), not {shape}.")
    if parts := _ENTRY.fullmatch(theirs):
        places = {",".join(entry.keys): entry.place for entry in _named(parts[1], entries)}
        if key := _label(_text(parts[2] or parts[3] or parts[4]), places):
            return {label: places[key]}
    return {}


def _of_array(parameter: Parameter, theirs: str, entries: Sequence[_Entry], mapped: set[str]) -> dict[str, Place]:
    """The places of an array's entries, but for those `mapped` one by one."""
    if entries and entries[0].place.at and not entries[-1].place.at:
        raise DataError(f"The draws hold both {theirs} and {entries[-1].place.variable}. Leave one of them out.")
    axes = [list(labels) for labels in parameter.coords.values()]
    if len(axes) == 1:
        axes = [[key for key in axes[0] if parameter.label([key]) not in mapped]]
    else:
        entries = [_by_axis(entry, len(axes)) for entry in entries]
    if not entries or not axes[0]:
        return {}
    if not entries[0].keys and len(axes) == len(axes[0]) == 1:
        return {parameter.label(axes[0]): entries[0].place}
    if any(len(entry.keys) != len(axes) for entry in entries):
        shape = ", ".join(map(str, parameter.shape))
        raise DataError(f"The draws of {theirs} must have the shape (chain, draw, {shape}).")
    advice, readings = _how_to_map(parameter.label([labels[0] for labels in axes])), []
    for axis, (labels, size) in enumerate(zip(axes, parameter.shape, strict=True)):
        keys = [entry.keys[axis] for entry in entries]
        # A vector's keys stay as they are, so that one which occurs twice is refused.
        keys = keys if len(axes) == 1 else list(dict.fromkeys(keys))
        reading = _read_axis(keys, entries[0].are_labels[axis], labels, size)
        if isinstance(reading, str):
            raise DataError(f"The entries of {theirs} in the draws ({listed(keys)}) {reading}. {advice}")
        readings.append(reading)
    return {parameter.label(list(map(dict.__getitem__, readings, entry.keys))): entry.place for entry in entries}


def _by_axis(entry: _Entry, count: int) -> _Entry:
    if entry.place.at or not entry.keys:
        return entry
    keys = entry.keys[0].split("," if "," in entry.keys[0] else ".")
    return _Entry(tuple(map(_text, keys)), entry.place, entry.are_labels * count)


def _read_axis(keys: Sequence[str], are_labels: bool | None, labels: Sequence[str], size: int) -> dict[str, str] | str:
    """Each key's label, or why there is none. Keys are labels or a whole set of positions, and never a guess."""
    by_label = {key: label for key in keys if (label := _label(key, labels)) is not None}
    matched = len(set(by_label.values())) == len(keys)
    numbers = [int(key) for key in keys if key.isdecimal()]
    if len(numbers) < len(keys):
        return by_label if matched else f"are not {listed(labels)}"
    could_be_labels = matched and are_labels is not False
    if could_be_labels and (are_labels or max(numbers) > size):
        return by_label
    # Only an entry that was mapped by itself may leave a gap in the count.
    if len(set(numbers)) == len(numbers) == len(labels) and max(numbers) - min(*numbers, 1) < size:
        by_position = dict(zip(sorted(keys, key=int), labels, strict=True))
        return "could be labels or positions" if could_be_labels and by_position != by_label else by_position
    if matched and all(list(labels[at - 1 : at]) == [str(at)] for at in numbers):
        return by_label
    return f"are not a whole set of positions for the {len(labels)} in the case: {listed(labels)}"


def _how_to_map(name: str) -> str:
    return f"Map a name with --map {shlex.quote(f'{name}=THEIRS')}, or names={{...}} in Python."
