"""A model as a recipe and its numbers, so that one compilation serves every data set of that shape."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np
import pymc as pm
import pytensor

# Up to here the rows cost a sampler little; beyond it, sufficient statistics pay.
MAX_ROWS = 1000
ROWS = "rows"
"""The one entry of a template's numbers whose length may change without a new compilation."""


@dataclass(frozen=True)
class ModelTemplate:
    """`write` adds the variables to the current model and returns the distribution of a new observation.

    It gets `numbers` as attributes. All else that it depends on must be part of `structure`.
    """

    structure: Hashable
    numbers: Mapping[str, Any]
    write: Callable[[SimpleNamespace], Any]

    @property
    def key(self) -> Hashable:
        shapes = tuple((name, name == ROWS or np.shape(value)) for name, value in self.numbers.items())
        return self.structure, shapes

    @property
    def arrays(self) -> dict[str, Any]:
        return {name: np.array(value, dtype=pytensor.config.floatX) for name, value in self.numbers.items()}

    def constant(self) -> pm.Model:
        """The model with its numbers written in, which compiles several times quicker than with ``pm.Data``."""
        with pm.Model() as model:
            self.write(SimpleNamespace(**self.arrays))
        return model

    def plain(self) -> pm.Model:
        """The same without its starting values."""
        model = self.constant()
        # pm.sample_smc would put every particle at a starting value, so only models it can't run keep them.
        if has_proper_prior(model):
            model.rvs_to_initial_values.update(dict.fromkeys(model.free_RVs))
        return model

    def reusable(self) -> tuple[pm.Model, Any]:
        """The model with its numbers as ``pm.Data``, and the distribution of a new observation."""
        with pm.Model() as model:
            shared = {name: pm.Data(data_name(name), value) for name, value in self.arrays.items()}
            return model, self.write(SimpleNamespace(**shared))


def has_proper_prior(model: pm.Model) -> bool:
    return not any(isinstance(variable.owner.op, pm.Flat | pm.HalfFlat) for variable in model.free_RVs)


def data_name(name: str) -> str:
    return f"given_{name}"
