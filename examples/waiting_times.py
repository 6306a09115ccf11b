"""A family from outside the package: exponential waiting times, with a gamma prior on their rate.

truepost validate --plugin waiting_times.py --family waiting --data waits.csv --column minutes
    --prior "rate ~ Gamma(2, 10)"
"""

import numpy as np
from scipy import special, stats

import truepost as tp


@tp.register_family
class WaitingTimes(tp.Data):
    family = "waiting"
    likelihood = "y ~ Exponential(rate)"

    def __init__(self, y):
        self.y = np.asarray(y, dtype=float)
        if self.y.ndim != 1 or not self.y.size or not (np.isfinite(self.y) & (self.y > 0)).all():
            raise tp.DataError("Waiting times must be a list of positive numbers.")

    def check_prior(self, prior):
        prior.require(rate=["Gamma"])

    def describe(self):
        return f"{len(self.y)} waiting times, with a mean of {self.y.mean():.4g}"

    def observations(self):
        return self.y

    def simulate(self, truth, rng):
        return WaitingTimes(rng.exponential(1 / truth["rate"], len(self.y)))

    def exact(self, prior):
        """The first witness: Gamma(α, β) becomes Gamma(α + n, β + Σy)."""
        alpha, beta = prior["rate"].alpha, prior["rate"].beta
        shape, rate = alpha + len(self.y), beta + self.y.sum()
        log_evidence = special.gammaln(shape) - special.gammaln(alpha) + alpha * np.log(beta) - shape * np.log(rate)
        return _gamma(shape, rate, log_evidence=log_evidence, prior=_gamma(alpha, beta))

    def model(self, prior):
        """The second witness, which shares nothing with the first. As a template, it compiles once."""
        import pymc as pm

        def write(given):
            rate = pm.Gamma("rate", alpha=given.alpha, beta=given.beta)
            pm.Exponential("y", rate, observed=given.rows)
            return pm.Exponential.dist(rate)

        return tp.ModelTemplate(write, {"alpha": prior["rate"].alpha, "beta": prior["rate"].beta, "rows": self.y})


def _gamma(shape, rate, **extras):
    predictive = stats.lomax(shape, scale=rate)
    return tp.OneParameter("rate", stats.gamma(shape, scale=1 / rate), predictive=predictive, **extras)
