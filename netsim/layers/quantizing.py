"""The loops of the `quantized` codec, compiled.

The bytes are the array's peak, then a scale for each row, then each entry's level. A row's scale is
how many eighths of an octave it lies below the peak. Levels lie evenly from -scale to scale with
one at zero, so that zero stays zero. A level's bits go lowest first, and fill bytes from the top.
"""

from __future__ import annotations

import math

import numpy as np

from netsim.base.compiling import inlined, kernel

PEAK_BYTES = 8
SCALES = 2.0 ** (np.arange(256) / -8)
MIRRORED = np.array([int(f"{byte:08b}"[::-1], 2) for byte in range(256)], np.uint8)


@kernel(error_model="numpy")
def encode(rows: np.ndarray, lift: np.ndarray, bits: int, out: np.ndarray) -> None:
    """Fill `out`. `lift` is added in rounding, and replaced by what is decoded."""
    half, peak = (1 << bits - 1) - 1, _peak(rows.ravel())
    out[:PEAK_BYTES].view(np.float64)[0] = peak
    place, waiting, count = PEAK_BYTES + len(rows), 0, 0  # so many bits are waiting for a byte
    for r in range(len(rows)):
        below = out[PEAK_BYTES + r] = _below(rows[r], peak)
        scale = peak * SCALES[below]
        for n in range(rows.shape[1]):
            level = _level(rows[r, n], scale, half, lift[r, n])
            lift[r, n] = (level / half - 1) * scale
            waiting, count = waiting | level << count, count + bits
            while count >= 8:
                out[place] = MIRRORED[waiting & 255]
                place, waiting, count = place + 1, waiting >> 8, count - 8
    if count:
        out[place] = MIRRORED[waiting]


@kernel(error_model="numpy")
def decode(data: np.ndarray, bits: int, rows: np.ndarray) -> None:
    peak, half = data[:PEAK_BYTES].view(np.float64)[0], (1 << bits - 1) - 1
    place, waiting, count = PEAK_BYTES + len(rows), 0, 0
    for r in range(len(rows)):
        scale = peak * SCALES[data[PEAK_BYTES + r]]
        for n in range(rows.shape[1]):
            while count < bits:
                waiting |= int(MIRRORED[data[place]]) << count
                place, count = place + 1, count + 8
            rows[r, n] = ((waiting & (1 << bits) - 1) / half - 1) * scale
            waiting, count = waiting >> bits, count - bits


@inlined
def round_off(x: np.ndarray, length: int, lift: np.ndarray, bits: int, out: np.ndarray) -> None:
    """What `decode` would make of `encode`, for rows of this length that lie end to end."""
    half, peak = (1 << bits - 1) - 1, _peak(x)
    for first in range(0, len(x), length):
        scale = peak * SCALES[_below(x[first : first + length], peak)]
        for n in range(first, first + length):
            out[n] = (_level(x[n], scale, half, lift[n]) / half - 1) * scale


@inlined
def _peak(x: np.ndarray) -> float:
    peak = 0.0
    for n in range(len(x)):
        peak = abs(x[n]) if abs(x[n]) > peak or x[n] != x[n] else peak
    return peak if peak else 1.0


@inlined
def _below(row: np.ndarray, peak: float) -> int:
    top = 0.0
    for n in range(len(row)):
        top = abs(row[n]) if abs(row[n]) > top else top
    eighths = -8 * math.log2(top / peak)
    return 255 if eighths > 255 else int(eighths) if eighths > 0 else 0


@inlined
def _level(value: float, scale: float, half: int, lift: float) -> int:
    exact = value / scale * half + half + lift
    return 2 * half if exact > 2 * half else int(exact) if exact > 0 else 0
