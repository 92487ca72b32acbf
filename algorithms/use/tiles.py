"""Parts of a large recording that are restored one by one."""

from __future__ import annotations

import itertools
import math
from typing import NamedTuple

from algorithms.data.cuts import Cuts

TILE = 2**21  # values, beside its margins

Where = tuple[slice, ...]


class Tile(NamedTuple):
    outer: Where  # with margins that hold every cut that touches the core
    core: Where
    inner: Where  # the core, counted within the outer part


def tiles(cuts: Cuts) -> list[Tile]:
    """Each begins where a cut does, so it has the same cuts as the whole. None splits channels."""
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
    return found
