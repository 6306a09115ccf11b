"""The hierarchical normal model under any prior of μ, by the general solver. Given μ and τ, each θ is Gaussian."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from truepost.analytic.distributions.special import LOG_ROOT_TWO_PI
from truepost.analytic.families.joint_prior import JointPrior
from truepost.analytic.families.solved import FamilyDensity, SolvedPosterior, normal_predictive
from truepost.analytic.posterior import Posterior
from truepost.cases.families.hierarchical import Estimates
from truepost.cases.parameters import MU, TAU, Parameter
from truepost.cases.priors.prior import Prior
from truepost.cases.validation import Array, Point


def solved_posterior(data: Estimates, declared: Prior) -> Posterior:
    prior, size, spread = JointPrior(declared, MU, TAU), len(data.y), float(max(data.y.std(), data.se.min()))
    estimates = {"mu": (data.y.mean(), spread / math.sqrt(size)), "tau": (spread / 2, spread / 4)}
    top = FamilyDensity(
        prior.parameters,
        lambda at: (
            prior.log_density(at) + _normal(data.y, at["mu"][..., None], np.hypot(at["tau"][..., None], data.se))
        ),
        lambda count: prior.starts(count, estimates),
        cost=30 + 4 * size,
        normalised=prior.proper,
    )

    def log_prior(at: Point) -> Array:
        return np.asarray(prior.log_density(at) + _normal(at["theta"], at["mu"][..., None], at["tau"][..., None]))

    def log_density(at: Point) -> Array:
        return np.asarray(log_prior(at) + _normal(data.y, at["theta"], data.se))

    def pull(at: Point) -> Array:
        return np.asarray((at["mu"][..., None] - at["theta"]) / at["tau"][..., None] ** 2)

    def gradient(at: Point, names: Sequence[str]) -> tuple[Array, list[Array]]:
        return log_density(at), [pull(at) + (data.y - at["theta"]) / data.se**2]

    def starts(count: int) -> Point:
        at, noise = top.starts(count), np.random.default_rng(1).standard_normal((count, size))
        return {**at, "theta": at["mu"][:, None] + at["tau"][:, None] * noise}

    before = replace(
        top,
        parameters=[*prior.parameters, Parameter("theta", coords={"group": data.names})],
        log_density=log_prior,
        starts=starts,
        gradient=lambda at, names: (log_prior(at), [pull(at)]),
        curved={"mu": np.array(True), "tau": np.array(True)},
    )
    after = replace(
        before,
        log_density=log_density,
        gradient=gradient,
        prior=lambda: SolvedPosterior(before),
        predictive=lambda _: normal_predictive(top, lambda at: at["mu"], lambda at: at["tau"]),
    )
    return SolvedPosterior(after)


def _normal(x: Array, mean: Array, sd: Array) -> Array:
    return np.asarray(-(((x - mean) / sd) ** 2 / 2 + np.log(sd) + LOG_ROOT_TWO_PI).sum(axis=-1))
