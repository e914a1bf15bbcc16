"""A titled list of tables with notes, and the formatting of the numbers in them."""

import csv
import html
import io
import re
from collections.abc import Iterable, Mapping

import pandas as pd

from lcformula.files.writing import guard_cell
from lcformula.summaries.latex import escape_latex, latex_table
from lcformula.summaries.text_grid import TextGrid, html_table, text_table

# Counts, scores and deviances have at most so many decimals, and small ones may round to 0.
_MOST_COARSE_DIGITS = 2
# A value this small is 0 but for rounding, and is shown so.
_NEGLIGIBLE = 1e-12


def format_number(value: float, digits: int = 4) -> str:
    """Format a number with ``digits`` decimals and thousands separators. NaN is blank.

    With more than two decimals, a value that would keep fewer than two significant digits is
    written with an exponent.
    """
    if pd.isna(value):
        return ""
    if digits > _MOST_COARSE_DIGITS and _NEGLIGIBLE < abs(value) < 10 ** (1 - digits):
        return f"{value:.1e}"
    # A negative value that rounds to 0 loses its sign.
    return re.sub(r"^-(?=[0.]+$)", "", f"{value:,.{digits}f}")


def format_interval(lower: float, upper: float, digits: int = 4) -> str:
    """Format an interval as "[lower, upper]", or as a blank if there is none."""
    return (
        ""
        if pd.isna(lower)
        else f"[{format_number(lower, digits)}, {format_number(upper, digits)}]"
    )


def fact_table(values_by_label: Mapping[str, str]) -> pd.DataFrame:
    """A table of labels and values, which a summary shows without a header."""
    return pd.DataFrame({"": values_by_label})


class Summary:
    """Tables that print as text, display in notebooks, and export to HTML, LaTeX and CSV.

    The ``summary`` methods of this package return one. Make your own to export any other table.

    Parameters
    ----------
    title : str
        The heading above all the tables.
    tables : dict of str to DataFrame
        The tables by caption, which may be empty. Floats get four decimals, NaN is blank, and other
        values appear as ``str`` gives them. The index is shown unless it is an unnamed RangeIndex.
    notes : iterable of str, optional
        Remarks to follow the tables.

    Attributes
    ----------
    title : str
        The heading.
    tables : dict of str to DataFrame
        The tables, which you may change, remove or add to before an export.
    notes : list of str
        The remarks.

    Examples
    --------
    >>> import lcformula as lcf
    >>> weights = lcf.frequency_weights({"smith": 90, "jones": 10}, 0.01).values
    >>> lcf.Summary("Surnames", {"In bits": weights}, notes=["The error rate is 1%."])
    Surnames
    ========
    In bits
            share  weight  adjustment
    ---------------------------------
    smith  0.9000  0.1229     -0.1343
    jones  0.1000  3.2928      3.0356
    <BLANKLINE>
    Note: The error rate is 1%.
    """

    def __init__(self, title: str, tables: Mapping[str, pd.DataFrame], notes: Iterable[str] = ()):
        self.title, self.tables, self.notes = title, dict(tables), list(notes)

    def _grids(self) -> list[TextGrid]:
        return [_text_grid(caption, frame) for caption, frame in self.tables.items()]

    def as_text(self) -> str:
        """Write the summary as plain text, as ``print`` shows it.

        Returns
        -------
        str
            The title, the tables in aligned columns, and the notes.

        Examples
        --------
        >>> import pandas as pd
        >>> import lcformula as lcf
        >>> table = pd.DataFrame({"m": [0.9], "u": [0.1]}, index=["zip"])
        >>> print(lcf.Summary("Fields", {"": table}).as_text())
        Fields
        ======
                  m       u
        -------------------
        zip  0.9000  0.1000
        """
        blocks = [text_table(grid) for grid in self._grids()]
        if self.notes:
            blocks.append("\n".join(f"Note: {note}" for note in self.notes))
        return f"{self.title}\n{'=' * len(self.title)}\n" + "\n\n".join(blocks)

    def as_html(self, title: bool = True) -> str:
        """Write the summary as HTML, to place within a page.

        Parameters
        ----------
        title : bool, default True
            Whether to begin with the title, as a heading.

        Returns
        -------
        str
            The tables and notes, without styles. All text is escaped.

        Examples
        --------
        >>> import pandas as pd
        >>> import lcformula as lcf
        >>> table = pd.DataFrame({"m": [0.9]}, index=["age < 5"])
        >>> print(lcf.Summary("Fields", {"": table}).as_html())
        <h3>Fields</h3>
        <table class="figures">
        <thead><tr><th class="label"></th><th>m</th></tr></thead>
        <tbody>
        <tr><th class="label">age &lt; 5</th><td>0.9000</td></tr>
        </tbody></table>
        """
        parts = [f"<h3>{html.escape(self.title)}</h3>"] if title else []
        parts += map(html_table, self._grids())
        parts += [f'<p class="note">{html.escape(note)}</p>' for note in self.notes]
        return "\n".join(parts)

    def as_latex(self) -> str:
        r"""Write the summary as LaTeX, for a document that loads the booktabs package.

        Returns
        -------
        str
            The title, tables and notes, with all text escaped. A table that is too wide or too long
            for a page of the standard article comes in parts.

        Examples
        --------
        >>> import pandas as pd
        >>> import lcformula as lcf
        >>> table = pd.DataFrame({"m": [0.9]}, index=["last_name"])
        >>> print(lcf.Summary("Fields", {"Agreement": table}).as_latex())
        \paragraph{Fields}
        \begin{center}\footnotesize
        Agreement
        \par\nopagebreak\smallskip
        \begin{tabular}{@{}lr@{}}
        \toprule
         & m \tabularnewline
        \midrule
        last\_name & 0.9000 \tabularnewline
        \bottomrule
        \end{tabular}
        \end{center}
        """
        parts = [rf"\paragraph{{{escape_latex(self.title)}}}"]
        parts += map(latex_table, self._grids())
        parts += [f"\n{escape_latex(note)}" for note in self.notes]
        return "\n".join(parts)

    def as_csv(self) -> str:
        """Write the summary as CSV, for a spreadsheet.

        Returns
        -------
        str
            The title, each table after an empty line, and the notes. Numbers are rounded as in the
            text. A cell that a spreadsheet would run as a formula gets an apostrophe in front.

        Examples
        --------
        >>> import pandas as pd
        >>> import lcformula as lcf
        >>> table = pd.DataFrame({"m": [0.9], "u": [0.1]}, index=["zip"])
        >>> lcf.Summary("Fields", {"": table}).as_csv().splitlines()
        ['Fields', '', ',m,u', 'zip,0.9000,0.1000']
        """
        rows = [[self.title]]
        for grid in self._grids():
            rows.append([])
            if grid.caption:
                rows.append([grid.caption])
            if grid.header:
                rows.append(grid.header)
            rows += grid.rows
        rows += [[note] for note in self.notes]
        buffer = io.StringIO()
        csv.writer(buffer, lineterminator="\n").writerows([map(guard_cell, row) for row in rows])
        return buffer.getvalue()

    def __repr__(self) -> str:
        return self.as_text()

    def _repr_html_(self) -> str:
        return self.as_html()


def _text_grid(caption: str, frame: pd.DataFrame) -> TextGrid:
    shows_index = not isinstance(frame.index, pd.RangeIndex) or frame.index.name is not None
    index_names = [str(name or "") for name in frame.index.names] if shows_index else []
    header = [*index_names, *map(str, frame.columns)]
    rows = []
    for label, values in zip(frame.index, frame.to_numpy(dtype=object), strict=True):
        cells = [
            format_number(value) if isinstance(value, float) else str(value) for value in values
        ]
        if shows_index:
            labels = label if isinstance(label, tuple) else (label,)
            cells = [*map(str, labels), *cells]
        rows.append(cells)
    return TextGrid(caption, header if any(header) else [], rows, len(index_names))


class SummaryDisplay:
    """A base for results that print, and display in notebooks, as their summary."""

    def summary(self) -> Summary:
        """The tables that describe this result. Each subclass supplies them."""
        raise NotImplementedError

    def __repr__(self) -> str:
        return self.summary().as_text()

    def _repr_html_(self) -> str:
        return self.summary().as_html()
