"""A prior: one distribution for each parameter, or a joint one for all."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Any

from truepost.cases.errors import PriorError, listed, unknown
from truepost.cases.parameters import SIGMA, Parameter
from truepost.cases.priors.arithmetic import Range
from truepost.cases.priors.declaration import Distribution, DistributionType
from truepost.cases.priors.dependence import cut_to_valid, range_in, require_valid
from truepost.cases.priors.distributions import Known
from truepost.cases.priors.objects import read_object
from truepost.cases.priors.text import JOINT, read_distribution, read_statements

type PriorLike = str | Distribution | DistributionType | Prior | Mapping[str, Any] | Sequence[PriorLike]

READERS: list[Callable[[Any], Distribution | None]] = [read_object]
"""Each reads one library's objects, and gives None for anything else. PyMC's is added from a layer that has PyMC."""


@dataclass(frozen=True, repr=False)
class Prior:
    """Distributions by parameter name."""

    terms: Mapping[str, Distribution]

    @classmethod
    def read(cls, given: PriorLike) -> "Prior":
        """Gather a text, typed objects, a mapping from parameter names, or a list of those."""
        terms: dict[str, Distribution] = {}
        for parameter, distribution in _statements(given):
            if parameter in terms:
                raise PriorError(f"{parameter or 'The model'} is given two priors.")
            if parameter == JOINT and "joint" not in distribution.kind.roles:
                raise PriorError(f"Say which parameter has this prior, as in 'mu ~ {distribution}'.")
            terms[parameter] = distribution
        if not terms:
            raise PriorError("No prior is given. Try 'Reference', or 'mu ~ Normal(178, 20)' and the like.")
        if JOINT in terms and len(terms) > 1:
            raise PriorError(f"{terms[JOINT].name} covers every parameter, so no other prior can join it.")
        return cls(cut_to_valid(terms))

    @property
    def joint(self) -> Distribution | None:
        return self.terms.get(JOINT)

    @property
    def known(self) -> dict[str, Any]:
        """σ, if it is fixed. It is then no parameter, but simulated data still need it."""
        for name, power in SIGMA.forms.items():
            if name in self.terms and self[name].name == "Known":
                return {SIGMA.name: self[name].value ** (1 / power)}
        return {}

    @property
    def dependent(self) -> bool:
        """Whether any distribution depends on other parameters, other than by a spread that is a multiple of σ."""
        return any(own.dependent for own in self.terms.values())

    @property
    def written_twice(self) -> bool:
        """Whether each distribution has an exact density that is not PyMC's own."""
        return all(own.kind.written_twice for own in self.terms.values())

    def __getitem__(self, parameter: str) -> Distribution:
        return self.terms[parameter]

    def require(self, **allowed: Sequence[str]) -> None:
        """Check that exactly these parameters have priors, each of one of the kinds named for it.

        Each then has its kind's usual arguments, and they are numbers.
        """
        self._require_names(allowed)
        for parameter, own in self.terms.items():
            if own.name not in allowed[parameter]:
                raise PriorError(
                    f"{parameter} can't have a {own.name} prior. Choose from: {listed(allowed[parameter])}."
                )
            if own.dependent or not own.usual:
                raise PriorError(
                    f"This model takes {own.name} with numbers for {listed(own.kind.forms[0])}, not {own}."
                )

    def require_roles(self, roles: Mapping[str, str], parents: Collection[str] = ()) -> None:
        """Check that exactly these parameters have priors, each fit for a "mean", a "scale" or a "probability".

        Their arguments may depend on `parents`.
        """
        self._require_names(roles)
        for parameter, own in self.terms.items():
            if own.name == "Known" and not (roles[parameter] == "scale" and SIGMA.name in parents):
                raise PriorError(f"{parameter} can't be a known value. Give it a prior, as in '{parameter} ~ ...'.")
            if "joint" in own.kind.roles or (own.name == "Jeffreys" and roles[parameter] == "mean"):
                raise PriorError(
                    f"{parameter} can't have a {own.name} prior, which is no prior of a {roles[parameter]}."
                )
        require_valid(self.terms, parents)
        for parameter, own in self.terms.items():
            if support := own.support(partial(range_in, self.terms)):
                require_support(parameter, roles[parameter], own, support)

    def _require_names(self, names: Collection[str]) -> None:
        if self.joint is not None:
            raise PriorError(f"{self.joint.name} does not fit here. Give a prior for {listed(names)}.")
        for parameter in self.terms:
            if parameter not in names:
                raise PriorError(unknown("parameter", parameter, names))
        if missing := [parameter for parameter in names if parameter not in self.terms]:
            raise PriorError(f"{missing[0]} has no prior. Add one, as in '{missing[0]} ~ ...'.")

    def of_scale(self, scale: Parameter) -> tuple[str, float]:
        """The form of `scale` that has the prior, and its power, in a model whose other parameter is mu."""
        for parameter in self.terms:
            if parameter not in (JOINT, "mu", *scale.forms):
                raise PriorError(unknown("parameter", parameter, ("mu", *scale.forms)))
        given = [name for name in scale.forms if name in self.terms] or [scale.name]
        if len(given) > 1:
            raise PriorError(f"{' and '.join(given)} are the same scale: give a prior for only one.")
        return given[0], scale.forms[given[0]]

    def require_joint(self, *names: str) -> Distribution:
        """Check that the prior is a joint one of the kinds named, and return it."""
        if self.joint is None or self.joint.name not in names:
            raise PriorError(f"This model takes one of these joint priors: {listed(names)}.")
        return self.joint

    def lines(self) -> list[str]:
        """The prior as texts that read back as the same prior."""
        return [
            f"{parameter} ~ {distribution}" if parameter != JOINT else str(distribution)
            for parameter, distribution in self.terms.items()
        ]

    def __repr__(self) -> str:
        return "; ".join(self.lines())


def require_support(parameter: str, role: str, distribution: Distribution, support: Range) -> None:
    if role == "scale" and support[0] < 0:
        raise PriorError(
            f"{parameter} can't be negative, but {distribution} allows that. Use a prior that is bounded below, such "
            "as HalfNormal, Gamma or Truncated(..., lower=0)."
        )
    if role == "probability" and (support[0] < 0 or support[1] > 1):
        raise PriorError(
            f"{parameter} is a probability, but {distribution} reaches outside 0 to 1. Use a prior that is bounded "
            "within, such as Beta, Uniform or TruncatedNormal(0.5, 0.2, lower=0, upper=1)."
        )


def _statements(given: Any) -> Iterator[tuple[str, Distribution]]:
    if isinstance(given, str):
        yield from read_statements(given)
    elif isinstance(given, Prior):
        yield from given.terms.items()
    elif isinstance(given, Mapping):
        yield from ((str(parameter), _distribution(value)) for parameter, value in given.items())
    elif isinstance(given, list | tuple):
        for part in given:
            yield from _statements(part)
    else:
        yield JOINT, _distribution(given)


def _distribution(value: Any) -> Distribution:
    match value:
        case Distribution():
            return value
        case DistributionType():
            return value()
        case str():
            return read_distribution(value)
        case Real():
            return Known(value)
    for read in READERS:
        if (found := read(value)) is not None:
            return found
    raise PriorError(
        f"A prior is a text, a distribution of truepost, PyMC, SciPy or PreliZ, or a list of those, not {value!r}."
    )
