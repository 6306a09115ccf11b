"""The normal-gamma distribution, the conjugate prior of a normal sample. With the precision φ = 1/σ²:

    φ ~ Gamma(v/2, rate v·s2/2)        μ | φ ~ Normal(m, variance 1/(n·φ))

The reference prior p(μ, σ²) ∝ 1/σ² is the limit m = n = s2 = 0, v = −1.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from truepost.analytic.distributions.base import Marginal
from truepost.analytic.distributions.chi import ScaledChi, log_evidence_of_squares
from truepost.analytic.distributions.special import LOG_ROOT_TWO_PI
from truepost.analytic.distributions.student_t import StudentT
from truepost.analytic.families.normal.likelihood import SufficientStatistics, require_null_of_mu
from truepost.analytic.posterior import Posterior
from truepost.cases.errors import ImproperPosteriorError
from truepost.cases.parameters import MU, SIGMA
from truepost.cases.priors.declaration import Distribution
from truepost.cases.validation import Array, Point


@dataclass(frozen=True)
class Hyperparameters:
    """m, n and v as above, and `squares` = v·s2, which stays meaningful where v is not positive."""

    m: float
    n: float
    v: float
    squares: float

    @classmethod
    def of(cls, prior: Distribution) -> "Hyperparameters":
        if prior.name == "Reference":
            return cls(m=0, n=0, v=-1, squares=0)
        if prior.name == "UnitInformation":
            return cls(m=prior.m0, n=1, v=0, squares=0)
        return cls(prior.m0, prior.n0, prior.v0, prior.v0 * prior.s2_0)

    @property
    def s2(self) -> float:
        return self.squares / self.v

    @property
    def proper(self) -> bool:
        return self.n > 0 and self.v > 0 and self.squares > 0

    def added_squares(self, data: SufficientStatistics) -> float:
        return data.squares + self.n * data.n / (self.n + data.n) * (data.mean - self.m) ** 2

    def update(self, data: SufficientStatistics) -> "Hyperparameters":
        n = self.n + data.n
        # (n0·m0 + n·ȳ) / n_n, as a step from the heavier of the two, so that no digits are lost.
        if self.n > data.n:
            m = self.m + (data.mean - self.m) * data.n / n
        else:
            m = data.mean + (self.m - data.mean) * self.n / n
        return Hyperparameters(m, n, self.v + data.n, self.squares + self.added_squares(data))


class NormalGammaPosterior(Posterior):
    """The conjugate update of `start` by `data`."""

    parameters = (MU, SIGMA)
    scale = "sigma"

    def __init__(self, start: Hyperparameters, data: SufficientStatistics) -> None:
        self.start, self.data, self.observations = start, data, data.n
        self.now = now = start.update(data) if data.n else start
        if now.v <= 0:
            raise ImproperPosteriorError(
                f"The posterior is improper: {data.n} observation(s) are too few to bound sigma under "
                "this prior. Use more data or a proper prior."
            )
        if now.squares <= 0:
            raise ImproperPosteriorError(
                "The posterior is improper: all values are equal, so it has infinite mass at sigma = 0. "
                "Use a prior that keeps sigma away from 0, such as LogNormal or InverseGamma."
            )
        self.chi = ScaledChi(now.v, now.squares)
        if start.proper:
            shrinkage = -math.log1p(data.n / start.n) / 2
            added = start.added_squares(data)
            self.log_evidence = shrinkage + log_evidence_of_squares(start.v, start.squares, data.n, added)

    def update(self, data: Any) -> "NormalGammaPosterior":
        """The posterior after more rows or another `Summary`. Its evidence is that of the new data."""
        from truepost.cases.families.normal import Rows, Summary

        summary = data if isinstance(data, Summary) else Rows(data)
        return NormalGammaPosterior(self.now, SufficientStatistics(summary.n, summary.mean, summary.squares))

    def marginal(self, name: str, index: int | None = None) -> Marginal:
        if name == "mu":
            return StudentT(self.now.v, self.now.m, math.sqrt(self.now.s2 / self.now.n))
        return self.chi.marginal(name)

    @cached_property
    def predictive(self) -> Marginal:
        return StudentT(self.now.v, self.now.m, math.sqrt(self.now.s2 * (1 + 1 / self.now.n)))

    def logpdf(self, point: Point) -> Array:
        sigma = np.asarray(point["sigma"], dtype=float)
        with np.errstate(all="ignore"):
            sd = sigma / math.sqrt(self.now.n)
            of_mu = -(((point["mu"] - self.now.m) / sd) ** 2) / 2 - np.log(sd) - LOG_ROOT_TWO_PI
            return np.where(sigma > 0, self.chi.logpdf(sigma) + of_mu, -np.inf)

    def to_scores(self, point: Point) -> Array:
        of_mu = (point["mu"] - self.now.m) * math.sqrt(self.now.n) / point["sigma"]
        return np.stack([of_mu, self["sigma"].to_score(point["sigma"])], -1)

    def from_scores(self, scores: Array) -> Point:
        sigma = self["sigma"].from_score(scores[..., 1])
        return {"mu": self.now.m + scores[..., 0] * sigma / math.sqrt(self.now.n), "sigma": sigma}

    @cached_property
    def prior(self) -> Posterior | None:
        return NormalGammaPosterior(self.start, SufficientStatistics()) if self.start.proper else None

    @property
    def hyperparameters(self) -> Mapping[str, float]:
        return {"m": self.now.m, "n": self.now.n, "s2": self.now.s2, "v": self.now.v}

    def _log_bayes_factor(self, label: str, value: float) -> float:
        """Under the null, σ keeps its prior, so the gamma's normalising constant cancels."""
        require_null_of_mu(label, self.start.n > 0)
        start, data = self.start, self.data
        explained = data.n * ((data.mean - value) ** 2 - start.n / self.now.n * (data.mean - start.m) ** 2)
        return self.now.v / 2 * math.log1p(explained / self.now.squares) - math.log1p(data.n / start.n) / 2

    def shortcuts(self) -> Mapping[str, Mapping[str, Any]]:
        from scipy import stats

        ignoring = stats.norm(self.now.m, math.sqrt(self.now.s2 / self.now.n))
        return {"Normal that ignores uncertainty in σ": {"mu": ignoring}}
