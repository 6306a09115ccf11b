"""An audit's grid of names and checks, and the list of what it did not check."""

from collections import defaultdict
from collections.abc import Sequence

from truepost.comparisons.records import CHECKS, Record, Verdict
from truepost.reports.tables import MARKS, NOTHING, TextTable, worst_first

KEY = f"{', '.join(f'{mark} {verdict}' for verdict, mark in MARKS.items())}, {NOTHING} not checked, as listed below."


def mark(record: Record, check: str) -> str:
    verdict = own.verdict if (own := record.checks.get(check)) else None
    return MARKS[verdict] if verdict else NOTHING


def grid(records: Sequence[Record]) -> TextTable:
    rows: list[list[str | Verdict]] = [
        [record.case, record.verdict, *(mark(record, check) for check in CHECKS)]
        for record in (records[at] for at in worst_first(records))
    ]
    return TextTable(["Name", "Verdict", *CHECKS], rows, 2 + len(CHECKS))


def details(record: Record) -> TextTable:
    rows: list[list[str | Verdict]] = [
        [name, own.verdict or NOTHING, own.detail if own.verdict in (None, Verdict.PASS) else "See above"]
        for name, own in record.checks.items()
    ]
    return TextTable(["Check", "Verdict", "What was tested, or why not"], rows, 3)


def not_checked(records: Sequence[Record]) -> list[str]:
    """Names that were left out whole, then each reason for an empty cell with the names that it holds for."""
    groups = defaultdict(list)
    for record in records:
        reasons = defaultdict(list)
        for name, own in record.checks.items():
            if own.verdict is None:
                reasons[own.detail].append(name)
        for reason, checks in reasons.items():
            groups[", ".join(checks), reason].append(record.case)
    return [
        *(f"{record.case}. {record.reasons[0]}" for record in records if not record.checks),
        *(f"{checks}, since {reason}: {', '.join(names)}." for (checks, reason), names in sorted(groups.items())),
    ]
