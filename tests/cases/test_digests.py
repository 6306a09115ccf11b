import os
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from support import EXAMPLES

import truepost as tp
from truepost.comparisons.running.task import Settings, Task, fingerprint
from truepost.models.samplers.registry import SAMPLERS

# As truepost 0.1.0 saved them; `diff` pairs results by these.
SAVED = {
    "7a120a4953bbd952": tp.load_case("tapwater"),
    "a941f709195e4c04": tp.load_case("binomial"),
    "d9c7fdf0b5890ea0": tp.load_case("poisson-rate"),
    "0f719fa039e567f4": tp.load_case("two-groups"),
    "82b9af9a09665ea6": tp.load_case("eight-schools"),
    "85d567fb937af694": tp.Case([1, 2, 4.5], "Reference"),
    "5281dd753a34b778": tp.Case(tp.TwoGroups([1, 2, 4], [2, 3, 7]), "Reference"),
    "048126ed2f7a3447": tp.Case(tp.Regression([0, 1, 2, 3], [1, 2, 2, 5]), "Reference"),
}


def test_saved_fingerprints_still_pair():
    assert [fingerprint(case) for case in SAVED.values()] == list(SAVED)


class Held(tp.Data):
    family = "held"
    check_prior = describe = print

    def __init__(self, y):
        self.y = y


def key(data=1, prior="Reference", sampler="nutpie"):
    return Task(tp.Case(Held(data), prior), SAMPLERS[sampler], Settings(), 1).key


@pytest.mark.parametrize(
    "wrap",
    [
        pd.Series,
        lambda y: pd.DataFrame({"y": y, "g": "a"}),
        lambda y: [{"y": y}],
        lambda y: (y, 1),
        lambda y: SimpleNamespace(inner=SimpleNamespace(y=pd.Series(y).astype("category"))),
        lambda y: y.astype(object),
    ],
)
def test_one_changed_value_among_many_shows(wrap):
    def hashes(middle):
        y = np.arange(5000.0)
        y[2500] = middle
        return key(wrap(y)), fingerprint(tp.Case(Held(wrap(y)), "Reference"))

    assert hashes(0.5) == hashes(0.5)
    assert not set(hashes(0.5)) & set(hashes(0.5 + 1e-12))


@pytest.mark.parametrize(
    "source",
    [
        "def f(a=1, **rest): return {}",
        "def f(a={}, **rest): return a",
        "BIAS = [{}]\ndef helper(): return [x for x in BIAS]\ndef f(a=1, **rest): return helper()",
        "f = (lambda bias: lambda a=1, **rest: bias)({})",
        "import functools\n@functools.cache\ndef helper(): return {}\ndef f(a=1, **rest): return helper()",
        "class F:\n def __call__(self, a=1): return self.b\n @property\n def b(self): return {}\nf = F()",
    ],
)
def test_changed_code_shows(source):
    def keys(number):
        exec(source.format(number), defined := {"__name__": "mine"})
        tp.register_sampler("mine", defined["f"])
        kind = tp.register_distribution("Mine", exact=lambda a: a, pymc=defined["f"])
        return key(sampler="mine"), key(prior={"mu": kind(1)})

    assert keys(1) == keys(1)
    assert not set(keys(1)) & set(keys(2))


def test_keys_are_the_same_in_every_process():
    code = f"""
import runpy, truepost as tp
from truepost.comparisons.running.task import Task, Settings
from truepost.models.samplers.registry import SAMPLERS
from scipy import stats
waits = runpy.run_path({str(EXAMPLES / "waiting_times.py")!r})["WaitingTimes"]
runpy.run_path({str(EXAMPLES / "own_sampler.py")!r})
frozen = stats.norm(0, 1)
tp.register_sampler("mine", lambda name: name in {{"a", "b", "c"}} and frozen.rvs() and stats.t)
cases = tp.Case(waits([1, 2]), "rate ~ Gamma(2, 10)"), *tp.load_suite("quick")
print([Task(case, sampler, Settings(), 1).key for case in cases for sampler in SAMPLERS.values()])
"""
    one, other = (
        subprocess.check_output([sys.executable, "-c", code], env=os.environ | {"PYTHONHASHSEED": seed})
        for seed in "12"
    )
    assert one == other


def test_a_file_s_hash_covers_the_user_s_modules_that_it_imports(tmp_path, monkeypatch):
    from truepost.cases.digests import deep_digest
    from truepost.plugins import PythonFile

    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "plugin.py").write_text("def sample():\n    import numpy, first")
    (tmp_path / "first.py").write_text("import second")
    found = []
    for shift in (1, 2, 1):
        (tmp_path / "second.py").write_text(f"import first\nSHIFT = {shift}")
        found.append(deep_digest(PythonFile.read(tmp_path / "plugin.py")))
    assert found[0] == found[2] != found[1]
