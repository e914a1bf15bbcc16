"""What the user says of a table's values: which are positive, and which mean a blank."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from lcformula.exceptions import DataError, listing
from lcformula.formula.expansion import find_column
from lcformula.patterns.fields import FactorizedColumn, Field, value_key

# Surveys and laboratories write these for a result that is refused, unknown or not done.
_MISSING_CODES = {7, 8, 9, 77, 88, 97, 98, 99, 888, 999, 9999}
# Such a code stands at least this far from the real levels.
_GAP = 3


def by_field(given: Any, names: Sequence[str], option: str) -> dict[str, tuple[Any, ...]]:
    """From a value or a list for all fields, or a dict of those by field."""

    def listed(values: Any) -> tuple[Any, ...]:
        values = values if pd.api.types.is_list_like(values) else [values]
        return tuple(value_key(value) for value in values if value is not None)

    if not isinstance(given, Mapping):
        return dict.fromkeys(names, listed(given))
    found = dict.fromkeys(names, listed(()))
    for name, values in given.items():
        if (field := find_column(name, names)) is None:
            raise DataError(f"{option}= names {name!r}, which is no field.")
        found[field] = listed(values)
    return found


def refuse_missing_codes(field: Field, column: FactorizedColumn) -> None:
    levels = [level for level in field.levels if isinstance(level, int)]
    if isinstance(column.series.dtype, pd.CategoricalDtype) and column.series.dtype.ordered:
        return
    real = [level for level in levels if level not in _MISSING_CODES and level > -_GAP]
    if len(real) < 2 or real[-1] - real[0] >= len(real):
        return
    odd = [level for level in levels if level < real[0] or level > real[-1]]
    if odd and all(min(abs(level - end) for end in (real[0], real[-1])) >= _GAP for level in odd):
        raise DataError(
            f"Field {field.name!r} has {listing(odd)} among {listing(real)}. If that means "
            f"missing, give na_values={odd} (--na-values). If it is a level, give an ordered "
            "categorical."
        )


def with_positives(fields: list[Field], positives: Mapping[str, tuple[Any, ...]]) -> list[Field]:
    """Fields of two values, with the one that the user calls positive last."""
    found, unused = [], {key for keys in positives.values() for key in keys}
    if not unused:
        return fields
    for field in fields:
        results, others = field.levels[: field.top + 1], field.levels[field.top + 1 :]
        keys = [value_key(level) for level in results]
        is_positive = [key in positives.get(field.name, ()) for key in keys]
        unused -= set(keys)
        if any(is_positive) and sorted(is_positive) not in ([True], [False, True]):
            raise DataError(
                f"Field {field.name!r} has {listing(results)}, which are not one positive and one "
                "negative result. List any that mean a blank in na_values=."
            )
        if any(is_positive):
            field = replace(
                field, levels=(*results[:: 1 if is_positive[-1] else -1], *others), ordered=True
            )
        found.append(field)
    if unused:
        raise DataError(f"positive= has {listing(unused)}, which no field has.")
    return found


def unknown_positive(fields: Sequence[Field]) -> DataError | None:
    """The error for fields of two words, of which neither is known to be positive."""
    for field in (f for f in fields if f.top == 1 and not f.ordered and not f.is_group):
        first, second = field.levels[:2]
        return DataError(
            f"Field {field.name!r} has {first!r} and {second!r}. Which is positive? Give "
            f"positive={first!r} or positive={second!r} (--positive)."
        )
    return None
