"""Decisions on pairs, which a linkage obeys."""

import os
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import breadth_first_order

from lcformula._typing import Array
from lcformula.exceptions import DataError
from lcformula.linkage.engines.interface import Engine, record_sources
from lcformula.linkage.resolve.edges import component_labels
from lcformula.linkage.resolve.known import RULED_LOG_ODDS, KnownLinks
from lcformula.linkage.review.labels import PairLabels, as_label_table, read_pairs
from lcformula.linkage.review.listed import fetch_ids, pair_ids


class Rulings(NamedTuple):
    """The decided pairs, each once, and the groups of records that follow from them."""

    pairs: PairLabels
    known: KnownLinks

    @property
    def pair_count(self) -> int:
        return len(self.pairs.left)

    def table(self, engine: Engine) -> pd.DataFrame:
        """The pairs by their ids, with a ``match`` of yes or no."""
        ids = pair_ids(engine, self.pairs.left, self.pairs.right)
        return ids.assign(match=np.where(self.pairs.is_match, "yes", "no").astype(object))


def ruling_tables(rulings: Any) -> list[Any]:
    """The tables or paths of ``rulings=`` as a list, whether it gives none, one or several."""
    if rulings is None:
        return []
    return list(rulings) if isinstance(rulings, list | tuple) else [rulings]


def read_rulings(tables: Sequence[Any], engine: Engine, is_unique: Sequence[bool]) -> Rulings:
    """Read and combine tables of rulings, passing over the pairs whose ``match`` is blank.

    ``is_unique`` says of each file whether it is declared free of duplicates.
    """
    pairs = PairLabels.concatenate(*(_read_table(table, engine) for table in tables))
    if not len(pairs.left):
        return Rulings(pairs, KnownLinks.nothing())
    keys, places = np.unique([pairs.left, pairs.right], return_inverse=True)
    places = places.reshape(2, -1)
    matches, non_matches = places[:, pairs.is_match], places[:, ~pairs.is_match]
    groups = component_labels(matches[0], matches[1], len(keys))
    belonging = np.where(np.bincount(groups)[groups] > 1, RULED_LOG_ODDS, -np.inf)
    known = KnownLinks(keys, record_sources(engine, keys), groups, belonging, non_matches)
    _refuse_contradictions(known, matches, engine)
    _refuse_duplicates(known, matches, engine, is_unique)
    first_mentions = np.sort(np.unique(pairs.numbers, return_index=True)[1])
    return Rulings(PairLabels(*(column[first_mentions] for column in pairs)), known)


def _read_table(table_or_path: Any, engine: Engine) -> PairLabels:
    table = as_label_table(table_or_path)
    if not isinstance(table, pd.DataFrame) or "match" not in table:
        raise DataError("rulings= takes tables or files of left_id, right_id and match.")
    name = str(table_or_path) if isinstance(table_or_path, str | os.PathLike) else "rulings="
    return PairLabels.from_rows(read_pairs(table, engine, name))


def _refuse_contradictions(known: KnownLinks, matches: Array, engine: Engine) -> None:
    """Refuse a non-match whose records are connected by the (2, pairs) ``matches``."""
    contradicted = known.apart.T[np.equal(*known.groups[known.apart])]
    if len(contradicted):
        start, end = contradicted[0]
        raise DataError(
            f"The rulings contradict each other: {_chain(known, matches, start, end, engine)}, but "
            f"{' is not '.join(_titles(known, [start, end], engine))}. Correct one of these."
        )


def _refuse_duplicates(
    known: KnownLinks, matches: Array, engine: Engine, is_unique: Sequence[bool]
) -> None:
    """Refuse matches that connect two records of a file that is declared free of duplicates."""
    group_and_file = pd.Series(known.groups * len(is_unique) + known.sources)
    duplicates = np.flatnonzero(group_and_file.duplicated() & np.take(is_unique, known.sources))
    if len(duplicates):
        end = int(duplicates[0])
        start = int((group_and_file == group_and_file[end]).argmax())
        raise DataError(
            f"The rulings say that {_chain(known, matches, start, end, engine)}, but "
            f"{engine.schema.sources[known.sources[end]].title} is declared free of duplicates. "
            "Correct one of these."
        )


def _chain(known: KnownLinks, matches: Array, start: int, end: int, engine: Engine) -> str:
    """Spell out the shortest chain of matches between two records, as in "1 is 2, 2 is 3"."""
    graph = sparse.csr_array((np.ones(matches.shape[1]), matches), (len(known.keys),) * 2)
    _, next_toward_end = breadth_first_order(graph, end, directed=False)
    path = [start]
    while path[-1] != end:
        path.append(next_toward_end[path[-1]])
    titles = _titles(known, path, engine)
    return ", ".join(f"{first} is {second}" for first, second in pairwise(titles))


def _titles(known: KnownLinks, places: list[int], engine: Engine) -> list[str]:
    """What a message calls some of the ruled records: any file's name, and the id."""
    sources = known.sources[places]
    ids = fetch_ids(engine, known.keys[places], sources)
    files = (engine.schema.file_names[source] for source in sources)
    return [f"{file} {id}".strip() for file, id in zip(files, ids, strict=True)]
