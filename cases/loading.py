"""Makes a case from a file or a summary, for the command line and study files alike."""

import ast
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from truepost.cases.errors import DataError, InputError, unknown
from truepost.cases.expressions import syntax_tree
from truepost.cases.family import FAMILIES, Data, families_with_data

_ADVICE = "Write a summary like n=28,mean=55.5,sd=23.3."


def find_family(name: str) -> type[Data]:
    if name not in (named := families_with_data()):
        raise InputError(unknown("family", name, named))
    return FAMILIES[name].data


def data_from_file(
    path: str | Path,
    columns: Sequence[str] = (),
    *,
    family: str = "normal",
    where: str | None = None,
    decimal: str | None = None,
) -> tuple[Data, int]:
    """The data in a file, and the number of rows left out for an empty cell."""
    from truepost.cases.io.filter import select_rows
    from truepost.cases.io.formats import read_table

    columns = [columns] if isinstance(columns, str) else columns
    declared = find_family(family)
    table = read_table(path, columns, decimal, alone=where is None)
    if where is not None:
        table = select_rows(table, where)
    return declared.from_table(table, columns), table.left_out


def data_from_summary(summary: str | Mapping[str, Any], family: str = "normal") -> Data:
    """The data that named numbers give, as a mapping or as text such as "n=28,mean=55.5,sd=23.3"."""
    return find_family(family).from_summary(_named_values(summary) if isinstance(summary, str) else summary)


def _named_values(text: str) -> dict[str, Any]:
    unreadable = DataError(f"Can't read the summary {text[:200]!r}. {_ADVICE}")
    try:
        call = syntax_tree(f"summary({text.replace(';', ',').replace('−', '-')})", DataError, _ADVICE)
        if not isinstance(call, ast.Call) or not isinstance(call.func, ast.Name) or call.args:
            raise unreadable
        values = {str(keyword.arg).lower(): ast.literal_eval(keyword.value) for keyword in call.keywords}
    except (ValueError, TypeError):
        raise unreadable from None
    if len(values) < len(call.keywords):
        raise DataError(f"A name is given twice in the summary {text!r}.")
    return values
