"""The two families of counts: successes in trials, and events in an exposure."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from truepost.cases.errors import DataError
from truepost.cases.family import Data
from truepost.cases.priors.prior import Prior
from truepost.cases.validation import Array, Point, as_floats, count, floats, number

if TYPE_CHECKING:
    from truepost.cases.io.table import Table

NEW_TRIALS = 20


def _total(name: str, values: Any, *, whole: bool = True) -> float:
    entries = floats(name, np.atleast_1d(values))
    bad = (entries < 0) | (whole & (entries != np.floor(entries)))
    if bad.any():
        kind = "whole numbers" if whole else "numbers"
        raise DataError(f"{name} must be {kind} of 0 or more, not {entries[bad][0]:g}.")
    return float(entries.sum())


def _one_for_each(name: str, given: Any, rows: Array) -> Array:
    """Values for each of `rows`, where one number may stand for them all."""
    values = as_floats(name, given)
    if values.ndim and values.shape != rows.shape:
        raise DataError(f"{name} has {values.size} entries for {rows.size} counts.")
    return np.broadcast_to(values, rows.shape)


@dataclass(frozen=True)
class Binomial(Data):
    """Successes in independent trials. Arrays are added up; one number of trials holds for each row.

    Examples
    --------
    >>> tp.Binomial([1, 0, 1, 1])
    Binomial(successes=3, trials=4)
    """

    successes: Any
    trials: Any = 1

    family = "binomial"
    likelihood = "successes ~ Binomial(trials, p)"
    columns = "successes, trials (1 a row if not named)"
    predicted = f"the successes in {NEW_TRIALS} new trials"

    def __post_init__(self) -> None:
        successes = as_floats("successes", self.successes)
        trials = _one_for_each("trials", self.trials, successes)
        totals = count("successes", _total("successes", successes)), _total("trials", trials)
        if np.any(successes > trials):
            raise DataError("There are more successes than trials.")
        self._set(successes=totals[0], trials=count("trials", totals[1], 1))

    def check_prior(self, prior: Prior) -> None:
        prior.require_roles({"p": "probability"})

    def describe(self) -> str:
        return f"{self.successes:,} successes in {self.trials:,} trials"

    def simulate(self, truth: Point, rng: np.random.Generator) -> "Binomial":
        return Binomial(rng.binomial(self.trials, float(truth["p"])), self.trials)

    @classmethod
    def from_table(cls, table: "Table", columns: Sequence[str]) -> "Binomial":
        return cls(*table.read(cls.expect_columns(columns or [table.only_column()], 1, 2)))


@dataclass(frozen=True)
class Poisson(Data):
    """Events in an exposure. Arrays are added up; one exposure holds for each row.

    Examples
    --------
    >>> tp.Poisson([3, 5], exposure=2)
    Poisson(events=8, exposure=4.0)
    """

    events: Any
    exposure: Any = 1.0

    family = "poisson"
    likelihood = "events ~ Poisson(rate * exposure)"
    columns = "events, exposure (1 a row if not named)"
    predicted = "the events in the same exposure again"

    def __post_init__(self) -> None:
        events = as_floats("events", self.events)
        exposure = _one_for_each("exposure", self.exposure, events)
        totals = _total("events", events), _total("exposure", exposure, whole=False)
        if np.any(exposure == 0):
            raise DataError("exposure must be above 0.")
        self._set(events=count("events", totals[0]), exposure=number("exposure", totals[1]))

    def check_prior(self, prior: Prior) -> None:
        prior.require_roles({"rate": "scale"})

    def describe(self) -> str:
        return f"{self.events:,} events in an exposure of {self.exposure:g}"

    def simulate(self, truth: Point, rng: np.random.Generator) -> "Poisson":
        return Poisson(rng.poisson(float(truth["rate"]) * self.exposure), self.exposure)

    @classmethod
    def from_table(cls, table: "Table", columns: Sequence[str]) -> "Poisson":
        return cls(*table.read(cls.expect_columns(columns or [table.only_column()], 1, 2)))
