"""Starting values: varied guesses, improved by EM steps under independence.

The constants that shape the guesses are judgements. Wider ranges reach more of the odd optima,
and narrower ones bring more starts to the usual optimum, which confirms it sooner.
"""

from typing import NamedTuple

import numpy as np

from lcformula._typing import Array
from lcformula.components.probit import threshold_params
from lcformula.estimation.independence_em import IndependenceEM
from lcformula.estimation.likelihood import Likelihood
from lcformula.estimation.parts import Factor
from lcformula.estimation.structure import Structure

# Under independence, guesses take up to this many leaps. EM is cheap while they are far from an
# optimum, and Newton's method is quicker once they are near.
_MOST_LEAPS = 10
# EM under independence draws every guess towards the same few optima. Those may be far from the
# optima of a model with dependence or blocking, so there guesses take turns at these few steps.
_DEPENDENT_STEPS, _BLOCKED_STEPS = (6, 1, 0, 1), (0, 1)
# Guesses whose tallies all lie within about a tenth of each other are bound for the same optimum.
_SAME_LOG_TALLY = 0.1

# Without an order of two classes to go by, shares come from a Dirichlet with this concentration,
# which makes tiny classes rare. The overall rates are raised to this power, which gives rare
# levels more of a chance.
_SHARE_CONCENTRATION, _RATE_POWER = 3.0, 0.7
# Steps of the golden ratio spread any number of guesses evenly. The jitter varies them by seed.
_GOLDEN_STEP, _JITTER = 0.618, 0.05
# Prevalences cover these log odds, from 1% to 97%.
_LOWEST_LOG_ODDS, _LOG_ODDS_RANGE = -4.5, 8
# Where the number of all pairs is known, the matches are guessed to be at most this share of the
# candidates.
_MOST_MATCHING_CANDIDATES = 0.5
# In the most extreme class, one end of a field has these log odds against the other: 98% to 2%.
_EXTREME_LOG_ODDS = 4
# Each field goes at least this part of the way to that extreme, so that the classes differ.
_LEAST_SEPARATION = 0.2
# Guesses take turns at these amounts of noise, so that some are safe and some are odd.
_NOISE_SCALES = np.array([0.1, 0.3, 1.0])

# Loadings start moderate and away from 0, where their gradient vanishes. In every third start
# they are lowered at random, so that some are negative.
_LOADING_RANGE, _LOWERED_STARTS = (0.2, 1.5), slice(2, None, 3)
# A further component starts with these log odds, as 2% to 27% of its class.
_SHARE_RANGE = (-4, -1)
# A subclass starts at least this part of the way to another class, with this much noise on the log
# scale. One that resembled the rest of its class would have no gradient to lead it away.
_LEAST_SUBCLASS_SHIFT, _SUBCLASS_NOISE = 0.5, 0.3


class Starts(NamedTuple):
    """Starting values as (starts, parameters), and how many guesses led to each start."""

    params: Array
    guesses: Array


def draw_starts(
    likelihood: Likelihood, n_guesses: int, rng: np.random.Generator, is_bold: bool = False
) -> Starts:
    """A start for each guess, or fewer where EM brings guesses together.

    Bold starts also try large loadings.
    """
    structure, em = likelihood.structure, IndependenceEM(likelihood)
    if structure.classes == 1:
        guesses = np.ones(n_guesses, dtype=int)
        shares = np.ones((n_guesses, 1))
        probabilities = np.tile(em.overall_rates, (n_guesses, 1, 1))
    else:
        tallies = em.to_tallies(*_guess(likelihood, em, n_guesses, rng))
        tallies, guesses = _improve(likelihood, em, tallies)
        shares, probabilities = em.from_tallies(tallies)
    return Starts(_to_params(structure, em, shares, probabilities, rng, is_bold), guesses)


def _guess(
    likelihood: Likelihood, em: IndependenceEM, n_guesses: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Random (guesses, classes) shares and (guesses, classes, levels) probabilities."""
    structure = likelihood.structure
    is_unranked = np.isnan(structure.agreement)
    noise = rng.normal(size=(n_guesses, structure.classes, len(em.level_fields)))
    if structure.classes > 2 or is_unranked.all():
        shares = rng.dirichlet(np.full(structure.classes, _SHARE_CONCENTRATION), n_guesses)
        return shares, em.normalise(em.overall_rates**_RATE_POWER * np.exp(noise))

    prevalence = _guess_prevalence(likelihood, n_guesses, rng)
    shares = np.array([1 - prevalence, prevalence]).T
    # M==0 moves from the overall rates toward disagreement, and M==1 toward agreement. The smaller
    # class has more freedom, since it does less to set those rates.
    agreement = np.where(is_unranked, 0.5, structure.agreement)
    extremes = em.normalise(np.exp(_EXTREME_LOG_ODDS * np.array([1 - agreement, agreement])))
    separation = rng.uniform(_LEAST_SEPARATION, 1, (n_guesses, 2, len(structure.fields)))
    freedom = (1 - shares)[:, :, None]
    shift = separation[:, :, em.level_fields] * freedom * (extremes - em.overall_rates)
    noise_scale = _NOISE_SCALES.take(np.arange(n_guesses), mode="wrap")[:, None, None] * freedom
    return shares, em.normalise((em.overall_rates + shift) * np.exp(noise_scale * noise))


def _guess_prevalence(likelihood: Likelihood, n_guesses: int, rng: np.random.Generator) -> Array:
    """Prevalences that spread evenly over the log odds, the first in the middle."""
    table = likelihood.table
    jitter = rng.uniform(-_JITTER, _JITTER, n_guesses)
    position = (0.5 + np.arange(n_guesses) * _GOLDEN_STEP + jitter) % 1
    log_odds = _LOWEST_LOG_ODDS + _LOG_ODDS_RANGE * position
    prevalence = 1 / (1 + np.exp(-log_odds))
    if table.blocking is not None and table.population is not None:
        candidates = table.counts[table.blocking.is_candidate(table.fields, table.codes)].sum()
        prevalence *= _MOST_MATCHING_CANDIDATES * max(candidates, 1) / table.population.sum()
    return prevalence


def _improve(likelihood: Likelihood, em: IndependenceEM, tallies: Array) -> tuple[Array, Array]:
    """The tallies after some EM, and how many of the guesses each stands for."""
    table, guesses = likelihood.table, np.ones(tallies.shape[1], dtype=int)
    is_truncated = table.blocking is not None and table.population is None
    if likelihood.structure.is_independent and not is_truncated:
        for _ in range(_MOST_LEAPS):
            tallies, guesses = _merge_close(em.sort_classes(em.leap(tallies)), guesses)
            if len(guesses) == 1:
                break
        return tallies, guesses
    steps = np.resize(_BLOCKED_STEPS if is_truncated else _DEPENDENT_STEPS, len(guesses))
    for step in range(steps.max()):
        tallies[:, steps > step] = em.step(tallies[:, steps > step])
    return em.sort_classes(tallies), guesses


def _merge_close(tallies: Array, guesses: Array) -> tuple[Array, Array]:
    """The tallies that are not close to earlier ones, and how many guesses each stands for."""
    logs = np.log(tallies).swapaxes(1, 2).reshape(-1, len(guesses))
    distances = np.maximum.reduce(np.abs(logs[:, None] - logs[:, :, None]))
    leader = (distances < _SAME_LOG_TALLY).argmax(axis=1)
    merged_guesses = np.bincount(leader[leader], guesses)
    leaders = merged_guesses.nonzero()[0]
    return tallies.take(leaders, 1), merged_guesses[leaders].astype(int)


def _to_params(
    structure: Structure,
    em: IndependenceEM,
    shares: Array,
    probabilities: Array,
    rng: np.random.Generator,
    is_bold: bool,
) -> Array:
    """Parameters with these shares and margins, no interactions, and the rest drawn at random."""
    n_starts = len(shares)
    params = np.zeros((n_starts, len(structure.parameters)))
    params[:, structure.membership[:, 0]] = np.log(shares[:, 1:] / shares[:, :1])
    if len(loadings := structure.with_role("loading")):
        params[:, loadings] = _draw_loadings((n_starts, len(loadings)), rng, is_bold)
    finished_factors: set[Factor] = set()
    for component in structure.components:
        margins = probabilities[:, component.klass]
        if component.share is not None:
            params[:, component.share] = rng.uniform(*_SHARE_RANGE, n_starts)
        if component.share is not None and component.factors:
            # A subclass starts near another class, and no larger than that class.
            other_class = (component.klass + 1) % structure.classes
            margins = em.normalise(_shift_toward(margins, probabilities[:, other_class], rng))
            largest_share = np.log(shares[:, other_class] / shares[:, component.klass])
            params[:, component.share] = np.minimum(params[:, component.share], largest_share)
        for factor in component.factors:
            if factor not in finished_factors:
                set_margins(params, factor, [margins[:, em.field_spans[j]] for j in factor.fields])
                finished_factors.add(factor)
    return params


def _draw_loadings(shape: tuple[int, int], rng: np.random.Generator, is_bold: bool) -> Array:
    loadings = rng.uniform(*_LOADING_RANGE, shape)
    loadings[_LOWERED_STARTS] -= rng.uniform(0, 1, loadings[_LOWERED_STARTS].shape)
    return rng.lognormal(size=shape) if is_bold else loadings


def _shift_toward(margins: Array, target: Array, rng: np.random.Generator) -> Array:
    """A noisy blend of two (starts, levels) arrays, nearer to the second and not normalised."""
    shift = rng.uniform(_LEAST_SUBCLASS_SHIFT, 1, (len(margins), 1))
    noise = np.exp(_SUBCLASS_NOISE * rng.normal(size=margins.shape))
    return ((1 - shift) * margins + shift * target) * noise


def set_margins(params: Array, factor: Factor, margins: list[Array]) -> None:
    """Set a factor's main effects or thresholds from each field's (batch, levels) probabilities.

    ``params`` is (batch, parameters), and already holds a probit's loadings. The margins are met
    exactly by a probit, and by a log-linear factor without interactions.
    """
    for j, (indices, margin) in enumerate(zip(factor.main_params, margins, strict=True)):
        if factor.is_probit:
            params[:, indices] = threshold_params(margin, params[:, factor.field_loadings[j]])
        else:
            params[:, indices] = np.log(margin[:, 1:] / margin[:, :1])
