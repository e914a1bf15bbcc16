"""Which columns of a table are its fields, and what they are about."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from lcformula import limits
from lcformula.exceptions import DataError, listing, warn
from lcformula.formula.description import Formula, describe
from lcformula.patterns.fields import FactorizedColumn, Field, value_key
from lcformula.patterns.spellings import (
    refuse_missing_codes,
    unknown_positive,
    with_positives,
)
from lcformula.patterns.table import column_name

_COUNT_NAME = re.compile(r"(?i)(counts?|freq|frequency|n|total|pairs|n_pairs|weights?)")
_ID_NAME = re.compile(r"(?i)(.*[_ ])?id([_ ].*)?|index|row|unnamed.*")
_RECORD_NAME = re.compile(
    r"(?i)name|birth|dob|ssn|zip|post_?code|addr|street|phone|^tel$|^gamma_|^(first|last)$"
)
_MANY_PAIRS = 50_000


def fields_of(
    columns: list[FactorizedColumn],
    missing: str,
    positives: Mapping[str, tuple[Any, ...]],
    classes: int,
) -> list[Field]:
    fields = [column.field(missing) for column in columns]
    for field, column in zip(fields, columns, strict=True):
        refuse_missing_codes(field, column)
    fields = with_positives(fields, positives)
    # Fields that all have the same two words are results. Categoricals are taken as nominal.
    are_alike = len({tuple(map(value_key, field.levels)) for field in fields}) == 1
    is_declared = any(isinstance(column.series.dtype, pd.CategoricalDtype) for column in columns)
    if classes == 2 and are_alike and not is_declared and (error := unknown_positive(fields)):
        raise error
    return fields


def subject(fields: list[Field], observations: float, is_blocked: bool) -> str:
    """Tables of pairs are large, or blocked, or have the columns of personal records."""
    is_of_records = any(_RECORD_NAME.search(f.name) for f in fields if not f.is_group)
    return "pairs" if is_blocked or is_of_records or observations >= _MANY_PAIRS else "tests"


def without_others(
    columns: list[FactorizedColumn], description: Formula, may_drop: bool
) -> list[FactorizedColumn]:
    """A survey's ids and clusters are left out. In other tables such a column is an error."""
    odd = [c.name for c in columns if c.name not in description.mentioned and _is_id_or_count(c)]
    if odd and not may_drop:
        raise DataError(
            f"Column {odd[0]!r} looks like an id, a count or a score, not a field. If it "
            f"counts the rows, pass freq_weights={odd[0]!r} (--counts). To leave it out, "
            'list the fields: fields=[...] (--fields), or "a + b + c" in the formula.'
        )
    if odd:
        warn(f"These columns look like ids or measurements, and are no fields: {listing(odd)}.")
    return [column for column in columns if column.name not in odd]


def field_names(
    formula: str,
    columns: Sequence[str],
    fields: Sequence[str] | None,
    reserved: set[str],
    classes: int,
) -> tuple[list[str], Formula]:
    if isinstance(fields, str):
        raise DataError(f"fields= takes a list of names, such as [{fields!r}, ...].")
    listed = [column_name(columns, name) for name in ([] if fields is None else fields)]
    if reserved.intersection(listed):
        clash = listing(sorted(reserved.intersection(listed)))
        raise DataError(f"{clash} cannot be both a field and a count, label or covariate.")
    available = [name for name in columns if name not in reserved]
    description = describe(formula, available, classes)
    chosen = list(dict.fromkeys([*listed, *description.mentioned]))
    names = chosen if fields is not None or description.lists_fields else available
    if not names:
        raise DataError("The table has no fields.")
    return names, description


def _is_id_or_count(column: FactorizedColumn) -> bool:
    distinct = len(column.values)
    if distinct <= 2:
        return False
    keys = map(value_key, column.values[: limits.LEVELS])
    whole = [key for key in keys if isinstance(key, int)]
    # One or two stray numbers are codes for a missing result, which have an error of their own.
    scattered = (
        not (distinct <= 4 and {0, 1} <= set(whole))
        and bool(whole)
        and max(whole) - min(whole) > max(10, 2 * distinct)
    )
    unique = distinct == len(column.codes) > 7 or distinct > limits.LEVELS
    is_named = _COUNT_NAME.fullmatch(column.name) or _ID_NAME.fullmatch(column.name)
    return bool(is_named) or scattered or unique
