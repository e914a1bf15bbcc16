"""A user's own comparison of several columns, in which left and right are kept apart."""

import datetime
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from lcformula import limits
from lcformula._typing import Array
from lcformula.exceptions import DataError, check_choice
from lcformula.linkage.compare.comparators import Comparator
from lcformula.linkage.compare.expressions import Quantity, evaluate_condition, operands_of
from lcformula.linkage.compare.pairs import ValuePairs
from lcformula.linkage.schema.comparisons import Condition, FieldComparison, Level, Operand, Role
from lcformula.linkage.schema.pairing import Pairing
from lcformula.patterns.distinct import distinct_rows

# What a condition calls the values of each kind of column that it can read.
QUANTITY_KINDS = {"day": "date", "number": "number", "category": "text"}
# How the cleaned values of each such kind are handed to a user's function.
_CONVERTERS: dict[str, Callable[[str], Any]] = {
    "day": datetime.date.fromisoformat,
    "number": float,
    "category": str,
}


class Conditions(Comparator):
    """Compare a pair by conditions on any columns of its left and right records.

    Each condition is a level. A pair takes the first one that it meets, or else the level
    "otherwise". Its field is blank if any column that the conditions read is. The comparator's key
    in ``compare=`` is the name of the field, and need not be a column.

    Parameters
    ----------
    *conditions : str or callable
        One or more conditions, the surest sign of a match first.

        Text names columns as ``left.NAME`` or ``right["OTHER NAME"]``. It may also have numbers,
        quoted text, dates such as ``"2020-04-01"``, ``+ - * /``, ``abs()``, comparisons, ``and``,
        ``or`` and ``not``. The difference of two dates is in days. Text can only be tested for
        equality, which ignores case and accents.

        A function gets a dict for the left record and one for the right, and returns true or
        false. The dicts map column names to ``datetime.date``, float or cleaned, lower-case text.
    left : list of str, optional
        The columns of the left record that functions need. Conditions in text need no list.
    right : list of str, optional
        Those of the right record. If there are none, ``left`` serves for both.
    role : {"anybody", "nobody", "family", "home", "name", "title"}, default "anybody"
        Who else meets the conditions more often than by chance: relatives ("family"), people at
        one address ("home"), or no one ("nobody"). "name" and "title" are like "nobody", for a
        field that names a person or a thing. "anybody" assumes nothing.

    Raises
    ------
    DataError
        If a condition cannot be parsed, or none names a column. Unknown columns and mismatched
        types are reported when the linkage reads its files.

    See Also
    --------
    Custom : A function of the two values of a single column.

    Notes
    -----
    Whether a column holds dates, numbers or text is judged from its values.

    Left and right are the two files of :func:`link`, or of :func:`resolve` with two files that are
    both unique. Otherwise a pair has no order, and takes the lower of its levels either way round.
    If one way round is blank, the other counts.

    If ``compare=`` holds nothing but ``Conditions``, the columns that are recognised by their
    headers are compared too.

    Text is never run as Python, and a saved model keeps it. A function is not saved, so a saved
    model needs the same ``compare=`` again.

    Examples
    --------
    Nobody dies before they were last seen, so the model learns a heavy weight against such pairs.

    >>> import lcformula as lcf
    >>> people = lcf.datasets.people(1000)
    >>> cohort = people[:500].assign(seen=lambda file: 1990 + file["person"] % 30)
    >>> deaths = people[500:].assign(died=lambda file: 1992 + file["person"] % 30)
    >>> alive = lcf.Conditions("right.died >= left.seen")
    >>> out = lcf.link(cohort, deaths, id="id", compare={"alive": alive})
    >>> out.fit.weights().loc["alive", "estimate"].round().to_dict()
    {'otherwise': -6.0, 'right.died >= left.seen': 1.0}
    """

    kind = "conditions"

    def __init__(
        self,
        *conditions: str | Callable[[dict[str, Any], dict[str, Any]], Any],
        left: Sequence[str] = (),
        right: Sequence[str] | None = None,
        role: str = "anybody",
    ):
        check_choice("role", role, [choice.value for choice in Role])
        limits.enforce(len(conditions) + 1, limits.LEVELS, "Levels of a comparator")
        is_valid = all(isinstance(test, str) or callable(test) for test in conditions)
        if not conditions or not is_valid:
            raise DataError("Conditions takes one or more conditions, as text or as functions.")
        self.role = Role(role)

        operands = []
        for side, headers in enumerate((left, right or left)):
            for header in [headers] if isinstance(headers, str) else headers:
                operands.append(Operand(side, header))
        for test in conditions:
            if isinstance(test, str):
                operands += operands_of(test)
        if not operands:
            raise DataError(
                "These conditions name no column. For a function, give left= and right=."
            )
        self.operands = tuple(dict.fromkeys(operands))

        # The user gives the highest level first, whereas levels are numbered from the lowest.
        tests = list(dict.fromkeys(conditions))
        levels = [_level_of_test(test, number) for number, test in enumerate(tests, 1)]
        self.user_conditions = tuple(reversed(tests))
        self.partial_levels = tuple(reversed(levels))

    def __repr__(self) -> str:
        names = ", ".join(repr(level.name) for level in reversed(self.partial_levels))
        return f"Conditions({names}, role={self.role.value!r})"


def _level_of_test(test: str | Callable[..., Any], number: int) -> Level:
    """A level is named by its text, from which a saved model restores it, or else by its number."""
    if isinstance(test, str):
        return Level(test.strip(), (Condition("holds", 1),))
    return Level(f"condition {number}", (Condition("function", 1),))


def condition_levels(
    comparison: FieldComparison, columns: Mapping[str, ValuePairs], pairing: Pairing
) -> Array:
    """Each pair's level under a user's conditions, or -1 for a blank."""
    operand_columns = {
        operand: columns[comparison.companion_name(operand)] for operand in comparison.operands
    }
    forward = _levels_one_way(comparison, operand_columns, is_reversed=False)
    if pairing.is_between_two_files:
        return forward
    # The pair has no order, so it takes the lower level, unless that one is blank.
    backward = _levels_one_way(comparison, operand_columns, is_reversed=True)
    lower = np.minimum(forward, backward)
    return np.where(lower < 0, np.maximum(forward, backward), lower)


def _levels_one_way(
    comparison: FieldComparison, columns: Mapping[Operand, ValuePairs], is_reversed: bool
) -> Array:
    """Each pair's level with its records as they stand, or with left and right exchanged."""
    codes, floats = {}, {}
    for operand, pairs in columns.items():
        sides = (pairs.right, pairs.left) if is_reversed else (pairs.left, pairs.right)
        codes[operand] = sides[operand.side]
        floats[operand] = pairs.values.as_floats(pairs.column.kind)[codes[operand]]
    is_blank = np.isnan(sum(floats.values()))
    complete = np.flatnonzero(~is_blank)
    quantities = {
        operand: Quantity(QUANTITY_KINDS[pairs.column.kind], floats[operand][complete])
        for operand, pairs in columns.items()
    }

    levels = np.where(is_blank, np.int8(-1), np.int8(0))
    for level, test in enumerate(comparison.user_conditions, 1):
        if isinstance(test, str):
            is_met = np.broadcast_to(evaluate_condition(test, quantities), len(complete))
        else:
            complete_codes = {operand: codes[operand][complete] for operand in codes}
            is_met = _evaluate_function(test, columns, complete_codes)
        levels[complete[is_met]] = level
    return levels


def _evaluate_function(
    function: Callable[..., Any],
    columns: Mapping[Operand, ValuePairs],
    codes: Mapping[Operand, Array],
) -> Array:
    """A mask of the pairs that a function accepts. It is called once for each distinct input."""
    code_arrays = list(codes.values())
    examples, inverse = distinct_rows(code_arrays, len(code_arrays[0]))
    arguments: list[tuple[dict[str, Any], dict[str, Any]]] = [({}, {}) for _ in examples]
    for operand, pairs in columns.items():
        convert = _CONVERTERS[pairs.column.kind]
        strings = pairs.values.strings(codes[operand][examples])
        for records, string in zip(arguments, strings, strict=True):
            records[operand.side][operand.header] = convert(string)
    return np.array([bool(function(left, right)) for left, right in arguments], dtype=bool)[inverse]
