"""Published and independently computed figures."""

import json
from pathlib import Path

import numpy as np
import pytest

from truepost import exact
from truepost.analytic.grid_approximation import ClassroomGrid
from truepost.cases.case import Case
from truepost.cases.errors import InputError
from truepost.cases.families.hierarchical import Estimates
from truepost.cases.families.normal import Summary

REFERENCE = json.loads(Path(__file__).with_name("reference_values.json").read_text())


def solved(name):
    return exact(Case(Summary(**REFERENCE[name]["data"]), REFERENCE[name]["prior"]))


@pytest.mark.parametrize("name", REFERENCE)
def test_reference_values(name):
    posterior, expected = solved(name), REFERENCE[name]
    for label in ("mu", "sigma"):
        marginal, figures = posterior[label], expected[label]
        found = [marginal.mean(), marginal.std(), *marginal.ppf([float(p) for p in figures["quantiles"]])]
        wanted = [figures["mean"], figures["sd"], *figures["quantiles"].values()]
        assert found == pytest.approx(wanted, rel=0, abs=posterior.error_bound * figures["sd"])
    assert posterior.error_bound < 1e-8
    evidence = expected.get("log_evidence")
    assert posterior.log_evidence == (evidence and pytest.approx(evidence, rel=0, abs=1e-10))


@pytest.mark.parametrize("name", ["tapwater-jzs", "zinc-jzs"])
def test_jzs_bayes_factors(name):
    posterior = solved(name)
    wanted = REFERENCE[name]["log_bayes_factor_against_point_null"]
    assert posterior.log_bayes_factor(mu=posterior.mean_prior.origin) == pytest.approx(wanted, abs=1e-10)


def test_nist_mcmc01():
    posterior = exact(Case([100000000.2] + [100000000.1, 100000000.3] * 5, "Reference"))
    certified = {
        "mu": [100000000.2, 0.033709993123162, 1e8 + 0.132819085883166, 1e8 + 0.267180914116834],
        "sigma": [0.108372230793914, 0.027485625202104, 0.069871704416342, 0.175493354741336],
    }
    for label, wanted in certified.items():
        marginal = posterior[label]
        assert [marginal.mean(), marginal.std(), *marginal.interval(0.95)] == pytest.approx(wanted, rel=1e-7)
    assert posterior["mu"].interval(0.95) == pytest.approx(certified["mu"][2:], rel=0, abs=3e-8)


def test_eight_schools():
    data = Estimates([28, 8, -3, 7, -1, 1, 18, 12], [15, 10, 16, 11, 9, 11, 10, 18])
    posterior = exact(Case(data, "mu ~ Normal(0, 5); tau ~ HalfCauchy(5)"))
    found = posterior["tau"].mean(), posterior["mu"].mean(), posterior["tau"].cdf(0.5), posterior.log_evidence
    assert found == pytest.approx((3.5977055, 4.3968207, 0.1011540, -31.3113474), rel=0, abs=5e-8)


def test_classroom_grid_gives_the_course_figures():
    grid = ClassroomGrid(solved("heights"), 1000, mu=(118, 238), sigma=(0, 50))
    assert grid["mu"].ppf([0.05, 0.95]) == pytest.approx([153.91592, 155.23724], abs=5e-6)
    assert grid.error == pytest.approx(0.12, abs=0.005)
    assert grid.weights[:, 0].max() == 0
    assert grid.marginal("mu").to_numpy() == pytest.approx(grid["mu"].mass)
    assert grid.sample(10_000, seed=0)["mu"].mean() == pytest.approx(grid["mu"].mean(), abs=5 * 0.42 / 100)


def test_classroom_grid_improves_with_size():
    errors = [ClassroomGrid(solved("heights"), size).error for size in (20, 200, 1000)]
    assert errors[0] > errors[1] > errors[2]
    assert errors[2] < 0.005


def test_classroom_grid_refuses_bounds_that_cut_mass():
    ClassroomGrid(solved("heights"), 50, mu=(140, 160), sigma=(4, 9))
    with pytest.raises(InputError, match=r"bounds for sigma, 4 to 8, cut off 21\.\d%"):
        ClassroomGrid(solved("heights"), 50, mu=(140, 160), sigma=(4, 8))
    with pytest.raises(InputError, match="no parameter 'sd'"):
        ClassroomGrid(solved("heights"), 50, sd=(4, 8))


def test_the_normal_shortcut_has_the_textbook_s_centre_and_scale():
    (shortcut,) = solved("tapwater").shortcuts().values()
    # Clyde and others give m = 45.8, s² = 459.9 and n = 53.
    wanted = 45.8428 + 1.644854 * np.sqrt(459.877 / 53) * np.array([-1, 1])
    assert shortcut["mu"].ppf([0.05, 0.95]) == pytest.approx(wanted, abs=1e-4)


@pytest.mark.parametrize("name", ["heights", "heights-tight-prior", "sigma-at-its-bound"])
def test_the_finest_classroom_grid_is_within_a_step_of_the_reference(name):
    *_, finest = solved(name).shortcuts().values()
    for label in ("mu", "sigma"):
        quantiles = REFERENCE[name][label]["quantiles"]
        found = finest[label].ppf([float(p) for p in quantiles])
        assert found == pytest.approx(list(quantiles.values()), abs=0.015 * REFERENCE[name][label]["sd"])
