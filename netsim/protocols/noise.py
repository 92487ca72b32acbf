"""Normal noise, rounded to whole numbers, with exactly the distribution that the proof assumes.

A draw is the inverse of the normal distribution function at a uniform number, of which only the
first bits are known. Those bits leave an interval. If all of it rounds to one whole number, that is
the draw, whatever the later bits are. Otherwise more bits are drawn.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

Random = Callable[[int], bytes]  # gives so many secret bytes
FIRST = np.dtype("<u4")  # bits, which settle all but about one draw in a hundred million
MARGIN = 1e-10  # in deviations, for the error of `ndtri`, which is under 1e-14


def rounded_normal(random: Random, centres: np.ndarray, deviation: float) -> np.ndarray:
    """The whole number nearest to each centre plus its noise. `centres` has one axis."""
    from scipy.special import ndtri

    whole = np.rint(centres)
    parts, bits = centres - whole, 8 * FIRST.itemsize  # this subtraction is exact
    words = np.frombuffer(random(FIRST.itemsize * len(parts)), FIRST)
    draws = np.rint(parts + deviation * (ndtri(words / 2.0**bits) - MARGIN))
    highest = np.rint(parts + deviation * (ndtri((words + 1.0) / 2.0**bits) + MARGIN))
    for place in np.flatnonzero(draws != highest):
        draws[place] = _settled(random, float(parts[place]), deviation, int(words[place]), bits)
    return whole.astype(np.int64) + draws.astype(np.int64)


def _settled(random: Random, centre: float, deviation: float, word: int, bits: int) -> int:
    """One draw whose uniform number begins with the `bits` of `word`."""
    from mpmath import MPContext

    exact, draw = MPContext(), 0

    def edge(draw: int) -> Any:
        """Where this draw ends and the next begins, as a word. Its error is far less than 1."""
        return exact.ldexp(exact.ncdf(draw + 0.5, centre, deviation), bits)

    while True:
        word, bits = word << 64 | int.from_bytes(random(8)), bits + 64
        exact.prec = bits + 64
        while edge(draw) < word:
            draw += 1
        while edge(draw - 1) > word + 1:
            draw -= 1
        if edge(draw - 1) + 1 < word < edge(draw) - 2:
            return draw
