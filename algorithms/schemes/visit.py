"""How one set of samples improves a dictionary, without undoing what earlier ones taught it."""

from __future__ import annotations

import math
import struct
from collections.abc import Iterator
from typing import Any, ClassVar, NamedTuple

import numpy as np
from pydantic import Field

from algorithms.coding.atoms import unit, unit_or
from algorithms.coding.omp import PursuitName, ormp
from algorithms.coding.packing import pack, unpack
from algorithms.common.dictionary import DictionaryLearner
from algorithms.common.renewal import EARLY, needless
from algorithms.data.rows import Rows
from algorithms.tasks.representation import Representation
from netsim import Count, InputError, Site, Topology
from netsim.protocols import Encoded

BATCH = 250  # samples
LEAST_BATCHES = 8  # in a visit
BLOCK = 2**21  # numbers that are held as floats at once
OVERSHOOT = 1.5  # of an atom's least-squares step, since its codes will follow it
RENEWED = 15  # one atom in so many is renewed in a visit, at most
# Each of these goes from its first value to its second in the course of a run.
MEMORY = 0.25, 1.0  # the visits whose usage is remembered, as a share of `remembered`
ANCHOR = 0.05, 0.3  # the share of that usage which pulls an atom back to where it arrived
INERTIA = 0.3, 1.0  # the share which only shortens its steps
SCALES = struct.Struct("<dd")


def on_the_way(ends: tuple[float, float], progress: float) -> float:
    """From the first of two values to the second by equal factors, as progress goes to 1."""
    return ends[0] * (ends[1] / ends[0]) ** min(max(progress, 0), 1)


class Cargo(NamedTuple):
    """A dictionary, and sums over the samples that it has lately been fitted to."""

    atoms: np.ndarray
    usage: np.ndarray  # of each atom: its squared coefficients
    error: float  # the squared residuals

    def encode(self, rounding: float) -> bytes:
        """Rounded so that the error rises by about this share. Much used atoms get more bits."""
        peak, dim = float(self.usage.max()) or 1.0, self.atoms.shape[1]
        usage = np.maximum(self.usage / peak, 2 ** (-255 / 8))
        steps = np.sqrt(12 * rounding * self.error / peak / self.atoms.size / usage)
        steps = steps.clip(1e-4, 0.6 / math.sqrt(dim))  # no atom is rounded to nothing
        levels = np.rint(-8 * np.log2(usage)).astype(np.uint8)
        sums, size = SCALES.pack(peak, self.error) + levels.tobytes(), len(levels)

        def write(atoms: np.ndarray) -> bytes:
            return sums + pack(atoms / steps[:, None])

        return Encoded(
            write(self.atoms),
            read=lambda data: Cargo.decode(data, size, dim).atoms,
            write=lambda atoms: write(unit(np.nan_to_num(atoms))),
        )

    @staticmethod
    def decode(data: bytes, atoms: int, dim: int) -> Cargo:
        peak, error = SCALES.unpack_from(data)
        usage = peak * 2.0 ** (np.frombuffer(data, np.uint8, atoms, SCALES.size) / -8)
        return Cargo(unit(unpack(data[SCALES.size + atoms :], dim)), usage, error)


class Visiting(DictionaryLearner):
    """A learner whose dictionary is improved by one set of samples after another."""

    shared: ClassVar[None] = None
    batched: ClassVar[bool] = True
    compresses: ClassVar[bool] = True

    pursuit: PursuitName = Field(
        "omp", description="For measuring the error. It learns by ormp, which serves both better."
    )
    batches: Count = Field(800, description="Steps in the whole run, each on 250 samples.")
    remembered: int = Field(
        10,
        ge=5,
        description="How many visits' usage holds the atoms steady, by the end of a run. "
        "More suits long runs over many sites, but slows the escape from a poor start.",
    )
    rounding: float = Field(
        0.004, gt=0, le=1, description="The share by which rounding the result may raise its error."
    )

    def first_cargo(self, site: Site, rows: Rows) -> Cargo:
        """The atoms of `init`, or else samples, with random atoms for any that are lacking."""
        atoms = self.initial_dictionary(site, rows.shape[1])
        drawn = rows.sample(site.rng, self.atoms)
        if self.init:  # counted as used, so that the first site does not bend them all to itself
            energy = np.vdot(drawn, drawn) * len(rows) / max(1, len(drawn))
            return Cargo(atoms, np.full(self.atoms, energy / self.atoms), 0.0)
        atoms[: len(drawn)] = unit_or(drawn, atoms[: len(drawn)])
        return Cargo(atoms, np.zeros(self.atoms), 0.0)

    async def visit(self, site: Site, rows: Rows, cargo: Cargo, number: int, visits: int) -> Cargo:
        """Steps of stochastic K-SVD on `rows`, as one of so many `visits`.

        With P a batch's pull, u the usage of recent batches, U that of earlier visits and D0 the
        atoms as they came, a step is w (P + a U (D0 - D)) / (u + (w a + b) U), for the overshoot
        w, the anchor a and the inertia b. So an atom that other sites need stays where they left
        it, while one that they hardly use is free to serve this site. The result is the mean of
        the later half of the steps.
        """
        count = max(LEAST_BATCHES, math.ceil(self.batches / visits))
        progress = number / max(1, visits - 1)
        keep = 1 - 1 / (self.remembered * on_the_way(MEMORY, (progress - 0.4) / 0.4))
        atoms, earlier = cargo.atoms, keep * cargo.usage
        anchor = on_the_way(ANCHOR, progress)
        damping = OVERSHOOT * anchor + on_the_way(INERTIA, progress)
        usage, error, later = np.zeros(self.atoms), 0.0, np.zeros_like(atoms)
        for step, (batch, weight) in enumerate(by_energy(rows, count, site.rng)):
            if not step:
                if progress < EARLY and earlier.any() and not self.init:
                    atoms, earlier = self._renewed(atoms, earlier, batch, site.rng)
                came, recent = atoms, None
            codes = ormp(batch, atoms, self.sparsity)
            pull, used = (weight * sums for sums in codes.pull())
            recent = used if recent is None else (recent + used) / 2
            pull += (anchor * earlier)[:, None] * (came - atoms)
            held = recent + damping * earlier
            atoms = atoms + pull * (OVERSHOOT / np.where(held > 0, held, np.inf))[:, None]
            atoms /= np.sqrt(np.einsum("kn,kn->k", atoms, atoms))[:, None]
            usage += used / count
            error += weight * float(np.vdot(codes.residual, codes.residual)) / count
            if 2 * (step + 1) >= count:
                later += atoms
            await site.compute(codes.flops)
        if not usage.any():  # the site has nothing to teach
            return cargo
        # A new atom is credited for the visits that it missed, or it would be the next to go.
        usage[earlier == 0] *= 1 + earlier.sum() / usage.sum()
        return Cargo(unit_or(later, atoms), earlier + usage, keep * cargo.error + error)

    def _renewed(
        self, atoms: np.ndarray, usage: np.ndarray, batch: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """With the least needed atoms replaced by residuals, drawn by their squared norms."""
        residuals = ormp(batch, atoms, self.sparsity).residual
        squares = (residuals**2).sum(axis=1)
        most = min(self.atoms // RENEWED or 1, np.count_nonzero(squares > 1e-12))
        atoms, usage = atoms.copy(), usage.copy()
        if len(out := needless(atoms, usage)[:most]):
            drawn = rng.choice(len(batch), len(out), replace=False, p=squares / squares.sum())
            # As a sample's only atom, its residual would lose to the atom that left it.
            atoms[out] = unit(residuals[drawn] if self.sparsity > 1 else batch[drawn])
            usage[out] = 0
        return atoms, usage

    def check(self, topology: Topology, task: Any) -> list[str]:
        if topology.directed or topology.changes:
            raise InputError(f"{self.kind} needs an undirected graph that does not change", "kind")
        unused = f"{self.kind} rounds what it sends by itself, so algorithm.compression is not used"
        return super().check(topology, task) + [unused] * bool(self.compression)

    def memory(self, topology: Topology, task: Any) -> float:
        dictionaries = (4 * topology.sites + 8) * self.atoms * task.dim
        return 8 * (dictionaries + 3 * max(BLOCK, BATCH * task.dim) + self.atoms**2)


def trial_rows(task: Representation, count: int) -> np.ndarray:
    """Up to so many of all sites' samples, from which to estimate traffic."""
    rows = Rows.joined([task.data.rows(index) for index in task.setting.hosted])
    return rows.sample(np.random.default_rng(0), count)


def by_energy(
    rows: Rows, count: int, rng: np.random.Generator
) -> Iterator[tuple[np.ndarray, float]]:
    """Batches of rows at unit length, with the weight by which their sums stand for all rows'.

    A row is drawn in proportion to its squared norm. That leaves the expected sums as they are,
    and spends no work on rows that hardly count.
    """
    size, most = min(BATCH, len(rows)), max(BATCH, BLOCK // rows.shape[1])
    together = count if len(rows) <= most else most // BATCH
    for first in range(0, count if size else 0, together):
        drawn = size * min(together, count - first)
        block = rows.sample(rng, min(most, 4 * drawn))
        squares = np.einsum("sn,sn->s", block, block)
        if total := float(squares.sum()):
            evenly = (np.arange(drawn) + rng.random()) / drawn
            cumulative = squares.cumsum()
            chosen = np.searchsorted(cumulative / cumulative[-1], evenly, side="right")
            weight = total / len(block) * len(rows) / size
            for batch in rng.permutation(chosen).reshape(-1, size):
                yield block[batch] / np.sqrt(squares[batch])[:, None], weight
