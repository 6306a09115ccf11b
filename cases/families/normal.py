"""The normal family: independent Normal(μ, σ²) observations, as rows or as a summary."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from truepost.cases.errors import DataError, PriorError
from truepost.cases.family import Data
from truepost.cases.parameters import SIGMA
from truepost.cases.priors.declaration import Distribution
from truepost.cases.priors.prior import Prior
from truepost.cases.validation import Array, Point, count, floats, number

if TYPE_CHECKING:
    from truepost.cases.io.table import Table


@dataclass(frozen=True)
class Summary(Data):
    """The size, mean and standard deviation (divisor n − 1) of a normal sample.

    Examples
    --------
    >>> tp.exact(tp.Case(tp.Summary(n=10, mean=5, sd=2), "Reference"))["mu"].mean()
    5.0
    """

    n: int
    mean: float
    sd: float

    family = "normal"
    likelihood = "y ~ Normal(mu, sigma)"

    def __post_init__(self) -> None:
        self._set(n=count("n", self.n, 1), mean=number("mean", self.mean), sd=number("sd", self.sd))
        if self.sd < 0:
            raise DataError(f"sd can't be negative, but is {self.sd:g}.")
        if self.n == 1 and self.sd != 0:
            raise DataError(f"One observation has no spread: sd must be 0, not {self.sd:g}.")

    @property
    def squares(self) -> float:
        """The sum of squared deviations from the mean."""
        return (self.n - 1) * self.sd**2

    def check_prior(self, prior: Prior) -> None:
        if prior.joint is not None:
            joint = prior.require_joint("NormalGamma", "Reference", "UnitInformation", "JZS")
            if joint.name == "NormalGamma":
                check_normal_gamma(joint)
            return
        scale, _ = prior.of_scale(SIGMA)
        prior.require_roles({"mu": "mean", scale: "scale"}, ["mu", *SIGMA.forms])

    def describe(self) -> str:
        digits = 6 + (max(0, int(math.log10(abs(self.mean) / self.sd))) if self.mean and self.sd else 0)
        return f"n = {self.n:,}, mean = {self.mean:.{min(digits, 17)}g}, sd = {self.sd:.6g}"

    def simulate(self, truth: Point, rng: np.random.Generator) -> "Summary":
        mu, sigma = float(truth["mu"]), float(truth["sigma"])
        sd = sigma * math.sqrt(rng.chisquare(self.n - 1) / (self.n - 1)) if self.n > 1 else 0.0
        return Summary(self.n, rng.normal(mu, sigma / math.sqrt(self.n)), sd)

    @classmethod
    def from_table(cls, table: "Table", columns: Sequence[str]) -> Data:
        return Rows(*table.read(cls.expect_columns(columns or [table.only_column()], 1)))


@dataclass(frozen=True, init=False, eq=False)
class Rows(Summary):
    """A normal sample that keeps its rows. Missing values (NaN, None) are left out and counted."""

    values: Array = field(repr=False)
    left_out: int

    def __init__(self, values: Any) -> None:
        given = floats("The data", values, allow_missing=True)
        missing = np.isnan(given)
        kept = given[~missing] if missing.any() else given
        # Centred on a row, equal values give exactly sd = 0, and data far from zero lose no digits.
        centred = kept - kept[0]
        centred -= (offset := centred.mean())
        sd = math.sqrt(np.square(centred, out=centred).sum() / max(kept.size - 1, 1))
        super().__init__(kept.size, float(kept[0] + offset), sd)
        self._set(values=kept, left_out=given.size - kept.size)

    def observations(self) -> Array:
        return self.values


def check_normal_gamma(prior: Distribution) -> None:
    if prior.n0 < 0 or prior.s2_0 < 0 or prior.v0 * prior.s2_0 < 0:
        raise PriorError("In NormalGamma, n0 and s2_0 can't be negative, nor can v0 unless s2_0 is 0.")
