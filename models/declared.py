"""A declared distribution as PyMC's own, in the parameterisation that the user chose."""

import math
from collections.abc import Mapping
from importlib.util import find_spec
from typing import Any

import numpy as np
import pymc as pm
from pymc.distributions.transforms import Interval

from truepost.cases.errors import PriorError
from truepost.cases.priors.arithmetic import LINE, Range
from truepost.cases.priors.declaration import Distribution

# PyMC would sample these without their bounds, or around a circle.
_NO_FITTING_TRANSFORM = ("LogitNormal", "Mixture", "Shifted", "VonMises")


def require_counterpart(declared: Distribution) -> None:
    if declared.kind.exact and not declared.kind.pymc:
        raise PriorError(
            f"PyMC has no counterpart of the prior {declared}, so there is no model to sample. exact and check work "
            "without one. To validate, give a model of your own (model=, --model), or use register_distribution."
        )
    if declared.built_in == "PolyaGamma" and not find_spec("polyagamma"):
        raise PriorError("PyMC's PolyaGamma needs the package polyagamma. exact and check work without it.")
    for part in _parts(declared):
        require_counterpart(part)
    if declared.built_in == "Truncated":
        try:
            pm.logp(_unnamed(declared), 0.0)
        except NotImplementedError:
            raise PriorError(
                f"PyMC can't truncate {declared.dist}, so there is no model to sample. exact and check need none."
            ) from None


def _parts(declared: Distribution) -> list[Distribution]:
    parts = declared.arguments.get(declared.kind.parts or "", ())
    return list(parts) if isinstance(parts, tuple) else [parts]


def bounded_by(support: Range) -> Any:
    """The transform onto a range."""
    return None if support == LINE else Interval(*(end if math.isfinite(end) else None for end in support))


def variable(name: str, declared: Distribution, arguments: Mapping[str, Any], **rest: Any) -> Any:
    """Adds it to the current model. `arguments` stand in for those of its own that are single numbers or formulas."""
    if declared.name in _NO_FITTING_TRANSFORM:
        rest["default_transform"] = bounded_by(declared.support() or LINE)
    family, given = _family(declared, arguments)
    return family(name, **given, **rest)


def _unnamed(declared: Distribution, **rest: Any) -> Any:
    family, given = _family(declared, {})
    return family.dist(**given, **rest)


def _family(declared: Distribution, arguments: Mapping[str, Any]) -> tuple[Any, dict[str, Any]]:
    if declared.name == "Shifted":
        return pm.CustomDist, {"dist": lambda size: declared.loc + declared.scale * _unnamed(declared.dist, size=size)}
    given = {**declared.arguments, **arguments}
    for key, value in declared.arguments.items():
        if key == declared.kind.parts:
            given[key] = list(map(_unnamed, value)) if isinstance(value, tuple) else _unnamed(value)
        elif key in declared.kind.vectors:
            given[key] = np.broadcast_to(value, len(declared.arguments.get("w", value))).copy()
        elif value in LINE:
            del given[key]
    return getattr(pm, declared.name), given
