"""The first founding model: a normal sample under its conjugate prior.

    φ ~ Gamma(v0/2, rate v0·s2_0/2)        μ | φ ~ Normal(m0, variance 1/(n0·φ))        y ~ Normal(μ, variance 1/φ)

After Clyde and others, *An Introduction to Bayesian Thinking*, chapter 4.
"""

from types import SimpleNamespace
from typing import Any

import pymc as pm
from pymc.math import sqrt


def write(given: SimpleNamespace) -> Any:
    phi = pm.Gamma("phi", alpha=given.v0 / 2, beta=given.v0 * given.s2_0 / 2, initval=given.start)
    sigma = pm.Deterministic("sigma", 1 / sqrt(phi))

    # μ ~ Normal(m0, σ/√n0), sampled as (μ − centre)/unit, so that the sampler sees numbers near 1 in any units.
    centre, unit = given.centre, given.unit
    z = pm.Normal("mu_standardized", (given.m0 - centre) / unit, sigma / sqrt(given.n0) / unit, initval=0)
    mu = pm.Deterministic("mu", centre + unit * z)

    if hasattr(given, "rows"):
        pm.Normal("y", mu, sigma, observed=given.rows)
    else:
        # The rows enter only through their mean and variance, which are independent.
        pm.Normal("ybar", mu, sigma / sqrt(given.n), observed=given.ybar)
        pm.Gamma("s2", alpha=(given.n - 1) / 2, beta=(given.n - 1) * phi / 2, observed=given.s2)
    return pm.Normal.dist(mu, sigma)
