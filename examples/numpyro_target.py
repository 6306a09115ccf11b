"""NumPyro's samplers on a target. Under NumPyro 0.21.0, AIES fails this check.

python numpyro_target.py [NUTS | AIES | ESS]
"""

import sys

import jax
import numpy as np
from numpyro import infer

import truepost as tp

CHAINS = 8
target = tp.target("tapwater", backend="jax")


def check(name, seed, draws=100_000):
    kernel = getattr(infer, name)(potential_fn=lambda point: -target.log_density(point))
    mcmc = infer.MCMC(
        kernel, num_warmup=1000, num_samples=draws, num_chains=CHAINS, chain_method="vectorized", progress_bar=False
    )
    starts = target.start + 0.1 * np.random.default_rng(seed).normal(size=(CHAINS, target.dimension))
    mcmc.run(jax.random.key(seed), init_params=starts, extra_fields=["num_steps"] if name == "NUTS" else [])
    # NUTS's num_steps count its gradients.
    gradients = mcmc.get_extra_fields(group_by_chain=True).get("num_steps")
    return tp.check(target.to_parameters(mcmc.get_samples(group_by_chain=True)), target.case, gradients=gradients)


if __name__ == "__main__":
    print(check(sys.argv[1] if len(sys.argv) > 1 else "NUTS", seed=1))
