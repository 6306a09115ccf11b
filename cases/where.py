"""Keeps the rows of a table that meet a condition such as ``age >= 18 and sex == "f"``."""

import ast
import operator
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import polars as pl

from truepost.cases.arrays import number
from truepost.cases.errors import DataError, unknown
from truepost.cases.expressions import syntax_tree
from truepost.cases.table import ROW, Table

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
_TOKENS = re.compile(r"""'[^']*'|"[^"]*"|`([^`]*)`|[<>!=]=|<>|&&?|\|\|?|[=≤≥≠]|\b[A-Z]{2,5}\b""")
_SPELLINGS = {
    "&": " and ",
    "&&": " and ",
    "|": " or ",
    "||": " or ",
    "=": "==",
    "<>": "!=",
    "≠": "!=",
    "≤": "<=",
    "≥": ">=",
} | {"AND": "and", "OR": "or", "NOT": "not", "IN": "in", "TRUE": "True", "FALSE": "False"}
_ISO_DATE = r"^\d{4}-\d\d-\d\d"


def select_rows(table: Table, condition: str) -> Table:
    """The rows that meet `condition`. One that an empty cell leaves undecided is left out and counted."""
    quoted: dict[str, str] = {}

    def respell(token: re.Match[str]) -> str:
        if token[1] is None:
            return _SPELLINGS.get(token[0], token[0])
        quoted[stand_in := f"__column_{len(quoted)}"] = token[1]
        return stand_in

    tree = syntax_tree(_TOKENS.sub(respell, condition), DataError, _ADVICE)
    mask = _Condition(table, quoted, condition).mask(tree)
    cells = table.cells.filter(mask)
    if cells.is_empty():
        raise DataError(f"No rows of {table.source} meet the condition {condition!r}.")
    return replace(table, cells=cells, left_out=table.left_out + mask.null_count())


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
        # A word that lacks its quotes is reported before the other side is read as numbers.
        for name in filter(None, map(self.name, (left, right))):
            if not self.table.has(name):
                missing = unknown("column", name, filter(None, self.table.headings))
                raise DataError(f"{self.table.source}: {missing} In a condition, text needs quotes.")
        sides: tuple[Any, Any]
        if isinstance(right, ast.Constant) and isinstance(right.value, str):
            sides = self.texts(left, sign, right.value), right.value.strip()
        elif isinstance(left, ast.Constant) and isinstance(left.value, str):
            sides = left.value.strip(), self.texts(right, sign, left.value)
        else:
            sides = self.numbers(left), self.numbers(right)
        result = _COMPARISONS[type(sign)](*sides)
        if not isinstance(result, pl.Series):
            raise self.unreadable()
        return result

    def name(self, node: ast.expr) -> str | None:
        match node:
            case ast.Name(id=name):
                return self.quoted.get(name, name)
            case ast.Attribute(value=start, attr=end) if before := self.name(start):
                return f"{before}.{end}"  # R's names hold dots.
        return None

    def texts(self, node: ast.expr, sign: ast.cmpop, other: str) -> pl.Series:
        """A column as text, to be compared with the `other` text."""
        if not (name := self.name(node)):
            raise self.unreadable()
        texts = self.table.texts(name)
        is_date = re.match(_ISO_DATE, other)
        # The alphabet puts "9" after "18", and "31/01/2020" after "01/02/2020".
        if not is_date and not isinstance(sign, ast.Eq | ast.NotEq):
            raise DataError(f"Only numbers and dates like '2024-01-31' have an order, not the text {other!r}.")
        if is_date and (odd := ~texts.str.contains(_ISO_DATE)).any():
            raise DataError(
                f"{self.table.source}, column {name!r}, row {self.table.cells[ROW].filter(odd)[0]}: "
                f"{texts.filter(odd)[0][:60]!r} is not a date like '2024-01-31'."
            )
        # A day stands for all of its times.
        return texts.str.head(len(other)) if is_date else texts

    def numbers(self, node: ast.expr) -> Any:
        if name := self.name(node):
            return self.table.numbers(name, finite=False)
        match node:
            case ast.Constant(value=int() | float() as value):
                return number("A number in a condition", +value)
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                return -self.numbers(operand)
        raise self.unreadable()

    def unreadable(self) -> DataError:
        return DataError(f"Can't read the condition {self.text!r}. {_ADVICE}")
