"""A prior that is a chain of conditional distributions, with the interface of a posterior.

Its density and scores need no solve. With no data such a prior is often a funnel, which is slow to solve as a whole.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from truepost.analytic.distributions.base import Marginal
from truepost.analytic.distributions.conditional import Lookup
from truepost.analytic.families.joint_prior import JointPrior
from truepost.analytic.families.solved import FamilyDensity, SolvedPosterior
from truepost.analytic.posterior import Posterior
from truepost.cases.errors import InputError
from truepost.cases.parameters import Domain, Parameter, trailing
from truepost.cases.priors.arithmetic import LINE
from truepost.cases.validation import Array, Point


class ChainPrior(Posterior):
    def __init__(self, prior: JointPrior) -> None:
        self._prior, self.parameters = prior, prior.parameters
        self._terms = {label: (term, power) for label, term, power in prior.entries}
        self._alone = cache(self._solved)

    def logpdf(self, point: Point) -> Array:
        with np.errstate(all="ignore"):
            return np.nan_to_num(self._prior.log_density(point), nan=-np.inf, neginf=-np.inf)

    def to_scores(self, point: Point) -> Array:
        lookup = self._prior.single_lookup(point)
        scores = {
            label: np.sign(power) * term.to_score(lookup(label) ** power, lookup)
            for label, term, power in self._prior.entries
        }
        return np.stack(np.broadcast_arrays(*map(scores.__getitem__, self.labels)), -1)

    def from_scores(self, scores: Array) -> Point:
        point = {own.name: np.full(scores.shape[:-1] + own.shape, np.nan) for own in self.parameters}
        for label, term, power in self._prior.entries:
            (own, index), z = self.entries[label], scores[..., self.labels.index(label)]
            declared = term.from_score(np.sign(power) * z, self._prior.single_lookup(point))
            point[own.name][trailing(*index)] = declared ** (1 / power)
        return point

    def marginal(self, name: str, index: Any = None) -> Marginal:
        own = next(own for own in self.parameters if name in own.forms)
        label = list(own.entries)[index or 0]
        if self._parents(label):
            raise InputError(f"The prior of {label} depends on another parameter. Draw it with prior.sample().")
        # Entries that share a prior share a marginal.
        first = next(each for each, (term, _) in self._terms.items() if term is self._terms[label][0])
        return self._alone(first)[name if own.powers else "x"]

    def _log_density_of(self, label: str, value: float) -> float:
        """With one parent, an integral over that."""
        if label not in self._terms or not (parents := self._parents(label)):
            return super()._log_density_of(label, value)
        if len(parents) > 1 or self._parents(parents[0]):
            raise InputError(f"A Bayes factor needs the prior of {label} to rest on one other parameter at most.")

        def log_given(parent: Array) -> Array:
            lookup = self._lookup(parent)
            return self._prior.log_term(*self._terms[label], np.full(parent.shape, value), lookup)

        return self._solved(parents[0], log_given).log_mass

    def _parents(self, label: str) -> list[str]:
        scale = self._prior.scale
        names = (scale.name if name in scale.forms else name for name in self._terms[label][0].declared.parents)
        return [name for name in dict.fromkeys(names) if name in self._terms]

    def _lookup(self, parent: Array) -> Lookup:
        """For a prior that depends on one parameter, and perhaps on a known σ."""
        forms, known = self._prior.scale.forms, self._prior.known
        return lambda name: (known or parent) ** forms[name] if name in forms else parent

    def _solved(self, label: str, log_factor: Callable[[Array], Array] = np.zeros_like) -> SolvedPosterior:
        """An entry's prior, which depends on no other, times a factor."""
        support = self._terms[label][0].support
        own = Parameter("x", domain=Domain.REAL if support == LINE else Domain.INTERVAL, bounds=support)
        own = self.parameters[-1] if label == self._prior.scale.name else own

        def log_density(point: Point) -> Array:
            x = point[own.name]
            return np.asarray(self._prior.log_term(*self._terms[label], x, self._lookup(x)) + log_factor(x))

        def starts(count: int) -> Point:
            return {own.name: self.by_label(self.sample(count, 0))[label]}

        return SolvedPosterior(FamilyDensity([own], log_density, starts, cost=30))
