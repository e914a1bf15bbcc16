"""What the pipeline asks of an engine. Everything that decides a link is written outside them."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np
import pandas as pd

from lcformula._typing import Array
from lcformula.linkage.blocking.plan import Plan
from lcformula.linkage.blocking.sizes import RuleCount
from lcformula.linkage.model.evidence import PlanPairs
from lcformula.linkage.records.coded import Records
from lcformula.linkage.records.placeholders import Common, CommonestQuery
from lcformula.linkage.records.raw import RawFile
from lcformula.linkage.resolve.parts import Parts
from lcformula.linkage.resolve.people import CopySets, Members
from lcformula.linkage.schema.schema import Schema

T = TypeVar("T")


class CollectedTable(NamedTuple):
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
    most_listed_pairs: int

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

    def commonest(self, questions: Sequence[CommonestQuery]) -> list[Common]:
        """As the search for placeholders asks."""

    def copies(self, names: Sequence[str]) -> CopySets:
        """The records of a file that are equal on these columns to several with lesser keys."""

    def on_sample(
        self, shares: Sequence[float], keys: Array, function: Callable[[Records], T]
    ) -> T:
        """Apply ``function`` to a sample of each file, and the records with these keys."""

    def on_parts(self, function: Callable[[Records], T]) -> list[T]:
        """Apply ``function`` to the records of each place where they are held."""

    def count(self, plan: Plan) -> list[RuleCount]:
        """Each step's count."""

    def compare(self, plan: Plan) -> PlanPairs: ...

    def clusters(self, members: Parts[Members]) -> Any:
        """Every record's id, cluster and probability, given all members but the surely alone."""

    def collect(self, clusters: Any) -> CollectedTable:
        """Such a table in this process."""

    def distribute(self, frame: pd.DataFrame) -> Any:
        """A table of this process as the engine's kind of table."""

    def fetch(self, source: int, keys: Array, headers: Sequence[str]) -> pd.DataFrame:
        """The ids and then these columns of some records of a file."""

    def spellings(self, source: int, keys: Array) -> Array:
        """For some records of a file, a hash of the compared columns as they were given."""


def sources_of(engine: Engine, keys: Array) -> Array:
    """The file of the record that has each key, or -1."""
    found = engine.on_parts(lambda part: np.append(part.sources, np.int8(-1))[part.rows_of(keys)])
    return np.max(found, axis=0)


def other_records(engine: Engine, keys: Array) -> tuple[Array, Array]:
    """The keys and the files of all records but these."""

    def others(records: Records) -> tuple[Array, Array]:
        is_other = ~records.marks(keys)
        return records.keys[is_other], records.sources[is_other]

    found, sources = map(np.concatenate, zip(*engine.on_parts(others), strict=True))
    return found, sources
