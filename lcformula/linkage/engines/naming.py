"""A cluster is named after its least id, in the first file where it has any."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from lcformula._typing import Array
from lcformula.files.columns import Text, as_text
from lcformula.linkage.records.table import Records
from lcformula.linkage.resolve.known import leaders
from lcformula.linkage.resolve.people import Members
from lcformula.linkage.schema.schema import Schema


def naming_rows(records: Records, members: Members) -> tuple[Array, Array]:
    """For each record, the row of the one that names its cluster, and how surely it is there."""
    place_of_row = np.full(len(records), -1, dtype=np.int32)
    place_of_row[records.rows_of(members.keys)] = np.arange(len(members.keys))
    by_id = []
    for source in range(len(records.ids)):
        # In the order of the rows, ids are often sorted already.
        rows = np.flatnonzero((place_of_row >= 0) & (records.sources == source))
        by_id.append(rows[np.asarray(pc.sort_indices(records.ids_of(rows, source)))])
    rows = np.concatenate(by_id)
    places = place_of_row[rows]
    namers, chances = np.arange(len(records)), np.ones(len(records))
    namers[rows] = rows[leaders(pd.factorize(members.clusters[places])[0])]
    chances[rows] = members.probability[places]
    return namers, chances


def cluster_names(records: Records, schema: Schema) -> Text:
    """Where there are several files, the name that each record would give to a cluster."""
    return pa.concat_arrays(
        [
            pc.utf8_replace_slice(as_text(ids, "id"), 0, 0, prefix)
            for ids, prefix in zip(records.ids, schema.cluster_prefixes, strict=True)
        ]
    )
