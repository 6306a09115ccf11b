"""A run as JUnit XML and as a Markdown summary."""

import re
from xml.etree import ElementTree

from truepost.comparisons.records import Verdict
from truepost.reports import audit_tables, tables
from truepost.reports.run import Run
from truepost.reports.tables import MARKS, TextTable

JUNIT_MARK, MARKDOWN_MARK = '<testsuites name="truepost"', "## truepost: "


def junit_xml(run: Run) -> bytes:
    """An inconclusive result is a failure here: a skipped test would show as green."""
    outcomes = [(r.case, r.sampler, r.seconds, r.verdict, [*r.reasons, r.advice, *r.notes]) for r in run.results]
    if run.traps:
        outcomes = [
            (*own[:3], verdict, [f"Expected: {trap.expectation}", *own[4]])
            for own, trap, verdict in zip(outcomes, run.traps, run.trap_verdicts, strict=True)
        ]
    if found := run.calibration:
        outcomes = [(found.case, f"calibration of {found.sampler}", 0.0, found.verdict, [tables.headline(run)])]
    verdicts = [outcome[3] for outcome in outcomes]
    counts = {
        "name": "truepost",
        "tests": str(len(verdicts)),
        "failures": str(verdicts.count(Verdict.FAIL) + verdicts.count(Verdict.INCONCLUSIVE)),
        "errors": str(verdicts.count(Verdict.ERROR)),
    }
    root = ElementTree.Element("testsuites", counts)
    suite = ElementTree.SubElement(root, "testsuite", counts, timestamp=run.created)
    for case, sampler, seconds, verdict, lines in outcomes:
        test = ElementTree.SubElement(
            suite, "testcase", classname=_plain(case), name=_plain(sampler), time=f"{seconds:.3f}"
        )
        if verdict is Verdict.PASS:
            detail = ElementTree.SubElement(test, "system-out")
        else:
            tag = "error" if verdict is Verdict.ERROR else "failure"
            detail = ElementTree.SubElement(test, tag, type=verdict.value, message=_plain(lines[0]))
        detail.text = "\n".join(map(_plain, filter(None, lines)))
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, encoding="utf-8", xml_declaration=True)) + b"\n"


def markdown(run: Run) -> bytes:
    table = (
        tables.ranks(run.calibration)
        if run.calibration
        else tables.traps(run)
        if run.traps
        else audit_tables.grid(run.results)
        if run.is_audit
        else tables.overview(run.results)
    )
    lines = [
        f"{MARKDOWN_MARK}{run.verdict}",
        "",
        _escaped(tables.headline(run)),
        "",
        *markdown_table(table),
        "",
    ]
    lines += [
        f"- **{_escaped(record.case)}, {_escaped(record.sampler)}**:"
        f" {_escaped(' '.join([*record.reasons, record.advice]))}"
        for record in run.results
        if record.verdict is not Verdict.PASS
    ]
    left_out = audit_tables.not_checked(run.results) if run.is_audit else []
    lines += [f"- Not checked: {_escaped(line)}" for line in left_out]
    return "\n".join([*lines, *(["", _escaped(run.not_covered)] if run.not_covered else []), ""]).encode()


def markdown_table(table: TextTable) -> list[str]:
    rules = [":--" if at < table.text_columns else "--:" for at in range(len(table.headings))]
    rows = [
        [f"{MARKS[cell]} {cell}" if isinstance(cell, Verdict) else _escaped(cell) for cell in row]
        for row in (table.headings, *table.rows)
    ]
    return [f"| {' | '.join(row)} |" for row in (rows[0], rules, *rows[1:])]


def _plain(text: str) -> str:
    """XML has no way to write most control characters."""
    return "".join(character if character.isprintable() else " " for character in text)


def _escaped(text: str) -> str:
    text = re.sub(r"([\\`*_\[\]|~$#!@])", r"\\\1", _plain(text))
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
