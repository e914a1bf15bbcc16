"""Read the rules that ``blocked_on=`` gives."""

from collections.abc import Sequence

from lcformula import limits
from lcformula._typing import Array
from lcformula.exceptions import DataError
from lcformula.patterns.blocking import Blocking
from lcformula.patterns.fields import Field
from lcformula.patterns.table import column_name


def read_blocking(
    blocked_on: Sequence[Sequence[str]] | None,
    columns: Sequence[str],
    fields: list[Field],
    codes: Array,
    varies: Array,
) -> Blocking | None:
    """The blocking of a table, or None if it excludes no pattern.

    ``codes`` has the shape (patterns, fields), and ``varies`` says which of the ``fields`` the
    model keeps. The rules that are returned number those fields only.
    """
    if blocked_on is None:
        return None
    if (
        isinstance(blocked_on, str)
        or not blocked_on
        or any(isinstance(rule, str) or not rule for rule in blocked_on)
    ):
        raise DataError(
            'blocked_on= takes a list of rules, each a list of fields: [["a"], ["b"]] for a or b, '
            '[["a", "b"]] for a and b.'
        )
    limits.enforce(len(blocked_on), limits.BLOCKING_RULES, "Blocking rules")
    model_position = varies.cumsum() - 1
    rules = []
    for rule in blocked_on:
        positions = [_ordered_position(column_name(columns, name), fields) for name in rule]
        # A constant field either drops out of its rule, or keeps any pair from meeting it.
        if all(varies[j] or _always_agrees(fields[j], codes[:, j]) for j in positions):
            rules.append(tuple(sorted({int(model_position[j]) for j in positions if varies[j]})))
    if not rules:
        raise DataError("No pair satisfies any rule of blocked_on.")
    # A rule of constant fields alone admits every pattern.
    return Blocking(tuple(rules)) if all(rules) else None


def _ordered_position(name: str, fields: list[Field]) -> int:
    for position, field in enumerate(fields):
        if field.name == name and field.ordered:
            return position
    raise DataError(f"blocked_on names {name!r}, which is not an ordered field.")


def _always_agrees(field: Field, codes: Array) -> bool:
    """Whether a constant field's one level is agreement. A level of 0 never is."""
    return bool(field.levels) and field.levels[field.top] != 0 and field.top in codes
