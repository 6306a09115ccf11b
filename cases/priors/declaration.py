"""A distribution as a declaration: a name and checked arguments, with no mathematics."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np

from truepost.cases.errors import PriorError, unknown
from truepost.cases.priors.arithmetic import LINE, Expression, Range, Value, linear, names_in, range_of, symbol
from truepost.cases.validation import number, shortest

REQUIRED = None
_SIGMA = symbol("sigma")


@dataclass(frozen=True, repr=False)
class DistributionType:
    """A named kind of distribution. Calling it with arguments gives a `Distribution`.

    Examples
    --------
    >>> tp.Normal(178, sigma=20), tp.Cauchy(35, 2 * tp.sigma), tp.Gamma(mu=2, sigma=1)
    (Normal(178, 20), Cauchy(35, 2 * sigma), Gamma(mu=2, sigma=1))
    """

    name: str
    parameters: tuple[str, ...] = ()
    """In their order as positional arguments."""
    roles: tuple[str, ...] = ()
    """What it may be the prior of: "mean", "scale", "probability" or, for all at once, "joint"."""
    forms: tuple[Mapping[str, Any], ...] = ({},)
    """Its parameterisations, the usual one first. Each maps arguments to their defaults, or to `REQUIRED`."""
    positive: tuple[str, ...] = ()
    support: tuple[float | str, float | str] | None = LINE
    """Each end is a number or an argument. None leaves it to `exact`."""
    spread: str | None = None
    """The argument that has routes of its own when it is a multiple of σ."""
    vectors: tuple[str, ...] = ()
    parts: str | None = None
    """The argument that holds other distributions."""
    by_keyword: bool = False
    exact: Callable[..., Any] | None = None
    """For one that is not built in: gives a frozen SciPy distribution, or the like."""
    pymc: Callable[..., Any] | None = None
    written_twice: bool = True
    """Whether `exact` is independent of `pymc`."""

    def __call__(self, *values: Any, **named: Any) -> "Distribution":
        given = self._bound(values, named)
        form = self._form_for(given)
        given = {**form, **given}
        formulas = {name: linear(own) for name, own in given.items() if isinstance(own, Expression)}
        per_sigma = [(name, list(terms)) for name, terms in formulas.items()] == [(self.spread, [_SIGMA])]
        if self.spread and per_sigma:
            given[self.spread] = formulas[self.spread][_SIGMA]
        found = Distribution(self, {name: self._checked(name, given[name], form[name]) for name in form}, per_sigma)
        for value, strict, rule in found.conditions():
            if not isinstance(value, Expression) and (value <= 0 if strict else value < 0):
                raise PriorError(f"{rule}, but {found} is given.")
        return found

    def _bound(self, values: tuple[Any, ...], named: Mapping[str, Any]) -> dict[str, Any]:
        """As in PyMC, None leaves an argument out."""
        if self.by_keyword and values:
            raise PriorError(f"Books differ in the order of these arguments, so name them: {self}.")
        if len(values) > len(self.parameters) or sum(own is not None for own in values) > len(self.forms[0]):
            raise PriorError(f"Too many arguments for {self}.")
        given = dict(zip(self.parameters, values, strict=False))
        for name in named:
            if name not in self.parameters:
                raise PriorError(unknown(f"argument of {self.name} called", name, self.parameters))
            if name in given:
                raise PriorError(f"{name} is given twice in {self}.")
        return {name: value for name, value in {**given, **named}.items() if value is not None}

    def _form_for(self, given: Mapping[str, Any]) -> Mapping[str, Any]:
        fitting = [form for form in self.forms if given.keys() <= form.keys()]
        if not fitting:
            raise PriorError(f"{self.name} can't take {' and '.join(given)} together. Write {self}.")
        missing = [[name for name in form if name not in given and form[name] is REQUIRED] for form in fitting]
        if all(missing):
            raise PriorError(f"{self} needs a value for {' and '.join(missing[0])}.")
        return fitting[missing.index([])]

    def _checked(self, name: str, value: Any, default: Any = REQUIRED) -> Any:
        what = f"{name} in {self.name}"
        if name in self.vectors and isinstance(value, list | tuple | np.ndarray):
            return tuple(self._checked(name, entry) for entry in np.ravel(np.array(value, dtype=object)))
        if name == self.parts:
            return _part(what, value)
        if isinstance(value, Expression):
            if self.exact or self.parts or self.vectors or "mean" not in self.roles:
                raise PriorError(f"{what} must be a number, and can't depend on {names_in(value)[0]}.")
            return value
        if isinstance(value, float) and value == default:
            return float(value)
        checked = number(what, value, PriorError)
        if name in self.positive and checked <= 0:
            raise PriorError(f"{what} must be positive, not {shortest(checked)}.")
        return checked

    def __repr__(self) -> str:
        return " or ".join(f"{self.name}({', '.join(form)})" if form else self.name for form in self.forms)


def _part(what: str, value: Any) -> "Distribution":
    value = value() if isinstance(value, DistributionType) else value
    if not isinstance(value, Distribution) or "mean" not in value.kind.roles or value.name in ("Flat", "HalfFlat"):
        raise PriorError(f"{what} must be a proper truepost distribution of one number, not {value!r}.")
    if value.kind.exact or value.parents:
        raise PriorError(f"{what} must be built in and have numbers for arguments, which {value} does not.")
    return value


@dataclass(frozen=True, repr=False)
class Distribution:
    """A kind of distribution with its arguments, which are also attributes: ``Normal(178, 20).mu``."""

    kind: DistributionType
    arguments: Mapping[str, Any]
    per_sigma: bool = False
    """Whether the number under `kind.spread` multiplies σ."""
    readings: tuple[tuple[float, float], ...] = field(default=(), compare=False)
    """Where this stands for another library's object: values, each with that object's own log density there."""

    @property
    def name(self) -> str:
        return self.kind.name

    @property
    def built_in(self) -> str | None:
        """Its name, unless it is a user's, which may share one with ours."""
        return None if self.kind.exact else self.kind.name

    @property
    def usual(self) -> bool:
        """Whether it has its kind's first parameterisation."""
        return self.arguments.keys() == self.kind.forms[0].keys()

    @property
    def dependent(self) -> bool:
        """Whether it depends on other parameters, other than `per_sigma`."""
        return any(isinstance(value, Expression) for value in self.arguments.values())

    @property
    def formulas(self) -> dict[str, Any]:
        """The arguments, with a multiple of σ written out."""
        scaled = [self.kind.spread] if self.per_sigma else []
        return {name: own * _SIGMA if name in scaled else own for name, own in self.arguments.items()}

    @property
    def parents(self) -> list[str]:
        """The parameters that it depends on."""
        return list(dict.fromkeys(name for value in self.formulas.values() for name in names_in(value)))

    def conditions(self) -> Iterator[tuple[Value, bool, str]]:
        """What must not be negative, whether it may not be 0 either, and that rule in words."""
        given = self.arguments
        for name in (name for name in self.kind.positive if isinstance(given.get(name), Expression)):
            yield given[name], True, f"{name} in {self.name} must be positive"
        if "lower" in given and "upper" in given and given["lower"] != -math.inf and given["upper"] != math.inf:
            yield given["upper"] - given["lower"], True, f"In {self.name}, lower must be below upper"
        match self.built_in, given:
            case "Triangular", {"lower": lower, "upper": upper, "c": c}:
                yield from ((gap, False, "c must be from lower to upper") for gap in (c - lower, upper - c))
            case "AsymmetricLaplace", {"q": q}:
                yield 1 - q, True, "q must be below 1"
            case "Beta", {"mu": mu}:
                yield 1 - mu, True, "mu must be below 1"
                if "sigma" in given:
                    yield mu * (1 - mu) - self.sigma * self.sigma, True, "sigma² must be below mu·(1 − mu)"
            case ("Rice", {"nu": value}) | ("Rice", {"b": value}) | ("Wald", {"alpha": value}):
                yield value, False, f"{'alpha' if 'alpha' in given else 'nu and b'} can't be negative"
            case "Interpolated", {"x_points": x, "pdf_points": heights}:
                yield (
                    float(isinstance(x, tuple) and len(x) == np.size(heights) > 1),
                    True,
                    "It takes two lists of one length, at least 2",
                )
                yield min(b - a for a, b in pairwise(x)), True, "x_points must increase"
                yield min(heights) if max(heights) else -1.0, False, "pdf_points can't be negative, or all 0"
            case "Mixture" | "NormalMixture", {"w": w}:
                sizes = {len(own) for own in given.values() if isinstance(own, tuple)}
                listed = isinstance(w, tuple) and isinstance(given.get("comp_dists", ()), tuple)
                yield float(listed and len(sizes) == 1), True, "A mixture takes a list with a weight for each component"
                yield 1e-9 - abs(sum(w) - 1), False, "The weights must add up to 1"
            case "Truncated", _:
                low, high = self.support() or LINE
                yield high - low, True, "The bounds must leave some of the distribution"
            case "Shifted", {"scale": scale}:
                yield abs(scale), True, "scale can't be 0"

    def support(self, ranges: Callable[[str], Range] = lambda name: LINE) -> Range | None:
        """Bounds on its values, given those on its parents'. None where a user's function does not say."""
        if self.kind.support is None:
            try:
                low, high = map(float, self.kind.exact(**self.arguments).support())  # type: ignore[misc]
            except Exception:
                # The exact side says what is wrong with it.
                return None
            return (low, high) if low < high else None
        match self.built_in:
            case "Interpolated":
                return self.x_points[0], self.x_points[-1]
            case "Mixture":
                lows, highs = zip(*(part.support() for part in self.comp_dists), strict=True)
                return min(lows), max(highs)
            case "Truncated":
                low, high = self.dist.support()
                return max(low, self.lower), min(high, self.upper)
            case "Shifted":
                return range_of(self.loc + self.scale * symbol("x"), lambda name: self.dist.support())
        first, last = (self.arguments[end] if isinstance(end, str) else end for end in self.kind.support)
        return range_of(first, ranges)[0], range_of(last, ranges)[1]

    def given(self, **arguments: Any) -> "Distribution":
        """With these arguments changed."""
        return self.kind(**{**self.formulas, **arguments})

    def __getattr__(self, argument: str) -> Any:
        try:
            return self.__dict__["arguments"][argument]
        except KeyError:
            raise AttributeError(argument) from None

    def __repr__(self) -> str:
        texts, named = [], "joint" in self.kind.roles
        for at, (name, value) in enumerate(self.arguments.items()):
            named |= self.kind.parameters[at] != name
            text = _text(value) + " * sigma" * (self.per_sigma and name == self.kind.spread)
            texts.append(f"{name}={text}" if named else text)
        return f"{self.name}({', '.join(texts)})" if texts else self.name


def _text(value: Any) -> str:
    if isinstance(value, tuple):
        return f"[{', '.join(map(_text, value))}]"
    return repr(value) if isinstance(value, Distribution | Expression) else shortest(value)
