"""A union of subspaces: each row lies near one of many, with a Gaussian on each."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
from pydantic import Field

from algorithms.coding.atoms import unit
from algorithms.coding.coders import Coder
from algorithms.coding.codes import Codes, has_gaps
from algorithms.data.rows import Rows
from algorithms.models.bounded import Bounds
from algorithms.models.mixture import Mixture, lengths, members
from algorithms.models.model import Model
from algorithms.models.sums import Parameters, Sums
from netsim import Count, InputError

RARE = 0.1  # of an even share of the energy, under which a subspace is moved
APART = 0.5  # radians by which the halves of a split subspace turn their strongest directions

ENOUGH = 10  # rows for each direction
A_STEP = 16  # rows for each subspace
# In adapting:
AT_HOME = 2**22  # numbers of a site's rows that are used, at most
ROUNDS = 2
PRIOR = 100  # rows that a subspace's Gaussian counts for, at a strength of 1
POLISH = 0.1  # the strength at which a lone site adapts what it has learned
OWN = 0.8  # the weight of the site's own shares


class Subspaces(Model):
    """Each sample lies near one of `count` subspaces: a mixture of probabilistic PCAs.

    A site uses only those that fit its samples, so others' patterns cost it nothing.
    """

    scale_free: ClassVar[bool] = True

    kind: str = "subspaces"
    count: Count = Field(description="How many subspaces there are.")
    rank: Count = Field(description="How many directions each has.")

    @property
    def size(self) -> int:
        return self.count * self.rank

    @property
    def batch(self) -> int:
        return max(super().batch, A_STEP * self.count)

    @property
    def tallies(self) -> int:
        """The energy that each subspace's rows have outside it."""
        return self.count

    def check(self, dim: int) -> None:
        if self.rank >= dim:
            raise InputError(f"should be less than the {dim} numbers of a sample", "rank")

    def start(self, rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        """Random directions whose spectra fall with frequency, as most signals' do."""
        from scipy.fft import idctn

        spectra = rng.normal(size=(self.size, *shape)) / (1 + np.indices(shape).sum(axis=0))
        waves = idctn(spectra, axes=range(1, spectra.ndim), norm="ortho")
        return self.project(waves.reshape(self.size, -1))

    def encode(self, rows: np.ndarray, parameters: Parameters) -> Codes:
        """Each row's projection on its likeliest subspace, once any gaps are filled."""
        mixture, whole = Mixture.of(parameters), rows
        if has_gaps(rows):
            # Judged row by row, since privacy needs each code to depend on its own row alone.
            centred, whole = np.abs(unit(np.nan_to_num(rows)).sum(axis=1)) < 1e-6, rows.copy()
            for kind, own in members(centred.astype(int)):
                whole[own] = mixture.filled(rows[own], bool(kind), tries=1)
        labels = self._labels(mixture, whole)
        coefficients = np.empty((len(rows), self.rank))
        for k, own in members(labels):
            coefficients[own] = whole[own] @ mixture.bases[k].T
        chosen = (self.rank * labels[:, None] + np.arange(self.rank)).astype(np.int32)
        flops = 2 * len(rows) * parameters.directions.size
        return Codes(rows, parameters.directions, chosen, coefficients, flops)

    def pull(self, codes: Codes) -> Sums:
        """Sanger's rule in each subspace, so that its directions become the principal ones."""
        bases = self._by_subspace(codes.atoms)
        pull, scatters = np.zeros_like(bases), np.zeros((len(bases), self.rank, self.rank))
        labels = codes.chosen[:, 0] // self.rank
        for k, own in members(labels):
            along = codes.coefficients[own]
            scatters[k] = along.T @ along
            pull[k] = along.T @ codes.residual[own]
        pull += np.triu(scatters, 1) @ bases
        inside = scatters.diagonal(axis1=1, axis2=2)
        outside = np.bincount(labels, codes.errors(), len(bases))
        return Sums(pull.reshape(codes.atoms.shape), np.append(inside, outside))

    def project(self, directions: np.ndarray) -> np.ndarray:
        """Gram-Schmidt in each subspace, so that each row keeps its side."""
        bases, triangles = np.linalg.qr(self._by_subspace(directions).transpose(0, 2, 1))
        sides = np.where(triangles.diagonal(axis1=1, axis2=2) < 0, -1, 1)
        return (bases.transpose(0, 2, 1) * sides[..., None]).reshape(directions.shape)

    def split(self, parameters: Parameters, rng: np.random.Generator) -> Parameters:
        directions, usage = (array.copy() for array in parameters)
        bases, shares = self._by_subspace(directions), Mixture.of(parameters).shares
        inside, outside = usage[: self.size].reshape(self.count, -1), usage[self.size :]
        order = np.argsort(shares, kind="stable")
        for rare, busy in zip(order[: math.ceil(self.count / 8)], order[::-1], strict=False):
            if shares[rare] < RARE / self.count < shares[busy]:
                # Towards one of its next strongest directions, or any other if it has none.
                near = bases[busy, 1:4] if self.rank > 1 else np.eye(bases.shape[2])
                aside = APART * unit(rng.normal(size=len(near)) @ near)
                bases[rare] = bases[busy]
                bases[[rare, busy], 0] += [aside, -aside]
                bases[[rare, busy]] = self.project(bases[[rare, busy]])
                for energies in (inside, outside):
                    energies[rare] = energies[busy] = energies[busy] / 2
        return Parameters(directions, usage)

    def for_rows(self, count: int) -> Subspaces:
        most = count // (ENOUGH * self.rank) or 1
        return self.model_copy(update={"count": min(self.count, most)})

    def sized_as(self, parameters: Parameters) -> Subspaces:
        return self.model_copy(update={"count": len(parameters.directions) // self.rank})

    def thorough(self, progress: float = 1) -> Subspaces:
        return _Strict(count=self.count, rank=self.rank)

    def bounds(self, clip: float, rows_per_person: int) -> Bounds:
        return _Bounds(clip, rows_per_person, self.count)

    def beside(self, adapted: Parameters, alone: Parameters) -> Parameters:
        """The subspaces of both, with half of the shares each."""
        both = adapted, alone
        usages = (np.split(u / (u.sum() or 1), [len(directions)]) for directions, u in both)
        inside, outside = zip(*usages, strict=True)
        directions = np.vstack([own.directions for own in both])
        return Parameters(directions, np.concatenate([*inside, *outside]))

    def polished(self, rows: Rows, parameters: Parameters, rng: np.random.Generator) -> Parameters:
        directions, usage = self.adapted(rows, parameters, POLISH, rng)
        return Parameters(directions, usage * parameters.usage.sum())

    def adapted(
        self, rows: Rows, shared: Parameters, strength: float, rng: np.random.Generator
    ) -> Parameters:
        """Each subspace is fitted anew to its rows, and to some more from its Gaussian."""
        before, parameters = Mixture.of(shared), shared
        some, prior = rows.sample(rng, AT_HOME // rows.shape[1]), PRIOR * strength
        for _ in range(ROUNDS):
            codes = self.thorough().encode(some, parameters)
            whole = codes.filled()
            whole = whole / np.sqrt(lengths(whole))  # or else a few strong rows would decide
            covariances, own_shares = prior * before.covariances(), np.zeros(len(before.bases))
            for k, own in members(codes.chosen[:, 0] // self.rank):
                scatter = whole[own].T @ whole[own]
                own_shares[k] = scatter.trace()
                covariances[k] += scatter * (len(own) / (own_shares[k] or 1))
            values, vectors = (found[..., ::-1] for found in np.linalg.eigh(covariances))
            shares = OWN * own_shares / (own_shares.sum() or 1) + (1 - OWN) * before.shares
            values = np.maximum(values, 0) * (shares / values.sum(axis=1))[:, None]
            parameters = Parameters(
                vectors[..., : self.rank].transpose(0, 2, 1).reshape(shared.directions.shape),
                np.append(values[:, : self.rank], values[:, self.rank :].sum(axis=1)),
            )
        return parameters

    def coder(
        self, parameters: Parameters, *, center: bool = False, noise: float | None = None
    ) -> Coder:
        atoms, usage = parameters
        return Likeliest(atoms=atoms, center=center, usage=usage, model=self, noise=noise)

    def _labels(self, mixture: Mixture, rows: np.ndarray) -> np.ndarray:
        return mixture.surprises(rows).argmin(axis=1)

    def _by_subspace(self, directions: np.ndarray) -> np.ndarray:
        return directions.reshape(-1, self.rank, directions.shape[-1])


class _Strict(Subspaces):
    """Gives an odd row to a vague subspace, and not to a near one.

    That codes the row badly, but in learning it keeps the others sharp, so they restore better.
    """

    def _labels(self, mixture: Mixture, rows: np.ndarray) -> np.ndarray:
        return mixture.homes(rows)


@dataclass(frozen=True)
class _Bounds(Bounds):
    """A residual's length joins the code, as that of one more direction for each subspace.

    The usage of those directions is the tallies, and the same bounds hold for it as for any.
    """

    count: int = 1

    def entries(self, size: int, dim: int) -> int:
        return super().entries(size + self.count, dim)

    def sums(self, codes: Codes, persons: np.ndarray | None = None) -> np.ndarray:
        size, dim = codes.atoms.shape
        longer = Codes(
            codes.filled(),
            np.vstack([codes.atoms, np.zeros((self.count, dim))]),
            np.column_stack([codes.chosen, size + codes.chosen[:, 0] // codes.width]),
            np.column_stack([codes.coefficients, np.sqrt(codes.errors())]),
            codes.flops,
        )
        return super().sums(longer, persons)

    def split(self, sums: np.ndarray) -> Sums:
        pull, usage = super().split(sums)
        return Sums(pull[: -self.count], usage)


@dataclass(frozen=True, kw_only=True)
class Likeliest(Coder):
    """Codes a row by its likeliest subspace. Given the `noise`, it removes that and no more."""

    model: Subspaces
    usage: np.ndarray
    noise: float | None = None
    tries: int | None = 4  # subspaces that a row's gaps are filled from; None for all

    def __str__(self) -> str:
        return "the likeliest subspaces"

    @cached_property
    def mixture(self) -> Mixture:
        return Mixture.of(Parameters(self.atoms, self.usage))

    def scores(self, rows: np.ndarray) -> np.ndarray:
        """Each row's negative log-likelihood, less a constant."""
        whole = self._centred(self.mixture.filled(np.asarray(rows, float), self.center, self.tries))
        scores = self.mixture.surprises(whole).min(axis=1) / 2
        scores += whole.shape[1] * np.log(lengths(whole)[:, 0])
        return np.where(np.isnan(rows).all(axis=1), np.nan, scores)

    def _solve(self, rows: np.ndarray) -> np.ndarray:
        return self.model.encode(rows, Parameters(self.atoms, self.usage)).dense()

    def _explain(self, rows: np.ndarray) -> np.ndarray:
        if self.noise is None:
            codes = self.model.encode(rows, Parameters(self.atoms, self.usage))
            return codes.sparse() @ self.atoms
        whole = self.mixture.filled(rows, self.center, self.tries)
        if not self.noise:
            return whole
        levels = self.center * whole.mean(axis=1, keepdims=True)
        return levels + self.mixture.denoised(whole - levels, self.noise)
