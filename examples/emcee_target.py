"""A case as a target for another sampler, here emcee, with the staged test on top."""

import emcee
import numpy as np

import truepost as tp
from truepost.testing import assert_posterior

WALKERS, WARM_UP = 16, 500
target = tp.target("tapwater")


def sample(draws, seed):
    random = np.random.RandomState(seed)
    start = target.start + 0.1 * random.standard_normal((WALKERS, target.dimension))
    ensemble = emcee.EnsembleSampler(WALKERS, target.dimension, target.log_density)
    ensemble.run_mcmc(emcee.State(start, random_state=random.get_state()), WARM_UP + draws)
    # emcee gives (step, walker, coordinate), and each walker counts as a chain.
    return target.to_parameters(ensemble.get_chain(discard=WARM_UP).swapaxes(0, 1))


if __name__ == "__main__":
    print(assert_posterior(sample, "tapwater", resolution=0.2))
