"""The fields that are neither names nor dates: plain columns, lists, and a user's conditions."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from lcformula.exceptions import DataError
from lcformula.files.columns import ITEM_SEPARATOR
from lcformula.formula.expansion import find_column
from lcformula.linkage.compare.conditions import QUANTITY_KINDS, Conditions
from lcformula.linkage.compare.expressions import Quantity, evaluate_condition
from lcformula.linkage.compare.kinds import LISTABLE_KINDS, role_of
from lcformula.linkage.inspection.requests import Draft, Request, files_of_operand
from lcformula.linkage.inspection.value_kinds import kind_of_operand
from lcformula.linkage.records.raw import RawFile
from lcformula.linkage.schema.columns import Column, Reading
from lcformula.linkage.schema.comparisons import Operand
from lcformula.linkage.schema.sources import are_enough

_LIST_SEPARATORS = f"{ITEM_SEPARATOR};|,"
# These match a cell with several phone numbers or emails, and no single one.
_SEVERAL_IN_A_CELL = {
    "phone": r"\d{4}\D*[;|,].*\d{4}.*\d{3}|\d{4}\D*[;|,].*\d{3}.*\d{4}",
    "email": r"@.*[;|,].*@",
}
# Above this share of such cells, the column is compared as lists. Fewer are not worth the loss of
# the levels for typos, which lists lack.
_SOME_LISTS = 0.01
# Several columns of these kinds are alternatives, and not the parts of one value.
_ALTERNATIVE_KINDS = ("phone", "email", "identifier")


def plain_draft(request: Request, files: Sequence[RawFile], has_given_names: bool) -> Draft:
    """The field of a column that is compared as it stands, or as lists."""
    if not are_enough(request.headers):
        raise DataError(f"The comparison of {request.name!r} needs a column in two files.")
    kind, separators = request.comparator.kind, _separators(request, files)
    derivation = "items" if separators else "words"
    readings = tuple(Reading.from_headers(*side, derivation=derivation) for side in request.headers)
    role = role_of(kind, [header for side in request.headers for header in side], has_given_names)
    comparison = request.comparison(request.name, "list" if separators else kind, role)
    return Draft(comparison, {request.name: Column(readings, kind, separators)})


def _separators(request: Request, files: Sequence[RawFile]) -> str:
    """The characters at which a column's values are split into items, or "" if it has no lists."""

    def greatest_share(pattern: str) -> float:
        sides = zip(files, request.headers, strict=True)
        return max(file.share_matching(header, pattern) for file, side in sides for header in side)

    kind = request.comparator.kind
    if request.comparator.is_list:
        return _LIST_SEPARATORS
    if kind in _SEVERAL_IN_A_CELL and greatest_share(_SEVERAL_IN_A_CELL[kind]) > _SOME_LISTS:
        return _LIST_SEPARATORS
    # A column whose type is a list was joined by the item mark when it was read.
    if kind in LISTABLE_KINDS and greatest_share(ITEM_SEPARATOR) > 0:
        return ITEM_SEPARATOR
    if kind in _ALTERNATIVE_KINDS and any(len(side) > 1 for side in request.headers):
        return ITEM_SEPARATOR
    return ""


def conditions_draft(request: Request, conditions: Conditions, files: Sequence[RawFile]) -> Draft:
    """The field of a user's conditions, with a companion column for each operand."""
    comparison = replace(
        request.comparison(request.name, conditions.kind, conditions.role),
        has_exact=False,
        user_conditions=conditions.user_conditions,
        operands=conditions.operands,
    )
    # Every field needs a main column, which here is a constant that is never compared.
    columns = {request.name: Column((Reading(derivation="constant"),) * len(files), "category")}
    empty_operands = {}
    for operand in conditions.operands:
        column = columns[comparison.companion_name(operand)] = _operand_column(operand, files)
        empty_operands[operand] = Quantity(QUANTITY_KINDS[column.kind], np.zeros(0))
    # A trial on no pairs reports a slip in a condition now, and not after the blocking.
    for test in conditions.user_conditions:
        if isinstance(test, str):
            evaluate_condition(test, empty_operands)
    return Draft(comparison, columns)


def _operand_column(operand: Operand, files: Sequence[RawFile]) -> Column:
    """The column that a condition reads. The first file that gives it decides its kind."""
    numbers = files_of_operand(operand, [file.source for file in files])
    readings = [Reading()] * len(files)
    for number in numbers:
        header = find_column(operand.header, files[number].source.headers)
        readings[number] = Reading.from_headers(str(header))
    first = numbers[0]
    return Column(tuple(readings), kind_of_operand(files[first].uncleaned(readings[first])))
