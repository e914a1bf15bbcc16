"""The kind of a column, where only its values can tell."""

from collections.abc import Sequence

import numpy as np

from lcformula.linkage.records.cleaning import has_legal_form
from lcformula.linkage.records.date_evidence import are_mostly_dates, date_evidence
from lcformula.linkage.records.nicknames import nickname_table
from lcformula.linkage.records.raw import RawColumn, RawFile
from lcformula.linkage.schema.columns import Cell
from lcformula.linkage.schema.sources import Sides

# A column names organisations if this share of it ends in a legal form. Many firms are written
# without one, whereas few people's names end like one.
_LEGAL_FORM_SHARE = 0.15
# This is a word of a person's name with the separator after it. It has no digits.
_NAME_WORD = r"(?:[\pL\pM.'\x{2019}()\"-]+(?:[\s,]+|$))"
_LIKE_A_NAME = f"^{_NAME_WORD}{{2,6}}$"
_LIKE_A_SHORT_NAME = f"^{_NAME_WORD}{{2,4}}$"
# A column names people if this share of it looks like a name, and one of the next two shares is
# reached too. Titles of books and products can have the same shape, so the shape alone is too weak.
_NAME_LIKE_SHARE = 0.8
# This share begins with a given name from the table of nicknames, which lacks many real ones.
_KNOWN_GIVEN_NAME_SHARE = 0.3
# Names from other languages are in no table, but nearly all are short.
_SHORT_NAME_SHARE = 0.95

_COMPACT_DATE = r"^\s*(?:1[6-9]|20)\d\d[01]\d[0-3]\d(?:\d{6})?\s*$"
_NUMBER_OR_BLANK = r"(?i)^\s*(?:[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|na|n/a|null|\.)\s*$"
# Numbers are taken for yyyymmdd if this share of them fit. The rest may be typos or placeholders.
_COMPACT_DATE_SHARE = 0.9


def kind_of_name(sides: Sides, files: Sequence[RawFile]) -> str:
    """Whether a column that is called just "name" is an "organisation", a "full_name" or "text".

    Where the files differ, the earlier of these kinds wins.
    """
    columns = [(file, header) for file, side in zip(files, sides, strict=True) for header in side]
    if any(_names_organisations(file.cell(Cell(header))) for file, header in columns):
        return "organisation"
    return "full_name" if any(_names_people(file, header) for file, header in columns) else "text"


def _names_organisations(names: RawColumn) -> bool:
    n_with_legal_form = names.counts @ np.asarray(has_legal_form(names.values))
    return n_with_legal_form / max(names.value_counts().sum(), 1) > _LEGAL_FORM_SHARE


def _names_people(file: RawFile, header: str) -> bool:
    if file.share_matching(header, _LIKE_A_NAME) <= _NAME_LIKE_SHARE:
        return False
    given_names = file.cell(Cell(header, "given", "given first")).value_counts()
    n_known = given_names[given_names.index.isin(nickname_table(()))].sum()
    return (
        n_known / max(given_names.sum(), 1) > _KNOWN_GIVEN_NAME_SHARE
        or file.share_matching(header, _LIKE_A_SHORT_NAME) > _SHORT_NAME_SHARE
    )


def kind_of_operand(column: RawColumn) -> str:
    """Whether a column that a user's condition reads is a "day", a "number" or a "category"."""
    if column.share_matching(_COMPACT_DATE) > _COMPACT_DATE_SHARE:
        return "day"
    if column.share_matching(_NUMBER_OR_BLANK) == 1:
        return "number"
    return "day" if are_mostly_dates(date_evidence(column.values, column.counts)) else "category"
