"""A model as a recipe and its numbers, so that one compilation serves every data set of that shape."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property
from types import SimpleNamespace
from typing import Any

import numpy as np

from truepost.cases.digests import deep_digest

# Up to here the rows cost a sampler little; beyond it, sufficient statistics pay.
MAX_ROWS = 1000
ROWS = "rows"
"""The one entry of a template's numbers whose length may change without a new compilation."""


@dataclass(frozen=True)
class ModelTemplate:
    """A PyMC model that is compiled once for all data of one shape.

    Parameters
    ----------
    write
        Gets `numbers` as attributes, adds the variables to the current model, and returns the unnamed
        distribution of a new observation, or None.
    numbers
        The data and the prior's arguments, by name.
    structure
        Whatever else `write` depends on, where it is code of an installed package, which is not looked into.

    Examples
    --------
    >>> def write(given):
    ...     rate = pm.Gamma("rate", given.alpha, given.beta)
    ...     pm.Exponential("y", rate, observed=given.rows)
    ...     return pm.Exponential.dist(rate)
    >>> tp.ModelTemplate(write, {"alpha": 2, "beta": 10, "rows": [3.0, 1.2]}).constant().free_RVs
    [rate]
    """

    write: Callable[[SimpleNamespace], Any]
    numbers: Mapping[str, Any]
    structure: Hashable = None

    @cached_property
    def key(self) -> Hashable:
        """Equal for templates that give one graph. It covers all that a user's `write` refers to."""
        shapes = tuple((name, name == ROWS or np.shape(value)) for name, value in self.numbers.items())
        return deep_digest(self.write), self.structure, shapes

    @property
    def data(self) -> dict[str, Any]:
        """The numbers, under the names that they have as ``pm.Data``."""
        import pytensor

        return {f"given_{name}": np.array(value, pytensor.config.floatX) for name, value in self.numbers.items()}

    def constant(self) -> Any:
        """The model with its numbers written in, which compiles several times quicker than with ``pm.Data``."""
        return self.build(lambda name, value: value)[0]

    def build(self, hold: Callable[[str, Any], Any]) -> tuple[Any, Any]:
        """The model, with each number as `hold` makes it, and the distribution of a new observation."""
        import pymc as pm

        with pm.Model(model=None) as model:
            held = (hold(*pair) for pair in self.data.items())
            return model, self.write(SimpleNamespace(**dict(zip(self.numbers, held, strict=True))))
