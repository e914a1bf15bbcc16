"""The comparison kernel, which threads and Spark partitions share: pairs in, patterns out."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

import numpy as np
import pyarrow.compute as pc

from lcformula._typing import Array
from lcformula.linkage.compare import measures
from lcformula.linkage.compare.conditions import condition_levels
from lcformula.linkage.compare.measures import MEASURES, SIMILARITIES, SLACK, Measured
from lcformula.linkage.compare.pairs import Pairs, ValuePairs
from lcformula.linkage.records.coded import Records
from lcformula.linkage.records.placeholders import compared_codes
from lcformula.linkage.schema.comparisons import Condition, FieldComparison
from lcformula.linkage.schema.schema import Schema

Crossings = Mapping[frozenset[str], Measured]


class Kernel:
    """Compares pairs of some records."""

    def __init__(self, records: Records, schema: Schema):
        self.records, self.schema = records, schema
        self._dtype = np.int32 if schema.possible_patterns < 2**31 else np.int64
        # A record's fields lie side by side, so that one fetch from memory brings them all.
        self._codes = np.column_stack(
            [compared_codes(records, schema, name) for name in schema.compared]
        )
        swappable = {
            tuple(sorted((comparison.name, other)))
            for comparison in schema.comparisons
            for other in comparison.columns[1:]
        }
        self._translations = {names: self._translation(*names) for names in swappable}

    def _translation(self, first: str, second: str) -> Array:
        """For each value of the first column, its code in the second, or -1."""
        texts = (self.records.columns[name].values.text for name in (first, second))
        codes = np.array(pc.index_in(*texts).fill_null(-1))
        codes[0] = -1
        return codes

    def prepare(self) -> None:
        """Derive all that the measures need of the values, by comparing no pairs."""
        self.patterns(Pairs.of_rows(*np.zeros((2, 0), dtype=int)))

    def patterns(self, pairs: Pairs) -> Array:
        """The pattern of each pair, as one number."""
        by_field = np.ascontiguousarray(self._codes.take(pairs.rows, axis=0).T)
        columns = {
            name: ValuePairs(
                self.records.columns[name].values, codes, pairs, self.schema.columns[name]
            )
            for name, codes in zip(self.schema.compared, by_field, strict=True)
        }
        crossings = {
            frozenset((first, second)): measures.crosswise(columns[first], columns[second], codes)
            for (first, second), codes in self._translations.items()
        }
        patterns: Array = np.zeros(len(pairs.left), dtype=self._dtype)
        if len(self.schema.pairing.strata) > 1:
            patterns += self.schema.pairing.stratum_numbers[
                pairs.ends(self.records.sources[pairs.rows])
            ]
        for comparison, radix in zip(
            self.schema.comparisons, self.schema.radices.tolist(), strict=True
        ):
            patterns *= radix
            if comparison.tests:
                patterns += condition_levels(comparison, columns, self.schema.pairing) + np.int8(1)
            else:
                levels = _levels(comparison, columns, crossings)
                patterns += (levels + np.int8(1)) * columns.pop(comparison.name).present
        return patterns


class SparseKernel(Kernel):
    """For few pairs among many records. It derives nothing of the values that no pair has."""

    def __init__(self, records: Records, schema: Schema):
        self.records, self.schema = records, schema

    def patterns(self, pairs: Pairs) -> Array:
        rows, places = np.unique(pairs.ends(pairs.rows), return_inverse=True)
        kernel = Kernel(self.records.take(rows), self.schema)
        return kernel.patterns(Pairs(np.arange(len(rows)), *places.reshape(2, -1)))


def _levels(
    comparison: FieldComparison, columns: Mapping[str, ValuePairs], crossings: Crossings
) -> Array:
    """Each pair's level. A measure is taken once, for all the levels that use it."""
    levels = columns[comparison.name].equal * np.int8(comparison.field.top)
    limits: dict[Condition, list[tuple[int, float]]] = defaultdict(list)
    for number, level in enumerate(comparison.partial, 1):
        for condition in level.conditions:
            limits[condition._replace(limit=0)].append((number, condition.limit))
    for condition, steps in limits.items():
        sign = 1 if condition.measure in SIMILARITIES else -1
        loosest = condition._replace(limit=sign * min(sign * limit for _, limit in steps))
        values = columns[
            comparison.companion(condition.companion) if condition.companion else comparison.name
        ]
        for places, measured in _measure(comparison, loosest, values, crossings):
            reached, closeness = levels[places], sign * measured.astype(float) + SLACK
            for number, limit in steps:
                reached = np.maximum(reached, (closeness >= sign * limit) * np.int8(number))
            levels[places] = reached
    if comparison.veto:
        levels[columns[comparison.companion(comparison.veto)].unequal] = 0
    return levels


def _measure(
    comparison: FieldComparison, condition: Condition, values: ValuePairs, crossings: Crossings
) -> Iterator[Measured]:
    if condition.measure == "crosswise":
        for other in comparison.columns[1:]:
            yield crossings[frozenset((comparison.name, other))]
    elif comparison.function is not None:
        yield measures.by_function(values, comparison.function, len(comparison.partial))
    else:
        yield MEASURES[condition.measure](values, condition)
