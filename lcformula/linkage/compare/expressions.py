"""Conditions such as ``right.died >= left.seen``, evaluated on arrays.

Python parses a condition but never runs it, so one from a model file can do no harm.
"""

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
from lcformula.linkage.records.cleaning import folded_words
from lcformula.linkage.records.text import float_hashes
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
# The kind of the result of all arithmetic that is allowed. Dates differ by a number of days.
_RESULT_KINDS = {
    **{("number", operation, "number"): "number" for operation in _ARITHMETIC},
    ("date", ast.Sub, "date"): "number",
    ("date", ast.Sub, "number"): "date",
    ("date", ast.Add, "number"): "date",
    ("number", ast.Add, "date"): "date",
}
# A condition is evaluated for every chunk of pairs, and should be parsed only once. This is more
# than the levels that one comparator can have.
_CACHED_TREES = 128


class Quantity(NamedTuple):
    """The value of an expression.

    Attributes
    ----------
    kind : {"number", "date", "text", "truth"}
        Dates are held as days since 1970, and text as hashes.
    values : (pairs,) array or scalar
        A scalar holds for all pairs.
    """

    kind: str
    values: Any


Operands = Mapping[Operand, Quantity]


def operands_of(condition: str) -> list[Operand]:
    """The columns that a condition names, as often as it does."""
    return [operand for node in ast.walk(_parse(condition)) if (operand := _as_operand(node))]


def evaluate_condition(condition: str, operands: Operands) -> Array:
    """A mask of the pairs that meet a condition. Raises a DataError if it makes no sense."""
    with np.errstate(all="ignore"):
        result = _evaluate(_parse(condition), operands)
    if result.kind != "truth":
        raise DataError(f"The condition {condition!r} is a {result.kind}, and not true or false.")
    return np.asarray(result.values)


@lru_cache(maxsize=_CACHED_TREES)
def _parse(condition: str) -> ast.expr:
    limits.enforce(len(condition), limits.CONDITION_LENGTH, "Characters in a condition")
    try:
        return ast.parse(condition.strip(), mode="eval").body
    except (SyntaxError, ValueError, RecursionError):
        raise DataError(
            f"The condition {condition!r} cannot be read. Write it like right.died >= left.seen."
        ) from None


def _as_operand(node: ast.AST) -> Operand | None:
    """The column that a node such as ``left.seen`` or ``left["seen"]`` names, or else None."""
    match node:
        case ast.Attribute(ast.Name(side), header) if side in _SIDES:
            return Operand(_SIDES.index(side), header)
        case ast.Subscript(ast.Name(side), ast.Constant(str(header))) if side in _SIDES:
            return Operand(_SIDES.index(side), header)
    return None


def _evaluate(node: ast.expr, operands: Operands) -> Quantity:
    if operand := _as_operand(node):
        return operands[operand]
    match node:
        case ast.Constant(int() | float() as number):
            return Quantity("number", float(number))
        case ast.Constant(str(text)):
            return _date_or_text(text)
        case ast.UnaryOp(ast.USub(), child):
            return Quantity("number", -_require("number", child, node, operands))
        case ast.Call(ast.Name("abs"), [child], []):
            return Quantity("number", abs(_require("number", child, node, operands)))
        case ast.UnaryOp(ast.Not(), child):
            return Quantity("truth", np.logical_not(_require("truth", child, node, operands)))
        case ast.BoolOp(connective, children):
            combine = np.logical_and if isinstance(connective, ast.And) else np.logical_or
            truths = (_require("truth", child, node, operands) for child in children)
            return Quantity("truth", reduce(combine, truths))
        case ast.BinOp() if type(node.op) in _ARITHMETIC:
            return _evaluate_arithmetic(node, operands)
        case ast.Compare():
            return _evaluate_comparison(node, operands)
    raise _unsupported_error(node)


def _require(kind: str, node: ast.expr, parent: ast.expr, operands: Operands) -> Any:
    """The values of a node whose parent needs them to be of a certain kind."""
    result = _evaluate(node, operands)
    if result.kind != kind:
        raise DataError(f"{ast.unparse(parent)} needs a {kind}, and has a {result.kind}.")
    return result.values


def _evaluate_arithmetic(node: ast.BinOp, operands: Operands) -> Quantity:
    left, right = _evaluate(node.left, operands), _evaluate(node.right, operands)
    kind = _RESULT_KINDS.get((left.kind, type(node.op), right.kind))
    if kind is None:
        raise DataError(f"{ast.unparse(node)} cannot be taken of a {left.kind} and a {right.kind}.")
    return Quantity(kind, _ARITHMETIC[type(node.op)](left.values, right.values))


def _evaluate_comparison(node: ast.Compare, operands: Operands) -> Quantity:
    """Evaluate one comparison, or a chain such as ``0 <= left.x < 9``."""
    kind, first_term = _evaluate(node.left, operands)
    terms = [first_term, *(_require(kind, term, node, operands) for term in node.comparators)]
    relations = _EQUALITIES if kind == "text" else _EQUALITIES | _ORDERINGS
    if not all(type(sign) in relations for sign in node.ops):
        raise _unsupported_error(node)
    truths = (relations[type(sign)](terms[i], terms[i + 1]) for i, sign in enumerate(node.ops))
    return Quantity("truth", reduce(np.logical_and, truths))


def _date_or_text(literal: str) -> Quantity:
    """A quoted yyyy-mm-dd is a date. Anything else is text, and is cleaned as a column's is."""
    if re.fullmatch(r"\d{4}-\d\d-\d\d", literal):
        try:
            return Quantity("date", np.datetime64(literal, "D").astype(float))
        except ValueError:
            raise DataError(f"There is no date {literal}.") from None
    return Quantity("text", float_hashes(folded_words(pa.array([literal], pa.large_string())))[0])


def _unsupported_error(node: ast.expr) -> DataError:
    return DataError(
        f"A condition cannot hold {ast.unparse(node)}. It has left.NAME and right.NAME, numbers, "
        "quoted text or dates, + - * /, abs(), comparisons, and, or and not. Text has no order."
    )
