"""A fit to records as a latent class model, with its table of counts."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from lcformula._typing import Array
from lcformula.estimation.penalty import Penalty
from lcformula.estimation.structure import build_structure
from lcformula.formula.description import describe
from lcformula.formula.design import grid
from lcformula.linkage.model.learned_mixture import LearnedMixture
from lcformula.linkage.model.pair_table import PairTable
from lcformula.linkage.model.training import TrainingState
from lcformula.model import LatentClassModel
from lcformula.patterns.blocking import Blocking
from lcformula.patterns.distinct import distinct_rows
from lcformula.patterns.table import PatternTable

# The precision of a normal prior about 0, which keeps the coefficients of empty cells finite.
RIDGE = 0.02
# A level that is ruled out has this coefficient.
_RULED_OUT = -100.0


def pattern_table(
    table: PairTable, places: Sequence[int], expected: Array, outcome: TrainingState | None = None
) -> PatternTable:
    """An estimate of the counts of all pairs, on the fields in these places.

    The pairs whose class their records' other pairs settle are labelled. So many stay unlabelled
    as give the table the doubt that the ``outcome`` has; without one, none do.
    """
    labelled = np.array([expected[:-1].sum(axis=0), expected[-1]])
    unlabelled: Array = np.zeros(len(table.numbers))
    # A weighted count varies more than one of as many single pairs.
    variance = labelled[0] + table.weight * (table.weight - 1) * table.sampled
    variance = np.minimum(variance, table.weight * labelled[0]) + labelled[1]
    if outcome is not None:
        graph, probability = outcome.graph, outcome.beliefs.probability
        scale = max(outcome.matches / max(labelled[1].sum(), 1e-9), 1)
        variance += (scale**2 - 1) * labelled[1]
        labelled[1] *= scale
        joint = np.array([outcome.scorer.against.sum(axis=0), np.ones(len(unlabelled))])
        joint *= labelled.sum(axis=1, keepdims=True) + 1e-9
        posterior = np.maximum(joint / joint.sum(axis=0), 1e-100)
        doubt = np.bincount(
            graph.places, graph.counts * probability * (1 - probability), len(unlabelled)
        )
        unlabelled = np.minimum(doubt / posterior.prod(axis=0), (labelled / posterior).min(axis=0))
        labelled = np.maximum(labelled - unlabelled * posterior, 0)

    codes = table.schema.levels_of(table.numbers)[:, places]
    first, inverse = distinct_rows(codes.T, len(codes))
    non_matches, matches, unlabelled, variance, candidates = (
        np.bincount(inverse, counts)
        for counts in (*labelled, unlabelled, variance, table.candidates)
    )
    counts, schema = non_matches + matches + unlabelled, table.schema
    counted = PatternTable(
        tuple(schema.fields[j] for j in places),
        codes[first],
        counts,
        labelled=np.column_stack([non_matches, matches]),
        ignored=tuple(name for j, name in enumerate(schema.names) if j not in places),
        design_effects=np.maximum(variance / np.maximum(counts, 1e-100), 1),
    )
    population = counted.stratum_counts[counted.strata.of_pattern]
    counted = replace(counted, blocking=Blocking((), 1.0, population, candidates))
    return counted.take(np.flatnonzero(counts + candidates > 0))


class LearnedModel:
    """The formula and the coefficients that give a learned mixture's probabilities."""

    def __init__(self, mixture: LearnedMixture, table: PatternTable):
        self.table, names = table, mixture.schema.names
        self.description = describe(mixture.formula(table.names), names)
        structure = build_structure(self.description, table.fields)
        self.params = np.zeros(len(structure.parameters))
        self.params[structure.shares(0)] = np.log(mixture.sizes[1:] / mixture.sizes[0])
        self.fixed: dict[str, float] = {}
        for component, grids in zip(structure.components, mixture.grids(), strict=True):
            for factor in component.factors:
                assert factor.design is not None
                chances = grids[tuple(names.index(table.names[j]) for j in factor.fields)].ravel()
                # With interactions of two fields only, the cells near the corner fix them all.
                cells = (np.count_nonzero(grid(factor.shape), axis=1) <= 2) & (chances > 0)
                design, params = factor.design[cells], np.array(factor.params)
                is_free = design.any(axis=0)
                logs = np.log(chances[cells] / chances[0])
                self.params[params[is_free]] = np.linalg.lstsq(design[:, is_free], logs)[0]
                is_main = np.array([structure.parameters[i].role == "main" for i in params])
                # The formula has the interactions of all non-matches, and each forest only some.
                is_held = ~is_free | (~is_main & (np.abs(self.params[params]) < 1e-10))
                self.params[params[is_held]] = np.where(is_main[is_held], _RULED_OUT, 0)
                for i in params[is_held]:
                    self.fixed[structure.names[i]] = self.params[i]

    @property
    def model(self) -> LatentClassModel:
        return LatentClassModel(self.table, self.description, self.fixed, Penalty(RIDGE))
