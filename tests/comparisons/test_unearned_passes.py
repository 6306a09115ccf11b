"""Faults in a part of the draws, or of the posterior, and right draws that resemble them."""

import re
from functools import cache

import numpy as np
import pandas as pd
import pytest
from support import autoregressive, check_draws, tapwater_draws

import truepost as tp

exact = cache(tp.exact)
HEAVY = tp.Case(tp.Summary(4, 2.0, 3.0), "Reference")


def checked(change, shape=(4, 1000), case="heights", correlation=0.3, seed=1):
    rng, posterior = np.random.default_rng(seed), exact(case)
    scores = autoregressive(rng, (*shape, len(posterior.labels)), correlation)
    change(scores)
    return check_draws(posterior.from_scores(scores), posterior).record


def moved(where, shift=0.0, stretch=1.0):
    return lambda z: np.copyto(z[where], stretch * z[where] + shift)


@pytest.mark.parametrize(
    ("change", "shape", "words"),
    [
        (moved(np.s_[11, :, 1], -0.6), (32, 1000), r"In chain 12, .* sigma is 0\.[567]\d* sd too low"),
        (moved(np.s_[:3, :, 0], 1), (12, 600), r"In chains 1, 2 and 3, .* mu is .* too high"),
        (moved(np.s_[1, :, 0], 1), (2, 1000), r"In chain 2, "),
        (moved(np.s_[5, :, 0], stretch=1.7), (16, 1000), r"In chain 6, .* mu is about [67]\d% too wide"),
        (moved(np.s_[:, -150:, 1], 0.8), (4, 1000), r"In the last 1[3-6]\d draws of each chain, .* sigma"),
        (moved(np.s_[:, -600:, 0], 1), (1, 6000), r"In the last [56]\d\d draws of the chain"),
        (moved(np.s_[:, 1000:1200, 0], -1), (4, 2000), r"In draws 1,001 to 1,200 of each chain, .* too low"),
        (moved(np.s_[1, 470:520, 0], 3), (4, 1000), r"In draws 4[5-9]\d to 5[0-3]\d of chain 2"),
        (moved(np.s_[:, 330:370, 1], 2), (4, 1000), r"In draws 3\d\d to 3\d\d of each chain"),
        (moved(np.s_[2, -300:], stretch=0.2), (8, 1000), r"draws of chain 3, .* too narrow"),
        (lambda z: np.copyto(z[1, 400:650], z[1, 399]), (4, 1000), "Chain 2 stalls .* 251 draws, from draw 400"),
        (lambda z: np.copyto(z[0, 5:], z[0, 5] + 1e-4 * z[0, 5:]), (200, 500), "Chain 1 stalls"),
    ],
)
def test_a_fault_in_part_of_the_draws_fails_and_is_placed(change, shape, words):
    record = checked(change, shape)
    assert record.verdict == "fail"
    assert re.search(words, record.reasons[0]), record.reasons


def test_chains_that_only_mix_at_different_speeds_do_not_fail():
    rng, posterior = np.random.default_rng(1), exact("tapwater")
    for _ in range(40):
        scores = np.concatenate([autoregressive(rng, (1, 2000, 2), rho) for rho in (0, 0, 0.5, 0.9, 0.96)])
        assert check_draws(posterior.from_scores(scores), posterior).record.verdict != "fail"


def test_a_chain_that_hardly_moves_earns_no_pass():
    for seed in range(5):
        walk = 0.01 * np.random.default_rng(seed).standard_normal((1000, 2)).cumsum(axis=0)
        assert checked(lambda z, walk=walk: np.copyto(z[7], walk), (64, 1000), seed=seed).verdict != "pass"


@pytest.mark.parametrize(("count", "distance"), [(1, 5000), (3, -400), (6, 100)])
def test_a_few_draws_far_out_in_a_heavy_tail_fail(count, distance):
    # A Student t on 3 degrees of freedom, centred on 2 with the scale 1.5 and the sd 1.5·√3.
    mu = 2 + 1.5 * np.random.default_rng(1).standard_t(3, (6, 700))
    assert tp.check({"mu": mu}, HEAVY).verdict == "pass"
    mu[:count, 300] = 2 + distance * 1.5 * np.sqrt(3)
    assert re.search(rf"mu reaches .*, {abs(distance):,} sd from", tp.check({"mu": mu}, HEAVY).reasons[0])


def test_one_long_visit_to_a_heavy_tail_is_inconclusive():
    mu = 2 + 1.5 * np.random.default_rng(1).standard_t(3, (4, 5000))
    mu[0, 300:308] = 300 + np.arange(8)
    assert tp.check({"mu": mu}, HEAVY).verdict == "inconclusive"


@pytest.mark.parametrize("share", [0.003, 0.05])
def test_a_point_mass_fails(share):
    draws = tapwater_draws(1, 4, 5000)
    fallen_back = np.random.default_rng(1).random((4, 5000)) < share
    result = tp.check({name: np.where(fallen_back, x[0, 0], x) for name, x in draws.items()}, "tapwater")
    assert re.match(r"[\d.]+% of the draws of mu are exactly", result.reasons[0])


def test_draws_off_a_narrow_ridge_fail_although_each_marginal_is_right():
    posterior = exact("regression-collinear")
    point = posterior.sample((4, 1000), seed=1)
    point["beta"][2, 500, 1] += 0.01 * posterior["beta[x1]"].std()
    assert "conditional sd from its centre" in check_draws(point, posterior).record.reasons[0]


def shell(z):
    z[..., 2:] *= np.sqrt(8 / (z[..., 2:] ** 2).sum(axis=-1, keepdims=True)) ** 0.5


def crossed(z):
    z[:, ::2, 7] = np.abs(z[:, ::2, 3]) * np.sign(z[:, ::2, 7])


@pytest.mark.parametrize(
    ("change", "case", "words"),
    [
        (moved(np.s_[:], stretch=1.015), "regression-50", r"Every spread is about 1\.[2-8]% too wide"),
        (lambda z: np.multiply(z[..., :-1], 1 - 0.015 * z[..., -1:], z[..., :-1]), "regression-50", "narrow where sig"),
        (shell, "eight-schools", "shell"),
        (crossed, "eight-schools", r"theta\[B\] and theta\[F\] are too often far out together"),
    ],
)
def test_faults_that_no_single_parameter_shows(change, case, words):
    record = checked(change, case=case, correlation=0)
    assert record.verdict == "fail"
    assert re.search(words, " ".join(record.reasons)), record.reasons


def test_chains_that_each_keep_to_their_own_shell_earn_no_pass():
    def turn(z):
        z *= np.linalg.norm(z[:, :1], axis=-1, keepdims=True) / np.linalg.norm(z, axis=-1, keepdims=True)

    assert checked(turn, (8, 100), "regression-50", 0).verdict != "pass"


def ragged(draws, lengths):
    parts = [{name: x[at, :length] for name, x in draws.items()} | {"chain": at} for at, length in enumerate(lengths)]
    return pd.concat(map(pd.DataFrame, parts))


def test_chains_of_unequal_length_are_judged_whole(tmp_path):
    draws, lengths = tapwater_draws(1, 4, 2000, 0.5), (2000, 30, 1999, 700)
    result = tp.check(table := ragged(draws, lengths), "tapwater")
    assert (result.verdict, result.total_draws) == ("pass", sum(lengths))
    assert result.parameters["mu"].estimates["mean"].sampled == pytest.approx(table.mu.mean())
    assert "could not draw" not in result.save(tmp_path).read_text(encoding="utf-8")
    assert tp.check(tp.load_run(tmp_path)[0].draws, "tapwater").p_value == result.p_value
    draws["mu"][0, 1999] = 1e4
    assert tp.check(ragged(draws, lengths), "tapwater").verdict == "fail"


def permuted(seed, shift=0.0):
    draws, order = tapwater_draws(seed, correlation=0.8), np.random.default_rng(seed).permutation(4000)
    return {"mu": draws["mu"].ravel()[order] + 3.004 * shift, "sigma": draws["sigma"].ravel()[order]}


def test_permuted_draws_fail_only_beyond_what_hidden_autocorrelation_explains():
    results = [tp.check(permuted(seed), "tapwater") for seed in range(30)]
    assert {str(result.verdict) for result in results} == {"pass", "inconclusive"}
    assert all("permuted = FALSE" in result.advice for result in results if not result)
    assert tp.check(permuted(1, 0.5), "tapwater").verdict == "fail"


def test_shuffled_rows_are_put_back_in_order_or_given_that_allowance():
    for seed in range(10):
        table = ragged(tapwater_draws(seed, correlation=0.8), [1000] * 4).reset_index(drop=True)
        shuffled = table.sample(frac=1, random_state=seed)
        assert tp.check(shuffled, "tapwater").p_value == tp.check(table, "tapwater").p_value
        assert tp.check(dict(shuffled.reset_index(drop=True)), "tapwater").verdict != "fail"


def test_one_sequence_whose_order_shows_gets_no_such_allowance():
    draws = {name: x[0] for name, x in tapwater_draws(1, 1, 8000, 0.3).items()}
    assert tp.check({**draws, "mu": draws["mu"] + 0.13 * 3.004}, "tapwater").verdict == "fail"


def test_findings_agree_with_the_table():
    """Whatever the fault, a direction and a size that a finding states are the table's."""
    rng, seen = np.random.default_rng(1), 0
    for _ in range(60):
        shift, stretch, power = rng.normal(0, 0.1), np.exp(rng.normal(0, 0.1)), np.exp(rng.normal(0, 0.2))
        scores = rng.standard_normal((4, 1000, 2))
        scores[..., 0] = shift + stretch * np.sign(scores[..., 0]) * np.abs(scores[..., 0]) ** power
        scores[..., 1] += rng.choice([0, 3]) * scores[..., 0]
        record = check_draws(exact("tapwater").from_scores(scores), exact("tapwater")).record
        for reason in record.reasons:
            if found := re.match(r"The spread of (\w+) is ([\d.,]+)% too (wide|narrow)", reason):
                sd, seen = record.parameters[found[1]].estimates["sd"], seen + 1
                error = (sd.sampled / sd.exact - 1) * (100 if found[3] == "wide" else -100)
                assert float(found[2].replace(",", "")) == pytest.approx(error, rel=0.06)
            if found := re.match(r"(\w+) is ([\d.]+) sd too (high|low)", reason):
                error = record.parameters[found[1]].estimates["mean"].error * (1 if found[3] == "high" else -1)
                assert float(found[2]) == pytest.approx(error, rel=0.06)
    assert seen > 20


def test_a_stated_correlation_is_the_scores_own():
    record = checked(lambda z: np.copyto(z[..., 5], 0.6 * z[..., 4] + 0.8 * z[..., 5]), case="eight-schools")
    assert re.search(r"theta\[C\] and theta\[D\] have a correlation of 0\.(5[6-9]|6[0-4]?),", " ".join(record.reasons))


@pytest.mark.slow
def test_false_alarms_have_not_grown_tenfold():
    """At the promised 0.1%, 1,500 samples give more than 6 once in 1,000. At 1% they do 99 times in 100."""
    rng, failed = np.random.default_rng(2027), 0
    plans = [("tapwater", (4, 300), 0.0), ("tapwater", (2, 1000), 0.7), ("poisson-rate", (8, 200), -0.4)]
    plans += [("heights-first-five", (1, 1000), 0.4), ("regression", (4, 200), 0.2)]
    for name, shape, correlation in 300 * plans:
        scores = autoregressive(rng, (*shape, len(exact(name).labels)), correlation)
        failed += check_draws(exact(name).from_scores(scores), exact(name)).record.verdict == "fail"
    assert failed <= 6
