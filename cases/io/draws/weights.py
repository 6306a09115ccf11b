"""Finds importance weights among draws, since a verdict that ignored them would judge another distribution."""

import re
from collections.abc import Collection

import numpy as np
import xarray as xr

from truepost.cases.errors import DataError
from truepost.cases.io.draws.names import bare
from truepost.cases.io.draws.values import to_array, variables_of

# R posterior's `.log_weight`, dynesty's `logwt`, nautilus's `log_w`, pyABC's `w`, loo's `lw`, JAXNS's `log_dp_mean`,
# and the `weight` or `multiplicity` of Cobaya, GetDist and UltraNest. A coefficient such as `b_weight` is none.
_KIND = (
    "(?:log(?:10)?|ln|imp(?:ortance)?|is|psis|smc|abc|ns|nested|(?:un)?norm(?:ali[sz]ed)?|sampl(?:e|ing)|particle"
    "|post(?:erior)?|draw|chain|stacking|raw|smoothed|final|rel(?:ative)?)"
)
_WEIGHT = re.compile(
    rf"(?:sampler\d+)?{_KIND}{{0,4}}(?:weights?|wg?h?ts?|[il]?ws?|importance(?:ratios?)?){_KIND}{{0,2}}"
    r"|.*weights|lweight|logratios?|logdp(?:mean)?|mult(?:iplicity)?"
)


def is_weight(name: object) -> bool:
    return bool(_WEIGHT.fullmatch(bare(name)))


def refuse_weights(tree: xr.DataTree, parameters: Collection[str]) -> None:
    """Refuse draws from `as_chains` that carry unequal weights.

    `parameters` are the draws' own names for the variables that were matched to parameters, which are no weights.
    """
    posterior = tree["posterior"].to_dataset()
    drawn = posterior.coords.variables.get("drawn")
    for key in ("posterior", "sample_stats"):
        for name, held in variables_of(tree[key].to_dataset()).items():
            if not is_weight(name) or (key == "posterior" and (name in parameters or np.prod(held.shape[2:]) > 1)):
                continue
            values = to_array(name, held.values)
            if drawn is not None and held.dims[:2] == drawn.dims and held.shape[:2] == drawn.shape:
                values = values[drawn.values]
            if values.dtype != object:
                # No weight is negative, so a bare `w` that takes both signs is some other variable.
                signed = key == "posterior" and bare(name) == "w" and (values < 0).any() and (values > 0).any()
                if signed or (values == values.flat[:1]).all():
                    continue
            raise DataError(
                f"The draws have weights, in {name!r}, and truepost can't use weights yet. Resample the draws by "
                f"their weights, then leave {name!r} out. If it holds no weights, leave it out or rename it."
            )
