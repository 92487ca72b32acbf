"""EXTRA-AO (Wai, Chang and Scaglione): the review's (8), as a gradient step with a multiplier."""

from __future__ import annotations

from typing import Any, ClassVar, Literal

import numpy as np
from pydantic import Field

from algorithms.coding.lasso import fista, fista_flops, penalties, relative_penalty, squared_norm
from algorithms.common.learner import State
from algorithms.review.networked import LassoLearner, ball, largest
from netsim import Count, Site, Topology
from netsim.protocols import Channel, Traffic

FIRST_STEPS = 20  # of FISTA, for a site that has no codes yet
REFRESH = 10  # iterations between network maxima


class ExtraAO(LassoLearner):
    """Proximal coding alternates with EXTRA, whose sites agree exactly at a constant step size.

    A message lost in one direction leaves the multipliers' sum off zero for good, which biases
    the dictionary. `reliable` prevents that.
    """

    shared: ClassVar[tuple[str, ...]] = ("dictionary", "curvature")
    kept: ClassVar[tuple[str, ...]] = ("multiplier",)  # the neighbours' multipliers balance it

    kind: str = "extra_ao"
    iterations: Count = Field(200, description="Gradient steps, each with one round.")
    form: Literal["projected", "ridge"] = Field(
        "projected", description="What bounds the atoms: the unit ball, or a penalty on their size."
    )
    ridge: float = Field(
        1.0,
        ge=0,
        description="The weight of that penalty, in units of `penalty` times the energy of the "
        "site's samples over `atoms`.",
    )
    step: float = Field(0.5, gt=0, description="The step size times the largest site's curvature.")
    coding_steps: Count = Field(
        3, description="The steps of the solver FISTA that refine the codes in each iteration."
    )

    def start(self, site: Site, atoms: np.ndarray) -> dict[str, Any]:
        """The multiplier is Q over the step size, so it needs no rescaling when that falls."""
        return {"curvature": 0.0, "multiplier": np.zeros_like(atoms)}

    async def begin(self, site: Site, link: Channel, state: State) -> None:
        await super().begin(site, link, state)
        l1 = penalties(site.data, self.penalty)
        state.codes = fista(site.data, state.dictionary, l1, FIRST_STEPS)
        await site.compute(fista_flops(site.data, state.dictionary, FIRST_STEPS))

    async def iterate(self, site: Site, link: Channel, state: State, t: int) -> None:
        samples, atoms, gamma = site.data, state.dictionary, self._gamma(site.data)
        codes = await self.recode(site, state)
        gradient = codes.T @ (codes @ atoms - samples) + gamma * atoms
        if t % REFRESH == 0:
            own = max(state.curvature, squared_norm(codes) + gamma)
            state.curvature = await largest(site, link, own, (t, 0))
        moved = await link.mix(atoms, step=(t, 1))
        gap = atoms - moved
        if state.curvature:  # or else no site that it heard of has a nonzero code
            moved = moved - self.step / state.curvature * (gradient + state.multiplier)
            state.multiplier += state.curvature / self.step * gap / 2
        state.dictionary = ball(moved) if self.form == "projected" else moved
        cure = "lower algorithm.step, or raise algorithm.iterations"
        self.warn_if_apart(site, t, gap, state.dictionary, cure)

    def replace(self, state: State, k: int, atom: np.ndarray) -> None:
        super().replace(state, k, atom)
        state.multiplier[k] = 0

    def _gamma(self, samples: np.ndarray) -> float:
        if self.form == "projected":
            return 0.0
        penalty = relative_penalty(self.penalty, samples.shape[1])
        return self.ridge * penalty * float(np.vdot(samples, samples)) / self.atoms

    def sent(self, topology: Topology, task: Any) -> Traffic:
        maxima = len(range(0, self.iterations, REFRESH)) * topology.diameter
        return super().sent(topology, task) + Traffic.of_rounds(topology, maxima, 1)

    def check(self, topology: Topology, task: Any) -> list[str]:
        warnings = super().check(topology, task)
        if self.form == "ridge":
            warnings.append(
                "the ridge form of extra_ao rewards deleting atoms, and loses many; "
                "algorithm.form: projected does not"
            )
        return warnings
