"""Orthogonal matching pursuit."""

from __future__ import annotations

import numpy as np

from algorithms.coding import compiled
from algorithms.coding.codes import Codes, as_rows


def omp(samples: np.ndarray, atoms: np.ndarray, sparsity: int, tolerance: float = 0) -> Codes:
    """Code each sample with up to `sparsity` unit-norm atoms.

    A sample takes fewer once its squared residual is within `tolerance`, or no atom can lower it.
    """
    samples, atoms = as_rows(samples), as_rows(atoms)
    (count, dim), size = samples.shape, len(atoms)
    chosen, coefficients = compiled().omp(
        samples, atoms, min(sparsity, size, dim), float(tolerance)
    )
    flops = size * size * dim + count * size * (2 * dim + sparsity * (sparsity + 3))
    return Codes(samples, atoms, chosen, coefficients, flops)
