"""Decide which columns of a table are its fields, and whether they describe pairs or tests."""

import re
from collections.abc import Sequence
from typing import Any

from lcformula import limits
from lcformula.exceptions import DataError, quoted_list, warn
from lcformula.formula.description import Formula, parse_dependence
from lcformula.patterns.fields import FactorizedColumn, Field, value_key
from lcformula.patterns.spellings import (
    keys_by_field,
    refuse_missing_codes,
    unknown_positive_error,
    with_positives,
)
from lcformula.patterns.table import column_name

_COUNT_NAME = re.compile(r"(?i)(counts?|freq|frequency|n|total|pairs|n_pairs|weights?)")
_ID_NAME = re.compile(r"(?i)(.*[_ ])?id([_ ].*)?|index|row|unnamed.*")
_RECORD_NAME = re.compile(
    r"(?i)name|birth|dob|ssn|zip|post_?code|addr|street|phone|^tel$|^gamma_|^(first|last)$"
)
# One such name is no evidence, since a study too may have a field like "preterm_birth".
_FEWEST_RECORD_NAMES = 2
# Few studies of diagnostic tests have this many subjects, and few linkages have fewer pairs. A
# wrong guess can be put right with about=.
_MANY_PAIRS = 50_000
# Levels lie close together, and counts and scores do not. Whole numbers are scattered if their
# range is above this and above twice their number. A scale from 0 to 10 can thus have gaps.
_MAX_LEVEL_RANGE = 10
# Up to this many values may be a 0, a 1 and codes for a missing result, however far apart.
_MAX_BINARY_VALUES = 4
# In a table of up to this many rows, a true field may well have another level in every row.
_FEW_ROWS = 7


def field_names(
    formula: str,
    columns: Sequence[str],
    fields: Sequence[str] | None,
    reserved: set[str],
    classes: int,
) -> tuple[list[str], Formula]:
    """The names of a table's fields, and the parsed formula.

    If ``fields`` or the formula lists any, they are those listed and those in the formula's terms.
    Otherwise they are all the ``columns`` that are not ``reserved`` for another use.
    """
    if isinstance(fields, str):
        raise DataError(f"fields= takes a list of names, such as [{fields!r}, ...].")
    listed = [] if fields is None else [column_name(columns, name) for name in fields]
    if clashes := reserved.intersection(listed):
        raise DataError(
            f"{quoted_list(sorted(clashes))} cannot be both a field and a count, label or "
            "covariate."
        )
    names = [name for name in columns if name not in reserved]
    description = parse_dependence(formula, names, classes)
    if fields is not None or description.lists_fields:
        names = list(dict.fromkeys([*listed, *description.mentioned]))
    if not names:
        raise DataError("The table has no fields.")
    return names, description


def without_ids_and_counts(
    columns: list[FactorizedColumn], description: Formula, may_drop: bool
) -> list[FactorizedColumn]:
    """The columns that look like fields, or that the formula names.

    Any other is an error, since it may hold counts that the user forgot to declare. With
    ``may_drop``, as for the ids and clusters of a survey, it is left out with a warning.
    """
    suspects = [
        column.name
        for column in columns
        if column.name not in description.mentioned and _is_id_or_count(column)
    ]
    if suspects and not may_drop:
        raise DataError(
            f"Column {suspects[0]!r} looks like an id, a count or a score, not a field. If it "
            f"counts the rows, pass freq_weights={suspects[0]!r} (--counts). To leave it out, "
            "list the fields: fields=[...] (--fields), or in the formula, outside any "
            'condition: "a + b + c + (a:b | M==1)".'
        )
    if suspects:
        warn(
            "These columns look like ids or measurements, and are no fields: "
            f"{quoted_list(suspects)}."
        )
    return [column for column in columns if column.name not in suspects]


def _is_id_or_count(column: FactorizedColumn) -> bool:
    distinct = len(column.values)
    if distinct <= 2:
        return False
    if _COUNT_NAME.fullmatch(column.name) or _ID_NAME.fullmatch(column.name):
        return True
    if distinct > limits.LEVELS or distinct == len(column.codes) > _FEW_ROWS:
        return True
    integers = {key for key in map(value_key, column.values) if isinstance(key, int)}
    # One or two stray numbers are codes for a missing result, which have an error of their own.
    if not integers or (distinct <= _MAX_BINARY_VALUES and {0, 1} <= integers):
        return False
    return max(integers) - min(integers) > max(_MAX_LEVEL_RANGE, 2 * distinct)


def read_fields(
    columns: list[FactorizedColumn], missing: str, positive: Any, na_values: Any, classes: int
) -> list[Field]:
    """The field of each column, under these options of ``lca``.

    The columns themselves are told to count ``na_values`` as blank from now on.
    """
    names = [column.name for column in columns]
    blanks = keys_by_field(na_values, names, "na_values")
    for column in columns:
        column.count_as_blank(blanks[column.name])
    positives = keys_by_field(positive, names, "positive")
    fields = [column.infer_field(missing) for column in columns]
    for field, column in zip(fields, columns, strict=True):
        refuse_missing_codes(field, column)
    fields = with_positives(fields, positives)
    # Fields that all have the same two words are test results, so one word must be the positive
    # one. A user who gave categoricals, though, is taken to mean nominal fields.
    share_levels = len({tuple(map(value_key, field.levels)) for field in fields}) == 1
    has_categorical = any(column.is_categorical for column in columns)
    if classes == 2 and share_levels and not has_categorical:
        error = unknown_positive_error(fields)
        if error is not None:
            raise error
    return fields


def guess_subject(fields: list[Field], observations: float, is_blocked: bool) -> str:
    """Whether a table is about "pairs" or "tests".

    A table of pairs is large, or blocked, or has fields that are named as in personal records.
    """
    record_names = [f.name for f in fields if not f.is_group and _RECORD_NAME.search(f.name)]
    has_record_names = len(record_names) >= _FEWEST_RECORD_NAMES
    return "pairs" if is_blocked or has_record_names or observations >= _MANY_PAIRS else "tests"
