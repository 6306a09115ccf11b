"""Gaussian and Student t targets."""

import math
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import gammaln, ndtr, ndtri, stdtr, stdtrit

from truepost.analytic.distributions.base import MAX_SCORE, Marginal
from truepost.analytic.distributions.normal import Normal, normal_logpdf
from truepost.analytic.distributions.student_t import StudentT
from truepost.analytic.posterior import Posterior
from truepost.cases.parameters import Parameter
from truepost.cases.validation import Array, Point


class Gaussian(Posterior):
    """x = Lz, where L is lower triangular. With no `axes`, L is diagonal, and costs no matrix."""

    def __init__(self, variances: Array, axes: Array | None = None) -> None:
        self.parameters, self._root = [Parameter("x", variances.shape)], None
        self._sds = self._diagonal = np.sqrt(variances)
        if axes is not None:
            # By QR, since forming the covariance would square the condition number.
            upper = np.linalg.qr((axes * self._sds).T, mode="r")
            self._root = root = upper.T * np.sign(np.diag(upper))
            self._sds, self._diagonal = np.linalg.norm(root, axis=1), np.diag(root)

    def marginal(self, name: str, index: Any = None) -> Marginal:
        return Normal(0, self._sds[index])

    def logpdf(self, point: Point) -> Array:
        return np.asarray(normal_logpdf(self.to_scores(point), 0, 1).sum(axis=-1) - np.log(self._diagonal).sum())

    def to_scores(self, point: Point) -> Array:
        x = np.asarray(point["x"])
        if self._root is None:
            return np.asarray(x / self._sds)
        rows = x.reshape(-1, len(self._root))
        return np.asarray(solve_triangular(self._root, rows.T, lower=True, check_finite=False).T.reshape(x.shape))

    def from_scores(self, scores: Array) -> Point:
        return {"x": scores * self._sds if self._root is None else scores @ self._root.T}


class MultivariateT(Posterior):
    """Given j entries, the next is a t on ν + j degrees of freedom, with a squared scale of (ν + Σx²)/(ν + j)."""

    def __init__(self, dimension: int, nu: float) -> None:
        self.parameters, self.nu, self._df = [Parameter("x", (dimension,))], nu, nu + np.arange(dimension)
        self._marginal = StudentT(nu, 0.0, 1.0)

    def marginal(self, name: str, index: Any = None) -> Marginal:
        return self._marginal

    def logpdf(self, point: Point) -> Array:
        nu, size = self.nu, len(self._df)
        constant = gammaln((nu + size) / 2) - gammaln(nu / 2) - size / 2 * math.log(nu * math.pi)
        return np.asarray(constant - (nu + size) / 2 * np.log1p(np.square(point["x"]).sum(axis=-1) / nu))

    def to_scores(self, point: Point) -> Array:
        x = np.asarray(point["x"])
        earlier = np.cumulative_sum(x[..., :-1] ** 2, axis=-1, include_initial=True)
        tails = stdtr(self._df, -np.abs(x) * np.sqrt(self._df / (self.nu + earlier)))
        return np.asarray(np.sign(x) * np.minimum(-ndtri(tails), MAX_SCORE))

    def from_scores(self, scores: Array) -> Point:
        ratios = -np.sign(scores) * stdtrit(self._df, ndtr(-np.abs(scores))) / np.sqrt(self._df)
        growth = np.cumulative_prod(1 + ratios[..., :-1] ** 2, axis=-1, include_initial=True)
        return {"x": ratios * np.sqrt(self.nu * growth)}
