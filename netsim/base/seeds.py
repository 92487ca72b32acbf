"""Randomness by name: what one purpose draws never moves what another does."""

from __future__ import annotations

import hashlib

import numpy as np


def key(*names: object) -> int:
    """64 bits that depend only on the names as text, in any process."""
    text = "\0".join(map(str, names))
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest(), "little")


def stream(seed: int, *names: object) -> np.random.Generator:
    """The generator that belongs to this seed and purpose."""
    return np.random.default_rng(key(seed, *names))
