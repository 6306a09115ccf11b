"""The Student t, on SciPy's special functions: importing scipy.stats would double `truepost exact`'s time."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtr, stdtrit

from truepost.analytic.distributions import priors as densities
from truepost.analytic.distributions.base import Marginal
from truepost.cases.validation import Array

# SciPy squares its argument, which overflows within the tails of v ≪ 1. Beyond this they are a pure power.
_FAR = 1e100


class StudentT(Marginal):
    """It has a mean only for v > 1, and a variance only for v > 2."""

    def __init__(self, v: float, centre: float, scale: float) -> None:
        self.v, self.centre, self.scale = v, centre, scale
        self._density = densities.student_t(v, centre, scale)

    def logpdf(self, x: ArrayLike) -> Any:
        return self._density.at(np.asarray(x, dtype=float))[()]

    def _pdf(self, x: Array) -> Array:
        return np.asarray(np.exp(self._density.at(x)))

    def _tail(self, x: Array, upper: bool) -> Array:
        z = (x - self.centre) / (self.scale if upper else -self.scale)
        outer = stdtr(self.v, -_FAR) * np.abs(z / _FAR) ** -self.v
        return np.asarray(np.where(np.abs(z) > _FAR, np.where(z > 0, outer, 1 - outer), stdtr(self.v, -z)))

    def _quantile(self, tail: Array, upper: bool) -> Array:
        with np.errstate(over="ignore"):
            ratio = stdtr(self.v, -_FAR) / tail
            z = np.where(ratio > 1, _FAR * ratio ** (1 / self.v), -stdtrit(self.v, tail))
            return np.asarray(self.centre + (self.scale if upper else -self.scale) * z)

    def mean(self) -> float:
        return self.centre if self.v > 1 else math.nan

    def var(self) -> float:
        return self.scale**2 * self.v / (self.v - 2) if self.v > 2 else math.inf
