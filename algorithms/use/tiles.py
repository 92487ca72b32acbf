"""Parts of a large recording that are restored one by one."""

from __future__ import annotations

import itertools
import math
from typing import NamedTuple

import numpy as np

from algorithms.data.cuts import Cuts

TILE = 2**21  # values, beside its margins


class Tile(NamedTuple):
    """Three indexes into a recording's arranged values."""

    outer: tuple  # with margins that hold every cut that touches the core
    core: tuple
    inner: tuple  # the core, counted within the outer part

    def among(self, rows: np.ndarray) -> Tile:
        """The same, where the first axis runs through these rows of a table."""
        outer, core = ((rows[own[0]], *own[1:]) for own in (self.outer, self.core))
        return Tile(outer, core, self.inner)


def tiles(cuts: Cuts) -> list[Tile]:
    """Each begins where a cut does, so it has the same cuts as the whole. None splits channels.

    Those in the middle come first, since a scan's edges are blank.
    """
    shape, piece = cuts.whole.shape, cuts.piece
    hops = cuts.hop + piece[len(cuts.hop) :]
    sides = list(shape)
    while math.prod(sides) > TILE:
        # What no cut runs along is split first, since it needs no margins.
        room = [
            (size == 1 < side, side / size) for side, size in zip(sides[:-1], piece, strict=False)
        ]
        if (most := max(room))[1] < 8 and not most[0]:
            break
        axis = room.index(most)
        sides[axis] = math.ceil(sides[axis] / 2 / hops[axis]) * hops[axis]
    spans = map(_spans, shape, sides, piece, hops)
    return [Tile(*zip(*own, strict=True)) for own in itertools.product(*spans)]


def _spans(length: int, side: int, size: int, hop: int) -> list[tuple[slice, slice, slice]]:
    margin, found = math.ceil(2 * (size - 1) / hop) * hop, []
    for start in range(0, length, side):
        stop, first = min(start + side, length), max(0, start - margin)
        outer = slice(first, min(length, stop + margin))
        found.append((outer, slice(start, stop), slice(start - first, stop - first)))
    return sorted(found, key=lambda span: abs(span[1].start + span[1].stop - length))
