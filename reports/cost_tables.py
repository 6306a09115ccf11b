"""What each sampler's accuracy cost, in time and in gradients."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import geometric_mean

from truepost.comparisons.records import LOW_ERROR, Efficiency, Record, Verdict
from truepost.reports.tables import NOTHING, TextTable, sampler_title, shown

NOTE = (
    "Real ESS is the number of independent draws that would have erred as much against the exact answer. It comes from "
    "a few chains, so it is good to about a factor of two. Times include compilation and tuning, and gradients don't. "
    f"Low error is reached when a typical chain's largest squared standardised error stays under {LOW_ERROR}."
)


def compared(records: Sequence[Record]) -> list[tuple[Record, Efficiency]]:
    """Those with a cost, if they are of several samplers."""
    costed = [(own, own.efficiency) for own in records if own.efficiency and own.sampling_seconds]
    return costed if len({own.sampler for own, _ in costed}) > 1 else []


def _per_second(size: float, record: Record) -> float:
    return size / (record.sampling_seconds or 1)


def ranking(records: Sequence[Record]) -> TextTable:
    """Samplers by what their real error is worth per second, as geometric means over the cases."""
    groups, rows = defaultdict(list), []
    for record, found in compared(records):
        groups[sampler_title(record)].append((record, found))
    for name, own in groups.items():
        real = geometric_mean(_per_second(found.real_ess, record) for record, found in own)
        reported = geometric_mean(_per_second(found.ess, record) for record, found in own)
        rates = [found.real_ess_per_gradient or 0 for _, found in own]
        passed = sum(record.verdict is Verdict.PASS for record, _ in own)
        per_gradient = f"{geometric_mean(rates):.2g}" if all(rates) else NOTHING
        rows.append((-real, [name, f"{real:,.0f}", per_gradient, f"{reported:,.0f}", f"{passed} of {len(own)}"]))
    headings = ["Sampler", "Real ESS per second", "Real ESS per gradient", "ArviZ ESS per second", "Passed"]
    return TextTable(headings, [row for _, row in sorted(rows)])


def by_case(records: Sequence[Record]) -> TextTable:
    rows: list[list[str | Verdict]] = [
        [
            record.case,
            sampler_title(record),
            record.verdict,
            f"{_per_second(found.real_ess, record):,.0f}",
            shown(found.real_ess_per_gradient, ".2g"),
            _to_low_error(found),
        ]
        for record, found in compared(records)
    ]
    headings = ["Case", "Sampler", "Verdict", "Real ESS per second", "Real ESS per gradient", "Gradients to low error"]
    return TextTable(headings, rows, 3)


def _to_low_error(found: Efficiency) -> str:
    if found.gradients_to_low_error:
        return f"{found.gradients_to_low_error:,.0f}"
    return "not reached" if found.gradients and found.lengths else NOTHING


def sentence(record: Record) -> str:
    """Of one result, if its gradients were counted."""
    if not ((found := record.efficiency) and found.gradients):
        return ""
    timed = f", and {_per_second(found.real_ess, record):,.0f} per second" * bool(record.sampling_seconds)
    low = f" Gradients to low error, in one chain: {_to_low_error(found)}." * bool(found.lengths)
    return f"Real ESS: {found.real_ess_per_gradient:.2g} per gradient{timed}.{low}"
