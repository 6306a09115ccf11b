"""The hard targets in PyMC. None is reparameterised, since its shape is the test."""

import numpy as np
import pymc as pm

from truepost.cases.families import targets
from truepost.cases.priors.prior import Prior


def model(target: targets.TargetDensity, prior: Prior) -> pm.Model:
    with pm.Model(model=None) as written:
        _write(target, target.dimension)
    return written


def _write(target: targets.TargetDensity, size: int) -> None:
    match target:
        case targets.RotatedGaussian():
            axes = target.axes
            pm.MvNormal("x", np.zeros(size), chol=np.linalg.cholesky(axes @ np.diag(target.variances) @ axes.T))
        case targets.Gaussian():
            pm.Normal("x", 0, np.sqrt(target.variances))
        case targets.MultivariateT():
            # pm.MvStudentT would solve with a dense identity matrix.
            x = pm.Flat("x", shape=size)
            pm.Potential("t", -(target.nu + size) / 2 * pm.math.log1p((x**2).sum() / target.nu))
        case targets.Funnel():
            v = pm.Normal("v", 0, target.sigma)
            pm.Normal("x", 0, pm.math.exp(v / 2), shape=size - 1)
        case targets.Banana():
            x, place = pm.Flat("x", shape=size), np.arange(size)
            bent = pm.Normal.dist((place == 1) * target.curvature * (x[0] ** 2 - 100), np.where(place == 0, 10, 1))
            pm.Potential("banana", pm.logp(bent, x).sum())
        case targets.Rosenbrock():
            x = pm.Normal("x", 1, 1, shape=size // 2)
            pm.Normal("y", x**2, target.width)
        case targets.UnequalMixture():
            means = 0, target.separation / np.sqrt(size)
            modes = [
                pm.MvNormal.dist(np.full(size, means[at]), chol=sd * np.eye(size)) for at, sd in enumerate((1, 0.5))
            ]
            pm.Mixture("x", [1 - target.weight, target.weight], modes)
        case targets.SymmetricDirichlet():
            pm.Dirichlet("p", np.full(size, target.concentration))
        case targets.Lkj():
            factor = pm.LKJCorr("factor", n=size, eta=target.eta)
            pm.Deterministic("R", factor @ factor.T)
        case _:
            raise NotImplementedError(type(target))
