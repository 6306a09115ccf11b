"""An exact posterior as users meet it: the core, and the evidence, predictives and tables built on it."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from types import MappingProxyType
from typing import Any

import numpy as np

from truepost.analytic.core import PosteriorCore
from truepost.analytic.distributions.base import Marginal, as_marginal
from truepost.cases.errors import AccuracyError, InputError
from truepost.cases.parameters import Domain, Parameter
from truepost.cases.validation import Array, Point

COMPARED_QUANTILES = (0.05, 0.95)


class Posterior(PosteriorCore):
    """An exact posterior. ``posterior["mu"]`` and ``posterior["theta[A]"]`` are its marginals.

    A subclass sets `parameters`, or for numbers and plain vectors just `names` and `coords`, and defines
    `marginal`, `logpdf`, `to_scores` and `from_scores`. The rest is optional.

    Examples
    --------
    >>> posterior = tp.exact("tapwater")
    >>> round(posterior["sigma"].median(), 2), round(posterior.log_bayes_factor(mu=35), 2)
    (21.58, 5.64)
    >>> posterior.sample((4, 100), seed=1)["mu"].shape
    (4, 100)
    """

    coords: Mapping[str, tuple[str, Sequence[str]]] = MappingProxyType({})
    """For each vector among `names`, its dimension's name and labels."""
    aliases: Mapping[str, tuple[str, float]] = MappingProxyType({})
    """Powers of those among `names` that draws may come in: "phi" is ("sigma", −2)."""
    method = "closed form"
    log_evidence: float | None = None
    """The log marginal likelihood of the rows; None where the prior is improper."""
    observations = 0
    """How many rows the evidence is a sum over. Each adds its rounding, even where the sum is small."""

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(own.name for own in self.parameters)

    @cached_property
    def parameters(self) -> Sequence[Parameter]:  # type: ignore[override]
        def declared(name: str) -> Parameter:
            coords = dict([self.coords[name]] if name in self.coords else [])
            first = as_marginal(self.marginal(name, 0 if coords else None))
            domain = Domain.REAL if np.isinf(first.support()).all() else Domain.INTERVAL
            powers = {alias: power for alias, (own, power) in self.aliases.items() if own == name}
            return Parameter(name, (), Domain.INTEGER if first.discrete else domain, coords, powers)

        return tuple(map(declared, self.names))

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

    def error_of(self, marginals: Mapping[str, Any]) -> float:
        """The largest error of an approximation's 5% and 95% quantiles, in posterior sd."""
        return max(
            float(np.abs(own.ppf(COMPARED_QUANTILES) - self[label].ppf(COMPARED_QUANTILES)).max()) / self[label].unit
            for label, own in marginals.items()
        )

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
    def error_bound(self) -> float:
        """The core's bound, which here covers the log evidence too."""
        rounding = 0 if self.log_evidence is None else 4 * math.ulp(abs(self.log_evidence) + 2 * self.observations)
        return max(super().error_bound, self.numerical_error + rounding)

    def to_pandas(self, level: float = 0.95) -> Any:
        """A DataFrame with each parameter's mean, sd, median and equal-tailed interval."""
        import pandas as pd

        marginals = {label: self[label] for label in self.entries}
        rows = {label: (*m.moments_if_known(), m.median(), *m.interval(level)) for label, m in marginals.items()}
        columns = ["mean", "sd", "median", f"{50 - 50 * level:g}%", f"{50 + 50 * level:g}%"]
        return pd.DataFrame.from_dict(rows, orient="index", columns=columns)

    def __repr__(self) -> str:
        return f"<exact posterior of {', '.join(self.names)}, by {self.method}>"

    def _repr_html_(self) -> str:
        return str(self.to_pandas().to_html())


class OneParameter(Posterior):
    """The posterior of a single number, from frozen SciPy distributions, continuous or discrete.

    Parameters
    ----------
    log_evidence
        The log marginal likelihood of the data.
    predictive
        The distribution of a new observation.
    prior
        The prior as another `OneParameter`, which Bayes factors and `calibrate` need.
    hyperparameters
        The numbers that the update changes, by name, for reports.

    Examples
    --------
    >>> tp.OneParameter("k", stats.poisson(4)).parameters[0].domain
    <Domain.INTEGER: 'integer'>
    """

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
