"""Filling a dropout in one channel from the others, which see the same source from other sides."""

from __future__ import annotations

import numpy as np
from scipy.ndimage import uniform_filter1d

AROUND = 4  # the weights are fitted on so many times the gap's length, on each side of it
FEWEST = 20  # values for each weight
LAGS = (512, 128, 32)  # the others are also seen earlier and later, by the gap's length over these
EXPLAINED = 0.5  # the least share of the channel's variance, for the others to be trusted


def filled_from_others(signal: np.ndarray, shortest: int) -> np.ndarray:
    """A signal of shape (time, channels), with those gaps filled that are at least `shortest`.

    A gap is left if the other channels explain too little of the stretch around it.
    """
    filled, weights = signal.copy(), (1 + 2 * len(LAGS)) * signal.shape[1]
    for channel, missing in enumerate(np.isnan(signal).T):
        gaps = stretches(missing)
        for start, stop in gaps[np.ptp(gaps, axis=1) >= shortest]:
            reach = max(AROUND * (stop - start), FEWEST * weights)
            first = max(0, start - reach)
            gap = np.arange(start - first, stop - first)
            filled[start:stop, channel] = _regressed(signal[first : stop + reach], channel, gap)
    return filled


def _regressed(near: np.ndarray, channel: int, gap: np.ndarray) -> np.ndarray:
    own = near[:, channel]
    others = [bridged(other) for other in near.T if np.isnan(other[gap]).mean() < 0.1]
    lags = sorted({0, *(sign * max(1, len(gap) // part) for part in LAGS for sign in (-1, 1))})
    known = np.flatnonzero(~np.isnan(own))
    if not others or len(known) < FEWEST * len(others) * len(lags):
        return own[gap]
    known = known[np.argsort(np.abs(known - gap.mean()))[: 2**16]]  # the nearest are enough
    known.sort()
    views = np.column_stack(others)

    def seen(when: np.ndarray) -> np.ndarray:
        return np.hstack([views[(when + lag).clip(0, len(near) - 1)] for lag in lags])

    # Each channel's baseline wanders by itself, so that gets little say in the weights.
    both = np.column_stack([seen(known), own[known]])
    both -= both.mean(axis=0)
    both -= 0.9 * uniform_filter1d(both, max(2, len(gap) // 2), axis=0, mode="nearest")
    lengths = np.linalg.norm(both[:, :-1], axis=0) + np.finfo(float).tiny
    fitted, wanted = both[:, :-1] / lengths, both[:, -1]
    weights = np.linalg.solve(fitted.T @ fitted + 1e-5 * np.eye(len(lengths)), fitted.T @ wanted)
    if (wanted - fitted @ weights).var() > (1 - EXPLAINED) * wanted.var():
        return own[gap]
    # What they leave at the gap's two ends is bridged by a line.
    edge, weights = 1 + len(gap) // 20, weights / lengths
    ends = [
        end for end in (known[known < gap[0]][-edge:], known[known > gap[0]][:edge]) if len(end)
    ]
    levels = [(own[end] - seen(end) @ weights).mean() for end in ends]
    return seen(gap) @ weights + np.interp(gap, [end.mean() for end in ends], levels)


def stretches(marked: np.ndarray) -> np.ndarray:
    """The start and the stop of each run of marks, as a row."""
    return np.flatnonzero(np.diff(marked, prepend=False, append=False)).reshape(-1, 2)


def bridged(signal: np.ndarray) -> np.ndarray:
    """With a straight line across each gap."""
    known = np.flatnonzero(~np.isnan(signal))
    return np.interp(np.arange(len(signal)), known, signal[known])
