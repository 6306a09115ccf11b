"""Times every feature beside what a user would do instead, in one run, and prints a Markdown table.

    uv run --group benchmark python benchmarks/speed.py [--only WORD] [--baseline by_hand.py]

Rows whose baseline is missing (the hand-written script, or simuk) are left out.
"""

import argparse
import itertools
import logging
import os
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from importlib.util import find_spec
from pathlib import Path

import arviz as az
import numpy as np
import psutil
import pymc as pm

import truepost as tp

COURSE = "mu ~ Normal(178, 20); sigma ~ Uniform(0, 50)"
TRUEPOST = [sys.executable, "-m", "truepost"]
RNG = np.random.default_rng(0)


def seconds(work, repeats=3):
    """The median time, after one run to warm the caches."""
    times = []
    for _ in range(repeats + 1):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return statistics.median(times[1:])


def command(*arguments, cold=False):
    def run():
        with tempfile.TemporaryDirectory() as cache:
            empty = {"PYTENSOR_FLAGS": f"base_compiledir={cache}", "NUMBA_CACHE_DIR": cache} if cold else {}
            subprocess.run(list(map(str, arguments)), check=True, capture_output=True, env=os.environ | empty)

    return run


def python(code):
    return command(sys.executable, "-c", code)


def peak_memory(*arguments):
    """Of a command and its workers together, in MB, counting shared pages once where the system can."""
    process, peak = psutil.Popen(list(map(str, arguments)), stdout=subprocess.DEVNULL), 0
    while process.poll() is None:
        try:
            sizes = [own.memory_full_info() for own in (process, *process.children(recursive=True))]
            peak = max(peak, sum(getattr(size, "pss", size.rss) for size in sizes))
        except psutil.Error:
            pass
        time.sleep(0.1)
    return peak / 1e6


def heights_file(rows):
    np.savetxt(path := f"{rows}.csv", RNG.normal(160, 9, rows), "%.4f", header="height", comments="")
    return path


def heights_model(y):
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", 178, 20), pm.Uniform("sigma", 0, 50), observed=y)
    return model


def sample_by_hand():
    pm.sample(1000, chains=4, model=heights_model(RNG.normal(160, 9, 200)), progressbar=False)


def founding_cases(baseline):
    if baseline.is_file():
        for title, cold in (("warm", False), ("compile caches empty", True)):
            ours = command(*TRUEPOST, "validate", "tapwater", "heights", cold=cold)
            theirs = command(sys.executable, baseline, "by-hand", cold=cold)
            yield f"`truepost validate tapwater heights`, {title}", seconds(ours), "The script by hand", seconds(theirs)


def many_rows(_):
    small, large = (command(*TRUEPOST, "validate", "--data", heights_file(n), "--prior", COURSE) for n in (352, 10**6))
    yield "`truepost validate` on a million rows, reading included", seconds(large), "On 352 rows", seconds(small)
    path = heights_file(10**7)
    ours = command(*TRUEPOST, "exact", "--data", path, "--prior", "Reference")
    theirs = python(
        f"import pandas, scipy.stats as s; y = pandas.read_csv({path!r}).height; s.t(len(y) - 1, y.mean(),"
        " y.sem()).interval(0.95)"
    )
    yield "`truepost exact` on ten million rows", seconds(ours, 2), "pandas and SciPy", seconds(theirs, 2)


def second_fit(_):
    ours = seconds(lambda: tp.validate(tp.Case(RNG.normal(160, 9, 200), COURSE), "nutpie", draws=1000), 20)
    yield (
        "`tp.validate` with `nutpie` on new data, 4 × 1,000 draws",
        ours,
        "A second `pm.sample`",
        seconds(sample_by_hand),
    )


def checking(_):
    for name, length in (("tapwater", 1000), ("tapwater", 250_000), ("heights", 250_000), ("tapwater-jzs", 250_000)):
        tree = az.from_dict({"posterior": tp.exact(name).sample((4, length), seed=1)})
        ours, theirs = seconds(lambda: tp.check(tree, name)), seconds(lambda: az.summary(tree))  # noqa: B023
        yield f"`tp.check`, {name}, 4 × {length:,}", ours, "`az.summary`", theirs
    tree.to_netcdf("draws.nc")
    by_hand = (
        "import arviz as az; t = az.from_netcdf('draws.nc'); az.summary(t)\n"
        "for plot in (az.plot_trace_dist, az.plot_ess, az.plot_pair, az.plot_autocorr): plot(t).savefig('plot.png')"
    )
    ours = command(*TRUEPOST, "check", "draws.nc", "--case", name)
    theirs = seconds(python(by_hand), 1)
    yield "`truepost check`, 4 × 250,000, with its report", seconds(ours, 2), "`az.summary` and four plots", theirs
    yield "`truepost report` of that", seconds(command(*TRUEPOST, "report", "truepost-out"), 2), "The same", theirs


def for_samplers(_):
    for name, shape in (("gaussian-1000", (4, 1000)), ("funnel", (2048, 16)), ("tapwater", (65_536, 8))):
        tree = az.from_dict({"posterior": tp.exact(name).sample(shape, seed=1)})
        ours, theirs = seconds(lambda: tp.check(tree, name), 1), seconds(lambda: az.summary(tree), 1)  # noqa: B023
        yield f"`tp.check`, {name}, {shape[0]:,} × {shape[1]:,}", ours, "`az.summary`", theirs
    target, points = tp.target("funnel"), RNG.normal(size=(10_000, 10))
    function = tp.pymc_model("funnel").compile_logp()
    theirs = seconds(lambda: [function({"v": point[0], "x": point[1:]}) for point in points])
    yield (
        "`log_density` of the funnel at 10,000 points",
        seconds(lambda: target.log_density(points)),
        "A loop over `compile_logp`",
        theirs,
    )


def start_up(_):
    for arguments, code in ((["exact", "tapwater"], "import pandas, scipy.stats"), (["--help"], "import numpy")):
        ours, theirs = seconds(command(*TRUEPOST, *arguments), 7), seconds(python(code), 7)
        yield f"`truepost {' '.join(arguments)}`", ours, f"`{code}`", theirs


def quadrature(_):
    data = tp.load_case("heights").data

    def grid():
        mu, sigma = np.linspace(118, 238, 1000), np.linspace(1e-9, 50, 1000)
        m, s = np.meshgrid(mu, sigma, indexing="ij")
        logs = -data.n * np.log(s) - (data.squares + data.n * (data.mean - m) ** 2) / (2 * s**2) - (m - 178) ** 2 / 800
        weights = np.exp(logs - logs.max())
        for points, mass in ((mu, weights.sum(axis=1)), (sigma, weights.sum(axis=0))):
            points[np.searchsorted(mass.cumsum() / mass.sum(), [0.05, 0.5, 0.95])]

    def solve(own_data, prior):
        def work():
            posterior = tp.exact(tp.Case(own_data, prior))
            return [posterior[name].ppf([0.05, 0.5, 0.95]) for name in ("mu", "sigma")]

        return seconds(work, 5)

    theirs, baseline = seconds(grid, 9), "A 1000 × 1000 grid"
    yield "`tp.exact`, heights, with six quantiles", solve(data, COURSE), baseline, theirs
    means = ("Cauchy(178, 20)", "Laplace(150, 5)", "StudentT(3, 170, 2 * sigma)", "Uniform(100, 200)")
    scales = ("sigma ~ HalfCauchy(5)", "phi ~ Gamma(2, 100)", "sigma2 ~ LogNormal(4, 1)", "sigma ~ Jeffreys")
    priors = [f"mu ~ {mean}; {scale}" for mean, scale in itertools.product(means, scales)]
    for own in (data, tp.Summary(10, 160, 8), tp.Summary(3, 160, 8)):
        yield (
            f"The slowest of 16 other priors, n = {own.n}",
            max(solve(own, prior) for prior in priors),
            baseline,
            theirs,
        )


def calibration(_):
    case = tp.Case(RNG.normal(160, 9, 200), COURSE)
    ours = seconds(lambda: tp.calibrate(case, 100, draws=1000, tune=1000), 1) / 100
    title = "`tp.calibrate`, for each fit of 4 × 1,000"
    yield title, ours, "A loop over `pm.sample`", seconds(sample_by_hand)
    if find_spec("simuk"):
        import simuk

        options = {"draws": 1000, "tune": 1000, "chains": 4, "progressbar": False}
        model = heights_model(case.data.values)
        theirs = seconds(lambda: simuk.SBC(model, num_simulations=4, sample_kwargs=options).run_simulations(), 1) / 4
        yield title, ours, "simuk", theirs


def suites(_):
    for suite in ("quick", "traps"):
        yield (
            f"`truepost validate --suite {suite}`",
            seconds(command(*TRUEPOST, "validate", "--suite", suite), 1),
            "",
            None,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="run the parts whose name holds this word")
    parser.add_argument("--baseline", type=Path, default=Path(__file__).parents[2] / "shared/baseline/by_hand.py")
    arguments = parser.parse_args()
    baseline, home = arguments.baseline.resolve(), Path.cwd()
    logging.disable(logging.ERROR)
    warnings.simplefilter("ignore")
    print("| Work | Time | Baseline | Its time | Times faster |\n|---|--:|---|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for part in (
            founding_cases,
            many_rows,
            second_fit,
            checking,
            for_samplers,
            start_up,
            quadrature,
            calibration,
            suites,
        ):
            for title, ours, other, theirs in part(baseline) if arguments.only in part.__name__ else ():
                against = f"{other} | {theirs:.3g} s | {theirs / ours:.3g}" if theirs else " | | "
                print(f"| {title} | {ours:.3g} s | {against} |", flush=True)
        if arguments.only in "memory":
            print(
                "\nPeak memory of the founding cases:"
                f" {peak_memory(*TRUEPOST, 'validate', 'tapwater', 'heights'):.0f} MB"
            )
        os.chdir(home)


if __name__ == "__main__":
    main()
