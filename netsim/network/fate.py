"""The draws that decide a message's fate: pure functions of its link's key and its number there."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from netsim.base.compiling import inner
from netsim.network.delays import LOGNORMAL, PARETO, REPLAY

# Independent draws for one message.
BASIC, SHAPE, STATE, EXTRAS = range(4)
LONGEST = 1e15  # nanoseconds, 11 days: heavy tails are cut here
GOLDEN = np.uint64(0x9E3779B97F4A7C15)
HALF, LOW_HALF = np.uint64(32), np.uint64(0xFFFFFFFF)


@inner
def counted_from(key: int, number: int) -> np.int64:
    """The key under which this message is number 0, and the later ones follow it."""
    return np.int64(np.uint64(key) + np.uint64(4 * number) * GOLDEN)


@inner
def bits(key: int, number: int, draw: int) -> tuple[np.uint64, np.uint64]:
    """The halves of one output of SplitMix64."""
    z = np.uint64(key) + np.uint64(4 * number + draw) * GOLDEN
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    z ^= z >> np.uint64(31)
    return z >> HALF, z & LOW_HALF


@inner
def uniforms(key: int, number: int, draw: int) -> tuple[float, float]:
    """Two numbers in (0, 1)."""
    high, low = bits(key, number, np.int64(draw))
    return (np.int64(high) + 0.5) / 2.0**32, (np.int64(low) + 0.5) / 2.0**32


@inner
def delay_and_luck(key: int, number: int, low: int, span: int) -> tuple[Any, Any]:
    """A delay of `low` and up to `span` more, and one of 2^32 draws, of which the lowest are lost.

    It is all in integers, since converting them to floats does not vectorize.
    """
    u, luck = bits(key, number, np.int64(BASIC))
    width = np.uint64(span)
    delay = low + np.int64(u * (width >> HALF) + (u * (width & LOW_HALF) >> HALF))
    return delay if delay > 0 else 0, np.int64(luck)


@inner(error_model="numpy")
def extra_delay(key: int, number: int, law: Any, samples: np.ndarray) -> int:
    """A draw from a latency distribution."""
    if law.law == REPLAY:
        extra = samples[int(law.a) + (key % int(law.b) + number) % int(law.b)]
    else:
        u, v = uniforms(key, number, SHAPE)
        if law.law == PARETO:
            extra = law.a * (u ** (-1 / law.b) - 1)
        else:
            gaussian = math.sqrt(-2 * math.log(u)) * math.cos(2 * math.pi * v)
            extra = law.a * (math.exp(law.b * gaussian) if law.law == LOGNORMAL else gaussian)
    return int(np.rint(extra if extra < LONGEST else LONGEST))


@inner(error_model="numpy")
def in_burst(key: int, number: int, law: Any, known: int) -> bool:
    """The Gilbert-Elliott state. `known` is twice some message's number plus its state, or -1.

    Each message's draw either sets the state whatever it was, or keeps or flips it. So look back to
    the last that set it, or to the known one, which only shortens the search.
    """
    known = known if known >> 1 <= number else -1
    stay_bad, flipped = 1 - law.to_good, False
    for step in range(number, known >> 1, -1):
        u = uniforms(key, step, STATE)[0]
        if step == 0:
            return (u < law.to_bad / (law.to_bad + law.to_good)) != flipped
        if (u < law.to_bad) == (u < stay_bad):
            return (u < stay_bad) != flipped
        flipped ^= law.to_bad > stay_bad
    return (known & 1 == 1) != flipped
