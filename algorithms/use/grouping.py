"""Further passes of denoising, in which cuts that are alike are filtered together.

They follow Lebrun, Buades and Morel's non-local Bayes. An estimate says which cuts are alike,
and how they vary; that Gaussian then filters the noisy cuts.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from algorithms.data.cuts import Cuts

GROUP = 40  # cuts
SEARCHED = 40  # places around a cut at which its like are sought, for each of its numbers
MOST_SEARCHED = 2**14
PASSES = 2
LEVEL = 0.5  # the part of a cut's level that counts in seeking its like, where levels are free
TAPER = 3  # of the Kaiser window by which a cut's middle counts for more than its rim


def refined(noisy: Cuts, estimate: np.ndarray, noise: float, center: bool) -> np.ndarray:
    """A better estimate of the whole. With `center`, cuts at different levels may be alike."""
    for _ in range(PASSES):
        estimate = _pass(noisy, estimate, noise, center)
    return estimate


def _pass(noisy: Cuts, estimate: np.ndarray, noise: float, center: bool) -> np.ndarray:
    every = (1,) * len(noisy.size)
    guide = Cuts(estimate / noise, noisy.size, every)
    errors = replace(guide, whole=np.nan_to_num(noisy.whole - estimate) / noise)
    tapers = np.meshgrid(*(np.kaiser(side, TAPER) for side in guide.size), indexing="ij")
    window = np.prod(tapers, axis=0).repeat(guide.shape[1] // tapers[0].size)
    total, count = np.zeros(estimate.size), np.zeros(estimate.size)
    for leaders, near in _neighbourhoods(guide):
        rows = guide[near]
        rows -= rows.mean(axis=0)
        levels = center * rows.mean(axis=1, keepdims=True)
        groups = _most_alike(rows - (1 - LEVEL) * levels, np.searchsorted(near, leaders))
        numbers, apart, size = near[groups].ravel(), (rows - levels)[groups], groups.shape[1]
        apart -= apart.mean(axis=1, keepdims=True)
        seen = apart + errors[numbers].reshape(apart.shape)
        gram = apart @ apart.transpose(0, 2, 1) + size * np.eye(size)
        filtered = np.linalg.solve(gram, apart @ seen.transpose(0, 2, 1)).transpose(0, 2, 1) @ apart
        places = guide.places(numbers).ravel()
        np.add.at(total, places, (window * (filtered - apart)).ravel())
        np.add.at(count, places, np.tile(window, len(numbers)))
    return estimate + noise * (total / count).reshape(estimate.shape)


def _most_alike(rows: np.ndarray, leaders: np.ndarray) -> np.ndarray:
    """For each leader, the numbers of the rows in its group."""
    rows = rows.astype(np.float32)
    distances = np.einsum("sn,sn->s", rows, rows) - 2 * rows[leaders] @ rows.T
    distances[np.arange(len(leaders)), leaders] = -np.inf  # so that every value is in some group
    size = min(GROUP, len(rows))
    return np.argpartition(distances, size - 1, axis=1)[:, :size]


def _neighbourhoods(cuts: Cuts) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Tile by tile: the numbers of the cuts that lead a group, and of all that are near them."""
    cut = [size > 1 for size in cuts.size]
    side = min(SEARCHED * cuts.shape[1], MOST_SEARCHED) ** (1 / (sum(cut) or 1))
    tile, margin = math.ceil(side / 2), math.ceil(side / 4)
    axes = []
    for places, size in zip(cuts.grid, cuts.size, strict=True):
        every = np.arange(places)
        leaders = np.union1d(every[:: max(1, size // 2)], places - 1)
        width, more = (tile, margin) if size > 1 else (1, 0)
        axes.append(
            [
                (own, every[max(0, own[0] - more) : own[-1] + more + 1])
                for own in np.split(leaders, np.flatnonzero(np.diff(leaders // width)) + 1)
            ]
        )
    for tiles in itertools.product(*axes):
        leaders, near = (
            np.ravel_multi_index(np.ix_(*own), cuts.grid).ravel()
            for own in zip(*tiles, strict=True)
        )
        yield leaders, near
