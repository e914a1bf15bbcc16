"""What the pipeline asks of an engine.

An engine decides only where the work is done. Whatever decides a link is written outside the
engines, so that both give the same links.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np
import pandas as pd

from lcformula._typing import Array
from lcformula.linkage.blocking.plan import Plan
from lcformula.linkage.blocking.sizes import RuleCount
from lcformula.linkage.model.evidence import PlanPairs
from lcformula.linkage.records.checksum import combine_sums, sum_of_hashes
from lcformula.linkage.records.coded import Records
from lcformula.linkage.records.placeholders import CommonestAnswer, CommonestQuery
from lcformula.linkage.records.raw import RawFile
from lcformula.linkage.resolve.parts import Parts
from lcformula.linkage.resolve.people import CopySets, Members
from lcformula.linkage.schema.schema import Schema

T = TypeVar("T")


class CollectedTable(NamedTuple):
    """A table with a row for every record, in this process.

    Attributes
    ----------
    table : DataFrame
    keys, sources : (records,) arrays
        The key of each row's record, and the number of its file.
    rows_of : callable
        Takes keys, and returns their rows, or -1 for a key that no record has.
    """

    table: pd.DataFrame
    keys: Array
    sources: Array
    rows_of: Callable[[Array], Array]


class Engine(Protocol):
    """Holds the records, which other code knows only by their keys.

    A ``source`` is the number of a file. A function that is passed to an engine may be pickled and
    run on another machine. The first call must be :meth:`apply_to_raw_sample`, and there are no
    cleaned records until :meth:`set_schema` has been called.

    Attributes
    ----------
    schema : Schema
        The one that was last adopted.
    sizes : list of int
        The number of records in each file.
    candidate_limit : int
        The default limit on the number of candidates.
    table_row_limit : int
        The limit on the number of pairs in one table of results.
    """

    schema: Schema
    sizes: list[int]
    candidate_limit: int
    table_row_limit: int

    def apply_to_raw_sample(
        self, headers: Sequence[Sequence[str]], function: Callable[[list[RawFile]], T]
    ) -> T:
        """Apply ``function`` to uncleaned samples of the files, with these columns of each."""

    def tally_raw_file(
        self, source: int, headers: Sequence[str], count: Callable[[RawFile], Counter[Any]]
    ) -> Counter[Any]:
        """Apply ``count`` to every part of an uncleaned file with these columns, and add up."""

    def set_schema(self, schema: Schema) -> None:
        """Take the first schema or an extension of the last, and clean any new columns."""

    def find_commonest(self, queries: Sequence[CommonestQuery]) -> list[CommonestAnswer]:
        """Return for each query the commonest values with their counts, and the total count."""

    def find_copies(self, names: Sequence[str]) -> CopySets:
        """Find the surplus in large sets of one file's records that are equal on these columns."""

    def apply_to_sample(
        self, shares: Sequence[float], keys: Array, function: Callable[[Records], T]
    ) -> T:
        """Apply ``function`` once, to these shares of the files and the records with these keys."""

    def map_shards(self, function: Callable[[Records], T]) -> list[T]:
        """Apply ``function`` to each shard of the records. The local engine has a single one."""

    def count_step_pairs(self, plan: Plan) -> list[RuleCount]:
        """Count the pairs of each step, without building any."""

    def compare(self, plan: Plan) -> PlanPairs:
        """Compare the pairs of a plan, reusing whatever was compared for earlier plans."""

    def clusters(self, members: Parts[Members]) -> Any:
        """Return the engine's kind of table, with every record's id, cluster and probability.

        A record that is not among the members is a cluster by itself, with probability 1.
        """

    def collect(self, clusters: Any) -> CollectedTable:
        """Bring a table that :meth:`clusters` made into this process."""

    def distribute(self, frame: pd.DataFrame) -> Any:
        """Convert a pandas table to the engine's kind of table."""

    def fetch(self, source: int, keys: Array, headers: Sequence[str]) -> pd.DataFrame:
        """Return a row for each key, with the record's id and then these columns, uncleaned."""

    def spelling_hashes(self, source: int, keys: Array) -> Array:
        """Return for each key a hash of the record's compared columns, uncleaned."""


def record_sources(engine: Engine, keys: Array) -> Array:
    """Return the number of the file that has each key's record, or -1 if none has."""

    def sources_in_shard(records: Records) -> Array:
        # A key that the shard lacks has row -1, which picks the appended -1.
        return np.append(records.sources, np.int8(-1))[records.rows_of(keys)]

    return np.max(engine.map_shards(sources_in_shard), axis=0)


def other_records(engine: Engine, keys: Array) -> tuple[Array, Array]:
    """Return the keys and the file numbers of all records but those with these keys."""

    def others_in_shard(records: Records) -> tuple[Array, Array]:
        is_other = ~records.key_mask(keys)
        return records.keys[is_other], records.sources[is_other]

    other_keys, sources = zip(*engine.map_shards(others_in_shard), strict=True)
    return np.concatenate(other_keys), np.concatenate(sources)


def records_checksum(engine: Engine, keys: Array | None = None) -> str:
    """A checksum of the compared values of all records, or of those with these keys."""
    return combine_sums(
        engine.map_shards(partial(sum_of_hashes, engine.schema.compared_columns, keys))
    )
