"""Mixtures that a formula lays out: one that the user wrote, and one that a saved fit brings."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from lcformula._typing import Array
from lcformula.estimation.estimate import Estimate
from lcformula.estimation.penalty import Penalty
from lcformula.estimation.starts import set_margins
from lcformula.estimation.structure import Structure, build_structure
from lcformula.exceptions import DataError, listing
from lcformula.formula.description import describe
from lcformula.linkage.model.learned_mixture import LearnedMixture
from lcformula.linkage.model.learned_model import RIDGE, LearnedModel, pattern_table
from lcformula.linkage.model.likeness import typical_match
from lcformula.linkage.model.pair_table import PairTable
from lcformula.linkage.model.trees import PatternRows
from lcformula.model import LatentClassModel
from lcformula.model_results import LatentClassResults
from lcformula.patterns.fields import MISSING
from lcformula.patterns.table import PatternTable, Rows

# The precision of the prior that a match mostly agrees, about that of the default model's.
_MATCH_PRECISION = 0.3


class CarriedMixture:
    """The probabilities of an estimate, which stay as they are. Only the shares are learned."""

    sizes: Array

    def __init__(self, fit: LatentClassResults, table: PairTable):
        estimate, schema, self.description = fit.estimate, table.schema, fit.model.description
        fields = estimate.table.fields
        if estimate.structure.classes != 2 or not set(fields) <= set(schema.fields):
            lacking = listing(field.name for field in fields if field not in schema.fields)
            raise DataError(
                f"The model was not fitted to these comparisons. It differs in {lacking}."
            )
        self.used = [schema.fields.index(field) for field in fields]
        self._field_count = len(schema.fields)
        self._adopt(estimate)
        # Households grow in number with the records, and strangers with their square.
        self.sizes = self.sizes * max(table.pairs.sum(), 1)
        self.sizes[1:] *= np.sqrt(estimate.class_sizes.sum() / schema.pairing.count(table.sizes))

    def _adopt(self, estimate: Estimate) -> None:
        self.estimate, self._known = estimate, dict[PatternRows, Array]()
        self._is_match = estimate.structure.class_indicator[1] > 0
        anything = Rows(np.full((1, len(self.used)), MISSING))
        self._log_shares = estimate.component_log_joint(anything)[~self._is_match]
        self.sizes = np.exp(self._log_shares[:, 0])

    @property
    def by_chance(self) -> Array:
        components = [c for c in self.estimate.structure.components if c.klass == 0]
        found = np.zeros((len(components), self._field_count), dtype=bool)
        for row, component in zip(found, components, strict=True):
            for factor in set(component.factors) & set(components[0].factors):
                row[[self.used[j] for j in factor.fields]] = True
        return found

    def _codes(self, patterns: PatternRows) -> Array:
        """A partial level that the fit never met is only a prior, and counts as the next down."""
        codes, table = patterns.codes[:, self.used], self.estimate.table
        # Rows that ask for margins must keep their levels, or these would not add up.
        for j, field in enumerate(table.fields if patterns.are_pairs else ()):
            seen = np.isin(np.arange(field.size), [*table.codes[:, j], field.top])
            lowered = np.maximum.accumulate(np.arange(field.size) * seen)
            codes[:, j] = np.append(lowered, MISSING)[codes[:, j]]
        return codes

    def log_chances(self, patterns: PatternRows) -> Array:
        found = self._known.get(patterns)
        if found is None:
            joint = self.estimate.component_log_joint(Rows(self._codes(patterns)), floored=True)
            matches = np.logaddexp.reduce(joint[self._is_match])
            found = np.vstack([joint[~self._is_match] - self._log_shares, matches])
            # An iteration asks again and again for a table's patterns and for two sets of margins.
            self._known = dict([*self._known.items(), (patterns, found)][-3:])
        return found

    def update(self, table: PairTable, expected: Array) -> None:
        self.sizes = expected[:-1].sum(axis=1) + 1e-3
        # Without a random sample, the pairs that were not compared count as strangers.
        self.sizes[0] += max(table.pairs.sum() - table.all_pairs.sum(), 0)

    def rethink(self, table: PairTable, expected: Array, is_settled: bool) -> None:
        return None

    def as_model(self, table: PatternTable) -> tuple[LatentClassModel, Array]:
        """With all but the share of matches fixed, or u would look like a precise estimate."""
        structure, params = self.estimate.structure, self.estimate.params.copy()
        free = structure.with_role("class")
        params[structure.shares(0)] = np.log(self.sizes[1:] / self.sizes[0])
        held = {name: params[i] for i, name in enumerate(structure.names) if i not in free}
        return LatentClassModel(table, self.description, held), params


class FormulaMixture(CarriedMixture):
    """A user's formula, fitted by Newton's method in each M-step.

    It starts from the default model's fit, and first fits the matches that this found.
    """

    def __init__(self, formula: str, default: LearnedMixture, table: PairTable, expected: Array):
        self.used, self._field_count = table.used, len(table.schema.fields)
        self.description = describe(formula, table.schema.names)
        counts = pattern_table(table, self.used, expected)
        structure = build_structure(self.description, counts.fields)
        # Levels that the default rules out for a subclass stay out of the same subclass here.
        held = LearnedModel(default, counts).fixed
        self._fixed = {name: value for name, value in held.items() if name in structure.names}
        self._penalty = Penalty(RIDGE, _match_priors(structure))
        self._climb(counts, _start(structure, default, self.used, counts), steps=100)

    def _model(self, counts: PatternTable) -> LatentClassModel:
        return LatentClassModel(counts, self.description, self._fixed, self._penalty)

    def _climb(self, counts: PatternTable, start: Array, steps: int) -> None:
        objective = self._model(replace(counts, blocking=None)).objective
        ascent = objective.maximise(objective.feasible(start[None]), steps, 0.01, damping=1e-4)
        self._adopt(Estimate(objective, ascent.params[0]))

    def _codes(self, patterns: PatternRows) -> Array:
        return patterns.codes[:, self.used]

    def update(self, table: PairTable, expected: Array) -> None:
        self._climb(pattern_table(table, self.used, expected), self.estimate.params, steps=3)

    def as_model(self, table: PatternTable) -> tuple[LatentClassModel, Array]:
        return self._model(table), self.estimate.params.copy()


def _match_priors(structure: Structure) -> dict[str, tuple[float, float]]:
    """Priors that say what a match is. Without them a file with few duplicates defines no class."""
    centres, priors = np.zeros((1, len(structure.parameters))), {}
    for factor in next(c for c in structure.components if c.klass == 1).factors:
        set_margins(centres, factor, [0.9 * typical_match(n)[None] + 0.1 / n for n in factor.shape])
        for i in sum(factor.main_params, ()):
            priors[structure.names[i]] = float(centres[0, i]), _MATCH_PRECISION
    return priors


def _start(
    structure: Structure, default: LearnedMixture, places: Sequence[int], counts: PatternTable
) -> Array:
    """Each component starts with the margins of the default's that is most like it."""
    assert counts.labelled is not None
    strangers, matches = default.strangers.margins, default.matches.margins
    subclasses = [strangers | subclass.forest.margins for subclass in default.subclasses]
    params = np.zeros((1, len(structure.parameters)))
    non_matches, found = counts.labelled.sum(axis=0) + 0.5
    params[0, structure.with_role("class")] = np.log(found / non_matches)
    params[0, structure.with_role("share")] = -3
    params[0, structure.shares(0)] = np.log(found / non_matches)
    params[0, structure.with_role("loading")] = 0.5
    # Main components come last, since they settle the factors that a subclass shares with them.
    for component in sorted(structure.components, key=lambda component: component.share is None):
        margins = matches if component.klass else strangers
        if component.share is not None:
            between = {j: (strangers[j] + matches[j]) / 2 for j in strangers}
            margins = subclasses.pop(0) if subclasses and not component.klass else between
        for factor in component.factors:
            set_margins(params, factor, [margins[places[j]][None] + 1e-12 for j in factor.fields])
    return params[0]
