"""The columns that a linkage reads, and all that it knows about them."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from lcformula import limits
from lcformula._typing import Array
from lcformula.exceptions import DataError
from lcformula.formula.expansion import find_column
from lcformula.linkage.schema.columns import Column, Reading
from lcformula.linkage.schema.comparisons import FieldComparison, Role
from lcformula.linkage.schema.pairing import Pairing
from lcformula.linkage.schema.sources import Name, Source, locate
from lcformula.patterns.fields import Field

# Tables of pairs have these columns beside one for each field, so no field may take their names.
_OUTPUT_COLUMNS = ("left_file", "left_id", "right_file", "right_id", "score", "probability")
# A pattern must fit in one signed 64-bit integer.
_MOST_PATTERNS = 2**63 - 1


@dataclass(frozen=True)
class Schema:
    """The files of a linkage, the columns that are read from them, and the comparisons.

    Attributes
    ----------
    sources : tuple of Source
        The files.
    columns : dict of Column
        By name: the main column of each comparison, its companions, and any blocking columns.
    comparisons : tuple of FieldComparison
        One for each field of the model.
    finds_placeholders : bool
        Whether placeholders are detected. If not, only those that the user listed mean a blank.
    """

    sources: tuple[Source, ...]
    columns: Mapping[str, Column]
    comparisons: tuple[FieldComparison, ...]
    finds_placeholders: bool = True

    def __post_init__(self) -> None:
        for name in self.names:
            if self.names.count(name) > 1 or name in _OUTPUT_COLUMNS:
                raise DataError(f"{name!r} is compared twice, or is the name of an output column.")
        limits.enforce(len(self.comparisons), limits.COMPARED_FIELDS, "Compared fields")
        advice = "Compare fewer fields or levels."
        limits.enforce(self.possible_patterns, _MOST_PATTERNS, "Possible patterns", advice)

    @cached_property
    def pairing(self) -> Pairing:
        """Which records are paired."""
        return Pairing.from_sources(self.sources)

    @property
    def has_file_names(self) -> bool:
        """Whether the user named the files, so that tables of pairs give each record's file."""
        return bool(self.sources[0].name)

    @property
    def file_names(self) -> list[str]:
        """What results call each file: the user's name, "left" and "right", or "" for one file."""
        if self.has_file_names:
            return [source.name for source in self.sources]
        return ["left", "right"] if self.pairing.is_between_two_files else [""]

    @property
    def has_file_column(self) -> bool:
        """Whether tables of records give each record's file, as all do but those of ``dedupe``."""
        return bool(self.file_names[0])

    @property
    def cluster_prefixes(self) -> list[str]:
        """For each file, what stands before a record's id in the name of a cluster."""
        if self.has_file_names:
            return [f"{name}:" for name in self.file_names]
        return [name[:1].upper() for name in self.file_names]

    @cached_property
    def names(self) -> list[str]:
        """The names of the comparisons, which are also those of their main columns."""
        return [comparison.name for comparison in self.comparisons]

    @cached_property
    def fields(self) -> tuple[Field, ...]:
        """The fields of the model, with the names of their levels."""
        return tuple(comparison.field for comparison in self.comparisons)

    @cached_property
    def compared_columns(self) -> list[str]:
        """The names of all columns that comparisons read: the main ones, then the companions."""
        companions = (
            name for comparison in self.comparisons for name in comparison.companion_names
        )
        return list(dict.fromkeys([*self.names, *companions]))

    @property
    def unused_headers(self) -> list[str]:
        """The headers, other than those of the ids, that no comparison reads in any file."""
        used = {source.id for source in self.sources}
        for number in range(len(self.sources)):
            used.update(self.input_headers(number, self.compared_columns))
        headers = (header for source in self.sources for header in source.headers)
        return [header for header in dict.fromkeys(headers) if header not in used]

    @property
    def text_names(self) -> list[str]:
        """The names of the comparisons of free text, which include names of organisations."""
        return self.names_of_kind("text", "organisation")

    def names_of_kind(self, *kinds: str) -> list[str]:
        """The names of the comparisons whose main column has one of these kinds."""
        return [name for name in self.names if self.columns[name].kind in kinds]

    def places_with_role(self, *roles: Role) -> list[int]:
        """The places of the comparisons that have one of these roles."""
        return [j for j, comparison in enumerate(self.comparisons) if comparison.role in roles]

    def input_headers(self, source: int, names: Iterable[str]) -> list[str]:
        """The headers from which these columns are read, in the file with this number."""
        readings = (self.columns[name].readings[source] for name in names)
        return list(dict.fromkeys(header for reading in readings for header in reading.headers))

    def with_columns(self, columns: Mapping[str, Column]) -> "Schema":
        """A copy in which these columns are added or replaced."""
        return replace(self, columns={**self.columns, **columns})

    def find(self, name: Name) -> tuple[str, Column]:
        """The column that a user means by a name or by headers, with its name in the schema.

        A column that is already read keeps its cleaning. Any other is read as a category, and the
        caller must add it to the schema.
        """
        if isinstance(name, str) and name in self.columns:
            return name, self.columns[name]
        for column_name, column in self.columns.items():
            if column_name in self.names and _is_read_from(column, name):
                return column_name, column
        sides = locate(name, self.sources)
        readings = tuple(Reading.from_headers(*side, derivation="words") for side in sides)
        column = Column(readings, "category")
        return " / ".join(filter(None, dict.fromkeys(column.headers))), column

    @cached_property
    def radices(self) -> Array:
        """The base of each field's digit in a pattern.

        A pattern is one number. Its first digit is the stratum, which says what files the pair
        comes from. Then each field has a digit: 0 for a blank, or else its level plus 1.
        """
        return np.array([field.size + 1 for field in self.fields])

    @property
    def _patterns_per_stratum(self) -> int:
        return math.prod(self.radices.tolist())

    @property
    def possible_patterns(self) -> int:
        """The number of patterns that there can be. All are less than this."""
        return len(self.pairing.strata) * self._patterns_per_stratum

    def strata_of(self, patterns: Array) -> Array:
        """The stratum of each pattern."""
        return patterns // self._patterns_per_stratum

    def levels_of(self, patterns: Array) -> Array:
        """The (patterns, fields) level codes, with -1 for a blank."""
        strides = np.append(np.cumprod(self.radices[:0:-1])[::-1], 1)
        return (patterns[:, None] // strides % self.radices - 1).astype(np.int8)


def _is_read_from(column: Column, name: Name) -> bool:
    """Whether a name is the column's header in some file, or a tuple has its headers in all."""
    # A field that is derived from a full name or from an age does not stand for that column.
    headers = ["+".join(reading.headers) for reading in column.readings if reading.form == "value"]
    if isinstance(name, str):
        return any(find_column(name, [header]) for header in headers)
    return name == tuple(headers)
