"""A table as rows of text, from which each format of a summary is written."""

import html
from typing import NamedTuple

_COLUMN_GAP = "  "


class TextGrid(NamedTuple):
    """A table whose cells are formatted.

    The first ``label_columns`` cells of each row name it. ``header`` is empty for a table of facts,
    which has labels and values but no headings.
    """

    caption: str
    header: list[str]
    rows: list[list[str]]
    label_columns: int

    @property
    def widths(self) -> list[int]:
        """The length of the longest cell in each column."""
        lines = filter(None, [self.header, *self.rows])
        return [max(map(len, column)) for column in zip(*lines, strict=True)]

    def is_left_aligned(self, column: int) -> bool:
        """Labels and facts are text, which is aligned left. Figures are aligned right."""
        return column < self.label_columns or not self.header


def text_table(grid: TextGrid) -> str:
    """The table for a font of fixed width."""
    widths = grid.widths

    def line(cells: list[str]) -> str:
        padded = [
            cell.ljust(widths[column])
            if grid.is_left_aligned(column)
            else cell.rjust(widths[column])
            for column, cell in enumerate(cells)
        ]
        return _COLUMN_GAP.join(padded).rstrip()

    lines = [grid.caption] if grid.caption else []
    if grid.header:
        lines += [line(grid.header), "-" * (sum(widths) + len(_COLUMN_GAP) * (len(widths) - 1))]
    return "\n".join([*lines, *map(line, grid.rows)])


def html_table(grid: TextGrid) -> str:
    """The table as an HTML element, with the classes that a report's style sheet knows."""

    def row(cells: list[str], tag: str) -> str:
        labels, values = cells[: grid.label_columns], cells[grid.label_columns :]
        elements = [f'<th class="label">{html.escape(cell)}</th>' for cell in labels]
        elements += [f"<{tag}>{html.escape(cell)}</{tag}>" for cell in values]
        return f"<tr>{''.join(elements)}</tr>"

    lines = [f'<table class="{"figures" if grid.header else "facts"}">']
    if grid.caption:
        lines.append(f"<caption>{html.escape(grid.caption)}</caption>")
    if grid.header:
        lines.append(f"<thead>{row(grid.header, 'th')}</thead>")
    lines += ["<tbody>", *(row(cells, "td") for cells in grid.rows), "</tbody></table>"]
    return "\n".join(lines)
