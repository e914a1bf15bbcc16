"""The results of a linkage."""

from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from lcformula import limits
from lcformula._typing import Array, FilePath
from lcformula.decision.thresholds import Targets
from lcformula.diagnostics.evaluation import Evaluation
from lcformula.exceptions import DataError, warn
from lcformula.files.ownership import REPORT, sealed
from lcformula.files.writing import as_csv, write_files, write_text
from lcformula.linkage.blocking.report import BlockingReport
from lcformula.linkage.learning import Learner
from lcformula.linkage.model.judge import Judge
from lcformula.linkage.model.linkage_model import LinkageModel
from lcformula.linkage.preparation import profile_of
from lcformula.linkage.resolve.decision import decide
from lcformula.linkage.resolve.people import Copies
from lcformula.linkage.review import labels, samples
from lcformula.linkage.review.truth import TruthEvaluation, against_truth
from lcformula.linkage.summary import summarise
from lcformula.linkage.survey.profile import Profile
from lcformula.patterns.distinct import places_in
from lcformula.results.fitted import LatentClassResults
from lcformula.tables.document import Summarised, Summary

OUTPUTS = ("links.csv", "review.csv", "clusters.csv", "model.json", REPORT)


class LinkageResults(Summarised):
    """Clusters, the links within them, and the model behind them.

    Attributes
    ----------
    blocking : BlockingReport
    one_to_one : bool
    thresholds : Thresholds
        ``lower`` and ``upper``, in bits: the scores that decide a pair without rivals.

    Examples
    --------
    >>> out = lcf.dedupe(lcf.datasets.people(2000), id="id")
    >>> list(out.links.columns)
    ['left_id', 'right_id', 'score', 'probability']
    """

    def __init__(
        self,
        learner: Learner,
        blocking: BlockingReport,
        copies: Copies,
        model: LinkageModel,
        targets: Targets,
    ):
        self._learner, self._copies, self._model, self._targets = learner, copies, model, targets
        attempt, self.blocking, self.one_to_one = model.attempt, blocking, learner.is_unique
        self._engine, self._compared = learner.engine, attempt.evidence.compared
        self._decision = decide(
            attempt.scored_pairs(candidates_only=True).with_ties_broken(self._engine.spellings),
            attempt.unlikely_candidates,
            copies,
            targets if attempt.has_matches else None,
        )
        self._judge = Judge(attempt.weigher, self._decision)
        self.thresholds, self.histogram = self._decision.thresholds, self._decision.histogram

    @property
    def fit(self) -> LatentClassResults:
        """The latent class model, with every summary and diagnostic."""
        return self._model.fit

    @cached_property
    def profile(self) -> Profile:
        """How each file was read, how much is blank, and what the files write differently."""
        return profile_of(self._engine)

    @cached_property
    def clusters(self) -> Any:
        """Every record's ``id`` and ``cluster``; for two files, also its ``file``."""
        people = self._decision.people
        return self._engine.clusters(people.keys, people.clustering.cluster)

    @cached_property
    def links(self) -> Any:
        """The pairs within clusters: ``left_id``, ``right_id``, ``score`` and ``probability``.

        The score is the pair's own evidence, in bits. The probability allows for other pairs too.
        """
        people = self._decision.people
        limits.enforce(
            people.link_count, limits.PAIRS_IN_ONE_FRAME, "Links in one table", "Use clusters."
        )
        none = np.zeros(0, dtype=int)
        return self._listed(
            people.keys, *map(np.concatenate, zip((none, none), *people.links(), strict=True))
        )

    @cached_property
    def review(self) -> Any:
        """Pairs left to a person: those between two thresholds, and those tied with a rival."""
        pairs, chosen = self._decision.pairs, self._decision.review
        return self._listed(pairs.keys, pairs.left[chosen], pairs.right[chosen])

    def _listed(self, keys: Array, left: Array, right: Array) -> Any:
        return self._compared.pair_table(self._judge.rows, False, (keys[left], keys[right]))

    @cached_property
    def pairs(self) -> Any:
        """Every candidate pair, as in ``links``, with its level on each field."""
        return self.pairs_above(0)

    def pairs_above(self, probability: float) -> Any:
        """The part of ``pairs`` with at least this probability.

        Parameters
        ----------
        probability : float

        Returns
        -------
        DataFrame
        """
        masses = self.histogram.masses
        size = masses[:, masses[1] >= probability * masses.sum(axis=0)].sum()
        if isinstance(self.clusters, pd.DataFrame):
            advice = "Use pairs_above(), with a probability."
            limits.enforce(
                min(size, self.blocking.pairs),
                limits.PAIRS_IN_ONE_FRAME,
                "Pairs in one table",
                advice,
            )
        return self._compared.pair_table(
            partial(self._judge.rows, least=probability, levels=True), True, None
        )

    @property
    def errors(self) -> pd.Series:
        """How many of the links the model expects to be false, and how many matches they miss."""
        attempt, people = self._model.attempt, self._decision.people
        graph, is_extra = attempt.outcome.graph, ~attempt.outcome.graph.is_candidate
        # Pairs that were compared for the fit alone show most of what the user's rules lose.
        is_linked = people.are_linked(
            graph.keys[graph.left[is_extra]], graph.keys[graph.right[is_extra]]
        )
        seen = expit(attempt.outcome.beliefs.log_odds[is_extra][~is_linked]).sum()
        # In a larger cluster, a record is lost only if all of its pairs are.
        missed, sizes = self._model.share_missed, people.cluster_sizes.astype(float)
        unseen = (seen * missed + sizes * (sizes - 1) / 2 @ missed ** (sizes - 1)) / max(
            1 - missed, 0.1
        )
        values = {
            "false_links": self._decision.false_links,
            "missed_among_candidates": self._decision.missed,
            "lost_to_blocking": seen + unseen,
        }
        return pd.Series(values, name="expected pairs")

    def summary(self) -> Summary:
        """The links, the errors to expect, the fields and rules, and all that was assumed."""
        return summarise(
            self._model, self._decision, self.blocking, self.errors, self._engine.sizes
        )

    def report(self, path: FilePath | None = None, *, evaluation: Summarised | None = None) -> str:
        """One self-contained HTML page, with no personal values.

        Parameters
        ----------
        path : path, optional
            Where to write it.
        evaluation : optional
            What :meth:`evaluate` returned, to be shown too.

        Returns
        -------
        str
        """
        from lcformula.linkage.report import linkage_report

        page = linkage_report(self._model, self._decision, self.summary(), self.profile, evaluation)
        return write_text(path, page, self._learner.source_files)

    def save(self, directory: FilePath, *, evaluation: Summarised | None = None) -> None:
        """Write links.csv, review.csv, clusters.csv, model.json and report.html: all, or none.

        Earlier results are replaced, but no file that someone has edited.

        Parameters
        ----------
        directory : path
        evaluation : optional
            As for :meth:`report`.
        """
        self._save(directory, evaluation, {})

    def _save(
        self, directory: FilePath, evaluation: Summarised | None, further: dict[str, bytes]
    ) -> None:
        if not isinstance(self.clusters, pd.DataFrame):
            raise DataError(
                "These tables are on Spark: write them with links.write and clusters.write."
            )
        tables = {"review.csv": as_csv(self.review), "clusters.csv": as_csv(self.clusters)}
        if self._decision.people.link_count <= limits.PAIRS_IN_ONE_FRAME:
            tables["links.csv"] = as_csv(self.links)
        else:
            warn("The clusters hold too many pairs to list, so links.csv is left out.")
        contents = {
            **tables,
            **further,
            "model.json": self.fit.to_json().encode(),
            REPORT: sealed(self.report(evaluation=evaluation).encode(), tables),
        }
        Path(directory).mkdir(parents=True, exist_ok=True)
        write_files(
            {Path(directory, name): contents.get(name) for name in [*OUTPUTS, *further]},
            self._learner.source_files,
        )

    def review_sample(
        self, n: int = 300, path: FilePath | None = None, *, seed: int = 0
    ) -> pd.DataFrame:
        """A sample of links and other candidates for people to judge, stratified by probability.

        Parameters
        ----------
        n : int, default 300
        path : path, optional
            Gets the sample as CSV. It must not exist, since it may hold someone's work.
        seed : int, default 0

        Returns
        -------
        DataFrame
            Two records side by side, their ``weight`` and ``code``, and a blank ``match`` to fill
            with yes or no.
        """
        if path is not None and Path(path).exists():
            raise DataError(
                f"{path} exists and may hold decisions. Choose another name, or remove it."
            )
        sample = samples.draw(self._engine, self._compared, self._judge, n, seed)
        if path is not None:
            write_files({path: as_csv(sample, byte_order_mark=True)})
        return sample

    def evaluate(self, labelled: Any, alpha: float = 0.05) -> Evaluation | TruthEvaluation:
        """Precision and recall of the links.

        Parameters
        ----------
        labelled : DataFrame, Series or path
            A filled-in :meth:`review_sample`, which gives design-weighted estimates among the
            candidates. Or any table of ``left_id``, ``right_id`` and ``match``, perhaps with a
            sampling ``weight``. Or the whole truth: a table of true pairs with ``left_id`` and
            ``right_id``, or a Series of each record's true entity by id (for two files, a pair).
        alpha : float, default 0.05
            One less the confidence of the intervals.

        Returns
        -------
        Evaluation or TruthEvaluation
        """
        labelled, people = labels.as_table(labelled), self._decision.people
        if labels.has_labels(labelled):
            rows = labels.read_decisions(labelled, self._engine, self._compared, self._judge)
            if not labels.is_whole_truth(rows, people.link_count):
                return labels.evaluate_decisions(rows, people.link_count, alpha)
        return against_truth(labelled, self._engine, self._compared, people)

    def refit(self, review: Any) -> "LinkageResults":
        """Fit again with reviewed pairs as labels, and link again.

        Parameters
        ----------
        review : DataFrame or path
            A filled-in :meth:`review_sample`, or any ``left_id``, ``right_id`` and ``match``.

        Returns
        -------
        LinkageResults
        """
        if not self._model.attempt.learns_m:
            raise DataError("A saved model is not refitted. Leave out model= to use these labels.")
        table, numbers = labels.as_table(review), self._compared.table.numbers
        rows = labels.read_decisions(table, self._engine, self._compared, self._judge)
        # A link that only other links imply may have a pattern that the fit does not count.
        places = places_in(numbers, rows["pattern"].to_numpy()) + 1
        counts = np.array(
            [np.bincount(places, rows[name], len(numbers) + 1)[1:] for name in ("no", "yes")]
        )
        model = self._learner.finish(
            self._learner.with_labels(self._model, counts), self._model.rules
        )
        return LinkageResults(self._learner, self.blocking, self._copies, model, self._targets)
