"""The tap water model, reparameterised. Did that keep the posterior?

truepost validate tapwater --model own_model.py
"""

import pymc as pm


def model(case):
    n, mean, sd = case.data.n, case.data.mean, case.data.sd
    with pm.Model() as reparameterised:
        sigma2 = pm.InverseGamma("sigma2", alpha=24 / 2, beta=24 * 156.25 / 2)
        mu = pm.Deterministic("mu", 35 + pm.math.sqrt(sigma2 / 25) * pm.Normal("z"))
        pm.Normal("ybar", mu, pm.math.sqrt(sigma2 / n), observed=mean)
        pm.Gamma("s2", (n - 1) / 2, (n - 1) / (2 * sigma2), observed=sd**2)
    return reparameterised
