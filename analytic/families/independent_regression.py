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
from truepost.analytic.distributions.declared import in_usual_form
from truepost.analytic.distributions.special import LOG_ROOT_TWO_PI
from truepost.analytic.families.chain_prior import ChainPrior
from truepost.analytic.families.joint_prior import JointPrior
from truepost.analytic.families.normal.routes import normal_prior
from truepost.analytic.families.solved import FamilyDensity, SolvedPosterior
from truepost.analytic.families.underflow import without_underflow
from truepost.analytic.posterior import Posterior
from truepost.analytic.quadrature.scale_axis import ScalePrior
from truepost.cases.errors import ImproperPosteriorError, ReachError
from truepost.cases.families.regression import Regression
from truepost.cases.parameters import SIGMA, Domain, Parameter
from truepost.cases.priors.declaration import Distribution
from truepost.cases.priors.distributions import Normal
from truepost.cases.priors.prior import Prior
from truepost.cases.validation import Array, Point

# Their log densities are quadratic, or nearly so where a wide heavy-tailed prior meets strong data.
_QUADRATIC = "Normal", "Flat", "Uniform", "TruncatedNormal", "StudentT", "Cauchy", "Laplace"


def independent_posterior(data: Regression, declared: Prior) -> Posterior:
    model = _Model(data, prior := in_usual_form(declared))
    return without_underflow(SolvedPosterior(model.joint), prior, model.estimates)


class _Model:
    def __init__(self, data: Regression, prior: Prior) -> None:
        self.n, self.typical_row = len(data.y), data.design.mean(axis=0)
        triangle = np.linalg.qr(np.column_stack([data.design, data.y]), mode="r")
        self.root, self.target = triangle[:, :-1], triangle[:, -1]
        self.declared, self.of_scale = data.coefficient_priors(prior), data.scale_prior(prior)
        self.prior = JointPrior(prior, Parameter("beta", coords={"coefficient": data.coefficients}), SIGMA)
        self.beta, self.parameters, self.known = self.prior.location, self.prior.parameters, self.prior.known
        self.dependent = prior.dependent
        self.scale = None if self.known or self.dependent else ScalePrior.of(self.of_scale, SIGMA)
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
        self.estimates = dict(zip(self.beta.entries, zip(self.fit, self.spread / lengths, strict=True), strict=True))
        self.estimates["sigma"] = self.spread, self.spread / math.sqrt(self.n)

    @property
    def joint(self) -> FamilyDensity:
        """A Gaussian block holds only coefficients whose slopes are known, so none that a prior depends on."""
        parents = {name for own in (*self.declared, *self.of_scale.terms.values()) for name in own.parents}
        curved = [
            own.built_in not in _QUADRATIC or label in parents or (own.dependent and own.name != "Normal")
            for label, own in zip(self.beta.entries, self.declared, strict=True)
        ]
        return FamilyDensity(
            self.parameters,
            self.log_density,
            self.starts,
            self.gradient,
            cost=40 + len(self.declared) * (6 + len(self.target) // 8),
            normalised=self.prior.proper,
            curved={"beta": np.array(curved)},
            prior=lambda: ChainPrior(self.prior) if self.dependent else _IndependentPrior(self),
            predictive=lambda posterior: self.predictive(),
            log_mass_at=self.log_mass_at,
        )

    def _sigma(self, point: Point) -> Array:
        return np.asarray(point.get("sigma", self.known))

    def log_density(self, point: Point) -> Array:
        beta, sigma = point["beta"], self._sigma(point)
        squares = ((self.target - beta @ self.root.T) ** 2).sum(axis=-1)
        total = -self.n * (np.log(sigma) + LOG_ROOT_TWO_PI) - squares / (2 * sigma**2)
        return np.asarray(total + self.prior.log_density({"beta": beta, "sigma": sigma}))

    def gradient(self, point: Point, names: Sequence[str]) -> tuple[Array, list[Array]]:
        """In the coefficients that can be in a Gaussian block."""
        slopes = (self.target - point["beta"] @ self.root.T) @ self.root / self._sigma(point)[..., None] ** 2
        return self.log_density(point), [slopes + self._prior_slopes(point)]

    def _prior_slopes(self, point: Point) -> Array:
        slopes = np.zeros(np.broadcast_shapes(point["beta"].shape, (*self._sigma(point).shape, 1)))
        for prior, columns in self.prior.groups:
            if prior.standard:
                shift, stretch = prior.placement(self.prior.lookup(point))
                slopes[..., columns] = _slope(prior.fixed, (point["beta"][..., columns] - shift) / stretch) / stretch
        return slopes

    def starts(self, count: int) -> Point:
        return self.prior.starts(count, self.estimates)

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
            gradient=gradient,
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
            gradient=gradient,
            curved={"beta": np.delete(self.joint.curved["beta"], at)} if names else {},
        )
        return SolvedPosterior(joint).log_mass


def _slope(prior: Distribution, x: Array) -> Any:
    """Of the log density, inside its support."""
    match prior.built_in:
        case "Normal" | "TruncatedNormal":
            return (prior.mu - x) / prior.sigma**2
        case "StudentT":
            return (prior.nu + 1) * (prior.mu - x) / (prior.nu * prior.sigma**2 + (x - prior.mu) ** 2)
        case "Cauchy":
            return 2 * (prior.alpha - x) / (prior.beta**2 + (x - prior.alpha) ** 2)
        case "Laplace":
            return np.sign(prior.mu - x) / prior.b
    return 0.0


class _IndependentPrior(Posterior):
    """Each coefficient and σ have the prior of a normal sample's μ and σ. This needs no solve, at any size."""

    def __init__(self, model: _Model) -> None:
        self._model, self.parameters = model, model.parameters
        shared = {id(own.declared): normal_prior(own.declared, model.of_scale) for own, _ in model.prior.groups}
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
