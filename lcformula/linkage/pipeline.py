"""The steps of a linkage: block, compare, fit and score."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property, partial
from itertools import chain
from typing import Any

import numpy as np

from lcformula.decision.rule import DecisionRule
from lcformula.decision.thresholds import Targets
from lcformula.exceptions import DataError, check_choice, check_count
from lcformula.files.reading import source_paths
from lcformula.formula.description import parse_dependence
from lcformula.linkage.blocking.choice import pair_budget
from lcformula.linkage.blocking.keys import BlockingRule, read_rules
from lcformula.linkage.blocking.plan import Plan, RestingRecords, Step
from lcformula.linkage.blocking.sizes import BlockingReport, RuleCount
from lcformula.linkage.blocking.steps import count_unreachable
from lcformula.linkage.finished import FinishedLinkage
from lcformula.linkage.inspection.blueprint import Blueprint
from lcformula.linkage.inspection.profile import Profile
from lcformula.linkage.inspection.requests import (
    read_nicknames,
    read_requests,
    with_listed_placeholders,
)
from lcformula.linkage.learning import LearnedLinkage, Learner
from lcformula.linkage.model.linkage_model import LinkageModel
from lcformula.linkage.model.saved import SavedLinkage, read_linkage
from lcformula.linkage.option_docs import with_option_docs
from lcformula.linkage.past import read_earlier_run
from lcformula.linkage.preparation import (
    list_files,
    prepare_records,
    profile_files,
    read_files,
    start_engine,
)
from lcformula.linkage.records.coded import Records
from lcformula.linkage.records.placeholders import has_listed_value
from lcformula.linkage.resolve.people import CopySets
from lcformula.linkage.results import LinkageResults
from lcformula.linkage.review.rulings import ruling_tables
from lcformula.linkage.schema.schema import Schema
from lcformula.linkage.schema.sources import Name, option_for_each_file, with_headers
from lcformula.model_results import LatentClassResults


@dataclass(frozen=True, eq=False)
class ComparedPairs:
    """The candidate pairs of some blocking rules, each reduced to its pattern of agreement.

    :meth:`Linker.compare` returns one, for :meth:`Linker.fit` and :meth:`Linker.score`. Its ``len``
    is the number of candidates. To see them as a table, score them and take the results' ``pairs``.

    Attributes
    ----------
    blocking : BlockingReport
        The rules that made the candidates.

    Examples
    --------
    >>> import lcformula as lcf
    >>> linker = lcf.Linker(lcf.datasets.people(1000), id="id")
    >>> linker.compare(linker.block([["dob"], ["last", "zip"]]))
    <1,273 candidate pairs in 149 patterns>
    """

    blocking: BlockingReport
    _copies: CopySets
    _learned: LearnedLinkage

    def __len__(self) -> int:
        return int(self._learned.attempt.evidence.table.candidates.sum())

    def __repr__(self) -> str:
        patterns = np.count_nonzero(self._learned.attempt.evidence.table.candidates)
        return f"<{len(self):,} candidate pairs in {patterns:,} patterns>"


@with_option_docs
class Linker:
    """Read and clean files, so that they can be linked one step at a time.

    The steps are :meth:`block`, :meth:`compare`, :meth:`fit` and :meth:`score`, and :meth:`run`
    takes them all. Use them to see the ``profile`` or the size of blocking rules before any pair is
    built, or to try several formulas and thresholds on pairs that are compared once.

    Parameters
    ----------
    left : DataFrame, Arrow table, path, Spark DataFrame or dict
        One file to deduplicate, the first of two files to link, or a dict of files by their names
        as for :func:`resolve`.
    right : DataFrame, Arrow table, path or Spark DataFrame, optional
        The second of two files.
    id : str, tuple of str or dict
        The column that identifies a record within its file. Here and in ``compare``, a column that
        the files name differently is a tuple with a name for each file. Named files may also give
        their id columns in a dict.
    $compare
    $unique
    $one_to_one
    $previous
    $rulings
    $term_frequency
    $model
    $date_order
    $nicknames
    $placeholders
    $threads
    $seed

    See Also
    --------
    dedupe, link, resolve : Every step in one call.

    Notes
    -----
    $comparison_notes

    Examples
    --------
    >>> import lcformula as lcf
    >>> linker = lcf.Linker(lcf.datasets.people(1000), id="id")
    >>> blocking = linker.block([["dob"], ["last", "zip"]])
    >>> pairs = linker.compare(blocking)
    >>> fit = linker.fit(pairs)
    >>> len(pairs), len(linker.score(pairs, fit).links)
    (1273, 211)
    """

    def __init__(
        self,
        left: Any,
        right: Any = None,
        *,
        id: Any,
        compare: Mapping[Name, Any] | None = None,
        unique: Any = None,
        one_to_one: bool = False,
        previous: Any = None,
        rulings: Any = None,
        term_frequency: Any = True,
        model: Any = None,
        date_order: Any = None,
        nicknames: Any = None,
        placeholders: Any = None,
        threads: int | None = None,
        seed: int = 0,
    ):
        check_count("seed", seed, least=0)
        self._seed = seed
        files, bare_sources = list_files(left, right, unique)
        earlier = read_earlier_run(previous, model)
        id = option_for_each_file("id", id, bare_sources)
        input_paths = source_paths([*files, *ruling_tables(rulings)])
        files = read_files(files, id)
        sources = with_headers(bare_sources, [list(file.columns) for file in files], id)

        # An earlier fit supplies the defaults of the options.
        if earlier.fit is None:
            self._saved = SavedLinkage(Blueprint(read_requests(sources, compare), (), None, {}))
        else:
            self._saved = read_linkage(earlier.fit, sources, compare)
        if placeholders is None:
            placeholders = self._saved.placeholders
        blueprint = self._saved.blueprint._replace(
            nicknames=read_nicknames(nicknames) or self._saved.blueprint.nicknames,
            date_order=option_for_each_file("date_order", date_order, sources),
        )
        self.engine = start_engine(files, with_listed_placeholders(sources, placeholders), threads)
        prepare_records(self.engine, blueprint, finds_placeholders=placeholders is not False)

        # A named file is spared pairs of its own only if unique= declares it free of duplicates.
        is_unique = one_to_one or self.schema.has_file_names
        carried_fit = None if earlier.is_outgrown(self.engine) else earlier.fit
        self._learner = Learner(self.engine, is_unique, term_frequency, carried_fit, input_paths)
        self._past = earlier.read_past_decisions(
            self.engine, rulings, self._learner.declared_unique_files
        )
        self._newcomers = self._past.newcomers(self.engine)
        # Choosing rules compares their pairs on the way, so the latest pairs are kept for compare.
        self._latest_pairs: ComparedPairs | None = None
        self._fitted_models: list[tuple[ComparedPairs, LinkageModel]] = []

    @property
    def schema(self) -> Schema:
        """The files, their columns and the comparisons, as the engine has them.

        :meta private:
        """
        return self.engine.schema

    @cached_property
    def profile(self) -> Profile:
        """How each file was read, how much is blank, and what the files write differently.

        It needs no fit and shows no personal value. Print it, or read its ``table``.

        Examples
        --------
        >>> import lcformula as lcf
        >>> linker = lcf.Linker(lcf.datasets.people(1000), id="id")
        >>> linker.profile.table[["read", "written"]].head(4)
                     read     written
        field
        first  given name         Aaa
        last      surname         Aaa
        sex           sex           A
        dob          date  9999-99-99
        """
        return profile_files(self.engine)

    @with_option_docs
    def block(self, rules: Any = None, *, max_pairs: int | None = None) -> BlockingReport:
        """Count the pairs that blocking rules make, or learn rules from the data.

        Given rules are counted without building any pair. Learning rules takes a fit.

        Parameters
        ----------
        $rules
        $max_pairs

        Returns
        -------
        BlockingReport
            The rules and their sizes, for :meth:`compare`.

        Raises
        ------
        DataError
            If the rules cannot be read, or make no pairs.
        LimitError
            If they make more than ``max_pairs``.

        Examples
        --------
        >>> import lcformula as lcf
        >>> linker = lcf.Linker(lcf.datasets.people(1000), id="id")
        >>> linker.block([["dob"], [lcf.Prefix("last", 3), "zip"]]).table
                      pairs  largest block
        rule
        dob             220              5
        last:3 + zip   1360             14
        """
        most_pairs = self.engine.candidate_limit if max_pairs is None else int(max_pairs)
        if rules is None:
            if (report := self._block_as_register(most_pairs)) is not None:
                return report
            rules = self._saved.rules
        if rules is None:
            return self._learn_blocking(most_pairs)
        plan, _ = self._plan([Step(rule) for rule in self._adopt_rules(rules, each_once=True)])
        report = self._count_pairs(plan, automatic=False)
        report.check(most_pairs)
        return report

    def _learn_blocking(self, most_pairs: int) -> BlockingReport:
        empty_plan, copies = self._plan([])
        learned = self._learner.learn(empty_plan, most_pairs)
        report = self._count_pairs(learned.attempt.evidence.compared.plan, automatic=True)
        self._latest_pairs = ComparedPairs(report, copies, learned)
        return report

    def _block_as_register(self, most_pairs: int) -> BlockingReport | None:
        """Compare a batch under its register's steps.

        Returns None if there is no register, or if the files have outgrown its steps.
        """
        steps = self._saved.steps
        if self._newcomers is None or not steps:
            return None
        rules = self._adopt_rules([step.rule for step in steps], each_once=False)
        plan, copies = self._plan(
            [step._replace(rule=rule) for step, rule in zip(steps, rules, strict=True)]
        )
        report = self._count_pairs(plan, automatic=self._saved.rules is None)
        if report.pairs > min(pair_budget(sum(self.engine.sizes)), most_pairs):
            return None
        learned = self._learner.learn_batch(plan, self._saved.share_missed)
        self._latest_pairs = ComparedPairs(report, copies, learned)
        return report

    def _adopt_rules(self, block: Any, each_once: bool) -> list[BlockingRule]:
        """Read blocking rules, and have the engine clean the columns that only they use."""
        rules, columns = read_rules(block, self.schema, each_once)
        if columns.keys() - self.schema.columns.keys():
            self.engine.set_schema(self.schema.with_columns(columns))
        return rules

    def _plan(self, steps: Sequence[Step]) -> tuple[Plan, CopySets]:
        """A plan of these steps, and the surplus copies of identical records that it leaves out."""
        key_columns = [str(key.column) for step in steps for key in step.rule]
        copies = self.engine.find_copies(
            list(dict.fromkeys([*self.schema.compared_columns, *key_columns]))
        )
        # A copy simply follows its original, so a ruled or a settled record cannot be one.
        copies = copies.take(~np.isin(copies.keys, self._past.rulings.known.keys))
        if self._newcomers is not None:
            copies = copies.take(np.isin(copies.keys, self._newcomers.keys))
        resting = RestingRecords().extended_by(copies.keys, 0)
        return Plan(tuple(steps), resting, 0, self._seed, self._newcomers), copies

    def _count_pairs(self, plan: Plan, automatic: bool) -> BlockingReport:
        counts = map(self._with_placeholder, plan.steps, self.engine.count_step_pairs(plan))
        unreachable = sum(self.engine.map_shards(partial(count_unreachable, self.schema, plan)))
        return BlockingReport(plan.steps, tuple(counts), unreachable, automatic)

    def _with_placeholder(self, step: Step, count: RuleCount) -> RuleCount:
        """Add the value of the step's largest block to its count, if that is a placeholder.

        Any other value could be a real person's, and must stay out of messages.
        """
        if len(step.rule) != 1:
            return count
        column = str(step.rule[0].column)
        placeholders = self.schema.columns[column].placeholders
        if not placeholders:
            return count

        def example_placeholders(records: Records) -> list[str]:
            is_example = records.keys == np.uint64(count.example_key)
            return [
                placeholder
                for placeholder in placeholders
                if (has_listed_value(records, column, [placeholder]) & is_example).any()
            ]

        placeholder = "".join(chain(*self.engine.map_shards(example_placeholders)))
        return count._replace(placeholder=placeholder)

    def compare(self, blocking: BlockingReport) -> ComparedPairs:
        """Compare the candidates, and whatever other pairs a fit needs.

        Which other pairs those are depends on a first fit, so this is usually the slowest step.

        Parameters
        ----------
        blocking : BlockingReport
            What :meth:`block` returned.

        Returns
        -------
        ComparedPairs
            The pairs, for :meth:`fit` and :meth:`score`.

        Raises
        ------
        IdentificationError
            If the fields and their levels are too few to tell matches from other pairs.

        Examples
        --------
        >>> import lcformula as lcf
        >>> linker = lcf.Linker(lcf.datasets.people(1000), id="id")
        >>> len(linker.compare(linker.block([["dob"], ["last", "zip"]])))
        1273
        """
        if self._latest_pairs is None or self._latest_pairs.blocking is not blocking:
            plan, copies = self._plan(blocking.steps)
            learned = self._learner.learn(plan, self.engine.candidate_limit)
            self._latest_pairs = ComparedPairs(blocking, copies, learned)
        return self._latest_pairs

    @with_option_docs
    def fit(self, pairs: ComparedPairs, formula: str | None = None) -> LatentClassResults:
        """Fit a latent class model to compared pairs, with any rulings as labels.

        Parameters
        ----------
        pairs : ComparedPairs
            What :meth:`compare` returned.
        $formula

        Returns
        -------
        LatentClassResults
            The fit, for :meth:`score`. Its ``to_json`` saves it for a later ``model=``.

        Raises
        ------
        EstimationError
            If no fit passes the checks that need no labels.

        Examples
        --------
        >>> import lcformula as lcf
        >>> linker = lcf.Linker(lcf.datasets.people(1000), id="id")
        >>> fit = linker.fit(linker.compare(linker.block()))
        >>> fit.m[["first", "last", "dob"]].round(2).tolist()
        [0.9, 0.85, 0.95]
        """
        model = self._fit_model(pairs, formula)
        self._fitted_models.append((pairs, model))
        return model.fit

    def _fit_model(self, pairs: ComparedPairs, formula: str | None) -> LinkageModel:
        learned = pairs._learned
        if formula is not None:
            learned = self._learner.with_formula(learned, formula)
        learned = self._learner.with_labels(learned, *self._past.rulings.pairs)
        return self._learner.finish(learned, pairs.blocking.given_rules)

    @with_option_docs
    def score(
        self,
        pairs: ComparedPairs,
        fit: LatentClassResults,
        *,
        rule: Any = None,
        one_to_one: bool | None = None,
        term_frequency: Any = None,
    ) -> LinkageResults:
        """Score the candidates, and decide on clusters and links.

        Parameters
        ----------
        pairs : ComparedPairs
            What :meth:`compare` returned.
        fit : LatentClassResults
            What :meth:`fit` returned. If it was fitted to other pairs, or with another
            ``one_to_one``, or if ``term_frequency`` is given here, only its m and u are used. The
            share of matches is then learned again.
        $rule
        one_to_one : bool, optional
            Whether neither of two files has duplicates. By default as the linker was told.
        term_frequency : bool, list of str or dict, optional
            Whether agreement on a rare value counts for more, in any form that :class:`Linker`
            takes. By default as the linker was told.

        Returns
        -------
        LinkageResults
            The clusters and links.

        Raises
        ------
        DecisionError
            If the targets of ``rule`` conflict or cannot be met.

        Examples
        --------
        >>> import lcformula as lcf
        >>> linker = lcf.Linker(lcf.datasets.people(1000), id="id")
        >>> pairs = linker.compare(linker.block())
        >>> fit = linker.fit(pairs)
        >>> [len(linker.score(pairs, fit, rule={"probability": p}).links) for p in (0.5, 0.99)]
        [215, 206]
        """
        learner, targets = self._learner, _read_targets(rule)
        if one_to_one is not None and one_to_one != learner.is_unique:
            learner = replace(learner, is_unique=one_to_one)
        if term_frequency is not None:
            learner = replace(learner, term_frequency=term_frequency)
        model = self._model_behind(pairs, fit)
        if model is None or learner is not self._learner:
            learner = replace(learner, saved=fit)
            model = learner.finish(learner.fit_again(pairs._learned), pairs.blocking.given_rules)
        return self._results(learner, pairs, model, targets)

    def _model_behind(self, pairs: ComparedPairs, fit: LatentClassResults) -> LinkageModel | None:
        """The model of a fit that :meth:`fit` made from these pairs, or None for any other fit."""
        for fitted_pairs, model in self._fitted_models:
            if fitted_pairs is pairs and model.fit is fit:
                return model
        return None

    @with_option_docs
    def run(
        self,
        block: Any = None,
        max_pairs: int | None = None,
        formula: str | None = None,
        rule: Any = None,
    ) -> LinkageResults:
        """Block, compare, fit and score, as :func:`dedupe`, :func:`link` and :func:`resolve` do.

        Parameters
        ----------
        $block
        $max_pairs
        $formula
        $rule

        Returns
        -------
        LinkageResults
            The clusters and links.

        Examples
        --------
        >>> import lcformula as lcf
        >>> linker = lcf.Linker(lcf.datasets.people(1000), id="id")
        >>> len(linker.run().links), len(linker.run(block=[["dob"]]).links)
        (215, 197)
        """
        # A slip in the rule or the formula should not wait for the pairs to be compared.
        targets = _read_targets(rule)
        if formula is not None:
            parse_dependence(formula, self.schema.names)
        pairs = self.compare(self.block(block, max_pairs=max_pairs))
        return self._results(self._learner, pairs, self._fit_model(pairs, formula), targets)

    def _results(
        self, learner: Learner, pairs: ComparedPairs, model: LinkageModel, targets: Targets
    ) -> LinkageResults:
        linkage = FinishedLinkage(
            learner, pairs.blocking, pairs._copies, model, targets, self._past
        )
        return LinkageResults(linkage)


def _read_targets(rule: Any) -> Targets:
    """What the option ``rule=`` asks of the thresholds."""
    if rule is None:
        return Targets()
    if isinstance(rule, DecisionRule):
        return Targets(score=(rule.lower, rule.upper), randomize=rule.targets.randomize)
    if not isinstance(rule, Mapping):
        raise DataError(
            'rule= takes a decision rule, or its targets, as in {"false_discovery": 0.01}.'
        )
    for name in rule:
        check_choice("rule", name, [target.name for target in fields(Targets)])
    return Targets(**rule)
