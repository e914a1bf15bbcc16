"""The files that a linkage is saved to."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from lcformula._typing import FilePath
from lcformula.exceptions import DataError
from lcformula.files.ownership import REPORT, sealed
from lcformula.files.writing import write_files
from lcformula.linkage.engines.interface import Engine
from lcformula.linkage.review import labels
from lcformula.linkage.review.rulings import Rulings

LINKS, REVIEW, CLUSTERS = "links.csv", "review.csv", "clusters.csv"
RULINGS, CHANGES, DRAWS, MODEL = "rulings.csv", "changes.csv", "draws.csv", "model.json"
_TABLES = (LINKS, REVIEW, CLUSTERS, RULINGS, CHANGES, DRAWS)
OUTPUTS = (*_TABLES, MODEL, REPORT)


def write_outputs(
    directory: FilePath, contents: Mapping[str, bytes], inputs: Iterable[FilePath]
) -> None:
    """An earlier run's output that this run lacks is removed, so that a folder holds one run."""
    tables = {name: content for name, content in contents.items() if name in _TABLES}
    contents = {**contents, REPORT: sealed(contents[REPORT], tables)}
    Path(directory).mkdir(parents=True, exist_ok=True)
    write_files(
        {Path(directory, name): contents.get(name) for name in [*OUTPUTS, *contents]}, inputs
    )


def refuse_losing_rulings(directory: FilePath, rulings: Rulings, engine: Engine) -> None:
    """The rulings in a folder are replaced only by a set that has all of them."""
    if (saved := Path(directory, RULINGS)).exists():
        rows = labels.read_pairs(labels.as_table(saved), engine, str(saved)).query("no + yes > 0")
        if not rows["pair"].isin(rulings.numbers).all():
            raise DataError(
                f"{saved} has rulings that this run did not obey. Give its folder as previous=, "
                "or move it."
            )
