"""Tables in LaTeX that fit a page, with no package but booktabs."""

import re
from collections.abc import Iterator, Sequence
from itertools import compress

import numpy as np

_ESCAPES = {c: "\\" + c for c in "&%$#_{}"} | {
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
# At \footnotesize, the standard article's page holds this many characters and lines of a table.
_LINE, _ROWS = 88, 40
# The space between two columns is as wide as this many characters.
_GAP = 3
# Longer text is wrapped: in a label, and in the only other column.
_LONGEST_LABEL, _LONGEST_FACT = 30, 45


def latex_text(text: str) -> str:
    return "".join(_ESCAPES.get(character, character) for character in text)


def _wrapped(text: str) -> str:
    """Names of terms have no spaces, so a line may also break after a colon or a bracket."""
    return r"\raggedright " + re.sub(r"(:|\)\.|\{\]\}|\\_)", r"\1\\allowbreak{}", latex_text(text))


def latex_table(
    caption: str, header: Sequence[str], rows: Sequence[Sequence[str]], labels: int
) -> str:
    """A wide or long table comes in parts, each with the ``labels`` columns and the header."""
    widths = [max(map(len, column)) for column in zip(*filter(None, [header, *rows]), strict=True)]
    most = [_LONGEST_LABEL if n < labels or header else _LONGEST_FACT for n in range(len(widths))]
    if labels > 1 and sum(widths[:labels]) > _LONGEST_FACT:
        most[:labels] = [_LONGEST_FACT // labels] * labels
    formats = [
        rf"p{{{limit / _LINE:.2f}\linewidth}}"
        if width > limit
        else "l"
        if n < labels or not header
        else "r"
        for n, (width, limit) in enumerate(zip(widths, most, strict=True))
    ]

    def line(cells: Sequence[str], columns: Sequence[int]) -> str:
        texts = (
            (_wrapped if formats[n].startswith("p") else latex_text)(cells[n]) for n in columns
        )
        return " & ".join(texts) + r" \tabularnewline"

    parts: list[str] = []
    for columns in _column_sets(list(map(min, widths, most)), header, labels):
        heights = [
            max(len(cells[n]) // (0.8 * most[n]) * (widths[n] > most[n]) for n in columns) + 1
            for cells in rows
        ]
        pages = np.cumsum(heights) // _ROWS
        for page in np.unique(pages) if rows else [0]:
            title = f"{caption} (continued)" if parts and caption else caption
            parts += [
                r"\begin{center}\footnotesize",
                latex_text(title),
                r"\par\nopagebreak\smallskip",
            ]
            parts += [
                rf"\begin{{tabular}}{{@{{}}{''.join(formats[n] for n in columns)}@{{}}}}",
                r"\toprule",
            ]
            parts += [line(header, columns), r"\midrule"] if header else []
            parts += [line(cells, columns) for cells in compress(rows, pages == page)]
            parts += [r"\bottomrule", r"\end{tabular}", r"\end{center}"]
    return "\n".join(parts)


def _column_sets(widths: Sequence[int], header: Sequence[str], labels: int) -> Iterator[list[int]]:
    """An interval stays beside its estimate."""
    chosen = list(range(labels))
    for place in range(labels, len(widths)):
        has_interval = place + 1 < len(header) and header[place + 1].endswith("interval")
        needed = sum(widths[n] + _GAP for n in [*chosen, place, *[place + 1] * has_interval]) - _GAP
        is_interval = bool(header) and header[place].endswith("interval")
        if needed > _LINE and len(chosen) > labels and not is_interval:
            yield chosen
            chosen = list(range(labels))
        chosen.append(place)
    yield chosen
