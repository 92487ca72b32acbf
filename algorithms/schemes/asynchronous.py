"""Asynchronous K-SVD: each site works at its own pace, with whatever it has heard."""

from __future__ import annotations

import asyncio
import statistics
from typing import Any, ClassVar, NamedTuple

import numpy as np
from pydantic import Field

from algorithms.coding.atoms import unit_or
from algorithms.common.dictionary import State
from algorithms.common.renewal import Merge
from algorithms.review.ksvd import plain_ksvd
from algorithms.schemes.all_atoms import AllAtoms
from algorithms.tasks.representation import Representation
from netsim import Count, Duration, Site, Topology
from netsim.protocols import Traffic


class News(NamedTuple):
    step: int  # the sender's
    statistic: np.ndarray
    sent_at: float
    heard_at: int  # this site's count of updates


class AsyncKSVD(AllAtoms):
    """K-SVD that waits for nobody, so that stragglers and lost messages hold up no one else."""

    synchronous: ClassVar[bool] = False
    shared: ClassVar[None] = None  # its neighbours' next messages bring it up to date
    kept: ClassVar[tuple[str, ...]] = ("dictionary", "done")
    baseline: ClassVar = plain_ksvd

    kind: str = "async_ksvd"
    iterations: Count = Field(120, description="Steps of a site that keeps up with its neighbours.")
    period: Duration | None = Field(
        None, description="The least time a step takes; by default a message's time on its links."
    )
    forget_after: Count = Field(30, description="Steps until a silent neighbour is forgotten.")

    def start(self, site: Site, atoms: np.ndarray) -> dict[str, Any]:
        period = self._period(site, atoms.nbytes)
        return {"last_move": 0, "period": period, "newest": {}, "updates": 0}

    async def iterate(self, site: Site, link: Site, state: State, t: int) -> int:
        atoms, due = state.dictionary, site.now + state.period
        codes = self.pursue(site.data, atoms)
        await site.compute(codes.flops + 2 * atoms.size * len(site.in_neighbors))
        pull, usage = codes.pull()
        own = pull + usage[:, None] * atoms
        site.broadcast((t, own))
        await asyncio.sleep(max(0, due - site.now))
        self._listen(site, state)
        heard = sum(site.weights[peer] * news.statistic for peer, news in state.newest.items())
        self.move(state, unit_or(site.weights[site.id] * own + heard, atoms))
        # A straggler skips ahead to where most of its neighbours are, and so ends with them.
        return 1 + max(t, statistics.median_low([n.step for n in state.newest.values()] or [0]))

    def _listen(self, site: Site, state: State) -> None:
        """Keep each neighbour's newest message, until it has been silent for too long."""
        newest, updates = state.newest, state.updates
        for sender, _, (step, statistic), sent_at in site.poll():
            if sender not in newest or sent_at >= newest[sender].sent_at:
                newest[sender] = News(step, statistic, sent_at, updates)
        state.newest = {p: n for p, n in newest.items() if updates - n.heard_at < self.forget_after}
        state.updates += 1

    def readings(self, site: Site, state: State) -> dict[str, Any]:
        ages = [site.now - news.sent_at for news in state.newest.values()]
        return {"staleness_s": statistics.fmean(ages or [0])}

    async def pool(self, site: Site, link: Site, own: bytes, merge: Merge, done: int) -> bytes:
        """After a restart, no neighbour would come to a round."""
        return own if site.incarnation else await super().pool(site, link, own, merge, done)

    def _period(self, site: Site, size: int) -> float:
        """Steps quicker than the links would mostly hear nothing new, and would fill queues."""
        if self.period is not None:
            return self.period
        delays = [site.prior.delay(site.id, peer, size) for peer in site.neighbors]
        return max(delays, default=0)

    def traffic(self, topology: Topology, task: Representation) -> Traffic:
        """A ceiling, which is met if no site falls behind."""
        messages = self.iterations * topology.links
        steps = Traffic(messages, 8 * (self.atoms * task.dim + 1) * messages, exact=False)
        return steps + self.pooling_traffic(topology, task.dim)

    def memory(self, topology: Topology, task: Representation) -> float:
        return super().memory(topology, task) + 8 * topology.links * self.atoms * task.dim
