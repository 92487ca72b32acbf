"""Cloud K-SVD (Raja and Bajwa): K-SVD whose atoms come from a distributed power method."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

import numpy as np
from pydantic import Field, SerializeAsAny

from algorithms.coding import compiled
from algorithms.coding.atoms import turn, unit
from algorithms.coding.codes import Codes
from algorithms.common.learner import State
from algorithms.common.renewal import Merge, Renewing
from algorithms.review.ksvd import KSVD
from algorithms.tasks.representation import Representation
from netsim import Count, InputError, Site, Topology
from netsim.protocols import Average, Consensus, Traffic, Weighted, iterate, network_max


class CloudKSVD(KSVD):
    """The review's Algorithm 1: the power method finds each atom, with averaging at each step."""

    shared: ClassVar[str] = "dictionary"

    kind: str = "cloud_ksvd"
    power_iterations: Count = Field(
        15, description="Steps of the power method for each atom: the review's Tp."
    )
    power_tolerance: float | None = Field(
        None, gt=0, description="Stop the power method once no site's vector turns by more."
    )
    consensus: SerializeAsAny[Consensus] = Field(
        default_factory=Weighted, description="How sites average in each step."
    )
    warm_start: bool = Field(False, description="Start the power method at the current atom.")

    async def iterate(self, site: Site, average: Average, state: State, t: int) -> None:
        """Steps 3 to 20."""
        atoms = state.dictionary
        codes = await self.sparse_code(site, atoms)
        starts, reference = self.random_starts(site, t, atoms), self.reference(site)
        for k in range(self.atoms):
            error = codes.error_without(k)
            evidence = self.evidence(k, atoms, codes, error)
            q = atoms[k] if self.warm_start else starts[k]
            z = await self.power_method(site, average, evidence, q, t, k)
            # A warm z keeps its own sign, so that atoms left opposed by a partition agree again.
            atoms[k] = self.new_atom(z, atoms[k], starts[k], z if self.warm_start else reference)
            codes.refit(k, atoms[k], error)

    async def power_method(
        self, site: Site, average: Average, error: np.ndarray, z: np.ndarray, t: int, k: int
    ) -> np.ndarray:
        """From z towards the top eigenvector of the sum of the sites' M = error.T @ error.

        Step 15 is left out: step 16 normalises it away.
        """
        multiply = _Multiply(compiled().power_step, error)
        await site.compute(4 * error.size * (self.power_iterations + 1))
        if not self.power_tolerance:
            return await iterate(average, multiply, z, self.power_iterations, step=(t, k))
        for power in range(self.power_iterations):
            multiply(z, product := np.empty_like(z))
            q, z = z, await average(product, (t, k, power, 0))
            if await _largest_turn(site, q, z, (t, k, power, 1)) <= self.power_tolerance:
                break
        return z

    async def sparse_code(self, site: Site, atoms: np.ndarray) -> Codes:
        codes = self.code(site.data, atoms)
        await site.compute(codes.flops)
        return codes

    def connect(self, site: Site) -> AbstractAsyncContextManager[Average]:
        return self.consensus.open(site)

    async def converged(self, site: Site, before: np.ndarray, after: np.ndarray, t: int) -> bool:
        if self.tolerance is None:
            return False
        return await _largest_turn(site, before, after, (t, self.atoms)) <= self.tolerance

    async def pool(self, site: Site, link: Any, own: bytes, merge: Merge, done: int) -> bytes:
        return await Renewing.pool(self, site, site, own, merge, done)

    def check(self, topology: Topology, task: Representation) -> list[str]:
        warnings = super().check(topology, task)
        try:
            return warnings + self.consensus.check(topology)
        except InputError as error:
            raise error.under("consensus") from None

    def traffic(self, topology: Topology, task: Representation) -> Traffic:
        averagings = self.iterations * self.atoms * self.power_iterations
        traffic = averagings * self.consensus.traffic(topology, task.dim)
        if not self.power_tolerance:  # `iterate` wakes a site once for each atom
            traffic = replace(traffic, calls=traffic.calls // self.power_iterations)
        traffic += self.pooling_traffic(topology, task.dim)
        maxima = bool(self.tolerance) * self.iterations + bool(self.power_tolerance) * averagings
        if not maxima:
            return traffic
        traffic += Traffic.of_rounds(topology, maxima * topology.diameter, 1)
        return replace(traffic, exact=False)


class _Multiply(partial):
    """From z to M z / |z|."""

    @staticmethod
    def stacked(each: Sequence[_Multiply]) -> partial:
        """See `netsim.protocols.iterate`."""
        errors = [multiply.args[0] for multiply in each]
        starts = np.cumsum([0, *map(len, errors)])
        return partial(compiled().power_steps, np.concatenate(errors), starts)


async def _largest_turn(site: Site, before: np.ndarray, after: np.ndarray, step: tuple) -> float:
    """For the stopping rules: the most that any row has turned at any site."""
    with site.phase("stopping_rule"):
        return await network_max(site, turn(unit(before), unit(after)), step=step)
