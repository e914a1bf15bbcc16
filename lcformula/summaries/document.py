"""A titled list of tables with notes, in which users' text stays text."""

import csv
import html
import io
import re
from collections.abc import Iterable, Mapping

import pandas as pd

from lcformula.files.writing import guard_cell
from lcformula.summaries.latex import latex_table, latex_text


def number(value: float, digits: int = 4) -> str:
    """A number for a table. Small values keep two significant digits, and NaN is blank."""
    if pd.isna(value):
        return ""
    if digits > 2 and 1e-12 < abs(value) < 10 ** (1 - digits):
        return f"{value:.1e}"
    return re.sub(r"^-(?=[0.]+$)", "", f"{value:,.{digits}f}")


def interval(lower: float, upper: float, digits: int = 4) -> str:
    return "" if pd.isna(lower) else f"[{number(lower, digits)}, {number(upper, digits)}]"


def facts(pairs: Mapping[str, str]) -> pd.DataFrame:
    """A table of labels and values, without a header."""
    return pd.DataFrame({"": pairs})


class Summary:
    """Tables that print as text, display in notebooks, and export to HTML, LaTeX and CSV.

    Parameters
    ----------
    title : str
    tables : mapping of caption to DataFrame
        Any of the package's tables can be exported this way.
    notes : list of str
    """

    def __init__(self, title: str, tables: Mapping[str, pd.DataFrame], notes: Iterable[str] = ()):
        self.title, self.tables, self.notes = title, dict(tables), list(notes)

    def _grids(self) -> list[tuple[str, list[str], list[list[str]], int]]:
        """Each table's caption, header, rows, and number of leading label columns."""
        grids = []
        for caption, frame in self.tables.items():
            labelled = not isinstance(frame.index, pd.RangeIndex) or frame.index.name is not None
            names = [str(name or "") for name in frame.index.names] if labelled else []
            header = [*names, *map(str, frame.columns)]
            rows = []
            for label, values in zip(frame.index, frame.to_numpy(dtype=object), strict=True):
                labels = (label if isinstance(label, tuple) else (label,)) if labelled else ()
                cells = [number(v) if isinstance(v, float) else str(v) for v in values]
                rows.append([*map(str, labels), *cells])
            grids.append((caption, header if any(header) else [], rows, len(names)))
        return grids

    def as_text(self) -> str:
        blocks = []
        for caption, header, rows, labels in self._grids():
            cells = [header, *rows] if header else rows
            widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
            lines = [
                "  ".join(
                    cell.ljust(width) if place < labels or not header else cell.rjust(width)
                    for place, (cell, width) in enumerate(zip(row, widths, strict=True))
                ).rstrip()
                for row in cells
            ]
            if header:
                lines.insert(1, "-" * (sum(widths) + 2 * len(widths) - 2))
            blocks.append("\n".join([caption, *lines] if caption else lines))
        if self.notes:
            blocks.append("\n".join(f"Note: {note}" for note in self.notes))
        return f"{self.title}\n{'=' * len(self.title)}\n" + "\n\n".join(blocks)

    def as_html(self, title: bool = True) -> str:
        def row(cells: list[str], labels: int, tag: str = "td") -> str:
            inner = [f'<th class="label">{html.escape(cell)}</th>' for cell in cells[:labels]]
            inner += [f"<{tag}>{html.escape(cell)}</{tag}>" for cell in cells[labels:]]
            return f"<tr>{''.join(inner)}</tr>"

        parts = [f"<h3>{html.escape(self.title)}</h3>"] if title else []
        for caption, header, rows, labels in self._grids():
            parts.append(f'<table class="{"figures" if header else "facts"}">')
            parts.append(f"<caption>{html.escape(caption)}</caption>" if caption else "")
            parts.append(f"<thead>{row(header, labels, 'th')}</thead>" if header else "")
            parts += ["<tbody>", *(row(cells, labels) for cells in rows), "</tbody></table>"]
        parts += [f'<p class="note">{html.escape(note)}</p>' for note in self.notes]
        return "\n".join(filter(None, parts))

    def as_latex(self) -> str:
        """Tables for a document that loads the booktabs package. They are cut to fit a page."""
        parts = [rf"\paragraph{{{latex_text(self.title)}}}"]
        parts += [latex_table(*grid) for grid in self._grids()]
        return "\n".join(parts + [f"\n{latex_text(note)}" for note in self.notes])

    def as_csv(self) -> str:
        rows = [[self.title]]
        for caption, header, body, _ in self._grids():
            rows += [[], *filter(any, [[caption], header]), *body]
        rows += [[note] for note in self.notes]
        out = io.StringIO()
        csv.writer(out, lineterminator="\n").writerows([map(guard_cell, row) for row in rows])
        return out.getvalue()

    def __repr__(self) -> str:
        return self.as_text()

    def _repr_html_(self) -> str:
        return self.as_html()


class Summarised:
    """Prints and displays as its summary."""

    def summary(self) -> Summary:
        raise NotImplementedError

    def __repr__(self) -> str:
        return self.summary().as_text()

    def _repr_html_(self) -> str:
        return self.summary().as_html()
