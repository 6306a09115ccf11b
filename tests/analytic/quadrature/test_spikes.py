"""Registered priors with spikes, steps and gaps, against a rule for each component in its own units."""

import math
from dataclasses import dataclass

import numpy as np
import pytest
from scipy import special, stats

from truepost import exact
from truepost.cases.case import Case
from truepost.cases.errors import AccuracyError
from truepost.cases.families.hierarchical import Estimates
from truepost.cases.families.normal import Summary
from truepost.cases.priors.distributions import register_distribution

LEVELS = np.array([0.001, 0.025, 0.3, 0.5, 0.7, 0.975, 0.999])
POWERS = {"sigma": 1, "sigma2": 2, "phi": -2, "tau": 1, "tau2": 2}
ROLES = ["mu, known sigma", "mu", *POWERS]
DATA = Summary(6, 4.8, 1.5)
GROUPS = Estimates([1, 4, 9, -3], [1, 1, 2, 1])


@dataclass
class Part:
    """A normal, log-normal or box, as a map from a standard variable z."""

    shape: str
    weight: float
    at: float
    width: float

    def value(self, z):
        return self.at * np.exp(self.width * z) if self.shape == "log" else self.at + self.width * z

    def z(self, x):
        return (np.log(np.maximum(x, 1e-300) / self.at) if self.shape == "log" else x - self.at) / self.width

    def log_density_of_z(self, z):
        if self.shape == "box":
            return np.where((z >= 0) & (z <= 1), 0, -np.inf)
        return -z * z / 2 - math.log(2 * math.pi) / 2

    def logpdf(self, x):
        slope = self.width * (x if self.shape == "log" else 1)
        return self.log_density_of_z(self.z(x)) + math.log(self.weight) - np.log(slope)

    def cdf(self, x):
        return self.weight * (np.clip(self.z(x), 0, 1) if self.shape == "box" else special.ndtr(self.z(x)))


class Prior:
    """Has nothing but what the manual asks for."""

    def __init__(self, parts):
        self._parts = parts

    def support(self):
        ends = [p.value(np.array([0, 1] if p.shape == "box" else [-np.inf, np.inf])) for p in self._parts]
        return np.min(ends), np.max(ends)

    def logpdf(self, x):
        with np.errstate(all="ignore"):
            return np.logaddexp.reduce([part.logpdf(x) for part in self._parts])

    def ppf(self, p):
        ends = np.clip([part.value(np.array([-10, 10])) for part in self._parts], *self.support())
        low, high = np.full(len(p), ends.min()), np.full(len(p), ends.max())
        for _ in range(130):
            middle = (low + high) / 2
            below = sum(part.cdf(middle) for part in self._parts) < p
            low, high = np.where(below, middle, low), np.where(below, high, middle)
        return high


def rule(parts, log_likelihood, cuts=()):
    """Values, their posterior weights, and the log evidence."""
    nodes, weights = np.polynomial.legendre.leggauss(20)
    ladder = np.geomspace(1e-8, 1e8, 200)
    near_data = np.concatenate([ladder, -ladder, np.linspace(-15, 25, 160), cuts]).astype(np.longdouble)
    values, logs = [], []
    for part in parts:
        own = np.linspace(0, 1, 9) if part.shape == "box" else np.linspace(-38, 38, 153)
        edges = np.unique(np.clip(np.append(own, part.z(near_data)), own[0], own[-1]))
        half = np.diff(edges)[:, None] / 2
        z = (edges[:-1, None] + half * (nodes + 1)).ravel()
        values.append(part.value(z))
        logs.append(
            np.log(part.weight * half * weights).ravel() + part.log_density_of_z(z) + log_likelihood(values[-1])
        )
    logs = np.concatenate(logs)
    mass = np.exp(logs - logs.max())
    return np.concatenate(values), mass / mass.sum(), float(logs.max() + np.log(mass.sum()))


def log_normal_rows(y, variances, m, s):
    """Of rows that share a Normal(m, s) mean, with their variances along the last axis."""
    w, gaps = 1 / variances, y - m
    precision = w.sum(axis=-1) + s**-2
    squares = (w * gaps**2).sum(axis=-1) - (w * gaps).sum(axis=-1) ** 2 / precision
    return -(squares + np.log(2 * np.pi * variances).sum(axis=-1) + np.log(precision * s**2)) / 2


def problem(role, parts):
    """The case, the label of the parameter with this prior, and its log likelihood."""
    mine = register_distribution("Mine", exact=lambda: Prior(parts), pymc=None)
    n, rows = DATA.n, DATA.mean + DATA.sd * stats.zscore(np.arange(DATA.n), ddof=1)

    def squares(mu):
        return DATA.squares + n * (mu - DATA.mean) ** 2

    if role == "mu, known sigma":
        return Case(DATA, {"mu": mine, "sigma": 2}), "mu", lambda mu: -squares(mu) / 8 - n / 2 * math.log(8 * math.pi)
    if role == "mu":
        constant = 3 * math.log(4) + math.lgamma(3 + n / 2) - math.lgamma(3) - n / 2 * math.log(2 * math.pi)
        case = Case(DATA, {"mu": mine, "sigma2": "InverseGamma(3, 4)"})
        return case, "mu", lambda mu: constant - (3 + n / 2) * np.log(4 + squares(mu) / 2)
    data, y, se = (GROUPS, GROUPS.y, GROUPS.se) if "tau" in role else (DATA, rows, np.zeros(n))
    case = Case(data, {"mu": "Normal(1, 5)", role: mine})
    return case, role, lambda x: log_normal_rows(y, se**2 + x[:, None] ** (2 / np.longdouble(POWERS[role])), 1, 5)


def worst_error(posterior, label, parts, log_likelihood):
    """In the units of `error_bound`, which is about the scale itself and not its powers."""
    power = POWERS.get(label, 1)
    marginal = posterior[posterior.scale if label in POWERS else label]
    points = marginal.ppf(LEVELS)
    x, mass, log_evidence = rule(parts, log_likelihood, points.astype(np.longdouble) ** power)
    x = x ** (1 / np.longdouble(power))
    mean = x @ mass
    sd = np.sqrt((x - mean) ** 2 @ mass)
    moved = np.abs((x <= points[:, None]) @ mass - LEVELS) / marginal.pdf(points)
    errors = np.array([marginal.mean() - mean, marginal.std() - sd, *moved]) / sd
    return float(max(np.abs(errors).max(), abs(posterior.log_evidence - log_evidence)))


def random_parts(role, rng, narrowest):
    positive = role in POWERS
    smooth = "log" if positive else "normal"
    slab = Part(smooth, 1, rng.uniform(1, 6), rng.uniform(0.1, 2) if positive else 10 ** rng.uniform(-0.5, 6))
    parts = [slab]
    if rng.random() < 0.3:
        # Two boxes with a gap between them.
        low, at, gap = rng.uniform(0.1, 0.5), rng.uniform(1, 6), 10 ** rng.uniform(narrowest, 0)
        share = rng.choice([rng.uniform(0.1, 0.9), (at - low) / (at - low + 30)])
        parts = [Part("box", share, low, at - low), Part("box", 1 - share, at + gap, 30)]
    for _ in range(rng.integers(1, 4)):
        shape = rng.choice([smooth, smooth, "box"])
        at = rng.uniform(0.6, 7) if positive or rng.random() < 0.8 else 0.0
        parts.append(Part(shape, 10 ** rng.uniform(-10, 1), at, 10 ** rng.uniform(narrowest, -1)))
    total = sum(part.weight for part in parts)
    return [Part(part.shape, part.weight / total, part.at, part.width) for part in parts]


@pytest.mark.parametrize("role", ROLES)
@pytest.mark.parametrize(
    ("count", "narrowest"),
    [(4, -5), (6, -13), *(pytest.param(200, narrowest, marks=pytest.mark.slow) for narrowest in (-5, -17))],
)
def test_random_spikes_are_right_or_refused(role, count, narrowest):
    rng, ratios = np.random.default_rng([ROLES.index(role), count, -narrowest]), []
    for _ in range(count):
        parts = random_parts(role, rng, narrowest)
        case, label, log_likelihood = problem(role, parts)
        try:
            posterior = exact(case)
            error = worst_error(posterior, label, parts, log_likelihood)
        except AccuracyError:
            assert min(part.width for part in parts) < 1e-5, parts
            continue
        ratios.append(error / posterior.error_bound)
        assert ratios[-1] <= 1, parts
    print(f"{role}: {len(ratios)} of {count} solved; worst error / bound {max(ratios, default=0):.2f}")


@pytest.mark.parametrize("role", ROLES[:2])
@pytest.mark.parametrize(
    "parts",
    [
        [Part("normal", 1 - 1e-6, 0, 1e6), Part("normal", 1e-6, 5, 1e-6)],
        [Part("normal", 1 - 1e-12, -30, 2), Part("normal", 1e-12, 5, 1e-4)],
        [Part("normal", 1 - 1e-9, 60, 2), Part("box", 1e-9, 5, 1e-4)],
        [Part("normal", 0.5, 0, 30), *(Part("normal", 0.01, at, 1e-4) for at in np.linspace(0, 9, 50))],
        # The spike's mass is the gap's, so the total alone shows neither.
        [Part("box", 0.3, 0, 3), Part("box", 0.69999, 3.0001, 6.9999), Part("box", 1e-5, 6.1, 1e-4)],
    ],
    ids=["vague slab", "upper tail", "lower tail", "comb", "cancelling"],
)
def test_light_spikes_that_no_first_quantile_meets(role, parts):
    case, label, log_likelihood = problem(role, parts)
    posterior = exact(case)
    assert worst_error(posterior, label, parts, log_likelihood) <= posterior.error_bound < 1e-6


@pytest.mark.parametrize("role", ["mu", "phi"])
@pytest.mark.parametrize("weight", [0.3, 1e-10])
@pytest.mark.parametrize("width", [1e-13, 1e-25])
def test_a_spike_finer_than_doubles_is_refused(role, weight, width):
    parts = [Part("log", 1 - weight, 3, 1), Part("log", weight, 4.4, width)]
    with pytest.raises(AccuracyError, match="too narrow"):
        exact(problem(role, parts)[0])


def test_a_density_that_is_not_normalised_is_refused():
    with pytest.raises(AccuracyError, match="not normalised"):
        exact(problem("mu", [Part("normal", 1.001, 3, 1)])[0])


SPIKED = [Part("normal", 0.998, 5, 4), Part("normal", 1e-3, 8, 1e-5), Part("normal", 1e-3, 18, 1e-4)]


def test_the_prior_predictives_and_bayes_factor_of_a_mixture():
    case, _, log_likelihood = problem("mu, known sigma", SPIKED)
    posterior, x = exact(case), np.array([0, 7.99999, 8.00002, 18])
    mu, mass, log_evidence = (np.asarray(each, dtype=float) for each in rule(SPIKED, log_likelihood))
    assert posterior.prior["mu"].cdf(x) == pytest.approx(sum(part.cdf(x) for part in SPIKED), abs=1e-11)
    before = sum(part.weight * special.ndtr((x - part.at) / math.hypot(part.width, 2)) for part in SPIKED)
    assert posterior.prior_predictive.cdf(x) == pytest.approx(before, abs=1e-11)
    assert posterior.predictive.cdf(x) == pytest.approx(special.ndtr((x[:, None] - mu) / 2) @ mass, abs=1e-11)
    assert posterior.log_bayes_factor(mu=3) == pytest.approx(log_evidence - log_likelihood(3), abs=1e-11)


@pytest.mark.parametrize(
    "parts", [SPIKED, [Part("normal", 0.5, -1, 1e-4), Part("box", 0.5, 10.5, 0.1)]], ids=["spiked", "apart"]
)
def test_the_predictive_with_sigma_unknown(parts):
    case, _, log_likelihood = problem("mu", parts)
    x = np.array([-3, 2, 5, 8, 12])
    mu, mass = (each.astype(float) for each in rule(parts, log_likelihood)[:2])
    v = 6 + DATA.n
    scales = np.sqrt((8 + DATA.squares + DATA.n * (mu - DATA.mean) ** 2) / v)
    wanted = special.stdtr(v, (x[:, None] - mu) / scales) @ mass
    assert exact(case).predictive.cdf(x) == pytest.approx(wanted, abs=1e-10)


def test_the_null_keeps_the_spikes_and_steps_of_the_scale():
    parts = [Part("box", 0.5, 0.5, 1), Part("box", 0.499, 2, 4), Part("log", 1e-3, 1.7, 1e-5)]
    case, _, log_likelihood = problem("sigma", parts)
    squares = DATA.squares + DATA.n * (DATA.mean - 4) ** 2
    null = rule(parts, lambda s: -squares / 2 / s**2 - DATA.n * np.log(s * math.sqrt(2 * math.pi)))[2]
    wanted = rule(parts, log_likelihood)[2] - null
    assert exact(case).log_bayes_factor(mu=4) == pytest.approx(wanted, abs=1e-10)


def test_a_light_spike_is_part_of_the_densest_region():
    prior = exact(problem("mu, known sigma", SPIKED)[0]).prior["mu"]
    region = np.array(prior.hdr(0.5))
    assert region.mean(axis=1) == pytest.approx([5, 8, 18], abs=1e-6)
    assert np.diff(sum(part.cdf(region) for part in SPIKED)).sum() == pytest.approx(0.5, abs=1e-9)
    assert np.ptp(Prior(SPIKED).logpdf(region)) < 1e-6


@pytest.mark.parametrize("level", [0.3, 0.6, 0.9])
def test_the_shortest_interval_and_region_among_steps(level):
    parts = [Part("box", 0.5, 0, 2), Part("box", 0.49, 2.5, 6), Part("normal", 0.01, 3.4, 1e-4)]
    prior = exact(problem("mu, known sigma", parts)[0]).prior["mu"]
    interval, region, p = np.array(prior.hdi(level)), np.array(prior.hdr(level)), np.linspace(0, 1 - level, 4001)
    for ends in (interval, region):
        assert np.diff(sum(part.cdf(ends) for part in parts)).sum() == pytest.approx(level, abs=1e-8)
    assert np.ptp(interval) <= np.min(Prior(parts).ppf(p + level) - Prior(parts).ppf(p)) + 1e-8
    # The spike, then the denser box, then the other.
    length = min(level - 0.01, 0.5) / 0.25 + max(level - 0.51, 0) / (0.49 / 6)
    assert np.diff(region).sum() == pytest.approx(length, abs=2e-3)
