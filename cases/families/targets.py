"""The standard hard targets for samplers. They have no data and no prior, only a dimension and a difficulty."""

from dataclasses import dataclass, fields
from typing import ClassVar

import numpy as np

from truepost.cases.errors import InputError, PriorError
from truepost.cases.family import Data
from truepost.cases.priors.prior import Prior
from truepost.cases.validation import Array, number, shortest


@dataclass(frozen=True)
class TargetDensity(Data):
    dimension: int

    family, predicted = "target", ""
    own_priors = slow_to_sample = is_target = True
    formula: ClassVar[str]
    """For readers, with a place for each argument."""
    ranges: ClassVar[dict[str, tuple[float, float]]]
    """Of each numeric argument, within which the exact answer is tested."""

    def __post_init__(self) -> None:
        for name, (low, high) in self.ranges.items():
            value = number(name, getattr(self, name), InputError)
            if not low <= value <= high or (name == "dimension" and value % 1):
                kind = "a whole number " * (name == "dimension")
                raise InputError(f"{name} must be {kind}from {low:g} to {high:g} for this target, not {value:g}.")
            self._set(**{name: int(value) if name == "dimension" else value})

    @property
    def arguments(self) -> dict[str, str]:
        return {own.name: shortest(getattr(self, own.name)) for own in fields(self)}

    def check_prior(self, prior: Prior) -> None:
        if prior.terms:
            raise PriorError("A target is a density by itself, and takes no prior.")

    def statements(self, prior: Prior) -> tuple[str, list[str]]:
        return self.formula.format(**self.arguments), []

    def describe(self) -> str:
        return f"none; a target of dimension {self.dimension:,}"

    def fingerprint(self) -> str:
        return f"{type(self).__name__} {self.arguments}"


@dataclass(frozen=True)
class Gaussian(TargetDensity):
    """Its variances are spaced evenly in their logarithm, about 1."""

    condition: float

    formula = "x ~ Normal(0, sd), with variances whose largest is {condition} times the least"
    ranges: ClassVar = {"dimension": (1, 10_000), "condition": (1, 1e12)}

    @property
    def variances(self) -> Array:
        return np.asarray(self.condition ** np.linspace(-0.5, 0.5, self.dimension))


@dataclass(frozen=True)
class RotatedGaussian(Gaussian):
    formula = "x ~ MvNormal(0, cov), with a condition number of {condition}"
    ranges: ClassVar = {"dimension": (2, 2000), "condition": (1, 1e8)}

    @property
    def axes(self) -> Array:
        """One in each column, at random. NumPy promises that this older generator's stream never changes."""
        return np.linalg.qr(np.random.RandomState(0).normal(size=(self.dimension, self.dimension)))[0]


@dataclass(frozen=True)
class Funnel(TargetDensity):
    """Neal, "Slice sampling" (2003)."""

    sigma: float

    formula = "v ~ Normal(0, {sigma}); x[i] ~ Normal(0, exp(v / 2))"
    ranges: ClassVar = {"dimension": (2, 10_000), "sigma": (0.01, 5)}


@dataclass(frozen=True)
class Banana(TargetDensity):
    """Haario, Saksman and Tamminen (1999), with the sign that Inference Gym has."""

    curvature: float

    formula = "x[0] ~ Normal(0, 10); x[1] ~ Normal({curvature} * (x[0]**2 - 100), 1); any others ~ Normal(0, 1)"
    ranges: ClassVar = {"dimension": (2, 10_000), "curvature": (0, 1)}


@dataclass(frozen=True)
class Rosenbrock(TargetDensity):
    """Independent pairs, each along a parabola."""

    width: float

    formula = "x[i] ~ Normal(1, 1); y[i] ~ Normal(x[i]**2, {width})"
    ranges: ClassVar = {"dimension": (2, 10_000), "width": (0.01, 100)}

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.dimension % 2:
            raise InputError(f"This target is made of pairs, so its dimension must be even, not {self.dimension}.")


@dataclass(frozen=True)
class MultivariateT(TargetDensity):
    nu: float

    formula = "x ~ MvStudentT({nu}, 0, identity)"
    ranges: ClassVar = {"dimension": (1, 10_000), "nu": (1, 1000)}


@dataclass(frozen=True)
class UnequalMixture(TargetDensity):
    """The lighter mode is half as wide, and lies on the diagonal at a distance of `separation`."""

    separation: float
    weight: float

    formula = (
        "x ~ MvNormal(0, identity) or, with probability {weight}, MvNormal({separation} / sqrt({dimension}), "
        "identity / 4)"
    )
    ranges: ClassVar = {"dimension": (1, 1000), "separation": (0, 12), "weight": (0.001, 0.999)}


@dataclass(frozen=True)
class SymmetricDirichlet(TargetDensity):
    """`dimension` counts its entries."""

    concentration: float

    formula = "p ~ Dirichlet({concentration}, ..., {concentration})"
    ranges: ClassVar = {"dimension": (2, 1000), "concentration": (0.3, 1e4)}


@dataclass(frozen=True)
class Lkj(TargetDensity):
    """`dimension` counts the matrix's rows."""

    eta: float

    formula = "R ~ LKJ({eta})"
    ranges: ClassVar = {"dimension": (2, 45), "eta": (0.5, 1e4)}
