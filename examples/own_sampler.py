"""A sampler of your own, by name: truepost validate tapwater --plugin own_sampler.py --sampler de-metropolis"""

import truepost as tp


def de_metropolis(model, *, draws, tune, chains, seed):
    import pymc as pm

    with model:
        step = pm.DEMetropolis()
        return pm.sample(draws, tune=tune, chains=chains, cores=1, step=step, random_seed=seed, progressbar=False)


tp.register_sampler("de-metropolis", de_metropolis, chains=8, draws=3000, resolution=0.15)
