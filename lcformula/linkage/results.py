"""The results of a linkage."""

from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lcformula._typing import FilePath
from lcformula.decision.rule import describe_thresholds
from lcformula.diagnostics.evaluation import Evaluation
from lcformula.exceptions import DataError, listing
from lcformula.files.writing import refuse_overwriting, replacing, write_csv
from lcformula.linkage.blocking.report import BlockingReport
from lcformula.linkage.engines.interface import Comparisons, Engine
from lcformula.linkage.linking import Decided
from lcformula.linkage.model.scoring import Scorer
from lcformula.linkage.review import samples as clerical
from lcformula.linkage.review.truth import TruthEvaluation, against_truth
from lcformula.results.fitted import LatentClassResults
from lcformula.tables.document import Summarised, Summary, facts, number

OUTPUTS = ("links.csv", "review.csv", "clusters.csv", "model.json", "report.html")


class LinkageResults(Summarised):
    """Links, clusters, and the model behind them.

    Attributes
    ----------
    fit : LatentClassResults
    blocking : BlockingReport
    thresholds : Thresholds
        ``lower`` and ``upper``, in bits.
    """

    def __init__(
        self,
        engine: Engine,
        blocking: BlockingReport,
        comparisons: Comparisons,
        fit: LatentClassResults,
        scorer: Scorer,
        decided: Decided,
        one_to_one: bool,
        inputs: Sequence[FilePath],
        rescore: Callable[[LatentClassResults], "LinkageResults"],
    ):
        self.fit, self.blocking, self.one_to_one = fit, blocking, one_to_one
        self.thresholds, self.histogram = decided.thresholds, decided.histogram
        self._engine, self._comparisons, self._scorer = engine, comparisons, scorer
        self._decided, self._inputs, self._rescore = decided, inputs, rescore

    @cached_property
    def links(self) -> Any:
        """``left_id``, ``right_id``, ``score`` in bits and ``probability``."""
        return self._engine.table(self._decided.links)

    @cached_property
    def review(self) -> Any:
        """Pairs left to a person: those between two thresholds, and one-to-one ties."""
        return self._engine.table(self._decided.review)

    @cached_property
    def clusters(self) -> Any:
        """Every record's ``id`` and ``cluster``; for two files, also its ``file``."""
        return self._engine.clusters(self._decided.labels)

    @cached_property
    def pairs(self) -> Any:
        """Every candidate pair, as in ``links``, with its level on each field."""
        return self.pairs_above(0)

    def pairs_above(self, probability: float) -> Any:
        """The part of ``pairs`` with at least this probability."""
        return self._comparisons.pairs(self._scorer, probability)

    @property
    def errors(self) -> pd.Series:
        """The model's estimates of false links, missed links, and matches lost to blocking."""
        links, among_candidates = self._decided.links, self.histogram.masses[1].sum()
        true = links["probability"].sum()
        # Matches lost for each one caught: a ratio, so that a saved model carries it to new files.
        fit, lost_each = self.fit, 0.0
        if fit.has_second_class:
            matches, lost = fit.population[["matches", "matches_lost_to_blocking"]]
            lost_each = lost / max(matches - lost, 1e-12)
        queued = self._decided.review["probability"].sum()
        values = {
            "false_links": len(links) - true,
            "missed_among_candidates": max(among_candidates - true - queued, 0),
            "lost_to_blocking": among_candidates * lost_each,
        }
        return pd.Series(values, name="expected pairs")

    def summary(self) -> Summary:
        schema, links = self._engine.schema, self._decided.links
        linked = pd.concat([own["cluster"] for own in self._decided.labels]).value_counts()
        overview = {
            "Records": " and ".join(f"{size:,}" for size in self._engine.sizes),
            "Candidate pairs": f"{self._comparisons.candidates.sum():,}",
            "Links": f"{len(links):,} (one to one)" if self.one_to_one else f"{len(links):,}",
            "To review": f"{len(self._decided.review):,}",
            "Clusters of two or more": f"{(linked > 1).sum():,}",
            "Largest cluster": f"{linked.to_numpy().max(initial=1):,}",
            **describe_thresholds(self.thresholds, self._scorer.prior_bits),
            "Formula": self.fit.model.formula,
        }
        false, missed, lost = self.errors
        matches = self.histogram.masses[1].sum()
        errors = {
            "False links": _of(false, len(links), "links"),
            "Missed links": _of(missed, matches, "matches among the candidates"),
            "Lost to blocking": _of(lost, matches + lost, "matches") + ", by extrapolation",
        }
        compared = pd.DataFrame(
            {"comparison": [own.label for own in schema.comparisons]},
            pd.Index(
                [
                    " / ".join(dict.fromkeys(schema.columns[own.name].headers))
                    for own in schema.comparisons
                ],
                name="field",
            ),
        )
        for own in (self.fit.m, self.fit.u):
            compared[own.name] = own.reindex([field.name for field in schema.fields]).to_numpy()
        blocking = self.blocking.summary()
        tables = {
            "": facts(overview),
            "Estimated errors": facts(errors),
            "Fields": compared,
            **blocking.tables,
        }
        notes = [*self.fit.notes, *blocking.notes]
        if not len(links) and not len(self._decided.review):
            shown = (
                "the files show no matches"
                if schema.pairing.between
                else "the file shows no duplicates"
            )
            notes.insert(0, f"No links were found: {shown}.")
        if blanked := [name for name in schema.names if schema.columns[name].placeholders]:
            notes.append(f"Placeholder values were compared as blanks in {listing(blanked)}.")
        if schema.not_compared:
            notes.append(f"Columns not compared: {listing(schema.not_compared, 30)}.")
        notes.append(
            "Errors are what the model expects. Its intervals treat pairs as independent, which "
            "pairs that share a record are not, so they are too narrow. Check by clerical review."
        )
        return Summary("Record linkage", tables, notes)

    def report(self, path: FilePath | None = None, *, evaluation: Summarised | None = None) -> str:
        """One self-contained HTML page, with no personal values."""
        from lcformula.linkage.report import linkage_report

        refuse_overwriting([path], self._inputs)
        return linkage_report(self, path, evaluation)

    def save(self, directory: FilePath, *, evaluation: Summarised | None = None) -> None:
        """Write links.csv, review.csv, clusters.csv, model.json and report.html: all, or none."""
        if not isinstance(self.clusters, pd.DataFrame):
            raise DataError(
                "These tables are on Spark: write them with links.write and clusters.write."
            )
        paths = [Path(directory, name) for name in OUTPUTS]
        refuse_overwriting(paths, self._inputs)
        Path(directory).mkdir(parents=True, exist_ok=True)
        with replacing(*paths) as (links, review, clusters, model, report):
            for table, path in (
                (self.links, links),
                (self.review, review),
                (self.clusters, clusters),
            ):
                write_csv(table, path)
            self.fit.to_json(model)
            self.report(report, evaluation=evaluation)

    def review_sample(
        self, n: int = 300, path: FilePath | None = None, *, seed: int = 0
    ) -> pd.DataFrame:
        """A sample of candidates for people to judge, stratified by probability.

        Each row has two records side by side, its sampling weight, and a blank ``match`` to fill
        with yes or no. ``path`` gets it as CSV, and must not exist: it may hold someone's work.
        """
        if path is not None and Path(path).exists():
            raise DataError(
                f"{path} exists and may hold decisions. Choose another name, or remove it."
            )
        sample = clerical.draw(
            self._engine, self._comparisons, self._scorer, self._decided.links, n, seed
        )
        if path is not None:
            write_csv(sample, path, byte_order_mark=True)
        return sample

    def evaluate(self, labelled: Any, alpha: float = 0.05) -> Evaluation | TruthEvaluation:
        """Precision and recall of the links.

        Parameters
        ----------
        labelled : DataFrame, Series or path
            A filled-in :meth:`review_sample`, which gives design-weighted estimates among the
            candidates. Or the whole truth: a table of true pairs with ``left_id`` and
            ``right_id``, or a Series of each record's true entity by id (for two files, a pair).
        """
        labelled = clerical.as_table(labelled)
        if clerical.is_review(labelled):
            return clerical.evaluate_review(labelled, self._scorer, alpha)
        return against_truth(labelled, self._decided.links, self._comparisons, self._scorer)

    def refit(self, review: Any) -> "LinkageResults":
        """Fit again with the decisions of a :meth:`review_sample` as labels, and link again."""
        return self._rescore(clerical.refit(clerical.as_table(review), self.fit, self._scorer))


def _of(part: float, whole: float, what: str) -> str:
    share = f" ({part / whole:.2%})" if whole >= 0.5 else ""
    return f"{number(part, 0 if part >= 10 else 1)} of {number(np.round(whole), 0)} {what}{share}"
