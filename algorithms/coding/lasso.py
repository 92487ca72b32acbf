"""The lasso and the elastic net, by FISTA."""

from __future__ import annotations

import numpy as np


def soft(z: np.ndarray, threshold: float | np.ndarray) -> np.ndarray:
    return z - np.clip(z, -threshold, threshold)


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
    rate = 1 / (np.linalg.norm(atoms, 2) ** 2 + l2 or 1)
    keep, drive = np.eye(len(atoms)) - rate * gram, rate * samples @ atoms.T
    codes = ahead = np.zeros_like(drive) if start is None else start
    momentum = 1.0
    for _ in range(steps):
        before, codes = codes, soft(ahead @ keep + drive, rate * l1)
        previous, momentum = momentum, (1 + np.sqrt(1 + 4 * momentum**2)) / 2
        ahead = codes + (previous - 1) / momentum * (codes - before)
    return codes


def fista_flops(samples: np.ndarray, atoms: np.ndarray, steps: int) -> float:
    return 2 * len(samples) * len(atoms) * (samples.shape[1] + steps * len(atoms))
