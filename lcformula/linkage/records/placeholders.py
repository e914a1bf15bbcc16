"""Values such as 1900-01-01 or 000-000-0000, which stand for a blank."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from lcformula._typing import Array
from lcformula.exceptions import warn
from lcformula.linkage.records.table import Records
from lcformula.linkage.schema.schema import Schema

# Names and places are left alone: one of those can rightly be very common.
_KINDS = ("date", "phone", "identifier", "email", "address")
# A value is suspect if it is many times as common as one that is just outside the top ten.
COMMONEST = 11
_TIMES_AS_COMMON = 25

# A column's COMMONEST values with their counts, and the count of all its values. The second
# argument is None, or else a column and the value that the counted records have there.
Commonest = Callable[[str, tuple[str, str] | None], tuple[pd.Series, int]]


def with_placeholders(schema: Schema, commonest: Commonest) -> Schema:
    """Mark the values that dwarf all others, unless they belong to one person with many rows."""
    found = {}
    for name in schema.of_kind(*_KINDS):
        counts, _ = commonest(name, None)
        if len(counts) < COMMONEST:
            continue
        suspects = counts[counts > _TIMES_AS_COMMON * counts.min()]
        shared = [v for v in suspects.index if not _is_one_person(schema, commonest, (name, v))]
        if shared:
            found[name] = replace(schema.columns[name], placeholders=tuple(shared))
            warn(
                f"{counts[shared].sum():,} records share a placeholder in {name!r}, far more "
                "common than any real value. It is compared as a blank."
            )
    return schema.with_columns(found)


def _is_one_person(schema: Schema, commonest: Commonest, among: tuple[str, str]) -> bool:
    """Whether the records with a value mostly agree on nearly all their other fields too."""
    others = (commonest(name, among) for name in schema.names if name != among[0])
    agreed = [counts.max() > total / 2 for counts, total in others if total]
    return len(agreed) > 1 and sum(agreed) > 0.75 * len(agreed)


def compared_codes(
    records: Records, schema: Schema, name: str, rows: Array | slice = slice(None)
) -> Array:
    """A column's value codes in some rows, with 0 for its placeholders."""
    (codes, values), placeholders = records.columns[name], schema.columns[name].placeholders
    if not placeholders:
        return codes[rows]
    if (name, placeholders) not in records.derived:
        is_placeholder = pc.is_in(values.text, pa.array(placeholders, values.text.type))
        records.derived[name, placeholders] = codes * ~np.asarray(is_placeholder)[codes]
    return records.derived[name, placeholders][rows]
