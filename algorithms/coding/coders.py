"""A finished dictionary with a way of coding, for any number of rows. NaN is a missing entry."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from algorithms.coding.atoms import unit
from algorithms.coding.lasso import lasso
from algorithms.coding.omp import omp, ormp
from netsim import InputError

BLOCK = 4096  # rows whose dense codes are held at once
LEFT_ALONE = 0.9  # the share of rows of pure noise that are within the bound, and take no atom


@dataclass(frozen=True, kw_only=True)
class Coder:
    """With `center`, a row's own mean is fitted beside its code, at no cost in atoms."""

    atoms: np.ndarray
    center: bool = False

    def encode(self, rows: np.ndarray) -> sparse.csr_array:
        """Codes, of shape (rows, atoms)."""
        codes = [sparse.csr_array(self._solve(self._centred(block))) for block in _blocks(rows)]
        return sparse.vstack(codes, format="csr")

    def decode(self, codes: np.ndarray | sparse.csr_array) -> np.ndarray:
        """The rows that codes stand for; with `center`, less their means."""
        return codes @ self.atoms

    def reconstruct(self, rows: np.ndarray) -> np.ndarray:
        """The rows as their codes give them back. One with no known entry stays missing."""
        return np.concatenate([self._fit(block) for block in _blocks(rows)])

    def errors(self, rows: np.ndarray) -> np.ndarray:
        """Each row's squared residual. Missing entries count as much as its average known one."""
        means = [_known_mean((block - self._fit(block)) ** 2) for block in _blocks(rows)]
        return rows.shape[1] * np.concatenate(means)[:, 0]

    def scores(self, rows: np.ndarray) -> np.ndarray:
        """How unlike the learned rows each one is; by default its error."""
        return self.errors(rows)

    def _solve(self, rows: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def _centred(self, rows: np.ndarray) -> np.ndarray:
        return rows - _known_mean(rows) if self.center else rows

    def _explain(self, rows: np.ndarray) -> np.ndarray:
        return self._solve(rows) @ self.atoms

    def _fit(self, rows: np.ndarray) -> np.ndarray:
        fitted = self._explain(self._centred(rows))
        fitted[np.isnan(rows).all(axis=1)] = np.nan
        return self._levelled(rows, fitted)

    def _levelled(self, rows: np.ndarray, fitted: np.ndarray) -> np.ndarray:
        return fitted + _known_mean(rows - fitted) if self.center else fitted


@dataclass(frozen=True, kw_only=True)
class Pursuit(Coder):
    """Takes atoms one at a time: `sparsity` of them, or as many as bring a row within `max_error`.

    A row with missing entries is always coded by ORMP, as OMP needs atoms of equal length.
    """

    kind: str = "omp"  # or ormp
    sparsity: int
    max_error: float | None = None  # of the squared residual
    nonnegative: bool = False

    def __str__(self) -> str:
        return "non-negative ORMP" if self.nonnegative else self.kind.upper()

    def _solve(self, rows: np.ndarray) -> np.ndarray:
        atoms, lengths = unit(self.atoms), np.linalg.norm(self.atoms, axis=1)
        limits = (self.sparsity, 0.0) if self.max_error is None else (len(atoms), self.max_error)
        plain = np.isfinite(rows).all(axis=1) & (self.kind == "omp" and not self.nonnegative)
        codes, options = np.empty((len(rows), len(atoms))), {"nonnegative": self.nonnegative}
        if plain.any():
            codes[plain] = omp(rows[plain], atoms, *limits).dense()
        if not plain.all():
            codes[~plain] = ormp(
                rows[~plain], atoms, *limits, center=self.center, **options
            ).dense()
        return codes / np.where(lengths > 0, lengths, 1)


@dataclass(frozen=True, kw_only=True)
class Lasso(Coder):
    """`penalty` is the l1 weight for a row of unit length, and grows with the row."""

    penalty: float | None = None
    nonnegative: bool = False

    def __str__(self) -> str:
        return "the lasso"

    def _solve(self, rows: np.ndarray) -> np.ndarray:
        return lasso(
            rows, self.atoms, self.penalty, center=self.center, nonnegative=self.nonnegative
        )


@dataclass(frozen=True, kw_only=True)
class Features(Coder):
    """The codes that a classifier was trained on: those of rows scaled to unit length."""

    code: Callable[[np.ndarray, np.ndarray], np.ndarray]

    def __str__(self) -> str:
        return "the run's elastic net"

    def _solve(self, rows: np.ndarray) -> np.ndarray:
        if np.isnan(rows).any():
            raise InputError("d4l's own coder can't take missing entries; choose ormp or lasso")
        return self.code(unit(rows), self.atoms)

    def _explain(self, rows: np.ndarray) -> np.ndarray:
        return super()._explain(rows) * np.linalg.norm(rows, axis=1, keepdims=True)


def noise_bound(noise: float, dim: int) -> float:
    """The squared residual at which to stop coding a row whose noise has this deviation."""
    from scipy.special import chdtri

    return noise**2 * float(chdtri(dim, 1 - LEFT_ALONE))


def _blocks(rows: np.ndarray) -> Iterator[np.ndarray]:
    for first in range(0, len(rows) or 1, BLOCK):
        yield np.asarray(rows[first : first + BLOCK], float)


def _known_mean(rows: np.ndarray) -> np.ndarray:
    """A column, with NaN for a row of which nothing is known."""
    known = ~np.isnan(rows)
    with np.errstate(invalid="ignore"):
        return rows.sum(axis=1, where=known, keepdims=True) / known.sum(axis=1, keepdims=True)
