"""A cleaned column, and how it is read from each file."""

from dataclasses import dataclass, field
from typing import NamedTuple

from lcformula._typing import Array

# These kinds are cleaned as dates. The first three are compared at that precision, and lose their
# century if any file lacks it. A "day" is a date in a user's condition, and keeps its century.
DATE_KINDS = ("date", "month", "year", "day")


class Cell(NamedTuple):
    """A column of a file, or one part of the names in it.

    Attributes
    ----------
    header : str
        The column's header.
    part : str
        One of ``records.names.PARTS``, or "" for the whole value.
    layout : str
        How the column writes its names, as ``records.names.split_names`` takes it.
    """

    header: str
    part: str = ""
    layout: str = ""


class DateStyle(NamedTuple):
    """How one file writes the dates that could be read in several ways.

    Attributes
    ----------
    order : {"ymd", "dmy", "mdy", "ym"}
        The order of the parts. Under "ym", six digits are a year and a month.
    has_century : bool
        Whether years are compared with all four digits.
    origin : str or None
        If the dates are numbers of days, their key in ``records.day_numbers.ORIGINS``.
    """

    order: str = "ymd"
    has_century: bool = True
    origin: str | None = None


@dataclass(frozen=True)
class Reading:
    """How a column is read from one file.

    Attributes
    ----------
    cells : tuple of Cell
        Where the value is found. A file that lacks the column has none.
    derivation : {"first", "words", "items", "parts", "age", "constant"}
        How the cells make one value: the first that is not blank, all joined as words, all as the
        items of a list, a date from its parts, or a birth date from an age and the date on which
        it was taken. A constant needs no cells.
    age_date : str
        The date on which all ages were taken, if no second cell holds it.
    recoding : tuple of (str, str)
        Cleaned values, each with the value that replaces it.
    padded_width : int
        Shorter codes get back their leading zeros, up to this length. With 0, none do.
    style : DateStyle
        How the file writes its dates.
    """

    cells: tuple[Cell, ...] = ()
    derivation: str = "first"
    age_date: str = ""
    recoding: tuple[tuple[str, str], ...] = ()
    padded_width: int = 0
    style: DateStyle = field(default_factory=DateStyle)

    @classmethod
    def from_headers(cls, *headers: str, derivation: str = "first") -> "Reading":
        """A reading of whole columns."""
        return cls(tuple(map(Cell, headers)), derivation)

    @property
    def form(self) -> str:
        """What the first cell's column holds: the "value" itself, a "full name" or an "age"."""
        if self.cells and self.cells[0].layout in ("given first", "surname first"):
            return "full name"
        return "age" if self.derivation == "age" else "value"

    @property
    def headers(self) -> tuple[str, ...]:
        """The distinct headers of the cells, in order."""
        return tuple(dict.fromkeys(cell.header for cell in self.cells))


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """How rare the trigrams and words of a column's values are, in a sample of the records.

    Attributes
    ----------
    trigram_weights : (buckets,) array
        The inverse document frequency of each bucket of character trigrams.
    word_hashes : (words,) array
        The hashes of the sample's words, sorted.
    word_counts : (words,) array
        How many distinct values have each word. A word that is useless for blocking, since it can
        bring no two records together or far too many, has the count -1.
    unseen_count : int
        The count of any word that is not in the sample.
    """

    trigram_weights: Array
    word_hashes: Array
    word_counts: Array
    unseen_count: int


@dataclass(frozen=True)
class Column:
    """A column as the linkage sees it, whatever each file calls it and however each writes it.

    Attributes
    ----------
    readings : tuple of Reading
        One for each file.
    kind : str
        Selects the cleaning.
    separators : str
        If there are any, a value is a list that is split at these characters.
    placeholders : tuple of str
        Cleaned values that mean a blank.
    paired_placeholders : tuple of (value, other column, other value)
        Values that mean a blank only beside a certain value of another column, as "john" does
        beside the surname "doe".
    nicknames : tuple of (formal name, nickname)
        The nicknames that the user added.
    vocabulary : Vocabulary or None
        Learned for columns that are compared or blocked by their rare parts.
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
        """What each file calls the column, with a plus between several headers."""
        return tuple("+".join(reading.headers) for reading in self.readings)

    @property
    def has_placeholders(self) -> bool:
        """Whether any cleaned value is compared as a blank."""
        return bool(self.placeholders or self.paired_placeholders)
