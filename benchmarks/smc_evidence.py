"""The error of PyMC's SMC in the log evidence of tapwater, by particles and kernel. It takes a few minutes."""

import logging

import numpy as np
import pymc as pm

import truepost as tp
from truepost.comparisons.checks.log_density import check_density
from truepost.models.build import prepare
from truepost.models.samplers.pymc import log_evidences

VARIANTS = [
    ("500 particles", 500, 200, {}),
    ("2,000 particles, PyMC's default", 2000, 100, {}),
    ("8,000 particles", 8000, 30, {}),
    ("2,000, kernel MH in place of IMH", 2000, 60, {"kernel": pm.smc.MH}),
    ("2,000, smaller tempering steps (`threshold=0.9`)", 2000, 60, {"threshold": 0.9}),
]

logging.disable(logging.ERROR)
case = tp.load_case("tapwater")
with prepare(case) as compiled:
    exact = check_density(compiled, tp.exact(case)).log_normaliser
quiet = {"cores": 1, "progressbar": False, "compute_convergence_checks": False}
print("| SMC | Runs | Error in log evidence |\n|---|--:|--:|")
for title, particles, runs, options in VARIANTS:
    fit = pm.sample_smc(particles, chains=runs, model=tp.pymc_model(case), random_seed=particles, **quiet, **options)
    errors = log_evidences(fit) - exact
    print(f"| {title} | {runs} | {np.log(np.exp(errors).mean()):+.3f} ± {errors.std() / runs**0.5:.3f} |", flush=True)
