"""Expand checked pieces of a formula into terms, with patsy."""

import math
import re
from collections.abc import Sequence
from itertools import groupby

from patsy import ModelDesc, PatsyError

from lcformula import limits
from lcformula.exceptions import FormulaError, column_advice
from lcformula.formula.syntax import Node, Span, quote

Term = tuple[str, ...]


class Expander:
    """Checks the names of one formula against a table's columns and expands its terms.

    patsy sees only stand-ins (x0, x1, ...), so that no name can be read as Python.
    """

    def __init__(self, formula: str, columns: Sequence[str]):
        self.formula = formula
        self.columns = list(columns)
        self.mentioned: list[str] = []
        self.position: dict[str, Span] = {}

    def error(self, message: str, node: Node) -> FormulaError:
        return FormulaError(message, self.formula, node.span)

    def column(self, node: Node) -> str:
        """The column that a name stands for."""
        name = find_column(node.text, self.columns)
        if name is None:
            raise self.error(f"There is no field {node.text!r}. {self._advice(node)}", node)
        if name not in self.mentioned:
            self.mentioned.append(name)
        self.position[name] = min(self.position.get(name, node.span), node.span)
        return name

    def terms(self, summands: Sequence[Node]) -> list[Term]:
        """The terms of a sum."""
        if not summands:
            return []
        whole = Node("sum", (summands[0].span[0], summands[-1].span[1]), "", tuple(summands))
        code = self._code(whole)
        _most_terms(whole)
        try:
            terms = ModelDesc.from_formula(code).rhs_termlist
        except PatsyError as error:
            raise self.error(error.message, whole) from None
        except RecursionError:
            raise self.error("The sum is too long. Use ** or parentheses.", whole) from None
        return [
            tuple(self.mentioned[int(factor.code[1:])] for factor in term.factors)
            for term in terms
            if term.factors
        ]

    def call(self, node: Node) -> str:
        """The column that a function inside a term stands for."""
        raise self.error(
            f"{node.text}() cannot be part of a term. A formula is never evaluated: its only "
            "functions are re(), fm() and subclass(), each added with +.",
            node,
        )

    def _code(self, node: Node) -> str:
        if node.kind in ("name", "call"):
            name = self.column(node) if node.kind == "name" else self.call(node)
            return f"x{self.mentioned.index(name)}"
        if node.kind == "condition":
            raise self.error("A conditioned group can only be added, with +.", node)
        if node.kind == "number":
            raise self.error("The only number that can stand here is a 1 added with +.", node)
        parts = [self._code(child) for child in node.children]
        if node.kind == "minus":
            return f"- {parts[0]}"
        if node.kind == "power":
            return f"({parts[0]}**{node.text})"
        if node.kind == "sum":
            # patsy recurses once for each summand, so long runs are put in parentheses.
            runs = [list(run) for _, run in groupby(parts, lambda part: part.startswith("-"))]
            sums = [
                part
                for run in runs
                for part in (run if run[0].startswith("-") else _in_fifties(run))
            ]
            return "(" + " + ".join(sums).replace("+ -", "-") + ")"
        return "(" + "".join(map("".join, zip(["", *node.text], parts, strict=True))) + ")"

    def _advice(self, node: Node) -> str:
        for name in self.columns:
            if quote(name) != name and self.formula.startswith(name, node.span[0]):
                return f"Write {quote(name)}."
        return column_advice(node.text, self.columns)


def _in_fifties(parts: list[str]) -> list[str]:
    return [f"({' + '.join(parts[at : at + 50])})" for at in range(0, len(parts), 50)]


def find_column(name: str, columns: Sequence[str]) -> str | None:
    """The column of that name or, failing that, the only one that differs in case or padding."""
    if name in columns:
        return name
    alike = [other for other in columns if _folded(other) == _folded(name)]
    return alike[0] if len(alike) == 1 else None


def _folded(name: str) -> str:
    return re.sub(r"\s+", " ", str(name)).strip().casefold()


def _most_terms(node: Node) -> int:
    """An upper bound on a piece's terms, enforced before patsy builds them."""
    sizes = [_most_terms(child) for child in node.children]
    if node.kind == "power":
        orders = range(1, min(int(node.text), sizes[0], limits.TERMS.bit_length()) + 1)
        size = sum(math.comb(sizes[0], order) for order in orders)
    elif node.kind == "product":
        size = math.prod(size + 1 for size in sizes) - 1
    elif node.kind == "interaction":
        size = math.prod(sizes)
    else:
        size = max(sum(sizes), 1)
    size = min(size, 2 ** min(len(_names(node)), 60))
    limits.enforce(size, limits.TERMS, "Terms in the expanded formula", "Use lower powers.")
    return size


def _names(node: Node) -> set[str]:
    return {node.text} if node.kind == "name" else set().union(*map(_names, node.children))
