"""The hierarchical normal model of estimates with known standard errors (meta-analysis)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from truepost.cases.errors import DataError
from truepost.cases.family import Data
from truepost.cases.parameters import TAU
from truepost.cases.priors.prior import Prior
from truepost.cases.validation import Array, Point, floats, labels, number

if TYPE_CHECKING:
    from truepost.cases.io.table import Table

MAX_GROUPS = 1000


@dataclass(frozen=True, eq=False)
class Estimates(Data):
    """One estimate `y` for each group, with its known standard error `se`.

    Examples
    --------
    >>> studies = tp.Estimates([1, 2, 3], se=[1, 1, 1], names=["A", "B", "C"])
    >>> round(tp.exact(tp.Case(studies, "mu ~ Flat; tau ~ HalfNormal(1)"))["theta[B]"].mean(), 6)
    2.0
    """

    y: Any
    se: Any
    names: Any = None

    family = "hierarchical"
    likelihood = "theta[j] ~ Normal(mu, tau); y[j] ~ Normal(theta[j], se[j])"
    columns = "y, se, name (optional)"
    predicted = "the effect in a new group"
    forms = ("centered",)

    def __post_init__(self) -> None:
        y, se = floats("y", self.y), floats("se", self.se)
        if len(y) != len(se):
            raise DataError(f"There are {len(y)} estimates but {len(se)} standard errors.")
        if len(y) > MAX_GROUPS:
            raise DataError(f"There are {len(y):,} groups; the limit is {MAX_GROUPS:,}.")
        if number("se", se.min()) <= 0:
            raise DataError(f"Standard errors must be above 0, but one is {se.min():g}.")
        self._set(y=y, se=se, names=labels("names", self.names, len(y)))

    def check_prior(self, prior: Prior) -> None:
        scale, _ = prior.of_scale(TAU)
        prior.require_roles({"mu": "mean", scale: "scale"}, ["mu", *TAU.forms])

    def describe(self) -> str:
        return f"{len(self.y)} estimates from {self.y.min():g} to {self.y.max():g}, with standard errors"

    def observations(self) -> Array:
        return np.asarray(self.y)

    def simulate(self, truth: Point, rng: np.random.Generator) -> "Estimates":
        return Estimates(rng.normal(truth["theta"], self.se), self.se, self.names)

    @classmethod
    def from_table(cls, table: "Table", columns: Sequence[str]) -> "Estimates":
        cls.expect_columns(columns, 2, 3)
        return cls(*table.read(columns[:2], columns[2:]))
