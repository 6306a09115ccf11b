"""The core of an exact posterior: all that is needed to judge draws."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from types import MappingProxyType
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

from truepost.analytic.distributions.base import MAX_SCORE, Marginal, as_marginal
from truepost.cases.errors import InputError, unknown
from truepost.cases.parameters import Domain, Index, Parameter, trailing
from truepost.cases.validation import Array, Point

# What SciPy's special functions and the sums around them leave in a closed form.
CLOSED_FORM_ERROR = 2e-13
BOUNDED_QUANTILES = np.array([0.001, 0.025, 0.25, 0.5, 0.75, 0.975, 0.999])


class PosteriorCore(ABC):
    """Parameters, marginals, a joint log density, the Rosenblatt transform with its inverse, and an error bound.

    A *point* maps names to arrays, with each parameter's own shape on the last axes.
    """

    parameters: Sequence[Parameter]
    derived: Mapping[str, Callable[[Point], Array]] = MappingProxyType({})
    """Numbers computed from the parameters, whose marginals are known and checked too."""
    implied: Mapping[str, Callable[[Point], Array]] = MappingProxyType({})
    """Other functions of the parameters. Draws that hold one must have the value that their parameters imply."""
    walled = False
    """Whether the support has ends that the marginals' bounds and the domains don't show."""
    scale: str | None = None
    """The parameter that the others' spread depends on, if there is one."""
    numerical_error = CLOSED_FORM_ERROR
    """E such that a tail probability p is off by at most E·√p, and a moment by E of itself."""

    @abstractmethod
    def marginal(self, name: str, index: Any = None) -> Any:
        """A `Marginal` or frozen SciPy distribution. `index` picks an entry: an int of a vector, else a tuple."""

    @abstractmethod
    def logpdf(self, point: Point) -> Array:
        """The normalised joint log density of the free entries."""

    @abstractmethod
    def to_scores(self, point: Point) -> Array:
        """Φ⁻¹ of each free entry's CDF given those before it, in any order of conditioning, on a new last axis."""

    @abstractmethod
    def from_scores(self, scores: Array) -> Point:
        """The inverse of `to_scores`."""

    @cached_property
    def variables(self) -> dict[str, Parameter]:
        """The parameters, then the derived numbers, by name."""
        return {own.name: own for own in (*self.parameters, *map(Parameter, self.derived))}

    @cached_property
    def entries(self) -> dict[str, tuple[Parameter, Index]]:
        """Every label that has a marginal, such as "theta[A]"; derived numbers come last."""
        return {label: (own, index) for own in self.variables.values() for label, index in own.entries.items()}

    @cached_property
    def labels(self) -> list[str]:
        """The labels of the free entries, one for each column of the scores."""
        return [label for own in self.parameters for label in own.free_entries]

    def __getitem__(self, label: str) -> Marginal:
        """The marginal of an entry, or of a power of a parameter."""
        if label not in self._marginals:
            self._marginals[label] = as_marginal(self.marginal(*self._addressed(label)))
        return self._marginals[label]

    @cached_property
    def _marginals(self) -> dict[str, Marginal]:
        return {}

    def _addressed(self, label: str) -> tuple[str, Any]:
        if label in self.entries:
            parameter, index = self.entries[label]
            return parameter.name, index[0] if len(index) == 1 else index or None
        for own in self.parameters:
            if label in own.powers and not own.shape:
                # Of two names for one power, `marginal` need only know the first.
                return next(name for name, power in own.powers.items() if power == own.powers[label]), None
        raise InputError(unknown("parameter", label, self.entries))

    def normal_scores(self, point: Point, rng: np.random.Generator) -> Array:
        """Scores that are independent standard normals for draws of this posterior.

        An integer's CDF has steps, so its score is drawn from within its step: the randomised probability
        integral transform.
        """
        scores = np.array(self.to_scores(point), dtype=float)
        if scores.shape[-1] != len(self.labels):
            raise InputError(
                f"to_scores gives {scores.shape[-1]} scores for {len(self.labels)} degrees of freedom. Declare a "
                "constrained parameter's domain, as in Parameter('p', 3, 'simplex')."
            )
        for column, label in enumerate(self.labels):
            parameter, index = self.entries[label]
            if parameter.domain is Domain.INTEGER:
                lowered = np.array(point[parameter.name])
                has_lower = lowered[trailing(*index)] > self[label].support()[0]
                lowered[trailing(*index)] -= has_lower
                below = np.where(has_lower, self.to_scores({**point, parameter.name: lowered})[..., column], -np.inf)
                scores[..., column] = score_between(below, scores[..., column], rng)
        return scores

    def reconsidered(self, columns: Mapping[str, Array]) -> "PosteriorCore":
        """A better solution, if these draws, by label, show mass that a search has missed. Otherwise this one."""
        return self

    def sample(self, size: int | tuple[int, ...] = 1000, seed: Any = None) -> Point:
        """Independent exact draws. A `size` of (chains, draws) gives what `truepost.check` takes."""
        shape = (size,) if isinstance(size, int) else size
        return self.from_scores(np.random.default_rng(seed).standard_normal((*shape, len(self.labels))))

    def by_label(self, point: Point) -> dict[str, Array]:
        """Split arrays into their entries, and add the derived numbers."""
        full = {**{name: compute(point) for name, compute in self.derived.items()}, **point}
        return {label: np.asarray(full[own.name])[trailing(*index)] for label, (own, index) in self.entries.items()}

    def by_name(self, columns: Mapping[str, Array]) -> dict[str, Array]:
        """The inverse of `by_label`, for the parameters. The free entries are enough."""
        return {own.name: own.assembled(columns) for own in self.parameters}

    @cached_property
    def error_bound(self) -> float:
        """A bound on the error of means, sds and 0.1% to 99.9% quantiles in posterior sd, rounding included.

        Where there is no sd, the unit is `Marginal.unit` or, if larger, the distance from the median.
        """
        bound, tails = self.numerical_error, np.minimum(BOUNDED_QUANTILES, 1 - BOUNDED_QUANTILES)
        for marginal in (self[label] for label in self.entries if not self[label].discrete):
            points = marginal.ppf(BOUNDED_QUANTILES)
            with np.errstate(all="ignore"):
                moved = self.numerical_error * np.sqrt(tails) / marginal.pdf(points)
                moved = np.where(np.isfinite(moved), moved, 0) + 4 * np.spacing(np.abs(points))
                bound = max(bound, float(np.nanmax(moved / marginal.unit_at(points), initial=0)))
        # Last, since one marginal's moments may be means over another.
        return max([bound, *(self[label].extrapolation_error for label in self.entries)])


def score_between(low: Array, high: Array, rng: np.random.Generator) -> Array:
    """A standard normal draw within each pair of limits, worked out in the nearer tail."""
    side = np.where(low > -high, -1, 1)
    start, end = ndtr(side * low), ndtr(side * high)
    return np.asarray(np.clip(side * ndtri(start + rng.random(np.shape(low)) * (end - start)), -MAX_SCORE, MAX_SCORE))
