"""How much noise an input has, and how much of what a model removes is that noise."""

from __future__ import annotations

import math

import numpy as np

from algorithms.coding.coders import Coder
from algorithms.data.cuts import Cuts

TRIAL_ROWS = 2000
SMOOTHER = 2.0  # real noise may be smoother than white noise by this factor
CHANCE = 1.2  # the factor by which a limit from a table's rows may be too low
MOSTLY = 0.85  # the share of noise in what a model removes, from which all of that goes
NUDGE = 0.3  # deviations of the noise
MEDIAN_STEP = 0.954  # between two draws from the standard normal distribution


def estimate_noise(rows: np.ndarray | Cuts, coder: Coder) -> float:
    """Its deviation. What a model misses would pass for noise, so the input itself sets a limit."""
    found = _by_trial(rows, coder)
    if isinstance(rows, Cuts):
        most, leeway = _roughness(rows), SMOOTHER
    else:
        most, leeway = _unforeseen(rows), CHANCE
    return most if found > leeway * most else found


def tempered(
    noisy: np.ndarray, fits: np.ndarray, noise: float, coder: Coder | None = None
) -> np.ndarray:
    """The fits or, if they miss much of the signal, the best point on the way to them.

    That point is Stein's. The `coder` of plain rows shows how much of the noise the fits keep;
    those of cuts are averaged, and keep little.
    """
    removed, kept = np.nan_to_num(noisy - fits), 0.0
    if coder:
        rng = np.random.default_rng(0)
        some = rng.integers(len(noisy), size=TRIAL_ROWS // 4)
        nudge = NUDGE * noise * rng.normal(size=noisy[some].shape)
        moved = coder.reconstruct(noisy[some] + nudge) - fits[some]
        kept = float(np.nansum(nudge * moved) / np.vdot(nudge, nudge))
    share = (1 - kept) * noise**2 * np.isfinite(noisy).sum() / (np.vdot(removed, removed) or 1)
    return fits if share > MOSTLY else fits + (1 - max(0, share)) * removed


def _by_trial(rows: np.ndarray | Cuts, coder: Coder) -> float:
    """The deviation of white noise that leaves as much residual as these rows have.

    Codes absorb some of the noise, so that is found by trial: add noise to the rows' fits, and
    code them again. What the dictionary can't explain counts as noise, so the better-explained
    rows decide.
    """
    rng = np.random.default_rng(0)
    some = rows[np.sort(rng.choice(len(rows), min(len(rows), TRIAL_ROWS), replace=False))]
    errors = coder.errors(some)
    some, errors = some[errors > 0], errors[errors > 0]  # a blank border says nothing
    if not len(some):
        return 0.0
    fits, white = coder.reconstruct(some), rng.normal(size=some.shape) + 0 * some
    found = np.quantile(errors, 0.25)
    noise = np.sqrt(found / some.shape[1])
    for _ in range(3):
        noise *= np.sqrt(found / (np.quantile(coder.errors(fits + noise * white), 0.25) or found))
    return float(noise)


def _roughness(cuts: Cuts) -> float:
    """The deviation of the white noise that alone would make neighbouring values differ as much.

    Of channels that share a cut, the roughest counts.
    """
    whole, along = cuts.whole, int(np.argmax(cuts.size))
    steps = np.abs(np.diff(whole, axis=along)).reshape(-1, math.prod(whole.shape[len(cuts.size) :]))
    moving = (own[own > 0] for own in steps.T)
    return max((float(np.median(own)) for own in moving if len(own)), default=0) / MEDIAN_STEP


def _unforeseen(rows: np.ndarray) -> float:
    """What regression on the other columns leaves of the better-explained ones."""
    known = np.ma.masked_invalid(rows[:: 1 + len(rows) // (10 * TRIAL_ROWS)])
    apart = known.anom(axis=0).filled(0)[:, known.ptp(axis=0).filled(0) > 0]
    count, dim = apart.shape
    if not 2 <= dim <= count // 2:
        return np.inf
    lengths = np.linalg.norm(apart, axis=0)
    # An exact tie among columns, as in rows that add up to one, is no sign that they are clean.
    inverse = np.linalg.pinv(apart.T @ apart / np.outer(lengths, lengths), 1e-9, hermitian=True)
    return float(np.quantile(lengths / np.sqrt(inverse.diagonal() * (count - dim)), 0.25))
