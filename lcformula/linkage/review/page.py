"""A page on which people decide pairs. It holds personal values, and needs no network."""

import hashlib
from collections.abc import Sequence

import pandas as pd
from rapidfuzz.distance import Levenshtein

from lcformula import limits
from lcformula._typing import Array
from lcformula.files.writing import as_csv
from lcformula.linkage.engines.interface import Engine
from lcformula.linkage.review.display import written_values
from lcformula.linkage.review.listed import SIDES, pair_ids

# Pieces of a value, each with whether it differs from the other record's.
MarkedText = list[tuple[str, bool]]


def review_page(
    engine: Engine, left: Array, right: Array, design: pd.DataFrame, further: Sequence[str]
) -> str:
    """The columns of ``design`` are exported with the decisions, as a sample needs."""
    from lcformula.reporting.page import fill

    limits.enforce(len(left), limits.PAIRS_ON_A_PAGE, "Pairs on a review page")
    ids = pair_ids(engine, left, right)
    exported = pd.concat([ids, design.reset_index(drop=True)], axis=1)
    values = [written_values(engine, keys, further) for keys in (left, right)]
    titles = [ids.filter(like=side).astype(str).to_numpy() for side in SIDES]
    pairs = []
    for place, row in enumerate(_csv_rows(exported)):
        first, second = (side.iloc[place].tolist() for side in values)
        names = [" ".join(side[place]) for side in titles]
        # A decision is kept under a digest, so that the browser's store holds no personal value.
        digest = hashlib.sha256(repr([names, first, second]).encode()).hexdigest()
        lines = list(zip(values[0].columns, map(_marked, first, second), strict=True))
        pairs.append({"row": row, "digest": digest, "names": names, "lines": lines})
    return fill("review.html", header=",".join(exported.columns), pairs=pairs)


def _csv_rows(table: pd.DataFrame) -> list[str]:
    """An id may hold a line break, so a row ends only where its quotes are closed."""
    rows = [""]
    for line in as_csv(table).decode().split("\n")[1:-1]:
        if rows[-1].count('"') % 2:
            rows[-1] += f"\n{line}"
        else:
            rows.append(line)
    return rows[1:]


def _marked(first: str, second: str) -> tuple[MarkedText, MarkedText]:
    """A blank is no difference, and neither is letter case."""
    folded = [[character.casefold() for character in text] for text in (first, second)]
    if not first or not second or Levenshtein.normalized_similarity(*folded) < 0.5:
        return [(first, bool(second))], [(second, bool(first))]
    steps = Levenshtein.opcodes(*folded)
    return (
        [(first[step.src_start : step.src_end], step.tag != "equal") for step in steps],
        [(second[step.dest_start : step.dest_end], step.tag != "equal") for step in steps],
    )
