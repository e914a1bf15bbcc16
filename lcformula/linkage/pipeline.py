"""The steps of a linkage: block, compare, fit and score."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from lcformula.decision.rule import DecisionRule
from lcformula.decision.thresholds import Targets
from lcformula.exceptions import DataError, LimitError, check_choice, check_count
from lcformula.files.reading import as_frame, files_among, is_spark
from lcformula.linkage.blocking.choice import SAMPLE_RECORDS, choose_rules, pair_budget
from lcformula.linkage.blocking.keys import Key, Rule, read_rules
from lcformula.linkage.blocking.plan import Plan
from lcformula.linkage.blocking.report import BlockingReport
from lcformula.linkage.compare.kinds import read_schema
from lcformula.linkage.engines.interface import Comparisons, Engine
from lcformula.linkage.engines.local import LocalEngine
from lcformula.linkage.linking import decide
from lcformula.linkage.model.fitting import fit_records
from lcformula.linkage.model.linkage_model import describe_linkage
from lcformula.linkage.model.training import exact_rules, training_table
from lcformula.linkage.model.weighing import make_scorer, read_frequencies
from lcformula.linkage.records.table import DateOrder
from lcformula.linkage.results import LinkageResults
from lcformula.linkage.schema.sources import Name, read_sources
from lcformula.results.fitted import LatentClassResults

_HOME_KINDS = ("address", "postcode", "place", "phone")
_SAMPLED_PAIRS = (250_000, 1_000_000)


@dataclass(frozen=True)
class ComparedPairs:
    """The candidates of some blocking rules, reduced to patterns."""

    blocking: BlockingReport
    plan: Plan
    comparisons: Comparisons

    def __len__(self) -> int:
        return int(self.comparisons.candidates.sum())

    def __repr__(self) -> str:
        return f"<{len(self):,} candidate pairs in {len(self.comparisons.candidates):,} patterns>"


class Linker:
    """One file or two, cleaned and ready for the steps that :func:`dedupe` and :func:`link` take.

    Parameters are those of :func:`link`; leave out ``right`` to find duplicates within ``left``.
    """

    def __init__(
        self,
        left: Any,
        right: Any = None,
        *,
        id: Name,
        compare: Mapping[Name, Any] | None = None,
        date_order: DateOrder = None,
        threads: int | None = None,
        seed: int = 0,
    ):
        check_count("seed", seed, least=0)
        sources = [left] if right is None else [left, right]
        self.seed, self.paths = seed, files_among(sources)
        if any(map(is_spark, sources)):
            from lcformula.linkage.engines.spark import SparkEngine

            if not all(map(is_spark, sources)):
                raise DataError("Give both files as Spark DataFrames, or neither.")
            schema = read_schema(read_sources([source.columns for source in sources], id), compare)
            self.engine: Engine = SparkEngine(sources, schema, date_order)
        else:
            frames = [as_frame(source, [id] if isinstance(id, str) else id) for source in sources]
            frames = [frame.rename(columns=str) for frame in frames]
            schema = read_schema(
                read_sources([list(frame.columns) for frame in frames], id), compare
            )
            self.engine = LocalEngine(frames, schema, date_order, threads)
        self.schema = self.engine.schema
        if not self.schema.pairing.count(self.engine.sizes):
            sizes = zip(self.engine.sizes, [s.title for s in schema.sources], strict=True)
            raise DataError(
                f"There are no pairs: {'; '.join(f'{file} has {n} records' for n, file in sizes)}."
            )

    def _choose(self, budget: float, exact_only: bool = False) -> list[Rule]:
        sizes = self.engine.sizes
        share = min(SAMPLE_RECORDS / sum(sizes), 1)
        # A small file beside a large one would vanish from the sample.
        shares = [min(max(share, SAMPLE_RECORDS / 4 / size), 1) for size in sizes]
        scale = 1 / (shares[0] * shares[-1])
        choose = partial(
            choose_rules, schema=self.schema, scale=scale, budget=budget, exact_only=exact_only
        )
        return self.engine.on_sample(shares, choose)

    def block(self, rules: Any = None, *, max_pairs: int | None = None) -> BlockingReport:
        """Choose rules, or take those given, and count their pairs without building any."""
        most = self.engine.most_pairs if max_pairs is None else int(max_pairs)
        budget = min(pair_budget(sum(self.engine.sizes)), most)
        if rules is not None:
            chosen = read_rules(rules, self.schema)
        else:
            chosen = (
                [()]
                if self.schema.pairing.count(self.engine.sizes) <= budget
                else self._choose(0.95 * budget)
            )
            if not chosen:
                raise LimitError(
                    f"No rule on these fields makes fewer than {budget:,} pairs. Compare fields "
                    "that tell people apart better, or give block=."
                )
        counts, unreachable = self.engine.count(chosen)
        if rules is None and any(count.pairs for count in counts):
            chosen, counts = map(
                list,
                zip(*((r, c) for r, c in zip(chosen, counts, strict=True) if c.pairs), strict=True),
            )
        report = BlockingReport(tuple(chosen), tuple(counts), unreachable, automatic=rules is None)
        report.check(most)
        return report

    def compare(self, blocking: BlockingReport, *, for_training: bool = True) -> ComparedPairs:
        """Compare the candidates and, for training, further exact rules and a random sample."""
        plan = Plan(blocking.rules)
        if for_training and () not in blocking.rules:
            records = sum(self.engine.sizes)
            sampled = int(np.clip(10 * records, *_SAMPLED_PAIRS))
            buckets = max(self.schema.pairing.count(self.engine.sizes) // sampled, 1)
            further = self._training_rules(blocking.rules) if buckets > 1 else []
            plan = Plan(blocking.rules, tuple(further), buckets, self.seed)
        return ComparedPairs(blocking, plan, self.engine.compare(plan))

    def _training_rules(self, rules: Sequence[Rule]) -> list[Rule]:
        """Further exact rules that the fit needs, since the sample holds few related pairs."""
        budget = 100_000 + 3 * sum(self.engine.sizes)
        exact = [set(rule) for rule in exact_rules(rules, self.schema)]
        further = []
        # A field that every exact rule requires would never be seen to disagree among matches.
        if not exact or set.intersection(*exact):
            further = self._choose(budget, exact_only=True)
        home = self.schema.of_kind("surname")[:1] + self.schema.of_kind(*_HOME_KINDS)
        household = tuple(map(Key, home[:3]))
        sees_relatives = any(set(rule) <= set(map(Key, home)) for rule in [*rules, *further])
        if len(household) > 1 and not sees_relatives:
            counts, _ = self.engine.count([*rules, household])
            if counts[-1].pairs <= budget:
                further.append(household)
        return [rule for rule in further if not any(set(other) <= set(rule) for other in rules)]

    def fit(self, pairs: ComparedPairs, formula: str | None = None) -> LatentClassResults:
        """Fit one model, with the blocking in its likelihood."""
        if not pairs.plan.buckets and () not in pairs.plan.rules:
            raise DataError("These pairs were compared with for_training=False.")
        compared = pairs.comparisons
        tallies = [compared.candidates, compared.training_only, compared.sample]
        table = training_table(self.schema, pairs.plan, tallies, self.engine.blank_sets())
        linkage = describe_linkage(
            self.schema, None if pairs.blocking.automatic else pairs.plan.rules
        )
        table = replace(table, source_files=self.paths, linkage=linkage)
        return fit_records(table, self.schema, formula, self.seed)

    def score(
        self,
        pairs: ComparedPairs,
        fit: LatentClassResults,
        *,
        rule: Any = None,
        one_to_one: bool = False,
        term_frequency: Any = True,
    ) -> LinkageResults:
        """Score the candidates, and decide on links and clusters."""
        if one_to_one and not self.schema.pairing.between:
            raise DataError("one_to_one needs two files.")
        scorer = make_scorer(
            fit,
            self.schema,
            pairs.comparisons.candidates.index.to_numpy(),
            read_frequencies(term_frequency, self.schema, self.engine.frequencies),
        )
        decided = decide(
            pairs.comparisons, scorer, _targets(rule), one_to_one, fit.has_second_class
        )
        again = partial(
            self.score, pairs, rule=rule, one_to_one=one_to_one, term_frequency=term_frequency
        )
        return LinkageResults(
            self.engine,
            pairs.blocking,
            pairs.comparisons,
            fit,
            scorer,
            decided,
            one_to_one,
            self.paths,
            again,
        )


def _targets(rule: Any) -> Targets:
    if isinstance(rule, DecisionRule):
        return Targets(score=(rule.lower, rule.upper), randomize=rule.targets.randomize)
    if rule is not None and not isinstance(rule, Mapping):
        raise DataError(
            'rule= takes a decision rule, or its targets, as in {"false_discovery": 0.01}.'
        )
    for name in rule or {}:
        check_choice("rule", name, Targets.__dataclass_fields__)
    return Targets(**(rule or {}))
