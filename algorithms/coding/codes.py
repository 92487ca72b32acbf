"""Sparse codes with their residual, kept up to date while atoms change."""

from __future__ import annotations

import math
from functools import cached_property
from typing import Any

import numpy as np

from algorithms.coding import compiled


def as_rows(array: np.ndarray) -> np.ndarray:
    """The one memory layout that kernels are compiled for."""
    if type(array) is np.ndarray and array.dtype == float and array.flags.carray:
        return array
    return np.require(array, float, ["C", "W"])


def has_gaps(rows: np.ndarray) -> bool:
    """Whether any entry is NaN, found without a mask of their size."""
    return math.isnan(np.vdot(rows, rows) if rows.flags.c_contiguous else rows.min(initial=0))


class Codes:
    """Sample s is about the sum of `coefficients[s, t] * atoms[chosen[s, t]]`; -1 is no atom.

    `chosen` is of type int32, and the other arrays of float64. NaN in a sample is a missing entry.

    Attributes:
        atoms: A copy of those that it was given.
        flops: The arithmetic that finding the codes took, which the site then spends time on.
        width: The most atoms in a code.
        has_gaps: Whether any entry of the samples is missing.
    """

    def __init__(
        self,
        samples: np.ndarray,
        atoms: np.ndarray,
        chosen: np.ndarray,
        coefficients: np.ndarray,
        flops: float,
    ) -> None:
        self._kernels = compiled()
        self._samples, self.atoms = as_rows(samples), np.array(atoms, float, order="C")
        self.chosen, self.coefficients = chosen, coefficients
        self.flops = flops
        self.width = chosen.shape[1]
        self.has_gaps = has_gaps(self._samples)

    @classmethod
    def from_dense(
        cls, samples: np.ndarray, atoms: np.ndarray, dense: np.ndarray, flops: float | None = None
    ) -> Codes:
        """From coefficients of shape (samples, atoms). `flops` is by default that of a product."""
        flops = 2 * len(samples) * atoms.size if flops is None else flops
        chosen = np.where(dense != 0, np.arange(len(atoms)), -1).astype(np.int32)
        return cls(samples, atoms, chosen, as_rows(dense), flops)

    @cached_property
    def residual(self) -> np.ndarray:
        """What the codes miss of the samples. It is zero at a missing entry."""
        left = self._kernels.residuals(self._samples, self.atoms, self.chosen, self.coefficients)
        if self.has_gaps:
            left[np.isnan(self._samples)] = 0
        return left

    def errors(self) -> np.ndarray:
        """Each sample's squared residual. A missing entry counts as its average known one."""
        squares = np.einsum("sn,sn->s", self.residual, self.residual)
        if not self.has_gaps:
            return squares
        return squares / np.maximum(np.mean(~np.isnan(self._samples), axis=1), 1e-9)

    def filled(self) -> np.ndarray:
        """The samples, with the codes' fit at each missing entry."""
        if not self.has_gaps:
            return self._samples
        return np.where(np.isnan(self._samples), self.sparse() @ self.atoms, self._samples)

    def dense(self) -> np.ndarray:
        """Shape (samples, atoms)."""
        starts, users, weights = self._by_atom
        dense = np.zeros((len(self._samples), len(self.atoms)))
        dense[users, np.repeat(np.arange(len(self.atoms)), np.diff(starts))] = weights
        return dense

    def sparse(self) -> Any:
        """The same as a `scipy.sparse.csc_array`, which shares no memory with these codes."""
        from scipy.sparse import csc_array

        starts, users, weights = self._by_atom
        shape = len(self._samples), len(self.atoms)
        return csc_array((weights, users, starts), shape, copy=True)

    def error_without(self, k: int) -> np.ndarray:
        """The residual of the samples that use atom k, with its part added back."""
        starts, users, weights = self._by_atom
        error = np.empty((starts.item(k + 1) - starts.item(k), self.atoms.shape[1]))
        self._kernels.add_back(self.residual, starts, users, weights, self.atoms, k, error)
        return error

    def refit(self, k: int, atom: np.ndarray, error: np.ndarray) -> None:
        """Replace atom k, and set its coefficients to the projections of `error` on it."""
        self.atoms[k] = atom
        self._kernels.take_out(self.residual, *self._by_atom, self.atoms, k, error)

    def sweep(self, first: int, reference: np.ndarray) -> int:
        """From atom `first` on, `refit` each to its error's top direction, on `reference`'s side.

        It stops at one that a few steps of the power method don't find, and returns its number.
        """
        return self._kernels.sweep(self.residual, *self._by_atom, self.atoms, first, reference)

    def pull(self) -> tuple[np.ndarray, np.ndarray]:
        """For each atom: the sum of residuals times its coefficients, and of their squares."""
        return self._kernels.pull(self.residual, *self._by_atom)

    def helpers(self) -> tuple[np.ndarray, np.ndarray]:
        """For each atom: how much a second one beside it would gain, and that second atom.

        An atom that stands for two directions leaves residuals that line up, and that grow with its
        coefficient. Its helper lies halfway between it and their line.
        """
        return self._kernels.helpers(self.atoms, self.residual, *self._by_atom)

    @cached_property
    def _by_atom(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self._kernels.by_atom(self.chosen, self.coefficients, len(self.atoms))
