"""What the pipeline asks of an engine. Everything that decides a link is written outside them."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeVar

import pandas as pd

from lcformula._typing import Array
from lcformula.linkage.blocking.plan import Plan
from lcformula.linkage.blocking.report import RuleCount
from lcformula.linkage.model.evidence import Compared
from lcformula.linkage.records.table import Records
from lcformula.linkage.resolve.people import Copies
from lcformula.linkage.schema.schema import Schema

T = TypeVar("T")

# Of identical records, so many are compared. They show how the rest would fare, ties included.
COPIES_COMPARED = 4


class Engine(Protocol):
    """Holds the records. They are known outside it by their keys."""

    schema: Schema
    sizes: list[int]
    most_pairs: int

    def adopt(self, schema: Schema) -> None:
        """Take a schema that knows more, and read any further columns that it has."""

    def commonest(self, name: str, among: tuple[str, str] | None) -> tuple[pd.Series, int]:
        """As the search for placeholders asks."""

    def copies(self, names: Sequence[str]) -> Copies:
        """The records of a file that are equal on these columns to several with lesser keys."""

    def on_sample(
        self, shares: Sequence[float], keys: Array, function: Callable[[Records], T]
    ) -> T:
        """Apply ``function`` to a sample of each file, and the records with these keys."""

    def count(self, plan: Plan) -> tuple[list[RuleCount], int]:
        """Each step's count, and the number of records with a blank key in every step."""

    def compare(self, plan: Plan) -> Compared: ...

    def clusters(self, keys: Array, labels: Array) -> Any:
        """Every record's id and cluster, given a label for those that are not alone."""

    def fetch(self, source: int, keys: Array) -> pd.DataFrame:
        """The ids and then the compared columns of some records of a file, as they were given."""

    def spellings(self, source: int, keys: Array) -> Array:
        """For some records of a file, a hash of the compared columns as they were given."""

    def count_unknown(self, keys: Array) -> int:
        """How many of these distinct keys belong to no record."""
