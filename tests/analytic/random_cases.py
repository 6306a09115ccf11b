"""Random data and priors, from agreeable to far apart, in any units."""

import math

from truepost.cases.case import Case
from truepost.cases.families.hierarchical import Estimates
from truepost.cases.families.normal import Summary

NORMAL_MEANS = ("Normal", "Normal*", "Flat")
OTHER_MEANS = (
    "StudentT",
    "StudentT*",
    "Cauchy",
    "Cauchy*",
    "Laplace",
    "Laplace*",
    "Uniform",
    "TruncatedNormal",
)
SCALES = (
    *("Uniform", "TruncatedNormal", "HalfNormal", "HalfCauchy", "HalfStudentT", "Exponential"),
    *("LogNormal", "Gamma", "InverseGamma", "HalfFlat", "Jeffreys"),
)
POWERS = {"sigma": 1, "sigma2": 2, "phi": -2}


def _decades(rng, low, high):
    return float(10 ** rng.uniform(low, high))


def mean_prior(rng, kind, mean, sd):
    """A star after the kind makes the prior's width a multiple of σ."""
    centre, factor = mean + sd * rng.normal() * _decades(rng, -1, 1.5), _decades(rng, -3, 3)
    width = f"{factor} * sigma" if kind.endswith("*") else factor * sd
    low, high = centre - factor * sd * rng.uniform(-1, 2), centre + factor * sd * rng.uniform(1.1, 3)
    arguments = {
        "Flat": "",
        "StudentT": f"{_decades(rng, -0.2, 1.5)}, {centre}, {width}",
        "Uniform": f"{low}, {high}",
        "TruncatedNormal": f"{centre}, {width}, {low}, {rng.choice([high, math.inf])}",
    }
    return f"mu ~ {kind.rstrip('*')}({arguments.get(kind.rstrip('*'), f'{centre}, {width}')})"


def scale_prior(rng, kind, name, sd):
    size, shape = (sd * _decades(rng, -1, 2)) ** POWERS.get(name, 1), _decades(rng, -0.7, 2)
    lower = rng.choice([0, size / 3])
    arguments = {
        "Uniform": f"{lower}, {size}",
        "TruncatedNormal": f"{size}, {size / shape}, {lower}",
        "HalfStudentT": f"{3 * shape}, {size}",
        "Exponential": 1 / size,
        "LogNormal": f"{math.log(size)}, {shape**-0.5}",
        "Gamma": f"{shape}, {shape / size}",
        "InverseGamma": f"{shape}, {shape * size}",
        "HalfFlat": "",
        "Jeffreys": "",
    }
    return f"{name} ~ {kind}({arguments.get(kind, size)})"


def normal_case(rng, mean_kind, scale_kind, name, sizes=(1, 2, 3, 5, 12, 40, 350, 10_000)):
    n, unit = int(rng.choice(sizes)), _decades(rng, -9, 9)
    mean = unit * rng.normal() * 10
    priors = [mean_prior(rng, mean_kind, mean, unit), scale_prior(rng, scale_kind, name, unit)]
    return Case(Summary(n, mean, unit * (n > 1)), priors)


def hierarchical_case(rng, mean_kind, scale_kind, name="tau", sizes=(1, 2, 3, 8, 30)):
    size, unit = int(rng.choice(sizes)), _decades(rng, -9, 9)
    se = unit * 10 ** rng.uniform(-1, 1, size)
    y = rng.normal(0, se) + rng.normal(5 * unit, unit * _decades(rng, -1, 1.5), size)
    priors = [mean_prior(rng, mean_kind, y.mean(), unit), scale_prior(rng, scale_kind, name, unit)]
    return Case(Estimates(y, se), priors)
