"""The results of a linkage, as users meet them. ``FinishedLinkage`` holds the state behind them."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from lcformula._typing import FilePath
from lcformula.diagnostics.evaluation import Evaluation
from lcformula.exceptions import DataError, check_count
from lcformula.files.writing import as_csv, write_files, write_text
from lcformula.linkage.expected_totals import count_people, file_pair_table
from lcformula.linkage.finished import FinishedLinkage
from lcformula.linkage.inspection.profile import Profile
from lcformula.linkage.resolve.cutoffs import Histogram
from lcformula.linkage.review.evaluation import evaluate_links
from lcformula.linkage.review.explanations import (
    ClusterExplanation,
    PairExplanation,
    explain_cluster,
    explain_pair,
)
from lcformula.linkage.review.listed import single_pair_keys
from lcformula.linkage.review.page import review_page
from lcformula.linkage.review.quality import doubtful_clusters, quality_table
from lcformula.linkage.review.samples import draw_sample
from lcformula.linkage.review.truth import TruthEvaluation
from lcformula.linkage.summary import linkage_summary
from lcformula.model_results import LatentClassResults
from lcformula.summaries.document import Summary, SummaryDisplay


class LinkageResults(SummaryDisplay):
    """Clusters of records, the links within them, and the model behind them.

    :func:`dedupe`, :func:`link`, :func:`resolve` and :meth:`Linker.score` return one. Printing it
    shows its :meth:`summary`, and :meth:`save` writes it to a folder.

    - The outcome is in :attr:`clusters`, :attr:`links` and :attr:`review`.
    - How sure it is, by the model's account, shows in :attr:`errors`, :meth:`quality`,
      :meth:`count_people` and :meth:`draws`.
    - Single cases are found by :meth:`doubtful`, and looked into by :meth:`explain`.
    - Clerical review begins with :meth:`review_sample` or :meth:`review_page`, and ends with
      :meth:`evaluate` or :meth:`refit`.

    Tables are built on first use. If the files are on Spark, ``clusters``, ``links``, ``review``,
    ``pairs`` and the draws are Spark DataFrames.

    Attributes
    ----------
    blocking : BlockingReport
        The blocking rules, and how many pairs each made.
    one_to_one : bool
        Whether every file was declared free of duplicates.
    thresholds : Thresholds
        Its ``lower`` and ``upper`` are scores in bits. A pair whose records have no other likely
        pairs is linked from the upper on, rejected below the lower, and otherwise left to review.

    Examples
    --------
    >>> import lcformula as lcf
    >>> out = lcf.dedupe(lcf.datasets.people(1000), id="id")
    >>> len(out.links), out.clusters["cluster"].nunique()
    (215, 805)
    >>> round(out.thresholds.upper, 1)
    11.3
    """

    def __init__(self, linkage: FinishedLinkage):
        self._linkage = linkage
        self._engine, self._compared = linkage.engine, linkage.compared
        self._model, self._decided = linkage.model, linkage.decided
        self.blocking = linkage.blocking
        self.one_to_one = all(linkage.learner.declared_unique_files)
        self.thresholds = self._decided.thresholds

    @property
    def clusters(self) -> Any:
        """A DataFrame with a row for every record: its ``id``, ``cluster`` and ``probability``.

        For :func:`link` and :func:`resolve`, the record's ``file`` comes first. A cluster is named
        after its least id in the first file where it has any, such as 17, "L17" or "cohort:17",
        unless ``previous=`` gives it a name. The probability is that the record belongs to its
        cluster or, if it is alone, that none of its candidates is a match.

        Examples
        --------
        >>> import lcformula as lcf
        >>> out = lcf.dedupe(lcf.datasets.people(1000), id="id")
        >>> out.clusters.query("cluster in [2, 4]").round(2)
              id  cluster  probability
        1      2        2         1.00
        3      4        4         0.99
        165  166        2         1.00
        """
        return self._linkage.clusters

    @property
    def links(self) -> Any:
        """A DataFrame with a row for each pair of records within a cluster.

        The columns are ``left_id``, ``right_id``, ``score`` and ``probability``, and for
        :func:`resolve` also ``left_file`` and ``right_file``. For :func:`link` it has only the
        pairs between the files. The score is the pair's own evidence, in bits. The probability also
        allows for the two records' other pairs, so a link with a low score is one that other
        records imply. On one machine, over 50 million links raise ``LimitError``; use ``clusters``.

        Examples
        --------
        >>> import lcformula as lcf
        >>> lcf.dedupe(lcf.datasets.people(1000), id="id").links.head(3).round(1)
           left_id  right_id  score  probability
        0        2       166   24.4          1.0
        1        7       242   22.4          1.0
        2        8       729   22.4          1.0
        """
        return self._linkage.links

    @property
    def review(self) -> Any:
        """A DataFrame of the pairs that are left to a person, with the columns of ``links``.

        These are the pairs between two thresholds, if ``rule=`` gave two, and those whose records
        are torn between rivals. Add a ``match`` of yes or no, and the table serves as ``rulings=``.

        Examples
        --------
        >>> import lcformula as lcf
        >>> out = lcf.dedupe(lcf.datasets.people(1000), id="id", rule={"probability": (0.2, 0.9)})
        >>> out.review.head(2).round(1)
           left_id  right_id  score  probability
        0      452       850   10.8          0.4
        1      536       723    8.8          0.3
        """
        return self._linkage.review

    @cached_property
    def pairs(self) -> Any:
        """A DataFrame of every candidate pair, linked or not.

        It has the columns of ``links``, and then the pair's level of agreement on each field, which
        is missing where either value is blank. On one machine, over 50 million pairs raise
        ``LimitError``; use :meth:`pairs_above`.

        Examples
        --------
        >>> import lcformula as lcf
        >>> out = lcf.dedupe(lcf.datasets.people(1000), id="id", block=[["dob"]])
        >>> out.pairs[["left_id", "right_id", "probability", "first", "last"]].head(3).round(2)
           left_id  right_id  probability  first   last
        0        2       166          1.0  exact   typo
        1        7       242          1.0  exact  exact
        2        8       729          1.0  exact  exact
        """
        return self.pairs_above(0)

    def pairs_above(self, probability: float) -> Any:
        """List the candidate pairs that have at least some probability.

        Parameters
        ----------
        probability : float
            The least probability of a match, from 0 to 1.

        Returns
        -------
        DataFrame
            Those rows of :attr:`pairs`. The other rows are never built.

        Examples
        --------
        >>> import lcformula as lcf
        >>> out = lcf.dedupe(lcf.datasets.people(1000), id="id")
        >>> len(out.pairs_above(0.01)), len(out.links)
        (231, 215)
        """
        return self._linkage.pairs_above(probability)

    @property
    def changes(self) -> pd.DataFrame:
        """A DataFrame of the records of ``previous=`` whose cluster has another name now.

        Each has any ``file``, its ``id``, and its ``previous`` and present ``cluster``. The
        ``change`` is a "merge" if its cluster was absorbed by another, a "split" if it left for a
        new cluster, and a "move" if it left for an old one. The ``reason`` is "ruling",
        "new record" or "new estimates", which takes in corrected values, since the old ones are not
        kept. Without ``previous=`` this raises ``DataError``.

        Examples
        --------
        >>> import lcformula as lcf
        >>> people = lcf.datasets.people(1000)
        >>> rulings = {"left_id": [2], "right_id": [166], "match": ["no"]}
        >>> first = lcf.dedupe(people, id="id")
        >>> lcf.dedupe(people, id="id", previous=first, rulings=rulings).changes
            id  previous  cluster change  reason
        0  166         2      166  split  ruling
        """
        if self._linkage.changes is None:
            raise DataError("There are no changes without previous=.")
        return self._linkage.changes

    @property
    def rulings(self) -> pd.DataFrame:
        """A DataFrame of all rulings that were obeyed, for the next run's ``rulings=``.

        It has each decided pair of ``rulings=`` and ``previous=`` once: any files, ``left_id``,
        ``right_id``, and a ``match`` of "yes" or "no".

        Examples
        --------
        >>> import lcformula as lcf
        >>> rulings = {"left_id": [2, 7], "right_id": [166, 242], "match": ["no", None]}
        >>> lcf.dedupe(lcf.datasets.people(1000), id="id", rulings=rulings).rulings
           left_id  right_id match
        0        2       166    no
        """
        return self._linkage.rulings

    @property
    def errors(self) -> pd.Series:
        """A Series of the numbers of wrong pairs that the model expects.

        ``false_links`` are links that are no matches. ``missed_among_candidates`` are matches that
        were compared, but neither linked nor left to review. ``lost_to_blocking`` are matches that
        were no candidates, by extrapolation. The first is usually right within a factor of two. The
        others are often far too low, since a match that resembles none of those found is invisible.

        Examples
        --------
        >>> import lcformula as lcf
        >>> lcf.dedupe(lcf.datasets.people(1000), id="id").errors.round(1)
        false_links                0.3
        missed_among_candidates    2.4
        lost_to_blocking           0.0
        Name: expected pairs, dtype: float64
        """
        return self._linkage.errors

    @cached_property
    def files(self) -> pd.DataFrame:
        """A DataFrame with a row for each pair of files whose records were compared.

        It is indexed by ``left_file`` and ``right_file``, and has the number of ``links``. If m was
        learned from these records, a column such as ``m(dob)`` gives the chance that a match
        between the two files agrees exactly on that field. That is NaN where they have no links,
        or where one lacks the field. For :func:`dedupe` there is one row, with blank names.

        Examples
        --------
        >>> import lcformula as lcf
        >>> people = lcf.datasets.people(1000)
        >>> out = lcf.resolve({"a": people[:500], "b": people[500:]}, id="id")
        >>> out.files[["links", "m(last)", "m(street)"]].round(1)
                              links  m(last)  m(street)
        left_file right_file
        a         a              68      0.9        0.8
                  b             106      0.8        0.7
        b         b              42      0.9        0.8
        """
        return file_pair_table(self._model, self._linkage.totals)

    @property
    def histogram(self) -> Histogram:
        """The distribution of the candidates' scores, as a named tuple of two arrays.

        ``bits`` has the scores that occur, ascending and on a fine grid, after allowing for each
        record's other pairs. ``masses`` has the shape (2, scores), with the expected non-matches at
        each score in its first row and the expected matches in its second.

        Examples
        --------
        >>> import lcformula as lcf
        >>> bits, masses = lcf.dedupe(lcf.datasets.people(1000), id="id").histogram
        >>> masses.sum(axis=1).round().tolist()
        [499283.0, 217.0]
        """
        return self._decided.merged.histogram

    @property
    def fit(self) -> LatentClassResults:
        """The fitted latent class model, a :class:`LatentClassResults` with all its diagnostics.

        Its standard errors allow for pairs that share a record. Where new records were added to a
        register, it is the register's fit.

        Examples
        --------
        >>> import lcformula as lcf
        >>> fit = lcf.dedupe(lcf.datasets.people(1000), id="id").fit
        >>> fit.m[["first", "last", "dob"]].round(2).tolist()
        [0.9, 0.85, 0.95]
        """
        return self._model.fit

    @property
    def profile(self) -> Profile:
        """How each file was read, how much is blank, and what the files write differently.

        It shows no personal value. Print it, or read its ``table``.

        Examples
        --------
        >>> import lcformula as lcf
        >>> out = lcf.dedupe(lcf.datasets.people(1000), id="id")
        >>> out.profile.table[["read", "written"]].head(4)
                     read     written
        field
        first  given name         Aaa
        last      surname         Aaa
        sex           sex           A
        dob          date  9999-99-99
        """
        return self._linkage.profile

    def count_people(self, alpha: float = 0.05) -> pd.Series:
        """Estimate the number of different people, allowing for false and missed links.

        Parameters
        ----------
        alpha : float, default 0.05
            One less the confidence of the interval.

        Returns
        -------
        Series
            The number of ``clusters``, and the ``estimate`` with its ``lower`` and ``upper`` limit.

        Notes
        -----
        The interval allows for doubtful links, for the uncertainty of the parameters and for the
        matches lost to blocking. It knows nothing of matches that resemble none of those found. In
        large files that bias outgrows the interval, and the count is too high: by 0.25% in 20,000
        made-up records, but by over a third in a public file whose duplicates have many errors.
        Take it for an upper bound unless a review shows otherwise.

        Examples
        --------
        >>> import lcformula as lcf
        >>> people = lcf.datasets.people(1000)
        >>> count = lcf.dedupe(people, id="id").count_people()
        >>> int(count["clusters"]), people["person"].nunique()
        (805, 800)
        >>> bool(count["lower"] <= 800 <= count["upper"])
        True
        """
        linkage = self._linkage
        lost_matches = self.errors["lost_to_blocking"]
        return count_people(
            self._model, linkage.totals, linkage.doubts, lost_matches, linkage.record_count, alpha
        )

    def draws(self, n: int = 20, *, seed: int = 0) -> Iterator[Any]:
        """Draw other clusterings that the model finds plausible.

        Repeat an analysis on each, to see how much it depends on the doubtful links. A draw moves
        the parameters within their uncertainty, and then makes each doubtful link with its
        probability. It respects rulings, and files that are declared free of duplicates.

        Parameters
        ----------
        n : int, default 20
            The number of draws.
        seed : int, default 0
            The seed of the random numbers.

        Returns
        -------
        iterator of DataFrame
            Each is like :attr:`clusters`, without the probability.

        See Also
        --------
        linked_glm : Remove the bias of false links from a regression, which pooling draws does not.

        Examples
        --------
        >>> import lcformula as lcf
        >>> out = lcf.dedupe(lcf.datasets.people(1000), id="id")
        >>> sizes = [draw["cluster"].nunique() for draw in out.draws(10)]
        >>> 790 < min(sizes) < max(sizes) < 815
        True
        """
        check_count("n", n, least=1)
        check_count("seed", seed, least=0)
        return self._linkage.draws(n, seed)

    def quality(self, by: str | Sequence[str] = ()) -> pd.DataFrame:
        """Tabulate link rates and expected errors by subgroup.

        Parameters
        ----------
        by : str or list of str, optional
            Any columns of the files. Numbers and dates with over 12 values are cut at their
            quartiles, and blanks are a subgroup. By default each file is one group.

        Returns
        -------
        DataFrame
            A row for each subgroup of each file that has the columns, indexed by any ``file`` and
            by those columns. It has the number of ``records``, those ``linked``, the ``link_rate``,
            and the records expected to be linked wrongly (``expected_false``) or left alone wrongly
            (``expected_missed``). With ``by``, it also has the subgroup's ``share_of_linked`` and
            ``share_of_unlinked`` records, and the ``standardised_difference`` of those. A
            difference above 0.1 is commonly taken to matter.

        Examples
        --------
        >>> import lcformula as lcf
        >>> table = lcf.dedupe(lcf.datasets.people(1000), id="id").quality(by="sex")
        >>> table[["records", "link_rate", "standardised_difference"]].round(2)
                 records  link_rate  standardised_difference
        sex
        F            485       0.36                    -0.06
        M            507       0.38                     0.06
        (blank)        8       0.38                     0.00
        """
        clusters, linked_keys = self._linkage.collected_clusters, self._linkage.people.keys
        return quality_table(self._engine, clusters, linked_keys, _as_list(by))

    def doubtful(self, n: int = 20) -> pd.DataFrame:
        """List the clusters that are most likely to hold a record of someone else.

        Parameters
        ----------
        n : int, default 20
            The number of clusters.

        Returns
        -------
        DataFrame
            The most doubtful first, each ``cluster`` with its number of ``records`` and the least
            ``probability`` among them. Records that are alone are left out.

        Examples
        --------
        >>> import lcformula as lcf
        >>> lcf.dedupe(lcf.datasets.people(1000), id="id").doubtful(2).round(2)
           cluster  records  probability
        0      196        2         0.96
        1      435        2         0.96
        """
        check_count("n", n, least=1)
        return doubtful_clusters(self._linkage.collected_clusters, self._linkage.people.keys, n)

    def explain(
        self, left_id: Any = None, right_id: Any = None, *, cluster: Any = None
    ) -> PairExplanation | ClusterExplanation:
        """Show why a pair has its score, or what holds a cluster together.

        The explanation holds the records' personal values.

        Parameters
        ----------
        left_id, right_id : id or tuple, optional
            Two records, which need not have been candidates. For :func:`resolve`, each is a file's
            name and an id, as in ``("deaths", 17)``.
        cluster : str or int, optional
            In place of a pair, the name of a cluster.

        Returns
        -------
        PairExplanation or ClusterExplanation
            Both can be printed, and have a ``table`` and a ``plot()``. A pair also has its
            ``score`` and ``probability``, and a cluster its ``records`` and its ``weakest`` joint.

        Raises
        ------
        DataError
            If there is no such record or cluster, or both records are of a file whose records are
            not compared with each other.

        Examples
        --------
        >>> import lcformula as lcf
        >>> out = lcf.dedupe(lcf.datasets.people(1000), id="id")
        >>> out.explain(2, 166).table[["left", "right", "level", "bits"]].head(2).round(1)
                   left     right  level  bits
        field
        first  Beetfond  Beetfond  exact   8.2
        last   Cathound  Cuthound   typo   9.2
        >>> out.explain(cluster=12).records["id"].tolist()
        [12, 522, 982]
        """
        engine, compared, judge = self._engine, self._compared, self._linkage.judge
        if cluster is None and left_id is not None and right_id is not None:
            left, right = single_pair_keys(left_id, right_id, engine)
            return explain_pair(engine, compared, judge, left, right)
        if cluster is not None and left_id is None and right_id is None:
            clusters = self._linkage.collected_clusters
            return explain_cluster(engine, compared, judge, clusters, cluster)
        raise DataError("explain takes two ids, or cluster=.")

    def review_sample(
        self, n: int = 300, path: FilePath | None = None, *, seed: int = 0
    ) -> pd.DataFrame:
        """Draw a sample of links and other candidates for people to judge.

        It takes about equal numbers from eight bands of probability, in random order and without
        their scores. Once its ``match`` is filled with yes or no, :meth:`evaluate`, :meth:`refit`
        and ``rulings=`` read it. They need only ``match`` and ``code``, so it does no harm if a
        spreadsheet alters ids or dates. Rows may be sorted or left undecided.

        Parameters
        ----------
        n : int, default 300
            The number of pairs, at least 16.
        path : str or path, optional
            A CSV file to write the sample to. It must not exist, since it may hold someone's work.
        seed : int, default 0
            Another seed gives another sample.

        Returns
        -------
        DataFrame
            A row for each pair: a blank ``match``, the two records' personal values side by side,
            their ids, the sampling ``weight``, and a ``code`` that records the design.

        Examples
        --------
        >>> import lcformula as lcf
        >>> sample = lcf.dedupe(lcf.datasets.people(1000), id="id").review_sample(100, "sample.csv")
        >>> list(sample.columns[:5]), list(sample.columns[-4:])
        (['match', 'left_first', 'right_first', 'left_last', 'right_last'],
         ['left_id', 'right_id', 'weight', 'code'])
        >>> len(sample), round(sample["weight"].sum())
        (100, 499500)
        """
        if path is not None and Path(path).exists():
            raise DataError(
                f"{path} exists and may hold decisions. Choose another name, or remove it."
            )
        sample = draw_sample(self._engine, self._compared, self._linkage.judge, n, seed)
        if path is not None:
            write_files({path: as_csv(sample, byte_order_mark=True)})
        return sample

    def review_page(
        self, path: FilePath, pairs: Any = 200, *, columns: str | Sequence[str] = ()
    ) -> None:
        """Write an HTML page on which people decide pairs. It holds personal values.

        The page is one file, and needs no server or network. It shows no scores. Answers stay in
        the browser until the reviewer exports them, as a file for ``rulings=`` or :meth:`evaluate`.

        Parameters
        ----------
        path : str or path
            The file to write.
        pairs : int, DataFrame or path, default 200
            How many of the most doubtful pairs to show, if there are so many. Or any table of
            pairs, such as :attr:`review` or a :meth:`review_sample`. A page takes up to 20,000.
        columns : str or list of str, optional
            Columns of the files to show beside the compared ones.

        Examples
        --------
        >>> from pathlib import Path
        >>> import lcformula as lcf
        >>> lcf.dedupe(lcf.datasets.people(1000), id="id").review_page("review.html", 10)
        >>> Path("review.html").read_text(encoding="utf-8").count("<table")
        10
        """
        write_text(path, self._review_page_html(pairs, columns), self._linkage.learner.source_files)

    def _review_page_html(self, pairs: Any, columns: str | Sequence[str]) -> str:
        return review_page(self._engine, pairs, lambda: self._linkage.doubts, _as_list(columns))

    def evaluate(self, labelled: Any, alpha: float = 0.05) -> Evaluation | TruthEvaluation:
        """Measure the precision and recall of the links, against reviewed pairs or the truth.

        Parameters
        ----------
        labelled : DataFrame, path, Series, or list or dict of Series
            One of these:

            - A filled-in :meth:`review_sample`, from any linkage of these records. The estimates
              are weighted by its design, and recall is among the candidates.
            - Any table of ``left_id``, ``right_id`` and ``match``, perhaps with a sampling
              ``weight``. One that has only yes, takes in most links and goes beyond them is taken
              for the whole truth.
            - The whole truth, as a table of all true pairs with ``left_id`` and ``right_id``.
            - The whole truth, as a Series of each record's true person indexed by id. Several files
              each need one, in a list or, for :func:`resolve`, in a dict by name.

            For :func:`resolve`, pairs also have ``left_file`` and ``right_file``.
        alpha : float, default 0.05
            One less the confidence of the intervals.

        Returns
        -------
        Evaluation or TruthEvaluation
            Both have ``precision``, ``recall`` and ``f1``. Reviewed pairs give the first, with
            intervals and notes on what they cannot estimate. The whole truth gives the second.

        Raises
        ------
        DataError
            If an id is unknown, a pair is decided both ways, or a sample has a band of probability
            without any decision.

        Notes
        -----
        A ruled pair is always right. So if some of the reviewed pairs were given as ``rulings=``,
        the figures are for the links that would be made without any rulings.

        Examples
        --------
        >>> import lcformula as lcf
        >>> people = lcf.datasets.people(1000)
        >>> out, truth = lcf.dedupe(people, id="id"), people.set_index("id")["person"]
        >>> round(out.evaluate(truth).recall, 2)
        0.98

        Here the truth stands in for a reviewer:

        >>> sample = out.review_sample(200)
        >>> sample["match"] = truth[sample["left_id"]].array == truth[sample["right_id"]].array
        >>> out.evaluate(sample).metrics.loc[["precision", "recall"]].round(2)
                   estimate  lower  upper  reviewed
        precision      1.00   0.96    1.0      96.0
        recall         0.98   0.92    1.0     101.0
        """
        linkage = self._linkage
        return evaluate_links(
            labelled,
            alpha,
            self._engine,
            self._compared,
            linkage.judge,
            linkage.past.rulings,
            linkage.judge_without_rulings,
        )

    def refit(self, review: Any) -> "LinkageResults":
        """Fit again with reviewed pairs as labels, and link again.

        The labels inform the model. To have them obeyed too, give them as ``rulings=``.

        Parameters
        ----------
        review : DataFrame or path
            A filled-in :meth:`review_sample`, or any table of ``left_id``, ``right_id`` and a
            ``match`` of yes, no or blank.

        Returns
        -------
        LinkageResults
            New results for the same candidates and the same ``rule=``.

        Raises
        ------
        DataError
            If no pair is decided, or if m and u were carried over by ``model=`` or ``previous=``.

        Examples
        --------
        >>> import lcformula as lcf
        >>> people = lcf.datasets.people(1000)
        >>> out, truth = lcf.dedupe(people, id="id"), people.set_index("id")["person"]
        >>> sample = out.review_sample(100)
        >>> sample["match"] = truth[sample["left_id"]].array == truth[sample["right_id"]].array
        >>> len(out.links), len(out.refit(sample).links)
        (215, 221)
        """
        return LinkageResults(self._linkage.refit(review))

    def summary(self) -> Summary:
        """Summarise the links, the errors to expect, the fields and rules, and all assumptions.

        Returns
        -------
        Summary
            It is also what printing the results shows. It holds no personal value, and has
            ``as_html``, ``as_latex`` and ``as_csv``.

        Examples
        --------
        >>> import lcformula as lcf
        >>> lcf.dedupe(lcf.datasets.people(1000), id="id").summary()
        Record linkage
        ==============
        Records                  1,000
        Candidate pairs          499,500
        Links                    215
        To review                0
        Clusters of two or more  176
        ...
        """
        return linkage_summary(self._linkage)

    def report(
        self, path: FilePath | None = None, *, evaluation: SummaryDisplay | None = None
    ) -> str:
        """Make one self-contained HTML page on the linkage, with no personal values.

        It has a verdict, match rates, the summary, the profile of the files, the model with its
        diagnostics, and a paragraph of methods.

        Parameters
        ----------
        path : str or path, optional
            A file to write the page to. Only an earlier, unedited output is replaced.
        evaluation : Evaluation or TruthEvaluation, optional
            What :meth:`evaluate` returned, to be shown too.

        Returns
        -------
        str
            The page's HTML.

        Examples
        --------
        >>> import lcformula as lcf
        >>> page = lcf.dedupe(lcf.datasets.people(1000), id="id").report("report.html")
        >>> "1,000 records form 805 clusters" in page
        True
        """
        # This loads the plotting libraries, which a linkage does not otherwise need.
        from lcformula.linkage.report import linkage_report

        page = linkage_report(self._linkage, evaluation)
        return write_text(path, page, self._linkage.learner.source_files)

    def save(self, directory: FilePath, *, evaluation: SummaryDisplay | None = None) -> None:
        """Write the results to a folder, which a later run can take as ``previous=``.

        The files are links.csv, review.csv, clusters.csv, model.json and report.html, and
        rulings.csv and changes.csv if there were rulings or an earlier run. Either all are written
        or none. Earlier results in the folder are replaced. :func:`read_output` reads a table back.

        Parameters
        ----------
        directory : str or path
            The folder, which is made if need be.
        evaluation : Evaluation or TruthEvaluation, optional
            What :meth:`evaluate` returned, to be shown in the report.

        Raises
        ------
        DataError
            If that would replace an input or a file that someone has edited, or drop rulings that
            the folder has. Also if the tables are on Spark: write those with Spark.

        Examples
        --------
        >>> import os
        >>> import lcformula as lcf
        >>> lcf.dedupe(lcf.datasets.people(1000), id="id").save("results")
        >>> sorted(os.listdir("results"))
        ['clusters.csv', 'links.csv', 'model.json', 'report.html', 'review.csv']
        """
        self._save(directory, evaluation, {})

    def _save(
        self, directory: FilePath, evaluation: SummaryDisplay | None, extra_files: dict[str, bytes]
    ) -> None:
        # This loads the plotting libraries too, for the report.
        from lcformula.linkage.export import save_linkage

        save_linkage(self._linkage, directory, evaluation, extra_files)


def _as_list(columns: str | Sequence[str]) -> list[str]:
    return [columns] if isinstance(columns, str) else list(columns)
