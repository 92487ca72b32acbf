"""Whole numbers in few bytes: at a fixed width when they are masked, and deflated when not."""

from __future__ import annotations

import zlib

import numpy as np

WORD = np.dtype("<u8")


class Garbled(ValueError):
    """What another site sent is not what the protocol allows."""

    def __init__(self, what: str) -> None:
        super().__init__(f"another site sent {what}, which the secure sum does not allow")


def checked(message: object, least: int) -> bytes:
    """All that these protocols send is bytes, so no site can hand another a type of its choice."""
    if not isinstance(message, bytes):
        raise Garbled(f"a value of type {type(message).__name__}")
    if len(message) < least:
        raise Garbled("a message that ends early")
    return message


def packed_size(count: int, width: int) -> int:
    return -(-count * width // 8)


def pack(words: np.ndarray, width: int) -> bytes:
    """The lowest `width` bits of each word."""
    octets = words.astype(WORD).view(np.uint8).reshape(-1, WORD.itemsize)
    bits = np.unpackbits(octets, axis=1, count=width, bitorder="little")
    return np.packbits(bits, bitorder="little").tobytes()


def unpack(data: bytes, count: int, width: int) -> np.ndarray:
    if len(data) != packed_size(count, width):
        raise Garbled(f"{len(data):,} bytes for {count:,} numbers of {width} bits")
    bits = np.unpackbits(np.frombuffer(data, np.uint8), count=count * width, bitorder="little")
    whole = np.zeros((count, 64), np.uint8)  # along an axis, numpy packs several times as slowly
    whole[:, :width] = bits.reshape(count, width)
    return np.packbits(whole, bitorder="little").view(WORD)


def signed(words: np.ndarray, width: int) -> np.ndarray:
    """The numbers nearest to zero that have the same lowest `width` bits."""
    return (words << 64 - width).astype(np.int64) >> 64 - width


def deflate(numbers: np.ndarray) -> bytes:
    """The lowest bits of large numbers are mostly random, and then go as they are."""
    folded = ((numbers << 1) ^ (numbers >> 63)).astype(WORD)  # 0, -1, 1, ... become 0, 1, 2, ...
    width = (int(np.median(folded) if len(folded) else 0) >> 3).bit_length()
    ways = (bytes([low]) + pack(folded, low) + _deflated(folded >> low) for low in {0, width})
    return min(ways, key=len)


def _deflated(folded: np.ndarray) -> bytes:
    octets = packed_size(1, int(folded.max(initial=0)).bit_length())
    planes = folded.view(np.uint8).reshape(-1, WORD.itemsize).T[:octets]  # low bytes first
    stream = zlib.compressobj(wbits=-zlib.MAX_WBITS, strategy=zlib.Z_RLE)
    return stream.compress(planes.tobytes()) + stream.flush()


def inflate(data: bytes, count: int) -> np.ndarray:
    stream, width = zlib.decompressobj(-zlib.MAX_WBITS), checked(data, 1)[0]
    end = 1 + packed_size(count, width)
    try:
        planes = np.frombuffer(stream.decompress(data[end:], WORD.itemsize * count + 1), np.uint8)
        high = _words(planes.reshape(len(planes) // max(count, 1), count).T)
        folded = high << width | unpack(data[1:end], count, width)
    except (zlib.error, ValueError):
        folded = None
    if folded is None or not stream.eof or stream.unused_data:
        raise Garbled(f"a total that does not hold {count:,} numbers")
    return (folded >> 1).astype(np.int64) ^ -(folded & 1).astype(np.int64)


def _words(octets: np.ndarray) -> np.ndarray:
    """From the lowest bytes of each, as a row."""
    whole = np.zeros((len(octets), WORD.itemsize), np.uint8)
    whole[:, : octets.shape[1]] = octets
    return whole.view(WORD).ravel()
