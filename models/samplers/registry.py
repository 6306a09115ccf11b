"""The samplers by name. Listing them imports none of them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from typing import Any

from truepost.cases.errors import InputError, unknown
from truepost.models.samplers.interrupts import interruptible
from truepost.models.samplers.request import Request

DEFAULT_SAMPLER = "pm.sample"
# pm.sample compiles anew for every fit.
CALIBRATION_SAMPLER = "nutpie"


@dataclass(frozen=True)
class Sampler:
    """A way to get draws, with defaults that reach a verdict on the founding cases in seconds."""

    name: str
    about: str
    function: Callable[[Any, Request], Any]
    draws: int = 2500
    """For each chain, in the first batch. More batches follow until the resolution is met."""
    tune: int | None = 1000
    """None leaves it to the library."""
    chains: int = 4
    resolution: float = 0.1
    target_accept: float | None = None
    independent_runs: bool = False
    """The draws within a "chain" are not a Markov chain, so only the spread between runs tells their error."""
    approximate: bool = False
    requires: str = "pymc"
    min_tune: int = 0

    def run(self, compiled: Any, request: Request) -> Any:
        with interruptible():
            return self.function(compiled, request)

    @property
    def installed(self) -> bool:
        return find_spec(self.requires) is not None


def _nutpie(compiled: Any, request: Request) -> Any:
    from truepost.models.samplers import nutpie as nutpie_sampler

    return nutpie_sampler.sample(compiled, request)


def _pymc(function: str, **choice: Any) -> Callable[[Any, Request], Any]:
    return partial(_run_pymc, function, choice)


def _run_pymc(function: str, choice: dict[str, Any], compiled: Any, request: Request) -> Any:
    from truepost.models.samplers import pymc as pymc_samplers

    return getattr(pymc_samplers, function)(compiled, request, **choice)


_nuts = partial(_pymc, "sample", compute_convergence_checks=False)
_step = partial(_pymc, "step_method")
_FITTED: dict[str, Any] = {"draws": 8000, "tune": 10_000, "chains": 1, "approximate": True}

SAMPLERS = {
    sampler.name: sampler
    for sampler in (
        # Each batch compiles again, so the first is large enough for the founding cases.
        Sampler(
            DEFAULT_SAMPLER,
            "The plain call, with whichever sampler PyMC picks; the default",
            _pymc("sample"),
            25_000,
            None,
            resolution=0.025,
        ),
        Sampler(
            "nutpie",
            "NUTS in Rust, compiled once for each shape of model; calibrate's default",
            _nutpie,
            20_000,
            resolution=0.025,
            target_accept=0.9,
            requires="nutpie",
            min_tune=1,
        ),
        Sampler("nuts", "PyMC's own NUTS", _nuts(nuts_sampler="pymc")),
        Sampler("hmc", "Hamiltonian Monte Carlo with a fixed path length", _step(name="HamiltonianMC"), 4000),
        Sampler("metropolis", "Random-walk Metropolis", _step(name="Metropolis"), 7000),
        Sampler("demetropolisz", "Differential-evolution Metropolis", _step(name="DEMetropolisZ"), 9000, 3000),
        Sampler("slice", "Slice sampling", _step(name="Slice"), 1500, 500),
        Sampler(
            "smc",
            "Sequential Monte Carlo, in independent runs",
            _pymc("smc"),
            1000,
            0,
            40,
            independent_runs=True,
        ),
        Sampler("advi", "Mean-field variational approximation", _pymc("variational", method="advi"), **_FITTED),
        Sampler(
            "fullrank-advi",
            "Full-rank variational approximation",
            _pymc("variational", method="fullrank_advi"),
            **_FITTED,
        ),
        Sampler(
            "numpyro",
            "NUTS in JAX; needs the extra 'numpyro'",
            _nuts(nuts_sampler="numpyro"),
            10_000,
            resolution=0.05,
            requires="numpyro",
        ),
    )
}
_BUILT_IN = frozenset(SAMPLERS)


def find_sampler(name: str) -> Sampler:
    if not isinstance(name, str) or name not in SAMPLERS:
        raise InputError(unknown("sampler", str(name), SAMPLERS))
    return SAMPLERS[name]


def register_sampler(name: str, function: Callable[..., Any], *, about: str = "", **defaults: Any) -> None:
    """Add a sampler.

    Parameters
    ----------
    function
        Called as ``function(model, draws=, tune=, chains=, seed=)`` with a ``pm.Model``. It returns
        anything that `truepost.check` takes.
    defaults
        Any of `draws`, `tune`, `chains`, `resolution`, `independent_runs` and `approximate`.
    """
    if name in _BUILT_IN or name == "all":
        raise InputError(f"The sampler name {name!r} is taken.")
    SAMPLERS[name] = Sampler(name, about or "Added by you", partial(_run_registered, function), **defaults)


class ParticlesError(Exception):
    """A registered sampler turned out to be SMC, and must be run again with `Request.particles`."""


def _run_registered(function: Callable[..., Any], compiled: Any, request: Request) -> Any:
    from truepost.models.samplers import pymc as pymc_samplers

    model = compiled.plain_model() if request.particles else compiled.model
    fit = function(model, draws=request.draws, tune=request.tune, chains=request.chains, seed=request.seed)
    if "log_marginal_likelihood" not in getattr(fit, "children", {}).get("sample_stats", ()):
        return fit
    pymc_samplers.require_proper_prior(model)
    if not request.particles:
        raise ParticlesError
    return pymc_samplers.with_final_evidence(fit)
