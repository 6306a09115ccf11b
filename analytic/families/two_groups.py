"""Two independent posteriors of a normal sample, and the difference of their means.

In general that is a convolution. For normal-gamma posteriors it is the Behrens–Fisher distribution:
each mean is m + a·Z·√(v/X) with X ~ χ²_v. Given the share B = X₁/(X₁ + X₂) ~ Beta(v₁/2, v₂/2), the
difference is a Student t on v₁ + v₂ degrees of freedom, with squared scale
(v₁a₁²/B + v₂a₂²/(1 − B)) / (v₁ + v₂). The adaptive grid integrates over the log odds of B.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, cast

import numpy as np

from truepost.analytic.core import CLOSED_FORM_ERROR
from truepost.analytic.distributions.base import Marginal
from truepost.analytic.distributions.beta import log_density_of_log_odds, odds_axis, odds_of_beta
from truepost.analytic.distributions.difference import Difference
from truepost.analytic.distributions.mixture import Mixture
from truepost.analytic.distributions.special import log_student_t
from truepost.analytic.families.normal.routes import normal_posterior
from truepost.analytic.families.normal_gamma import NormalGammaPosterior
from truepost.analytic.posterior import Posterior
from truepost.analytic.quadrature.tabulated import Tabulated
from truepost.cases.families.two_groups import TwoGroups
from truepost.cases.priors.prior import Prior
from truepost.cases.validation import Array, Point


class TwoGroupsPosterior(Posterior):
    """Any two posteriors of a normal sample under one prior."""

    _route = "a convolution"

    def __init__(self, groups: Sequence[Posterior], labels: Sequence[str]) -> None:
        self.groups, self.group_labels = groups, labels
        self.parameters = [replace(own, coords={"group": labels}) for own in groups[0].parameters]
        self.derived = {"difference": lambda point: point["mu"][..., 0] - point["mu"][..., 1]}
        first, second = (group.log_evidence for group in groups)
        self.log_evidence = None if first is None or second is None else first + second
        self.observations = sum(group.observations for group in groups)
        self.method = f"{groups[0].method}, with {self._route} for the difference"

    @cached_property
    def numerical_error(self) -> float:  # type: ignore[override]
        difference = self["difference"]
        assert isinstance(difference, Difference)
        return sum(group.numerical_error for group in self.groups) + difference.error

    def _addressed(self, label: str) -> tuple[str, Any]:
        """Each group's scale has its powers too, as in "phi[a]"."""
        name, _, rest = label.partition("[")
        if name in self.parameters[-1].powers and f"sigma[{rest}" in self.entries:
            return name, self.entries[f"sigma[{rest}"][1][0]
        return super()._addressed(label)

    def marginal(self, name: str, index: int | None = None) -> Marginal:
        return self._difference(False) if index is None else self.groups[index][name]

    @cached_property
    def predictive(self) -> Marginal | None:
        return None if self.groups[0].predictive is None else self._difference(True)

    def _difference(self, new_observations: bool) -> Marginal:
        first, second = (group.predictive if new_observations else group["mu"] for group in self.groups)
        assert first is not None
        assert second is not None
        return Difference(first, second)

    def _split(self, point: Point) -> list[tuple[Posterior, Point]]:
        return [(group, {name: point[name][..., at] for name in self.names}) for at, group in enumerate(self.groups)]

    def logpdf(self, point: Point) -> Array:
        return np.asarray(sum(group.logpdf(own) for group, own in self._split(point)))

    def to_scores(self, point: Point) -> Array:
        scores = np.stack([group.to_scores(own) for group, own in self._split(point)], -1)
        return scores.reshape(*scores.shape[:-2], 2 * len(self.names))

    def from_scores(self, scores: Array) -> Point:
        points = [group.from_scores(scores[..., at::2]) for at, group in enumerate(self.groups)]
        return {name: np.stack([point[name] for point in points], -1) for name in self.names}

    @cached_property
    def prior(self) -> Posterior | None:
        shared = self.groups[0].prior
        return None if shared is None else type(self)([shared, shared], self.group_labels)

    @property
    def hyperparameters(self) -> Mapping[str, float]:
        return {
            f"{name}[{label}]": value
            for label, group in zip(self.group_labels, self.groups, strict=True)
            for name, value in group.hyperparameters.items()
        }


class SolvedGroupsPosterior(TwoGroupsPosterior):
    """The solver's maps to and from scores are tables. Its own draws and normal scores make up for their error."""

    @property
    def walled(self) -> bool:  # type: ignore[override]
        return any(group.walled for group in self.groups)

    def normal_scores(self, point: Point, rng: np.random.Generator) -> Array:
        scores = np.stack([group.normal_scores(own, rng) for group, own in self._split(point)], -1)
        return scores.reshape(*scores.shape[:-2], 2 * len(self.names))

    def sample(self, size: int | tuple[int, ...] = 1000, seed: Any = None) -> Point:
        rng = np.random.default_rng(seed)
        points = [group.sample(size, rng) for group in self.groups]
        return {name: np.stack([point[name] for point in points], -1) for name in self.names}

    def reconsidered(self, columns: Mapping[str, Array]) -> Posterior:
        better = [
            cast(
                Posterior,
                group.reconsidered(
                    {name: columns[key] for name in self.names if (key := f"{name}[{label}]") in columns}
                ),
            )
            for group, label in zip(self.groups, self.group_labels, strict=True)
        ]
        return self if better == list(self.groups) else type(self)(better, self.group_labels)


class BehrensFisherPosterior(TwoGroupsPosterior):
    groups: Sequence[NormalGammaPosterior]
    _route = "adaptive quadrature"

    @cached_property
    def _odds_and_error(self) -> tuple[Tabulated, float]:
        """Put off, since a vague prior's difference may be out of reach when the rest of it is not."""
        return odds_of_beta(self.groups[0].now.v / 2, self.groups[1].now.v / 2)

    @cached_property
    def numerical_error(self) -> float:  # type: ignore[override]
        return CLOSED_FORM_ERROR + self._odds_and_error[1]

    def _difference(self, new_observations: bool) -> Marginal:
        first, second = (group.now for group in self.groups)
        one, two = (now.squares * (1 / now.n + new_observations) for now in (first, second))
        table = self._odds_and_error[0]
        t, weights = table.rule()
        odds, v = table.axis.offset(t), first.v + second.v
        scales = np.sqrt((one * (1 + 1 / odds) + two * (1 + odds)) / v)
        centre, fewest = first.m - second.m, min(first.v, second.v)
        mean = centre if fewest > 1 else math.nan
        variance = one / (first.v - 2) + two / (second.v - 2) if fewest > 2 else math.inf
        return Mixture(weights, centre, np.zeros(1), scales, lambda: (mean, variance), v)

    def _log_density_of(self, label: str, value: float) -> float:
        """Far from its centre the difference draws on shares of little mass, so it gets a grid of its own."""
        if label != "difference":
            return super()._log_density_of(label, value)
        first, second = (group.now for group in self.groups)
        one, two, v = first.squares / first.n, second.squares / second.n, first.v + second.v
        gap, shapes = np.longdouble(value) - first.m + second.m, (first.v / 2, second.v / 2)
        with np.errstate(all="ignore"):
            squares = float(gap**2) + one + two
        # Beyond these odds one group's scale spans the gap, and the t density falls as that scale grows.
        axis = odds_axis(*shapes, (shapes[0] + 0.5, shapes[1] + 0.5), [one / squares, squares / two])

        def log_density(t: Array) -> Array:
            odds = axis.offset(t)
            scale = np.sqrt((one * (1 + 1 / odds) + two * (1 + odds)) / v)
            total = log_density_of_log_odds(*shapes, t) + log_student_t(gap / scale, v) - np.log(scale)
            return np.asarray(total, dtype=t.dtype)

        return axis.log_total(log_density)


def two_groups_posterior(data: TwoGroups, prior: Prior) -> Posterior:
    groups = [normal_posterior(group, prior) for group in data.groups]
    route: type[TwoGroupsPosterior] = TwoGroupsPosterior
    if isinstance(groups[0], NormalGammaPosterior):
        route = BehrensFisherPosterior
    elif type(groups[0]).normal_scores is not Posterior.normal_scores:
        route = SolvedGroupsPosterior
    return route(groups, data.names)
