"""Linear regression with a prior for each coefficient and one for σ, by the general solver.

    log p(β, σ, y) = Σⱼ log p(βⱼ) + log p(σ) − n·log(σ√2π) − |y − Xβ|² / 2σ²

With the QR factorisation [X y] = Q[R z], |y − Xβ|² = |z − Rβ|², at a cost that does not depend on n.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from truepost.analytic.distributions.base import Marginal
from truepost.analytic.distributions.priors import density_of
from truepost.analytic.distributions.special import LOG_ROOT_TWO_PI
from truepost.analytic.families.normal.routes import normal_prior
from truepost.analytic.families.solved import FamilyDensity, SolvedPosterior, starts_for
from truepost.analytic.posterior import Posterior
from truepost.analytic.quadrature.scale_axis import ScalePrior
from truepost.cases.errors import ImproperPosteriorError, ReachError
from truepost.cases.families.regression import Regression
from truepost.cases.parameters import SIGMA, Domain, Parameter
from truepost.cases.priors.distributions import Distribution, Normal
from truepost.cases.priors.prior import Prior
from truepost.cases.validation import Array, Point


def independent_posterior(data: Regression, prior: Prior) -> Posterior:
    return SolvedPosterior(_Model(data, prior).joint)


class _Model:
    def __init__(self, data: Regression, prior: Prior) -> None:
        self.n, self.typical_row = len(data.y), data.design.mean(axis=0)
        triangle = np.linalg.qr(np.column_stack([data.design, data.y]), mode="r")
        self.root, self.target = triangle[:, :-1], triangle[:, -1]
        self.declared, self.of_scale = data.coefficient_priors(prior), data.scale_prior(prior)
        # Coefficients that share a prior are evaluated together.
        self.groups = [
            (own, density_of(own), np.flatnonzero([other is own for other in self.declared]))
            for own in {id(own): own for own in self.declared}.values()
        ]
        name, power = self.of_scale.of_scale(SIGMA)
        self.known = prior[name].value ** (1 / power) if prior[name].name == "Known" else math.nan
        self.scale = ScalePrior.of(self.of_scale, SIGMA) if math.isnan(self.known) else None
        limits = np.empty((2, len(self.declared)))
        for _, density, columns in self.groups:
            limits[:, columns] = np.array(density.support)[:, None]
        domain = Domain.REAL if np.isinf(limits).all() else Domain.INTERVAL
        self.beta = Parameter("beta", (), domain, {"coefficient": data.coefficients}, bounds=(limits[0], limits[1]))
        self.parameters = [self.beta, *([replace(SIGMA, bounds=self.scale.support)] if self.scale else [])]
        self._fit()

    def _fit(self) -> None:
        """Least squares, for the search to start from."""
        lengths = np.linalg.norm(self.root, axis=0)
        lengths[lengths == 0] = 1
        scaled, _, rank, _ = np.linalg.lstsq(self.root / lengths, self.target)
        self.fit, residual = scaled / lengths, float(np.linalg.norm(self.target - self.root / lengths @ scaled))
        exact = residual <= 1e-14 * np.abs(scaled).sum()
        fixed_priors = not any(own.per_sigma for own in self.declared) and self.beta.domain is Domain.REAL
        if exact and fixed_priors and self.scale and self.scale.decays[0] <= self.n - rank:
            raise ImproperPosteriorError(
                "The posterior is improper: the predictors fit y exactly, so sigma has no floor. Use a prior that "
                "keeps sigma away from 0, such as LogNormal or InverseGamma."
            )
        self.spread = 1.0 if exact else residual / math.sqrt(max(self.n - int(rank), 1))
        self.errors = self.spread / lengths

    @property
    def joint(self) -> FamilyDensity:
        proper = all(density.proper for _, density, _ in self.groups) and (not self.scale or self.scale.density.proper)
        return FamilyDensity(
            self.parameters,
            self.log_density,
            self.starts,
            None if any(own.kind.exact for own in self.declared) else self.gradient,
            cost=40 + len(self.declared) * (6 + len(self.target) // 8),
            normalised=proper,
            prior=lambda: _IndependentPrior(self),
            predictive=lambda posterior: self.predictive(),
            log_mass_at=self.log_mass_at,
        )

    def _sigma(self, point: Point) -> Array:
        return np.asarray(point.get("sigma", self.known))

    def log_density(self, point: Point) -> Array:
        beta, sigma = point["beta"], self._sigma(point)
        squares = ((self.target - beta @ self.root.T) ** 2).sum(axis=-1)
        total = -self.n * (np.log(sigma) + LOG_ROOT_TWO_PI) - squares / (2 * sigma**2)
        for declared, prior, columns in self.groups:
            if declared.per_sigma:
                each = prior.log_density((beta[..., columns] - prior.origin) / sigma[..., None])
                total = total + each.sum(axis=-1) - len(columns) * np.log(sigma)
            else:
                total = total + prior.at(beta[..., columns]).sum(axis=-1)
        return np.asarray(total + (self.scale.log_density_of_log(sigma) - np.log(sigma) if self.scale else 0))

    def gradient(self, point: Point, names: Sequence[str]) -> tuple[Array, list[Array]]:
        """Only β can be in a Gaussian block."""
        beta, sigma = point["beta"], self._sigma(point)[..., None]
        slopes = (self.target - beta @ self.root.T) @ self.root / sigma**2
        for declared, prior, columns in self.groups:
            width = prior.width * (sigma if declared.per_sigma else 1)
            slopes[..., columns] += _slope(declared, beta[..., columns], width)
        return self.log_density(point), [slopes]

    def starts(self, count: int) -> Point:
        rng, beta = np.random.default_rng(0), np.empty((count, len(self.fit)))
        for _, prior, columns in self.groups:
            for at in columns:
                beta[:, at] = starts_for(prior, self.fit[at], self.errors[at], count, rng)
        if self.scale is None:
            return {"beta": beta}
        guess = self.spread**self.scale.power
        declared = starts_for(self.scale.density, guess, guess / math.sqrt(self.n), count, rng)
        return {"beta": beta, "sigma": declared ** (1 / self.scale.power)}

    def predictive(self) -> Marginal | None:
        """A second solve, with the new y as one more parameter. It is Gaussian given the rest."""

        def score(point: Point) -> Array:
            return np.asarray((point["new"] - point["beta"] @ self.typical_row) / self._sigma(point))

        def log_density_of_new(point: Point) -> Array:
            return np.asarray(-(score(point) ** 2) / 2 - np.log(self._sigma(point)))

        def gradient(point: Point, names: Sequence[str]) -> tuple[Array, list[Array]]:
            (heights, [slopes]), pull = self.gradient(point, names), score(point) / self._sigma(point)
            named = {"beta": slopes + pull[..., None] * self.typical_row, "new": -pull}
            return heights + log_density_of_new(point), [named[name] for name in names]

        def starts(count: int) -> Point:
            point = self.starts(count)
            noise = self._sigma(point) * np.random.default_rng(1).standard_normal(count)
            return {**point, "new": point["beta"] @ self.typical_row + noise}

        joint = replace(
            self.joint,
            parameters=[*self.parameters, Parameter("new")],
            log_density=lambda point: self.log_density(point) + log_density_of_new(point),
            starts=starts,
            gradient=gradient if self.joint.gradient else None,
        )
        try:
            return SolvedPosterior(joint)["new"]
        except ReachError:
            return None

    def log_mass_at(self, label: str, value: float) -> float | None:
        """A solve with one coefficient fixed, which stays accurate however far out the value is."""
        if label not in self.beta.entries:
            return None
        [at], names = self.beta.entries[label], list(self.beta.coords["coefficient"])
        del names[at]
        low, high = np.delete(self.beta.limits, at, axis=1)
        rest = [Parameter("beta", (), self.beta.domain, {"coefficient": names}, bounds=(low, high))] if names else []

        def whole(point: Point) -> Point:
            others = point["beta"] if names else np.empty((*self._sigma(point).shape, 0))
            return {**point, "beta": np.insert(others, at, value, axis=-1)}

        def gradient(point: Point, names: Sequence[str]) -> tuple[Array, list[Array]]:
            heights, [slopes] = self.gradient(whole(point), names)
            return heights, [np.delete(slopes, at, axis=-1)]

        def starts(count: int) -> Point:
            point = self.starts(count)
            return {**point, "beta": np.delete(point["beta"], at, axis=-1)}

        if not (parameters := rest + self.parameters[1:]):
            return float(self.log_density(whole({})))
        joint = replace(
            self.joint,
            parameters=parameters,
            log_density=lambda point: self.log_density(whole(point)),
            starts=starts,
            gradient=gradient if self.joint.gradient else None,
        )
        return SolvedPosterior(joint).log_mass


def _slope(prior: Distribution, x: Array, width: Any) -> Any:
    """Of a built-in prior's log density, inside its support."""
    match prior.name:
        case "Normal" | "TruncatedNormal":
            return (prior.mu - x) / width**2
        case "StudentT":
            return (prior.nu + 1) * (prior.mu - x) / (prior.nu * width**2 + (x - prior.mu) ** 2)
        case "Cauchy":
            return 2 * (prior.alpha - x) / (width**2 + (x - prior.alpha) ** 2)
        case "Laplace":
            return np.sign(prior.mu - x) / width
    return 0.0


class _IndependentPrior(Posterior):
    """Each coefficient and σ have the prior of a normal sample's μ and σ. This needs no solve, at any size."""

    def __init__(self, model: _Model) -> None:
        self._model, self.parameters = model, model.parameters
        shared = {id(own): normal_prior(own, model.of_scale) for own, _, _ in model.groups}
        self._parts = [shared[id(own)] for own in model.declared]
        self.numerical_error = max(part.numerical_error for part in self._parts)

    def marginal(self, name: str, index: int | None = None) -> Marginal:
        return self._parts[0][name] if index is None else self._parts[index]["mu"]

    def _split(self, point: Point) -> list[tuple[Posterior, Point]]:
        return [(part, {**point, "mu": point["beta"][..., at]}) for at, part in enumerate(self._parts)]

    def logpdf(self, point: Point) -> Array:
        # Each part counts the density of σ.
        repeated = (len(self._parts) - 1) * self["sigma"].logpdf(point["sigma"]) if self._model.scale else 0
        return np.asarray(sum(part.logpdf(own) for part, own in self._split(point)) - repeated)

    def to_scores(self, point: Point) -> Array:
        scores = [part.to_scores(own) for part, own in self._split(point)]
        return np.concatenate([*(own[..., :1] for own in scores), scores[0][..., 1:]], -1)

    def from_scores(self, scores: Array) -> Point:
        of_sigma = list(range(len(self._parts), scores.shape[-1]))
        points = [part.from_scores(scores[..., [at, *of_sigma]]) for at, part in enumerate(self._parts)]
        beta = np.stack([point["mu"] for point in points], -1)
        return {"beta": beta} | ({"sigma": points[0]["sigma"]} if of_sigma else {})

    @cached_property
    def predictive(self) -> Marginal | None:
        """Where the priors are normal and alike in following σ or not, so is that of the mean of a new y."""
        declared, row = self._model.declared, self._model.typical_row
        if {(own.name, own.per_sigma) for own in declared} != {("Normal", declared[0].per_sigma)} or not row.any():
            return None
        mean = Normal(row @ [own.mu for own in declared], math.hypot(*row * [own.sigma for own in declared]))
        return normal_prior(replace(mean, per_sigma=declared[0].per_sigma), self._model.of_scale).predictive
