"""The overcomplete cosine dictionary: what a site has without learning anything."""

from __future__ import annotations

import functools
import math

import numpy as np

from algorithms.coding.atoms import unit
from netsim import InputError

MOST = 1024  # values in a cut


def cosine_atoms(shape: tuple[int, ...]) -> np.ndarray:
    """For cuts of this shape, with twice as many frequencies on each axis as it has values.

    No atom is constant, since each cut's level is fitted beside its code.
    """
    if not 1 < math.prod(shape) <= MOST:
        raise InputError(f"the cosine dictionary is for cuts of 2 to {MOST:,} values")
    axes = [
        np.cos(np.pi * np.outer(np.arange(2 * side) / (2 * side), np.arange(side) + 0.5))
        for side in shape
        if side > 1
    ]
    for waves in axes:
        waves[1:] -= waves[1:].mean(axis=1, keepdims=True)
    return unit(functools.reduce(np.kron, axes)[1:])
