"""Records that carry the counts of their values, so that any executor can score their pairs."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from lcformula._typing import Array
from lcformula.linkage.blocking.plan import Plan
from lcformula.linkage.engines.shard_counts import counts_with_id, value_count_id
from lcformula.linkage.engines.shuffling import of_type
from lcformula.linkage.records.coded import Records
from lcformula.linkage.schema.schema import Schema


class CountedRecords(NamedTuple):
    """Some records, with what they need to know of the records in other shards.

    Attributes
    ----------
    records : Records
    counts : (records, fields) array
        How many active records of all files have each one's value.
    labels : (records, steps) array
        The label of each one's block, or 0 if it is in none. The last column is for the step to be
        compared, and the others for steps whose pairs it excludes. Listed pairs need no columns.
    """

    records: Records
    counts: Array
    labels: Array

    @classmethod
    def from_shard(cls, schema: Schema, plan: Plan, values: Sequence[Any]) -> "CountedRecords":
        """Combine a shard with the counts of its values, which a shuffle has brought to it."""
        (records,) = of_type(Records, values)
        counts = np.zeros((len(records), len(schema.names)), dtype=np.int64)
        for field_number, name in enumerate(schema.names):
            column = records.columns[name]
            by_value = np.zeros(len(column.values), dtype=np.int64)
            for shard_counts in counts_with_id(value_count_id(name, plan), values):
                by_value[shard_counts.places] = shard_counts.counts
            counts[:, field_number] = by_value[column.codes]
        counts = counts.astype(np.min_scalar_type(counts.max(initial=0)))
        return cls(records, counts, np.zeros((len(records), 0), dtype=np.uint64))

    @classmethod
    def concatenate(cls, parts: Sequence["CountedRecords"]) -> "CountedRecords":
        """Join several, with the rows in the order of their files."""
        records, order = Records.from_parts([part.records for part in parts])
        counts = np.concatenate([part.counts for part in parts])
        labels = np.concatenate([part.labels for part in parts])
        return cls(records, counts[order], labels[order])

    def take(self, rows: Array) -> "CountedRecords":
        """Return some rows, which must be in the order of their files."""
        return CountedRecords(self.records.take(rows), self.counts[rows], self.labels[rows])

    def counts_by_value(self, schema: Schema) -> dict[str, Array]:
        """Return each field's counts by value code, as :class:`ValueCounts` takes them."""
        by_field = {}
        for name, counts in zip(schema.names, self.counts.T, strict=True):
            codes, values = self.records.columns[name]
            by_field[name] = np.zeros(len(values), dtype=counts.dtype)
            by_field[name][codes] = counts
        return by_field
