"""For each record of one file, its possible partners in another."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from lcformula import limits
from lcformula._typing import Array
from lcformula.linkage.resolve.decision import Decision
from lcformula.linkage.resolve.doubts import NEGLIGIBLE_PROBABILITY
from lcformula.linkage.resolve.people import People
from lcformula.patterns.distinct import find_sorted


class Partners(NamedTuple):
    """Pairs of a record and a possible partner. Each array has an entry for each pair.

    Attributes
    ----------
    records, partners : arrays
        The two records, by their keys or by their rows in their files.
    weights : array
        The probability that this is the record's partner. A record's weights sum to 1 at most.
    is_link : bool array
        Whether the linkage linked the pair.
    """

    records: Array
    partners: Array
    weights: Array
    is_link: Array

    def take(self, selected: Array) -> "Partners":
        return Partners(*(column[selected] for column in self))


class _ProbablePairs(NamedTuple):
    """Pairs of any files. ``keys`` and ``sources`` are (2, pairs), with the earlier file first."""

    keys: Array
    sources: Array
    probability: Array
    is_link: Array


def possible_partners(decision: Decision, file: int, partner_file: int) -> Partners:
    """The links between two files and their other likely pairs, by the keys of the records."""
    people = decision.people
    limits.enforce(people.link_count, limits.PAIRS_IN_ONE_FRAME, "Links in a regression")
    chunks = [_unlinked_pairs(decision), *_linked_pairs(decision)]
    pairs = _ProbablePairs(
        *(np.concatenate(column, axis=-1) for column in zip(*chunks, strict=True))
    )
    earlier, later = sorted([file, partner_file])
    is_between = (pairs.sources[0] == earlier) & (pairs.sources[1] == later)
    records, partners = pairs.keys[:, is_between]
    if file > partner_file:
        records, partners = partners, records
    probability = pairs.probability[is_between]

    # Partners that are duplicates of one person share the probability of the likeliest of them.
    by_person = pd.Series(probability).groupby([records, person_numbers(people, partners)])
    weights = probability * by_person.transform("max") / by_person.transform("sum")
    weights /= np.maximum(weights.groupby(records).transform("sum"), 1)
    return Partners(records, partners, weights.to_numpy(), pairs.is_link[is_between])


def person_numbers(people: People, keys: Array) -> Array:
    """A number for the person of each record: its cluster, or a negative number if it is alone."""
    places = find_sorted(people.keys, keys)
    clusters = np.append(people.clustering.cluster, 0)[places]
    return np.where(places >= 0, clusters, -1 - pd.factorize(keys)[0])


def _unlinked_pairs(decision: Decision) -> _ProbablePairs:
    people, pairs = decision.people, decision.pairs
    places = find_sorted(people.keys, pairs.keys)
    probability = pairs.probability(decision.log_odds)
    is_linked = people.are_together(places[pairs.left], places[pairs.right])
    selected = ~is_linked & (probability > NEGLIGIBLE_PROBABILITY)
    ends = np.array([pairs.left[selected], pairs.right[selected]])
    return _ProbablePairs(
        pairs.keys[ends], pairs.sources[ends], probability[selected], is_linked[selected]
    )


def _linked_pairs(decision: Decision) -> Iterator[_ProbablePairs]:
    people = decision.people
    for ends in map(np.array, people.links()):
        probability = decision.pairs.probability(people.clustering.log_odds(*ends))
        is_link = np.ones(len(probability), dtype=bool)
        yield _ProbablePairs(people.keys[ends], people.sources[ends], probability, is_link)
