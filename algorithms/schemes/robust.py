"""Robust K-SVD: all atoms at once, combined so that a minority of liars does no harm."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from algorithms.coding.atoms import unit_or
from algorithms.common.dictionary import DictionaryLearner, State
from algorithms.review.ksvd import plain_ksvd
from algorithms.tasks.representation import Representation
from netsim import Count, InputError, Site, Topology
from netsim.protocols import Traffic, nearest_neighbor_mixing, trimmed_mean


class RobustKSVD(DictionaryLearner):
    """K-SVD for sites that don't trust each other's numbers. It needs a dense graph.

    Each site proposes the dictionary that its own samples ask for, and takes a robust mean of its
    neighbours' proposals. A tree can't serve, since a liar would speak for its whole branch.
    """

    shared: ClassVar[None] = None  # a liar might be the one to answer a restarted site
    kept: ClassVar[tuple[str, ...]] = ("dictionary", "done")
    baseline: ClassVar = plain_ksvd

    kind: str = "robust_ksvd"
    iterations: Count = Field(50, description="Rounds of coding and moving every atom.")
    tolerate: int = Field(ge=0, description="The most liars among any site's neighbours.")
    momentum: float = Field(0.5, ge=0, lt=1, description="The share of a move that is repeated.")

    def start(self, site: Site, atoms: np.ndarray) -> dict[str, Any]:
        return {"last_move": 0}

    async def iterate(self, site: Site, link: Site, state: State, t: int) -> None:
        atoms = state.dictionary
        codes = self.pursue(site.data, atoms)
        await site.compute(codes.flops + 4 * atoms.size * (len(site.in_neighbors) + 1) ** 2)
        pull, usage = codes.pull()
        usage = await self.agreed(link, usage, (t, 0))
        step = pull / np.where(usage > 0, usage, np.inf)[:, None]  # an unused atom takes none
        target = await self.agreed(link, atoms + step, (t, 1))
        state.dictionary = unit_or(target + self.momentum * state.last_move, atoms)
        state.last_move = state.dictionary - atoms

    async def agreed(self, site: Site, own: np.ndarray, step: tuple[int, int]) -> np.ndarray:
        heard = nearest_neighbor_mixing(await site.gather(own, step=step), self.tolerate)
        return trimmed_mean(heard, self.tolerate)

    def check(self, topology: Topology, task: Representation) -> list[str]:
        heard = [np.diff(stage.in_starts) for stage in topology.stages or [topology]]
        fewest = np.min(heard, axis=0)
        if (least := int(fewest.min())) < 2 * self.tolerate:
            raise InputError(
                f"to outvote {self.tolerate} liars a site must hear {2 * self.tolerate} others, "
                f"but site {topology.ids[fewest.argmin()]!r} hears {least}; lower it to "
                f"{least // 2}, or add links",
                "tolerate",
            )
        return super().check(topology, task)

    def traffic(self, topology: Topology, task: Representation) -> Traffic:
        usage = Traffic.of_rounds(topology, self.iterations, self.atoms)
        return usage + Traffic.of_rounds(topology, self.iterations, self.atoms * task.dim)

    def memory(self, topology: Topology, task: Representation) -> float:
        return super().memory(topology, task) + 8 * topology.links * self.atoms * task.dim
