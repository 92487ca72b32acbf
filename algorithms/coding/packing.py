"""Rows as few bytes: rounded to whole numbers, in the basis in which they deflate best."""

from __future__ import annotations

import math
import zlib

import numpy as np

TRIED = 2**13  # numbers on which each basis is tried
GAPS = 255  # as the first byte, in place of the number of a basis


def pack(rows: np.ndarray) -> bytes:
    """Scale the rows first: rounding adds an error of variance up to 1/12 to each number.

    If some are NaN, a bit for each number says which, and their row's mean is sent in their place.
    """
    dim = rows.shape[1]
    if (missing := np.isnan(rows)).any():
        where = zlib.compress(np.packbits(missing).tobytes())
        means = np.ma.masked_invalid(rows).mean(axis=1, keepdims=True).filled(0)
        return bytes([GAPS]) + where + pack(np.where(missing, means, rows))
    some = rows[:: 1 + rows.size // max(TRIED, 8 * dim)]
    best = min((_packed(some, basis) for basis in range(len(_shapes(dim)))), key=len)
    return best if len(some) == len(rows) else _packed(rows, best[0])


def unpack(data: bytes, dim: int) -> np.ndarray:
    """The rounded rows, each of `dim` numbers."""
    from scipy.fft import idctn

    if data[0] == GAPS:
        inflate = zlib.decompressobj()
        bits = np.unpackbits(np.frombuffer(inflate.decompress(data[1:]), np.uint8))
        rows = unpack(inflate.unused_data, dim)
        return np.where(bits[: rows.size].reshape(rows.shape), np.nan, rows)
    basis, width = data[:2]
    planes = np.frombuffer(zlib.decompress(data[2:], -zlib.MAX_WBITS), np.uint8).reshape(width, -1)
    folded = np.ascontiguousarray(planes.T).view(f"<u{width}").astype(np.int64)
    rows = ((folded >> 1) ^ -(folded & 1)).astype(float).reshape(-1, dim)
    if shape := _shapes(dim)[basis]:
        rows = idctn(rows.reshape(-1, *shape), s=shape, norm="ortho").reshape(-1, dim)
    return rows


def _shapes(dim: int) -> list[tuple[int, ...]]:
    """A row is left as it is, or taken as a signal or a square picture and written in cosines."""
    side = math.isqrt(dim)
    return [(), (dim,), *[(side, side)] * (side**2 == dim)]


def _packed(rows: np.ndarray, basis: int) -> bytes:
    from scipy.fft import dctn

    if shape := _shapes(rows.shape[1])[basis]:
        rows = dctn(rows.reshape(-1, *shape), s=shape, norm="ortho")
    whole = np.rint(rows).astype(np.int64).ravel()
    folded = (whole << 1) ^ (whole >> 63)  # 0, -1, 1, -2, ... become 0, 1, 2, 3, ...
    width = np.min_scalar_type(folded.max(initial=0)).itemsize
    # Low bytes first and high bytes after them, where they make long runs of zeros.
    planes = folded.astype(f"<u{width}").view(np.uint8).reshape(-1, width).T
    deflate = zlib.compressobj(wbits=-zlib.MAX_WBITS, memLevel=9, strategy=zlib.Z_RLE)
    return bytes([basis, width]) + deflate.compress(planes.tobytes()) + deflate.flush()
