"""What the user says of a table's values: which are positive, and which mean a blank."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from lcformula.exceptions import DataError, quoted_list
from lcformula.formula.expansion import find_column
from lcformula.patterns.fields import FactorizedColumn, Field, value_key

# Surveys and laboratories write these for a result that is refused, unknown or not done.
_MISSING_CODES = {7, 8, 9, 77, 88, 97, 98, 99, 888, 999, 9999}
# A code stands at least this far from the real levels. A number that is nearer may be a level next
# to one that happens not to occur.
_MIN_CODE_GAP = 3


def keys_by_field(values: Any, names: Sequence[str], option: str) -> dict[str, tuple[Any, ...]]:
    """For each field's name, the keys of the values that an option gives it.

    ``values`` is one value or a list for all fields, or a dict of those by field.
    """
    if not isinstance(values, Mapping):
        return dict.fromkeys(names, _keys(values))
    keys = dict.fromkeys(names, _keys(()))
    for name, field_values in values.items():
        if (field_name := find_column(name, names)) is None:
            raise DataError(f"{option}= names {name!r}, which is no field.")
        keys[field_name] = _keys(field_values)
    return keys


def _keys(values: Any) -> tuple[Any, ...]:
    values = values if pd.api.types.is_list_like(values) else [values]
    return tuple(value_key(value) for value in values if value is not None)


def refuse_missing_codes(field: Field, column: FactorizedColumn) -> None:
    """Refuse a number such as 9 or -9 that stands apart from a run of consecutive levels."""
    if column.has_declared_order:
        return
    levels = [level for level in field.levels if isinstance(level, int)]
    real = [level for level in levels if level not in _MISSING_CODES and level > -_MIN_CODE_GAP]
    is_run = len(real) >= 2 and real[-1] - real[0] < len(real)
    if not is_run:
        return
    lowest, highest = real[0], real[-1]
    outliers = [level for level in levels if not lowest <= level <= highest]
    gaps = [max(lowest - level, level - highest) for level in outliers]
    if outliers and min(gaps) >= _MIN_CODE_GAP:
        raise DataError(
            f"Field {field.name!r} has {quoted_list(outliers)} among {quoted_list(real)}. If that "
            f"means missing, give na_values={outliers} (--na-values). If it is a level, give an "
            "ordered categorical."
        )


def with_positives(fields: list[Field], positives: Mapping[str, tuple[Any, ...]]) -> list[Field]:
    """The fields, each ordered so that the result which the user calls positive comes last."""
    unmatched = {key for keys in positives.values() for key in keys}
    if not unmatched:
        return fields
    ordered_fields = [_positive_last(field, positives.get(field.name, ())) for field in fields]
    for field in fields:
        unmatched -= set(map(value_key, field.levels[: field.top + 1]))
    if unmatched:
        raise DataError(f"positive= has {quoted_list(unmatched)}, which no field has.")
    return ordered_fields


def _positive_last(field: Field, positive_keys: tuple[Any, ...]) -> Field:
    results, missing_level = field.levels[: field.top + 1], field.levels[field.top + 1 :]
    is_positive = [value_key(result) in positive_keys for result in results]
    if not any(is_positive):
        return field
    if sum(is_positive) > 1 or len(results) > 2:
        raise DataError(
            f"Field {field.name!r} has {quoted_list(results)}, which are not one positive and one "
            "negative result. List any that mean a blank in na_values=."
        )
    if not is_positive[-1]:
        results = results[::-1]
    return replace(field, levels=(*results, *missing_level), ordered=True)


def unknown_positive_error(fields: Sequence[Field]) -> DataError | None:
    """The error to raise if a field has two words of which neither is known to be positive."""
    for field in fields:
        if field.top == 1 and not field.ordered and not field.is_group:
            first, second = field.levels[:2]
            return DataError(
                f"Field {field.name!r} has {first!r} and {second!r}. Which is positive? Give "
                f"positive={first!r} or positive={second!r} (--positive)."
            )
    return None
