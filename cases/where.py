"""Keeps the rows of a table that meet a condition such as ``age >= 18 and sex == "f"``."""

import ast
import operator
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import polars as pl

from truepost.cases.errors import DataError
from truepost.cases.expressions import syntax_tree
from truepost.cases.table import Table

_ADVICE = (
    "Compare columns with numbers or quoted text, as in \"age >= 18 and sex == 'f'\"; "
    "put a name that has spaces in `backticks`."
)
_COMPARISONS: dict[type[ast.cmpop], Callable[[Any, Any], Any]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
# Quoted text comes first, so that nothing inside it is rewritten.
_TOKENS = re.compile(r"""'[^']*'|"[^"]*"|`([^`]*)`|[<>!=]=|&&?|\|\|?|=""")
_SPELLINGS = {"&": " and ", "&&": " and ", "|": " or ", "||": " or ", "=": "=="}


def select_rows(table: Table, condition: str) -> Table:
    """The rows that meet `condition`. A row with an empty cell in a comparison does not meet it."""
    quoted: dict[str, str] = {}

    def respell(token: re.Match[str]) -> str:
        if token[1] is None:
            return _SPELLINGS.get(token[0], token[0])
        quoted[stand_in := f"__column_{len(quoted)}"] = token[1]
        return stand_in

    tree = syntax_tree(_TOKENS.sub(respell, condition), DataError, _ADVICE)
    cells = table.cells.filter(_Condition(table, quoted, condition).mask(tree))
    if cells.is_empty():
        raise DataError(f"No rows of {table.source} meet the condition {condition!r}.")
    return replace(table, cells=cells)


@dataclass(frozen=True)
class _Condition:
    table: Table
    quoted: dict[str, str]
    text: str

    def mask(self, node: ast.expr) -> pl.Series:
        match node:
            case ast.BoolOp(op=word, values=parts):
                join = operator.and_ if isinstance(word, ast.And) else operator.or_
                return reduce(join, map(self.mask, parts))
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                return ~self.mask(operand)
            case ast.Compare(left=first, ops=signs, comparators=rest):
                return reduce(operator.and_, map(self.compare, [first, *rest], signs, rest))
        raise self.unreadable()

    def compare(self, left: ast.expr, sign: ast.cmpop, right: ast.expr) -> pl.Series:
        if isinstance(sign, ast.In | ast.NotIn) and isinstance(right, ast.List | ast.Tuple) and right.elts:
            among = reduce(operator.or_, (self.compare(left, ast.Eq(), entry) for entry in right.elts))
            return among if isinstance(sign, ast.In) else ~among
        if type(sign) not in _COMPARISONS:
            raise self.unreadable()
        as_text = any(
            isinstance(side, ast.Constant) and isinstance(side.value, str) for side in (left, right)
        )
        result = _COMPARISONS[type(sign)](self.value(left, as_text), self.value(right, as_text))
        if not isinstance(result, pl.Series):
            raise self.unreadable()
        return result

    def value(self, node: ast.expr, as_text: bool) -> Any:
        match node:
            case ast.Name(id=name):
                name = self.quoted.get(name, name)
                return self.table.texts(name) if as_text else self.table.numbers(name, finite=False)
            case ast.Constant(value=str() as text):
                return text
            case ast.Constant(value=int() | float() as value) if not as_text:
                return float(str(value + 0))
            case ast.UnaryOp(op=ast.USub(), operand=operand) if not as_text:
                return -self.value(operand, as_text)
        raise self.unreadable()

    def unreadable(self) -> DataError:
        return DataError(f"Can't read the condition {self.text!r}. {_ADVICE}")
