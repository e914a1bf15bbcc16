"""A comparison: the columns that it reads, its levels, and who else shares its values."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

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
    and ``shortest`` allows none unless a value has that length.
    """

    measure: str
    limit: float
    characters_each: int = 0
    shortest: int = 0


class Level(NamedTuple):
    """A level of partial agreement, which a pair reaches by meeting any one of its conditions."""

    name: str
    conditions: tuple[Condition, ...]


@dataclass(frozen=True)
class Comparison:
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
    """

    columns: tuple[str, ...]
    partial: tuple[Level, ...]
    role: Role
    label: str
    function: Callable[[str, str], int] | None = None

    @property
    def name(self) -> str:
        return self.columns[0]

    @property
    def field(self) -> Field:
        return Field(self.name, ("different", *(level.name for level in self.partial), "exact"))

    def uses(self, measure: str) -> bool:
        return any(rule.measure == measure for level in self.partial for rule in level.conditions)
