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
COMMONEST = 11
_TIMES_AS_COMMON = 25


def with_placeholders(schema: Schema, commonest: Callable[[str], pd.Series]) -> Schema:
    """Mark the values that dwarf the last of a field's ``COMMONEST``, given with their counts."""
    found = {}
    for name in schema.of_kind(*_KINDS):
        counts = commonest(name)
        outliers = counts[counts > _TIMES_AS_COMMON * counts.min()]
        if len(counts) == COMMONEST and len(outliers):
            found[name] = replace(schema.columns[name], placeholders=tuple(outliers.index))
            warn(
                f"{outliers.sum():,} records share a placeholder in {name!r}, far more common than "
                "any real value. It is compared as a blank."
            )
    return schema.with_columns(found)


def compared_codes(records: Records, schema: Schema, name: str) -> Array:
    """A field's value numbers, with 0 for its placeholders."""
    codes, values = records.columns[name]
    if not schema.columns[name].placeholders:
        return codes
    is_placeholder = pc.is_in(
        values.text, pa.array(schema.columns[name].placeholders, values.text.type)
    )
    return codes * ~np.asarray(is_placeholder)[codes]
