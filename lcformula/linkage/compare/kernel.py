"""The comparison kernel, which threads and Spark partitions share: pairs in, patterns out."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

import numpy as np
import pyarrow.compute as pc

from lcformula._typing import Array
from lcformula.linkage.compare import measures
from lcformula.linkage.compare.conditions import condition_levels
from lcformula.linkage.compare.measures import MEASURES, SIMILARITIES, TOLERANCE, Measured
from lcformula.linkage.compare.pairs import Pairs, ValuePairs
from lcformula.linkage.records.coded import Records
from lcformula.linkage.records.placeholders import compared_codes
from lcformula.linkage.schema.comparisons import Condition, FieldComparison
from lcformula.linkage.schema.schema import Schema

# The result of the measure "crosswise", by the names of its two columns.
Crossings = Mapping[frozenset[str], Measured]


class Kernel:
    """Compares pairs of some records on all the fields of a schema."""

    def __init__(self, records: Records, schema: Schema):
        self.records, self.schema = records, schema
        self._dtype = np.int32 if schema.possible_patterns <= np.iinfo(np.int32).max else np.int64
        # A record's fields lie side by side, so that one fetch from memory brings them all.
        self._codes = np.column_stack(
            [compared_codes(records, schema, name) for name in schema.compared_columns]
        )
        swappable_columns = {
            tuple(sorted((comparison.name, other)))
            for comparison in schema.comparisons
            for other in comparison.columns[1:]
        }
        self._translations = {names: self._translation(*names) for names in swappable_columns}

    def _translation(self, first: str, second: str) -> Array:
        """For each value of the first column, its code in the second, or -1 if blank or absent."""
        texts = (self.records.columns[name].values.text for name in (first, second))
        codes = np.array(pc.index_in(*texts).fill_null(-1))
        codes[0] = -1
        return codes

    def prepare(self) -> None:
        """Derive all the features of the values that the measures need, by comparing no pairs."""
        no_rows = np.zeros(0, dtype=int)
        self.patterns(Pairs.from_rows(no_rows, no_rows))

    def patterns(self, pairs: Pairs) -> Array:
        """The pattern of each pair, as one number whose digits ``Schema.radices`` describes."""
        schema = self.schema
        columns = self._value_pairs(pairs)
        crossings = {
            frozenset((first, second)): measures.crosswise(columns[first], columns[second], codes)
            for (first, second), codes in self._translations.items()
        }
        patterns: Array = np.zeros(len(pairs.left), dtype=self._dtype)
        if len(schema.pairing.strata) > 1:
            patterns += schema.pairing.stratum_numbers[
                pairs.left_and_right(self.records.sources[pairs.rows])
            ]
        for comparison, radix in zip(schema.comparisons, schema.radices.tolist(), strict=True):
            patterns *= radix
            if comparison.user_conditions:
                patterns += condition_levels(comparison, columns, schema.pairing) + np.int8(1)
            else:
                levels = _levels(comparison, columns, crossings)
                # Popping the column frees its arrays before the next field makes more.
                patterns += (levels + np.int8(1)) * columns.pop(comparison.name).present
        return patterns

    def _value_pairs(self, pairs: Pairs) -> dict[str, ValuePairs]:
        """The values of the pairs in every compared column, by its name."""
        codes_by_column = np.ascontiguousarray(self._codes.take(pairs.rows, axis=0).T)
        columns = {}
        for name, codes in zip(self.schema.compared_columns, codes_by_column, strict=True):
            values = self.records.columns[name].values
            columns[name] = ValuePairs(values, codes, pairs, self.schema.columns[name])
        return columns


class SparseKernel(Kernel):
    """A kernel for few pairs among many records, which derives features only of their values."""

    def __init__(self, records: Records, schema: Schema):
        # The base class would set up arrays for all the records, which is the cost to avoid.
        self.records, self.schema = records, schema

    def patterns(self, pairs: Pairs) -> Array:
        rows, places = np.unique(pairs.left_and_right(pairs.rows), return_inverse=True)
        kernel = Kernel(self.records.take(rows), self.schema)
        return kernel.patterns(Pairs(np.arange(len(rows)), *places.reshape(2, -1)))


def _levels(
    comparison: FieldComparison, columns: Mapping[str, ValuePairs], crossings: Crossings
) -> Array:
    """Each pair's level in one field. That of a pair with a blank means nothing."""
    levels = columns[comparison.name].equal * np.int8(comparison.field.top)
    for condition, level_limits in _limits_by_measure(comparison).items():
        # With this sign, more is closer for similarities and distances alike.
        sign = 1 if condition.measure in SIMILARITIES else -1
        loosest = condition._replace(limit=sign * min(sign * limit for _, limit in level_limits))
        for selected, measurements in _measure(comparison, loosest, columns, crossings):
            closeness = sign * measurements.astype(float) + TOLERANCE
            best_levels = levels[selected]
            for level, limit in level_limits:
                best_levels = np.maximum(best_levels, (closeness >= sign * limit) * np.int8(level))
            levels[selected] = best_levels
    if comparison.veto:
        levels[columns[comparison.companion_name(comparison.veto)].unequal] = 0
    return levels


def _limits_by_measure(comparison: FieldComparison) -> dict[Condition, list[tuple[int, float]]]:
    """The numbers and limits of the levels, grouped by conditions that differ only in their limit.

    Each measure can then be taken once, for all the levels that use it.
    """
    groups = defaultdict(list)
    for number, level in enumerate(comparison.partial_levels, 1):
        for condition in level.conditions:
            groups[condition._replace(limit=0)].append((number, condition.limit))
    return groups


def _measure(
    comparison: FieldComparison,
    condition: Condition,
    columns: Mapping[str, ValuePairs],
    crossings: Crossings,
) -> Iterator[Measured]:
    """The measurements for a condition. "crosswise" gives one set for each swappable column."""
    if condition.measure == "crosswise":
        for other in comparison.columns[1:]:
            yield crossings[frozenset((comparison.name, other))]
        return
    if condition.companion:
        values = columns[comparison.companion_name(condition.companion)]
    else:
        values = columns[comparison.name]
    if comparison.function is not None:
        yield measures.by_function(values, comparison.function, len(comparison.partial_levels))
    else:
        yield MEASURES[condition.measure](values, condition)
