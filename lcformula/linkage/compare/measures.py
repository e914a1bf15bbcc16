"""Fast measures of how alike two values are.

Each takes pairs of values and the loosest condition that any level sets. It returns the places of
the pairs that may meet that condition, and their measurements.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from rapidfuzz import process
from rapidfuzz.distance import OSA, JaroWinkler

from lcformula._typing import Array
from lcformula.exceptions import DataError
from lcformula.linkage.compare.pairs import Pairs, ValuePairs
from lcformula.linkage.records.values import ItemSets
from lcformula.linkage.schema.comparisons import Condition

Measured = tuple[Array, Array]

# A measurement this close to its limit meets it, however the arithmetic was rounded.
SLACK = 1e-9
_EARTH_RADIUS = 6371.0


def _all_meet(selected: Array, condition: Condition) -> Measured:
    return selected, np.full(len(selected), condition.limit)


def _most_in_common(bag: Array, other_bag: Array, length: Array, other_length: Array) -> Array:
    """A bit in one bag and not in the other is a character without a partner."""
    shared = bag & other_bag
    return np.minimum(
        length - np.bitwise_count(bag ^ shared), other_length - np.bitwise_count(other_bag ^ shared)
    )


def _on_strings(pairs: ValuePairs, selected: Array, scorer: Any, cutoff: float) -> Array:
    left, right = map(pairs.values.strings, pairs.value_codes(selected))
    return process.cpdist(left, right, scorer=scorer, dtype=np.float64, score_cutoff=cutoff)


def same_start(pairs: ValuePairs, condition: Condition) -> Measured:
    """The values begin with the same so many characters."""
    starts = pairs.features(pairs.values.starts(int(condition.limit)))
    return _all_meet(np.flatnonzero(np.equal(*starts) & pairs.unequal), condition)


def jaro_winkler(pairs: ValuePairs, condition: Condition) -> Measured:
    least = condition.limit
    left, right = pairs.features(pairs.values.lengths)
    common = _most_in_common(*pairs.bags, left, right)
    # Jaro's is at most (c/l + c/r + 1) / 3. A common start adds up to 0.4 of what it lacks.
    lowest_jaro = max((least - 0.4) / 0.6, min(least, 0.7))
    reach = common * (left + right).astype(np.float32)
    product = left * right.astype(np.float32)
    near = np.flatnonzero((reach >= product * np.float32(3 * lowest_jaro - 1.001)) & pairs.unequal)
    same_initial = np.equal(*pairs.features(pairs.values.starts(1), near))
    near = near[same_initial | (reach[near] >= product[near] * np.float32(3 * least - 1.001))]
    return near, _on_strings(pairs, near, JaroWinkler.similarity, max(least - 0.001, 0))


def edits(pairs: ValuePairs, condition: Condition) -> Measured:
    """Insertions, deletions, replacements, and exchanges of two neighbours."""
    most = int(condition.limit)
    odd_characters = np.bitwise_count(np.bitwise_xor(*pairs.bags))
    near = np.flatnonzero((odd_characters <= 2 * min(most, 32)) & pairs.unequal)
    lengths = pairs.features(pairs.values.lengths, near)
    longest = np.maximum(*lengths)
    allowed = np.where(longest >= condition.shortest, most, 0)
    if condition.characters_each:
        allowed = np.minimum(allowed, (longest - 2) // condition.characters_each + 1)
    left_bags, right_bags = pairs.bags
    possible = longest - _most_in_common(left_bags[near], right_bags[near], *lengths) <= allowed
    near, allowed = near[possible], allowed[possible]
    distance = _on_strings(pairs, near, OSA.distance, most)
    return near[distance <= allowed], distance[distance <= allowed]


def cosine(pairs: ValuePairs, condition: Condition) -> Measured:
    """Of the values' character trigrams, each weighted by its rarity."""
    assert pairs.column.vocabulary is not None
    vectors = pairs.values.vectors(pairs.column.vocabulary)
    may_reach = vectors.may_reach(condition.limit, pairs.codes, pairs.pairs.left, pairs.pairs.right)
    possible = np.flatnonzero(may_reach & pairs.unequal)
    similarity = vectors.cosines(*pairs.value_codes(possible))
    near = similarity + SLACK >= condition.limit
    return possible[near], similarity[near]


def initial(pairs: ValuePairs, condition: Condition) -> Measured:
    """One value is the first letter of the other."""
    alike = same_start(pairs, condition)[0]
    return _all_meet(
        alike[np.minimum(*pairs.features(pairs.values.lengths, alike)) == 1], condition
    )


def _shared_items(pairs: ValuePairs, items: ItemSets) -> Measured:
    """Of the items that either value has, the share that both have."""
    near = np.flatnonzero(np.bitwise_and(*pairs.features(items.bags)).astype(bool) & pairs.present)
    sizes = np.add(*pairs.features(items.sizes, near))
    is_open = (sizes > 2) | pairs.equal[near]
    near, sizes = near[is_open], sizes[is_open]
    shared = np.where(pairs.equal[near], sizes / 2, 0)
    unequal = np.flatnonzero(pairs.unequal[near])
    left, right = pairs.value_codes(near[unequal])
    shared[unequal] = items.matrix[left].multiply(items.matrix[right]).sum(axis=1)
    return near[shared > 0], (shared / (sizes - shared))[shared > 0]


def shared_items(pairs: ValuePairs, condition: Condition) -> Measured:
    return _shared_items(pairs, pairs.values.items)


def item_edits(pairs: ValuePairs, condition: Condition) -> Measured:
    """Where either value has several items, the edits between a first or last one of each."""
    items = pairs.values.items
    several = np.flatnonzero((np.maximum(*pairs.features(items.sizes)) > 1) & pairs.unequal)
    left, right = (items.ends[:, codes] for codes in pairs.value_codes(several))
    ends = Pairs.of_rows(np.repeat(left, 2, axis=0).ravel(), np.tile(right, (2, 1)).ravel())
    near = edits(ValuePairs(items.values, ends.rows, ends, pairs.column), condition)[0]
    return _all_meet(np.unique(np.tile(several, 4)[near]), condition)


def nickname(pairs: ValuePairs, condition: Condition) -> Measured:
    """One name is short for the other, or both are for a third."""
    return _all_meet(
        _shared_items(pairs, pairs.values.formal_names(pairs.column.nicknames))[0], condition
    )


def kilometres(pairs: ValuePairs, condition: Condition) -> Measured:
    """The distance along the earth's surface."""
    chords = np.sqrt(sum(np.subtract(*pairs.features(axis)) ** 2 for axis in pairs.values.points))
    distances = 2 * _EARTH_RADIUS * np.arcsin(np.minimum(chords / 2, 1))
    near = np.flatnonzero(distances <= condition.limit + SLACK)
    return near, distances[near]


def difference(pairs: ValuePairs, condition: Condition) -> Measured:
    return _gaps(pairs, pairs.values.numbers, condition.limit)


def days(pairs: ValuePairs, condition: Condition) -> Measured:
    return _gaps(pairs, pairs.values.days, condition.limit)


def _gaps(pairs: ValuePairs, positions: Array, widest: float) -> Measured:
    gaps = np.abs(np.subtract(*pairs.features(positions)))
    near = np.flatnonzero(gaps <= widest + SLACK)
    return near, gaps[near]


def _differing_digits(pairs: ValuePairs) -> Array:
    """A bit for each digit of yyyymmdd that differs."""
    apart = np.bitwise_xor(*pairs.features(pairs.values.date_digits))
    return (apart | apart >> 1 | apart >> 2 | apart >> 3) & 0x11111111


def date_digits(pairs: ValuePairs, condition: Condition) -> Measured:
    """How many digits of two dates differ."""
    differing = np.bitwise_count(_differing_digits(pairs))
    near = np.flatnonzero((differing <= condition.limit) & pairs.unequal)
    return near, differing[near]


def date_parts(pairs: ValuePairs, condition: Condition) -> Measured:
    """How many of year, month and day differ."""
    apart = np.bitwise_xor(*pairs.features(pairs.values.date_digits))
    parts = (apart > 0xFFFF).view(np.int8) + (apart & 0xFF00 > 0) + (apart & 0xFF > 0)
    near = np.flatnonzero((parts <= condition.limit) & pairs.unequal)
    return near, parts[near]


def less_precise(pairs: ValuePairs, condition: Condition) -> Measured:
    """Two dates agree on the year, and on whichever other parts both have."""
    known = np.bitwise_and(*pairs.features(pairs.values.known_digits))
    apart = np.bitwise_xor(*pairs.features(pairs.values.date_digits))
    return _all_meet(np.flatnonzero((apart & known == 0) & (known > 0xFFFF)), condition)


def day_for_month(pairs: ValuePairs, condition: Condition) -> Measured:
    """One date is the other with day and month swapped."""
    left, right = pairs.features(pairs.values.date_digits)
    swapped = right & 0xFFFF0000 | (right & 0xFF) << 8 | (right >> 8) & 0xFF
    return _all_meet(np.flatnonzero(left == swapped), condition)


def crosswise(first: ValuePairs, second: ValuePairs, first_as_second: Array) -> Measured:
    """Where two columns agree crosswise exactly one way, Jaro-Winkler's similarity the other way.

    ``first_as_second`` has, for each value of the first column, its code in the second, or -1.
    """
    one_way = first_as_second.take(first.left) == second.right
    crossed = np.flatnonzero(one_way | (first_as_second.take(first.right) == second.left))
    crossed = crossed[first.present[crossed] & second.present[crossed]]
    first_left, first_right = first.value_codes(crossed)
    second_left, second_right = second.value_codes(crossed)
    return crossed, process.cpdist(
        first.values.strings(np.where(one_way[crossed], first_right, first_left)),
        second.values.strings(np.where(one_way[crossed], second_left, second_right)),
        scorer=JaroWinkler.similarity,
        dtype=np.float64,
    )


def by_function(pairs: ValuePairs, function: Callable[[str, str], int], highest: int) -> Measured:
    """The level that a user's function gives. It is called once for each two values."""
    unequal, size = np.flatnonzero(pairs.unequal), len(pairs.values)
    left, right = pairs.value_codes(unequal)
    distinct, inverse = np.unique(left.astype(np.int64) * size + right, return_inverse=True)
    strings = map(pairs.values.strings, np.divmod(distinct, size))
    levels = [function(*sorted(both)) for both in zip(*strings, strict=True)]
    for level in set(levels) - set(range(highest + 1)):
        found = f"a {type(level).__name__}" if isinstance(level, str | tuple) else repr(level)
        raise DataError(f"A function returned {found}, not a level from 0 to {highest}.")
    return unequal, np.array(levels, dtype=np.int8)[inverse]


# The measures of one column. Those that are no similarity must not pass their limit.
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
SIMILARITIES = ("same_start", "jaro_winkler", "cosine", "shared_items", "crosswise", "function")
