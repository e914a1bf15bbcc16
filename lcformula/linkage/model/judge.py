"""Pairs as the user sees them: with ids, scores and probabilities."""

import math
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from lcformula._typing import Array
from lcformula.linkage.blocking.chunks import Batch
from lcformula.linkage.model.scoring import Weigher
from lcformula.linkage.resolve.decision import Decision
from lcformula.linkage.schema.schema import Schema
from lcformula.patterns.fields import decode_patterns


class Judge(NamedTuple):
    """Scores any compared pairs, and says how probable they are."""

    weigher: Weigher
    decision: Decision

    @property
    def schema(self) -> Schema:
        return self.weigher.schema

    def weigh(self, batch: Batch) -> tuple[Array, Array]:
        """Each pair's score in bits, and its probability."""
        log_ratios = self.weigher.score(batch)
        return log_ratios / math.log(2), self.decision.probability(*batch.keys, log_ratios)

    def rows(self, batch: Batch, least: float = 0.0, levels: bool = False) -> Any:
        """An Arrow table of the pairs with at least this probability, perhaps with their levels."""
        bits, probability = self.weigh(batch)
        batch, chosen = batch.take(probability >= least), probability >= least
        left = batch.records.ids_of(batch.left, 0)
        right = batch.records.ids_of(batch.right, len(self.schema.sources) - 1)
        if not self.schema.pairing.between:
            is_in_order = pc.less(left, right)
            left, right = pc.if_else(is_in_order, left, right), pc.if_else(is_in_order, right, left)
        columns = {
            "left_id": left,
            "right_id": right,
            "score": bits[chosen],
            "probability": probability[chosen],
        }
        if levels:
            codes = self.schema.levels_of(batch.patterns)[batch.places]
            columns |= {
                str(name): pa.array(found)
                for name, found in decode_patterns(self.schema.fields, codes).items()
            }
        return pa.table(columns)
