from dataclasses import replace

import pytest
from support import tapwater_draws

import truepost as tp
from truepost.comparisons.diff import compare_runs, why_nothing_pairs


def record(seed, correlation=0.0, shift=0.0, case="tapwater"):
    draws = tapwater_draws(seed, 4, 4000, correlation)
    return tp.check({**draws, "mu": draws["mu"] + shift}, case).record


def kinds(old, new):
    return {(change.kind, change.regression) for change in compare_runs([old], [new], {}, {}).changes}


@pytest.mark.slow
def test_noise_is_no_change():
    assert sum(bool(kinds(record(seed), record(100 + seed))) for seed in range(30)) <= 1


def test_a_new_fault_is_a_regression_and_its_repair_is_not():
    assert kinds(record(1), record(2, shift=0.6)) == {("verdict", True), ("error", True)}
    assert kinds(record(2, shift=0.6), record(1)) == {("verdict", False), ("error", False)}


def test_a_fault_that_grows_is_a_regression():
    assert kinds(record(1, shift=0.5), record(2, shift=1.5)) == {("error", True)}


def test_lost_efficiency_is_a_regression():
    assert kinds(record(1), record(2, correlation=0.6)) == {("efficiency", True)}


def test_other_data_are_not_compared_and_versions_are_listed():
    other = tp.Case(tp.Summary(28, 55.5, 23.3), "Reference", name="tapwater")
    difference = compare_runs(
        [record(1)], [record(1, case=other)], {"pymc": "6.5", "numpy": "2"}, {"pymc": "7", "numpy": "2"}
    )
    assert (difference.compared, difference.changes[0].kind) == (0, "not compared")
    assert difference.versions == {"pymc": ("6.5", "7")}


def test_a_change_of_sampler_is_named():
    old = replace(record(1), sampler="nutpie")
    new = replace(old, sampler="pm.sample", sampler_picked="nutpie")
    assert "--sampler nutpie" in why_nothing_pairs([old], [new])
    assert kinds(new, replace(new, sampler_picked="pymc")) == {("sampler", False)}
