"""Runs the manual's `python` and `console` blocks, page by page, beside a copy of the examples."""

import re
import runpy
import shlex
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from support import EXAMPLES, ROOT

import truepost as tp

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# These run many fits.
SLOW_PAGES = ("running", "own-data", "reports", "adding-a-family", "checking", "samplers")
BLOCK = re.compile(r"(<!-- slow -->\n)?```(\w+)\n(.*?)```", re.DOTALL)


def blocks(page, slow):
    found = BLOCK.findall(page.read_text(encoding="utf-8"))
    return [(kind, text) for mark, kind, text in found if bool(mark) == slow and kind != "sh"]


def write_other_programs_draws():
    rng = np.random.default_rng(1)
    for chain in (1, 2):
        point = tp.exact("heights").sample(1000, rng)
        rows = np.column_stack([np.zeros(1000), point["mu"], point["sigma"]])
        np.savetxt(
            f"output_{chain}.csv", rows, "%.6g", ",", header="# stan_version_major = 2\nlp__,mu,sigma", comments=""
        )
    tau = rng.chisquare(27, 4000) / (27 * 23.254**2)
    rows = np.column_stack([rng.normal(55.524, (28 * tau) ** -0.5), tau])
    np.savetxt("fit.csv", rows, delimiter=",", header="mean,tau", comments="")


def run_commands(text, cli):
    for command, shown in re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", text.replace("\\\n", ""), re.MULTILINE):
        program, *arguments = shlex.split(command, comments=True)
        done = cli(*arguments)
        assert program == "truepost"
        assert done.returncode == int((re.findall(r"# exits with (\d)", command) or [0])[0]), (command, done)
        for line in shown.splitlines():
            assert line in done.stdout


@pytest.mark.parametrize(
    ("page", "slow"),
    [
        pytest.param(
            page, slow, id=page.stem + "-slow" * slow, marks=[pytest.mark.slow] * (slow or page.stem in SLOW_PAGES)
        )
        for page in PAGES
        for slow in (False, True)
        if blocks(page, slow)
    ],
)
def test_page(page, slow, cli, monkeypatch):
    shutil.copytree(EXAMPLES, Path.cwd(), dirs_exist_ok=True)
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.delitem(sys.modules, "waiting_times", raising=False)
    write_other_programs_draws()
    names = {"__name__": "manual"}
    for kind, text in blocks(page, slow):
        if kind == "console":
            run_commands(text, cli)
        elif kind == "python":
            exec(compile(text, page.name, "exec"), names)
        else:
            assert text == (EXAMPLES / "study.toml").read_text(encoding="utf-8")
    for name in [name for name in names if name.startswith("test_")]:
        names[name]()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    text = page.read_text(encoding="utf-8")
    for target, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", text):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [heading.lower().replace(" ", "-").replace("'", "") for heading in headings]
    assert page.name == "README.md" or f"docs/{page.name}" in PAGES[0].read_text(encoding="utf-8")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_source_files_that_are_named_exist(page):
    for path in re.findall(r"`(\w+/[\w/]+\.py)`", page.read_text(encoding="utf-8")):
        assert (ROOT / path).exists() or (ROOT / "comparisons" / path).exists(), path


def test_the_family_example_compiles_once(monkeypatch):
    import nutpie

    compiled, compile_model = [], nutpie.compile_pymc_model
    monkeypatch.setattr(nutpie, "compile_pymc_model", lambda model: compiled.append(model) or compile_model(model))
    waiting = runpy.run_path(str(EXAMPLES / "waiting_times.py"))["WaitingTimes"]
    for y, prior in (([3.0, 1.2, 8.0], "rate ~ Gamma(2, 10)"), ([0.1, 0.4], "rate ~ Gamma(3, 1)")):
        assert tp.validate(tp.Case(waiting(y), prior), "nutpie", seed=1, draws=2000).verdict == "pass"
    # An earlier test may have left the model compiled.
    assert len(compiled) <= 1


def test_the_emcee_example(capsys):
    runpy.run_path(str(EXAMPLES / "emcee_target.py"), run_name="__main__")
    assert "pass" in capsys.readouterr().out


def test_the_sampler_example():
    runpy.run_path(str(EXAMPLES / "own_sampler.py"))
    assert tp.validate("poisson-rate", "de-metropolis", seed=1, draws=800, tune=300).verdict == "pass"


def test_a_family_from_outside_works_with_every_command(cli):
    problem = ["--plugin", EXAMPLES / "waiting_times.py", "--family", "waiting", "--summary", "y=[3,1.2,8]"]
    problem += ["--prior", "rate ~ Gamma(2, 10)"]
    np.savetxt("draws.csv", np.random.default_rng(1).gamma(5, 1 / 22.2, 2000), header="rate", comments="")
    assert cli("exact", *problem, "--probability", "y > 10", "--out", "page").returncode == 0
    assert cli("check", "draws.csv", *problem).returncode == 0
    assert cli("calibrate", *problem, "--datasets", 2, "--sampler", "slice", "--tune", 100).returncode == 3
    assert cli("report", "truepost-out").returncode == 3
