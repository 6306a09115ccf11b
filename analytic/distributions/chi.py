"""What the conjugate normal models share: σ² = squares / χ²_v."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from truepost.analytic.distributions.base import Marginal, Power
from truepost.analytic.distributions.gamma import gamma_marginal
from truepost.analytic.distributions.special import log_gamma_excess, log_gamma_kernel
from truepost.cases.validation import Array


def log_evidence_of_squares(v0: float, squares0: float, n: int, added: float) -> float:
    """log [Γ(v_n/2)/Γ(v0/2) · squares0^(v0/2) / squares_n^(v_n/2) · π^(−n/2)], with no large cancellation."""
    if n == 0:
        return 0.0
    return (
        log_gamma_excess(v0 / 2, n / 2)
        - v0 / 2 * math.log1p(added / squares0)
        - n / 2 * math.log(2 * math.pi * (squares0 + added) / (v0 + n))
    )


@dataclass(frozen=True)
class ScaledChi:
    """The scale whose precision is φ ~ Gamma(v/2, rate squares/2)."""

    v: float
    squares: float

    @cached_property
    def _phi(self) -> Marginal:
        return gamma_marginal(self.v / 2, self.squares / 2)

    def marginal(self, name: str) -> Marginal:
        """That of "phi", "sigma2" or "sigma"."""
        if name == "phi":
            return self._phi
        power = -1.0 if name == "sigma2" else -0.5
        mean, variance = self._moments_of_variance() if name == "sigma2" else self._moments_of_sigma()
        return Power(self._phi, power, lambda: mean, lambda: variance)

    def logpdf(self, sigma: Array) -> Array:
        return np.asarray(log_gamma_kernel(self.v / 2, self.squares / self.v / sigma**2) + np.log(2 / sigma))

    def _moments_of_variance(self) -> tuple[float, float]:
        mean = self.squares / (self.v - 2) if self.v > 2 else math.inf
        return mean, 2 * mean * (mean / (self.v - 4)) if self.v > 4 else math.inf

    def _moments_of_sigma(self) -> tuple[float, float]:
        if self.v <= 1:
            return math.inf, math.inf
        if self.v <= 2:
            ratio = math.exp(math.lgamma((self.v - 1) / 2) - math.lgamma(self.v / 2))
            return math.sqrt(self.squares / 2) * ratio, math.inf
        # g = log(E[σ] / √E[σ²]). It tends to 0, so for large v its series replaces the difference.
        x = self.v / 2 - 1
        if x > 12:
            g = float(np.polyval([-31 / 18432, 17 / 14336, -1 / 640, 1 / 192, -1 / 8], x**-2)) / x
        else:
            g = log_gamma_excess(x, 0.5) + math.log1p(0.5 / x) / 2
        mean_square = self.squares / (self.v - 2)
        return math.sqrt(mean_square) * math.exp(g), -mean_square * math.expm1(2 * g)
