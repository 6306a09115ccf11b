"""Makes each of PyMC's distributions from named arguments."""

from collections.abc import Callable, Mapping
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

type Build = Callable[..., Any]
"""From arguments by name, and ``size=``, to a variable of no model."""

_ABSTRACT = ("Continuous", "Discrete", "Distribution")
_PACKAGES = {"PolyaGamma": "polyagamma"}


def distribution_names() -> dict[str, str]:
    """Every name that the installed PyMC gives a distribution, with the one that the audit knows it by."""
    classes = {name: getattr(pm.distributions, name) for name in pm.distributions.__all__ if name not in _ABSTRACT}
    classes = {name: own for name, own in classes.items() if hasattr(own, "dist")}
    # DensityDist is CustomDist under its old name.
    return {name: "CustomDist" if issubclass(own, pm.CustomDist) else own.__name__ for name, own in classes.items()}


def missing_package(name: str) -> str | None:
    return package if (package := _PACKAGES.get(name)) and not find_spec(package) else None


def built(name: str, constants: Mapping[str, Any], arguments: Mapping[str, Any], **size: Any) -> Any:
    return _SPECIAL.get(name, getattr(pm, name).dist)(**constants, **arguments, **size)


def bounded(kind: str, whole: Build, arguments: Mapping[str, Any], **size: Any) -> Any:
    """`kind` is "Truncated" or "Censored". Its bounds are the arguments "from" and "to"."""
    own = {name: value for name, value in arguments.items() if name not in ("from", "to")}
    return getattr(pm, kind).dist(whole(own), lower=arguments.get("from"), upper=arguments.get("to"), **size)


def _logistic_draws(rng: np.random.Generator, mu: Any, sigma: Any, size: Any = None) -> Any:
    return rng.logistic(mu, sigma, size)


def _custom(by: str, mu: Any, sigma: Any, **size: Any) -> Any:
    if by == "dist":
        return pm.CustomDist.dist(
            mu, sigma, dist=lambda mu, sigma, size: pt.exp(pm.Normal.dist(mu, sigma, size=size)), **size
        )
    return pm.CustomDist.dist(
        mu,
        sigma,
        logp=lambda x, mu, sigma: -pt.softplus((x - mu) / sigma) - pt.softplus((mu - x) / sigma) - pt.log(sigma),
        logcdf=lambda x, mu, sigma: -pt.softplus((mu - x) / sigma),
        random=lambda mu, sigma, rng, size: _logistic_draws(rng, mu, sigma, size),
        **size,
    )


def _mixture(of: str, w: Any, size: Any = None, **parts: Any) -> Any:
    """Normal parts come as one vector, and the others as a list, which PyMC handles apart."""
    kind = getattr(pm, of)
    listed = [kind.dist(**{name: own[..., at] for name, own in parts.items()}) for at in range(3)]
    return pm.Mixture.dist(w, kind.dist(**parts) if of == "Normal" else listed, size=size)


def _kronecker(by: str, left: Any, right: Any, **rest: Any) -> Any:
    form = {"covs": pt.as_tensor, "chols": pt.linalg.cholesky, "evds": pt.linalg.eigh}[by]
    return pm.KroneckerNormal.dist(**{by: [form(left), form(right)]}, **rest)


def _started(kind: Any, **rest: Any) -> Any:
    """Every series starts as its twin does."""
    return kind.dist(init_dist=pm.Normal.dist(0.5, 2), **rest)


def _started_in_the_plane(kind: Any, **rest: Any) -> Any:
    return kind.dist(init_dist=pm.MvNormal.dist(np.full(2, 0.5), 4 * np.eye(2)), **rest)


_SPECIAL: dict[str, Callable[..., Any]] = {
    "AR": partial(_started, pm.AR),
    "CustomDist": _custom,
    "EulerMaruyama": lambda pull, noise, **rest: _started(
        pm.EulerMaruyama, sde_fn=lambda x, pull, noise: (-pull * pt.tanh(x), noise), sde_pars=(pull, noise), **rest
    ),
    "GaussianRandomWalk": partial(_started, pm.GaussianRandomWalk),
    "KroneckerNormal": _kronecker,
    "LKJCholeskyCov": lambda alpha, beta, **rest: pm.LKJCholeskyCov.dist(
        sd_dist=pm.Gamma.dist(alpha, beta), compute_corr=False, **rest
    ),
    "Mixture": _mixture,
    "MvGaussianRandomWalk": partial(_started_in_the_plane, pm.MvGaussianRandomWalk),
    "MvStudentTRandomWalk": partial(_started_in_the_plane, pm.MvStudentTRandomWalk),
    "RandomWalk": lambda mu, s, **rest: _started(pm.RandomWalk, innovation_dist=pm.Logistic.dist(mu, s), **rest),
    "Simulator": lambda mu, sigma, **size: pm.Simulator.dist(_logistic_draws, mu, sigma, **size),
}
