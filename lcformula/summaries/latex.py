"""Tables in LaTeX that fit a page, with no package but booktabs."""

import re
from collections.abc import Iterator, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from lcformula.summaries.text_grid import TextGrid

_ESCAPES = {character: "\\" + character for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    "\n": " ",
}
# Names of terms have no spaces, so their lines may also break after ":", ").", "]" and "_". This
# matches those in their escaped form.
_BREAK_POINT = re.compile(r"(:|\)\.|\{\]\}|\\_)")
# At \footnotesize, the standard article's page holds this many characters and lines of a table.
_PAGE_WIDTH, _PAGE_LINES = 88, 40
# The space between two columns is as wide as this many characters.
_COLUMN_GAP = 3
# Longer text is wrapped: at about a third of the page where figures need the rest, and at about a
# half for the value of a fact and for several columns of labels together.
_NARROW_TEXT, _WIDE_TEXT = 30, 45
# Wrapped text is ragged, so its lines are taken to fill only this share of their column.
_LINE_FILL = 0.8


class _Column(NamedTuple):
    """The layout of a column, with its ``width`` in characters after any wrapping."""

    width: int
    is_wrapped: bool
    is_left_aligned: bool

    @property
    def specifier(self) -> str:
        if self.is_wrapped:
            return rf"p{{{self.width / _PAGE_WIDTH:.2f}\linewidth}}"
        return "l" if self.is_left_aligned else "r"

    def typeset(self, cell: str) -> str:
        if self.is_wrapped:
            return r"\raggedright " + _BREAK_POINT.sub(r"\1\\allowbreak{}", escape_latex(cell))
        return escape_latex(cell)

    def lines_needed(self, cell: str) -> int:
        return int(len(cell) // (_LINE_FILL * self.width)) + 1 if self.is_wrapped else 1


def escape_latex(text: str) -> str:
    """The text in a form that LaTeX prints as it stands."""
    return "".join(_ESCAPES.get(character, character) for character in text)


def latex_table(grid: TextGrid) -> str:
    """The table in as many parts as it needs to fit a page, each with the labels and the header."""
    layout = _lay_out_columns(grid)
    parts: list[str] = []
    for indices in _split_columns(grid, layout):
        columns = {index: layout[index] for index in indices}
        for rows in _split_rows(grid.rows, columns):
            caption = f"{grid.caption} (continued)" if parts and grid.caption else grid.caption
            parts.append(_tabular(caption, grid.header, rows, columns))
    return "\n".join(parts)


def _lay_out_columns(grid: TextGrid) -> list[_Column]:
    widths, labels = grid.widths, grid.label_columns
    label_limit = _NARROW_TEXT
    if labels > 1 and sum(widths[:labels]) > _WIDE_TEXT:
        label_limit = _WIDE_TEXT // labels
    value_limit = _NARROW_TEXT if grid.header else _WIDE_TEXT
    columns = []
    for index, width in enumerate(widths):
        limit = label_limit if index < labels else value_limit
        columns.append(_Column(min(width, limit), width > limit, grid.is_left_aligned(index)))
    return columns


def _split_columns(grid: TextGrid, layout: Sequence[_Column]) -> Iterator[list[int]]:
    """Yield the indices of columns that fit a page together. An interval stays by its estimate."""
    intervals = {index for index, heading in enumerate(grid.header) if heading.endswith("interval")}
    labels = list(range(grid.label_columns))
    values: list[int] = []
    for index in range(grid.label_columns, len(layout)):
        newcomers = [index, index + 1] if index + 1 in intervals else [index]
        widths = [layout[i].width for i in [*labels, *values, *newcomers]]
        overflows = sum(widths) + _COLUMN_GAP * (len(widths) - 1) > _PAGE_WIDTH
        if overflows and values and index not in intervals:
            yield labels + values
            values = []
        values.append(index)
    yield labels + values


def _split_rows(rows: list[list[str]], columns: dict[int, _Column]) -> list[list[list[str]]]:
    """The rows of each page. A table without rows still gets one page, for its header."""
    heights = [
        max(column.lines_needed(cells[index]) for index, column in columns.items())
        for cells in rows
    ]
    page_of_row = np.cumsum(heights) // _PAGE_LINES
    return [list(compress(rows, page_of_row == page)) for page in np.unique(page_of_row)] or [[]]


def _tabular(
    caption: str, header: list[str], rows: list[list[str]], columns: dict[int, _Column]
) -> str:
    def line(cells: list[str]) -> str:
        texts = (column.typeset(cells[index]) for index, column in columns.items())
        return " & ".join(texts) + r" \tabularnewline"

    specifiers = "".join(column.specifier for column in columns.values())
    lines = [
        r"\begin{center}\footnotesize",
        escape_latex(caption),
        r"\par\nopagebreak\smallskip",
        r"\begin{tabular}{@{}" + specifiers + "@{}}",
        r"\toprule",
    ]
    if header:
        lines += [line(header), r"\midrule"]
    lines += [*map(line, rows), r"\bottomrule", r"\end{tabular}", r"\end{center}"]
    return "\n".join(lines)
