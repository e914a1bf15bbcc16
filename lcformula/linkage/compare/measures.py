"""Fast measures of how alike two values are.

Each takes pairs of values and the loosest condition that any level sets. It returns the places of
the pairs that may meet that condition, and their measurements. Most pairs are far apart, so a
measure rules out what it can with cheap bounds before it looks at any strings. Equal values may be
left out, since they take the top level anyway.

The names of the functions in ``MEASURES`` are part of the saved model file.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from rapidfuzz import process
from rapidfuzz.distance import OSA, JaroWinkler

from lcformula._typing import Array
from lcformula.exceptions import DataError
from lcformula.linkage.compare.pairs import Pairs, ValuePairs
from lcformula.linkage.records.values import DAY_BITS, MONTH_BITS, YEAR_BITS, ItemSets
from lcformula.linkage.schema.comparisons import Condition

# The places of some pairs, and the measurement of each.
Measured = tuple[Array, Array]

# A measurement this close to its limit meets it, however the arithmetic was rounded.
TOLERANCE = 1e-9
# Bounds on Jaro-Winkler's similarity are taken in single precision, and are loosened by this much
# so that rounding never drops a pair.
_BOUND_MARGIN = 0.001
# Winkler adds up to this share of what Jaro's similarity lacks of 1, for a common start of four
# characters. He does so only where Jaro's similarity is above the threshold.
_GREATEST_WINKLER_BOOST = 0.4
_WINKLER_THRESHOLD = 0.7
_BAG_BITS = 64
_EARTH_RADIUS_KM = 6371.0


def _at_limit(selected: Array, condition: Condition) -> Measured:
    """The result of a measure that is only met or not: the selected pairs get its limit."""
    return selected, np.full(len(selected), condition.limit)


def _up_to(limit: float, distances: Array) -> Measured:
    """The pairs whose distance is within a limit. That of a blank is NaN, and never is."""
    selected = np.flatnonzero(distances <= limit + TOLERANCE)
    return selected, distances[selected]


def _most_common_characters(bags: Sequence[Array], lengths: Sequence[Array]) -> Array:
    """A bound on the characters that two values share, from their left and right bags and lengths.

    A bit in one bag and not in the other is a character without a partner.
    """
    shared_bits = bags[0] & bags[1]
    return np.minimum(
        lengths[0] - np.bitwise_count(bags[0] ^ shared_bits),
        lengths[1] - np.bitwise_count(bags[1] ^ shared_bits),
    )


def _score_strings(pairs: ValuePairs, selected: Array, scorer: Any, cutoff: float) -> Array:
    left, right = map(pairs.values.strings, pairs.value_codes(selected))
    return process.cpdist(left, right, scorer=scorer, dtype=np.float64, score_cutoff=cutoff)


def same_start(pairs: ValuePairs, condition: Condition) -> Measured:
    """Whether the values agree in as many first characters as the limit says."""
    prefixes = pairs.features(pairs.values.prefix_codes(int(condition.limit)))
    return _at_limit(np.flatnonzero(np.equal(*prefixes) & pairs.unequal), condition)


def initial(pairs: ValuePairs, condition: Condition) -> Measured:
    """Whether one value is the first letter of the other."""
    selected, _ = same_start(pairs, condition)
    shorter_length = np.minimum(*pairs.features(pairs.values.lengths, selected))
    return _at_limit(selected[shorter_length == 1], condition)


def jaro_winkler(pairs: ValuePairs, condition: Condition) -> Measured:
    """The Jaro-Winkler similarity."""
    least = condition.limit
    left_length, right_length = lengths = pairs.features(pairs.values.lengths)
    # With c characters in common and the lengths l and r, Jaro's similarity is at most
    # (c/l + c/r + 1) / 3. It can reach s only if c (l + r) >= l r (3 s - 1).
    common = _most_common_characters(pairs.bags, lengths)
    scaled_common = common * (left_length + right_length).astype(np.float32)
    length_product = left_length * right_length.astype(np.float32)

    def jaro_may_reach(similarity: float, selected: Array | slice = slice(None)) -> Array:
        factor = np.float32(3 * similarity - 1 - _BOUND_MARGIN)
        return scaled_common[selected] >= length_product[selected] * factor

    before_boost = (least - _GREATEST_WINKLER_BOOST) / (1 - _GREATEST_WINKLER_BOOST)
    least_jaro = max(before_boost, min(least, _WINKLER_THRESHOLD))
    selected = np.flatnonzero(jaro_may_reach(least_jaro) & pairs.unequal)
    # Values that begin differently get no boost, and must reach the limit without one.
    has_same_initial = np.equal(*pairs.features(pairs.values.prefix_codes(1), selected))
    selected = selected[has_same_initial | jaro_may_reach(least, selected)]
    cutoff = max(least - _BOUND_MARGIN, 0)
    return selected, _score_strings(pairs, selected, JaroWinkler.similarity, cutoff)


def edits(pairs: ValuePairs, condition: Condition) -> Measured:
    """The number of insertions, deletions, replacements, and exchanges of two neighbours."""
    most = int(condition.limit)
    # An edit changes at most two bits of a bag.
    differing_bits = np.bitwise_count(np.bitwise_xor(*pairs.bags))
    selected = np.flatnonzero((differing_bits <= min(2 * most, _BAG_BITS)) & pairs.unequal)

    lengths = pairs.features(pairs.values.lengths, selected)
    longer_length = np.maximum(*lengths)
    allowed = np.where(longer_length >= condition.shortest, most, 0)
    if condition.characters_each:
        allowed = np.minimum(allowed, (longer_length - 2) // condition.characters_each + 1)
    # Each character of the longer value that has no partner needs an edit.
    bags = [side[selected] for side in pairs.bags]
    is_possible = longer_length - _most_common_characters(bags, lengths) <= allowed
    selected, allowed = selected[is_possible], allowed[is_possible]

    distances = _score_strings(pairs, selected, OSA.distance, most)
    is_allowed = distances <= allowed
    return selected[is_allowed], distances[is_allowed]


def cosine(pairs: ValuePairs, condition: Condition) -> Measured:
    """The cosine of the values' character trigrams, each weighted by its rarity."""
    assert pairs.column.vocabulary is not None
    vectors = pairs.values.vectors(pairs.column.vocabulary)
    _, left, right = pairs.record_pairs
    may_reach = vectors.may_reach(condition.limit, pairs.codes, left, right)
    selected = np.flatnonzero(may_reach & pairs.unequal)
    cosines = vectors.cosines(*pairs.value_codes(selected))
    is_met = cosines + TOLERANCE >= condition.limit
    return selected[is_met], cosines[is_met]


def _jaccard(pairs: ValuePairs, sets: ItemSets) -> Measured:
    """The pairs whose sets intersect, and the share of their union that they have in common."""
    share_a_bit = np.bitwise_and(*pairs.features(sets.bags)).astype(bool)
    selected = np.flatnonzero(share_a_bit & pairs.present)
    total_sizes = np.add(*pairs.features(sets.sizes, selected))
    # Two unequal values of one item each have nothing in common.
    may_intersect = (total_sizes > 2) | pairs.equal[selected]
    selected, total_sizes = selected[may_intersect], total_sizes[may_intersect]

    n_shared = np.where(pairs.equal[selected], total_sizes / 2, 0)
    unequal = np.flatnonzero(pairs.unequal[selected])
    left, right = pairs.value_codes(selected[unequal])
    n_shared[unequal] = sets.matrix[left].multiply(sets.matrix[right]).sum(axis=1)
    intersects = n_shared > 0
    return selected[intersects], (n_shared / (total_sizes - n_shared))[intersects]


def shared_items(pairs: ValuePairs, condition: Condition) -> Measured:
    """Of the items that either list has, the share that both have.

    Equal lists are included, since a companion can be equal where its main column is not.
    """
    return _jaccard(pairs, pairs.values.item_sets)


def item_edits(pairs: ValuePairs, condition: Condition) -> Measured:
    """Whether the first or last item of one list is a few edits from that of the other.

    Only pairs count in which some list has several items.
    """
    sets = pairs.values.item_sets
    selected = np.flatnonzero((np.maximum(*pairs.features(sets.sizes)) > 1) & pairs.unequal)
    left_ends, right_ends = (sets.end_items[:, codes] for codes in pairs.value_codes(selected))
    # Each pair of lists gives four pairs of items, whose codes serve as their rows.
    item_pairs = Pairs.from_rows(left_ends[[0, 0, 1, 1]].ravel(), right_ends[[0, 1, 0, 1]].ravel())
    item_values = ValuePairs(sets.items, item_pairs.rows, item_pairs, pairs.column)
    close_items, _ = edits(item_values, condition)
    return _at_limit(np.unique(np.tile(selected, 4)[close_items]), condition)


def nickname(pairs: ValuePairs, condition: Condition) -> Measured:
    """Whether one name is short for the other, or both are for a third."""
    selected, _ = _jaccard(pairs, pairs.values.formal_names(pairs.column.nicknames))
    return _at_limit(selected, condition)


def kilometres(pairs: ValuePairs, condition: Condition) -> Measured:
    """The great-circle distance between locations."""
    chords = np.sqrt(sum(np.subtract(*pairs.features(axis)) ** 2 for axis in pairs.values.points))
    return _up_to(condition.limit, 2 * _EARTH_RADIUS_KM * np.arcsin(np.minimum(chords / 2, 1)))


def difference(pairs: ValuePairs, condition: Condition) -> Measured:
    """The absolute difference between numbers."""
    return _up_to(condition.limit, np.abs(np.subtract(*pairs.features(pairs.values.numbers))))


def days(pairs: ValuePairs, condition: Condition) -> Measured:
    """The number of days between dates."""
    return _up_to(condition.limit, np.abs(np.subtract(*pairs.features(pairs.values.days))))


def _differing_date_bits(pairs: ValuePairs) -> Array:
    return np.bitwise_xor(*pairs.features(pairs.values.date_digits))


def date_digits(pairs: ValuePairs, condition: Condition) -> Measured:
    """The number of digits in which dates differ."""
    bits = _differing_date_bits(pairs)
    # The four bits of each digit are folded into its lowest.
    n_digits = np.bitwise_count((bits | bits >> 1 | bits >> 2 | bits >> 3) & 0x11111111)
    selected = np.flatnonzero((n_digits <= condition.limit) & pairs.unequal)
    return selected, n_digits[selected]


def date_parts(pairs: ValuePairs, condition: Condition) -> Measured:
    """How many of year, month and day differ."""
    bits = _differing_date_bits(pairs)
    n_parts = (bits & YEAR_BITS > 0).view(np.int8) + (bits & MONTH_BITS > 0) + (bits & DAY_BITS > 0)
    selected = np.flatnonzero((n_parts <= condition.limit) & pairs.unequal)
    return selected, n_parts[selected]


def less_precise(pairs: ValuePairs, condition: Condition) -> Measured:
    """Whether dates agree on the year, and on whichever other parts both have."""
    known_bits = np.bitwise_and(*pairs.features(pairs.values.known_date_bits))
    agree = _differing_date_bits(pairs) & known_bits == 0
    return _at_limit(np.flatnonzero(agree & (known_bits & YEAR_BITS > 0)), condition)


def day_for_month(pairs: ValuePairs, condition: Condition) -> Measured:
    """Whether one date is the other with day and month swapped."""
    left, right = pairs.features(pairs.values.date_digits)
    swapped = right & YEAR_BITS | (right & DAY_BITS) << 8 | (right & MONTH_BITS) >> 8
    return _at_limit(np.flatnonzero(left == swapped), condition)


def crosswise(first: ValuePairs, second: ValuePairs, first_as_second: Array) -> Measured:
    """How alike two columns are if one record has them swapped.

    A pair counts if one record's first value equals the other's second. Its measurement is the
    Jaro-Winkler similarity of the two values that remain. ``first_as_second`` has, for each value
    of the first column, its code in the second, or -1.
    """
    has_left_first = first_as_second.take(first.left) == second.right
    has_right_first = first_as_second.take(first.right) == second.left
    selected = np.flatnonzero(has_left_first | has_right_first)
    selected = selected[first.present[selected] & second.present[selected]]
    first_left, first_right = first.value_codes(selected)
    second_left, second_right = second.value_codes(selected)
    return selected, process.cpdist(
        first.values.strings(np.where(has_left_first[selected], first_right, first_left)),
        second.values.strings(np.where(has_left_first[selected], second_left, second_right)),
        scorer=JaroWinkler.similarity,
        dtype=np.float64,
    )


def by_function(pairs: ValuePairs, function: Callable[[str, str], int], highest: int) -> Measured:
    """The level that a user's function gives. It sees each distinct pair of values once."""
    selected, n_values = np.flatnonzero(pairs.unequal), len(pairs.values)
    left, right = pairs.value_codes(selected)
    distinct, inverse = np.unique(left.astype(np.int64) * n_values + right, return_inverse=True)
    strings = map(pairs.values.strings, np.divmod(distinct, n_values))
    levels = [function(*sorted(values)) for values in zip(*strings, strict=True)]
    if invalid_levels := set(levels) - set(range(highest + 1)):
        level = invalid_levels.pop()
        # Text could be a record's value, which a message must not show.
        result = f"a {type(level).__name__}" if isinstance(level, str | tuple) else repr(level)
        raise DataError(f"A function returned {result}, not a level from 0 to {highest}.")
    return selected, np.array(levels, dtype=np.int8)[inverse]


# The measures that need only one column and a condition, by name.
MEASURES: dict[str, Callable[[ValuePairs, Condition], Measured]] = {
    measure.__name__: measure
    for measure in (
        same_start,
        jaro_winkler,
        edits,
        cosine,
        difference,
        days,
        date_digits,
        date_parts,
        day_for_month,
        less_precise,
        initial,
        nickname,
        shared_items,
        item_edits,
        kilometres,
    )
}
# These measures must reach their limit. All others are distances, which must not exceed it.
SIMILARITIES = ("same_start", "jaro_winkler", "cosine", "shared_items", "crosswise", "function")
