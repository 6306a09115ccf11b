"""The built-in cases, each with the reason that it is there, and the suites that they form."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

import truepost.families  # noqa: F401
from truepost.cases.case import Case
from truepost.cases.errors import InputError, unknown
from truepost.cases.families import targets
from truepost.cases.families.counts import Binomial, Poisson
from truepost.cases.families.hierarchical import Estimates
from truepost.cases.families.normal import Summary
from truepost.cases.families.regression import Regression
from truepost.cases.families.textbook import (
    Bioassay,
    CauchyLocation,
    ChangePoint,
    OrderedMeans,
    RobustMean,
    Shares,
    UnknownTotal,
    VaryingIntercepts,
)
from truepost.cases.families.two_groups import TwoGroups
from truepost.cases.family import Data

SUITES = {
    "quick": "Every family, and an integer, a simplex and an ordered vector, in under a minute; the default",
    "full": "Every case that a healthy sampler should pass",
    "traps": "Cases on which a standard sampler is known to go wrong",
    "targets": "The standard hard targets, for authors of samplers",
}


@dataclass(frozen=True)
class DataSource:
    """Data, and where they are from."""

    make: Callable[[], Data]
    credit: str


@dataclass(frozen=True)
class Entry:
    name: str
    suite: str | None
    """The smallest suite that holds it: "full" holds "quick" too."""
    source: DataSource
    prior: str | None
    """None where the model has its own."""
    tests: str
    form: str | None = None
    sampler: str | None = None
    """The sampler that goes wrong, for a trap; None for the default."""
    verdicts: tuple[str, ...] = ("fail",)
    """What that trap may end in."""
    integers: bool = False
    """Whether it has an integer parameter, so that a suite leaves it out for most samplers."""


_SEEDED = "synthetic, seeded"


def _synthetic(data: Data) -> DataSource:
    return DataSource(lambda: data, "synthetic")


def _target(name: str, density: targets.TargetDensity, tests: str) -> Entry:
    return Entry(name, "targets", DataSource(lambda: density, ""), None, tests)


def _regression(rows: int, predictors: int, correlation: float = 0.0) -> DataSource:
    def make() -> Regression:
        # NumPy promises that this older generator's stream never changes.
        rng = np.random.RandomState(rows + predictors)
        x = correlation**0.5 * rng.normal(size=(rows, 1)) + (1 - correlation) ** 0.5 * rng.normal(
            size=(rows, predictors)
        )
        y = 1 + x @ rng.normal(size=predictors) + rng.normal(size=rows)
        return Regression(x, y, [f"x{at + 1}" for at in range(predictors)])

    return DataSource(make, _SEEDED)


def _studies(count: int, tau: float) -> DataSource:
    def make() -> Estimates:
        rng = np.random.RandomState(count)
        se = rng.uniform(0.1, 0.4, count)
        return Estimates(rng.normal(0.3, np.hypot(tau, se)), se)

    return DataSource(make, _SEEDED)


def _outliers() -> RobustMean:
    return RobustMean(3 + 1.5 * np.random.RandomState(0).standard_t(2, 25))


def _falling_counts() -> ChangePoint:
    return ChangePoint(np.random.RandomState(0).poisson(np.repeat([3.0, 1.0], [15, 25])))


def _grouped_rows() -> VaryingIntercepts:
    rng, group = np.random.RandomState(0), np.repeat(np.arange(8), np.arange(3, 11))
    intercepts, x = rng.normal(1, 1.5, 8), rng.normal(size=len(group))
    return VaryingIntercepts(group, x, rng.normal(intercepts[group] - 0.7 * x, 0.5))


def _two_clusters() -> CauchyLocation:
    # One is the other's mirror image, so the prior alone sets the modes' shares.
    cluster = np.random.RandomState(0).normal(size=10)
    return CauchyLocation(np.append(cluster, 100 - cluster))


_BIOASSAY = DataSource(
    lambda: Bioassay(np.array([-0.86, -0.3, -0.05, 0.73]), np.full(4, 5), np.array([0, 1, 3, 5])),
    "deaths of animals at four log doses (g/ml); Racine and others (1986)",
)
_CENSUS = "Nancy Howell's !Kung San census, from the R package rethinking"
_TAPWATER = DataSource(
    partial(Summary, 28, 55.52392857142857, 23.253986092278765),
    "trihalomethanes (ppb) in the tap water of Durham, NC; EWG drinking water database, from the R package statsr",
)
_HEIGHTS = DataSource(partial(Summary, 352, 154.59709261363636, 7.742332137351994), f"adult heights (cm) in {_CENSUS}")
_FIVE_HEIGHTS = DataSource(partial(Summary, 5, 146.05, 8.376225283503304), f"the first five adult heights in {_CENSUS}")
_ONE_HEIGHT = DataSource(partial(Summary, 1, 151.765, 0), f"the first height in {_CENSUS}")
_ZINC = DataSource(
    partial(Summary, 10, 0.0804, 0.05227321387564465),
    "zinc in bottom less surface water; Penn State STAT 500, from the R package statsr",
)
_NIST = DataSource(partial(Summary, 11, 100000000.2, 0.1), "NIST Statistical Reference Datasets, mcmc01")
_SCHOOLS = DataSource(
    partial(Estimates, [28, 8, -3, 7, -1, 1, 18, 12], [15, 10, 16, 11, 9, 11, 10, 18], list("ABCDEFGH")),
    "effects of coaching in eight schools; Rubin (1981)",
)
_UNEQUAL = DataSource(lambda: TwoGroups(Summary(12, 10.4, 1.1), Summary(25, 8.9, 4.2), ["a", "b"]), "synthetic")
_FEW = DataSource(lambda: TwoGroups(Summary(4, 3.1, 0.9), Summary(6, 4.4, 2.0), ["a", "b"]), "synthetic")

_CONJUGATE = "NormalGamma(m0=35, n0=25, s2_0=156.25, v0=24)"
_COURSE = "mu ~ Normal(178, 20); sigma ~ Uniform(0, 50)"
_SCHOOLS_PRIOR = "mu ~ Normal(0, 5); tau ~ HalfCauchy(5)"
_RIDGE = "NormalInverseGamma(m0=0, n0=0.1, s2_0=1, v0=4)"

# fmt: off
_ENTRIES = (
    Entry("tapwater", "quick", _TAPWATER, _CONJUGATE, "The conjugate normal-gamma, with an exact Student t"),
    Entry("heights", "quick", _HEIGHTS, _COURSE, "A normal mean and a uniform sigma, with no closed form"),
    Entry("tapwater-reference", "quick", _TAPWATER, "Reference", "An improper prior, written as a potential"),
    Entry("tapwater-jzs", "quick", _TAPWATER, "JZS(m0=35, r=1)", "A Cauchy prior whose scale follows sigma"),
    Entry("nist-mcmc01", "quick", _NIST, "Reference", "Precision: a spread of 0.1 around 1e8"),
    Entry("heights-first-five", "quick", _FIVE_HEIGHTS, _COURSE, "A small sample: the prior and its Jacobian matter"),
    Entry("zinc-conjugate", "quick", _ZINC, "NormalGamma(m0=0, n0=4, s2_0=0.001, v0=3)",
          "A small sample that the prior pulls toward 0"),
    Entry("heights-tight-prior", "quick", _HEIGHTS, "mu ~ Normal(178, 0.1); sigma ~ Uniform(0, 50)",
          "A prior that contradicts the data, so sigma inflates"),
    Entry("binomial-no-successes", "quick", _synthetic(Binomial(0, 20)), "p ~ Beta(1, 1)",
          "A probability whose mode is at 0"),
    Entry("poisson-rate", "quick", _synthetic(Poisson(14, 3.5)), "rate ~ Gamma(2, 0.5)",
          "A skewed rate, whose prior takes a rate and no scale"),
    Entry("two-groups", "quick", _UNEQUAL, "Reference", "A difference in means under unequal variances"),
    Entry("regression", "quick", _regression(40, 2), _RIDGE, "Coefficients whose prior scales with sigma"),
    Entry("eight-schools", "quick", _SCHOOLS, _SCHOOLS_PRIOR, "A hierarchy, non-centred, with mass near tau = 0"),
    Entry("unknown-total", "quick", _synthetic(UnknownTotal(np.array(5))), None,
          "An integer parameter, with its mass against a bound that the data set", integers=True),
    Entry("shares", "quick", _synthetic(Shares(np.array([12, 5, 0, 3]))), None,
          "A simplex, one of whose categories is empty"),
    Entry("ordered-means", "quick", _synthetic(OrderedMeans(np.array([0.0, 1.5, 1.0]))), None,
          "An ordered vector, whose data are out of order"),
    Entry("zinc-jzs", "full", _ZINC, "JZS(m0=0, r=1)", "The Bayesian t test on ten rows"),
    Entry("tapwater-unit-information", "full", _TAPWATER, "UnitInformation(m0=35)",
          "A proper mean with an improper scale"),
    Entry("tapwater-cauchy-mean", "full", _TAPWATER, "mu ~ Cauchy(35, 2); phi ~ Gamma(2, 300)",
          "A heavy-tailed prior that gives way to the data"),
    Entry("tapwater-laplace", "full", _TAPWATER, "mu ~ Laplace(52, 2); sigma2 ~ InverseGamma(3, 1000)",
          "A kink in the bulk, and a prior on the variance"),
    Entry("tapwater-truncated", "full", _TAPWATER, "mu ~ TruncatedNormal(35, 20, upper=55); sigma ~ HalfNormal(30)",
          "A mean cut off at its mode"),
    Entry("tapwater-known-sigma", "full", _TAPWATER, "mu ~ Normal(35, 5); sigma = 20",
          "The normal-normal model: the simplest target"),
    Entry("heights-half-cauchy", "full", _HEIGHTS, "mu ~ Normal(178, 20); sigma ~ HalfCauchy(5)",
          "A heavy-tailed prior on the scale"),
    Entry("sigma-at-its-bound", "full", _synthetic(Summary(200, 169.91245, 56.65941349134685)), _COURSE,
          "Mass piled against the prior's upper bound"),
    Entry("billion-rows", "full", _synthetic(Summary(10**9, 170.0, 8.0)), _COURSE,
          "A posterior a million times narrower than its prior"),
    Entry("nanometres", "full", _synthetic(Summary(20, 3.2e-9, 1.1e-9)),
          "mu ~ StudentT(4, 3e-9, 1e-9); sigma ~ Exponential(1e9)", "Units: everything is near 1e-9"),
    Entry("binomial", "full", _synthetic(Binomial(6, 9)), "p ~ Beta(2, 2)", "A probability away from its bounds"),
    Entry("binomial-jeffreys", "full", _synthetic(Binomial(0, 20)), "p ~ Beta(0.5, 0.5)",
          "A density that is infinite at 0"),
    Entry("binomial-rare", "full", _synthetic(Binomial(3, 10**6)), "p ~ Beta(1, 1)",
          "A probability of a few millionths"),
    Entry("poisson-no-events", "full", _synthetic(Poisson(0, 3)), "rate ~ Gamma(0.8, 1)", "A gamma of shape under 1"),
    Entry("two-groups-small", "full", _FEW, "NormalGamma(m0=4, n0=1, s2_0=2, v0=4)",
          "A difference with heavy tails, from ten rows"),
    Entry("regression-reference", "full", _regression(25, 3), "Reference", "Least squares as a posterior"),
    Entry("regression-collinear", "full", _regression(60, 3, 1 - 1e-8), "Reference",
          "Predictors that agree to four digits"),
    Entry("regression-50", "full", _regression(300, 49), _RIDGE, "Fifty coefficients under one false-alarm rate"),
    Entry("eight-schools-half-normal", "full", _SCHOOLS, "mu ~ Normal(0, 10); tau ~ HalfNormal(5)",
          "The same hierarchy under a light-tailed prior"),
    Entry("meta-analysis", "full", _studies(15, 0.8), "mu ~ Flat; tau ~ Exponential(1)",
          "A hierarchy with strong data, where centring is right", form="centered"),
    Entry("bioassay", "full", _BIOASSAY, None, "A logistic dose response: skewed and correlated, under a flat prior"),
    Entry("student-t-mean", "full", DataSource(_outliers, _SEEDED), None,
          "A mean that a heavy-tailed likelihood shields from outliers"),
    Entry("regression-independent", "full", _regression(30, 2),
          "beta ~ Normal(0, 1); beta[intercept] ~ Normal(0, 10); sigma ~ Exponential(1)",
          "Coefficients whose priors ignore sigma, with no closed form"),
    Entry("change-point", "full", DataSource(_falling_counts, _SEEDED), None,
          "An integer parameter, which takes a compound step", integers=True),
    Entry("varying-intercepts", "full", DataSource(_grouped_rows, _SEEDED), None,
          "A multilevel regression with two unknown scales"),
    Entry("eight-schools-centered", "traps", _SCHOOLS, _SCHOOLS_PRIOR,
          "NUTS never enters the funnel's neck, at small tau", form="centered"),
    Entry("hidden-mode", "traps", _synthetic(Summary(10, 138.0004, 0.09912416456142266)),
          "mu ~ Normal(178, 4.2); sigma ~ Uniform(0, 50)", "NUTS stays in one of two far-apart modes"),
    Entry("heights-one-observation", "traps", _ONE_HEIGHT, _COURSE,
          "One row makes a funnel, whose smallest sigmas NUTS misses or sticks at",
          verdicts=("fail", "inconclusive")),
    Entry("regression-correlated", "traps", _regression(50, 2, 0.9), _RIDGE,
          "Mean-field ADVI is too narrow for correlated coefficients", form="plain", sampler="advi"),
    Entry("two-peaks", "traps", DataSource(_two_clusters, _SEEDED), None,
          "Two clusters give a Cauchy location two peaks, and NUTS stays in the one that it finds first"),
    _target("gaussian-100", targets.RotatedGaussian(100, 1e4), "Correlations that no diagonal mass matrix removes"),
    _target("gaussian-1000", targets.Gaussian(1000, 100), "Many independent coordinates, where a small bias adds up"),
    _target("funnel", targets.Funnel(10, 3), "A scale that changes by orders of magnitude"),
    _target("banana", targets.Banana(2, 0.03), "A curved ridge, whose ends are thin"),
    _target("rosenbrock", targets.Rosenbrock(36, 0.3), "Eighteen narrow, curved valleys"),
    _target("multivariate-t", targets.MultivariateT(10, 3), "Heavy tails, which all coordinates visit together"),
    _target("mixture", targets.UnequalMixture(2, 5, 0.25), "Two modes of unequal mass and width"),
    _target("dirichlet", targets.SymmetricDirichlet(10, 0.5), "A simplex with its mass against the faces"),
    _target("lkj", targets.Lkj(5, 1), "A correlation matrix, uniform over all that are valid"),
    Entry("two-modes", None, _synthetic(Summary(10, 0.0012, 0.3542876420838488)),
          "mu ~ Normal(7, 1); sigma ~ Uniform(0, 50)", "Two modes of like mass, which NUTS crosses only now and then"),
)
# fmt: on
ENTRIES = {entry.name: entry for entry in _ENTRIES}


def load_case(name: str, **arguments: Any) -> Case:
    """A built-in case. `truepost list` names them.

    Parameters
    ----------
    arguments
        For one of the suite "targets": its `dimension`, and what sets its difficulty.

    Examples
    --------
    >>> tp.load_case("binomial").data
    Binomial(successes=6, trials=9)
    >>> tp.load_case("funnel", dimension=3, sigma=1).name
    'funnel(dimension=3, sigma=1)'
    """
    if name not in ENTRIES:
        raise InputError(unknown("built-in case", name, ENTRIES))
    entry = ENTRIES[name]
    data, about = entry.source.make(), f"{entry.tests}." + f" Data: {entry.source.credit}." * bool(entry.source.credit)
    if arguments:
        if not isinstance(data, targets.TargetDensity):
            raise InputError(f"Only the cases of the suite 'targets' take arguments, and {name} is none of them.")
        for key in arguments.keys() - data.arguments.keys():
            raise InputError(unknown(f"argument of {name} called", key, data.arguments))
        data = replace(data, **arguments)
        name, about = f"{name}({', '.join(f'{key}={data.arguments[key]}' for key in sorted(arguments))})", ""
    return Case(data, entry.prior, name=name, about=about, form=entry.form)


def load_suite(name: str) -> list[Case]:
    """The cases of "quick", "full", "traps" or "targets".

    Examples
    --------
    >>> [case.name for case in tp.load_suite("quick")][:2]
    ['tapwater', 'heights']
    """
    if name not in SUITES:
        raise InputError(unknown("suite", name, SUITES))
    included = ("quick", "full") if name == "full" else (name,)
    return [load_case(entry.name) for entry in _ENTRIES if entry.suite in included]
