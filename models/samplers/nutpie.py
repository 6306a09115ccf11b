"""Runs nutpie, compiled once for each shape of model."""

from contextlib import suppress

import nutpie
import xarray as xr

from truepost.models.compiled import CompiledModel
from truepost.models.samplers.request import Request
from truepost.models.template import data_name


def sample(compiled: CompiledModel, request: Request) -> xr.DataTree:
    if "nutpie" not in compiled.compiled:
        compiled.compiled["nutpie"] = nutpie.compile_pymc_model(compiled.model)
    compiled = compiled.compiled["nutpie"]
    # The compiled density holds a copy of the data. The starting points are read from the model itself.
    for name in map(data_name, compiled.template.numbers if compiled.template else ()):
        # nutpie does not know the numbers that set only the start.
        with suppress(KeyError):
            compiled = compiled.with_data(**{name: compiled.model[name].get_value()})
    tree: xr.DataTree = nutpie.sample(
        compiled, **request.options, seed=request.seed, progress_bar=False, save_warmup=False
    )
    return tree
