"""Finds importance weights among draws, since a verdict that ignored them would judge another distribution."""

import re
from collections.abc import Collection

import numpy as np
import xarray as xr

from truepost.cases.errors import DataError, unknown
from truepost.cases.io.draws.names import bare
from truepost.cases.io.draws.values import Variable, problem_of, to_array, variables_of
from truepost.cases.validation import Array

# R posterior's `.log_weight`, dynesty's `logwt`, nautilus's `log_w`, pyABC's `w`, loo's `lw`, JAXNS's `log_dp_mean`,
# and the `weight` or `multiplicity` of Cobaya, GetDist and UltraNest. A coefficient such as `b_weight` is none.
_KIND = (
    "(?:log(?:10)?|ln|imp(?:ortance)?|is|psis|smc|abc|ns|nested|(?:un)?norm(?:ali[sz]ed)?|sampl(?:e|ing)|particle"
    "|post(?:erior)?|draw|chain|stacking|raw|smoothed|final|rel(?:ative)?)"
)
_KNOWN = re.compile(
    rf"(?:sampler\d+)?{_KIND}{{0,4}}(?:weights?|wg?h?ts?|[il]?ws?|importance(?:ratios?)?){_KIND}{{0,2}}"
    r"|lweights?|logratios?|logdp(?:mean)?|mult(?:iplicity)?"
)
_LOGARITHMIC = re.compile(rf"log|^(?:sampler\d+)?{_KIND}*(?:ln|lw)|w.*ln$")
GIVEN = "log_weights="
"""The name of those that the user hands over beside the draws."""
_ADVICE = (
    "Give each draw its weight in a variable of the same shape, or with log_weights= or --weights. If that one holds "
    "no weights, leave it out or rename it."
)


def is_weight(name: object) -> bool:
    """Whether a variable of this name may hold weights."""
    return bool(_KNOWN.fullmatch(bare(name))) or bare(name).endswith("weights")


def log_weights_in(
    tree: xr.DataTree, parameters: Collection[str], chosen: tuple[str, bool] | None = None
) -> tuple[str, Array] | None:
    """The name of the weights in draws from `as_chains`, and their logarithms as (chain, draw), if they are unequal.

    `parameters` are the names of the model's own variables, which are no weights. `chosen` is the user's name for
    the weights, and whether they are logarithms.
    """
    posterior = tree["posterior"].to_dataset()
    shape = posterior.sizes["chain"], posterior.sizes["draw"]
    drawn = posterior["drawn"].values.astype(bool) if "drawn" in posterior.coords else np.ones(shape, bool)
    own = variables_of(posterior)
    held = own | variables_of(tree["sample_stats"].to_dataset())
    if chosen and chosen[0] not in held:
        raise DataError(unknown("variable in the draws called", chosen[0], held))
    found: list[tuple[str, Array]] = []
    for name in chosen[:1] if chosen else filter(is_weight, held):
        aligned = held[name].dims[:2] == ("chain", "draw") and held[name].shape in (shape, (*shape, 1))
        values = to_array(name, held[name].values)
        if not chosen and held[name] is own.get(name) and (name in parameters or _is_other(name, held[name])):
            continue
        if problem := problem_of(values):
            raise DataError(f"The weights in {name!r} can't be read: {problem}")
        values = values.reshape(shape)[drawn] if aligned else values
        found_logs = _logarithms(name, values.astype(float), chosen[1] if chosen else None)
        if (values == values.flat[:1]).all() and np.isfinite(found_logs).all() and (aligned or not chosen):
            continue
        if not aligned:
            raise DataError(f"The weights in {name!r} can't be paired with draws of the shape {shape}. {_ADVICE}")
        if not (chosen or _KNOWN.fullmatch(bare(name))):
            raise DataError(f"{name!r} may be the draws' weights, or a variable of the model. {_ADVICE}")
        logs = np.full(shape, -np.inf)
        logs[drawn] = found_logs
        found.append((name, logs))
    for name, logs in found[1:]:
        with np.errstate(all="ignore"):
            one, other = (np.exp(x - x.max(axis=1, keepdims=True)) for x in (found[0][1], logs))
        if not np.allclose(one, other, rtol=1e-3, atol=1e-5, equal_nan=True):
            raise DataError(
                f"The draws have two sets of weights that differ, {found[0][0]!r} and {name!r}. Name the one to use "
                "with --weights or --log-weights, or give it as log_weights=."
            )
    return found[0] if found else None


def _is_other(name: str, held: Variable) -> bool:
    """A vector is no weight. Nor is a bare `w` that takes both signs."""
    signed = bare(name) == "w" and held.dtype != object and (held.values < 0).any() and (held.values > 0).any()
    return bool(signed or np.prod(held.shape[2:]) > 1)


def _logarithms(name: str, values: Array, logarithmic: bool | None) -> Array:
    if logarithmic or (logarithmic is None and _LOGARITHMIC.search(bare(name))):
        return values * (np.log(10) if logarithmic is None and "log10" in bare(name) else 1)
    if (values < 0).any():
        raise DataError(
            f"The weights in {name!r} are as low as {np.nanmin(values):g}. If they are logarithms, say so with "
            "--log-weights, or log_weights=."
        )
    with np.errstate(divide="ignore"):
        return np.asarray(np.log(values))
