"""The subclasses of the non-matches in the default model, and where its components start."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from lcformula._typing import Array
from lcformula.linkage.model.likeness import typical_match
from lcformula.linkage.model.trees import Forest
from lcformula.linkage.schema.comparisons import Role
from lcformula.linkage.schema.roles import has_households
from lcformula.linkage.schema.schema import Schema

RELATIVES, NEIGHBOURS, LOOK_ALIKES = "relatives", "neighbours", "look-alikes"

# The prior on the matches, and on each subclass, weighs as much as so many pairs. That defines a
# component in a file that has hardly any such pairs, and soon yields to the data in any other.
PRIOR_PAIRS = 4.0
# A component starts this far from strangers toward a typical match on the fields that define it,
# and the second share of the way on the others.
ALIKE = 0.9
_UNALIKE = 0.01
# A subclass of households starts with this many pairs for each record. Households grow in number
# with the records and not with their pairs, and the first M-step replaces the guess.
_HOUSEHOLD_PAIRS_PER_RECORD = 0.25


@dataclass
class Subclass:
    """Non-matches that have a distribution of their own on some fields.

    Attributes
    ----------
    title : str
        What the notes of a fit call these pairs.
    forest : Forest
        Their distribution. On the fields that it lacks, they are as strangers.
    size : float
        Their expected number.
    shared_fields : frozenset of int
        The fields on which they tend to agree, which define the subclass.
    tied_fields : frozenset of int
        The fields on which they are assumed to be as strangers, along with any in the same groups.
    """

    title: str
    forest: Forest
    size: float
    shared_fields: frozenset[int] = frozenset()
    tied_fields: frozenset[int] = frozenset()

    @property
    def fields(self) -> list[int]:
        """The fields on which the subclass has its own distribution, sorted."""
        return sorted(self.forest.margins)


def starting_forest(stranger_margins: Sequence[Array], likeness: Mapping[int, float]) -> Forest:
    """A forest on the fields of ``likeness``, whose prior is also its start.

    On each field it lies the given share of the way from the strangers to a typical match.
    """
    start = {}
    for j, share in likeness.items():
        u = stranger_margins[j]
        start[j] = (1 - share) * u + share * typical_match(len(u))
    return _forest_with_prior(start)


def _forest_with_prior(start: Mapping[int, Array]) -> Forest:
    return Forest(start, {j: PRIOR_PAIRS * chances for j, chances in start.items()})


def household_subclasses(
    schema: Schema,
    stranger_margins: Sequence[Array],
    used_fields: Sequence[int],
    personal_fields: frozenset[int],
    record_count: int,
    with_twins: bool,
) -> list[Subclass]:
    """The relatives and the neighbours, as far as the fields can tell them from other pairs.

    ``with_twins``, relatives may agree on personal fields more often than strangers do.
    """
    if not has_households(schema):
        return []
    home_fields = frozenset(schema.places_with_role(Role.HOME)) & set(used_fields)
    family_fields = frozenset(schema.places_with_role(Role.FAMILY)) & set(used_fields)
    definitions = [
        (RELATIVES, home_fields | family_fields, frozenset() if with_twins else personal_fields)
    ]
    # Without a surname or twins, neighbours would be defined exactly as relatives are.
    if family_fields or with_twins:
        definitions.append((NEIGHBOURS, home_fields, personal_fields | family_fields))

    subclasses, size = [], _HOUSEHOLD_PAIRS_PER_RECORD * record_count
    for title, shared, tied in definitions:
        # A subclass that differs from strangers on one field alone would only repeat its margin.
        if len(shared) >= (2 if tied else 1):
            likeness = {j: ALIKE if j in shared else _UNALIKE for j in used_fields if j not in tied}
            forest = starting_forest(stranger_margins, likeness)
            subclasses.append(Subclass(title, forest, size, shared, tied))
    return subclasses


def look_alike_subclass(
    stranger_margins: Sequence[Array], used_fields: Sequence[int], field: int, record_count: int
) -> Subclass:
    """Pairs that are somewhat alike on all fields, but never leave the lower half of one."""
    start = {j: (stranger_margins[j] + 1 / len(stranger_margins[j])) / 2 for j in used_fields}
    level_count = len(start[field])
    lower_half = stranger_margins[field] * (np.arange(level_count) < level_count // 2)
    start[field] = lower_half / lower_half.sum()
    return Subclass(LOOK_ALIKES, _forest_with_prior(start), record_count)
