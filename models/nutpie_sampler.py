"""Runs nutpie, compiled once for each shape of model."""

from contextlib import suppress

import nutpie
import xarray as xr

from truepost.models.blueprint import data_name
from truepost.models.prepared import Prepared
from truepost.models.request import Request


def sample(prepared: Prepared, request: Request) -> xr.DataTree:
    if "nutpie" not in prepared.compiled:
        prepared.compiled["nutpie"] = nutpie.compile_pymc_model(prepared.model)
    compiled = prepared.compiled["nutpie"]
    # The compiled density holds a copy of the data. The starting points are read from the model itself.
    for name in map(data_name, prepared.blueprint.numbers if prepared.blueprint else ()):
        # nutpie does not know the numbers that set only the start.
        with suppress(KeyError):
            compiled = compiled.with_data(**{name: prepared.model[name].get_value()})
    tree: xr.DataTree = nutpie.sample(
        compiled, **request.options, seed=request.seed, progress_bar=False, save_warmup=False
    )
    return tree
