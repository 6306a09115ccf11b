"""Plans an audit, and runs it in this process or in workers."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from truepost.cases.digests import deep_digest
from truepost.cases.errors import InputError, unknown
from truepost.cases.settings import DEFAULT_TIME_LIMIT
from truepost.comparisons.records import AUDIT, Record, Verdict, worst
from truepost.comparisons.running.task import as_reason, checked_seed
from truepost.reports import store, terminal
from truepost.reports.run import Run
from truepost.results import Result, Results
from truepost.saving import Outcome
from truepost.working import Place, Progress, Work, run_and_save


def names_to_audit(given: Sequence[str]) -> list[str]:
    """Those given, in any letter case, or else all that the installed PyMC has."""
    from truepost.comparisons.audit.run import every_name

    known = every_name()
    folded = {name.casefold(): own for name, own in known.items()}
    for name in given:
        if name.casefold() not in folded:
            raise InputError(unknown("distribution, transform or step method", name, known))
    return list(dict.fromkeys([folded[name.casefold()] for name in given] or known.values()))


def audit_here(names: Sequence[str], seed: int) -> Results:
    from truepost.comparisons.audit.run import audit_name

    names, records = names_to_audit(names), list[Record]()
    with terminal.progress("Auditing") as advance:
        for name in names:
            advance(len(records), len(names))
            records.append(audit_name(name, checked_seed(seed), len(names)))
    return results_of(records, seed)


def audit_own(distribution: Any, values: Sequence[Any], named: Mapping[str, Any], seed: int) -> Results:
    from truepost.comparisons.audit.own import audit_variable

    return results_of([audit_variable(distribution, values, named, checked_seed(seed))], seed)


def results_of(records: Sequence[Record], seed: int) -> Results:
    run = Run(verdict=worst(record.verdict for record in records), results=list(records), seed=seed)
    return Results(run, [Result(record, lambda: None, lambda: None) for record in records])


def audit_in_workers(
    names: Sequence[str],
    seed: int | None,
    place: Place,
    *,
    plugins: Sequence[Callable[[], Any]] = (),
    time_limit: float | None = None,
    command: str = "",
    progress: Progress = lambda done, total: None,
) -> Run:
    # Importing PyMC takes seconds, so a lone name is left to its worker to look up.
    names = names if len(names) == 1 else names_to_audit(names)
    used = checked_seed(place.seed_of(seed))
    work = [
        Work(
            store.file_name(name, deep_digest((AUDIT, name, used, len(names), plugins))),
            partial(_audited, name, used, len(names)),
            time_limit or DEFAULT_TIME_LIMIT,
            partial(_lost, name, used),
            plugins,
        )
        for name in names
    ]
    command += f" --seed {used}" * (seed is None and bool(command))
    return run_and_save(work, used, place, lambda records: Run(seed=used, command=command), progress)


def _audited(name: str, seed: int, names_in_run: int) -> Outcome:
    from truepost.comparisons.audit.run import audit_name

    return Outcome.of_record(audit_name(names_to_audit([name])[0], seed, names_in_run))


def _lost(name: str, seed: int, cause: str) -> Record:
    return Record(case=name, sampler=AUDIT, verdict=Verdict.ERROR, reasons=[as_reason(cause)], seed=seed)
