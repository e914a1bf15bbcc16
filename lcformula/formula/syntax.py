"""Turn the text of a formula into a tree. Nothing in it is evaluated."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from lcformula import limits
from lcformula.exceptions import FormulaError

Span = tuple[int, int]

_NAME = r"[^\W\d][\w.]*"
_TOKEN = re.compile(
    rf"""(?P<quoted>Q\(\s*(?:"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')\s*\))
      | (?P<name>{_NAME})
      | (?P<number>[0-9]{{1,9}})
      | (?P<operator>\*\*|==|[-+*/:|(),=~])
      | (?P<other>\S)""",
    re.VERBOSE | re.DOTALL,
)


class Token(NamedTuple):
    kind: str
    text: str
    span: Span


@dataclass(frozen=True)
class Node:
    """A piece of a formula.

    ``kind`` is "name", "number", "call", "keyword", "condition", "sum", "minus", "product",
    "interaction" or "power". ``text`` is the name, the number, the function, the class of a
    condition (empty for every class), or a product's operators.
    """

    kind: str
    span: Span
    text: str = ""
    children: tuple["Node", ...] = ()


def quote(name: str) -> str:
    """A column's name as it must be written in a formula."""
    if re.fullmatch(_NAME, name):
        return name
    escaped = name.replace("\\", "\\\\").replace('"', '\\"')
    return f'Q("{escaped}")'


def parse(formula: str) -> Node:
    """The tree of a formula."""
    if not isinstance(formula, str):
        raise FormulaError(f'A formula is text such as "a:b | M==1", not {type(formula).__name__}.')
    limits.enforce(len(formula), limits.FORMULA_LENGTH, "Characters in the formula")
    return _Parser(formula).whole()


def _tokens(formula: str) -> list[Token]:
    tokens = []
    for match in _TOKEN.finditer(formula):
        kind, text = str(match.lastgroup), match.group()
        if kind == "other":
            message = f'{text!r} has no meaning in a formula. Write an odd name as Q("odd name").'
            raise FormulaError(message, formula, match.span())
        if kind == "quoted":
            text = re.sub(r"\\(.)", r"\1", text[2:-1].strip()[1:-1], flags=re.DOTALL)
        tokens.append(Token(kind, text, match.span()))
    return [*tokens, Token("end", "", (len(formula), len(formula)))]


class _Parser:
    """Recursive descent, from the loosest operator to the tightest."""

    def __init__(self, formula: str):
        self.formula = formula
        self.tokens = _tokens(formula)
        self.position = 0
        self.depth = 0

    @property
    def next(self) -> Token:
        return self.tokens[self.position]

    def take(self) -> Token:
        self.position += 1
        return self.tokens[self.position - 1]

    def accept(self, *operators: str) -> Token | None:
        return self.take() if self.next.kind == "operator" and self.next.text in operators else None

    def expected(self, what: str) -> FormulaError:
        found = "the formula ends" if self.next.kind == "end" else f"found {self.next.text!r}"
        return FormulaError(f"Expected {what}, but {found}.", self.formula, self.next.span)

    def node(self, kind: str, start: int, text: str = "", *children: Node) -> Node:
        return Node(kind, (start, self.tokens[self.position - 1].span[1]), text, children)

    def whole(self) -> Node:
        self.accept("~")
        tree = self.conditioned()
        if self.next.text == "~":
            raise FormulaError("These formulas have no left side.", self.formula, self.next.span)
        if self.next.kind != "end":
            raise self.expected("an operator or the end of the formula")
        return tree

    def conditioned(self) -> Node:
        body = self.sum()
        if not self.accept("|"):
            return body
        if self.next.text != "M":
            raise self.expected("a condition: M, M==0 or M==1")
        start, klass = self.take().span[0], ""
        if self.accept("=="):
            klass = self.number("the number of a class")
        condition = self.node("condition", start, klass, body)
        if self.next.kind != "end" and self.next.text != ")":
            raise self.expected(
                "the condition to end here (write M==1, and put each conditioned group in "
                "parentheses: (a:b | M==1) + (c:d | M==0))"
            )
        return condition

    def number(self, what: str) -> str:
        if self.next.kind != "number":
            raise self.expected(what)
        return str(int(self.take().text))

    def sum(self) -> Node:
        parts = [self.product()]
        while sign := self.accept("+", "-"):
            part = self.product()
            parts.append(part if sign.text == "+" else self.node("minus", sign.span[0], "", part))
        return parts[0] if len(parts) == 1 else self.node("sum", parts[0].span[0], "", *parts)

    def product(self) -> Node:
        return self.chain("product", ("*", "/"), self.interaction)

    def interaction(self) -> Node:
        return self.chain("interaction", (":",), self.power)

    def chain(self, kind: str, operators: tuple[str, ...], operand: Callable[[], Node]) -> Node:
        parts, joints = [operand()], ""
        while joint := self.accept(*operators):
            joints += joint.text
            parts.append(operand())
        return self.node(kind, parts[0].span[0], joints, *parts) if joints else parts[0]

    def power(self) -> Node:
        base = self.atom()
        if not self.accept("**"):
            return base
        return self.node("power", base.span[0], self.number("a whole number after **"), base)

    def atom(self) -> Node:
        if self.accept("("):
            self.depth += 1
            limits.enforce(self.depth, limits.FORMULA_NESTING, "Nested parentheses in the formula")
            inner = self.conditioned()
            if not self.accept(")"):
                raise self.expected("a closing parenthesis")
            self.depth -= 1
            return inner
        start = self.next.span[0]
        if self.next.kind == "number":
            return self.node("number", start, self.number("a number"))
        is_plain = self.next.kind == "name"
        name = self.name()
        if is_plain and self.accept("("):
            return self.node("call", start, name.text, *self.arguments())
        return name

    def name(self) -> Node:
        if self.next.kind not in ("name", "quoted"):
            raise self.expected("a name")
        token = self.take()
        return Node("name", token.span, token.text)

    def arguments(self) -> list[Node]:
        arguments = []
        while not self.accept(")"):
            argument = self.name()
            if self.accept("="):
                argument = self.node("keyword", argument.span[0], argument.text, self.name())
            arguments.append(argument)
            if self.next.text != ")" and not self.accept(","):
                raise self.expected("a comma or a closing parenthesis")
        return arguments
