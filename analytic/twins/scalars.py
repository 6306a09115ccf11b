"""The twins of PyMC's univariate distributions.

Each function is one parameterisation. Its arguments have PyMC's names, and their defaults are the values to try.
"""

import math
from typing import Any

import numpy as np
from scipy import special, stats

from truepost.analytic.twins import formulas
from truepost.analytic.twins.arguments import (
    DEGREES,
    LOCATION,
    LOG_LOCATION,
    LOG_PRECISION,
    LOG_SCALE,
    LOGIT,
    LOWER,
    MEAN_COUNT,
    PRECISION,
    PROBABILITY,
    SCALE,
    SHAPE,
    TRIALS,
    UPPER,
    Argument,
    between,
    simplex,
    whole,
)
from truepost.analytic.twins.composite import Atom, Masses, Mixture, Truncated, tabulated
from truepost.cases.validation import Array

type Forms = list[Any]
"""Functions. A type checker would take their arguments for `Argument`s, which only the defaults are."""

_MEAN, _SD = between(2, 4, 1e-2, 1e2), between(0.6, 1.2, 0.03, 10)
_SHARE, _SHARE_SD = between(0.35, 0.65, 0.03, 0.97), between(0.1, 0.16, 1e-3)
_TAIL_SHAPE, _SKEW = between(4, 7, 0.05, 1, 2e3), between(1, 4, -50, 0, 50)
_WALD_MEAN, _WALD_SHAPE, _SHIFT = between(0.6, 1.8, 1e-2, 1e2), between(2.5, 6, 1e-2, 1e3), between(0.2, 1, 0, 100)
# Ordinary angles lie across the seam at π.
_ANGLE, _CONCENTRATION = between(2.95, 3.1, -3.14, 0.5), between(12, 20, 1e-4, 1.5, 1e4)
_MODE = between(-0.4, 0.4, "lower", "upper")
_WINDOW_MEAN, _WINDOW_SD = between(-1, 1, -40, 40), between(1.3, 3, 1e-3, 1e3)
_WINDOW_PRECISION = _WINDOW_SD.mapped(lambda sd: round(sd**-2, 8))
_RELATIVE, _ASYMMETRY = between(0.6, 3, 1e-3, 0.04, 1e3), between(0.5, 2, 1e-3, 1e3)
_TILT, _SUMS = between(-3, 3, 0, 30), between(1.2, 4, 0.5, 1, 20)
_DISPERSION, _SUCCESS = between(2, 6, 0.05, 1, 1e6), between(0.3, 0.7, 1e-4, 1 - 1e-8)
_LOW = between(0.25, 0.35, 1e-8, 1 - 1e-8)
_SURVIVAL, _POWER = between(0.7, 0.9, 1e-3, 0.9999), between(1.1, 2, 0.5, 10)
_POPULATION, _MARKED, _SAMPLE = whole(30, 40, 5000), whole(10, 20, 0, "N"), whole(6, 12, 1, "N")
# Not from 0, or an index would pass for the value.
_LEAST, _MOST = whole(-3, -1, -(10**6)), whole(2, 6, "lower", 10**6)
CUTPOINTS = Argument(
    lambda rng: np.round(np.cumsum(rng.uniform(0.6, 1.2, 3)) - 1.8, 2), [np.array([-1, -1 + 1e-6, 12])]
)
_PREDICTOR, _NOISE = between(-1, 1, -25, 25), between(1.2, 2, 0.05, 1e3)
_WEIGHTS, _CATEGORIES, _LOGITS = simplex(3), simplex(5), between(-1, 1, -30, 30, size=5)
_MEANS, _SDS, _RATES = between(-1.5, 1.5, 50, size=3), between(0.8, 2, 1e-4, 1e4, size=3), between(2, 8, 1e-4, size=3)
_GRID, _HEIGHTS = np.array([-1.0, 0.0, 0.5, 2.0, 4.0]), np.array([0.5, 2.0, 1.2, 1.6, 0.0])


def _gamma_by_moments(mu: float, sigma: float) -> Any:
    return stats.gamma((mu / sigma) ** 2, scale=sigma**2 / mu)


def _truncated_normal(mu: float, sigma: float, lower: float = -math.inf, upper: float = math.inf) -> Any:
    return stats.truncnorm((lower - mu) / sigma, (upper - mu) / sigma, mu, sigma)


def _binomial(n: int, logit_p: float) -> Masses:
    """From the logit, since p itself may round to 1."""
    k = np.arange(n + 1)
    return Masses(k * logit_p - special.gammaln(k + 1) - special.gammaln(n - k + 1))


def _negative_binomial(mu: float, alpha: float) -> Any:
    return stats.nbinom(alpha, alpha / (alpha + mu))


def ordinal_log_masses(noise: Any, cutpoints: Array) -> Array:
    """Of the stretches between the cutpoints, each from the nearer tail of the symmetric `noise`."""
    low, high = np.append(-np.inf, cutpoints), np.append(cutpoints, np.inf)
    above = low + high > 2 * noise.median()
    outer, inner = np.where(above, noise.logsf([high, low]), noise.logcdf([low, high]))
    return np.asarray(inner + np.log(-np.expm1(outer - inner)))


def _inflated(psi: float, counts: Any) -> Mixture:
    return Mixture([1 - psi, psi], [Atom(0), counts])


def _hurdle(psi: float, counts: Any) -> Mixture:
    return _inflated(psi, Truncated(counts, 1))


# fmt: off
CONTINUOUS: dict[str, Forms] = {
    "AsymmetricLaplace": [
        lambda kappa=_ASYMMETRY, mu=LOCATION, b=SCALE: stats.laplace_asymmetric(kappa, mu, 1 / b),
        lambda q=PROBABILITY, mu=LOCATION, b=SCALE: stats.laplace_asymmetric(np.sqrt(q / (1 - q)), mu, 1 / b),
    ],
    "Beta": [
        lambda alpha=SHAPE, beta=SHAPE: stats.beta(alpha, beta),
        lambda mu=_SHARE, sigma=_SHARE_SD: stats.beta(*np.array([mu, 1 - mu]) * (mu * (1 - mu) / sigma**2 - 1)),
        lambda mu=_SHARE, nu=_TAIL_SHAPE: stats.beta(mu * nu, (1 - mu) * nu),
    ],
    "Cauchy": [lambda alpha=LOCATION, beta=SCALE: stats.cauchy(alpha, beta)],
    "ChiSquared": [lambda nu=DEGREES: stats.chi2(nu)],
    "ExGaussian": [lambda mu=LOCATION, sigma=_WINDOW_SD, nu=_RELATIVE: formulas.ex_gaussian(mu, sigma, nu)],
    "Exponential": [lambda lam=SCALE: stats.expon(scale=1 / lam), lambda scale=SCALE: stats.expon(scale=scale)],
    "Flat": [lambda: formulas.flat(-math.inf)],
    "Gamma": [
        lambda alpha=SHAPE, beta=SCALE: stats.gamma(alpha, scale=1 / beta),
        lambda mu=_MEAN, sigma=_SD: _gamma_by_moments(mu, sigma),
    ],
    "Gumbel": [lambda mu=LOCATION, beta=SCALE: stats.gumbel_r(mu, beta)],
    "HalfCauchy": [lambda beta=SCALE: stats.halfcauchy(scale=beta)],
    "HalfFlat": [lambda: formulas.flat(0.0)],
    "HalfNormal": [
        lambda sigma=SCALE: stats.halfnorm(scale=sigma),
        lambda tau=PRECISION: stats.halfnorm(scale=tau**-0.5),
    ],
    "HalfStudentT": [
        lambda nu=DEGREES, sigma=SCALE: formulas.half_student_t(nu, sigma),
        lambda nu=DEGREES, lam=PRECISION: formulas.half_student_t(nu, lam**-0.5),
    ],
    "Interpolated": [lambda x_points=_GRID, pdf_points=_HEIGHTS: formulas.interpolated(x_points, pdf_points)],
    "InverseGamma": [
        lambda alpha=_TAIL_SHAPE, beta=SCALE: stats.invgamma(alpha, scale=beta),
        lambda mu=_MEAN, sigma=_SD: stats.invgamma(2 + (mu / sigma) ** 2, scale=mu * (1 + (mu / sigma) ** 2)),
    ],
    "Kumaraswamy": [lambda a=SHAPE, b=SHAPE: formulas.kumaraswamy(a, b)],
    "Laplace": [lambda mu=LOCATION, b=SCALE: stats.laplace(mu, b)],
    "Logistic": [lambda mu=LOCATION, s=SCALE: stats.logistic(mu, s)],
    "LogitNormal": [
        lambda mu=LOG_LOCATION, sigma=LOG_SCALE: formulas.logit_normal(mu, sigma),
        lambda mu=LOG_LOCATION, tau=LOG_PRECISION: formulas.logit_normal(mu, tau**-0.5),
    ],
    "LogNormal": [
        lambda mu=LOG_LOCATION, sigma=LOG_SCALE: stats.lognorm(sigma, scale=np.exp(mu)),
        lambda mu=LOG_LOCATION, tau=LOG_PRECISION: stats.lognorm(tau**-0.5, scale=np.exp(mu)),
    ],
    "Moyal": [lambda mu=LOCATION, sigma=SCALE: formulas.moyal(mu, sigma)],
    "Normal": [
        lambda mu=LOCATION, sigma=SCALE: stats.norm(mu, sigma),
        lambda mu=LOCATION, tau=PRECISION: stats.norm(mu, tau**-0.5),
    ],
    "Pareto": [lambda alpha=_TAIL_SHAPE, m=SCALE: stats.pareto(alpha, scale=m)],
    "PolyaGamma": [lambda h=_SUMS, z=_TILT: formulas.polya_gamma(h, z)],
    "Rice": [
        lambda nu=_RELATIVE, sigma=_WINDOW_SD: formulas.rice(nu, sigma),
        lambda b=_RELATIVE, sigma=_WINDOW_SD: formulas.rice(b * sigma, sigma),
    ],
    "SkewNormal": [
        lambda alpha=_SKEW, mu=LOCATION, sigma=SCALE: formulas.skew_normal(alpha, mu, sigma),
        lambda alpha=_SKEW, mu=LOCATION, tau=PRECISION: formulas.skew_normal(alpha, mu, tau**-0.5),
    ],
    "SkewStudentT": [
        lambda a=SHAPE, b=SHAPE, mu=LOCATION, sigma=SCALE: formulas.skew_student_t(a, b, mu, sigma),
        lambda a=SHAPE, b=SHAPE, mu=LOCATION, lam=PRECISION: formulas.skew_student_t(a, b, mu, lam**-0.5),
    ],
    "StudentT": [
        lambda nu=DEGREES, mu=LOCATION, sigma=SCALE: stats.t(nu, mu, sigma),
        lambda nu=DEGREES, mu=LOCATION, lam=PRECISION: stats.t(nu, mu, lam**-0.5),
    ],
    "Triangular": [
        lambda lower=LOWER, upper=UPPER, c=_MODE: stats.triang((c - lower) / (upper - lower), lower, upper - lower)
    ],
    "TruncatedNormal": [
        lambda mu=_WINDOW_MEAN, sigma=_WINDOW_SD, lower=LOWER, upper=UPPER: _truncated_normal(mu, sigma, lower, upper),
        lambda mu=_WINDOW_MEAN, sigma=_WINDOW_SD, lower=LOWER: _truncated_normal(mu, sigma, lower),
        lambda mu=_WINDOW_MEAN, sigma=_WINDOW_SD, upper=UPPER: _truncated_normal(mu, sigma, upper=upper),
        lambda mu=_WINDOW_MEAN, tau=_WINDOW_PRECISION, lower=LOWER, upper=UPPER: _truncated_normal(
            mu, tau**-0.5, lower, upper
        ),
    ],
    "Uniform": [lambda lower=LOWER, upper=UPPER: stats.uniform(lower, upper - lower)],
    "VonMises": [lambda mu=_ANGLE, kappa=_CONCENTRATION: formulas.von_mises(mu, kappa)],
    "Wald": [
        lambda mu=_WALD_MEAN, lam=_WALD_SHAPE: formulas.wald(mu, lam),
        lambda mu=_WALD_MEAN, phi=_WALD_SHAPE: formulas.wald(mu, mu * phi),
        lambda lam=_WALD_SHAPE, phi=_WALD_SHAPE: formulas.wald(lam / phi, lam),
        lambda mu=_WALD_MEAN, lam=_WALD_SHAPE, alpha=_SHIFT: formulas.wald(mu, lam, alpha),
    ],
    "Weibull": [lambda alpha=SHAPE, beta=SCALE: stats.weibull_min(alpha, scale=beta)],
}

DISCRETE: dict[str, Forms] = {
    "Bernoulli": [lambda p=PROBABILITY: stats.bernoulli(p), lambda logit_p=LOGIT: _binomial(1, logit_p)],
    "BetaBinomial": [lambda alpha=SHAPE, beta=SHAPE, n=TRIALS: tabulated(stats.betabinom(n, alpha, beta))],
    "Binomial": [
        lambda n=TRIALS, p=PROBABILITY: stats.binom(n, p),
        lambda n=TRIALS, logit_p=LOGIT: _binomial(n, logit_p),
    ],
    "Categorical": [lambda p=_CATEGORIES: Masses(np.log(p)), lambda logit_p=_LOGITS: Masses(logit_p)],
    "DiracDelta": [lambda c=LOCATION: Atom(c), lambda c=_LEAST: Atom(c)],
    "DiscreteUniform": [lambda lower=_LEAST, upper=_MOST: stats.randint(lower, upper + 1)],
    "DiscreteWeibull": [lambda q=_SURVIVAL, beta=_POWER: formulas.discrete_weibull(q, beta)],
    "Geometric": [lambda p=_SUCCESS: stats.geom(p)],
    "HyperGeometric": [lambda N=_POPULATION, k=_MARKED, n=_SAMPLE: tabulated(stats.hypergeom(N, k, n))],
    "NegativeBinomial": [
        lambda mu=MEAN_COUNT, alpha=_DISPERSION: _negative_binomial(mu, alpha),
        lambda n=SHAPE, p=_SUCCESS: stats.nbinom(n, p),
    ],
    "OrderedLogistic": [
        lambda eta=_PREDICTOR, cutpoints=CUTPOINTS: Masses(ordinal_log_masses(stats.logistic(eta), cutpoints))
    ],
    "OrderedProbit": [
        lambda eta=_PREDICTOR, cutpoints=CUTPOINTS, sigma=_NOISE: Masses(
            ordinal_log_masses(stats.norm(eta, sigma), cutpoints)
        )
    ],
    "Poisson": [lambda mu=MEAN_COUNT: stats.poisson(mu)],
}

# A text is a constant, which tells the PyMC side what to put together.
COMPOSITE: dict[str, Forms] = {
    "CustomDist": [
        lambda by="dist", mu=LOG_LOCATION, sigma=LOG_SCALE: stats.lognorm(sigma, scale=np.exp(mu)),
        lambda by="logp", mu=LOCATION, sigma=SCALE: stats.logistic(mu, sigma),
    ],
    "HurdleGamma": [
        lambda psi=PROBABILITY, alpha=SHAPE, beta=SCALE: _inflated(psi, stats.gamma(alpha, scale=1 / beta)),
        lambda psi=PROBABILITY, mu=_MEAN, sigma=_SD: _inflated(psi, _gamma_by_moments(mu, sigma)),
    ],
    "HurdleLogNormal": [
        lambda psi=PROBABILITY, mu=LOG_LOCATION, sigma=LOG_SCALE: _inflated(psi, stats.lognorm(sigma, 0, np.exp(mu))),
        lambda psi=PROBABILITY, mu=LOG_LOCATION, tau=LOG_PRECISION: _inflated(
            psi, stats.lognorm(tau**-0.5, 0, np.exp(mu))
        ),
    ],
    "HurdleNegativeBinomial": [
        lambda psi=PROBABILITY, mu=MEAN_COUNT, alpha=_DISPERSION: _hurdle(psi, _negative_binomial(mu, alpha)),
        lambda psi=PROBABILITY, n=SHAPE, p=_SUCCESS: _hurdle(psi, stats.nbinom(n, p)),
    ],
    "HurdlePoisson": [lambda psi=PROBABILITY, mu=MEAN_COUNT: _hurdle(psi, stats.poisson(mu))],
    "Mixture": [
        lambda of="Normal", w=_WEIGHTS, mu=_MEANS, sigma=_SDS: Mixture(w, list(map(stats.norm, mu, sigma))),
        lambda of="Poisson", w=_WEIGHTS, mu=_RATES: Mixture(w, list(map(stats.poisson, mu))),
    ],
    "NormalMixture": [
        lambda w=_WEIGHTS, mu=_MEANS, sigma=_SDS: Mixture(w, list(map(stats.norm, mu, sigma))),
        lambda w=_WEIGHTS, mu=_MEANS, tau=_SDS: Mixture(w, list(map(stats.norm, mu, tau**-0.5))),
    ],
    "Simulator": [lambda mu=LOCATION, sigma=SCALE: stats.logistic(mu, sigma)],
    "ZeroInflatedBinomial": [lambda psi=PROBABILITY, n=TRIALS, p=_LOW: _inflated(psi, stats.binom(n, p))],
    "ZeroInflatedNegativeBinomial": [
        lambda psi=PROBABILITY, mu=MEAN_COUNT, alpha=_DISPERSION: _inflated(psi, _negative_binomial(mu, alpha)),
        lambda psi=PROBABILITY, n=SHAPE, p=_SUCCESS: _inflated(psi, stats.nbinom(n, p)),
    ],
    "ZeroInflatedPoisson": [lambda psi=PROBABILITY, mu=MEAN_COUNT: _inflated(psi, stats.poisson(mu))],
}
# fmt: on
