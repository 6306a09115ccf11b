"""Runs the samplers and approximations that come with PyMC."""

from typing import Any

import numpy as np
import pymc as pm
import xarray as xr

from truepost.cases.arrays import Array
from truepost.models.blueprint import has_proper_prior
from truepost.models.prepared import Prepared
from truepost.models.request import Request


def _sample(prepared: Prepared, request: Request, **choice: Any) -> xr.DataTree:
    # One core: PyMC's own workers would each import and compile again.
    tree: xr.DataTree = pm.sample(
        request.draws,
        tune=request.tune,
        chains=request.chains,
        cores=1,
        random_seed=request.seed,
        model=prepared.model,
        progressbar=False,
        compute_convergence_checks=False,
        **choice,
    )
    return tree


def nuts(prepared: Prepared, request: Request, library: str = "pymc") -> xr.DataTree:
    return _sample(prepared, request, nuts_sampler=library, **request.acceptance)


def step_method(prepared: Prepared, request: Request, name: str) -> xr.DataTree:
    options = request.acceptance if name == "HamiltonianMC" else {}
    with prepared.model:
        step = getattr(pm, name)(**options)
    return _sample(prepared, request, step=step)


def smc(prepared: Prepared, request: Request) -> xr.DataTree:
    """Each "chain" is an independent run, and its draws are that run's particles."""
    if not has_proper_prior(prepared.model):
        raise RuntimeError("SMC starts from draws of the prior, so it needs a proper one")
    tree = pm.sample_smc(
        request.draws,
        chains=request.chains,
        cores=1,
        random_seed=request.seed,
        model=prepared.blueprint.plain() if prepared.blueprint else prepared.model,
        progressbar=False,
        compute_convergence_checks=False,
    )
    stats = xr.Dataset({"log_marginal_likelihood": ("chain", log_evidences(tree))})
    return xr.DataTree.from_dict({"posterior": tree.posterior.to_dataset(), "sample_stats": stats})


def log_evidences(smc_fit: Any) -> Array:
    """Each run's estimate. PyMC keeps an entry for every stage, which is NaN for all but the last."""
    stages = smc_fit.sample_stats["log_marginal_likelihood"].values.ravel()
    estimates = np.concatenate([np.ravel(np.asarray(entry, dtype=float)) for entry in stages])
    return np.asarray(estimates[~np.isnan(estimates)])


def variational(prepared: Prepared, request: Request, method: str) -> xr.DataTree:
    """Fit for `tune` steps, then draw independently from the fitted normal."""
    import pytensor

    rate = pytensor.shared(np.float64(0.05))

    # A falling rate lets the fit settle, so that what is left is the approximation's own error.
    def slow_down(approximation: Any, losses: Any, step: int) -> None:
        rate.set_value(0.05 * 0.002 ** (step / max(request.tune, 1)))

    fitted = pm.fit(
        request.tune,
        method=method,
        model=prepared.model,
        random_seed=request.seed,
        progressbar=False,
        obj_optimizer=pm.adam(learning_rate=rate),
        callbacks=[slow_down],
    )
    posterior = fitted.sample(request.draws * request.chains, random_seed=request.seed).posterior
    return xr.DataTree.from_dict({"posterior": posterior.to_dataset()})
