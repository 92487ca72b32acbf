"""The layer that encodes what a site sends."""

from __future__ import annotations

from collections import deque
from collections.abc import Hashable
from functools import partial
from typing import Any

import numpy as np

from netsim.layers.codecs import Codec, ErrorFeedback, Quantized, Shape
from netsim.layers.layer import Layer
from netsim.site.heard import Heard
from netsim.site.payload import Packed, copied, is_tensor, mapped
from netsim.site.port import PHASE, Encoding, Port, Quantizing, Round
from netsim.site.tensors import as_array, form_of, in_form

DRAWN_AHEAD = 2**24  # random numbers that all sites together may hold for one `mix`
CONFUSED = (
    "several variables of one shape seem to be sent in turn, and compression can't tell them "
    "apart, so what one loses in encoding is added to another; give each its own `name=` in `mix`, "
    "`gather` and `exchange`, or its own tag in `send` and `broadcast`"
)


class Compression(Layer):
    """Compresses every float array of more than one entry."""

    def __init__(self, codec: Codec, inner: Port) -> None:
        super().__init__(inner)
        self.damping = codec.damping()
        self._codec = codec
        rng = inner.shared_stream("compression", self.view.id, self.view.incarnation)
        self._rng = self.memory.setdefault("netsim.compression.rng", rng)
        self._series: dict[Hashable, _Series] = self.memory.setdefault("netsim.compression", {})

    def post(self, peer: Hashable | None, payload: Any, tag: Hashable, size: int | None) -> None:
        if size is None:
            payload = self.pack(payload, ("post", tag, peer))
        self.inner.post(peer, payload, tag, size)

    async def round(self, round: Round, payload: Any, size: int | None) -> Heard:
        if size is None:
            unnamed = round.name is None and not round.number
            payload = self._encode(payload, (PHASE.get(), round.call, round.name), unnamed)
        return await self.inner.round(round, payload, size)

    async def average(self, mix: Round, x: np.ndarray, encoding: Encoding | None) -> np.ndarray:
        label, quantizing = (PHASE.get(), "mix", mix.name), None
        is_plain = not encoding and x.dtype == float and x.size > 1
        if is_plain and 1 < mix.total <= DRAWN_AHEAD / (x.size * self.view.n_sites):
            series = self._series_of(label, x.shape)
            quantizing = series.ahead(mix.total, x.shape)

        def encode(value: np.ndarray, number: int) -> Any:
            in_doubt = mix.name is None and not number
            if quantizing:
                return self._packed(series, value, in_doubt, quantizing.lifts[number].copy())
            return self._encode(
                encoding.encode(value, number) if encoding else value, label, in_doubt
            )

        return await self.inner.average(mix, x, Encoding(encode, self.damping, quantizing))

    def pack(self, payload: Any, series: Hashable) -> Any:
        return self._encode(payload, (PHASE.get(), series), True)

    def _encode(self, payload: Any, label: Hashable, in_doubt: bool) -> Any:
        """`in_doubt`: whether this may be another variable than the last under this label."""
        if type(payload) is np.ndarray:
            return self._encode_item(in_doubt, payload, label)
        return mapped(partial(self._encode_item, in_doubt), payload, label)

    def _encode_item(self, in_doubt: bool, x: Any, place: Hashable) -> Any:
        given, x = x, as_array(x) if is_tensor(x) else x
        if not (isinstance(x, np.ndarray) and x.dtype.kind == "f" and x.size > 1):
            return copied(given)
        packed = self._packed(self._series_of(place, x.shape), np.asarray(x), in_doubt)
        packed.form = None if given is x else form_of(given)
        return packed

    def _series_of(self, place: Hashable, shape: Shape) -> _Series:
        series = self._series.get((place, shape))
        if series is None:
            series = self._series[place, shape] = _Series(self._codec, self._rng)
        return series

    def _packed(
        self, series: _Series, x: np.ndarray, in_doubt: bool, lift: np.ndarray | None = None
    ) -> PackedArray:
        if in_doubt and self._codec.error_feedback and series.alternates(x):
            self.warn(CONFUSED)
        return series.pack(x, lift)


class _Series(ErrorFeedback):
    """The arrays that are taken to be one variable."""

    def __init__(self, codec: Codec, rng: np.random.Generator) -> None:
        super().__init__(codec, rng)
        self._recent: deque[np.ndarray] = deque(maxlen=8)  # a few entries of each
        self._returns = 0.0  # a count of leaps back to an earlier value, which fades

    @property
    def owed(self) -> np.ndarray | float:
        return self._owed

    @owed.setter
    def owed(self, owed: np.ndarray) -> None:
        self._owed = owed

    def pack(self, x: np.ndarray, lift: np.ndarray | None) -> PackedArray:
        data, decoded = self._round_trip(x, lift)
        return PackedArray(self._codec, data, x.shape, x.dtype, decoded)

    def ahead(self, rounds: int, shape: Shape) -> Quantizing | None:
        """With the draws for so many arrays, if the codec is `quantized`."""
        if type(codec := self._codec) is not Quantized:
            return None
        lifts = self._lifts(codec, (rounds, *shape))
        return Quantizing(codec.bits, lifts, self if codec.error_feedback else None)

    def alternates(self, x: np.ndarray) -> bool:
        """Whether values keep leaping far from the last one, to land beside an earlier one."""
        sample = x.ravel()[:: x.size // 64 + 1].copy()
        self._recent.append(sample)
        if len(self._recent) > 2:
            recent = np.array(self._recent)
            *earlier, leap, _ = np.abs(recent - sample).mean(axis=1).tolist()
            returned = leap > max(5 * min(earlier), np.abs(recent[-2:]).mean(axis=1).max() / 2)
            self._returns = 0.75 * self._returns + returned
        return self._returns > 1.7


class PackedArray(Packed):
    """`decoded`, if the sender has it, saves the first reader from decoding."""

    def __init__(
        self,
        codec: Codec,
        data: bytes,
        shape: Shape,
        dtype: np.dtype,
        decoded: np.ndarray | None = None,
        form: Any = None,
    ) -> None:
        self.codec, self.data, self.shape, self.dtype = codec, data, shape, dtype
        self.nbytes, self._decoded = len(data), decoded
        self.form = form  # if it was a tensor

    def unpack(self) -> Any:
        decoded, self._decoded = self._decoded, None
        if decoded is None:
            decoded = self.codec.decode(self.data, self.shape)
        return in_form(np.asarray(decoded, self.dtype), self.form)

    def __reduce__(self) -> tuple:
        return PackedArray, (self.codec, bytes(self.data), self.shape, self.dtype, None, self.form)
