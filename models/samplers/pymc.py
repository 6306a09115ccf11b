"""Runs the samplers and approximations that come with PyMC."""

import multiprocessing
from collections.abc import Callable
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr

from truepost.cases.validation import Array
from truepost.models.build import has_proper_prior, plain
from truepost.models.compiled import CompiledModel
from truepost.models.samplers.request import ParticlesError, Request


def sample(compiled: CompiledModel, request: Request, **choice: Any) -> xr.DataTree:
    """With no `choice`, this is the plain call, and PyMC picks the sampler."""
    return _sample(compiled.own_copy(), request, request.options | choice)


def step_method(compiled: CompiledModel, request: Request, step: str) -> xr.DataTree:
    model, options = compiled.own_copy(), request.options
    target = options.pop("target_accept", None)
    with model:
        method = getattr(pm, step)(**({"target_accept": target} if target and step == "HamiltonianMC" else {}))
    return _sample(model, request, options | {"step": method, "compute_convergence_checks": False})


def _sample(model: pm.Model, request: Request, options: dict[str, Any]) -> xr.DataTree:
    # A daemon, such as a worker of the user's own pool, may not start processes.
    if multiprocessing.current_process().daemon:
        options["cores"] = 1
    tree: xr.DataTree = pm.sample(**options, random_seed=request.seed, model=model, progressbar=False)
    return tree


def smc(compiled: CompiledModel, request: Request) -> xr.DataTree:
    """Each "chain" is an independent run, and its draws are that run's particles."""
    require_proper_prior(compiled.model)
    tree: xr.DataTree = pm.sample_smc(
        request.draws,
        chains=request.chains,
        cores=1,
        random_seed=request.seed,
        model=plain(compiled.template or compiled.model),
        progressbar=False,
        compute_convergence_checks=False,
    )
    return tree


def require_proper_prior(model: pm.Model) -> None:
    if not has_proper_prior(model):
        raise RuntimeError("SMC starts from draws of the prior, so it needs a proper one")


def registered(compiled: CompiledModel, request: Request, function: Callable[..., Any]) -> Any:
    """A user's function. One that turns out to be SMC has started from the wrong points, and must run again."""
    model = plain(compiled.template or compiled.model) if request.particles else compiled.own_copy()
    fit = function(model, draws=request.draws, tune=request.tune, chains=request.chains, seed=request.seed)
    if log_evidences(fit).size:
        require_proper_prior(model)
        if not request.particles:
            raise ParticlesError
    return fit


def log_evidences(fit: Any) -> Array:
    """Each SMC run's estimate, if there are any. PyMC keeps an entry for every stage, NaN for all but the last."""
    stages = getattr(fit, "children", {}).get("sample_stats", {}).get("log_marginal_likelihood", ())
    estimates = np.concatenate([[], *(np.ravel(np.asarray(entry, dtype=float)) for entry in np.ravel(stages))])
    return np.asarray(estimates[~np.isnan(estimates)])


def variational(compiled: CompiledModel, request: Request, method: str) -> Any:
    """Fit for `tune` steps, then draw independently from the fitted normal."""
    import pytensor

    rate = pytensor.shared(pm.floatX(0.05))

    # A falling rate lets the fit settle, so that what is left is the approximation's own error.
    def slow_down(approximation: Any, losses: Any, step: int) -> None:
        rate.set_value(pm.floatX(0.05 * 0.002 ** (step / (request.tune or 1))))

    fitted = pm.fit(
        request.tune,
        method=method,
        model=compiled.model,
        random_seed=request.seed,
        progressbar=False,
        obj_optimizer=pm.adam(learning_rate=rate),
        callbacks=[slow_down],
    )
    return fitted.sample((request.draws or 1) * (request.chains or 1), random_seed=request.seed).posterior
