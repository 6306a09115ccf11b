"""Users' formulas as syntax trees. They are only ever read, never evaluated as Python."""

import ast
import warnings

from truepost.cases.errors import InputError

# Room for a prior with two numbers for each of 200 coefficients.
MAX_TEXT = 10_000
DEEPEST_NESTING = 50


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
    for _ in range(DEEPEST_NESTING):
        level = [child for node in level for child in ast.iter_child_nodes(node)]
    if level:
        raise error(f"{text[:30]!r}... is nested more than {DEEPEST_NESTING} deep.")
    return tree
