"""A page on which people decide pairs. It holds personal values, and needs no network."""

import hashlib
import numbers
from collections.abc import Callable, Sequence
from typing import Any

import pandas as pd
from rapidfuzz.distance import Levenshtein

from lcformula import limits
from lcformula._typing import Array
from lcformula.exceptions import check_count
from lcformula.files.writing import as_csv
from lcformula.linkage.engines.interface import Engine
from lcformula.linkage.resolve.doubts import Doubts
from lcformula.linkage.review.display import written_values
from lcformula.linkage.review.labels import read_pairs
from lcformula.linkage.review.listed import in_file_order, pair_ids, read_id_table, record_titles

# The pieces of a value, each with whether it differs from the other record's.
MarkedText = list[tuple[str, bool]]
# Values less alike than this are marked whole, since the letters that they share are chance.
_LEAST_SIMILARITY_TO_ALIGN = 0.5


def review_page(
    engine: Engine, pairs: Any, get_doubts: Callable[[], Doubts], extra_columns: Sequence[str]
) -> str:
    """The HTML of a page for a table of pairs, or for a number of the most doubtful ones."""
    if isinstance(pairs, numbers.Integral):
        check_count("pairs", pairs, least=1)
        left, right = in_file_order(engine, *get_doubts().most_doubtful(int(pairs)))
        return _render(engine, left, right, pd.DataFrame(), extra_columns)
    table = read_id_table(pairs, ["left_id", "right_id"])
    rows = read_pairs(table, engine, "these pairs")
    design = table.filter(["weight", "code"])
    return _render(engine, rows["left"].to_numpy(), rows["right"].to_numpy(), design, extra_columns)


def _render(
    engine: Engine, left: Array, right: Array, design: pd.DataFrame, extra_columns: Sequence[str]
) -> str:
    """Fill the template. A sample's ``design`` columns are exported with the decisions."""
    from lcformula.reporting.page import fill_template

    limits.enforce(len(left), limits.PAIRS_ON_A_PAGE, "Pairs on a review page")
    ids = pair_ids(engine, left, right)
    exported = pd.concat([ids, design.reset_index(drop=True)], axis=1)
    left_values, right_values = (
        written_values(engine, keys, extra_columns) for keys in (left, right)
    )
    titles, pairs = record_titles(ids), []
    for place, row in enumerate(_csv_rows(exported)):
        names = list(titles[place])
        first, second = left_values.iloc[place].tolist(), right_values.iloc[place].tolist()
        # A decision is kept under a digest, so that the browser's store holds no personal value.
        digest = hashlib.sha256(repr([names, first, second]).encode()).hexdigest()
        lines = list(zip(left_values.columns, map(_mark_differences, first, second), strict=True))
        pairs.append({"row": row, "digest": digest, "names": names, "lines": lines})
    return fill_template("review.html", header=",".join(exported.columns), pairs=pairs)


def _csv_rows(table: pd.DataFrame) -> list[str]:
    """Each row of a table as CSV text, without the header."""
    rows: list[str] = []
    for line in as_csv(table).decode().split("\n")[1:-1]:
        # An id may hold a line break, so a row ends only where its quotes are closed.
        if rows and rows[-1].count('"') % 2:
            rows[-1] += f"\n{line}"
        else:
            rows.append(line)
    return rows


def _mark_differences(first: str, second: str) -> tuple[MarkedText, MarkedText]:
    """Cut two values into pieces that agree or differ. Blanks and letter case are no difference."""
    folded = [[character.casefold() for character in text] for text in (first, second)]
    has_blank = not first or not second
    if has_blank or Levenshtein.normalized_similarity(*folded) < _LEAST_SIMILARITY_TO_ALIGN:
        return [(first, bool(second))], [(second, bool(first))]
    edits = Levenshtein.opcodes(*folded)
    return (
        [(first[edit.src_start : edit.src_end], edit.tag != "equal") for edit in edits],
        [(second[edit.dest_start : edit.dest_end], edit.tag != "equal") for edit in edits],
    )
