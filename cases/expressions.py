"""Users' formulas as syntax trees. They are only ever read, never evaluated as Python."""

import ast
import math
import re
import warnings
from collections.abc import Sequence
from contextlib import suppress

from truepost.cases.errors import InputError

# Room for a prior with two numbers for each of 200 coefficients.
MAX_TEXT = 10_000
MAX_NESTING = 50
SPELLINGS = {"μ": "mu", "µ": "mu", "σ": "sigma", "φ": "phi", "τ": "tau", "²": "2", "−": "-", "≤": "<=", "≥": ">="}
"""What people paste from a book, as it is typed."""


def split_statement(text: str, signs: Sequence[str], example: str) -> tuple[str, str, str]:
    """The two sides of a text such as "mu > 80" or "mu=mean", and the one of `signs` between them."""
    # A label in brackets is the user's own text, and may hold anything.
    parts = re.fullmatch(r"((?:\[.*?\]|[^<>=≤≥])+?)\s*(<=|>=|[<>=≤≥])\s*([^<>=≤≥\s].*)", text.strip())
    if not parts or (sign := SPELLINGS.get(parts[2], parts[2])) not in signs:
        raise InputError(f"Can't read {text!r}. Write it like {example}.")
    name, bracket, label = parts[1].partition("[")
    return name.translate(str.maketrans(SPELLINGS)) + bracket + label, sign, parts[3]


def finite_numbers(text: str, count: int, example: str) -> list[float]:
    """So many numbers, parted by colons."""
    with suppress(ValueError):
        numbers = [float(part) for part in text.translate(str.maketrans(SPELLINGS)).split(":")]
        if len(numbers) == count and all(map(math.isfinite, numbers)):
            return numbers
    raise InputError(f"Can't read {text!r}. Write it like {example}.")


def syntax_tree(text: str, error: type[InputError], advice: str) -> ast.expr:
    """Parse `text`, or raise `error` with `advice` on how to write it."""
    if len(text) > MAX_TEXT:
        raise error(f"The text {text[:30]!r}... is longer than the limit of {MAX_TEXT:,} characters.")
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(text.strip(), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise error(f"Can't read {text.strip()[:200]!r}. {advice}") from None
    level: list[ast.AST] = [tree]
    for _ in range(MAX_NESTING):
        level = [child for node in level for child in ast.iter_child_nodes(node)]
    if level:
        raise error(f"{text[:30]!r}... is nested more than {MAX_NESTING} deep.")
    return tree
