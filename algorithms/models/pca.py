"""Principal component analysis: one subspace for all rows."""

from __future__ import annotations

import math
from typing import ClassVar

import numpy as np
from pydantic import Field

from algorithms.coding.atoms import unit
from algorithms.coding.coders import Coder
from algorithms.coding.codes import Codes, has_gaps
from algorithms.coding.omp import ormp
from algorithms.data.rows import Rows
from algorithms.models.bounded import Bounds
from algorithms.models.model import HELD, Model, ModelCoder
from algorithms.models.sums import Parameters, Sums
from netsim import Count, InputError


class PCA(Model):
    """The subspace that leaves the least squared error, as orthonormal rows, the strongest first.

    They are the first right singular vectors of all sites' rows. No mean is taken off.
    """

    scale_free: ClassVar[bool] = True
    one_sum: ClassVar[int] = 1024  # beyond this, the scatter matrix costs more than iterating

    kind: str = "pca"
    rank: Count = Field(description="How many principal directions to find.")

    @property
    def size(self) -> int:
        return self.rank

    def check(self, dim: int) -> None:
        if self.rank > dim:
            raise InputError(f"{self.rank} is more than the {dim} numbers of a sample", "rank")

    def encode(self, rows: np.ndarray, parameters: Parameters) -> Codes:
        basis = parameters.directions
        return Codes.from_dense(rows, basis, _projections(rows, basis))

    def pull(self, codes: Codes) -> Sums:
        """Sanger's rule: a direction is drawn to all that it and those before it leave."""
        (pull, usage), dense = codes.pull(), codes.dense()
        return Sums(pull + np.triu(dense.T @ dense, 1) @ codes.atoms, usage)

    def project(self, directions: np.ndarray) -> np.ndarray:
        """Gram-Schmidt, so that each row keeps its side."""
        basis, triangle = np.linalg.qr(unit(directions).T)
        return np.ascontiguousarray(np.where(np.diag(triangle) < 0, -basis, basis).T)

    def sums(self, codes: Codes) -> Sums:
        """Where rows are short enough, the half of their scatter matrix that gives all of it."""
        rows = codes.filled()
        if rows.shape[1] > self.one_sum:
            return self.pull(codes)
        return Sums((rows.T @ rows)[_diagonals(rows.shape[1])], codes.pull()[1])

    def step(self, parameters: Parameters, sums: Sums) -> Parameters:
        before, dim = parameters.directions, parameters.directions.shape[1]
        if dim > self.one_sum:
            return super().step(parameters, sums)
        scatter = np.empty((dim, dim))
        scatter[_diagonals(dim)] = scatter.T[_diagonals(dim)] = sums.pull
        values, vectors = np.linalg.eigh(scatter)
        strongest, usage = vectors.T[::-1][: self.rank], values[::-1][: self.rank]
        turned = np.einsum("kn,kn->k", strongest, before) < 0
        return Parameters(np.where(turned[:, None], -strongest, strongest), usage)

    def adapted(
        self, rows: Rows, shared: Parameters, strength: float, rng: np.random.Generator
    ) -> Parameters:
        """The exact answer for the rows and, weighted by `strength`, their shared projections."""
        if rows.shape[1] > self.one_sum:
            return super().adapted(rows, shared, strength, rng)
        filled = (self.encode(batch, shared).filled() for batch in rows.batches())
        scatter, onto = sum(own.T @ own for own in filled), shared.directions.T @ shared.directions
        scatter += strength * HELD / len(rows) * (onto @ scatter @ onto)
        half = Sums(scatter[_diagonals(len(onto))], shared.usage)
        return shared._replace(directions=self.step(shared, half).directions)

    def polished(self, rows: Rows, parameters: Parameters, rng: np.random.Generator) -> Parameters:
        """The exact answer, where one sum gives it."""
        exact = rows.shape[1] <= self.one_sum
        return self.adapted(rows, parameters, 0, rng) if exact else parameters

    def bounds(self, clip: float, rows_per_person: int) -> Bounds:
        return BoundedScatter(clip, rows_per_person)

    def coder(
        self, parameters: Parameters, *, center: bool = False, noise: float | None = None
    ) -> Coder:
        atoms, usage = parameters
        return _Projection(atoms=atoms, center=center, model=self, usage=usage)


class _Projection(ModelCoder):
    """It finds the code and the level of a row with gaps in one step, and exactly."""

    def _solve(self, rows: np.ndarray) -> np.ndarray:
        return _projections(rows, self.atoms, self.center)


def _projections(rows: np.ndarray, basis: np.ndarray, center: bool = False) -> np.ndarray:
    """For a row with gaps, they are the least-squares fit to its known entries."""
    dense = rows @ basis.T
    if has_gaps(rows):
        gapped = np.isnan(rows).any(axis=1)
        dense[gapped] = ormp(rows[gapped], basis, len(basis), center=center).dense()
    return dense


class BoundedScatter(Bounds):
    """Half of the scatter matrix, weighted so that its length is that of the whole matrix.

    A row of length 1 adds a matrix of length 1. The rows of one person are scaled down together.
    """

    final: ClassVar[bool] = True

    @property
    def pull(self) -> float:
        return math.sqrt(self.rows_per_person / 2)

    def entries(self, size: int, dim: int) -> int:
        return (dim // 2 + 1) * dim

    def sums(self, codes: Codes, persons: np.ndarray | None = None) -> np.ndarray:
        rows = unit(np.nan_to_num(codes.filled()))
        lengths = np.ones(len(rows))
        if persons is not None:
            ends = np.cumsum(np.bincount(persons))[:-1]
            theirs = np.split(rows[np.argsort(persons)], ends)
            lengths = np.array([np.linalg.norm(own.T @ own) for own in theirs])[persons]
        scatter = rows.T @ (rows / np.maximum(lengths, math.sqrt(self.rows_per_person))[:, None])
        return scatter[_diagonals(len(scatter))] * _weights(len(scatter))

    def split(self, sums: np.ndarray) -> Sums:
        return Sums(sums / _weights(sums.shape[1]), np.zeros(0))


def _weights(dim: int) -> np.ndarray:
    """An entry of `_diagonals` stands for two, unless its mirror image is among them too."""
    return np.where(2 * np.arange(dim // 2 + 1) % dim, math.sqrt(2), 1)[:, None]


def _diagonals(dim: int) -> tuple[np.ndarray, np.ndarray]:
    """The places of a square matrix's first diagonals, wrapped around, with one in each row."""
    along = np.arange(dim)
    return along, (along + np.arange(dim // 2 + 1)[:, None]) % dim
