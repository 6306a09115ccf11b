"""A prior that truepost lacks. Use it with --plugin, `plugins` in a study file, or an import."""

import pymc as pm
from scipy import stats

import truepost as tp

Weibull = tp.register_distribution(
    "Weibull",
    exact=lambda alpha, beta: stats.weibull_min(alpha, scale=beta),
    pymc=lambda name, alpha, beta: pm.Weibull(name, alpha=alpha, beta=beta),
    positive=["alpha", "beta"],
)
