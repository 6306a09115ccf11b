"""A built-in family's posterior from the general solver, with what the family knows besides."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

import numpy as np

from truepost.analytic.automatic.marginal import LineMarginal
from truepost.analytic.automatic.posterior import AutomaticPosterior
from truepost.analytic.distributions.base import Marginal, Power
from truepost.analytic.distributions.priors import Density
from truepost.analytic.posterior import Posterior
from truepost.cases.joint import JointDensity
from truepost.cases.parameters import Parameter
from truepost.cases.validation import Array, Point


@dataclass(frozen=True, kw_only=True)
class FamilyDensity(JointDensity):
    """The extras are functions, since each may cost another solve."""

    prior: Callable[[], Posterior | None] | None = None
    predictive: Callable[[Posterior], Marginal | None] | None = None
    log_mass_at: Callable[[str, float], float | None] | None = None
    """The log of the density's integral with one entry fixed, or None to read it from that entry's marginal."""
    log_likelihood_at: Callable[[float], float] | None = None
    """With one parameter, the evidence of a point null. It may then lie where the prior has no density."""


class SolvedPosterior(AutomaticPosterior):
    def __init__(self, joint: FamilyDensity, extra: Array | None = None) -> None:
        super().__init__(joint, extra)
        self._family = joint

    def marginal(self, name: str, index: Any = None) -> Marginal:
        for own in self.parameters:
            if name in own.powers:
                return _raised(self[own.name], own.powers[name])
        return super().marginal(name, index)

    @cached_property
    def prior(self) -> Posterior | None:
        return self._family.prior() if self._family.prior and self._family.normalised else None

    @cached_property
    def predictive(self) -> Marginal | None:
        return self._family.predictive(self) if self._family.predictive else None

    @property
    def log_mass(self) -> float:
        """The log of the density's integral, under an improper prior too."""
        return self._log_total

    def _log_bayes_factor(self, label: str, value: float) -> float:
        if self._family.log_likelihood_at and self.log_evidence is not None:
            return self.log_evidence - self._family.log_likelihood_at(value)
        return super()._log_bayes_factor(label, value)

    def _log_density_of(self, label: str, value: float) -> float:
        mass = self._family.log_mass_at(label, value) if self._family.log_mass_at else None
        return super()._log_density_of(label, value) if mass is None else mass - self.log_mass


def _raised(base: Marginal, power: float) -> Marginal:
    assert isinstance(base, LineMarginal)
    moments = cache(lambda: base.moments(lambda x: x**power))
    return Power(base, power, lambda: moments().exact(0), lambda: moments().exact(1))


def starts_for(prior: Density, guess: float, error: float, count: int, rng: np.random.Generator) -> Array:
    """Values to search from: the data's `guess`, then in turn others around it and others from all over the prior."""
    (low, high), values = prior.support, prior.scattered(count, rng)
    values[::2] = guess + error * np.append(0, rng.standard_normal(count)[2::2])
    return np.where((low < values) & (values < high), values, np.nan)


def normal_predictive(
    joint: FamilyDensity, mean: Callable[[Point], Array], sd: Callable[[Point], Array]
) -> Marginal | None:
    """A second solve, with the new value as one more parameter, which is Gaussian given the rest."""

    def score(point: Point) -> Array:
        return np.asarray((point["new"] - mean(point)) / sd(point))

    def log_density(point: Point) -> Array:
        return np.asarray(joint.log_density(point) - score(point) ** 2 / 2 - np.log(sd(point)))

    def starts(count: int) -> Point:
        point = joint.starts(count)
        return {**point, "new": mean(point) + sd(point) * np.random.default_rng(1).standard_normal(count)}

    extended = replace(
        joint,
        parameters=[*joint.parameters, Parameter("new")],
        log_density=log_density,
        starts=starts,
        gradient=lambda point, names: (log_density(point), [-score(point) / sd(point)]),
        curved={own.name: np.ones(own.shape, bool) for own in joint.parameters},
    )
    return SolvedPosterior(extended)["new"]
