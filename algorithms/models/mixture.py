"""A Gaussian on each of several subspaces: which one a row belongs to, and what that says of it.

Each row has a scale of its own, so a mixture serves data in any units.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from algorithms.models.sums import Parameters

LEAST = 1e-10  # variance or share
SINGLE = 1e-6  # the least variance in choosing a subspace, which is done in single precision
BLOCK = 2**19  # projections that are held at once, to stay in cache
FREE = 100  # the variance of a level that is left free


@dataclass(frozen=True)
class Mixture:
    """Variances are those of a row of unit length.

    Attributes:
        bases: Orthonormal rows for each subspace, of shape (count, rank, dim).
        variances: Along those rows.
        rest: For each subspace, the variance along every other direction.
        shares: Of the energy of all rows.
    """

    bases: np.ndarray
    variances: np.ndarray
    rest: np.ndarray
    shares: np.ndarray
    _inverses: dict[bool, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict, init=False)

    @staticmethod
    def of(parameters: Parameters) -> Mixture:
        """The usage holds the energy along each direction, then that outside each subspace.

        A subspace that no row has used takes the others' mean.
        """
        (size, dim), usage = parameters.directions.shape, np.maximum(parameters.usage, 0)
        inside, outside = usage[:size].reshape(len(usage) - size, -1), usage[size:]
        count, rank = inside.shape
        energies = np.column_stack([inside, outside])
        totals = energies.sum(axis=1)
        usual = energies.sum(axis=0) if totals.any() else 1 / np.arange(1, rank + 2) ** 2
        energies[totals == 0] = usual
        energies /= energies.sum(axis=1, keepdims=True)
        rest = np.maximum(energies[:, -1] / max(1, dim - rank), LEAST)
        return Mixture(
            parameters.directions.reshape(count, rank, dim),
            np.maximum(energies[:, :-1], rest[:, None]),
            rest,
            np.maximum(totals / (totals.sum() or 1), LEAST),
        )

    def covariances(self) -> np.ndarray:
        above = self.variances - self.rest[:, None]
        inside = self.bases.transpose(0, 2, 1) * above[:, None] @ self.bases
        return inside + self.rest[:, None, None] * np.eye(self.bases.shape[2])

    def surprises(self, rows: np.ndarray) -> np.ndarray:
        """Twice each unit row's negative log-likelihood, at each subspace's best scale for it."""
        (squares, costs), dim = self._terms(rows / lengths(rows), 0), rows.shape[1]
        return dim * np.log(np.maximum(squares, 1) / dim) + (costs + dim)

    def homes(self, rows: np.ndarray) -> np.ndarray:
        """Each unit row's likeliest subspace at one scale for all."""
        squares, costs = self._terms(rows / lengths(rows), 0)
        return (squares + costs).argmin(axis=1)

    def denoised(self, rows: np.ndarray, noise: float) -> np.ndarray:
        """Each row through the Wiener filter of its likeliest subspace, under white noise."""
        rows, dim = rows / noise, rows.shape[1]
        # What is above the noise, or else about as much as it could hide.
        energies = np.maximum(np.einsum("sn,sn->s", rows, rows) - dim, math.sqrt(dim) / 2)
        for level, band in members(np.rint(2 * np.log2(energies)).astype(int)):
            relative, some = 2 ** (-level / 2), rows[band]
            squares, costs = self._terms(math.sqrt(relative) * some, relative)
            for k, own in members((squares + costs).argmin(axis=1)):
                outside = self.rest[k] / (self.rest[k] + relative)
                gains = self.variances[k] / (self.variances[k] + relative) - outside
                noisy, basis = some[own], self.bases[k]
                some[own] = outside * noisy + noisy @ basis.T * gains @ basis
            rows[band] = some
        return noise * rows

    def filled(self, rows: np.ndarray, center: bool, tries: int | None = None) -> np.ndarray:
        """The rows with each gap at its conditional mean. With `center`, their levels are free.

        It mixes all subspaces, or else the few `tries` that are likeliest after a rough filling.
        """
        from algorithms.models.conditional import conditional_means

        if not (gapped := np.isnan(rows).any(axis=1)).any():
            return rows
        some, count, gaussians = rows[gapped], len(self.bases), self._gaussians(center)
        levels = np.ma.masked_invalid(some).mean(axis=1, keepdims=True).filled(0) * center
        some, tried = some - levels, np.tile(np.arange(count), (len(some), 1))
        if tries and tries < count:
            rough = conditional_means(some, *gaussians, np.full((len(some), 1), count))
            rough -= center * rough.mean(axis=1, keepdims=True)
            tried = np.argpartition(self.surprises(rough), tries, axis=1)[:, :tries].copy()
        rows = rows.copy()
        rows[gapped] = conditional_means(some, *gaussians, tried) + levels
        return rows

    def _gaussians(self, center: bool) -> tuple[np.ndarray, np.ndarray]:
        """For `conditional_means`: each subspace's, and last one for all rows together."""
        if center not in self._inverses:
            own = self.covariances() + center * FREE / self.bases.shape[2]
            own = np.concatenate([own, [np.average(own, axis=0, weights=self.shares)]])
            costs = np.linalg.slogdet(own)[1] - 2 * np.log([*self.shares, 1])
            self._inverses[center] = np.linalg.inv(own), costs
        return self._inverses[center]

    def _terms(self, rows: np.ndarray, added: float) -> tuple[np.ndarray, np.ndarray]:
        """Squared Mahalanobis distances and each subspace's cost, with a variance `added`."""
        count, rank, dim = self.bases.shape
        variances, rest = (np.maximum(own + added, SINGLE) for own in (self.variances, self.rest))
        weights = np.sqrt(1 / rest[:, None] - 1 / variances)
        columns = (self.bases * weights[..., None]).reshape(-1, dim).T.astype(np.float32)
        squares, step = np.einsum("sn,sn->s", rows, rows)[:, None] / rest, 1 + BLOCK // weights.size
        for first in range(0, len(rows), step):
            block = slice(first, first + step)
            along = (rows[block].astype(np.float32) @ columns).reshape(-1, count, rank)
            squares[block] -= np.einsum("skr,skr->sk", along, along)
        volumes = np.log(variances).sum(axis=1) + (dim - rank) * np.log(rest)
        return squares, volumes - 2 * np.log(self.shares)


def lengths(rows: np.ndarray) -> np.ndarray:
    """A column, in which none is zero."""
    return np.sqrt(np.einsum("sn,sn->s", rows, rows) + np.finfo(float).tiny)[:, None]


def members(labels: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Each label that occurs, with the places where it does."""
    order = np.argsort(labels, kind="stable")
    found, firsts = np.unique(labels[order], return_index=True)
    return zip(found.tolist(), np.split(order, firsts[1:]), strict=False)
