"""Runs nutpie, compiled once for each shape of model."""

from contextlib import suppress

import nutpie
import xarray as xr

from truepost.cases.errors import InputError
from truepost.models.compiled import CompiledModel
from truepost.models.samplers.request import Request


def sample(compiled: CompiledModel, request: Request) -> xr.DataTree:
    if compiled.integers.any():
        raise InputError("nutpie can't sample integers. Name another sampler, such as pm.sample.")
    compiled.nutpie = current = compiled.nutpie or nutpie.compile_pymc_model(compiled.model)
    # The compiled density holds a copy of the data. The starting points are read from the model itself.
    for name, values in compiled.template.data.items() if compiled.template else ():
        # nutpie does not know the numbers that set only the start.
        with suppress(KeyError):
            current = current.with_data(**{name: values})
    tree: xr.DataTree = nutpie.sample(
        current, **request.options, seed=request.seed, progress_bar=False, save_warmup=False
    )
    return tree
