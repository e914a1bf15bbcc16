"""A cluster is named after its least id, in the first file where it has any."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from lcformula._typing import Array
from lcformula.files.columns import Text, as_text
from lcformula.linkage.records.coded import Records
from lcformula.linkage.resolve.known import leaders
from lcformula.linkage.resolve.people import Members
from lcformula.linkage.schema.schema import Schema


def naming_rows(records: Records, members: Members) -> tuple[Array, Array]:
    """The members' rows, and for each the row of the one that names its cluster."""
    rows, by_id = records.rows_of(members.keys), []
    for source in range(len(records.ids)):
        places = np.flatnonzero(records.sources[rows] == source)
        by_id.append(places[np.asarray(pc.sort_indices(records.ids_of(rows[places], source)))])
    order, namers = np.concatenate(by_id), np.empty_like(rows)
    namers[order] = rows[order][leaders(pd.factorize(members.clusters[order])[0])]
    return rows, namers


def cluster_names(records: Records, schema: Schema) -> Text:
    """Where there are several files, the name that each record would give to a cluster."""
    return pa.concat_arrays(
        [
            pc.utf8_replace_slice(as_text(ids, "id"), 0, 0, prefix)
            for ids, prefix in zip(records.ids, schema.cluster_prefixes, strict=True)
        ]
    )
