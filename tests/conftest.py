import os
import subprocess
import sys

import pytest
from support import SHARED

os.environ["MPLBACKEND"] = "agg"


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("the public data and draws in ../shared are absent")
    return SHARED


@pytest.fixture
def cli(tmp_path, monkeypatch, capfd):
    """Runs the command line in this process, in an empty folder."""
    from truepost.cli import main

    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["truepost", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return subprocess.CompletedProcess(arguments, stop.value.code, *capfd.readouterr())

    return run


@pytest.fixture(autouse=True)
def _registries_restored():
    """What one test registers must not show in another."""
    import truepost.families  # noqa: F401
    from truepost.cases.family import FAMILIES
    from truepost.cases.priors.distributions import KINDS
    from truepost.models.samplers.registry import SAMPLERS

    before = [(registry, dict(registry)) for registry in (KINDS, FAMILIES, SAMPLERS)]
    yield
    for registry, entries in before:
        registry.clear()
        registry.update(entries)
