"""The textbook models in PyMC, as a reader would write them."""

from collections.abc import Callable
from types import SimpleNamespace

import numpy as np
import pymc as pm

from truepost.cases.families.textbook import (
    Bioassay,
    CauchyLocation,
    ChangePoint,
    OrderedMeans,
    RobustMean,
    Shares,
    Textbook,
    UnknownTotal,
    VaryingIntercepts,
)
from truepost.cases.priors.prior import Prior
from truepost.models.template import ModelTemplate


def bioassay(given: SimpleNamespace, data: Bioassay) -> None:
    alpha, beta = pm.Flat("alpha"), pm.Flat("beta")
    pm.Binomial("deaths", data.animals, logit_p=alpha + beta * data.dose, observed=given.y.astype("int64"))


def robust_mean(given: SimpleNamespace, data: RobustMean) -> None:
    mu, sigma = pm.Normal("mu", 0, 10), pm.HalfNormal("sigma", 5)
    pm.StudentT("y", nu=4, mu=mu, sigma=sigma, observed=given.y)


def change_point(given: SimpleNamespace, data: ChangePoint) -> None:
    n = len(data.y)
    switch = pm.DiscreteUniform("switch", 1, n - 1)
    early, late = pm.Gamma("early", 2, 1), pm.Gamma("late", 2, 1)
    pm.Poisson("y", pm.math.where(np.arange(n) < switch, early, late), observed=given.y.astype("int64"))


def varying_intercepts(given: SimpleNamespace, data: VaryingIntercepts) -> None:
    mu, beta = pm.Normal("mu", 0, 5), pm.Normal("beta", 0, 5)
    tau, sigma = pm.HalfNormal("tau", 2), pm.HalfNormal("sigma", 2)
    alpha = pm.Normal("alpha", mu, tau, shape=data.groups)
    pm.Normal("y", alpha[data.group] + beta * data.x, sigma, observed=given.y)


def cauchy_location(given: SimpleNamespace, data: CauchyLocation) -> None:
    theta = pm.Normal("theta", 0, 100)
    pm.Cauchy("y", theta, 1, observed=given.y)


def unknown_total(given: SimpleNamespace, data: UnknownTotal) -> None:
    seen = given.y.astype("int64")
    pm.Binomial("seen", pm.Poisson("total", 9, initval=seen + 4), 0.6, observed=seen)


def shares(given: SimpleNamespace, data: Shares) -> None:
    y = given.y.astype("int64")
    pm.Multinomial("y", y.sum(), pm.Dirichlet("p", np.full(len(data.y), 2.0)), observed=y)


def ordered_means(given: SimpleNamespace, data: OrderedMeans) -> None:
    size = len(data.y)
    mu = pm.Flat("mu", shape=size, transform=pm.distributions.transforms.ordered, initval=np.linspace(-1, 1, size))
    pm.Normal("y", mu, 1, observed=given.y)


_MODELS: dict[type[Textbook], Callable[..., None]] = {
    Bioassay: bioassay,
    RobustMean: robust_mean,
    ChangePoint: change_point,
    VaryingIntercepts: varying_intercepts,
    CauchyLocation: cauchy_location,
    UnknownTotal: unknown_total,
    Shares: shares,
    OrderedMeans: ordered_means,
}


def template(data: Textbook, prior: Prior) -> ModelTemplate:
    """Only y is swapped for another data set, since the rest is the design."""
    write, design = _MODELS[type(data)], [own.tobytes() for name, own in vars(data).items() if name != "y"]
    return ModelTemplate(lambda given: write(given, data), {"y": data.y}, (write.__name__, *design))
