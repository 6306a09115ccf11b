"""Small models from textbooks. Each has its priors fixed, and both witnesses write them out by hand."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from truepost.cases.errors import PriorError
from truepost.cases.family import Data
from truepost.cases.priors.prior import Prior
from truepost.cases.validation import Array, Point


class Textbook(Data):
    family, predicted, own_priors = "textbook", "", True
    priors: ClassVar[tuple[str, ...]]
    """For readers."""
    y: Array

    def check_prior(self, prior: Prior) -> None:
        if prior.terms:
            raise PriorError(f"This case takes no prior but its own: {'; '.join(self.priors)}.")

    def statements(self, prior: Prior) -> tuple[str, list[str]]:
        return self.likelihood, list(self.priors)

    def describe(self) -> str:
        return f"{self.y.size} observations"

    def observations(self) -> Array | None:
        return self.y.ravel()


@dataclass(frozen=True, eq=False)
class Bioassay(Textbook):
    """Of `animals` at each log `dose`, `y` died."""

    dose: Array
    animals: Array
    y: Array

    likelihood = "deaths ~ Binomial(animals, invlogit(alpha + beta * dose))"
    priors = "alpha ~ Flat", "beta ~ Flat"

    def describe(self) -> str:
        return f"{self.y.sum()} deaths among {self.animals.sum()} animals, at {len(self.dose)} doses"

    def observations(self) -> None:
        return None


@dataclass(frozen=True, eq=False)
class RobustMean(Textbook):
    y: Array

    likelihood = "y ~ StudentT(4, mu, sigma)"
    priors = "mu ~ Normal(0, 10)", "sigma ~ HalfNormal(5)"

    def simulate(self, truth: Point, rng: np.random.Generator) -> "RobustMean":
        return replace(self, y=truth["mu"] + truth["sigma"] * rng.standard_t(4, len(self.y)))


@dataclass(frozen=True, eq=False)
class ChangePoint(Textbook):
    """Counts at the times 0 to n − 1. `switch` is the first time that has the late rate."""

    y: Array

    likelihood = "y[t] ~ Poisson(early if t < switch else late)"
    priors = "switch ~ DiscreteUniform(1, n - 1)", "early ~ Gamma(2, 1)", "late ~ Gamma(2, 1)"
    slow_to_sample = True

    def simulate(self, truth: Point, rng: np.random.Generator) -> "ChangePoint":
        before = np.arange(len(self.y)) < truth["switch"]
        return replace(self, y=rng.poisson(np.where(before, truth["early"], truth["late"])))


@dataclass(frozen=True, eq=False)
class VaryingIntercepts(Textbook):
    """`group` counts from 0."""

    group: Array
    x: Array
    y: Array

    likelihood = "y ~ Normal(alpha[group] + beta * x, sigma)"
    priors = (
        "alpha[j] ~ Normal(mu, tau)",
        "mu ~ Normal(0, 5)",
        "beta ~ Normal(0, 5)",
        "tau ~ HalfNormal(2)",
        "sigma ~ HalfNormal(2)",
    )

    @property
    def groups(self) -> int:
        return int(self.group.max()) + 1

    def describe(self) -> str:
        return f"{len(self.y)} rows in {self.groups} groups"

    def simulate(self, truth: Point, rng: np.random.Generator) -> "VaryingIntercepts":
        return replace(self, y=rng.normal(truth["alpha"][self.group] + truth["beta"] * self.x, truth["sigma"]))


@dataclass(frozen=True, eq=False)
class CauchyLocation(Textbook):
    y: Array

    likelihood = "y ~ Cauchy(theta, 1)"
    priors = ("theta ~ Normal(0, 100)",)

    def simulate(self, truth: Point, rng: np.random.Generator) -> "CauchyLocation":
        return replace(self, y=truth["theta"] + rng.standard_cauchy(len(self.y)))


@dataclass(frozen=True, eq=False)
class UnknownTotal(Textbook):
    """Of an unknown number of animals, `y` were seen."""

    y: Array

    likelihood = "seen ~ Binomial(total, 0.6)"
    priors = ("total ~ Poisson(9)",)
    slow_to_sample = True

    def describe(self) -> str:
        return f"{self.y} seen"

    def observations(self) -> None:
        return None

    def simulate(self, truth: Point, rng: np.random.Generator) -> "UnknownTotal":
        return replace(self, y=np.array(rng.binomial(int(truth["total"]), 0.6)))


@dataclass(frozen=True, eq=False)
class Shares(Textbook):
    """A count for each category."""

    y: Array

    likelihood = "y ~ Multinomial(n, p)"
    priors = ("p ~ Dirichlet(2, ..., 2)",)

    def describe(self) -> str:
        return f"{self.y.sum()} items in {len(self.y)} categories"

    def observations(self) -> None:
        return None

    def simulate(self, truth: Point, rng: np.random.Generator) -> "Shares":
        return replace(self, y=rng.multinomial(self.y.sum(), truth["p"]))


@dataclass(frozen=True, eq=False)
class OrderedMeans(Textbook):
    """One measurement of each of some means that are known to increase."""

    y: Array

    likelihood = "y[j] ~ Normal(mu[j], 1)"
    priors = ("mu ~ Flat, in increasing order",)
