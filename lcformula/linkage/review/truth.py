"""Evaluate links against a complete truth."""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lcformula._typing import Array
from lcformula.exceptions import DataError
from lcformula.linkage.blocking.blocks import Blocks
from lcformula.linkage.blocking.chunks import Batch
from lcformula.linkage.engines.interface import Engine, record_sources
from lcformula.linkage.model.evidence import PlanPairs
from lcformula.linkage.records.ids import hash_pairs, keys_of_ids
from lcformula.linkage.resolve.people import People
from lcformula.linkage.review.listed import pair_keys
from lcformula.linkage.schema.pairing import Pairing
from lcformula.linkage.schema.schema import Schema
from lcformula.linkage.schema.sources import option_for_each_file
from lcformula.patterns.distinct import find_sorted
from lcformula.summaries.document import Summary, SummaryDisplay, fact_table


def _share(part: int, whole: int) -> float:
    return part / whole if whole else float("nan")


@dataclass(frozen=True, repr=False)
class TruthEvaluation(SummaryDisplay):
    """How the links compare with the whole truth, counted in pairs.

    :meth:`LinkageResults.evaluate` returns one when it is given every true pair, or every record's
    true person. Nothing is sampled, so the rates have no intervals. A rate of no pairs is NaN.

    Attributes
    ----------
    links : int
        The pairs that were linked.
    true_links : int
        The links that are true.
    true_candidates : int
        The true pairs that blocking kept. A link that only other links imply counts as kept.
    true_pairs : int
        All true pairs of the kind that was sought: for :func:`link`, those between the files.

    Examples
    --------
    >>> import lcformula as lcf
    >>> people = lcf.datasets.people(1000)
    >>> evaluation = lcf.dedupe(people, id="id").evaluate(people.set_index("id")["person"])
    >>> evaluation.links, evaluation.true_links, evaluation.true_pairs
    (215, 215, 220)
    """

    links: int
    true_links: int
    true_candidates: int
    true_pairs: int

    @property
    def precision(self) -> float:
        """The share of the links that are true.

        Examples
        --------
        >>> import lcformula as lcf
        >>> people = lcf.datasets.people(1000)
        >>> lcf.dedupe(people, id="id").evaluate(people.set_index("id")["person"]).precision
        1.0
        """
        return _share(self.true_links, self.links)

    @property
    def recall(self) -> float:
        """The share of all true pairs that are linked.

        Examples
        --------
        >>> import lcformula as lcf
        >>> people = lcf.datasets.people(1000)
        >>> out = lcf.dedupe(people, id="id")
        >>> round(out.evaluate(people.set_index("id")["person"]).recall, 2)
        0.98
        """
        return _share(self.true_links, self.true_pairs)

    @property
    def recall_among_candidates(self) -> float:
        """The share of the true candidates that are linked.

        Where it is well above ``recall``, the blocking rules lose many matches.

        Examples
        --------
        >>> import lcformula as lcf
        >>> people = lcf.datasets.people(1000)
        >>> out = lcf.dedupe(people, id="id", block=[["dob"]])
        >>> evaluation = out.evaluate(people.set_index("id")["person"])
        >>> round(evaluation.recall_among_candidates, 2), round(evaluation.recall, 2)
        (0.98, 0.9)
        """
        return _share(self.true_links, self.true_candidates)

    @property
    def f1(self) -> float:
        """The harmonic mean of ``precision`` and ``recall``.

        Examples
        --------
        >>> import lcformula as lcf
        >>> people = lcf.datasets.people(1000)
        >>> out = lcf.dedupe(people, id="id")
        >>> round(out.evaluate(people.set_index("id")["person"]).f1, 2)
        0.99
        """
        return _share(2 * self.true_links, self.links + self.true_pairs)

    def summary(self) -> Summary:
        """Tabulate the rates, with the counts behind them.

        Returns
        -------
        Summary
            It is also what printing the evaluation shows.

        Examples
        --------
        >>> import lcformula as lcf
        >>> people = lcf.datasets.people(1000)
        >>> lcf.dedupe(people, id="id").evaluate(people.set_index("id")["person"]).summary()
        Links against the truth
        =======================
        Precision                1.0000 (215 of 215 links)
        Recall among candidates  0.9773 (215 of 220)
        Recall overall           0.9773 (215 of 220 true pairs)
        F1 overall               0.9885
        """

        def rate(total: int, unit: str = "") -> str:
            return f"{_share(self.true_links, total):.4f} ({self.true_links:,} of {total:,}{unit})"

        lines = {
            "Precision": rate(self.links, " links"),
            "Recall among candidates": rate(self.true_candidates),
            "Recall overall": rate(self.true_pairs, " true pairs"),
            "F1 overall": f"{self.f1:.4f}",
        }
        return Summary("Links against the truth", {"": fact_table(lines)})


class _TruePersons(NamedTuple):
    """The truth as a number for each record's person. The records' ``keys`` are sorted."""

    keys: Array
    sources: Array
    persons: Array

    def person_numbers(self, keys: Array) -> Array:
        """The person of each of these records, or -1 if it is not known."""
        return np.append(self.persons, -1)[find_sorted(self.keys, keys)]

    def are_true(self, left: Array, right: Array) -> Array:
        left_persons = self.person_numbers(left)
        return (left_persons == self.person_numbers(right)) & (left_persons >= 0)

    def count_true(self, people: People) -> tuple[int, int]:
        """Count the true pairs and the true links, without building any pair."""
        persons = self.person_numbers(people.keys)
        person_and_cluster = np.where(persons < 0, -1, persons << 32 | people.clustering.cluster)
        return (
            _count_pairs_within(self.persons, self.sources, people.pairing),
            _count_pairs_within(person_and_cluster, people.sources, people.pairing),
        )


def _count_pairs_within(groups: Array, sources: Array, pairing: Pairing) -> int:
    order = np.argsort(sources, kind="stable")
    return Blocks(groups[order], pairing.side_labels(sources[order])).pairs


class _TruePairs(NamedTuple):
    """The truth as a list of pairs, sorted by their ``numbers``. ``keys`` has all their records."""

    keys: Array
    left: Array
    right: Array
    numbers: Array

    def are_true(self, left: Array, right: Array) -> Array:
        return find_sorted(self.numbers, hash_pairs(left, right)) >= 0

    def count_true(self, people: People) -> tuple[int, int]:
        """Count the true pairs and the true links."""
        return len(self.numbers), int(people.are_linked(self.left, self.right).sum())


def against_truth(
    labelled: Any, engine: Engine, compared: PlanPairs, people: People
) -> TruthEvaluation:
    """Evaluate against a table of all true pairs, or a Series of true persons for each file."""
    labelled = option_for_each_file("truth", labelled, engine.schema.sources)
    truth: _TruePersons | _TruePairs
    if isinstance(labelled, pd.DataFrame) and {"left_id", "right_id"} <= set(labelled.columns):
        truth = _read_true_pairs(labelled, engine.schema)
    else:
        truth = _read_true_persons(labelled, len(engine.schema.sources))
    if (record_sources(engine, truth.keys) < 0).any():
        raise DataError("The truth names an id that is not among the records.")
    true_pairs, true_links = truth.count_true(people)
    missed_candidates = sum(compared.map(partial(_count_missed_candidates, truth, people)))
    true_candidates = true_links + missed_candidates
    return TruthEvaluation(people.link_count, true_links, true_candidates, true_pairs)


def _count_missed_candidates(truth: _TruePersons | _TruePairs, people: People, batch: Batch) -> int:
    batch = batch.take(truth.are_true(*batch.keys) & batch.are_candidates)
    return int((~people.are_linked(*batch.keys)).sum())


def _read_true_pairs(table: pd.DataFrame, schema: Schema) -> _TruePairs:
    left, right = pair_keys(table, schema)
    # A record is no pair with itself.
    left, right = left[left != right], right[left != right]
    numbers, first_rows = np.unique(hash_pairs(left, right), return_index=True)
    return _TruePairs(np.unique([left, right]), left[first_rows], right[first_rows], numbers)


def _read_true_persons(truth: Any, file_count: int) -> _TruePersons:
    columns = list(truth) if isinstance(truth, tuple | list) else [truth]
    if len(columns) != file_count or not all(isinstance(column, pd.Series) for column in columns):
        raise DataError(
            "Give a filled-in review sample, a table of pairs with left_id and right_id, or "
            "each record's true entity as a Series indexed by id, one for each file."
        )
    columns = [column.dropna() for column in columns]
    keys = [keys_of_ids(column.index.to_series(), source) for source, column in enumerate(columns)]
    sources = np.repeat(np.arange(file_count), list(map(len, columns)))
    persons = pd.factorize(np.concatenate([column.to_numpy() for column in columns]))[0]
    distinct_keys, first_rows = np.unique(np.concatenate(keys), return_index=True)
    return _TruePersons(distinct_keys, sources[first_rows], persons[first_rows])
