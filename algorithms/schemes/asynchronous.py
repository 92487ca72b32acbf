"""Each site works at its own pace, with whatever it has heard."""

from __future__ import annotations

import asyncio
import statistics
from typing import Any, ClassVar, NamedTuple

import numpy as np
from pydantic import Field

from algorithms.coding.atoms import unit_or
from algorithms.common.learner import State
from algorithms.common.needs import Need
from algorithms.common.renewal import Merge, Sampling
from algorithms.schemes.scheme import Momentum, Scheme
from algorithms.schemes.tree import at_one_site
from algorithms.tasks.representation import Representation
from netsim import Count, Duration, Site, Topology
from netsim.protocols import Traffic


class News(NamedTuple):
    step: int  # the sender's
    arrays: list[np.ndarray]  # its targets, each times its usage; then any usage that is read
    sent_at: float
    heard_at: int  # this site's count of updates


class Asynchronous(Scheme, Sampling):
    """It waits for nobody, so that stragglers and lost messages hold up no one else.

    Each site tells its neighbours where its samples would take the model, and goes to the weighted
    mean of the newest that it has heard.
    """

    synchronous: ClassVar[bool] = False
    kept: ClassVar[tuple[str, ...]] = ("dictionary", "usage", "done")
    baseline: ClassVar = at_one_site

    kind: str = "asynchronous"
    iterations: Count = Field(120, description="Steps of a site that keeps up with its neighbours.")
    momentum: Momentum = 0.5
    period: Duration | None = Field(
        None, description="The least time a step takes; by default a message's time on its links."
    )
    forget_after: Count = Field(30, description="Steps until a silent neighbour is forgotten.")

    def needs(self) -> set[Need]:
        return {"unscheduled", "exact"} if self.model.tallies else {"unscheduled"}

    def start(self, site: Site, atoms: np.ndarray) -> dict[str, Any]:
        period = self._period(site, atoms.nbytes)
        return super().start(site, atoms) | {"period": period, "newest": {}, "updates": 0}

    async def iterate(self, site: Site, link: Site, state: State, t: int) -> int:
        before, due = state.dictionary, site.now + state.period
        codes = await self.encode(site, site.data, state, 2 * before.size * len(site.in_neighbors))
        pull, usage = self.model.pull(codes)
        own = [pull + usage[: len(pull), None] * before, usage][: 1 + bool(self.model.tallies)]
        site.broadcast((t, *own))
        await asyncio.sleep(max(0, due - site.now))
        self._listen(site, state)
        mixed = [
            site.weights[site.id] * array
            + sum(site.weights[peer] * news.arrays[place] for peer, news in state.newest.items())
            for place, array in enumerate(own)
        ]
        if self.model.tallies:
            state.usage = np.maximum(mixed[1], 0)
        self.move(state, unit_or(mixed[0], before), self.momentum)
        # A straggler skips ahead to where most of its neighbours are, and so ends with them.
        return 1 + max(t, statistics.median_low([n.step for n in state.newest.values()] or [0]))

    def _listen(self, site: Site, state: State) -> None:
        """Keep each neighbour's newest finite message, until it has been silent for too long."""
        newest, updates = state.newest, state.updates
        for sender, _, (step, *arrays), sent_at in site.poll():
            is_newer = sender not in newest or sent_at >= newest[sender].sent_at
            if is_newer and all(np.isfinite(array).all() for array in arrays):
                newest[sender] = News(step, arrays, sent_at, updates)
        state.newest = {p: n for p, n in newest.items() if updates - n.heard_at < self.forget_after}
        state.updates += 1

    def readings(self, site: Site, state: State) -> dict[str, Any]:
        ages = [site.now - news.sent_at for news in state.newest.values()]
        return super().readings(site, state) | {"staleness_s": statistics.fmean(ages or [0])}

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
        model, messages = self.model, self.iterations * topology.links
        numbers = model.size * task.dim + 1 + (model.tallies and model.size + model.tallies)
        steps = Traffic(messages, 8 * numbers * messages, exact=False)
        return steps + self.pooling_traffic(topology, task.dim)

    def memory(self, topology: Topology, task: Representation) -> float:
        return super().memory(topology, task) + 8 * topology.links * self.model.size * task.dim
