import contextlib
import datetime
import random
import statistics
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats

from truepost.cases.case import Case
from truepost.cases.errors import DataError, InputError, PriorError
from truepost.cases.families.counts import Binomial, Poisson
from truepost.cases.families.hierarchical import Estimates
from truepost.cases.families.normal import Rows, Summary
from truepost.cases.families.regression import Regression
from truepost.cases.families.two_groups import TwoGroups
from truepost.cases.family import families_with_data
from truepost.cases.loading import data_from_file, data_from_summary
from truepost.cases.priors import distributions
from truepost.cases.priors.prior import Prior


@pytest.mark.parametrize(
    "given",
    [
        [1, None, 2, 6],
        (1, float("nan"), 2, 6),
        [1, pd.NA, 2, 6],
        np.ma.array([1, 99, 2, 6], mask=[0, 1, 0, 0]),
        pd.Series([1, None, 2, 6], dtype="Int64", index=[9, 8, 7, 6]),
        pd.Series([1, pd.NA, 2, 6], dtype=object),
        pd.DataFrame({"y": [1, None, 2, 6]}),
        pl.Series([1, None, 2, 6]),
        pl.DataFrame({"y": [1, None, 2, 6]}),
    ],
)
def test_missing_values_are_left_out_and_counted(given):
    case = Case(given, "Reference")
    assert (case.data.values.tolist(), case.left_out) == ([1, 2, 6], 1)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ([], "no rows"),
        ([None], "no rows"),
        ([1, np.inf], "position 2"),
        ([1, "<0.5"], "'<0.5' at position 2"),
        (["1.5", "1_000"], "'1.5' at position 1"),
        (pl.Series(["a"]), "position 1"),
        ([1, 10**400], "numbers"),
        ([[1, 2], [3, 4]], "shape"),
        ([[1, 2], [3]], "numbers"),
        ([1j], "numbers"),
        ("data.csv", "list or an array"),
        ({"n": 3}, "list or an array"),
        (5, "list or an array"),
        (None, "list or an array"),
        (pl.Series([datetime.date(2024, 1, 1)]), "numbers"),
        (pd.Series(pd.to_datetime(["2024-01-01"], utc=True)), "position 1"),
        ([np.datetime64("2024-01-01")], "numbers"),
    ],
)
def test_bad_rows(given, message):
    with pytest.raises(DataError, match=message):
        Rows(given)


@pytest.mark.parametrize(("centre", "spread"), [(0, 1), (1e9, 1), (1e-9, 1e-9), (0.1, 0)])
def test_rows_lose_no_digits(centre, spread):
    values = np.random.default_rng(1).normal(centre, spread, 50).tolist()
    rows = Rows(values)
    assert (rows.mean, rows.sd) == pytest.approx((statistics.mean(values), statistics.stdev(values)), 1e-13, 0)


def test_rows_are_a_copy():
    rows = Rows(values := np.array([1.0, 2.0]))
    values[0] = 9
    assert rows.values.tolist() == [1, 2]


@pytest.mark.parametrize("container", [dict, pd.DataFrame, pl.DataFrame])
def test_predictors_keep_their_names(container):
    data = Regression(container({"a": [1, 2, 3], "b": [0.5, 0.0, 1.0]}), [1, 2, 4])
    assert data.coefficients == ("intercept", "a", "b")
    assert data.design.tolist() == [[1, 1, 0.5], [1, 2, 0], [1, 3, 1]]


@pytest.mark.parametrize(
    "build",
    [
        lambda: Binomial(3, 2),
        lambda: Binomial([1, 0.5]),
        lambda: Binomial([1, 2], [3, 4, 5]),
        lambda: Binomial([[1], [1, 2]]),
        lambda: Poisson(-1),
        lambda: Poisson(1, 0),
        lambda: Poisson("3"),
        lambda: Estimates([1, 2], [1]),
        lambda: Estimates([1, 2], [1, 0]),
        lambda: Estimates([1, 2], [1, 1], 5),
        lambda: Regression([1, None], [1, 2]),
        lambda: Regression({"a": [1, 2], "b": [1]}, [1, 2]),
        lambda: Regression([1, 2], [1, 2], intercept="no"),
        lambda: TwoGroups([1], []),
    ],
)
def test_bad_data_of_other_families(build):
    with pytest.raises(DataError):
        build()


def test_other_families_from_a_file(saved):
    path = saved("k,n,group,ok\n1,10,b,TRUE\n2,20,a,FALSE\n3,,a,TRUE\n4,40,b,TRUE\n")
    assert data_from_file(path, ["k", "n"], family="binomial") == (Binomial(7, 70), 1)
    assert data_from_file(path, ["ok"], family="binomial") == (Binomial(3, 4), 0)
    assert data_from_file(path, ["k"], family="poisson") == (Poisson(10, 4), 0)
    groups, _ = data_from_file(path, ["n", "group"], family="two-groups")
    assert (groups.names, groups.first.mean, groups.second.mean) == (("a", "b"), 20, 25)
    assert data_from_file(path, ["k", "n"], family="regression")[0].x.tolist() == [[10], [20], [40]]
    assert data_from_file(path, ["k", "n"], family="hierarchical")[0].se.tolist() == [10, 20, 40]


@pytest.mark.parametrize(
    "text", ["n=28,mean=-5.5,sd=2e1", " sd = 20, n = 28.0, mean = −5.5,", "N=28; Mean=-5.5; SD=20"]
)
def test_summaries(text):
    assert data_from_summary(text) == Summary(28, -5.5, 20)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("n=28,mean=5", "lacks sd"),
        ("n=28,mean=5,sd=-1", "negative"),
        ("n=2.5,mean=5,sd=1", "whole number"),
        ("n=28,maen=5,sd=1", "Did you mean 'mean'"),
        ("n=28,mean=5,5,sd=1", "Can't read"),
        ("n=28,mean=print(1),sd=1", "Can't read"),
        ("n=1)(n=28,mean=5,sd=1", "Can't read"),
        ("n=28,N=29,mean=5,sd=1", "twice"),
    ],
)
def test_bad_summaries(text, message):
    with pytest.raises(DataError, match=message):
        data_from_summary(text)


def test_random_summaries_never_crash():
    rng = random.Random(1)
    values = [
        "1",
        "2",
        "0",
        "[1,2]",
        "[3,4]",
        "[[1],[1,2]]",
        "'a'",
        "None",
        "{}",
        "[]",
        "1j",
        "True",
        "9" * 400,
    ]
    for family, declared in families_with_data().items():
        names = ["n", "mean", "sd", "names"] if family == "two-groups" else list(declared.data.__dataclass_fields__)
        for _ in range(300):
            text = ",".join(f"{name}={rng.choice(values)}" for name in names if rng.random() < 0.9)
            with contextlib.suppress(DataError):
                data_from_summary(text, family).describe()


@pytest.mark.parametrize(
    "given",
    [
        "mu ~ Normal(178, 20); sigma ~ Uniform(0, 50)",
        ["μ ~ normal(sigma=sqrt(400), mu=178)", "σ~Uniform(upper=100/2)"],
        "mu ~ Normal(178, 2^2 * 5)\nsigma ~ Uniform(0, 50)",
        {"mu": distributions.Normal(178, Fraction(20)), "sigma": "Uniform(0, 50)"},
    ],
)
def test_ways_to_write_a_prior(given):
    assert Prior.read(given).lines() == ["mu ~ Normal(178, 20)", "sigma ~ Uniform(0, 50)"]


@pytest.mark.parametrize(
    "text",
    [
        "mu ~ Cauchy(35, 0.1 * sigma); sigma = 7",
        "mu ~ Flat; phi ~ TruncatedNormal(1, 2, lower=0)",
        "JZS(m0=35)",
    ],
)
def test_a_prior_reads_back_from_its_lines(text):
    prior = Case([1, 2], text).prior
    assert Prior.read(prior.lines()) == prior


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("mu ~ Normall(0, 1)", "Did you mean 'Normal'"),
        ("mu ~ Normal(0, -1)", "positive"),
        ("mu ~ Normal(0, 1)", "sigma has no prior"),
        ("mu ~ Normal(0, 1,5)", "Too many"),
        ("mu ~ Normal(0, 9**9**9)", "neither a number"),
        ("mu ~ Normal(0, __import__('os').getpid())", "neither a number"),
        ("mu ~ Normal(0, 1", "Can't read"),
        ("mu ~ Flat; sigma ~ Uniform(-1, 1)", "negative"),
        ("mu ~ Flat; sigma ~ Jeffreys; phi ~ Jeffreys", "same scale"),
        ("NormalGamma(35, 25, 156, 24)", "name them"),
        ("mu ~ Normal(0, " + "1+" * 9000 + "1)", "limit"),
        ({1: "Flat"}, "parameter"),
        (None, "A prior is"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_bad_priors(given, message):
    with pytest.raises(PriorError, match=message):
        Case([1, 2], given)


def test_random_priors_never_crash():
    rng = random.Random(1)
    values = [
        "1",
        "0",
        "-1",
        "inf",
        "sigma",
        "2*sigma",
        "sigma/0",
        "[1]",
        "[[1],2]",
        "[1]*2",
        "'a'",
        "1e400",
        "nan",
    ]
    for _ in range(2000):
        kind = rng.choice(list(distributions.KINDS.values()))
        arguments = ", ".join(f"{name}={rng.choice(values)}" for name in kind.parameters)
        start = rng.choice(["", "sigma = 1; mu ~ ", "mu ~ Flat; sigma ~ ", "mu ~ Flat; sigma = "])
        with contextlib.suppress(InputError):
            repr(Case([1, 2], f"{start}{kind.name}({arguments})").prior)


def test_a_plain_statement_gives_its_prior_predictive():
    prior = Prior.read("95% of values lie between 10 and 60, worth 25 observations").joint
    predictive = stats.t(prior.v0, prior.m0, (prior.s2_0 * (1 + 1 / prior.n0)) ** 0.5)
    assert predictive.interval(0.95) == pytest.approx((10, 60))


def test_two_groups_count_their_missing_values_once():
    case = Case(TwoGroups([1, np.nan, 2, 4], [None, 3, 5, np.nan]), "Reference")
    assert case.left_out == 3
    assert Case(case.data, case.prior, left_out=case.left_out).left_out == 3
    assert case.with_data(TwoGroups(Summary(3, 1, 1), [1, 2, None])).left_out == 1


def test_a_hierarchy_takes_one_prior_for_its_scale():
    data = Estimates([1, 2], [1, 1])
    assert list(Case(data, "μ ~ Flat; τ² ~ InverseGamma(1, 1)").prior.terms) == ["mu", "tau2"]
    with pytest.raises(PriorError, match="tau and phi are the same scale"):
        Case(data, "mu ~ Flat; tau ~ HalfNormal(1); phi ~ Gamma(1, 1)")
    with pytest.raises(PriorError, match="mu, tau, tau2, phi"):
        Case(data, "mu ~ Flat; precision ~ Gamma(1, 1)")
