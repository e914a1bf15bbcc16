"""Find a model's distinct optima from many starts."""

from dataclasses import dataclass, replace

import numpy as np

from lcformula._typing import Array
from lcformula.components.probit import ROUGH
from lcformula.estimation.likelihood import Likelihood
from lcformula.estimation.objective import Objective
from lcformula.estimation.optimiser import TOLERANCE, Ascent
from lcformula.estimation.ordering import Ordering
from lcformula.estimation.starts import draw_starts

_SEARCH_TOLERANCE = 1e-4
_SEARCH_ITERATIONS = 150
_MOST_OPTIMA = 8


@dataclass(frozen=True)
class Optimum:
    """A point that starts led to. ``value`` is the objective, penalties included."""

    params: Array
    value: float
    starts: int
    converged: bool
    iterations: int
    in_order: bool


def default_starts(objective: Objective) -> int:
    """More starts for models with more optima, fewer where each start is costly."""
    structure = objective.structure
    if structure.classes == 1:
        return 1 if len(structure.with_role("loading", "share")) == 0 else 6
    wanted = 12 if structure.is_independent and structure.classes == 2 else 24
    return int(np.clip(20_000_000 // objective.likelihood.mixture.work, 8, wanted))


class Search:
    """Many starts climb a cheap version of the objective; the best go on to the exact one."""

    def __init__(self, objective: Objective, maxiter: int = 500, tolerance: float = TOLERANCE):
        self.objective, self.maxiter, self.tolerance = objective, maxiter, tolerance
        self.ordering = Ordering(objective)
        self._is_rough = any(factor.is_probit for factor in objective.structure.factors)

    def run(
        self, number: int, rng: np.random.Generator, given: Array | None = None
    ) -> list[Optimum]:
        """The distinct optima, best first, from ``given`` starts and ``number`` drawn ones.

        Where a formula treats the classes differently, optima out of order are discarded, unless
        there are no others.
        """
        rough, exact = self.objective, self.objective.likelihood
        if self._is_rough:
            rough = rough.on(Likelihood(exact.structure, exact.table, ROUGH))
        found: list[Optimum] = []
        for attempt in range(3):
            starts = [] if given is None or attempt else [given]
            if number:
                starts.append(draw_starts(exact, number * (1 + attempt), rng))
            ascent = rough.maximise(
                rough.feasible(np.vstack(starts)),
                min(self.maxiter, _SEARCH_ITERATIONS),
                max(self.tolerance, _SEARCH_TOLERANCE),
                compete=True,
            )
            found += self._optima(ascent, np.ones(len(ascent.value), dtype=int))
            if not number or any(optimum.in_order and optimum.converged for optimum in found):
                break
        found = _distinct([optimum for optimum in found if optimum.in_order] or found)
        # Stragglers are no optima, but one that leads may yet become the best.
        found = [found[0], *(optimum for optimum in found[1:] if optimum.converged)][:_MOST_OPTIMA]
        inexact = self._is_rough or len(self.objective.fixed.log_odds)
        contenders = len(found) if inexact else sum(o.value > found[0].value - 0.1 for o in found)
        found = self.polish(found[:contenders]) + found[contenders:]
        return _distinct([optimum for optimum in found if optimum.in_order] or found)

    def polish(self, optima: list[Optimum]) -> list[Optimum]:
        """Climb to full precision."""
        spent = np.array([optimum.iterations for optimum in optima])
        ascent = self.objective.maximise(
            np.array([optimum.params for optimum in optima]),
            max(self.maxiter - spent.max(), 0),
            self.tolerance,
            damping=1e-5,
        )
        ascent = ascent._replace(iterations=ascent.iterations + spent)
        return self._optima(ascent, np.array([optimum.starts for optimum in optima]))

    def _optima(self, ascent: Ascent, starts: Array) -> list[Optimum]:
        leaders = np.unique(ascent.leader)
        leaders = leaders[np.isfinite(ascent.value[leaders])]
        params, in_order = self.ordering.arrange(ascent.params[leaders])
        return [
            Optimum(
                params[place],
                float(ascent.value[i]),
                int(starts[ascent.leader == i].sum()),
                bool(ascent.converged[i]),
                int(ascent.iterations[i]),
                bool(in_order[place]),
            )
            for place, i in enumerate(leaders)
        ]


def _distinct(optima: list[Optimum]) -> list[Optimum]:
    """Best first. Optima of the same height are taken to be the same."""
    kept: list[Optimum] = []
    for optimum in sorted(optima, key=lambda optimum: -optimum.value):
        if kept and kept[-1].value - optimum.value < 2e-3:
            better = optimum if optimum.converged and not kept[-1].converged else kept[-1]
            kept[-1] = replace(better, starts=kept[-1].starts + optimum.starts)
        else:
            kept.append(optimum)
    return kept
