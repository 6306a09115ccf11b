"""Linear regression under the normal-inverse-gamma prior, and under its reference limit.

    σ² ~ InverseGamma(v0/2, v0·s2_0/2)        β_j | σ ~ Normal(m0_j, variance σ²/n0_j)

The prior acts as extra rows √n0·(β − m0). With QR of the design and those rows together, m is their
least-squares fit, R(β − m)/σ is standard normal, and σ² = (v0·s2_0 + residual squares) / χ²_(v0+n).
XᵀX is never formed, since that would square the condition number.
"""

import math
from collections.abc import Mapping
from functools import cached_property

import numpy as np
from scipy import linalg

from truepost.analytic.distributions.base import Marginal
from truepost.analytic.distributions.chi import ScaledChi, log_evidence_of_squares
from truepost.analytic.distributions.special import LOG_ROOT_TWO_PI
from truepost.analytic.distributions.student_t import StudentT
from truepost.analytic.posterior import Posterior
from truepost.analytic.quadrature.adaptive import MAX_ERROR
from truepost.cases.errors import AccuracyError, ImproperPosteriorError
from truepost.cases.families.regression import Regression
from truepost.cases.parameters import SIGMA, Parameter
from truepost.cases.priors.prior import Prior
from truepost.cases.validation import Array, Point

_EPSILON = float(np.finfo(float).eps)


class RegressionPosterior(Posterior):
    """β | σ ~ Normal(m, σ²(RᵀR)⁻¹) with σ from `chi`."""

    scale = "sigma"

    def __init__(self, data: Regression, m: Array, root: Array, chi: ScaledChi, prior: Posterior | None) -> None:
        self.parameters = Parameter("beta", coords={"coefficient": data.coefficients}), SIGMA
        self.m, self.root, self.chi, self._prior = m, root, chi, prior
        self._inverse_root = linalg.solve_triangular(root, np.eye(len(m)))
        self._typical_row = data.design.mean(axis=0)

    def marginal(self, name: str, index: int | None = None) -> Marginal:
        if index is None:
            return self.chi.marginal(name)
        return self._student_t(float(self.m[index]), math.hypot(*self._inverse_root[index]))

    @cached_property
    def predictive(self) -> Marginal:
        spread = linalg.solve_triangular(self.root, self._typical_row, trans="T")
        return self._student_t(float(self._typical_row @ self.m), math.hypot(1, *spread))

    def _student_t(self, centre: float, multiple: float) -> Marginal:
        return StudentT(self.chi.v, centre, multiple * math.sqrt(self.chi.squares / self.chi.v))

    def _whitened(self, point: Point) -> Array:
        return np.asarray((point["beta"] - self.m) @ self.root.T / np.asarray(point["sigma"])[..., None])

    def logpdf(self, point: Point) -> Array:
        sigma = np.asarray(point["sigma"], dtype=float)
        with np.errstate(all="ignore"):
            volume = np.log(np.diag(self.root)).sum() - len(self.m) * (np.log(sigma) + LOG_ROOT_TWO_PI)
            total = self.chi.logpdf(sigma) + volume - (self._whitened(point) ** 2).sum(axis=-1) / 2
        return np.where(sigma > 0, total, -np.inf)

    def to_scores(self, point: Point) -> Array:
        of_sigma = np.asarray(self["sigma"].to_score(point["sigma"]))
        return np.concatenate([self._whitened(point), of_sigma[..., None]], -1)

    def from_scores(self, scores: Array) -> Point:
        sigma = np.asarray(self["sigma"].from_score(scores[..., -1]))
        return {"beta": self.m + sigma[..., None] * (scores[..., :-1] @ self._inverse_root.T), "sigma": sigma}

    @property
    def prior(self) -> Posterior | None:
        return self._prior

    @property
    def hyperparameters(self) -> Mapping[str, float]:
        return {"s2": self.chi.squares / self.chi.v, "v": self.chi.v}


def regression_posterior(data: Regression, prior: Prior) -> Posterior:
    if prior.joint is None:
        from truepost.analytic.families.independent_regression import independent_posterior

        return independent_posterior(data, prior)
    design, declared = data.design, prior.require_joint("NormalInverseGamma", "Reference")
    n, size = design.shape
    if declared.name == "Reference":
        if n <= size:
            raise ImproperPosteriorError(
                f"The posterior is improper: {n} rows are too few for {size} coefficients under the "
                "reference prior. Use NormalInverseGamma."
            )
        m, root, squares, error = _least_squares(design, data.y, 0.0, n - size)
        posterior = RegressionPosterior(data, m, root, ScaledChi(n - size, squares), None)
    else:
        m0, root0 = np.broadcast_to(declared.m0, size), np.diag(np.sqrt(np.broadcast_to(declared.n0, size)))
        v0, squares0 = declared.v0, declared.v0 * declared.s2_0
        targets = np.concatenate([data.y, np.diag(root0).astype(np.longdouble) * m0])
        m, root, squares, error = _least_squares(np.vstack([design, root0]), targets, squares0, v0 + n)
        start = RegressionPosterior(data, m0, root0, ScaledChi(v0, squares0), None)
        posterior = RegressionPosterior(data, m, root, ScaledChi(v0 + n, squares0 + squares), start)
        shrinkage = float(np.log(np.diag(root0) / np.diag(root)).sum())
        posterior.log_evidence = shrinkage + log_evidence_of_squares(v0, squares0, n, squares)
    posterior.numerical_error += error
    posterior.observations = n
    return posterior


def _least_squares(rows: Array, targets: Array, prior_squares: float, v: float) -> tuple[Array, Array, float, float]:
    """The fit, the triangular factor, the residual sum of squares, and their error in posterior sd."""
    q, root = linalg.qr(rows, mode="economic")
    lengths = np.linalg.norm(rows, axis=0)
    condition = float(np.linalg.cond(root / lengths)) if lengths.all() else math.inf
    if condition * _EPSILON > 1e-2:
        if prior_squares:
            raise _too_collinear(condition)
        raise ImproperPosteriorError(
            "The posterior is improper: some predictors are linear combinations of the others. "
            "Drop one, or use a NormalInverseGamma prior with more weight."
        )
    # Iterative refinement, with residuals in extended precision where the platform has it.
    wide_rows, fit = rows.astype(np.longdouble), np.zeros(len(root), dtype=np.longdouble)
    residuals = targets.astype(np.longdouble)
    for _ in range(3):
        fit += linalg.solve_triangular(root, q.T @ residuals.astype(float))
        residuals = targets - wide_rows @ fit
    squares = float(residuals @ residuals)
    signal = float(lengths @ np.abs(fit))
    if prior_squares == 0 and math.sqrt(squares) <= 4 * _EPSILON * signal:
        raise ImproperPosteriorError("The posterior is improper: the predictors fit y exactly, so sigma has no floor.")
    sigma = math.sqrt((prior_squares + squares) / v)
    error = _EPSILON * condition * 4 + float(np.finfo(np.longdouble).eps) * signal / sigma / math.sqrt(len(rows))
    if error > MAX_ERROR:
        raise _too_collinear(condition)
    return fit.astype(float), root * np.sign(np.diag(root))[:, None], squares, error


def _too_collinear(condition: float) -> AccuracyError:
    return AccuracyError(
        f"The exact posterior can't be computed to {MAX_ERROR:g}: the predictors are too nearly "
        f"collinear (condition number {condition:.1e}), or y is too large for its noise. Centre them."
    )
