"""Leaves out what is no draw in the Zarr stores of PyMC and nutpie, which are laid out in full before sampling."""

import numpy as np
import xarray as xr

from truepost.cases.errors import DataError
from truepost.cases.io.draws.ragged import DIMS, Fit, kept, shape_of
from truepost.cases.io.draws.values import Variable, variables_of
from truepost.cases.validation import Array


def is_nutpie_store(tree: xr.DataTree) -> bool:
    return str(tree.attrs.get("sampler")) == "nuts-rs"


def only_written(fit: Fit, tree: xr.DataTree) -> Fit:
    """The draws after warm-up that the sampler got to write. In any other source, NaN is a draw to be judged."""
    stats, shape = fit.groups.get("sample_stats", xr.Dataset()), shape_of(fit.posterior)
    if "drawn" in fit.posterior.coords or shape_of(stats) != shape:
        return fit
    if "in_warmup" not in stats and not is_nutpie_store(tree):
        return fit
    # PyMC's store names each statistic after its step method.
    plain = {name: stats[own] for name in ("diverging", "energy") if (own := f"sampler_0__{name}") in stats}
    fit = fit.replacing(sample_stats=stats.assign(plain))
    if "_sampling_state" in tree.children:
        state = tree["_sampling_state"].to_dataset()
        # PyMC moves the warm-up to a group of its own only when sampling ends.
        moved = int(state["tuning_steps"].values) if "warmup_posterior" in tree.children else 0
        ends = state["draw_idx"].values - moved
    else:
        ends = _ends([*variables_of(fit.posterior).values(), *variables_of(stats).values()], shape)
    written = np.arange(shape[1]) < ends[:, None]
    wanted = written & ~stats["in_warmup"].values.astype(bool) if "in_warmup" in stats else written
    if not wanted.any():
        raise DataError("The run was stopped before it wrote any draws after warm-up.")
    if not written.all():
        counts = ", ".join(f"{count:,}" for count in wanted.sum(axis=1))
        fit = fit.noting(f"The run did not finish. Its chains had written {counts} draws, and those were checked.")
    return fit if wanted.all() else kept(fit, wanted)


def _ends(variables: list[Variable], shape: tuple[int, int]) -> Array:
    """Where each chain's unwritten NaN begins."""
    floats = (held.values for held in variables if held.dims[:2] == DIMS and held.dtype.kind == "f" and held.size)
    filled = [~np.isnan(values).reshape(*shape, -1).all(axis=2) for values in floats]
    if not filled:
        return np.full(shape[0], shape[1])
    ends = np.array([(own * np.arange(1, shape[1] + 1)).max(axis=1) for own in filled])
    last = ends.max(axis=0)
    # A run that was killed may have written one variable further than another.
    return np.where(last == shape[1], last, np.where(ends > 0, ends, last).min(axis=0))
