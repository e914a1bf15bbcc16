"""Conditions such as ``right.died >= left.seen``. Python parses them, and never runs them."""

import ast
import operator
import re
from collections.abc import Callable, Mapping
from functools import lru_cache, reduce
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from lcformula import limits
from lcformula._typing import Array
from lcformula.exceptions import DataError
from lcformula.linkage.records.cleaning import words
from lcformula.linkage.records.text import text_numbers
from lcformula.linkage.schema.comparisons import Operand

_SIDES = ("left", "right")
_ORDERINGS: dict[type, Callable[..., Any]] = {
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_EQUALITIES: dict[type, Callable[..., Any]] = {ast.Eq: operator.eq, ast.NotEq: operator.ne}
_ARITHMETIC: dict[type, Callable[..., Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
}
# What a sum or a difference with a date gives. Differences of dates are in days.
_WITH_DATES = {
    ("date", ast.Sub, "date"): "number",
    ("date", ast.Sub, "number"): "date",
    ("date", ast.Add, "number"): "date",
    ("number", ast.Add, "date"): "date",
}


class Quantity(NamedTuple):
    """A "number", "date", "text" or "truth" for each pair. Dates are days, and text is hashed."""

    kind: str
    values: Any


@lru_cache(maxsize=128)
def _tree(condition: str) -> ast.expr:
    limits.enforce(len(condition), limits.CONDITION_LENGTH, "Characters in a condition")
    try:
        return ast.parse(condition.strip(), mode="eval").body
    except (SyntaxError, ValueError, RecursionError):
        raise DataError(
            f"The condition {condition!r} cannot be read. Write it like right.died >= left.seen."
        ) from None


def _operand(node: ast.AST) -> Operand | None:
    match node:
        case ast.Attribute(ast.Name(side), header) | ast.Subscript(
            ast.Name(side), ast.Constant(str(header))
        ) if side in _SIDES:
            return Operand(_SIDES.index(side), header)
    return None


def operands_of(condition: str) -> list[Operand]:
    return [operand for node in ast.walk(_tree(condition)) if (operand := _operand(node))]


def holds(condition: str, operands: Mapping[Operand, Quantity]) -> Array:
    with np.errstate(all="ignore"):
        found = _value(_tree(condition), operands)
    if found.kind != "truth":
        raise DataError(f"The condition {condition!r} is a {found.kind}, and not true or false.")
    return np.asarray(found.values)


def _value(node: ast.expr, operands: Mapping[Operand, Quantity]) -> Quantity:
    def of(kind: str, child: ast.expr) -> Any:
        found = _value(child, operands)
        if found.kind != kind:
            raise DataError(f"{ast.unparse(node)} needs a {kind}, and has a {found.kind}.")
        return found.values

    if operand := _operand(node):
        return operands[operand]
    match node:
        case ast.Constant(int() | float() as number):
            return Quantity("number", float(number))
        case ast.Constant(str(text)):
            return _literal(text)
        case ast.UnaryOp(ast.USub(), child):
            return Quantity("number", -of("number", child))
        case ast.Call(ast.Name("abs"), [child], []):
            return Quantity("number", abs(of("number", child)))
        case ast.UnaryOp(ast.Not(), child):
            return Quantity("truth", np.logical_not(of("truth", child)))
        case ast.BoolOp(joint, children):
            join = np.logical_and if isinstance(joint, ast.And) else np.logical_or
            return Quantity("truth", reduce(join, (of("truth", child) for child in children)))
        case ast.BinOp(first, sign, second) if type(sign) in _ARITHMETIC:
            left, right = _value(first, operands), _value(second, operands)
            is_plain = left.kind == right.kind == "number"
            if (
                kind := "number"
                if is_plain
                else _WITH_DATES.get((left.kind, type(sign), right.kind))
            ):
                return Quantity(kind, _ARITHMETIC[type(sign)](left.values, right.values))
            raise DataError(
                f"{ast.unparse(node)} cannot be taken of a {left.kind} and a {right.kind}."
            )
        case ast.Compare(first, signs, others):
            kind, values = _value(first, operands)
            terms = [values, *(of(kind, other) for other in others)]
            known = _EQUALITIES if kind == "text" else _EQUALITIES | _ORDERINGS
            if all(type(sign) in known for sign in signs):
                steps = (known[type(sign)](*terms[i : i + 2]) for i, sign in enumerate(signs))
                return Quantity("truth", reduce(np.logical_and, steps))
    raise DataError(
        f"A condition cannot hold {ast.unparse(node)}. It has left.NAME and right.NAME, numbers, "
        "quoted text or dates, + - * /, abs(), comparisons, and, or and not. Text has no order."
    )


def _literal(text: str) -> Quantity:
    if re.fullmatch(r"\d{4}-\d\d-\d\d", text):
        try:
            return Quantity("date", np.datetime64(text, "D").astype(float))
        except ValueError:
            raise DataError(f"There is no date {text}.") from None
    return Quantity("text", text_numbers(words(pa.array([text], pa.large_string())))[0])
