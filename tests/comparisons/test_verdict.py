import re

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats
from support import tapwater_draws

import truepost as tp

MU, SIGMA = (45.842830188679244, 3.003999175656979), (21.760377048547667, 2.181416103010597)


def check(draws, case="tapwater", **options):
    return tp.check(draws, case, **options)


def changed(name, change, seed=1, **shape):
    draws = tapwater_draws(seed, **shape)
    return {**draws, name: change(draws[name])}


@pytest.mark.parametrize(
    ("correlation", "chains", "draws"), [(-0.5, 1, 2000), (0, 8, 500), (0.5, 4, 1000), (0.9, 4, 8000)]
)
def test_correct_chains_pass(correlation, chains, draws):
    verdicts = [check(tapwater_draws(seed, chains, draws, correlation)).verdict for seed in range(25)]
    assert verdicts.count("pass") >= 24


def test_a_pass_states_a_resolution_that_is_true():
    stated = check(tapwater_draws(0)).resolution
    assert 0.05 < stated.shift < 0.11
    for fault in (lambda x: x + stated.shift * MU[1], lambda x: MU[0] + (1 + stated.spread) * (x - MU[0])):
        assert sum(check(changed("mu", fault, seed)).verdict == "fail" for seed in range(1, 41)) >= 34


def test_table_matches_numpy_and_its_errors_match_theory():
    draws = tapwater_draws(3, 4, 5000, 0.5)
    estimates = check(draws).parameters["mu"].estimates
    assert estimates["mean"].sampled == pytest.approx(draws["mu"].mean())
    assert estimates["sd"].sampled == pytest.approx(draws["mu"].std())
    assert estimates["95%"].sampled == pytest.approx(np.quantile(draws["mu"], 0.95))
    assert estimates["95%"].exact == pytest.approx(50.77590097205616)
    assert estimates["mean"].mcse == pytest.approx(MU[1] * np.sqrt(3 / 20_000), rel=0.15)


@pytest.mark.parametrize(
    ("name", "change", "words"),
    [
        ("sigma", lambda x: x + 0.3 * SIGMA[1], r"sigma is 0\.[23]\d* sd too high"),
        ("mu", lambda x: x - 0.2 * MU[1], r"mu is 0\.[12]\d* sd too low"),
        ("mu", lambda x: MU[0] + 0.8 * (x - MU[0]), r"spread of mu is (1[7-9]|2[0-3])% too narrow"),
        ("sigma", lambda x: x[::-1, ::-1], "dependence is wrong"),
        ("sigma", lambda x: np.full_like(x, 20.0), "sigma never moves"),
        ("mu", lambda x: np.where(np.arange(1000) == 5, np.nan, x), "4 of the 4,000 draws of mu are NaN"),
        ("sigma", lambda x: np.where(np.arange(1000) == 5, -1, x), "outside its support"),
        ("mu", lambda x: np.where(np.arange(1000) == 700, 1e200, x), r"mu reaches 1e\+200"),
        ("mu", lambda x: x + 10 * (np.arange(1000) < 300), r"first (29\d|30\d) draws .* warm-up"),
        ("mu", lambda x: x + 100 * np.exp(-np.arange(1000) / 3), "warm-up"),
    ],
)
def test_faults_fail_with_the_right_explanation(name, change, words, tmp_path):
    result = check(changed(name, change))
    assert result.verdict == "fail"
    assert re.search(words, result.reasons[0]), result
    assert result.advice
    assert "could not draw" not in result.save(tmp_path).read_text(encoding="utf-8")


def test_copied_chains_are_named():
    draws = {name: x[[0, 1, 0, 3]] for name, x in tapwater_draws(1).items()}
    assert check(draws).reasons[0] == "Chains 1 and 3 are identical."


@pytest.mark.parametrize("rounded", [np.asarray, np.float32, lambda x: np.round(x, 1)])
@pytest.mark.parametrize(
    "copy", [lambda x: np.stack([np.roll(x[0], 250 * at) for at in range(4)]), lambda x: x[[0] * 4]]
)
def test_a_copy_of_one_parameter_at_any_lag_fails(copy, rounded):
    result = check(changed("sigma", lambda x: rounded(copy(x))))
    assert result.reasons[0].startswith("Chains 1 and 2 hold the same run of values of sigma")


def test_resampled_draws_earn_no_resolution():
    few = tapwater_draws(1, 1, 1000)
    chosen = np.random.default_rng(1).integers(1000, size=(4, 2000))
    resampled = check({name: x[0][chosen] for name, x in few.items()})
    assert resampled.resolution.shift == pytest.approx(check(few).resolution.shift, rel=0.25)


@pytest.mark.parametrize("seed", range(5))
def test_slow_rounded_chains_are_neither_frozen_nor_copies(seed):
    draws = tapwater_draws(seed, 200, 200)
    held = np.maximum.accumulate(np.arange(200) * (np.random.default_rng(seed).random((200, 200)) < 0.02), axis=1)
    assert check({name: np.take_along_axis(x, held, 1) for name, x in draws.items()}).verdict != "fail"
    assert check({name: np.round(x) for name, x in tapwater_draws(seed, 8, 3000, 0.98).items()}).verdict != "fail"


@pytest.mark.parametrize(
    ("mu", "sigma", "words"),
    [
        (lambda x: x + 1, np.round, "mu is 0.3"),
        (lambda x: np.round(x + 6), np.round, "mu is 2"),
        (np.asarray, lambda x: 0 * x + [[20], [21], [22], [23]], "sigma never moves"),
    ],
)
def test_coarse_rounding_does_not_hide_what_it_can_t_explain(mu, sigma, words):
    draws = tapwater_draws(1)
    result = check({"mu": mu(draws["mu"]), "sigma": sigma(draws["sigma"])})
    assert result.verdict == "fail"
    assert words in result.reasons[0]


def test_a_large_shift_is_not_taken_for_a_narrow_spread():
    for name, change in (("sigma", lambda x: 2 * x), ("mu", lambda x: x + 15), ("sigma", np.square)):
        reasons = " ".join(check(changed(name, change)).reasons)
        assert re.search(f"{name} .*too high", reasons)
        assert "narrow" not in reasons


def test_wrong_shape_with_right_moments_fails():
    flat = np.random.default_rng(1).uniform(-1, 1, (4, 1000)) * np.sqrt(3)
    assert check({"mu": MU[0] + MU[1] * flat}).verdict == "fail"


@pytest.mark.parametrize(
    ("draws", "words"),
    [
        (tapwater_draws(1, 1, 10), "too short"),
        (tapwater_draws(1, 1, 100), "Too few effective draws"),
        (tapwater_draws(1, 4, 500, 0.99), "not mixed"),
        (tapwater_draws(1, 4, 1000, -0.97), "could be missed"),
        ({name: np.round(x, -1) for name, x in tapwater_draws(1).items()}, "rounded too coarsely"),
    ],
)
def test_inconclusive(draws, words):
    result = check(draws)
    assert (result.verdict, result.resolution, bool(result)) == ("inconclusive", None, False)
    assert words in result.reasons[0]


@pytest.mark.parametrize(
    "rounded", [np.float32, lambda x: np.round(x, 1), lambda x: np.char.mod("%.4g", x).astype(float)]
)
def test_ordinary_rounding_is_harmless(rounded):
    assert check({name: rounded(x) for name, x in tapwater_draws(2, 4, 5000).items()}).verdict == "pass"


@pytest.mark.parametrize("sd", [1e-9, 1e-6])
def test_a_posterior_narrower_than_a_double_is_inconclusive_unless_plainly_missed(sd, tmp_path):
    case = tp.Case(tp.Summary(100, 1e9, sd), "Reference")
    rng = np.random.default_rng(1)
    sigma = sd * np.sqrt(99 / rng.chisquare(99, (4, 1000)))
    draws = {"mu": rng.normal(1e9, sigma / 10), "sigma": sigma}
    result = check(draws, case)
    assert result.verdict == "inconclusive"
    assert result.save(tmp_path).is_file()
    assert check({**draws, "mu": draws["mu"] + 1}, case).verdict == "fail"


def test_draws_printed_at_a_bound_are_inside_it():
    draws = tp.exact("sigma-at-its-bound").sample((4, 5000), seed=1)
    printed = {name: np.round(x, 3) for name, x in draws.items()}
    assert (printed["sigma"] == 50).any()
    result = check(printed, "sigma-at-its-bound")
    assert result.verdict == "pass"
    assert any("pressed against its bound at 50" in note for note in result.notes)


def test_the_verdict_does_not_depend_on_units():
    tiny = tp.Case(
        tp.Summary(28, 55.52392857142857e-9, 23.253986092278765e-9),
        "NormalGamma(m0=35e-9, n0=25, s2_0=156.25e-18, v0=24)",
    )
    draws = tapwater_draws(4, correlation=0.7)
    usual, scaled = check(draws), check({name: 1e-9 * x for name, x in draws.items()}, tiny)
    assert scaled.p_value == pytest.approx(usual.p_value)
    assert scaled.parameters["mu"].ess_bulk == pytest.approx(usual.parameters["mu"].ess_bulk)


def test_every_form_of_draws_gives_the_same_result():
    draws = tapwater_draws(5)
    dataset = xr.Dataset({name: (("chain", "draw"), x) for name, x in draws.items()})
    forms = [
        (dataset.transpose("draw", "chain"), {}),
        (xr.DataTree.from_dict({"posterior": dataset}), {}),
        (dataset.to_dataframe(), {}),
        ({"MU": draws["mu"].tolist(), "sigma2": draws["sigma"] ** 2}, {}),
        ({"m": draws["mu"], "sigma": draws["sigma"] ** -2}, {"mu": "m", "phi": "sigma"}),
    ]
    expected = check(draws).to_pandas()
    for form, names in forms:
        pd.testing.assert_frame_equal(check(form, names=names).to_pandas(), expected)


@pytest.mark.parametrize(
    ("draws", "words"),
    [
        ({"a": [1.0], "b": [2.0]}, "They hold: a, b"),
        ({"mu": np.ones((4, 100)), "sigma": np.ones((4, 99))}, r"\(4, 99\).*\(4, 100\)"),
        ({"mu": tapwater_draws(1, 4, 1000, 0.3)["mu"].T}, "transposed"),
        ({"mu": tapwater_draws(1, 64, 1000, 0.9)["mu"].T}, "transposed"),
        ({"mu": np.ones((4, 0))}, "no draws"),
        ({"mu": np.ones((4, 10, 3))}, "shape"),
        (np.ones((4, 100)), "mapping"),
    ],
)
def test_unusable_draws_are_refused(draws, words):
    with pytest.raises(tp.DataError, match=words):
        check(draws)


def test_one_wrong_coefficient_among_fifty_is_found():
    posterior = tp.exact("regression-50")
    point = posterior.sample((4, 500), seed=1)
    assert check(point, "regression-50").verdict == "pass"
    point["beta"][..., 17] += 0.25 * posterior["beta[x17]"].std()
    assert check(point, "regression-50").reasons[0].startswith("beta[x17] is 0.")


def test_independent_runs_take_their_error_from_the_spread_between_runs():
    rng = np.random.default_rng(1)
    # Each run is off by its own error, which its particles' order does not show.
    scores = np.sqrt(0.004) * rng.standard_normal((24, 1)) + np.sqrt(0.996) * rng.standard_normal((24, 1000))
    draws = {"mu": stats.t(52, MU[0], np.sqrt(459.8774860667634 / 53)).ppf(stats.norm.cdf(scores))}
    mcse = check(draws, independent_runs=True).parameters["mu"].estimates["mean"].mcse
    assert mcse == pytest.approx(draws["mu"].mean(axis=1).std(ddof=1) / np.sqrt(24))


@pytest.mark.parametrize("seed", range(12))
def test_the_ecdf_figure_never_contradicts_the_verdict(seed):
    result = check(changed("mu", lambda x: x + 0.015 * seed * MU[1], seed))
    ecdf = next(panel.ecdf for panel in result.plot_data.panels if panel.label == "mu")
    outside = np.any((np.array(ecdf.difference) < ecdf.lower) | (np.array(ecdf.difference) > ecdf.upper))
    assert result.verdict == "fail" or not outside
    assert outside or seed < 11
