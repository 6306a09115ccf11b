"""The Dirichlet distribution, p(p) ∝ Π pⱼ^(αⱼ − 1), as a posterior."""

from typing import Any

import numpy as np
from scipy.special import gammaln, xlogy

from truepost.analytic.distributions.base import Marginal
from truepost.analytic.distributions.beta import beta_marginal
from truepost.analytic.posterior import Posterior
from truepost.cases.parameters import Domain, Parameter
from truepost.cases.validation import Array, Point


class Dirichlet(Posterior):
    """Its scores are by stick-breaking: each entry's share of what is left has a beta distribution."""

    def __init__(self, alpha: Array, prior: Posterior | None = None) -> None:
        self.alpha, self._prior, self.parameters = alpha, prior, [Parameter("p", alpha.shape, Domain.SIMPLEX)]
        self.log_beta = float(gammaln(alpha).sum() - gammaln(alpha.sum()))
        self._breaks = [beta_marginal(alpha[at], alpha[at + 1 :].sum()) for at in range(len(alpha) - 1)]

    @property
    def prior(self) -> Posterior | None:
        return self._prior

    def marginal(self, name: str, index: Any = None) -> Marginal:
        return beta_marginal(self.alpha[index], self.alpha.sum() - self.alpha[index])

    def logpdf(self, point: Point) -> Array:
        p = np.asarray(point["p"])
        return np.where((p >= 0).all(axis=-1), xlogy(self.alpha - 1, p).sum(axis=-1) - self.log_beta, -np.inf)

    def to_scores(self, point: Point) -> Array:
        left = point["p"][..., ::-1].cumsum(axis=-1)[..., ::-1]
        with np.errstate(invalid="ignore"):
            return np.stack(
                [own.to_score(point["p"][..., at] / left[..., at]) for at, own in enumerate(self._breaks)], -1
            )

    def from_scores(self, scores: Array) -> Point:
        breaks = np.stack([own.from_score(scores[..., at]) for at, own in enumerate(self._breaks)], -1)
        whole = np.ones((*scores.shape[:-1], 1))
        return {"p": np.concatenate([breaks, whole], -1) * np.concatenate([whole, (1 - breaks).cumprod(axis=-1)], -1)}
