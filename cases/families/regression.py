"""Linear regression with normal errors."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from truepost.cases.errors import DataError, PriorError, unknown
from truepost.cases.family import Data
from truepost.cases.parameters import SIGMA
from truepost.cases.priors.declaration import Distribution
from truepost.cases.priors.prior import Prior
from truepost.cases.validation import Array, Point, floats, labels

if TYPE_CHECKING:
    from truepost.cases.io.table import Table

MAX_COEFFICIENTS = 1000


@dataclass(frozen=True, eq=False)
class Regression(Data):
    """Responses `y` and predictors `x`: a matrix, a DataFrame or a mapping from names to columns.

    A first coefficient named "intercept" is added unless `intercept` is False.

    Examples
    --------
    >>> rows = tp.Regression({"dose": [0, 1, 2, 3, 4]}, y=[1, 3, 4, 8, 9])
    >>> round(tp.exact(tp.Case(rows, "Reference"))["beta[dose]"].mean(), 6)
    2.1
    """

    x: Any
    y: Any
    names: Any = None
    intercept: bool = True

    family = "regression"
    likelihood = "y ~ Normal(X @ beta, sigma)"
    columns = "y, then each predictor"
    predicted = "a new y at the predictors' means"
    forms = ("plain",)

    def __post_init__(self) -> None:
        if self.intercept not in (True, False):
            raise DataError(f"intercept must be True or False, not {self.intercept!r}.")
        names = self.names
        if isinstance(self.x, Mapping):
            names, x = list(self.x), floats("x", list(self.x.values()), 2).T
        else:
            names = getattr(self.x, "columns", None) if names is None else names
            x = floats("x", self.x, None)
            x = x.reshape(len(x), -1)
        y = floats("y", self.y)
        if len(x) != len(y):
            raise DataError(f"x has {len(x)} rows but y has {len(y)}.")
        if x.shape[1] + self.intercept > MAX_COEFFICIENTS:
            raise DataError(f"A regression may have at most {MAX_COEFFICIENTS:,} coefficients.")
        self._set(x=x, y=y, names=labels("x", names, x.shape[1]))
        labels("The coefficients", self.coefficients, len(self.coefficients))

    @property
    def coefficients(self) -> tuple[str, ...]:
        return ("intercept", *self.names) if self.intercept else tuple(self.names)

    @property
    def design(self) -> Array:
        """The design matrix, with a column for each coefficient."""
        return np.column_stack([np.ones(len(self.y))] * self.intercept + [self.x])

    def check_prior(self, prior: Prior) -> None:
        if prior.joint is None:
            self._check_independent(prior)
            return
        joint = prior.require_joint("NormalInverseGamma", "Reference")
        for name, value in joint.arguments.items():
            if isinstance(value, tuple) and len(value) != len(self.coefficients):
                raise PriorError(
                    f"{name} has {len(value)} entries for the {len(self.coefficients)} coefficients "
                    f"({', '.join(self.coefficients)})."
                )

    def _check_independent(self, prior: Prior) -> None:
        of_beta = ["beta", *(f"beta[{name}]" for name in self.coefficients)]
        for name in prior.terms:
            if name not in (*of_beta, *SIGMA.forms):
                raise PriorError(unknown("parameter", name, [*of_beta, *SIGMA.forms]))
        given = [name for name in of_beta if name in prior.terms]
        if "beta" not in given and (missing := [name for name in of_beta[1:] if name not in given]):
            raise PriorError(f"{missing[0]} has no prior. Add one for it, or 'beta ~ ...' for all that have none.")
        scale, _ = self.scale_prior(prior).of_scale(SIGMA)
        prior.require_roles({**dict.fromkeys(given, "mean"), scale: "scale"}, [*of_beta[1:], *SIGMA.forms])

    def coefficient_priors(self, prior: Prior) -> list[Distribution]:
        """Of independent priors, each coefficient's: its own, or else the one for beta."""
        return [prior.terms.get(f"beta[{name}]") or prior["beta"] for name in self.coefficients]

    @staticmethod
    def scale_prior(prior: Prior) -> Prior:
        """Of independent priors, the part that is about σ."""
        return Prior({name: own for name, own in prior.terms.items() if name in SIGMA.forms})

    def describe(self) -> str:
        return f"{len(self.y):,} rows, {len(self.coefficients)} coefficients"

    def observations(self) -> Array:
        return np.asarray(self.y)

    def simulate(self, truth: Point, rng: np.random.Generator) -> "Regression":
        y = rng.normal(self.design @ truth["beta"], float(truth["sigma"]))
        return Regression(self.x, y, self.names, self.intercept)

    @classmethod
    def from_table(cls, table: "Table", columns: Sequence[str]) -> "Regression":
        y, *predictors = table.read(cls.expect_columns(columns, 2, MAX_COEFFICIENTS))
        return cls(np.column_stack(predictors), y, columns[1:])
