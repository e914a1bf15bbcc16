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
from lcformula.linkage.engines.interface import Engine, sources_of
from lcformula.linkage.records.coded import pair_numbers
from lcformula.linkage.resolve.known import RULED, KnownLinks, connected
from lcformula.linkage.review import labels
from lcformula.linkage.review.listed import fetch_ids, pair_ids


class Rulings(NamedTuple):
    """The keys of decided pairs, whether each is a match, and what follows for their records."""

    left: Array
    right: Array
    is_match: Array
    known: KnownLinks

    @property
    def numbers(self) -> Array:
        return pair_numbers(self.left, self.right)

    def table(self, engine: Engine) -> pd.DataFrame:
        found = pair_ids(engine, self.left, self.right)
        return found.assign(match=np.where(self.is_match, "yes", "no").astype(object))


def tables_of(rulings: Any) -> list[Any]:
    """One table or file, or a list of them."""
    return (
        [] if rulings is None else list(rulings) if isinstance(rulings, list | tuple) else [rulings]
    )


def read_rulings(tables: Sequence[Any], engine: Engine, unique: Sequence[bool]) -> Rulings:
    """Pairs whose ``match`` is blank are passed over. ``unique`` has the files' declarations."""
    none = np.zeros(0, dtype=np.uint64)
    parts = [(none, none, none > 0)]
    for given in tables:
        table, where = (
            labels.as_table(given),
            given if isinstance(given, str | os.PathLike) else None,
        )
        if not isinstance(table, pd.DataFrame) or "match" not in table:
            raise DataError("rulings= takes tables or files of left_id, right_id and match.")
        rows = labels.read_pairs(table, engine, str(where or "rulings=")).query("no + yes > 0")
        parts.append(
            (rows["left"].to_numpy(), rows["right"].to_numpy(), rows["yes"].to_numpy() > 0)
        )
    left, right, is_match = map(np.concatenate, zip(*parts, strict=True))
    if not len(left):
        return Rulings(left, right, is_match, KnownLinks.nothing())
    keys, ends = np.unique([left, right], return_inverse=True)
    ends = ends.reshape(2, -1)
    groups = connected(ends[0, is_match], ends[1, is_match], len(keys))
    belonging = np.where(np.bincount(groups)[groups] > 1, RULED, -np.inf)
    known = KnownLinks(keys, sources_of(engine, keys), groups, belonging, ends[:, ~is_match])
    _refuse_contradictions(known, ends[:, is_match], engine, unique)
    first = np.sort(np.unique(pair_numbers(left, right), return_index=True)[1])
    return Rulings(left[first], right[first], is_match[first], known)


def _refuse_contradictions(
    known: KnownLinks, matches: Array, engine: Engine, unique: Sequence[bool]
) -> None:
    def named(places: Sequence[int]) -> list[str]:
        sources = known.sources[list(places)]
        ids = fetch_ids(engine, known.keys[list(places)], sources)
        files = (engine.schema.file_names[source] for source in sources)
        return [f"{file} {id}".strip() for file, id in zip(files, ids, strict=True)]

    def chain(start: int, end: int) -> str:
        links = sparse.csr_array((np.ones(matches.shape[1]), matches), (len(known.keys),) * 2)
        toward_end, path = breadth_first_order(links, end, directed=False)[1], [start]
        while path[-1] != end:
            path.append(toward_end[path[-1]])
        return ", ".join(f"{first} is {second}" for first, second in pairwise(named(path)))

    for start, end in known.apart.T[np.equal(*known.groups[known.apart])]:
        raise DataError(
            f"The rulings contradict each other: {chain(start, end)}, but "
            f"{' is not '.join(named([start, end]))}. Correct one of these."
        )
    in_file = pd.Series(known.groups * len(unique) + known.sources)
    for end in np.flatnonzero(in_file.duplicated() & np.take(unique, known.sources)):
        raise DataError(
            f"The rulings say that {chain(int((in_file == in_file[end]).argmax()), int(end))}, but "
            f"{engine.schema.sources[known.sources[end]].title} is declared free of duplicates. "
            "Correct one of these."
        )
