"""Kinds: the user's shorthand for a column's cleaning, its levels and its role."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import pandas as pd

from lcformula.exceptions import DataError, check_choice
from lcformula.linkage.compare.comparators import (
    KINDS,
    Comparator,
    Custom,
    DateDifference,
    Distance,
    EditDistance,
    JaroWinkler,
    NumericDifference,
)
from lcformula.linkage.schema.columns import DATE_KINDS
from lcformula.linkage.schema.comparisons import Role
from lcformula.linkage.schema.headers import is_title
from lcformula.linkage.schema.recognition import ANY_NAME

# A column of these kinds can hold a list in each cell.
LISTABLE_KINDS = (
    "category",
    "text",
    "organisation",
    "phone",
    "email",
    "identifier",
    "address",
    "postcode",
    "place",
)
# Any other kind has the role "anybody", unless it names a thing.
_ROLES = {
    "given_name": Role.NAME,
    **dict.fromkeys([*DATE_KINDS, "middle_name", "suffix", "sex", "identifier"], Role.NOBODY),
    **dict.fromkeys(["surname", "email"], Role.FAMILY),
    **dict.fromkeys(["address", "postcode", "place", "location", "phone"], Role.HOME),
}
# The comparators that can be written as text, such as "within:1:5".
_COMPARATORS_BY_NAME: dict[str, Callable[..., Comparator]] = {
    "within": NumericDifference,
    "days": DateDifference,
    "km": Distance,
    "edits": EditDistance,
    "similarity": JaroWinkler,
}


class Kind(Comparator):
    """The default comparator of a kind, such as "surname", "list:phone" or "age:2020-04-01".

    It has no levels itself, since they depend on what the inspection finds in the files.
    """

    def __init__(self, label: str):
        self.label = label
        kind, _, detail = label.replace("organization", "organisation").partition(":")
        if kind == "list":
            self.kind, self.is_list = detail or "category", True
            check_choice("list", self.kind, LISTABLE_KINDS)
        elif kind == "age":
            if not re.fullmatch(r"\d{4}-\d\d-\d\d", detail):
                raise DataError(
                    'An age needs its date, as in "age:2020-04-01". If a column has the date, give '
                    'both columns the kind "date", as "age+visit_date".'
                )
            self.kind, self.age_date = "date", detail
        else:
            self.kind = kind
            if kind != ANY_NAME:
                full_kind = f"{kind}:{detail}" if detail else kind
                check_choice("kind", full_kind, [*KINDS, "full_name", "list"])

    def __repr__(self) -> str:
        return self.label


def as_comparator(given: Any) -> Comparator:
    """The comparator for a value of ``compare=``.

    That may be a kind, text such as "within:1:5", a comparator or its class, or a function.
    """
    if isinstance(given, type) and issubclass(given, Comparator):
        given = given()  # type: ignore[call-arg]
    if isinstance(given, Comparator):
        return given
    if callable(given):
        return Custom(given)
    name, *thresholds = str(given).split(":")
    if not thresholds or name in ("list", "age"):
        return Kind(str(given))
    check_choice("comparator", name, _COMPARATORS_BY_NAME)
    return _COMPARATORS_BY_NAME[name](*pd.to_numeric(thresholds, errors="coerce"))


def role_of(kind: str, headers: Sequence[str], has_given_names: bool) -> Role:
    """The role of a column with this kind and these headers."""
    names_a_thing = kind == "organisation" or (kind == "text" and any(map(is_title, headers)))
    # Beside a person's given name, a name or title is that of an employer, a school or a work.
    if names_a_thing and not has_given_names:
        return Role.TITLE
    return _ROLES.get(kind, Role.ANYBODY)
