"""A comparison: the columns that it reads, its levels, and who else shares its values."""

import dataclasses
from collections.abc import Callable
from enum import StrEnum
from typing import Any, NamedTuple

from lcformula.linkage.schema.sources import Sides
from lcformula.patterns.fields import Field


class Role(StrEnum):
    """Who shares a value, beyond chance."""

    NAME = "name"
    """Nobody, and it names a person."""
    TITLE = "title"
    """Nobody, and it names a thing, such as a firm or a book."""
    NOBODY = "nobody"
    FAMILY = "family"
    HOME = "home"
    ANYBODY = "anybody"


PERSONAL = (Role.NAME, Role.TITLE, Role.NOBODY)


class Condition(NamedTuple):
    """A measure of two values, and the limit that it must meet.

    For edits, ``characters_each`` allows one only for each so many characters after the first,
    and ``shortest`` allows none unless a value has that length. With a ``companion``, the measure
    reads that further column of the comparison in place of its own.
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
    """A column of the left record (side 0) or of the right, as a user's condition names it."""

    side: int
    header: str

    def __str__(self) -> str:
        return f"{('left', 'right')[self.side]}.{self.header}"


class CompareEntry(NamedTuple):
    """What ``compare=`` said of a comparison, from which a saved model reads new files."""

    headers: Sides = ()
    kind: str = ""


@dataclasses.dataclass(frozen=True)
class FieldComparison:
    """A field of the model. A pair takes the highest level that it reaches.

    Attributes
    ----------
    columns : tuple of str
        The column after which it is named, then those whose values may be swapped with its own.
    partial : tuple of Level
        The levels between "different" and "exact", lowest first.
    label : str
        The kind or comparator as the user wrote it.
    function : callable, optional
        What the measure "function" calls.
    has_exact : bool
        Whether equal values make a top level. Ages and the user's conditions have none.
    veto : str
        A companion on which a pair must not differ, or else it is "different".
    tests, operands : tuple
        For each partial level a user's condition, as text or a function; and what those read.
    note : str
        What was set aside because the files write the field differently.
    """

    columns: tuple[str, ...]
    partial: tuple[Level, ...]
    role: Role
    label: str
    function: Callable[[str, str], int] | None = None
    has_exact: bool = True
    veto: str = ""
    tests: tuple[str | Callable[..., Any], ...] = ()
    operands: tuple[Operand, ...] = ()
    note: str = ""
    asked: CompareEntry = dataclasses.field(default_factory=CompareEntry)

    @property
    def name(self) -> str:
        return self.columns[0]

    @property
    def field(self) -> Field:
        lowest = "otherwise" if self.tests else "different"
        names = (lowest, *(level.name for level in self.partial), *["exact"] * self.has_exact)
        return Field(self.name, names)

    def companion(self, purpose: object) -> str:
        """The name of a further column that this comparison reads."""
        return f"{self.name}: {purpose}"

    @property
    def companions(self) -> list[str]:
        used = (rule.companion for level in self.partial for rule in level.conditions)
        return [self.companion(p) for p in dict.fromkeys([*used, self.veto, *self.operands]) if p]

    def uses(self, measure: str) -> bool:
        return any(rule.measure == measure for level in self.partial for rule in level.conditions)
