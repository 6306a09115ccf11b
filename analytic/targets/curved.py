"""The funnel, the banana and Rosenbrock's valley. In each, one entry is normal, and others are normal given it.

Those others' marginals are sums over the first by the trapezoid rule, whose error falls exponentially with its step.
"""

import math
from functools import cached_property
from typing import Any

import numpy as np

from truepost.analytic.distributions.base import Marginal
from truepost.analytic.distributions.mixture import Mixture
from truepost.analytic.distributions.normal import Normal, normal_logpdf
from truepost.analytic.posterior import Posterior
from truepost.cases.parameters import Parameter
from truepost.cases.validation import Array, Point

# Beyond this a standard normal has 1e-25 of its mass.
_REACH = 10.5


def _trapezoid(width: float) -> tuple[Array, Array]:
    """Nodes and weights for the mean of a function of a standard normal, whose finest detail has this `width`."""
    nodes = np.linspace(-_REACH, _REACH, 1 + math.ceil(2 * _REACH / (0.6 * min(width, 1))))
    return nodes, np.exp(-(nodes**2) / 2)


def _noisy_parabola(a: float, b: float, c: float, noise: float) -> Marginal:
    """Of az² + bz + c, plus normal noise."""
    z, weights = _trapezoid(noise / max(2 * a * _REACH + b, noise))
    return Mixture(weights, c, (a * z + b) * z, np.array(noise), lambda: (a + c, 2 * a**2 + b**2 + noise**2))


class _NormalGivenEarlier(Posterior):
    method = "closed form, and quadrature for the marginals"
    numerical_error = 1e-11

    def _log_sds(self, point: Point) -> Any:
        """The sum of the logarithms of the conditional sds."""
        raise NotImplementedError

    def logpdf(self, point: Point) -> Array:
        return np.asarray(normal_logpdf(self.to_scores(point), 0, 1).sum(axis=-1) - self._log_sds(point))


class Funnel(_NormalGivenEarlier):
    """v ~ N(0, σ), and each x ~ N(0, exp(v/2))."""

    scale = "v"

    def __init__(self, dimension: int, sigma: float) -> None:
        self.parameters, self.sigma = [Parameter("v"), Parameter("x", (dimension - 1,))], sigma

    def marginal(self, name: str, index: Any = None) -> Marginal:
        return Normal(0, self.sigma) if name == "v" else self._of_x

    @cached_property
    def _of_x(self) -> Marginal:
        z, weights = _trapezoid(0.3 / self.sigma)
        return Mixture(weights, 0, np.array(0), np.exp(self.sigma * z / 2), lambda: (0, math.exp(self.sigma**2 / 2)))

    def _log_sds(self, point: Point) -> Any:
        return math.log(self.sigma) + np.shape(point["x"])[-1] * np.asarray(point["v"]) / 2

    def to_scores(self, point: Point) -> Array:
        v = np.asarray(point["v"])[..., None]
        return np.concatenate([v / self.sigma, point["x"] * np.exp(-v / 2)], axis=-1)

    def from_scores(self, scores: Array) -> Point:
        return {"v": self.sigma * scores[..., 0], "x": scores[..., 1:] * np.exp(self.sigma * scores[..., :1] / 2)}


class Banana(_NormalGivenEarlier):
    """x₀ ~ N(0, 10) and x₁ ~ N(b·(x₀² − 100), 1). The rest are standard normals."""

    def __init__(self, dimension: int, curvature: float) -> None:
        self.parameters, self._bend = [Parameter("x", (dimension,))], 100 * curvature

    def marginal(self, name: str, index: Any = None) -> Marginal:
        return _noisy_parabola(self._bend, 0, -self._bend, 1) if index == 1 else Normal(0, 1 if index else 10)

    def _log_sds(self, point: Point) -> Any:
        return math.log(10)

    def to_scores(self, point: Point) -> Array:
        z = np.array(point["x"], float)
        z[..., 0] /= 10
        z[..., 1] -= self._bend * (z[..., 0] ** 2 - 1)
        return z

    def from_scores(self, scores: Array) -> Point:
        x = np.array(scores, float)
        x[..., 1] += self._bend * (x[..., 0] ** 2 - 1)
        x[..., 0] *= 10
        return {"x": x}


class Rosenbrock(_NormalGivenEarlier):
    """Each x ~ N(1, 1), and its y ~ N(x², width)."""

    def __init__(self, dimension: int, width: float) -> None:
        self._pairs, self._width = dimension // 2, width
        self.parameters = [Parameter(name, (self._pairs,)) for name in "xy"]
        self._of = {"x": Normal(1, 1), "y": _noisy_parabola(1, 2, 1, width)}

    def marginal(self, name: str, index: Any = None) -> Marginal:
        return self._of[name]

    def _log_sds(self, point: Point) -> Any:
        return self._pairs * math.log(self._width)

    def to_scores(self, point: Point) -> Array:
        x, y = np.asarray(point["x"]), np.asarray(point["y"])
        return np.concatenate([x - 1, (y - x**2) / self._width], axis=-1)

    def from_scores(self, scores: Array) -> Point:
        x = 1 + scores[..., : self._pairs]
        return {"x": x, "y": x**2 + self._width * scores[..., self._pairs :]}
