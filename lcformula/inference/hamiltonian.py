"""Hamiltonian Monte Carlo for many chains at once. It knows nothing of the model."""

from collections.abc import Callable

import numpy as np
from scipy import fft
from scipy.special import ndtri
from tqdm.auto import tqdm

from lcformula._typing import Array

# For (chains, dimensions), the log density and its gradient.
LogDensity = Callable[[Array], tuple[Array, Array]]

_TARGET_ACCEPTANCE = 0.8
# The metric is learned afresh after each of these shares of the warm-up.
_WINDOWS = (0.15, 0.35, 0.7)
# A path is about this long, in standard deviations, and has at most so many steps.
_PATH, _MOST_STEPS = 1.8, 40


def sample(
    density: LogDensity,
    allows: Callable[[Array], Array],
    starts: Array,
    warmup: int,
    length: int,
    rng: np.random.Generator,
) -> Array:
    """Draws as (length, chains, dimensions), among the points that ``allows`` accepts.

    The chains share a step size and a dense metric. The density should have about unit scale.
    """
    chains, size = starts.shape
    position, (height, slope) = starts.copy(), density(starts)
    root, log_step, draws = (
        np.eye(size),
        np.log(0.5 * size**-0.25),
        np.empty((warmup + length, chains, size)),
    )
    windows, since = [round(share * warmup) for share in _WINDOWS], 0
    for turn in tqdm(range(len(draws)), desc="Sampling", delay=3, disable=None, leave=False):
        # Steps of varied size let each chain through narrow places, and break any periodicity.
        step = np.exp(log_step) * rng.uniform(0.4, 1.4, (chains, 1))
        steps = min(int(rng.uniform(0.5, 1.5) * _PATH / np.exp(log_step)) + 1, _MOST_STEPS)
        momentum = rng.standard_normal((chains, size))
        energy, moved = (momentum**2).sum(axis=1) / 2 - height, position
        with np.errstate(all="ignore"):
            kick = step / 2 * (slope @ root)
            for _ in range(steps):
                momentum += kick
                moved = moved + step * (momentum @ root.T)
                moved[~np.isfinite(moved)] = 0
                new_height, new_slope = density(moved)
                kick = step / 2 * (new_slope @ root)
                momentum += kick
            gain = energy - (momentum**2).sum(axis=1) / 2 + new_height
            chance = np.nan_to_num(np.exp(np.minimum(gain, 0)))
            accepted = (rng.random(chains) < chance) & allows(moved)
        position[accepted], height[accepted], slope[accepted] = (
            moved[accepted],
            new_height[accepted],
            new_slope[accepted],
        )
        draws[turn] = position
        if turn < warmup:
            log_step += 1.5 * (chance.mean() - _TARGET_ACCEPTANCE) / np.sqrt(1 + turn - since)
        if turn + 1 in windows:
            recent = draws[(since + turn) // 2 : turn + 1].reshape(-1, size)
            weight = len(recent) / (len(recent) + 3 * size)
            spread = np.atleast_2d(np.cov(recent, rowvar=False))
            root, since = np.linalg.cholesky(weight * spread + (1 - weight) * root @ root.T), turn
    return draws[warmup:]


def diagnostics(draws: Array) -> tuple[Array, Array]:
    """The effective sample size and R-hat of (length, chains, quantities), on split chains.

    Both are of normal scores of the ranks, so that heavy tails do not matter.
    """
    half = len(draws) // 2
    split = np.concatenate([draws[:half], draws[-half:]], axis=1)
    flat = split.reshape(-1, split.shape[2])
    scores: Array = np.empty(flat.shape)
    np.put_along_axis(
        scores, flat.argsort(axis=0), ndtri((np.arange(len(flat)) + 0.5) / len(flat))[:, None], 0
    )
    scores = scores.reshape(split.shape)
    spectrum = np.abs(fft.rfft(scores - scores.mean(axis=0), 2 * half, axis=0)) ** 2
    covariances = fft.irfft(spectrum.mean(axis=1), axis=0)[:half] / half
    within = covariances[0] * half / (half - 1)
    total = covariances[0] + scores.mean(axis=0).var(axis=0, ddof=1)
    correlations = 1 - (within - covariances) / total
    # Geyer's rule: sums of two neighbours count while they are positive and falling.
    sums = correlations[: half // 2 * 2].reshape(-1, 2, len(total)).sum(axis=1)
    time = 2 * np.maximum(np.minimum.accumulate(sums), 0).sum(axis=0) - 1
    return len(flat) / np.maximum(time, 0.5), np.sqrt(total / np.maximum(within, 1e-300))
