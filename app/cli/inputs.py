"""Turns the command line's texts into jobs and options."""

import shlex
import subprocess
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from contextlib import contextmanager
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

from truepost.cases.case import Case
from truepost.cases.errors import InputError
from truepost.cases.expressions import finite_numbers, split_statement
from truepost.cases.study import CaseEntry
from truepost.catalogue import ENTRIES, load_suite
from truepost.cli.options import CaseOptions
from truepost.plugins import PythonFile, load_plugin, names_a_model
from truepost.study import Job, alternative_priors, cases_of, jobs_named, with_distinct_names

DEFAULT_SUITE = "quick"
_CONNECT_SECONDS = 10


def load_plugins(paths: Sequence[Path] | None) -> list[PythonFile]:
    return [load_plugin(path) for path in paths or []]


def jobs(targets: Sequence[str], problem: CaseOptions) -> list[Job]:
    plugins = load_plugins(problem.plugin)
    return [replace(job, plugins=[*plugins, *job.plugins]) for job in _jobs(targets, problem)]


def _jobs(targets: Sequence[str], problem: CaseOptions) -> list[Job]:
    """Built-in names take --prior and --form in place of their own."""
    priors = alternative_priors(problem.prior or [])

    def from_options(builtin: str | None) -> list[Job]:
        fields = {name: getattr(problem, name) for name in ("data", "where", "decimal", "summary", "family", "form")}
        entry = CaseEntry(builtin=builtin, column=problem.column or [], **fields)
        return [Job(case) for case in cases_of(entry, priors=priors)]

    if not describes_a_case(problem):
        return [job for target in targets for job in jobs_named(target)]
    for target in targets:
        if target not in ENTRIES and jobs_named(target):
            raise InputError(f"{target} names its own data and priors, so those options don't apply.")
    return [job for target in targets or [None] for job in from_options(target)]  # type: ignore[list-item]


def suite_of(targets: Sequence[str], suite: str | None, problem: CaseOptions) -> str | None:
    """The one that `validate` runs, if it is given no cases."""
    if not (targets or describes_a_case(problem)):
        return suite or DEFAULT_SUITE
    if suite is not None:
        raise InputError("Give either --suite or cases of your own choice, not both.")
    return None


def jobs_to_validate(targets: Sequence[str], suite: str | None, problem: CaseOptions) -> list[Job]:
    if (suite := suite_of(targets, suite, problem)) is None:
        return jobs(targets, problem)
    plugins = load_plugins(problem.plugin)
    return [Job(case, built_in=True, plugins=plugins) for case in load_suite(suite)]


def model_target(model: str | None) -> list[str]:
    if model and not names_a_model(model):
        raise InputError(f"--model takes a Python file, as in my_model.py or my_model.py:name, not {model!r}.")
    return [model] if model else []


def cases(targets: Sequence[str], problem: CaseOptions) -> list[Case]:
    return [job.case for job in with_distinct_names(_at_least_one(targets, problem))]


def one_job(targets: Sequence[str], problem: CaseOptions) -> Job:
    return only(_at_least_one(targets, problem), "case")


def only[T](found: Sequence[T], what: str) -> T:
    if len(found) != 1:
        raise InputError(f"This command takes one {what}, but {len(found)} are named.")
    return found[0]


def name_map(pairs: Sequence[str] | None) -> dict[str, str]:
    return _pairs(pairs or [], "--map mu=mean")


def grid_bounds(texts: Sequence[str] | None) -> dict[str, Any]:
    example = "--bounds mu=140:160"
    return {name: tuple(finite_numbers(both, 2, example)) for name, both in _pairs(texts or [], example).items()}


def command_line(without: Sequence[str] = ()) -> str:
    """The command that repeats this run. `without` names options to leave out, each with its value."""
    join = subprocess.list2cmdline if sys.platform == "win32" else shlex.join
    kept = (
        word for before, word in pairwise(sys.argv) if before not in without and word.partition("=")[0] not in without
    )
    return join(["truepost", *(word for word in kept if word != "--resume")])


@contextmanager
def dask_executor(address: str | None) -> Iterator[Executor | None]:
    if address is None:
        yield None
        return
    try:
        from distributed import Client

        client = Client(address, timeout=_CONNECT_SECONDS)
    except ImportError:
        raise InputError("--scheduler needs Dask. Install truepost with its extra 'dask'.") from None
    except (OSError, ValueError) as problem:
        raise InputError(f"Can't reach a Dask scheduler at {address}: {problem}") from None
    with client:
        yield client.get_executor(pure=False)


def _at_least_one(targets: Sequence[str], problem: CaseOptions) -> list[Job]:
    if not (found := jobs(targets, problem)):
        raise InputError(
            "Name a problem: a built-in case such as tapwater, a study file, --model, --data or --summary."
        )
    return found


def describes_a_case(problem: CaseOptions) -> bool:
    return replace(problem, plugin=None) != CaseOptions()


def _pairs(texts: Sequence[str], example: str) -> dict[str, str]:
    pairs = dict(split_statement(text, ["="], example)[::2] for text in texts)
    if len(pairs) < len(set(texts)):
        raise InputError(f"A name is given twice in: {', '.join(texts)}.")
    return pairs
