"""Orthogonal matching pursuit, in its usual and its order-recursive form."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Literal

import numpy as np

from algorithms.coding import compiled
from algorithms.coding.codes import Codes, as_rows, has_gaps

CORRELATIONS = 2**15  # computed at once, to stay in cache
NONE_BARRED = np.zeros((0, 0), bool)
Block = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]


def omp(samples: np.ndarray, atoms: np.ndarray, sparsity: int, tolerance: float = 0) -> Codes:
    """Code each sample with up to `sparsity` unit-norm atoms.

    A sample takes fewer once its squared residual is within `tolerance`, or no atom can lower it.
    One with gaps is coded by `ormp`, since atoms differ in length over its known entries.
    """
    samples, atoms = as_rows(samples), as_rows(atoms)
    (count, dim), size = samples.shape, len(atoms)
    chosen, coefficients = compiled().omp(
        samples, atoms, min(sparsity, size, dim), float(tolerance)
    )
    flops = size * size * dim + count * size * (2 * dim + sparsity * (sparsity + 3))
    codes = Codes(samples, atoms, chosen, coefficients, flops)
    if codes.has_gaps:
        gapped = np.isnan(samples).any(axis=1)
        chosen[gapped], coefficients[gapped] = _ormp(samples[gapped], atoms, sparsity, tolerance)
    return codes


def ormp(
    samples: np.ndarray,
    atoms: np.ndarray,
    sparsity: int,
    tolerance: float = 0,
    *,
    center: bool = False,
    nonnegative: bool = False,
    penalty: float = 0,
) -> Codes:
    """As `omp`, but each step takes the atom that most lowers the residual after refitting.

    `omp` takes the one most correlated with the residual, which undervalues an atom that resembles
    those already taken. NaN in a sample is a missing entry; `solvers` explains `center`, and
    the `penalty` that `nonnegative` codes may have.
    """
    samples, atoms = as_rows(samples), as_rows(atoms)
    (count, dim), size = samples.shape, len(atoms)
    flops = size * size * dim + count * size * (2 * dim + sparsity * (sparsity + 7))
    solve = _nonnegative if nonnegative else _ormp
    return Codes(
        samples, atoms, *solve(samples, atoms, sparsity, tolerance, center, penalty), flops
    )


def _ormp(
    samples: np.ndarray,
    atoms: np.ndarray,
    sparsity: int,
    tolerance: float,
    center: bool = False,
    penalty: float = 0,
    barred: np.ndarray = NONE_BARRED,
) -> tuple[np.ndarray, np.ndarray]:
    from algorithms.coding import solvers

    settings = center, min(sparsity, *atoms.shape), float(tolerance), float(penalty)
    found, first = [], 0
    for block in correlated(samples, atoms):
        found.append(solvers.ormp(*block, *settings, barred[first : first + len(block[0])]))
        first += len(block[0])
    if len(found) == 1:
        return found[0]
    chosen, coefficients = map(np.concatenate, zip(*found, strict=True))
    return chosen, coefficients


def _nonnegative(
    samples: np.ndarray,
    atoms: np.ndarray,
    sparsity: int,
    tolerance: float,
    center: bool,
    penalty: float,
) -> tuple[np.ndarray, np.ndarray]:
    """An atom whose coefficient later ones make negative is barred, and its sample coded again."""
    settings = sparsity, tolerance, center, penalty
    barred = np.zeros((len(samples), len(atoms)), bool)
    chosen, coefficients = _ormp(samples, atoms, *settings, barred)
    while len(again := np.flatnonzero((coefficients < 0).any(axis=1))):
        barred[again, chosen[again, coefficients[again].argmin(axis=1)]] = True
        chosen[again], coefficients[again] = _ormp(samples[again], atoms, *settings, barred[again])
    return chosen, coefficients


PursuitName = Literal["omp", "ormp"]
PURSUITS: dict[str, Callable[..., Codes]] = {"omp": omp, "ormp": ormp}


def correlated(samples: np.ndarray, atoms: np.ndarray) -> Iterator[Block]:
    """For each block of samples, the first four arguments of the compiled solvers."""
    columns, gram = np.empty(atoms.shape[::-1]), atoms @ atoms.T
    if has_gaps(samples):  # or else only its shape is read
        columns[:] = atoms.T
    rows = max(64, CORRELATIONS // len(atoms))
    for first in range(0, len(samples) or 1, rows):
        block = samples[first : first + rows]
        yield block, block @ atoms.T, columns, gram
