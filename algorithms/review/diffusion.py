"""Adapt-then-combine diffusion (Chainais and Richard): the review's (7)."""

from __future__ import annotations

from typing import Any

import numpy as np
from pydantic import Field

from algorithms.coding.atoms import unit_or
from algorithms.coding.lasso import squared_norm
from algorithms.common.learner import State
from algorithms.review.networked import LassoLearner, taper
from netsim import Count, Site
from netsim.protocols import Channel


class Diffusion(LassoLearner):
    """Each site takes a gradient step on its own lasso cost, then averages with its neighbours.

    A missing neighbour's weight stays with the site for that iteration, which does no lasting harm.
    """

    kind: str = "diffusion"
    iterations: Count = Field(100, description="Gradient steps, each followed by one round.")
    step: float = Field(
        1.0,
        gt=0,
        lt=2,
        description="The step size, relative to the squared spectral norm of the site's codes.",
    )

    def start(self, site: Site, atoms: np.ndarray) -> dict[str, Any]:
        return {"codes": None}

    async def iterate(self, site: Site, link: Channel, state: State, t: int) -> None:
        atoms, codes = state.dictionary, await self.recode(site, state)
        rate = self.step * taper(t, self.iterations) / (squared_norm(codes) or 1)
        adapted = atoms + rate * (codes.T @ (site.data - codes @ atoms))
        combined = await link.mix(adapted, step=(t,))
        state.dictionary = unit_or(combined, atoms)
        self.warn_if_apart(site, t, adapted - combined, adapted, "raise algorithm.iterations")
