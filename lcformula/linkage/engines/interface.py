"""What the pipeline asks of an engine. Everything that decides a link is written above this."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np
import pandas as pd

from lcformula._typing import Array
from lcformula.linkage.blocking.keys import Rule
from lcformula.linkage.layout import Layout
from lcformula.linkage.placeholders import compared_codes
from lcformula.linkage.records import Records
from lcformula.linkage.scoring import Frequencies, Scored, Scorer

T = TypeVar("T")


class RuleCount(NamedTuple):
    """A rule's pairs, and the key, records and pairs of its largest block."""

    pairs: int
    largest_key: str = ""
    largest_records: int = 0
    largest_pairs: int = 0


class Plan(NamedTuple):
    """The pairs to compare: candidates, more for training alone, and a random sample.

    The sample is the pairs within ``buckets`` random buckets; with 0 there is none.
    """

    rules: tuple[Rule, ...]
    training_only: tuple[Rule, ...] = ()
    buckets: int = 0
    seed: int = 0

    def use(self, step: int) -> int:
        """0 for a rule that makes candidates, 1 for a training rule, 2 for the sample."""
        return (step >= len(self.rules)) + (step >= len(self.rules) + len(self.training_only))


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
    layout: Layout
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


def blank_bits(records: Records, layout: Layout) -> Array:
    bits = np.zeros(len(records), dtype=np.int32)
    for place, own in enumerate(layout.compared):
        bits |= (compared_codes(records, layout, own.name) == 0) * np.int32(1 << place)
    return bits


def same_id_labels(records: Records, plan: Plan) -> list[Array]:
    """Labels that keep pairs with the same id in both files out of the random sample.

    Such pairs always share a bucket, and are often matches, so they would bias it.
    """
    return [records.hashes] if records.left_size is not None and plan.buckets > 1 else []
