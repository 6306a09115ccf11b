"""Reads SciPy's and PreliZ's distribution objects as declarations.

One that PyMC also has becomes that distribution, and keeps readings of its own density, to which the exact side holds
the translation. Any other stays an object, and has no PyMC side.
"""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from truepost.cases.digests import deep_digest
from truepost.cases.errors import PriorError
from truepost.cases.priors import distributions as d
from truepost.cases.priors.declaration import Distribution, DistributionType
from truepost.cases.validation import Array, shortest

_LEVELS = np.array([0.002, 0.03, 0.2, 0.45, 0.7, 0.9, 0.995])
# Taken before a user can register one of these names.
_OURS = dict(d.KINDS)


class _UnnamedError(Exception):
    """PyMC has no such distribution."""


def _shifted(base: Distribution, loc: float, scale: float = 1.0) -> Distribution:
    return base if (loc, scale) == (0, 1) else d.Shifted(base, loc, scale)


# By SciPy's name. Each takes the shapes, then loc and scale.
_SCIPY: dict[str, Callable[..., Distribution]] = {
    "beta": lambda a, b, loc, scale: _shifted(d.Beta(a, b), loc, scale),
    "cauchy": d.Cauchy,
    "chi2": lambda df, loc, scale: _shifted(d.Gamma(df / 2, 0.5 / scale), loc),
    "expon": lambda loc, scale: _shifted(d.Exponential(scale=scale), loc),
    "exponnorm": lambda k, loc, scale: d.ExGaussian(loc, scale, k * scale),
    "gamma": lambda a, loc, scale: _shifted(d.Gamma(a, 1 / scale), loc),
    "gumbel_l": lambda loc, scale: d.Shifted(d.Gumbel(0, 1), loc, -scale),
    "gumbel_r": d.Gumbel,
    "halfcauchy": lambda loc, scale: _shifted(d.HalfCauchy(scale), loc),
    "halfnorm": lambda loc, scale: _shifted(d.HalfNormal(scale), loc),
    "invgamma": lambda a, loc, scale: _shifted(d.InverseGamma(a, scale), loc),
    "invgauss": lambda mu, loc, scale: _shifted(d.Wald(mu * scale, scale), loc),
    "jf_skew_t": d.SkewStudentT,
    "johnsonsb": lambda a, b, loc, scale: _shifted(d.LogitNormal(-a / b, 1 / b), loc, scale),
    "laplace": d.Laplace,
    "laplace_asymmetric": lambda kappa, loc, scale: d.AsymmetricLaplace(kappa, loc, 1 / scale),
    "logistic": d.Logistic,
    "lognorm": lambda s, loc, scale: _shifted(d.LogNormal(math.log(scale), s), loc),
    "moyal": d.Moyal,
    "norm": d.Normal,
    "pareto": lambda b, loc, scale: _shifted(d.Pareto(b, scale), loc),
    "rayleigh": lambda loc, scale: _shifted(d.Weibull(2, math.sqrt(2) * scale), loc),
    "rice": lambda b, loc, scale: _shifted(d.Rice(b=b, sigma=scale), loc),
    "skewnorm": d.SkewNormal,
    "t": d.StudentT,
    "triang": lambda c, loc, scale: d.Triangular(loc, loc + scale, loc + c * scale),
    "truncnorm": lambda a, b, loc, scale: d.TruncatedNormal(loc, scale, loc + a * scale, loc + b * scale),
    "uniform": lambda loc, scale: d.Uniform(loc, loc + scale),
    "vonmises_line": lambda kappa, loc, scale: _shifted(d.VonMises(0, kappa), loc, scale),
    "wald": lambda loc, scale: _shifted(d.Wald(scale, scale), loc),
    "weibull_min": lambda c, loc, scale: _shifted(d.Weibull(c, scale), loc),
}


@dataclass(frozen=True)
class Frozen:
    """Any of these objects, with the methods of SciPy's frozen distributions. Calling it gives itself."""

    source: Any
    content_hash: str = ""

    def __call__(self) -> "Frozen":
        return self

    def support(self) -> tuple[float, float]:
        low, high = self.source.support() if callable(self.source.support) else self.source.support
        return float(low), float(high)

    def logpdf(self, x: Array) -> Array:
        with np.errstate(all="ignore"):
            found = np.asarray(self.source.logpdf(np.asarray(x, float)), float)
        # A change of variables overflows far out. Any mass that this hid, the survey would miss and refuse.
        return np.where(found < np.inf, found, -np.inf)

    def ppf(self, p: Array) -> Array:
        return np.asarray((self.source.ppf if hasattr(self.source, "ppf") else self.source.icdf)(p), float)


def _library(value: Any) -> str | None:
    """A user's subclass counts as the library's."""
    packages = (own.__module__.partition(".")[0] for own in type(value).__mro__)
    return next((own for own in packages if own in ("scipy", "preliz")), None)


def read_object(value: Any) -> Distribution | None:
    """None for what is neither SciPy's nor PreliZ's, and has no `logpdf`, `ppf` and `support` either."""
    if not (_library(value) or all(hasattr(value, name) for name in ("logpdf", "ppf", "support"))):
        return None
    frozen = Frozen(value)
    points, logs = _readings(frozen)
    try:
        named = _from_preliz(value) if _library(value) == "preliz" else _from_scipy(value)
    except (_UnnamedError, PriorError):
        # PreliZ changes its objects in place, as when it fits them.
        text = _text(value, points)
        return DistributionType(text, (), d.ANY, support=None, exact=Frozen(copy.deepcopy(value), text))()
    return replace(named, readings=tuple(zip(points.tolist(), logs.tolist(), strict=True)))


def _readings(frozen: Frozen) -> tuple[Array, Array]:
    source = frozen.source
    name = getattr(getattr(source, "dist", source), "name", None) or type(source).__name__
    ancestry = {own.__name__ for own in (*type(source).__mro__, *type(getattr(source, "dist", None)).__mro__)}
    if ancestry & {"rv_discrete", "DiscreteDistribution"} or getattr(source, "kind", None) == "discrete":
        raise PriorError(f"{name} is discrete, and a prior here must be continuous.")
    if type(source).__name__ in ("Censored", "Hurdle"):
        raise PriorError(f"{name} has a point mass, and a prior here must have a density.")
    if not getattr(source, "is_frozen", True) or bool(getattr(source, "numargs", None)):
        raise PriorError(f"{name} has no values for its arguments.")
    try:
        with np.errstate(all="ignore"):
            scalar = np.ndim(frozen.ppf(np.array(0.5))) == 0
            points = frozen.ppf(_LEVELS)
            logs, _ = frozen.logpdf(points), frozen.support()
    except (AttributeError, NotImplementedError, TypeError, ValueError):
        scalar = False
    if not scalar:
        raise PriorError(f"{name} is no distribution of one number, with one value for each of its arguments.")
    if np.isnan(points).any():
        raise PriorError(f"{name} has arguments that it does not accept.")
    return points, logs


def _stock(generator: Any) -> str | None:
    """The name of one of SciPy's own distributions, as it ships."""
    from scipy import stats

    stock = getattr(stats, str(getattr(generator, "name", "")), None)
    same = stock is not None and type(generator) is type(stock) and (generator.a, generator.b) == (stock.a, stock.b)
    return str(generator.name) if same else None


def _arguments(frozen: Any) -> dict[str, float]:
    names = [*_shapes(frozen.dist), "loc", "scale"]
    given = {"loc": 0, "scale": 1, **dict(zip(names, frozen.args, strict=False)), **frozen.kwds}
    return {name: float(given[name]) for name in names}


def _named(generator: Any, *arguments: float) -> Distribution:
    if (name := _stock(generator)) not in _SCIPY:
        raise _UnnamedError
    return _SCIPY[name](*arguments)


def _from_scipy(value: Any) -> Distribution:
    if not type(value).__module__.startswith("scipy."):
        raise _UnnamedError
    # The new-style objects show what they are made of only in private names. Without those, they stay objects.
    given = {name: float(own) for name, own in getattr(value, "_parameters", {}).items()}
    match type(value).__name__:
        case "rv_continuous_frozen":
            return _named(value.dist, *_arguments(value).values())
        case "Normal" | "StandardNormal":
            return d.Normal(float(value.mu), float(value.sigma))
        case "Uniform":
            return d.Uniform(*map(float, value.support()))
        case "Logistic":
            return d.Logistic()
        case "Mixture":
            return d.Mixture(value.weights, list(map(_from_scipy, value.components)))
        case "TruncatedDistribution" if hasattr(value, "_dist"):
            return _truncated(_from_scipy(value._dist), *map(float, value.support()))
        case "ShiftedScaledDistribution" if hasattr(value, "_dist"):
            return _moved(_from_scipy(value._dist), float(value.loc), float(value.scale))
        case "CustomDistribution":
            generator = getattr(getattr(value, "_pdf_formula", None), "__self__", None)
            return _named(generator, *(given[name] for name in _shapes(generator) if name in given), 0.0, 1.0)
    return _named(value, 0.0, 1.0)


def _shapes(generator: Any) -> list[str]:
    return (getattr(generator, "shapes", None) or "").replace(",", " ").split()


def _truncated(base: Distribution, lower: float, upper: float) -> Distribution:
    if base.name == "Normal":
        return d.TruncatedNormal(**base.arguments, lower=lower, upper=upper)
    return d.Truncated(base, lower, upper)


def _moved(base: Distribution, loc: float, scale: float) -> Distribution:
    if base.name == "Normal":
        return d.Normal(loc + scale * base.mu, abs(scale) * base.sigma)
    return _shifted(base, loc, scale)


def _from_preliz(value: Any) -> Distribution:
    name = type(value).__name__ if type(value).__module__.startswith("preliz.") else ""
    if name == "Truncated":
        return _truncated(_from_preliz(value.dist), float(value.lower), float(value.upper))
    if name == "Mixture":
        return d.Mixture(value.weights, list(map(_from_preliz, value.dist)))
    given = dict(zip(value.param_names, map(float, value.params), strict=True))
    if name == "BetaScaled":
        return _shifted(d.Beta(given["alpha"], given["beta"]), given["lower"], given["upper"] - given["lower"])
    if name == "AsymmetricLaplace":
        # PreliZ's b is a scale, and PyMC's a rate.
        given["b"] = 1 / given["b"]
    if name not in _OURS:
        raise _UnnamedError
    return _OURS[name](**given)


def _text(value: Any, quantiles: Array) -> str:
    """Fingerprints are made from it, so where the words may not say all, a hash of the contents follows."""
    if type(value).__name__ == "rv_continuous_frozen" and (name := _stock(value.dist)):
        return f"scipy.stats.{name}({', '.join(f'{key}={shortest(own)}' for key, own in _arguments(value).items())})"
    own = getattr(value, "dist", value) if type(value).__name__ == "rv_continuous_frozen" else value
    words = type(own).__name__ if " at 0x" in str(own) else str(own)
    words = " ".join(words.split()).replace(";", ",").replace("( ", "(").replace("[ ", "[")
    words = words.replace(", ]", "]").replace(", )", ")")
    words = words if len(words) <= 120 else f"{words[:117]}..."
    return f"{words} #{deep_digest((value, [f'{x:.8g}' for x in quantiles]))[:12]}"
