"""The default model of pairs: strangers, subclasses and matches, each with learned dependence."""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from lcformula._typing import Array
from lcformula.formula.syntax import quote
from lcformula.linkage.model.likeness import CHANCE_LIFT, TELLING_AGREEMENT, lift, upper_half_lift
from lcformula.linkage.model.pair_table import PairTable
from lcformula.linkage.model.pattern_rows import Edge, FieldGroup, PatternRows
from lcformula.linkage.model.safeguards import LEAST_COMPONENT_SIZE, TINY_COUNT
from lcformula.linkage.model.subclasses import (
    ALIKE,
    PRIOR_PAIRS,
    RELATIVES,
    Subclass,
    household_subclasses,
    look_alike_subclass,
    starting_forest,
)
from lcformula.linkage.model.trees import Forest, Strengths, connected_groups, strongest_forest
from lcformula.linkage.schema.comparisons import PERSONAL_ROLES, Role
from lcformula.linkage.schema.roles import naming_fields, whole_name_fields

# With fewer matches than this, the prior makes up about a tenth of m or more.
FEW_MATCHES = 10 * PRIOR_PAIRS
# A pair of files is drawn toward the pooled fit as by so many matches, and so many sampled
# strangers. More would steady a small pair of files, and hide more of how it differs.
POOLED_MATCHES = 100
_POOLED_STRANGERS = 50_000
# The counts hardly say where twins and namesakes belong. The matches therefore start this near to
# typical ones on the personal fields, which leaves such pairs among the relatives.
_ALIKE_IN_PERSON = 0.99

# An association weaker than this changes no decision, and would only lengthen the formula.
_WEAKEST_ASSOCIATION = 1e-3
# Fields as dependent as this among strangers repeat each other, and so do among matches too.
_REDUNDANT_ASSOCIATION = 0.3
# Most strangers are known from a weighted sample, whose counts overstate the evidence for a term.
_STRANGER_PENALTY_FACTOR = 2
# A field without a role belongs to the home if a household's lift on it is nearer to 1 than to 0.
_HOME_LIFT = 0.5

# Twins and namesakes are a small part of all relatives. Relatives with a higher lift than this on a
# personal field hold matches.
_MOST_TWIN_LIFT = 0.4
# Twins and namesakes can be this share of the relatives, and pass for matches where there are none.
_USUAL_TWIN_SHARE = 0.03
# It takes this many personal fields to tell twins and namesakes from matches with an error.
_FIELDS_TO_TELL_TWINS = 2


class Route(NamedTuple):
    """What a fit assumes of pairs that are alike, but not on everything.

    By default, any two fields may be dependent among strangers.

    Attributes
    ----------
    narrow_field : int, optional
        Pairs in the lower half of this field's levels may form a subclass of look-alikes.
    is_broad : bool
        Whether strangers share a name by chance alone, so that the name can carry a match.
    """

    narrow_field: int | None = None
    is_broad: bool = False


class LearnedMixture:
    """A ``PairMixture`` whose formula is learned along with its probabilities.

    Attributes
    ----------
    strangers, matches : Forest
        The distributions of the two main components.
    subclasses : list of Subclass
        The other components of the non-matches.
    used_fields : list of int
        The fields that carry weight in the latest table.
    has_fixed_matches : bool
        Whether EM leaves the distribution of the matches as it is.
    """

    def __init__(self, table: PairTable, route: Route):
        self.schema, self.route, self.used_fields = table.schema, route, table.used_fields
        self.has_fixed_matches = False
        self._record_count = sum(table.file_sizes)
        # Where there are several pairs of files, this is the (subclasses, strata) log of how much
        # commoner each subclass is in each than overall.
        self._subclass_offsets: Array | None = None

        # Nearly all pairs are strangers, so those start with the margins of all pairs.
        prior = _stranger_prior(table)
        level_counts = enumerate(table.patterns.margins(table.all_pairs))
        self._overall_margins = [_shares(counts + prior[j]) for j, counts in level_counts]
        self._stranger_count = float(table.all_pairs.sum())
        self.strangers = Forest(dict(enumerate(self._overall_margins)), prior)

        self._personal_fields = frozenset(self.schema.places_with_role(*PERSONAL_ROLES)) & set(
            self.used_fields
        )
        self._telling_fields = [
            j for j in self._personal_fields if self._overall_margins[j][-1] < TELLING_AGREEMENT
        ]
        can_tell_twins = len(self._telling_fields) >= _FIELDS_TO_TELL_TWINS
        self.subclasses = self._household_subclasses(with_twins=can_tell_twins)

        likeness = dict.fromkeys(range(len(self._overall_margins)), ALIKE)
        self.matches = starting_forest(self._overall_margins, likeness)
        if self.subclasses:
            # Only the start is sharper, and not the prior.
            likeness |= dict.fromkeys(self._personal_fields, _ALIKE_IN_PERSON)
            self.matches.grids = starting_forest(self._overall_margins, likeness).grids

        if route.narrow_field is not None:
            self.subclasses.append(
                look_alike_subclass(
                    self._overall_margins, self.used_fields, route.narrow_field, self._record_count
                )
            )
        if route.is_broad:
            # The matches start as the pairs that agree on their names, whatever else they share.
            shares_name = table.patterns.in_upper_half[:, whole_name_fields(self.schema)].all(
                axis=1
            )
            self.matches.update(table.patterns, table.counted * shares_name)

    def _household_subclasses(self, with_twins: bool) -> list[Subclass]:
        return household_subclasses(
            self.schema,
            self._overall_margins,
            self.used_fields,
            self._personal_fields,
            self._record_count,
            with_twins,
        )

    def fix_matches(self, table: PairTable, counts: Array) -> None:
        """Estimate m from these counts by pattern once and for all, so that it cannot drift."""
        self.matches.update(table.patterns, counts)
        self.has_fixed_matches = True

    @property
    def sizes(self) -> Array:
        return np.array([self._stranger_count, *(subclass.size for subclass in self.subclasses)])

    @property
    def agrees_by_chance(self) -> Array:
        by_chance = np.ones((1 + len(self.subclasses), len(self._overall_margins)), dtype=bool)
        for row, subclass in zip(by_chance[1:], self.subclasses, strict=True):
            row[subclass.fields] = False
        return by_chance

    def grids(self) -> list[dict[FieldGroup, Array]]:
        """For each component, the joint probabilities of each of its groups of fields."""
        subclasses = (self.strangers.grids | subclass.forest.grids for subclass in self.subclasses)
        return [self.strangers.grids, *subclasses, self.matches.grids]

    def log_chances(self, patterns: PatternRows) -> Array:
        strangers = self.strangers.log_chances(patterns)
        components = [
            strangers,
            *(strangers | subclass.forest.log_chances(patterns) for subclass in self.subclasses),
            self.matches.log_chances(patterns),
        ]
        log_chances = np.array([sum(by_group.values()) for by_group in components])
        if patterns.strata is not None and self._subclass_offsets is not None:
            log_chances[1:-1] += self._subclass_offsets[:, patterns.strata]
        return log_chances

    def update(self, table: PairTable, expected: Array) -> None:
        self.used_fields = table.used_fields
        self.strangers.prior = _stranger_prior(table)
        self.strangers.update(table.patterns, expected[0])
        # The half pair keeps the shares of the subclasses finite where no strangers are left.
        self._stranger_count = expected[0].sum() + 0.5
        for subclass, counts in zip(self.subclasses, expected[1:-1], strict=True):
            subclass.forest.update(table.patterns, counts)
            subclass.size = counts.sum() + LEAST_COMPONENT_SIZE
        if not self.has_fixed_matches:
            # Among few matches, the only one at some level would otherwise vouch for itself.
            discount = max(1 - expected[-1].sum() / FEW_MATCHES, 0)
            self.matches.update(table.patterns, expected[-1], discount)
        if table.patterns.strata is not None:
            self._update_strata(table, expected)

    def _update_strata(self, table: PairTable, expected: Array) -> None:
        """Give each pair of files its own m, its own u and its own share of each subclass."""
        stratum_count = len(table.stratum_sizes)
        pooled_strangers = _POOLED_STRANGERS * table.sample_weight
        self.strangers.update_strata(table.patterns, expected[0], stratum_count, pooled_strangers)
        if not self.has_fixed_matches and expected[-1].sum() > FEW_MATCHES:
            self.matches.update_strata(table.patterns, expected[-1], stratum_count, POOLED_MATCHES)
        stratum_shares = _shares(table.stratum_sizes + TINY_COUNT)
        observed_over_expected = [
            (table.by_stratum(counts) + PRIOR_PAIRS) / (stratum_shares * counts.sum() + PRIOR_PAIRS)
            for counts in expected[1:-1]
        ]
        self._subclass_offsets = np.log(observed_over_expected).reshape(-1, stratum_count)

    def choose_terms(self, table: PairTable, expected: Array, is_settled: bool) -> Array | None:
        titles = [subclass.title for subclass in self.subclasses]
        counts_by_title = dict(zip(titles, expected[1:-1], strict=True))
        has_changed = is_settled and self._revise_subclasses(expected[-1].sum())
        subclass_counts = [counts_by_title[subclass.title] for subclass in self.subclasses]

        associations = table.patterns.associations
        among_strangers = associations(expected[0], _STRANGER_PENALTY_FACTOR)
        among_subclasses = [
            associations(counts) if is_settled else {} for counts in subclass_counts
        ]
        among_matches = associations(expected[-1])
        has_changed |= self._reshape_non_matches(
            table.patterns.sizes, among_strangers, among_subclasses, among_matches
        )
        if not self.has_fixed_matches:
            has_changed |= self._reshape_matches(
                table.patterns.sizes, among_strangers, among_matches
            )
        return np.array([expected[0], *subclass_counts, expected[-1]]) if has_changed else None

    def _reshape_non_matches(
        self,
        sizes: Sequence[int],
        among_strangers: Strengths,
        among_subclasses: Sequence[Strengths],
        among_matches: Strengths,
    ) -> bool:
        """Choose the forests of the non-matches, and return whether any changed.

        All have the same groups of fields, as one formula requires. Within a group, a subclass may
        connect the fields of a home in its own way.
        """
        home_fields = self._home_fields()
        edges = self._stranger_edges(sizes, among_strangers, among_subclasses)
        groups = connected_groups(edges, len(sizes))
        has_changed = self.strangers.reshape(groups, edges)
        home_edges = {
            edge for group in groups for edge in combinations(group, 2) if set(edge) <= home_fields
        }
        for subclass, among_subclass in zip(self.subclasses, among_subclasses, strict=True):
            # The strangers' edges come last, and connect whatever the edges of a home leave apart.
            strengths = dict.fromkeys(sorted(edges), 0.0)
            # Relatives move house as matches do, but cannot show it until their forest allows it.
            for edge in sorted(home_edges & {*among_subclass, *among_matches}):
                strengths[edge] = max(among_subclass.get(edge, 0), among_matches.get(edge, 0))
            untied_groups = [group for group in groups if set(group) <= set(subclass.forest.prior)]
            has_changed |= subclass.forest.reshape(
                untied_groups, strongest_forest(strengths, sizes)
            )
        return has_changed

    def _stranger_edges(
        self,
        sizes: Sequence[int],
        among_strangers: Strengths,
        among_subclasses: Sequence[Strengths],
    ) -> frozenset[Edge]:
        """The strangers' forest, which also connects fields that are dependent in a subclass."""
        strengths = {
            edge: strength
            for edge, strength in among_strangers.items()
            if strength > _WEAKEST_ASSOCIATION
        }
        for among_subclass in among_subclasses:
            for edge, strength in among_subclass.items():
                # Matches agree on personal fields together, so such an edge would draw them in.
                if self._personal_fields.isdisjoint(edge):
                    strengths[edge] = max(strength, strengths.get(edge, 0))
        return strongest_forest(strengths, sizes, self._allows_stranger_edge)

    def _allows_stranger_edge(self, edge: Edge, group: frozenset[int]) -> bool:
        if self.route.is_broad and set(edge) & set(naming_fields(self.schema)):
            return False
        # With only two fields, their interaction could not be told from the matches.
        if len(self.used_fields) <= 2:
            return False
        # A group is tied as a whole, so it must not tie a field that defines a subclass.
        return not any(
            group & subclass.shared_fields and group & subclass.tied_fields
            for subclass in self.subclasses
        )

    def _reshape_matches(
        self, sizes: Sequence[int], among_strangers: Strengths, among_matches: Strengths
    ) -> bool:
        """Choose the forest of the matches, and return whether it changed.

        An edge needs a known cause: people move house, fields repeat each other, and clerks swap
        names. With a free choice, the matches could take in other kinds of pairs.
        """
        home_fields, strengths = self._home_fields(), {}
        for (a, b), strength in among_matches.items():
            are_redundant = among_strangers.get((a, b), 0) > _REDUNDANT_ASSOCIATION
            can_be_swapped = self.schema.names[b] in self.schema.comparisons[a].columns
            if {a, b} <= home_fields or are_redundant or can_be_swapped:
                strengths[a, b] = strength
        edges = strongest_forest(strengths, sizes)
        return self.matches.reshape(connected_groups(edges, len(sizes)), edges)

    def _home_fields(self) -> set[int]:
        """The fields of a home, and any such as coordinates that households prove to share."""
        u, home_fields = self.strangers.margins, set(self.schema.places_with_role(Role.HOME))
        for subclass in self.subclasses:
            if subclass.shared_fields:
                margins = subclass.forest.margins
                without_role = set(self.schema.places_with_role(Role.ANYBODY)) & set(margins)
                home_fields |= {j for j in without_role if lift(margins[j], u[j]) > _HOME_LIFT}
        return home_fields

    def _revise_subclasses(self, match_count: float) -> bool:
        """Drop the empty subclasses, and rule out twins if relatives may be taking in matches.

        Return whether anything changed.
        """
        previous_count = len(self.subclasses)
        self.subclasses = [subclass for subclass in self.subclasses if subclass.size >= 1]
        by_title = {subclass.title: subclass for subclass in self.subclasses}
        relatives = by_title.get(RELATIVES)
        if (
            relatives
            and not relatives.tied_fields
            and self._may_hold_matches(relatives, match_count)
        ):
            without_twins = self._household_subclasses(with_twins=False)
            self.subclasses = [subclass for subclass in without_twins if subclass.title in by_title]
            return True
        return len(self.subclasses) < previous_count

    def _may_hold_matches(self, relatives: Subclass, match_count: float) -> bool:
        """Whether relatives agree on a personal field too often, or cannot be told from matches."""
        u, m, margins = self.strangers.margins, self.matches.margins, relatives.forest.margins
        if max(upper_half_lift(margins[j], u[j]) for j in self._telling_fields) > _MOST_TWIN_LIFT:
            return True
        useful_fields = sum(lift(m[j], u[j]) > CHANCE_LIFT for j in self._telling_fields)
        are_more_than_twins = match_count > _USUAL_TWIN_SHARE * relatives.size
        return useful_fields < _FIELDS_TO_TELL_TWINS and are_more_than_twins

    def formula(self, names: list[str]) -> str:
        """The mixture's formula, for a table that has the fields with these names."""
        quoted = {j: quote(name) for j, name in enumerate(self.schema.names) if name in names}
        parts, non_match_edges = [], set(self.strangers.edges)
        for subclass in self.subclasses:
            fields = ", ".join(quoted[j] for j in subclass.fields if j in quoted)
            parts.append(f"(subclass({fields}) | M==0)")
            non_match_edges |= subclass.forest.edges
        for klass, edges in enumerate([sorted(non_match_edges), sorted(self.matches.edges)]):
            if edges:
                interactions = " + ".join(f"{quoted[a]}:{quoted[b]}" for a, b in edges)
                parts.append(f"({interactions} | M=={klass})")
        return " + ".join(parts) or "1"


def _stranger_prior(table: PairTable) -> dict[int, Array]:
    """Half a sampled pair at each level, so that one which the sample missed stays possible."""
    sizes = table.patterns.sizes
    return {j: np.full(size, table.sample_weight / 2) for j, size in enumerate(sizes)}


def _shares(counts: Array) -> Array:
    return counts / counts.sum()
