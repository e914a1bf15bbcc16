"""What the pipeline asks of an engine. Everything that decides a link is written outside them."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol, TypeVar

import pandas as pd

from lcformula._typing import Array
from lcformula.linkage.blocking.plan import Plan
from lcformula.linkage.blocking.report import RuleCount
from lcformula.linkage.model.evidence import Compared
from lcformula.linkage.records.raw import RawFile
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

    def on_raw_sample(
        self, headers: Sequence[Sequence[str]], function: Callable[[list[RawFile]], T]
    ) -> T:
        """Apply ``function`` to a sample of each file as it was given, with these columns."""

    def tally(
        self, source: int, headers: Sequence[str], count: Callable[[RawFile], Counter[Any]]
    ) -> Counter[Any]:
        """The sum of ``count`` over the parts of a file as it was given."""

    def adopt(self, schema: Schema) -> None:
        """Take a schema, or one that knows more, and clean any further columns that it has."""

    def commonest(
        self, names: Sequence[str], among: Mapping[str, Sequence[str]]
    ) -> tuple[pd.Series, int]:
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
        """The ids and then the compared columns of some records of a file, by their own headers."""

    def spellings(self, source: int, keys: Array) -> Array:
        """For some records of a file, a hash of the compared columns as they were given."""

    def count_unknown(self, keys: Array) -> int:
        """How many of these distinct keys belong to no record."""
