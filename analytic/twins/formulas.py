"""The univariate distributions that SciPy lacks, or has with too few digits in a tail."""

import math
from functools import cache

import numpy as np
from numpy.polynomial import Chebyshev
from scipy import special, stats

from truepost.analytic.twins.univariate import Formula, Integrated, Univariate
from truepost.cases.validation import Array

_LINE, _POSITIVE = (-math.inf, math.inf), (0.0, math.inf)
# Knots for a curve that is no narrower than a standard normal, out to where its mass is 1e-35.
_NORMAL_KNOTS = np.linspace(-13, 13, 105)


def flat(low: float) -> Univariate:
    """Its quantiles only give points to test at."""

    def inverse(tail: Array, upper: bool) -> Array:
        z = special.ndtri(tail) * (-1 if upper else 1)
        return np.asarray(np.exp(z) if low == 0 else np.sinh(z))

    return Formula((low, math.inf), np.zeros_like, lambda x, upper: x * np.nan, inverse, proper=False)


def half_student_t(nu: float, sigma: float) -> Univariate:
    """(x/σ)² has an F distribution on 1 and ν degrees of freedom."""
    whole, square = stats.t(nu, 0, sigma), stats.f(1, nu)
    return Formula(
        _POSITIVE,
        lambda x: whole.logpdf(x) + math.log(2),
        lambda x, upper: 2 * whole.sf(x) if upper else square.cdf((x / sigma) ** 2),
        lambda p, upper: whole.isf(p / 2) if upper else sigma * np.sqrt(square.ppf(p)),
    )


def logit_normal(mu: float, sigma: float) -> Univariate:
    """Its logit is normal."""
    logit = stats.norm(mu, sigma)
    return Formula(
        (0.0, 1.0),
        lambda x: np.where(x % 1 > 0, logit.logpdf(special.logit(x)) - np.log(x) - np.log1p(-x), -np.inf),
        lambda x, upper: (logit.sf if upper else logit.cdf)(special.logit(x)),
        lambda p, upper: special.expit((logit.isf if upper else logit.ppf)(p)),
    )


def moyal(mu: float, sigma: float) -> Univariate:
    """exp(−z) is χ² on one degree of freedom, with z = (x − μ)/σ."""
    square = stats.chi2(1)
    return Formula(
        _LINE,
        lambda x: ((mu - x) / sigma - np.exp((mu - x) / sigma)) / 2 - np.log(sigma * math.sqrt(math.tau)),
        lambda x, upper: (square.cdf if upper else square.sf)(np.exp((mu - x) / sigma)),
        lambda p, upper: mu - sigma * np.log((square.ppf if upper else square.isf)(p)),
    )


def kumaraswamy(a: float, b: float) -> Univariate:
    """P(X > x) = (1 − xᵃ)ᵇ."""

    def log_rest(x: Array) -> Array:
        return _log_one_less(a * np.log(x))

    return Formula(
        (0.0, 1.0),
        lambda x: np.log(a * b) + special.xlogy(a - 1, x) + np.where(b == 1, 0, (b - 1) * log_rest(x)),
        lambda x, upper: np.exp(b * log_rest(x)) if upper else -np.expm1(b * log_rest(x)),
        lambda p, upper: np.exp(_log_one_less((np.log(p) if upper else np.log1p(-p)) / b) / a),
    )


def _log_one_less(log: Array) -> Array:
    return np.where(log < -0.7, np.log1p(-np.exp(log)), np.log(-np.expm1(log)))


def discrete_weibull(q: float, beta: float) -> Univariate:
    """P(X ≥ x) = q^(xᵝ), after Nakagawa and Osaki (1975)."""
    rate = -math.log(q)

    def log_mass(x: Array) -> Array:
        step = np.where(x == 0, 1, x**beta * np.expm1(beta * np.log1p(1 / x)))
        return np.where(x % 1 == 0, -rate * x**beta + _log_one_less(-rate * step), -np.inf)

    return Formula(
        _POSITIVE,
        log_mass,
        lambda x, upper: np.exp(-rate * (x + 1) ** beta) if upper else -np.expm1(-rate * (x + 1) ** beta),
        lambda p, upper: np.ceil((-(np.log(p) if upper else np.log1p(-p)) / rate) ** (1 / beta)) - 1,
        integer=True,
    )


def skew_student_t(a: float, b: float, mu: float, sigma: float) -> Univariate:
    """Jones and Faddy (2003): (1 + t/√(a + b + t²))/2 has a Beta(a, b) distribution."""
    total = a + b

    def share(t: Array) -> Array:
        root = np.hypot(np.sqrt(total), t)
        return np.where(t > 0, (1 + t / root) / 2, total / (2 * root * (root - t)))

    def log_density(x: Array) -> Array:
        t, constant = (x - mu) / sigma, special.betaln(a, b) + np.log(sigma * np.sqrt(total) / 4)
        return np.asarray((a + 0.5) * np.log(share(t)) + (b + 0.5) * np.log(share(-t)) - constant)

    def tails(x: Array, upper: bool) -> Array:
        t, near, far = ((mu - x) / sigma, b, a) if upper else ((x - mu) / sigma, a, b)
        return np.asarray(np.where(t < 0, special.betainc(near, far, share(t)), special.betaincc(far, near, share(-t))))

    def inverse(p: Array, upper: bool) -> Array:
        near, far = (b, a) if upper else (a, b)
        y, rest = special.betaincinv(near, far, p), special.betainccinv(far, near, p)
        return np.asarray(mu + (-sigma if upper else sigma) * np.sqrt(total) * (y - rest) / (2 * np.sqrt(y * rest)))

    return Formula(_LINE, log_density, tails, inverse)


def skew_normal(alpha: float, mu: float, sigma: float) -> Univariate:
    """p(x) ∝ φ(z)·Φ(αz)."""
    knots = mu + sigma * np.append(_NORMAL_KNOTS, _NORMAL_KNOTS / math.hypot(1, alpha))
    return Integrated(lambda x: special.log_ndtr(alpha * (x - mu) / sigma) - ((x - mu) / sigma) ** 2 / 2, knots)


def ex_gaussian(mu: float, sigma: float, nu: float) -> Univariate:
    """A normal plus an exponential with mean ν: p(x) ∝ exp(k²/2 − kz)·Φ(z − k), with k = σ/ν."""
    k = sigma / nu

    def log_density(x: Array) -> Array:
        z = (x - mu) / sigma
        normal_side = np.log(special.erfcx((k - z) / math.sqrt(2)) / 2) - z**2 / 2
        return np.asarray(np.where(z < k, normal_side, k * (k / 2 - z) + special.log_ndtr(z - k)))

    return Integrated(log_density, mu + np.append(sigma * _NORMAL_KNOTS, (nu + sigma / 4) * np.arange(90)))


def rice(nu: float, sigma: float) -> Univariate:
    """p(x) ∝ x·exp(−(x² + ν²)/2σ²)·I₀(xν/σ²)."""
    return Integrated(
        lambda x: np.log(x * special.i0e(x * nu / sigma**2)) - ((x - nu) / sigma) ** 2 / 2,
        nu + sigma * _NORMAL_KNOTS,
        _POSITIVE,
    )


def wald(mu: float, lam: float, shift: float = 0.0) -> Univariate:
    """p(x) ∝ r^(−3/2)·exp(−z²/2), with r = (x − shift)/μ and z = √(λ/μ)·(√r − 1/√r)."""

    def log_density(x: Array) -> Array:
        r = (x - shift) / mu
        return np.where(r > 0, -1.5 * np.log(r) - lam / mu * (r - 1) ** 2 / (2 * r), -np.inf)

    logs = 2 * np.arcsinh(_NORMAL_KNOTS / 2 / math.sqrt(lam / mu))
    knots = shift + mu * np.exp(np.append(logs, np.linspace(logs[0], logs[-1], 100)))
    return Integrated(log_density, knots, (shift, math.inf))


def von_mises(mu: float, kappa: float) -> Univariate:
    """p(x) ∝ exp(κ·cos(x − μ)), from −π to π wherever μ is."""
    around = mu + _NORMAL_KNOTS / math.sqrt(max(kappa, 1))
    knots = np.append(np.linspace(-math.pi, math.pi, 40), (around + math.pi) % math.tau - math.pi)
    return Integrated(lambda x: -2 * kappa * np.sin((x - mu) / 2) ** 2, knots, (-math.pi, math.pi))


def interpolated(x_points: Array, pdf_points: Array) -> Univariate:
    bounds = float(x_points[0]), float(x_points[-1])
    return Integrated(lambda x: np.log(np.interp(x, x_points, pdf_points)), np.asarray(x_points), bounds)


def polya_gamma(h: float, z: float) -> Univariate:
    """Polson, Scott and Windle (2013): p(x | h, z) ∝ exp(−z²x/2)·p(x | h, 0)."""
    rest = _polya_gamma_rest(float(h))

    def log_density(x: Array) -> Array:
        found = _polya_gamma_ends(x, h) + rest(np.clip(np.log(x), *rest.domain)) - z**2 * x / 2
        return np.where(x > 0, found, -np.inf)

    return Integrated(log_density, np.exp(np.linspace(rest.domain[0], rest.domain[1], 600)), _POSITIVE)


def _polya_gamma_ends(x: Array, h: float) -> Array:
    """A function with the log density's behaviour toward 0 and toward infinity."""
    return np.asarray(-(h**2) / (8 * x) - 1.5 * np.log(x) - math.pi**2 * x / 2 + (h + 0.5) * np.log1p(x))


@cache
def _polya_gamma_rest(h: float) -> Chebyshev:
    """The alternating series cancels, so it is summed in many digits, and interpolated in log x."""
    import mpmath  # Slow to import, and little else needs it.

    def log_series(x: float) -> float:
        with mpmath.workdps(70 + 2 * math.ceil(h)):
            total, weight, n, k = mpmath.mpf(0), mpmath.mpf(1), 0, mpmath.mpf(h)
            while k**2 < h**2 + (1600 + 40 * h) * x:
                total += weight * k * mpmath.exp(-(k**2) / (8 * x))
                weight, n, k = -weight * (k - n) / (n + 1), n + 1, k + 2
            return float(mpmath.log(total))

    def rest(logs: Array) -> Array:
        return np.asarray(np.vectorize(log_series)(np.exp(logs)) - 1.5 * logs - _polya_gamma_ends(np.exp(logs), h))

    return Chebyshev.interpolate(rest, 100, [math.log(min(h, h**2) / 2000), math.log(16 + h)])
