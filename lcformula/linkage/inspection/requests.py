"""The options ``compare=``, ``placeholders=`` and ``nicknames=``, checked against the headers."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import pandas as pd
import pyarrow as pa

from lcformula.exceptions import DataError
from lcformula.files.reading import as_frame
from lcformula.formula.expansion import find_column
from lcformula.linkage.compare.comparators import Comparator
from lcformula.linkage.compare.conditions import Conditions
from lcformula.linkage.compare.kinds import Kind, as_comparator
from lcformula.linkage.compare.levels import LEVELS
from lcformula.linkage.records.cleaning import letters_and_digits
from lcformula.linkage.records.nicknames import Nicknames
from lcformula.linkage.schema.columns import Column
from lcformula.linkage.schema.comparisons import CompareEntry, FieldComparison, Operand, Role
from lcformula.linkage.schema.pairing import Pairing
from lcformula.linkage.schema.recognition import NAME_KINDS, recognise
from lcformula.linkage.schema.sources import Name, Sides, Source, locate


class Draft(NamedTuple):
    """A field that may become part of the schema.

    Attributes
    ----------
    comparison : FieldComparison
        Its levels and role.
    columns : dict of Column
        Its main column, and every companion that it could read, by name.
    is_wanted : bool
        False for a field that nobody asked for, and for which the files have too few values.
    """

    comparison: FieldComparison
    columns: dict[str, Column]
    is_wanted: bool = True


class Request(NamedTuple):
    """An entry of ``compare=``, or one that the headers suggest.

    Attributes
    ----------
    name : str
        The name of its field: the headers in the first file that has any, or the key of conditions.
    headers : tuple of tuples of str
        What it reads in each file.
    comparator : Comparator
        How those columns are compared.
    """

    name: str
    headers: Sides
    comparator: Comparator

    def comparison(
        self, name: str, kind: str, role: Role, omitted_levels: Sequence[str] = ()
    ) -> FieldComparison:
        """The comparison of the request's field, or of another that comes from it.

        The request's field has the user's levels, if there are any. Otherwise a field has the
        default levels of ``kind``, but for those that are omitted.
        """
        comparator = self.comparator
        is_default = isinstance(comparator, Kind)
        entry = CompareEntry(self.headers, repr(comparator) if is_default else comparator.kind)
        if is_default or name != self.name:
            levels = tuple(
                level for level in LEVELS.get(kind, ()) if level.name not in omitted_levels
            )
            return FieldComparison((name,), levels, role, label=kind, compare_entry=entry)
        return FieldComparison(
            (name,),
            comparator.partial_levels,
            role,
            repr(comparator),
            comparator.function,
            compare_entry=entry,
        )


def read_requests(sources: Sequence[Source], compare: Mapping[Name, Any] | None) -> list[Request]:
    """The requests of ``compare=``. If it has none but conditions, the headers suggest others."""
    if compare is not None and not (isinstance(compare, Mapping) and compare):
        raise DataError('compare= maps columns to kinds, as in {"last": "surname", "dob": "date"}.')
    entries = (compare or {}).items()
    requests = [read_request(name, as_comparator(value), sources) for name, value in entries]
    if not all(isinstance(entry.comparator, Conditions) for entry in requests):
        return requests
    suggestions = recognise(sources).items()
    return [_request_for_headers(sides, Kind(kind)) for sides, kind in suggestions] + requests


def read_request(name: Name, comparator: Comparator, sources: Sequence[Source]) -> Request:
    """The request for one entry of ``compare=``. Raises a DataError if a column is not there."""
    if not isinstance(comparator, Conditions):
        sides = locate(name, sources, may_name_parts=comparator.kind in ("location", "full_name"))
        return _request_for_headers(sides, comparator)
    headers: list[list[str]] = [[] for _ in sources]
    for operand in comparator.operands:
        for number in files_of_operand(operand, sources):
            headers[number] += locate(operand.header, [sources[number]])[0]
    return Request(str(name), tuple(tuple(dict.fromkeys(side)) for side in headers), comparator)


def files_of_operand(operand: Operand, sources: Sequence[Source]) -> list[int]:
    """The numbers of the files that give a condition's column.

    Between two files, that is the one on its side. Otherwise it is all that have the column, or if
    none has, the first, in which the search for it will fail with advice.
    """
    if Pairing.from_sources(sources).is_between_two_files:
        return [operand.side]
    numbers = [i for i, source in enumerate(sources) if find_column(operand.header, source.headers)]
    return numbers or [0]


def _request_for_headers(sides: Sides, comparator: Comparator) -> Request:
    headers = next(filter(None, sides), ())
    if not headers:
        raise DataError("compare= has an entry that names no column.")
    # A name is called by its first column, since the others may hold other names, as maiden ones.
    name = headers[0] if comparator.kind in NAME_KINDS else "+".join(headers)
    return Request(name, sides, comparator)


def with_listed_placeholders(sources: Sequence[Source], placeholders: Any) -> tuple[Source, ...]:
    """The sources, with the values that ``placeholders=`` lists for all columns or by column."""
    if isinstance(placeholders, bool):
        return tuple(sources)
    by_name = placeholders if isinstance(placeholders, Mapping) else {"": placeholders}
    blanks: dict[str, tuple[str, ...]] = {}
    for name, values in by_name.items():
        headers = [find_column(name, source.headers) for source in sources] if name else [""]
        if all(header is None for header in headers):
            raise DataError(f"placeholders= names {name!r}, which is no column.")
        texts = tuple(map(str, values if pd.api.types.is_list_like(values) else [values]))
        blanks |= {header: texts for header in headers if header is not None}
    return tuple(replace(source, listed_placeholders=blanks) for source in sources)


def read_nicknames(table: Any) -> Nicknames:
    """The sorted, cleaned pairs of a formal name and a nickname that ``nicknames=`` gives."""
    if table is None:
        return ()
    if isinstance(table, Mapping):
        frame = pd.Series(table, dtype=object).explode().reset_index()
    elif isinstance(table, list | tuple):
        frame = pd.DataFrame(table)
    else:
        frame = as_frame(table)
    if frame.shape[1] != 2:
        raise DataError(
            'nicknames= takes a table of two columns, or a dict such as {"Jose": ["Pepe"]}.'
        )
    formal_names, nicknames = (
        letters_and_digits(pa.array(column.astype(str), pa.large_string())).to_pylist()
        for _, column in frame.dropna().items()
    )
    return tuple(sorted({pair for pair in zip(formal_names, nicknames, strict=True) if all(pair)}))
