import numpy as np
import pytest
import xarray as xr
from support import tapwater_draws

import truepost as tp
from truepost.comparisons.draws.matching import find_draws

REGRESSION = tp.exact("regression")
POINT = REGRESSION.sample((2, 50), seed=1)
BETA, SIGMA = POINT["beta"], {"sigma": POINT["sigma"]}


def entries(*names, order=(0, 1, 2)):
    return {name: BETA[..., at] for name, at in zip(names, order, strict=False)}


def labelled(labels, order=(0, 1, 2)):
    return {"beta": xr.DataArray(BETA[..., order], dims=("chain", "draw", "k"), coords={"k": labels})}


@pytest.mark.parametrize(
    ("draws", "names"),
    [
        (entries("beta.1", "beta.2", "beta.3"), {}),
        (entries("beta.3.", "beta.1.", "beta.2.", order=(2, 0, 1)), {}),
        (entries("beta[0]", "beta[1]", "beta[2]"), {}),
        (entries("Beta[X2]", "Beta[(Intercept)]", "Beta[x1]", order=(2, 0, 1)), {}),
        (entries("beta.intercept.", "beta.x1.", "beta.x2."), {}),
        (labelled(["X2", "Intercept", "X1"], (2, 0, 1)), {}),
        (labelled([3, 1, 2], (2, 0, 1)), {}),
        (entries("alpha", "beta.1", "beta.2"), {"beta[intercept]": "alpha"}),
        (entries("a", "b[1]", "b[2]"), {"beta[intercept]": "a", "beta": "b"}),
        ({"alpha": BETA[..., 0], "beta": BETA[..., 1:]}, {"beta[intercept]": "alpha"}),
        (entries("c", "u", "v"), {"beta[Intercept]": "c", "beta[x1]": "u", "beta[x2]": "v"}),
        ({"b": BETA[..., ::-1]}, {"beta[intercept]": "b[2]", "beta[x1]": "b[1]", "beta[x2]": "b[0]"}),
        (entries("beta.3", "beta.1", "beta.2"), {"beta[intercept]": "beta.3"}),
    ],
)
def test_entries_are_found_however_they_are_named(draws, names):
    columns = find_draws({**draws, **SIGMA}, REGRESSION, names).columns
    for at, label in enumerate(("intercept", "x1", "x2")):
        np.testing.assert_array_equal(columns[f"beta[{label}]"], BETA[..., at].ravel())


@pytest.mark.parametrize(
    ("draws", "words"),
    [
        (entries("alpha", "beta.1", "beta.2"), r"\(1, 2\) are not a whole set .*beta\[intercept\]=THEIRS"),
        (entries("beta[2]", "beta[3]"), "for the 3 in the case"),
        (entries("beta[0]", "beta[1]", "beta[3]"), "for the 3 in the case"),
        ({"beta": BETA[..., :2]}, "for the 3 in the case"),
        (labelled(["const", "age", "weight"]), "are not intercept, x1, x2"),
        (labelled(["x2", "x1", "const"]), "are not intercept, x1, x2"),
        (entries("Intercept", "beta[x1]", "beta[x2]"), r"no draws of beta\[intercept\]"),
        ({"b": BETA}, "--map beta=THEIRS.*--only"),
    ],
)
def test_what_would_need_a_guess_is_refused(draws, words):
    with pytest.raises(tp.DataError, match=words):
        find_draws({**draws, **SIGMA}, REGRESSION)


def test_labels_that_are_numbers_in_another_order():
    posterior = tp.exact(tp.Case(tp.Estimates([1, 5, 9], [1, 1, 1], [3, 1, 2]), "mu ~ Flat; tau ~ HalfNormal(5)"))

    def first_group(draws):
        return find_draws(draws, posterior).columns["theta[3]"]

    np.testing.assert_array_equal(first_group(entries("theta.1", "theta.2", "theta.3")), BETA[..., 0].ravel())
    np.testing.assert_array_equal(first_group({"theta": labelled([1, 2, 3])["beta"]}), BETA[..., 2].ravel())
    with pytest.raises(tp.DataError, match="labels or positions"):
        first_group(entries("theta[1]", "theta[2]", "theta[3]"))


def test_a_part_is_checked_only_when_nothing_else_could_be_the_rest(cli):
    draws = {"mu": tapwater_draws(1)["mu"], "scale": np.ones((4, 1000))}
    with pytest.raises(tp.DataError, match="no draws of sigma, only mu, scale"):
        tp.check(draws, "tapwater")
    for result in (
        tp.check(draws, "tapwater", only=["mu"]),
        tp.check({"mu": draws["mu"], "lp__": draws["scale"]}, "tapwater"),
    ):
        assert (result.verdict, list(result.parameters)) == ("pass", ["mu"])
        assert "in mu alone" in result.reasons[0]
    np.savetxt(
        "d.csv", np.column_stack([x.ravel() for x in draws.values()]), delimiter=",", header="mu,sigma", comments=""
    )
    assert [cli("check", "d.csv", "--case", "tapwater", *more).returncode for more in ([], ["--only", "mu"])] == [1, 0]


@pytest.mark.parametrize(("only", "words"), [(["sigma"], "no draws of sigma"), (["nu"], "'nu'"), ([], "no parameter")])
def test_only_must_name_what_is_there(only, words):
    with pytest.raises(tp.DataError, match=words):
        tp.check({"mu": tapwater_draws(1)["mu"]}, "tapwater", only=only)


def test_only_takes_entries():
    assert list(find_draws(POINT, REGRESSION, only=["beta[x2]", "sigma2"]).columns) == ["beta[x2]", "sigma"]


@pytest.mark.parametrize("rounded", [np.asarray, np.float32, lambda x: np.char.mod("%.4g", x).astype(float)])
def test_two_forms_of_the_scale_must_agree(rounded):
    draws = tapwater_draws(1)
    draws |= {"sigma2": draws["sigma"] ** 2, "phi": draws["sigma"] ** -2}
    assert tp.check({name: rounded(x) for name, x in draws.items()}, "tapwater").verdict == "pass"
    for name, wrong in (("phi", 1 / draws["sigma"]), ("sigma2", draws["sigma2"][::-1])):
        result = tp.check({key: rounded(x) for key, x in (draws | {name: wrong}).items()}, "tapwater")
        assert result.verdict == "fail"
        assert result.reasons[0].startswith(f"{name} and sigma disagree")
        assert tp.check(draws | {name: wrong}, "tapwater", only=["mu", "sigma"]).verdict == "pass"


def test_what_repeats_a_parameter_is_not_passed_over():
    draws = tapwater_draws(1)
    assert (
        tp.check(
            {"sigma": 9 * draws["sigma"], "sigma2": draws["sigma"] ** 2}, "tapwater", only=["sigma", "sigma2"]
        ).verdict
        == "fail"
    )
    groups = tp.exact("two-groups").sample((4, 1000), seed=1)
    difference = groups["mu"][..., 0] - groups["mu"][..., 1]
    assert tp.check(groups | {"difference": difference.round(3)}, "two-groups").verdict == "pass"
    assert "disagree" in tp.check(groups | {"difference": difference[::-1]}, "two-groups").reasons[0]
    with pytest.raises(tp.DataError, match=r"both beta and beta\[1\]"):
        find_draws(POINT | entries("beta[1]"), REGRESSION)


def test_doubtful_weights_are_refused_even_with_only():
    draws = tapwater_draws(1)
    dataset = xr.Dataset({name: (("chain", "draw"), x) for name, x in draws.items()}, attrs={"weights": draws["mu"]})
    for weighted in draws | {"tempered_weights": draws["mu"]}, dataset:
        with pytest.raises(tp.DataError, match="weights"):
            tp.check(weighted, "tapwater", only=["mu"])
