"""The clusters of an earlier run, and which of them need no second look."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import logit

from lcformula._typing import Array
from lcformula.exceptions import DataError, quoted_list
from lcformula.files.columns import as_arrow
from lcformula.linkage.blocking.plan import Newcomers
from lcformula.linkage.engines.interface import Engine, other_records
from lcformula.linkage.model.expectation import MOST_LOG_ODDS
from lcformula.linkage.records.ids import keys_of_ids
from lcformula.linkage.resolve.edges import first_occurrences
from lcformula.linkage.resolve.known import KnownLinks
from lcformula.linkage.review.listed import file_numbers, require_records
from lcformula.linkage.schema.schema import Schema
from lcformula.patterns.counts import read_counts
from lcformula.patterns.table import column_of


class Register(NamedTuple):
    """The records of an earlier run, with their clusters.

    Attributes
    ----------
    keys, sources : (records,) arrays
        Each record's key, and the number of its file.
    clusters : (records,) array
        The place of each record's cluster among the ``names``.
    names : Arrow array
        The distinct names of the clusters.
    probability : (records,) array, optional
        The probability that the earlier run gave each record.
    is_settled : (records,) bool array
        Which records are not compared with each other again.
    """

    keys: Array
    sources: Array
    clusters: Array
    names: Any
    probability: Array | None
    is_settled: Array

    def settled_except(self, ruled_keys: Array) -> "Register":
        """A copy in which every cluster is settled, unless it has one of the ruled records."""
        reopened = self.clusters[pd.Index(self.keys).isin(ruled_keys)] if len(ruled_keys) else []
        return self._replace(is_settled=~np.isin(self.clusters, reopened))

    def newcomers(self, engine: Engine) -> Newcomers | None:
        """The engine's records that are not settled, or None if that is all of them."""
        if not self.is_settled.any():
            return None
        keys, sources = other_records(engine, self.keys[self.is_settled])
        sizes = np.bincount(sources, minlength=len(engine.sizes))
        return Newcomers(np.sort(keys), tuple(sizes.tolist()))

    def settled_links(self, caution: float) -> KnownLinks:
        """The settled clusters of two records or more.

        The earlier run divided positive log odds by ``caution`` to give its probabilities. That is
        undone here, since the present run will do it again.
        """
        if self.probability is None:
            return KnownLinks.nothing()
        is_linked = np.bincount(self.clusters)[self.clusters] > 1
        members = np.flatnonzero(self.is_settled & is_linked)
        members = members[np.argsort(self.keys[members])]
        log_odds = logit(self.probability[members])
        belonging = np.clip(np.maximum(log_odds, caution * log_odds), -MOST_LOG_ODDS, MOST_LOG_ODDS)
        return KnownLinks.nothing()._replace(
            keys=self.keys[members],
            sources=self.sources[members],
            groups=first_occurrences(self.clusters[members]),
            belonging=belonging,
        )


def read_register(table: pd.DataFrame, engine: Engine) -> Register:
    """Check the clusters of ``previous=`` against the records. None of them is settled yet."""
    schema = engine.schema
    needed = ["file", "id", "cluster"] if schema.pairing.file_count > 1 else ["id", "cluster"]
    if not set(needed) <= set(table.columns):
        raise DataError(f"previous= takes earlier clusters, with the columns {', '.join(needed)}.")
    files = _register_files(table["file"], schema) if "file" in needed else 0
    ids = column_of(table, "id")
    keys = keys_of_ids(ids, files)
    sources = require_records(keys, ids, engine, "previous=")
    sorted_keys = np.sort(keys)
    if (sorted_keys[1:] == sorted_keys[:-1]).any():
        raise DataError(f"The id {ids[pd.Index(keys).duplicated()].iloc[0]} is twice in previous=.")

    names = as_arrow(column_of(table, "cluster")).dictionary_encode()
    if names.null_count:
        row = table.index[np.asarray(names.is_null())][0]
        raise DataError(f"The cluster is blank in row {row} of previous=.")
    probability = None
    if "probability" in table:
        probability = np.minimum(read_counts(table, "probability", "previous"), 1)
    clusters = np.asarray(names.indices).astype(int)
    is_settled = np.zeros(len(keys), dtype=bool)
    return Register(keys, sources, clusters, names.dictionary, probability, is_settled)


def _register_files(file_names: pd.Series, schema: Schema) -> Array:
    """The number of each earlier record's file, or an error that asks for the files left out."""
    try:
        return file_numbers(file_names, schema, "file")
    except DataError:
        absent = sorted(set(map(str, file_names.dropna().unique())) - set(schema.file_names))
        if not absent:
            raise
    raise DataError(
        f"previous= has records of {quoted_list(absent)}. Give every earlier file again, "
        "under the same name."
    )
