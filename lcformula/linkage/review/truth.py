"""Links against a complete truth."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from lcformula.exceptions import DataError
from lcformula.linkage.engines.interface import Comparisons
from lcformula.linkage.model.scoring import Scorer
from lcformula.linkage.records.text import as_arrow, as_text
from lcformula.tables.document import Summarised, Summary, facts

_IDS = ["left_id", "right_id"]


def _share(part: int, whole: int) -> float:
    return part / whole if whole else float("nan")


@dataclass(frozen=True, repr=False)
class TruthEvaluation(Summarised):
    """Counts of pairs, and the rates that follow. ``recall`` and ``f1`` are over all true pairs."""

    links: int
    true_links: int
    true_candidates: int
    true_pairs: int

    @property
    def precision(self) -> float:
        return _share(self.true_links, self.links)

    @property
    def recall(self) -> float:
        return _share(self.true_links, self.true_pairs)

    @property
    def recall_among_candidates(self) -> float:
        return _share(self.true_links, self.true_candidates)

    @property
    def f1(self) -> float:
        return _share(2 * self.true_links, self.links + self.true_pairs)

    def summary(self) -> Summary:
        found, among = f"{self.true_links:,} of", self.recall_among_candidates
        lines = {
            "Precision": f"{self.precision:.4f} ({found} {self.links:,} links)",
            "Recall among candidates": f"{among:.4f} ({found} {self.true_candidates:,})",
            "Recall overall": f"{self.recall:.4f} ({found} {self.true_pairs:,} true pairs)",
            "F1 overall": f"{self.f1:.4f}",
        }
        return Summary("Links against the truth", {"": facts(lines)})


def against_truth(
    truth: Any, links: pd.DataFrame, comparisons: Comparisons, scorer: Scorer
) -> TruthEvaluation:
    is_link = scorer.schema.pairing.between
    true = _as_text(_true_pairs(truth, is_link), is_link).drop_duplicates()
    found = len(true.merge(_as_text(links, is_link)))
    return TruthEvaluation(
        len(links), found, comparisons.count_among_candidates(scorer, true), len(true)
    )


def _true_pairs(truth: Any, is_link: bool) -> pd.DataFrame:
    if isinstance(truth, pd.DataFrame) and set(_IDS) <= set(truth.columns):
        return truth
    entities = list(truth) if isinstance(truth, tuple | list) else [truth]
    if len(entities) != 1 + is_link or not all(isinstance(own, pd.Series) for own in entities):
        raise DataError(
            "Give a filled-in review sample, a table of true pairs with left_id and right_id, or "
            "each record's true entity as a Series indexed by id, one for each file."
        )
    sides = [
        own.dropna().rename("entity").rename_axis(name).reset_index()
        for own, name in zip((entities[0], entities[-1]), _IDS, strict=True)
    ]
    return sides[0].merge(sides[1], on="entity")


def _as_text(pairs: pd.DataFrame, is_link: bool) -> pd.DataFrame:
    """Ids as text. Within one file a pair has no direction, and a record is no pair with itself."""
    left, right = (as_text(as_arrow(pairs[name]), name).to_pandas() for name in _IDS)
    if is_link:
        return pd.DataFrame({"left_id": left, "right_id": right})
    ordered = pd.DataFrame(
        {"left_id": left.where(left < right, right), "right_id": right.where(left < right, left)}
    )
    return ordered[left != right]
