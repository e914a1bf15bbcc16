"""Put the classes of an optimum in their documented order."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from lcformula._typing import Array
from lcformula.components.cells import TINY
from lcformula.estimation.mixture import Mixture
from lcformula.estimation.objective import Objective
from lcformula.estimation.odds import share_odds
from lcformula.estimation.structure import Parameter
from lcformula.estimation.totals import level_rows

_LEAST_OVERLAP = 1e-4


class Ordering:
    """Classes run from least to most agreement or, if no field is ordered, from largest down."""

    def __init__(self, objective: Objective):
        self.objective, self.structure = objective, objective.structure
        self._levels = Mixture(self.structure, level_rows(self.structure))
        self._firsts = (self.structure.levels[1] == 0).nonzero()[0]
        self._is_ranked = ~np.isnan(self.structure.agreement)
        self._is_nominal = not any(field.ordered for field in self.structure.fields)
        self._anchored = objective.fixed.anchored_classes(self.structure)
        # A prior belongs to its class, as a fixed value does.
        priors = objective.penalty.priors
        self._anchored |= {p.klass for p in self.structure.parameters if p.name in priors}
        self._anchored |= {level.klass for level in objective.beta}

    @cached_property
    def _index(self) -> dict[Parameter, int]:
        return {parameter: i for i, parameter in enumerate(self.structure.parameters)}

    def margins(self, params: Array, masses: bool = True) -> Array:
        """P(level | class) as (batch, classes, levels), with or without the point masses."""
        members = self.structure.class_indicator
        if not masses:
            members = members * [c.pattern is None for c in self.structure.components]
        joint = members @ np.exp(self._levels.evaluate(params).log_joint)
        return joint / np.add.reduce(joint[:, :, : self.structure.fields[0].size], 2)[:, :, None]

    def splits(self, params: Array) -> Array:
        """Whether each field by itself tells the two classes apart: (batch, fields)."""
        overlap = np.add.reduceat(self.margins(params).min(axis=1), self._firsts, axis=1)
        return (overlap < _LEAST_OVERLAP) & (self.structure.classes == 2)

    def arrange(self, params: Array) -> tuple[Array, Array]:
        """The batch with its classes in order, and which of its members could be put so."""
        params, valid = params.copy(), np.ones(len(params), dtype=bool)
        classes = np.arange(self.structure.classes)
        is_named = self.objective.likelihood.mixture.rows.known is not None
        if len(classes) > 1 and not is_named:
            orders = self._ranks(params).argsort(axis=1, kind="stable")
            for i in set((orders != classes).nonzero()[0].tolist()):
                renumbered = self._renumbered(params[i], orders[i].tolist())
                valid[i] = renumbered is not None
                params[i] = params[i] if renumbered is None else renumbered
        if not self.objective.fixed.params and not self.objective.fixed.ties:
            self._make_subclasses_smaller(params)
            self._make_loadings_positive(params)
        return params, valid

    def keeps_classes(self, params: Array, before: Array) -> Array:
        """Whether each member of a batch still means by its classes what it meant ``before``."""
        if self.structure.classes == 1 or self.objective.likelihood.mixture.rows.known is not None:
            return np.ones(len(params), dtype=bool)
        if self.structure.classes == 2 and not self._is_nominal:
            return np.diff(self._ranks(params))[:, 0] >= 0
        # Ranks can cross while each class keeps its character, so here likeness decides.
        now, then = self.margins(params), self.margins(before)
        distances = ((now[:, :, None] - then[:, None]) ** 2).sum(axis=3)
        staying = np.einsum("bii->bi", distances)
        return (
            distances + distances.swapaxes(1, 2) >= staying[:, None] + staying[:, :, None] - 1e-9
        ).all(axis=(1, 2))

    def _ranks(self, params: Array) -> Array:
        if self._is_nominal:
            classes = range(self.structure.classes)
            return -share_odds(self.objective.likelihood, params[0], classes).log_odds(params)[0]
        margins = self.margins(params, masses=False)
        # A level for blanks has no rank, so each field's mean is taken over its other levels.
        sums = np.add.reduceat(margins * np.fmax(self.structure.agreement, 0), self._firsts, 2)
        ranked = np.add.reduceat(margins * self._is_ranked, self._firsts, 2)
        return np.add.reduce(sums / np.maximum(ranked, TINY), 2)

    def _renumbered(self, params: Array, order: list[int]) -> Array | None:
        """Class k takes the values of class ``order[k]``, if the formula treats the two alike."""
        moved = {k for k, source in enumerate(order) if k != source}
        masses = {c.klass for c in self.structure.components if c.pattern is not None}
        if moved & (self._anchored | masses):
            return None
        renumbered = params.copy()
        for i, parameter in enumerate(self.structure.parameters):
            if parameter.klass is not None and parameter.role != "class":
                source = self._index.get(replace(parameter, klass=order[parameter.klass]))
                if source is None:
                    return None
                renumbered[i] = params[source]
        membership = self.structure.membership
        logits = np.vstack([np.zeros(membership.shape[1]), params[membership]])[order]
        renumbered[membership] = logits[1:] - logits[0]
        return renumbered

    def _make_subclasses_smaller(self, params: Array) -> None:
        """A lone subclass can change places with the rest of its class. Make it the smaller."""
        for klass in range(self.structure.classes):
            main, *others = [c for c in self.structure.components if c.klass == klass and c.factors]
            if len(others) != 1 or others[0].share is None:
                continue
            own, theirs = ([p for f in c.factors for p in f.params] for c in (main, others[0]))
            pairs = [(p, q) for p, q in zip(own, theirs, strict=False) if p != q]
            if any(self.structure.parameters[p].klass is None for p, _ in pairs):
                continue
            share, (left, right) = others[0].share, map(list, zip(*pairs, strict=True))
            for row in np.flatnonzero(params[:, share] > 0):
                log_odds = params[row, share]
                params[row, left + right] = params[row, right + left]
                params[row, self.structure.shares(klass)] -= log_odds
                params[row, share] = -log_odds

    def _make_loadings_positive(self, params: Array) -> None:
        """The random effect is symmetric, so its loadings may all change sign."""
        for loadings in {f.dependence_params for f in self.structure.factors if f.is_probit}:
            params[:, loadings] *= np.where(params[:, loadings].sum(axis=1) < 0, -1, 1)[:, None]
