"""Bounded sums, a share of the noise at each site, and masks over a tree."""

from __future__ import annotations

import math
from typing import Any, ClassVar

import numpy as np
from pydantic import Field

import netsim
from algorithms.common.learner import State
from algorithms.common.needs import FOR_A_TREE, Need
from algorithms.models.bounded import Bounds, directions
from algorithms.models.sums import Sums
from algorithms.schemes.scheme import Scheme
from algorithms.schemes.tree import at_one_site
from algorithms.tasks.personal import Personal
from netsim import Count, Duration, InputError, Site, Topology
from netsim.protocols import Guarantee, PrivateSum, Traffic

SEARCH = 0.6  # the share of a run that takes long steps; the rest averages the noise away
GAIN = 1.2  # over `clip`, since clipped residuals understate the step
MOMENTUM = 0.7
CAUTION = 4  # noise in an atom's pull counts as this much usage, so rare atoms don't chase it
CHEAP, RUINOUS = 0.1, 0.5  # noise in one sum, relative to an average atom's usage


class Private(Scheme):
    """Differential privacy, and no centre to trust. Every row counts alike."""

    task: ClassVar[type[netsim.Task]] = Personal
    kept: ClassVar[tuple[str, ...]] = ("dictionary", "usage", "evidence")
    baseline: ClassVar = at_one_site

    kind: str = "private"
    iterations: Count = Field(40, description="Sums that share the budget, failed ones included.")
    epsilon: float = Field(gt=0, le=1000, description="The privacy loss of the whole run.")
    delta: float = Field(1e-6, ge=1e-20, lt=1, description="The allowance for a greater loss.")
    colluders: int = Field(1, ge=0, description="The most sites that may pool what they know.")
    rows_per_person: Count | None = Field(
        None, description="With `data.person`: each person counts for at most so many rows."
    )
    clip: float = Field(0.3, ge=0.1, le=1, description="The longest residual of a unit sample.")
    quorum: Count | None = Field(None, description="The fewest sites that go on; by default most.")
    patience: Duration = Field(60, description="How long sites wait for a quorum.")

    def needs(self) -> set[Need]:
        return {*FOR_A_TREE, "exact"}

    def ends_alike(self) -> bool:
        return True

    def guarantee(self) -> Guarantee:
        return Guarantee(
            epsilon=self.epsilon,
            delta=self.delta,
            colluders=self.colluders,
            releases=self.iterations,
            unit="person" if self.rows_per_person else "row",
        )

    def start(self, site: Site, atoms: np.ndarray) -> dict[str, Any]:
        persons = getattr(site.data, "persons", None)
        if self.rows_per_person and persons is None:
            raise InputError("needs data.person, to say whose each row is", "rows_per_person")
        bounds = self._bounds(self.rows_per_person or getattr(site.data, "rows_per_person", 1))
        own = {"rows": directions(site.data), "persons": persons, "bounds": bounds}
        return super().start(site, atoms) | own | {"evidence": 0}

    def connect(self, site: Site) -> PrivateSum:
        return PrivateSum(site, self.guarantee(), quorum=self.quorum, patience=self.patience)

    async def iterate(self, site: Site, secure: PrivateSum, state: State, t: int) -> int:
        try:
            await self._next_sum(site, secure, state)
            done = secure.attempts
        except TimeoutError as error:
            site.warn(f"{self.kind} stopped early: {error}; see algorithm.quorum")
            done = self.iterations
        state.epsilon_spent = secure.epsilon_spent
        return done

    def readings(self, site: Site, state: State) -> dict[str, Any]:
        return super().readings(site, state) | {"epsilon_spent": state.epsilon_spent}

    async def _next_sum(self, site: Site, secure: PrivateSum, state: State) -> None:
        """Try until a sum succeeds or the budget is spent."""
        while secure.is_new or not secure.is_spent:
            if secure.is_new:
                await self._agree(site, secure, state)
                continue
            codes = await self.encode(site, state.rows, state)
            if (total := await secure.sum(state.bounds.sums(codes, state.persons))) is not None:
                self._step(site, state, total, secure.deviation, secure.attempts - 1)
                state.evidence += secure.members
                return

    async def _agree(self, site: Site, secure: PrivateSum, state: State) -> None:
        """When trees merge, the one whose dictionary most sites have added to prevails."""
        learned = (state.dictionary.astype("f4"), state.usage) if state.evidence else None
        with site.phase("catch_up"):
            state.evidence, best = await secure.agree((state.evidence, learned), lambda p: p[0])
        if best is not None:
            state.dictionary = self.model.settled(best[0].astype(float), state.dictionary)
            state.usage = best[1]
        state.last_move = 0 * state.dictionary

    def _step(self, site: Site, state: State, total: np.ndarray, noise: float, t: int) -> None:
        """From released values alone, so it costs no privacy, and all sites do the same."""
        pull, usage = state.bounds.split(total)
        state.usage = 0.6 * state.usage + 0.4 * usage if state.evidence else usage
        caution = CAUTION * noise * state.bounds.pull * math.sqrt(pull.shape[1])
        step = GAIN / self.clip * Sums(pull, np.maximum(state.usage, 0) + caution).move()
        settled = ((t + 1) / self.iterations - SEARCH) / (1 - SEARCH)
        move = step / (1 + 6 * settled) if settled > 0 else step + MOMENTUM * state.last_move
        state.dictionary = self.model.settled(state.dictionary + move, state.dictionary)
        state.last_move = move
        if t > 2 and settled <= 0:
            self.split(site, state, t)  # to renew them from samples would publish those

    def _bounds(self, rows_per_person: int) -> Bounds:
        if bounds := self.model.bounds(self.clip, rows_per_person):
            return bounds
        raise InputError(
            f"{self.model.kind} has no `bounds`, so nothing limits how far one person moves its "
            "sums, and no noise could hide them",
            "model",
        )

    def check(self, topology: Topology, task: Personal) -> list[str]:  # type: ignore[override]
        warnings, _ = super().check(topology, task), self._bounds(task.rows_per_person)
        if (self.quorum or 0) > topology.sites:
            raise InputError(f"is more than the {topology.sites} sites that there are", "quorum")
        task.check_persons()
        if self.init:
            warnings.append("the guarantee does not cover what algorithm.init says of the data")
        if task.is_whole and self.delta * sum(task.units) >= 1:
            warnings.append(
                f"algorithm.delta is so large that publishing one of the {sum(task.units):,} "
                f"{task.guarantee().unit}s outright would satisfy it"
            )
        if task.is_whole and self._noise_level(topology, task) > CHEAP:
            warnings.append(self._verdict(topology, task))
        return warnings

    def remarks(self, topology: Topology, task: Personal) -> list[str]:
        enough = task.is_whole and self._noise_level(topology, task) <= CHEAP
        return [self._verdict(topology, task)] if enough else []

    def _noise_level(self, topology: Topology, task: Personal) -> float:
        """About how far the noise of one sum would turn an average atom, in radians."""
        deviation = self.guarantee().noise(topology.sites) * math.sqrt(topology.sites)
        usage = max(task.counted_rows, 1) / self.model.size
        return deviation * self._bounds(task.rows_per_person).pull * math.sqrt(task.dim) / usage

    def _verdict(self, topology: Topology, task: Personal) -> str:
        level, rows = self._noise_level(topology, task), task.counted_rows
        facts = f"noise is {level:.0%} of an average atom's evidence from {rows:,} rows"
        if level <= CHEAP:
            return f"The data is enough for epsilon {self.epsilon:g}: {facts}."
        cost = "learning alone may be better" if level > RUINOUS else "expect a higher error"
        needed = float(f"{level / CHEAP * max(rows, 1):.2g}")
        return (
            f"the data is too little for epsilon {self.epsilon:g}: {facts}, so {cost}; it takes "
            f"about {needed:,.0f} rows, or fewer atoms, or a greater epsilon"
        )

    def traffic(self, topology: Topology, task: Personal) -> Traffic:
        return PrivateSum.traffic(topology.sites, self.model.size * (task.dim + 1), self.iterations)
