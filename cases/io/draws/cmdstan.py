"""Reads CmdStan's CSV files, whose comments tell what the rows are."""

import math
import re

from truepost.cases.errors import DataError
from truepost.cases.io.csv import table_from_text
from truepost.cases.io.table import Table

# A spreadsheet may have put the comment in quotes.
_COMMENT = '\n"?#'
_WITHOUT_DRAWS = ("optimize", "diagnose", "log_prob")


def is_cmdstan(text: str) -> bool:
    return "stan_version_major" in text[:1000]


def read_cmdstan(text: str, source: str, decimal: str | None) -> tuple[Table, int]:
    """The file's table, and how many of its first rows are no draws."""
    settings = dict(re.findall(rf"{_COMMENT} *(\w+) ?= ?(\w+)", f"\n{text}"))
    if (method := settings.get("method")) in _WITHOUT_DRAWS:
        raise DataError(f"{source} is the output of Stan's {method} method, which makes no draws. Use method=sample.")
    warm_up = 0
    if method == "variational":
        warm_up = 1  # The first row is the approximation's mean and no draw.
    elif (
        settings.get("save_warmup", "0").lower() in ("1", "true")
        and settings.get("algorithm", "").lower() != "fixed_param"
    ):
        iterations, thin = settings.get("num_warmup", settings.get("warmup", "")), settings.get("thin", "1")
        if not (iterations.isdecimal() and thin.isdecimal() and int(thin)):
            raise DataError(f"{source} holds warm-up rows, but its header does not say how many.")
        warm_up = math.ceil(int(iterations) / int(thin))
    # Comments become blank lines, which keeps the rows' numbers. A run that was stopped ends in mid-row.
    whole_rows = re.sub(f"{_COMMENT}.*", "\n", "\n" + text[: text.rfind("\n") + 1])[1:]
    table = table_from_text(whole_rows, source, (), decimal)
    if len(table.rows) <= warm_up:
        raise DataError(f"{source} holds no draws after its {warm_up:,} warm-up rows.")
    return table, warm_up
