"""What commands print and write at their end, and their exit codes."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Any

from truepost.cli.exits import Finished
from truepost.cli.options import Output
from truepost.comparisons.records import Record, Verdict, worst
from truepost.comparisons.summaries.plot_data import Answer
from truepost.reports import tables, terminal
from truepost.reports.run import Run, as_expected, to_json

if TYPE_CHECKING:
    from truepost.comparisons.diff import Difference


@contextmanager
def progress(title: str) -> Iterator[Callable[[int, int], None]]:
    """Whatever libraries print meanwhile goes to standard error too."""
    with redirect_stdout(sys.stderr), terminal.progress(title) as advance:
        yield advance


def print_json(value: Any) -> None:
    # An unbuffered stream may take only a part, and say nothing of a full disk until it is given the rest.
    rest = memoryview(to_json(value) + b"\n")
    while rest:
        rest = rest[sys.stdout.buffer.write(rest) :]


def check(output: Output) -> None:
    """Refuse someone else's file before any work is done."""
    from truepost.reports import ci, files

    for path, mark in ((output.junit, ci.JUNIT_MARK), (output.markdown, ci.MARKDOWN_MARK)):
        if path:
            files.check_extra(path, mark)


def finish(run: Run, out: Path, output: Output) -> None:
    from truepost.reports import ci, files, store

    if output.junit:
        files.write_extra(output.junit, ci.junit_xml(run), ci.JUNIT_MARK)
    if output.markdown:
        files.write_extra(output.markdown, ci.markdown(run), ci.MARKDOWN_MARK)
    if output.json:
        print_json(run)
    else:
        terminal.print_run(console := terminal.make_console(), run)
        for line in filter(None, [f"Report: {out / store.REPORT}", run.not_covered]):
            terminal.say(console, line)
    raise Finished(run.exit_code)


def finish_answers(answers: Sequence[Answer], out: Path | None, json: bool) -> None:
    if json:
        print_json(answers[0] if len(answers) == 1 else {"answers": answers})
        return
    terminal.print_answers(console := terminal.make_console(), answers)
    if out is not None:
        terminal.say(console, f"Report: {out / 'report.html'}")


def finish_diff(difference: "Difference", json: bool) -> None:
    if json:
        print_json(difference)
    else:
        console = terminal.make_console()
        if difference.versions:
            rows = [[name, old or "none", new or "none"] for name, (old, new) in difference.versions.items()]
            terminal.print_table(console, tables.TextTable(["Library", "Old", "New"], rows, 3))
        for change in difference.changes:
            terminal.say(
                console,
                f"{'Regression' if change.regression else 'Change'} in {change.case}, {change.sampler}:"
                f" {change.description}",
            )
        versions = "" if difference.versions else " The library versions are the same."
        terminal.say(
            console,
            f"{'A' if difference.regression else 'No'} regression in the {difference.compared} results"
            f" compared.{versions}",
        )
    raise Finished(int(difference.regression))


def finish_selftest(found: Sequence[tuple[Record, Verdict]], seed: int, json: bool) -> None:
    records = [record for record, _ in found]
    planted = [record for record, expected in found if expected is not Verdict.PASS]
    verdict = worst(as_expected(record, record.verdict is expected) for record, expected in found)
    if json:
        faults = [
            {
                "fault": r.sampler,
                "case": r.case,
                "expected": expected,
                "verdict": r.verdict,
                "diagnostics_warn": r.diagnostics_warn,
                "reasons": r.reasons,
            }
            for r, expected in found
        ]
        print_json({"verdict": verdict, "seed": seed, "faults": faults})
    else:
        console = terminal.make_console()
        for record in planted:
            terminal.say(console, f"{record.sampler}: {record.reasons[0]}")
        console.print()
        terminal.print_table(
            console, tables.against_diagnostics([record.sampler for record in records], records, "Fault")
        )
        caught, noticed = (
            sum(r.verdict in (Verdict.FAIL, Verdict.INCONCLUSIVE) for r in planted),
            sum(r.diagnostics_warn for r in planted),
        )
        terminal.say(
            console,
            f"truepost caught {caught} of {len(planted)} faults; R-hat and ESS noticed {noticed}. Seed {seed}.",
        )
    raise Finished(verdict.exit_code)
