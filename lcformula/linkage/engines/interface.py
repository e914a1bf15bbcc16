"""What the pipeline asks of an engine. Everything that decides a link is written above this."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeVar

import numpy as np
import pandas as pd

from lcformula._typing import Array
from lcformula.linkage.blocking.keys import Rule
from lcformula.linkage.blocking.plan import Plan
from lcformula.linkage.blocking.report import RuleCount
from lcformula.linkage.model.scoring import Frequencies, Scored, Scorer
from lcformula.linkage.records.placeholders import compared_codes
from lcformula.linkage.records.table import Records
from lcformula.linkage.schema.schema import Schema

T = TypeVar("T")


class Comparisons(Protocol):
    """The compared pairs of a plan. Its counts are Series indexed by pattern."""

    candidates: pd.Series
    training_only: pd.Series
    sample: pd.Series

    def map_scored(self, scorer: Scorer, wanted: Array, function: Callable[[Scored], T]) -> list[T]:
        """Apply ``function`` to each batch of the candidates whose pattern is wanted."""

    def pairs(self, scorer: Scorer, least_probability: float) -> Any:
        """The scored candidates, in the engine's kind of table."""

    def count_among_candidates(self, scorer: Scorer, pairs: pd.DataFrame) -> int:
        """How many of these pairs of ids are candidates."""


class Engine(Protocol):
    schema: Schema
    sizes: list[int]
    most_pairs: int

    def blank_sets(self) -> list[pd.Series]:
        """For each file, how many records have each set of blank fields, given as bits."""

    def frequencies(self, name: str) -> Frequencies: ...

    def on_sample(self, shares: Sequence[float], function: Callable[[Records], T]) -> T:
        """Apply ``function`` to the records whose hashes lie in each file's lowest share."""

    def count(self, rules: Sequence[Rule]) -> tuple[list[RuleCount], int]:
        """Each rule's count, and the number of records with a blank key in every rule."""

    def compare(self, plan: Plan) -> Comparisons: ...

    def table(self, frame: pd.DataFrame) -> Any:
        """A frame that holds ids, in the engine's kind of table."""

    def clusters(self, labels: list[pd.DataFrame]) -> Any:
        """Every record's cluster, given ``id`` and ``cluster`` for each file's linked records."""

    def fetch(self, file: int, ids: pd.Series) -> pd.DataFrame:
        """The compared columns of some records, as they were given."""


def hash_limit(share: float) -> int:
    """Hashes of this much or less, once halved, make up ``share`` of all."""
    return min(int(share * 2**63), 2**63 - 1)


def blank_bits(records: Records, schema: Schema) -> Array:
    bits = np.zeros(len(records), dtype=np.int32)
    for place, own in enumerate(schema.comparisons):
        bits |= (compared_codes(records, schema, own.name) == 0) * np.int32(1 << place)
    return bits


def same_id_labels(records: Records, plan: Plan) -> list[Array]:
    """Labels that keep pairs with the same id in both files out of the random sample.

    Such pairs always share a bucket, and are often matches, so they would bias it.
    """
    return [records.hashes] if len(records.ids) > 1 and plan.buckets > 1 else []
