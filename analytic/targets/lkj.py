"""The LKJ distribution of a correlation matrix, p(R) ∝ det(R)^(η − 1).

Lewandowski, Kurowicka and Joe (2009): the correlation of i and j given all before j is an independent
Beta(b, b) on (−1, 1), with b = η + (n − 2 − j)/2.
"""

import math
from typing import Any

import numpy as np
from scipy import stats
from scipy.special import betainc, betaincinv, betaln, ndtr, ndtri

from truepost.analytic.distributions.base import MAX_SCORE, ClosedForm, Marginal
from truepost.analytic.posterior import Posterior
from truepost.cases.parameters import Domain, Parameter
from truepost.cases.validation import Array, Point


class Lkj(Posterior):
    numerical_error = 1e-11

    def __init__(self, size: int, eta: float) -> None:
        self.parameters, self._size, self._eta = [Parameter("R", (size, size), Domain.CORRELATION)], size, eta
        self._lower = np.tril_indices(size, -1)
        self._shapes = shapes = eta + (size - 2 - self._lower[1]) / 2
        self._log_constant = float(((2 * shapes - 1) * math.log(2) + betaln(shapes, shapes)).sum())
        self._marginal = ClosedForm(stats.beta(shapes[0], shapes[0], -1, 2))

    def marginal(self, name: str, index: Any = None) -> Marginal:
        return self._marginal

    def logpdf(self, point: Point) -> Array:
        eigenvalues = np.linalg.eigvalsh(np.nan_to_num(point["R"]))
        with np.errstate(all="ignore"):
            found = (self._eta - 1) * np.log(eigenvalues).sum(axis=-1) - self._log_constant
        return np.where(eigenvalues[..., 0] > 0, found, -np.inf)

    def to_scores(self, point: Point) -> Array:
        valid = np.isfinite(self.logpdf(point))[..., None]
        factor = np.linalg.cholesky(np.where(valid[..., None], point["R"], np.eye(self._size)))
        # What is left of each row's unit length, from each column on.
        left = np.sqrt(np.cumsum(factor[..., ::-1] ** 2, axis=-1)[..., ::-1])
        partial = factor[..., *self._lower] / left[..., *self._lower]
        tails = betainc(self._shapes, self._shapes, (1 - np.abs(partial)) / 2)
        return np.where(valid, np.sign(partial) * np.minimum(-ndtri(tails), MAX_SCORE), np.nan)

    def from_scores(self, scores: Array) -> Point:
        unit = np.eye(self._size)
        partial = np.tile(unit, (*scores.shape[:-1], 1, 1))
        halves = betaincinv(self._shapes, self._shapes, ndtr(-np.abs(scores)))
        partial[..., *self._lower] = np.sign(scores) * (1 - 2 * halves)
        factor = partial * np.sqrt(np.cumulative_prod(1 - partial[..., :-1] ** 2, axis=-1, include_initial=True))
        return {"R": np.where(unit == 1, 1, factor @ factor.mT)}
