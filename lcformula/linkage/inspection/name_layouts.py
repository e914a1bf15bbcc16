"""Where each file keeps the parts of a person's name, and in which order it writes them."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from lcformula.linkage.records.names import PARTS
from lcformula.linkage.records.nicknames import nickname_table
from lcformula.linkage.records.raw import RawFile
from lcformula.linkage.schema.columns import Cell
from lcformula.linkage.schema.sources import are_enough

# One file's headers, each with what it is said to hold: one of the PARTS, or the "full" name.
NameColumns = list[tuple[str, str]]
# For each of the PARTS, the cells of one file that can have it, the surest first.
CellsByPart = dict[str, tuple[Cell, ...]]

# A column of given names holds middle names too if this share of it has several words. Fewer are
# more likely double names, such as Mary Ann.
_MANY_SECOND_WORDS = 0.2
# A handful of names should not overturn the stated order, so shares are of at least so many.
_LEAST_NAMES = 20
# Reversing a file's names must raise the score by this much. Less could be chance.
_REVERSAL_PENALTY = 0.1
# Given names are usually less varied than surnames. That tips a close case, but is below the
# penalty, so that it does not reverse a file by itself.
_LESS_VARIED_BONUS = 0.08


class _NameShares(NamedTuple):
    """The share of a file's records with each given name and each surname, in one order."""

    given: pd.Series
    surname: pd.Series


def locate_name_parts(
    columns_by_file: Sequence[NameColumns], files: Sequence[RawFile]
) -> list[CellsByPart]:
    """Each file's cells, under the order of given name and surname that makes the files alike."""
    has_full_names = any(part == "full" for columns in columns_by_file for _, part in columns)
    has_second_words = any(map(_has_second_words, files, columns_by_file))
    # A second given name is split off in all files or in none, so that they stay comparable.
    given_layout = "given and middle" if has_full_names or has_second_words else "given"
    stated_cells = [_cells(columns, given_layout, is_reversed=False) for columns in columns_by_file]

    has_both = [bool(cells["given"] and cells["surname"]) for cells in stated_cells]
    if not are_enough(has_both) or (len(files) == 1 and not has_full_names):
        return stated_cells
    reversed_cells, shares = {}, {}
    for number, file in enumerate(files):
        if has_both[number]:
            reversed_cells[number] = _cells(columns_by_file[number], given_layout, is_reversed=True)
            stated_shares = _name_shares(file, stated_cells[number])
            shares[number] = stated_shares, _name_shares(file, reversed_cells[number])
    # Separate columns are taken at their word unless another file contradicts them.
    reversed_files = _files_to_reverse(shares, may_reverse_all=has_full_names)
    return [
        reversed_cells[number] if number in reversed_files else stated_cells[number]
        for number in range(len(files))
    ]


def _has_second_words(file: RawFile, columns: NameColumns) -> bool:
    """Whether many values of a file's column of given names have several words."""
    cells = (Cell(header, "given", "given") for header, part in columns if part == "given")
    return any(file.cell(cell).share_matching(r"\pL \pL") > _MANY_SECOND_WORDS for cell in cells)


def _cells(columns: NameColumns, given_layout: str, is_reversed: bool) -> CellsByPart:
    """The cells of one file, with its names in the stated order or the reverse."""
    cells: CellsByPart = defaultdict(tuple)
    for header, content in columns:
        if is_reversed:
            content = {"given": "surname", "surname": "given"}.get(content, content)
        if content == "full":
            layout = "surname first" if is_reversed else "given first"
            parts = list(PARTS)
        elif content == "given":
            layout, parts = given_layout, ["given", "middle", "suffix", "other given"]
        elif content == "surname":
            layout, parts = "surname", ["surname", "suffix", "other surname"]
        else:
            # A separate column is a surer place for a part than within another name.
            cells[content] = (_cell_of_minor_part(header, content), *cells[content])
            continue
        for part in parts:
            cells[part] += (Cell(header, part, layout),)
    return cells


def _cell_of_minor_part(header: str, part: str) -> Cell:
    """The cell that reads a column of middle names, suffixes or other names."""
    if part == "suffix":
        return Cell(header)
    if part == "middle":
        # Only the first word counts, which this layout splits off as the given name.
        return Cell(header, "given", "given and middle")
    # All words count, as they do in a surname.
    return Cell(header, "surname", "surname")


def _name_shares(file: RawFile, cells: CellsByPart) -> _NameShares:
    def shares(part: str) -> pd.Series:
        counts = file.cell(cells[part][0]).value_counts()
        return counts / max(counts.sum(), _LEAST_NAMES)

    return _NameShares(shares("given"), shares("surname"))


def _files_to_reverse(
    shares: dict[int, tuple[_NameShares, _NameShares]], may_reverse_all: bool
) -> frozenset[int]:
    """The numbers of the files whose names are the wrong way round.

    ``shares`` has each file's names as stated and as reversed. A choice scores by how alike it
    makes the files, and by how plausible it makes each. The search climbs from the stated order, by
    reversing one file or all at a time.
    """

    @cache
    def likeness(
        first: int, is_first_reversed: bool, second: int, is_second_reversed: bool
    ) -> float:
        names = shares[first][is_first_reversed], shares[second][is_second_reversed]
        return sum(map(_overlap, *names))

    @cache
    def plausibility(number: int, is_reversed: bool) -> float:
        return _plausibility(shares[number][is_reversed])

    def score(choice: frozenset[int]) -> float:
        total_likeness = sum(
            likeness(i, i in choice, j, j in choice) for i, j in combinations(shares, 2)
        )
        return (
            total_likeness / max(len(shares) - 1, 1)
            + sum(plausibility(number, number in choice) for number in shares)
            - _REVERSAL_PENALTY * len(choice)
        )

    current, all_files = frozenset[int](), frozenset(shares)
    while True:
        # The earliest choice wins a tie, so a later file is reversed rather than the first.
        single_changes = [current ^ {number} for number in reversed(shares)]
        choices = [current, *single_changes, all_files - current]
        if not may_reverse_all:
            choices = [choice for choice in choices if choice != all_files]
        best = max(choices, key=score)
        if best == current:
            return current
        current = best


def _overlap(shares: pd.Series, other_shares: pd.Series) -> float:
    """The Bhattacharyya coefficient of two distributions of names: 0 if disjoint, 1 if equal."""
    return float(np.sqrt(shares * other_shares.reindex(shares.index, fill_value=0)).sum())


def _plausibility(shares: _NameShares) -> float:
    """A score for how much one file's names look as if they were in the right order.

    Given names are in the table of nicknames and surnames are not, surnames are no initials, and
    few names occur as both.
    """
    given, surnames = shares
    known_given, known_surnames = (
        names[names.index.isin(nickname_table(()))].sum() for names in shares
    )
    initials = surnames[[len(name) == 1 and name.isascii() for name in surnames.index]].sum()
    bonus = _LESS_VARIED_BONUS if len(given) < len(surnames) else 0
    return float(known_given - known_surnames - initials - _overlap(given, surnames) + bonus)
