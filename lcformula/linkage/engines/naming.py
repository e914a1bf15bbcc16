"""The names of clusters. Each is named after its least id, in the first file where it has any."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from lcformula._typing import Array
from lcformula.files.columns import Text, as_text
from lcformula.linkage.records.coded import Records
from lcformula.linkage.resolve.edges import first_occurrences
from lcformula.linkage.resolve.people import Members
from lcformula.linkage.schema.schema import Schema


def naming_rows(records: Records, members: Members) -> tuple[Array, Array]:
    """Return each member's row, and the row of the record that its cluster is named after."""
    rows = records.rows_of(members.keys)
    order_by_file = []
    for source in range(len(records.ids)):
        places = np.flatnonzero(records.sources[rows] == source)
        id_order = np.asarray(pc.sort_indices(records.ids_of(rows[places], source)))
        order_by_file.append(places[id_order])
    # In the order of files and then of ids, each cluster's first member gives it its name.
    order = np.concatenate(order_by_file)
    first_members = first_occurrences(pd.factorize(members.clusters[order])[0])
    name_rows = np.empty_like(rows)
    name_rows[order] = rows[order][first_members]
    return rows, name_rows


def cluster_names(records: Records, schema: Schema) -> Text:
    """Return the name that each record would give a cluster: its file's prefix, then its id."""
    return pa.concat_arrays(
        [
            pc.utf8_replace_slice(as_text(ids, "id"), 0, 0, prefix)
            for ids, prefix in zip(records.ids, schema.cluster_prefixes, strict=True)
        ]
    )
