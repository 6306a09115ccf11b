"""Runs the samplers and approximations that come with PyMC."""

import multiprocessing
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr

from truepost.cases.validation import Array
from truepost.models.compiled import CompiledModel
from truepost.models.samplers.request import Request
from truepost.models.template import has_proper_prior


def sample(compiled: CompiledModel, request: Request, **choice: Any) -> xr.DataTree:
    """With no `choice`, this is the plain call, and PyMC picks the sampler."""
    return _sample(compiled.constant_model(), request, request.options | choice)


def step_method(compiled: CompiledModel, request: Request, name: str) -> xr.DataTree:
    model, options = compiled.constant_model(), request.options
    target = options.pop("target_accept", None)
    with model:
        step = getattr(pm, name)(**({"target_accept": target} if target and name == "HamiltonianMC" else {}))
    return _sample(model, request, options | {"step": step, "compute_convergence_checks": False})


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
        model=compiled.plain_model(),
        progressbar=False,
        compute_convergence_checks=False,
    )
    return with_final_evidence(tree)


def require_proper_prior(model: pm.Model) -> None:
    if not has_proper_prior(model):
        raise RuntimeError("SMC starts from draws of the prior, so it needs a proper one")


def with_final_evidence(smc_fit: Any) -> xr.DataTree:
    stats = xr.Dataset({"log_marginal_likelihood": ("chain", log_evidences(smc_fit))})
    return xr.DataTree.from_dict({"posterior": smc_fit.posterior.to_dataset(), "sample_stats": stats})


def log_evidences(smc_fit: Any) -> Array:
    """Each run's estimate. PyMC keeps an entry for every stage, which is NaN for all but the last."""
    stages = smc_fit.sample_stats["log_marginal_likelihood"].values.ravel()
    estimates = np.concatenate([np.ravel(np.asarray(entry, dtype=float)) for entry in stages])
    return np.asarray(estimates[~np.isnan(estimates)])


def variational(compiled: CompiledModel, request: Request, method: str) -> xr.DataTree:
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
    posterior = fitted.sample(request.draws * request.chains, random_seed=request.seed).posterior
    return xr.DataTree.from_dict({"posterior": posterior.to_dataset()})
