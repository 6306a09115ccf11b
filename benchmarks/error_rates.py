"""Measures the verdict's false alarms and power, beside three rules that other projects use.

    python benchmarks/error_rates.py [--scale 0.1] [--seed 1] [--part false-alarms|shapes|power|resolution]

The full study takes about twenty minutes on two cores. It prints Markdown tables.
"""

import argparse
import itertools
import os
from collections import Counter, defaultdict
from functools import cache, partial

import numpy as np
from arviz_stats.base import array_stats
from correct_draws import EXACT_CASES, autoregressive, ensembles, exact, importance, metropolis, nutpie
from loky import ProcessPoolExecutor
from scipy import stats

import truepost as tp
from truepost.comparisons.compare import compare
from truepost.comparisons.statistics.reference import Reference

NUTPIE_CASES = ("tapwater", "heights", "sigma-at-its-bound", "zinc-conjugate", "poisson-rate")
CORRELATIONS = (-0.5, 0.0, 0.5, 0.8, 0.9, 0.95)
SHAPES = ((1, 500), (2, 500), (1, 2000), (4, 500), (8, 500), (4, 1000), (4, 5000))
MANY_CHAINS = ((16, 1000), (64, 200))
RULES = ("truepost", "PyMC: KS", "BlackJAX: 2.33 MCSE", "Inference Gym: 5 MCSE")


@cache
def reference(name):
    return Reference(exact(name))


def judged(draws, name):
    return compare(EXACT_CASES.get(name) or tp.load_case(name), draws, reference=reference(name)).record


def other_rules(draws, posterior):
    """Whether each of the three rejects."""
    ks, largest = False, 0.0
    for label, values in posterior.by_label(draws).items():
        marginal = posterior[label]
        ks |= stats.kstest(values[:, ::5].ravel(), marginal.cdf).pvalue < 0.001
        centred = (values - marginal.mean()) / marginal.std()
        for series in (centred, centred**2 - 1):
            largest = max(largest, abs(series.mean()) / array_stats.mcse(series, method="mean"))
    return [bool(ks), bool(largest > 2.33), bool(largest > 5)]


def correct_samples(name, correlation, shape, count, seed):
    rng, rows = np.random.default_rng(seed), []
    if correlation == "Metropolis":
        samples = metropolis(name, shape, count, rng)
    else:
        make = nutpie if correlation is None else partial(autoregressive, correlation=correlation)
        samples = (make(name, shape=shape, rng=rng) for _ in range(count))
    for draws in samples:
        record = judged(draws, name)
        others = other_rules(draws, exact(name)) if name == "tapwater" and shape == (4, 1000) else None
        rows.append((record.verdict, record.efficiency.ess, others, record.p_value, record.reasons[0]))
    return rows


def planted(draws, posterior, label, shift=0.0, stretch=1.0):
    marginal = posterior[label]
    centre = marginal.mean() if np.isfinite(marginal.var()) else marginal.median()
    return {**draws, label: centre + stretch * (draws[label] - centre) + shift * marginal.unit}


def power_samples(name, count, seed):
    rng, posterior, caught = np.random.default_rng(seed), exact(name), defaultdict(list)
    for _ in range(count):
        draws, sign = nutpie(name, (4, 1000), rng), rng.choice([-1, 1])
        faults = {}
        for label in ("mu", "sigma"):
            faults[f"{label} shifted by 0.1 sd"] = planted(draws, posterior, label, shift=0.1 * sign)
            faults[f"{label} 10% too wide"] = planted(draws, posterior, label, stretch=1.1)
            faults[f"{label} 10% too narrow"] = planted(draws, posterior, label, stretch=0.9)
        if name == "tapwater":
            faults["sigma shuffled against mu"] = {**draws, "sigma": rng.permuted(draws["sigma"], axis=1)}
        for fault, wrong in faults.items():
            failed = judged(wrong, name).verdict == "fail"
            caught[f"{name}: {fault}"].append([failed, *other_rules(wrong, posterior)])
    return caught


def resolution_samples(name, correlation, shape, count, seed):
    """A pass states its resolution; a fault of just that size is then planted in fresh draws."""
    rng, posterior, caught = np.random.default_rng(seed), exact(name), defaultdict(list)

    def sample():
        return nutpie(name, shape, rng) if correlation is None else autoregressive(name, correlation, shape, rng)

    for _ in range(count):
        if stated := judged(sample(), name).resolution:
            draws, sign = sample(), rng.choice([-1, 1])
            label = rng.choice([own.name for own in posterior.parameters if not own.shape])
            for fault, size in (("shift", sign * stated.shift), ("stretch", 1 + sign * stated.spread)):
                wrong = planted(draws, posterior, label, **{fault: size})
                caught[fault].append(judged(wrong, name).verdict == "fail")
    return caught


def show(headings, rows):
    for row in (headings, ["---"] * len(headings), *rows):
        print("|", " | ".join(map(str, row)), "|")
    print(flush=True)


def rates(flags):
    return [f"{100 * rate:.3g}%" for rate in np.mean(flags, axis=0)]


def false_alarms(pool, scale, seeds):
    plans = [(name, rho, shape, 30) for name in EXACT_CASES for rho in CORRELATIONS for shape in SHAPES]
    plans += [(name, None, shape, 120) for name in NUTPIE_CASES for shape in SHAPES[:-1]]
    plans += [(name, rho, shape, 30) for name in EXACT_CASES for rho in (0.0, 0.8) for shape in MANY_CHAINS]
    plans += [("regression-50", rho, (4, 500), 50) for rho in (-0.5, 0.0, 0.5, 0.8)]
    plans += [(name, "Metropolis", shape, 100) for name in ("tapwater", "heights-first-five") for shape in SHAPES]
    plans += [("tapwater", rho, (4, 1000), 250) for rho in (None, 0.9) for _ in range(4)]
    futures = [pool.submit(correct_samples, *plan[:3], max(1, round(plan[3] * scale)), next(seeds)) for plan in plans]
    groups, compared = defaultdict(Counter), defaultdict(list)
    for (name, rho, shape, _), future in zip(plans, futures, strict=True):
        source = {None: "nutpie", "Metropolis": rho}.get(rho, f"Exact chains, ρ = {rho}")
        for verdict, ess, others, p_value, reason in future.result():
            for group in (source, "All"):
                groups[group].update(["samples", verdict, *([f"large {verdict}", "large"] if ess > 1000 else [])])
            if others:
                compared[source].append([verdict == "fail", *others])
            if verdict == "fail":
                print(f"<!-- {name}, {source}, {shape}, p = {p_value}: {reason} -->")
    groups["All"] = groups.pop("All")
    show(
        ["Correct draws", "Samples", "Fail", "Inconclusive", "With ESS over 1,000", "Of those, pass"],
        [
            [
                name,
                n["samples"],
                n["fail"],
                n["inconclusive"],
                n["large"],
                f"{n['large pass'] / max(n['large'], 1):.2%}",
            ]
            for name, n in groups.items()
        ],
    )
    show(
        ["False alarms, tapwater, 4 × 1,000", "Samples", *RULES],
        [[name, len(flags), *rates(flags)] for name, flags in compared.items() if name[-3:] in ("pie", "0.9")],
    )


def shaped_samples(name, source, setting, shape, count, seed):
    rng = np.random.default_rng(seed)
    if source == "Metropolis":
        samples = metropolis(name, shape, count, rng)
    elif source == "Walkers":
        samples = ensembles(name, shape, count, rng, *setting)
    elif source == "Weights":
        samples = (importance(name, shape, rng, *setting) for _ in range(count))
    else:
        samples = (autoregressive(name, setting, shape, rng) for _ in range(count))
    return [(own.verdict, own.p_value, own.reasons[0]) for own in (judged(draws, name) for draws in samples)]


def shapes(pool, scale, seeds):
    """Many short chains, ensembles of walkers, importance weights, and the hard targets."""
    pair = "tapwater", "heights-first-five"
    groups = {
        "Independent, 256 × 16": [(name, "Exact", 0.0, (256, 16), 280) for name in EXACT_CASES],
        "Independent, 4,096 × 1 and 65,536 × 1": [
            (name, "Exact", 0.0, (chains, 1), count) for name in pair for chains, count in ((4096, 450), (65_536, 50))
        ],
        "ρ = 0.9, 256 × 16 to 2,048 × 4": [
            (name, "Exact", 0.9, shape, 300) for name in pair for shape in ((256, 16), (2048, 4))
        ],
        "Metropolis, 1,024 × 100 and 256 × 30": [
            (name, "Metropolis", None, *own) for name in pair for own in (((1024, 100), 100), ((256, 30), 400))
        ],
        **{
            f"Walkers, {title}, 8 × 2,000 to 128 × 100": [
                (name, "Walkers", move, shape, 150) for name in pair for shape in ((8, 2000), (32, 500), (128, 100))
            ]
            for title, move in {"stretch move": ["stretch"], "DE move": ["DE"], "shuffled": ["stretch", True]}.items()
        },
        **{
            f"Weights, {title}": [("tapwater", "Weights", setting, (4, 1000), 350) for setting in settings]
            for title, settings in {
                "from a wider proposal, with ρ = 0 or 0.8": [(0, 2, 0), (0.5, 1.3, 0), (0, 1.5, 0.8)],
                "true k up to 0.5": [(0.5, 1, 0), (1, 1, 0), (0, 0.8, 0), (0, 0.71, 0)],
                "true k of 0.64 to 0.96": [(0, 0.6, 0), (0, 0.4, 0), (0, 0.2, 0)],
            }.items()
        },
        "The targets, ρ = 0.3, 4 × 1,000": [
            (case.name, "Exact", 0.3, (4, 1000), max(2, min(100, 1500 // len(exact(case.name).labels))))
            for case in tp.load_suite("targets")
        ],
    }
    futures = {
        title: [pool.submit(shaped_samples, *own[:4], max(1, round(own[4] * scale)), next(seeds)) for own in plans]
        for title, plans in groups.items()
    }
    rows = []
    for title, own in futures.items():
        found = [sample for future in own for sample in future.result()]
        counts = Counter(verdict for verdict, _, _ in found)
        rows.append([title, len(found), counts["fail"], counts["inconclusive"]])
        for _, p_value, reason in (sample for sample in found if sample[0] == "fail"):
            print(f"<!-- {title}, p = {p_value}: {reason} -->")
    rows.append(["All", *np.sum([row[1:] for row in rows], axis=0)])
    show(["Correct draws", "Samples", "Fail", "Inconclusive"], rows)


def power(pool, scale, seeds):
    count = max(1, round(100 * scale))
    futures = [pool.submit(power_samples, name, count, next(seeds)) for name in ("tapwater", "heights") * 2]
    caught = defaultdict(list)
    for future in futures:
        for fault, flags in future.result().items():
            caught[fault] += flags
    show([f"Caught, of {2 * count} nutpie runs of 4 × 1,000", *RULES], [[f, *rates(c)] for f, c in caught.items()])


def resolution(pool, scale, seeds):
    plans = [("tapwater", None, (4, 1000)), ("heights", None, (1, 1000)), ("tapwater", 0.9, (4, 5000))]
    plans += [(name, 0.5, (4, 1000)) for name in EXACT_CASES if name != "tapwater"]
    futures = [pool.submit(resolution_samples, *plan, max(2, round(200 * scale)), next(seeds)) for plan in plans]
    rows = []
    for (name, rho, shape), future in zip(plans, futures, strict=True):
        caught = future.result()
        source = "nutpie" if rho is None else f"ρ = {rho}"
        rows.append(
            [
                f"{name}, {source}, {shape[0]} × {shape[1]:,}",
                len(caught["shift"]),
                *rates(np.transpose(list(caught.values()))),
            ]
        )
    show(["Fault of the stated size", "Samples", "Shift caught", "Spread caught"], rows)


def main():
    parts = {"false-alarms": false_alarms, "shapes": shapes, "power": power, "resolution": resolution}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1.0, help="share of the full number of samples")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--part", choices=parts)
    arguments = parser.parse_args()
    seeds = ([arguments.seed, number] for number in itertools.count())
    with ProcessPoolExecutor(os.cpu_count(), env={"OPENBLAS_NUM_THREADS": "1"}) as pool:
        for name in [arguments.part] if arguments.part else parts:
            # By its module's name, so that each worker keeps its posteriors from task to task.
            getattr(__import__("error_rates"), parts[name].__name__)(pool, arguments.scale, seeds)


if __name__ == "__main__":
    main()
