"""What a family of models declares: its data, and the priors that it takes."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from inspect import signature
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from truepost.cases.digests import digest
from truepost.cases.errors import DataError, InputError, unknown
from truepost.cases.priors.prior import Prior
from truepost.cases.validation import Array, Point

if TYPE_CHECKING:
    from truepost.cases.io.table import Table


class Data(ABC):
    """The data of one family. Its class is the family's declaration.

    See ``examples/waiting_times.py``, which adds a family in one file.

    Examples
    --------
    >>> class Waits(tp.Data):
    ...     family, likelihood = "waits", "y ~ Exponential(rate)"
    ...     def __init__(self, y):
    ...         self.y = y
    ...     def check_prior(self, prior):
    ...         prior.require(rate=["Gamma"])
    ...     def describe(self):
    ...         return f"{len(self.y)} waits"
    ...     def exact(self, prior):
    ...         shape, rate = prior["rate"].alpha + len(self.y), prior["rate"].beta + sum(self.y)
    ...         return tp.OneParameter("rate", stats.gamma(shape, scale=1 / rate))
    >>> tp.exact(tp.Case(Waits([2, 5]), "rate ~ Gamma(2, 1)"))["rate"].mean()
    0.5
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
    written_twice: ClassVar[bool] = True
    """Whether the exact side is independent of the PyMC model, and so can show that model to be wrong."""
    own_priors: ClassVar[bool] = False
    """Whether the model has its priors in it, so that a case gives none."""
    slow_to_sample: ClassVar[bool] = False
    """Whether PyMC may take minutes to reach the finest default resolution, as with an integer or any own model."""
    is_target: ClassVar[bool] = False
    """Whether it is a test of samplers, whose users are not to change the model."""
    left_out: int = 0
    """How many missing values the constructor dropped."""

    @abstractmethod
    def check_prior(self, prior: Prior) -> None:
        """Raise `PriorError` unless this family can take the prior."""

    @abstractmethod
    def describe(self) -> str:
        """The data in one line."""

    def exact(self, prior: Prior) -> Any:
        """The first witness: a `Posterior`."""
        raise InputError(f"The family {self.family!r} does not define exact(self, prior).")

    def model(self, prior: Prior) -> Any:
        """The second witness: a ``pm.Model`` or a `ModelTemplate`. A family with `forms` also takes ``form=``."""
        raise InputError(f"The family {self.family!r} does not define model(self, prior).")

    def statements(self, prior: Prior) -> tuple[str, list[str]]:
        """The likelihood and the priors, as reports print them."""
        return self.likelihood, prior.lines()

    def fingerprint(self) -> str:
        """Equal for equal data, in any run."""
        return digest(self.family, *vars(self).values())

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


@dataclass(frozen=True)
class Family:
    """A class of data, and its two witnesses, each a function of the data and a prior."""

    data: type[Data]
    exact: Callable[..., Any] = Data.exact
    model: Callable[..., Any] = Data.model

    @classmethod
    def of(cls, data: type[Data]) -> "Family":
        """The registered family that a class belongs to, with the witnesses that the class defines itself."""
        known = FAMILIES.get(data.family)
        own = {name: getattr(data, name) for name in ("exact", "model") if getattr(data, name) != getattr(Data, name)}
        return replace(known if known and issubclass(data, known.data) else cls(data), **own)


FAMILIES: dict[str, Family] = {}


def families_with_data() -> dict[str, Family]:
    """Those that a file or a summary can be the data of."""
    return {name: own for name, own in FAMILIES.items() if not own.data.own_priors}


def register_family[T: type[Data]](
    data: T, *, exact: Callable[..., Any] | None = None, model: Callable[..., Any] | None = None
) -> T:
    """Make a family known to the command line and to study files. It can decorate the class.

    Parameters
    ----------
    data
        The family's subclass of `Data`.
    exact, model
        The witnesses, as functions of the data and a prior, where they are not the class's own methods.

    Examples
    --------
    >>> @tp.register_family
    ... class Coin(tp.Binomial):
    ...     family = "coin"
    ...     def exact(self, prior):
    ...         return tp.OneParameter("p", stats.beta(1 + self.successes, 1 + self.trials - self.successes))
    >>> tp.exact(tp.Case(Coin(1, 2), "p ~ Beta(1, 1)"))["p"].mean()
    0.5
    """
    FAMILIES[data.family] = Family(data, exact or data.exact, model or data.model)
    return data
