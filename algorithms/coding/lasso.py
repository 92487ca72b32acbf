"""The lasso and the elastic net: a few steps of FISTA while learning, or solved in full."""

from __future__ import annotations

import math

import numpy as np

from algorithms.coding.codes import as_rows
from algorithms.coding.omp import correlated


def soft(z: np.ndarray, threshold: float | np.ndarray) -> np.ndarray:
    return z - np.minimum(np.maximum(z, -threshold), threshold)


def relative_penalty(penalty: float | None, dim: int) -> float:
    """The l1 weight for a sample of unit length. By default, a little over a chance correlation."""
    return penalty or 1.2 / math.sqrt(dim)


def penalties(samples: np.ndarray, penalty: float | None) -> np.ndarray:
    """A column of l1 weights in proportion to the samples' norms, so that scale does not matter."""
    norms = np.linalg.norm(samples, axis=1, keepdims=True)
    return relative_penalty(penalty, samples.shape[1]) * norms


def lasso(
    samples: np.ndarray,
    atoms: np.ndarray,
    penalty: float | None,
    *,
    center: bool = False,
    nonnegative: bool = False,
) -> np.ndarray:
    """The codes that minimise |y - x D|^2 / 2 + penalty |y| |x|_1 for each sample y.

    NaN in a sample is a missing entry; `solvers` explains `center`.
    """
    from algorithms.coding import solvers

    weight = float(relative_penalty(penalty, atoms.shape[1]))
    lowest = 0.0 if nonnegative else -np.inf
    blocks = correlated(as_rows(samples), as_rows(atoms))
    return np.concatenate([solvers.lasso(*block, center, weight, lowest) for block in blocks])


def fista(
    samples: np.ndarray,
    atoms: np.ndarray,
    l1: float | np.ndarray,
    steps: int,
    *,
    l2: float = 0,
    start: np.ndarray | None = None,
) -> np.ndarray:
    """Codes x that minimise |y - x D|^2 / 2 + l1 |x|_1 + l2 |x|^2 / 2 for each sample y.

    `l1` may be a column, with a value for each sample.
    """
    gram = atoms @ atoms.T + l2 * np.eye(len(atoms))
    rate = 1 / (squared_norm(atoms) + l2 or 1)
    keep, drive = np.eye(len(atoms)) - rate * gram, rate * samples @ atoms.T
    codes = ahead = np.zeros_like(drive) if start is None else start
    threshold, momentum = rate * l1, 1.0
    for _ in range(steps):
        before, codes = codes, soft(ahead @ keep + drive, threshold)
        previous, momentum = momentum, (1 + math.sqrt(1 + 4 * momentum**2)) / 2
        ahead = codes + (previous - 1) / momentum * (codes - before)
    return codes


def fista_flops(samples: np.ndarray, atoms: np.ndarray, steps: int) -> float:
    return 2 * len(samples) * len(atoms) * (samples.shape[1] + steps * len(atoms))


def fista_bytes(samples: int, atoms: int) -> float:
    """Its codes are dense, and it holds several versions of them."""
    return 8 * 6 * samples * atoms


def squared_norm(matrix: np.ndarray) -> float:
    """The square of the spectral norm: the curvature of a least-squares cost."""
    gram = matrix.T @ matrix if len(matrix) > matrix.shape[1] else matrix @ matrix.T
    return float(np.linalg.eigvalsh(gram).max(initial=0))
