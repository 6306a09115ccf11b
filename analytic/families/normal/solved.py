"""A normal sample under priors that depend on each other or that the grid can't follow, by the general solver."""

import math

import numpy as np

from truepost.analytic.families.chain_prior import ChainPrior
from truepost.analytic.families.joint_prior import JointPrior
from truepost.analytic.families.normal.likelihood import SufficientStatistics
from truepost.analytic.families.solved import FamilyDensity, SolvedPosterior, normal_predictive
from truepost.analytic.posterior import Posterior
from truepost.cases.parameters import MU, SIGMA
from truepost.cases.priors.prior import Prior
from truepost.cases.validation import Array, Point


def solved_posterior(data: SufficientStatistics, declared: Prior) -> Posterior:
    prior, anchor = JointPrior(declared, MU, SIGMA), data.sd or abs(data.mean) or 1.0
    estimates = {"mu": (data.mean, anchor / math.sqrt(data.n)), "sigma": (anchor, anchor / math.sqrt(2 * data.n))}

    def sigma_of(point: Point) -> Array:
        return np.asarray(point.get("sigma", prior.known))

    def log_likelihood(point: Point) -> Array:
        sigma = sigma_of(point)
        at_mean = data.log_likelihood_at(anchor) + data.log_likelihood(np.log(sigma / anchor), anchor)
        return np.asarray(at_mean - data.n / 2 * ((point["mu"] - data.mean) / sigma) ** 2)

    joint: FamilyDensity = FamilyDensity(
        prior.parameters,
        lambda point: prior.log_density(point) + log_likelihood(point),
        lambda count: prior.starts(count, estimates),
        cost=30,
        normalised=prior.proper,
        prior=lambda: ChainPrior(prior),
        predictive=lambda _: normal_predictive(joint, lambda point: point["mu"], sigma_of),
    )
    return SolvedPosterior(joint)
