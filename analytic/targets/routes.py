"""From a target's declaration to its exact distribution."""

import numpy as np

from truepost.analytic.families.dirichlet import Dirichlet
from truepost.analytic.posterior import Posterior
from truepost.analytic.targets import curved, elliptical
from truepost.analytic.targets.lkj import Lkj
from truepost.analytic.targets.mixture import NormalMixture
from truepost.cases.families import targets
from truepost.cases.priors.prior import Prior


def posterior(target: targets.TargetDensity, prior: Prior) -> Posterior:
    size = target.dimension
    match target:
        case targets.RotatedGaussian():
            return elliptical.Gaussian(target.variances, target.axes)
        case targets.Gaussian():
            return elliptical.Gaussian(target.variances)
        case targets.MultivariateT():
            return elliptical.MultivariateT(size, target.nu)
        case targets.Funnel():
            return curved.Funnel(size, target.sigma)
        case targets.Banana():
            return curved.Banana(size, target.curvature)
        case targets.Rosenbrock():
            return curved.Rosenbrock(size, target.width)
        case targets.UnequalMixture():
            weights, means = np.array([[1 - target.weight, target.weight], [0, target.separation / size**0.5]])
            return NormalMixture(size, weights, means, np.array([1, 0.5]))
        case targets.SymmetricDirichlet():
            return Dirichlet(np.full(size, target.concentration))
        case targets.Lkj():
            return Lkj(size, target.eta)
    raise NotImplementedError(type(target))
