"""What a payload weighs, and copies of it that share nothing with the original."""

from __future__ import annotations

import copy
import operator
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, Self

import numpy as np

from netsim.site.tensors import as_array, is_torch

FLOAT = np.dtype(float)


class Packed:
    """An encoded value. It counts as `nbytes`, and its receiver gets what `unpack` makes of it."""

    nbytes: int

    def unpack(self) -> Any:
        raise NotImplementedError


class Encoded(bytes):
    """Bytes that say which array they stand for, so that taps and lies can see into them.

    You need this only if you encode without a `Codec`. Only the bytes are counted as traffic.

    Attributes:
        read: Turns the bytes into the array.
        write: Turns an array into such bytes. Without it, a lie leaves the bytes alone.
    """

    read: Callable[[bytes], np.ndarray]
    write: Callable[[np.ndarray], bytes] | None

    def __new__(
        cls,
        data: bytes,
        read: Callable[[bytes], np.ndarray],
        write: Callable[[np.ndarray], bytes] | None = None,
    ) -> Self:
        encoded = super().__new__(cls, data)
        encoded.read, encoded.write = read, write
        return encoded

    def __reduce__(self) -> tuple:
        return Encoded, (bytes(self), self.read, self.write)

    def __deepcopy__(self, _: object) -> Self:
        return self


class Frozen(tuple):
    """A tuple in which neither its sender nor a reader changes anything, so none needs a copy."""

    __slots__ = ()
    _make = tuple  # what `mapped` puts in its place may well change


_IMMUTABLE = frozenset({int, float, bool, complex, str, bytes, type(None), Encoded, Frozen})


def frozen_size(payload: Any) -> int | None:
    """As `size_of`, but None if anything in the payload can change."""
    total, items = 0, [payload]
    for item in items:  # which grows
        kind = type(item)
        if kind is bytes or kind is Encoded:
            total += len(item)
        elif kind is tuple:
            items += item
        elif kind in _IMMUTABLE:
            total += size_of(item)
        else:
            return None
    return total


def is_tensor(x: Any) -> bool:
    """Whether it is another library's array."""
    return hasattr(x, "__array__") and not isinstance(x, np.ndarray | np.generic)


def as_floats(x: Any) -> np.ndarray:
    """An array to average: floats keep their precision, and other numbers become float64."""
    x = x if type(x) is np.ndarray else as_array(x)
    return x if x.dtype is FLOAT or x.dtype.kind in "fc" else x.astype(float)


def given_size(size: int | None) -> int | None:
    if size is not None and operator.index(size) < 0:
        raise ValueError(f"size should be 0 or more bytes, not {size}")
    return size if size is None else int(size)


def size_of(payload: Any) -> int:
    if type(payload) is int and -(2**63) < payload < 2**63:
        return 8
    if (type(payload) is np.ndarray and payload.dtype is FLOAT) or isinstance(payload, Packed):
        return payload.nbytes
    if isinstance(payload, (bytes, bytearray)):
        return len(payload)
    if isinstance(payload, (tuple, list, set, frozenset)):
        return sum(map(size_of, payload))
    if payload is None:
        return 0
    if isinstance(payload, complex):
        return 16
    if isinstance(payload, int):
        return max(8, (payload.bit_length() + 7) // 8)
    if isinstance(payload, float):
        return 8
    if isinstance(payload, (np.number, np.bool_)):
        return max(8, payload.nbytes)
    if isinstance(payload, np.ndarray) and not payload.dtype.hasobject:
        return payload.nbytes
    if isinstance(payload, str):
        return len(payload.encode())
    if isinstance(payload, dict):
        return sum(size_of(key) + size_of(value) for key, value in payload.items())
    if is_tensor(payload):
        return size_of(as_array(payload))
    raise TypeError(f"can't tell the size of a {type(payload).__name__}; pass size=, in bytes")


def copied(payload: Any, unpack: bool = False) -> Any:
    kind = type(payload)
    if kind is np.ndarray and (payload.dtype is FLOAT or not payload.dtype.hasobject):
        return payload.copy()
    if kind in _IMMUTABLE:
        return payload
    if kind is tuple or kind is list:
        return kind([it if type(it) in _IMMUTABLE else copied(it, unpack) for it in payload])
    if kind is dict:
        return {key: copied(value, unpack) for key, value in payload.items()}
    if isinstance(payload, tuple) and hasattr(kind, "_make"):
        return kind._make(copied(item, unpack) for item in payload)
    if isinstance(payload, Packed):
        return payload.unpack() if unpack else payload
    if is_torch(payload):
        return payload.detach().clone()
    if kind is OrderedDict:  # as a model's state is, whose tensors may need gradients
        clone = copy.copy(payload)
        clone.update(copied(dict(payload), unpack))
        return clone
    return copy.deepcopy(payload)


def mapped(change: Callable[[Any, Hashable], Any], payload: Any, place: Hashable = None) -> Any:
    """`payload` with `change(item, its place)` for each item in its tuples, lists and dicts."""
    if isinstance(payload, list | tuple):
        items = [mapped(change, item, (place, n)) for n, item in enumerate(payload)]
        return getattr(payload, "_make", type(payload))(items)
    if isinstance(payload, dict):
        return {key: mapped(change, item, (place, key)) for key, item in payload.items()}
    return change(payload, place)


def decoded(payload: Any) -> Any:
    """A copy, with the array in place of each that is compressed or `Encoded`."""

    def plain(item: Any, _: Hashable) -> Any:
        return item.read(item) if isinstance(item, Encoded) else copied(item, unpack=True)

    return mapped(plain, payload)
