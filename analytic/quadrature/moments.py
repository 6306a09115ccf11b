"""Moments of a quantity that is normal given a tabulated scale."""

import math
from collections.abc import Callable

import numpy as np

from truepost.analytic.quadrature.tabulated import Tabulated
from truepost.cases.validation import Array


def mixture_moments(
    scale: Tabulated, origin: float, given: Callable[[Array], tuple[Array, Array]], tail_index: float
) -> tuple[float, float]:
    """The mean and variance, by the laws of total expectation and total variance.

    `given` maps the scale's coordinate to the conditional mean, less `origin`, and sd.
    """
    if tail_index <= 1:
        return math.nan, math.inf
    size = float(given(scale.axis.coordinate(scale.ppf([0.5])))[1][0])
    offset = scale.expect(lambda t: given(t)[0], (math.inf, scale.tail_index), size)
    if tail_index <= 2:
        return origin + offset, math.inf

    def square(t: Array) -> Array:
        centre, sd = given(t)
        return np.asarray((centre - offset) ** 2 + sd**2)

    return origin + offset, scale.expect(square, (math.inf, min(tail_index - 2, scale.tail_index)))
