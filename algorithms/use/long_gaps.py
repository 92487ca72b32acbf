"""Far from any known value a model builds on its own guesses, which can grow without bound."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.ndimage import minimum_filter1d, uniform_filter1d

from algorithms.data.cuts import Cuts
from algorithms.use.leads import stretches

FORETOLD = 8  # windows that the trial hides, at most
MISSED = 0.1  # the share of their variance that a model may miss

Fill = Callable[[Cuts], np.ndarray]


def levelled(cuts: Cuts, fill: Fill) -> Cuts:
    """A signal gets the level of its surroundings where a gap is deeper than a window is long.

    It is left as it is if `fill` can foretell it, as it may a hum. So is a picture, in which
    guesses are held from all sides.
    """
    whole, spans = cuts.whole, np.flatnonzero(np.array(cuts.size) > 1)
    if len(spans) != 1 or not (missing := np.isnan(whole)).any():
        return cuts
    time = spans.item()
    unknown = missing.all(axis=tuple(range(len(cuts.size), whole.ndim)), keepdims=True)
    deep = missing & minimum_filter1d(unknown, 2 * cuts.size[time] + 1, time)
    if not deep.any() or _foretells(cuts, time, fill):
        return cuts
    width = 4 * cuts.size[time]
    while (known := uniform_filter1d(1.0 - missing, width, time))[deep].min() < 0.1:
        if width > 2 * whole.shape[time]:
            break
        width *= 2
    total = uniform_filter1d(np.nan_to_num(whole), width, time)
    return replace(cuts, whole=np.divide(total, known, whole.copy(), where=deep & (known > 1e-9)))


def _foretells(cuts: Cuts, time: int, fill: Fill) -> bool:
    """Whether it gets the later half of the longest known stretch from the earlier half."""
    whole = np.moveaxis(cuts.whole, time, 0)
    known = ~np.isnan(whole).reshape(len(whole), -1).any(axis=1)
    start, stop = max(stretches(known), key=np.ptp, default=(0, 0))
    if (half := min((stop - start) // 2, FORETOLD * cuts.size[time])) < 2 * cuts.size[time]:
        return False
    tried, later = whole[stop - 2 * half : stop].copy(), whole[stop - half : stop]
    tried[half:] = np.nan
    filled = fill(replace(cuts, whole=np.ascontiguousarray(np.moveaxis(tried, 0, time))))
    errors = np.moveaxis(filled, time, 0)[half:] - later
    return bool(((errors**2).mean(axis=0) < MISSED * later.var(axis=0)).all())
