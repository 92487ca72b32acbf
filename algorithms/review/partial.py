"""A block of the dictionary at each site (Chen, Towfic and Sayed): the review's (18-22)."""

from __future__ import annotations

import math
from typing import Any, ClassVar, Literal

import numpy as np
from pydantic import Field

import netsim
from algorithms.coding.lasso import relative_penalty, soft, squared_norm
from algorithms.common.learner import State
from algorithms.dictionary import DictionaryLearner
from algorithms.review.networked import Penalty, ball, largest, taper
from algorithms.review.online import OnlineLearner
from algorithms.tasks.blocks import Blocks, owners
from netsim import Count, Site, Topology
from netsim.protocols import Channel, Traffic

DUAL_STEP = {"exact": 1.8, "plain": 1.0}
ENOUGH = 2.5  # rounds over N L, the dual problem's condition number, at those steps
TOO_FEW = 1.5  # R mu / N; an error in nu falls by the exponential of this
MIXING = 12  # rounds times the spectral gap, for the dual variable to spread


class Partial(OnlineLearner):
    """Sites code each batch together, by diffusion on the dual, then each updates its own atoms.

    A message lost in one direction biases the codes of that batch. `reliable` prevents that.
    """

    task: ClassVar[type[netsim.Task]] = Blocks
    shared: ClassVar[tuple[str, ...]] = ()
    kept: ClassVar[tuple[str, ...]] = ("dictionary",)  # its block, which nobody else has

    kind: str = "partial"
    iterations: Count = Field(400, description="Batches that the network codes.")
    batch: Count = Field(
        50, description="The samples that the whole network takes in each iteration."
    )
    diffusion: Literal["exact", "plain"] = Field(
        "exact", description="`plain` is the review's form, whose codes are biased."
    )
    rounds: Count | None = Field(
        None,
        description="The rounds that code each batch; by default as the sizes and the graph "
        "require.",
    )
    dual_step: float | None = Field(
        None,
        gt=0,
        lt=2,
        description="The step size in coding, times the problem's curvature. By default 1.8, or 1 "
        "if plain.",
    )
    step: float = Field(0.3, ge=0, description="The step size of the dictionary.")
    penalty: Penalty = None
    l2: float = Field(0.5, gt=0, description="The l2 weight on the codes, which makes them unique.")

    def start(self, site: Site, atoms: np.ndarray) -> dict[str, Any]:
        return {"dictionary": atoms[owners(self.atoms, site.n_sites) == site.index]}

    async def iterate(self, site: Site, link: Channel, state: State, t: int) -> None:
        block, observed = state.dictionary, await self.observe(site, t)
        codes, nu = await self.code(site, link, observed, block, t)
        state.dictionary = ball(block + self.step * taper(t, self.iterations) * codes.T @ nu)

    async def observe(self, site: Site, t: int) -> np.ndarray:
        """theta y for batch t. Without a common stream, sites take turns to supply a sample."""
        feed, first = site.data, t * self.batch
        turns = 1 if feed.observers else site.n_sites
        place = (site.index - first) % turns
        observed = np.zeros((self.batch, feed.dim))
        own = observed[place::turns]
        samples, _ = await feed.take(site, (first + place) // turns, len(own))
        own[: len(samples)] = feed.share * samples
        return observed

    async def code(
        self, site: Site, link: Channel, observed: np.ndarray, block: np.ndarray, t: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """This site's part of each sample's code, and nu, which tends to the sample's residual."""
        sites, dim = site.n_sites, block.shape[1]
        l1 = relative_penalty(self.penalty, dim)
        curvature = 1 / sites + await largest(site, link, squared_norm(block), (t, 0)) / self.l2
        mu = (self.dual_step or DUAL_STEP[self.diffusion]) / curvature
        rounds = self.rounds or self.default_rounds(sites, dim, site.prior.spectrum[1])
        if rounds * mu / sites < TOO_FEW:
            site.warn(
                f"{rounds} rounds are too few for the codes to settle; raise algorithm.rounds"
            )
        await site.compute(4 * self.batch * block.size * (rounds + 1))
        nu = before = np.zeros_like(observed)
        for number in range(rounds):
            codes = soft(nu @ block.T, l1) / self.l2  # (21)
            psi = nu - mu * (nu / sites - observed + codes @ block)  # a gradient step on (19)
            if self.diffusion == "plain":
                nu = await link.mix(psi, step=(t, 1, number))
            else:
                phi, before = psi + nu - before, psi
                nu = (phi + await link.mix(phi, step=(t, 1, number))) / 2
        return soft(nu @ block.T, l1) / self.l2, nu

    def default_rounds(self, sites: int, dim: int, second_eigenvalue: float) -> int:
        """The same for every batch, so it assumes the largest block's norm: a random block's."""
        size = math.ceil(self.atoms / sites)
        norm = min(size, 0.9 * (1 + math.sqrt(size / dim)) ** 2)
        to_settle = ENOUGH * (1 + sites * norm / self.l2)
        if self.dual_step:
            to_settle *= DUAL_STEP[self.diffusion] / self.dual_step
        return round(max(to_settle, MIXING / max(1 - second_eigenvalue, 1e-6)))

    def _rounds(self, topology: Topology, task: Any) -> int:
        return self.rounds or self.default_rounds(topology.sites, task.dim, topology.mixing.highest)

    def sent(self, topology: Topology, task: Any) -> Traffic:
        coding = Traffic.of_rounds(topology, self._rounds(topology, task), self.batch * task.dim)
        return self.iterations * (coding + Traffic.of_rounds(topology, topology.diameter, 1))

    def rounds_to_agree(self, topology: Topology, task: Any) -> tuple[str, int]:
        return "rounds", self._rounds(topology, task)

    def taken(self, sites: int, iterations: int) -> int:
        return iterations * self.batch // sites

    def memory(self, topology: Topology, task: Any) -> float:
        """The sites share one dictionary, but each holds nu and its like for the whole batch."""
        at_a_site = 8 * self.batch * task.dim
        return 8 * (topology.sites * (at_a_site + self.atoms * task.dim) + self.atoms**2)

    def baseline(self, name: str, task: Any) -> DictionaryLearner:
        """Centralized, one site holds every block. Local, a site has just its own."""
        sites = len(task.setting.sites)
        changes = {"batch": self.batch, "rounds": None}
        if name == "local":
            changes["atoms"] = math.ceil(self.atoms / sites)
            if task.rate and not task.observers:
                changes["batch"] = math.ceil(self.batch / sites)
        return super().baseline(name, task).model_copy(update=changes)
