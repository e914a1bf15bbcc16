"""A model's anatomy: classes, their components, and the factors of each component."""

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, product

import numpy as np

from lcformula import limits
from lcformula._typing import Array
from lcformula.formula.description import Effect, Formula
from lcformula.formula.design import grid_design
from lcformula.formula.syntax import quote
from lcformula.patterns.fields import Field


@dataclass(frozen=True)
class Parameter:
    """A coefficient, of one class or (``None``) shared.

    ``role`` is "class", "share", "main", "interaction", "threshold" or "loading".
    """

    label: str
    klass: int | None
    role: str
    term: str = dataclasses.field(compare=False)

    @property
    def name(self) -> str:
        return self._in_class(self.label)

    @property
    def term_name(self) -> str:
        return self._in_class(self.term)

    def _in_class(self, text: str) -> str:
        if self.role == "class":
            return f"logit(M=={self.klass})" + (f":{text}" if text else "")
        return text if self.klass is None else f"{text} | M=={self.klass}"


@dataclass(frozen=True)
class Factor:
    """The joint distribution of a group of fields: log-linear, or a probit if it has no design.

    A log-linear factor's main effects come first among its ``params``, field by field.
    """

    fields: tuple[int, ...]
    shape: tuple[int, ...]
    params: tuple[int, ...]
    design: Array | None = dataclasses.field(compare=False, default=None)

    @property
    def is_probit(self) -> bool:
        return self.design is None

    @property
    def main_params(self) -> list[tuple[int, ...]]:
        """The main effects or thresholds of each field."""
        ends = list(accumulate(size - 1 for size in self.shape))
        return [self.params[start:end] for start, end in zip([0, *ends], ends, strict=False)]

    @property
    def dependence_params(self) -> tuple[int, ...]:
        return self.params[sum(self.shape) - len(self.shape) :]


@dataclass(frozen=True)
class Component:
    """A part of a class: a product of factors, or a mass on one ``pattern``.

    ``share`` is the parameter for its log odds against the class's first component.
    """

    klass: int
    label: str = ""
    factors: tuple[Factor, ...] = ()
    pattern: tuple[int, ...] | None = None
    share: int | None = None


@dataclass(frozen=True, eq=False)
class Structure:
    """Everything about a model that does not depend on counts."""

    fields: tuple[Field, ...]
    classes: int
    components: tuple[Component, ...]
    parameters: tuple[Parameter, ...]
    membership: Array
    """The parameters of class membership: (classes - 1, covariate columns)."""

    @cached_property
    def names(self) -> list[str]:
        return [parameter.name for parameter in self.parameters]

    @cached_property
    def factors(self) -> list[Factor]:
        return list(dict.fromkeys(f for component in self.components for f in component.factors))

    @cached_property
    def class_indicator(self) -> Array:
        """(classes, components)"""
        return np.eye(self.classes)[:, [component.klass for component in self.components]]

    @cached_property
    def first_components(self) -> Array:
        """Where each class's components begin, since they follow each other."""
        return self.class_indicator.argmax(axis=1)

    @cached_property
    def levels(self) -> Array:
        """The field and the code of every level, field by field: (2, levels)."""
        return np.array(
            [(j, code) for j, field in enumerate(self.fields) for code in range(field.size)]
        ).T

    @cached_property
    def agreement(self) -> Array:
        """Each of ``levels`` on a scale from 0 to 1; NaN where it has no place on it."""
        return np.array([value for field in self.fields for value in field.agreement])

    @cached_property
    def group(self) -> int | None:
        """The field that names groups, if there is one.

        Their distribution in each class is free, which is the same as a prevalence for each.
        """
        return next((j for j, field in enumerate(self.fields) if field.is_group), None)

    @cached_property
    def is_independent(self) -> bool:
        """Whether this is the Fellegi-Sunter model."""
        return all(parameter.role in ("class", "main") for parameter in self.parameters)

    def with_role(self, *roles: str) -> Array:
        return np.array([i for i, p in enumerate(self.parameters) if p.role in roles], dtype=int)

    def shares(self, klass: int) -> list[int]:
        return [c.share for c in self.components if c.klass == klass and c.share is not None]


def build_structure(
    formula: Formula, fields: Sequence[Field], covariates: Sequence[str] = ()
) -> Structure:
    """Lay out the parameters of a formula. ``covariates`` names the columns after the intercept."""
    builder = _Builder(formula, fields)
    membership = [
        [builder.parameter(name, klass, "class", name.split("[")[0]) for name in ["", *covariates]]
        for klass in range(1, formula.classes)
    ]
    components = [c for klass in range(formula.classes) for c in builder.components(klass)]
    return Structure(
        tuple(fields),
        formula.classes,
        tuple(components),
        tuple(builder.parameters),
        np.array(membership, dtype=int).reshape(formula.classes - 1, 1 + len(covariates)),
    )


class _Builder:
    def __init__(self, formula: Formula, fields: Sequence[Field]):
        self.formula, self.fields = formula, fields
        self.place = {field.name: j for j, field in enumerate(fields)}
        self.parameters: dict[Parameter, int] = {}
        self.effects = [kept for effect in formula.effects if (kept := self._on_fields(effect))]

    def _on_fields(self, effect: Effect) -> Effect | None:
        """The effect without fields that the table gives no weight, if anything is left of it."""
        kept = tuple(name for name in effect.fields if name in self.place)
        if effect.kind == "fm":
            return effect
        if len(kept) < (len(effect.fields) if effect.kind == "term" else 2):
            return None
        return replace(effect, fields=kept)

    def parameter(self, label: str, klass: int | None, role: str, term: str) -> int:
        index = self.parameters.setdefault(
            Parameter(label, klass, role, term), len(self.parameters)
        )
        limits.enforce(len(self.parameters), limits.PARAMETERS, "Parameters")
        return index

    def components(self, klass: int) -> list[Component]:
        effects = [effect for effect in self.effects if effect.klass in (klass, None)]
        groups = self._groups([effect for effect in effects if effect.kind in ("term", "re")])
        factors = [self._factor(group, inside, klass, "") for group, inside in groups]
        components = [Component(klass, factors=tuple(factors))]
        for effect in effects:
            label = f"{effect.kind}({', '.join(map(quote, effect.fields))})"
            if effect.kind == "subclass":
                share = self.parameter(label, klass, "share", label)
                named = {self.place[name] for name in effect.fields}
                own = list(factors)
                for place, (group, inside) in enumerate(groups):
                    if named.issuperset(group):
                        own[place] = self._factor(group, inside, klass, f"{label}.")
                    elif named.intersection(group):
                        self._refuse_crossing(effect, inside)
                components.append(Component(klass, label, tuple(own), share=share))
            elif effect.kind == "fm":
                self._require_ordered(effect, self.fields)
                pattern = tuple(field.top * klass for field in self.fields)
                share = self.parameter(label, klass, "share", label)
                components.append(Component(klass, label, pattern=pattern, share=share))
        return components

    def _groups(self, effects: list[Effect]) -> list[tuple[tuple[int, ...], list[Effect]]]:
        """The connected groups of fields, each with the effects that join it."""
        leader = list(range(len(self.fields)))
        for effect in effects:
            joined = {leader[self.place[name]] for name in effect.fields}
            leader = [min(joined) if own in joined else own for own in leader]
        return [
            (
                tuple(j for j, own in enumerate(leader) if own == first),
                [effect for effect in effects if leader[self.place[effect.fields[0]]] == first],
            )
            for first in sorted(set(leader))
        ]

    def _factor(
        self, group: tuple[int, ...], effects: list[Effect], klass: int, prefix: str
    ) -> Factor:
        shape = tuple(self.fields[j].size for j in group)
        random = [effect for effect in effects if effect.kind == "re"]
        if not random:
            return self._log_linear(group, shape, effects, klass, prefix)
        if len(effects) > 1:
            raise self.formula.error(
                f"In M=={klass} this re() shares a field with another re() or an interaction.",
                random[0],
            )
        return Factor(group, shape, self._probit_params(group, random[0], klass, prefix))

    def _log_linear(
        self,
        group: tuple[int, ...],
        shape: tuple[int, ...],
        effects: list[Effect],
        klass: int,
        prefix: str,
    ) -> Factor:
        # A term is its fields' places in the group, in the order written, and its class.
        terms: list[tuple[tuple[int, ...], int | None]] = [((p,), klass) for p in range(len(group))]
        for effect in sorted(effects, key=lambda effect: len(effect.fields)):
            places = tuple(group.index(self.place[name]) for name in effect.fields)
            terms.append((places, klass if prefix else effect.klass))
        terms = list(dict.fromkeys(terms))
        advice = "Use smaller groups of dependent fields, fewer levels, or re()."
        cells = min(math.prod(shape), 2**62)
        limits.enforce(cells, limits.GROUP_CELLS, "Patterns of one dependent group", advice)
        entries = cells * sum(math.prod(shape[p] - 1 for p in places) for places, _ in terms)
        limits.enforce(entries, limits.GROUP_DESIGN_ENTRIES, "Entries of a group's design", advice)
        joint = dict.fromkeys(tuple(sorted(places)) for places, _ in terms[len(group) :])
        design = grid_design(shape, tuple(joint))
        params, columns = [], []
        for places, scope in terms:
            fields = [self.fields[group[place]] for place in places]
            term = prefix + ":".join(quote(field.name) for field in fields)
            role = "main" if len(places) == 1 else "interaction"
            for levels in product(*(range(1, field.size) for field in fields)):
                label = prefix + ":".join(map(_level_label, fields, levels))
                params.append(self.parameter(label, scope, role, term))
                order, coded = zip(*sorted(zip(places, levels, strict=True)), strict=True)
                columns.append(design.columns[order][coded])
        return Factor(group, shape, tuple(params), design.matrix[:, columns])

    def _probit_params(
        self, group: tuple[int, ...], effect: Effect, klass: int, prefix: str
    ) -> tuple[int, ...]:
        fields = [self.fields[j] for j in group]
        self._require_ordered(effect, fields)
        params = []
        for own in fields:
            term = f"{prefix}probit({quote(own.name)})"
            for level in range(1, own.size):
                label = term if level == 1 else f"{prefix}log_gap({_level_label(own, level)})"
                params.append(self.parameter(label, klass, "threshold", term))
        term = f"{prefix}re({', '.join(quote(own.name) for own in fields)})"
        labels = [term] if effect.equal else [f"{prefix}re({quote(own.name)})" for own in fields]
        scope = klass if prefix else effect.klass
        return (*params, *(self.parameter(label, scope, "loading", term) for label in labels))

    def _require_ordered(self, effect: Effect, fields: Sequence[Field]) -> None:
        for own in fields:
            if not own.ordered or (own.has_missing_level and effect.kind == "re"):
                cause = "is nominal" if not own.ordered else 'has a level for missing="level"'
                message = f"{effect.kind}() needs ordered fields, and {own.name!r} {cause}."
                raise self.formula.error(message, effect)

    def _refuse_crossing(self, subclass: Effect, effects: list[Effect]) -> None:
        for effect in effects:
            outside = [name for name in effect.fields if name not in subclass.fields]
            if 0 < len(outside) < len(effect.fields):
                inside = next(name for name in effect.fields if name in subclass.fields)
                raise self.formula.error(
                    f"This term joins {inside!r}, which the subclass names, to {outside[0]!r}, "
                    "which it does not. Name both in the subclass, or drop the term.",
                    effect,
                )


def _level_label(field: Field, level: int) -> str:
    return quote(field.name) + ("" if field.size == 2 else f"[T.{field.levels[level]}]")
