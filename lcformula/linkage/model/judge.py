"""Pairs as the user sees them: with ids, scores and probabilities."""

import math
from typing import Any, NamedTuple

import numpy as np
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
        columns = self._ends(batch) | {"score": bits[chosen], "probability": probability[chosen]}
        if levels:
            codes = self.schema.levels_of(batch.patterns)[batch.places]
            columns |= {
                str(name): pa.array(found)
                for name, found in decode_patterns(self.schema.fields, codes).items()
            }
        return pa.table(columns)

    def _ends(self, batch: Batch) -> dict[str, Any]:
        """The ids and any files of the pairs, with the earlier file and then the lesser id left."""
        records, left, right = batch.records, batch.left, batch.right
        if self.schema.pairing.between and not self.schema.has_file_names:
            return {"left_id": records.ids_of(left, 0), "right_id": records.ids_of(right, 1)}
        ids, sources = records.all_ids, records.sources
        is_lesser = np.asarray(pc.less(ids.take(left), ids.take(right)))
        is_in_order = np.where(sources[left] == sources[right], is_lesser, left < right)
        ends, columns = np.where(is_in_order, [left, right], [right, left]), {}
        for side, rows in zip(("left", "right"), ends, strict=True):
            if self.schema.has_file_names:
                columns[f"{side}_file"] = pa.array(self.schema.file_names).take(sources[rows])
            columns[f"{side}_id"] = ids.take(rows)
        return columns
