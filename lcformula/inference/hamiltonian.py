"""Hamiltonian Monte Carlo for many chains at once. It knows nothing of the model."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import fft
from scipy.special import ndtri

from lcformula._typing import Array
from lcformula.components.cells import TINY
from lcformula.estimation.progress import progress_bar

# For (chains, dimensions) points, it gives the log density and its gradient.
LogDensity = Callable[[Array], tuple[Array, Array]]

# The warm-up tunes the step size until this share of the paths is accepted. A higher share costs
# more steps, and a lower one leaves chains stuck in narrow places.
_TARGET_ACCEPTANCE = 0.8
# A cautious first step size for one dimension of unit scale. To keep the acceptance as it is, the
# step must shrink with the fourth root of the number of dimensions.
_FIRST_STEP = 0.5
# How strongly the log step size first answers a miss of the target. More settles it sooner, and
# leaves it noisier.
_ADAPTATION_RATE = 1.5
# Each chain's step is scaled at random within this range. The short steps let it through narrow
# places.
_STEP_JITTER = (0.4, 1.4)
# A path is about this long, in standard deviations. That is a little over a quarter of a normal
# density's period, after which a draw is independent of the last.
_PATH_LENGTH = 1.8
# The length is scaled at random within this range, so that no path keeps returning to its start.
_PATH_JITTER = (0.5, 1.5)
# This bounds the time of a draw where the step size has become tiny.
_MOST_STEPS = 40
# The metric is learned afresh after each of these shares of the warm-up. The windows grow as the
# chains mix better, and the rest of the warm-up tunes the step size to the last metric.
_WINDOW_ENDS = (0.15, 0.35, 0.7)
# The old metric counts as this many draws for each dimension, which keeps the new one definite.
_OLD_METRIC_DRAWS = 3
# Draws can be negatively correlated, but are credited with at most twice their number.
_LEAST_AUTOCORRELATION_TIME = 0.5


class _ChainStates(NamedTuple):
    """The (chains, dimensions) positions, with the log density and its gradient at each."""

    position: Array
    log_density: Array
    gradient: Array


def sample_chains(
    density: LogDensity,
    is_allowed: Callable[[Array], Array],
    starts: Array,
    warmup: int,
    length: int,
    rng: np.random.Generator,
) -> Array:
    """Draws as (length, chains, dimensions), among the points for which ``is_allowed`` holds.

    The chains begin at the (chains, dimensions) ``starts``, and share a step size and a dense
    metric, which the ``warmup`` draws tune. The density should have about unit scale.
    """
    n_chains, n_dimensions = starts.shape
    states = _ChainStates(starts.copy(), *density(starts))
    draws = np.empty((warmup + length, n_chains, n_dimensions))
    cholesky, log_step = np.eye(n_dimensions), np.log(_FIRST_STEP * n_dimensions**-0.25)
    window_ends, window_start = [round(share * warmup) for share in _WINDOW_ENDS], 0
    for turn in progress_bar("Sampling", range(len(draws))):
        # A path that diverges overflows, and is then simply rejected.
        with np.errstate(all="ignore"):
            proposals, acceptance = _propose(density, states, cholesky, np.exp(log_step), rng)
            is_accepted = (rng.random(n_chains) < acceptance) & is_allowed(proposals.position)
        for current, proposed in zip(states, proposals, strict=True):
            current[is_accepted] = proposed[is_accepted]
        draws[turn] = states.position
        if turn < warmup:
            miss = acceptance.mean() - _TARGET_ACCEPTANCE
            log_step += _ADAPTATION_RATE * miss / np.sqrt(1 + turn - window_start)
        if turn + 1 in window_ends:
            # In the first half of a window the chains may still have been settling.
            cholesky = _updated_cholesky(cholesky, draws[(window_start + turn) // 2 : turn + 1])
            window_start = turn
    return draws[warmup:]


def _propose(
    density: LogDensity,
    states: _ChainStates,
    cholesky: Array,
    step_size: float,
    rng: np.random.Generator,
) -> tuple[_ChainStates, Array]:
    """The end of a leapfrog path for each chain, and the probability of accepting it.

    ``cholesky`` is the factor of the covariance that the density is taken to have.
    """
    position, log_density, gradient = states
    step = step_size * rng.uniform(*_STEP_JITTER, (len(position), 1))
    n_steps = min(int(rng.uniform(*_PATH_JITTER) * _PATH_LENGTH / step_size) + 1, _MOST_STEPS)
    momentum = rng.standard_normal(position.shape)
    first_energy = (momentum**2).sum(axis=1) / 2 - log_density
    half_kick = step / 2 * (gradient @ cholesky)
    for _ in range(n_steps):
        momentum += half_kick
        position = position + step * (momentum @ cholesky.T)
        position[~np.isfinite(position)] = 0
        log_density, gradient = density(position)
        half_kick = step / 2 * (gradient @ cholesky)
        momentum += half_kick
    log_ratio = first_energy - (momentum**2).sum(axis=1) / 2 + log_density
    acceptance = np.nan_to_num(np.exp(np.minimum(log_ratio, 0)))
    return _ChainStates(position, log_density, gradient), acceptance


def _updated_cholesky(cholesky: Array, draws: Array) -> Array:
    """The factor of a blend of the old covariance and that of (length, chains, dimensions)."""
    points = draws.reshape(-1, len(cholesky))
    weight = len(points) / (len(points) + _OLD_METRIC_DRAWS * len(cholesky))
    covariance = np.atleast_2d(np.cov(points, rowvar=False))
    return np.linalg.cholesky(weight * covariance + (1 - weight) * cholesky @ cholesky.T)


def chain_diagnostics(draws: Array) -> tuple[Array, Array]:
    """The effective sample size and the R-hat of each quantity in (length, chains, quantities).

    Each chain is split in two, so that a drift shows. Both measures use the normal scores of the
    ranks, so that heavy tails do not matter.
    """
    length = len(draws) // 2
    scores = _normal_scores(np.concatenate([draws[:length], draws[-length:]], axis=1))
    spectrum = np.abs(fft.rfft(scores - scores.mean(axis=0), 2 * length, axis=0)) ** 2
    autocovariances = fft.irfft(spectrum.mean(axis=1), axis=0)[:length] / length
    within_variance = autocovariances[0] * length / (length - 1)
    total_variance = autocovariances[0] + scores.mean(axis=0).var(axis=0, ddof=1)
    correlations = 1 - (within_variance - autocovariances) / total_variance
    # Geyer's rule: sums of two neighbours count while they are positive and falling.
    pair_sums = correlations[: length // 2 * 2].reshape(-1, 2, draws.shape[2]).sum(axis=1)
    time = 2 * np.maximum(np.minimum.accumulate(pair_sums), 0).sum(axis=0) - 1
    effective_size = length * scores.shape[1] / np.maximum(time, _LEAST_AUTOCORRELATION_TIME)
    return effective_size, np.sqrt(total_variance / np.maximum(within_variance, TINY))


def _normal_scores(draws: Array) -> Array:
    """Replace each draw with the normal quantile of its rank among all draws of its quantity."""
    pooled = draws.reshape(-1, draws.shape[2])
    quantiles = ndtri((np.arange(len(pooled)) + 0.5) / len(pooled))
    scores: Array = np.empty(pooled.shape)
    np.put_along_axis(scores, pooled.argsort(axis=0), quantiles[:, None], 0)
    return scores.reshape(draws.shape)
