"""Ratios of gamma functions, without the cancellation that costs `gammaln` and `betaln` their digits."""

import math

import numpy as np

from truepost.cases.validation import Array

LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2


def stirling_remainder(x: float) -> float:
    """log Γ(x) − [(x − ½)·log x − x + log √2π]."""
    if x < 15:
        return math.lgamma(x) - (x - 0.5) * math.log(x) + x - LOG_ROOT_TWO_PI
    return float(np.polyval([1 / 1188, -1 / 1680, 1 / 1260, -1 / 360, 1 / 12], x**-2)) / x


def log_gamma_excess(x: float, step: float) -> float:
    """log [Γ(x + step) / Γ(x) / (x + step)^step]."""
    return (x - 0.5) * math.log1p(step / x) - step + stirling_remainder(x + step) - stirling_remainder(x)


def log_student_t(z: Array, nu: float) -> Array:
    """The log density of the standard Student t."""
    constant = log_gamma_excess(nu / 2, 0.5) + math.log1p(1 / nu) / 2 - LOG_ROOT_TWO_PI
    return np.asarray(constant - (nu + 1) / 2 * np.log1p(z * z / nu))


def log_gamma_kernel(alpha: float, ratio: Array) -> Array:
    """The log density of log x for x ~ Gamma(α, β), at x = ratio·α/β."""
    constant = math.log(alpha) / 2 - LOG_ROOT_TWO_PI - stirling_remainder(alpha)
    return np.asarray(constant + alpha * (np.log(ratio) - (ratio - 1)))
