"""The priors of a scale and of some locations, which may depend on each other, as the general solver takes them."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from truepost.analytic.distributions.conditional import Conditional, Lookup
from truepost.cases.parameters import Domain, Parameter
from truepost.cases.priors.arithmetic import raised
from truepost.cases.priors.dependence import in_order
from truepost.cases.priors.prior import Prior
from truepost.cases.validation import Array, Point


class JointPrior:
    """p(scale, location) = Π p(each | those that it depends on).

    An entry of `location` with no prior of its own has the one for the whole.
    """

    def __init__(self, prior: Prior, location: Parameter, scale: Parameter) -> None:
        self._scale, self.known = scale, prior.known.get(scale.name)
        self._terms = {
            name: Conditional(prior[name], prior, "scale" if name in scale.forms else "mean")
            for name in in_order(prior.terms)
            if prior[name].name != "Known"
        }
        owners = np.array([label if label in prior.terms else location.name for label in location.entries])
        self._columns = {name: np.flatnonzero(owners == name) for name in self._terms if name in owners}
        self._terms = {name: own for name, own in self._terms.items() if name in self._columns or name in scale.forms}
        low, high = np.transpose([self._terms[name].support for name in owners]).reshape(2, *location.shape)
        domain = Domain.REAL if np.isinf([low, high]).all() else Domain.INTERVAL
        self.location = replace(location, domain=domain, bounds=(low, high))
        self.parameters = [self.location]
        self.proper = all(own.proper for own in self._terms.values())
        for name in self._terms.keys() & scale.forms.keys():
            self.parameters.append(replace(scale, bounds=raised(self._terms[name].support, 1 / scale.forms[name])))

    @property
    def groups(self) -> list[tuple[Conditional, Array]]:
        """Each prior of the location, and the entries that it holds for."""
        return [(self._terms[name], columns) for name, columns in self._columns.items()]

    def _entries(self, point: Point) -> Array:
        values = np.asarray(point[self.location.name])
        return values if self.location.shape else values[..., None]

    def lookup(self, point: Point) -> Lookup:
        """Gives values with a last axis of length 1, which broadcast against a group of entries."""

        def value(name: str) -> Array:
            if name in self._scale.forms:
                return np.asarray(point.get(self._scale.name, self.known))[..., None] ** self._scale.forms[name]
            return np.asarray(self._entries(point)[..., [list(self.location.entries).index(name)]])

        return value

    def log_density(self, point: Point) -> Array:
        lookup, total = self.lookup(point), np.zeros(())
        for name, own in self._terms.items():
            if name in self._columns:
                total = total + own.at(self._entries(point)[..., self._columns[name]], lookup).sum(axis=-1)
            else:
                declared, power = lookup(name), self._scale.forms[name]
                jacobian = np.log(abs(power)) + (power - 1) * np.log(lookup(self._scale.name)) if power != 1 else 0
                total = total + (own.at(declared, lookup) + jacobian)[..., 0]
        return total

    def starts(self, count: int, estimates: Mapping[str, tuple[Any, Any]]) -> Point:
        """The data's `estimates`, each a guess and its error, then in turn values from the prior and around those."""
        rng, scale = np.random.default_rng(0), self._scale.name
        entries = np.full((count, len(self.location.entries)), np.nan)
        point = {self.location.name: entries if self.location.shape else entries[:, 0]}
        point |= {} if self.known else {scale: np.full(count, np.nan)}

        def column(values: Array, term: Conditional, estimate: Any, power: float = 1) -> None:
            drawn = term.scattered(lambda name: self.lookup(point)(name)[..., 0], count, rng)
            with np.errstate(all="ignore"):
                values[:] = drawn ** (1 / power)
            values[::2] = estimate[0] + estimate[1] * np.append(0, rng.standard_normal(count)[2::2])

        for name, own in self._terms.items():
            if name not in self._columns:
                column(point[scale], own, estimates[scale], self._scale.forms[name])
            for at in self._columns.get(name, ()):
                column(entries[:, at], own, [np.ravel(each)[at] for each in estimates[self.location.name]])
        for own_values, parameter in zip(point.values(), self.parameters, strict=True):
            low, high = parameter.limits.reshape(2, *parameter.shape)
            own_values[~((low < own_values) & (own_values < high))] = np.nan
        return point
