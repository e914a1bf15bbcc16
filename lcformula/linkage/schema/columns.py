"""A cleaned column, and how each file gives it."""

from dataclasses import dataclass, field
from typing import NamedTuple

from lcformula._typing import Array

# These kinds are cleaned as dates. All but the last lose their century if either file lacks it.
DATED = ("date", "month", "year", "day")


class Cell(NamedTuple):
    """A column of a file; or one ``part`` of the names in it, which are in some ``layout``."""

    header: str
    part: str = ""
    layout: str = ""


class DateStyle(NamedTuple):
    """How one file writes the dates that could be read in several ways."""

    order: str = "ymd"
    has_century: bool = True
    origin: str | None = None


@dataclass(frozen=True)
class Reading:
    """How one file gives a column.

    Attributes
    ----------
    how : str
        The "first" cell that is not blank; all as "words" or as "items" of a list; the "parts" of
        a date; an "age" on the date of the second cell, or else ``on`` a fixed one; or a
        "constant".
    recoding : tuple of pairs
        Cleaned values, each with the one that it stands for.
    width : int
        Codes of fewer digits have lost their first zeros.
    """

    cells: tuple[Cell, ...] = ()
    how: str = "first"
    on: str = ""
    recoding: tuple[tuple[str, str], ...] = ()
    width: int = 0
    style: DateStyle = field(default_factory=DateStyle)

    @classmethod
    def of(cls, *headers: str, how: str = "first") -> "Reading":
        return cls(tuple(map(Cell, headers)), how)

    @property
    def form(self) -> str:
        """What the first column holds: the value itself, a "full name" or an "age"."""
        is_full = any(cell.layout.endswith("first") for cell in self.cells[:1])
        return "full name" if is_full else "age" if self.how == "age" else "value"

    @property
    def headers(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(cell.header for cell in self.cells))


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """How rare the parts of a column's values are, in a sample of the records.

    Attributes
    ----------
    trigram_weights : array
        The inverse document frequency of each bucket of character trigrams.
    words, word_counts : arrays
        The hashes of words in order, and how many values have each. A word that can bring no
        two records together, or far too many, has the count -1.
    unseen_count : int
        The count of any other word.
    """

    trigram_weights: Array
    words: Array
    word_counts: Array
    unseen_count: int


@dataclass(frozen=True)
class Column:
    """A column: its reading in each file, and the ``kind`` of cleaning.

    Attributes
    ----------
    separators : str
        If there are any, a value is a list, and each item is cleaned.
    placeholders : tuple of str
        Cleaned values that mean a blank.
    paired_placeholders : tuple of triples
        A value that means a blank only where another column, named next, has the third.
    nicknames : tuple of pairs
        The user's own, each as a formal name and a nickname.
    """

    readings: tuple[Reading, ...]
    kind: str
    separators: str = ""
    placeholders: tuple[str, ...] = ()
    paired_placeholders: tuple[tuple[str, str, str], ...] = ()
    nicknames: tuple[tuple[str, str], ...] = ()
    vocabulary: Vocabulary | None = None

    @property
    def headers(self) -> tuple[str, ...]:
        """What each file calls it, with a plus between several headers."""
        return tuple("+".join(reading.headers) for reading in self.readings)

    @property
    def has_placeholders(self) -> bool:
        return bool(self.placeholders or self.paired_placeholders)
