"""The contract that every exact posterior meets."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from types import MappingProxyType
from typing import Any

import numpy as np

from truepost.analytic.marginal import Marginal, as_marginal
from truepost.cases.arrays import Array, Point
from truepost.cases.errors import AccuracyError, InputError, unknown

# What SciPy's special functions and the sums around them leave in a closed form.
CLOSED_FORM_ERROR = 2e-13
_BOUNDED_QUANTILES = np.array([0.001, 0.025, 0.25, 0.5, 0.75, 0.975, 0.999])


class Posterior(ABC):
    """An exact posterior. ``posterior["mu"]`` and ``posterior["theta[A]"]`` are its marginals.

    A subclass sets `names` and defines the four abstract methods. The rest is optional.
    """

    names: tuple[str, ...]
    """The parameters. Scores have one column for each of their entries, in this order."""
    coords: Mapping[str, tuple[str, Sequence[str]]] = MappingProxyType({})
    """For each vector parameter, its dimension's name and labels."""
    derived: Mapping[str, Callable[[Point], Array]] = MappingProxyType({})
    """Numbers computed from the parameters, whose marginals are known and checked too."""
    aliases: Mapping[str, tuple[str, float]] = MappingProxyType({})
    """Other forms in which draws may come, each a power of a parameter: "phi" is ("sigma", −2)."""
    scale: str | None = None
    """The parameter that the others' spread depends on, if there is one."""
    method = "closed form"
    log_evidence: float | None = None
    """The log marginal likelihood of the rows; None where the prior is improper."""
    numerical_error = CLOSED_FORM_ERROR
    """E such that a tail probability p is off by at most E·√p, and a moment by E of itself."""
    observations = 0
    """How many rows the evidence is a sum over. Each adds its rounding, even where the sum is small."""

    @abstractmethod
    def marginal(self, name: str, index: int | None = None) -> Any:
        """A `Marginal` or frozen SciPy distribution; `index` picks the entry of a vector."""

    @abstractmethod
    def logpdf(self, point: Point) -> Array:
        """The normalised joint log density."""

    @abstractmethod
    def to_scores(self, point: Point) -> Array:
        """Map joint draws to independent standard normal scores, along a new last axis."""

    @abstractmethod
    def from_scores(self, scores: Array) -> Point:
        """The inverse of `to_scores`."""

    @property
    def predictive(self) -> Marginal | None:
        """The distribution of a new observation."""
        return None

    @property
    def prior(self) -> "Posterior | None":
        """The prior, with this same interface; None where it is improper."""
        return None

    @property
    def prior_predictive(self) -> Marginal | None:
        return None if self.prior is None else self.prior.predictive

    @property
    def hyperparameters(self) -> Mapping[str, float]:
        """The numbers that a conjugate update changes."""
        return {}

    def shortcuts(self) -> Mapping[str, Mapping[str, Any]]:
        """Familiar approximations to show beside the exact answer: by title, marginals by label."""
        return {}

    def log_bayes_factor(self, **null: float) -> float:
        """The log Bayes factor for this model against one that fixes a parameter: ``mu=35``."""
        if len(null) != 1:
            raise InputError("A point null fixes one parameter, as in mu=35.")
        [(label, value)] = null.items()
        low, high = self[label].support()
        if not (math.isfinite(value) and low <= value <= high):
            raise InputError(f"The null value of {label} must be finite and from {low:g} to {high:g}.")
        return self._log_bayes_factor(label, value)

    def _log_bayes_factor(self, label: str, value: float) -> float:
        """The Savage–Dickey ratio: under the null, the others keep their prior given that value."""
        if self.prior is None:
            raise InputError(f"A Bayes factor needs a proper prior for {label}.")
        ratio = self.prior._log_density_of(label, value) - self._log_density_of(label, value)
        if not math.isfinite(ratio):
            raise AccuracyError(f"The density of {label} at {value:g} is zero or infinite.")
        return ratio

    def _log_density_of(self, label: str, value: float) -> float:
        """A marginal's log density, with a small absolute error however far out the value is."""
        return self[label].precise_logpdf(value)

    @cached_property
    def entries(self) -> dict[str, tuple[str, int | None]]:
        """For each label such as "theta[A]", its parameter and index; derived numbers come last."""
        entries: dict[str, tuple[str, int | None]] = {}
        for name in (*self.names, *self.derived):
            if name in self.coords:
                entries |= {f"{name}[{label}]": (name, at) for at, label in enumerate(self.coords[name][1])}
            else:
                entries[name] = (name, None)
        return entries

    @cached_property
    def labels(self) -> list[str]:
        """The labels of the parameters' entries, one for each column of the scores."""
        return [label for label, (name, _) in self.entries.items() if name in self.names]

    def __getitem__(self, label: str) -> Marginal:
        known = self.__dict__.setdefault("_marginals", {})
        if label not in known:
            if label not in self.entries and (label not in self.aliases or self.aliases[label][0] in self.coords):
                raise InputError(unknown("parameter", label, self.entries))
            known[label] = as_marginal(self.marginal(*self.entries.get(label, (label, None))))
        return known[label]  # type: ignore[no-any-return]

    def sample(self, size: int | tuple[int, ...] = 1000, seed: Any = None) -> Point:
        """Independent exact draws. A `size` of (chains, draws) gives what `truepost.check` takes."""
        shape = (size,) if isinstance(size, int) else size
        return self.from_scores(np.random.default_rng(seed).standard_normal((*shape, len(self.labels))))

    def by_label(self, point: Point) -> dict[str, Array]:
        """Split vectors into their entries, and add the derived numbers."""
        full = {**{name: compute(point) for name, compute in self.derived.items()}, **point}
        return {
            label: np.asarray(full[name] if at is None else full[name][..., at])
            for label, (name, at) in self.entries.items()
        }

    def by_name(self, columns: Mapping[str, Array]) -> dict[str, Array]:
        """The inverse of `by_label`, for the parameters."""
        return {
            name: np.stack([columns[label] for label in self.labels if self.entries[label][0] == name], -1)
            if name in self.coords
            else columns[name]
            for name in self.names
        }

    @cached_property
    def error_bound(self) -> float:
        """A bound on the error of means, sds and 0.1% to 99.9% quantiles in posterior sd, and of the
        log evidence. It includes their rounding to doubles.

        Where there is no sd, the unit is `Marginal.unit` or, if larger, the distance from the median.
        """
        bound = self.numerical_error
        if self.log_evidence is not None:
            bound += 4 * math.ulp(abs(self.log_evidence) + 2 * self.observations)
        tails = np.minimum(_BOUNDED_QUANTILES, 1 - _BOUNDED_QUANTILES)
        for label in self.entries:
            marginal = self[label]
            points = marginal.ppf(_BOUNDED_QUANTILES)
            with np.errstate(all="ignore"):
                moved = self.numerical_error * np.sqrt(tails) / marginal.pdf(points)
                moved = np.where(np.isfinite(moved), moved, 0) + 4 * np.spacing(np.abs(points))
                bound = max(bound, float(np.nanmax(moved / marginal.unit_at(points), initial=0)))
        # Last, since one marginal's moments may be means over another.
        return max([bound, *(self[label].extrapolation_error for label in self.entries)])

    def to_pandas(self, level: float = 0.95) -> Any:
        """A DataFrame with each parameter's mean, sd, median and equal-tailed interval."""
        import pandas as pd

        marginals = {label: self[label] for label in self.entries}
        rows = {label: (m.mean(), m.std(), m.median(), *m.interval(level)) for label, m in marginals.items()}
        columns = ["mean", "sd", "median", f"{50 - 50 * level:g}%", f"{50 + 50 * level:g}%"]
        return pd.DataFrame.from_dict(rows, orient="index", columns=columns)

    def __repr__(self) -> str:
        return f"<exact posterior of {', '.join(self.names)}, by {self.method}>"

    def _repr_html_(self) -> str:
        return str(self.to_pandas().to_html())


class OneParameter(Posterior):
    """The posterior of a single number, from frozen SciPy distributions."""

    def __init__(
        self,
        name: str,
        distribution: Any,
        *,
        log_evidence: float | None = None,
        predictive: Any = None,
        prior: Posterior | None = None,
        hyperparameters: Mapping[str, float] | None = None,
    ) -> None:
        self.names, self.log_evidence = (name,), log_evidence
        self._marginal, self._predictive, self._prior = as_marginal(distribution), predictive, prior
        self._hyperparameters = hyperparameters or {}

    def marginal(self, name: str, index: int | None = None) -> Marginal:
        return self._marginal

    def logpdf(self, point: Point) -> Array:
        return np.asarray(self._marginal.logpdf(point[self.names[0]]))

    def to_scores(self, point: Point) -> Array:
        return np.asarray(self._marginal.to_score(point[self.names[0]]))[..., None]

    def from_scores(self, scores: Array) -> Point:
        return {self.names[0]: self._marginal.from_score(scores[..., 0])}

    @property
    def predictive(self) -> Marginal | None:
        return None if self._predictive is None else as_marginal(self._predictive)

    @property
    def prior(self) -> Posterior | None:
        return self._prior

    @property
    def hyperparameters(self) -> Mapping[str, float]:
        return self._hyperparameters


SCALE_ALIASES = MappingProxyType({"sigma2": ("sigma", 2.0), "phi": ("sigma", -2.0)})
