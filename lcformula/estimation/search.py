"""Find a model's distinct optima from many starts."""

from dataclasses import dataclass, replace

import numpy as np

from lcformula._typing import Array
from lcformula.components.probit import ROUGH
from lcformula.estimation.likelihood import Likelihood
from lcformula.estimation.objective import Objective
from lcformula.estimation.optimiser import FAR_DAMPING, MAXITER, NEAR_DAMPING, TOLERANCE, Ascent
from lcformula.estimation.ordering import Ordering
from lcformula.estimation.progress import progress_bar
from lcformula.estimation.starts import Starts, draw_starts
from lcformula.estimation.structure import Structure
from lcformula.patterns.table import PatternTable

# The starts of one round. The more optima a kind of model tends to have, the more starts it gets.
_ONE_CLASS_STARTS, _INDEPENDENT_STARTS, _DEPENDENT_STARTS, _MANY_CLASS_STARTS = 6, 12, 24, 48
# Costly models get fewer, so that one step of all starts handles about this many numbers. The
# least number of starts still leaves a fair chance that two reach the best optimum.
_ROUND_WORK, _LEAST_STARTS = 20_000_000, 8
# An optimum that is still unconfirmed after this many rounds is reported as such.
_MOST_ROUNDS = 8
# The best optimum is confirmed by two starts, and by seven more for each other optimum within
# this much of its deviance. Where optima crowd, a lower one is often found twice before the best.
_CONFIRMING_STARTS, _STARTS_PER_NEIGHBOUR, _NEAR_DEVIANCE = 2, 7, 10
# If no start of a round reaches an optimum in order, it is tried again with more, so many times.
_MOST_ATTEMPTS = 3
# Only so many optima are kept, since each may have to be polished and is saved with the fit.
_MOST_OPTIMA = 8

# The starts need only climb far enough to tell their optima apart. The best are polished later.
_SEARCH_TOLERANCE, _SEARCH_MAXITER = 1e-4, 150
# Optima whose values differ by less than this, 20 times the search's tolerance, are the same.
_SAME_VALUE = 2e-3
# Optima of a rough objective first climb the exact one to this tolerance, which ranks them.
_RANKING_TOLERANCE = 0.01
# Only optima within this much of the best value could overtake it, and are polished in full. The
# margin is wider after a mere ranking, whose values are less exact.
_CONTENDER_MARGIN, _RANKED_CONTENDER_MARGIN = 0.1, 1
# Under independence, EM has left the starts fairly near an optimum, and a polish begins beside one.
_AFTER_EM_DAMPING, _POLISH_DAMPING = 0.03, 1e-5
# EM brings this many guesses together in the average start only when they have all but arrived.
_GATHERED_GUESSES = 3

# A large table is searched in a sample of roughly this many patterns, which trades the time of a
# step against the sample's likeness to the table. A table under twice this size would gain little.
_ROUGH_PATTERNS = 4000
_MOST_UNTHINNED = 2 * _ROUGH_PATTERNS
# This share of that sample is drawn in proportion to the counts, and the rest from the extremes.
_SHARE_BY_COUNT = 0.6
# The pattern at rank r from the least or the most agreement has a chance of k / (k + r) to be
# drawn as an extreme, where k is this number.
_EXTREME_RANKS = 100

# Refits are many, and only their log-likelihoods are compared, with differences of several units.
# So they trade the last digits for time, and give up early on a slow climb.
_QUICK_MAXITER, _QUICK_TOLERANCE = 60, 1e-3


@dataclass(frozen=True)
class Optimum:
    """A point that starts led to. The names of the fields are keys of the model file.

    Attributes
    ----------
    params : (parameters,) array
    value : float
        The objective there, penalties included.
    starts : int
        How many starts reached it.
    converged : bool
    iterations : int
    in_order : bool
        Whether its classes could be put in their documented order.
    """

    params: Array
    value: float
    starts: int
    converged: bool
    iterations: int
    in_order: bool


def default_starts(objective: Objective) -> int:
    """The number of starts in a round: more for models with more optima, fewer for costly ones."""
    structure, likelihood = objective.structure, objective.likelihood
    if structure.classes == 1:
        is_mixture = len(structure.with_role("loading", "share")) > 0
        return _ONE_CLASS_STARTS if is_mixture else 1
    if structure.classes > 2:
        most_starts = _MANY_CLASS_STARTS
    elif structure.is_independent:
        most_starts = _INDEPENDENT_STARTS
    else:
        most_starts = _DEPENDENT_STARTS
    n_rows = len(likelihood.pattern)
    work = likelihood.mixture.work * min(n_rows, _MOST_UNTHINNED) // n_rows
    return int(np.clip(_ROUND_WORK // work, _LEAST_STARTS, most_starts))


def is_confirmed(optima: list[Optimum], starts: int) -> bool:
    """Whether so many of all ``starts`` reached the first optimum that a better one is unlikely."""
    best, *others = optima
    neighbours = sum(2 * (best.value - other.value) < _NEAR_DEVIANCE for other in others)
    return best.starts >= min(_CONFIRMING_STARTS + _STARTS_PER_NEIGHBOUR * neighbours, starts)


class Search:
    """Many starts climb a cheap version of the objective, and the best go on to the exact one."""

    def __init__(self, objective: Objective, maxiter: int = MAXITER, tolerance: float = TOLERANCE):
        self.objective, self.maxiter, self.tolerance = objective, maxiter, tolerance
        self.ordering = Ordering(objective)

    def run(
        self,
        n_starts: int,
        rng: np.random.Generator,
        given_starts: Array | None = None,
        is_bold: bool = False,
    ) -> list[Optimum]:
        """The distinct optima, best first, from ``n_starts`` drawn starts and any given ones.

        ``given_starts`` is (starts, parameters). Bold starts also try large loadings. Where a
        formula treats the classes differently, optima out of order are discarded, unless there
        are no others.
        """
        rough = self._rough_objective(rng)
        best, *others = _distinct_in_order(
            self._explore(rough, n_starts, rng, given_starts, is_bold)
        )
        # Stragglers are no optima, but one that leads may yet become the best.
        optima = [best, *(optimum for optimum in others if optimum.converged)][:_MOST_OPTIMA]
        is_exact = rough is self.objective and not rough.fixed.has_constraints
        if is_exact and best.converged and self.tolerance >= _SEARCH_TOLERANCE:
            # The search itself was as exact as was asked.
            return optima
        margin = _CONTENDER_MARGIN
        if not is_exact and len(optima) > 1:
            optima = _distinct(self.polish(optima, max(self.tolerance, _RANKING_TOLERANCE)))
            margin = _RANKED_CONTENDER_MARGIN
        contenders = 1 + sum(other.value > optima[0].value - margin for other in optima[1:])
        return _distinct_in_order(self.polish(optima[:contenders]) + optima[contenders:])

    def _explore(
        self,
        rough: Objective,
        n_starts: int,
        rng: np.random.Generator,
        given_starts: Array | None,
        is_bold: bool,
    ) -> list[Optimum]:
        """Where the starts end on the rough objective, with more drawn if none ends well."""
        optima: list[Optimum] = []
        for attempt in range(1, _MOST_ATTEMPTS + 1):
            batches = []
            if given_starts is not None and attempt == 1:
                batches.append(Starts(given_starts, np.ones(len(given_starts), dtype=int)))
            if n_starts:
                batches.append(draw_starts(rough.likelihood, n_starts * attempt, rng, is_bold))
            params, guesses = map(np.concatenate, zip(*batches, strict=True))
            ascent = rough.maximise(
                rough.make_feasible(params),
                min(self.maxiter, _SEARCH_MAXITER),
                max(self.tolerance, _SEARCH_TOLERANCE),
                damping=_first_damping(rough.structure, guesses),
                compete=True,
            )
            optima += self._optima(ascent, guesses)
            if not n_starts or any(optimum.in_order and optimum.converged for optimum in optima):
                break
        return optima

    def run_until_confirmed(self, rng: np.random.Generator) -> tuple[list[Optimum], int]:
        """Search in rounds, until the best optimum is confirmed or the budget is spent.

        Returns the optima, and the number of starts that were drawn.
        """
        round_size = total_starts = default_starts(self.objective)
        optima = self.run(round_size, rng)
        if is_confirmed(optima, total_starts):
            return optima, total_starts
        most_starts = _MOST_ROUNDS * round_size
        with progress_bar("Starts", total=most_starts, initial=round_size) as bar:
            while not is_confirmed(optima, total_starts) and total_starts < most_starts:
                optima += self.run(round_size, rng, is_bold=True)
                optima = _distinct_in_order(optima)[:_MOST_OPTIMA]
                total_starts += round_size
                bar.update(round_size)
        return optima, total_starts

    def nearest_optimum(self, start: Array) -> Optimum:
        """The optimum that one start leads to, such as the fit of a slightly different model."""
        if not self._can_thin:
            return self.run(0, np.random.default_rng(0), start[None])[0]
        # The optimum of a sample of the patterns would lie further off than the start does.
        start = self.objective.make_feasible(start[None])[0]
        unpolished = Optimum(start, -np.inf, starts=1, converged=False, iterations=0, in_order=True)
        return self.polish([unpolished])[0]

    @property
    def _can_thin(self) -> bool:
        """Whether the search may use a sample of the patterns.

        It may not if the strata's sizes are known, since a stratum that lost all its patterns
        would lose its normaliser too. Nor may it if the rows are kept for replicates.
        """
        likelihood = self.objective.likelihood
        is_large = len(likelihood.pattern) > _MOST_UNTHINNED
        return is_large and likelihood.table.population is None and not likelihood.keep_empty

    def _rough_objective(self, rng: np.random.Generator) -> Objective:
        """The objective with fewer quadrature nodes and fewer patterns, where it has many."""
        exact, structure = self.objective.likelihood, self.objective.structure
        if self._can_thin:
            return self.objective.with_likelihood(
                Likelihood(structure, _thin(exact.table, rng), ROUGH)
            )
        if structure.has_random_effect:
            rough = Likelihood(structure, exact.table, ROUGH, exact.keep_empty)
            return self.objective.with_likelihood(rough.with_counts(exact.counts))
        return self.objective

    def polish(self, optima: list[Optimum], tolerance: float | None = None) -> list[Optimum]:
        """Climb the exact objective from some optima, by default to full precision."""
        earlier_iterations = np.array([optimum.iterations for optimum in optima])
        ascent = self.objective.maximise(
            np.array([optimum.params for optimum in optima]),
            max(self.maxiter - earlier_iterations.max(), 0),
            tolerance or self.tolerance,
            damping=_POLISH_DAMPING,
        )
        ascent = ascent._replace(iterations=ascent.iterations + earlier_iterations)
        return self._optima(ascent, np.array([optimum.starts for optimum in optima]))

    def _optima(self, ascent: Ascent, guesses: Array) -> list[Optimum]:
        """An optimum for each leader of an ascent, whose starts stand for so many ``guesses``."""
        followers = np.bincount(ascent.leader, guesses, len(guesses))
        leaders = ((followers > 0) & np.isfinite(ascent.value)).nonzero()[0]
        params, in_order = self.ordering.arrange(ascent.params[leaders])
        return [
            Optimum(
                params[i],
                float(ascent.value[leader]),
                int(followers[leader]),
                bool(ascent.converged[leader]),
                int(ascent.iterations[leader]),
                bool(in_order[i]),
            )
            for i, leader in enumerate(leaders.tolist())
        ]


def best_params(objective: Objective) -> Array:
    """The best optimum of one seeded round of starts, for a fit that a diagnostic needs."""
    return Search(objective).run(default_starts(objective), np.random.default_rng(0))[0].params


def quick_search(objective: Objective) -> Search:
    """A search that is exact enough to compare log-likelihoods, but not to report estimates."""
    return Search(objective, maxiter=_QUICK_MAXITER, tolerance=_QUICK_TOLERANCE)


def _first_damping(structure: Structure, guesses: Array) -> float:
    """EM under independence leaves starts near that model's optima, and far from any other's."""
    if not structure.is_independent:
        return FAR_DAMPING
    has_gathered = guesses.sum() >= _GATHERED_GUESSES * len(guesses)
    return NEAR_DAMPING if has_gathered else _AFTER_EM_DAMPING


def _thin(table: PatternTable, rng: np.random.Generator) -> PatternTable:
    """A weighted sample of the patterns. It favours the extreme ones, where small classes lie."""
    top_levels = [field.top for field in table.fields]
    # A blank counts as halfway between disagreement and agreement.
    agreement = np.where(table.codes < 0, 0.5, table.codes / top_levels)
    order = np.argsort(agreement.sum(axis=1), kind="stable")
    ranks, rank_from_end = np.arange(len(order)), np.empty(len(order))
    rank_from_end[order] = np.minimum(ranks, ranks[::-1])
    chance_by_count = _ROUGH_PATTERNS * _SHARE_BY_COUNT * table.counts / table.nobs
    chance_as_extreme = _EXTREME_RANKS / (rank_from_end + _EXTREME_RANKS)
    chance = np.minimum(chance_by_count + chance_as_extreme, 1)
    if table.labelled is not None:
        chance[table.labelled.any(axis=1)] = 1
    sample = np.flatnonzero(rng.random(len(chance)) < chance)
    return replace(table.take(sample), counts=table.counts[sample] / chance[sample])


def _distinct(optima: list[Optimum]) -> list[Optimum]:
    """The optima, best first. Those of the same value are merged, and their starts added up."""
    distinct: list[Optimum] = []
    for optimum in sorted(optima, key=lambda optimum: -optimum.value):
        if distinct and distinct[-1].value - optimum.value < _SAME_VALUE:
            twin = distinct[-1]
            better = optimum if optimum.converged and not twin.converged else twin
            distinct[-1] = replace(better, starts=twin.starts + optimum.starts)
        else:
            distinct.append(optimum)
    return distinct


def _distinct_in_order(optima: list[Optimum]) -> list[Optimum]:
    """As :func:`_distinct`, without the optima that are out of order, unless all of them are."""
    return _distinct([optimum for optimum in optima if optimum.in_order] or optima)
