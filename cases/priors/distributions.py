"""Distributions as declarations: a name and checked arguments, with no mathematics."""

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from truepost.cases.errors import PriorError, unknown
from truepost.cases.validation import number, shortest


@dataclass(frozen=True)
class TimesSigma:
    """A multiple of σ, as in ``Cauchy(35, 2 * sigma)``."""

    factor: float = 1.0

    def __mul__(self, other: float) -> "TimesSigma":
        return TimesSigma(self.factor * number("The multiple of sigma", other, PriorError))

    __rmul__ = __mul__

    def __truediv__(self, other: float) -> "TimesSigma":
        return self * (1 / other)


sigma = TimesSigma()
"""The model's σ, for a prior of μ whose spread is a multiple of it: ``Normal(0, 2 * sigma)``."""


@dataclass(frozen=True, repr=False)
class DistributionType:
    """A named kind of distribution. Calling it with arguments gives a `Distribution`.

    Examples
    --------
    >>> tp.Normal(178, sigma=20), tp.Cauchy(35, 2 * tp.sigma)
    (Normal(178, 20), Cauchy(35, 2 * sigma))
    """

    name: str
    parameters: tuple[str, ...]
    roles: tuple[str, ...]
    """What it may be the prior of: "mean", "scale", "probability" or, for all at once, "joint"."""
    defaults: Mapping[str, float] = field(default_factory=dict)
    positive: tuple[str, ...] = ()
    spread: str | None = None
    """The argument that may be a multiple of σ."""
    vectors: tuple[str, ...] = ()
    by_keyword: bool = False
    exact: Callable[..., Any] | None = None
    pymc: Callable[..., Any] | None = None

    def __call__(self, *values: Any, **named: Any) -> "Distribution":
        if self.by_keyword and values:
            raise PriorError(f"Books differ in the order of these arguments, so name them: {self}.")
        if len(values) > len(self.parameters):
            raise PriorError(f"Too many arguments for {self}.")
        given = dict(zip(self.parameters, values, strict=False))
        for name in named:
            if name not in self.parameters:
                raise PriorError(unknown(f"argument of {self.name} called", name, self.parameters))
            if name in given:
                raise PriorError(f"{name} is given twice in {self}.")
        given = {**self.defaults, **given, **named}
        if missing := [name for name in self.parameters if name not in given]:
            raise PriorError(f"{self} needs a value for {' and '.join(missing)}.")
        per_sigma = self.spread is not None and isinstance(given[self.spread], TimesSigma)
        if self.spread and per_sigma:
            given[self.spread] = given[self.spread].factor
        arguments = {name: self._checked(name, given[name]) for name in self.parameters}
        if arguments.get("lower", -math.inf) >= arguments.get("upper", math.inf):
            raise PriorError(f"In {self.name}, lower must be below upper.")
        return Distribution(self, arguments, per_sigma)

    def _checked(self, name: str, value: Any) -> Any:
        what = f"{name} in {self.name}"
        if isinstance(value, TimesSigma):
            raise PriorError(f"{what} can't be a multiple of sigma.")
        if name in self.vectors and isinstance(value, list | tuple | np.ndarray):
            return tuple(self._checked(name, entry) for entry in np.ravel(np.array(value, dtype=object)))
        if isinstance(value, float) and value == self.defaults.get(name):
            return value
        checked = number(what, value, PriorError)
        if name in self.positive and checked <= 0:
            raise PriorError(f"{what} must be positive, not {shortest(checked)}.")
        return checked

    def __repr__(self) -> str:
        return f"{self.name}({', '.join(self.parameters)})" if self.parameters else self.name


@dataclass(frozen=True, repr=False)
class Distribution:
    """A kind of distribution with its arguments, which are also attributes: ``Normal(178, 20).mu``."""

    kind: DistributionType
    arguments: Mapping[str, Any]
    per_sigma: bool = False

    @property
    def name(self) -> str:
        return self.kind.name

    def __getattr__(self, argument: str) -> Any:
        try:
            return self.__dict__["arguments"][argument]
        except KeyError:
            raise AttributeError(argument) from None

    def __repr__(self) -> str:
        texts = []
        for name, value in self.arguments.items():
            text = f"[{', '.join(map(shortest, value))}]" if isinstance(value, tuple) else shortest(value)
            if self.per_sigma and name == self.kind.spread:
                text += " * sigma"
            texts.append(f"{name}={text}" if "joint" in self.kind.roles else text)
        return f"{self.name}({', '.join(texts)})" if texts else self.name


KINDS: dict[str, DistributionType] = {}
MEAN, SCALE, JOINT = ("mean",), ("scale",), ("joint",)
# Such a distribution fits a scale or a probability if its support does.
ANY = (*MEAN, *SCALE, "probability")


def _declare(name: str, parameters: str, roles: tuple[str, ...], positive: str = "", **rest: Any) -> DistributionType:
    KINDS[name] = DistributionType(name, tuple(parameters.split()), roles, positive=tuple(positive.split()), **rest)
    return KINDS[name]


_STANDARD = {"mu": 0.0, "sigma": 1.0}
_UNBOUNDED = {"lower": -math.inf, "upper": math.inf}
_CONJUGATE = "m0 n0 s2_0 v0"

Normal = _declare("Normal", "mu sigma", MEAN, "sigma", defaults=_STANDARD, spread="sigma")
"""p(x) ∝ exp(−z²/2), with z = (x − mu)/sigma."""
StudentT = _declare("StudentT", "nu mu sigma", MEAN, "nu sigma", defaults=_STANDARD, spread="sigma")
"""p(x) ∝ (1 + z²/nu)^(−(nu + 1)/2), with z = (x − mu)/sigma."""
Cauchy = _declare("Cauchy", "alpha beta", MEAN, "beta", spread="beta")
"""p(x) ∝ 1/(1 + z²), with z = (x − alpha)/beta."""
Laplace = _declare("Laplace", "mu b", MEAN, "b", spread="b")
"""p(x) ∝ exp(−|x − mu|/b)."""
Uniform = _declare("Uniform", "lower upper", ANY, defaults={"lower": 0.0, "upper": 1.0})
"""p(x) = 1/(upper − lower) between the two."""
TruncatedNormal = _declare("TruncatedNormal", "mu sigma lower upper", ANY, "sigma", defaults=_STANDARD | _UNBOUNDED)
"""Normal(mu, sigma), cut to the range from lower to upper."""
Flat = _declare("Flat", "", MEAN)
"""p(x) ∝ 1 on the whole line; improper."""
HalfNormal = _declare("HalfNormal", "sigma", SCALE, "sigma", defaults={"sigma": 1.0})
"""Normal(0, sigma), cut to x > 0."""
HalfCauchy = _declare("HalfCauchy", "beta", SCALE, "beta")
"""Cauchy(0, beta), cut to x > 0."""
HalfStudentT = _declare("HalfStudentT", "nu sigma", SCALE, "nu sigma", defaults={"sigma": 1.0})
"""StudentT(nu, 0, sigma), cut to x > 0."""
Exponential = _declare("Exponential", "lam", SCALE, "lam")
"""p(x) ∝ exp(−lam·x): lam is a rate."""
LogNormal = _declare("LogNormal", "mu sigma", SCALE, "sigma", defaults=_STANDARD)
"""log x ~ Normal(mu, sigma)."""
Gamma = _declare("Gamma", "alpha beta", SCALE, "alpha beta")
"""p(x) ∝ x^(alpha − 1)·exp(−beta·x): beta is a rate."""
InverseGamma = _declare("InverseGamma", "alpha beta", SCALE, "alpha beta")
"""1/x ~ Gamma(alpha, beta)."""
HalfFlat = _declare("HalfFlat", "", SCALE)
"""p(x) ∝ 1 for x > 0; improper."""
Jeffreys = _declare("Jeffreys", "", SCALE)
"""p(x) ∝ 1/x for x > 0; improper."""
Known = _declare("Known", "value", ("known",), "value")
Beta = _declare("Beta", "alpha beta", ("probability",), "alpha beta")
"""p(x) ∝ x^(alpha − 1)·(1 − x)^(beta − 1)."""
NormalGamma = _declare("NormalGamma", _CONJUGATE, JOINT, by_keyword=True)
"""1/σ² ~ Gamma(v0/2, v0·s2_0/2), and μ | σ ~ Normal(m0, σ/√n0)."""
NormalInverseGamma = _declare(
    "NormalInverseGamma", _CONJUGATE, JOINT, "n0 s2_0 v0", by_keyword=True, vectors=("m0", "n0")
)
"""1/σ² ~ Gamma(v0/2, v0·s2_0/2), and βⱼ | σ ~ Normal(m0ⱼ, σ/√n0ⱼ). One m0 or n0 may stand for all coefficients."""
Reference = _declare("Reference", "", JOINT)
"""p(μ, σ²) ∝ 1/σ², or p(β, σ²) ∝ 1/σ² in a regression; improper."""
UnitInformation = _declare("UnitInformation", "m0", JOINT)
"""μ | σ ~ Normal(m0, σ), and p(σ²) ∝ 1/σ²."""
JZS = _declare("JZS", "m0 r", JOINT, "r", defaults={"r": 1.0})
"""Jeffreys–Zellner–Siow: μ | σ ~ Cauchy(m0, r·σ), and p(σ²) ∝ 1/σ²."""

BUILT_IN = frozenset(KINDS)


def register_distribution(
    name: str, *, exact: Callable[..., Any], pymc: Callable[..., Any], positive: Sequence[str] = ()
) -> DistributionType:
    """Add a distribution, for use as the prior of a mean, a scale or a probability.

    Parameters
    ----------
    name
        Its name in prior texts.
    exact
        Takes the distribution's arguments and returns a frozen SciPy distribution. Its signature
        gives the arguments' names, order and defaults.
    pymc
        Takes a variable's name and the same arguments, and adds that variable to the PyMC model.
    positive
        The arguments that must be above zero.

    Examples
    --------
    >>> Weibull = tp.register_distribution(
    ...     "Weibull",
    ...     exact=lambda alpha, beta: stats.weibull_min(alpha, scale=beta),
    ...     pymc=lambda name, alpha, beta: pm.Weibull(name, alpha, beta),
    ...     positive=["alpha", "beta"],
    ... )
    >>> tp.Case([4.1, 5.3], "mu ~ Flat; sigma ~ Weibull(2, 10)").prior
    mu ~ Flat; sigma ~ Weibull(2, 10)
    """
    if name in BUILT_IN or not name.isidentifier():
        raise PriorError(f"A new distribution needs a one-word name that is not built in, not {name!r}.")
    parameters = inspect.signature(exact).parameters
    defaults = {key: entry.default for key, entry in parameters.items() if entry.default is not entry.empty}
    KINDS[name] = DistributionType(name, tuple(parameters), ANY, defaults, tuple(positive), exact=exact, pymc=pymc)
    return KINDS[name]
