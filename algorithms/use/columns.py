"""Checks on each column of a table or lead of a signal, since a model may serve some badly.

It serves the largest best, and in some units a column is tiny.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
from scipy.special import chdtri

from algorithms.tasks.doubts import ONE_SCALE
from algorithms.use.leads import bridged
from algorithms.use.restore import in_stretches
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
            f"and denoising would spoil it; {ONE_SCALE}"
        )


def is_constant(rows: np.ndarray) -> np.ndarray:
    """Which columns have one value throughout, and so no noise."""
    known = np.ma.masked_invalid(rows)
    return (known.ptp(axis=0).filled(1) == 0) & (known.count(axis=0) >= FEWEST)


def refilled(rows: np.ndarray, fill: Fill, in_time: bool) -> np.ndarray:
    """Plain values for the gaps of each column where `fill` fails a trial, and NaN elsewhere.

    They are its mean or, if the rows follow each other `in_time`, straight lines. The trial's gaps
    are scattered, and say too little of long ones to set `fill` against lines there.
    """
    known, rng = np.ma.masked_invalid(rows), np.random.default_rng(0)
    tried = rows[: max(TRIED, len(rows) // 10)] if in_time else rng.choice(rows, TRIED)
    gapped = np.where(hidden := rng.random(tried.shape) < HIDDEN, np.nan, tried)
    means = known.mean(axis=0).filled(np.nan)
    rival = _lines(gapped) if in_time and not in_stretches(np.isnan(rows)) else means
    ours, theirs = (np.nansum(hidden * (own - tried) ** 2, axis=0) for own in (fill(gapped), rival))
    failed = (ours > WORSE * theirs) & ((hidden & ~np.isnan(tried)).sum(axis=0) >= FEWEST)
    failed &= known.count(axis=0) >= FEWEST
    return np.where(failed & np.isnan(rows), _lines(rows) if in_time else means, np.nan)


def _lines(signals: np.ndarray) -> np.ndarray:
    return np.column_stack([own if np.isnan(own).all() else bridged(own) for own in signals.T])
