"""Where a distribution is evaluated, and how far off it may be there."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from truepost.analytic.twins.joint import Joint, flattened
from truepost.cases.validation import Array

# No data set is likely to hold a value from further out.
LEAST_TAIL = 1e-12
# An error e in the log density of n observations moves their posterior by about e·√n sd. So this is 0.01 sd, which
# the finest run would only just show, for a million observations.
BULK_ERROR = 1e-5
# Fewer observations lie in a tail, so more is allowed there, up to an error that would matter in a single one.
MAX_ERROR = 0.3
_TAILS = np.array([1e-20, 2e-12, 1e-9, 1e-6, 1e-4, 1e-3, 0.01])
# The square of a larger or a smaller value is no double.
_LARGEST = 1e100
_ROUNDING = 8 * np.finfo(float).eps
_FEW_INTEGERS = 60


@dataclass(frozen=True)
class Points:
    values: Array
    tails: Array
    """The probability of a value at least as far out."""

    @property
    def allowed(self) -> Array:
        """The error of a log density or log probability that could not move a posterior."""
        return allowed_error(self.tails)


def allowed_error(tails: Array) -> Array:
    with np.errstate(divide="ignore"):
        return np.where(tails < LEAST_TAIL, np.inf, np.minimum(BULK_ERROR / np.sqrt(2 * tails), MAX_ERROR))


def levels_of(extreme: bool, least_tail: float) -> Array:
    """Normal scores: one from each of many equal slices of the probability, then the tails'."""
    count, tails = 9 if extreme else 101, _TAILS[least_tail <= _TAILS]
    bulk = ndtri((np.arange(count) + np.random.default_rng(0).uniform(0.1, 0.9, count)) / count)
    return np.concatenate(
        [bulk[np.argsort(np.abs(bulk))], np.column_stack([ndtri(tails), -ndtri(tails)])[::-1].ravel()]
    )


def points_of(exact: Joint, levels: Array, least_tail: float) -> Points:
    """Inside the support, the most central first."""
    if (one := exact.scalar) is None:
        scores = np.random.default_rng(0).standard_normal((20, exact.size)) * np.linspace(0.3, 2.2, 20)[:, None]
        values, tails = exact.from_scores(scores), ndtr(-np.abs(scores).max(axis=1))
        kept = tails >= least_tail
    else:
        values, (low, high) = one.from_score(levels), one.support()
        if one.integer and high - low < _FEW_INTEGERS:
            values = np.append(values, np.arange(low, high + 1))
        values = values[np.sort(np.unique(values, return_index=True)[1])]
        tails = np.minimum(one.cdf(values), one.sf(values) + one.mass(values)) if one.proper else 0 * values + 0.5
        if one.integer:
            # A category between two others may be rarer than either tail.
            tails = np.minimum(tails, one.mass(values) * (1 + np.ptp(one.ppf([0.01, 0.99]))))
        kept = (one.mass(values) > 0) | ((low < values) & (values < high) & (np.abs(values) > 1 / _LARGEST))
    kept &= (np.abs(flattened(values)) < _LARGEST).all(axis=1) & np.isfinite(exact.logpdf(values))
    return Points(values[kept], np.minimum(tails[kept], 0.5))


def rounding_of(function: Callable[[Array], Array], exact: Joint, values: Array) -> Array:
    """How far the last bits of the values move the function. No formula can be blamed for that much."""
    if exact.scalar:
        fixed, signs = exact.scalar.mass(values) > 0, np.array(1)
    else:
        fixed, signs = np.full(len(values), exact.integer), np.resize([1, 1, -1], values.shape[1:])
    with np.errstate(all="ignore"):
        middle = function(values)
        moves = [np.abs(function(values * (1 + side * signs * _ROUNDING)) - middle) for side in (-1, 1)]
    return np.where(fixed, 0, np.nan_to_num(np.maximum(*moves), nan=np.inf, posinf=np.inf))
