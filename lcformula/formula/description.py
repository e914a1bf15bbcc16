"""What a dependence formula says, apart from any table's levels."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import combinations

from lcformula import limits
from lcformula.exceptions import FormulaError, suggestion
from lcformula.formula.expansion import Expander, Term
from lcformula.formula.syntax import Node, Span, parse

_FUNCTIONS = ("re", "fm", "subclass")


@dataclass(frozen=True)
class Effect:
    """An interaction, ``re``, ``fm`` or ``subclass``, in one class or (``None``) shared by all."""

    kind: str
    fields: Term
    klass: int | None
    equal: bool = False
    span: Span = field(default=(0, 0), compare=False)

    @property
    def key(self) -> tuple[str, frozenset[str], int | None, bool]:
        return self.kind, frozenset(self.fields), self.klass, self.equal


@dataclass(frozen=True)
class Formula:
    """A formula's effects, lower-order terms included, and the fields that it names."""

    text: str
    classes: int
    effects: tuple[Effect, ...]
    mentioned: tuple[str, ...]
    lists_fields: bool

    def error(self, message: str, effect: Effect) -> FormulaError:
        return FormulaError(message, self.text, effect.span)


def describe(text: str, columns: Sequence[str], classes: int = 2) -> Formula:
    """Parse a formula, check its names against ``columns`` and expand its terms."""
    reader = _Reader(text, columns, classes)
    tree = parse(text)
    reader.read(tree, [None], conditioned=False)
    effects = reader.with_lower_orders()
    reader.refuse_implied_removals(effects)
    reader.refuse_collinear(effects)
    top_level = _summands(tree)
    lists_fields = any(node.kind == "name" for node in top_level)
    mentioned = sorted(reader.mentioned, key=reader.position.__getitem__)
    return Formula(text, classes, tuple(effects), tuple(mentioned), lists_fields)


def _summands(node: Node) -> list[Node]:
    """The parts of a sum. Parentheses are opened unless they limit the reach of a minus."""
    if node.kind != "sum":
        return [node]
    parts = []
    for child in node.children:
        subtracts = any(part.kind == "minus" for part in child.children)
        parts.extend([child] if subtracts else _summands(child))
    return parts


class _Reader(Expander):
    def __init__(self, formula: str, columns: Sequence[str], classes: int):
        super().__init__(formula, columns)
        self.classes = classes
        self.effects: dict[object, Effect] = {}
        self.removed: list[Effect] = []

    def read(self, node: Node, scope: Sequence[int | None], conditioned: bool) -> None:
        plain = []
        for part in _summands(node):
            if part.kind == "condition":
                if conditioned:
                    raise self.error("This condition lies inside another one.", part)
                self.read(part.children[0], self._scope(part), conditioned=True)
            elif part.kind == "call":
                self._read_call(part, scope)
            elif (part.kind, part.text) != ("number", "1"):
                plain.append(part)
        if not plain:
            return
        if plain[0].kind == "minus":
            raise self.error("Subtract a term inside the group that adds it.", plain[0])
        span = (plain[0].span[0], plain[-1].span[1])
        kept = self.terms(plain)
        for term in kept:
            if len(term) > 1:
                self._add([Effect("term", term, klass, span=span) for klass in scope])
        remaining = set(map(frozenset, kept))
        for minus in _subtractions(plain):
            for term in self.terms(minus.children):
                if frozenset(term) not in remaining:
                    self.removed += [Effect("term", term, k, span=minus.span) for k in scope]

    def _scope(self, condition: Node) -> list[int]:
        if not condition.text:
            return list(range(self.classes))
        if int(condition.text) >= self.classes:
            last = self.classes - 1
            raise self.error(f"The model's classes run from M==0 to M=={last}.", condition)
        return [int(condition.text)]

    def _add(self, effects: list[Effect]) -> None:
        for effect in effects:
            self.effects.setdefault(effect.key, effect)
        limits.enforce(len(self.effects), limits.TERMS, "Terms in the expanded formula")

    def _read_call(self, call: Node, scope: Sequence[int | None]) -> None:
        if call.text not in _FUNCTIONS:
            advice = suggestion(call.text, _FUNCTIONS)
            message = f"There is no function {call.text}(); a formula is never evaluated. {advice}"
            raise self.error(message, call)
        fields = tuple(self.column(node) for node in call.children if node.kind == "name")
        equal = False
        for keyword in (node for node in call.children if node.kind == "keyword"):
            value = keyword.children[0].text
            if (call.text, keyword.text) != ("re", "equal") or value not in ("True", "False"):
                raise self.error("The only option is equal=True or equal=False, of re().", keyword)
            equal = value == "True"
        if len(set(fields)) < len(fields):
            raise self.error("A field is named twice.", call)
        if call.text == "fm" and (fields or self.classes != 2):
            raise self.error("fm() takes no arguments and needs two classes.", call)
        if call.text != "fm" and len(fields) < 2:
            raise self.error(f"{call.text}() needs at least two fields.", call)
        if call.text != "re" and None in scope:
            scope = range(self.classes)
        self._add([Effect(call.text, fields, klass, equal, call.span) for klass in scope])

    def with_lower_orders(self) -> list[Effect]:
        terms = [effect for effect in self.effects.values() if effect.kind == "term"]
        # Shared terms go first, since a class needs no copy of a term that it already shares.
        for term in sorted(terms, key=lambda effect: effect.klass is not None):
            implied = 2 ** min(len(term.fields), 60)
            limits.enforce(implied, limits.TERMS, "Lower-order terms of one interaction")
            for order in range(2, len(term.fields)):
                for fields in combinations(term.fields, order):
                    if not self._covers(fields, term.klass):
                        self._add([Effect("term", fields, term.klass, span=term.span)])
        return list(self.effects.values())

    def _covers(self, fields: Term, klass: int | None) -> bool:
        def has(scope: int | None) -> bool:
            return Effect("term", fields, scope).key in self.effects

        return has(None) or has(klass) or all(map(has, range(self.classes)))

    def refuse_implied_removals(self, effects: list[Effect]) -> None:
        for gone in self.removed:
            name = ":".join(gone.fields)
            if len(gone.fields) == 1:
                message = f"{name} cannot be removed: every field has its main effect. "
                raise FormulaError(message + "Choose fields with fields=.", self.formula, gone.span)
            for effect in effects:
                meets = None in (effect.klass, gone.klass) or effect.klass == gone.klass
                if effect.kind == "term" and meets and set(gone.fields) < set(effect.fields):
                    message = f"{name} cannot be removed: {':'.join(effect.fields)} implies it."
                    raise FormulaError(message, self.formula, gone.span)

    def refuse_collinear(self, effects: list[Effect]) -> None:
        for effect in effects:
            own = (Effect("term", effect.fields, k).key for k in range(self.classes))
            if (
                effect.kind == "term"
                and effect.klass is None
                and all(k in self.effects for k in own)
            ):
                raise FormulaError(
                    f"{':'.join(effect.fields)} is collinear: it is shared by the classes and also "
                    "has its own coefficient in each. Keep one of the two.",
                    self.formula,
                    effect.span,
                )


def _subtractions(nodes: Sequence[Node]) -> list[Node]:
    """Every minus that takes terms out of the sum itself, not out of an operand of : or **."""
    found = [node for node in nodes if node.kind == "minus"]
    return found + [m for node in nodes if node.kind == "sum" for m in _subtractions(node.children)]
