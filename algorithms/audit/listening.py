"""The attack: take every row of every array at face value, and see which sample it resembles."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from algorithms.coding.atoms import unit

TWIN = 0.9999  # the |cos| from which a match is a copy
BLOCK = 2048  # rows compared at once
HEADER = 64  # bytes; anything shorter that is not an array can't hold a sample


@dataclass(frozen=True)
class Matches:
    """For each sample, the row that is most like it, turned to its side, and their |cos|."""

    samples: np.ndarray
    rows: np.ndarray
    likeness: np.ndarray

    @property
    def threshold(self) -> float:
        """Of a control: its best match. A sample that the data holds twice would hide all leaks."""
        return float(self.likeness[self.likeness < TWIN].max(initial=0))


def best_matches(samples: np.ndarray, candidates: np.ndarray) -> Matches:
    directions = unit(samples)
    rows, likeness = np.zeros_like(directions), np.zeros(len(samples))
    for first in range(0, len(candidates), BLOCK):
        block = unit(candidates[first : first + BLOCK])
        cosines = directions @ block.T
        nearest = np.abs(cosines).argmax(axis=1)
        best = cosines[np.arange(len(samples)), nearest]
        better = np.abs(best) > likeness
        rows[better] = np.sign(best[better])[:, None] * block[nearest[better]]
        likeness[better] = np.abs(best[better])
    return Matches(samples, rows, likeness)


def rows_in(payloads: Iterable[Any], dim: int) -> tuple[np.ndarray, int]:
    """Every run of `dim` numbers that could be a sample, and the bytes that could not be read."""
    rows, unread = [np.empty((0, dim))], 0
    for item in _items(list({id(payload): payload for payload in payloads}.values())):
        if isinstance(item, bytes):
            unread += len(item) * (len(item) >= HEADER)
        elif isinstance(item, np.ndarray) and item.dtype.kind in "fiu":
            rows += _cut(item.astype(float), dim)
    found = np.concatenate(rows)
    return found[np.isfinite(found).all(axis=1)], unread


def _items(payload: Any) -> Iterator[Any]:
    if not isinstance(payload, dict | list | tuple):
        yield payload
        return
    for item in payload.values() if isinstance(payload, dict) else payload:
        yield from _items(item)


def _cut(array: np.ndarray, dim: int) -> Iterator[np.ndarray]:
    """Rows or columns, perhaps with more numbers after them, or rows laid end to end."""
    if array.size < dim:
        return
    rows = array.reshape(-1, array.shape[-1])
    if array.ndim == 2 and len(array) == dim:
        yield array.T
    if rows.shape[1] >= dim:
        yield rows[:, : rows.shape[1] // dim * dim].reshape(-1, dim)
    elif array.size % dim == 0:  # pictures, in their own shape
        yield array.reshape(-1, dim)
