"""First atoms for signals and pictures, which use no data."""

from __future__ import annotations

import numpy as np


def random_wavelets(rng: np.random.Generator, count: int, shape: tuple[int, ...]) -> np.ndarray:
    """Flattened cuts of this shape. Like most of what is recorded, they are smooth and local.

    Each is noise whose spectrum falls as one over the frequency, under a bell of random place and
    width.
    """
    from scipy.fft import idctn

    places, sides = np.indices(shape).reshape(len(shape), -1).T, np.array(shape)
    spectra = rng.normal(size=(count, len(places))) / np.linalg.norm(places, axis=1).clip(min=1)
    waves = idctn(spectra.reshape(count, *shape), s=shape, norm="ortho").reshape(count, -1)
    centres, widths = rng.random((count, 1, len(shape))), max(shape) ** -rng.random((count, 1))
    squares = (((places + 0.5) / sides - centres) ** 2).sum(axis=2) / widths**2
    atoms = waves * np.exp((squares.min(axis=1, keepdims=True) - squares) / 2)
    return atoms - atoms.mean(axis=1, keepdims=True) if len(places) > 2 else atoms
