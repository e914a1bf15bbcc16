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

_OUTPUT_COLUMNS = ("left_file", "left_id", "right_file", "right_id", "score", "probability")


@dataclass(frozen=True)
class Schema:
    """The files, the columns that are read from them by name, and the comparisons.

    With ``finds_placeholders`` off, only the values that the user listed mean a blank.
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
        limits.enforce(self.possible_patterns, 2**63 - 1, "Possible patterns", advice)

    @cached_property
    def pairing(self) -> Pairing:
        return Pairing.of(self.sources)

    @property
    def has_file_names(self) -> bool:
        """Whether tables of pairs say which file each record is in."""
        return bool(self.sources[0].name)

    @property
    def file_names(self) -> list[str]:
        """What results call the files."""
        if self.has_file_names:
            return [source.name for source in self.sources]
        return ["left", "right"] if self.pairing.between else [""]

    @property
    def has_file_column(self) -> bool:
        return bool(self.file_names[0])

    @cached_property
    def names(self) -> list[str]:
        """The names of the comparisons."""
        return [comparison.name for comparison in self.comparisons]

    @cached_property
    def fields(self) -> tuple[Field, ...]:
        return tuple(comparison.field for comparison in self.comparisons)

    @property
    def not_compared(self) -> list[str]:
        used = {
            h for source in range(len(self.sources)) for h in self.inputs(source, self.compared)
        }
        used |= {source.id for source in self.sources}
        headers = (header for source in self.sources for header in source.headers)
        return [header for header in dict.fromkeys(headers) if header not in used]

    def of_kind(self, *kinds: str) -> list[str]:
        return [name for name in self.names if self.columns[name].kind in kinds]

    @cached_property
    def compared(self) -> list[str]:
        """The names of all columns that comparisons read, those of the comparisons first."""
        companions = (name for comparison in self.comparisons for name in comparison.companions)
        return list(dict.fromkeys([*self.names, *companions]))

    @property
    def texts(self) -> list[str]:
        return self.of_kind("text", "organisation")

    def inputs(self, source: int, names: Iterable[str]) -> list[str]:
        """The headers from which a file gives these columns."""
        readings = (self.columns[name].readings[source] for name in names)
        return list(dict.fromkeys(header for reading in readings for header in reading.headers))

    @property
    def cluster_prefixes(self) -> list[str]:
        """What stands before the id of each file's records in the name of a cluster."""
        return [f"{name}:" if self.has_file_names else name[:1].upper() for name in self.file_names]

    def with_role(self, *roles: Role) -> list[int]:
        """The places of the comparisons that have one of these roles."""
        return [j for j, comparison in enumerate(self.comparisons) if comparison.role in roles]

    def with_columns(self, columns: Mapping[str, Column]) -> "Schema":
        return replace(self, columns={**self.columns, **columns})

    def find(self, name: Name) -> tuple[str, Column]:
        """A column that is already read, by its header in either file; or else any, as text."""
        if isinstance(name, str) and name in self.columns:
            return name, self.columns[name]
        for known, column in self.columns.items():
            # A field that is read from a full name or from an age does not stand for that column.
            headers = ["+".join(r.headers) for r in column.readings if r.form == "value"]
            if known in self.names and (
                name == tuple(headers)
                or (isinstance(name, str) and any(find_column(name, [h]) for h in headers))
            ):
                return known, column
        readings = tuple(Reading.of(*side, how="words") for side in locate(name, self.sources))
        column = Column(readings, "category")
        return " / ".join(filter(None, dict.fromkeys(column.headers))), column

    @cached_property
    def radices(self) -> Array:
        """A pattern is one number, with a digit for each field: 0 if blank, else level + 1.

        Before these stands a digit for the stratum: the two files that the pair comes from.
        """
        return np.array([field.size + 1 for field in self.fields])

    @property
    def possible_patterns(self) -> int:
        return len(self.pairing.strata) * math.prod(self.radices.tolist())

    def strata_of(self, patterns: Array) -> Array:
        return patterns // math.prod(self.radices.tolist())

    def levels_of(self, patterns: Array) -> Array:
        """The (patterns, fields) level codes, with -1 for a blank."""
        strides = np.append(np.cumprod(self.radices[:0:-1])[::-1], 1)
        return (patterns[:, None] // strides % self.radices - 1).astype(np.int8)
