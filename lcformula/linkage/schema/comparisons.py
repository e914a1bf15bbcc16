"""A comparison: the columns that it reads, its levels, and who else shares its values."""

import dataclasses
from collections.abc import Callable
from enum import StrEnum
from typing import Any, NamedTuple

from lcformula.linkage.schema.sources import Sides
from lcformula.patterns.fields import Field


class Role(StrEnum):
    """Who else has the same value more often than by chance."""

    NAME = "name"
    """Nobody does, and the value names a person."""
    TITLE = "title"
    """Nobody does, and the value names a thing, such as a firm or a book."""
    NOBODY = "nobody"
    """Nobody does, as with a birth date."""
    FAMILY = "family"
    """Relatives do, as with a surname."""
    HOME = "home"
    """People who live together do, as with an address."""
    ANYBODY = "anybody"
    """Nothing is assumed, as with a category."""


# Fields with these roles tell apart the people of one household.
PERSONAL_ROLES = (Role.NAME, Role.TITLE, Role.NOBODY)


class Condition(NamedTuple):
    """A measure of two values, and the limit that it must meet.

    The names of these fields are keys of the saved model file.

    Attributes
    ----------
    measure : str
        A key of ``compare.measures.MEASURES``, or "crosswise", "function" or "holds".
    limit : float
        The least similarity, or the greatest distance.
    characters_each : int
        If not 0, the longer value is allowed one edit for each started run of this many
        characters after its first.
    shortest : int
        No edit is allowed unless the longer value has this length.
    companion : str
        If given, the measure reads this companion of the comparison instead of its main column.
    """

    measure: str
    limit: float
    characters_each: int = 0
    shortest: int = 0
    companion: str = ""


class Level(NamedTuple):
    """A level of partial agreement, which a pair reaches by meeting any one of its conditions."""

    name: str
    conditions: tuple[Condition, ...]


class Operand(NamedTuple):
    """A column that a user's condition reads, of the left record (side 0) or the right (1)."""

    side: int
    header: str

    def __str__(self) -> str:
        return f"{('left', 'right')[self.side]}.{self.header}"


class CompareEntry(NamedTuple):
    """The headers and kind that ``compare=`` gave, by which a saved model reads new files."""

    headers: Sides = ()
    kind: str = ""


@dataclasses.dataclass(frozen=True)
class FieldComparison:
    """How a pair of records gets its level in one field of the model: the highest that it reaches.

    Besides its main column, a comparison may read companions: further cleaned columns, such as
    the words of a double surname or the operands of a user's condition.

    Attributes
    ----------
    columns : tuple of str
        The main column, after which the field is named, and then any columns whose values may
        have been swapped with it.
    partial_levels : tuple of Level
        The levels between "different" and "exact", lowest first.
    role : Role
        Who else shares the field's values.
    label : str
        The kind or comparator, as summaries show it.
    function : callable, optional
        The function of a ``Custom`` comparator.
    has_exact : bool
        Whether equal values make a top level. Ages and a user's conditions have none.
    veto : str
        The purpose of a companion, if any, on which two unequal values make the pair "different".
    user_conditions : tuple of str or callable
        The conditions of a ``Conditions`` comparator, one for each partial level.
    operands : tuple of Operand
        The columns that those conditions read.
    note : str
        Tells the user what was set aside because the files write the field differently.
    compare_entry : CompareEntry
        The entry of ``compare=`` that the field comes from.
    """

    columns: tuple[str, ...]
    partial_levels: tuple[Level, ...]
    role: Role
    label: str
    function: Callable[[str, str], int] | None = None
    has_exact: bool = True
    veto: str = ""
    user_conditions: tuple[str | Callable[..., Any], ...] = ()
    operands: tuple[Operand, ...] = ()
    note: str = ""
    compare_entry: CompareEntry = dataclasses.field(default_factory=CompareEntry)

    @property
    def name(self) -> str:
        """The name of the field, and of its main column."""
        return self.columns[0]

    @property
    def field(self) -> Field:
        """The field with the names of all its levels, lowest first."""
        level_names = ["otherwise" if self.user_conditions else "different"]
        level_names += [level.name for level in self.partial_levels]
        if self.has_exact:
            level_names.append("exact")
        return Field(self.name, tuple(level_names))

    def companion_name(self, purpose: str | Operand) -> str:
        """The schema's name for a companion column, such as "last: other names"."""
        return f"{self.name}: {purpose}"

    @property
    def companion_names(self) -> list[str]:
        """The names of all companion columns that the comparison reads."""
        purposes: list[str | Operand] = [condition.companion for condition in self._conditions]
        purposes += [self.veto, *self.operands]
        return [self.companion_name(purpose) for purpose in dict.fromkeys(purposes) if purpose]

    def uses(self, measure: str) -> bool:
        """Whether any level has a condition on this measure."""
        return any(condition.measure == measure for condition in self._conditions)

    @property
    def _conditions(self) -> list[Condition]:
        return [condition for level in self.partial_levels for condition in level.conditions]
