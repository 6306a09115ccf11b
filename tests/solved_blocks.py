"""Random PyMC models with discrete parameters or a Gaussian block, with true posteriors, and models to refuse.

The conventions are those of `solved_models`.
"""

from functools import partial
from itertools import product

import mpmath
import numpy as np
import pymc as pm
from scipy import special, stats
from solved_models import (
    Grid,
    Solved,
    around,
    log_uniform,
    mixture,
    normal_mean,
    residual_sd,
    split_counts,
    student,
    units,
)


class Table:
    """A distribution on rising integers, with weights in any scale."""

    def __init__(self, values, weights):
        self.values, self.weights = np.asarray(values), np.asarray(weights) / np.sum(weights)

    def mean(self):
        return float(self.weights @ self.values)

    def std(self):
        return float(np.sqrt(self.weights @ (self.values - self.mean()) ** 2))

    def ppf(self, p):
        return self.values[np.searchsorted(np.cumsum(self.weights)[:-1], p)]

    def pmf(self, k):
        return (np.asarray(k)[..., None] == self.values) @ self.weights


def change_point(rng):
    n, level = rng.integers(20, 120), log_uniform(rng, 0.5, 5)
    year = rng.integers(1800, 1900) + np.arange(n)
    y = rng.poisson(level * np.where(np.arange(n) < n * rng.uniform(0.2, 0.8), rng.uniform(1.5, 3), 1))
    with pm.Model() as model:
        change = pm.DiscreteUniform("change", year[0], year[-1])
        early = pm.Exponential("early", 1 / level)
        late = pm.Exponential("late", 1 / level)
        pm.Poisson("y", pm.math.switch(year <= change, early, late), observed=y)
    evidences, rates = split_counts(y, np.arange(1, n + 1), 1, 1 / level)
    weights = special.softmax(evidences)
    marginals = {name: mixture(weights, stats.gamma, **parameters) for name, parameters in rates.items()}
    return Solved(model, marginals | {"change": Table(year, weights)}, special.logsumexp(evidences) - np.log(n))


def binomial_size(rng):
    """The number of trials has no upper bound, and the data set its lower one."""
    expected, (a, b) = log_uniform(rng, 10, 300), rng.uniform(1, 5, 2)
    y = rng.binomial(rng.poisson(expected), rng.uniform(0.2, 0.7), rng.integers(2, 10))
    with pm.Model() as model:
        size = pm.Poisson("size", expected)
        p = pm.Beta("p", a, b)
        pm.Binomial("y", size, p, observed=y)
    sizes = np.arange(y.max(), int(3 * expected) + 100)
    shapes = {"a": a + y.sum(), "b": b + len(y) * sizes - y.sum()}
    log_masses = stats.poisson.logpmf(sizes, expected) + np.log(special.comb(sizes[:, None], y)).sum(1)
    log_masses += special.betaln(*shapes.values()) - special.betaln(a, b)
    weights = special.softmax(log_masses)
    marginals = {"size": Table(sizes, weights), "p": mixture(weights, stats.beta, **shapes)}
    return Solved(model, marginals, special.logsumexp(log_masses))


def inclusion_indicators(rng):
    """A coefficient that is switched off keeps its prior."""
    size, n, chance = int(rng.integers(2, 4)), rng.integers(10, 30), rng.uniform(0.3, 0.7)
    sigma, scale = log_uniform(rng, 1e-2, 1e2, 2)
    x = rng.normal(size=(n, size)) * 3 * sigma / scale / np.sqrt(n)
    y = rng.normal(x[:, 0] * 0.7 * scale, sigma)
    with pm.Model() as model:
        included = pm.Bernoulli("included", chance, shape=size)
        beta = pm.Normal("beta", 0, scale, shape=size)
        pm.Normal("y", x @ (included * beta), sigma, observed=y)
    states = np.array(list(product([0, 1], repeat=size)))
    designs = x * states[:, None]
    covariances = np.linalg.inv(designs.mT @ designs / sigma**2 + np.eye(size) / scale**2)
    means = np.matvec(covariances, y @ designs / sigma**2)
    log_masses = stats.bernoulli.logpmf(states, chance).sum(1)
    log_masses += [stats.multivariate_normal.logpdf(y, cov=scale**2 * d @ d.T + sigma**2 * np.eye(n)) for d in designs]
    weights, marginals = special.softmax(log_masses), {}
    for i in range(size):
        marginals[f"included[{i}]"] = Table([0, 1], np.bincount(states[:, i], weights))
        marginals[f"beta[{i}]"] = mixture(weights, stats.norm, loc=means[:, i], scale=np.sqrt(covariances[:, i, i]))
    return Solved(model, marginals, special.logsumexp(log_masses))


def categorical_index(rng):
    """The category picks one of several known offsets, and gives the mean a mode of its own."""
    (loc, scale), size = units(rng), rng.integers(3, 8)
    offsets, chances = rng.normal(0, 1.5 * scale, size), rng.dirichlet(np.full(size, 3))
    y = rng.normal(loc + rng.choice(offsets), scale, rng.integers(3, 20))
    with pm.Model() as model:
        k = pm.Categorical("k", chances)
        mu = pm.Normal("mu", loc, scale)
        pm.Normal("y", mu + pm.math.constant(offsets)[k], scale, observed=y)
    parts, evidences = zip(*(normal_mean(y - offset, scale, loc, scale) for offset in offsets), strict=True)
    log_masses = np.log(chances) + evidences
    weights = special.softmax(log_masses)
    mu = mixture(weights, stats.norm, loc=[part.mean() for part in parts], scale=parts[0].std())
    return Solved(model, {"k": Table(np.arange(size), weights), "mu": mu}, special.logsumexp(log_masses))


def only_discrete(rng):
    """One count's range depends on another."""
    most, chance, (low, high) = rng.integers(10, 40), rng.uniform(0.2, 0.8), rng.uniform([0.2, 0.5], [0.5, 0.9])
    y = rng.poisson(1 + most / 4, rng.integers(1, 4))
    with pm.Model() as model:
        eggs = pm.DiscreteUniform("eggs", 1, most)
        warm = pm.Bernoulli("warm", chance)
        hatched = pm.Binomial("hatched", eggs, pm.math.switch(warm, high, low))
        pm.Poisson("y", 1 + hatched, observed=y)
    eggs, warm, hatched = np.ix_(np.arange(1, most + 1), [0, 1], np.arange(most + 1))
    mass = stats.bernoulli.pmf(warm, chance) * stats.binom.pmf(hatched, eggs, np.where(warm, high, low)) / most
    mass *= stats.poisson.pmf(y, 1 + hatched[..., None]).prod(-1)
    marginals = {
        "eggs": Table(eggs.ravel(), mass.sum((1, 2))),
        "warm": Table(warm.ravel(), mass.sum((0, 2))),
        "hatched": Table(hatched.ravel(), mass.sum((0, 1))),
    }
    return Solved(model, marginals, np.log(mass.sum()))


class Latent:
    """The model y = mu + tau A z + sigma e, with z and e standard normal and mu normal with mean 0.

    The left singular vectors of A make the covariance of y diagonal but for the rank-one term of mu, so no matrix is
    factored again as sigma and tau vary.
    """

    def __init__(self, y, design, mu_sd=0.0):
        left, singular, self.right = np.linalg.svd(design)
        self.singular = np.r_[singular, np.zeros(len(y) - len(singular))]
        self.y, self.ones, self.mu_sd = y @ left, left.sum(0), mu_sd

    def _given(self, sigma, tau):
        precisions = 1 / (np.square(sigma)[..., None] + np.square(tau)[..., None] * self.singular**2)
        gain = 1 + self.mu_sd**2 * (precisions @ self.ones**2)
        variance = self.mu_sd**2 / gain
        return precisions, gain, variance * (precisions @ (self.ones * self.y)), variance

    def log_likelihood(self, sigma, tau):
        precisions, gain, mu, _ = self._given(sigma, tau)
        squares = precisions @ self.y**2 - mu * (precisions @ (self.ones * self.y))
        return (np.log(precisions).sum(-1) - np.log(gain) - squares - len(self.y) * np.log(2 * np.pi)) / 2

    def marginal(self, weights, sigma, tau, row, factor=1.0, with_mu=0):
        """The posterior of with_mu mu + factor (row · z), over weighted values of sigma and tau."""
        precisions, _, mu, mu_variance = self._given(sigma, tau)
        row = np.r_[self.right @ row, np.zeros(len(self.y) - len(row))]
        by_mu = with_mu - factor * tau * (precisions @ (row * self.singular * self.ones))
        mean = factor * tau * (precisions @ (row * self.singular * self.y)) + by_mu * mu
        variance = (factor * sigma) ** 2 * (precisions @ row**2) + by_mu**2 * mu_variance
        return mixture(weights, stats.norm, loc=mean, scale=np.sqrt(variance))

    def solve(self, sigma_prior, tau_prior):
        """A grid over the logs of sigma and tau, the values of tau on it, and `marginal` over this grid."""

        def log_density(u, v):
            sigma, tau = np.exp(u), np.exp(v)
            return self.log_likelihood(sigma, tau) + sigma_prior.logpdf(sigma) + tau_prior.logpdf(tau) + u + v

        edges = around(np.log(sigma_prior.median()), 0.3, 8, 8), around(np.log(tau_prior.median()), 0.5, 32, 14)
        grid = Grid(log_density, *edges)
        sigma, tau = map(np.exp, grid.nodes)
        return grid, tau, partial(self.marginal, grid.weights, sigma, tau)


def regression(rng, known_sigma):
    """Correlated predictors in very different units, under independent normal priors."""
    size, scale = rng.integers(5, 31), log_uniform(rng, 1e-3, 1e3)
    n, prior_sd = size + rng.integers(5, 60), log_uniform(rng, 1e-2, 1e2, size)
    prior_mean = rng.normal(0, 3 * prior_sd)
    x = (rng.normal(size=(n, size)) + rng.normal(size=(n, 1))) * scale / prior_sd
    y = rng.normal(x @ rng.normal(prior_mean, prior_sd), scale)
    with pm.Model() as model:
        beta = pm.Normal("beta", prior_mean, prior_sd)
        pm.Normal("y", x @ beta, scale if known_sigma else pm.HalfNormal("sigma", 2 * scale), observed=y)
    latent = Latent(y - x @ prior_mean, x * prior_sd)
    if known_sigma:
        weights, sigma, marginals, evidence = 1.0, scale, {}, float(latent.log_likelihood(scale, 1.0))
    else:
        grid = Grid(
            lambda u: latent.log_likelihood(np.exp(u), 1.0) + stats.halfnorm.logpdf(np.exp(u), scale=2 * scale) + u,
            around(np.log(scale), 0.2, 8, 4),
        )
        weights, sigma, evidence = grid.weights, np.exp(grid.nodes[0]), grid.log_total
        marginals = {"sigma": grid.marginal(0, np.exp)}
    for i in (0, size // 2, size - 1):
        offset = latent.marginal(weights, sigma, 1.0, np.eye(size)[i], prior_sd[i])
        marginals[f"beta[{i}]"] = offset.shifted(prior_mean[i])
    return Solved(model, marginals, evidence)


def flat_regression(x, y, df):
    """The marginals of beta and sigma under flat priors, from normal equations solved to 60 digits."""
    with mpmath.workdps(60):
        x, y = mpmath.matrix(x.tolist()), mpmath.matrix(y.tolist())
        inverse = (x.T * x) ** -1
        fit = inverse * (x.T * y)
        squares = float(mpmath.norm(y - x * fit) ** 2)
    marginals = {
        f"beta[{i}]": student(df, float(fit[i]), np.sqrt(squares / df * float(inverse[i, i]))) for i in range(x.cols)
    }
    return marginals | {"sigma": residual_sd(df, squares)}, squares


def raw_polynomial(rng):
    """Powers of a predictor that is far from 0, under flat priors."""
    size, n, (loc, scale) = int(rng.integers(4, 6)), rng.integers(20, 60), units(rng)
    t = rng.uniform(1, 2, n)
    x = np.vander(log_uniform(rng, 1, 100) * t, size, increasing=True)
    y = rng.normal(loc + 3 * scale * np.sin(4 * t), scale)
    with pm.Model() as model:
        beta = pm.Flat("beta", shape=size)
        pm.Normal("y", x @ beta, pm.HalfFlat("sigma"), observed=y)
    return Solved(model, flat_regression(x, y, n - size - 1)[0], None)


def wide_uniform_priors(rng):
    """The bounds are hundreds of sds away, and cut off less than 1e-40 of the flat priors' posterior."""
    n, scale = rng.integers(40, 100), log_uniform(rng, 1e-3, 1e3)
    x = np.c_[np.ones(n), rng.normal(1, 1, (n, 5))]
    y = rng.normal(x @ rng.normal(0, 3 * scale, 6), scale)
    bound = scale * log_uniform(rng, 300, 3000)
    with pm.Model() as model:
        beta = pm.Uniform("beta", -bound, bound, shape=6)
        pm.Normal("y", x @ beta, pm.Uniform("sigma", 0, bound), observed=y)
    df = n - 7
    marginals, squares = flat_regression(x, y, df)
    evidence = special.gammaln(df / 2) - df / 2 * np.log(squares / 2) - (n - 6) / 2 * np.log(2 * np.pi)
    return Solved(model, marginals, evidence - np.linalg.slogdet(x.T @ x)[1] / 2 - 7 * np.log(2 * bound))


def varying_intercepts(rng, centred, log_scale=False):
    """Small groups that differ little, so the density of tau does not vanish at 0 unless its prior does."""
    (loc, scale), size = units(rng), int(rng.integers(6, 16))
    group = np.repeat(np.arange(size), rng.integers(2, 6, size))
    y = rng.normal(rng.normal(loc, 0.3 * scale, size)[group], scale)
    with pm.Model() as model:
        mu = pm.Normal("mu", loc, 5 * scale)
        sigma = pm.HalfNormal("sigma", 2 * scale)
        tau = pm.math.exp(pm.Normal("log_tau", np.log(scale), 1)) if log_scale else pm.HalfCauchy("tau", scale)
        if centred:
            a = pm.Normal("a", mu, tau, shape=size)
        else:
            a = pm.Deterministic("a", mu + tau * pm.Normal("z", shape=size))
        pm.Normal("y", a[group], sigma, observed=y)
    rows = np.eye(size)
    tau_prior = stats.lognorm(1, scale=scale) if log_scale else stats.halfcauchy(scale=scale)
    grid, tau, linear = Latent(y - loc, rows[group], 5 * scale).solve(stats.halfnorm(scale=2 * scale), tau_prior)
    marginals = {"sigma": grid.marginal(0, np.exp), "mu": linear(np.zeros(size), with_mu=1).shifted(loc)}
    marginals |= {"log_tau": grid.marginal(1)} if log_scale else {"tau": grid.marginal(1, np.exp)}
    marginals |= {f"a[{i}]": linear(rows[i], tau, 1).shifted(loc) for i in (0, size - 1)}
    if not centred:
        marginals["z[0]"] = linear(rows[0])
    return Solved(model, marginals, grid.log_total)


def random_walk(rng):
    (loc, scale), n = units(rng), int(rng.integers(50, 201))
    step = scale * rng.uniform(0.2, 0.8)
    y = rng.normal(loc + np.cumsum(rng.normal(0, step, n)), scale)
    with pm.Model() as model:
        tau = pm.HalfNormal("tau", scale)
        sigma = pm.LogNormal("sigma", np.log(scale), 0.5)
        level = pm.GaussianRandomWalk("level", sigma=tau, init_dist=pm.Normal.dist(loc, 5 * scale), steps=n - 1)
        pm.Normal("y", level, sigma, observed=y)
    sums = np.tri(n, n - 1, -1)
    priors = stats.lognorm(0.5, scale=scale), stats.halfnorm(scale=scale)
    grid, tau, linear = Latent(y - loc, sums, 5 * scale).solve(*priors)
    marginals = {"sigma": grid.marginal(0, np.exp), "tau": grid.marginal(1, np.exp)}
    marginals |= {f"level[{i}]": linear(sums[i], tau, 1).shifted(loc) for i in (0, n // 2)}
    return Solved(model, marginals, grid.log_total)


def gaussian_process(rng):
    """The length scale is known. PyMC samples `f_rotated_`, and `f` is a deterministic."""
    n, scale, length = rng.integers(10, 21), log_uniform(rng, 1e-3, 1e3), rng.uniform(0.1, 0.3)
    x = np.sort(rng.uniform(size=n))
    root = np.linalg.cholesky(np.exp(-0.5 * ((x - x[:, None]) / length) ** 2) + 0.03**2 * np.eye(n))
    y = rng.normal(scale * root @ rng.normal(size=n), 0.4 * scale)
    with pm.Model() as model:
        eta = pm.HalfNormal("eta", 2 * scale)
        sigma = pm.LogNormal("sigma", np.log(0.4 * scale), 0.5)
        covariance = eta**2 * (pm.gp.cov.ExpQuad(1, length) + pm.gp.cov.WhiteNoise(0.03))
        f = pm.gp.Latent(cov_func=covariance).prior("f", x[:, None], jitter=0)
        pm.Normal("y", f, sigma, observed=y)
    grid, eta, linear = Latent(y, root).solve(stats.lognorm(0.5, scale=0.4 * scale), stats.halfnorm(scale=2 * scale))
    marginals = {"sigma": grid.marginal(0, np.exp), "eta": grid.marginal(1, np.exp)}
    marginals |= {"f_rotated_[1]": linear(np.eye(n)[1])} | {f"f[{i}]": linear(root[i], eta) for i in (0, n // 2)}
    return Solved(model, marginals, grid.log_total)


def crossed_effects(rng):
    """A full table with one value a cell. With a flat intercept, the two factors are independent given sigma."""
    (loc, scale), shape = units(rng), rng.integers(4, 9, 2).tolist()
    y = rng.normal(loc + scale * (rng.normal(size=(shape[0], 1)) + 0.5 * rng.normal(size=shape[1])), scale)
    with pm.Model() as model:
        mu = pm.Flat("mu")
        sigma = pm.HalfNormal("sigma", 2 * scale)
        row = pm.Normal("row", 0, pm.HalfNormal("tau_row", scale), shape=shape[0])
        column = pm.Normal("column", 0, pm.HalfNormal("tau_column", scale), shape=shape[1])
        pm.Normal("y", mu + row[:, None] + column, sigma, observed=y)
    means = y.mean(1) - y.mean(), y.mean(0) - y.mean()
    squares = np.sum((y - y.mean() - means[0][:, None] - means[1]) ** 2)
    edges = around(np.log(scale), 0.3, 5, 4), around(np.log(scale), 0.5, 32, 4)
    rule = Grid(np.zeros_like, around(np.log(scale), 0.5, 32, 4, panels=20))

    def log_factor(i, u, v):
        variance = np.exp(2 * v) + np.exp(2 * u) / shape[1 - i]
        return v - ((np.exp(v) / scale) ** 2 + (shape[i] - 1) * np.log(variance) + means[i] @ means[i] / variance) / 2

    def log_density(i, u, v):
        other = special.logsumexp(log_factor(1 - i, u, rule.nodes[0]), b=rule.weights, axis=1, keepdims=True)
        noise = (1 - (shape[0] - 1) * (shape[1] - 1)) * u - squares / 2 * np.exp(-2 * u) - (np.exp(u) / scale) ** 2 / 8
        return noise + other + log_factor(i, u, v)

    marginals = {}
    for i, name in enumerate(["row", "column"]):
        grid = Grid(partial(log_density, i), *edges)
        noise, spread = np.exp(2 * grid.nodes[0]) / shape[1 - i], np.exp(2 * grid.nodes[1])
        share = spread / (spread + noise)
        # The data say nothing of the effects' own mean, which keeps its prior.
        sd = np.sqrt(share * noise * (1 - 1 / shape[i]) + spread / shape[i])
        marginals[f"{name}[0]"] = mixture(grid.weights, stats.norm, loc=share * means[i][0], scale=sd)
        marginals |= {f"tau_{name}": grid.marginal(1, np.exp), "sigma": grid.marginal(0, np.exp)}
    return Solved(model, marginals, None)


def separated_logistic(rng):
    x = np.r_[-1, 1, rng.normal(size=rng.integers(8, 30))]
    with pm.Model() as model:
        pm.Bernoulli("y", logit_p=pm.Flat("a") + pm.Flat("b") * x, observed=x > 0)
    return model


def reciprocal_prior_on_tau(rng):
    """The likelihood stays positive as tau goes to 0, where the prior has infinite mass."""
    loc, scale = units(rng)
    errors = scale * rng.uniform(1, 2, 8)
    with pm.Model() as model:
        mu = pm.Normal("mu", loc, 5 * scale)
        tau = pm.HalfFlat("tau")
        pm.Potential("reciprocal", -pm.math.log(tau))
        pm.Normal("y", pm.Normal("theta", mu, tau, shape=8), errors, observed=rng.normal(loc, errors))
    return model


def unidentified_sum(rng):
    loc, scale = units(rng)
    with pm.Model() as model:
        pm.Normal("y", pm.Flat("a") + pm.Flat("b"), scale, observed=rng.normal(loc, scale, 20))
    return model


def wide_logistic(rng):
    x = rng.normal(size=(60, 8))
    y = rng.binomial(1, special.expit(x @ rng.normal(size=8)))
    with pm.Model() as model:
        pm.Bernoulli("y", logit_p=x @ pm.Normal("beta", 0, 2, shape=8), observed=y)
    return model


def robust_regression(rng):
    x = rng.normal(size=(40, 6))
    y = x @ rng.normal(size=6) + rng.standard_t(4, 40)
    with pm.Model() as model:
        pm.StudentT("y", nu=4, mu=x @ pm.Normal("beta", 0, 2, shape=6), sigma=pm.HalfNormal("sigma", 2), observed=y)
    return model


def many_indicators(rng):
    x = rng.normal(size=(15, 20))
    y = rng.normal(x @ rng.binomial(1, 0.5, 20), 3)
    with pm.Model() as model:
        pm.Normal("y", x @ pm.Bernoulli("included", 0.5, shape=20), 3, observed=y)
    return model


def noisy_density(rng):
    """A hash of the parameter, 1e-3 from its least to its greatest, is added to the log density."""
    loc, scale = units(rng)
    with pm.Model() as model:
        mu = pm.Normal("mu", loc, 3 * scale)
        pm.Normal("y", mu, scale, observed=rng.normal(loc, scale, 10))
        scrambled = 43758.5453 * pm.math.sin(1e7 * (mu - loc) / scale)
        pm.Potential("noise", 1e-3 * (scrambled - pm.math.floor(scrambled)))
    return model


DISCRETE = {
    "change_point": change_point,
    "binomial_size": binomial_size,
    "inclusion_indicators": inclusion_indicators,
    "categorical_index": categorical_index,
    "only_discrete": only_discrete,
}

BLOCKS = {
    "regression": partial(regression, known_sigma=False),
    "known_sigma": partial(regression, known_sigma=True),
    "raw_polynomial": raw_polynomial,
    "wide_uniform_priors": wide_uniform_priors,
    "centred_intercepts": partial(varying_intercepts, centred=True),
    "non_centred_intercepts": partial(varying_intercepts, centred=False),
    "log_scale_intercepts": partial(varying_intercepts, centred=True, log_scale=True),
    "random_walk": random_walk,
    "gaussian_process": gaussian_process,
    "crossed_effects": crossed_effects,
}

# Each function takes a generator, like the others, and gives only the model.
REFUSED = {
    "separated_logistic": (separated_logistic, "improper"),
    "reciprocal_prior_on_tau": (reciprocal_prior_on_tau, "improper"),
    "unidentified_sum": (unidentified_sum, "improper"),
    "wide_logistic": (wide_logistic, "reach"),
    "robust_regression": (robust_regression, "reach"),
    "many_indicators": (many_indicators, "reach"),
    "noisy_density": (noisy_density, "noise"),
}
