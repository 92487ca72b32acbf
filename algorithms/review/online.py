"""What the online methods share. On batch data, each site plays its own samples as a stream."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np
from pydantic import Field

import netsim
from algorithms.common.learner import State
from algorithms.data.stream_feed import Feed
from algorithms.dictionary import DictionaryLearner
from algorithms.review.networked import NetworkedLearner
from algorithms.tasks.online import CLOCK, Online
from netsim import Count, Site, Topology

RECENT = 10  # samples for each atom, from which a site judges how much it is needed


class OnlineLearner(NetworkedLearner):
    """Each iteration takes one batch from `site.data`, a `Feed`."""

    task: ClassVar[type[netsim.Task]] = Online

    batch: Count = Field(5, description="The samples that a site takes in each iteration.")

    def sample_length(self, site: Site) -> int:
        return site.data.dim

    async def samples_seen(self, site: Site, done: int) -> np.ndarray:
        """The latest few for each atom. At the start, it waits for one for each."""
        taken = self.taken(site.n_sites, done)
        count = min(taken, RECENT * self.atoms) or self.atoms
        return (await site.data.take(site, max(0, taken - count), count))[0]

    def readings(self, site: Site, state: State) -> dict[str, Any]:
        feed: Feed = site.data
        lag = {"lag_s": feed.lag} if feed.rate else {}
        return {**lag, CLOCK: site.now} if feed.drift else lag

    def check(self, topology: Topology, task: Any) -> list[str]:
        warnings = super().check(topology, task)
        sizes = [len(task.data.local[index]) for index in task.sources]
        taken = self.taken(topology.sites, self.iterations)
        held, used = sum(sizes), sum(min(size, taken) for size in sizes)
        if not task.rate and 2 * used < held:
            warnings.append(
                f"{self.kind} will see only {used:,} of the {held:,} training samples; "
                "raise algorithm.iterations or algorithm.batch"
            )
        return warnings

    def taken(self, sites: int, iterations: int) -> int:
        """How many samples a site takes in so many iterations."""
        return iterations * self.batch

    def memory(self, topology: Topology, task: Any) -> float:
        at_a_site = 8 * self.batch * (task.dim + self.atoms) + 3 * self.atoms**2
        return super().memory(topology, task) + 8 * topology.sites * at_a_site

    def baseline(self, name: str, task: Any) -> DictionaryLearner:
        """A batch as large as the network's, unless the site would have to wait for it."""
        streams = 1 if name == "local" and task.rate else len(task.sources) or 1
        return super().baseline(name, task).model_copy(update={"batch": streams * self.batch})
