"""Finding the values that stand for a blank, such as "Unknown", John Doe or 1900-01-01.

The records may lie on other machines, so all that is learned of them comes from queries for their
commonest values, which an engine answers.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from lcformula._typing import Array
from lcformula.exceptions import warn
from lcformula.files.columns import ITEM_SEPARATOR
from lcformula.linkage.records.cleaning import letters_and_digits
from lcformula.linkage.records.coded import Records
from lcformula.linkage.records.placeholder_words import (
    PLACEHOLDER_PEOPLE,
    known_placeholders,
    sometimes_real,
)
from lcformula.linkage.schema.columns import DATE_KINDS
from lcformula.linkage.schema.schema import Schema

# A query returns this many values. The last of them shows how common a real value can be, even if
# the ten before it are all placeholders.
N_COMMONEST = 11
# In these kinds, any value is suspect if it is far more common than that last one. A name or a
# place can rightly be so.
_SELDOM_SHARED_KINDS = ("date", "phone", "identifier", "email", "address")
# A smaller factor would find more placeholders, and would also blank more real values, such as the
# address of a large building.
_TIMES_AS_COMMON = 25
# Fewer records than this show no pattern: they can well be real people called Null.
_FEW_RECORDS = 8
# In large files, a value that can be real must also be held by this share of the records.
_SMALL_SHARE = 0.0005
# A full name is suspect if it has over this share of its surname's records. Real surnames go with
# many given names.
_DOMINANT_GIVEN_NAME = 0.8
# Records agree on a field if most have one value in it. They are one person's if they agree on
# over this share of the fields, which leaves room for a move or a change of name.
_AGREEING_FIELDS = 0.75
# Records are of many people if, in each field that one person would keep, no value has this share.
_SCATTERED_SHARE = 0.25

# For some columns, the values of which a record must have one in order to be counted.
ValueFilter = Mapping[str, Sequence[str]]
# The answer to a query: the counts of the COMMONEST values, and the total count of all values.
CommonestAnswer = tuple[pd.Series, int]


class CommonestQuery(NamedTuple):
    """A request for the commonest combinations of values in some columns.

    Attributes
    ----------
    names : list of str
        The columns. The answer joins their values as items, and leaves out records with a blank.
    value_filter : dict
        Only those records count that have one of the listed values in each of these columns.
    """

    names: Sequence[str]
    value_filter: ValueFilter


QueryAnswerer = Callable[[Sequence[CommonestQuery]], list[CommonestAnswer]]


class _ValueCounts:
    """Queries to an engine, of which the foreseeable ones are answered together beforehand.

    Most files need only those, and one pass over the records answers them all.
    """

    def __init__(self, answer: QueryAnswerer, foreseen: Sequence[CommonestQuery]):
        self._answer = answer
        answers = answer(foreseen) if foreseen else []
        # A query holds lists, so its text serves as its key.
        self._answers = dict(zip(map(repr, foreseen), answers, strict=True))

    def _ask(self, query: CommonestQuery) -> CommonestAnswer:
        return self._answers.get(repr(query)) or self._answer([query])[0]

    def commonest(self, names: Sequence[str], among: ValueFilter) -> pd.Series:
        """The counts of the commonest values, as a :class:`CommonestQuery` asks for them."""
        return self._ask(CommonestQuery(names, among))[0]

    def top_shares(self, names: Sequence[str], among: ValueFilter) -> list[float]:
        """The share of the commonest value in each column that is not filtered or wholly blank."""
        answers = (self._ask(CommonestQuery([name], among)) for name in names if name not in among)
        return [counts.max() / total for counts, total in answers if total]


def with_placeholders(schema: Schema, answer: QueryAnswerer, records: int) -> Schema:
    """The schema with the placeholders of its columns, and a warning for each column that has any.

    ``answer`` is the engine's reply to a list of queries, and ``records`` the number of records.
    """
    counts = _ValueCounts(answer, list(_foreseeable_queries(schema)))
    if schema.finds_placeholders:
        for name in schema.names:
            schema = _with_single_placeholders(schema, name, counts, records)
    if name_columns := _given_name_and_surname(schema):
        schema = _with_placeholder_people(schema, name_columns, counts)
    return schema


def _foreseeable_queries(schema: Schema) -> Iterator[CommonestQuery]:
    if not schema.finds_placeholders:
        return
    for name in schema.names:
        kind = schema.columns[name].kind
        if known_values := known_placeholders(kind):
            yield CommonestQuery([name], {name: known_values})
        if kind in _SELDOM_SHARED_KINDS:
            yield CommonestQuery([name], {})
    if name_columns := _given_name_and_surname(schema):
        people = map(_name_as_items, PLACEHOLDER_PEOPLE)
        yield CommonestQuery(name_columns, {})
        yield CommonestQuery(name_columns, _filter_for_people(name_columns, people))


def _with_single_placeholders(
    schema: Schema, name: str, counts: _ValueCounts, n_records: int
) -> Schema:
    """Mark a column's suspect values, unless they belong to one person with many rows."""
    column = schema.columns[name]
    placeholders = {
        value: count
        for value, count in _suspect_values(name, column.kind, counts, n_records)
        if count < _FEW_RECORDS or not _is_one_person(schema, counts, {name: [value]})
    }
    if not placeholders:
        return schema
    _warn(sum(placeholders.values()), [name])
    return schema.with_columns({name: replace(column, placeholders=tuple(sorted(placeholders)))})


def _suspect_values(
    name: str, kind: str, counts: _ValueCounts, n_records: int
) -> Iterator[tuple[str, int]]:
    """A column's known placeholders and implausibly common values, each with its count."""
    if known_values := known_placeholders(kind):
        many_records = max(_FEW_RECORDS, _SMALL_SHARE * n_records)
        for value, count in counts.commonest([name], {name: known_values}).items():
            if count >= many_records or value not in sometimes_real(kind):
                yield value, count
    if kind in _SELDOM_SHARED_KINDS:
        commonest = counts.commonest([name], {})
        if len(commonest) == N_COMMONEST:
            yield from commonest[commonest > _TIMES_AS_COMMON * commonest.min()].items()


def _given_name_and_surname(schema: Schema) -> list[str]:
    """The names of these two columns, or an empty list unless the schema has both."""
    names = [*schema.names_of_kind("given_name")[:1], *schema.names_of_kind("surname")[:1]]
    return names if len(names) == 2 else []


def _with_placeholder_people(
    schema: Schema, name_columns: list[str], counts: _ValueCounts
) -> Schema:
    """Mark the given names and surnames that are placeholders together, though each can be real."""
    user_values = (
        value for values in schema.sources[0].listed_placeholders.values() for value in values
    )
    user_people = set(map(_name_as_items, user_values))
    known_people, dominant_people = set(), {}
    if schema.finds_placeholders:
        known_people = set(map(_name_as_items, PLACEHOLDER_PEOPLE))
        dominant_people = _dominant_full_names(name_columns, counts)
    people_filter = _filter_for_people(name_columns, user_people | known_people)
    listed_people = dict(counts.commonest(name_columns, people_filter)) if people_filter else {}

    for full_name, count in sorted((listed_people | dominant_people).items()):
        person = dict(zip(name_columns, full_name.split(ITEM_SEPARATOR), strict=True))
        if any(value in schema.columns[name].placeholders for name, value in person.items()):
            continue
        among = {name: [value] for name, value in person.items()}
        if full_name in user_people or (
            full_name in known_people and not _is_one_person(schema, counts, among)
        ):
            blanked_columns = name_columns
        elif full_name in dominant_people and _are_many_people(schema, counts, among):
            # An unlisted name may still mark a group, so its surname stays, as a common one.
            blanked_columns = name_columns[:1]
        else:
            continue
        for name in blanked_columns:
            schema = _with_paired_placeholder(schema, name, person)
        _warn(count, blanked_columns)
    return schema


def _with_paired_placeholder(schema: Schema, name: str, person: Mapping[str, str]) -> Schema:
    """Blank one of a person's two names, in the records that have the other too."""
    column = schema.columns[name]
    (other,) = person.keys() - {name}
    placeholders = (*column.paired_placeholders, (person[name], other, person[other]))
    return schema.with_columns({name: replace(column, paired_placeholders=placeholders)})


def _dominant_full_names(name_columns: list[str], counts: _ValueCounts) -> dict[str, int]:
    """The counts of the common full names that have nearly all the records of their surname."""
    full_names = counts.commonest(name_columns, {})
    full_names = full_names[full_names >= _FEW_RECORDS]
    if full_names.empty:
        return {}
    surname_column = name_columns[1]
    surnames = [full_name.split(ITEM_SEPARATOR)[1] for full_name in full_names.index]
    surname_counts = counts.commonest([surname_column], {surname_column: surnames})[surnames]
    is_dominant = full_names.to_numpy() > _DOMINANT_GIVEN_NAME * surname_counts.to_numpy()
    return dict(full_names[is_dominant])


def _name_as_items(name: str) -> str:
    """The cleaned words of a name, joined as the answer to a query joins them."""
    return ITEM_SEPARATOR.join(
        letters_and_digits(pa.array(name.split(), pa.large_string())).to_pylist()
    )


def _filter_for_people(name_columns: list[str], people: Iterable[str]) -> ValueFilter:
    """A filter for the given names and the surnames of those people whose name has two words."""
    names = sorted(
        person.split(ITEM_SEPARATOR) for person in people if person.count(ITEM_SEPARATOR) == 1
    )
    if not names:
        return {}
    given_names, surnames = zip(*names, strict=True)
    return {name_columns[0]: given_names, name_columns[1]: surnames}


def _is_one_person(schema: Schema, counts: _ValueCounts, among: ValueFilter) -> bool:
    """Whether the filtered records mostly agree on nearly all their other fields too."""
    agrees = [share > 0.5 for share in counts.top_shares(schema.names, among)]
    return len(agrees) > 1 and sum(agrees) > _AGREEING_FIELDS * len(agrees)


def _are_many_people(schema: Schema, counts: _ValueCounts, among: ValueFilter) -> bool:
    """Whether the filtered records scatter on every field that one person would keep."""
    shares = counts.top_shares(
        schema.names_of_kind(*DATE_KINDS, "identifier", "address", "phone"), among
    )
    return bool(shares) and max(shares) < _SCATTERED_SHARE


def _warn(count: int, names: Sequence[str]) -> None:
    subject = "record has" if count == 1 else "records share"
    columns = " and ".join(map(repr, names))
    warn(f"{count:,} {subject} a placeholder in {columns}. It is compared as a blank.")


def has_listed_value(records: Records, name: str, listed: Sequence[str]) -> Array:
    """A (records,) mask of those that have one of the listed cleaned values in a column."""
    codes, values = records.columns[name]
    is_listed = np.asarray(pc.is_in(values.text, pa.array(listed, values.text.type)))
    return is_listed.take(codes) if is_listed.any() else np.zeros(len(codes), dtype=bool)


def compared_codes(
    records: Records, schema: Schema, name: str, rows: Array | slice = slice(None)
) -> Array:
    """A column's value codes in some rows, with the blank's code 0 for its placeholders."""
    codes, column = records.columns[name].codes, schema.columns[name]
    if not column.has_placeholders:
        return codes[rows]
    key = name, column.placeholders, column.paired_placeholders
    if key not in records.derived:
        is_blank = has_listed_value(records, name, column.placeholders)
        for value, other_name, other_value in column.paired_placeholders:
            has_other_value = has_listed_value(records, other_name, [other_value])
            is_blank |= has_listed_value(records, name, [value]) & has_other_value
        records.derived[key] = codes * ~is_blank
    return records.derived[key][rows]
