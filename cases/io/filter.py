"""Keeps the rows of a table that meet a condition such as ``age >= 18 and sex == "f"``."""

import ast
import re
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np
import pyarrow.compute as pc

from truepost.cases.errors import DataError, unknown
from truepost.cases.expressions import syntax_tree
from truepost.cases.io.arrow import matches, scalar, to_floats, to_mask
from truepost.cases.io.numbers import refusal
from truepost.cases.io.table import Table
from truepost.cases.validation import Array, number

_ADVICE = (
    "Compare columns with numbers or quoted text, as in \"age >= 18 and sex == 'f'\"; "
    "put a name that has spaces in `backticks`."
)
_EQUALITIES = {ast.Eq: np.equal, ast.NotEq: np.not_equal}
_COMPARISONS = _EQUALITIES | {ast.Lt: np.less, ast.LtE: np.less_equal, ast.Gt: np.greater, ast.GtE: np.greater_equal}
# Quoted text comes first, so that nothing inside it is rewritten.
_TOKENS = re.compile(r"""'[^']*'|"[^"]*"|`([^`]*)`|[<>!=]=|<>|&&?|\|\|?|[=≤≥≠]|\b[A-Z]{2,5}\b""")
_SPELLINGS = {"&": " and ", "&&": " and ", "|": " or ", "||": " or ", "AND": "and", "OR": "or", "NOT": "not"}
_SPELLINGS |= {"=": "==", "<>": "!=", "≠": "!=", "≤": "<=", "≥": ">=", "IN": "in", "TRUE": "True", "FALSE": "False"}
# Between false and true, so that "and" is a minimum, "or" a maximum, and "not" the rest to 1.
_UNDECIDED = np.float32(0.5)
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
    unreadable = DataError(f"Can't read the condition {condition!r}. {_ADVICE}")
    truth = _Condition(table, quoted, unreadable).truth(tree)
    if not (kept := truth == 1).any():
        raise DataError(f"No rows of {table.source} meet the condition {condition!r}.")
    return replace(table.filtered(kept), left_out=table.left_out + int(np.count_nonzero(truth == _UNDECIDED)))


@dataclass(frozen=True)
class _Condition:
    table: Table
    quoted: dict[str, str]
    unreadable: DataError

    def truth(self, node: ast.expr) -> Array:
        match node:
            case ast.BoolOp(op=word, values=parts):
                return reduce(np.minimum if isinstance(word, ast.And) else np.maximum, map(self.truth, parts))
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                return 1 - self.truth(operand)
            case ast.Compare(left=first, ops=signs, comparators=rest):
                return reduce(np.minimum, map(self.compare, [first, *rest], signs, rest))
        raise self.unreadable

    def compare(self, left: ast.expr, sign: ast.cmpop, right: ast.expr) -> Array:
        if isinstance(sign, ast.In | ast.NotIn) and isinstance(right, ast.List | ast.Tuple) and right.elts:
            among = reduce(np.maximum, (self.compare(left, ast.Eq(), entry) for entry in right.elts))
            return among if isinstance(sign, ast.In) else 1 - among
        if type(sign) not in _COMPARISONS:
            raise self.unreadable
        # A word that lacks its quotes is reported before the other side is read as numbers.
        for name in filter(None, map(self.name, (left, right))):
            if not self.table.has(name):
                missing = unknown("column", name, filter(None, self.table.headings))
                raise DataError(f"{self.table.source}: {missing} In a condition, text needs quotes.")
        if isinstance(right, ast.Constant) and isinstance(right.value, str):
            sides = self.order(left, sign, right.value), 0
        elif isinstance(left, ast.Constant) and isinstance(left.value, str):
            sides = 0, self.order(right, sign, left.value)
        else:
            sides = self.numbers(left), self.numbers(right)
        if not np.ndim(result := _COMPARISONS[type(sign)](*sides)):
            raise self.unreadable
        return np.where(np.isnan(sides[0]) | np.isnan(sides[1]), _UNDECIDED, result)

    def name(self, node: ast.expr) -> str | None:
        match node:
            case ast.Name(id=name):
                return self.quoted.get(name, name)
            case ast.Attribute(value=start, attr=end) if before := self.name(start):
                return f"{before}.{end}"  # R's names hold dots.
        return None

    def order(self, node: ast.expr, sign: ast.cmpop, other: str) -> Any:
        """-1, 0 or 1 where a column's text comes before the `other` text, equals it, or comes after it."""
        if not (name := self.name(node)):
            raise self.unreadable
        texts, given = self.table.texts(name), scalar(other.strip())
        if re.match(_ISO_DATE, other):
            if (odd := to_mask(texts.is_valid()) & ~matches(texts, _ISO_DATE)).any():
                place = f"{self.table.source}, column {name!r}"
                raise refusal(place, self.table.rows, texts, odd, "is not a date like '2024-01-31'.")
            texts = pc.utf8_slice_codeunits(texts, 0, len(other))  # A day stands for all of its times.
        elif type(sign) not in _EQUALITIES:
            # The alphabet puts "9" after "18", and "31/01/2020" after "01/02/2020".
            raise DataError(f"Only numbers and dates like '2024-01-31' have an order, not the text {other!r}.")
        return to_floats(pc.greater(texts, given)) - to_mask(pc.less(texts, given))

    def numbers(self, node: ast.expr) -> Any:
        if name := self.name(node):
            return self.table.numbers(name, finite=False)
        match node:
            case ast.Constant(value=int() | float() as value):
                return number("A number in a condition", +value)
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                return -self.numbers(operand)
        raise self.unreadable
