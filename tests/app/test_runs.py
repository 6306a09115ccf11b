import json
import signal
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path

import psutil
import pytest

import truepost as tp
from truepost.models.samplers.registry import SAMPLERS

PLUGIN = """
import os, pathlib, time
import numpy as np
import truepost as tp

def exact(model, *, draws, tune, chains, seed):
    print("chatter")
    with open("calls.txt", "a") as calls:
        calls.write("x")
    return {"p": np.random.default_rng(seed).beta(8, 5, (chains, draws))}

def waits(model, **settings):
    pathlib.Path("waiting").touch()
    while not pathlib.Path("go").exists():
        time.sleep(0.05)
    return exact(model, **settings)

tp.register_sampler("exact", exact)
tp.register_sampler("waits", waits)
tp.register_sampler("raises", lambda *model, **settings: 1 / 0)
tp.register_sampler("exits", lambda *model, **settings: exit(0))
tp.register_sampler("dies", lambda *model, **settings: os._exit(9))
"""


@pytest.fixture(autouse=True)
def _plugin(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("plugin.py").write_text(PLUGIN)


def validate(*samplers):
    return ["validate", "binomial", "--plugin", "plugin.py", *(f"--sampler={name}" for name in samplers)]


PLANTED = """
import pymc as pm

def biased(*arguments, sample=pm.sample, **options):
    fit = sample(*arguments, **options)
    fit.posterior["p"] = 0.97 * fit.posterior["p"]
    return fit

pm.sample = biased
"""


def test_a_plugin_that_plants_a_bug_in_pm_sample_fails_the_default_run(cli, monkeypatch):
    import pymc as pm

    monkeypatch.setattr(pm, "sample", pm.sample)
    Path("planted.py").write_text(PLANTED)
    done = cli("validate", "binomial", "--plugin", "planted.py", "--seed", 1)
    assert done.returncode == 1
    assert "pm.sample (nutpie)" in done.stdout
    assert "pm.sample (nutpie)" in Path("truepost-out/report.html").read_text(encoding="utf-8")


def test_workers_take_up_a_sitecustomize_and_pymc_s_nuts_starts_processes_there(cli, monkeypatch):
    monkeypatch.setattr("truepost.comparisons.running.workers.core_count", lambda: 2)
    monkeypatch.setenv("PYTHONPATH", str(Path.cwd()))
    counted = """
import sys
if "serve()" in sys.orig_argv[-1]:
    import multiprocessing.process
    def start(self, start=multiprocessing.process.BaseProcess.start):
        open("chains.txt", "a").write(self.name + " ")
        start(self)
    multiprocessing.process.BaseProcess.start = start
    import planted
"""
    Path("planted.py").write_text(PLANTED.replace("0.97", "0.8"))
    Path("sitecustomize.py").write_text(counted)
    done = cli("validate", "binomial", "--sampler=nuts", "--draws=500", "--tune=200", "--chains=2", "--seed=1")
    assert done.returncode == 1
    assert {"worker_chain_0", "worker_chain_1"} <= set(Path("chains.txt").read_text().split())


def test_each_study_keeps_its_own_seed():
    from truepost.runner import Options, describe_run, plan_tasks
    from truepost.study import jobs_named

    for seed in (1, 2):
        Path(f"{seed}.toml").write_text(f'seed = {seed}\n[[case]]\nbuiltin = "binomial"')
    jobs = [*jobs_named("1.toml"), *jobs_named("2.toml"), *jobs_named("tapwater")]
    tasks = plan_tasks(jobs, Options())
    assert [task.run_seed for task in tasks] == [1, 2, 1]
    assert "--seed" not in describe_run(tasks, Options(command="truepost validate")).command
    assert [task.run_seed for task in plan_tasks(jobs, Options(seed=5))] == [5, 5, 5]


def test_resume_repeats_a_task_whose_plugin_changed(cli):
    for edit, calls in (("", "x"), ("", "x"), ("# edited", "xx")):
        Path("plugin.py").write_text(PLUGIN + edit)
        assert cli(*validate("exact"), "--seed=1", "--draws=2000", "--resume").returncode == 0
        assert Path("calls.txt").read_text() == calls


def test_a_crash_or_a_missing_package_costs_only_its_own_task(cli):
    SAMPLERS["absent"] = replace(SAMPLERS["nuts"], name="absent", requires="no_such_package")
    done = cli(*validate("dies", "raises", "exits", "absent", "exact"), "--json", "--seed", 1)
    results = json.loads(done.stdout)["results"]
    assert (done.returncode, [result["verdict"] for result in results]) == (4, ["error"] * 4 + ["pass"])
    for result, cause in zip(results, ("crashed", "ZeroDivisionError", "SystemExit", "not installed"), strict=False):
        assert cause in result["reasons"][0]
    assert cli("report", "truepost-out").returncode == 4


def test_a_hang_ends_at_the_time_limit(cli):
    done = cli(*validate("waits"), "--time-limit", 1)
    assert done.returncode == 4
    assert "time limit of 1 s" in done.stdout


@pytest.mark.parametrize("how", ["interrupt", "kill"])
def test_a_stopped_run_leaves_no_worker_and_resumes_with_the_rest(cli, how):
    if how == "interrupt" and sys.platform == "win32":
        pytest.skip("Windows has no SIGINT for one process")
    arguments = [*validate("exact", "waits"), "--workers=1"]
    # A job in the background inherits an ignored SIGINT, which a terminal's would not.
    start = (
        "import signal; signal.signal(signal.SIGINT, signal.default_int_handler); from truepost.cli import main; main()"
    )
    process = psutil.Popen([sys.executable, "-c", start, *arguments], stderr=subprocess.DEVNULL)
    deadline = time.monotonic() + 120
    while not (Path("waiting").exists() and list(Path().glob("truepost-out/*/binomial-exact*.json"))):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    children = process.children(recursive=True)
    process.send_signal(signal.SIGINT) if how == "interrupt" else process.kill()
    assert process.wait(20) == 130 if how == "interrupt" else process.wait(20) != 0
    while any(child.is_running() and child.status() != psutil.STATUS_ZOMBIE for child in children):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    assert children
    if how == "kill":
        Path("go").touch()
        assert cli(*arguments, "--resume").returncode == 0
        assert Path("calls.txt").read_text() == "xx"
        assert len(list(Path("truepost-out").glob("draws-*"))) == 1


def sampled_mean(result):
    return result.parameters["rate"].estimates["mean"].sampled


@pytest.mark.slow
def test_results_do_not_depend_on_order_workers_or_executor():
    from distributed import LocalCluster

    alone = tp.validate("poisson-rate", seed=3, draws=500)
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        pooled = tp.run(["poisson-no-events", "poisson-rate"], seed=3, draws=500, executor=pool, out="a")
    with LocalCluster(n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
        command = [
            "validate",
            "poisson-rate",
            "--seed=3",
            "--draws=500",
            "--out=b",
            f"--scheduler={cluster.scheduler_address}",
        ]
        subprocess.run([sys.executable, "-m", "truepost", *command], check=True, timeout=120)
    assert sampled_mean(alone) == sampled_mean(pooled[1]) == sampled_mean(tp.load_run("b")[0])
    assert sampled_mean(alone) != sampled_mean(tp.validate("poisson-rate", seed=4, draws=500))
    assert not tp.diff("a", "b").regression


def test_all_means_every_installed_sampler():
    from truepost.runner import Options, plan_tasks
    from truepost.study import jobs_named

    SAMPLERS["numpyro"] = replace(SAMPLERS["numpyro"], requires="no_such_package")
    names = [task.sampler.name for task in plan_tasks(jobs_named("tapwater"), Options(samplers=["all"]))]
    assert names == [
        "pm.sample",
        "nutpie",
        "nuts",
        "hmc",
        "metropolis",
        "demetropolisz",
        "slice",
        "smc",
        "advi",
        "fullrank-advi",
    ]


def test_the_worst_data_set_of_a_calibration_can_be_rerun(cli):
    arguments = ["calibrate", "poisson-rate", "--datasets", 25, "--seed", 2, "--json"]
    whole = json.loads(cli(*arguments).stdout)
    number = whole["calibration"]["worst_dataset"]
    again = json.loads(cli(*arguments, "--dataset", number).stdout)
    assert (whole["verdict"], whole["calibration"]["sampler"]) == ("pass", "nutpie")
    assert tp.load_run("truepost-out").calibration.worst_dataset == number
    assert tp.load_run(f"truepost-out/dataset-{number}")[0].case == f"poisson-rate #{number}"
    assert again["results"][0]["parameters"] == whole["results"][0]["parameters"]


def test_the_centred_funnel_fails_and_says_why():
    result = tp.validate("eight-schools-centered", seed=1)
    assert (result.verdict, result.density.agrees) == ("fail", True)
    assert "of tau" in result.reasons[0]
    assert "below" in result.reasons[0]


@pytest.mark.slow
@pytest.mark.parametrize("suite", ["quick", "full", "traps"])
def test_the_suites_run_as_described(cli, suite):
    done = cli("validate", "--suite", suite)
    assert done.returncode == 0, done.stdout


def test_a_suite_gives_its_integer_case_only_to_samplers_that_take_integers():
    from truepost.runner import Options, plan_tasks
    from truepost.study import jobs_named

    tasks = plan_tasks(jobs_named("unknown-total"), Options(samplers=["nutpie", "pm.sample"], suite="quick"))
    assert [task.sampler.name for task in tasks] == ["pm.sample"]
