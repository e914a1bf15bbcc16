"""Mixtures that a formula lays out: one that a saved fit brings, and one that the user wrote."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from lcformula._typing import Array
from lcformula.estimation.estimate import Estimate
from lcformula.estimation.penalty import Penalty
from lcformula.estimation.starts import set_margins
from lcformula.estimation.structure import Structure, build_structure
from lcformula.exceptions import DataError, quoted_list
from lcformula.formula.description import parse_dependence
from lcformula.linkage.model.count_table import labelled_table
from lcformula.linkage.model.learned_mixture import LearnedMixture
from lcformula.linkage.model.learned_model import RIDGE, LearnedModel
from lcformula.linkage.model.likeness import typical_match
from lcformula.linkage.model.pair_table import PairTable
from lcformula.linkage.model.pattern_rows import PatternRows
from lcformula.linkage.model.safeguards import LEAST_COMPONENT_SIZE
from lcformula.model import LatentClassModel
from lcformula.model_results import LatentClassResults
from lcformula.patterns.fields import MISSING
from lcformula.patterns.table import PatternTable, Rows

# Every iteration asks for the same three sets of rows: the table's patterns, and two of margins.
_CACHED_ROW_SETS = 3

# The prior on a formula's matches has about the precision of the default model's. Its centre mixes
# a typical match with equal chances for all levels, so that none has the probability 0.
_MATCH_PRECISION = 0.3
_TYPICAL_SHARE, _UNIFORM_SHARE = 0.9, 0.1

# A formula is first fitted in full. Later M-steps start close to the optimum, and a few steps do.
_FIRST_NEWTON_STEPS = 100
_LATER_NEWTON_STEPS = 3
# The next E-step changes the counts anyway, so an M-step needs no tight tolerance. Its start is
# good, so it needs hardly any damping.
_NEWTON_TOLERANCE = 0.01
_NEWTON_DAMPING = 1e-4

# A subclass of the matches starts as about a twentieth of them.
_STARTING_LOG_SHARE = -3
# A random effect starts away from 0, where its gradient vanishes.
_STARTING_LOADING = 0.5
# This is added to the starting margins, so that a ruled-out level has a finite coefficient.
_LEAST_STARTING_CHANCE = 1e-12


class EstimatedMixture:
    """The part of a ``PairMixture`` that an estimate of a latent class model provides.

    Attributes
    ----------
    estimate : Estimate
        The model and its coefficients.
    used_fields : list of int
        For each of the estimate's fields, its place in the schema.
    """

    sizes: Array

    def __init__(self, used_fields: list[int], field_count: int):
        self.used_fields, self._field_count = used_fields, field_count

    def _set_estimate(self, estimate: Estimate) -> None:
        self.estimate = estimate
        self._cache: dict[PatternRows, Array] = {}
        self._is_match = estimate.structure.class_indicator[1] > 0
        # A row of blanks has the probability 1 in every component, which leaves just their shares.
        blank_row = Rows(np.full((1, len(self.used_fields)), MISSING))
        self._log_shares = estimate.component_log_joint(blank_row)[~self._is_match]
        self.sizes = np.exp(self._log_shares[:, 0])

    @property
    def agrees_by_chance(self) -> Array:
        components = self.estimate.structure.components
        non_matches = [component for component in components if component.klass == 0]
        by_chance = np.zeros((len(non_matches), self._field_count), dtype=bool)
        for row, component in zip(by_chance, non_matches, strict=True):
            for factor in set(component.factors) & set(non_matches[0].factors):
                row[[self.used_fields[j] for j in factor.fields]] = True
        return by_chance

    def _codes(self, patterns: PatternRows) -> Array:
        """The rows' levels on the estimate's fields."""
        return patterns.codes[:, self.used_fields]

    def log_chances(self, patterns: PatternRows) -> Array:
        log_chances = self._cache.get(patterns)
        if log_chances is None:
            log_joint = self.estimate.component_log_joint(Rows(self._codes(patterns)), floored=True)
            matches = np.logaddexp.reduce(log_joint[self._is_match])
            log_chances = np.vstack([log_joint[~self._is_match] - self._log_shares, matches])
            # The cache is replaced and not changed, since several threads may be scoring at once.
            self._cache = dict([*self._cache.items(), (patterns, log_chances)][-_CACHED_ROW_SETS:])
        return log_chances

    def choose_terms(self, table: PairTable, expected: Array, is_settled: bool) -> None:
        """Change nothing, since the formula gives the terms."""


class CarriedMixture(EstimatedMixture):
    """The m and u of a saved fit, carried over to new files. Only the shares are learned."""

    def __init__(self, fit: LatentClassResults, table: PairTable):
        estimate, schema, fields = fit.estimate, table.schema, fit.estimate.table.fields
        if estimate.structure.classes != 2 or not set(fields) <= set(schema.fields):
            lacking = quoted_list(field.name for field in fields if field not in schema.fields)
            raise DataError(
                f"The model was not fitted to these comparisons. It differs in {lacking}."
            )
        super().__init__([schema.fields.index(field) for field in fields], len(schema.fields))
        self.description = fit.model.description
        self._set_estimate(estimate)
        self.sizes = self.sizes * max(table.stratum_sizes.sum(), 1)
        # Households grow in number with the records, and strangers with their square.
        saved_pairs, new_pairs = estimate.class_sizes.sum(), schema.pairing.count(table.file_sizes)
        self.sizes[1:] *= np.sqrt(saved_pairs / new_pairs)

    def _codes(self, patterns: PatternRows) -> Array:
        """The rows' levels, with each partial level that the fit never met lowered to one it did.

        The weight of such a level is nothing but the prior.
        """
        codes, table = super()._codes(patterns), self.estimate.table
        # Rows that ask for margins must keep their levels, or the margins would not add up.
        if not patterns.are_pairs:
            return codes
        for j, field in enumerate(table.fields):
            levels = np.arange(field.size)
            was_met = np.isin(levels, [*table.codes[:, j], field.top])
            lowered = np.maximum.accumulate(levels * was_met)
            codes[:, j] = np.append(lowered, MISSING)[codes[:, j]]
        return codes

    def update(self, table: PairTable, expected: Array) -> None:
        self.sizes = expected[:-1].sum(axis=1) + LEAST_COMPONENT_SIZE
        # Without a random sample, the pairs that were not compared count as strangers.
        self.sizes[0] += max(table.stratum_sizes.sum() - table.all_pairs.sum(), 0)

    def as_model(self, table: PatternTable) -> tuple[LatentClassModel, Array]:
        """A model of this table, and its coefficients.

        All but the share of matches are fixed, or the carried u would look like a precise estimate.
        """
        structure, params = self.estimate.structure, self.estimate.params.copy()
        free = structure.with_role("class")
        params[structure.shares(0)] = np.log(self.sizes[1:] / self.sizes[0])
        fixed = {name: params[i] for i, name in enumerate(structure.names) if i not in free}
        return LatentClassModel(table, self.description, fixed), params


class FormulaMixture(EstimatedMixture):
    """A user's formula, fitted by Newton's method in each M-step.

    It is first fitted to the ``expected`` counts of the ``default`` model, from that one's margins.
    """

    def __init__(self, formula: str, default: LearnedMixture, table: PairTable, expected: Array):
        super().__init__(table.used_fields, len(table.schema.fields))
        self.description = parse_dependence(formula, table.schema.names)
        counts = labelled_table(table, self.used_fields, expected)
        structure = build_structure(self.description, counts.fields)
        # Levels that the default rules out for a subclass stay out of the same subclass here.
        fixed = LearnedModel(default, counts).fixed
        self._fixed = {name: value for name, value in fixed.items() if name in structure.names}
        self._penalty = Penalty(RIDGE, _match_priors(structure))
        start = _starting_params(structure, default, self.used_fields, counts)
        self._maximise(counts, start, _FIRST_NEWTON_STEPS)

    def _model(self, counts: PatternTable) -> LatentClassModel:
        return LatentClassModel(counts, self.description, self._fixed, self._penalty)

    def _maximise(self, counts: PatternTable, start: Array, most_steps: int) -> None:
        objective = self._model(replace(counts, blocking=None)).objective
        ascent = objective.maximise(
            objective.make_feasible(start[None]),
            most_steps,
            _NEWTON_TOLERANCE,
            damping=_NEWTON_DAMPING,
        )
        self._set_estimate(Estimate(objective, ascent.params[0]))

    def update(self, table: PairTable, expected: Array) -> None:
        counts = labelled_table(table, self.used_fields, expected)
        self._maximise(counts, self.estimate.params, _LATER_NEWTON_STEPS)

    def as_model(self, table: PatternTable) -> tuple[LatentClassModel, Array]:
        """A model of this table, and its coefficients."""
        return self._model(table), self.estimate.params.copy()


def _match_priors(structure: Structure) -> dict[str, tuple[float, float]]:
    """By name, the mean and the precision of a normal prior on each main effect of the matches.

    They say that a match mostly agrees. Without them a file with few duplicates defines no class.
    """
    centres, priors = np.zeros((1, len(structure.parameters))), {}
    matches = next(component for component in structure.components if component.klass == 1)
    for factor in matches.factors:
        margins = [
            _TYPICAL_SHARE * typical_match(size)[None] + _UNIFORM_SHARE / size
            for size in factor.shape
        ]
        set_margins(centres, factor, margins)
        for field_params in factor.main_params:
            for i in field_params:
                priors[structure.names[i]] = float(centres[0, i]), _MATCH_PRECISION
    return priors


def _starting_params(
    structure: Structure, default: LearnedMixture, used_fields: Sequence[int], counts: PatternTable
) -> Array:
    """Coefficients that give each component the margins of the default's that is most like it."""
    assert counts.labelled is not None
    non_match_count, match_count = counts.labelled.sum(axis=0) + 0.5
    params = np.zeros((1, len(structure.parameters)))
    params[0, structure.with_role("class")] = np.log(match_count / non_match_count)
    params[0, structure.with_role("share")] = _STARTING_LOG_SHARE
    # A subclass of the non-matches starts about as large as the matches.
    params[0, structure.shares(0)] = np.log(match_count / non_match_count)
    params[0, structure.with_role("loading")] = _STARTING_LOADING

    u, m = default.strangers.margins, default.matches.margins
    default_subclasses = [u | subclass.forest.margins for subclass in default.subclasses]
    halfway = {j: (u[j] + m[j]) / 2 for j in u}
    # Main components come last, since they settle the factors that a subclass shares with them.
    for component in sorted(structure.components, key=lambda component: component.share is None):
        if component.share is None:
            margins = m if component.klass else u
        elif component.klass == 0 and default_subclasses:
            margins = default_subclasses.pop(0)
        else:
            margins = halfway
        for factor in component.factors:
            start = [margins[used_fields[j]][None] + _LEAST_STARTING_CHANCE for j in factor.fields]
            set_margins(params, factor, start)
    return params[0]
