"""Pairs as the user sees them: with ids, scores in bits and probabilities.

Nothing is fitted or decided here. A judge reports what a finished fit and its decision say of any
pair, for the tables of the results, for review samples and for explanations.
"""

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
    """Gives any compared pair its score under a fit, and its probability under the decision."""

    pair_scorer: PairScorer
    decision: Decision

    @property
    def schema(self) -> Schema:
        """The fields and files."""
        return self.pair_scorer.schema

    def scores_and_probabilities(self, batch: Batch) -> tuple[Array, Array]:
        """Each pair's score in bits, and its probability."""
        log_ratios = self.pair_scorer.score(batch)
        return log_ratios / math.log(2), self.decision.probability(*batch.keys, log_ratios)

    def pairs_as_arrow(self, batch: Batch, least_probability: float) -> Any:
        """An Arrow table of the pairs with at least this probability, and their levels."""
        bits, probability = self.scores_and_probabilities(batch)
        is_shown = probability >= least_probability
        batch = batch.take(is_shown)
        codes = self.schema.levels_of(batch.patterns)[batch.places]
        levels_by_field = decode_patterns(self.schema.fields, codes)
        return pa.table(
            _id_columns(self.schema, batch)
            | {"score": bits[is_shown], "probability": probability[is_shown]}
            | {str(name): pa.array(levels) for name, levels in levels_by_field.items()}
        )


def listed_pairs_as_arrow(scorer: PairScorer, batch: Batch, probability: Array) -> Any:
    """An Arrow table of the ids and scores of pairs, and of their given probabilities."""
    bits = scorer.score(batch) / math.log(2)
    return pa.table(_id_columns(scorer.schema, batch) | {"score": bits, "probability": probability})


def _id_columns(schema: Schema, batch: Batch) -> dict[str, Any]:
    """The ids of the pairs' records, and their files if those have names.

    The record of the earlier file is on the left, and within a file the one with the lesser id.
    """
    records, left, right = batch.records, batch.left, batch.right
    if schema.pairing.is_between_two_files and not schema.has_file_names:
        return {"left_id": records.ids_of(left, 0), "right_id": records.ids_of(right, 1)}
    ids, sources = records.all_ids, records.sources
    has_lesser_id = np.asarray(pc.less(ids.take(left), ids.take(right)))
    is_in_order = np.where(sources[left] == sources[right], has_lesser_id, left < right)
    left, right = np.where(is_in_order, [left, right], [right, left])
    columns = {}
    for side, rows in (("left", left), ("right", right)):
        if schema.has_file_names:
            columns[f"{side}_file"] = pa.array(schema.file_names).take(sources[rows])
        columns[f"{side}_id"] = ids.take(rows)
    return columns
