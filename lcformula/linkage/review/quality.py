"""Who is linked and who is not, by subgroup."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from lcformula._typing import Array
from lcformula.exceptions import DataError, listing
from lcformula.files.columns import as_arrow, as_text, plain
from lcformula.linkage.engines.interface import Engine
from lcformula.linkage.review.display import headers_in_files

# Numbers or dates with more values than this are cut at their quartiles.
_MOST_VALUES = 12
BLANK = "(blank)"


def quality(engine: Engine, records: pd.DataFrame, keys: Array, by: Sequence[str]) -> pd.DataFrame:
    """From each record's ``source``, whether it ``is_linked``, and its ``probability``."""
    schema, parts = engine.schema, {}
    columns = {name: headers_in_files(name, schema) for name in by}
    for source, file in enumerate(schema.file_names):
        if all(sides[source] for sides in columns.values()):
            rows = np.flatnonzero(records["source"] == source)
            headers = [sides[source][0] for sides in columns.values()]
            given = engine.fetch(source, keys[rows], headers) if by else pd.DataFrame()
            groups = [
                _subgroups(given.iloc[:, n + 1]).rename(name) for n, name in enumerate(columns)
            ]
            parts[file] = _rates(records.iloc[rows].reset_index(drop=True), groups)
    if not parts:
        raise DataError(f"No file has all of {listing(by)}.")
    table = pd.concat(parts, names=["file"])
    if not by:
        return table.droplevel(1)
    return table if schema.has_file_column else table.droplevel("file")


def _subgroups(column: pd.Series) -> pd.Series:
    codes, distinct = pd.factorize(plain(column).reset_index(drop=True), use_na_sentinel=False)
    texts = as_text(as_arrow(pd.Series(distinct)), str(column.name)).fill_null("").to_pylist()
    labels = pd.Series(texts, dtype=object).str.strip().replace("", None)
    order = pd.to_numeric(labels, errors="coerce")
    if order.count() < 0.9 * labels.count():
        order = pd.to_datetime(labels, errors="coerce", format="ISO8601", utc=True)
    if order.count() < 0.9 * labels.count():
        # Values that differ in letter case alone are one subgroup.
        labels = labels.groupby(labels.str.casefold()).transform("first")
        order = labels.str.casefold()
    elif order.nunique() > _MOST_VALUES:
        quarters = np.ceil(4 * order.iloc[codes].rank(pct=True)).groupby(level=0).first()
        ends = labels[order.sort_values().index].groupby(quarters).agg(["first", "last"])
        labels = quarters.map(ends["first"] + " to " + ends["last"]).fillna(
            labels.notna().map({True: "(other)"})
        )
    labels = labels.astype(object).fillna(BLANK)
    categories = labels[order.sort_values().index].unique()
    return pd.Series(pd.Categorical(labels, categories).take(codes))


def _rates(records: pd.DataFrame, groups: list[pd.Series]) -> pd.DataFrame:
    is_linked, doubt = records["is_linked"], 1 - records["probability"]
    each = {
        "records": 1,
        "linked": is_linked.astype(int),
        "expected_false": doubt * is_linked,
        "expected_missed": doubt * ~is_linked,
    }
    table = pd.DataFrame(each).groupby(groups or np.zeros(len(records)), observed=True).sum()
    table.insert(2, "link_rate", table["linked"] / table["records"])
    if not groups:
        return table
    linked, unlinked = (n / n.sum() for n in (table["linked"], table["records"] - table["linked"]))
    spread = np.sqrt((linked * (1 - linked) + unlinked * (1 - unlinked)) / 2)
    return table.assign(
        share_of_linked=linked,
        share_of_unlinked=unlinked,
        standardised_difference=(linked - unlinked) / spread,
    )
