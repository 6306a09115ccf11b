"""The command line. Commands import what they need when they run, so that --help is instant."""

import io
import os
import sys

import typer

from truepost.cli import commands
from truepost.cli.exits import exit_code, guarded

app = typer.Typer(
    help=(
        "Tells whether MCMC draws come from the right posterior.\n\n"
        "Exit codes: 0 pass, 1 fail, 2 bad input, 3 inconclusive, 4 error, 130 interrupted."
    ),
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for _command in (
    commands.validate,
    commands.exact,
    commands.check,
    commands.calibrate,
    commands.audit,
    commands.report,
    commands.diff,
    commands.selftest,
):
    app.command()(guarded(_command))
app.command("list")(guarded(commands.list_everything))
app.callback()(commands.global_options)


def main() -> None:
    os.environ["MPLBACKEND"] = "agg"
    # A console that lacks "✓" or a user's letters gets a stand-in, not a crash.
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")
    sys.exit(exit_code(lambda: app(prog_name="truepost")))
