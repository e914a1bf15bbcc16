"""Give new clusters the names of a register's, and list the records whose cluster is renamed.

Clusters are numbered here by their places among the old names or among the new ones. The heir of
an old cluster is the new cluster that has most of its records.
"""

from itertools import count
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from lcformula._typing import Array
from lcformula.files.columns import as_arrow, as_text
from lcformula.linkage.review.register import Register

# Text that turns into a 64-bit integer and back without change.
_WHOLE_NUMBER = r"^(0|-?[1-9]\d{0,17})$"


class RenamedClusters(NamedTuple):
    """A table of clusters with a register's names, and the old records whose name has changed."""

    clusters: pd.DataFrame
    changes: pd.DataFrame


def keep_old_names(
    clusters: pd.DataFrame, register: Register, register_rows: Array, ruled_rows: Array
) -> RenamedClusters:
    """Rename a table of all records' clusters, so that as few old records as possible change.

    Parameters
    ----------
    register_rows, ruled_rows : arrays
        The rows of ``clusters`` that hold the register's records, and the records of rulings.
    """
    encoded = as_arrow(clusters["cluster"]).dictionary_encode()
    cluster_of_row = np.asarray(encoded.indices)
    new_names, old_names = _in_common_type(encoded.dictionary, register.names)
    # These two have an entry for each of the register's records.
    old, new = register.clusters, cluster_of_row[register_rows]
    namesakes = np.asarray(pc.index_in(old_names, new_names).fill_null(-1))
    heirs, survivors = _inheritance(old, new, namesakes, old_names)
    names, name_places = _assign_names(old_names, new_names, namesakes, heirs, survivors)

    table = clusters.assign(cluster=names.take(name_places[cluster_of_row]).to_pandas())
    sizes = np.bincount(cluster_of_row)
    if register.probability is not None and "probability" in table:
        # Settled records were not compared with each other again, so their earlier doubts stand.
        is_alone = register.is_settled & (sizes[new] == 1)
        probability = table["probability"].to_numpy().copy()
        probability[register_rows[is_alone]] *= register.probability[is_alone]
        table["probability"] = probability

    changed = np.flatnonzero(name_places[new] != old)
    origin, destination = old[changed], new[changed]
    has_left_heir = heirs[origin] != destination
    has_old_name = name_places[destination] < len(old_names)
    ruled_old_clusters = old[pd.Index(register_rows).isin(ruled_rows)]
    is_ruled = np.isin(destination, cluster_of_row[ruled_rows])
    is_ruled |= np.isin(origin, ruled_old_clusters)
    has_newcomer = sizes > np.bincount(new, minlength=len(new_names))
    is_bridged = has_newcomer[destination] | has_newcomer[heirs[origin]]

    changes = table.iloc[register_rows[changed]].drop(columns="probability", errors="ignore")
    changes.insert(changes.shape[1] - 1, "previous", old_names.take(origin).to_pandas().array)
    changes["change"] = np.select([~has_left_heir, has_old_name], ["merge", "move"], "split")
    changes["reason"] = np.select([is_ruled, is_bridged], ["ruling", "new record"], "new estimates")
    return RenamedClusters(table, changes.sort_index().reset_index(drop=True))


def _in_common_type(new_names: Any, old_names: Any) -> tuple[Any, Any]:
    """Both arrays as whole numbers if that alters no name, and otherwise as text."""
    if old_names.type == new_names.type == pa.int64():
        return new_names, old_names
    old_text = as_text(old_names, "cluster")
    is_numbered = pa.types.is_integer(new_names.type)
    if is_numbered and pc.all(pc.match_substring_regex(old_text, _WHOLE_NUMBER)).as_py():
        return new_names.cast(pa.int64()), old_text.cast(pa.int64())
    return as_text(new_names, "cluster"), old_text


def _inheritance(old: Array, new: Array, namesakes: Array, old_names: Any) -> tuple[Array, Array]:
    """The heir of each old cluster, and the old clusters whose names survive in their heirs.

    ``namesakes`` has, for each old cluster, the new one that has its name anyway, or -1. Ties go
    to the namesake, and then to the least name.
    """
    # Most clusters correspond one to one, and for those any record tells the heir.
    heirs = np.zeros(len(old_names), dtype=int)
    heirs[old] = new
    predecessors = np.zeros(new.max(initial=0) + 1, dtype=int)
    predecessors[new] = old

    # Records are counted only in the old clusters that take part in a split or a merge.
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

    # Where old clusters share an heir, the one with the strongest claim names it.
    absorbed = claims["old"][claims["new"].duplicated()]
    return heirs, np.delete(np.arange(len(heirs)), absorbed)


def _assign_names(
    old_names: Any, new_names: Any, namesakes: Array, heirs: Array, survivors: Array
) -> tuple[Any, Array]:
    """An array of names that begins with the old ones, and the place of each new cluster's name."""
    names = pa.concat_arrays([old_names, new_names])
    name_places = len(old_names) + np.arange(len(new_names))
    name_places[heirs[survivors]] = survivors
    # A cluster that inherits no name must not keep one that the register used for another.
    clashes = namesakes[namesakes >= 0]
    clashes = clashes[name_places[clashes] >= len(old_names)]
    name_places[clashes] = len(names) + np.arange(len(clashes))
    return pa.concat_arrays([names, _substitutes(new_names.take(clashes), names)]), name_places


def _substitutes(wanted_names: Any, taken_names: Any) -> Any:
    """Free names in place of the wanted ones: the next numbers, or text with a suffix like "~2"."""
    if not len(wanted_names):
        return wanted_names
    if not pa.types.is_large_string(taken_names.type):
        first_free = pc.max(taken_names).as_py() + 1
        return pa.array(first_free + np.arange(len(wanted_names)), taken_names.type)
    suffixed = set(taken_names.filter(pc.match_substring(taken_names, "~")).to_pylist())

    def with_free_suffix(name: str) -> str:
        candidates = (f"{name}~{number}" for number in count(2))
        return next(candidate for candidate in candidates if candidate not in suffixed)

    return pa.array(list(map(with_free_suffix, wanted_names.to_pylist())), taken_names.type)
