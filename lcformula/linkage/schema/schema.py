"""The columns that a linkage reads, and all that it knows about them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from lcformula import limits
from lcformula._typing import Array
from lcformula.exceptions import DataError
from lcformula.formula.expansion import find_column
from lcformula.linkage.schema.comparisons import Comparison, Role
from lcformula.linkage.schema.sources import Name, Pairing, Source, locate
from lcformula.patterns.fields import Field

_OUTPUT_COLUMNS = ("left_id", "right_id", "score", "probability")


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
    """A column: its header in each file, the ``kind`` of cleaning, and values that mean a blank."""

    headers: tuple[str, ...]
    kind: str
    placeholders: tuple[str, ...] = ()
    vocabulary: Vocabulary | None = None


@dataclass(frozen=True)
class Schema:
    """The files, the columns that are read from them by name, and the comparisons."""

    sources: tuple[Source, ...]
    columns: Mapping[str, Column]
    comparisons: tuple[Comparison, ...]

    def __post_init__(self) -> None:
        for name in self.names:
            if self.names.count(name) > 1 or name in _OUTPUT_COLUMNS:
                raise DataError(f"{name!r} is compared twice, or is the name of an output column.")
        limits.enforce(len(self.comparisons), limits.COMPARED_FIELDS, "Compared fields")
        patterns = math.prod(self.radices.tolist())
        limits.enforce(patterns, 2**63 - 1, "Possible patterns", "Compare fewer fields or levels.")

    @property
    def pairing(self) -> Pairing:
        return Pairing(between=len(self.sources) == 2)

    @cached_property
    def names(self) -> list[str]:
        """The names of the comparisons."""
        return [comparison.name for comparison in self.comparisons]

    @cached_property
    def fields(self) -> tuple[Field, ...]:
        return tuple(comparison.field for comparison in self.comparisons)

    @property
    def not_compared(self) -> list[str]:
        used = {header for name in self.names for header in self.columns[name].headers}
        used |= {source.id for source in self.sources}
        headers = (header for source in self.sources for header in source.headers)
        return [header for header in dict.fromkeys(headers) if header not in used]

    def of_kind(self, *kinds: str) -> list[str]:
        return [name for name in self.names if self.columns[name].kind in kinds]

    def with_role(self, *roles: Role) -> list[int]:
        """The places of the comparisons that have one of these roles."""
        return [j for j, comparison in enumerate(self.comparisons) if comparison.role in roles]

    def with_columns(self, columns: Mapping[str, Column]) -> "Schema":
        return replace(self, columns={**self.columns, **columns})

    def find(self, name: Name) -> tuple[str, Column]:
        """A column that is already read, by its header in either file; or else any, as text."""
        for known, column in self.columns.items():
            if name in (known, column.headers) or (
                isinstance(name, str) and any(find_column(name, [h]) for h in column.headers)
            ):
                return known, column
        headers = locate(name, self.sources)
        return " / ".join(dict.fromkeys(headers)), Column(headers, "category")

    @cached_property
    def radices(self) -> Array:
        """A pattern is one number, with a digit for each field: 0 if blank, else level + 1."""
        return np.array([field.size + 1 for field in self.fields])

    def levels_of(self, patterns: Array) -> Array:
        """The (patterns, fields) level codes, with -1 for a blank."""
        strides = np.append(np.cumprod(self.radices[:0:-1])[::-1], 1)
        return (patterns[:, None] // strides % self.radices - 1).astype(np.int8)
