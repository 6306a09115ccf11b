"""The second founding model: a normal prior on the mean, and a uniform one on σ.

    μ ~ Normal(178, 20)        σ ~ Uniform(0, 50)        y ~ Normal(μ, σ)

Those numbers are McElreath's for adult heights, in *Statistical Rethinking*, chapter 4.
"""

from types import SimpleNamespace
from typing import Any

import pymc as pm
from pymc.math import sqrt


def write(given: SimpleNamespace) -> Any:
    sigma = pm.Uniform("sigma", given.sigma_lower, given.sigma_upper, initval=given.start)

    # μ ~ Normal(mu_mu, mu_sigma), sampled as (μ − centre)/unit, so that the sampler sees numbers near 1 in any units.
    centre, unit = given.centre, given.unit
    z = pm.Normal("mu_standardized", (given.mu_mu - centre) / unit, given.mu_sigma / unit, initval=0)
    mu = pm.Deterministic("mu", centre + unit * z)

    if hasattr(given, "rows"):
        pm.Normal("y", mu, sigma, observed=given.rows)
    else:
        # The rows enter only through their mean and variance, which are independent.
        pm.Normal("ybar", mu, sigma / sqrt(given.n), observed=given.ybar)
        pm.Gamma("s2", alpha=(given.n - 1) / 2, beta=(given.n - 1) / (2 * sigma**2), observed=given.s2)
    return pm.Normal.dist(mu, sigma)
