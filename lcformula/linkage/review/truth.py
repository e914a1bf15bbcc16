"""Links against a complete truth."""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lcformula._typing import Array
from lcformula.exceptions import DataError
from lcformula.linkage.blocking.blocks import Blocks
from lcformula.linkage.blocking.chunks import Batch
from lcformula.linkage.engines.interface import Engine, sources_of
from lcformula.linkage.model.evidence import PlanPairs
from lcformula.linkage.records.coded import keys_of_ids, pair_numbers
from lcformula.linkage.resolve.people import People
from lcformula.linkage.review.listed import pair_keys
from lcformula.linkage.schema.pairing import Pairing
from lcformula.linkage.schema.schema import Schema
from lcformula.linkage.schema.sources import by_file
from lcformula.patterns.distinct import places_in
from lcformula.summaries.document import Summarised, Summary, facts


def _share(part: int, whole: int) -> float:
    return part / whole if whole else float("nan")


@dataclass(frozen=True, repr=False)
class TruthEvaluation(Summarised):
    """Counts of pairs, and the rates that follow. ``recall`` and ``f1`` are over all true pairs.

    A link counts as a candidate, also where only other links imply it.
    """

    links: int
    true_links: int
    true_candidates: int
    true_pairs: int

    @property
    def precision(self) -> float:
        return _share(self.true_links, self.links)

    @property
    def recall(self) -> float:
        return _share(self.true_links, self.true_pairs)

    @property
    def recall_among_candidates(self) -> float:
        return _share(self.true_links, self.true_candidates)

    @property
    def f1(self) -> float:
        return _share(2 * self.true_links, self.links + self.true_pairs)

    def summary(self) -> Summary:
        found, among = f"{self.true_links:,} of", self.recall_among_candidates
        lines = {
            "Precision": f"{self.precision:.4f} ({found} {self.links:,} links)",
            "Recall among candidates": f"{among:.4f} ({found} {self.true_candidates:,})",
            "Recall overall": f"{self.recall:.4f} ({found} {self.true_pairs:,} true pairs)",
            "F1 overall": f"{self.f1:.4f}",
        }
        return Summary("Links against the truth", {"": facts(lines)})


class _Entities(NamedTuple):
    """The truth as a number for each record's person, with the records' keys in order."""

    keys: Array
    sources: Array
    persons: Array

    def of(self, keys: Array) -> Array:
        """The person of each record, or -1 if it is not known."""
        return np.append(self.persons, -1)[places_in(self.keys, keys)]

    def are_true(self, left: Array, right: Array) -> Array:
        return (self.of(left) == self.of(right)) & (self.of(left) >= 0)

    def tally(self, people: People) -> tuple[int, int]:
        """The true pairs, and the true links. No pair is built."""
        persons = self.of(people.keys)
        both = np.where(persons < 0, -1, persons << 32 | people.clustering.cluster)
        return (
            _pairs_within(self.persons, self.sources, people.pairing),
            _pairs_within(both, people.sources, people.pairing),
        )


def _pairs_within(groups: Array, sources: Array, pairing: Pairing) -> int:
    order = np.argsort(sources, kind="stable")
    return Blocks(groups[order], pairing.sides(sources[order])).pairs


class _TruePairs(NamedTuple):
    """The truth as a list of pairs, in the order of their ``numbers``."""

    keys: Array
    left: Array
    right: Array
    numbers: Array

    def are_true(self, left: Array, right: Array) -> Array:
        return places_in(self.numbers, pair_numbers(left, right)) >= 0

    def tally(self, people: People) -> tuple[int, int]:
        return len(self.numbers), int(people.are_linked(self.left, self.right).sum())


def _true_but_unlinked(truth: _Entities | _TruePairs, people: People, batch: Batch) -> int:
    batch = batch.take(truth.are_true(*batch.keys) & batch.are_candidates)
    return int((~people.are_linked(*batch.keys)).sum())


def against_truth(
    given: Any, engine: Engine, compared: PlanPairs, people: People
) -> TruthEvaluation:
    truth = _read_truth(given, engine.schema)
    if (sources_of(engine, truth.keys) < 0).any():
        raise DataError("The truth names an id that is not among the records.")
    true_pairs, true_links = truth.tally(people)
    unlinked = sum(compared.map(partial(_true_but_unlinked, truth, people)))
    return TruthEvaluation(people.link_count, true_links, true_links + unlinked, true_pairs)


def _read_truth(given: Any, schema: Schema) -> _Entities | _TruePairs:
    files, given = len(schema.sources), by_file("truth", given, schema.sources)
    if isinstance(given, pd.DataFrame) and {"left_id", "right_id"} <= set(given.columns):
        left, right = pair_keys(given, schema)
        # A record is no pair with itself.
        left, right = left[left != right], right[left != right]
        numbers, first = np.unique(pair_numbers(left, right), return_index=True)
        return _TruePairs(np.unique([left, right]), left[first], right[first], numbers)
    parts = list(given) if isinstance(given, tuple | list) else [given]
    if len(parts) != files or not all(isinstance(part, pd.Series) for part in parts):
        raise DataError(
            "Give a filled-in review sample, a table of pairs with left_id and right_id, or "
            "each record's true entity as a Series indexed by id, one for each file."
        )
    parts = [part.dropna() for part in parts]
    keys = [keys_of_ids(part.index.to_series(), source) for source, part in enumerate(parts)]
    sources = np.repeat(np.arange(files), list(map(len, parts)))
    persons = pd.factorize(np.concatenate([part.to_numpy() for part in parts]))[0]
    distinct, first = np.unique(np.concatenate(keys), return_index=True)
    return _Entities(distinct, sources[first], persons[first])
