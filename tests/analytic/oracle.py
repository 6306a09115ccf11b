"""Posteriors by brute force, sharing no code with `truepost.analytic`.

Textbook densities are summed by Gauss-Legendre rules, in long doubles or in mpmath. The answer under
test only says where to evaluate distribution functions, and adds breakpoints.
"""

# ruff: noqa: E731
import math
from itertools import pairwise
from types import SimpleNamespace

import mpmath
import numpy as np
from scipy.special import ndtr

import truepost as tp

LEVELS = np.array([0.001, 0.025, 0.5, 0.975, 0.999])
POWERS = {"sigma": 1, "tau": 1, "sigma2": 2, "phi": -2}
DIGITS = 30
_POINTS, _WEIGHTS = np.polynomial.legendre.leggauss(16)
_BELL = np.array([-13, -9, -6, -3, 0, 3, 6, 9, 13])


def _long(x):
    return np.longdouble(str(x)) if isinstance(x, mpmath.mpf) else np.asarray(x, dtype=np.longdouble)


def _exact(x):
    numerator, denominator = x.as_integer_ratio()
    return mpmath.mpf(numerator) / denominator


LONG = SimpleNamespace(number=_long, log=np.log, exp=np.exp, ndtr=lambda z: ndtr(_tame(z)))
MPMATH = SimpleNamespace(
    number=np.frompyfunc(lambda x: x if isinstance(x, mpmath.mpf) else _exact(x), 1, 1),
    log=np.frompyfunc(mpmath.log, 1, 1),
    exp=np.frompyfunc(mpmath.exp, 1, 1),
    ndtr=np.frompyfunc(lambda z: mpmath.ncdf(min(max(z, -40), 40)), 1, 1),
)


def _tame(z):
    return np.clip(z, -40, 40).astype(float)


def support(prior, low):
    return prior.arguments.get("lower", low), prior.arguments.get("upper", math.inf)


def centre_and_width(prior):
    match prior.name, list(prior.arguments.values()):
        case "Flat" | "HalfFlat" | "Jeffreys", _:
            return 0.0, 1.0
        case "Uniform", [lower, upper]:
            return lower, upper - lower
        case "Gamma", [alpha, beta]:
            return alpha / beta, alpha**0.5 / beta
        case "InverseGamma", [alpha, beta]:
            return beta / alpha, beta / alpha**1.5
        case "LogNormal", [mu, sigma]:
            return math.exp(mu), math.exp(mu) * sigma
        case "Exponential", [lam]:
            return 0.0, 1 / lam
        case "HalfNormal" | "HalfCauchy" | "HalfStudentT", [*_, width]:
            return 0.0, width
        case "StudentT", [_, centre, width]:
            return centre, width
        case _, [centre, width, *_]:
            return centre, width


def log_prior(prior, arithmetic):
    """The log density inside the support, as a function of the value and of its offset from the centre."""
    log, number, lg, ln = arithmetic.log, arithmetic.number, mpmath.loggamma, mpmath.log
    given = [mpmath.mpf(value) for value in prior.arguments.values()]
    width = mpmath.mpf(centre_and_width(prior)[1])
    w = number(width)
    constant = ln(2) if prior.name.startswith("Half") and given else mpmath.mpf(0)
    match prior.name.removeprefix("Half"):
        case "Flat":
            kernel = lambda x, d: 0 * d
        case "Jeffreys":
            kernel = lambda x, d: -log(x)
        case "Uniform":
            constant, kernel = -ln(given[1] - given[0]), lambda x, d: 0 * d
        case "Normal" | "TruncatedNormal":
            a, b = ((bound - given[0]) / width for bound in given[2:] or (-mpmath.inf, mpmath.inf))
            mass = mpmath.ncdf(-a) - mpmath.ncdf(-b) if a > 0 else mpmath.ncdf(b) - mpmath.ncdf(a)
            constant -= ln(width * mpmath.sqrt(2 * mpmath.pi) * mass)
            kernel = lambda x, d: -((d / w) ** 2) / 2
        case "Cauchy" | "StudentT":
            nu = given[0] if "StudentT" in prior.name else mpmath.mpf(1)
            constant += lg((nu + 1) / 2) - lg(nu / 2) - ln(width * mpmath.sqrt(nu * mpmath.pi))
            kernel = lambda x, d: -log(1 + (d / w) ** 2 / number(nu)) * number((nu + 1) / 2)
        case "Laplace":
            constant, kernel = -ln(2 * width), lambda x, d: -abs(d) / w
        case "Exponential":
            constant, kernel = ln(given[0]), lambda x, d: -x * number(given[0])
        case "LogNormal":
            constant = -ln(given[1] * mpmath.sqrt(2 * mpmath.pi))
            kernel = lambda x, d: -(((log(x) - number(given[0])) / number(given[1])) ** 2) / 2 - log(x)
        case "Gamma" | "InverseGamma":
            alpha, beta, sign = *given, 1 if prior.name == "Gamma" else -1
            constant = alpha * ln(beta) - lg(alpha)
            kernel = lambda x, d: log(x) * number(sign * alpha - 1) - x**sign * number(beta)
    return lambda x, d: kernel(x, d) + number(constant)


def rule(edges):
    half = np.diff(edges)[..., None] / 2
    shape = (*edges.shape[:-1], -1)
    return (edges[..., :-1, None] + half * (1 + _POINTS)).reshape(shape), (half * _WEIGHTS).reshape(shape)


def ladder(finest, reach):
    rungs = 4.0 ** np.arange(-1, np.clip(math.ceil(np.max(np.log(reach / finest)) / math.log(4)) + 1, 1, 100))
    return finest * np.concatenate([-rungs, [0], rungs])


def normal_given(log_likelihood, mean, variance, sigma, xs, ys, arithmetic):
    """What `Oracle` needs of a location that is normal given the scale."""
    sd, spread = variance**0.5, (variance + sigma**2) ** 0.5
    zs = [(arithmetic.number(x) - mean) / sd for x in xs]
    heights = [arithmetic.exp(-z * z / 2) / sd / math.sqrt(2 * math.pi) for z in zs]
    new = [arithmetic.ndtr((arithmetic.number(y) - mean) / spread) for y in ys]
    return log_likelihood, [mean, variance + mean**2, *map(arithmetic.ndtr, zs), *heights, *new]


def sample_given(data, prior, origin, xs, ys):
    """Integrates μ out of a normal sample, in offsets from `origin`. No data give the prior."""
    n, mean, sd = data
    centre, width = centre_and_width(prior)

    def at_mean(sigma, arithmetic):
        root = arithmetic.number(mpmath.sqrt(2 * mpmath.pi))
        return -n * arithmetic.log(sigma * root) - (arithmetic.number(sd) / sigma) ** 2 * (n - 1) / 2

    def closed(sigma, arithmetic):
        y, m = (arithmetic.number(x) - arithmetic.number(origin) for x in (mean, centre))
        error, total = sigma**2 / n, at_mean(sigma, arithmetic)
        if prior.name == "Flat":
            total = total + arithmetic.log(error * 2 * math.pi) / 2
            return normal_given(total, 0 * sigma + y, error, sigma, xs, ys, arithmetic)
        own = ((sigma if prior.per_sigma else sigma**0) * width) ** 2
        total = total + arithmetic.log(error / (error + own)) / 2 - (y - m) ** 2 / (error + own) / 2
        both = error + own
        return normal_given(total, (own * y + error * m) / both, own * error / both, sigma, xs, ys, arithmetic)

    density = log_prior(prior, LONG)

    def summed(sigma, arithmetic):
        s = sigma[:, None]
        # The variable of integration is μ − pivot.
        pivot = _long(np.clip(mean if n else centre, *support(prior, -math.inf)))
        y, m, shift = _long(mean) - pivot, _long(centre) - pivot, origin - pivot
        low, high = _long(support(prior, -math.inf)) - pivot
        multiple = s if prior.per_sigma else s**0
        own, error = width * multiple, s / math.sqrt(n or 1)
        reach = 14 * (error + own) + abs(y - m) if n else own * 1e40
        joint = 1 / (own**-2 + error**-2)
        pull = np.clip(m - y, -(error**2) / own, error**2 / own)
        steep = np.minimum(error**2 / (abs(y) + error), own**2 / (abs(m) + own))
        marks = [y + error * _BELL, y + pull + error * _BELL, m + ladder(own, reach), m + own * _BELL]
        marks += [ladder(steep, reach if n else own), s * 0 + xs + shift]
        marks += [joint * (y / error**2 + m / own**2) + joint**0.5 * _BELL]
        marks += [bound + ladder(steep, own) for bound in (low, high) if np.isfinite(bound)]
        marks += [new + shift + s * _BELL for new in ys]
        d, weights = rule(np.sort(np.clip(np.hstack(marks), low, high)))
        logs = density(None, (d - m) / multiple) - np.log(multiple) - n * ((d - y) / s) ** 2 / 2
        top = np.where(weights > 0, logs, -np.inf).max(axis=1, keepdims=True)
        weights = weights * np.exp(np.clip(logs - top, -700, 0).astype(float)) * (logs >= top - 700)
        total = weights.sum(axis=1)
        weights, d = weights / total[:, None], d - shift
        log_total = top[:, 0] + np.log(total)
        at = xs + shift
        heights = density(None, (at - m) / multiple) - np.log(multiple) - n * ((at - y) / s) ** 2 / 2
        averaged = [d, d * d, *(d < x for x in xs), *(LONG.ndtr((new - d) / s) for new in ys)]
        rows = [(weights * values).sum(axis=1) for values in averaged]
        rows[2 + len(xs) : 2 + len(xs)] = np.exp(heights.T - log_total)
        return at_mean(sigma, LONG) * (n > 0) + log_total, rows

    return closed if n and prior.name in ("Normal", "Flat") else summed


class Oracle:
    """Averages over a scale, given `given(σ)`: the log likelihood, and rows to average."""

    def __init__(self, name, prior, given, marks, sharpness, cuts, arithmetic=LONG):
        self.prior, self.power, self.given = prior, POWERS[name], given
        self.middle, self.rows = cuts[len(cuts) // 2], sharpness**-2
        low, high = np.sort(np.log(_long(support(prior, 0))) / self.power)
        centre, width = centre_and_width(prior)
        centre = max(centre, 0)
        own, cuts = np.log(_long(centre or width)) / self.power, np.log(_long(cuts))
        edges = [cuts, cuts[len(cuts) // 2] + ladder(max(np.ptp(cuts), 1e-9), 200)]
        edges += [own + ladder(min(width / (centre or width), 1), 2)]
        edges += [math.log(mark) + ladder(4 * sharpness, 2) for mark in marks if mark > 0]
        edges = np.unique(np.clip(np.concatenate(edges), max(low, -400), min(high, 400)))
        self.top = self._logs(rule(edges)[0], LONG)[0].max()
        panels, sums = self._refine(list(pairwise(edges)))
        if arithmetic is not LONG:
            sums = np.array([self._sum(panel, arithmetic) for panel in panels])
        self.total = sums[:, 0].sum()
        self.log_total = arithmetic.log(self.total) + arithmetic.number(self.top)
        self.means = sums[:, 1:].sum(axis=0) / self.total
        self.below = np.array([sums[panels[:, 1] <= cut, 0].sum() / self.total for cut in cuts])
        heights = np.exp(self._logs(cuts, LONG)[0] - self.top - cuts)
        self.heights = heights.astype(float) / float(self.total)

    def _logs(self, t, arithmetic):
        if len(t) > 16:
            return (np.concatenate([self._logs(part, arithmetic)[0] for part in t.reshape(-1, 16)]),)
        t = arithmetic.number(t)
        sigma, declared = arithmetic.exp(t), arithmetic.exp(t * self.power)
        own = log_prior(self.prior, arithmetic)(declared, declared - centre_and_width(self.prior)[0])
        logs, rows = self.given(sigma, arithmetic)
        offset = sigma - self.middle
        return logs + own + t * self.power + math.log(abs(self.power)), [t**0, offset, offset**2, *rows]

    def _sum(self, panel, arithmetic=LONG):
        t, weights = rule(np.array(panel))
        logs, rows = self._logs(t, arithmetic)
        weights = arithmetic.exp(logs - arithmetic.number(self.top)) * arithmetic.number(weights)
        return np.where(weights > 0, np.array(rows) * weights, 0).sum(axis=1)

    def _refine(self, panels):
        """Halve each panel until that changes none of its sums. Those that hold nothing are dropped."""
        waiting, done = [(panel, self._sum(panel)) for panel in panels], []
        size = np.abs([whole for _, whole in waiting]).sum(axis=0)
        # A mean that is zero but for rounding is judged against its root mean square.
        scale = size.copy()
        scale[[1, 3]] += np.sqrt(size[[2, 4]] * size[0])
        tolerance = (1e-13 + 8 * np.finfo(np.longdouble).eps * (abs(self.top) + self.rows)) * scale
        while waiting:
            (left, right), whole = waiting.pop()
            if (np.abs(whole) <= 1e-22 * size).all():
                continue
            halves = [(half, self._sum(half)) for half in pairwise([left, (left + right) / 2, right])]
            assert len(done) + len(waiting) < 600, "the oracle did not converge"
            if (np.abs(halves[0][1] + halves[1][1] - whole) <= tolerance).all():
                done.append(((left, right), whole))
            else:
                waiting += halves
        return np.array([panel for panel, _ in done]), np.array([whole for _, whole in done])


def _errors(marginal, origin, moments, below, heights):
    """In posterior sd. Moments that the marginal denies are checked by the tests of existence."""
    moved = np.abs((below - LEVELS).astype(float)) / np.array(heights, float)
    errors = {"quantile": float(np.max(moved / marginal.unit_at(marginal.ppf(LEVELS)))) * marginal.unit}
    if math.isfinite(marginal.mean()):
        errors["mean"] = abs(float(moments[0] - (marginal.mean() - origin)))
    if math.isfinite(marginal.var()):
        errors["sd"] = abs(float((moments[1] - moments[0] ** 2) ** 0.5 - marginal.std()))
    return {key: error / marginal.unit for key, error in errors.items()}


def compare(posterior, location, scale, build, predictive=False):
    """The errors of a location's and a scale's marginals, of the evidence and of the predictive CDF."""
    origin = posterior[location].median()
    xs = _long(posterior[location].ppf(LEVELS)) - origin
    ys = _long(posterior.predictive.ppf(LEVELS[::2]) if predictive else []) - origin
    with np.errstate(all="ignore"), mpmath.workdps(DIGITS):
        oracle = build(origin, xs, ys, posterior[scale].ppf(LEVELS))
        of_scale, moments, below, heights, new = np.split(oracle.means, [2, 4, 9, 14])
        errors = {
            f"{label} {key}": error
            for label, rest in [
                (scale, (oracle.middle, of_scale, oracle.below, oracle.heights)),
                (location, (origin, moments, below, heights)),
            ]
            for key, error in _errors(posterior[label], *rest).items()
        }
        if posterior.log_evidence is not None:
            errors["evidence"] = abs(float(oracle.log_total - posterior.log_evidence))
    if predictive:
        points = (ys + origin).astype(float)
        heights = posterior.predictive.pdf(points) * posterior.predictive.unit_at(points)
        errors["predictive"] = float(np.max(np.abs(new - LEVELS[::2]) / heights))
    return errors


def normal_errors(posterior, case, arithmetic=LONG, predictive=False, observed=True):
    if jzs := case.prior.joint:
        # Rouder and others (2009): a Cauchy on the effect size, and p(σ²) ∝ 1/σ².
        mean_prior, name, scale_prior = tp.Cauchy(jzs.m0, jzs.r * tp.sigma), "sigma2", tp.Jeffreys()
    else:
        (name,) = (name for name in ("sigma", "sigma2", "phi") if name in case.prior.terms)
        mean_prior, scale_prior = case.prior["mu"], case.prior[name]
    n, mean, sd = (case.data.n, case.data.mean, case.data.sd) if observed else (0, 0.0, 0.0)
    marks = [sd, math.hypot(sd, mean - centre_and_width(mean_prior)[0])]

    def build(origin, xs, ys, cuts):
        given = sample_given((n, mean, sd), mean_prior, origin, xs, ys)
        return Oracle(name, scale_prior, given, marks, (2 * n + 1) ** -0.5, cuts, arithmetic)

    return compare(posterior, "mu", "sigma", build, predictive)


def hierarchical_errors(posterior, case, label="mu"):
    """Given τ, takes in one estimate at a time, as a Kalman filter does, with θ's own group last."""
    data, prior = case.data, case.prior["mu"]
    (last,) = posterior.entries[label][1] or (None,)

    def build(origin, xs, ys, cuts):
        def given(tau, arithmetic):
            groups = sorted(range(len(data.y)), key=lambda group: group == last)
            pairs = [(_long(data.y[group]) - origin, _long(data.se[group]) ** 2) for group in groups]
            if prior.name == "Flat":
                first, noise = pairs.pop(0)
                mean, variance = first + 0 * tau, noise + tau**2
            else:
                mean, variance = _long(prior.mu) - origin + 0 * tau, prior.sigma**2 + 0 * tau
            total = 0 * tau
            for at, (y, noise) in enumerate(pairs):
                if last is not None and at == len(pairs) - 1:
                    variance = variance + tau**2
                else:
                    noise = noise + tau**2
                both = variance + noise
                total -= (np.log(2 * np.pi * both) + (y - mean) ** 2 / both) / 2
                mean, variance = (noise * mean + variance * y) / both, variance * noise / both
            return normal_given(total, mean, variance, tau, xs, ys, arithmetic)

        return Oracle("tau", case.prior["tau"], given, [data.y.std(), data.se.min()], 0.3, cuts)

    return compare(posterior, label, "tau", build, predictive=last is None)
