"""Save a linkage to a folder, without losing any decision that a person has made."""

from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from lcformula import limits
from lcformula._typing import FilePath
from lcformula.exceptions import DataError, warn
from lcformula.files.ownership import REPORT_NAME, with_seals
from lcformula.files.writing import as_csv, write_files
from lcformula.linkage import outputs
from lcformula.linkage.finished import FinishedLinkage
from lcformula.linkage.report import linkage_report
from lcformula.linkage.review.labels import PairLabels, as_label_table, read_pairs
from lcformula.summaries.document import SummaryDisplay


def save_linkage(
    linkage: FinishedLinkage,
    directory: FilePath,
    evaluation: SummaryDisplay | None,
    extra_files: Mapping[str, bytes],
) -> None:
    """Write the tables, the model, the report and any extra files by name: all of them, or none."""
    if not isinstance(linkage.clusters, pd.DataFrame):
        raise DataError(
            "These tables are on Spark: write them with links.write and clusters.write."
        )
    _refuse_losing_rulings(linkage, Path(directory, outputs.RULINGS))
    contents = {name: as_csv(table) for name, table in _tables(linkage).items()} | dict(extra_files)
    contents[outputs.MODEL] = linkage.model.fit.to_json().encode()
    tables = {name: content for name, content in contents.items() if name in outputs.TABLES}
    contents[REPORT_NAME] = with_seals(linkage_report(linkage, evaluation).encode(), tables)

    Path(directory).mkdir(parents=True, exist_ok=True)
    # An earlier run's output that this run lacks is removed, so that a folder holds one run.
    names, inputs = [*outputs.OUTPUTS, *contents], linkage.learner.source_files
    write_files({Path(directory, name): contents.get(name) for name in names}, inputs)


def _tables(linkage: FinishedLinkage) -> dict[str, pd.DataFrame]:
    """The tables that this linkage has, by the names of their files."""
    tables = {outputs.REVIEW: linkage.review, outputs.CLUSTERS: linkage.clusters}
    if linkage.past.rulings.pair_count:
        tables[outputs.RULINGS] = linkage.rulings
    if linkage.changes is not None:
        tables[outputs.CHANGES] = linkage.changes
    if linkage.totals.links <= limits.PAIRS_IN_ONE_FRAME:
        tables[outputs.LINKS] = linkage.links
    else:
        warn("The clusters hold too many pairs to list, so links.csv is left out.")
    return tables


def _refuse_losing_rulings(linkage: FinishedLinkage, path: Path) -> None:
    """Refuse to replace a file of rulings unless this linkage has a ruling on each of its pairs."""
    if not path.exists():
        return
    saved = PairLabels.from_rows(read_pairs(as_label_table(path), linkage.engine, str(path)))
    if not pd.Index(saved.numbers).isin(linkage.past.rulings.pairs.numbers).all():
        raise DataError(
            f"{path} has rulings that this run did not obey. Give its folder as previous=, "
            "or move it."
        )
