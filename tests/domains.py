"""Families from outside the package, whose parameters are no plain real numbers.

Each also makes right draws without its transform, by NumPy's or SciPy's own generator.
"""

import numpy as np
import pymc as pm
from scipy import special, stats
from scipy.optimize import elementwise

import truepost as tp


class Outside(tp.Data):
    """The prior is part of each family, so the declared one is only a name."""

    def check_prior(self, prior):
        prior.require_joint("Reference")

    def describe(self):
        return self.family


class Population(Outside):
    """Of N ~ Poisson(9), 5 are seen, each with probability 0.6. The unseen are then Poisson(3.6)."""

    family, likelihood = "population", "seen ~ Binomial(N, 0.6)"

    def exact(self, prior):
        return tp.OneParameter("N", stats.poisson(3.6, loc=5))

    def model(self, prior, rate=9):
        with pm.Model() as model:
            pm.Binomial("seen", pm.Poisson("N", rate), 0.6, observed=5)
        return model

    def draws(self, rng, shape, error=0.0):
        return {"N": 5 + rng.poisson(3.6 * (1 + error), shape)}


class Switch(Outside):
    """z ~ Bernoulli(0.3), mu ~ Normal(2z, 1), and y ~ Normal(mu, 1) is 1.5."""

    family, likelihood = "switch", "y ~ Normal(mu, 1)"
    share = special.expit(special.logit(0.3) + (1.5**2 - 0.5**2) / 4)

    def exact(self, prior):
        return SwitchPosterior(self.share)

    def model(self, prior, rate=9):
        with pm.Model() as model:
            pm.Normal("y", pm.Normal("mu", 2 * pm.Bernoulli("z", rate / 30), 1), 1, observed=1.5)
        return model

    def draws(self, rng, shape, error=0.0):
        z = (rng.random(shape) < self.share * (1 + error)).astype(int)
        return {"z": z, "mu": rng.normal(0.75 + z, 0.5**0.5)}


class SwitchPosterior(tp.Posterior):
    parameters = (tp.Parameter("z", domain="integer"), tp.Parameter("mu"))

    def __init__(self, share):
        self.z = stats.bernoulli(share)
        self.mu = normal_mixture([1 - share, share], [0.75, 1.75], [0.5**0.5] * 2)

    def marginal(self, name, index=None):
        return getattr(self, name)

    def logpdf(self, point):
        return self.z.logpmf(point["z"]) + stats.norm.logpdf(point["mu"], 0.75 + point["z"], 0.5**0.5)

    def to_scores(self, point):
        return np.stack([special.ndtri(self.z.cdf(point["z"])), (point["mu"] - 0.75 - point["z"]) / 0.5**0.5], -1)

    def from_scores(self, scores):
        z = self.z.ppf(special.ndtr(scores[..., 0]))
        return {"z": z, "mu": 0.75 + z + scores[..., 1] * 0.5**0.5}


class Votes(Outside):
    family, likelihood = "votes", "votes ~ Multinomial(p)"
    counts = np.array([12, 5, 0, 3])

    def exact(self, prior):
        return Dirichlet(1.5 + self.counts)

    def model(self, prior, rate=9):
        with pm.Model() as model:
            pm.Multinomial("votes", 20, pm.Dirichlet("p", np.full(4, rate / 6)), observed=self.counts)
        return model

    def draws(self, rng, shape, error=0.0):
        return {"p": rng.dirichlet((1.5 + self.counts) * (1 + 2 * error), shape)}


class Dirichlet(tp.Posterior):
    """By stick-breaking: each share of what is left has a beta distribution."""

    parameters = (tp.Parameter("p", domain="simplex", coords={"party": ["red", "green", "blue", "grey"]}),)

    def __init__(self, alpha):
        self.alpha = alpha
        self.breaks = stats.beta(alpha[:-1], alpha.sum() - alpha.cumsum()[:-1])

    def marginal(self, name, index=None):
        return stats.beta(self.alpha[index], self.alpha.sum() - self.alpha[index])

    def logpdf(self, point):
        constant = special.gammaln(self.alpha.sum()) - special.gammaln(self.alpha).sum()
        return constant + special.xlogy(self.alpha - 1, point["p"]).sum(axis=-1)

    def to_scores(self, point):
        left = point["p"][..., ::-1].cumsum(axis=-1)[..., ::-1]
        with np.errstate(invalid="ignore"):
            return special.ndtri(self.breaks.cdf((point["p"] / left)[..., :-1]))

    def from_scores(self, scores):
        breaks, ones = self.breaks.ppf(special.ndtr(scores)), np.ones((*scores.shape[:-1], 1))
        return {"p": np.concatenate([breaks, ones], -1) * np.concatenate([ones, (1 - breaks).cumprod(axis=-1)], -1)}


class Pairs(Outside):
    """A precision matrix W ~ Wishart(4, I), which makes it Wishart(4 + n, (I + Σyyᵀ)⁻¹)."""

    family, likelihood = "pairs", "y ~ MvNormal(0, W⁻¹)"
    y = np.array([[0.3, 0.9], [-1.2, -0.4], [2.0, 1.1], [0.1, -0.6], [-0.8, -1.5], [0.9, 0.2]])
    scale = np.linalg.inv(np.eye(2) + y.T @ y)

    def exact(self, prior):
        return Wishart(10, self.scale)

    def model(self, prior, rate=9):
        with pm.Model() as model:
            pm.MvNormal("y", np.zeros(2), tau=pm.Wishart("W", nu=rate - 5, V=np.eye(2)), observed=self.y)
        return model

    def draws(self, rng, shape, error=0.0):
        df = 10 * (1 + 2 * error)
        return {"W": stats.wishart(df, self.scale * 10 / df).rvs(shape, random_state=rng)}


class Wishart(tp.Posterior):
    """By Bartlett's decomposition: W = LAAᵀLᵀ, with χ and normal entries in the triangle A."""

    parameters = (tp.Parameter("W", (2, 2), "covariance"),)

    def __init__(self, df, scale):
        self.df, self.v, self.root = df, scale, np.linalg.cholesky(scale)

    def marginal(self, name, index=None):
        if index[0] == index[1]:
            return stats.chi2(self.df, scale=self.v[index])
        nodes, weights = special.roots_hermitenorm(60)
        tails = special.ndtr(-np.abs(nodes))
        first = np.where(nodes < 0, stats.chi2.ppf(tails, self.df), stats.chi2.isf(tails, self.df))
        sds = self.root[0, 0] * self.root[1, 1] * first**0.5
        return normal_mixture(weights / weights.sum(), self.v[1, 0] * first, sds)

    def logpdf(self, point):
        w, df = point["W"], self.df
        constant = df * np.log(2) + df / 2 * np.linalg.slogdet(self.v)[1] + special.multigammaln(df / 2, 2)
        trace = np.einsum("ij,...ji", np.linalg.inv(self.v), w)
        inside = (w[..., 0, 0] > 0) & (np.linalg.det(w) > 0)
        return np.where(inside, (df - 3) / 2 * np.linalg.slogdet(w)[1] - trace / 2 - constant, -np.inf)

    def to_scores(self, point):
        inverse = np.linalg.inv(self.root)
        w = inverse @ point["W"] @ inverse.T
        first, between = w[..., 0, 0], w[..., 1, 0] / np.sqrt(w[..., 0, 0])
        diagonal = special.ndtri(
            [stats.chi2.cdf(first, self.df), stats.chi2.cdf(w[..., 1, 1] - between**2, self.df - 1)]
        )
        return np.stack([diagonal[0], between, diagonal[1]], axis=-1)

    def from_scores(self, scores):
        a = np.zeros((*scores.shape[:-1], 2, 2))
        a[..., 0, 0] = stats.chi.ppf(special.ndtr(scores[..., 0]), self.df)
        a[..., 1, 0] = scores[..., 1]
        a[..., 1, 1] = stats.chi.ppf(special.ndtr(scores[..., 2]), self.df - 1)
        return {"W": self.root @ a @ a.swapaxes(-1, -2) @ self.root.T}


def normal_mixture(weights, means, sds):
    weights, means, sds = np.array([weights, means, sds])

    def root(function, p):
        return elementwise.find_root(lambda x, p: function(x) - p, (-500.0, 500.0), args=(p,)).x

    class Mixture(stats.rv_continuous):
        def _pdf(self, x):
            return stats.norm.pdf(np.asarray(x)[..., None], means, sds) @ weights

        def _cdf(self, x):
            return special.ndtr((np.asarray(x)[..., None] - means) / sds) @ weights

        def _sf(self, x):
            return special.ndtr((means - np.asarray(x)[..., None]) / sds) @ weights

        def _ppf(self, p):
            return root(self._cdf, p)

        def _isf(self, p):
            return root(self._sf, p)

        def _stats(self):
            return weights @ means, weights @ (means**2 + sds**2) - (weights @ means) ** 2, None, None

    return Mixture()()


CASES = {family.family: tp.Case(family(), "Reference") for family in (Population, Switch, Votes, Pairs)}
