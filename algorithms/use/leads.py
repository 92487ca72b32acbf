"""Filling a dropout in one channel from the others, which see the same source from other sides."""

from __future__ import annotations

import numpy as np

AROUND = 4  # the weights are fitted on so many times the gap's length, on each side of it
FEWEST = 40  # values on each side, for each weight
EXPLAINED = 0.5  # the least share of the channel's variance, for the others to be trusted


def filled_from_others(signal: np.ndarray, shortest: int) -> np.ndarray:
    """A signal of shape (time, channels), with those gaps filled that are at least `shortest`.

    A gap is left if the other channels explain too little of the stretch around it.
    """
    filled = signal.copy()
    for channel, missing in enumerate(np.isnan(signal).T):
        edges = np.flatnonzero(np.diff(missing, prepend=False, append=False))
        for start, stop in edges.reshape(-1, 2)[np.diff(edges)[::2] >= shortest]:
            reach = max(AROUND * (stop - start), FEWEST * signal.shape[1])
            first = max(0, start - reach)
            gap = slice(start - first, stop - first)
            filled[start:stop, channel] = _regressed(signal[first : stop + reach], channel, gap)
    return filled


def _regressed(near: np.ndarray, channel: int, gap: slice) -> np.ndarray:
    own, others = near[:, channel], near[:, ~np.isnan(near[gap]).any(axis=0)]
    known = np.flatnonzero(~np.isnan(own) & ~np.isnan(others).any(axis=1))
    if not others.shape[1] or len(known) < FEWEST * others.shape[1]:
        return own[gap]
    others = others - others[known].mean(axis=0)
    weights = np.linalg.lstsq(others[known], own[known] - own[known].mean(), rcond=1e-4)[0]
    left = own[known] - others[known] @ weights
    if left.var() > (1 - EXPLAINED) * own[known].var():
        return own[gap]
    # Each channel's baseline wanders by itself, so what is left is bridged by a line.
    return others[gap] @ weights + np.interp(np.arange(gap.start, gap.stop), known, left)
