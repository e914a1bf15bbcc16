"""The default model's probabilities, as the formula and coefficients of a latent class model."""

import numpy as np

from lcformula._typing import Array
from lcformula.estimation.parts import Factor
from lcformula.estimation.penalty import Penalty
from lcformula.estimation.structure import build_structure
from lcformula.formula.description import parse_dependence
from lcformula.formula.design import grid
from lcformula.linkage.model.learned_mixture import LearnedMixture
from lcformula.model import LatentClassModel
from lcformula.patterns.table import PatternTable

# This is the precision of a normal prior about 0, with a standard deviation of about 7. It keeps
# the coefficients of empty cells finite, and hardly moves the others.
RIDGE = 0.02
# A level that is ruled out gets this coefficient, which stands in for minus infinity.
_RULED_OUT = -100.0
# An interaction below this is the rounding error of least squares, on an edge that a forest lacks.
_ZERO_INTERACTION = 1e-10


class LearnedModel:
    """The log-linear model that has the same probabilities as a learned mixture.

    Attributes
    ----------
    table : PatternTable
        The counts, on the fields that carry weight.
    description : Formula
        The parsed formula.
    params : array
        All coefficients but that of the share of matches, which is left at 0.
    fixed : dict
        By name, the coefficients of ruled-out levels, and of interactions that a forest lacks.
    """

    def __init__(self, mixture: LearnedMixture, table: PatternTable):
        self.table, names = table, mixture.schema.names
        self.description = parse_dependence(mixture.formula(table.names), names)
        self._structure = structure = build_structure(self.description, table.fields)
        self.params = np.zeros(len(structure.parameters))
        self.params[structure.shares(0)] = np.log(mixture.sizes[1:] / mixture.sizes[0])
        self.fixed: dict[str, float] = {}
        for component, grids in zip(structure.components, mixture.grids(), strict=True):
            for factor in component.factors:
                group = tuple(names.index(table.names[j]) for j in factor.fields)
                self._set_coefficients(factor, grids[group].ravel())

    def _set_coefficients(self, factor: Factor, chances: Array) -> None:
        """Solve for the coefficients that give a group of fields these joint probabilities."""
        assert factor.design is not None
        # Interactions are of two fields only, so the cells with up to two levels above 0 fix all.
        cells = (np.count_nonzero(grid(factor.shape), axis=1) <= 2) & (chances > 0)
        design, places = factor.design[cells], np.array(factor.params)
        is_determined = design.any(axis=0)
        log_ratios = np.log(chances[cells] / chances[0])
        coefficients = np.linalg.lstsq(design[:, is_determined], log_ratios)[0]
        self.params[places[is_determined]] = coefficients

        # The formula has the interactions of all non-matches, and each forest has only some.
        is_main = np.array([self._structure.parameters[i].role == "main" for i in places])
        is_absent = ~is_main & (np.abs(self.params[places]) < _ZERO_INTERACTION)
        is_fixed = ~is_determined | is_absent
        self.params[places[is_fixed]] = np.where(is_main[is_fixed], _RULED_OUT, 0)
        for i in places[is_fixed]:
            self.fixed[self._structure.names[i]] = self.params[i]

    @property
    def model(self) -> LatentClassModel:
        """The model to which ``params`` belong."""
        return LatentClassModel(self.table, self.description, self.fixed, Penalty(RIDGE))
