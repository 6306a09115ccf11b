"""The samplers by name. Listing them imports none of them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from truepost.cases.errors import InputError, unknown
from truepost.cases.settings import DEFAULT_TIME_LIMIT, Settings
from truepost.models.samplers.interrupts import interruptible
from truepost.models.samplers.request import Request

DEFAULT_SAMPLER = "pm.sample"
# pm.sample compiles anew for every fit.
CALIBRATION_SAMPLER = "nutpie"
USUAL = Settings(draws=2500, tune=1000, chains=4, resolution=0.1, time_limit=DEFAULT_TIME_LIMIT)


@dataclass(frozen=True)
class Sampler:
    """A way to get draws, with defaults that reach a verdict on the founding cases in seconds."""

    name: str
    about: str
    function: Callable[[Any, Request], Any]
    defaults: Settings = USUAL
    """`draws` are those of the first batch. More batches follow until the resolution is met."""
    independent_runs: bool = False
    """The draws within a "chain" are not a Markov chain, so only the spread between runs tells their error."""
    approximate: bool = False
    requires: str = "pymc"
    min_tune: int = 0
    integers: bool = False
    """Whether it is known to sample integer parameters."""

    def run(self, compiled: Any, request: Request) -> Any:
        with interruptible():
            return self.function(compiled, request)

    @property
    def registered(self) -> bool:
        """Whether it is a user's own."""
        return self.name not in _BUILT_IN

    @property
    def installed(self) -> bool:
        return find_spec(self.requires) is not None


def _later(module: str, name: str, compiled: Any, request: Request, **choice: Any) -> Any:
    return getattr(import_module(f"truepost.models.samplers.{module}"), name)(compiled, request, **choice)


_pymc, _usual = partial(partial, _later, "pymc"), partial(replace, USUAL)
_nuts, _step = partial(_pymc, "sample", compute_convergence_checks=False), partial(_pymc, "step_method")
_FITTED: dict[str, Any] = {"defaults": _usual(draws=8000, tune=10_000, chains=1), "approximate": True}

# fmt: off
SAMPLERS = {sampler.name: sampler for sampler in (
    # Each batch compiles again, so the first is large enough for the founding cases.
    Sampler(DEFAULT_SAMPLER, "The plain call, with whichever sampler PyMC picks; the default", _pymc("sample"),
            _usual(draws=25_000, tune=None, resolution=0.025), integers=True),
    Sampler("nutpie", "NUTS in Rust, compiled once for each shape of model; calibrate's default",
            partial(_later, "nutpie", "sample"), _usual(draws=20_000, resolution=0.025, target_accept=0.9),
            requires="nutpie", min_tune=1),
    Sampler("nuts", "PyMC's own NUTS", _nuts(nuts_sampler="pymc")),
    Sampler("hmc", "Hamiltonian Monte Carlo with a fixed path length", _step(step="HamiltonianMC"), _usual(draws=4000)),
    Sampler("metropolis", "Random-walk Metropolis", _step(step="Metropolis"), _usual(draws=7000), integers=True),
    Sampler("demetropolisz", "Differential-evolution Metropolis", _step(step="DEMetropolisZ"),
            _usual(draws=9000, tune=3000)),
    Sampler("slice", "Slice sampling", _step(step="Slice"), _usual(draws=1500, tune=500)),
    Sampler("smc", "Sequential Monte Carlo, in independent runs", _pymc("smc"), _usual(draws=1000, tune=0, chains=40),
            independent_runs=True),
    Sampler("advi", "Mean-field variational approximation", _pymc("variational", method="advi"), **_FITTED),
    Sampler("fullrank-advi", "Full-rank variational approximation", _pymc("variational", method="fullrank_advi"),
            **_FITTED),
    Sampler("numpyro", "NUTS in JAX; needs the extra 'numpyro'", _nuts(nuts_sampler="numpyro"),
            _usual(draws=10_000, resolution=0.05), requires="numpyro"),
)}
# fmt: on
_BUILT_IN = frozenset(SAMPLERS)


def find_sampler(name: str) -> Sampler:
    if not isinstance(name, str) or name not in SAMPLERS:
        raise InputError(unknown("sampler", str(name), SAMPLERS))
    return SAMPLERS[name]


def register_sampler(
    name: str,
    function: Callable[..., Any],
    *,
    about: str = "Added by you",
    independent_runs: bool = False,
    approximate: bool = False,
    **defaults: Any,
) -> None:
    """Add a sampler.

    Parameters
    ----------
    function
        Called as ``function(model, draws=, tune=, chains=, seed=)`` with a ``pm.Model``. It returns
        anything that `truepost.check` takes.
    independent_runs
        Whether each "chain" holds the particles of one run.
    approximate
        Whether it is an approximation, which reports then say.
    defaults
        Any of `draws`, `tune`, `chains` and `resolution`.

    Examples
    --------
    >>> def flat(model, *, draws, tune, chains, seed):
    ...     return {"p": np.random.default_rng(seed).random((chains, draws))}
    >>> tp.register_sampler("flat", flat, draws=500)
    >>> tp.validate("binomial", "flat", seed=1).verdict
    'fail'
    """
    if name in _BUILT_IN or name in ("all", "audit"):
        raise InputError(f"The sampler name {name!r} is taken.")
    settings = Settings.of(defaults).over(USUAL)
    SAMPLERS[name] = Sampler(
        name, about, _pymc("registered", function=function), settings, independent_runs, approximate
    )
