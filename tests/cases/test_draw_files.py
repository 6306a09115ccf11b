import numpy as np
import pytest
import xarray as xr

from truepost.cases.draw_files import read_draws
from truepost.cases.errors import DataError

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


def test_files_are_chains_cut_to_the_shortest(saved):
    tree = read_draws([saved('"","mu"\n"1",1.5\n"2",2.5\n"3",3.5\n'), saved("mu\n4.5\n5.5\n6.5\n7.5\n")])
    assert tree["posterior"]["mu"].values.tolist() == MU
    assert "3 to 4 draws" in tree.attrs["notes"][0]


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


def test_coda_files_find_each_other_and_share_their_iterations(saved):
    index = saved("mu 1 4\r\nphi 5 7\r\n".encode("utf-16"), "fit[1]CODAindex.txt")
    chains = [
        saved(f"10  99\n11  {a}\n12  {b}\n13  {c}\n11  1\n12  NA\n13  3\n", f"fit[1]CODAchain{number}.txt")
        for number, (a, b, c) in zip((2, 10), MU, strict=True)
    ]
    assert mu(index) == mu(*chains) == mu(*chains, index) == MU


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
    with pytest.raises(DataError, match="other formats"):
        mu(whole, saved("mu\n1\n"))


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
