"""What the methods that work in rounds between neighbours share, so that each is only its steps."""

from __future__ import annotations

from contextlib import AbstractAsyncContextManager
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from algorithms.coding.lasso import fista, fista_bytes, fista_flops, penalties
from algorithms.common.learner import State
from algorithms.common.needs import Need
from algorithms.common.renewal import Renewing, Sampling
from algorithms.dictionary import DictionaryLearner
from netsim import Count, Site, Topology
from netsim.protocols import Channel, Traffic, channel, network_max

APART = 0.1  # the relative distance from its neighbours' average at which a site warns
Penalty = Annotated[
    float | None,
    Field(
        gt=0,
        lt=1,
        description="The lasso's l1 weight, as a share of the sample's norm. "
        "By default 1.2 over the square root of a sample's length.",
    ),
]


def taper(iteration: int, iterations: int) -> float:
    """1 for the first half of a run, then falling to zero, so that sites come to agree."""
    return min(1, 2 * (iterations - iteration) / iterations)


def ball(atoms: np.ndarray) -> np.ndarray:
    """Rows projected on the unit ball."""
    return atoms / np.maximum(1, np.linalg.norm(atoms, axis=1, keepdims=True))


async def largest(site: Site, link: Channel, value: float, step: tuple[int, ...]) -> float:
    """The network's maximum, counted in a phase of its own."""
    with site.phase("network_max"):
        return await network_max(site, value, step=step, over=link)


def neighbors_weight(site: Site) -> float:
    """The sum of its neighbours' weights: its degree in the weighted graph."""
    return 1 - site.weights[site.id]


class NetworkedLearner(DictionaryLearner, Sampling):
    """Its `link` makes rounds with neighbours, reliable ones if the user asks for that."""

    reliable: bool = Field(False, description="Acknowledge and resend, so that nothing is lost.")

    def connect(self, site: Site) -> AbstractAsyncContextManager[Channel]:
        return channel(site, reliable=self.reliable)

    def warn_if_apart(self, site: Site, t: int, gap: np.ndarray, x: np.ndarray, cure: str) -> None:
        """After the last iteration. `gap` is the site's `x` less what `mix` made of it."""
        allowed = APART * neighbors_weight(site)
        if t + 1 == self.iterations and np.linalg.norm(gap) > allowed * np.linalg.norm(x) > 0:
            site.warn(f"neighbours still differed by more than {APART:.0%} at the end; {cure}")

    def sent(self, topology: Topology, task: Any) -> Traffic:
        """The traffic of the method's own messages."""
        return Traffic.of_rounds(topology, self.iterations, self.atoms * task.dim)

    def traffic(self, topology: Topology, task: Any) -> Traffic:
        traffic = self.sent(topology, task) + self.pooling_traffic(topology, task.dim)
        return traffic.acknowledged() if self.reliable else traffic

    def needs(self) -> set[Need]:
        return {"gapless", "undirected", "still"} if self.reliable else {"gapless", "undirected"}

    def check(self, topology: Topology, task: Any) -> list[str]:
        warnings = super().check(topology, task)
        key, rounds = self.rounds_to_agree(topology, task)
        needed = topology.mixing.time
        if topology.links and needed and rounds < needed:
            warnings.append(
                f"algorithm.{key} is too low for this graph: sites get {rounds:,} rounds to "
                f"agree in, and its mixing time is {needed:,}"
            )
        return warnings

    def rounds_to_agree(self, topology: Topology, task: Any) -> tuple[str, int]:
        """The parameter that sets how many rounds one agreement gets, and that number."""
        return "iterations", self.iterations

    def baseline(self, name: str, task: Any) -> DictionaryLearner:
        return self.model_copy(update={"reliable": False, "compression": None})


class LassoLearner(NetworkedLearner, Renewing):
    """Each iteration refines `state.codes`, the lasso codes of all the site's samples."""

    penalty: Penalty = None
    coding_steps: Count = Field(
        5, description="The steps of the solver FISTA that refine the codes in each iteration."
    )

    async def recode(self, site: Site, state: State) -> np.ndarray:
        """The time that it takes includes that of a gradient, which is about two more steps."""
        l1 = penalties(site.data, self.penalty)
        state.codes = fista(site.data, state.dictionary, l1, self.coding_steps, start=state.codes)
        await site.compute(fista_flops(site.data, state.dictionary, self.coding_steps + 2))
        return state.codes

    def replace(self, state: State, k: int, atom: np.ndarray) -> None:
        state.dictionary[k], state.codes[:, k] = atom, 0

    def memory(self, topology: Topology, task: Any) -> float:
        return super().memory(topology, task) + fista_bytes(task.training_samples, self.atoms)
