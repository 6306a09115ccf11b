"""PyMC's transforms and step methods, and the models that they are tried on."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from inspect import signature
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions import transforms
from pymc.step_methods.arraystep import PopulationArrayStepShared
from pymc.step_methods.compound import Competence

from truepost.cases.validation import Array
from truepost.models.audited.functions import gradients_of

COMPOUND = "CompoundStep"
# A population must outnumber the parameters, and mixes well only at twice that.
_CHAINS, _POPULATION = 4, 12


@dataclass(frozen=True)
class Use:
    """A transform, put on a distribution of its first parameterisation."""

    distribution: str
    transform: Callable[[], Any]
    order: int = 0
    """1 if it sorts a vector upward, and −1 if downward."""
    fixed: Mapping[str, Any] = field(default_factory=dict)
    """Arguments that keep a fault of the distribution from being laid on the transform."""


def _bounds_of_uniform(rng: Any, size: Any, lower: Any, upper: Any) -> tuple[Any, Any]:
    return lower, upper


TRANSFORM_USES = {
    "Chain": [Use("Gamma", lambda: transforms.Chain([transforms.log, transforms.ordered]), 1)],
    "CholeskyCorrTransform": [Use("LKJCorr", lambda: transforms.CholeskyCorrTransform(3))],
    "CholeskyCovPacked": [Use("LKJCholeskyCov", lambda: transforms.CholeskyCovPacked(3))],
    "CholeskyCovTransform": [Use("Wishart", lambda: transforms.CholeskyCovTransform(3), fixed={"nu": 7.0})],
    "Interval": [
        Use("Uniform", lambda: transforms.Interval(bounds_fn=_bounds_of_uniform)),
        Use("Gamma", lambda: transforms.Interval(lower=0)),
        Use("Beta", lambda: transforms.Interval(0, 1)),
    ],
    "ZeroSumTransform": [Use("ZeroSumNormal", lambda: transforms.ZeroSumTransform([-1]))],
    "circular": [Use("VonMises", lambda: transforms.circular)],
    "log": [Use("Gamma", lambda: transforms.log)],
    "log_exp_m1": [Use("Gamma", lambda: transforms.log_exp_m1)],
    "logodds": [Use("Beta", lambda: transforms.logodds)],
    "ordered": [
        Use("Normal", lambda: transforms.ordered, 1),
        Use("Normal", lambda: transforms.Ordered(ascending=False), -1),
        Use("Gamma", lambda: transforms.Ordered(positive=True), 1),
    ],
    "simplex": [Use("Dirichlet", lambda: transforms.simplex)],
    "sum_to_1": [Use("Dirichlet", lambda: transforms.sum_to_1)],
}


def transform_names() -> list[str]:
    return [name for name in transforms.__all__ if name != "Transform"]


def step_names() -> list[str]:
    return [*pm.step_methods.__all__, COMPOUND]


def _continuous() -> list[Any]:
    """A dependent pair, a bound that moves, and an angle across the seam."""
    pair = pm.MvNormal("pair", [1, 0.4], np.array([[4, 1.6], [1.6, 1.64]]))
    bound = pm.Uniform("bound", 0.1, 10)
    return [pair, bound, pm.Uniform("below", 0, bound), pm.VonMises("angle", 3.1, 20)]


def _coins() -> list[Any]:
    """Nothing depends on two of them, so every flip of those is accepted, and they may move in lockstep."""
    fair = pm.Bernoulli("fair", 0.5, shape=3)
    return [fair, pm.Bernoulli("biased", pt.switch(fair[0], 0.7, 0.2))]


def _counts() -> list[Any]:
    return [pm.Poisson("counts", [1.5, 4, 9]), pm.DiscreteUniform("one_or_two", 1, 2)]


def _categories() -> list[Any]:
    pair = pm.Categorical("pair", [[0.2, 0.5, 0.3], [0.6, 0.1, 0.3]])
    return [pair, pm.Categorical("follower", pt.as_tensor((1 + 3 * np.eye(4)) / 7)[pt.clip(pair[0], 0, 2)])]


def _mixed() -> list[Any]:
    coin = pm.Bernoulli("coin", 0.3)
    count, category = pm.Poisson("count", 2 + coin), pm.Categorical("category", [0.2, 0.5, 0.3])
    return [coin, count, category, pm.Normal("level", coin + 0.3 * count - category / 2, 1.5)]


_TARGETS = {"continuous": _continuous, "coins": _coins, "counts": _counts, "categories": _categories, "mixed": _mixed}


def step_targets(step: str) -> dict[str, pm.Model]:
    """The models all of whose variables the step method says that it can sample. PyMC assigns the compound one."""
    found = {}
    for name, write in _TARGETS.items():
        with pm.Model(model=None) as model:
            variables = write()
        if name == "mixed" if step == COMPOUND else name != "mixed" and all(_competent(step, own) for own in variables):
            found[name] = model
    return found


def _competent(step: str, variable: Any) -> bool:
    competence = getattr(pm, step).competence
    given = (variable, variable.dtype.startswith("float"))[: len(signature(competence).parameters)]
    return bool(competence(*given) != Competence.INCOMPATIBLE)


def has_gradient(model: pm.Model) -> bool:
    """Then PyMC picks NUTS, which is far quicker than its other samplers."""
    return not model.discrete_value_vars and bool(gradients_of(model.logp(), dict(enumerate(model.value_vars))))


def sample(model: pm.Model, draws: int, seed: int, step: str | None = None) -> Sequence[Array]:
    """Each free variable's draws, by the plain call or by the step method named."""
    options: dict[str, Any] = {"chains": _CHAINS}
    with model:
        if step not in (None, COMPOUND):
            options["step"] = method = getattr(pm, step)(model.value_vars)
            if isinstance(method, PopulationArrayStepShared):
                options["chains"], draws = _POPULATION, draws * _CHAINS // _POPULATION
        elif has_gradient(model):
            options["target_accept"] = 0.9
        fit = pm.sample(
            draws, cores=1, random_seed=seed, progressbar=False, compute_convergence_checks=False, **options
        )
    return [fit.posterior[own.name].values for own in model.free_RVs]
