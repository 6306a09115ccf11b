"""BlackJAX's NUTS on a target, in many short chains that share their starts."""

import blackjax
import jax
import numpy as np

import truepost as tp

SUPERCHAINS, CHAINS, WARM_UP, DRAWS = 16, 512, 100, 16
target = tp.target("lkj", backend="jax", dimension=3)
nuts = blackjax.nuts(target.log_density, step_size=0.4, inverse_mass_matrix=np.ones(target.dimension))


def run_chain(key, start):
    def step(state, key):
        state, info = nuts.step(key, state)
        return state, (state.position, info.num_integration_steps)

    return jax.lax.scan(step, nuts.init(start), jax.random.split(key, WARM_UP + DRAWS))[1]


def check(seed):
    starts = target.start + np.random.default_rng(seed).normal(size=(SUPERCHAINS, target.dimension))
    keys = jax.random.split(jax.random.key(seed), CHAINS)
    points, steps = jax.vmap(run_chain)(keys, starts.repeat(CHAINS // SUPERCHAINS, axis=0))
    draws = target.to_parameters(points[:, WARM_UP:])
    return tp.check(draws, target.case, superchains=SUPERCHAINS, gradients=steps[:, WARM_UP:])


if __name__ == "__main__":
    print(check(seed=1))
