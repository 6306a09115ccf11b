"""The audit as a run: its command, report, files and diff."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
from support import ROOT

import truepost as tp
from truepost.auditing import results_of
from truepost.comparisons.records import AUDIT, Check, Record, Verdict
from truepost.reports import ci

CHECKS = {"density": Check(Verdict.PASS, "9 values"), "icdf": Check(None, "PyMC does not offer it")}
RIGHT = Record(case="Right", sampler=AUDIT, verdict=Verdict.PASS, reasons=["Passed: density."], checks=CHECKS)
WRONG = replace(
    RIGHT,
    case="Wrong<b>",
    verdict=Verdict.FAIL,
    reasons=["draws: They are too narrow."],
    checks=CHECKS | {"draws": Check(Verdict.FAIL, "They are too narrow.")},
)
NEW = Record(case="New", sampler=AUDIT, verdict=Verdict.INCONCLUSIVE, reasons=["Not covered: it has no twin."])


def test_every_form_of_the_report_says_what_failed_and_what_was_left_out(tmp_path):
    results = results_of([RIGHT, WRONG, NEW], 1).saved(tmp_path)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    for text in (page, repr(tp.load_run(tmp_path)), ci.markdown(results.run).decode()):
        assert all(words in text for words in ("too narrow", "no twin", "icdf, since PyMC does not offer it: Right"))
    assert "Wrong<b>" not in page
    assert tp.load_run(tmp_path)[1].checks == WRONG.checks


@pytest.mark.parametrize("verdict", [Verdict.FAIL, None])
def test_diff_sees_a_check_break_or_vanish_behind_an_unchanged_verdict(tmp_path, verdict):
    worse = replace(WRONG, checks=WRONG.checks | {"density": Check(verdict, "")})
    for name, record in (("old", WRONG), ("new", worse)):
        results_of([record], 1).saved(tmp_path / name)
    assert tp.diff(tmp_path / "old", tmp_path / "new").regression
    assert not tp.diff(tmp_path / "new", tmp_path / "old").regression


@pytest.mark.slow
def test_the_command_with_a_plugin_and_resume(cli):
    faults = f"runpy.run_path({str(ROOT / 'tests/pymc_faults.py')!r})"
    Path("plant.py").write_text(f"import runpy, pytest\n{faults}['wrong_cdf'](pytest.MonkeyPatch())\n")
    done = cli("audit", "laplace", "Flat", "--json", "--plugin", "plant.py")
    first = json.loads(done.stdout)
    assert (done.returncode, first["verdict"]) == (1, "fail")
    assert {own["case"]: own["verdict"] for own in first["results"]} == {"Laplace": "fail", "Flat": "pass"}
    again = json.loads(cli("audit", "laplace", "Flat", "--json", "--plugin", "plant.py", "--resume").stdout)
    assert again["results"] == first["results"]
    assert cli("audit", "laplace", "Flat", "--resume").returncode == 0
    assert cli("audit", "Wlad").returncode == 2
