"""The `consensus:` block: interchangeable ways for every site to learn the network's mean."""

from __future__ import annotations

import math
from collections.abc import AsyncIterator, Awaitable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from dataclasses import replace
from typing import ClassVar

import numpy as np
from pydantic import Field

from netsim.base.errors import InputError
from netsim.base.plugins import Plugin
from netsim.base.units import Count
from netsim.graphs.topology import Topology
from netsim.layers.reliable import Reliable
from netsim.protocols.gossip import chebyshev, chebyshev_loop, gossip, network_max, push_sum, recur
from netsim.protocols.iteration import Average, Looping
from netsim.protocols.traffic import Traffic
from netsim.protocols.tree import Tree
from netsim.site.recursion import Recursion
from netsim.site.site import Site
from netsim.site.steps import Step, as_step

TOO_MUCH, ENOUGH = 0.5, 0.1  # of the worst disagreement, left after one averaging


class Consensus(Plugin):
    """A way for sites to find the mean of their arrays.

    In your own algorithm, write `async with consensus.open(site) as average`, and then `await
    average(x, step)`.
    """

    family: ClassVar[str] = "consensus"
    default_kind: ClassVar[str | None] = "weighted"

    def open(self, site: Site) -> AbstractAsyncContextManager[Average]:
        """Start the protocol at a site. It is a context manager that gives an `Average`."""
        raise NotImplementedError

    def traffic(self, topology: Topology, floats: int) -> Traffic:
        """What one averaging of so many floats sends."""
        raise NotImplementedError

    def check(self, topology: Topology) -> list[str]:
        """Raise `InputError` if it can't work on this graph; return warnings."""
        if topology.directed:
            raise InputError(f"{self.kind} needs an undirected graph; use push_sum", "kind")
        return []


class _InRounds(Consensus):
    rounds: Count = Field(10, description="The rounds of messages in each averaging.")

    def traffic(self, topology: Topology, floats: int) -> Traffic:
        return Traffic.of_rounds(topology, self.rounds, floats)

    def rounds_for(self, topology: Topology, factor: float) -> int | None:
        return topology.mixing.rounds_for(factor)

    def check(self, topology: Topology) -> list[str]:
        super().check(topology)
        least = self.rounds_for(topology, TOO_MUCH)
        if least is None or self.rounds >= least:  # the topology itself warns of no gap
            return []
        given = f"{self.rounds} consensus rounds are" if self.rounds > 1 else "1 consensus round is"
        return [
            f"{given} too few for this graph, whose spectral gap is "
            f"{topology.mixing.gap:.2g}: {self.rounds_for(topology, ENOUGH):,} would cut "
            "disagreement tenfold, and consensus kind `tree` is exact"
        ]


class Weighted(_InRounds):
    """Repeated `mix`, as in the review. Under loss, sites agree on a biased mean."""

    kind: str = "weighted"
    tolerance: float | None = Field(
        None,
        gt=0,
        description="Stop early, once no site's value moves by more than this share in a round. "
        "Finding that out costs a network maximum each round.",
    )

    def open(self, site: Site) -> AbstractAsyncContextManager[Average]:
        mix, rounds = site.mix, self.rounds

        def steady_loop() -> Recursion:
            loop = Recursion("steady", rounds, tolerance=tolerance)
            return loop._replace(hops=site.prior.diameter, hop_phase="stopping_rule")

        async def until_steady(x: np.ndarray, step: Step | int) -> np.ndarray:
            step, x, loop = as_step(step), np.asarray(x), steady_loop()
            if loop.hops and x.dtype == float and x.size and site.port.recurs(loop):
                return await recur(site, loop, (*step, 0, 0), x)
            for number in range(rounds):
                before, x = x, await mix(x, 1, step=(*step, number, 0))
                moved = np.abs(x - before).max() / (np.abs(x).max() or 1)
                with site.phase(loop.hop_phase):
                    if await network_max(site, moved, step=(*step, number, 1)) <= tolerance:
                        break
            return x

        if tolerance := self.tolerance or 0:
            return nullcontext(Looping(site, until_steady, steady_loop))
        loop = Recursion("mix", rounds)
        return nullcontext(Looping(site, lambda x, step: mix(x, rounds, step=step), lambda: loop))

    def check(self, topology: Topology) -> list[str]:
        return [] if topology.directed and topology.averages else super().check(topology)

    def traffic(self, topology: Topology, floats: int) -> Traffic:
        traffic = super().traffic(topology, floats)
        if not self.tolerance:
            return traffic
        maxima = Traffic.of_rounds(topology, self.rounds * topology.diameter, 1)
        return replace(traffic + maxima, exact=False)


class Chebyshev(_InRounds):
    """Accelerated `mix`, which needs about the square root of its rounds.

    Sites must know the extreme eigenvalues of a fixed graph. Under loss it is biased, and may
    overshoot.
    """

    kind: str = "chebyshev"

    def open(self, site: Site) -> AbstractAsyncContextManager[Average]:
        def average(x: np.ndarray, step: Step | int) -> Awaitable[np.ndarray]:
            return chebyshev(site, x, self.rounds, step=step)

        return nullcontext(Looping(site, average, lambda: chebyshev_loop(site, self.rounds)))

    def rounds_for(self, topology: Topology, factor: float) -> int | None:
        lowest, highest = topology.mixing.lowest, topology.mixing.highest
        if highest - lowest < 1e-12:
            return 1
        rate = math.acosh(max(1, (2 - highest - lowest) / (highest - lowest)))
        return math.ceil(math.acosh(1 / factor) / rate) if rate else None

    def check(self, topology: Topology) -> list[str]:
        if topology.changes:
            raise InputError("chebyshev needs a graph that does not change", "kind")
        return super().check(topology)


class PushSum(_InRounds):
    """Running sums: exact in the limit under loss, duplication and reordering.

    The graph may be directed, or follow a schedule. Don't compress it: its sums grow, and their
    rounding errors with them.
    """

    kind: str = "push_sum"

    def open(self, site: Site) -> AbstractAsyncContextManager[Average]:
        def average(x: np.ndarray, step: Step | int) -> Awaitable[np.ndarray]:
            return push_sum(site, x, self.rounds, step=step)

        return nullcontext(Looping(site, average, lambda: Recursion("push_sum", self.rounds)))

    def traffic(self, topology: Topology, floats: int) -> Traffic:
        return super().traffic(topology, floats + 1)

    def check(self, topology: Topology) -> list[str]:
        _refuse_motion(self.kind, topology)
        return [] if topology.directed else super().check(topology)


class Gossip(Consensus):
    """Each round, each site averages with one neighbour, chosen at random.

    A lost answer biases the mean, and a site that was paused or slow never rejoins.
    """

    kind: str = "gossip"
    rounds: Count = Field(10, description="The calls that each site makes in an averaging.")

    def open(self, site: Site) -> AbstractAsyncContextManager[Average]:
        return nullcontext(lambda x, step: gossip(site, x, self.rounds, step=step))

    def traffic(self, topology: Topology, floats: int) -> Traffic:
        calls = self.rounds * int((topology.degree > 0).sum())
        return Traffic(2 * calls, calls * (16 * floats + 1), exact=False)


class ReliableWeighted(_InRounds):
    """`weighted` over acknowledgement and retry, so that loss costs traffic and no accuracy."""

    kind: str = "reliable"

    @asynccontextmanager
    async def open(self, site: Site) -> AsyncIterator[Average]:
        async with Reliable(site) as link:
            yield lambda x, step: link.mix(x, self.rounds, step=step)

    def traffic(self, topology: Topology, floats: int) -> Traffic:
        return super().traffic(topology, floats + 2).acknowledged()  # the step goes too

    def check(self, topology: Topology) -> list[str]:
        _refuse_motion(self.kind, topology)
        return super().check(topology)


class OverTree(Consensus):
    """The exact mean, up and down a spanning tree, reliably."""

    kind: str = "tree"

    @asynccontextmanager
    async def open(self, site: Site) -> AsyncIterator[Average]:
        async with Tree(site) as tree:
            furthest: Step = ()

            async def average(x: np.ndarray, step: Step | int) -> np.ndarray:
                nonlocal furthest
                step = as_step(step)
                while step >= furthest:
                    if tree.is_new:
                        furthest = await tree.agree(step, key=lambda step: step)
                    elif (mean := await tree.reduce((x, 1), _add, _divide)) is not None:
                        return mean
                return x.copy()  # the others are past this step

            yield average

    def traffic(self, topology: Topology, floats: int) -> Traffic:
        messages = 2 * (topology.sites - 1)
        return Traffic(messages, messages * (8 * floats + 4)).acknowledged()  # a count goes up

    def check(self, topology: Topology) -> list[str]:
        _refuse_motion(self.kind, topology)
        return super().check(topology)


def _refuse_motion(kind: str, topology: Topology) -> None:
    if topology.moves:
        raise InputError(f"{kind} needs neighbours that stay, and these sites move", "kind")


def _add(shares: list[tuple[np.ndarray, int]]) -> tuple[np.ndarray, int]:
    values, counts = zip(*shares, strict=True)
    return np.sum(values, axis=0), sum(counts)


def _divide(total: tuple[np.ndarray, int]) -> np.ndarray:
    return total[0] / total[1]
