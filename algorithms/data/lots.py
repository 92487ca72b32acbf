"""Lots that depend on one individual alone, so that one more or less changes no other's."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable

import numpy as np

from netsim import Setting


def drawn(setting: Setting, purpose: str, individuals: Iterable[str | np.ndarray]) -> np.ndarray:
    """A number from 0 to 1 for each, from its name or from its values."""
    key = setting.rng(purpose).bytes(16)
    digests = (hashlib.blake2b(_spelled(own), digest_size=4, key=key) for own in individuals)
    return np.frombuffer(b"".join(own.digest() for own in digests), "<u4") / 2**32


def _spelled(individual: str | np.ndarray) -> bytes:
    """Values count as floats, since the type that a table is kept in depends on all its rows."""
    if isinstance(individual, str):
        return individual.encode(errors="surrogateescape")
    return (np.asarray(individual, float) + 0.0).tobytes()  # which makes -0 into 0
