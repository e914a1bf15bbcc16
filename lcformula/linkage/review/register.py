"""The clusters of an earlier run: their names, and those that need no second look."""

from itertools import count
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy.special import logit

from lcformula._typing import Array
from lcformula.exceptions import DataError
from lcformula.files.columns import as_arrow, as_text
from lcformula.linkage.blocking.plan import Newcomers
from lcformula.linkage.engines.interface import Engine, other_records
from lcformula.linkage.model.expectation import MOST_LOG_ODDS
from lcformula.linkage.records.coded import keys_of_ids
from lcformula.linkage.resolve.known import KnownLinks, leaders
from lcformula.linkage.review.listed import file_numbers, known_sources
from lcformula.patterns.counts import read_counts
from lcformula.patterns.table import column_of


class Register(NamedTuple):
    """The records of an earlier run.

    Attributes
    ----------
    clusters : array
        The place of each record's cluster among the ``names``.
    probability : array, optional
        As the earlier run gave it.
    is_settled : bool array
        Which records are not compared with each other again.
    """

    keys: Array
    sources: Array
    clusters: Array
    names: Any
    probability: Array | None
    is_settled: Array

    def settled(self, ruled: Array) -> "Register":
        """With every cluster left as it is, but for those of the records with these keys."""
        reopened = self.clusters[pd.Index(self.keys).isin(ruled)] if len(ruled) else []
        return self._replace(is_settled=~np.isin(self.clusters, reopened))

    def newcomers(self, engine: Engine) -> Newcomers | None:
        if not self.is_settled.any():
            return None
        keys, sources = other_records(engine, self.keys[self.is_settled])
        sizes = np.bincount(sources, minlength=len(engine.sizes))
        return Newcomers(np.sort(keys), tuple(sizes.tolist()))

    def known(self, caution: float) -> KnownLinks:
        """The settled clusters, whose probabilities had their log odds divided by ``caution``."""
        if self.probability is None:
            return KnownLinks.nothing()
        members = np.flatnonzero(self.is_settled & (np.bincount(self.clusters)[self.clusters] > 1))
        members = members[np.argsort(self.keys[members])]
        log_odds = logit(self.probability[members])
        belonging = np.clip(np.maximum(log_odds, caution * log_odds), -MOST_LOG_ODDS, MOST_LOG_ODDS)
        return KnownLinks.nothing()._replace(
            keys=self.keys[members],
            sources=self.sources[members],
            groups=leaders(self.clusters[members]),
            belonging=belonging,
        )


def read_register(table: pd.DataFrame, engine: Engine) -> Register:
    schema = engine.schema
    needed = ["file"] * (schema.pairing.files > 1) + ["id", "cluster"]
    if not set(needed) <= set(table.columns):
        raise DataError(f"previous= takes earlier clusters, with the columns {', '.join(needed)}.")
    files = file_numbers(table["file"], schema, "file") if "file" in needed else 0
    ids = column_of(table, "id")
    keys = keys_of_ids(ids, files)
    sources, ordered = known_sources(keys, ids, engine, "previous="), np.sort(keys)
    if (ordered[1:] == ordered[:-1]).any():
        raise DataError(f"The id {ids[pd.Index(keys).duplicated()].iloc[0]} is twice in previous=.")
    names = as_arrow(column_of(table, "cluster")).dictionary_encode()
    if names.null_count:
        row = table.index[np.asarray(names.is_null())][0]
        raise DataError(f"The cluster is blank in row {row} of previous=.")
    probability = None
    if "probability" in table:
        probability = np.minimum(read_counts(table, "probability", "previous"), 1)
    clusters = np.asarray(names.indices).astype(int)
    return Register(
        keys, sources, clusters, names.dictionary, probability, np.zeros(len(keys), bool)
    )


class RenamedClusters(NamedTuple):
    """A table of clusters with a register's names, and the old records whose name has changed."""

    clusters: pd.DataFrame
    changes: pd.DataFrame


def renamed(
    clusters: pd.DataFrame, rows: Array, register: Register, ruled: Array
) -> RenamedClusters:
    """``rows`` has the row of each of the register's records, and ``ruled`` those of rulings."""
    given = as_arrow(clusters["cluster"]).dictionary_encode()
    present, (new_names, old_names) = (
        np.asarray(given.indices),
        _alike(given.dictionary, register.names),
    )
    old, new = register.clusters, present[rows]
    namesakes = np.asarray(pc.index_in(old_names, new_names).fill_null(-1))
    heirs, kept = _inheritance(old, new, namesakes, old_names)

    places = len(old_names) + np.arange(len(new_names))
    places[heirs[kept]] = kept
    clashing = namesakes[namesakes >= 0]
    clashing = clashing[places[clashing] >= len(old_names)]
    names = pa.concat_arrays([old_names, new_names])
    places[clashing] = len(names) + np.arange(len(clashing))
    names = pa.concat_arrays([names, _unused(new_names.take(clashing), names)])
    table = clusters.assign(cluster=names.take(places[present]).to_pandas())
    if register.probability is not None and "probability" in table:
        # The doubts that old records had about each other were not looked into again.
        is_alone = register.is_settled & (np.bincount(present)[new] == 1)
        probability = table["probability"].to_numpy().copy()
        probability[rows[is_alone]] *= register.probability[is_alone]
        table["probability"] = probability

    changed = np.flatnonzero(places[new] != old)
    is_merged, is_split = places[new[changed]] < len(old_names), heirs[old[changed]] != new[changed]
    is_ruled = np.isin(new[changed], present[ruled]) | np.isin(
        old[changed], old[pd.Index(rows).isin(ruled)]
    )
    has_newcomer = np.bincount(present) > np.bincount(new, minlength=len(new_names))
    is_bridged = has_newcomer[new[changed]] | has_newcomer[heirs[old[changed]]]
    changes = table.iloc[rows[changed]].drop(columns="probability", errors="ignore")
    changes.insert(changes.shape[1] - 1, "previous", old_names.take(old[changed]).to_pandas().array)
    changes["change"] = np.select([~is_split, is_merged], ["merge", "move"], "split")
    changes["reason"] = np.select([is_ruled, is_bridged], ["ruling", "new record"], "new estimates")
    return RenamedClusters(table, changes.sort_index().reset_index(drop=True))


def _alike(new_names: Any, old_names: Any) -> tuple[Any, Any]:
    """Both in one type: whole numbers, if that alters no name, and otherwise text."""
    if old_names.type == new_names.type == pa.int64():
        return new_names, old_names
    old_text = as_text(old_names, "cluster")
    is_numbered = pa.types.is_integer(new_names.type)
    if is_numbered and pc.all(pc.match_substring_regex(old_text, r"^(0|-?[1-9]\d{0,17})$")).as_py():
        return new_names.cast(pa.int64()), old_text.cast(pa.int64())
    return as_text(new_names, "cluster"), old_text


def _inheritance(old: Array, new: Array, namesakes: Array, old_names: Any) -> tuple[Array, Array]:
    """The new cluster with most of each old one's records, and the old names that live on there.

    Ties go to the new cluster that would have the same name anyway, and then to the least name.
    """
    heirs = np.zeros(len(old_names), dtype=int)
    heirs[old] = new
    predecessors = np.zeros(new.max(initial=0) + 1, dtype=int)
    predecessors[new] = old
    is_disputed = (heirs[old] != new) | (predecessors[new] != old)
    is_disputed |= np.bincount(new, is_disputed)[new] > 0
    is_disputed = np.bincount(old, is_disputed)[old] > 0
    claims = pd.DataFrame({"old": old[is_disputed], "new": new[is_disputed]})
    claims = claims.value_counts().reset_index()
    claims["is_namesake"] = namesakes[claims["old"]] == claims["new"]
    claims["name"] = old_names.take(claims["old"].to_numpy()).to_pandas()
    claims = claims.sort_values(
        ["count", "is_namesake", "name", "new"], ascending=[False, False, True, True]
    ).drop_duplicates("old")
    heirs[claims["old"]] = claims["new"]
    return heirs, np.delete(np.arange(len(heirs)), claims["old"][claims["new"].duplicated()])


def _unused(wanted: Any, taken: Any) -> Any:
    """Names in place of some that are taken: further numbers, or the same with a suffix."""
    if not len(wanted):
        return wanted
    if not pa.types.is_large_string(taken.type):
        return pa.array(pc.max(taken).as_py() + 1 + np.arange(len(wanted)), taken.type)
    used = set(taken.filter(pc.match_substring(taken, "~")).to_pylist())
    names = [
        next(n for k in count(2) if (n := f"{name}~{k}") not in used) for name in wanted.to_pylist()
    ]
    return pa.array(names, taken.type)
