"""The one table of twins, which serves both the audit and the priors."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from inspect import signature
from typing import Any

import numpy as np

from truepost.analytic.twins.arguments import Argument
from truepost.analytic.twins.joint import Joint, as_joint
from truepost.analytic.twins.multivariate import MULTIVARIATE, UNBATCHED
from truepost.analytic.twins.scalars import COMPOSITE, CONTINUOUS, DISCRETE

type Setting = dict[str, Any]

# Their documentation leaves a constant out.
_UNNORMALISED = ("CAR", "ICAR", "Flat", "HalfFlat")


@dataclass(frozen=True)
class Form:
    """One parameterisation of a distribution."""

    function: Callable[..., Any]
    normalised: bool = True
    batched: bool = True
    """Whether each argument may also be a vector of settings."""

    @cached_property
    def defaults(self) -> dict[str, Any]:
        return {name: own.default for name, own in signature(self.function).parameters.items()}

    @property
    def arguments(self) -> dict[str, Argument]:
        return {name: own for name, own in self.defaults.items() if isinstance(own, Argument)}

    @property
    def constants(self) -> Setting:
        return {name: own for name, own in self.defaults.items() if not isinstance(own, Argument)}

    def exact(self, setting: Mapping[str, Any]) -> Joint:
        return as_joint(self.function(**setting))

    def ordinary(self, rng: np.random.Generator) -> Setting:
        return {name: own.ordinary(rng) for name, own in self.arguments.items()}

    def extremes(self, rng: np.random.Generator, known: Mapping[str, Argument]) -> Iterator[Setting]:
        """Each argument alone at each of its extremes, unless it is `known` already, then all at their ends."""
        wild = {name: own.extremes for name, own in self.arguments.items() if own.extremes}
        choices = [{name: value} for name in wild if known.get(name) != self.arguments[name] for value in wild[name]]
        if len(wild) > 1 and not known:
            choices += [{name: values[end] for name, values in wild.items()} for end in (0, -1)]
        for choice in choices:
            setting = self.ordinary(rng)
            for name, value in choice.items():
                setting[name] = setting[value] if isinstance(value, str) else value(rng) if callable(value) else value
            yield setting


TWINS = {
    name: [Form(function, name not in _UNNORMALISED, name not in UNBATCHED) for function in functions]
    for name, functions in (CONTINUOUS | DISCRETE | COMPOSITE | MULTIVARIATE | UNBATCHED).items()
}
