"""Values as bytes, for the wire and for checkpoints: a closed set of types, in MessagePack.

A value is a flat list of tokens, in which a `_Group` is followed by its items. So no length that a
neighbour claims is trusted: memory is charged to a budget before it is taken.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator
from itertools import chain
from typing import Annotated, Any

import msgspec
import numpy as np
from msgspec import Meta

from netsim.base.plugins import descendants
from netsim.layers.codecs import Codec
from netsim.layers.compression import PackedArray
from netsim.site.payload import Frozen

DEPTH = 32  # of containers within containers
AXES = 8  # of an array
TOKEN_COST = 1000  # bytes of memory, at most, for a token and the object that is made of it
ENTRY_COST = 160  # the same for an entry of a compressed array, while it is decoded
GROUPS = (tuple, list, set, frozenset, dict)
DTYPES = tuple(
    np.dtype(f"<{code}")
    for code in "f8 f4 f2 c16 c8 i8 i4 i2 i1 u8 u4 u2 u1 ?".split()  # noqa: SIM905
)
_DTYPE_NUMBERS = {dtype: number for number, dtype in enumerate(DTYPES)}
_Natural = Annotated[int, Meta(ge=0)]
_Shape = Annotated[tuple[_Natural, ...], Meta(max_length=AXES)]
_Dtype = Annotated[int, Meta(ge=0, lt=len(DTYPES))]


class Malformed(ValueError):
    """Bytes that hold no value, or one past the limits."""


class Token(msgspec.Struct, array_like=True, forbid_unknown_fields=True):
    """Written as a list of its tag and its fields."""


class _Group(Token, tag=0):
    kind: Annotated[int, Meta(ge=0, lt=len(GROUPS))]
    count: _Natural  # a dict's keys and values count alike


class _Array(Token, tag=1):
    dtype: _Dtype
    shape: _Shape | None  # None for a numpy scalar
    data: memoryview


class _Text(Token, tag=2):
    data: memoryview


class _Complex(Token, tag=3):
    real: float
    imag: float


class _Named(Token, tag=4):
    """A named tuple. Its `_label` follows, and then its items as a tuple."""


class _Compressed(Token, tag=5):
    dtype: _Dtype
    shape: _Shape
    data: memoryview


_Any = bool | int | float | memoryview | _Group | _Array | _Text | _Complex | _Named | _Compressed


class Values:
    """Encodes and decodes values that take at most `limit` bytes of memory.

    A compressed array travels as its bytes alone, and is decoded by this end's own `codec`.
    """

    def __init__(self, limit: int, codec: Codec | None = None) -> None:
        self.limit, self._codec = limit, codec
        tokens = Annotated[list[_Any | None], Meta(max_length=limit // TOKEN_COST)]
        self._decoder = msgspec.msgpack.Decoder(tokens)

    def encode(self, value: Any) -> bytes:
        """Raises `TypeError` for a type outside the set, and `ValueError` past a limit."""
        tokens = list(self._flattened(value, 0))
        self._cost(tokens)
        return msgspec.msgpack.encode(tokens)

    def decode(self, data: bytes | memoryview) -> tuple[Any, int]:
        """The value, and a bound on the memory that it takes. Raises `Malformed`."""
        try:
            tokens = self._decoder.decode(data)
            cost, rest = self._cost(tokens), iter(tokens)
            value = self._built(rest, 0)
            if any(True for _ in rest):
                raise ValueError("more follows the value")
        except StopIteration:
            raise Malformed("the value ends early") from None
        except (msgspec.DecodeError, ValueError, TypeError, IndexError, ArithmeticError) as error:
            raise Malformed(f"{error!s:.200}") from None
        return value, cost

    def _cost(self, tokens: list[Any]) -> int:
        cost = TOKEN_COST * len(tokens)
        for token in tokens:
            if isinstance(token, _Compressed):
                cost += ENTRY_COST * math.prod(size or 1 for size in token.shape)
            # Text and compressed numbers widen as they are decoded, in several steps.
            widening = 16 if isinstance(token, _Text | _Compressed) else 1
            cost += widening * len(getattr(token, "data", b""))
            cost += len(token) if isinstance(token, memoryview) else 0
        if cost > self.limit:
            raise ValueError(
                f"the value would take {cost:,} bytes, and deploy.message_limit is {self.limit:,}"
            )
        return cost

    def _flattened(self, value: Any, depth: int) -> Iterator[Any]:
        _check_depth(depth)
        if isinstance(value, np.ndarray | np.number | np.bool_):
            yield _array_token(value)
        elif type(value) is int and not -(2**63) <= value < 2**64:
            raise ValueError("a whole number must fit in 64 bits; send a longer one as bytes")
        elif value is None or type(value) in (bool, int, float):
            yield value
        elif isinstance(value, bytes | bytearray):
            yield memoryview(value)
        elif isinstance(value, str):
            yield _Text(memoryview(value.encode()))
        elif type(value) is complex:
            yield _Complex(value.real, value.imag)
        elif isinstance(value, PackedArray) and value.codec == self._codec:
            yield _Compressed(_DTYPE_NUMBERS[value.dtype], value.shape, memoryview(value.data))
        elif isinstance(value, tuple) and hasattr(value, "_fields"):
            yield _Named()
            yield from self._flattened(_label(type(value)), depth + 1)
            yield from self._flattened(tuple(value), depth + 1)
        elif type(value) is Frozen:
            yield from self._flattened(tuple(value), depth)
        elif type(value) in GROUPS:
            items = list(chain(*value.items()) if isinstance(value, dict) else value)
            yield _Group(GROUPS.index(type(value)), len(items))
            for item in items:
                yield from self._flattened(item, depth + 1)
        else:
            raise TypeError(
                f"a real site can't send or store a {type(value).__name__}: use numbers, text, "
                "bytes, numeric arrays, and tuples, lists, sets and dicts of them"
            )

    def _built(self, tokens: Iterator[Any], depth: int) -> Any:
        _check_depth(depth)
        match token := next(tokens):
            case _Group(kind, count):
                items = [self._built(tokens, depth + 1) for _ in range(count)]
                if GROUPS[kind] is dict:
                    return dict(zip(items[::2], items[1::2], strict=True))
                return GROUPS[kind](items)
            case _Array(dtype, shape, data):
                array = np.frombuffer(data, DTYPES[dtype]).reshape(shape or ())
                return array[()] if shape is None else array.copy()
            case _Text(data):
                return str(data, "utf-8")
            case _Complex(real, imag):
                return complex(real, imag)
            case _Named():
                named = _named_tuple(self._built(tokens, depth + 1))
                fields = self._built(tokens, depth + 1)
                if type(fields) is not tuple or len(fields) != len(named._fields):
                    raise ValueError("a named tuple has the wrong number of items")
                return tuple.__new__(named, fields)
            case _Compressed(dtype, shape, data):
                if self._codec is None:
                    raise ValueError("it is compressed, and the scenario has no compression")
                with np.errstate(all="ignore"):
                    return np.asarray(self._codec.decode(bytes(data), shape), DTYPES[dtype])
        return bytes(token) if isinstance(token, memoryview) else token


def _check_depth(depth: int) -> None:
    if depth > DEPTH:
        raise ValueError(f"the value nests deeper than {DEPTH} levels")


def _array_token(value: Any) -> _Array:
    number = _DTYPE_NUMBERS.get(value.dtype.newbyteorder("<"))
    if number is None or value.ndim > AXES:
        raise TypeError(
            f"a real site can send or store arrays of numbers with up to {AXES} axes, "
            f"not one of {value.dtype} with {value.ndim}"
        )
    shape = value.shape if isinstance(value, np.ndarray) else None
    return _Array(number, shape, memoryview(np.asarray(value, DTYPES[number]).tobytes()))


def _label(named: Any) -> str:
    return f"{named.__name__}({','.join(named._fields)})"


@functools.cache  # an error is not cached, so this holds no more than there are classes
def _named_tuple(label: str) -> Any:
    """This end's own class of that name and those fields. Nothing is imported, and no code runs."""
    for named in descendants(tuple):
        if isinstance(getattr(named, "_fields", None), tuple) and _label(named) == label:
            return named
    raise ValueError("it holds a named tuple that this site has no class for")
