"""Who is linked and who is not, by subgroup."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from lcformula._typing import Array
from lcformula.exceptions import DataError, quoted_list
from lcformula.files.columns import as_arrow, as_text, with_plain_dtype
from lcformula.files.numbers import as_numbers
from lcformula.linkage.engines.interface import CollectedTable, Engine
from lcformula.linkage.review.display import headers_in_files

# Numbers or dates with more values than this are cut at their quartiles. Months stay apart.
_MOST_SUBGROUPS = 12
# A column holds numbers or dates if this share of its distinct values do, so that a few stray
# entries do not turn it into categories.
_LEAST_SHARE_READABLE = 0.9


def quality_table(
    engine: Engine, clusters: CollectedTable, linked_keys: Array, by: Sequence[str]
) -> pd.DataFrame:
    """The table of ``LinkageResults.quality``, given the keys of the records that have a link."""
    is_linked = np.zeros(len(clusters.keys), dtype=bool)
    is_linked[clusters.rows_of(linked_keys)] = True
    records = clusters.table[["probability"]].assign(is_linked=is_linked)

    schema, tables = engine.schema, {}
    headers_by_name = {name: headers_in_files(name, schema) for name in by}
    for source, file_name in enumerate(schema.file_names):
        if not all(sides[source] for sides in headers_by_name.values()):
            continue
        rows = np.flatnonzero(clusters.sources == source)
        subgroups = []
        if by:
            headers = [sides[source][0] for sides in headers_by_name.values()]
            values = engine.fetch(source, clusters.keys[rows], headers).iloc[:, 1:]
            for place, name in enumerate(headers_by_name):
                subgroups.append(_subgroups(values.iloc[:, place]).rename(name))
        tables[file_name] = _link_rates(records.iloc[rows].reset_index(drop=True), subgroups)
    if not tables:
        raise DataError(f"No file has all of {quoted_list(by)}.")
    table = pd.concat(tables, names=["file"])
    if not by:
        return table.droplevel(1)
    return table if schema.has_file_column else table.droplevel("file")


def _subgroups(column: pd.Series) -> pd.Series:
    """Each record's subgroup, as a categorical in the order of the values."""
    codes, distinct = pd.factorize(
        with_plain_dtype(column).reset_index(drop=True), use_na_sentinel=False
    )
    texts = as_text(as_arrow(pd.Series(distinct)), str(column.name)).fill_null("").to_pylist()
    labels = pd.Series(texts, dtype=object).str.strip().replace("", None)
    sort_keys = _as_numbers_or_dates(labels)
    if sort_keys is None:
        # Values that differ in letter case alone are one subgroup.
        labels = labels.groupby(labels.str.casefold()).transform("first")
        sort_keys = labels.str.casefold()
    elif sort_keys.nunique() > _MOST_SUBGROUPS:
        labels = _quartile_labels(labels, sort_keys, codes)
    labels = labels.astype(object).fillna("(blank)")
    categories = labels[sort_keys.sort_values().index].unique()
    return pd.Series(pd.Categorical(labels, categories).take(codes))


def _as_numbers_or_dates(labels: pd.Series) -> pd.Series | None:
    """The labels as numbers or else as dates, or None if too many are neither."""
    least_readable = _LEAST_SHARE_READABLE * labels.count()
    numbers = as_numbers(labels)
    if numbers.count() >= least_readable:
        return numbers
    dates = pd.to_datetime(labels, errors="coerce", format="ISO8601", utc=True)
    return dates if dates.count() >= least_readable else None


def _quartile_labels(labels: pd.Series, values: pd.Series, codes: Array) -> pd.Series:
    """Replace each distinct label by the range of its quarter of the records, as in "18 to 34".

    ``codes`` gives each record's place among the labels and their ``values``.
    """
    quarters = np.ceil(4 * values.iloc[codes].rank(pct=True)).groupby(level=0).first()
    ranges = labels[values.sort_values().index].groupby(quarters).agg(["first", "last"])
    stray_labels = labels.notna().map({True: "(other)"})
    return quarters.map(ranges["first"] + " to " + ranges["last"]).fillna(stray_labels)


def _link_rates(records: pd.DataFrame, subgroups: list[pd.Series]) -> pd.DataFrame:
    """The rows of one file, from its records' ``is_linked`` and ``probability``."""
    is_linked, doubt = records["is_linked"], 1 - records["probability"]
    counts = {
        "records": 1,
        "linked": is_linked.astype(int),
        "expected_false": doubt * is_linked,
        "expected_missed": doubt * ~is_linked,
    }
    table = pd.DataFrame(counts).groupby(subgroups or np.zeros(len(records)), observed=True).sum()
    table.insert(2, "link_rate", table["linked"] / table["records"])
    if not subgroups:
        return table
    unlinked = table["records"] - table["linked"]
    linked_share = table["linked"] / table["linked"].sum()
    unlinked_share = unlinked / unlinked.sum()
    variances = linked_share * (1 - linked_share) + unlinked_share * (1 - unlinked_share)
    return table.assign(
        share_of_linked=linked_share,
        share_of_unlinked=unlinked_share,
        standardised_difference=(linked_share - unlinked_share) / np.sqrt(variances / 2),
    )


def doubtful_clusters(clusters: CollectedTable, linked_keys: Array, n: int) -> pd.DataFrame:
    """The ``n`` clusters of the linked records whose least sure member is least sure."""
    members = clusters.table.iloc[clusters.rows_of(linked_keys)]
    table = members.groupby("cluster")["probability"].agg(records="size", probability="min")
    return table.nsmallest(n, "probability").reset_index()
