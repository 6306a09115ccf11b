"""Exit code 1 means `fail` and nothing else, and Ctrl-C is never a verdict."""

import errno
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import pymc as pm
import pytest
from support import tapwater_draws

import truepost as tp
from truepost.comparisons.records import Record, Verdict
from truepost.reports.run import Run, Trap


class PanicException(BaseException):
    """As PyO3 defines it."""


def raising(problem):
    def function(*arguments, **options):
        raise problem

    return function


@pytest.mark.parametrize("problem", [PanicException("at"), SystemExit(0), SystemExit(1), MemoryError(), EOFError()])
def test_whatever_breaks_is_an_error(cli, monkeypatch, problem):
    tp.register_sampler("breaks", raising(problem))
    result = tp.validate("binomial", "breaks")
    assert (result.verdict, type(problem).__name__ in result.reasons[0]) == ("error", True)
    monkeypatch.setattr("truepost.analytic.families.counts.beta_binomial", raising(problem))
    done = cli("exact", "binomial")
    assert (done.returncode, done.stderr.count("\n")) == (4, 1)
    assert type(problem).__name__ in done.stderr


def test_a_plugin_that_exits_is_an_error(cli):
    Path("plugin.py").write_text("raise SystemExit")
    assert cli("validate", "binomial", "--plugin", "plugin.py").returncode == 4


def test_a_full_disk_is_an_error_and_no_bad_input(cli, monkeypatch):
    monkeypatch.setattr(Path, "write_bytes", raising(OSError(errno.ENOSPC, "No space left on device")))
    done = cli("exact", "binomial", "--out", "page")
    assert (done.returncode, "No space left" in done.stderr) == (4, True)


@pytest.mark.parametrize("unbuffered", ["", "1"])
@pytest.mark.parametrize("arguments", [["list"], ["list", "--json"], ["--help"], ["--version"]])
def test_a_closed_pipe_is_an_error(arguments, unbuffered):
    reader, writer = os.pipe()
    os.close(reader)
    command, environment = [sys.executable, "-m", "truepost", *arguments], os.environ | {"PYTHONUNBUFFERED": unbuffered}
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, env=environment)
    os.close(writer)
    assert (done.returncode, done.stderr.count(b"\n")) == (4, 1), done.stderr


@pytest.mark.parametrize(("verdict", "code"), [("fail", 0), ("pass", 1), ("error", 4)])
def test_a_trap_that_could_not_run_was_not_missed(verdict, code):
    record = Record(case="trap", sampler="any", verdict=Verdict(verdict), reasons=[])
    assert Run(results=[record], traps=[Trap("trap", "any", "", verdict == "fail")]).exit_code == code


@pytest.fixture
def ctrl_c():
    """Presses Ctrl-C after so many seconds, as a terminal would even where the tests run in the background."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield lambda seconds: threading.Timer(seconds, signal.raise_signal, [signal.SIGINT]).start()
    signal.signal(signal.SIGINT, previous)


def test_ctrl_c_is_no_verdict_whatever_the_sampler_catches(cli, ctrl_c):
    def stubborn(model, **settings):
        with suppress(BaseException):
            signal.raise_signal(signal.SIGINT)
        return tapwater_draws(1)

    tp.register_sampler("stubborn", stubborn)
    with pytest.raises(KeyboardInterrupt):
        tp.validate("tapwater", "stubborn")
    done = cli("calibrate", "tapwater", "--sampler", "stubborn")
    assert (done.returncode, done.stdout, done.stderr) == (130, "", "Interrupted.\n")
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_ctrl_c_stops_a_sampler_that_calls_pymc_again_and_again(ctrl_c):
    def chain_by_chain(model, **settings):
        ctrl_c(1)
        for _ in range(3):
            pm.sample(10**6, tune=0, chains=1, step=pm.Slice(model=model), model=model, progressbar=False)

    tp.register_sampler("chain-by-chain", chain_by_chain)
    started = time.monotonic()
    with pytest.raises(KeyboardInterrupt):
        tp.validate("binomial", "chain-by-chain")
    assert time.monotonic() - started < 30
