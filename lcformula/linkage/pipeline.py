"""The steps of a linkage: block, compare, fit and score."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain
from typing import Any

import numpy as np

from lcformula.decision.rule import DecisionRule
from lcformula.decision.thresholds import Targets
from lcformula.exceptions import DataError, check_choice, check_count
from lcformula.files.reading import files_among
from lcformula.formula.description import describe
from lcformula.linkage.blocking.choice import pair_budget
from lcformula.linkage.blocking.keys import read_rules
from lcformula.linkage.blocking.plan import Plan, RestingRecords, Step
from lcformula.linkage.blocking.sizes import BlockingReport, RuleCount
from lcformula.linkage.blocking.steps import count_unreachable
from lcformula.linkage.inspection.blueprint import Blueprint
from lcformula.linkage.inspection.profile import Profile
from lcformula.linkage.inspection.requests import read_nicknames, read_requests, with_listed_blanks
from lcformula.linkage.learning import LearnedLinkage, Learner
from lcformula.linkage.model.linkage_model import LinkageModel
from lcformula.linkage.model.saved import SavedLinkage, read_linkage
from lcformula.linkage.past import read_earlier
from lcformula.linkage.preparation import list_files, prepare, profile_of, read_files, start_engine
from lcformula.linkage.records.coded import Records
from lcformula.linkage.records.placeholders import rows_with
from lcformula.linkage.resolve.people import CopySets
from lcformula.linkage.results import LinkageResults
from lcformula.linkage.review.rulings import tables_of
from lcformula.linkage.schema.schema import Schema
from lcformula.linkage.schema.sources import Name, by_file, with_headers
from lcformula.model_results import LatentClassResults


@dataclass(frozen=True, eq=False)
class ComparedPairs:
    """The candidates of some blocking rules, reduced to patterns, and what was learned of them."""

    blocking: BlockingReport
    copies: CopySets
    learned: LearnedLinkage

    def __len__(self) -> int:
        return int(self.learned.attempt.evidence.table.candidates.sum())

    def __repr__(self) -> str:
        patterns = np.count_nonzero(self.learned.attempt.evidence.table.candidates)
        return f"<{len(self):,} candidate pairs in {patterns:,} patterns>"


class Linker:
    """Files that are cleaned, and ready for the steps that :func:`resolve` takes.

    Parameters
    ----------
    left, right, id, compare
        As for :func:`link`. Leave out ``right`` to find duplicates within ``left``, or to give as
        ``left`` the named files of :func:`resolve`.
    unique
        As for :func:`resolve`.
    one_to_one, previous, rulings, term_frequency, model, date_order
        As for :func:`link`.
    nicknames, placeholders, threads, seed
        As for :func:`link`.

    Examples
    --------
    >>> linker = lcf.Linker(lcf.datasets.people(2000), id="id")
    >>> pairs = linker.compare(linker.block([["dob"], ["last", "zip"]]))
    >>> linker.score(pairs, linker.fit(pairs)).clusters.shape
    (2000, 2)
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
        files, titled = list_files(left, right, unique)
        earlier, id, self.seed = read_earlier(previous, model), by_file("id", id, titled), seed
        paths = files_among([*files, *tables_of(rulings)])
        files = read_files(files, id)
        sources = with_headers(titled, [list(file.columns) for file in files], id)
        self._saved = saved = (
            SavedLinkage(Blueprint(read_requests(sources, compare), (), None, {}))
            if earlier.fit is None
            else read_linkage(earlier.fit, sources, compare)
        )
        placeholders = saved.placeholders if placeholders is None else placeholders
        design = saved.design._replace(
            nicknames=read_nicknames(nicknames) or saved.design.nicknames,
            date_order=by_file("date_order", date_order, sources),
        )
        self.engine = start_engine(files, with_listed_blanks(sources, placeholders), threads)
        prepare(self.engine, design, placeholders is not False)
        is_unique = one_to_one or self.schema.has_file_names
        self._learner = Learner(self.engine, is_unique, term_frequency, earlier.fit, paths)
        self._past = earlier.past(self.engine, rulings, self._learner.unique)
        self._newcomers = self._past.newcomers(self.engine)
        self._compared: ComparedPairs | None = None
        self._models: list[tuple[ComparedPairs, LinkageModel]] = []

    @property
    def schema(self) -> Schema:
        return self.engine.schema

    @cached_property
    def profile(self) -> Profile:
        """How each file was read, how much is blank, and what the files write differently."""
        return profile_of(self.engine)

    def _plan(self, steps: Sequence[Step]) -> tuple[Plan, CopySets]:
        keyed = [str(key.column) for step in steps for key in step.rule]
        copies = self.engine.copies(list(dict.fromkeys([*self.schema.compared, *keyed])))
        copies = copies.take(~np.isin(copies.keys, self._past.rulings.known.keys))
        if self._newcomers is not None:
            copies = copies.take(np.isin(copies.keys, self._newcomers.keys))
        resting = RestingRecords().including(copies.keys, 0)
        return Plan(tuple(steps), resting, 0, self.seed, self._newcomers), copies

    def _as_in_register(self, most_pairs: int) -> BlockingReport | None:
        """A batch is compared under its register's steps, unless the files have outgrown them."""
        if self._newcomers is None or not self._saved.steps:
            return None
        rules, columns = read_rules([step.rule for step in self._saved.steps], self.schema, False)
        if columns.keys() - self.schema.columns.keys():
            self.engine.adopt(self.schema.with_columns(columns))
        plan, copies = self._plan(
            [s._replace(rule=r) for s, r in zip(self._saved.steps, rules, strict=True)]
        )
        report = self._report(plan, automatic=self._saved.rules is None)
        if report.pairs > min(pair_budget(sum(self.engine.sizes)), most_pairs):
            return None
        learned = self._learner.extend(plan, self._saved.share_missed)
        self._compared = ComparedPairs(report, copies, learned)
        return report

    def block(self, rules: Any = None, *, max_pairs: int | None = None) -> BlockingReport:
        """Count the pairs of the rules given, without building any; or else learn rules.

        Parameters
        ----------
        rules, max_pairs
            As ``block`` and ``max_pairs`` of :func:`link`. Learning rules takes a first fit.

        Returns
        -------
        BlockingReport
        """
        most = self.engine.most_pairs if max_pairs is None else int(max_pairs)
        if rules is None and (report := self._as_in_register(most)) is not None:
            return report
        rules = self._saved.rules if rules is None else rules
        if rules is None:
            plan, copies = self._plan([])
            learned = self._learner.learn(plan, most)
            report = self._report(learned.attempt.evidence.compared.plan, automatic=True)
            self._compared = ComparedPairs(report, copies, learned)
            return report
        given, columns = read_rules(rules, self.schema)
        if columns.keys() - self.schema.columns.keys():
            self.engine.adopt(self.schema.with_columns(columns))
        report = self._report(self._plan([Step(rule) for rule in given])[0], automatic=False)
        report.check(most)
        return report

    def _report(self, plan: Plan, automatic: bool) -> BlockingReport:
        counts = map(self._with_placeholder, plan.steps, self.engine.count(plan))
        unreachable = sum(self.engine.on_parts(partial(count_unreachable, self.schema, plan)))
        return BlockingReport(plan.steps, tuple(counts), unreachable, automatic)

    def _with_placeholder(self, step: Step, count: RuleCount) -> RuleCount:
        """Any other value of a block could be a real person's, and must stay out of messages."""
        name = str(step.rule[0].column) if len(step.rule) == 1 else ""
        if not name or not (placeholders := self.schema.columns[name].placeholders):
            return count

        def held(records: Records) -> list[str]:
            is_example = records.keys == np.uint64(count.example)
            return [p for p in placeholders if (rows_with(records, name, [p]) & is_example).any()]

        return count._replace(placeholder="".join(chain(*self.engine.on_parts(held))))

    def compare(self, blocking: BlockingReport) -> ComparedPairs:
        """Compare the candidates, and whatever other pairs a fit needs.

        Parameters
        ----------
        blocking : BlockingReport
            From :meth:`block`.

        Returns
        -------
        ComparedPairs
        """
        if self._compared is None or self._compared.blocking is not blocking:
            plan, copies = self._plan(blocking.steps)
            learned = self._learner.learn(plan, self.engine.most_pairs)
            self._compared = ComparedPairs(blocking, copies, learned)
        return self._compared

    def _fitted(self, pairs: ComparedPairs, formula: str | None) -> LinkageModel:
        learned = (
            pairs.learned if formula is None else self._learner.with_formula(pairs.learned, formula)
        )
        learned = self._learner.with_labels(learned, *self._past.rulings[:3])
        return self._learner.finish(learned, pairs.blocking.given_rules)

    def fit(self, pairs: ComparedPairs, formula: str | None = None) -> LatentClassResults:
        """Fit a model to compared pairs.

        Parameters
        ----------
        pairs : ComparedPairs
        formula : str, optional
            By default one that is learned from the data.

        Returns
        -------
        LatentClassResults
        """
        self._models.append((pairs, self._fitted(pairs, formula)))
        return self._models[-1][1].fit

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
        fit : LatentClassResults
            Unless it was fitted to these pairs with these options, only its m and u are used.
        rule, one_to_one, term_frequency
            As for :func:`link`. The last two are by default the linker's own.

        Returns
        -------
        LinkageResults
        """
        learner, targets = self._learner, read_targets(rule)
        if one_to_one is not None and one_to_one != learner.is_unique:
            learner = replace(learner, is_unique=one_to_one)
        if term_frequency is not None:
            learner = replace(learner, term_frequency=term_frequency)
        model = next((m for p, m in self._models if p is pairs and m.fit is fit), None)
        if model is None or learner is not self._learner:
            learner = replace(learner, saved=fit)
            model = learner.finish(learner.again(pairs.learned), pairs.blocking.given_rules)
        return LinkageResults(learner, pairs.blocking, pairs.copies, model, targets, self._past)

    def run(
        self,
        block: Any = None,
        max_pairs: int | None = None,
        formula: str | None = None,
        rule: Any = None,
    ) -> LinkageResults:
        """Take every step.

        Parameters
        ----------
        block, max_pairs, formula, rule
            As for :func:`link`.

        Returns
        -------
        LinkageResults
        """
        targets = read_targets(rule)
        if formula is not None:
            # A slip in the formula should not wait for the pairs to be compared.
            describe(formula, self.schema.names)
        pairs = self.compare(self.block(block, max_pairs=max_pairs))
        return LinkageResults(
            self._learner,
            pairs.blocking,
            pairs.copies,
            self._fitted(pairs, formula),
            targets,
            self._past,
        )


def read_targets(rule: Any) -> Targets:
    if isinstance(rule, DecisionRule):
        return Targets(score=(rule.lower, rule.upper), randomize=rule.targets.randomize)
    if rule is not None and not isinstance(rule, Mapping):
        raise DataError(
            'rule= takes a decision rule, or its targets, as in {"false_discovery": 0.01}.'
        )
    for name in rule or {}:
        check_choice("rule", name, Targets.__dataclass_fields__)
    return Targets(**(rule or {}))
