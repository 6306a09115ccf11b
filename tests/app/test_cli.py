import json
from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from support import TAPWATER_PRIOR, modules_imported_by, tapwater_draws

import truepost as tp

COURSE = ["--prior", "mu ~ Normal(178, 20)", "--prior", "sigma ~ Uniform(0, 50)"]


@pytest.mark.parametrize("arguments", [["--help"], ["validate", "--help"], ["exact", "heights"], ["list"]])
def test_quick_commands_import_neither_pymc_nor_arviz(arguments):
    heavy = {"pymc", "arviz", "arviz_stats", "matplotlib", "xarray", *(["numpy"] if "--help" in arguments else [])}
    assert not heavy & modules_imported_by(*arguments)


def test_exact_answers_the_usual_questions(cli):
    done = cli("exact", "tapwater", "--json", "--level", 0.9, "--probability", "y > 80", "--probability", "mu<=40")
    answer = json.loads(done.stdout)
    assert answer["parameters"]["mu"]["interval"] == pytest.approx([40.90975940530233, 50.77590097205616])
    assert answer["log_evidence"] == pytest.approx(-139.2837954283504)
    m, s2 = 45.842830188679244, 459.8774860667634
    assert answer["probabilities"] == pytest.approx(
        {"y > 80": stats.t(52, m, np.sqrt(s2 * 54 / 53)).sf(80), "mu <= 40": stats.t(52, m, np.sqrt(s2 / 53)).cdf(40)}
    )


def test_a_moment_that_does_not_exist_is_null(cli):
    answer = json.loads(cli("exact", "--summary", "n=3,mean=1,sd=1", "--prior", "Reference", "--json").stdout)
    assert (answer["parameters"]["mu"]["mean"], answer["parameters"]["mu"]["sd"], answer["log_evidence"]) == (
        1,
        None,
        None,
    )


def test_priors_side_by_side(cli):
    priors = ["--prior", "JZS(m0=35)", "--prior", "Reference", "--prior", TAPWATER_PRIOR]
    done = cli("exact", "tapwater", *priors, "--null", "mu=35", "--json", "--out", "page")
    jzs, reference, conjugate = json.loads(done.stdout)["answers"]
    assert jzs["log_bayes_factors"]["mu = 35"] == pytest.approx(5.832224615216851)
    assert reference["log_bayes_factors"]["mu = 35"] is None
    assert conjugate["log_evidence"] == pytest.approx(-139.2837954283504)
    page = Path("page/report.html").read_text(encoding="utf-8")
    assert "side by side" in page
    assert "ArviZ" not in page
    assert cli("report", "page").returncode == 0


def test_the_classroom_grid(cli):
    done = cli("exact", "heights", "--grid", 1000, "--bounds", "mu=118:238", "--bounds", "sigma=0:50", "--json")
    grid = json.loads(done.stdout)["grid"]
    assert grid["quantiles"]["mu"] == pytest.approx([153.91592, 155.23724], abs=1e-5)
    assert grid["error"] == pytest.approx(0.12, abs=0.03)


@pytest.mark.parametrize(("case", "bounds"), [("heights", (140, 170)), ("tapwater", (0, 90))])
def test_the_grid_that_is_asked_for_is_the_one_on_the_page(cli, case, bounds):
    done = cli("exact", case, "--grid", 31, "--bounds", "mu={}:{}".format(*bounds), "--json", "--out", "page")
    page, error = Path("page/report.html").read_text(encoding="utf-8"), json.loads(done.stdout)["grid"]["error"]
    assert "Grid, 31 × 31, mu from {} to {}".format(*bounds) in page
    assert f'class="number">{error:.3f} sd' in page
    assert page.count("Grid, ") == 1


def test_list_names_everything(cli):
    listing = json.loads(cli("list", "--json").stdout)
    assert len(listing["cases"]) >= 30
    assert all(case["tests"] for case in listing["cases"])
    assert {"JZS", "HalfCauchy"} <= {prior["name"] for prior in listing["priors"]}
    assert "fullrank-advi" in cli("list").stdout


def test_the_default_suite_covers_every_family(cli):
    families = {family["name"] for family in json.loads(cli("list", "--json").stdout)["families"]}
    assert {case.data.family for case in tp.load_suite("quick")} == families | {"textbook"}


FILES = {
    "ok.csv": "a,b\n1,2\n2,2\n4,2\n",
    "text.csv": "a\n1\nmany\n3\n",
    "inf.csv": "a\n1\ninf\n3\n",
    "empty.csv": "a\n",
    "key.toml": '[[case]]\nbuiltin = "tapwater"\nsampler = "slice"\n',
    "type.toml": 'draws = "many"\n[[case]]\nbuiltin = "tapwater"\n',
    "broken.py": "raise OSError('oops')",
}


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--data", "ok.csv", "--column", "c", *COURSE], "no column 'c'"),
        (["--data", "text.csv", *COURSE], "row 3"),
        (["--data", "inf.csv", *COURSE], "row 3"),
        (["--data", "empty.csv", *COURSE], "no rows"),
        (["--data", "absent.csv", *COURSE], "absent.csv"),
        (["--data", "ok.csv", "--column", "b", *COURSE], "improper"),
        (["--data", "ok.csv", "--column", "a"], "Give a prior"),
        (["--summary", "n=5,mean=1,sd=-1", *COURSE], "negative"),
        (["tapwater", "--prior", "mu ~ Normal(0, -1); sigma = 1"], "must be positive"),
        (["tapwater", "--prior", "mu ~ Nromal(0, 1)"], "Did you mean 'Normal'"),
        (["tapwater", "--summary", "n=5,mean=1,sd=1"], "exactly one"),
        (["tapwatr"], "Did you mean 'tapwater'"),
        (["ok.csv"], "--data ok.csv"),
        (["tapwater", "--sampler", "nutpi"], "Did you mean 'nutpie'"),
        (["tapwater", "--resolution", "0"], "resolution must be"),
        (["tapwater", "--draws", "100000000"], "draws must be"),
        (["tapwater", "--out", "ok.csv"], "Can't write"),
        (["tapwater", "--plugin", "broken.py"], "oops"),
        (["--suite", "ful"], "Did you mean 'full'"),
        (["key.toml"], "Did you mean 'samplers'"),
        (["type.toml"], "draws"),
    ],
)
def test_bad_input_gets_a_short_message_and_exit_code_2(cli, arguments, words):
    for name, text in FILES.items():
        Path(name).write_text(text)
    done = cli("validate", *arguments)
    assert (done.returncode, done.stdout) == (2, "")
    assert words in done.stderr
    assert not Path("truepost-out").exists()


def test_check_exits_with_the_verdict_s_code(cli):
    for code, scale, length in ((0, 1, 1000), (1, 1.1, 1000), (3, 1, 20)):
        draws = tapwater_draws(1, 1, length)
        np.savetxt(
            "d.csv",
            np.column_stack([draws["mu"][0] * scale, draws["sigma"][0] ** -2]),
            delimiter=",",
            header="m,tau",
            comments="",
        )
        done = cli(
            "check", "d.csv", "--case", "tapwater", "--map", "mu=m", "--map", "phi=tau", "--json", "--junit", "j.xml"
        )
        assert done.returncode == code
        assert json.loads(done.stdout)["results"][0]["case"] == "tapwater"
    assert "They hold: m, tau" in cli("check", "d.csv", "--case", "tapwater").stderr


@pytest.mark.parametrize(
    ("pattern", "case", "verdict", "words"),
    [
        ("cmdstan/heights_*.csv", "heights", "pass", "Agrees"),
        ("cmdstan/tapwater_no_jacobian_*.csv", "tapwater", "fail", "sigma is 0.29 sd too high"),
        ("jags/CODA*.txt", "tapwater", "pass", "Agrees"),
        ("bayesfactor/*.csv", "tapwater-jzs", "fail", "sigma is 0.13 sd too high"),
    ],
)
def test_other_programs_draws_get_the_verdict_that_they_deserve(shared, pattern, case, verdict, words):
    result = tp.check(tp.read_draws(*sorted((shared / "draws").glob(pattern))), case)
    assert result.verdict == verdict
    assert words in result.reasons[0]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "options", "case"),
    [
        ("tapwater.csv", ["--column", "tthm", "--prior", TAPWATER_PRIOR], "tapwater"),
        ("Howell1.csv", ["--column", "height", "--where", "age >= 18", *COURSE], "heights"),
    ],
)
def test_the_real_rows_pass_and_agree_with_the_built_in_cases(shared, cli, file, options, case):
    done = cli("validate", "--data", shared / "data" / file, *options, "--seed", 1, "--json")
    [result] = json.loads(done.stdout)["results"]
    assert (done.returncode, result["verdict"]) == (0, "pass")
    for name in ("mu", "sigma"):
        assert result["parameters"][name]["estimates"]["5%"]["exact"] == pytest.approx(
            tp.exact(case)[name].ppf(0.05), rel=1e-12
        )
