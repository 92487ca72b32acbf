"""Online dictionary learning by distributed RLS (Chouvardas and others): the review's (10-13)."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from algorithms.coding.atoms import unit_or
from algorithms.common.learner import State
from algorithms.common.renewal import Renewing
from algorithms.dictionary import DictionaryLearner
from algorithms.review.networked import largest, neighbors_weight
from algorithms.review.online import OnlineLearner
from netsim import Count, Site, Topology
from netsim.protocols import Channel, Traffic

PRIOR = 0.1  # the weight of the random start, which is forgotten like a sample
REMEMBERED = 10  # samples for each atom, in the whole network, at the default forgetting


class DRLS(OnlineLearner, Renewing):
    """Sites keep discounted statistics of their codes, and solve for one dictionary by ADMM.

    A message lost in one direction puts the multipliers' sum off zero, which biases the dictionary
    until it is forgotten. `reliable` prevents that.
    """

    shared: ClassVar[tuple[str, ...]] = ("dictionary", "streams")
    kept: ClassVar[tuple[str, ...]] = ("multiplier",)  # the neighbours' multipliers balance it

    kind: str = "drls"
    iterations: Count = Field(400, description="Batches that each site takes.")
    batch: Count = Field(5, description="The samples that a site takes in each iteration.")
    rounds: Count = Field(5, description="The rounds of ADMM after each batch.")
    forgetting: float | None = Field(
        None,
        gt=0,
        le=1,
        description="The factor by which each new sample discounts the earlier ones. By default "
        "the network remembers about 10 samples for each atom, and the factor is at least 0.9.",
    )

    def start(self, site: Site, atoms: np.ndarray) -> dict[str, Any]:
        zeros = {name: np.zeros_like(atoms) for name in ("p", "gap", "multiplier")}
        return {**zeros, "phi": 0, "first": atoms.copy(), "streams": 0.0}

    async def begin(self, site: Site, link: Channel, state: State) -> None:
        await super().begin(site, link, state)
        state.estimate = state.dictionary  # of the least-squares atoms, which have any length
        state.streams = state.streams or await count_streams(site, link, (state.done, 0))

    async def iterate(self, site: Site, link: Channel, state: State, t: int) -> None:
        (z, prior, c), degree = self.weights(site, state.streams, t), neighbors_weight(site)
        samples, _ = await site.data.take(site, t * self.batch, self.batch)
        state.multiplier *= z  # it balances the statistics, so it is forgotten with them
        x = await self.sparse_code(site, samples, state.dictionary)
        state.phi = z * state.phi + site.data.share * x.T @ x  # (11)
        state.p = z * state.p + site.data.share * x.T @ samples
        inverse = np.linalg.inv(state.phi + (prior + c * degree) * np.eye(self.atoms))
        for number in range(self.rounds):
            state.multiplier += c / 2 * state.gap  # (12)
            pull = c * (degree * state.estimate - state.gap / 2)  # (13), with the next line
            state.estimate = inverse @ (state.p + prior * state.first - state.multiplier + pull)
            state.gap = state.estimate - await link.mix(state.estimate, step=(t, 1, number))
        state.dictionary = unit_or(state.estimate, state.dictionary)
        self.warn_if_apart(site, t, state.gap, state.estimate, "raise algorithm.rounds")

    def weights(self, site: Site, streams: float, t: int) -> tuple[float, float, float]:
        """At batch t: of the earlier batches, of the first dictionary, and c, of disagreement."""
        z = (self.forgetting or max(0.9, 1 - streams / (REMEMBERED * self.atoms))) ** self.batch
        prior = PRIOR * z ** (t + 1) + 1e-9
        remembered = self.batch * (t + 1 if z == 1 else (1 - z ** (t + 1)) / (1 - z))
        return z, prior, remembered * streams / site.n_sites / self.atoms + prior

    async def sparse_code(self, site: Site, samples: np.ndarray, atoms: np.ndarray) -> np.ndarray:
        """Also spends the time of the inverse and of the rounds that follow."""
        codes, (size, dim) = self.pursue(samples, atoms), atoms.shape
        await site.compute(codes.flops + 2 * size**2 * (size + self.rounds * dim))
        return codes.dense()

    def replace(self, state: State, k: int, atom: np.ndarray) -> None:
        state.dictionary[k] = state.estimate[k] = state.first[k] = atom
        state.phi[k] = state.phi[:, k] = state.p[k] = state.gap[k] = state.multiplier[k] = 0

    def sent(self, topology: Topology, task: Any) -> Traffic:
        counting = Traffic.of_rounds(topology, 4 * topology.diameter, 1)
        return self.rounds * super().sent(topology, task) + counting

    def rounds_to_agree(self, topology: Topology, task: Any) -> tuple[str, int]:
        return "rounds", self.rounds * self.iterations

    def baseline(self, name: str, task: Any) -> DictionaryLearner:
        alone: Any = super().baseline(name, task)
        if self.forgetting:  # as much is forgotten in an iteration as in the network
            zeta = self.forgetting ** (self.batch / alone.batch)
            return alone.model_copy(update={"forgetting": zeta})
        return alone


async def count_streams(site: Site, link: Channel, step: tuple[int, ...]) -> float:
    """About how many distinct streams feed the network. Every site gets the same estimate."""
    with site.phase("network_max"):
        share = await link.mix(site.data.share, 3 * site.prior.diameter, step=(*step, 0))
    return max(1, site.n_sites * await largest(site, link, float(share), (*step, 1)))
