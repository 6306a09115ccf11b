"""The log density of each prior, in the form that quadrature needs.

The formulas are written out because SciPy's underflow in far tails, and take the value where
precision needs the offset from the centre.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy.special import ndtr

from truepost.analytic.distributions.declared import twin_of
from truepost.analytic.distributions.special import LOG_ROOT_TWO_PI, log_gamma_kernel, log_student_t
from truepost.analytic.quadrature.survey import Survey
from truepost.cases.errors import AccuracyError, InputError, PriorError
from truepost.cases.priors.declaration import Distribution
from truepost.cases.validation import Array

POSITIVE = (0.0, math.inf)


@dataclass(frozen=True)
class Density:
    """`log_density` takes the offset from `origin`, and need only hold inside the support."""

    log_density: Callable[[Array], Array]
    origin: float = 0.0
    width: float = 1.0
    """The size of a typical offset."""
    support: tuple[float, float] = (-math.inf, math.inf)
    proper: bool = True
    landmarks: tuple[float, ...] = ()
    """Values near which the density may have detail of its own."""
    variance: "Callable[[], Density] | None" = None
    """Where the offset is normal given a random variance, the density of that variance."""
    surveyed: bool = False
    """Whether it is a twin or a user's: smooth only between its landmarks, and evaluated at rounded values."""

    def at(self, x: Array) -> Array:
        """The log density of a value, anywhere."""
        with np.errstate(all="ignore"):
            inside = (x >= self.support[0]) & (x <= self.support[1])
            return np.where(inside, self.log_density(x - self.origin), -np.inf)

    def scattered(self, count: int, rng: np.random.Generator) -> Array:
        """Values from all over it, for a search to start from. Some may be outside the support."""
        (low, high), z = self.support, rng.standard_normal(count)
        if math.isfinite(high - low):
            values = rng.uniform(low, high, count)
        else:
            values = low + self.width * np.exp(2 * z) if low == 0 else self.origin + self.width * z
        values[1::4] = self.origin + self.width * z[1::4]
        if self.surveyed and self.landmarks:
            # These show its spikes.
            values[1::2] = np.resize(rng.permutation(self.landmarks), count // 2)
        return values

    def decay(self, side: int, toward_zero: bool = False) -> float:
        """The rate r at which mass per unit of log |offset| falls off, as |offset|^∓r, at one end.

        It is infinite for a bounded end and for one lighter than any power.
        """
        if (self.support[0] > 0) if toward_zero else math.isfinite(self.support[side > 0]):
            return math.inf
        step = -20.0 if toward_zero else 20.0
        offsets = side * self.width * np.exp(step * np.arange(2, 5)) - (self.origin if toward_zero else 0)
        with np.errstate(all="ignore"):
            near, far = -(np.diff(self.log_density(offsets)) + step) / abs(step)
            # Rounded, so that a moment on the very edge of existing is seen not to.
            return round(float(far), 12) if abs(far - near) < 1e-4 else math.inf

    @cached_property
    def tail_index(self) -> float:
        """Moments below this order exist."""
        return min(self.decay(-1), self.decay(1))


def normal(mu: float, sigma: float) -> Density:
    return Density(lambda d: -((d / sigma) ** 2) / 2 - math.log(sigma) - LOG_ROOT_TWO_PI, mu, sigma)


def student_t(nu: float, mu: float, sigma: float) -> Density:
    variance = partial(inverse_gamma, nu / 2, nu * sigma**2 / 2)
    return Density(lambda d: log_student_t(d / sigma, nu) - math.log(sigma), mu, sigma, variance=variance)


def laplace(mu: float, b: float) -> Density:
    variance = partial(gamma, 1, 1 / (2 * b**2))
    return Density(lambda d: -np.abs(d) / b - math.log(2 * b), mu, b, landmarks=(mu,), variance=variance)


def uniform(lower: float, upper: float) -> Density:
    width = upper - lower
    return Density(lambda d: np.full(np.shape(d), -math.log(width)), 0.0, width, (lower, upper))


def truncated_normal(mu: float, sigma: float, lower: float, upper: float) -> Density:
    """Offsets are from the highest point, so that a bound far out in the tail costs no digits."""
    import mpmath  # Slow to import, and few priors need it.

    origin = min(max(mu, lower), upper)
    with mpmath.workdps(50):
        a, b, peak = ((mpmath.mpf(x) - mu) / sigma for x in (lower, upper, origin))
        mass = mpmath.ncdf(-a) - mpmath.ncdf(-b) if a > 0 else mpmath.ncdf(b) - mpmath.ncdf(a)
        constant, gap = float(mpmath.log(mpmath.npdf(peak) / mass / sigma)), float(peak)
    return Density(lambda d: constant - d / sigma * (d / sigma / 2 + gap), origin, sigma, (lower, upper))


def half(whole: Density) -> Density:
    return Density(lambda x: whole.log_density(x) + math.log(2), 0.0, whole.width, POSITIVE)


def log_normal(mu: float, sigma: float) -> Density:
    if abs(mu) > 250:
        raise PriorError(f"LogNormal takes the mean of the logarithm, and exp({mu:g}) is out of range.")
    whole = normal(0, sigma).log_density
    return Density(lambda x: whole(np.log(x) - mu) - np.log(x), 0.0, math.exp(mu), POSITIVE)


def gamma(alpha: float, beta: float) -> Density:
    """Shape α and rate β."""
    return Density(lambda x: log_gamma_kernel(alpha, x * beta / alpha) - np.log(x), 0.0, alpha / beta, POSITIVE)


def inverse_gamma(alpha: float, beta: float) -> Density:
    """1/x has shape α and rate β."""
    return Density(lambda x: log_gamma_kernel(alpha, beta / alpha / x) - np.log(x), 0.0, beta / alpha, POSITIVE)


BUILT_IN: dict[str, Callable[..., Density]] = {
    "Normal": normal,
    "StudentT": student_t,
    "Cauchy": lambda alpha, beta: student_t(1, alpha, beta),
    "Laplace": laplace,
    "Uniform": uniform,
    "TruncatedNormal": truncated_normal,
    "Flat": lambda: Density(np.zeros_like, proper=False),
    "HalfNormal": lambda sigma: half(normal(0, sigma)),
    "HalfCauchy": lambda beta: half(student_t(1, 0, beta)),
    "HalfStudentT": lambda nu, sigma: half(student_t(nu, 0, sigma)),
    "Exponential": lambda lam: gamma(1, lam),
    "LogNormal": log_normal,
    "Gamma": gamma,
    "InverseGamma": inverse_gamma,
    "HalfFlat": lambda: Density(np.zeros_like, support=POSITIVE, proper=False),
    "Jeffreys": lambda: Density(lambda x: -np.log(x), support=POSITIVE, proper=False),
}


def density_of(distribution: Distribution) -> Density:
    if distribution.built_in in BUILT_IN and distribution.usual:
        return BUILT_IN[distribution.name](**distribution.arguments)
    return _surveyed(distribution)


def mean_density_of(distribution: Distribution) -> Density:
    """These four are written for a logarithmic axis. On a mean's, only a survey shows the grid where they peak."""
    for_scales = distribution.built_in in ("Exponential", "LogNormal", "Gamma", "InverseGamma")
    return _surveyed(distribution) if for_scales else density_of(distribution)


def _surveyed(distribution: Distribution) -> Density:
    levels = ndtr(np.linspace(-5, 5, 21))
    try:
        frozen = twin_of(distribution)
        low, high = map(float, frozen.support())
        quantiles = np.asarray(frozen.ppf(levels), dtype=float)
        frozen.logpdf(quantiles)
    except Exception as problem:
        if isinstance(problem, InputError):
            raise
        if distribution.built_in:
            raise AccuracyError(f"The arguments of {distribution} are beyond double precision.") from problem
        raise PriorError(
            f"exact= of {distribution.name} must return a frozen continuous SciPy distribution, "
            f"but using it raised {type(problem).__name__}: {problem}"
        ) from problem
    if not np.isfinite(quantiles).all():
        if distribution.built_in:
            raise AccuracyError(f"The quantiles of {distribution} are beyond double precision.")
        raise PriorError(f"{distribution} has arguments that SciPy's distribution does not accept.")
    # Rounding must not push a node at a bound out of the support.
    inside = np.nextafter(low, high), np.nextafter(high, low)
    median, spread = float(quantiles[10]), float(quantiles[12] - quantiles[8]) / 2
    origin, width = (0.0, median) if low >= 0 else (median, spread)
    survey = Survey(str(distribution), frozen, levels, quantiles, median, spread)

    def log_density(offset: Array) -> Array:
        logs = frozen.logpdf(np.clip(np.asarray(origin + offset, dtype=float), *inside))
        # A formula may give 0·∞ at an end. The survey has found all the mass without such points.
        return np.asarray(np.fmax(logs, -np.inf) - survey.log_total)

    return Density(
        log_density,
        origin,
        width,
        (low, high),
        landmarks=tuple(survey.landmarks),
        surveyed=True,
    )
