import json
import shutil
import sys
from pathlib import Path

import arviz as az
import numpy as np
import pytest
from filelock import FileLock
from support import ROOT, modules_imported_by, tapwater_draws

import truepost as tp
from truepost.reports import store


@pytest.fixture(scope="module")
def result():
    return tp.check(tapwater_draws(1, 2, 400), "tapwater")


@pytest.fixture
def folder(result, tmp_path, monkeypatch):
    monkeypatch.setattr("truepost.reports.html.SMALL_RUN", 0)
    return result.save(tmp_path / "run").parent


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_run_opens_whole(result, folder):
    [loaded] = tp.load_run(folder)
    assert (loaded.record, loaded.plot_data) == (result.record, result.plot_data)
    [file] = folder.rglob("*.nc")
    np.testing.assert_array_equal(az.from_netcdf(file).posterior["mu"], tapwater_draws(1, 2, 400)["mu"])
    saved = json.loads((folder / "results.json").read_text(encoding="utf-8"))
    assert saved["format_version"] == 1
    assert {"pymc", "arviz", "numpy"} <= saved["versions"].keys()


def test_a_run_saved_in_format_1_still_opens(tmp_path, cli):
    shutil.copytree(ROOT / "tests" / "reports" / "format-1", tmp_path / "old")
    assert cli("report", "old").returncode == 0
    [result] = tp.load_run("old")
    assert (result.case, result.verdict, result.density.agrees) == ("binomial", "pass", True)
    assert result.draws.posterior["p"].shape == (2, 500)


def test_a_new_run_removes_only_what_the_old_one_wrote(result, folder):
    [old] = folder.glob("draws-*")
    mine = [folder / "notes.txt", old / "mine.nc", folder / "draws-mine" / "plan.json"]
    for path in mine:
        path.parent.mkdir(exist_ok=True)
        path.write_text("{}")
    result.save(folder)
    assert all(path.read_text() == "{}" for path in mine)
    assert list(old.iterdir()) == [old / "mine.nc"]
    assert tp.load_run(folder)[0].draws is not None


@pytest.mark.parametrize("name", ["report.html", "results.json"])
def test_someone_else_s_file_is_never_overwritten(result, tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(tp.InputError, match="not written by truepost"):
        result.save(tmp_path)
    assert contents(tmp_path) == {tmp_path / name: b"mine"}


def test_an_interrupted_run_leaves_the_previous_one_whole(result, folder, monkeypatch):
    before = contents(folder)

    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(store.RunWriter, "finish", interrupt)
    with pytest.raises(KeyboardInterrupt):
        result.save(folder)
    assert before.items() <= contents(folder).items()


def test_two_runs_do_not_share_a_folder(result, folder):
    with FileLock(folder / ".truepost.lock"), pytest.raises(tp.InputError, match="Another truepost run"):
        result.save(folder)


@pytest.mark.parametrize(
    ("pattern", "damage", "words"),
    [
        ("results.json", lambda content: content[:200], "damaged"),
        ("results.json", lambda content: content.replace(b'"pass"', b'"fine"'), "damaged"),
        ("results.json", lambda content: content.replace(b'"folder": "', b'"folder": "../'), "damaged"),
        ("results.json", lambda content: content.replace(b'"format_version": 1', b'"format_version": 9'), "upgrade"),
        ("results.json", None, "no finished run"),
        ("draws-*/tap*.json", None, "damaged"),
        ("draws-*/*.nc", lambda content: content[:900], "damaged"),
        ("draws-*/*.nc", None, "missing"),
    ],
)
def test_a_damaged_run_gets_a_clear_message(folder, cli, pattern, damage, words):
    [path] = folder.glob(pattern)
    path.write_bytes(damage(path.read_bytes())) if damage else path.unlink()
    done = cli("report", folder, "--all-figures")
    assert done.returncode == 2
    assert words in done.stderr


@pytest.mark.parametrize(
    ("pattern", "damage"),
    [
        ("*.nc", None),
        ("*.nc", lambda content: content[:-1]),
        ("*.nc", lambda content: content[:-99] + bytes([content[-99] ^ 1]) + content[-98:]),
        ("tap*.json", lambda content: content.replace(b'"pass"', b'"fail"')),
        ("tap*.json", lambda content: content[:500]),
    ],
)
def test_only_a_whole_cell_is_reused(folder, pattern, damage):
    [path] = folder.glob(f"draws-*/{pattern}")
    if damage:
        path.write_bytes(damage(path.read_bytes()))
    with store.writing_run(folder, 1, [path.stem]) as writer:
        assert (writer.reuse(path.stem) is None) == bool(damage)


def test_an_empty_file_is_written_over_and_a_step_s_summary_is_added_to(folder, cli, monkeypatch):
    for name in ("run/report.html", "junit.xml", "summary.md"):
        Path(name).write_text("")
    assert cli("report", folder, "--junit", "junit.xml", "--markdown", "summary.md").returncode == 0
    assert all("truepost" in Path(name).read_text("utf-8") for name in ("run/report.html", "junit.xml", "summary.md"))
    Path("summary.md").write_text("# Mine")
    assert cli("report", folder, "--markdown", "summary.md").returncode == 2
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(Path("summary.md").resolve()))
    assert cli("report", folder, "--markdown", "summary.md").returncode == 0
    assert Path("summary.md").read_text("utf-8").startswith("# Mine\n## truepost: pass")


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no /dev/stdout")
def test_a_summary_may_go_to_standard_output(folder, cli):
    done = cli("report", folder, "--markdown", "/dev/stdout", "--junit", "/dev/null")
    assert (done.returncode, done.stdout[:17], "Report:" in done.stdout) == (0, "## truepost: pass", True)


def test_the_report_is_rebuilt_without_pymc(folder):
    (folder / "report.html").unlink()
    assert not {"pymc", "pytensor", "nutpie"} & modules_imported_by(
        "report", folder, "--figures", folder / "f", "--format", "svg"
    )
    assert "Effective sample size" in (folder / "report.html").read_text(encoding="utf-8")
    assert len(list((folder / "f").glob("*.svg"))) == 9


def test_check_does_not_replace_the_run_that_it_reads(folder, cli):
    [file] = folder.rglob("*.nc")
    done = cli("check", file, "--case", "tapwater", "--out", folder)
    assert (done.returncode, file.exists()) == (2, True)
    assert cli("check", file, "--case", "tapwater", "--out", "elsewhere").returncode == 0
    assert cli("diff", folder, "elsewhere").returncode == 0
    assert cli("check", file, "--case", "heights", "--out", "elsewhere").returncode == 1
    assert "no result with the same case" in cli("diff", folder, "elsewhere").stderr
