"""The default model of pairs: strangers, look-alikes and matches, each with learned dependence."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, combinations
from typing import NamedTuple

import numpy as np

from lcformula._typing import Array
from lcformula.formula.syntax import quote
from lcformula.linkage.model.likeness import AT_CHANCE, TELLING, lift, typical_match
from lcformula.linkage.model.pair_table import PairTable
from lcformula.linkage.model.trees import (
    Edge,
    FieldGroup,
    Forest,
    PatternRows,
    Strengths,
    connected_groups,
    strongest_forest,
)
from lcformula.linkage.schema.comparisons import PERSONAL, Role
from lcformula.linkage.schema.roles import has_households, naming_fields, whole_name

# The prior on the matches, and on each subclass, weighs as much as so many pairs.
PRIOR_PAIRS = 4.0
# With fewer matches than this, the prior makes up over a tenth of m.
FEW_MATCHES = 10 * PRIOR_PAIRS
# An association weaker than this changes no decision, and would only lengthen the formula.
_WEAKEST = 1e-3
# Fields as dependent as this among strangers repeat each other, and so do among matches too.
_REDUNDANT = 0.3
# Twins and namesakes are a small part of all relatives. A subclass that agrees on a personal field
# as often as this, beyond chance, holds matches.
_MOST_TWINS = 0.4
# Twins and namesakes can be this share of the relatives, and pass for matches where there are none.
_USUAL_TWINS = 0.03
# A pair of files is drawn toward all others as by so many matches, and so many sampled strangers.
POOLED_MATCHES, _POOLED_STRANGERS = 100, 50_000


class Route(NamedTuple):
    """What a fit assumes of pairs that are alike, but not on everything.

    By default strangers may share any two fields.

    Attributes
    ----------
    narrow : int, optional
        Pairs in the lower half of this field's levels may form a subclass of the non-matches.
    broad : bool
        Strangers share a name by chance alone, so the name can carry a match.
    """

    narrow: int | None = None
    broad: bool = False


@dataclass
class Subclass:
    """Non-matches with their own distribution, except on the ``tied`` fields and their groups.

    On those they are as strangers. The ``shared`` fields are what defines the subclass.
    """

    title: str
    forest: Forest
    size: float
    shared: frozenset[int] = frozenset()
    tied: frozenset[int] = frozenset()

    @property
    def fields(self) -> list[int]:
        return sorted(self.forest.margins)


class LearnedMixture:
    """A mixture whose formula is learned along with its probabilities."""

    def __init__(self, table: PairTable, route: Route):
        self.schema, self.route, self._records = table.schema, route, sum(table.sizes)
        unseen = self._unseen_pairs(table)
        tallies = table.patterns.margins(table.all_pairs)
        self._chance = [_shares(tally + unseen[j]) for j, tally in enumerate(tallies)]
        self.used = table.used
        self._stranger_pairs = float(table.all_pairs.sum())
        self.strangers = Forest(dict(enumerate(self._chance)), unseen)
        self.matches = self._forest(dict.fromkeys(range(len(tallies)), 0.9))
        self._personal = [j for j in self.schema.with_role(*PERSONAL) if j in self.used]
        self._telling = {j for j in self._personal if self._chance[j][-1] < TELLING}
        # It takes two personal fields to tell twins and namesakes from matches with an error.
        self.subclasses = self._households(with_twins=len(self._telling) > 1)
        if self.subclasses:
            # The counts hardly say where twins and namesakes belong, so they start among relatives.
            sharp = dict.fromkeys(range(len(tallies)), 0.9) | dict.fromkeys(self._personal, 0.99)
            self.matches.grids = self._forest(sharp).grids
        if route.narrow is not None:
            self.subclasses.append(self._look_alikes(route.narrow))
        self.is_anchored = False
        self._crowding: Array | None = None
        if route.broad:
            self._start_from_names(table)

    @staticmethod
    def _unseen_pairs(table: PairTable) -> dict[int, Array]:
        """A level that the sample missed counts as met half a time."""
        return {j: np.full(size, table.weight / 2) for j, size in enumerate(table.patterns.sizes)}

    def _forest(self, likeness: dict[int, float]) -> Forest:
        """It starts, and has its prior, this far on each field from chance to a typical match."""
        start = {
            j: (1 - share) * self._chance[j] + share * typical_match(len(self._chance[j]))
            for j, share in likeness.items()
        }
        return Forest(start, {j: PRIOR_PAIRS * chances for j, chances in start.items()})

    def _households(self, with_twins: bool) -> list[Subclass]:
        if not has_households(self.schema):
            return []
        homes, family = (
            frozenset(self.schema.with_role(role)) & set(self.used)
            for role in (Role.HOME, Role.FAMILY)
        )
        personal = frozenset(self._personal)
        kinds = {"relatives": (homes | family, frozenset() if with_twins else personal)}
        if family or with_twins:
            kinds["neighbours"] = homes, personal | family
        return [
            Subclass(
                title,
                self._forest({j: 0.9 if j in shared else 0.01 for j in self.used if j not in tied}),
                self._records / 4,
                shared,
                tied,
            )
            for title, (shared, tied) in kinds.items()
            if len(shared) + (not tied) > 1
        ]

    def _look_alikes(self, field: int) -> Subclass:
        """Somewhat alike on every field, but in the lower half of the levels of one."""
        start = {j: (self._chance[j] + 1 / len(self._chance[j])) / 2 for j in self.used}
        levels = np.arange(len(start[field]))
        start[field] = _shares(self._chance[field] * (levels < len(levels) // 2))
        prior = {j: PRIOR_PAIRS * chances for j, chances in start.items()}
        return Subclass("look-alikes", Forest(start, prior), self._records)

    def anchor(self, table: PairTable, counts: Array) -> None:
        """Estimate m from these counts once and for all, so that it cannot drift."""
        self.matches.update(table.patterns, counts)
        self.is_anchored = True

    def _start_from_names(self, table: PairTable) -> None:
        """The matches start as the pairs that agree on their names, whatever else they share."""
        is_alike = table.patterns.in_upper_half[:, whole_name(self.schema)].all(axis=1)
        self.matches.update(table.patterns, table.counted * is_alike)

    @property
    def sizes(self) -> Array:
        return np.array([self._stranger_pairs, *(subclass.size for subclass in self.subclasses)])

    @property
    def by_chance(self) -> Array:
        named = [[], *(subclass.fields for subclass in self.subclasses)]
        return np.array([~np.isin(range(len(self._chance)), fields) for fields in named])

    def grids(self) -> list[dict[FieldGroup, Array]]:
        """For each component, the joint probabilities of each of its groups of fields."""
        subclasses = (self.strangers.grids | s.forest.grids for s in self.subclasses)
        return [self.strangers.grids, *subclasses, self.matches.grids]

    def log_chances(self, patterns: PatternRows) -> Array:
        strangers = self.strangers.log_chances(patterns)
        subclasses = (strangers | s.forest.log_chances(patterns) for s in self.subclasses)
        components = [strangers, *subclasses, self.matches.log_chances(patterns)]
        chances = np.array([sum(parts.values()) for parts in components])
        if patterns.strata is not None and self._crowding is not None:
            chances[1:-1] += self._crowding[:, patterns.strata]
        return chances

    def update(self, table: PairTable, expected: Array) -> None:
        self.used = table.used
        self.strangers.prior = self._unseen_pairs(table)
        self.strangers.update(table.patterns, expected[0])
        if not self.is_anchored:
            # Among few matches, the only one at some level would otherwise vouch for itself.
            discount = max(1 - expected[-1].sum() / FEW_MATCHES, 0)
            self.matches.update(table.patterns, expected[-1], discount)
        self._stranger_pairs = expected[0].sum() + 0.5
        for subclass, counts in zip(self.subclasses, expected[1:-1], strict=True):
            subclass.forest.update(table.patterns, counts)
            subclass.size = counts.sum() + 1e-3
        if table.patterns.strata is not None:
            self._specialise(table, expected)

    def _specialise(self, table: PairTable, expected: Array) -> None:
        """Each pair of files has its own m, its own u and its own share of each subclass."""
        strata, shares = len(table.pairs), _shares(table.pairs + 1e-9)
        pooled = _POOLED_STRANGERS * table.weight
        self.strangers.specialise(table.patterns, expected[0], strata, pooled)
        if not self.is_anchored and expected[-1].sum() > FEW_MATCHES:
            self.matches.specialise(table.patterns, expected[-1], strata, POOLED_MATCHES)
        crowding = [
            (table.by_stratum(counts) + PRIOR_PAIRS) / (shares * counts.sum() + PRIOR_PAIRS)
            for counts in expected[1:-1]
        ]
        self._crowding = np.log(crowding).reshape(-1, strata)

    def rethink(self, table: PairTable, expected: Array, is_settled: bool) -> Array | None:
        titles = [subclass.title for subclass in self.subclasses]
        has_changed = is_settled and self._review_subclasses(expected[-1].sum())
        by_title = dict(zip(titles, expected[1:-1], strict=True))
        subclasses = [by_title[subclass.title] for subclass in self.subclasses]

        among_strangers = table.patterns.associations(expected[0], pairs_each=2)
        among_subclasses = [
            table.patterns.associations(counts, pairs_each=1) if is_settled else {}
            for counts in subclasses
        ]
        among_matches = table.patterns.associations(expected[-1], pairs_each=1)
        has_changed |= self._reshape_non_matches(
            table, among_strangers, among_subclasses, among_matches
        )
        if not self.is_anchored:
            has_changed |= self._reshape_matches(table, among_strangers, among_matches)
        return np.array([expected[0], *subclasses, expected[-1]]) if has_changed else None

    def _reshape_non_matches(
        self,
        table: PairTable,
        among_strangers: Strengths,
        among_subclasses: Sequence[Strengths],
        among_matches: Strengths,
    ) -> bool:
        """All have the same groups of fields, but a subclass may join a home's in its own way."""
        strengths = {edge: s for edge, s in among_strangers.items() if s > _WEAKEST}
        for edge, strength in chain.from_iterable(found.items() for found in among_subclasses):
            # Matches agree on personal fields together, so such a subclass would take them.
            if not set(edge) & set(self._personal):
                strengths[edge] = max(strength, strengths.get(edge, 0))
        sizes, homes = table.patterns.sizes, self._homes()
        edges = strongest_forest(strengths, sizes, self._strangers_may_share)
        groups = connected_groups(edges, len(sizes))
        has_changed = self.strangers.reshape(groups, edges)
        of_homes = {
            edge for group in groups for edge in combinations(group, 2) if set(edge) <= homes
        }
        for subclass, found in zip(self.subclasses, among_subclasses, strict=True):
            # Relatives move house as matches do, but cannot show it until their forest allows it.
            preferred = dict.fromkeys(sorted(edges), 0.0) | {
                edge: max(found.get(edge, 0), among_matches.get(edge, 0))
                for edge in sorted(of_homes & {*found, *among_matches})
            }
            untied = [group for group in groups if set(group) <= set(subclass.forest.prior)]
            has_changed |= subclass.forest.reshape(untied, strongest_forest(preferred, sizes))
        return has_changed

    def _reshape_matches(
        self, table: PairTable, among_strangers: Strengths, among_matches: Strengths
    ) -> bool:
        """People move house, and clerks swap names. Any freer, the matches could take in others."""
        homes, sizes = self._homes(), table.patterns.sizes
        strengths = {
            (a, b): strength
            for (a, b), strength in among_matches.items()
            if {a, b} <= homes
            or among_strangers.get((a, b), 0) > _REDUNDANT
            or self.schema.names[b] in self.schema.comparisons[a].columns
        }
        edges = strongest_forest(strengths, sizes)
        return self.matches.reshape(connected_groups(edges, len(sizes)), edges)

    def _review_subclasses(self, matches: float) -> bool:
        """Drop the empty subclasses, and tie relatives to chance if they may take in matches."""
        before, kept = self.subclasses, [s for s in self.subclasses if s.size >= 1]
        untied = (s for s in kept if s.title == "relatives" and not s.tied)
        if any(self._takes_matches(relatives, matches) for relatives in untied):
            titles = [subclass.title for subclass in kept]
            self.subclasses = [s for s in self._households(with_twins=False) if s.title in titles]
            return True
        self.subclasses = kept
        return len(kept) < len(before)

    def _takes_matches(self, relatives: Subclass, matches: float) -> bool:
        """Whether they often agree on a personal field, or fewer than two of those are of use."""
        u, m, theirs = self.strangers.margins, self.matches.margins, relatives.forest.margins
        useful = sum(lift(m[j], u[j]) > AT_CHANCE for j in self._telling)
        twins = max(lift(theirs[j], u[j], (len(u[j]) + 1) // 2) for j in self._telling)
        return twins > _MOST_TWINS or (useful < 2 and matches > _USUAL_TWINS * relatives.size)

    def _strangers_may_share(self, edge: Edge, group: frozenset[int]) -> bool:
        if self.route.broad and set(edge) & set(naming_fields(self.schema)):
            return False
        # With only two fields, their interaction could not be told from the matches.
        return len(self.used) > 2 and not any(
            group & s.shared and group & s.tied for s in self.subclasses
        )

    def _homes(self) -> set[int]:
        """The fields of a home, and any such as coordinates that relatives prove to share."""
        u, homes = self.strangers.margins, set(self.schema.with_role(Role.HOME))
        for theirs in (s.forest.margins for s in self.subclasses if s.shared):
            others = set(self.schema.with_role(Role.ANYBODY)) & set(theirs)
            homes |= {j for j in others if lift(theirs[j], u[j]) > 0.5}
        return homes

    def formula(self, names: list[str]) -> str:
        """The formula, for a table that has the fields of these names."""
        quoted = {j: quote(name) for j, name in enumerate(self.schema.names) if name in names}

        def interactions(edges: frozenset[Edge]) -> str:
            return " + ".join(f"{quoted[a]}:{quoted[b]}" for a, b in sorted(edges))

        subclasses = (
            ", ".join(quoted[j] for j in s.fields if j in quoted) for s in self.subclasses
        )
        parts = [(f"subclass({fields})", 0) for fields in subclasses]
        edges = self.strangers.edges.union(*(s.forest.edges for s in self.subclasses))
        parts += [(interactions(edges), 0), (interactions(self.matches.edges), 1)]
        return " + ".join(f"({terms} | M=={klass})" for terms, klass in parts if terms) or "1"


def _shares(counts: Array) -> Array:
    return counts / counts.sum()
