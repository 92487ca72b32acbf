"""Sites' proposals, combined so that a minority of liars does no harm."""

from __future__ import annotations

from typing import ClassVar

import numpy as np
from pydantic import Field

from algorithms.common.learner import State
from algorithms.common.needs import Need
from algorithms.models.sums import Sums
from algorithms.schemes.scheme import Momentum, Scheme
from algorithms.schemes.tree import at_one_site
from algorithms.tasks.representation import Representation
from netsim import Count, InputError, Site, Topology
from netsim.protocols import Traffic, nearest_neighbor_mixing, trimmed_mean


class Robust(Scheme):
    """For sites that don't trust each other's numbers. It needs a dense graph.

    Each site proposes the model that its own samples ask for, and takes a robust mean of its
    neighbours' proposals. A tree can't serve, since a liar would speak for its whole branch.
    """

    # A restarted site goes on from its own storage, since a liar might be the one to answer it.
    kept: ClassVar[tuple[str, ...]] = ("dictionary", "usage", "done")
    baseline: ClassVar = at_one_site

    kind: str = "robust"
    iterations: Count = Field(50, description="Rounds of coding and moving every direction.")
    tolerate: int = Field(ge=0, description="The most liars among any site's neighbours.")
    momentum: Momentum = 0.5

    def needs(self) -> set[Need]:
        return {"exact" if self.model.tallies else "whole"}

    async def iterate(self, site: Site, link: Site, state: State, t: int) -> None:
        comparing = 4 * state.dictionary.size * (len(site.in_neighbors) + 1) ** 2
        pull, usage = self.model.pull(await self.encode(site, site.data, state, comparing))
        state.usage = np.maximum(np.nan_to_num(await self.agreed(link, usage, (t, 0))), 0)
        proposal = state.dictionary + Sums(pull, state.usage).move()
        self.move(state, await self.agreed(link, proposal, (t, 1)), self.momentum)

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
        usage = Traffic.of_rounds(topology, self.iterations, self.model.size + self.model.tallies)
        return usage + Traffic.of_rounds(topology, self.iterations, self.model.size * task.dim)

    def memory(self, topology: Topology, task: Representation) -> float:
        return super().memory(topology, task) + 8 * topology.links * self.model.size * task.dim
