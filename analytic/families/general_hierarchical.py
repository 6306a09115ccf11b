"""The hierarchical normal model under any priors of μ and τ. The general solver finds those two, with θ integrated out.

Given them, θ_j ~ Normal(μ + b_j·(y_j − μ), variance τ²·(1 − b_j)), with b_j = τ²/(se_j² + τ²).
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from truepost.analytic.automatic.marginal import MAX_ERROR
from truepost.analytic.distributions.base import Marginal
from truepost.analytic.distributions.special import LOG_ROOT_TWO_PI
from truepost.analytic.families.chain_prior import ChainPrior
from truepost.analytic.families.group_effect import GroupEffect
from truepost.analytic.families.joint_prior import JointPrior
from truepost.analytic.families.normal.routes import normal_prior
from truepost.analytic.families.solved import FamilyDensity, SolvedPosterior
from truepost.analytic.posterior import Posterior
from truepost.cases.errors import AccuracyError, InputError
from truepost.cases.families.hierarchical import Estimates
from truepost.cases.parameters import MU, SIGMA, TAU, Parameter
from truepost.cases.priors.prior import Prior
from truepost.cases.validation import Array, Point


def solved_posterior(data: Estimates, declared: Prior) -> Posterior:
    prior, size, spread = JointPrior(declared, MU, TAU), len(data.y), float(max(data.y.std(), data.se.min()))
    estimates = {"mu": (float(data.y.mean()), spread / math.sqrt(size)), "tau": (spread / 2, spread / 4)}

    def log_density(at: Point) -> Array:
        likelihood = _normal(data.y, at["mu"][..., None], np.hypot(at["tau"][..., None], data.se))
        return np.asarray(prior.log_density(at) + likelihood)

    top = FamilyDensity(
        prior.parameters,
        log_density,
        lambda count: prior.starts(count, estimates),
        cost=30 + 4 * size,
        normalised=prior.proper,
        prior=lambda: ChainPrior(prior),
    )
    if declared["mu"].built_in == "Normal" and declared["mu"].parents:
        return SolvedPosterior(_with_a_block(data, declared, prior, top))
    return _Solved(data, declared, prior, SolvedPosterior(top))


def _with_a_block(data: Estimates, declared: Prior, prior: JointPrior, top: FamilyDensity) -> FamilyDensity:
    """Where μ is normal given τ, it is one Gaussian block with θ."""
    before = _Hierarchy(data, declared, ChainPrior(prior), np.full(len(data.y), np.inf))

    def log_density(at: Point) -> Array:
        of_theta = _normal(at["theta"], at["mu"][..., None], at["tau"][..., None])
        return np.asarray(prior.log_density(at) + of_theta + _normal(data.y, at["theta"], data.se))

    def gradient(at: Point, names: Sequence[str]) -> tuple[Array, list[Array]]:
        [(term, _)], pull = prior.groups, (at["mu"][..., None] - at["theta"]) / at["tau"][..., None] ** 2
        shift, stretch = term.placement(prior.single_lookup(at))
        of_mu = (shift - at["mu"]) / (stretch * term.fixed.sigma) ** 2 - pull.sum(axis=-1)
        slopes = {"mu": of_mu, "theta": pull + (data.y - at["theta"]) / data.se**2}
        return log_density(at), [slopes[name] for name in names]

    def starts(count: int) -> Point:
        return before.with_theta(top.starts(count), np.random.default_rng(1).standard_normal((count, len(data.y))))

    return replace(
        top,
        parameters=before.parameters,
        log_density=log_density,
        gradient=gradient,
        starts=starts,
        curved={"tau": np.array(True)},
        prior=lambda: before,
    )


class _Hierarchy(Posterior):
    """The distribution `top` of μ and τ, and each θ given those. With no data, each `se` is infinite."""

    scale = "tau"

    def __init__(self, data: Estimates, declared: Prior, top: Posterior, se: Array) -> None:
        self.data, self.declared, self.top, self._se = data, declared, top, se
        self.parameters = [*top.parameters, Parameter("theta", coords={"group": data.names})]

    def marginal(self, name: str, index: Any = None) -> Marginal:
        return self._effect(index) if name == "theta" else self.top[name]

    def _effect(self, group: int) -> Marginal:
        if self.predictive is None:
            raise InputError("The prior of theta rests on two that depend on each other. Draw it with prior.sample().")
        return self.predictive

    @cached_property
    def predictive(self) -> Marginal | None:
        """Under independent priors, θ is to μ and τ as a new observation is to a normal sample's μ and σ."""
        if self.declared.dependent:
            return None
        name, power = self.declared.of_scale(TAU)
        as_sigma = next(form for form in SIGMA.forms if SIGMA.forms[form] == power)
        return normal_prior(self.declared["mu"], Prior({as_sigma: self.declared[name]})).predictive

    def _log_density_of(self, label: str, value: float) -> float:
        if label.startswith("theta"):
            return super()._log_density_of(label, value)
        return self.top._log_density_of(label, value)

    def _given(self, at: Point) -> tuple[Array, Array]:
        """Each θ's mean and sd."""
        mu, tau = (np.asarray(at[name], float)[..., None] for name in ("mu", "tau"))
        ratio = (tau / self._se) ** 2
        return mu + ratio / (1 + ratio) * (self.data.y - mu), tau / np.sqrt(1 + ratio)

    def logpdf(self, point: Point) -> Array:
        with np.errstate(all="ignore"):
            top = self.top.logpdf(point)
            return np.where(np.isfinite(top), top + _normal(point["theta"], *self._given(point)), -np.inf)

    def _with_scores(self, top: Array, point: Point) -> Array:
        means, sds = self._given(point)
        return np.concatenate([top, (point["theta"] - means) / sds], -1)

    def to_scores(self, point: Point) -> Array:
        return self._with_scores(self.top.to_scores(point), point)

    def normal_scores(self, point: Point, rng: np.random.Generator) -> Array:
        return self._with_scores(self.top.normal_scores(point, rng), point)

    def with_theta(self, at: Point, scores: Array) -> Point:
        means, sds = self._given(at)
        return {**at, "theta": means + sds * scores}

    def from_scores(self, scores: Array) -> Point:
        return self.with_theta(self.top.from_scores(scores[..., :2]), scores[..., 2:])

    def sample(self, size: int | tuple[int, ...] = 1000, seed: Any = None) -> Point:
        at = self.top.sample(size, rng := np.random.default_rng(seed))
        return self.with_theta(at, rng.standard_normal((*at["mu"].shape, len(self._se))))


class _Solved(_Hierarchy):
    top: SolvedPosterior

    def __init__(self, data: Estimates, declared: Prior, prior: JointPrior, top: SolvedPosterior) -> None:
        super().__init__(data, declared, top, data.se)
        self._joint, self.method = prior, f"{top.method}, and again for each theta"
        self.log_evidence, self.numerical_error, self.walled = top.log_evidence, top.numerical_error, top.walled
        # What can't be solved is refused now, and not half way through a report.
        self.error_bound = max(top.error_bound, *(getattr(self[own], "error_bound", 0.0) for own in self.entries))

    def _effect(self, group: int | None) -> Marginal:
        with np.errstate(all="ignore"):
            return GroupEffect(self.data, self._joint, self.top, group).marginal()

    @cached_property
    def predictive(self) -> Marginal:
        """The rule stops at a finite τ, which a heavy tail's share of the variance would show."""
        found, variance = self._effect(None), self["mu"].var() + self["tau"].var() + self["tau"].mean() ** 2
        if not abs(found.var() / variance - 1) < 2 * MAX_ERROR:
            raise AccuracyError("The effect in a new group has tails too heavy to be followed.")
        return found

    @cached_property
    def prior(self) -> Posterior | None:
        top = self.top.prior
        return top and _Hierarchy(self.data, self.declared, top, np.full(len(self._se), np.inf))

    def reconsidered(self, columns: Mapping[str, Array]) -> Posterior:
        better = self.top.reconsidered(columns)
        assert isinstance(better, SolvedPosterior)
        return self if better is self.top else _Solved(self.data, self.declared, self._joint, better)


def _normal(x: Array, mean: Array, sd: Array) -> Array:
    return np.asarray(-(((x - mean) / sd) ** 2 / 2 + np.log(sd) + LOG_ROOT_TWO_PI).sum(axis=-1))
