"""The batches of rows on which a model takes stochastic steps."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from algorithms.coding.codes import has_gaps
from algorithms.data.rows import Rows

BLOCK = 2**21  # numbers that are held as floats at once
WILD = 100  # times the energy that one row in twenty reaches
OVERSHOOT = 1.5  # of a direction's least-squares step, since its codes will follow it


def usual_limit(energies: np.ndarray) -> float:
    """The energy above which a row is wild."""
    rising = np.sort(energies[energies > 0])
    return WILD * rising.item(-2 - len(rising) // 20) if len(rising) > 2 else np.inf


def evenly(
    rows: Rows, count: int, size: int, rng: np.random.Generator
) -> Iterator[tuple[np.ndarray, float]]:
    """Batches of rows, with the weight by which their sums stand for all rows'."""
    for _ in range(count if len(rows) else 0):
        batch = rows.sample(rng, size)
        yield batch, len(rows) / len(batch)


def by_energy(
    rows: Rows, count: int, size: int, rng: np.random.Generator
) -> Iterator[tuple[np.ndarray, float]]:
    """As `evenly`, with rows at unit length.

    A row is drawn in proportion to its squared norm. That leaves the expected sums as they are,
    and spends no work on rows that hardly count. A wild row counts only up to `usual_limit`, or a
    single glitch would be all that is learned.
    """
    size, most = min(size, len(rows)), max(size, BLOCK // rows.shape[1])
    together = count if len(rows) <= most else most // size
    for first in range(0, count if size else 0, together):
        drawn = size * min(together, count - first)
        block = rows.sample(rng, min(most, 4 * drawn))
        squares = np.nansum(block**2, axis=1) if has_gaps(block) else np.vecdot(block, block)
        counted = np.minimum(squares, usual_limit(squares))
        if total := float(counted.sum()):
            spaced = (np.arange(drawn) + rng.random()) / drawn
            cumulative = counted.cumsum()
            chosen = np.searchsorted(cumulative / cumulative[-1], spaced, side="right")
            weight = total / len(block) * len(rows) / size
            for batch in rng.permutation(chosen).reshape(-1, size):
                taken = block[batch]
                taken /= np.sqrt(squares[batch])[:, None]
                yield taken, weight
