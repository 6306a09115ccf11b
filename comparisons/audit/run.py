"""Audits one distribution, transform or step method."""

import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from truepost.analytic.twins.targets import STEP_TARGETS
from truepost.cases.digests import digest
from truepost.cases.validation import Array
from truepost.comparisons.audit.draws import Judge, check_broadcasting, check_draws, check_mcmc
from truepost.comparisons.audit.findings import Findings, not_covered, record_of
from truepost.comparisons.audit.gradient import check_gradient
from truepost.comparisons.audit.subjects import BOUNDED, Subject, subjects_of, uses_of, with_bounds
from truepost.comparisons.audit.transform import check_transform
from truepost.comparisons.audit.values import check_batch, check_constants, check_method, check_vectors, example_of
from truepost.comparisons.records import CHECKS, Record
from truepost.comparisons.running.sampling import quietly
from truepost.models.audited import targets
from truepost.models.audited.distributions import distribution_names, missing_package
from truepost.models.audited.functions import Method
from truepost.models.samplers.interrupts import interruptible

type Checks = dict[str, Findings]

_STEP_EFFORT = 3000, 0.15


def every_name() -> dict[str, str]:
    """All that the installed PyMC has, each with the name that it is audited under."""
    return distribution_names() | {name: name for name in (*targets.transform_names(), *targets.step_names())}


def audit_name(name: str, seed: int, names_in_run: int) -> Record:
    if name in targets.step_names():
        return audited(name, lambda judge: _step(name, judge), seed, names_in_run)
    subjects = uses_of(name) if name in targets.transform_names() else subjects_of(name)
    if package := missing_package(name):
        return not_covered(name, f"it needs the package {package}, which is not installed")
    if not subjects:
        return not_covered(name, "truepost has no exact twin of it. `tp.audit` can still check a variable of it")
    run = _transform if name in targets.transform_names() else check_distribution
    return audited(name, lambda judge: run(subjects, judge), seed, names_in_run)


def audited(name: str, run: Callable[[Judge], Checks], seed: int, names_in_run: int) -> Record:
    started, rng = time.perf_counter(), np.random.default_rng(int(digest(seed, name), 16))
    with interruptible(), quietly():
        record = record_of(name, run(Judge(rng, names_in_run)))
    return replace(record, seed=seed, seconds=time.perf_counter() - started)


def check_distribution(subjects: Sequence[Subject], judge: Judge) -> Checks:
    checks = {name: Findings() for name in CHECKS}
    first = subjects[0].trials[0].exact
    proper = first.scalar is None or first.scalar.proper
    for subject in subjects:
        main = subject is subjects[0]
        _density(subject, checks["density"], checks["gradient"], in_a_batch=main)
        check_constants(subject, checks["density"])
        check_vectors(subject, "logp", checks["density"])
        for method in ("logcdf", "icdf") if first.scalar and proper else ():
            check_method(subject, method, checks[method])
            if main and checks[method].tested:
                check_vectors(subject, method, checks[method])
        if proper:
            check_draws(subject, checks["draws"], judge, thorough=main)
        if main and checks["draws"].tested:
            check_broadcasting(subject, checks["draws"], judge)
        if checks["density"].ran:
            check_transform(subject, checks["transform"])
    for kind in BOUNDED if checks["logcdf"].ran else ():
        _bounded(kind, subjects[0], checks[kind.lower()], judge)
    if proper and checks["density"].ran:
        check_mcmc(subjects, checks["mcmc"], judge)
    for name, findings in checks.items():
        findings.absent = findings.absent or _why_not(name, checks, proper, first.scalar is not None)
    return checks


def _why_not(check: str, checks: Checks, proper: bool, scalar: bool) -> str:
    if checks["density"].absent and check != "draws":
        return checks["density"].absent
    if not proper and check in ("logcdf", "icdf", "truncated", "censored", "draws", "mcmc"):
        return "it is improper"
    if not scalar and check in ("logcdf", "icdf", "truncated", "censored"):
        return "it is multivariate"
    return "PyMC has no logcdf of it" if check in ("truncated", "censored") and checks["logcdf"].absent else ""


def _density(subject: Subject, density: Findings, gradient: Findings, in_a_batch: bool = False) -> None:
    with density.attempt(f"logp of {subject.trials[0].title}"):
        function = Method(subject.build, "logp", example_of(subject.trials[0], "logp"), slopes=True)
        check_method(subject, "logp", density, function)
        if in_a_batch:
            check_batch(subject, function, density)
        check_gradient(subject, function, gradient)


def _bounded(kind: str, whole: Subject, findings: Findings, judge: Judge) -> None:
    if "from" in whole.ordinary[0]:
        findings.absent = "it has bounds already"
        return
    if not (subject := with_bounds(kind, whole)).ordinary:
        findings.absent = "it has too few values to put bounds between"
        return
    with findings.attempt(subject.trials[0].title, loud=True):
        subject.build(subject.ordinary[0])
    if not findings.absent:
        _density(subject, findings, findings)
        check_draws(replace(subject, extreme=[]), findings, judge, optional=True)


def _transform(subjects: Sequence[Subject], judge: Judge) -> Checks:
    checks: Checks = defaultdict(Findings)
    for subject in subjects:
        check_transform(subject, checks["transform"])
    check_mcmc(subjects, checks["mcmc"], judge)
    return checks


def _step(name: str, judge: Judge) -> Checks:
    findings = Findings()
    for target, model in targets.step_targets(name).items():
        title = f"{name}'s draws of {', '.join(own.name for own in model.free_RVs)} in the model {target!r}"

        def source(length: int, seed: int, model: object = model) -> list[Array]:
            draws = targets.sample(model, length, seed, name)
            return [np.concatenate([own.reshape(*own.shape[:2], -1) for own in draws], axis=-1)]

        with findings.attempt(title):
            judge(findings, title, [STEP_TARGETS[target]], source, _STEP_EFFORT)
    return {"mcmc": findings}
