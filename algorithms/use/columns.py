"""Checks on the columns of a row. A model serves the largest, and in some units they are tiny."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
from scipy.special import chdtri

from algorithms.tasks.doubts import ONE_SCALE
from algorithms.use.leads import bridged
from netsim import InputError

TRIED, HIDDEN = 2000, 0.1  # rows of a trial, and the share of their values that it hides
FEWEST = 10  # known values, for a column's mean to be a rival
WORSE = 2  # as a factor
Fill = Callable[[np.ndarray], np.ndarray]


def check_noise(rows: np.ndarray, noise: float, names: Sequence[str]) -> None:
    """Refuse a level of noise that some column is far too steady to hold."""
    known = np.ma.masked_invalid(rows)
    squares = (known.anom(axis=0) ** 2).sum(axis=0).filled(0)
    least = (noise / WORSE) ** 2 * chdtri(known.count(axis=0) - 1, 1 - 1e-6)
    if (steady := (squares < least) & ~is_constant(rows)).any():
        name = repr(names[steady.argmax()]) if names else steady.argmax() + 1
        raise InputError(
            f"the noise is estimated at {noise:.3g}, but column {name} varies far less than that, "
            f"and denoising would spoil it; {ONE_SCALE}, or else give --noise"
        )


def is_constant(rows: np.ndarray) -> np.ndarray:
    """Which columns have one value throughout, and so no noise."""
    known = np.ma.masked_invalid(rows)
    return (known.ptp(axis=0).filled(1) == 0) & (known.count(axis=0) >= FEWEST)


def refilled(rows: np.ndarray, fill: Fill, in_time: bool) -> np.ndarray:
    """Values for the gaps of each column that `fill` does far worse in than its mean; else NaN.

    They are that mean or, if the rows follow each other `in_time`, straight lines.
    """
    known, rng = np.ma.masked_invalid(rows), np.random.default_rng(0)
    tried = (
        rows[: max(TRIED, len(rows) // 10)]
        if in_time
        else rows[rng.integers(len(rows), size=TRIED)]
    )
    hidden, means = rng.random(tried.shape) < HIDDEN, known.mean(axis=0).filled(np.nan)
    guesses = fill(np.where(hidden, np.nan, tried)), means
    ours, theirs = (np.nansum(hidden * (guess - tried) ** 2, axis=0) for guess in guesses)
    neglected = (ours > WORSE * theirs) & (known.count(axis=0) >= FEWEST)
    values = np.where(neglected & np.isnan(rows), means, np.nan)
    for column in np.flatnonzero(neglected) if in_time else ():
        values[:, column] += bridged(rows[:, column]) - means[column]
    return values
