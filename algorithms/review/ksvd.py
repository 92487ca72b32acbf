"""K-SVD at one site: the centralized and the local baseline of its distributed forms."""

from __future__ import annotations

from typing import Any, ClassVar, Literal

import numpy as np
from pydantic import Field

from algorithms import coding
from algorithms.coding.atoms import turn
from algorithms.coding.codes import Codes
from algorithms.coding.lasso import fista, fista_flops, penalties
from algorithms.common.learner import State
from algorithms.common.needs import Need
from algorithms.common.renewal import Merge, Renewing
from algorithms.dictionary import DictionaryLearner, SparseKeys
from algorithms.tasks.representation import Representation
from netsim import Count, Site, Topology
from netsim.protocols import Traffic

LASSO_STEPS = 100
REFERENCE = "ksvd.reference"  # in `site.memory`
DUPLICATE = 0.99  # the |cos| above which one atom repeats another


class KSVD(DictionaryLearner, Renewing):
    """Aharon, Elad and Bruckstein's K-SVD, on each site's own data. It sends nothing."""

    shared: ClassVar[tuple[str, ...] | str | None] = None  # a restarted site starts over

    kind: str = "ksvd"
    iterations: Count = Field(
        40, description="How often to code the samples and update every atom."
    )
    tolerance: float | None = Field(
        None, gt=0, description="Stop once no atom turns by more than this in an iteration."
    )
    coder: Literal["omp", "lasso"] = Field(
        "omp", description="Code by the greedy `pursuit`, or by the lasso."
    )
    penalty: float | None = Field(
        None,
        gt=0,
        description="The lasso's l1 weight, as a share of the sample's norm. By default 1.2 over "
        "the square root of a sample's length.",
    )
    replace_atoms: bool = Field(False, description="Renew atoms that are unused or duplicates.")

    def needs(self) -> set[Need]:
        return {"gapless"} if self.coder == "lasso" else set()

    async def iterate(self, site: Site, link: Any, state: State, t: int) -> None:
        codes, reference = self.code(site.data, state.dictionary), self.reference(site)
        atoms, k = codes.atoms, 0
        starts = self.random_starts(site, t, atoms) if self.replace_atoms else atoms
        while (k := k if self.replace_atoms else codes.sweep(k, reference)) < self.atoms:
            error = codes.error_without(k)
            z = top_direction(self.evidence(k, atoms, codes, error), atoms[k])
            codes.refit(k, self.new_atom(z, atoms[k], starts[k], reference), error)
            k += 1
        state.dictionary[:], dim = atoms, atoms.shape[1]
        users = np.bincount(codes.chosen[codes.chosen >= 0])
        await site.compute(codes.flops + 2 * dim * int(users @ np.minimum(users, dim)))

    async def converged(self, site: Site, before: np.ndarray, after: np.ndarray, t: int) -> bool:
        return self.tolerance is not None and turn(before, after) <= self.tolerance

    async def pool(self, site: Site, link: Any, own: bytes, merge: Merge, done: int) -> bytes:
        return own

    def code(self, samples: np.ndarray, atoms: np.ndarray) -> Codes:
        if self.coder == "omp":
            return self.pursue(samples, atoms)
        dense = fista(samples, atoms, penalties(samples, self.penalty), LASSO_STEPS)  # (25)
        return Codes.from_dense(samples, atoms, dense, fista_flops(samples, atoms, LASSO_STEPS))

    @staticmethod
    def random_starts(site: Site, iteration: int, atoms: np.ndarray) -> np.ndarray:
        """Shared by all sites: a row for each atom."""
        return site.shared_stream("power", iteration).normal(size=atoms.shape)

    def reference(self, site: Site) -> np.ndarray:
        """The review's d_ref, which is shared by all sites and never changes."""
        if REFERENCE not in site.memory:
            rng = site.shared_stream("reference")
            site.memory[REFERENCE] = rng.normal(size=self.sample_length(site))
        return site.memory[REFERENCE]

    def evidence(self, k: int, atoms: np.ndarray, codes: Codes, error: np.ndarray) -> np.ndarray:
        """What atom k should fit: its own error or, if it is a duplicate, the worst residuals."""
        if not (self.replace_atoms and k and np.abs(atoms[:k] @ atoms[k]).max() > DUPLICATE):
            return error
        worst = np.argsort(-np.einsum("sn,sn->s", codes.residual, codes.residual))
        return codes.residual[worst[: 1 + len(worst) // self.atoms]]

    def new_atom(
        self, z: np.ndarray, old: np.ndarray, start: np.ndarray, reference: np.ndarray
    ) -> np.ndarray:
        """z at unit length, on the side of `reference`. If z is zero, nobody used the atom."""
        atom = np.empty(len(z))
        coding.compiled().oriented(z, start if self.replace_atoms else old, reference, atom)
        return atom

    def traffic(self, topology: Topology, task: Representation) -> Traffic | None:
        return Traffic(0, 0)

    def baseline(self, name: str, task: Representation) -> SparseKeys:
        return plain_ksvd(self, name, task)


def plain_ksvd(method: SparseKeys, name: str, task: Any) -> SparseKeys:
    """The baseline of K-SVD's distributed forms, with those of their keys that it has."""
    if method.has_own_pursuit():  # which only it knows
        return method.model_copy(update={"compression": None})
    keys = KSVD.model_fields.keys() - {"kind", "compression"}
    return KSVD(**{key: value for key, value in method if key in keys})


def top_direction(error: np.ndarray, guess: np.ndarray) -> np.ndarray:
    """The first right singular vector of `error`, or zero if it has none."""
    direction, kernels = guess.copy(), coding.compiled()
    if error.size < kernels.SMALL and kernels.converge(error, direction):
        return direction
    if not 1e-100 < np.vdot(error, error) < 1e100:
        if not error.any():
            return np.zeros_like(guess)
        error = error / np.abs(error).max()
    if len(error) >= error.shape[1]:
        return _top_eigenvector(error.T @ error)
    return _top_eigenvector(error @ error.T) @ error


def _top_eigenvector(matrix: np.ndarray) -> np.ndarray:
    from scipy.linalg import eigh

    last = len(matrix) - 1
    return eigh(matrix, subset_by_index=(last, last), check_finite=False)[1][:, 0].copy()
