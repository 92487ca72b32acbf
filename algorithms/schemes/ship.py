"""The simple rival of every method: send samples to one site, and learn there."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import networkx as nx
import numpy as np
from pydantic import Field

from algorithms.coding.atoms import unit
from algorithms.coding.packing import pack, unpack
from algorithms.common.learner import Learner, State
from algorithms.data.rows import Rows
from algorithms.models.model import Model
from algorithms.models.visit import Cargo
from algorithms.schemes.relay import LEAST_STOPS, Relay
from algorithms.schemes.visiting import SCALES, Visiting, encoded, trial_rows
from algorithms.tasks.representation import Representation
from netsim import Count, InputError, Site, Size, Topology
from netsim.protocols import Encoded, Traffic, Tree

TRIAL = 500  # rows from which a site estimates the energy and the packed size of them all
OWN_ROWS = 10_000  # that the collector uses at least, since they cost nothing
ENOUGH = 100  # samples for each atom, with which shipping has matched the relay in our trials
FINEST = 4  # the most by which spare bytes divide the rounding step


class Allotment(NamedTuple):
    share: float  # of each site's rows
    step: float  # to which they are rounded
    allowance: float  # bytes for the rows and the model, counted at every hop


class Ship(Visiting):
    """Sites send a rounded random share of their samples to one site, which learns from them."""

    kind: str = "ship"
    iterations: Count = Field(1, description="It has no effect: samples are sent once.")
    budget: Size | None = Field(
        None, description="For the whole run, on the wire. By default every sample is sent."
    )
    noise: float = Field(
        0.04,
        gt=0,
        le=1,
        description="The share of the samples' energy, less any offset, that rounding may add.",
    )

    def connect(self, site: Site) -> Tree:
        return Tree(site, self.model.size * self.sample_length(site))

    async def iterate(self, site: Site, tree: Tree, state: State, t: int) -> int:
        while not (result := await self._attempt(site, tree)):
            pass
        self.receive(site, state, result)
        return self.iterations

    async def _attempt(self, site: Site, tree: Tree) -> bytes | None:
        """The encoded model, or None if the tree changed and all must start again."""
        rows, tree.is_new = Rows.of(site.data), False
        with site.phase("plan"):
            if not (agreed := await self._plan(site, tree, rows)):
                return None
        plan, quota = agreed
        own = [] if tree.parent is None else _parcel(rows, plan, quota, site.rng)
        gathered: list[Any] = []
        with site.phase("samples"):
            await tree.reduce((own, 0), _join, conclude=gathered.extend)  # only the root keeps them
            if tree.is_new:
                return None
        result = None
        if tree.parent is None:
            parcels, spent = gathered
            cargo = await self._learn(site, _pooled(rows, parcels, plan, site.rng))
            result = self._fitted(cargo, (plan.allowance - spent) / max(1, site.n_sites - 1))
        with site.phase("dictionary"):
            return await tree.reduce(None, lambda _: result)

    async def _plan(self, site: Site, tree: Tree, rows: Rows) -> tuple[Allotment, float] | None:
        """What all sites agree to send, and the bytes that this one may use."""
        some, dim = rows.sample(site.rng, TRIAL), rows.shape[1]
        scale = len(rows) / max(1, len(some))
        own = np.array([scale * self._allowed(some), len(rows) * dim, len(site.neighbors)])
        if (totals := await _total(tree, own, sum)) is None:
            return None
        step = _step(*totals[:2])
        size = scale * len(pack(some / step))
        own = np.array([[size, len(rows) * dim], [0, 0]])
        if (carried := await _total(tree, own, _add_hops)) is None:
            return None
        cost, numbers = carried[1]
        overhead = _overhead(site.n_sites, int(totals[2]))
        allowance = (self.budget or math.inf) - overhead.on_wire(site.prior.header_bytes)
        for_rows = max(0, allowance - self._reserve(site.n_sites, dim))
        if cost and not for_rows:
            site.warn("algorithm.budget left no bytes for samples, and may have been overspent")
        if for_rows < cost:
            return Allotment(for_rows / cost, step, allowance), size * for_rows / cost
        # Halving the step costs at most a bit a number.
        bits = min(math.log2(FINEST), 8 * (for_rows - cost) / max(1, numbers))
        quota = size + (for_rows - cost) * len(rows) * dim / numbers if len(rows) and numbers else 0
        return Allotment(1, step / 2**bits, allowance), quota

    def _allowed(self, rows: np.ndarray) -> float:
        """The squared error that rounding may add to these rows.

        An offset holds most of their energy and takes no learning, so it is not counted.
        """
        known = ~np.isnan(rows)
        rows = np.where(known, rows, np.nansum(rows, axis=0) / known.sum(axis=0).clip(1))
        energy, offset = np.vdot(rows, rows), np.sum((rows @ unit(rows.sum(axis=0))) ** 2)
        if 2 * offset > energy:
            energy = max(energy - offset, 1e-12 * energy)
        return float(self.noise * energy)

    def _least_reserve(self, sites: int, dim: int) -> float:
        return (sites - 1) * (self.model.size * (dim / 2 + 1) + 2 * SCALES.size)

    def _reserve(self, sites: int, dim: int) -> float:
        """Bytes to send the model back with: 4 bits a number, or 8 if bytes are plentiful."""
        least = self._least_reserve(sites, dim)
        return min(max(least, (self.budget or math.inf) / 10), 2 * least)

    async def _learn(self, site: Site, rows: Rows) -> Cargo:
        cargo = self.first_cargo(site, rows)
        for number in range(LEAST_STOPS):
            cargo = await self.visit(site, rows, cargo, number, LEAST_STOPS)
        return cargo

    def _fitted(self, cargo: Cargo, size: float) -> bytes:
        """Encoded, as much more coarsely than `rounding` asks as it takes to fit in `size`."""
        cargo = cargo._replace(error=max(cargo.error, 1e-6 * cargo.usage.sum()) or 1.0)
        for doublings in range(64):
            if len(data := encoded(cargo, self.rounding * 2**doublings)) <= size:
                break
        return data

    def check(self, topology: Topology, task: Representation) -> list[str]:
        warnings = super().check(topology, task)
        least = _overhead(topology.sites, topology.links).payload_bytes
        least += round(self._least_reserve(topology.sites, task.dim))
        if self.budget and self.budget < least:
            raise InputError(
                f"{self.budget:,.0f} bytes leave none for samples: finding the way and sending "
                f"the model back take at least {least:,}",
                "budget",
            )
        return warnings

    def costs(
        self, topology: Topology, task: Representation, finer: float = 1
    ) -> tuple[float, float]:
        """Estimated payload bytes: of all but the samples, and of sending every one of those."""
        hosted, some = task.setting.hosted, trial_rows(task, TRIAL)
        step = _step(self._allowed(some), some.size) / finer
        hops = nx.shortest_path_length(topology.graph, topology.ids[0])
        carried = sum(hops[topology.ids[index]] * len(task.data.rows(index)) for index in hosted)
        fixed = _overhead(topology.sites, topology.links).payload_bytes
        each = len(pack(some / step)) / max(1, len(some))
        return fixed + self._least_reserve(topology.sites, task.dim), carried * each

    def traffic(self, topology: Topology, task: Representation) -> Traffic:
        messages = _overhead(topology.sites, topology.links).messages
        size = min(sum(self.costs(topology, task, FINEST)), self.budget or math.inf)
        return Traffic(messages, round(size), exact=False)

    def memory(self, topology: Topology, task: Representation) -> float:
        numbers = min(task.training_samples * task.dim, 16 * (self.budget or math.inf))
        return super().memory(topology, task) + 8 * (4 * numbers + OWN_ROWS * task.dim)

    def baseline(self, name: str, task: Representation) -> Learner:
        keys = Visiting.model_fields.keys() - {"kind", "iterations", "compression"}
        return Relay(**{key: getattr(self, key) for key in keys}).baseline(name, task)


def cheapest(model: Model, topology: Topology, task: Representation) -> list[str]:
    """Which is cheaper: the relay, or as many samples as its bytes would ship."""
    if not topology.links:
        return []
    relay = Relay(model=model).traffic(topology, task).payload_bytes
    (fixed, for_all), held = Ship(model=model).costs(topology, task), task.training_samples
    shipped = round(held * max(0, relay - fixed) / max(1, for_all))
    enough = shipped >= min(held, ENOUGH * model.size)
    share = f"{shipped:,} of the {held:,} samples, or {shipped // model.size:,} for each atom"
    return [
        f"Cheapest for this data is {'ship_samples' if enough else 'relay_ksvd'}: the relay's "
        f"payload of about {relay / 1000:,.0f} kB would ship "
        f"{f'all {held:,} samples' if shipped >= held else share}."
    ]


def _overhead(sites: int, links: int) -> Traffic:
    """All but the rows and the model: the tree, and four times up and down it with probes."""
    return Tree.set_up(links) + ((sites - 1) * Traffic(12, 130)).acknowledged()


async def _total(tree: Tree, own: np.ndarray, add: Callable[[list], Any]) -> np.ndarray | None:
    """Of sizes and counts. What can't be one is left out, and a site's own replaces the total."""

    def is_size(x: np.ndarray) -> bool:
        return bool(((x >= 0) & (x < np.inf)).all())

    total = await tree.reduce(own, lambda parts: add([own, *filter(is_size, parts[1:])]))
    return total if total is None or is_size(total) else own


def _step(allowed: float, numbers: float) -> float:
    """Rounding to it adds about this squared error to so many numbers."""
    return math.sqrt(12 * allowed / max(1, numbers)) or 1.0


def _add_hops(parts: list[np.ndarray]) -> np.ndarray:
    """Sums over a subtree, and beneath them the same counted at each hop to its top."""
    total = np.sum(parts, axis=0)
    total[1] += total[0] - parts[0][0]
    return total


def _join(parts: list[tuple[list[bytes], int]]) -> tuple[list[bytes], int]:
    """A subtree's parcels, and the bytes that bringing them to its top has taken."""
    brought = sum(spent + sum(map(len, parcels)) for parcels, spent in parts[1:])
    return [parcel for parcels, _ in parts for parcel in parcels], brought


def _parcel(rows: Rows, plan: Allotment, quota: float, rng: np.random.Generator) -> list[bytes]:
    """The site's share, or as much of it as fits in its quota; nothing if no row does."""
    chosen = rows.sample(rng, int(plan.share * len(rows) + rng.random())) / plan.step
    dim = rows.shape[1]
    while len(chosen):
        if len(parcel := pack(chosen)) <= quota:
            return [
                Encoded(
                    parcel,
                    read=lambda data: plan.step * unpack(data, dim),
                    write=lambda lie: pack(np.nan_to_num(lie / plan.step).clip(-(2**60), 2**60)),
                )
            ]
        chosen = chosen[: int(len(chosen) * quota / len(parcel))]
    return []


def _pooled(own: Rows, parcels: list[bytes], plan: Allotment, rng: np.random.Generator) -> Rows:
    """The collector takes more of its own rows than others sent, and scales them to its share."""
    kept = own.sample(rng, max(OWN_ROWS, int(plan.share * len(own))))
    kept *= math.sqrt(plan.share * len(own) / max(1, len(kept))) if parcels else 1
    return Rows.of(np.vstack([kept, *(plan.step * unpack(it, own.shape[1]) for it in parcels)]))
