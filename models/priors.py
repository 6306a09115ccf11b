"""Declared priors as PyMC variables, measured so that a sampler sees numbers near 1 in any units."""

import math
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from types import MappingProxyType, SimpleNamespace
from typing import Any

import pymc as pm

from truepost.cases.parameters import Parameter
from truepost.cases.priors.arithmetic import LINE, Expression, evaluate
from truepost.cases.priors.declaration import Distribution, DistributionType
from truepost.cases.priors.distributions import POSITIVE
from truepost.cases.priors.prior import Prior
from truepost.models.declared import require_counterpart, variable

# For each prior of a mean that is sampled in standard units: its argument that is a position, and the power of a
# length that each of some others is. The rest have no units, or are bounds.
_SPREAD = {"sigma": 1, "tau": -2, "lam": -2}
_POSITION_AND_LENGTHS: dict[str | None, tuple[str, dict[str, int]]] = {
    **dict.fromkeys(["Normal", "StudentT", "TruncatedNormal", "SkewNormal", "SkewStudentT", "Moyal"], ("mu", _SPREAD)),
    **dict.fromkeys(["Flat", "Uniform", "Triangular"], ("c", {})),
    "AsymmetricLaplace": ("mu", {"b": -1}),
    "Cauchy": ("alpha", {"beta": 1}),
    "ExGaussian": ("mu", {"sigma": 1, "nu": 1}),
    "Gumbel": ("mu", {"beta": 1}),
    "Laplace": ("mu", {"b": 1}),
    "Logistic": ("mu", {"s": 1}),
}
GAMMA_KERNEL = DistributionType("GammaKernel", ("alpha", "beta"), support=POSITIVE)
"""The improper density x^(α − 1), which a gamma tends to as its rate does to 0."""
_NONE: Mapping[str, Any] = MappingProxyType({})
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
        standardized = family(f"{name}_standardized", **arguments, **{"initval": 0 * self.centre, **rest})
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

    def __post_init__(self) -> None:
        require_counterpart(self.declared)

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
    def _units(self) -> tuple[str, dict[str, int]]:
        return _POSITION_AND_LENGTHS.get(self.declared.built_in, ("", {}))

    @property
    def _plain(self) -> dict[str, float]:
        """The arguments that are single numbers, and may change without a new compilation."""
        fixed = self.declared.kind.parts or self.declared.kind.vectors or self.declared.kind.exact
        arguments = {} if fixed else self.declared.arguments
        return {key: own for key, own in arguments.items() if not isinstance(own, Expression) and math.isfinite(own)}

    @property
    def position(self) -> float:
        """Where a mean's prior is centred."""
        return self._plain.get(self._units[0], 0.0)

    @property
    def structure(self) -> Hashable:
        rest = tuple((key, key in self._plain or repr(own)) for key, own in self.declared.arguments.items())
        return self.name, self.declared.name, self.declared.per_sigma, self.declared.kind.pymc, rest

    @property
    def numbers(self) -> dict[str, float]:
        return {f"{self.name}_{key}": value for key, value in self._plain.items()}

    def _arguments(self, given: SimpleNamespace, others: Mapping[str, Any]) -> dict[str, Any]:
        found = {key: getattr(given, f"{self.name}_{key}") for key in self._plain}
        if self.declared.per_sigma:
            found[str(self.declared.kind.spread)] = found[str(self.declared.kind.spread)] * others["sigma"]
        formulas = {key: own for key, own in self.declared.arguments.items() if isinstance(own, Expression)}
        return found | {key: evaluate(own, others.__getitem__, pm.math) for key, own in formulas.items()}

    @property
    def _starts_anywhere(self) -> bool:
        """Whether all values between fixed bounds have a density. If not, PyMC chooses where to start."""
        ends = (self.declared.arguments.get(str(end)) for end in self.declared.kind.support or ())
        has_gaps = self.declared.name in ("Mixture", "Interpolated")
        return not (has_gaps or any(isinstance(end, Expression) for end in ends))

    def inside(self, guess: float, margin: float) -> float:
        """`guess`, moved to at least `margin` inside the prior's bounds."""
        if self.declared.kind.pymc or self.declared.name == "Known":
            return guess
        lower, upper = self.declared.support() or LINE
        margin = min(margin, (upper - lower) / 2)
        return min(max(guess, lower + margin), upper - margin)

    def scale_start(self, guess: float) -> float:
        """Where this starts: at the data's guess of the scale or, where they have none, at the prior's."""
        guess = guess**self.power if guess else 0
        if not 0 < guess < math.inf or self.declared.name == "Known":
            typical = (
                _TYPICAL_SCALE.get(self.declared.name) if self.declared.usual and not self.declared.parents else None
            )
            guess = (
                typical(self.declared) if typical else abs(self._plain.get("sigma", self._plain.get("beta", 1))) or 1
            )
        return self.inside(guess, 0.05 * self.inside(guess, 0))

    def mean_standardization(self, mean: float, error: float, sigma: float) -> tuple[float, float]:
        """The centre and unit for a mean that the data put at `mean` ± `error`."""
        lengths = [self._plain[key] ** (1 / power) for key, power in self._units[1].items() if key in self._plain]
        if lengths and not self.declared.dependent:
            length = max(lengths) * (sigma if self.declared.per_sigma else 1)
            # A heavy-tailed prior gives way to data that are far from it.
            if self.declared.name not in ("Normal", "TruncatedNormal"):
                length = math.hypot(length, mean - self.position)
            mean, error = compromise(mean, error, self.position, length)
        return self.inside(mean, error), error

    def _write_registered(self, dims: str | None = None, shape: int | None = None) -> Any:
        """A user's function makes one number, so a vector is put together from its entries."""
        write, arguments = self.declared.kind.pymc, self.declared.arguments
        assert write is not None
        if (size := len(pm.modelcontext(None).coords[dims]) if dims else shape) is None:
            return write(self.name, **arguments)
        entries = [write(f"{self.name}_entry_{at}", **arguments) for at in range(size)]
        return pm.Deterministic(self.name, pm.math.stack(entries), dims=dims)

    def _write(self, arguments: Mapping[str, Any], start: Any, **shape: Any) -> Any:
        """In its own units."""
        if self.declared.kind.pymc:
            return self._write_registered(**shape)
        return variable(self.name, self.declared, arguments, initval=start if self._starts_anywhere else None, **shape)

    def write_scale(self, given: SimpleNamespace, start: Any, others: Mapping[str, Any] = _NONE, **shape: Any) -> Any:
        """Adds the variable that has the prior, and returns the scale itself. `others` are those that it depends on."""
        arguments, name = self._arguments(given, others), self.declared.name
        if name == "Known":
            return arguments["value"] ** (1 / self.power)
        if name in ("Jeffreys", GAMMA_KERNEL.name):
            written = pm.HalfFlat(self.name, initval=start, **shape)
            pm.Potential(f"{self.name}_prior", (arguments.get("alpha", 0) - 1) * pm.math.log(written))
        else:
            written = self._write(arguments, start, **shape)
        if self.scale is None or self.power == 1:
            return written
        return pm.Deterministic(self.scale.name, written ** (1 / self.power), **shape)

    def write_mean(
        self, given: SimpleNamespace, standardization: Standardization, others: Mapping[str, Any] = _NONE, **shape: Any
    ) -> Any:
        arguments = self._arguments(given, others)
        if self.declared.built_in not in _POSITION_AND_LENGTHS:
            return self._write(arguments, standardization.centre, **shape)
        position, lengths = self._units
        positions = {key: arguments.pop(key) for key in (position, *_BOUNDS) if key in arguments}
        arguments |= {
            key: arguments[key] / _raised(standardization.unit, lengths[key]) for key in lengths.keys() & arguments
        }
        arguments |= {} if self._starts_anywhere else {"initval": None}
        family = getattr(pm, self.declared.name)
        return standardization.variable(self.name, family, position=positions, **arguments, **shape)


def _raised(value: Any, power: float) -> Any:
    return value if power == 1 else value ** float(power)


def powers_of(scale: Parameter, value: Any) -> dict[str, Any]:
    """A scale under each of its names."""
    return {name: _raised(value, power) for name, power in scale.forms.items()}


def write_pair(mean: Term, scale: Term, given: SimpleNamespace, **shape: Any) -> tuple[Any, Any]:
    """Adds μ and a scale, each after the other if its prior depends on that. `given` has start, centre and unit."""
    assert scale.scale is not None
    units = Standardization(given.centre, given.unit)
    if scale.declared.parents:
        mu = mean.write_mean(given, units, **shape)
        return mu, scale.write_scale(given, given.start, {"mu": mu}, **shape)
    written = scale.write_scale(given, given.start, **shape)
    return mean.write_mean(given, units, powers_of(scale.scale, written), **shape), written
