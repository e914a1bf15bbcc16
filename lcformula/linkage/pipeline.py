"""The steps of a linkage: block, compare, fit and score."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from lcformula.decision.rule import DecisionRule
from lcformula.decision.thresholds import Targets
from lcformula.exceptions import DataError, check_choice, check_count
from lcformula.files.reading import files_among
from lcformula.formula.description import describe
from lcformula.linkage.blocking.keys import Rule, read_rules
from lcformula.linkage.blocking.plan import Plan, Resting, Step
from lcformula.linkage.blocking.report import BlockingReport
from lcformula.linkage.learning import Learned, Learner
from lcformula.linkage.model.linkage_model import LinkageModel
from lcformula.linkage.model.saved import read_linkage
from lcformula.linkage.preparation import prepare, profile_of, read_files, start_engine
from lcformula.linkage.records.date_styles import DateOrder
from lcformula.linkage.resolve.people import Copies
from lcformula.linkage.results import LinkageResults
from lcformula.linkage.schema.schema import Schema
from lcformula.linkage.schema.sources import Name, read_sources
from lcformula.linkage.survey.design import Design
from lcformula.linkage.survey.profile import Profile
from lcformula.linkage.survey.requests import read_nicknames, read_requests, with_listed_blanks
from lcformula.persistence import read_json
from lcformula.results.fitted import LatentClassResults


@dataclass(frozen=True, eq=False)
class ComparedPairs:
    """The candidates of some blocking rules, reduced to patterns, and what was learned of them."""

    blocking: BlockingReport
    copies: Copies
    learned: Learned

    def __len__(self) -> int:
        return int(self.learned.attempt.evidence.table.candidates.sum())

    def __repr__(self) -> str:
        patterns = np.count_nonzero(self.learned.attempt.evidence.table.candidates)
        return f"<{len(self):,} candidate pairs in {patterns:,} patterns>"


class Linker:
    """One file or two, cleaned and ready for the steps that :func:`dedupe` and :func:`link` take.

    Parameters
    ----------
    left, right, id, compare
        As for :func:`link`. Leave out ``right`` to find duplicates within ``left``.
    one_to_one, term_frequency, model, date_order, nicknames, placeholders, threads, seed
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
        id: Name,
        compare: Mapping[Name, Any] | None = None,
        one_to_one: bool = False,
        term_frequency: Any = True,
        model: Any = None,
        date_order: DateOrder = None,
        nicknames: Any = None,
        placeholders: Any = None,
        threads: int | None = None,
        seed: int = 0,
    ):
        check_count("seed", seed, least=0)
        files = [left] if right is None else [left, right]
        self.seed, paths = seed, files_among(files)
        files = read_files(files, id)
        sources = read_sources([list(file.columns) for file in files], id)
        saved = (
            read_json(model)
            if isinstance(model, str | os.PathLike)
            else getattr(model, "fit", model)
        )
        self._saved_rules: list[Rule] | None
        design, self._saved_rules, saved_placeholders = (
            (Design(read_requests(sources, compare), (), None, {}), None, True)
            if saved is None
            else read_linkage(saved, sources, compare)
        )
        placeholders = saved_placeholders if placeholders is None else placeholders
        design = design._replace(
            nicknames=read_nicknames(nicknames) or design.nicknames, date_order=date_order
        )
        self.engine = start_engine(files, with_listed_blanks(sources, placeholders), threads)
        prepare(self.engine, design, placeholders is not False)
        self._learner = Learner(self.engine, one_to_one, term_frequency, saved, paths)
        self._compared: ComparedPairs | None = None
        self._models: list[tuple[ComparedPairs, LinkageModel]] = []

    @property
    def schema(self) -> Schema:
        return self.engine.schema

    @cached_property
    def profile(self) -> Profile:
        """How each file was read, how much is blank, and what the files write differently."""
        return profile_of(self.engine)

    def _plan(self, steps: Sequence[Step]) -> tuple[Plan, Copies]:
        keyed = [str(key.column) for step in steps for key in step.rule]
        copies = self.engine.copies(list(dict.fromkeys([*self.schema.compared, *keyed])))
        return Plan(tuple(steps), Resting().including(copies.keys, 0), seed=self.seed), copies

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
        rules = self._saved_rules if rules is None else rules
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
        counts, unreachable = self.engine.count(plan)
        # Any other key could be a real person's value, and must stay out of messages.
        blanks = {value for column in self.schema.columns.values() for value in column.placeholders}
        counts = [c if c.largest_key in blanks else c._replace(largest_key="") for c in counts]
        return BlockingReport(plan.steps, tuple(counts), unreachable, automatic)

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
        return LinkageResults(learner, pairs.blocking, pairs.copies, model, targets)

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
            self._learner, pairs.blocking, pairs.copies, self._fitted(pairs, formula), targets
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
