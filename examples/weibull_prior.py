"""A prior that PyMC has no name for: 1/x is Weibull. It is written twice, once for each witness."""

import pymc as pm
from scipy import stats

import truepost as tp

InverseWeibull = tp.register_distribution(
    "InverseWeibull",
    exact=lambda alpha, scale: stats.invweibull(alpha, scale=scale),
    pymc=lambda name, alpha, scale: pm.Deterministic(name, scale / pm.Weibull(f"{name}_inverse", alpha, 1)),
    positive=["alpha", "scale"],
)
