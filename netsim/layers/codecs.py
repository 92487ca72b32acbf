"""Lossy encodings of float arrays. What is counted is the length of the bytes they produce."""

from __future__ import annotations

import functools
import importlib
import math
import struct
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from netsim.base.plugins import Plugin
from netsim.site.payload import Encoded

Shape = tuple[int, ...]


class Codec(Plugin):
    """Turns float arrays into fewer bytes. Both ends know an array's shape, so it is not sent."""

    family: ClassVar[str] = "compression"

    error_feedback: bool = Field(True, description="Add what was lost to the next value sent.")

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        for name in {"encode", "encode_for_feedback"} & vars(cls).keys():
            setattr(cls, name, _marking(vars(cls)[name]))

    def encode(self, x: np.ndarray, rng: np.random.Generator) -> bytes:
        """The bytes that stand for `x`. Any random rounding must draw from `rng`."""
        raise NotImplementedError

    def decode(self, data: bytes, shape: Shape) -> np.ndarray:
        """The array of this shape that the bytes stand for."""
        raise NotImplementedError

    def damping(self) -> float:
        """What `mix` multiplies its step by. A coarse codec needs less than 1 to stay stable."""
        return 1.0

    def encode_for_feedback(self, x: np.ndarray, rng: np.random.Generator) -> bytes:
        """Used in place of `encode` under error feedback.

        What it loses must be smaller than `x`, since that is added to the next value and would
        otherwise grow without bound.
        """
        return self.encode(x, rng)


def _marking(encode: Callable[..., bytes]) -> Callable[..., bytes]:
    """Mark the bytes with their array, also where an algorithm encodes for itself."""

    @functools.wraps(encode)
    def marked(codec: Codec, x: np.ndarray, rng: np.random.Generator) -> bytes:
        return _marked(codec, encode(codec, x, rng), np.shape(x))

    return marked


def _marked(codec: Codec, data: bytes, shape: Shape) -> Encoded:
    return Encoded(data, functools.partial(_read, codec, shape), functools.partial(_write, codec))


def _read(codec: Codec, shape: Shape, data: bytes) -> np.ndarray:
    return codec.decode(data, shape)


def _write(codec: Codec, x: np.ndarray) -> bytes:
    return codec.encode(x, np.random.default_rng(0))


def _peak(x: np.ndarray) -> np.float64:
    return np.float64(np.maximum.reduce(np.abs(x), None, initial=0) or 1)


def _split_peak(data: bytes) -> tuple[float, bytes]:
    return struct.unpack_from("<d", data)[0], data[8:]


def _singles(x: np.ndarray) -> bytes:
    """Single precision; near the ends of its range, relative to the peak, which then leads."""
    peak = _peak(x)
    if 1e-30 < peak < 1e30:
        return x.astype("<f4").tobytes()
    return peak.tobytes() + (x / peak).astype("<f4").tobytes()


def _doubles(data: bytes, count: int) -> np.ndarray:
    peak, data = _split_peak(data) if len(data) > 4 * count else (1.0, data)
    return peak * np.frombuffer(data, "<f4").astype(float)


class Float32(Codec):
    """Single precision, at 4 bytes an entry."""

    kind: str = "float32"

    def encode(self, x: np.ndarray, rng: np.random.Generator) -> bytes:
        return _singles(x)

    def decode(self, data: bytes, shape: Shape) -> np.ndarray:
        return _doubles(data, math.prod(shape)).reshape(shape)


class Float16(Codec):
    """Half precision, at 2 bytes an entry.

    Its range ends at 65,504, so entries are divided by the largest, which takes 8 bytes more.
    """

    kind: str = "float16"

    def encode(self, x: np.ndarray, rng: np.random.Generator) -> bytes:
        peak = _peak(x)
        return peak.tobytes() + (x / peak).astype("<f2").tobytes()

    def decode(self, data: bytes, shape: Shape) -> np.ndarray:
        peak, rest = _split_peak(data)
        return peak * np.frombuffer(rest, "<f2").astype(float).reshape(shape)


class Quantized(Codec):
    """Rounds each entry to a few bits, up or down at random so that it is right on average.

    The scales take 8 bytes, and one more for each row. At 2 bits, set `error_feedback: false`,
    because what rounding loses is then about as large as the value itself.
    """

    kind: str = "quantized"
    bits: int = Field(8, ge=2, le=16, description="The bits for each entry.")

    def encode(self, x: np.ndarray, rng: np.random.Generator) -> bytes:
        return _quantized(x, self.bits, rng.random(x.shape))[0]

    def encode_for_feedback(self, x: np.ndarray, rng: np.random.Generator) -> bytes:
        """At 2 bits it rounds to the nearest level, since random rounding would lose too much."""
        return _quantized(x, self.bits, _lifts_for_feedback(self.bits, x.shape, rng))[0]

    def decode(self, data: bytes, shape: Shape) -> np.ndarray:
        x = np.empty(shape)
        if len(data) < _quantized_length(x, self.bits):
            raise ValueError(f"{len(data)} bytes are too few for an array of shape {shape}")
        _quantizing().decode(np.frombuffer(data, np.uint8), self.bits, x.reshape(-1, shape[-1]))
        return x

    def damping(self) -> float:
        return 0.5 if self.bits == 2 else 1.0


def _quantized(x: np.ndarray, bits: int, lift: np.ndarray) -> tuple[bytes, np.ndarray]:
    """The bytes, and what they decode to, which is written over `lift`."""
    rows = np.ascontiguousarray(x, float).reshape(-1, x.shape[-1])
    out = np.empty(_quantized_length(x, bits), np.uint8)
    _quantizing().encode(rows, lift.reshape(rows.shape), bits, out)
    return out.tobytes(), lift


def _lifts_for_feedback(bits: int, shape: Shape, rng: np.random.Generator) -> np.ndarray:
    return np.full(shape, 0.5) if bits == 2 else rng.random(shape)


def _quantized_length(x: np.ndarray, bits: int) -> int:
    return 8 + x.size // x.shape[-1] + (x.size * bits + 7) // 8


@functools.cache
def _quantizing() -> Any:
    return importlib.import_module("netsim.layers.quantizing")  # compiled, so slow to import


class TopK(Codec):
    """Sends only the largest entries, in single precision.

    With its place in the array, each takes 5, 6 or 8 bytes, depending on the array's size.
    """

    kind: str = "top_k"
    fraction: float = Field(0.25, gt=0, le=1, description="The share of entries that are sent.")

    def encode(self, x: np.ndarray, rng: np.random.Generator) -> bytes:
        kept = np.argsort(-np.abs(x), axis=None, kind="stable")[: self._count(x.size)]
        places = kept.astype(np.min_scalar_type(x.size - 1))
        return places.tobytes() + _singles(x.ravel()[kept])

    def decode(self, data: bytes, shape: Shape) -> np.ndarray:
        x = np.zeros(math.prod(shape))
        count = self._count(x.size)
        places = np.frombuffer(data, np.min_scalar_type(x.size - 1), count)
        x[places] = _doubles(data[places.nbytes :], count)
        return x.reshape(shape)

    def damping(self) -> float:
        return self.fraction

    def _count(self, size: int) -> int:
        return max(1, round(self.fraction * size))


class ErrorFeedback:
    """Encodes a series of arrays, carrying what each encoding lost over to the next."""

    def __init__(self, codec: Codec, rng: np.random.Generator) -> None:
        self._codec, self._rng = codec, rng
        self._owed: np.ndarray | float = 0.0

    def encode(self, x: np.ndarray) -> bytes:
        """The bytes for `x` plus what was lost before. The codec's `decode` reads them."""
        return _marked(self._codec, self._round_trip(x)[0], x.shape)

    def _round_trip(
        self, x: np.ndarray, lift: np.ndarray | None = None
    ) -> tuple[bytes, np.ndarray | None]:
        """The bytes, and what they decode to if that had to be worked out."""
        codec = self._codec
        wanted = x + self._owed if codec.error_feedback else x
        if type(codec) is Quantized:  # both in one compiled call
            lift = self._lifts(codec, x.shape) if lift is None else lift
            data, decoded = _quantized(wanted, codec.bits, lift)
        elif codec.error_feedback:
            data = codec.encode_for_feedback(wanted, self._rng)
            decoded = codec.decode(data, x.shape)
        else:
            return codec.encode(x, self._rng), None
        if codec.error_feedback:
            self._owed = wanted - decoded
        return data, decoded

    def _lifts(self, codec: Quantized, shape: Shape) -> np.ndarray:
        if codec.error_feedback:
            return _lifts_for_feedback(codec.bits, shape, self._rng)
        return self._rng.random(shape)
