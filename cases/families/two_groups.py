"""Two normal groups, each with its own mean and variance."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from truepost.cases.errors import DataError, listed
from truepost.cases.families.normal import Rows, Summary
from truepost.cases.family import Data
from truepost.cases.priors.prior import Prior
from truepost.cases.validation import Array, Point, as_floats, labels

if TYPE_CHECKING:
    from truepost.cases.io.table import Table


@dataclass(frozen=True)
class TwoGroups(Data):
    """Two samples, each given as rows or as a `Summary`. One prior holds for each, independently.

    Examples
    --------
    >>> groups = tp.TwoGroups([4, 5, 6, 9], tp.Summary(12, 4.5, 1), names=["treated", "control"])
    >>> round(tp.exact(tp.Case(groups, "Reference"))["difference"].mean(), 6)
    1.5
    """

    first: Any
    second: Any
    names: Any = None

    family = "two-groups"
    likelihood = "y[g] ~ Normal(mu[g], sigma[g]); difference = mu[first] - mu[second]"
    columns = "y, group"
    predicted = "the difference between a new observation from each group"

    def __post_init__(self) -> None:
        first, second = (group if isinstance(group, Summary) else Rows(group) for group in self.groups)
        self._set(first=first, second=second, names=labels("names", self.names, 2))

    @property
    def left_out(self) -> int:  # type: ignore[override]
        return sum(group.left_out for group in self.groups)

    @property
    def groups(self) -> tuple[Summary, Summary]:
        return self.first, self.second

    def check_prior(self, prior: Prior) -> None:
        self.first.check_prior(prior)

    def describe(self) -> str:
        pairs = zip(self.names, self.groups, strict=True)
        return "; ".join(f"{name}: {group.describe()}" for name, group in pairs)

    def observations(self) -> Array | None:
        rows = [group.values for group in self.groups if isinstance(group, Rows)]
        return np.concatenate(rows) if len(rows) == 2 else None

    def simulate(self, truth: Point, rng: np.random.Generator) -> "TwoGroups":
        first, second = (
            group.simulate({"mu": truth["mu"][index], "sigma": np.broadcast_to(truth["sigma"], 2)[index]}, rng)
            for index, group in enumerate(self.groups)
        )
        return TwoGroups(first, second, self.names)

    @classmethod
    def from_table(cls, table: "Table", columns: Sequence[str]) -> "TwoGroups":
        value_column, group_column = cls.expect_columns(columns, 2)
        values, groups = table.read([value_column], [group_column])
        names = sorted(set(groups))
        if len(names) != 2:
            raise DataError(f"{group_column!r} must name two groups, but holds: {listed(names)}.")
        return cls(values[groups == names[0]], values[groups == names[1]], names)

    @classmethod
    def from_summary(cls, values: Mapping[str, Any]) -> "TwoGroups":
        pairs = {name: value for name, value in values.items() if name != "names"}
        if any(as_floats(name, pair).shape != (2,) for name, pair in pairs.items()):
            raise DataError("Give two values for each, as in n=[12,9],mean=[5.1,6.3],sd=[1.2,2.9].")
        first, second = (Summary.from_summary({name: pairs[name][at] for name in pairs}) for at in (0, 1))
        return cls(first, second, values.get("names"))
