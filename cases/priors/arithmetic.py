"""Arguments that are arithmetic on a model's other parameters, and the ranges that they can take."""

import ast
import math
import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from truepost.cases.errors import PriorError
from truepost.cases.validation import number, shortest

type Range = tuple[float, float]
type Value = Expression | float

LINE = -math.inf, math.inf
FUNCTIONS = "sqrt", "log", "exp"
_SIGNS: dict[str, tuple[Callable[[Any, Any], Any], ast.operator]] = {
    "+": (operator.add, ast.Add()),
    "-": (operator.sub, ast.Sub()),
    "*": (operator.mul, ast.Mult()),
    "/": (operator.truediv, ast.Div()),
    "**": (operator.pow, ast.Pow()),
}


def _binary(sign: str, step: int = 1) -> Callable[["Expression", Any], "Expression"]:
    def method(self: "Expression", other: Any) -> "Expression":
        other = other if isinstance(other, Expression) else number(f"A number beside {self}", other, PriorError)
        if sign == "/" and step == 1 and other == 0:
            raise PriorError(f"{self} is divided by 0 in a prior.")
        return Expression(sign, (self, other)[::step])

    return method


def _unary(operation: str) -> Callable[["Expression"], "Expression"]:
    return lambda self: Expression(operation, (self,))


@dataclass(frozen=True, repr=False)
class Expression:
    """An operation on its operands or, if there are none, a parameter's name."""

    operation: str
    operands: tuple[Value, ...] = ()

    __add__, __radd__ = _binary("+"), _binary("+", -1)
    __sub__, __rsub__ = _binary("-"), _binary("-", -1)
    __mul__, __rmul__ = _binary("*"), _binary("*", -1)
    __truediv__, __rtruediv__ = _binary("/"), _binary("/", -1)
    __pow__, __rpow__ = _binary("**"), _binary("**", -1)
    # NumPy's functions of these names call them.
    sqrt, log, exp, __neg__ = map(_unary, (*FUNCTIONS, "negative"))

    def __pos__(self) -> "Expression":
        return self

    def __float__(self) -> float:
        raise TypeError(f"{self} is no number. Use NumPy's sqrt, log and exp on it, and not math's.")

    def __repr__(self) -> str:
        return ast.unparse(_tree(self))


def symbol(name: str) -> Expression:
    """Another parameter of the model, for use in a prior's arguments. `mu`, `sigma` and `tau` are ready-made.

    It takes ``+ - * / **``, and NumPy's ``sqrt``, ``log`` and ``exp``.

    Examples
    --------
    >>> tp.HalfNormal(0.2 * tp.mu), tp.Normal(tp.symbol("beta[age]") / 2, np.sqrt(tp.sigma))
    (HalfNormal(0.2 * mu), Normal(beta[age] / 2, sqrt(sigma)))
    """
    return Expression(str(name))


def _tree(value: Value) -> ast.expr:
    if not isinstance(value, Expression):
        return ast.UnaryOp(ast.USub(), _tree(-value)) if value < 0 else ast.Name(shortest(value))
    operands = list(map(_tree, value.operands))
    if not operands:
        name, _, label = value.operation.removesuffix("]").partition("[")
        plain = label.isidentifier() or label.isdigit()
        return ast.Name(f"{name}[{label!r}]" if label and not plain else value.operation)
    if value.operation in _SIGNS:
        return ast.BinOp(operands[0], _SIGNS[value.operation][1], operands[1])
    if value.operation == "negative":
        return ast.UnaryOp(ast.USub(), operands[0])
    return ast.Call(ast.Name(value.operation), operands, [])


def _parts(value: Any) -> Iterator[Expression]:
    if isinstance(value, Expression):
        for operand in value.operands:
            yield from _parts(operand)
        yield value


def names_in(value: Any) -> list[str]:
    return list(dict.fromkeys(part.operation for part in _parts(value) if not part.operands))


def evaluate(value: Any, lookup: Callable[[str], Any], library: Any) -> Any:
    """`lookup` gives each parameter, and `library` has the functions."""
    if not isinstance(value, Expression):
        return value
    if not (operands := [evaluate(own, lookup, library) for own in value.operands]):
        return lookup(value.operation)
    if value.operation in _SIGNS:
        return _SIGNS[value.operation][0](*operands)
    return -operands[0] if value.operation == "negative" else getattr(library, value.operation)(*operands)


def never_negative(value: Any) -> Iterator[tuple[Value, str]]:
    """What must not be negative for the value to exist, and why."""
    for part in _parts(value):
        match part.operation, part.operands:
            case "sqrt" | "log", [operand]:
                yield operand, f"{part} must exist"
            case "**", [base, power] if isinstance(power, Expression) or power % 1:
                yield base, f"{part} must exist"


def linear(value: Value) -> dict[Expression | None, float]:
    """As a weighted sum of the parts that are no sums or multiples. None stands for 1."""
    if not isinstance(value, Expression):
        return {None: value}
    terms: list[tuple[Value, float]]
    match value.operation, value.operands:
        case "+" | "-", [left, right]:
            terms = [(left, 1), (right, 1 if value.operation == "+" else -1)]
        case ("*", [float() as factor, rest]) | ("*", [rest, float() as factor]):
            terms = [(rest, factor)]
        case "/", [rest, float() as divisor]:
            terms = [(rest, 1 / divisor)]
        case "negative", [rest]:
            terms = [(rest, -1)]
        case _:
            return {value: 1.0}
    found: dict[Expression | None, float] = {}
    for term, factor in terms:
        for part, weight in linear(term).items():
            found[part] = found.get(part, 0.0) + weight * factor
    return found


def range_of(value: Value, ranges: Callable[[str], Range]) -> Range:
    """Bounds that hold wherever the value exists. Like terms are collected first, so mu − mu is 0."""
    with np.errstate(all="ignore"):
        terms = [
            _product((weight, weight), (1.0, 1.0) if part is None else _range_of_part(part, ranges))
            for part, weight in linear(value).items()
        ]
    low, high = (sum(ends) for ends in zip(*terms, strict=True))
    return LINE if math.isnan(low) or math.isnan(high) else (low, high)


def _range_of_part(part: Expression, ranges: Callable[[str], Range]) -> Range:
    if not (found := [range_of(own, ranges) for own in part.operands]):
        return ranges(part.operation)
    match part.operation, part.operands:
        case "*", [left, right]:
            return raised(found[0], 2) if left == right else _product(*found)
        case "/", _:
            return _product(found[0], raised(found[1], -1))
        case "**", [_, float() as power]:
            return raised(found[0], power)
        case "**", _:
            return _increasing("exp", _product(_increasing("log", found[0]), found[1]))
    return _increasing(part.operation, found[0])


def _increasing(function: str, ends: Range) -> Range:
    low, high = getattr(np, function)(ends if function == "exp" else np.maximum(ends, 0))
    return float(low), float(high)


def _product(first: Range, second: Range) -> Range:
    corners = [a * b if a and b else 0.0 for a in first for b in second]
    return min(corners), max(corners)


def raised(ends: Range, power: float) -> Range:
    """Between the ends and either side of 0, a power is monotone."""
    low, high = (max(end, 0.0) for end in ends) if power % 1 else ends
    points = [low or 0.0, high or -0.0] + [-0.0, 0.0] * bool(low < 0 < high)
    with np.errstate(all="ignore"):
        values = np.power(points, float(power))
    return float(values.min()) + 0.0, float(values.max()) + 0.0
