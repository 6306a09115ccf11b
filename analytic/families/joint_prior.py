"""The priors of a scale and of some locations, which may depend on each other, as the general solver takes them."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property

import numpy as np

from truepost.analytic.distributions.conditional import Conditional, Lookup
from truepost.cases.parameters import Domain, Parameter, trailing
from truepost.cases.priors.arithmetic import raised
from truepost.cases.priors.dependence import in_order
from truepost.cases.priors.prior import Prior
from truepost.cases.validation import Array, Point


class JointPrior:
    """p(scale, location) = Π p(each | those that it depends on).

    An entry of `location` with no prior of its own has the one for the whole.
    """

    def __init__(self, prior: Prior, location: Parameter, scale: Parameter) -> None:
        self.scale, self.known = scale, prior.known.get(scale.name)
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

    @cached_property
    def entries(self) -> list[tuple[str, Conditional, float]]:
        """Each entry's label, its prior, and the power of it that has the prior. Each follows those it depends on."""
        labels = list(self.location.entries)
        return [
            (label, own, self.scale.forms.get(name, 1))
            for name, own in self._terms.items()
            for label in ([labels[at] for at in self._columns[name]] if name in self._columns else [self.scale.name])
        ]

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
            if name in self.scale.forms:
                return np.asarray(
                    np.asarray(point.get(self.scale.name, self.known))[..., None] ** self.scale.forms[name]
                )
            return np.asarray(self._entries(point)[..., [list(self.location.entries).index(name)]])

        return value

    def single_lookup(self, point: Point) -> Lookup:
        return lambda name: self.lookup(point)(name)[..., 0]

    @staticmethod
    def log_term(prior: Conditional, power: float, x: Array, lookup: Lookup) -> Array:
        """The log density of x, where a power of it has the prior."""
        if power == 1:
            return prior.at(x, lookup)
        return np.asarray(prior.at(x**power, lookup) + np.log(abs(power)) + (power - 1) * np.log(x))

    def log_density(self, point: Point) -> Array:
        lookup, total = self.lookup(point), np.zeros(())
        for name, own in self._terms.items():
            x = self._entries(point)[..., self._columns[name]] if name in self._columns else lookup(self.scale.name)
            total = total + self.log_term(own, self.scale.forms.get(name, 1), x, lookup).sum(axis=-1)
        return total

    def starts(self, count: int, estimates: Mapping[str, tuple[float, float]]) -> Point:
        """The data's `estimates`, each an entry's guess and its error, then in turn values from the prior and others
        around those."""
        rng, point = np.random.default_rng(0), {own.name: np.empty((count, *own.shape)) for own in self.parameters}
        places = {label: (own, index) for own in self.parameters for label, index in own.entries.items()}
        for label, term, power in self.entries:
            (own, index), (guess, error) = places[label], estimates[label]
            with np.errstate(all="ignore"):
                values = term.scattered(self.single_lookup(point), count, rng) ** (1 / power)
            values[::2] = guess + error * np.append(0, rng.standard_normal(count)[2::2])
            low, high = own.limits[:, index[0] if index else 0]
            point[own.name][trailing(*index)] = np.where((low < values) & (values < high), values, np.nan)
        return point
