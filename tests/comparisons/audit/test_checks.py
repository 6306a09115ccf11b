"""The audit catches planted faults, passes what is right, and leaves nothing out in silence."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from pymc_faults import FAULTS, changed
from scipy import special

import truepost as tp
from truepost.analytic.twins.table import TWINS
from truepost.comparisons.audit import run
from truepost.comparisons.audit.findings import Findings
from truepost.comparisons.audit.subjects import subjects_of, uses_of
from truepost.comparisons.audit.values import check_method
from truepost.models.audited import targets


@pytest.fixture
def uncompiled():
    with pytensor.config.change_flags(mode="FAST_COMPILE"):
        yield


def findings_of(name, method):
    check_method(subjects_of(name)[0], method, found := Findings())
    return found


@pytest.mark.slow
@pytest.mark.parametrize(("key", "plant"), FAULTS.items(), ids=[key[0] for key in FAULTS])
def test_a_planted_fault_fails_its_check(key, plant, monkeypatch):
    _, name, check = key
    plant(monkeypatch)
    result = tp.audit(name, seed=1)[0]
    assert (result.verdict, result.checks[check].verdict) == ("fail", "fail"), result.reasons


@pytest.mark.slow
@pytest.mark.parametrize("name", sorted({name for _, name, _ in FAULTS}))
def test_the_same_check_passes_with_nothing_planted(name):
    checks = tp.audit(name, seed=1)[0].checks
    assert all(checks[check].verdict == "pass" for _, own, check in FAULTS if own == name), checks


def test_a_wrong_value_fails_and_lost_digits_are_a_remark(uncompiled, monkeypatch):
    right = findings_of("Gumbel", "logcdf")
    assert right.tested > 300
    assert not right.problems
    changed(monkeypatch, "logcdf", "Gumbel", lambda logcdf, x: logcdf - 1e-6)
    slight = findings_of("Gumbel", "logcdf")
    assert slight.remarks
    assert not slight.problems
    changed(monkeypatch, "logcdf", "Gumbel", lambda logcdf, x: logcdf - 1e-4)
    assert findings_of("Gumbel", "logcdf").summary("values").verdict == "fail"


def test_every_name_in_pymc_has_a_twin():
    others = {*targets.step_names(), *targets.transform_names(), "Truncated", "Censored"}
    assert set(run.every_name().values()) - others == set(TWINS)
    assert all(map(uses_of, targets.transform_names()))


def test_a_new_distribution_is_not_covered_and_does_not_pass(monkeypatch):
    monkeypatch.setattr(pm.distributions, "Novel", type("Novel", (pm.Continuous,), {}), raising=False)
    monkeypatch.setattr(pm.distributions, "__all__", [*pm.distributions.__all__, "Novel"])
    results = tp.audit("novel")
    assert (results.verdict, results[0].case) == ("inconclusive", "Novel")
    assert "Not covered" in repr(results)


@pytest.mark.parametrize("given", [["Wlad"], ["Wald", 1.0], [3], [[]], [lambda: 1.0]])
def test_bad_input_is_refused(given):
    with pytest.raises(tp.InputError):
        tp.audit(*given)


def rayleigh(sigma, density=1.0, cdf=1.0, draws=1.0):
    return pm.CustomDist.dist(
        sigma,
        logp=lambda x, s: pt.switch(x > 0, pt.log(density * x / s**2) - x**2 / (2 * s**2), -np.inf),
        logcdf=lambda x, s: pt.switch(x > 0, pt.log(-pt.expm1(-cdf * x**2 / (2 * s**2))), -np.inf),
        random=lambda s, rng, size: draws * rng.rayleigh(s, size),
        support_point=lambda rv, size, s: pt.ones_like(rv) * s,
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("slip", "check"), [("density", "density"), ("cdf", "logcdf"), ("draws", "draws"), (None, None)]
)
def test_a_user_s_own_distribution(slip, check):
    result = tp.audit(lambda sigma: rayleigh(sigma, **({slip: 1.1} if slip else {})), sigma=2.0, seed=1)[0]
    assert result.verdict == ("fail" if slip else "pass"), result.reasons
    assert not slip or result.checks[check].verdict == "fail"


@pytest.mark.slow
@pytest.mark.parametrize(
    "variable",
    [lambda: rayleigh(2.0), lambda: pm.Poisson.dist(3.5), lambda: pm.Dirichlet.dist([2.0, 3.0, 4.0])],
    ids=["custom", "integer", "simplex"],
)
def test_a_variable_is_audited_at_its_own_parameters(variable):
    result = tp.audit(variable(), seed=1)[0]
    assert result.verdict == "pass", result.reasons
    assert all(result.checks[own].verdict == "pass" for own in ("density", "gradient", "draws", "mcmc"))


@pytest.mark.slow
@pytest.mark.skipif(pm.__version__ != "6.5.1", reason="the faults are those of one release")
def test_real_faults_are_found_and_are_real():
    car, icar, ex_gaussian = tp.audit("CAR", "ICAR", "ExGaussian", seed=1)
    assert [name for name, own in car.checks.items() if own.verdict == "fail"] == ["draws"]
    assert icar.checks["density"].verdict == ex_gaussian.checks["density"].verdict == "fail"
    exact = special.log_ndtr(2 - 25) - 2 / 0.04 + 25**2 / 2 - np.log(0.04)
    assert abs(pm.logp(pm.ExGaussian.dist(0, 1, nu=0.04), 2.0).eval() - exact) > 0.05


@pytest.mark.slow
def test_a_log_density_that_sums_over_the_data_wrongly_fails():
    def normal(mu):
        def logp(x, mu):
            return -pt.sum((x - mu) ** 2) / 2 - np.log(2 * np.pi) / 2

        return pm.CustomDist.dist(mu, logp=logp, random=lambda mu, rng, size: rng.normal(mu, 1, size))

    assert "one at a time" in tp.audit(normal, mu=1.0, seed=1)[0].checks["density"].detail


@pytest.mark.slow
def test_a_whole_number_and_a_simplex_of_a_user_s_own():
    def binomial(n, p):
        def logp(x, n, p):
            return pm.logp(pm.Binomial.dist(n, p), x)

        return pm.CustomDist.dist(
            n, p, logp=logp, random=lambda n, p, rng, size: rng.binomial(n, p, size), dtype="int64"
        )

    def shares(a):
        return pm.CustomDist.dist(a, dist=lambda a, size: pm.Dirichlet.dist(a, size=size), signature="(n)->(n)")

    for result in tp.audit(binomial, n=10, p=0.3, seed=1), tp.audit(shares, a=np.array([2.0, 3, 4]), seed=1):
        assert result.verdict == "pass", result


@pytest.mark.slow
def test_the_transform_that_a_model_gives_a_variable_is_tried():
    with pm.Model():
        x = pm.Exponential("x", 0.5, default_transform=pm.distributions.transforms.logodds)
        assert tp.audit(x, seed=1)[0].checks["transform"].verdict == "fail"
    assert "was not tried" in tp.audit(x, seed=1)[0].notes[-1]
