"""What the pipeline asks of an engine. Everything that decides a link is written outside them."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol, TypeVar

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


class Collected(NamedTuple):
    """A table with a row for every record; their keys and files; and what finds keys' rows."""

    table: pd.DataFrame
    keys: Array
    sources: Array
    rows_of: Callable[[Array], Array]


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

    def clusters(self, keys: Array, labels: Array, probability: Array) -> Any:
        """Every record's id, cluster and probability, given these for all but the surely alone."""

    def collect(self, clusters: Any) -> Collected:
        """Such a table in this process."""

    def distribute(self, frame: pd.DataFrame) -> Any:
        """A table of this process as the engine's kind of table."""

    def fetch(self, source: int, keys: Array, headers: Sequence[str]) -> pd.DataFrame:
        """The ids and then these columns of some records of a file."""

    def spellings(self, source: int, keys: Array) -> Array:
        """For some records of a file, a hash of the compared columns as they were given."""

    def sources_of(self, keys: Array) -> Array:
        """The file of the record that has each key, or -1."""

    def other_records(self, keys: Array) -> tuple[Array, Array]:
        """The keys and the files of all records but these."""
