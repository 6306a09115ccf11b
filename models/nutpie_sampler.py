"""Runs nutpie.

``nutpie.compile_pymc_model`` spends 3 to 6 s on wrappers that Numba can't cache. For our own models,
and the nutpie series whose C interface this file was written against, a lean wrapper takes their
place. A user's model, or another nutpie, goes the ordinary way.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numba
import numpy as np
import nutpie
import pandas as pd
import pyarrow
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from numba import types
from pytensor.graph import graph_replace

from truepost.cases.arrays import Array
from truepost.models.blueprint import ROWS, data_name
from truepost.models.prepared import Prepared
from truepost.models.request import Request, as_tree

KNOWN_SERIES = "0.16."
_KEPT_STATS = ("diverging", "energy", "n_steps")
_DOUBLES = types.CPointer(types.double)


def sample(prepared: Prepared, request: Request) -> xr.DataTree:
    options = {
        "draws": request.draws,
        "tune": request.tune,
        "chains": request.chains,
        "cores": request.cores,
        "seed": request.seed,
        "progress_bar": False,
        "save_warmup": False,
        **request.acceptance,
    }
    if prepared.blueprint and nutpie.__version__.startswith(KNOWN_SERIES):
        return _sample_lean(prepared, list(prepared.blueprint.numbers), options)
    if "nutpie" not in prepared.compiled:
        prepared.compiled["nutpie"] = nutpie.compile_pymc_model(prepared.model)
    compiled = prepared.compiled["nutpie"]
    current = {shared.name: shared.get_value() for shared in compiled.shared_var_keys if prepared.blueprint}
    tree: xr.DataTree = nutpie.sample(compiled.with_data(**current) if current else compiled, **options)
    return tree


def _sample_lean(prepared: Prepared, names: list[str], options: dict[str, Any]) -> xr.DataTree:
    from nutpie.compile_pymc import CompiledPyMCModel

    # The rows come last, where their length is free to change.
    shared = [prepared.model[data_name(name)] for name in sorted(names, key=ROWS.__eq__)]
    if "lean" not in prepared.compiled:
        prepared.compiled["lean"] = _compile_density(prepared, shared)
    numbers = np.concatenate([variable.get_value().ravel() for variable in shared])
    size, start = prepared.dimension, prepared.start()
    compiled = CompiledPyMCModel(
        dims={"point": ("coordinate",)},
        compiled_logp_func=prepared.compiled["lean"],
        compiled_expand_func=_copy_point(),
        initial_point_func=lambda seed: start + np.random.default_rng(seed).uniform(-1, 1, size),
        shared_data={},
        shared_var_keys={},
        user_data=np.append(len(numbers), numbers),
        n_expanded=size,
        shape_info=(["point"], [slice(0, size)], [(size,)]),
        logp_func=None,
        expand_func=None,
        _n_dim=size,
        _shapes={"point": (size,)},
        _coords={"coordinate": pd.RangeIndex(size)},
    )
    draws, stats = nutpie.sample(compiled, return_raw_trace=True, **options).get_arrow_trace()

    def column(batches: Any, name: str, read: Callable[[Any], Any] = lambda array: array) -> Array:
        kept = (pyarrow.array(batch.column(name))[-options["draws"] :] for batch in batches)
        return np.stack([read(array).to_numpy(zero_copy_only=False) for array in kept])

    points = column(draws, "point", lambda array: array.flatten()).reshape(len(draws), -1, size)
    return as_tree(prepared.model, prepared.variables(points), {name: column(stats, name) for name in _KEPT_STATS})


def _compile_density(prepared: Prepared, shared: list[Any]) -> Any:
    """The log density and gradient as nutpie's C function, which reads all numbers from one vector."""
    numbers, pieces, offset = pt.vector(), {}, 0
    for variable in shared:
        value = variable.get_value()
        piece = numbers[offset:] if variable.name == data_name(ROWS) else numbers[offset : offset + value.size]
        pieces[variable] = (
            numbers[offset] if value.ndim == 0 else piece if value.ndim == 1 else piece.reshape(value.shape)
        )
        offset += value.size
    point, logp, gradient = prepared.density_graph()
    outputs = graph_replace([logp, gradient], pieces, strict=False)
    evaluate = pm.compile([point, numbers], outputs, mode="NUMBA").vm.jit_fn

    def density(size: Any, point: Any, gradient_out: Any, logp_out: Any, user_data: Any) -> int:
        length = int(numba.carray(user_data, (1,), np.float64)[0])
        try:
            logp, gradient = evaluate(
                numba.carray(point, (size,)), numba.carray(user_data, (length + 1,), np.float64)[1:]
            )
        except Exception:
            return 1
        # nutpie takes a positive code for a point to step back from.
        logp_out[0] = logp.item()
        for at in range(size):
            gradient_out[at] = gradient[at]
            if not abs(gradient[at]) < np.inf:
                return 3
        return 0 if abs(logp_out[0]) < np.inf else 4

    return numba.cfunc(types.int64(types.uint64, _DOUBLES, _DOUBLES, _DOUBLES, types.voidptr))(density)


@cache
def _copy_point() -> Any:
    """nutpie's "expand" step. Points are mapped to parameters afterwards, all at once."""

    def copy(size: Any, expanded_size: Any, point: Any, out: Any, user_data: Any) -> int:
        for at in range(size):
            out[at] = point[at]
        return 0

    return numba.cfunc(types.int64(types.uint64, types.uint64, _DOUBLES, _DOUBLES, types.voidptr))(copy)
