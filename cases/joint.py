"""A model as the solver sees it: plain batched functions, and a description of its parameters."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field

from truepost.cases.parameters import Parameter
from truepost.cases.validation import Array, Point


@dataclass(frozen=True)
class Deterministic:
    """A function of the parameters named in `inputs`."""

    variable: Parameter
    inputs: Collection[str]
    compute: Callable[[Point], Array]


@dataclass(frozen=True)
class JointDensity:
    """Each function takes a *point*: arrays by name, with a batch before each parameter's own shape."""

    parameters: Sequence[Parameter]
    log_density: Callable[[Point], Array]
    """Of the parameters and the data, in the parameters' own space. The batch is one axis."""
    starts: Callable[[int], Point]
    """So many points to search from: draws of the prior where there is one, and NaN where nothing is known."""
    gradient: Callable[[Point, Sequence[str]], tuple[Array, Sequence[Array]]] | None = None
    """The log density, and its slopes in the parameters named. The batch is two axes, and the other
    parameters have length 1 along the second, so that work which depends on them alone is done once."""
    deterministics: Sequence[Deterministic] = ()
    cost: int = 1
    """About how many numbers one evaluation works through."""
    normalised: bool = True
    """Whether the integral is the evidence."""
    curved: Point = field(default_factory=dict)
    """True for the entries that are known to be in no Gaussian block."""
