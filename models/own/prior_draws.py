"""Points for the solver to search from: the model's own start, then draws of its prior."""

from contextlib import suppress
from typing import Any

import numpy as np
import pymc as pm
from pymc.distributions.shape_utils import change_dist_size
from pymc.initial_point import make_initial_point_fn
from pytensor.graph import ancestors, graph_replace

from truepost.cases.validation import Array
from truepost.models.batching import NUMPY

# A variable with parents is drawn one value at a time, so it gets no more than this many, which are then reused.
MAX_DRAWS_ONE_BY_ONE = 200


class PriorDraws:
    """A variable that can't be drawn, such as a flat one, keeps its starting value."""

    def __init__(self, model: pm.Model) -> None:
        self._variables, self._count, self._kept = list(model.free_RVs), 0, dict[str, Array]()
        with np.errstate(all="ignore"):
            self.start = make_initial_point_fn(model=model, jitter_rvs=set(), return_transformed=False)(0)

    def __call__(self, count: int) -> dict[str, Array]:
        if count > self._count:
            self._count, self._kept = count, self._fresh(count)
        return {name: values[:count] for name, values in self._kept.items()}

    def _fresh(self, count: int) -> dict[str, Array]:
        found: dict[str, Array] = {}
        for seed, variable in enumerate(self._variables):
            start = np.asarray(self.start[variable.name], float)
            found[variable.name] = np.repeat(start[None], count, axis=0)
            # A user's distribution may fail to draw in any way, and the search can do without.
            with suppress(Exception), np.errstate(all="ignore"):
                drawn = self._drawn(variable, found, count, seed)
                found[variable.name][1:] = drawn[np.arange(1, count) % len(drawn)]
        return found

    def _drawn(self, variable: Any, given: dict[str, Array], count: int, seed: int) -> Array:
        before = set(ancestors(variable.owner.inputs, blockers=self._variables))
        if not (parents := [own for own in self._variables if own in before]):
            with suppress(Exception):
                return np.asarray(
                    pm.draw(change_dist_size(variable, (count,), expand=True), random_seed=seed, mode=NUMPY)
                )
        inputs = [own.type() for own in parents]
        graph = graph_replace(variable, dict(zip(parents, inputs, strict=True))) if parents else variable
        draw = pm.compile(inputs, graph, random_seed=seed, mode=NUMPY, allow_input_downcast=True)
        slow = 1 + given[variable.name][0].size // 30
        drawn = np.full(given[variable.name][: max(MAX_DRAWS_ONE_BY_ONE // slow, 20)].shape, np.nan)
        for at in range(len(drawn)):
            with suppress(ValueError, np.linalg.LinAlgError):
                drawn[at] = draw(*(given[own.name][at] for own in parents))
        return drawn
