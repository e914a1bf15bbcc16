"""A user's own comparison of several columns, in which left and right are kept apart."""

import datetime
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from lcformula import limits
from lcformula._typing import Array
from lcformula.exceptions import DataError, check_choice
from lcformula.linkage.compare.comparators import Comparator
from lcformula.linkage.compare.expressions import Quantity, holds, operands_of
from lcformula.linkage.compare.pairs import ValuePairs
from lcformula.linkage.schema.comparisons import Condition, FieldComparison, Level, Operand, Role
from lcformula.linkage.schema.pairing import Pairing
from lcformula.patterns.distinct import distinct_rows

# What a condition calls the values of each kind of cleaned column.
QUANTITIES = {"day": "date", "number": "number", "category": "text"}


class Conditions(Comparator):
    """A level for each condition on a pair's left and right records.

    Its key in ``compare=`` names the field. A pair takes the first condition that it meets, or else
    the level "otherwise". It is blank if any column is. Except in ``link``, a pair takes the
    lower of its levels either way round.

    Parameters
    ----------
    *conditions : str or callable
        The surest sign of a match first. Text may hold ``left.NAME`` and ``right["OTHER NAME"]``,
        numbers, quoted text and dates, ``+ - * /``, ``abs()``, comparisons, ``and``, ``or`` and
        ``not``. Dates differ by days. A function gets a dict of dates, numbers and cleaned text for
        each record, and returns true or false.
    left, right : list of str, optional
        The columns that functions need. By default ``right`` is the same as ``left``.
    role : {"anybody", "nobody", "family", "home", "name", "title"}, default "anybody"
        Who else meets the conditions, beyond chance.

    Examples
    --------
    >>> lcf.Conditions("right.died >= left.last_contact")
    Conditions('right.died >= left.last_contact', role='anybody')
    """

    kind = "conditions"

    def __init__(
        self,
        *conditions: str | Callable[[dict[str, Any], dict[str, Any]], Any],
        left: Sequence[str] = (),
        right: Sequence[str] | None = None,
        role: str = "anybody",
    ):
        check_choice("role", role, [known.value for known in Role])
        limits.enforce(len(conditions) + 1, limits.LEVELS, "Levels of a comparator")
        if not conditions or not all(isinstance(c, str) or callable(c) for c in conditions):
            raise DataError("Conditions takes one or more conditions, as text or as functions.")
        self.role, self.tests = Role(role), tuple(dict.fromkeys(conditions))[::-1]
        sides = [[names] if isinstance(names, str) else names for names in (left, right or left)]
        listed = [Operand(side, name) for side, names in enumerate(sides) for name in names]
        named = [o for test in conditions if isinstance(test, str) for o in operands_of(test)]
        self.operands = tuple(dict.fromkeys(listed + named))
        if not self.operands:
            raise DataError(
                "These conditions name no column. For a function, give left= and right=."
            )
        self.partial = tuple(
            Level(test.strip(), (Condition("holds", 1),))
            if isinstance(test, str)
            else Level(f"condition {len(self.tests) - place}", (Condition("function", 1),))
            for place, test in enumerate(self.tests)
        )

    def __repr__(self) -> str:
        names = ", ".join(repr(level.name) for level in self.partial[::-1])
        return f"Conditions({names}, role={self.role.value!r})"


def condition_levels(
    comparison: FieldComparison, columns: Mapping[str, ValuePairs], pairing: Pairing
) -> Array:
    """Each pair's level, or -1 for a blank."""
    operands = {operand: columns[comparison.companion(operand)] for operand in comparison.operands}
    levels = _one_way(comparison, operands, is_reversed=False)
    if pairing.between:
        return levels
    others = _one_way(comparison, operands, is_reversed=True)
    lower = np.minimum(levels, others)
    return np.where(lower < 0, np.maximum(levels, others), lower)


def _one_way(
    comparison: FieldComparison, operands: Mapping[Operand, ValuePairs], is_reversed: bool
) -> Array:
    codes = {
        o: pairs.right if o.side != is_reversed else pairs.left for o, pairs in operands.items()
    }
    quantities = {
        o: Quantity(
            QUANTITIES[pairs.column.kind], pairs.values.as_numbers(pairs.column.kind)[codes[o]]
        )
        for o, pairs in operands.items()
    }
    present = np.flatnonzero(~np.isnan(sum(quantity.values for quantity in quantities.values())))
    quantities = {o: q._replace(values=q.values[present]) for o, q in quantities.items()}
    levels = np.full(len(next(iter(codes.values()))), -1, dtype=np.int8)
    levels[present] = 0
    for number, test in enumerate(comparison.tests, 1):
        if isinstance(test, str):
            is_met = np.broadcast_to(holds(test, quantities), len(present))
        else:
            is_met = _by_function(test, operands, {o: found[present] for o, found in codes.items()})
        levels[present[is_met]] = number
    return levels


def _by_function(
    function: Callable[..., Any],
    operands: Mapping[Operand, ValuePairs],
    codes: Mapping[Operand, Array],
) -> Array:
    """It is called once for each combination of values."""
    first, inverse = distinct_rows(list(codes.values()), len(next(iter(codes.values()))))
    records: list[tuple[dict[str, Any], dict[str, Any]]] = [({}, {}) for _ in first]
    for operand, pairs in operands.items():
        read: Any = {"day": datetime.date.fromisoformat, "number": float}.get(
            pairs.column.kind, str
        )
        for both, text in zip(records, pairs.values.strings(codes[operand][first]), strict=True):
            both[operand.side][operand.header] = read(text)
    return np.array([bool(function(*both)) for both in records], dtype=bool)[inverse]
