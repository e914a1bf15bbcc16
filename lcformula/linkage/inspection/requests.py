"""What the user asks to have compared, checked against the headers."""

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
from lcformula.linkage.compare.kinds import LEVELS, Kind, as_comparator
from lcformula.linkage.records.cleaning import letters_and_digits
from lcformula.linkage.schema.columns import Column
from lcformula.linkage.schema.comparisons import CompareEntry, FieldComparison, Operand, Role
from lcformula.linkage.schema.pairing import Pairing
from lcformula.linkage.schema.recognition import NAME_KINDS, recognise
from lcformula.linkage.schema.sources import Name, Sides, Source, locate


class Draft(NamedTuple):
    """A comparison, with every column that it could read by name.

    One that nobody asked for is ``wanted`` only if the files have enough values for it.
    """

    comparison: FieldComparison
    columns: dict[str, Column]
    wanted: bool = True


class Request(NamedTuple):
    """An entry of ``compare=``. Its field is named after the left file's headers."""

    name: str
    headers: Sides
    comparator: Comparator

    def comparison(
        self, name: str, kind: str, role: Role, lacking: Sequence[str] = ()
    ) -> FieldComparison:
        """With the user's levels, or else with those of a kind but for the ``lacking``."""
        how = self.comparator
        levels, label, function = how.partial, repr(how), how.function
        asked = CompareEntry(self.headers, label if isinstance(how, Kind) else how.kind)
        if isinstance(how, Kind) or name != self.name:
            levels = tuple(level for level in LEVELS.get(kind, ()) if level.name not in lacking)
            label, function = kind, None
        return FieldComparison((name,), levels, role, label, function, asked=asked)


def read_requests(sources: Sequence[Source], compare: Mapping[Name, Any] | None) -> list[Request]:
    """Without ``compare``, or with only conditions in it, the headers suggest the comparisons."""
    if compare is not None and not (isinstance(compare, Mapping) and compare):
        raise DataError('compare= maps columns to kinds, as in {"last": "surname", "dob": "date"}.')
    requests = [request(name, as_comparator(how), sources) for name, how in (compare or {}).items()]
    if all(isinstance(given.comparator, Conditions) for given in requests):
        found = recognise(sources).items()
        return [*(_named(sides, Kind(kind)) for sides, kind in found), *requests]
    return requests


def request(name: Name, how: Comparator, sources: Sequence[Source]) -> Request:
    if not isinstance(how, Conditions):
        sides = locate(name, sources, may_be_both=how.kind in ("location", "full_name"))
        return _named(sides, how)
    headers: list[list[str]] = [[] for _ in sources]
    for operand in how.operands:
        for number in files_of(operand, sources):
            headers[number] += locate(operand.header, [sources[number]])[0]
    return Request(str(name), tuple(tuple(dict.fromkeys(side)) for side in headers), how)


def files_of(operand: Operand, sources: Sequence[Source]) -> list[int]:
    """The files that give a condition's column: that of its side, or else all that have it."""
    if Pairing.of(sources).between:
        return [operand.side]
    return [n for n, s in enumerate(sources) if find_column(operand.header, s.headers)] or [0]


def _named(sides: Sides, how: Comparator) -> Request:
    headers = next(filter(None, sides), ())
    if not headers:
        raise DataError("compare= has an entry that names no column.")
    # The further columns of a name hold other names, and not more of the same one.
    return Request(headers[0] if how.kind in NAME_KINDS else "+".join(headers), sides, how)


def with_listed_blanks(sources: Sequence[Source], placeholders: Any) -> tuple[Source, ...]:
    """The sources, with the values that ``placeholders=`` lists."""
    if isinstance(placeholders, bool):
        return tuple(sources)
    by_name = placeholders if isinstance(placeholders, Mapping) else {"": placeholders}
    blanks: dict[str, tuple[str, ...]] = {}
    for name, values in by_name.items():
        headers = (
            {find_column(name, source.headers) for source in sources} - {None} if name else {""}
        )
        if not headers:
            raise DataError(f"placeholders= names {name!r}, which is no column.")
        listed = values if pd.api.types.is_list_like(values) else [values]
        blanks |= {str(header): tuple(map(str, listed)) for header in headers}
    return tuple(replace(source, blanks=blanks) for source in sources)


def read_nicknames(table: Any) -> tuple[tuple[str, str], ...]:
    """Cleaned pairs of a formal name and a nickname."""
    if table is None:
        return ()
    if isinstance(table, Mapping):
        pairs = pd.Series(table, dtype=object).explode().reset_index()
    else:
        pairs = pd.DataFrame(table) if isinstance(table, list | tuple) else as_frame(table)
    if pairs.shape[1] != 2:
        raise DataError(
            'nicknames= takes a table of two columns, or a dict such as {"Jose": ["Pepe"]}.'
        )
    formal, short = (
        letters_and_digits(pa.array(column.astype(str), pa.large_string())).to_pylist()
        for _, column in pairs.dropna().items()
    )
    return tuple(sorted({both for both in zip(formal, short, strict=True) if all(both)}))
