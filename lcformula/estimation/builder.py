"""Turn the effects of a formula into components and factors, and number their parameters."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from typing import NamedTuple

from lcformula import limits
from lcformula.estimation.parts import Component, Factor, Parameter
from lcformula.formula.description import Effect, Formula
from lcformula.formula.design import grid_design
from lcformula.formula.syntax import quote
from lcformula.patterns.fields import Field

# A group's number of cells is capped at this, so that the error that refuses it can print it.
_MOST_COUNTED_CELLS = 2**62


class _FieldGroup(NamedTuple):
    """The indices of some fields that depend on each other, and the effects that join them."""

    fields: tuple[int, ...]
    effects: list[Effect]


class _LogLinearTerm(NamedTuple):
    """A term's fields, as positions in their group in the order written, and its class if any."""

    positions: tuple[int, ...]
    klass: int | None


class ComponentBuilder:
    """Builds the components of each class. ``parameters`` gives an index to each one met so far."""

    def __init__(self, formula: Formula, fields: Sequence[Field]):
        self.parameters: dict[Parameter, int] = {}
        self._formula, self._fields = formula, fields
        self._field_index = {field.name: j for j, field in enumerate(fields)}
        effects = map(self._without_ignored_fields, formula.effects)
        self._effects = [effect for effect in effects if effect is not None]

    def _without_ignored_fields(self, effect: Effect) -> Effect | None:
        """The effect without the fields that the table ignores, or None if nothing is left."""
        if effect.kind == "fm":
            return effect
        names = tuple(name for name in effect.fields if name in self._field_index)
        # An interaction needs all its fields. A random effect or a subclass needs any two.
        least_fields = len(effect.fields) if effect.kind == "term" else 2
        return replace(effect, fields=names) if len(names) >= least_fields else None

    def parameter_index(self, label: str, klass: int | None, role: str, term: str) -> int:
        """The index of a parameter, which is added if it is new."""
        parameter = Parameter(label, klass, role, term)
        index = self.parameters.setdefault(parameter, len(self.parameters))
        limits.enforce(len(self.parameters), limits.PARAMETERS, "Parameters")
        return index

    def components(self, klass: int) -> list[Component]:
        """A class's main component, and then its subclasses and point masses as written."""
        effects = [effect for effect in self._effects if effect.klass in (klass, None)]
        groups = self._field_groups([effect for effect in effects if effect.kind in ("term", "re")])
        main = Component(klass, factors=tuple(self._factor(group, klass) for group in groups))
        components = [main]
        for effect in effects:
            if effect.kind == "subclass":
                components.append(self._subclass(effect, main, groups))
            elif effect.kind == "fm":
                components.append(self._point_mass(effect, klass))
        return components

    def _subclass(self, effect: Effect, main: Component, groups: list[_FieldGroup]) -> Component:
        """A component with new factors for the fields that it names, and ``main``'s for others."""
        label = _component_label(effect)
        share = self.parameter_index(label, main.klass, "share", label)
        subclass_fields = {self._field_index[name] for name in effect.fields}
        factors = list(main.factors)
        for i, group in enumerate(groups):
            if subclass_fields.issuperset(group.fields):
                factors[i] = self._factor(group, main.klass, prefix=f"{label}.")
            elif subclass_fields.intersection(group.fields):
                self._refuse_crossing(effect, group.effects)
        return Component(main.klass, label, tuple(factors), share=share)

    def _point_mass(self, effect: Effect, klass: int) -> Component:
        """A mass on full agreement in class 1, or on full disagreement in class 0."""
        self._require_ordered(effect, self._fields)
        label = _component_label(effect)
        pattern = tuple(field.top * klass for field in self._fields)
        share = self.parameter_index(label, klass, "share", label)
        return Component(klass, label, pattern=pattern, share=share)

    def _field_groups(self, effects: list[Effect]) -> list[_FieldGroup]:
        """The groups of fields that the effects connect. Any other field is a group by itself."""
        # Each field's leader is the first field of its group.
        leaders = list(range(len(self._fields)))
        for effect in effects:
            joined = {leaders[self._field_index[name]] for name in effect.fields}
            leaders = [min(joined) if leader in joined else leader for leader in leaders]
        effect_leaders = [leaders[self._field_index[effect.fields[0]]] for effect in effects]
        return [
            _FieldGroup(
                tuple(j for j, leader in enumerate(leaders) if leader == first),
                [effects[i] for i, leader in enumerate(effect_leaders) if leader == first],
            )
            for first in sorted(set(leaders))
        ]

    def _factor(self, group: _FieldGroup, klass: int, prefix: str = "") -> Factor:
        """The factor of a group. A subclass gives a ``prefix``, and shares no parameter."""
        shape = tuple(self._fields[j].size for j in group.fields)
        random_effects = [effect for effect in group.effects if effect.kind == "re"]
        if not random_effects:
            return self._log_linear_factor(group, shape, klass, prefix)
        if len(group.effects) > 1:
            raise self._formula.error(
                f"In M=={klass} this re() shares a field with another re() or an interaction.",
                random_effects[0],
            )
        return Factor(group.fields, shape, self._probit_params(group, klass, prefix))

    def _log_linear_terms(
        self, group: _FieldGroup, klass: int, prefix: str
    ) -> list[_LogLinearTerm]:
        """The main effects, and then the distinct interactions from the lowest order up."""
        terms = [_LogLinearTerm((position,), klass) for position in range(len(group.fields))]
        for effect in sorted(group.effects, key=lambda effect: len(effect.fields)):
            positions = tuple(group.fields.index(self._field_index[name]) for name in effect.fields)
            terms.append(_LogLinearTerm(positions, klass if prefix else effect.klass))
        return list(dict.fromkeys(terms))

    def _log_linear_factor(
        self, group: _FieldGroup, shape: tuple[int, ...], klass: int, prefix: str
    ) -> Factor:
        terms = self._log_linear_terms(group, klass, prefix)
        _enforce_design_limits(shape, terms)
        interactions = dict.fromkeys(tuple(sorted(term.positions)) for term in terms[len(shape) :])
        design = grid_design(shape, tuple(interactions))
        params, columns = [], []
        for positions, term_class in terms:
            fields = [self._fields[group.fields[position]] for position in positions]
            term = prefix + ":".join(quote(field.name) for field in fields)
            role = "main" if len(positions) == 1 else "interaction"
            for levels in product(*(range(1, field.size) for field in fields)):
                label = prefix + ":".join(map(_level_label, fields, levels))
                params.append(self.parameter_index(label, term_class, role, term))
                # The design lists a term's fields in the group's order, and not as written.
                ordered_positions, ordered_levels = zip(
                    *sorted(zip(positions, levels, strict=True)), strict=True
                )
                columns.append(design.columns[ordered_positions][ordered_levels])
        return Factor(group.fields, shape, tuple(params), design.matrix[:, columns])

    def _probit_params(self, group: _FieldGroup, klass: int, prefix: str) -> tuple[int, ...]:
        """Each field's first threshold and the log gaps to its others, and then the loadings."""
        (effect,) = group.effects
        fields = [self._fields[j] for j in group.fields]
        self._require_ordered(effect, fields)
        params = []
        for field in fields:
            term = f"{prefix}probit({quote(field.name)})"
            for level in range(1, field.size):
                label = term if level == 1 else f"{prefix}log_gap({_level_label(field, level)})"
                params.append(self.parameter_index(label, klass, "threshold", term))
        names = [quote(field.name) for field in fields]
        term = f"{prefix}re({', '.join(names)})"
        labels = [term] if effect.equal else [f"{prefix}re({name})" for name in names]
        loading_class = klass if prefix else effect.klass
        params += [self.parameter_index(label, loading_class, "loading", term) for label in labels]
        return tuple(params)

    def _require_ordered(self, effect: Effect, fields: Sequence[Field]) -> None:
        for field in fields:
            if not field.ordered or (field.has_missing_level and effect.kind == "re"):
                cause = "is nominal" if not field.ordered else 'has a level for missing="level"'
                message = f"{effect.kind}() needs ordered fields, and {field.name!r} {cause}."
                raise self._formula.error(message, effect)

    def _refuse_crossing(self, subclass: Effect, effects: list[Effect]) -> None:
        """Point at an effect that joins a field of the subclass to a field outside it."""
        for effect in effects:
            outside = [name for name in effect.fields if name not in subclass.fields]
            if 0 < len(outside) < len(effect.fields):
                inside = next(name for name in effect.fields if name in subclass.fields)
                raise self._formula.error(
                    f"This term joins {inside!r}, which the subclass names, to {outside[0]!r}, "
                    "which it does not. Name both in the subclass, or drop the term.",
                    effect,
                )


def _enforce_design_limits(shape: tuple[int, ...], terms: list[_LogLinearTerm]) -> None:
    advice = "Use smaller groups of dependent fields, fewer levels, or re()."
    cells = min(math.prod(shape), _MOST_COUNTED_CELLS)
    limits.enforce(cells, limits.GROUP_CELLS, "Patterns of one dependent group", advice)
    columns = sum(math.prod(shape[position] - 1 for position in term.positions) for term in terms)
    limits.enforce(
        cells * columns, limits.GROUP_DESIGN_ENTRIES, "Entries of a group's design", advice
    )


def _component_label(effect: Effect) -> str:
    return f"{effect.kind}({', '.join(map(quote, effect.fields))})"


def _level_label(field: Field, level: int) -> str:
    return quote(field.name) + ("" if field.size == 2 else f"[T.{field.levels[level]}]")
