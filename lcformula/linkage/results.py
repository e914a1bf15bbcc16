"""The results of a linkage."""

import numbers
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from lcformula import limits
from lcformula._typing import FilePath
from lcformula.decision.thresholds import Targets
from lcformula.diagnostics.evaluation import Evaluation
from lcformula.exceptions import DataError, check_count, warn
from lcformula.files.columns import as_arrow, as_text
from lcformula.files.ownership import REPORT
from lcformula.files.writing import as_csv, write_files, write_text
from lcformula.linkage import outputs
from lcformula.linkage.blocking.sizes import BlockingReport
from lcformula.linkage.deciding import decide_links
from lcformula.linkage.engines.interface import CollectedTable
from lcformula.linkage.expected_totals import LinkageTotals, by_files, count_people, expected_errors
from lcformula.linkage.inspection.profile import Profile
from lcformula.linkage.learning import LearnedLinkage, Learner
from lcformula.linkage.model.judge import Judge, listed_rows
from lcformula.linkage.model.linkage_model import LinkageModel
from lcformula.linkage.model.variation import OddsVariation
from lcformula.linkage.past import PastDecisions
from lcformula.linkage.preparation import profile_of
from lcformula.linkage.resolve.cutoffs import DecidedParts, Histogram
from lcformula.linkage.resolve.decision import Decision, KeyedPairs
from lcformula.linkage.resolve.doubts import Doubts
from lcformula.linkage.resolve.known import KnownLinks
from lcformula.linkage.resolve.parts import SinglePart, itself
from lcformula.linkage.resolve.people import CopySets, Members, People
from lcformula.linkage.review import labels, samples
from lcformula.linkage.review.explanations import (
    ClusterExplanation,
    PairExplanation,
    explain_cluster,
    explain_pair,
)
from lcformula.linkage.review.listed import in_order, named_pair, read_listing
from lcformula.linkage.review.page import review_page
from lcformula.linkage.review.quality import quality
from lcformula.linkage.review.register import RenamedClusters, renamed
from lcformula.linkage.review.truth import TruthEvaluation, against_truth
from lcformula.linkage.summary import notes_on_past, summarise
from lcformula.model_results import LatentClassResults
from lcformula.summaries.document import Summarised, Summary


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
        copies: CopySets,
        model: LinkageModel,
        targets: Targets,
        past: PastDecisions,
    ):
        self._learner, self._copies, self._model, self._targets = learner, copies, model, targets
        attempt, self.blocking, self.one_to_one = model.attempt, blocking, all(learner.unique)
        self._engine, self._compared = learner.engine, attempt.evidence.compared
        self._past = past
        self._decided = self._decide(past.rulings.known, here=False)
        self.thresholds = self._decided.thresholds

    def _decide(self, ruled: KnownLinks, here: bool) -> DecidedParts:
        attempt = self._model.attempt
        known = self._past.settled(attempt.caution).beside(ruled)
        return decide_links(self._engine, attempt, self._copies, known, self._targets, here)

    def _judge_of(self, decided: DecidedParts) -> Judge:
        (decision,) = decided.parts.gather(itself)
        return Judge(self._model.attempt.weigher, decision)

    @cached_property
    def _judge(self) -> Judge:
        """It knows all likely pairs, and so is made only for what cannot be done in parts."""
        if isinstance(self._decided.parts, SinglePart):
            return self._judge_of(self._decided)
        return self._judge_of(self._decide(self._past.rulings.known, here=True))

    @property
    def _decision(self) -> Decision:
        return self._judge.decision

    @cached_property
    def _totals(self) -> LinkageTotals:
        return LinkageTotals.of(self._model, self._decided)

    @property
    def histogram(self) -> Histogram:
        """The candidates' scores in ``bits``, and the non-matches and matches expected at each."""
        return self._decided.merged.histogram

    @property
    def fit(self) -> LatentClassResults:
        """The latent class model, with every summary and diagnostic."""
        return self._model.fit

    @cached_property
    def profile(self) -> Profile:
        """How each file was read, how much is blank, and what the files write differently."""
        return profile_of(self._engine)

    @cached_property
    def _doubts(self) -> Doubts:
        return Doubts(self._decision)

    def _renamed(self, clusters: Any) -> RenamedClusters:
        collected, register = self._engine.collect(clusters), self._past.register
        assert register is not None
        rows, ruled = map(collected.rows_of, (register.keys, self._past.rulings.known.keys))
        return renamed(collected.table, rows, register, ruled)

    @cached_property
    def _named_afresh(self) -> Any:
        copies = self._copies
        return self._engine.clusters(
            self._decided.parts.map(lambda part: Doubts(part).with_copies(copies))
        )

    @cached_property
    def _named_as_before(self) -> RenamedClusters:
        return self._renamed(self._named_afresh)

    @cached_property
    def clusters(self) -> Any:
        """Every record's ``id``, ``cluster`` and ``probability``; for several files, its ``file``.

        The probability is that the record belongs to its cluster or, if it is alone, that none of
        its candidates is a match.
        """
        if self._past.register is None:
            return self._named_afresh
        return self._engine.distribute(self._named_as_before.clusters)

    @cached_property
    def _collected(self) -> CollectedTable:
        return self._engine.collect(self.clusters)

    @property
    def changes(self) -> pd.DataFrame:
        """The records of ``previous=`` whose cluster has another name now.

        Each has its ``previous`` and present ``cluster``; the ``change``, which is a merge, a split
        or a move; and the ``reason``: a ruling, a new record, or new estimates.
        """
        if self._past.register is None:
            raise DataError("There are no changes without previous=.")
        return self._named_as_before.changes

    @cached_property
    def rulings(self) -> pd.DataFrame:
        """All decisions that were obeyed, for the next run's ``rulings=``."""
        return self._past.rulings.table(self._engine)

    @cached_property
    def links(self) -> Any:
        """The pairs within clusters: ``left_id``, ``right_id``, ``score`` and ``probability``.

        The score is the pair's own evidence, in bits. The probability allows for other pairs too.
        """
        limit = self._engine.most_listed_pairs
        limits.enforce(self._totals.links, limit, "Links in one table", "Use clusters.")
        return self._listed(Decision.listed_links)

    @cached_property
    def review(self) -> Any:
        """Pairs left to a person: those between two thresholds, and those tied with a rival."""
        return self._listed(Decision.listed_review)

    def _listed(self, pairs_of: Callable[[Decision], KeyedPairs]) -> Any:
        rows = partial(listed_rows, self._model.attempt.weigher)
        return self._compared.listed_table(rows, self._decided.parts.map(pairs_of))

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
        limit, advice = self._engine.most_listed_pairs, "Use pairs_above(), with a probability."
        limits.enforce(min(size, self.blocking.pairs), limit, "Pairs in one table", advice)
        return self._compared.candidate_table(partial(self._judge.rows, least=probability))

    @cached_property
    def errors(self) -> pd.Series:
        """How many of the links the model expects to be false, and how many matches they miss."""
        return expected_errors(self._model, self._totals, self.histogram)

    @cached_property
    def files(self) -> pd.DataFrame:
        """For each pair of files: its number of ``links``, and any m of its own."""
        return by_files(self._model, self._totals)

    def count_people(self, alpha: float = 0.05) -> pd.Series:
        """The number of different people in the files, allowing for false and missed links.

        Parameters
        ----------
        alpha : float, default 0.05
            One less the confidence of the interval.

        Returns
        -------
        Series
            The ``clusters`` found, and the ``estimate`` with its ``lower`` and ``upper`` limit.
        """
        return count_people(
            self._model, self._totals, self._doubts, self.errors, sum(self._engine.sizes), alpha
        )

    def draws(self, n: int = 20, *, seed: int = 0) -> Iterator[Any]:
        """Other clusterings that the model finds plausible. They respect rulings and uniqueness.

        Parameters
        ----------
        n : int, default 20
        seed : int, default 0

        Yields
        ------
        DataFrame
            As ``clusters``, without the probability.
        """
        check_count("n", n, least=1)
        check_count("seed", seed, least=0)

        def table(people: People) -> Any:
            sure = np.ones(len(people.keys))
            clusters = self._engine.clusters(
                SinglePart(Members(people.keys, people.clustering.cluster.astype(np.uint64), sure))
            )
            if self._past.register is not None:
                clusters = self._engine.distribute(self._renamed(clusters).clusters)
            return clusters[list(clusters.columns[:-1])]

        variation = OddsVariation(self._model, self._doubts.patterns, self._doubts.claimed > 0.5)
        drawn = self._doubts.draws(self._copies, variation.draw, np.random.default_rng(seed))
        return map(table, islice(drawn, n))

    def quality(self, by: str | Sequence[str] = ()) -> pd.DataFrame:
        """Link rates and expected errors by subgroup, and how linked records differ from others.

        Parameters
        ----------
        by : str or list of str, optional
            Columns of the files. Numbers and dates with many values are cut at their quartiles.

        Returns
        -------
        DataFrame
            For each file that has the columns, and each subgroup: its ``records``, those
            ``linked``, the ``link_rate``, and how many records are expected to be linked wrongly or
            left alone wrongly. With ``by``, also the subgroup's share of the linked and of the
            unlinked records, and the standardised difference of those.
        """
        table, keys, sources, rows_of = self._collected
        is_linked = np.zeros(len(keys), dtype=bool)
        is_linked[rows_of(self._decision.people.keys)] = True
        records = table[["probability"]].assign(source=sources, is_linked=is_linked)
        return quality(self._engine, records, keys, [by] if isinstance(by, str) else list(by))

    def explain(
        self, left_id: Any = None, right_id: Any = None, *, cluster: Any = None
    ) -> PairExplanation | ClusterExplanation:
        """Why any pair has its score, or what holds a cluster together. It shows their values.

        Parameters
        ----------
        left_id, right_id
            The two records. For ``resolve``, each is a file's name and an id: ``("deaths", 17)``.
        cluster : optional
            In place of a pair, a cluster's name.

        Returns
        -------
        PairExplanation or ClusterExplanation
            Both have a ``table`` and a ``plot()``. A pair has its ``score`` and ``probability``,
            and a cluster its ``records`` and its ``weakest`` joint.
        """
        linkage = self._engine, self._compared, self._judge
        if [left_id is None, right_id is None] != [cluster is not None] * 2:
            raise DataError("explain takes two ids, or cluster=.")
        if cluster is None:
            return explain_pair(*linkage, *named_pair(left_id, right_id, self._engine))
        table, keys = self._collected[:2]
        name, names = (
            as_text(as_arrow(c), "cluster") for c in (pd.Series([cluster]), table["cluster"])
        )
        rows = np.flatnonzero(pc.is_in(names, name))
        if not len(rows):
            raise DataError(f"There is no cluster {cluster!r}.")
        return explain_cluster(*linkage, table.iloc[rows], keys[rows])

    def doubtful(self, n: int = 20) -> pd.DataFrame:
        """The clusters that are most likely to hold a record of someone else.

        Parameters
        ----------
        n : int, default 20

        Returns
        -------
        DataFrame
            Each ``cluster``, its number of ``records``, and the least ``probability`` among them.
        """
        check_count("n", n, least=1)
        members = self._collected.table.iloc[self._collected.rows_of(self._decision.people.keys)]
        found = members.groupby("cluster")["probability"].agg(records="size", probability="min")
        return found.nsmallest(n, "probability").reset_index()

    def summary(self) -> Summary:
        """The links, the errors to expect, the fields and rules, and all that was assumed."""
        summary = summarise(
            self._model, self._decided, self._totals, self.blocking, self.errors, self._engine.sizes
        )
        changes = None if self._past.register is None else self.changes
        summary.notes[:0] = notes_on_past(self._past, changes)
        return summary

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

        page = linkage_report(
            self._model,
            self._decided,
            self._totals,
            self.summary(),
            self.errors,
            self._engine.sizes,
            self.profile,
            evaluation,
        )
        return write_text(path, page, self._learner.source_files)

    def save(self, directory: FilePath, *, evaluation: Summarised | None = None) -> None:
        """Write links.csv, review.csv, clusters.csv, model.json and report.html: all, or none.

        Any rulings go to rulings.csv, and any changes to changes.csv. Earlier results are replaced,
        but no file that someone has edited.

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
        outputs.refuse_losing_rulings(directory, self._past.rulings, self._engine)
        tables = {outputs.REVIEW: self.review, outputs.CLUSTERS: self.clusters}
        if len(self._past.rulings.left):
            tables[outputs.RULINGS] = self.rulings
        if self._past.register is not None:
            tables[outputs.CHANGES] = self.changes
        if self._totals.links <= limits.PAIRS_IN_ONE_FRAME:
            tables[outputs.LINKS] = self.links
        else:
            warn("The clusters hold too many pairs to list, so links.csv is left out.")
        contents = {name: as_csv(table) for name, table in tables.items()} | further
        contents[outputs.MODEL] = self.fit.to_json().encode()
        contents[REPORT] = self.report(evaluation=evaluation).encode()
        outputs.write_outputs(directory, contents, self._learner.source_files)

    def review_page(
        self, path: FilePath, pairs: Any = 200, *, columns: str | Sequence[str] = ()
    ) -> None:
        """Write an HTML page on which people decide pairs. It holds personal values.

        The page needs no server and no network. It exports the file that ``rulings=`` and
        :meth:`evaluate` read.

        Parameters
        ----------
        path : path
        pairs : int, DataFrame or path, default 200
            So many of the most doubtful pairs; or any table of pairs, such as ``review`` or a
            :meth:`review_sample`.
        columns : list of str, optional
            Columns to show beside the compared ones.
        """
        write_text(path, self._review_page(pairs, columns), self._learner.source_files)

    def _review_page(self, pairs: Any, columns: str | Sequence[str]) -> str:
        if isinstance(pairs, numbers.Integral):
            check_count("pairs", pairs, least=1)
            keys, design = (
                in_order(self._engine, *self._doubts.most_doubtful(int(pairs))),
                pd.DataFrame(),
            )
        else:
            table = read_listing(pairs, ["left_id", "right_id"])
            rows = labels.read_pairs(table, self._engine, "these pairs")
            keys, design = (
                (rows["left"].to_numpy(), rows["right"].to_numpy()),
                table.filter(["weight", "code"]),
            )
        return review_page(
            self._engine, *keys, design, [columns] if isinstance(columns, str) else columns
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
            ``right_id``, or a Series of each record's true entity by id (one for each file).
        alpha : float, default 0.05
            One less the confidence of the intervals.

        Returns
        -------
        Evaluation or TruthEvaluation
        """
        labelled, people = labels.as_table(labelled), self._decision.people
        if labels.has_labels(labelled):
            rows = labels.read_decisions(labelled, self._engine)
            rows = labels.with_present(rows, self._compared, self._judge)
            if not labels.is_whole_truth(rows, people.link_count):
                return self._evaluate_decisions(rows, alpha)
        return against_truth(labelled, self._engine, self._compared, people)

    def _evaluate_decisions(self, rows: pd.DataFrame, alpha: float) -> Evaluation:
        """A ruled pair is always right, and so cannot stand for the pairs that nobody has seen."""
        links = self._decision.people.link_count
        if not (ruled := rows["pair"].isin(self._past.rulings.numbers).sum()):
            return labels.evaluate_decisions(rows, links, alpha)
        rows = labels.with_present(
            rows, self._compared, self._judge_of(self._decide(KnownLinks.nothing(), here=True))
        )
        found = labels.evaluate_decisions(rows, links, alpha)
        note = (
            f"{ruled:,} of these pairs are rulings, so these figures are for the links without any."
        )
        return replace(found, notes=(note, *found.notes))

    def refit(self, review: Any) -> "LinkageResults":
        """Fit again with reviewed pairs as labels, and link again.

        The labels inform the model. To have them obeyed too, give them as ``rulings=``.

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
        rows = labels.read_decisions(labels.as_table(review), self._engine)
        rows = rows[(rows["no"] + rows["yes"] > 0) & ~rows["pair"].isin(self._past.rulings.numbers)]
        decided = rows["left"].to_numpy(), rows["right"].to_numpy(), rows["yes"].to_numpy() > 0
        learned = self._learner.with_labels(
            LearnedLinkage(self._model.attempt, self._model.share_missed),
            *map(np.append, self._past.rulings[:3], decided),
        )
        model = self._learner.finish(learned, self._model.rules)
        return LinkageResults(
            self._learner, self.blocking, self._copies, model, self._targets, self._past
        )
