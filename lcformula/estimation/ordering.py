"""Put the classes of an optimum in their documented order."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from lcformula._typing import Array
from lcformula.components.cells import TINY
from lcformula.estimation.mixture import Mixture
from lcformula.estimation.objective import Objective
from lcformula.estimation.odds import share_odds
from lcformula.estimation.parts import Component, Parameter
from lcformula.estimation.totals import level_rows

# A field tells two classes apart by itself if their distributions of it overlap by less than this.
# The overlap is never quite 0, because a climb stops short of a boundary.
_LEAST_OVERLAP = 1e-4
# Two classes have changed places only if the swap fits better by more than rounding error.
_SWAP_MARGIN = 1e-9


class Ordering:
    """Orders classes from least to most agreement or, if no field is ordered, from largest down.

    The public methods take (batch, parameters) ``params``.
    """

    def __init__(self, objective: Objective):
        self.objective, self.structure = objective, objective.structure
        structure = self.structure
        self._level_mixture = Mixture(structure, level_rows(structure))
        self._first_levels = (structure.levels[1] == 0).nonzero()[0]
        self._is_ranked = ~np.isnan(structure.agreement)
        self._is_nominal = not any(field.ordered for field in structure.fields)
        self._anchored_classes = objective.fixed.anchored_classes(structure)
        # A prior belongs to its class, as a fixed value does.
        priors = objective.penalty.priors
        self._anchored_classes |= {
            parameter.klass for parameter in structure.parameters if parameter.name in priors
        }
        self._anchored_classes |= {level.klass for level in objective.beta}

    @cached_property
    def _parameter_index(self) -> dict[Parameter, int]:
        return {parameter: i for i, parameter in enumerate(self.structure.parameters)}

    @property
    def _can_swap_classes(self) -> bool:
        """Labels say which class is which, and one class has no other to swap with."""
        return self.structure.classes > 1 and not self.objective.likelihood.has_labels

    def margins(self, params: Array, point_masses: bool = True) -> Array:
        """P(level | class) as (batch, classes, levels), with or without the point masses."""
        structure, indicator = self.structure, self.structure.class_indicator
        if not point_masses:
            has_factors = [not component.is_point_mass for component in structure.components]
            indicator = indicator * has_factors
        margins = indicator @ np.exp(self._level_mixture.evaluate(params).log_joint)
        # The levels of any one field sum to the share of the components that were counted.
        totals = np.add.reduce(margins[:, :, : structure.fields[0].size], 2)
        return margins / totals[:, :, None]

    def splits(self, params: Array) -> Array:
        """Whether each field by itself tells the two classes apart: (batch, fields)."""
        overlap = np.add.reduceat(self.margins(params).min(axis=1), self._first_levels, axis=1)
        return (overlap < _LEAST_OVERLAP) & (self.structure.classes == 2)

    def arrange(self, params: Array) -> tuple[Array, Array]:
        """The batch with its classes in order, and whether each member could be put in order.

        Subclasses are also made the smaller part of their class, and loadings positive in sum.
        """
        params, in_order = params.copy(), np.ones(len(params), dtype=bool)
        if self._can_swap_classes:
            orders = self._sort_keys(params).argsort(axis=1, kind="stable")
            is_misplaced = orders != np.arange(self.structure.classes)
            for i in np.flatnonzero(is_misplaced.any(axis=1)):
                renumbered = self._renumbered(params[i], orders[i].tolist())
                if renumbered is None:
                    in_order[i] = False
                else:
                    params[i] = renumbered
        if not self.objective.fixed.params and not self.objective.fixed.ties:
            self._make_subclasses_smaller(params)
            self._make_loadings_positive(params)
        return params, in_order

    def keeps_classes(self, params: Array, earlier_params: Array) -> Array:
        """Whether each member's classes still mean what they meant at ``earlier_params``."""
        if not self._can_swap_classes:
            return np.ones(len(params), dtype=bool)
        if self.structure.classes == 2 and not self._is_nominal:
            return np.diff(self._sort_keys(params))[:, 0] >= 0
        # Ranks can cross while each class keeps its character. So here the classes count as kept
        # unless swapping two would bring them nearer to their earlier margins.
        margins, earlier_margins = self.margins(params), self.margins(earlier_params)
        distances = ((margins[:, :, None] - earlier_margins[:, None]) ** 2).sum(axis=3)
        drift = np.einsum("bii->bi", distances)
        swapped_distance = distances + distances.swapaxes(1, 2)
        kept_distance = drift[:, None] + drift[:, :, None]
        return (swapped_distance >= kept_distance - _SWAP_MARGIN).all(axis=(1, 2))

    def _sort_keys(self, params: Array) -> Array:
        """Numbers that rise from class to class if the classes are in order: (batch, classes)."""
        if self._is_nominal:
            classes = range(self.structure.classes)
            return -share_odds(self.objective.likelihood, params[0], classes).values(params)
        margins = self.margins(params, point_masses=False)
        # A level for blanks has no rank, so each field's mean is taken over its other levels.
        agreement = np.fmax(self.structure.agreement, 0)
        field_agreement = np.add.reduceat(margins * agreement, self._first_levels, 2)
        ranked_mass = np.add.reduceat(margins * self._is_ranked, self._first_levels, 2)
        return np.add.reduce(field_agreement / np.maximum(ranked_mass, TINY), 2)

    def _renumbered(self, params: Array, order: list[int]) -> Array | None:
        """One vector in which class k has the values of class ``order[k]``.

        It is None if the formula, a fixed value or a prior treats the two classes differently.
        """
        structure = self.structure
        moved_classes = {klass for klass, source in enumerate(order) if klass != source}
        mass_classes = {
            component.klass for component in structure.components if component.is_point_mass
        }
        if moved_classes & (self._anchored_classes | mass_classes):
            return None
        renumbered = params.copy()
        for i, parameter in enumerate(structure.parameters):
            if parameter.klass is not None and parameter.role != "class":
                source = self._parameter_index.get(replace(parameter, klass=order[parameter.klass]))
                if source is None:
                    return None
                renumbered[i] = params[source]
        membership = structure.membership
        logits = np.vstack([np.zeros(membership.shape[1]), params[membership]])[order]
        renumbered[membership] = logits[1:] - logits[0]
        return renumbered

    def _make_subclasses_smaller(self, params: Array) -> None:
        """A lone subclass can change places with the rest of its class. Make it the smaller."""
        structure = self.structure
        for klass in range(structure.classes):
            components = structure.class_components(klass)
            main, *subclasses = [component for component in components if component.factors]
            if len(subclasses) != 1 or (share := subclasses[0].share) is None:
                continue
            main_params, subclass_params = _differing_params(main, subclasses[0])
            if any(structure.parameters[i].klass is None for i in main_params):
                # Swapping a parameter that the classes share would change the other classes.
                continue
            before, after = main_params + subclass_params, subclass_params + main_params
            for row in np.flatnonzero(params[:, share] > 0):
                log_odds = params[row, share]
                params[row, before] = params[row, after]
                params[row, structure.shares(klass)] -= log_odds
                params[row, share] = -log_odds

    def _make_loadings_positive(self, params: Array) -> None:
        """The random effect is symmetric, so its loadings may all change sign."""
        factors = self.structure.factors
        for loadings in {factor.dependence_params for factor in factors if factor.is_probit}:
            params[:, loadings] *= np.where(params[:, loadings].sum(axis=1) < 0, -1, 1)[:, None]


def _differing_params(main: Component, subclass: Component) -> tuple[list[int], list[int]]:
    """The indices of the parameters that a subclass replaces, and of those that replace them."""
    main_params = [i for factor in main.factors for i in factor.params]
    subclass_params = [j for factor in subclass.factors for j in factor.params]
    pairs = [(i, j) for i, j in zip(main_params, subclass_params, strict=False) if i != j]
    return [i for i, _ in pairs], [j for _, j in pairs]
