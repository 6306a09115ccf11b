"""The ways to name a problem, which every command shares: built-in names, study files, data or a summary."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from truepost.cases.case import Case
from truepost.cases.errors import InputError
from truepost.cases.families.own import OwnModel
from truepost.cases.loading import data_from_file, data_from_summary
from truepost.cases.priors.prior import Prior
from truepost.cases.priors.text import JOINT, read_statements
from truepost.cases.settings import Settings
from truepost.cases.study import CaseEntry, as_list, read_study
from truepost.catalogue import load_case
from truepost.plugins import ModelFile, PythonFile, load_plugin, names_a_model

if TYPE_CHECKING:
    from truepost.cases.family import Data


@dataclass(frozen=True)
class Job:
    """A case, and what a study file chose for it."""

    case: Case
    samplers: Sequence[str] = ()
    settings: Settings = field(default_factory=Settings)
    seed: int | None = None
    built_in: bool = False
    plugins: Sequence[PythonFile] = ()


def jobs_named(target: Any) -> list[Job]:
    """The one job of a case, a model or its file, or a built-in name, or those of a study file."""
    if case := Case.of(target):
        return [Job(case)]
    if names_a_model(str(target)):
        return [Job(model_case(str(target)))]
    if (path := Path(str(target))).suffix.lower() == ".toml":
        return _study_jobs(path)
    if path.suffix and path.is_file():
        raise InputError(f"{target} is neither a built-in case nor a study (.toml). For data, write --data {target}.")
    return [Job(load_case(str(target)), built_in=True)]


def model_case(address: str, folder: Path = Path(), name: str | None = None, about: str = "") -> Case:
    """The model in "file.py" or "file.py:name"."""
    file = ModelFile.named(address, folder)
    usual = file.file.path.stem + ("" if file.name == "model" else f":{file.name}")
    return Case(OwnModel(file), name=name or usual, about=about)


def cases_of(entry: CaseEntry, folder: Path = Path(), priors: Sequence[Prior] = ()) -> list[Case]:
    """One case for each of `priors`, or for the entry's own."""
    sources = [name for name in ("builtin", "data", "summary", "model") if getattr(entry, name) is not None]
    if len(sources) != 1:
        raise InputError("Give exactly one of: a built-in case, data, a summary, or a model.")
    if entry.data is None and (entry.column or entry.where or entry.decimal):
        raise InputError("column, where and decimal apply only to a data file.")
    priors = priors or ([Prior.read(entry.prior)] if entry.prior is not None else [])
    if entry.model is not None:
        if priors or entry.form or entry.family != "normal":
            raise InputError("A model of your own has its priors in it, and takes no prior, family or form.")
        return [model_case(entry.model, folder, entry.name, entry.about)]
    if entry.builtin is not None:
        base = load_case(entry.builtin)
        about = entry.about or ("" if priors else base.about)
        return _cases(base.data, priors or [base.prior], entry.name or base.name, about, entry.form or base.form, 0)
    if not priors:
        raise InputError(
            'Give a prior, such as --prior Reference, or --prior "mu ~ Normal(178, 20)" and one for sigma.'
        )
    if entry.summary is not None:
        data, left_out, name = data_from_summary(entry.summary, entry.family), 0, "summary"
    else:
        path = "-" if entry.data == "-" else folder / str(entry.data)
        options = {"family": entry.family, "where": entry.where, "decimal": entry.decimal}
        data, left_out = data_from_file(path, as_list(entry.column), **options)  # type: ignore[arg-type]
        name = "stdin" if entry.data == "-" else Path(path).stem
    return _cases(data, priors, entry.name or name, entry.about, entry.form, left_out)


def alternative_priors(texts: Sequence[str]) -> list[Prior]:
    """Statements in order make one prior; a joint prior, or a parameter named again, starts another."""
    groups: list[dict[str, Any]] = []
    for parameter, distribution in (statement for text in texts for statement in read_statements(text)):
        if not groups or parameter == JOINT or groups[-1].keys() & {parameter, JOINT}:
            groups.append({})
        groups[-1][parameter] = distribution
    return [Prior.read(group) for group in groups]


def with_distinct_names(jobs: Sequence[Job]) -> list[Job]:
    """A task's seed and files come from its name, so a repeated name gets a number."""
    taken, named = set[str](), []
    for job in jobs:
        case, name, number = job.case, job.case.name, 1
        while name in taken:
            number += 1
            name = f"{case.name} ({number})"
        taken.add(name)
        renamed = Case(case.data, case.prior, name=name, about=case.about, form=case.form, left_out=case.left_out)
        named.append(replace(job, case=renamed))
    return named


def _cases(data: "Data", priors: Sequence[Prior], name: str, about: str, form: str | None, left_out: int) -> list[Case]:
    names = [name] if len(priors) == 1 else [f"{name}, prior {at + 1}" for at in range(len(priors))]
    return [
        Case(data, prior, name=own, about=about, form=form, left_out=left_out)
        for prior, own in zip(priors, names, strict=True)
    ]


def _study_jobs(path: Path) -> list[Job]:
    study = read_study(path)
    plugins = [load_plugin(path.parent / plugin) for plugin in as_list(study.plugins)]
    jobs = []
    for number, entry in enumerate(study.case, 1):
        try:
            [case] = cases_of(entry, path.parent)
        except InputError as problem:
            raise type(problem)(f"{path.name}, case {entry.name or number}: {problem}") from None
        jobs.append(
            Job(case, as_list(entry.samplers or study.samplers), entry.over(study), study.seed, plugins=plugins)
        )
    return jobs
