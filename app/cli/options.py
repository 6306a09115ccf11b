"""The options that several commands share, declared once."""

import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields, is_dataclass
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

Targets = Annotated[
    list[str] | None, Argument(help="Built-in cases, PyMC models (.py) or study files (.toml).", show_default=False)
]
Json = Annotated[bool, Option("--json", help="Print one JSON object and nothing else.")]
Out = Annotated[Path, Option(help="The folder for the report, results.json and the draws.", metavar="DIR")]
Seed = Annotated[int | None, Option(help="By default a new one, which the run records.", min=0)]
Plugins = Annotated[
    list[Path] | None,
    Option(
        "--plugin",
        help="Run this Python file, which adds distributions, families or samplers.",
        metavar="FILE",
    ),
]
Names = Annotated[
    list[str] | None,
    Option("--map", help="What a parameter is called there, as in mu=mean or phi=tau.", metavar="OURS=THEIRS"),
]
Model = Annotated[
    str | None,
    Option(help="Your own PyMC model. Beside a case, `validate` puts it in place of ours.", metavar="FILE.py[:NAME]"),
]
Workers = Annotated[int | None, Option(help="Tasks at once.  [default: one for each core]")]
Scheduler = Annotated[str | None, Option(help="Run on the Dask scheduler at this address.")]
Resume = Annotated[bool, Option("--resume", help="Keep the tasks that an interrupted run finished.")]
AllFigures = Annotated[bool, Option("--all-figures", help="Every figure for every result, even in a large run.")]


@dataclass(frozen=True)
class CaseOptions:
    data: Annotated[
        str | None, Option(help="A CSV, TSV, xlsx or Parquet file, or - for standard input.", metavar="FILE")
    ] = None
    column: Annotated[list[str] | None, Option(help="The column to use; repeat it for families that take several.")] = (
        None
    )
    where: Annotated[str | None, Option(help='Keep the rows that meet this, as in "age >= 18".')] = None
    decimal: Annotated[str | None, Option(help="The decimal mark, '.' or ',', where the file leaves it in doubt.")] = (
        None
    )
    summary: Annotated[str | None, Option(help="The data as numbers, as in n=28,mean=55.5,sd=23.3.")] = None
    prior: Annotated[
        list[str] | None,
        Option(help='As in "mu ~ Normal(178, 20)". Repeat it for each parameter, and again for another prior.'),
    ] = None
    family: Annotated[str, Option(help="The family of models; see `truepost list`.")] = "normal"
    form: Annotated[str | None, Option(help='Another way to write the PyMC model, such as "centered".')] = None
    plugin: Plugins = None


@dataclass(frozen=True)
class Output:
    json: Json = False
    junit: Annotated[Path | None, Option(help="Also write JUnit XML to this file.", metavar="FILE")] = None
    markdown: Annotated[Path | None, Option(help="Also write a Markdown summary to this file.", metavar="FILE")] = None


def _options(group: Any) -> Iterator[inspect.Parameter]:
    """A field that does not know of Typer has its help in its metadata."""
    for own, entry in zip(fields(group), inspect.signature(group).parameters.values(), strict=True):
        yield (
            entry.replace(annotation=Annotated[own.type, Option(help=own.metadata["help"])]) if own.metadata else entry
        )


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer each field of a dataclass parameter as an option of its own."""
    parameters = inspect.signature(command).parameters
    groups: dict[str, Any] = {
        name: entry.annotation for name, entry in parameters.items() if is_dataclass(entry.annotation)
    }

    @wraps(command)
    def flat(**given: Any) -> None:
        made = {
            name: group(**{field: given.pop(field) for field in group.__dataclass_fields__})
            for name, group in groups.items()
        }
        command(**given, **made)

    entries = [
        own.replace(kind=own.KEYWORD_ONLY)
        for name, entry in parameters.items()
        for own in (_options(groups[name]) if name in groups else [entry])
    ]
    flat.__signature__ = inspect.Signature(entries)  # type: ignore[attr-defined]
    flat.__annotations__ = {entry.name: entry.annotation for entry in entries}
    return flat
