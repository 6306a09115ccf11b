"""Runs and answers as text for a terminal."""

import io
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from rich import box
from rich.console import Console
from rich.padding import Padding
from rich.table import Table as RichTable
from rich.text import Text

from truepost.cases.progress import LISTENER
from truepost.comparisons.records import Record, Verdict
from truepost.comparisons.summaries.plot_data import Answer, Problem
from truepost.reports import answer_tables, audit_tables, cost_tables, tables
from truepost.reports.run import Run
from truepost.reports.tables import MARKS, TextTable

_COLOURS = {
    Verdict.PASS: "green",
    Verdict.FAIL: "red",
    Verdict.INCONCLUSIVE: "yellow",
    Verdict.ERROR: "magenta",
}
# In a run of at most this many results, those that passed show their table of values too.
MAX_SHOWN_IN_FULL = 2
_MAX_ROWS = 12
# Logs and pipes have no width, and a wrapped table is hard to read or search.
_PIPE_WIDTH = 160


def make_console(file: io.StringIO | None = None, *, stderr: bool = False) -> Console:
    """Users' names are printed as they are, never read as markup."""
    console = Console(file=file, stderr=stderr, force_jupyter=False, markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = _PIPE_WIDTH
    return console


def _text(value: str | Verdict) -> Text:
    if isinstance(value, Verdict):
        return Text(f"{MARKS[value]} {value}", style=f"bold {_COLOURS[value]}")
    return Text("".join(character if character.isprintable() else " " for character in value))


def say(console: Console, line: str, indent: int = 0) -> None:
    text = _text(line)
    if console.is_terminal:
        console.print(Padding.indent(text, indent))
    else:
        console.print(" " * indent, text, sep="", soft_wrap=True)


def print_table(console: Console, table: TextTable) -> None:
    shown = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for at, heading in enumerate(table.headings):
        shown.add_column(_text(heading), justify="left" if at < table.text_columns else "right", overflow="fold")
    for row in table.rows:
        shown.add_row(*map(_text, row))
    console.print(shown)
    console.print()


def print_record(console: Console, record: Record, *, values: bool = True) -> None:
    console.print(_text(record.verdict), _text(f" {record.case}, {tables.sampler_title(record)}"))
    for line in (
        *record.reasons,
        record.advice,
        *(f"Note: {note}" for note in record.notes),
        cost_tables.sentence(record) * values,
    ):
        if line:
            say(console, line, 2)
    console.print()
    if values and record.parameters:
        worst = sorted(record.parameters, key=lambda label: -abs(record.parameters[label].estimates["50%"].error or 0))
        print_table(console, tables.estimates(record, ("mean", "sd", "5%", "95%"), worst[: _MAX_ROWS // 4]))


def record_text(record: Record) -> str:
    return _captured(lambda console: print_record(console, record))


def run_text(run: Run) -> str:
    return _captured(lambda console: print_run(console, run))


def _captured(show: Callable[[Console], None]) -> str:
    show(make_console(buffer := io.StringIO()))
    return "\n".join(line.rstrip() for line in buffer.getvalue().strip().splitlines())


def print_run(console: Console, run: Run) -> None:
    if run.answers:
        print_answers(console, run.answers)
    elif found := run.calibration:
        print_table(console, tables.ranks(found))
        if found.not_passed:
            print_table(console, tables.unpassed_fits(found))
        command = run.command or f"truepost calibrate ... --seed {run.seed}"
        say(
            console,
            f"The worst data set is number {found.worst_dataset}. Rerun it with: {command} --dataset"
            f" {found.worst_dataset}",
        )
    elif run.is_audit:
        _print_audit(console, run)
    else:
        few = len(run.results) <= MAX_SHOWN_IN_FULL
        for at in reversed(tables.worst_first(run.results)):
            record = run.results[at]
            if few or record.verdict is not Verdict.PASS or record.evidence:
                print_record(console, record, values=few)
        print_table(console, tables.traps(run) if run.traps else tables.overview(run.results))
        if not run.traps and cost_tables.compared(run.results):
            print_table(console, cost_tables.by_case(run.results))
            print_table(console, cost_tables.ranking(run.results))
    for trap, verdict in zip(run.traps, run.trap_verdicts, strict=True):
        if verdict is Verdict.FAIL:
            say(console, f"Not as described: {trap.case} was expected to show this. {trap.expectation}")
    if run.not_installed:
        say(console, f"Not installed, so not run: {', '.join(run.not_installed)}.")
    if run.verdict:
        console.print(*([] if run.traps else [_text(run.verdict)]), _text(tables.headline(run)), soft_wrap=True)


def _print_audit(console: Console, run: Run) -> None:
    print_table(console, audit_tables.grid(run.results))
    for line in (audit_tables.KEY, *audit_tables.not_checked(run.results), ""):
        say(console, line)
    for record in (run.results[at] for at in reversed(tables.worst_first(run.results))):
        if len(run.results) <= MAX_SHOWN_IN_FULL or (record.verdict is not Verdict.PASS and record.checks):
            print_record(console, record)


def print_answers(console: Console, answers: Sequence[Answer]) -> None:
    for answer in answers:
        print_problem(console, answer.problem)
        console.print()
        print_table(console, answer_tables.exact_values(answer))
        for line in answer_tables.exact_findings(answer):
            say(console, line)
        console.print()
    if len(answers) > 1:
        print_table(console, answer_tables.side_by_side(answers))


@contextmanager
def progress(title: str) -> Iterator[Callable[[int, int], None]]:
    """A bar on standard error, if that is a terminal. The solver's stages show in it too."""
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, SpinnerColumn, TimeElapsedColumn

    console = make_console(stderr=True)
    columns = SpinnerColumn(), "{task.description}", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task(title, total=None)
        token = LISTENER.set(
            lambda stage, done, total: bar.update(task, description=stage or title, completed=done, total=total)
        )
        try:
            yield lambda done, total: bar.update(task, description=title, completed=done, total=total)
        finally:
            LISTENER.reset(token)


def print_problem(console: Console, problem: Problem) -> None:
    say(console, f"{problem.name}: {'; '.join([problem.likelihood, *problem.prior])}")
    say(
        console,
        f"Data: {problem.data}{f' ({tables.left_out(problem.left_out)})' if problem.left_out else ''}",
        2,
    )
    if problem.hyperparameters:
        say(
            console,
            "Posterior: " + ", ".join(f"{name} = {after:.6g}" for name, (_, after) in problem.hyperparameters.items()),
            2,
        )
    say(
        console,
        f"By {problem.method}, to within {problem.error_bound:.0e} sd."
        + (f" Predicted y: {problem.predicted}." if problem.predicted else ""),
        2,
    )
