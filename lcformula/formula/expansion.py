"""Expand checked pieces of a formula into terms, with patsy."""

import math
import re
from collections.abc import Sequence
from itertools import groupby

from patsy import ModelDesc, PatsyError

from lcformula import limits
from lcformula.exceptions import FormulaError, column_advice
from lcformula.formula.syntax import Node, Span, quote

# A term is the names of the columns that interact in it.
Term = tuple[str, ...]

# patsy recurses once for each summand, so long sums reach it in parenthesised groups of this size.
# That keeps both the groups and their number far below Python's limit on recursion.
_SUMMANDS_PER_GROUP = 50
# Counts of subsets are capped at 2 to this power. That is past any limit, and fits in a message.
_MAX_SUBSET_BITS = 60


class Expander:
    """Checks the names of one formula against a table's columns, and expands its terms.

    patsy sees only stand-ins (x0, x1, ...), so that no name can be read as Python.

    Attributes
    ----------
    mentioned : list of str
        The columns named so far. A column's place here is the number of its stand-in.
    first_span : dict
        Where the formula first names each of those columns.
    """

    def __init__(self, formula: str, columns: Sequence[str]):
        self.formula = formula
        self.columns = list(columns)
        self.mentioned: list[str] = []
        self.first_span: dict[str, Span] = {}

    def error(self, message: str, node: Node) -> FormulaError:
        """An error that underlines ``node``."""
        return FormulaError(message, self.formula, node.span)

    def resolve_name(self, node: Node) -> str:
        """The column that a name stands for, which is recorded as mentioned."""
        name = find_column(node.text, self.columns)
        if name is None:
            raise self.error(f"There is no field {node.text!r}. {self._advice(node)}", node)
        if name not in self.mentioned:
            self.mentioned.append(name)
        self.first_span[name] = min(self.first_span.get(name, node.span), node.span)
        return name

    def resolve_call(self, node: Node) -> str:
        """The column that a function inside a term stands for. Here no function is allowed."""
        raise self.error(
            f"{node.text}() cannot be part of a term. A formula is never evaluated: its only "
            "functions are re(), fm() and subclass(), each added with +.",
            node,
        )

    def expand(self, summands: Sequence[Node]) -> list[Term]:
        """The terms of the sum of these nodes, without the intercept."""
        if not summands:
            return []
        total = Node("sum", (summands[0].span[0], summands[-1].span[1]), "", tuple(summands))
        code = self._patsy_code(total)
        _bound_terms(total)
        try:
            terms = ModelDesc.from_formula(code).rhs_termlist
        except PatsyError as error:
            raise self.error(error.message, total) from None
        except RecursionError:
            raise self.error("The sum is too long. Use ** or parentheses.", total) from None
        return [
            tuple(self.mentioned[int(factor.code.removeprefix("x"))] for factor in term.factors)
            for term in terms
            if term.factors
        ]

    def _patsy_code(self, node: Node) -> str:
        """A node in patsy's syntax, fully parenthesised and with stand-ins for its names."""
        if node.kind in ("name", "call"):
            name = self.resolve_name(node) if node.kind == "name" else self.resolve_call(node)
            return f"x{self.mentioned.index(name)}"
        if node.kind == "condition":
            raise self.error("A conditioned group can only be added, with +.", node)
        if node.kind == "number":
            raise self.error("The only number that can stand here is a 1 added with +.", node)
        parts = [self._patsy_code(child) for child in node.children]
        if node.kind == "minus":
            return f"- {parts[0]}"
        if node.kind == "power":
            return f"({parts[0]}**{node.text})"
        if node.kind == "sum":
            return _sum_code(parts)
        rest = (operator + part for operator, part in zip(node.text, parts[1:], strict=True))
        return f"({parts[0]}{''.join(rest)})"

    def _advice(self, node: Node) -> str:
        """What to write for an unknown name. It may be the start of a name that needs quoting."""
        for name in self.columns:
            if quote(name) != name and self.formula.startswith(name, node.span[0]):
                return f"Write {quote(name)}."
        return column_advice(node.text, self.columns)


def _sum_code(summands: list[str]) -> str:
    """Join the codes of summands. One that starts with a minus is subtracted."""
    parts: list[str] = []
    for is_subtracted, members in groupby(summands, lambda summand: summand.startswith("-")):
        run = list(members)
        if is_subtracted:
            # Parentheses would keep a minus from reaching the terms before them.
            parts += run
            continue
        for start in range(0, len(run), _SUMMANDS_PER_GROUP):
            parts.append(f"({' + '.join(run[start : start + _SUMMANDS_PER_GROUP])})")
    return f"({' + '.join(parts)})".replace("+ -", "-")


def find_column(name: str, columns: Sequence[str]) -> str | None:
    """The column of that name or, failing that, the only one that differs in case or padding."""
    if name in columns:
        return name
    matches = [column for column in columns if _fold(column) == _fold(name)]
    return matches[0] if len(matches) == 1 else None


def _fold(name: str) -> str:
    return re.sub(r"\s+", " ", str(name)).strip().casefold()


def subset_count(names: int) -> int:
    """The number of subsets of so many names, for comparison with the limit on terms."""
    return 2 ** min(names, _MAX_SUBSET_BITS)


def _bound_terms(node: Node) -> int:
    """An upper bound on a node's terms. One past the limit is refused before patsy builds them."""
    bounds = [_bound_terms(child) for child in node.children]
    if node.kind == "power":
        # The orders up to the limit's bit length pass it already, so higher ones are not summed.
        highest_order = min(int(node.text), bounds[0], limits.TERMS.bit_length())
        bound = sum(math.comb(bounds[0], order) for order in range(1, highest_order + 1))
    elif node.kind == "product":
        bound = math.prod(operand + 1 for operand in bounds) - 1
    elif node.kind == "interaction":
        bound = math.prod(bounds)
    else:
        bound = max(sum(bounds), 1)
    bound = min(bound, subset_count(len(_names(node))))
    limits.enforce(bound, limits.TERMS, "Terms in the expanded formula", "Use lower powers.")
    return bound


def _names(node: Node) -> set[str]:
    return {node.text} if node.kind == "name" else set().union(*map(_names, node.children))
