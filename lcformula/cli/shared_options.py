"""What the commands do with the options that they all have."""

from argparse import Namespace
from collections.abc import Iterable
from typing import Any

import pandas as pd

from lcformula.files.reading import read_table

# A real tab is hard to type in a shell.
_TAB_SPELLINGS = ("tab", "\\t")


def read_input(
    path: str, options: Namespace, expected_columns: Iterable[str | None], file_number: int = 0
) -> pd.DataFrame:
    """Read an input file. The last of the encodings given also serves for all later files."""
    return read_table(
        path,
        encoding=options.encoding[min(file_number, len(options.encoding) - 1)],
        separator="\t" if options.separator in _TAB_SPELLINGS else options.separator,
        header_row=options.header_row,
        sheet=options.sheet,
        expect=[name for name in expected_columns if name],
    )


def rule_targets(options: Namespace) -> dict[str, Any]:
    """The targets of the decision rule that were given, as arguments for ``decision_rule``."""
    names = ("false_match", "false_nonmatch", "false_discovery", "probability")
    return {name: getattr(options, name) for name in names if getattr(options, name) is not None}
