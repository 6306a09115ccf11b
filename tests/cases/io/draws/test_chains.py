import subprocess
import sys

import arviz_base as az
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr

from truepost.cases.errors import DataError
from truepost.cases.io.draws.chains import as_chains
from truepost.cases.io.draws.files import read_draws
from truepost.cases.io.draws.weights import log_weights_in

RNG = np.random.default_rng(0)
MU, THETA = RNG.normal(size=(3, 20)).round(6), RNG.normal(size=(3, 20, 2)).round(6)
CHAIN, DRAW = np.indices(MU.shape).reshape(2, -1)
FIT = az.from_dict({"posterior": {"mu": MU, "theta": THETA}}, dims={"theta": ["g"]}, coords={"g": ["b", "a"]})


def posterior(source, **options):
    tree = as_chains(source, **options)
    assert as_chains(tree).identical(tree)
    return tree["posterior"].to_dataset()


@pytest.fixture(params=["pandas", "polars", "arrow", "mapping", "records", "csv", "parquet"])
def table(request, tmp_path):
    def make(columns):
        frame, path = pd.DataFrame(columns), tmp_path / "draws"
        if request.param in ("csv", "parquet"):
            getattr(frame, f"to_{request.param}")(path, index=request.param == "csv")
            return read_draws([path])
        makers = {"polars": pl.DataFrame, "arrow": pa.table, "mapping": dict, "pandas": pd.DataFrame}
        return makers.get(request.param, lambda _: frame.to_records(index=False))(columns)

    return make


@pytest.mark.parametrize(
    ("counters", "shuffle"),
    [
        ({"chain__": CHAIN + 1.0, "iter__": DRAW + 1.0, "draw__": np.arange(60.0)}, True),
        ({".chain": CHAIN, ".iteration": DRAW, ".draw": np.arange(60)}, True),
        ({"walker": CHAIN, "step": DRAW * 5}, True),
        ({"Chain": np.array(["run 1", "run 2", "run 10"])[CHAIN], "Iteration": DRAW}, True),
        ({"chain": CHAIN // 2, "walker": CHAIN % 2, "draw": DRAW}, True),
        ({"iter": DRAW + 501}, False),
        ({"chain": CHAIN, "X": np.arange(60) + 1}, False),
        ({"Unnamed: 0": DRAW}, False),
    ],
)
def test_every_kind_of_table_gives_the_same_chains(table, counters, shuffle):
    order = np.random.default_rng(1).permutation(60) if shuffle else slice(None)
    found = posterior(table({name: values[order] for name, values in (counters | {"mu": MU.ravel()}).items()}))
    assert (list(found), found.attrs, list(found.coords)) == (["mu"], {}, [])
    np.testing.assert_array_equal(found["mu"], MU)


def test_every_kind_of_table_gives_the_same_refusals(table):
    with pytest.raises(DataError, match="draw 0 occurs twice"):
        as_chains(table({"chain": CHAIN // 2, "draw": DRAW, "mu": MU.ravel()}))
    with pytest.raises(DataError, match="no value for 'chain'"):
        as_chains(table({"chain": np.where(DRAW == 3, np.nan, CHAIN), "mu": MU.ravel()}))


def test_a_plain_table_has_no_chains_and_no_bookkeeping(table):
    names = ["mu", "step", "x", "sigma_log__", "lp__", "divergent__", "energy__", "deviance", "log_prob"]
    tree = as_chains(table(dict.fromkeys(names, MU.ravel())))
    assert (list(tree["posterior"]), tree["posterior"].attrs) == (names[:4], {"chains_known": 0})
    assert set(tree["sample_stats"]) == {"lp__", "diverging", "energy", "deviance", "log_prob"}


def test_unequal_chains_are_kept_whole(table):
    lengths = [20, 3, 11]
    drawn = np.arange(20) < np.array(lengths)[:, None]
    lists = {"mu": [chain[:length].tolist() for chain, length in zip(MU, lengths, strict=True)]}
    padded = as_chains(lists)
    for source in table({"chain": CHAIN[drawn.ravel()], "mu": MU[drawn]}), lists, az.extract(padded):
        found = posterior(source)
        np.testing.assert_array_equal(found["drawn"], drawn)
        np.testing.assert_array_equal(found["mu"], np.where(drawn, MU, np.nan))


def test_padding_past_the_limit_is_refused():
    chain = np.maximum(np.arange(-20_000, 20_000), 0)
    for source in {"chain": chain, "mu": np.zeros(40_000)}, {"mu": [np.zeros(20_000), *[[0.0]] * 20_000]}:
        with pytest.raises(DataError, match="limit of 200,000,000"):
            as_chains(source)


def test_counters_in_an_index_and_arviz_s_frames(tmp_path):
    scalar = FIT["posterior"].to_dataset()[["mu"]].to_dataframe().sample(frac=1, random_state=0)
    flat = az.dataset_to_dataframe(FIT["posterior"].to_dataset()).sample(frac=1, random_state=0)
    stacked = pd.concat(pd.DataFrame({"mu": chain}) for chain in MU)
    tupled = pd.DataFrame(
        {
            "chain": CHAIN,
            "draw": DRAW,
            ("posterior", "mu"): MU.ravel(),
            ("posterior", "theta[0]", "b"): THETA[..., 0].ravel(),
            ("sample_stats", "diverging"): DRAW == 0,
            ("prior", "mu"): 0.0,
        }
    )
    for frame in scalar, flat, stacked, tupled:
        frame.to_csv(tmp_path / "draws.csv")
        for source in frame, read_draws([tmp_path / "draws.csv"]):
            np.testing.assert_array_equal(posterior(source)["mu"], MU)
            if frame is tupled:
                assert list(posterior(source)) == ["mu", "theta[b]"]
                assert as_chains(source)["sample_stats"]["diverging"].sum() == 3


@pytest.mark.parametrize("form", [lambda d: d, lambda d: d.reset_index("sample"), dict])
def test_extracted_draws_regain_their_order(form):
    found = posterior(form(az.extract(FIT, num_samples=60, random_seed=0)))
    np.testing.assert_array_equal(found["theta"].sel(g="a"), THETA[..., 1])
    assert "chains_known" not in found.attrs
    subset = az.extract(FIT, num_samples=31, random_seed=0)
    chosen = np.isin(MU, subset["mu"])
    found = posterior(form(subset))
    np.testing.assert_array_equal(found["mu"].values[found["drawn"].values], MU[chosen])
    np.testing.assert_array_equal(found["drawn"].sum("draw"), chosen.sum(axis=1))


def test_other_xarray_forms():
    np.testing.assert_array_equal(posterior(az.extract(FIT, var_names="mu"))["mu"], MU)
    dataset = FIT["posterior"].to_dataset()
    np.testing.assert_array_equal(posterior(dataset.transpose("g", "draw", "chain"))["theta"], THETA)
    np.testing.assert_array_equal(posterior(dataset.rename(chain="walker", draw="step"))["theta"], THETA)
    np.testing.assert_array_equal(posterior(dataset.rename(g="iteration"))["theta"], THETA)
    assert "chains_known" not in posterior(dataset.sel(chain=1)).attrs
    assert posterior(az.extract(FIT).reset_index("sample", drop=True)).attrs["chains_known"] == 0
    resampled = posterior(az.extract(FIT).isel(sample=[1, 0, 1]))
    np.testing.assert_array_equal(resampled["mu"], [MU[0, [0, 1, 1]]])
    mixed = posterior({"mu": MU, "theta": dataset["theta"].T, "other": dataset["theta"].assign_coords(g=["c", "d"])})
    assert [mixed[name][mixed[name].dims[2]].values.tolist() for name in ("theta", "other")] == [["b", "a"], ["c", "d"]]
    np.testing.assert_array_equal(mixed["theta"], THETA)


def test_arrays_are_not_copied_and_keep_their_type():
    single = MU.astype("float32")
    for source in {"mu": single}, {"mu": single.ravel()}, az.from_dict({"posterior": {"mu": single}}):
        assert np.shares_memory(posterior(source)["mu"].values, single)
    assert not posterior({"mu": MU, "theta": THETA}).coords
    assert posterior({"mu": [single[0], single[1, :5]]})["mu"].dtype == "float32"


def test_a_sequence_makes_matrices_vectors():
    for source, options in ({"mu": MU[0], "theta": THETA[0]}, {}), ({"theta": THETA[0]}, {"vectors": ["theta"]}):
        found = posterior(source, **options)
        np.testing.assert_array_equal(found["theta"], THETA[:1])
        assert found.attrs == {"chains_known": 0}
    assert posterior({"mu": MU[:1], "sigma": MU[0]})["mu"].shape == (1, 20)
    assert posterior({"mu": np.ones((4, 100)), "rate": np.ones(4)})["mu"].shape == (4, 100)


def test_a_variable_that_does_not_fit_holds_its_message():
    extras = {"n": 5, "y": np.arange(7), "name": "fit", "text": np.full((3, 20), "a"), "sigma": MU[:, 1:], "none": None}
    found = posterior({"mu": MU, "theta": THETA} | extras)
    np.testing.assert_array_equal(found["mu"], MU)
    assert {(found[name].dtype.kind, found[name].values.strides) for name in extras} == {("O", (0, 0))}
    assert found["sigma"].values[0, 0] == "sigma has the shape (3, 19), but mu has the shape (3, 20)."


def test_statistics_and_attributes_pass_through():
    stats = xr.Dataset({"beta": (("chain", "draw"), np.array([[0.5, None]] * 3))})
    tree = as_chains(xr.DataTree.from_dict({"posterior": FIT["posterior"], "sample_stats": stats}))
    assert tree["sample_stats"].to_dataset().identical(stats)
    assert tree["posterior"].attrs == FIT["posterior"].attrs


@pytest.mark.parametrize(
    "source", [MU, [1, 2], {}, {"mu": []}, {"mu": "a"}, pd.DataFrame(), xr.DataArray(MU), xr.Dataset(), xr.DataTree()]
)
def test_what_holds_no_draws_is_refused(source):
    with pytest.raises(DataError):
        as_chains(source)


LOGARITHMS = [".log_weight", "log_weights", "logwt", "lw", "log_w", "lw__", "lnw", "psis_lw", "norm_log_weight"]
PLAIN = ["weight", "Weights", "w", "importance_weight", "multiplicity", "final_weight", "rel_w", "final_norm_weight"]


@pytest.mark.parametrize("name", LOGARITHMS + PLAIN)
def test_weights_are_found_wherever_they_are_or_refused(name):
    dims, weights = ("chain", "draw"), np.array(MU) if name in LOGARITHMS else np.exp(MU)
    draws, held = xr.Dataset({"mu": (dims, MU)}), xr.Dataset({name: (dims, weights)})
    for source in (
        {"mu": MU, name: weights},
        pd.DataFrame({"mu": MU[0], name: weights[0]}),
        pd.DataFrame({"mu": MU[0], name: weights[0]}).set_index(name),
        draws.assign_coords(held),
        draws.assign_coords(held).stack(sample=dims),
        xr.DataTree.from_dict({"posterior": draws, "sample_stats": held}),
        xr.DataTree.from_dict({"posterior": draws, "psis": held.transpose()}),
        xr.DataTree.from_dict({"posterior": draws, "/": held}),
    ):
        tree = as_chains(source)
        np.testing.assert_allclose(log_weights_in(tree, ["mu"])[1], tree["posterior"]["mu"])
    for source in {"mu": MU, name: weights.ravel()}, {"mu": MU, name: [0.2, 0.3, 0.5]}:
        with pytest.raises(DataError, match=f"weights in '{name}'"):
            log_weights_in(as_chains(source), ["mu"])


def test_what_only_looks_like_weights_is_kept():
    for source, parameters in (
        ({"weight": np.exp(MU)}, ["weight"]),
        ({"mu": MU, "w": MU, "b_weight": np.exp(MU), "weights": np.exp(THETA), "w[1]": np.exp(MU)}, ["mu"]),
        ({"mu": [[1, 2], [3]], "weight": [[0.5, 0.5], [0.5]]}, ["mu"]),
    ):
        assert log_weights_in(tree := as_chains(source), parameters) is None
        assert list(tree["posterior"]) == list(source)


def test_the_import_is_light():
    code = (
        "import sys, truepost.cases.io.draws.chains; print({'polars', 'arviz_base', 'pymc', 'zarr'} & set(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"
