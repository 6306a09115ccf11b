import shutil
import time
import zipfile

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from truepost.cases.errors import DataError
from truepost.cases.io import files
from truepost.cases.io.draws import files as draw_files
from truepost.cases.io.draws.chains import as_chains, recorded_together
from truepost.cases.io.draws.files import read_draws
from truepost.cases.io.draws.weights import log_weights_in

MU = [[1.5, 2.5, 3.5], [4.5, 5.5, 6.5]]
DRAWS = [(chain, draw, value) for chain, values in enumerate(MU) for draw, value in enumerate(values)]


def mu(*paths):
    return read_draws(paths)["posterior"]["mu"].values.tolist()


@pytest.mark.parametrize(
    ("header", "line", "order"),
    [
        ("chain,draw,mu", "{0},{1},{2}", range(6)),
        ("Chain;Iteration;mu", "chain {0};{1};{2}", [5, 0, 3, 1, 4, 2]),
        ('"",".chain",".iteration",".draw","mu"', '"9",{0},{1},{0}{1},{2}', range(6)),
        ("chain\tmu", "{0}\t{2}", [0, 3, 1, 4, 2, 5]),
        ("iter mu", "{1} {2}", range(6)),
    ],
)
def test_plain_tables(saved, header, line, order):
    tree = read_draws([saved("\n".join([header, *(line.format(*DRAWS[at]) for at in order)]))])
    assert {name: values.values.tolist() for name, values in tree["posterior"].items()} == {"mu": MU}
    assert tree.attrs["notes"] == []


def test_files_of_unequal_length_are_kept_whole(saved):
    tree = read_draws([saved('"","mu"\n"1",1.5\n"2",2.5\n"3",3.5\n'), saved("mu\n4.5\n5.5\n6.5\n7.5\n")])
    np.testing.assert_array_equal(tree["posterior"]["mu"], [[*MU[0], np.nan], [*MU[1], 7.5]])
    assert tree["posterior"]["drawn"].values.tolist() == [[True, True, True, False], [True] * 4]
    assert tree["posterior"].attrs == {}
    assert as_chains(tree).identical(tree)


def test_a_column_of_text_holds_its_message_in_every_chain(saved):
    paths = [saved("mu,sigma\n1.5,inf\n2.5,NaN\n"), saved("mu,sigma\n1.5,1\n<2,2\n")]
    posterior = read_draws(paths)["posterior"]
    assert all("row 3: '<2' is not a number" in message for message in posterior["mu"].values.flat)
    np.testing.assert_array_equal(posterior["sigma"], [[np.inf, np.nan], [1, 2]])


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        ([], "No files"),
        (["mu\n"], "no rows"),
        (["mu\n1\n", "sigma\n1\n"], "Only some"),
        (["chain,mu\n1,1.5\n,2.5\n"], "row 3: there is no value for 'chain'"),
        (["chain,draw,name,value\n1,1,mu,5\n1,1,sigma,2\n"], "row 3: draw 1 occurs twice"),
        (["id,mu\n1,1.5\nmean,1.5\n"], "row 3: 'mean'"),
        (["1 1.5\n2 2.5\n"], "one index file"),
        (["mu 1 3\n", "1 1.5\n2 2.5\n"], "has 2 rows"),
        (["mu 1 3\n", "1 1.5\n2 2.5\n\n3 x\n"], "row 4: 'x'"),
        ([b"\x89HDF broken"], "as NetCDF"),
        ([b"PK\x03\x04 broken"], "Can't read"),
        (["mu 1 2\nphi 2 1\n", "1 1.5\n2 2.5\n"], "phi must be listed once"),
        (["mu 1 2\n", "1 1.5\n1 2.5\n"], "occurs twice"),
        (["# stan_version_major = 2\n# method = optimize\nlp__,mu\n-1,2\n"], "optimize method"),
        (["# stan_version_major = 2\nlp__,mu,s,p_mu,p_s,g_mu,g_s\n-1,1,2,3,4,5,6\n"], "diagnostic file"),
    ],
)
def test_refusals(saved, texts, message):
    with pytest.raises(DataError, match=message):
        read_draws([saved(text) for text in texts])


@pytest.mark.parametrize(
    ("settings", "dropped"),
    [
        ("num_warmup = 2\n#     save_warmup = false (Default)", 0),
        ("num_warmup = 2\n#     save_warmup = true", 2),
        ("num_warmup = 5\n#     save_warmup = 1\n#     thin = 2", 3),
        ("warmup=2,,\n# save_warmup=1,,", 2),
        ("num_warmup = 2\n#     save_warmup = true\n#     algorithm = fixed_param", 0),
        ("method = variational", 1),
    ],
)
def test_cmdstan_warm_up_is_dropped(saved, settings, dropped):
    text = (
        f"# stan_version_major = 2\n#     {settings}\nlp__,divergent__,mu\n"
        + "-9,1,99\n" * dropped
        + "# Adaptation terminated\n# 0.12, 0.002\n-1,0,1.5\n-1,1,2.5\n-1,0,3.5\n"
    )
    for ending in "# \n#  Elapsed Time: 0.004 seconds (Warm-up)\n", "-1,0,4":
        tree = read_draws([saved(text + ending)])
        assert tree["posterior"]["mu"].values.tolist() == MU[:1]
        assert tree["sample_stats"]["diverging"].values.tolist() == [[0, 1, 0]]


def test_a_cmdstan_file_is_a_known_chain_and_a_folder_holds_several(saved, tmp_path):
    paths = [
        saved("# stan_version_major = 2\nlp__,mu\n" + "".join(f"-1,{value}\n" for value in values), f"out_{at}.csv")
        for at, values in zip((2, 10), MU, strict=True)
    ]
    saved("Iteration: 1 / 2000", "out.log")
    assert read_draws(paths[:1])["posterior"].attrs == {}
    assert mu(tmp_path) == MU


def test_coda_files_find_each_other(saved):
    index = saved("mu 1 3\r\nphi 4 6\r\n".encode("utf-16"), "fit[1]CODAindex.txt")
    chains = [
        saved(f"11  {a}\n12  {b}\n13  {c}\n11  1\n12  NA\n13  3\n", f"fit[1]CODAchain{number}.txt")
        for number, (a, b, c) in zip((0, 10), MU, strict=True)
    ]
    assert mu(index) == mu(*chains) == mu(*chains, index) == MU


@pytest.fixture
def jags(saved, tmp_path):
    """As JAGS 4.3 lays out traces, of which phi's is thinned, a trace of pD, and means."""
    saved("mu 1 3\nphi 4 5\ndeviance 6 8\nlate 9 9\n", "CODAindex.txt")
    for number, (a, b, c) in enumerate(MU, 1):
        saved(f"11  {a}\n12  {b}\n13  {c}\n11  1\n13  3\n11  9\n12  9\n13  9\n12  7\n", f"CODAchain{number}.txt")
        saved("t[1] 1.90136\nt[2] 2\n", f"CODAtable{number}.txt")
    saved("pD 1 3\n", "CODAindex0.txt")
    saved("11  0.3\n12  0.2\n13  0.4\n", "CODAchain0.txt")
    saved("y[1] 0.123591\n", "CODAtable0.txt")
    saved("y\n1\n", "data.csv")
    return tmp_path


def test_jags_summaries_are_no_chains(jags):
    assert mu(jags) == mu(*sorted(jags.glob("CODA*.txt"))) == mu(jags / "CODAindex.txt") == MU
    assert list(read_draws([jags])["sample_stats"]) == ["deviance"]
    with pytest.raises(DataError, match="only JAGS's summaries"):
        read_draws([*jags.glob("*table*"), *jags.glob("*0.txt")])


def test_a_thinned_variable_costs_draws_only_where_it_is_needed(jags):
    tree = as_chains(read_draws([jags / "CODAindex.txt"]))
    alone, both = recorded_together(tree, ["mu"]), recorded_together(tree, ["mu", "phi"])
    assert (alone["posterior"]["mu"].values.tolist(), alone.attrs["notes"]) == (MU, [])
    assert both["posterior"]["mu"].values.tolist() == [[1.5, 3.5], [4.5, 6.5]]
    assert both["posterior"]["phi"].values.tolist() == [[1, 3], [1, 3]]
    assert "more of mu (6)" in both.attrs["notes"][0]
    with pytest.raises(DataError, match="never recorded at the same"):
        recorded_together(tree, ["phi", "late"])


def test_a_wide_cmdstan_file_takes_linear_time(saved):
    lines = [",".join(f"theta.{at + 1}" for at in range(2000)), *[",".join(["1.5"] * 2000)] * 3]
    path, started = saved("# stan_version_major = 2\n" + "\n".join(lines) + "\n"), time.process_time()
    assert len(read_draws([path])["posterior"]) == 2000
    assert time.process_time() - started < 5


def test_a_parquet_list_column_is_a_vector(tmp_path):
    theta = np.arange(12.0).reshape(2, 3, 2)
    columns = {"chain": [0, 0, 0, 1, 1, 1], "theta": list(theta.reshape(6, 2)), "mu": np.ravel(MU)}
    pd.DataFrame(columns).to_parquet(path := tmp_path / "draws.parquet")
    assert mu(path) == MU
    np.testing.assert_array_equal(read_draws([path])["posterior"]["theta"], theta)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_npz(tmp_path, save):
    theta = np.arange(12, dtype="float32").reshape(2, 3, 2)
    save(path := tmp_path / "draws.npz", mu=MU, theta=theta, seed=1)
    assert mu(path) == mu(tmp_path) == MU
    np.testing.assert_array_equal(read_draws([path])["posterior"]["theta"].values, theta, strict=True)


def test_npz_refusals(tmp_path, monkeypatch):
    np.savez(path := tmp_path / "draws.npz", mu=np.array(MU, object))
    with pytest.raises(DataError, match="Object arrays cannot be loaded"):
        mu(path)
    with zipfile.ZipFile(path, "w") as archive, archive.open("mu.npy", "w") as entry:
        np.lib.format.write_array_header_1_0(entry, {"descr": "<f8", "fortran_order": False, "shape": (4, 10**13)})
    with pytest.raises(DataError, match="as npz"):
        mu(path)
    np.savez_compressed(path, mu=np.zeros((4, 1000)))
    monkeypatch.setattr(draw_files, "require_size", lambda source, size: files.require_size(source, size, 10_000))
    with pytest.raises(DataError, match="Unpacked"):
        mu(path)


def test_netcdf(saved, tmp_path):
    def write(name, **groups):
        datasets = {
            group: xr.Dataset({key: (("chain", "draw"), values)}, {"chain": range(len(values)), "draw": range(3)})
            for group, (key, values) in groups.items()
        }
        xr.DataTree.from_dict(datasets).to_netcdf(tmp_path / name)
        return tmp_path / name

    whole = write("whole.nc", posterior=("mu", MU), sample_stats=("diverging", [[True] * 3] * 2))
    assert mu(whole) == MU
    assert read_draws([whole])["sample_stats"]["diverging"].sel(chain=1).all()
    first, second = (write(f"{at}.nc", posterior=("mu", [MU[at]])) for at in (0, 1))
    assert mu(first, second) == MU
    assert mu(whole, first) == [*MU, MU[0]]
    with pytest.raises(DataError, match="Only some"):
        mu(first, write("other.nc", posterior=("sigma", MU)))
    with pytest.raises(DataError, match=r"no posterior.*prior"):
        mu(write("prior.nc", prior=("mu", MU)))
    assert mu(first, saved("mu\n4.5\n5.5\n6.5\n")) == MU


def test_netcdf_files_of_unequal_length_keep_their_labels_statistics_and_weights(tmp_path):
    def write(name, draws, labels="ab", **stats):
        theta = np.arange(draws * 2, dtype="float32").reshape(1, draws, 2)
        posterior = xr.Dataset({"theta": (("chain", "draw", "g"), theta)}, {"g": list(labels)})
        stats = xr.Dataset({key: (("chain", "draw"), [values]) for key, values in stats.items()})
        xr.DataTree.from_dict({"posterior": posterior, "sample_stats": stats}).to_netcdf(tmp_path / name)
        return tmp_path / name

    paths = [write("a.nc", 2, diverging=[True, False]), write("b.nc", 3, diverging=[False] * 3, lw=[-1, -2, -3])]
    tree = read_draws(paths)
    theta = tree["posterior"]["theta"].sel(g="b")
    np.testing.assert_array_equal(theta, np.array([[1, 3, np.nan], [1, 3, 5]], "float32"), strict=True)
    np.testing.assert_array_equal(tree["sample_stats"]["diverging"], [[1, 0, np.nan], [0, 0, 0]])
    with pytest.raises(DataError, match="'lw'"):
        log_weights_in(tree, ["theta"])
    with pytest.raises(DataError, match="coordinates"):
        read_draws([paths[0], write("c.nc", 2, "ba")])


def zarr_store(path, attrs=None, **groups):
    datasets = {
        key: xr.Dataset({name: (("chain", "draw")[: np.ndim(values)], values) for name, values in group.items()})
        for key, group in groups.items()
    }
    xr.DataTree.from_dict({"/": xr.Dataset(attrs=attrs), **datasets}).to_zarr(path, consolidated=False)
    return path


def test_zarr_in_a_folder_or_a_zip(tmp_path):
    store = zarr_store(tmp_path / "fit.zarr", posterior={"mu": MU}, warmup_posterior={"mu": [[9.0], [9.0]]})
    at_top = shutil.make_archive(tmp_path / "top", "zip", store)
    in_folder = shutil.make_archive(tmp_path / "folder", "zip", tmp_path, "fit.zarr")
    assert mu(store) == mu(at_top) == mu(in_folder) == MU
    weighted = zarr_store(tmp_path / "weighted", posterior={"mu": MU}, importance={"log_weights": MU})
    assert log_weights_in(read_draws([weighted]), ["mu"])[1].tolist() == MU
    (store / "posterior" / "mu" / "zarr.json").write_text("{")
    with pytest.raises(DataError, match="as Zarr"):
        mu(store)


@pytest.mark.parametrize("warm_up_moved", [False, True])
def test_pymc_store_of_an_interrupted_run(tmp_path, warm_up_moved):
    # An integer's unwritten draws are zeros, which only the sampling state tells from draws.
    values, cut = np.array([[9, 9, 1, 0, 3], [9, 9, 4, 0, 0], [9, 0, 0, 0, 0]]), 2 * warm_up_moved
    store = zarr_store(
        tmp_path / "fit.zarr",
        posterior={"mu": values[:, cut:]},
        sample_stats={"in_warmup": (values == 9)[:, cut:]},
        _sampling_state={"draw_idx": [5, 3, 1], "tuning_steps": 2},
        **({"warmup_posterior": {"mu": values[:, :2]}} if warm_up_moved else {}),
    )
    np.testing.assert_array_equal(mu(store), [[1, 0, 3], [4, np.nan, np.nan]])
    assert "3, 1, 0 draws" in read_draws([store]).attrs["notes"][0]


def test_nan_is_unwritten_only_in_a_sampler_s_own_store(tmp_path):
    values = [[1.5, np.nan, np.nan], [4.5, 5.5, np.nan]]
    stats = dict.fromkeys(["logp", "energy"], ((0, np.nan, np.nan), (0, 0, 0))) | {"diverging": np.zeros((2, 3), bool)}
    groups = {"posterior": {"mu": values}, "sample_stats": {name: np.array(own) for name, own in stats.items()}}
    nutpie = read_draws([zarr_store(tmp_path / "nutpie", {"sampler": "nuts-rs"}, **groups)])
    assert nutpie["posterior"]["drawn"].values.sum(axis=1).tolist() == [1, 3]
    assert "drawn" not in read_draws([zarr_store(tmp_path / "other", **groups)])["posterior"].coords


def test_other_programs_output(shared):
    draws = shared / "draws"
    for pattern, warm_up in ("heights_*", 300), ("tapwater_*", 0):
        paths = sorted((draws / "cmdstan").glob(pattern))
        rows = [[line.split(",") for line in path.read_text().splitlines() if line[0] != "#"] for path in paths]
        assert mu(*paths) == [[float(row[7]) for row in chain[1 + warm_up :]] for chain in rows]
    paths = sorted((draws / "jags").iterdir())
    assert mu(*paths) == [np.loadtxt(path)[:2000, 1].tolist() for path in paths[:2]]
    path = draws / "bayesfactor" / "tapwater-jzs.csv"
    assert mu(path) == [np.loadtxt(path, delimiter=",", skiprows=1, usecols=1).tolist()]


def test_draws_that_are_all_nan_are_not_taken_for_blank_rows(tmp_path):
    rng, path = np.random.default_rng(1), tmp_path / "draws.csv"
    table = pd.DataFrame(rng.random((400, 2)), columns=["mu", "sigma"])
    path.write_text(table.to_csv(index=False).replace("\n", "\n\n"))
    assert read_draws([path]).posterior["mu"].size == 400
    table.iloc[rng.choice(np.arange(1, 399), 60, replace=False)] = np.nan
    table.to_csv(path)
    assert np.isnan(read_draws([path]).posterior["mu"]).sum() == 60
    table.to_csv(path, index=False)
    with pytest.raises(DataError, match="60 empty rows"):
        read_draws([path])
