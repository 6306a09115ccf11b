"""The gamma distribution, accurate at any shape."""

import math

import numpy as np
from scipy import stats

from truepost.analytic import adaptive
from truepost.analytic.densities import gamma
from truepost.analytic.marginal import ClosedForm, Marginal
from truepost.analytic.scale_axis import ScaleAxis, ScalePrior
from truepost.analytic.tabulated import Tabulated
from truepost.cases.arrays import Array

# Beyond this shape SciPy's density loses digits, and its series for the lower tail stops unconverged.
LARGEST_CLOSED_SHAPE = 2e4


def gamma_marginal(shape: float, rate: float) -> Marginal:
    if shape <= LARGEST_CLOSED_SHAPE:
        return ClosedForm(stats.gamma(shape, scale=1 / rate))
    axis = ScaleAxis("the rate", ScalePrior(gamma(shape, rate), 1.0), [], 1 / math.sqrt(shape), (0, 0))

    def log_density(t: Array) -> Array:
        # t − (e^t − 1), by its series where the difference would cancel.
        series = -(t**2) * np.polyval([1 / math.factorial(order) for order in range(9, 1, -1)], t)
        return np.asarray(shape * np.where(np.abs(t) < 0.05, series, t - np.expm1(t)))

    return Tabulated(adaptive.integrate(log_density, [axis.edges], [axis.emphasis]), 0, axis, math.inf)
