"""Random PyMC models of up to four continuous parameters, each with a true posterior found without truepost.

A truth is a closed form, or an integral in one or two dimensions whose break points are known by hand. It is good
to 1e-9 posterior sd, for quantiles from 1e-4 to 1 − 1e-4. A mean that does not exist is nan, and such an sd is inf.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor
from numpy.polynomial import legendre
from scipy import optimize, special, stats

ORDER = 24


class Solved(NamedTuple):
    """A model, the true marginals of some entries by label, and the log evidence where it is known."""

    model: pm.Model
    marginals: dict
    log_evidence: float | None


@dataclass(frozen=True)
class Marginal:
    """A distribution given by its mean, its sd and a function from one probability to its quantile."""

    centre: float
    spread: float
    quantile: Callable

    def mean(self):
        return float(self.centre)

    def std(self):
        return float(self.spread)

    def ppf(self, p):
        return np.vectorize(self.quantile, otypes=[float])(p)[()]

    def shifted(self, by):
        return Marginal(self.centre + by, self.spread, lambda p: self.quantile(p) + by)


def mixture(weights, family, **parameters):
    """The mixture of a SciPy family over arrays of parameters, with weights in any scale."""
    weights, *values = (np.ravel(a) for a in np.broadcast_arrays(weights, *parameters.values()))
    weights = weights / weights.sum()
    kept = weights > 1e-40
    parts = family(**{name: value[kept] for name, value in zip(parameters, values, strict=True)})
    weights, (means, variances) = weights[kept], parts.stats()
    mean = weights @ means
    sd = np.sqrt(weights @ (variances + (means - mean) ** 2))

    def quantile(p):
        def excess(x):
            return weights @ parts.cdf(x) - p if p < 0.5 else 1 - p - weights @ parts.sf(x)

        # Chebyshev's inequality brackets the root.
        return optimize.brentq(excess, mean - sd / np.sqrt(p), mean + sd / np.sqrt(1 - p), xtol=1e-14 * sd)

    return Marginal(mean, sd, quantile)


class Grid:
    """A product of Gauss-Legendre rules, whose panels are halved until each marginal is a polynomial on each.

    The first edges of each axis must span all the mass and include every kink.
    """

    def __init__(self, log_density, *edges):
        x, w = legendre.leggauss(ORDER)
        to_series = legendre.legvander(x, ORDER - 1) * (np.arange(ORDER) + 0.5)
        self.edges = [np.unique(e) for e in edges]
        axes = range(len(edges))
        for _ in range(20):
            halves = [np.diff(e)[:, None] / 2 for e in self.edges]
            self.nodes = np.ix_(
                *((e[:-1, None] + h * (1 + x)).ravel() for e, h in zip(self.edges, halves, strict=True))
            )
            log_mass = log_density(*self.nodes) + sum(np.ix_(*(np.log(h * w).ravel() for h in halves)))
            self.log_total = float(special.logsumexp(log_mass))
            self.weights = np.exp(log_mass - self.log_total)
            self.masses = [self.weights.sum(tuple(j for j in axes if j != i)) for i in axes]
            self.series = [mass.reshape(-1, ORDER) @ to_series for mass in self.masses]
            rough = [np.abs(series[:, -2:]).max(1) > 1e-11 for series in self.series]
            if not any(r.any() for r in rough):
                return
            self.edges = [np.union1d(e, (e[:-1] + e[1:])[r] / 2) for e, r in zip(self.edges, rough, strict=True)]
        raise ArithmeticError("The panels do not resolve the density.")

    def marginal(self, axis=0, rising=lambda u: u):
        """The distribution of a rising function of one coordinate."""
        edges, mass, series = self.edges[axis], self.masses[axis], self.series[axis]
        values = rising(self.nodes[axis].ravel())
        mean = mass @ values
        below = np.r_[0, np.cumsum(2 * series[:, 0])]

        def quantile(p):
            i = np.searchsorted(below, p) - 1
            cdf = legendre.Legendre(series[i]).integ(lbnd=-1)
            rest = np.clip(p - below[i], cdf(-1), cdf(1))
            t = optimize.brentq(lambda t: cdf(t) - rest, -1, 1, xtol=1e-15)
            return rising(edges[i] + (edges[i + 1] - edges[i]) * (1 + t) / 2)

        return Marginal(mean, np.sqrt(mass @ (values - mean) ** 2), quantile)


def around(centre, width, below, above, panels=8):
    """Edges from centre − below to centre + above, about a width apart at the centre and wider further out."""
    return centre + width * np.sinh(np.linspace(-np.arcsinh(below / width), np.arcsinh(above / width), panels + 1))


def log_uniform(rng, low, high, size=None):
    return np.exp(rng.uniform(np.log(low), np.log(high), size))


def units(rng):
    """A location and a scale: the scale spans six decades, and the location is up to some 300 scales from 0."""
    scale = log_uniform(rng, 1e-3, 1e3)
    return scale * rng.choice([-1, 1]) * log_uniform(rng, 0.1, 300), scale


def student(df, loc, scale):
    sd = scale * np.sqrt(df / (df - 2)) if df > 2 else np.inf
    return Marginal(loc if df > 1 else np.nan, sd, stats.t(df, loc, scale).ppf)


def residual_sd(df, squares):
    """The distribution of sigma when squares / sigma² is chi-squared."""
    mean = np.sqrt(squares / 2) / special.poch((df - 1) / 2, 0.5) if df > 1 else np.nan
    sd = np.sqrt(squares / (df - 2) - mean**2) if df > 2 else np.inf
    return Marginal(mean, sd, lambda p: np.sqrt(squares / stats.chi2.isf(p, df)))


def log_gamma_integral(shape, rate, count, exposure):
    """The log of the mean of x^count exp(−exposure x) under a gamma distribution."""
    gammas = special.gammaln(shape + count) - special.gammaln(shape)
    return gammas + shape * np.log(rate) - (shape + count) * np.log(rate + exposure)


def normal_mean(y, sigma, prior_mean, prior_sd):
    """The posterior of a normal mean under a normal prior, and the log evidence."""
    precision = prior_sd**-2 + len(y) / sigma**2
    mean = prior_mean + np.sum(y - prior_mean) / sigma**2 / precision
    posterior = stats.norm(mean, precision**-0.5)
    joint = stats.norm.logpdf(mean, prior_mean, prior_sd) + stats.norm.logpdf(y, mean, sigma).sum()
    return posterior, joint - posterior.logpdf(mean)


def beta_binomial(rng):
    """No successes under a prior shape below 1, so the density is infinite at 0."""
    a, b, n = rng.uniform(0.2, 0.9), rng.uniform(0.5, 3), int(log_uniform(rng, 3, 3000))
    with pm.Model() as model:
        p = pm.Beta("p", a, b)
        pm.Binomial("y", n, p, observed=0)
    return Solved(model, {"p": stats.beta(a, b + n)}, special.betaln(a, b + n) - special.betaln(a, b))


def gamma_poisson(rng):
    """Rare events, most often none, under a prior shape below 1."""
    shape, scale = rng.uniform(0.1, 0.9), log_uniform(rng, 1e-3, 1e3)
    exposure = scale * rng.uniform(0.5, 2, rng.integers(2, 8))
    y = rng.poisson(0.05 * exposure / scale)
    with pm.Model() as model:
        rate = pm.Gamma("rate", shape, scale)
        pm.Poisson("y", rate * exposure, observed=y)
    evidence = log_gamma_integral(shape, scale, y.sum(), exposure.sum())
    evidence += np.sum(y * np.log(exposure) - special.gammaln(y + 1))
    return Solved(model, {"rate": stats.gamma(shape + y.sum(), scale=1 / (scale + exposure.sum()))}, evidence)


def reference_normal(rng):
    """Three to six values under the prior 1/sigma. With three, neither parameter has an sd."""
    n = rng.integers(3, 7)
    y = rng.normal(*units(rng), n)
    with pm.Model() as model:
        mu = pm.Flat("mu")
        sigma = pm.HalfFlat("sigma")
        pm.Potential("reference", -pm.math.log(sigma))
        pm.Normal("y", mu, sigma, observed=y)
    marginals = {"mu": student(n - 1, y.mean(), stats.sem(y)), "sigma": residual_sd(n - 1, n * y.var())}
    return Solved(model, marginals, None)


def cauchy_prior(rng):
    loc, scale = units(rng)
    with pm.Model() as model:
        pm.Cauchy("x", loc, scale)
    return Solved(model, {"x": student(1, loc, scale)}, 0.0)


def laplace_likelihood(rng):
    """The location has a kink at every observation."""
    loc, scale = units(rng)
    n, shape = rng.integers(5, 40), rng.uniform(2, 4)
    y = rng.laplace(loc, scale, n)
    with pm.Model() as model:
        mu = pm.Normal("mu", loc, 10 * scale)
        b = pm.InverseGamma("b", shape, 2 * scale)
        pm.Laplace("y", mu, b, observed=y)

    def distance(mu):
        return np.abs(y - mu[:, None]).sum(1)

    def log_density(mu):
        return stats.norm.logpdf(mu, loc, 10 * scale) + log_gamma_integral(shape, 2 * scale, n, distance(mu))

    grid = Grid(log_density, np.r_[y, around(loc, scale, 100 * scale, 100 * scale)])
    b = mixture(grid.weights, stats.invgamma, a=shape + n, scale=2 * scale + distance(grid.nodes[0]))
    return Solved(model, {"mu": grid.marginal(), "b": b}, grid.log_total - n * np.log(2))


def lasso(rng):
    """Two correlated coefficients, each with a kink at 0 inside its bulk."""
    n, sigma, scale = rng.integers(8, 30), log_uniform(rng, 1e-2, 1e2), log_uniform(rng, 1e-2, 1e2)
    x = rng.normal(size=(n, 2)) @ [[1, rng.uniform(-1, 1)], [0, 1]] * sigma / scale / np.sqrt(n)
    y = rng.normal(x @ [2 * scale, 0], sigma)
    with pm.Model() as model:
        beta = pm.Laplace("beta", 0, scale, shape=2)
        pm.Normal("y", x @ beta, sigma, observed=y)

    def log_density(a, b):
        residuals = y - a[..., None] * x[:, 0] - b[..., None] * x[:, 1]
        return -0.5 * ((residuals / sigma) ** 2).sum(-1) - (abs(a) + abs(b)) / scale

    grid = Grid(log_density, *2 * [scale * np.array([-40, -12, -6, -3, 0, 3, 6, 12, 40])])
    evidence = grid.log_total - 2 * np.log(2 * scale) - n / 2 * np.log(2 * np.pi * sigma**2)
    return Solved(model, {f"beta[{i}]": grid.marginal(i) for i in range(2)}, evidence)


def uniform_pareto(rng):
    """The mode is on a bound that the data set."""
    n, alpha, least = rng.integers(2, 40), rng.uniform(1, 3), log_uniform(rng, 1e-3, 1e3)
    y = rng.uniform(0, least * rng.uniform(2, 10), n)
    with pm.Model() as model:
        theta = pm.Pareto("theta", alpha, least)
        pm.Uniform("y", 0, theta, observed=y)
    edge = max(least, y.max())
    evidence = np.log(alpha / (alpha + n)) + alpha * np.log(least) - (alpha + n) * np.log(edge)
    return Solved(model, {"theta": stats.pareto(alpha + n, scale=edge)}, evidence)


def wedge(rng):
    """The support is w > half the range + |c − midrange|, and the mode is at its tip."""
    loc, scale = units(rng)
    n, shape = rng.integers(4, 25), rng.uniform(2, 4)
    y = rng.uniform(loc - scale, loc + scale, n)
    with pm.Model() as model:
        c = pm.Normal("c", loc, 5 * scale)
        w = pm.InverseGamma("w", shape, 2 * scale)
        pm.Uniform("y", c - w, c + w, observed=y)
    middle, half = (y.max() + y.min()) / 2, np.ptp(y) / 2
    prior, unbounded = stats.norm(loc, 5 * scale), stats.invgamma(shape + n, scale=2 * scale)
    centres = Grid(
        lambda c: prior.logpdf(c) + unbounded.logsf(half + abs(c - middle)),
        np.r_[middle, around(middle, half / n, 50 * scale, 50 * scale, 15)],
    )

    def log_width(u):
        slack = half * np.expm1(u)
        return u + unbounded.logpdf(half + slack) + np.log(prior.cdf(middle + slack) - prior.cdf(middle - slack))

    widths = Grid(log_width, around(0, 1 / n, 0, 15))
    evidence = centres.log_total + log_gamma_integral(shape, 2 * scale, n, 0) - n * np.log(2)
    return Solved(model, {"c": centres.marginal(), "w": widths.marginal(0, lambda u: half * np.exp(u))}, evidence)


def bounded_by_parameter(rng):
    """Under a Gamma(2) prior on its upper bound, x is exponential a priori."""
    scale = log_uniform(rng, 1e-3, 1e3)
    sigma, y = scale * rng.uniform(0.2, 1), scale * rng.uniform(0.2, 3)
    with pm.Model() as model:
        top = pm.Gamma("top", 2, 1 / scale)
        x = pm.Uniform("x", 0, top)
        pm.Normal("y", x, sigma, observed=y)
    edges = around(0, sigma, 0, 50 * scale)
    xs = Grid(lambda x: stats.expon.logpdf(x, scale=scale) + stats.norm.logpdf(y, x, sigma), edges)
    tops = Grid(lambda top: stats.truncnorm.logcdf(top, -y / sigma, np.inf, y, sigma) - top / scale, edges)
    return Solved(model, {"x": xs.marginal(), "top": tops.marginal()}, xs.log_total)


def two_modes(rng):
    """A far, narrow mode holds between 0.3% and 4% of the mass."""
    loc, scale = units(rng)
    minor = log_uniform(rng, 3e-3, 4e-2)
    weights = np.array([1 - minor, minor])
    means = loc + scale * np.array([0, rng.choice([-1, 1]) * rng.uniform(15, 60)])
    sds = scale * np.array([1, log_uniform(rng, 0.02, 0.2)])
    with pm.Model() as model:
        x = pm.NormalMixture("x", w=weights, mu=means, sigma=sds)
        pm.Normal("follower", x, scale)
    marginals = {
        "x": mixture(weights, stats.norm, loc=means, scale=sds),
        "follower": mixture(weights, stats.norm, loc=means, scale=np.hypot(sds, scale)),
    }
    return Solved(model, marginals, 0.0)


def sign_symmetric(rng):
    """Two mirrored modes. The median lies in the gap between them, where rounding decides it."""
    scale, n = log_uniform(rng, 1e-2, 1e2), rng.integers(4, 30)
    sigma = scale**2 * rng.uniform(0.2, 1)
    y = rng.normal(scale**2, sigma, n)
    with pm.Model() as model:
        a = pm.Normal("a", 0, 2 * scale)
        pm.Normal("y", a**2, sigma, observed=y)
    grid = Grid(
        lambda a: stats.norm.logpdf(a, 0, 2 * scale) + stats.norm.logpdf(y, a[:, None] ** 2, sigma).sum(1),
        scale * np.linspace(-4, 4, 17),
    )
    return Solved(model, {"a": grid.marginal()}, grid.log_total)


def banana(rng):
    (loc, scale), (base, width), bend = units(rng), units(rng), rng.uniform(1, 5)
    with pm.Model() as model:
        x = pm.Normal("x", loc, scale)
        pm.Normal("y", base + bend * width * ((x - loc) / scale) ** 2, width)
    grid = Grid(stats.norm.logpdf, np.linspace(-10, 10, 101))
    y = mixture(grid.weights, stats.norm, loc=base + bend * width * grid.nodes[0] ** 2, scale=width)
    return Solved(model, {"x": stats.norm(loc, scale), "y": y}, 0.0)


def funnel(rng, width):
    """Neal's funnel, with `width` variables under one log variance."""
    loc, sd = rng.uniform(-8, 8), rng.uniform(1.5, 3)
    with pm.Model() as model:
        v = pm.Normal("v", loc, sd)
        pm.Normal("x", 0, pm.math.exp(v / 2), shape=width)
    grid = Grid(stats.norm.logpdf, np.linspace(-10, 13, 47))
    x = mixture(grid.weights, stats.norm, scale=np.exp((loc + sd * grid.nodes[0]) / 2))
    return Solved(model, {"v": stats.norm(loc, sd)} | {f"x[{i}]": x for i in range(width)}, 0.0)


def poisson_years(rng):
    """Calendar years as they are, so intercept and slope have a correlation beyond −0.9999."""
    year = rng.integers(1900, 2000) + np.arange(rng.integers(10, 30))
    middle = year.mean()
    y = rng.poisson(log_uniform(rng, 3, 100) * np.exp(rng.normal(0, 0.03) * (year - middle)))
    with pm.Model() as model:
        a = pm.Normal("a", 0, 200)
        b = pm.Normal("b", 0, 1)
        pm.Poisson("y", pm.math.exp(a + b * year), observed=y)

    def log_density(level, b):
        counts = level * y.sum() + b * (y @ (year - middle)) - special.gammaln(y + 1).sum()
        expected = np.exp(level[..., None] + b[..., None] * (year - middle)).sum(-1)
        return counts - expected + stats.norm.logpdf(level - b * middle, 0, 200) + stats.norm.logpdf(b)

    # The level at the middle year is nearly independent of the slope, and of the intercept too.
    steps = np.array([-25, -10, -5, -2, 0, 2, 5, 10, 25]) / np.sqrt(y.sum())
    levels, slopes = np.log(y.mean()) + steps, np.polyfit(year, np.log(y + 0.5), 1)[0] + steps / year.std()
    by_slope = Grid(log_density, levels, slopes)
    by_intercept = Grid(lambda level, a: log_density(level, (level - a) / middle), levels, -middle * slopes)
    return Solved(model, {"a": by_intercept.marginal(1), "b": by_slope.marginal(1)}, by_slope.log_total)


def censored_lifetimes(rng):
    scale, shape = log_uniform(rng, 1e-3, 1e3), rng.uniform(1, 3)
    end = scale * rng.uniform(0.5, 2)
    y = np.minimum(rng.exponential(scale, rng.integers(5, 60)), end)
    with pm.Model() as model:
        rate = pm.Gamma("rate", shape, scale)
        pm.Censored("y", pm.Exponential.dist(rate), lower=None, upper=end, observed=y)
    deaths = np.sum(y < end)
    posterior = stats.gamma(shape + deaths, scale=1 / (scale + y.sum()))
    return Solved(model, {"rate": posterior}, log_gamma_integral(shape, scale, deaths, y.sum()))


def truncated_by_potential(rng):
    loc, scale = units(rng)
    y = rng.normal(loc, scale, rng.integers(3, 30))
    free, evidence = normal_mean(y, scale, loc, 3 * scale)
    z = rng.uniform(-1.5, 2)
    with pm.Model() as model:
        mu = pm.Normal("mu", loc, 3 * scale)
        pm.Potential("floor", pm.math.switch(mu > free.mean() + z * free.std(), 0, -np.inf))
        pm.Normal("y", mu, scale, observed=y)
    return Solved(model, {"mu": stats.truncnorm(z, np.inf, free.mean(), free.std())}, evidence + stats.norm.logsf(z))


def autoregression_by_scan(rng):
    """An AR(1) series, given its first value."""
    scale, n, true_rho = log_uniform(rng, 1e-3, 1e3), rng.integers(15, 60), rng.uniform(-0.9, 0.98)
    y = rng.normal(0, scale, n + 1)
    for t in range(n):
        y[t + 1] += true_rho * y[t]

    def step(before, now, total, rho, sigma):
        return total + pm.logp(pm.Normal.dist(rho * before, sigma), now)

    with pm.Model() as model:
        rho = pm.Uniform("rho", -1, 1)
        sigma = pm.HalfNormal("sigma", 2 * scale)
        series = pytensor.tensor.as_tensor(y)
        totals = pytensor.scan(step, [series[:-1], series[1:]], [np.float64(0)], [rho, sigma], return_updates=False)
        pm.Potential("likelihood", totals[-1])

    def log_density(rho, u):
        squares = ((y[1:] - rho[..., None] * y[:-1]) ** 2).sum(-1)
        return stats.halfnorm.logpdf(np.exp(u), scale=2 * scale) - (n - 1) * u - squares / 2 * np.exp(-2 * u)

    grid = Grid(log_density, np.linspace(-1, 1, 9), around(np.log(scale), 0.3, 3, 4))
    evidence = grid.log_total - np.log(2) - n / 2 * np.log(2 * np.pi)
    return Solved(model, {"rho": grid.marginal(0), "sigma": grid.marginal(1, np.exp)}, evidence)


def dirichlet_multinomial(rng, size):
    prior, n = rng.uniform(0.5, 3, size), int(log_uniform(rng, 5, 500))
    y = rng.multinomial(n, rng.dirichlet(prior))
    with pm.Model() as model:
        p = pm.Dirichlet("p", prior)
        pm.Multinomial("y", n, p, observed=y)
    marginals = {f"p[{i}]": stats.beta(a, prior.sum() + n - a) for i, a in enumerate(prior + y)}
    return Solved(model, marginals, float(stats.dirichlet_multinomial.logpmf(y, prior, n)))


def ordered_normals(rng, size):
    """The order statistics of a normal sample."""
    loc, scale = units(rng)
    with pm.Model() as model:
        start = loc + scale * np.linspace(-1, 1, size)
        pm.Normal("x", loc, scale, shape=size, transform=pm.distributions.transforms.ordered, initval=start)

    def log_density(rank, z):
        return stats.norm.logpdf(z) + rank * stats.norm.logcdf(z) + (size - 1 - rank) * stats.norm.logsf(z)

    grids = [Grid(partial(log_density, rank), np.linspace(-10, 10, 11)) for rank in range(size)]
    marginals = {f"x[{i}]": grid.marginal(0, lambda z: loc + scale * z) for i, grid in enumerate(grids)}
    return Solved(model, marginals, -special.gammaln(size + 1))


def von_mises(rng):
    """A direction whose mass lies on both sides of the cut. The truth is that of a number in (−π, π)."""
    kappa, prior_mean = log_uniform(rng, 1, 30), rng.uniform(-3, 3)
    y = rng.vonmises(np.pi, kappa, rng.integers(4, 30))
    with pm.Model() as model:
        theta = pm.VonMises("theta", prior_mean, 0.5)
        pm.VonMises("y", theta, kappa, observed=y)
    grid = Grid(
        lambda t: stats.vonmises.logpdf(t, 0.5, prior_mean) + stats.vonmises.logpdf(y, kappa, t[:, None]).sum(1),
        np.linspace(-np.pi, np.pi, 17),
    )
    return Solved(model, {"theta": grid.marginal()}, grid.log_total)


def zero_sum(rng):
    size, scale = int(rng.integers(3, 5)), log_uniform(rng, 1e-3, 1e3)
    sigma = scale * rng.uniform(0.3, 2)
    y = rng.normal(0, np.hypot(scale, sigma), size)
    with pm.Model() as model:
        effect = pm.ZeroSumNormal("effect", scale, shape=size)
        pm.Normal("y", effect, sigma, observed=y)
    share = scale**2 / (scale**2 + sigma**2)
    sd = sigma * np.sqrt(share * (1 - 1 / size))
    return Solved(model, {f"effect[{i}]": stats.norm(share * (y[i] - y.mean()), sd) for i in range(size)}, None)


def four_skewed(rng):
    (loc, scale), (rate, median) = units(rng), log_uniform(rng, 1e-3, 1e3, 2)
    shape, spread, slant, a, b = rng.uniform([1.2, 0.3, 2, 1.2, 5], [4, 1, 6, 3, 40])
    with pm.Model() as model:
        pm.Gamma("rate", shape, rate)
        pm.LogNormal("size", np.log(median), spread)
        pm.SkewNormal("shift", mu=loc, sigma=scale, alpha=slant)
        pm.Beta("share", a, b)
    marginals = {
        "rate": stats.gamma(shape, scale=1 / rate),
        "size": stats.lognorm(spread, scale=median),
        "shift": stats.skewnorm(slant, loc, scale),
        "share": stats.beta(a, b),
    }
    return Solved(model, marginals, 0.0)


def four_correlated(rng):
    """A multivariate t, in which no entry is Gaussian given the others."""
    loc, scale = np.transpose([units(rng) for _ in range(4)])
    df, rho = rng.uniform(5, 15), rng.choice([-1, 1]) * rng.uniform(0.6, 0.97)
    correlation = rho ** abs(np.arange(4) - np.arange(4)[:, None])
    with pm.Model() as model:
        pm.MvStudentT("x", nu=df, mu=loc, chol=scale[:, None] * np.linalg.cholesky(correlation))
    return Solved(model, {f"x[{i}]": student(df, loc[i], scale[i]) for i in range(4)}, 0.0)


def split_counts(y, cuts, shape, rate):
    """For Poisson counts whose rate changes after each number of them: the log evidences, and the two rates."""
    early = np.r_[0, np.cumsum(y)][cuts]
    sides = {"early": (early, cuts), "late": (y.sum() - early, len(y) - cuts)}
    evidences = sum(log_gamma_integral(shape, rate, *side) for side in sides.values()) - special.gammaln(y + 1).sum()
    return evidences, {name: {"a": shape + count, "scale": 1 / (rate + n)} for name, (count, n) in sides.items()}


def continuous_change_point(rng):
    """The density of the time of change has a step at every observation."""
    (start, length), n, level = units(rng), rng.integers(8, 30), log_uniform(rng, 1, 10)
    time = start + length * np.sort(rng.uniform(size=n))
    y = rng.poisson(level * np.where(np.arange(n) < n // 2, 2, 1))
    with pm.Model() as model:
        change = pm.Uniform("change", start, start + length)
        early = pm.Gamma("early", 2, 1 / level)
        late = pm.Gamma("late", 2, 1 / level)
        pm.Poisson("y", pm.math.switch(time < change, early, late), observed=y)
    edges = np.r_[start, time, start + length]
    evidences, rates = split_counts(y, np.arange(n + 1), 2, 1 / level)
    log_masses = evidences + np.log(np.diff(edges) / length)
    weights = special.softmax(log_masses)
    marginals = {name: mixture(weights, stats.gamma, **parameters) for name, parameters in rates.items()}
    marginals["change"] = mixture(weights, stats.uniform, loc=edges[:-1], scale=np.diff(edges))
    return Solved(model, marginals, special.logsumexp(log_masses))


def monotone_deterministics(rng):
    loc, (sd, shape, a, b) = rng.uniform(-8, 8), rng.uniform([0.1, 3, 1, 1], [1, 12, 20, 20])
    scale = log_uniform(rng, 1e-3, 1e3)
    with pm.Model() as model:
        pm.Deterministic("size", pm.math.exp(pm.Normal("log_size", loc, sd)))
        pm.Deterministic("wait", 1 / pm.Gamma("rate", shape, scale))
        pm.Deterministic("log_odds", pm.math.logit(pm.Beta("p", a, b)))
    p = stats.beta(a, b)
    odds_sd = np.sqrt(special.polygamma(1, [a, b]).sum())
    marginals = {
        "log_size": stats.norm(loc, sd),
        "size": stats.lognorm(sd, scale=np.exp(loc)),
        "rate": stats.gamma(shape, scale=1 / scale),
        "wait": stats.invgamma(shape, scale=scale),
        "p": p,
        "log_odds": Marginal(special.digamma(a) - special.digamma(b), odds_sd, lambda q: special.logit(p.ppf(q))),
    }
    return Solved(model, marginals, 0.0)


QUADRATURE = {
    "beta_binomial": beta_binomial,
    "gamma_poisson": gamma_poisson,
    "reference_normal": reference_normal,
    "cauchy_prior": cauchy_prior,
    "laplace_likelihood": laplace_likelihood,
    "lasso": lasso,
    "uniform_pareto": uniform_pareto,
    "wedge": wedge,
    "bounded_by_parameter": bounded_by_parameter,
    "two_modes": two_modes,
    "sign_symmetric": sign_symmetric,
    "banana": banana,
    "funnel_2": partial(funnel, width=1),
    "funnel_3": partial(funnel, width=2),
    "poisson_years": poisson_years,
    "censored_lifetimes": censored_lifetimes,
    "truncated_by_potential": truncated_by_potential,
    "autoregression_by_scan": autoregression_by_scan,
    "dirichlet_3": partial(dirichlet_multinomial, size=3),
    "dirichlet_4": partial(dirichlet_multinomial, size=4),
    "ordered_2": partial(ordered_normals, size=2),
    "ordered_3": partial(ordered_normals, size=3),
    "von_mises": von_mises,
    "zero_sum": zero_sum,
    "four_skewed": four_skewed,
    "four_correlated": four_correlated,
    "continuous_change_point": continuous_change_point,
    "monotone_deterministics": monotone_deterministics,
}
