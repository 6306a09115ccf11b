"""The solver on other people's models: reach, error, time beside `pm.sample`, and the verdicts on Stan's draws.

    uv run python benchmarks/own_models.py [--only WORD] [--rates N]

With `--rates`, it checks N sets of 4 × 1,000 draws for each model: right ones, and ones with a planted fault.
The models' data are not in this repository. They are looked for in ../shared.
"""

import argparse
import json
import resource
import runpy
import subprocess
import sys
import time

import numpy as np
import nutpie
import posteriordb_models
import pymc as pm

import truepost as tp
from truepost.comparisons.running.sampling import quietly

REFERENCE = posteriordb_models.DEFAULT.parent / "reference"
QUANTILES = [0.025, 0.5, 0.975]


def reference_values():
    return json.loads((REFERENCE / "models.json").read_text())


def build(name):
    if name in posteriordb_models.MODELS:
        return posteriordb_models.load_model(name)
    return runpy.run_path(str(REFERENCE / "models.py"))[name](**reference_values()[name]["data"])


def solved(name):
    """The posterior with every marginal's summary, and the seconds that took."""
    model, started = build(name), time.perf_counter()
    posterior = tp.exact(model)
    for label in posterior.entries:
        posterior[label].mean(), posterior[label].std(), posterior[label].ppf(QUANTILES)
    return model, posterior, time.perf_counter() - started


def error_against(posterior, truth):
    errors = [0.0 if truth["log_evidence"] is None else abs(posterior.log_evidence - truth["log_evidence"])]
    for label, own in truth["parameters"].items():
        found = [posterior[label].mean(), posterior[label].std(), *posterior[label].ppf(truth["probabilities"])]
        expected = [own["mean"], own["sd"], *own.get("quantiles", [])]
        errors.append(np.abs(np.subtract(found[: len(expected)], expected)).max() / own["sd"])
    return max(errors)


def moved(draws, posterior, label, shift=0.0, stretch=1.0):
    """One entry changed, and the deterministics dropped, which would give the change away."""
    parameter, index = posterior.entries[label]
    changed = {name: np.array(draws[name], float) for name in posterior.names}
    values, marginal = changed[parameter.name][(..., *index)], posterior[label]
    values += shift * marginal.std() + (stretch - 1) * (values - marginal.mean())
    return changed


def unbounded(posterior):
    """The entries that a shift can't push out of their support, which would be too easy to see."""
    free = [label for label in posterior.labels if not posterior[label].discrete]
    inside = [
        label
        for label in free
        if posterior[label].cdf(posterior[label].support()[0] + 0.3 * posterior[label].std()) < 1e-6
    ]
    return [label for label in inside if posterior.entries[label][0].domain != "simplex"] or free


def row(name):
    """Run in a process of its own, twice: the first warms the compile cache."""
    try:
        model, posterior, seconds = solved(name)
    except tp.InputError as refusal:
        return f"| {name} | refused: {refusal} |"
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    started = time.perf_counter()
    with quietly():
        pm.sample(model=build(name), random_seed=1, progressbar=False)
    theirs, checked = time.perf_counter() - started, ""
    if name not in posteriordb_models.MODELS:
        checked = f"error {error_against(posterior, reference_values()[name]):.0e}"
    elif draws := posteriordb_models.reference_draws(name):
        shifted = moved(draws, posterior, unbounded(posterior)[0], shift=0.1)
        checked = f"{tp.check(draws, model).verdict}; moved: {tp.check(shifted, model).verdict}"
    free, block = len(posterior.labels), posterior._solved.block
    size = f"{block.size} given {free - block.size}" if block else f"{free}"
    cells = name.partition("-")[2] or name, size, f"{posterior.error_bound:.0e}", checked, f"{seconds:.1f} s"
    return f"| {' | '.join(cells)} | {theirs:.1f} s | {theirs / seconds:.1f} | {memory:.1f} GB |"


def rates(name, count):
    """Half of the sets are exact draws. The others are nutpie's or, where it can't serve, exact ones that stick."""
    model, posterior, _ = solved(name)
    rng, fails = np.random.default_rng([2701, len(name)]), np.zeros(3, int)
    # NUTS takes no integers, and really is wrong on the lighthouse's two modes.
    compiled = None if model.discrete_value_vars or name == "lighthouse" else nutpie.compile_pymc_model(model)
    for number in range(count):
        draws = posterior.sample((4, 1000), rng)
        if number % 2 and compiled:
            fit = nutpie.sample(compiled, chains=4, target_accept=0.95, seed=rng.integers(2**31), progress_bar=False)
            draws = {name: fit.posterior[name].values for name in draws}
        elif number % 2:
            at = np.maximum.accumulate(np.arange(1000) * (rng.random((4, 1000)) < 0.5), axis=1)
            draws = {name: values[np.arange(4)[:, None], at] for name, values in draws.items()}
        fails[0] += tp.check(draws, model).verdict == "fail"
        if number % 10 == 0:
            label = rng.choice(unbounded(posterior))
            for at, fault in enumerate(({"shift": rng.choice([-0.1, 0.1])}, {"stretch": rng.choice([0.9, 1.1])}), 1):
                fails[at] += tp.check(moved(draws, posterior, label, **fault), model).verdict == "fail"
    faults = len(range(0, count, 10))
    return f"| {name} | {fails[0]} of {count} | {fails[1]} of {faults} | {fails[2]} of {faults} |"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="*", default=[""])
    parser.add_argument("--rates", type=int)
    parser.add_argument("--warm", action="store_true", help="The compile caches are warm already.")
    parser.add_argument("--row", help=argparse.SUPPRESS)
    asked = parser.parse_args()
    if asked.row:
        print(row(asked.row))
        sys.exit()
    names = [
        name for name in (*reference_values(), *posteriordb_models.MODELS) if any(own in name for own in asked.only)
    ]
    if asked.rates:
        print("| Model | False alarms | Shift of 0.1 sd caught | Spread off by 10% caught |\n|---|--:|--:|--:|")
    else:
        print("| Model | Parameters | Bound | Against the reference | Time | `pm.sample` | Times faster | Memory |")
        print("|---|---|--:|---|--:|--:|--:|--:|")
    for name in names:
        if asked.rates:
            print(rates(name, asked.rates), flush=True)
        else:
            runs = [
                subprocess.run([sys.executable, __file__, "--row", name], stdout=subprocess.PIPE, text=True)
                for _ in range(2 - asked.warm)
            ]
            print(runs[-1].stdout.strip().splitlines()[-1], flush=True)
