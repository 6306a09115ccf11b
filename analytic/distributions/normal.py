"""The normal distribution, on SciPy's special functions. A frozen one takes a millisecond to make."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr, ndtri

from truepost.analytic.distributions.base import Marginal
from truepost.analytic.distributions.special import LOG_ROOT_TWO_PI
from truepost.cases.validation import Array


def normal_logpdf(x: ArrayLike, mean: Any, sd: Any) -> Array:
    return np.asarray(-(((np.asarray(x) - mean) / sd) ** 2) / 2 - np.log(sd) - LOG_ROOT_TWO_PI)


class Normal(Marginal):
    def __init__(self, centre: float, sd: float) -> None:
        self.centre, self.sd = float(centre), float(sd)

    def logpdf(self, x: ArrayLike) -> Any:
        return normal_logpdf(x, self.centre, self.sd)[()]

    def _pdf(self, x: Array) -> Array:
        return np.asarray(np.exp(self.logpdf(x)))

    def _tail(self, x: Array, upper: bool) -> Array:
        return np.asarray(ndtr((x - self.centre) / (-self.sd if upper else self.sd)))

    def _quantile(self, tail: Array, upper: bool) -> Array:
        return np.asarray(self.centre + (-self.sd if upper else self.sd) * ndtri(tail))

    def mean(self) -> float:
        return self.centre

    def var(self) -> float:
        return self.sd**2
