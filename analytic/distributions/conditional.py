"""The density of a prior whose arguments may depend on other parameters."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy.special import ndtri

from truepost.analytic.distributions.base import MAX_SCORE
from truepost.analytic.distributions.declared import in_usual_form, stretched, twin_of
from truepost.analytic.distributions.priors import Density, density_of, mean_density_of
from truepost.analytic.twins.univariate import Univariate, as_univariate
from truepost.cases.errors import PriorError
from truepost.cases.priors.arithmetic import LINE, Expression, evaluate
from truepost.cases.priors.declaration import Distribution
from truepost.cases.priors.dependence import range_in
from truepost.cases.priors.prior import Prior, require_support
from truepost.cases.validation import Array

type Lookup = Callable[[str], Any]

_SPREAD = {"sigma": 1, "tau": -0.5, "lam": -0.5}
# The argument that only shifts a distribution, and those that only stretch it, each with the power that it does so by.
_SHIFT_AND_STRETCH: dict[str, tuple[str | None, dict[str, float]]] = {
    **dict.fromkeys(["Normal", "StudentT", "SkewNormal", "SkewStudentT", "Moyal"], ("mu", _SPREAD)),
    **dict.fromkeys(["HalfNormal", "HalfStudentT"], (None, _SPREAD)),
    **dict.fromkeys(["HalfCauchy", "InverseGamma", "Weibull"], (None, {"beta": 1})),
    "AsymmetricLaplace": ("mu", {"b": -1}),
    "Cauchy": ("alpha", {"beta": 1}),
    "ExGaussian": ("mu", {}),
    "Exponential": (None, {"lam": -1, "scale": 1}),
    "Gamma": (None, {"beta": -1}),
    "Gumbel": ("mu", {"beta": 1}),
    "Laplace": ("mu", {"b": 1}),
    "Logistic": ("mu", {"s": 1}),
    "Pareto": (None, {"m": 1}),
}


class Conditional:
    """Where only its position and size depend on others, it is a `standard` density, shifted and stretched.

    Otherwise `standard` is None, and its twin is made afresh for each batch of arguments.
    """

    def __init__(self, declared: Distribution, prior: Prior, role: str) -> None:
        self.declared, self._formulas = declared, declared.formulas
        self.support = declared.support(partial(range_in, prior.terms)) or LINE
        self._varying = [name for name, own in self._formulas.items() if isinstance(own, Expression)]
        self._shift, self._stretch = _SHIFT_AND_STRETCH.get(declared.built_in or "", (None, {}))
        self.standard: Density | None = None
        self.fixed = declared
        """The declaration of `standard`."""
        if set(self._varying) <= {self._shift, *self._stretch}:
            units = {name: float(name != self._shift) for name in self._varying}
            if self._varying and self._shift:
                units[self._shift] = 0.0
            self.fixed = in_usual_form(Prior({"x": declared.given(**units)}))["x"] if units else declared
            self.standard = (mean_density_of if role == "mean" else density_of)(self.fixed)
            self.support = self.support if units else self.standard.support
        else:
            self._require_batches()
        require_support("A scale", role, declared, self.support)
        self.proper = self.standard is None or self.standard.proper

    def _require_batches(self) -> None:
        """Some twins integrate a table for each setting, and take no arrays."""
        try:
            with np.errstate(all="ignore"):
                self._twin(self._formulas | {name: np.full(3, 0.5) for name in self._varying}).logpdf(np.ones(3))
        except (TypeError, ValueError):
            fixed = [name for name in self._varying if name not in (self._shift, *self._stretch)]
            raise PriorError(
                f"truepost can't solve a prior in which {fixed[0]} of {self.declared.name} depends on another "
                f"parameter, as in {self.declared}."
            ) from None

    def _arguments(self, lookup: Lookup) -> dict[str, Any]:
        return {name: evaluate(own, lookup, np) for name, own in self._formulas.items()}

    def placement(self, lookup: Lookup) -> tuple[Any, Any]:
        """The shift and the stretch of `standard`."""
        if not self._varying:
            return 0.0, 1.0
        given = self._arguments(lookup)
        stretch = math.prod(given[name] ** power for name, power in self._stretch.items() if name in self._varying)
        return given[self._shift] if self._shift else 0.0, stretch

    def at(self, x: Array, lookup: Lookup) -> Array:
        """The log density. The other parameters' values broadcast against `x`."""
        if self.standard and not self._varying:
            return self.standard.at(x)
        with np.errstate(all="ignore"):
            if self.standard:
                shift, stretch = self.placement(lookup)
                found = self.standard.at((x - shift) / stretch) - np.log(stretch)
            else:
                found = self._twin(self._arguments(lookup)).logpdf(x)
        # Arguments are valid but for overflow, and for single points such as a scale of 0.
        return np.where(found < np.inf, found, -np.inf)

    def _twin(self, given: dict[str, Any]) -> Any:
        # A twin may stack its arguments, so a single number must have the shape of the rest.
        return twin_of(self.declared, dict(zip(given, np.broadcast_arrays(*given.values()), strict=True)))

    def _given(self, lookup: Lookup) -> Univariate:
        if self.standard:
            return stretched(twin_of(self.fixed), *self.placement(lookup))
        return as_univariate(self._twin(self._arguments(lookup)))

    def landmarks(self, lookup: Lookup) -> Array:
        """The ends of its support and the places where it has detail, along a last axis."""
        if self.standard is None:
            return np.concatenate(np.broadcast_arrays(*map(np.atleast_1d, self._given(lookup).support())), -1)
        shift, stretch = self.placement(lookup)
        ends = [end for end in self.standard.support if math.isfinite(end)]
        around = [] if self.standard.surveyed or not self.proper else [-9, -3, -1, 0, 1, 3, 9]
        marks = [*ends, *self.standard.landmarks, *(self.standard.origin + self.standard.width * np.array(around))]
        return np.asarray(shift + stretch * np.array(marks))

    def to_score(self, x: Array, lookup: Lookup) -> Array:
        given = self._given(lookup)
        below, above = given.cdf(x), given.sf(x)
        return np.asarray(np.clip(np.where(below < above, ndtri(below), -ndtri(above)), -MAX_SCORE, MAX_SCORE))

    def from_score(self, z: Array, lookup: Lookup) -> Array:
        return self._given(lookup).from_score(z)

    def scattered(self, lookup: Lookup, count: int, rng: np.random.Generator) -> Array:
        """Values from all over it, given as many of the other parameters'."""
        if self.standard:
            shift, stretch = self.placement(lookup)
            return np.asarray(shift + stretch * self.standard.scattered(count, rng))
        return self.from_score(1.5 * rng.standard_normal(count), lookup)
