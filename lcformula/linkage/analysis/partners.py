"""For each record of one file, its possible partners in another."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from lcformula import limits
from lcformula._typing import Array
from lcformula.linkage.resolve.decision import Decision
from lcformula.linkage.resolve.doubts import NEGLIGIBLE
from lcformula.patterns.distinct import places_in


class Partners(NamedTuple):
    """Pairs of a record and a partner, by keys or by rows. A record's weights sum to 1 at most."""

    records: Array
    partners: Array
    weights: Array
    is_link: Array

    def take(self, chosen: Array) -> "Partners":
        return Partners(*(part[chosen] for part in self))


def partners_of(decision: Decision, file: int, other: int) -> Partners:
    """The links, and the other candidates. Duplicates of one person share that person's weight."""
    people, pairs = decision.people, decision.pairs
    limits.enforce(people.link_count, limits.PAIRS_IN_ONE_FRAME, "Links in a regression")
    places = places_in(people.keys, pairs.keys)
    chances = pairs.probability(decision.log_odds)
    apart = ~people.are_together(places[pairs.left], places[pairs.right]) & (chances > NEGLIGIBLE)
    ends = np.array([pairs.left[apart], pairs.right[apart]])
    parts = [(pairs.keys[ends], pairs.sources[ends], chances[apart], np.zeros(apart.sum(), bool))]
    for ends in map(np.array, people.links()):
        chances = pairs.probability(people.clustering.log_odds(*ends))
        parts.append((people.keys[ends], people.sources[ends], chances, chances >= 0))
    keys, sources, chances, is_link = (
        np.concatenate(part, axis=-1) for part in zip(*parts, strict=True)
    )
    chosen = (sources[0] == min(file, other)) & (sources[1] == max(file, other))
    (records, partners), chances = keys[:: 1 if file < other else -1, chosen], chances[chosen]

    alone = -1 - pd.factorize(partners)[0]
    places = places_in(people.keys, partners)
    persons = np.where(places >= 0, np.append(people.clustering.cluster, 0)[places], alone)
    of_person = pd.Series(chances).groupby([records, persons])
    weights = chances * of_person.transform("max") / of_person.transform("sum")
    weights /= np.maximum(weights.groupby(records).transform("sum"), 1)
    return Partners(records, partners, weights.to_numpy(), is_link[chosen])
