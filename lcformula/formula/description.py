"""What a dependence formula says, apart from any table's levels."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import combinations

from lcformula import limits
from lcformula.exceptions import FormulaError, suggestion
from lcformula.formula.expansion import Expander, Term, subset_count
from lcformula.formula.syntax import Node, Span, parse

_FUNCTIONS = ("re", "fm", "subclass")

# A scope lists the classes that each get a copy of an effect. None stands for one shared copy.
_Scope = Sequence[int | None]
_SHARED: _Scope = (None,)


@dataclass(frozen=True)
class Effect:
    """One piece of dependence, in one class or shared by all.

    Attributes
    ----------
    kind : {"term", "re", "fm", "subclass"}
        A term is a log-linear interaction. The others are the formula's functions.
    fields : tuple of str
        The fields that it joins. ``fm`` has none.
    klass : int or None
        Its class, or None if the classes share its parameters.
    equal : bool
        Whether a random effect has one loading for all its fields.
    span : tuple of int
        Where the formula asks for it.
    """

    kind: str
    fields: Term
    klass: int | None
    equal: bool = False
    span: Span = field(default=(0, 0), compare=False)

    @property
    def key(self) -> tuple[str, frozenset[str], int | None, bool]:
        """What makes two effects the same, whatever the order of their fields."""
        return self.kind, frozenset(self.fields), self.klass, self.equal


@dataclass(frozen=True)
class Formula:
    """A dependence formula, parsed and expanded.

    Attributes
    ----------
    text : str
        The formula as it was written.
    classes : int
        The number of latent classes.
    effects : tuple of Effect
        These include the lower-order terms of each interaction, but no main effects.
    mentioned : tuple of str
        The columns that it names, in order of appearance.
    lists_fields : bool
        Whether any name stands alone, as in ``a + b + c``. The columns mentioned are then the
        fields, and no others are.
    """

    text: str
    classes: int
    effects: tuple[Effect, ...]
    mentioned: tuple[str, ...]
    lists_fields: bool

    def error(self, message: str, effect: Effect) -> FormulaError:
        """An error that underlines ``effect``."""
        return FormulaError(message, self.text, effect.span)


def parse_dependence(text: str, columns: Sequence[str], classes: int = 2) -> Formula:
    """Parse a formula, check its names against ``columns`` and expand its terms."""
    tree = parse(text)
    reader = _EffectReader(text, columns, classes)
    reader.read(tree, _SHARED, is_conditioned=False)
    reader.add_lower_orders()
    reader.refuse_implied_removals()
    reader.refuse_collinear_terms()
    mentioned = sorted(reader.mentioned, key=reader.first_span.__getitem__)
    lists_fields = any(node.kind == "name" for node in _summands(tree))
    return Formula(text, classes, tuple(reader.effects.values()), tuple(mentioned), lists_fields)


def _summands(node: Node) -> list[Node]:
    """The parts of a sum. Parentheses are opened unless they limit the reach of a minus."""
    if node.kind != "sum":
        return [node]
    parts = []
    for child in node.children:
        has_minus = any(part.kind == "minus" for part in child.children)
        parts.extend([child] if has_minus else _summands(child))
    return parts


def _subtractions(nodes: Sequence[Node]) -> list[Node]:
    """Every minus that takes terms out of the sum itself, not out of an operand of : or **."""
    minuses = [node for node in nodes if node.kind == "minus"]
    for node in nodes:
        if node.kind == "sum":
            minuses += _subtractions(node.children)
    return minuses


class _EffectReader(Expander):
    """Walks a formula's tree, and collects its effects and the terms that it subtracts."""

    def __init__(self, formula: str, columns: Sequence[str], classes: int):
        super().__init__(formula, columns)
        self.classes = classes
        self.effects: dict[object, Effect] = {}
        self.removals: list[Effect] = []

    def read(self, node: Node, scope: _Scope, is_conditioned: bool) -> None:
        """Add the effects of a node to each class of ``scope``."""
        term_nodes = []
        for part in _summands(node):
            if part.kind == "condition":
                if is_conditioned:
                    raise self.error("This condition lies inside another one.", part)
                self.read(part.children[0], self._condition_scope(part), is_conditioned=True)
            elif part.kind == "call":
                self._read_call(part, scope)
            elif not part.is_intercept:
                term_nodes.append(part)
        if term_nodes:
            self._read_terms(term_nodes, scope)

    def _condition_scope(self, condition: Node) -> _Scope:
        if not condition.text:
            return range(self.classes)
        if int(condition.text) >= self.classes:
            last = self.classes - 1
            raise self.error(f"The model's classes run from M==0 to M=={last}.", condition)
        return [int(condition.text)]

    def _read_terms(self, nodes: list[Node], scope: _Scope) -> None:
        if nodes[0].kind == "minus":
            raise self.error("Subtract a term inside the group that adds it.", nodes[0])
        span = (nodes[0].span[0], nodes[-1].span[1])
        terms = self.expand(nodes)
        for term in terms:
            if len(term) > 1:
                self._add([Effect("term", term, klass, span=span) for klass in scope])
        remaining_terms = set(map(frozenset, terms))
        for minus in _subtractions(nodes):
            for term in self.expand(minus.children):
                if frozenset(term) not in remaining_terms:
                    self.removals += [Effect("term", term, k, span=minus.span) for k in scope]

    def _read_call(self, call: Node, scope: _Scope) -> None:
        function = call.text
        if function not in _FUNCTIONS:
            advice = suggestion(function, _FUNCTIONS)
            message = f"There is no function {function}(); a formula is never evaluated. {advice}"
            raise self.error(message, call)
        fields = tuple(self.resolve_name(node) for node in call.children if node.kind == "name")
        equal = self._equal_option(call)
        if len(set(fields)) < len(fields):
            raise self.error("A field is named twice.", call)
        if function == "fm" and (fields or self.classes != 2):
            raise self.error("fm() takes no arguments and needs two classes.", call)
        if function != "fm" and len(fields) < 2:
            raise self.error(f"{function}() needs at least two fields.", call)
        if function != "re" and None in scope:
            # A point mass or a subclass is a part of one class, so each class gets its own.
            scope = range(self.classes)
        self._add([Effect(function, fields, klass, equal, call.span) for klass in scope])

    def _equal_option(self, call: Node) -> bool:
        equal = False
        for keyword in (node for node in call.children if node.kind == "keyword"):
            value = keyword.children[0].text
            if (call.text, keyword.text) != ("re", "equal") or value not in ("True", "False"):
                raise self.error("The only option is equal=True or equal=False, of re().", keyword)
            equal = value == "True"
        return equal

    def _add(self, effects: list[Effect]) -> None:
        for effect in effects:
            self.effects.setdefault(effect.key, effect)
        limits.enforce(len(self.effects), limits.TERMS, "Terms in the expanded formula")

    def _terms(self) -> list[Effect]:
        return [effect for effect in self.effects.values() if effect.kind == "term"]

    def _has_term(self, fields: Term, klass: int | None) -> bool:
        return Effect("term", fields, klass).key in self.effects

    def _has_term_in_each_class(self, fields: Term) -> bool:
        return all(self._has_term(fields, klass) for klass in range(self.classes))

    def _covers(self, fields: Term, klass: int | None) -> bool:
        """Whether these fields already interact in a class, or with None in every class."""
        return (
            self._has_term(fields, None)
            or self._has_term(fields, klass)
            or self._has_term_in_each_class(fields)
        )

    def add_lower_orders(self) -> None:
        """Make the model hierarchical: a:b:c brings a:b, a:c and b:c."""
        # Shared terms go first, since a class needs no copy of a term that it already shares.
        for term in sorted(self._terms(), key=lambda effect: effect.klass is not None):
            implied_terms = subset_count(len(term.fields))
            limits.enforce(implied_terms, limits.TERMS, "Lower-order terms of one interaction")
            for order in range(2, len(term.fields)):
                for fields in combinations(term.fields, order):
                    if not self._covers(fields, term.klass):
                        self._add([Effect("term", fields, term.klass, span=term.span)])

    def refuse_implied_removals(self) -> None:
        """Refuse to subtract a main effect, or a term that a higher one would bring back."""
        terms = self._terms()
        for removal in self.removals:
            name = ":".join(removal.fields)
            if len(removal.fields) == 1:
                raise FormulaError(
                    f"{name} cannot be removed: every field has its main effect. "
                    "Choose fields with fields=.",
                    self.formula,
                    removal.span,
                )
            for term in terms:
                shares_class = None in (term.klass, removal.klass) or term.klass == removal.klass
                if shares_class and set(removal.fields) < set(term.fields):
                    message = f"{name} cannot be removed: {':'.join(term.fields)} implies it."
                    raise FormulaError(message, self.formula, removal.span)

    def refuse_collinear_terms(self) -> None:
        """Refuse a shared term of which every class also has a copy."""
        for term in self._terms():
            if term.klass is None and self._has_term_in_each_class(term.fields):
                raise FormulaError(
                    f"{':'.join(term.fields)} is collinear: it is shared by the classes and also "
                    "has its own coefficient in each. Keep one of the two.",
                    self.formula,
                    term.span,
                )
