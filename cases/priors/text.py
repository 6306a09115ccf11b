"""Reads priors such as ``mu ~ Normal(178, 20)`` from text."""

import ast
import math
import operator
import re
from collections.abc import Callable
from typing import Any

from truepost.cases.errors import PriorError, unknown
from truepost.cases.expressions import SPELLINGS, syntax_tree
from truepost.cases.priors.arithmetic import FUNCTIONS, Expression, symbol
from truepost.cases.priors.declaration import Distribution
from truepost.cases.priors.distributions import KINDS, Known, NormalGamma

JOINT = ""
"""Stands for the parameter's name where one prior covers all parameters."""

_ADVICE = "Write a prior like 'mu ~ Normal(178, 20)', 'sigma = 7' or 'JZS(m0=0, r=1)'."
_ASCII = str.maketrans(SPELLINGS | {"^": "**"})
_NUMBER = r"([-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?)"
_SENTENCE = re.compile(
    rf"{_NUMBER} ?% of (?:the )?(?:values|data|observations) (?:lie|are|fall) between {_NUMBER} and "
    rf"{_NUMBER},? (?:and is )?worth {_NUMBER} observations?\.?",
    re.IGNORECASE,
)
_OPERATORS: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: lambda a, b: a**b if Expression in (type(a), type(b)) else math.pow(a, b),
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}


def normal_gamma_from_range(lower: float, upper: float, *, worth: float, level: float = 0.95) -> Distribution:
    """The normal-gamma prior whose prior predictive has `level` of its mass between two values.

    Parameters
    ----------
    worth
        The prior's weight in observations: n0 = worth and v0 = worth − 1.

    Examples
    --------
    >>> prior = tp.normal_gamma_from_range(10, 60, worth=25)
    >>> tp.exact(tp.Case([40.0], prior)).prior_predictive.ppf([0.025, 0.975]).round(6)
    array([10., 60.])
    """
    from scipy.special import stdtrit

    if not (lower < upper and worth > 1 and 0 < level < 1):
        raise PriorError(
            "A range needs its lower end first, a share between 0% and 100%, and a worth of more than 1 observation."
        )
    predictive_scale = (upper - lower) / 2 / float(stdtrit(worth - 1, (1 + level) / 2))
    return NormalGamma(m0=(lower + upper) / 2, n0=worth, s2_0=predictive_scale**2 / (1 + 1 / worth), v0=worth - 1)


def read_statements(text: str) -> list[tuple[str, Distribution]]:
    """Read (parameter, distribution) pairs from statements parted by semicolons or line ends."""
    parts = (" ".join(part.split()) for part in re.split(r"[;\n]", text.translate(_ASCII)))
    return [_statement(part) for part in parts if part]


def read_distribution(text: str) -> Distribution:
    """Read the right-hand side of a statement."""
    return _distribution(syntax_tree(text.translate(_ASCII), PriorError, _ADVICE), text)


def _distribution(tree: ast.expr, text: str) -> Distribution:
    call = tree if isinstance(tree, ast.Call) else ast.Call(tree, [], [])
    if not isinstance(call.func, ast.Name):
        raise PriorError(f"Can't read {text.strip()!r}. {_ADVICE}")
    by_folded = {name.casefold(): kind for name, kind in KINDS.items()}
    kind = KINDS.get(call.func.id) or by_folded.get(call.func.id.casefold())
    if kind is None:
        raise PriorError(unknown("distribution", call.func.id, KINDS))
    named = {str(keyword.arg): _value(keyword.value) for keyword in call.keywords}
    if len(named) < len(call.keywords):
        raise PriorError(f"An argument is given twice in {text.strip()!r}.")
    return kind(*map(_value, call.args), **named)


def _statement(text: str) -> tuple[str, Distribution]:
    if sentence := _SENTENCE.fullmatch(text):
        percent, lower, upper, worth = map(float, sentence.groups())
        return JOINT, normal_gamma_from_range(lower, upper, worth=worth, level=percent / 100)
    if named := re.fullmatch(r"(\w+(?:\[.+?\])?) ?([~=])(.*)", text):
        parameter, sign, rest = named.groups()
        if sign == "~":
            return parameter, read_distribution(rest)
        return parameter, Known(_value(syntax_tree(rest, PriorError, _ADVICE)))
    return JOINT, read_distribution(text)


def _value(node: ast.expr) -> Any:
    try:
        match node:
            case ast.Constant(value=int() | float() as value) if not isinstance(value, bool):
                return float(value)
            case ast.Constant(value=None):
                return None
            case ast.Name(id=name) | ast.Call(func=ast.Name(id=name)) if name in KINDS:
                return _distribution(node, ast.unparse(node))
            case ast.Name(id=name):
                return math.inf if name == "inf" else symbol(name)
            case ast.Subscript(value=ast.Name(id=name), slice=ast.Name(id=label) | ast.Constant(value=label)):
                return symbol(f"{name}[{label!s}]")
            case ast.List(elts=entries):
                return [_value(entry) for entry in entries]
            case ast.UnaryOp(op=sign, operand=operand) if type(sign) in _OPERATORS:
                return _OPERATORS[type(sign)](_value(operand))
            case ast.BinOp(left=left, op=sign, right=right) if type(sign) in _OPERATORS:
                return _OPERATORS[type(sign)](_value(left), _value(right))
            case ast.Call(func=ast.Name(id=name), args=[argument], keywords=[]) if name in FUNCTIONS:
                inner = _value(argument)
                return getattr(inner, name)() if isinstance(inner, Expression) else getattr(math, name)(inner)
    except PriorError:
        raise
    except (ArithmeticError, TypeError, ValueError):
        pass
    raise PriorError(f"{ast.unparse(node)!r} in a prior is neither a number nor arithmetic on parameters.")
