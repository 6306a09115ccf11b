"""Priors whose arguments depend on other parameters: their order, their ranges, and where they are valid."""

import math
from collections.abc import Collection, Iterator, Mapping
from functools import partial
from graphlib import CycleError, TopologicalSorter

from truepost.cases.errors import PriorError, unknown
from truepost.cases.parameters import SIGMA, TAU
from truepost.cases.priors.arithmetic import LINE, Range, Value, linear, names_in, never_negative, raised, range_of
from truepost.cases.priors.declaration import Distribution
from truepost.cases.priors.distributions import HalfFlat, Truncated, TruncatedNormal

type Terms = Mapping[str, Distribution]


def owner(terms: Terms, name: str) -> tuple[str, float]:
    """The parameter whose prior holds for `name`, and the power of it that `name` is."""
    if name in terms:
        return name, 1
    for scale in (own for own in (SIGMA, TAU) if name in own.forms):
        for form in scale.forms.keys() & terms.keys():
            return form, scale.forms[name] / scale.forms[form]
    return name.partition("[")[0], 1


def in_order(terms: Terms) -> list[str]:
    """Each parameter comes after those that its prior depends on."""
    parents = {name: [owner(terms, parent)[0] for parent in own.parents] for name, own in terms.items()}
    try:
        return list(TopologicalSorter(parents).static_order())
    except CycleError as cycle:
        chain = ", whose prior depends on ".join(cycle.args[1][-2::-1])
        raise PriorError(f"The priors go round in a circle: that of {cycle.args[1][-1]} depends on {chain}.") from None


def range_in(terms: Terms, name: str) -> Range:
    """Bounds on a parameter's values."""
    term, power = owner(terms, name)
    ends = terms[term].support(partial(range_in, terms)) or LINE
    return ends if power == 1 else raised((max(ends[0], 0.0), ends[1]), power)


def _conditions(own: Distribution) -> Iterator[tuple[Value, bool, str]]:
    for formula in own.arguments.values():
        yield from ((value, False, rule) for value, rule in never_negative(formula))
    yield from own.conditions()


def require_valid(terms: Terms, names: Collection[str]) -> None:
    """Check that the priors depend only on `names`, and have valid arguments at all values of those."""
    for own in terms.values():
        for parent in (parent for parent in own.parents if parent not in names):
            raise PriorError(
                f"{own} depends on {parent}, which this model lacks. {unknown('parameter', parent, names)}"
            )
    for name in (name for name in in_order(terms) if terms[name].dependent):
        for value, strict, rule in _conditions(terms[name]):
            low, high = range_of(value, partial(range_in, terms))
            # Short of being 0 throughout, a formula is 0 on a set that has no mass.
            if low < 0 or (strict and high <= 0):
                spans = {parent: range_in(terms, parent) for parent in names_in(value)}
                where = " and ".join(f"{parent} from {a:g} to {b:g}" for parent, (a, b) in spans.items())
                raise PriorError(
                    f"{name} ~ {terms[name]} may be invalid{where and ' for some ' + where}: {rule}. Bound the prior "
                    "that it depends on, as TruncatedNormal does, or use a formula that is always valid, such as exp()."
                )


def cut_to_valid(terms: Terms) -> dict[str, Distribution]:
    """Where an argument is valid only on one side of some value of a mean, that mean's prior is cut off there.

    PyMC gives the other side no density, so the posterior is the same. The cut keeps the prior normalised.
    """
    found = dict(terms)
    for value, _, _ in (each for own in terms.values() if own.dependent for each in _conditions(own)):
        weights = linear(value)
        offset = weights.pop(None, 0.0)
        if len(weights) != 1:
            continue
        [(part, slope)] = weights.items()
        name = part.operation if part and not part.operands else ""
        if slope and name in found and name.partition("[")[0] in ("mu", "beta") and name != "beta":
            found[name] = _cut(found[name], -offset / slope + 0.0, "lower" if slope > 0 else "upper")
    return found


def _cut(own: Distribution, bound: float, side: str) -> Distribution:
    """Unchanged where there is no need, or no way."""
    if own.parents or own.kind.exact or "mean" not in own.kind.roles:
        return own
    low, high = own.support() or LINE
    if not low < bound < high:
        return own
    match own.name:
        case "Flat" | "HalfFlat":
            return HalfFlat() if (bound, side, high) == (0, "lower", math.inf) else own
        case "Normal":
            return TruncatedNormal(**own.arguments, **{side: bound})
        case "Uniform" | "TruncatedNormal" | "Truncated":
            return own.given(**{side: bound})
    return Truncated(own, **{side: bound})
