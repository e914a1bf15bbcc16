"""Turn the text of a formula into a tree. Nothing in it is evaluated."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from lcformula import limits
from lcformula.exceptions import FormulaError

# A span is the start and end of a piece of the formula's text, as for a slice.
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
    """A word of a formula. ``kind`` is a group of ``_TOKEN``, or "end" after the last word."""

    kind: str
    text: str
    span: Span


@dataclass(frozen=True)
class Node:
    """A piece of a formula.

    ===========  ==============  ==========================  =======================
    kind         example         text                        children
    ===========  ==============  ==========================  =======================
    name         ``a``           the name
    number       ``1``           the number
    call         ``re(a, b)``    the function                the arguments
    keyword      ``equal=True``  the keyword                 its value, as a name
    condition    ``a | M==1``    the class, or "" for each   what it conditions
    sum          ``a + b - c``                               the summands
    minus        ``- c``                                     what it subtracts
    product      ``a * b / c``   the operators, as "*/"      the operands
    interaction  ``a:b:c``       the operators, as "::"      the operands
    power        ``(a + b)**2``  the exponent                the base
    ===========  ==============  ==========================  =======================
    """

    kind: str
    span: Span
    text: str = ""
    children: tuple["Node", ...] = ()

    @property
    def is_intercept(self) -> bool:
        """Whether this is the number 1, which adds nothing because every model has an intercept."""
        return self.kind == "number" and self.text == "1"


def quote(name: str) -> str:
    """A column's name as it must be written in a formula."""
    if re.fullmatch(_NAME, name):
        return name
    escaped = name.replace("\\", "\\\\").replace('"', '\\"')
    return f'Q("{escaped}")'


def _unquote(text: str) -> str:
    """The name within ``Q("...")``."""
    literal = text.removeprefix("Q(").removesuffix(")").strip()
    return re.sub(r"\\(.)", r"\1", literal[1:-1], flags=re.DOTALL)


def parse(formula: str) -> Node:
    """The tree of a formula. A FormulaError points at the first fault in its syntax."""
    if not isinstance(formula, str):
        raise FormulaError(f'A formula is text such as "a:b | M==1", not {type(formula).__name__}.')
    limits.enforce(len(formula), limits.FORMULA_LENGTH, "Characters in the formula")
    return _Parser(formula).parse_formula()


def _tokenize(formula: str) -> list[Token]:
    tokens = []
    for match in _TOKEN.finditer(formula):
        kind, text = str(match.lastgroup), match.group()
        if kind == "other":
            message = f'{text!r} has no meaning in a formula. Write an odd name as Q("odd name").'
            raise FormulaError(message, formula, match.span())
        if kind == "quoted":
            text = _unquote(text)
        tokens.append(Token(kind, text, match.span()))
    return [*tokens, Token("end", "", (len(formula), len(formula)))]


class _Parser:
    """A recursive-descent parser. Its rules run from the loosest operator to the tightest."""

    def __init__(self, formula: str):
        self.formula = formula
        self.tokens = _tokenize(formula)
        self.position = 0
        self.depth = 0

    @property
    def next_token(self) -> Token:
        return self.tokens[self.position]

    def advance(self) -> Token:
        """Consume the next token."""
        self.position += 1
        return self.tokens[self.position - 1]

    def accept(self, *operators: str) -> Token | None:
        """Consume the next token if it is one of these operators."""
        if self.next_token.kind == "operator" and self.next_token.text in operators:
            return self.advance()
        return None

    def syntax_error(self, expected: str) -> FormulaError:
        token = self.next_token
        instead = "the formula ends" if token.kind == "end" else f"found {token.text!r}"
        return FormulaError(f"Expected {expected}, but {instead}.", self.formula, token.span)

    def node(self, kind: str, start: int, text: str = "", *children: Node) -> Node:
        """A node that spans from ``start`` to the end of the last token consumed."""
        return Node(kind, (start, self.tokens[self.position - 1].span[1]), text, children)

    def parse_formula(self) -> Node:
        self.accept("~")
        tree = self.parse_condition()
        if self.next_token.text == "~":
            message = "These formulas have no left side."
            raise FormulaError(message, self.formula, self.next_token.span)
        if self.next_token.kind != "end":
            raise self.syntax_error("an operator or the end of the formula")
        return tree

    def parse_condition(self) -> Node:
        body = self.parse_sum()
        if not self.accept("|"):
            return body
        if self.next_token.text != "M":
            raise self.syntax_error("a condition: M, M==0 or M==1")
        start = self.advance().span[0]
        klass = self.parse_number("the number of a class") if self.accept("==") else ""
        condition = self.node("condition", start, klass, body)
        if self.next_token.kind != "end" and self.next_token.text != ")":
            raise self.syntax_error(
                "the condition to end here (write M==1, and put each conditioned group in "
                "parentheses: (a:b | M==1) + (c:d | M==0))"
            )
        return condition

    def parse_sum(self) -> Node:
        parts = [self.parse_product()]
        while sign := self.accept("+", "-"):
            part = self.parse_product()
            parts.append(part if sign.text == "+" else self.node("minus", sign.span[0], "", part))
        return parts[0] if len(parts) == 1 else self.node("sum", parts[0].span[0], "", *parts)

    def parse_product(self) -> Node:
        return self.parse_chain("product", ("*", "/"), self.parse_interaction)

    def parse_interaction(self) -> Node:
        return self.parse_chain("interaction", (":",), self.parse_power)

    def parse_chain(
        self, kind: str, operators: tuple[str, ...], parse_operand: Callable[[], Node]
    ) -> Node:
        """One or more operands, joined by operators of equal precedence."""
        operands, symbols = [parse_operand()], ""
        while operator := self.accept(*operators):
            symbols += operator.text
            operands.append(parse_operand())
        return self.node(kind, operands[0].span[0], symbols, *operands) if symbols else operands[0]

    def parse_power(self) -> Node:
        base = self.parse_atom()
        if not self.accept("**"):
            return base
        return self.node("power", base.span[0], self.parse_number("a whole number after **"), base)

    def parse_atom(self) -> Node:
        if self.accept("("):
            self.depth += 1
            limits.enforce(self.depth, limits.FORMULA_NESTING, "Nested parentheses in the formula")
            inner = self.parse_condition()
            if not self.accept(")"):
                raise self.syntax_error("a closing parenthesis")
            self.depth -= 1
            return inner
        start = self.next_token.span[0]
        if self.next_token.kind == "number":
            return self.node("number", start, self.parse_number("a number"))
        is_unquoted = self.next_token.kind == "name"
        name = self.parse_name()
        if is_unquoted and self.accept("("):
            return self.node("call", start, name.text, *self.parse_arguments())
        return name

    def parse_arguments(self) -> list[Node]:
        arguments = []
        while not self.accept(")"):
            argument = self.parse_name()
            if self.accept("="):
                argument = self.node("keyword", argument.span[0], argument.text, self.parse_name())
            arguments.append(argument)
            if self.next_token.text != ")" and not self.accept(","):
                raise self.syntax_error("a comma or a closing parenthesis")
        return arguments

    def parse_name(self) -> Node:
        if self.next_token.kind not in ("name", "quoted"):
            raise self.syntax_error("a name")
        token = self.advance()
        return Node("name", token.span, token.text)

    def parse_number(self, expected: str) -> str:
        """The digits of a whole number, without leading zeros."""
        if self.next_token.kind != "number":
            raise self.syntax_error(expected)
        return str(int(self.advance().text))
