import numpy as np
import pytest

import truepost as tp
from truepost.comparisons.draws.rounding import spacing_of

ROUNDINGS = {
    "6 digits": lambda x: np.char.mod("%.6g", x).astype(float),
    "4 digits": lambda x: np.char.mod("%.4g", x).astype(float),
    "1 decimal": lambda x: x.round(1),
    "quarters": lambda x: np.round(4 * x) / 4,
    "rescaled": lambda x: 2.54 * (x / 2.54).round(1),
    "float32": np.float32,
    "float32, printed": lambda x: np.float32(x).astype(str).astype(float),
    "float16": np.float16,
    "6 digits, then float32": lambda x: np.char.mod("%.6g", x).astype(np.float32),
    "one chain finer": lambda x: np.concatenate([np.char.mod("%.9g", x[:1]), np.char.mod("%.6g", x[1:])]).astype(float),
    "whole numbers": np.round,
}


def schools(centre):
    data = tp.Estimates(np.array([28, 8, -3, 7, -1]) + centre, [15, 10, 16, 11, 9])
    return tp.Case(data, f"mu ~ Normal({centre}, 5); tau ~ HalfCauchy(5)")


CASES = {
    "hierarchy": schools(100),
    "far hierarchy": schools(30_000),
    "two groups": tp.load_case("two-groups"),
    "collinear": tp.load_case("regression-collinear"),
    "rare": tp.load_case("binomial-rare"),
    "underflow": tp.Case(tp.Poisson(0, 3), "rate ~ Gamma(0.05, 0.05)"),
    "far mean": tp.Case(tp.Summary(30, 50_000.0, 0.1), "Reference"),
}


@pytest.mark.parametrize("rounding", ROUNDINGS)
@pytest.mark.parametrize("name", CASES)
def test_rounded_right_draws_never_fail(name, rounding):
    draws = tp.exact(CASES[name]).sample((4, 8000 if name == "two groups" else 1500), seed=1)
    result = tp.check({key: ROUNDINGS[rounding](x) for key, x in draws.items()}, CASES[name])
    assert result.verdict != "fail", result
    if rounding in ("6 digits", "float32") and name in ("hierarchy", "two groups"):
        assert result.verdict == "pass"


def test_rounding_in_a_funnel_s_neck_hides_no_fault_elsewhere():
    posterior = tp.exact(CASES["hierarchy"])
    scores = np.random.default_rng(1).standard_normal((4, 1500, 7))
    scores[..., 3] = 0.8 * scores[..., 3] + 0.6 * scores[..., 4]
    draws = {key: ROUNDINGS["6 digits"](x) for key, x in posterior.from_scores(scores).items()}
    assert tp.check(draws, CASES["hierarchy"]).verdict == "fail"


def test_a_difference_of_rounded_means_and_a_rounded_variance_are_allowed_for():
    draws = tp.exact("two-groups").sample((4, 10_000), seed=1)
    mu = draws["mu"].round(1)
    given = {"mu": mu, "difference": mu[..., 0] - mu[..., 1], "sigma2": (draws["sigma"] ** 2).round(1)}
    assert tp.check(given, "two-groups").verdict != "fail"


@pytest.mark.parametrize(
    ("rounding", "gap"),
    [
        ("6 digits", 1e-3),
        ("1 decimal", 0.1),
        ("quarters", 0.25),
        ("rescaled", 0.254),
        ("float32", 2.0**-15),
        ("float32, printed", 2.0**-15),
        ("float16", 0.25),
    ],
)
def test_the_spacing_is_recovered(rounding, gap):
    values = np.random.default_rng(1).normal(300, 3, 5000)
    assert spacing_of(values)(np.array([300.0])) == np.spacing(300.0)
    assert spacing_of(ROUNDINGS[rounding](values).astype(float))(np.array([300.0])) == pytest.approx(gap)
