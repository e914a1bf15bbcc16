"""Find a model's distinct optima from many starts."""

from dataclasses import dataclass, replace

import numpy as np
from tqdm.auto import tqdm

from lcformula._typing import Array
from lcformula.components.probit import ROUGH
from lcformula.estimation.likelihood import Likelihood
from lcformula.estimation.objective import Objective
from lcformula.estimation.optimiser import TOLERANCE, Ascent
from lcformula.estimation.ordering import Ordering
from lcformula.estimation.starts import Starts, draw_starts
from lcformula.estimation.structure import Structure
from lcformula.patterns.table import PatternTable

_SEARCH_TOLERANCE = 1e-4
_SEARCH_ITERATIONS = 150
_MOST_OPTIMA = 8
_MOST_ROUNDS = 8
_NEAR_DEVIANCE = 10
_ROUGH_PATTERNS = 4000
# So many guesses come together in each start only when they have all but arrived.
_GATHERED = 3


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
    wanted = 48 if structure.classes > 2 else 12 if structure.is_independent else 24
    rows = min(len(objective.likelihood.pattern), 2 * _ROUGH_PATTERNS)
    work = objective.likelihood.mixture.work * rows // len(objective.likelihood.pattern)
    return int(np.clip(20_000_000 // work, 8, wanted))


def _first_damping(structure: Structure, drawn: Array) -> float:
    """EM under independence leaves starts near to its own optima, and far from other models'."""
    if not structure.is_independent:
        return 0.3
    return 1e-3 if drawn.sum() >= _GATHERED * len(drawn) else 0.03


def is_confirmed(optima: list[Optimum], starts: int) -> bool:
    """Whether so many of the starts reached the best optimum that a better one is unlikely.

    Twice is enough, unless others lie near it. Then it is often found before a better one is.
    """
    near = sum(2 * (optima[0].value - other.value) < _NEAR_DEVIANCE for other in optima[1:])
    return optima[0].starts >= min(2 + 7 * near, starts)


class Search:
    """Many starts climb a cheap version of the objective; the best go on to the exact one."""

    def __init__(self, objective: Objective, maxiter: int = 500, tolerance: float = TOLERANCE):
        self.objective, self.maxiter, self.tolerance = objective, maxiter, tolerance
        self.ordering = Ordering(objective)

    def run(
        self,
        number: int,
        rng: np.random.Generator,
        given: Array | None = None,
        is_bold: bool = False,
    ) -> list[Optimum]:
        """The distinct optima, best first, from ``given`` starts and ``number`` drawn ones.

        Where a formula treats the classes differently, optima out of order are discarded, unless
        there are no others. Bold starts also try large loadings.
        """
        rough = self._rough(rng)
        found: list[Optimum] = []
        for attempt in range(3):
            starts = (
                [] if given is None or attempt else [Starts(given, np.ones(len(given), dtype=int))]
            )
            if number:
                starts.append(draw_starts(rough.likelihood, number * (1 + attempt), rng, is_bold))
            params, drawn = map(np.concatenate, zip(*starts, strict=True))
            ascent = rough.maximise(
                rough.feasible(params),
                min(self.maxiter, _SEARCH_ITERATIONS),
                max(self.tolerance, _SEARCH_TOLERANCE),
                damping=_first_damping(rough.structure, drawn),
                compete=True,
            )
            found += self._optima(ascent, drawn)
            if not number or any(optimum.in_order and optimum.converged for optimum in found):
                break
        found = _distinct([optimum for optimum in found if optimum.in_order] or found)
        # Stragglers are no optima, but one that leads may yet become the best.
        found = [found[0], *(optimum for optimum in found[1:] if optimum.converged)][:_MOST_OPTIMA]
        is_exact = rough is self.objective and not len(rough.fixed.log_odds)
        if is_exact and found[0].converged and self.tolerance >= _SEARCH_TOLERANCE:
            # The search itself was as exact as was asked.
            return found
        contenders = sum(o.value > found[0].value - 0.1 for o in found) if is_exact else len(found)
        if not is_exact and contenders > 1:
            found = _distinct(self.polish(found, max(self.tolerance, 0.01)))
            contenders = sum(optimum.value > found[0].value - 1 for optimum in found)
        found = self.polish(found[:contenders]) + found[contenders:]
        return _distinct([optimum for optimum in found if optimum.in_order] or found)

    def until_confirmed(self, rng: np.random.Generator) -> tuple[list[Optimum], int]:
        """Search in rounds, until the best optimum is confirmed or the budget is spent.

        Returns the optima, and the number of starts that were drawn.
        """
        number = spent = default_starts(self.objective)
        found = self.run(number, rng)
        if is_confirmed(found, spent):
            return found, spent
        with tqdm(
            total=_MOST_ROUNDS * number,
            initial=number,
            desc="Starts",
            delay=3,
            disable=None,
            leave=False,
        ) as bar:
            while not is_confirmed(found, spent) and spent < _MOST_ROUNDS * number:
                found += self.run(number, rng, is_bold=True)
                found = _distinct([o for o in found if o.in_order] or found)[:_MOST_OPTIMA]
                spent += number
                bar.update(number)
        return found, spent

    def nearest(self, start: Array) -> Optimum:
        """The optimum beside a start, such as the fit of a slightly different model."""
        if not self._can_thin:
            return self.run(0, np.random.default_rng(0), start[None])[0]
        # The optimum of a sample of the patterns would lie further off than the start does.
        start = self.objective.feasible(start[None])[0]
        return self.polish([Optimum(start, -np.inf, 1, False, 0, True)])[0]

    @property
    def _can_thin(self) -> bool:
        """Thinning would empty some strata of a sampled table, and so lose their normalisers."""
        exact = self.objective.likelihood
        is_large = len(exact.pattern) > 2 * _ROUGH_PATTERNS
        return is_large and exact.table.population is None and not exact.keep_empty

    def _rough(self, rng: np.random.Generator) -> Objective:
        """The objective with fewer quadrature nodes and fewer patterns, where it has many."""
        exact = self.objective.likelihood
        table = _thinned(exact.table, rng) if self._can_thin else exact.table
        if table is exact.table and not any(f.is_probit for f in exact.structure.factors):
            return self.objective
        rough = Likelihood(exact.structure, table, ROUGH, exact.keep_empty)
        return self.objective.on(rough.with_counts(exact.counts) if table is exact.table else rough)

    def polish(self, optima: list[Optimum], tolerance: float | None = None) -> list[Optimum]:
        """Climb the exact objective, by default to full precision."""
        spent = np.array([optimum.iterations for optimum in optima])
        ascent = self.objective.maximise(
            np.array([optimum.params for optimum in optima]),
            max(self.maxiter - spent.max(), 0),
            tolerance or self.tolerance,
            damping=1e-5,
        )
        ascent = ascent._replace(iterations=ascent.iterations + spent)
        return self._optima(ascent, np.array([optimum.starts for optimum in optima]))

    def _optima(self, ascent: Ascent, starts: Array) -> list[Optimum]:
        tallies = np.bincount(ascent.leader, starts, len(starts))
        leaders = ((tallies > 0) & np.isfinite(ascent.value)).nonzero()[0]
        params, in_order = self.ordering.arrange(ascent.params[leaders])
        return [
            Optimum(
                params[place],
                float(ascent.value[i]),
                int(tallies[i]),
                bool(ascent.converged[i]),
                int(ascent.iterations[i]),
                bool(in_order[place]),
            )
            for place, i in enumerate(leaders.tolist())
        ]


def _thinned(table: PatternTable, rng: np.random.Generator) -> PatternTable:
    """A weighted sample of the patterns. It favours the extreme ones, where small classes lie."""
    agreement = np.where(table.codes < 0, 0.5, table.codes / [field.top for field in table.fields])
    order = np.argsort(agreement.sum(axis=1), kind="stable")
    from_end = np.empty(len(order))
    from_end[order] = np.minimum(np.arange(len(order)), np.arange(len(order))[::-1]) + 100
    chance = np.minimum(_ROUGH_PATTERNS * 0.6 * table.counts / table.nobs + 100 / from_end, 1)
    if table.labelled is not None:
        chance[table.labelled.any(axis=1)] = 1
    kept = np.flatnonzero(rng.random(len(chance)) < chance)
    return replace(table.take(kept), counts=table.counts[kept] / chance[kept])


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
