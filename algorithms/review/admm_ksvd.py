"""K-SVD with ADMM atom updates (Liang and others): the review's (9)."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from algorithms.common.learner import State
from algorithms.common.renewal import Renewing
from algorithms.review.ksvd import plain_ksvd
from algorithms.review.networked import NetworkedLearner, largest, neighbors_weight
from netsim import Count, Site, Topology
from netsim.protocols import Channel, Traffic

Row = np.ndarray  # of one atom's length


class AdmmKSVD(NetworkedLearner, Renewing):
    """For each atom in turn, sites find the top eigenvector of their summed errors by ADMM.

    A missing neighbour counts as agreeing with the site. Multipliers start from zero for every
    atom, so a loss disturbs one update and no more.
    """

    baseline: ClassVar = plain_ksvd

    kind: str = "admm_ksvd"
    iterations: Count = Field(
        30, description="How often to code the samples and update every atom."
    )
    rounds: Count = Field(10, description="The rounds of ADMM for each atom.")
    rho: float = Field(
        0.75, gt=0, description="The penalty on disagreement, relative to the largest eigenvalue."
    )

    def start(self, site: Site, atoms: np.ndarray) -> dict[str, Any]:
        return {"gaps": np.zeros_like(atoms)}  # each atom less its `mix`, in the last round on it

    async def iterate(self, site: Site, link: Channel, state: State, t: int) -> None:
        atoms, gaps = state.dictionary, state.gaps
        codes = self.pursue(site.data, atoms)
        await site.compute(codes.flops)
        for k in range(self.atoms):
            error = codes.error_without(k)
            atoms[k], gaps[k] = await self.agree(site, link, error, atoms[k], gaps[k], (t, k))
            codes.refit(k, atoms[k], error)
        self.warn_if_apart(site, t, gaps, atoms, "raise algorithm.rounds")

    async def agree(
        self, site: Site, link: Channel, error: np.ndarray, atom: Row, gap: Row, step: tuple
    ) -> tuple[Row, Row]:
        """ADMM for one atom. All is in units of the penalty c, and links count by their weight."""
        from algorithms.coding.sphere import best_on_sphere, spectrum

        values, vectors = spectrum(error)  # of M = error.T @ error
        await site.compute(2 * error.size * min(error.shape) + 4 * vectors.size * self.rounds)
        degree = neighbors_weight(site)
        c = self.rho * await largest(site, link, values.max(initial=0) / (degree or 1), (*step, 0))
        values, multiplier = values / (c or 1), np.zeros_like(atom)
        for number in range(self.rounds):
            atom = best_on_sphere(values, vectors, 2 * degree * atom - gap - multiplier, atom)
            gap = atom - await link.mix(atom, step=(*step, 1, number))
            multiplier += gap
        return atom, gap

    def replace(self, state: State, k: int, atom: np.ndarray) -> None:
        state.dictionary[k], state.gaps[k] = atom, 0

    def sent(self, topology: Topology, task: Any) -> Traffic:
        admm = Traffic.of_rounds(topology, self.rounds, task.dim)
        maximum = Traffic.of_rounds(topology, topology.diameter, 1)
        return self.iterations * self.atoms * (admm + maximum)

    def rounds_to_agree(self, topology: Topology, task: Any) -> tuple[str, int]:
        return "rounds", self.rounds

    def check(self, topology: Topology, task: Any) -> list[str]:
        warnings = super().check(topology, task)
        if self.rho < 0.5:
            warnings.append("with algorithm.rho below 0.5, ADMM may not settle on the right atom")
        return warnings
