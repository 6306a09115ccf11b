"""What a family of models declares: its data, and the priors that it takes."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from inspect import signature
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from truepost.cases.errors import DataError, InputError, unknown
from truepost.cases.priors.prior import Prior
from truepost.cases.validation import Array, Point

if TYPE_CHECKING:
    from truepost.cases.io.table import Table


class Data(ABC):
    """The data of one family. Its class is the family's declaration.

    A family from outside the package also defines ``exact(self, prior)``, which returns a
    `Posterior`, and ``model(self, prior)``, which returns a ``pm.Model``.
    """

    family: ClassVar[str]
    likelihood: ClassVar[str]
    """The sampling distribution, as a reader would write it."""
    columns: ClassVar[str] = "y"
    """What the columns named by the user stand for, in order."""
    predicted: ClassVar[str] = "a new observation"
    """What the predictive distributions are of."""
    forms: ClassVar[tuple[str, ...]] = ()
    """Other ways to write the same model in PyMC."""
    left_out: int = 0
    """How many missing values the constructor dropped."""

    @abstractmethod
    def check_prior(self, prior: Prior) -> None:
        """Raise `PriorError` unless this family can take the prior."""

    @abstractmethod
    def describe(self) -> str:
        """The data in one line."""

    def observations(self) -> Array | None:
        """The values that a histogram of the data shows, if there are any."""
        return None

    def simulate(self, truth: Point, rng: np.random.Generator) -> "Data":
        """New data of the same design, given the parameters."""
        raise InputError(f"The family {self.family!r} does not define simulate(), which this needs.")

    @classmethod
    def from_table(cls, table: "Table", columns: Sequence[str]) -> "Data":
        """Read the named columns of a file. By default they are the constructor's arguments."""
        return cls(*table.read(cls.expect_columns(columns, len(cls.columns.split(",")))))

    @classmethod
    def from_summary(cls, values: Mapping[str, Any]) -> "Data":
        """Build from named numbers, as ``--summary`` and study files give them."""
        parameters = signature(cls).parameters
        for name in values:
            if name not in parameters:
                raise DataError(unknown("summary value", name, parameters))
        for name, parameter in parameters.items():
            if parameter.default is parameter.empty and name not in values:
                raise DataError(f"The summary lacks {name}; it takes {', '.join(parameters)}.")
        return cls(**values)

    @classmethod
    def expect_columns(cls, columns: Sequence[str], least: int, most: int | None = None) -> Sequence[str]:
        if not least <= len(columns) <= (most or least):
            raise DataError(
                f"The {cls.family} family takes these columns, in order: {cls.columns}. You named {len(columns)}."
            )
        return columns

    def _set(self, **checked: Any) -> None:
        """Store checked fields, from the constructor of a frozen record."""
        for name, value in checked.items():
            object.__setattr__(self, name, value)


FAMILIES: dict[str, type[Data]] = {}


def register_family[Family: type[Data]](family: Family) -> Family:
    """Class decorator that makes a family known to the command line and to study files."""
    FAMILIES[family.family] = family
    return family
