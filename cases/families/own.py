"""Models that bring their own priors and data: a user's PyMC model, or a plain log density."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from inspect import signature
from typing import Any

import numpy as np

from truepost.cases.digests import deep_digest, digest
from truepost.cases.errors import InputError, PriorError, listed
from truepost.cases.family import Data
from truepost.cases.joint import JointDensity
from truepost.cases.parameters import Domain, Parameter
from truepost.cases.priors.prior import Prior
from truepost.cases.validation import Array, Point


class OwnDensity(Data):
    """The exact side has nothing but the user's own log density to go on."""

    written_twice, own_priors = False, True
    slow_to_sample = True
    predicted = ""

    def check_prior(self, prior: Prior) -> None:
        if prior.terms:
            raise PriorError("A model of your own has its priors in it, and takes no other.")


def is_pymc_model(value: Any) -> bool:
    """Known by its members, which spares the import."""
    return hasattr(value, "free_RVs") and hasattr(value, "rvs_to_values") and not isinstance(value, type)


class OwnModel(OwnDensity):
    """`source` is a ``pm.Model``, or a function that builds one in whichever process needs it."""

    family, likelihood = "model", "as the PyMC model has it"

    def __init__(self, source: Any) -> None:
        self.source = source

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.source,)

    @cached_property
    def built(self) -> Any:
        found = self.source
        while callable(found) and not is_pymc_model(found):
            try:
                signature(found).bind()
            except TypeError:
                raise InputError("The function that builds the model needs arguments, and no case is named.") from None
            found = found()
        if not is_pymc_model(found):
            raise InputError(f"The model must be a pm.Model, not {type(found).__name__}.")
        return found

    def model(self, prior: Prior) -> Any:
        return self.built

    def statements(self, prior: Prior) -> tuple[str, list[str]]:
        potentials = [f"the potential {own.name}" for own in self.built.potentials]
        likelihood = "; ".join([*map(_statement, self.built.observed_RVs), *potentials])
        return likelihood or "no likelihood", list(map(_statement, self.built.free_RVs))

    def _observed(self) -> dict[str, Array]:
        return {own.name: np.ravel(numbers_in([self.built.rvs_to_values[own]])[-1:]) for own in self.built.observed_RVs}

    def describe(self) -> str:
        return (
            listed(f"{rows.size:,} value{'s' * (rows.size != 1)} of {name}" for name, rows in self._observed().items())
            or "nothing observed"
        )

    def observations(self) -> Array | None:
        rows = list(self._observed().values())
        return rows[0].astype(float) if len(rows) == 1 and rows[0].size > 1 and np.isfinite(rows[0]).all() else None

    @property
    def _roots(self) -> list[Any]:
        model = self.built
        return [*model.basic_RVs, *model.potentials, *map(model.rvs_to_values.get, model.observed_RVs)]

    def fingerprint(self) -> str:
        """Of its statements and numbers. The graph's own form is left out, since it changes with PyMC's version."""
        numbers = {
            digest(own.astype(float)) for own in numbers_in(self._roots) if own.size > 1 or own.dtype.kind == "f"
        }
        likelihood, priors = self.statements(Prior({}))
        return digest(likelihood, *priors, *sorted(numbers))

    def state(self) -> tuple[Any, ...]:
        """Equal for one model object, for as long as nothing is added to it and its data stay the same."""
        roots, model = [*self._roots, *self.built.deterministics], self.built
        numbers = [(own.shape, digest(own)) for own in numbers_in(roots)]
        return model, list(map(id, roots)), list(model.rvs_to_transforms.values()), dict(model.coords), numbers


def _statement(variable: Any) -> str:
    try:
        return str(variable.str_repr())
    except Exception:
        # Printing is no part of a distribution's contract.
        return f"{variable.name} ~ {type(variable.owner.op).__name__}"


def numbers_in(variables: list[Any]) -> list[Array]:
    """The constants and data that PyTensor variables are made from, the largest last."""
    seen, found = set[int](), []
    while variables:
        *variables, own = variables
        if id(own) not in seen:
            seen.add(id(own))
            variables += own.owner.inputs if own.owner else []
            value = own.get_value(borrow=True) if hasattr(own, "get_value") else getattr(own, "data", None)
            # A sparse matrix keeps its numbers one level down.
            value = getattr(value, "data", None) if hasattr(value, "tocsr") else value
            found += [np.asarray(value)] if isinstance(value, np.ndarray | np.generic) else []
    return sorted(found, key=np.size)


class Density(OwnDensity):
    """A posterior given as a plain function, for people without PyMC. It goes wherever a case goes.

    Parameters
    ----------
    log_density
        Takes an array for each parameter, by name, with a batch of points on the first axis. Returns the log
        density of each point, up to a constant; −inf where there is none.
    parameters
        Bounds by name, as in ``{"mu": None, "sigma": (0, None)}``. For arrays, integers and constraints, a list of
        `Parameter`.
    start
        Values by name that have a density, if a search on all scales could miss them. Arrays of many values, such as
        draws of the prior, also show the search where narrow modes are.

    Examples
    --------
    >>> coin = tp.Density(lambda p: 6 * np.log(p) + 3 * np.log1p(-p), {"p": (0, 1)})
    >>> round(tp.exact(coin)["p"].mean(), 6)
    0.636364
    """

    family, likelihood = "density", "a log density of your own"

    def __init__(
        self,
        log_density: Callable[..., Any],
        parameters: Mapping[str, Any] | Sequence[Parameter],
        start: Mapping[str, Any] | None = None,
    ) -> None:
        if isinstance(parameters, Mapping):
            parameters = [_bounded(name, bounds) for name, bounds in parameters.items()]
        names = [own.name for own in parameters if isinstance(own, Parameter)]
        if not (callable(log_density) and 0 < len(set(names)) == len(parameters)):
            raise InputError("A Density takes a function, and its parameters' bounds by name or a list of Parameter.")
        self.log_density, self.parameters, self.start = log_density, tuple(parameters), {}
        for name, values in (start or {}).items():
            try:
                self.start[name] = np.asarray(values, float).reshape(-1, *parameters[names.index(name)].shape)
            except (TypeError, ValueError):
                raise InputError(f"The start of {name} is for no parameter, or does not have its shape.") from None

    def describe(self) -> str:
        return "within the log density"

    def fingerprint(self) -> str:
        return deep_digest((self.log_density, [(own.name, own.domain, own.limits) for own in self.parameters]))

    def model(self, prior: Prior) -> Any:
        raise InputError("A Density has no PyMC model to sample. Hold draws of your own against it with check.")

    def joint(self) -> JointDensity:
        def starts(count: int) -> Point:
            given = ((own, self.start.get(own.name, np.full((1, *own.shape), np.nan))) for own in self.parameters)
            return {own.name: values[np.arange(count) % len(values)] for own, values in given}

        return JointDensity(self.parameters, self._evaluated, starts, cost=200)

    def _evaluated(self, point: Point) -> Array:
        count = len(next(iter(point.values())))
        arguments = {
            own.name: point[own.name].astype(int if own.domain is Domain.INTEGER else float) for own in self.parameters
        }
        try:
            values = np.asarray(self.log_density(**arguments), float) if count else np.empty(0)
        except (ValueError, TypeError, IndexError) as problem:
            raise InputError(
                f"{_BATCHED} On a batch of {count} it raised {type(problem).__name__}: {problem}"
            ) from problem
        if values.shape != (count,):
            raise InputError(f"{_BATCHED} For a batch of {count} it returned the shape {values.shape}.")
        return values


_BATCHED = (
    "The log density must take each parameter by name, with a batch on the first axis, and return one number for each "
    "point."
)


def _bounded(name: str, bounds: Any) -> Parameter:
    own = Parameter(name, bounds=(None, None) if bounds is None else bounds)
    return Parameter(name, domain=Domain.REAL if np.isinf(own.limits).all() else Domain.INTERVAL, bounds=own.bounds)
