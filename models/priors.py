"""Declared priors as PyMC variables, measured so that a sampler sees numbers near 1 in any units."""

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import pymc as pm

from truepost.cases.parameters import Parameter
from truepost.cases.priors.distributions import Distribution, DistributionType
from truepost.cases.priors.prior import Prior

# For each prior of a mean: its argument that is a position, then the one that is a length.
_POSITION_AND_LENGTH = {
    "Normal": ("mu", "sigma"),
    "StudentT": ("mu", "sigma"),
    "Cauchy": ("alpha", "beta"),
    "Laplace": ("mu", "b"),
    "TruncatedNormal": ("mu", "sigma"),
}
GAMMA_KERNEL = DistributionType("GammaKernel", ("alpha", "beta"), ())
"""The improper density x^(α − 1), which a gamma tends to as its rate does to 0."""
_BOUNDS = ("lower", "upper")
_TYPICAL_SCALE: dict[str, Callable[[Distribution], float]] = {
    "Uniform": lambda d: (d.lower + d.upper) / 2,
    "TruncatedNormal": lambda d: max(d.mu, d.sigma),
    "Exponential": lambda d: 1 / d.lam,
    "LogNormal": lambda d: math.exp(d.mu),
    "Gamma": lambda d: d.alpha / d.beta,
    "InverseGamma": lambda d: d.beta / d.alpha,
    "Known": lambda d: d.value,
}


@dataclass(frozen=True)
class Standardization:
    """Samples x as (x − centre)/unit. Only the coordinates change: x has the prior that is named."""

    centre: Any
    unit: Any

    def variable(self, name: str, family: Any, *, position: Any = None, length: Any = None, **rest: Any) -> Any:
        """`position` and `length` map arguments to values in x's units; `rest` has no units."""
        arguments = {key: (value - self.centre) / self.unit for key, value in (position or {}).items()}
        arguments |= {key: value / self.unit for key, value in (length or {}).items()}
        standardized = family(f"{name}_standardized", **arguments, **rest, initval=0 * self.centre)
        return pm.Deterministic(name, self.centre + self.unit * standardized, dims=rest.get("dims"))

    def normal(self, name: str, mean: Any, sd: Any, **rest: Any) -> Any:
        return self.variable(name, pm.Normal, position={"mu": mean}, length={"sigma": sd}, **rest)

    def flat(self, name: str, **rest: Any) -> Any:
        return self.variable(name, pm.Flat, **rest)


def compromise(mean: float, error: float, prior_mean: float, prior_sd: float) -> tuple[float, float]:
    """A rough centre and unit to standardize by: the data's and the prior's, weighted by precision."""
    share = 1 / (1 + (prior_sd / error) ** 2)
    return mean + share * (prior_mean - mean), 1 / math.hypot(1 / error, 1 / prior_sd)


@dataclass(frozen=True)
class Term:
    """One parameter's declared prior."""

    name: str
    declared: Distribution
    scale: Parameter | None = None
    """The scale that this is a power of, if it is one."""

    @classmethod
    def of_scale(cls, prior: Prior, scale: Parameter) -> "Term":
        name, _ = prior.of_scale(scale)
        return cls(name, prior[name], scale)

    @property
    def power(self) -> float:
        return self.scale.forms[self.name] if self.scale else 1

    @property
    def improper(self) -> bool:
        return self.declared.name in ("HalfFlat", "Jeffreys", GAMMA_KERNEL.name)

    @property
    def position(self) -> float:
        """Where a mean's prior is centred."""
        return float(self.declared.arguments.get(_POSITION_AND_LENGTH.get(self.declared.name, ("",))[0], 0))

    @property
    def structure(self) -> Hashable:
        own = self.declared.kind.pymc
        return self.name, self.declared.name, self.declared.per_sigma, own, own and str(self.declared)

    @property
    def numbers(self) -> dict[str, float]:
        arguments = self.declared.arguments.items()
        return {f"{self.name}_{key}": value for key, value in arguments if math.isfinite(value)}

    def _arguments(self, given: SimpleNamespace) -> dict[str, Any]:
        keys = [key for key in self.declared.arguments if f"{self.name}_{key}" in self.numbers]
        return {key: getattr(given, f"{self.name}_{key}") for key in keys}

    def inside(self, guess: float, margin: float) -> float:
        """`guess`, moved to at least `margin` inside the prior's bounds."""
        if self.declared.kind.pymc:
            return guess
        lower = self.declared.arguments.get("lower", -math.inf)
        upper = self.declared.arguments.get("upper", math.inf)
        margin = min(margin, (upper - lower) / 2)
        return min(max(guess, lower + margin), upper - margin)

    def scale_start(self, guess: float) -> float:
        """Where this starts: at the data's guess of the scale or, where they have none, at the prior's."""
        guess = guess**self.power if guess else 0
        if not 0 < guess < math.inf or self.declared.name == "Known":
            arguments = self.declared.arguments
            typical = _TYPICAL_SCALE.get(self.declared.name)
            guess = typical(self.declared) if typical else abs(arguments.get("sigma", arguments.get("beta", 1))) or 1
        return self.inside(guess, 0.05 * self.inside(guess, 0))

    def mean_standardization(self, mean: float, error: float, sigma: float) -> tuple[float, float]:
        """The centre and unit for a mean that the data put at `mean` ± `error`."""
        if self.declared.name in _POSITION_AND_LENGTH:
            position, length = (self.declared.arguments[key] for key in _POSITION_AND_LENGTH[self.declared.name])
            length *= sigma if self.declared.per_sigma else 1
            # A heavy-tailed prior gives way to data that are far from it.
            if self.declared.name not in ("Normal", "TruncatedNormal"):
                length = math.hypot(length, mean - position)
            mean, error = compromise(mean, error, position, length)
        return self.inside(mean, error), error

    def _write_registered(self, dims: str | None = None, shape: int | None = None) -> Any:
        """A user's function makes one number, so a vector is put together from its entries."""
        write, arguments = self.declared.kind.pymc, self.declared.arguments
        assert write is not None
        if (size := len(pm.modelcontext(None).coords[dims]) if dims else shape) is None:
            return write(self.name, **arguments)
        entries = [write(f"{self.name}_entry_{at}", **arguments) for at in range(size)]
        return pm.Deterministic(self.name, pm.math.stack(entries), dims=dims)

    def write_scale(self, given: SimpleNamespace, start: Any, **shape: Any) -> Any:
        """Adds the variable that has the prior, and returns the scale itself."""
        arguments, name = self._arguments(given), self.declared.name
        if self.declared.kind.pymc:
            variable = self._write_registered(**shape)
        elif name == "Known":
            return arguments["value"] ** (1 / self.power)
        elif name in ("Jeffreys", GAMMA_KERNEL.name):
            variable = pm.HalfFlat(self.name, initval=start, **shape)
            pm.Potential(f"{self.name}_prior", (arguments.get("alpha", 0) - 1) * pm.math.log(variable))
        else:
            variable = getattr(pm, name)(self.name, **arguments, initval=start, **shape)
        if self.scale is None or self.power == 1:
            return variable
        return pm.Deterministic(self.scale.name, variable ** (1 / self.power), **shape)

    def write_mean(
        self, given: SimpleNamespace, standardization: Standardization, sigma: Any = None, **shape: Any
    ) -> Any:
        if self.declared.kind.pymc:
            return self._write_registered(**shape)
        arguments = self._arguments(given)
        position, length = _POSITION_AND_LENGTH.get(self.declared.name, ("", ""))
        positions = {key: arguments.pop(key) for key in (position, *_BOUNDS) if key in arguments}
        lengths = {length: arguments.pop(length) * (sigma if self.declared.per_sigma else 1)} if length else {}
        family = getattr(pm, self.declared.name)
        return standardization.variable(self.name, family, position=positions, length=lengths, **arguments, **shape)
