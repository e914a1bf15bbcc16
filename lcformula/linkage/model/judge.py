"""Pairs as the user sees them: with ids, scores and probabilities."""

import math
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lcformula._typing import Array
from lcformula.linkage.blocking.chunks import Batch
from lcformula.linkage.model.scoring import PairScorer
from lcformula.linkage.resolve.decision import Decision
from lcformula.linkage.schema.schema import Schema
from lcformula.patterns.fields import decode_patterns


class Judge(NamedTuple):
    """Scores any compared pairs, and says how probable they are."""

    weigher: PairScorer
    decision: Decision

    @property
    def schema(self) -> Schema:
        return self.weigher.schema

    def weigh(self, batch: Batch) -> tuple[Array, Array]:
        """Each pair's score in bits, and its probability."""
        log_ratios = self.weigher.score(batch)
        return log_ratios / math.log(2), self.decision.probability(*batch.keys, log_ratios)

    def rows(self, batch: Batch, least: float) -> Any:
        """An Arrow table of the pairs with at least this probability, with their levels."""
        bits, probability = self.weigh(batch)
        batch, chosen = batch.take(probability >= least), probability >= least
        codes = self.schema.levels_of(batch.patterns)[batch.places]
        levels = decode_patterns(self.schema.fields, codes).items()
        return pa.table(
            _ends(self.schema, batch)
            | {"score": bits[chosen], "probability": probability[chosen]}
            | {str(name): pa.array(found) for name, found in levels}
        )


def listed_rows(weigher: PairScorer, batch: Batch, probability: Array) -> Any:
    """An Arrow table of pairs whose probabilities are known."""
    bits = weigher.score(batch) / math.log(2)
    return pa.table(_ends(weigher.schema, batch) | {"score": bits, "probability": probability})


def _ends(schema: Schema, batch: Batch) -> dict[str, Any]:
    """The ids and any files of the pairs, with the earlier file and then the lesser id left."""
    records, left, right = batch.records, batch.left, batch.right
    if schema.pairing.between and not schema.has_file_names:
        return {"left_id": records.ids_of(left, 0), "right_id": records.ids_of(right, 1)}
    ids, sources = records.all_ids, records.sources
    is_lesser = np.asarray(pc.less(ids.take(left), ids.take(right)))
    is_in_order = np.where(sources[left] == sources[right], is_lesser, left < right)
    ends, columns = np.where(is_in_order, [left, right], [right, left]), {}
    for side, rows in zip(("left", "right"), ends, strict=True):
        if schema.has_file_names:
            columns[f"{side}_file"] = pa.array(schema.file_names).take(sources[rows])
        columns[f"{side}_id"] = ids.take(rows)
    return columns
