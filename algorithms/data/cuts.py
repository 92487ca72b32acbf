"""Windows, patches or blocks of an array, as rows that are made when asked for."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from algorithms.data.scale import Scale

BATCH = 2**20  # numbers in a batch: 8 MB as floats


def in_batches(count: int, dim: int) -> Iterator[slice]:
    """Slices that take `count` rows of `dim` numbers a batch at a time."""
    step = max(1, BATCH // max(1, dim))
    return (slice(first, first + step) for first in range(0, count, step))


def numbered(which: slice | np.ndarray, count: int) -> np.ndarray:
    return np.arange(*which.indices(count)) if isinstance(which, slice) else np.asarray(which)


@dataclass(frozen=True, eq=False)
class Cuts:
    """Rows of the shape `size`, cut every `hop` steps along the first axes of `whole`.

    A row takes all of any further axes. So a size of (64, 1) gives each channel of a signal
    windows of its own, (64,) gives windows of all channels together, (1, 8, 8) gives patches of
    each picture in a stack, and (1,) gives the rows of a table.
    """

    whole: np.ndarray
    size: tuple[int, ...]
    hop: tuple[int, ...]
    cover: bool = False  # adds cuts flush with the far edges, where the hops stop short of them
    scale: Scale | None = None  # which makes the rows physical; the last axis is the channels'

    @cached_property
    def grid(self) -> tuple[int, ...]:
        """How many cuts there are along each axis. Rows come in that order."""
        steps = math.ceil if self.cover else math.floor
        return tuple(
            steps((length - size) / hop) + 1 if length >= size else 0
            for length, size, hop in zip(self.whole.shape, self.size, self.hop, strict=False)
        )

    @property
    def piece(self) -> tuple[int, ...]:
        """The shape of one cut, on every axis of the whole."""
        return self.size + self.whole.shape[len(self.size) :]

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), math.prod(self.piece)

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(float) if self.scale else self.whole.dtype

    def __len__(self) -> int:
        return math.prod(self.grid)

    def __getitem__(self, which: slice | np.ndarray) -> np.ndarray:
        if not len(numbers := numbered(which, len(self))):
            return np.empty((0, self.shape[1]), self.dtype)
        corners = self.corners(numbers)
        pieces = sliding_window_view(self.whole, self.piece)[corners]
        if self.scale and len(self.size) == self.whole.ndim:  # each row is of one channel
            return self.scale.physical(pieces.reshape(len(numbers), -1), corners[-1][:, None])
        return (self.scale.physical(pieces) if self.scale else pieces).reshape(len(numbers), -1)

    def batches(self) -> Iterator[np.ndarray]:
        return (self[batch] for batch in in_batches(*self.shape))

    def join(self, batches: Iterable[np.ndarray], weights: np.ndarray | None = None) -> np.ndarray:
        """The whole that new rows make, in the order of the cuts.

        Overlaps are averaged, by the cuts' `weights` if given. What has no weight is NaN.
        """
        shape, done = self.whole.shape, 0
        total = np.zeros(math.prod(shape))
        for rows in batches:
            numbers = np.arange(done, done := done + len(rows))
            if done > len(self) or not len(rows):
                continue
            weighted = rows if weights is None else rows * weights[numbers, None]
            np.add.at(total, self.places(numbers).ravel(), weighted.ravel())
        if done != len(self):
            raise ValueError(f"got {done:,} rows for {len(self):,} cuts")
        count = self._coverage(np.ones(len(self)) if weights is None else weights)
        return total.reshape(shape) / np.where(count > 0, count, np.nan)

    def places(self, numbers: np.ndarray) -> np.ndarray:
        """Where each value of these cuts is in the flattened whole."""
        shape, cut = self.whole.shape, len(self.size)
        firsts = np.ravel_multi_index(self.corners(numbers), shape[:cut]) * math.prod(shape[cut:])
        return firsts[:, None] + np.ravel_multi_index(tuple(np.indices(self.piece)), shape).ravel()

    def _coverage(self, weights: np.ndarray) -> np.ndarray:
        """The total weight of the cuts over each value, found an axis at a time."""
        count = weights.reshape(self.grid)
        for axis, size in enumerate(self.size):
            own = np.moveaxis(count, axis, 0)
            spread = np.zeros((self.whole.shape[axis], *own.shape[1:]))
            for step in range(size):
                spread[self._starts(axis, np.arange(len(own))) + step] += own
            count = np.moveaxis(spread, 0, axis)
        return count.reshape(count.shape + (1,) * (self.whole.ndim - count.ndim))

    def corners(self, numbers: np.ndarray) -> tuple[np.ndarray, ...]:
        """Where these cuts begin, on each axis that is cut."""
        places = np.unravel_index(numbers, self.grid)
        return tuple(self._starts(axis, own) for axis, own in enumerate(places))

    def _starts(self, axis: int, places: np.ndarray) -> np.ndarray:
        return np.minimum(places * self.hop[axis], self.whole.shape[axis] - self.size[axis])
