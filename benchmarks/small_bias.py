"""Catches the 0.4% excess variance that NUTS once shipped, planted in real nutpie draws of tapwater.

python benchmarks/small_bias.py [SEED]
"""

import sys
import time

import psutil

import truepost as tp
from truepost.models.build import prepare
from truepost.models.samplers.registry import SAMPLERS
from truepost.models.samplers.request import Request

case = tp.load_case("tapwater")
posterior = tp.exact(case)
peak = 0


def stretched(model, *, draws, tune, chains, seed):
    global peak
    request = Request(draws=draws, tune=tune, chains=chains, seed=seed, cores=2)
    with prepare(case) as compiled:
        fit = SAMPLERS["nutpie"].run(compiled, request).posterior
    peak = max(peak, psutil.Process().memory_info().rss)
    centres = {name: posterior[name].mean() for name in ("mu", "sigma")}
    return {name: centre + 1.002 * (fit[name].values - centre) for name, centre in centres.items()}


tp.register_sampler("stretched", stretched, draws=20_000, resolution=0.025)
started = time.perf_counter()
result = tp.validate(case, "stretched", int(sys.argv[1]) if len(sys.argv) > 1 else 1, resolution=0.002)
print(result, f"\n{time.perf_counter() - started:.0f} s, {peak / 1e6:.0f} MB")
