"""A mixture of spherical normals. Given some entries, the next is such a mixture too, with updated weights."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy.special import log_ndtr, log_softmax, ndtri_exp

from truepost.analytic.distributions.base import Marginal
from truepost.analytic.distributions.mixture import Mixture
from truepost.analytic.distributions.normal import normal_logpdf
from truepost.analytic.posterior import Posterior
from truepost.analytic.quadrature.roots import solve_increasing
from truepost.cases.parameters import Parameter
from truepost.cases.validation import Array, Point

_log_sum = partial(np.logaddexp.reduce, axis=-1)


class NormalMixture(Posterior):
    """Each component has one mean and one sd for all entries."""

    numerical_error = 1e-11

    def __init__(self, dimension: int, weights: Array, means: Array, sds: Array) -> None:
        self.parameters, self._logs, self._means, self._sds = (
            [Parameter("x", (dimension,))],
            np.log(weights),
            means,
            sds,
        )
        mean = float(weights @ means)
        self._marginal = Mixture(
            weights, 0, means, sds, lambda: (mean, float(weights @ (sds**2 + (means - mean) ** 2)))
        )

    def marginal(self, name: str, index: Any = None) -> Marginal:
        return self._marginal

    def _heights(self, x: Array) -> Array:
        return normal_logpdf(x[..., None], self._means, self._sds)

    def logpdf(self, point: Point) -> Array:
        return np.asarray(_log_sum(self._logs + self._heights(np.asarray(point["x"])).sum(axis=-2)))

    def to_scores(self, point: Point) -> Array:
        return self._in_turn(np.asarray(point["x"]), lambda x, logs: (x, self._score(x, logs)))

    def from_scores(self, scores: Array) -> Point:
        return {"x": self._in_turn(scores, lambda z, logs: (x := self._value(z, logs), x))}

    def _in_turn(self, given: Array, step: Callable[[Array, Array], tuple[Array, Array]]) -> Array:
        """From a column and the log weights so far, `step` gives that entry's values and its result."""
        rows = given.reshape(-1, given.shape[-1])
        found, logs = np.empty(rows.shape), np.tile(self._logs, (len(rows), 1))
        for at, column in enumerate(rows.T):
            x, found[:, at] = step(column, logs)
            logs = log_softmax(logs + self._heights(x), axis=-1)
        return found.reshape(given.shape)

    def _score(self, x: Array, logs: Array) -> Array:
        z = (x[:, None] - self._means) / self._sds
        below, above = _log_sum(logs + log_ndtr(z)), _log_sum(logs + log_ndtr(-z))
        return np.asarray(np.where(below < above, 1, -1) * ndtri_exp(np.minimum(below, above)))

    def _value(self, z: Array, logs: Array) -> Array:
        def miss_and_slope(x: Array, which: Array) -> tuple[Array, Array]:
            score = self._score(x, logs[which])
            return score - z[which], np.exp(_log_sum(logs[which] + self._heights(x)) - normal_logpdf(score, 0, 1))

        # A mixture's quantile lies among its components'.
        own = self._means + self._sds * z[:, None]
        return solve_increasing(miss_and_slope, (np.exp(logs) * own).sum(axis=1), own.min(axis=1), own.max(axis=1))
