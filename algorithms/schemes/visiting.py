"""What relay and ship share: a model that rows visit in turn, and that travels in few bytes."""

from __future__ import annotations

import math
import struct
from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from algorithms.coding.atoms import unit
from algorithms.coding.packing import pack, unpack
from algorithms.common.learner import State
from algorithms.common.needs import FOR_A_TREE, Need
from algorithms.data.rows import Rows
from algorithms.models.batches import BLOCK
from algorithms.models.visit import Cargo, Visit, from_rows
from algorithms.schemes.scheme import Scheme
from algorithms.tasks.representation import Representation
from netsim import Count, InputError, Site, Topology
from netsim.protocols import Encoded

LEAST_BATCHES = 8  # in a visit; fewer to a site without a whole batch, which they would overfit
SCALES = struct.Struct("<dd")


def encoded(cargo: Cargo, rounding: float) -> bytes:
    """Rounded so that the error rises by about this share. Much used directions get more bits."""
    (size, dim), peak = cargo.directions.shape, float(cargo.usage.max()) or 1.0
    usage = np.maximum(cargo.usage[:size] / peak, 2 ** (-255 / 8))
    steps = np.sqrt(12 * rounding * cargo.error / peak / (size * dim) / usage)
    steps = steps.clip(1e-4, 0.6 / math.sqrt(dim))  # no direction is rounded to nothing
    if len(cargo.usage) > size:  # the model reads its usage, and needs more digits
        levels = (cargo.usage / peak).astype("<f4")
    else:
        levels = np.rint(-8 * np.log2(usage)).astype(np.uint8)
    sums = SCALES.pack(peak, cargo.error) + levels.tobytes()

    def write(directions: np.ndarray) -> bytes:
        return sums + pack(directions / steps[:, None])

    return Encoded(
        write(cargo.directions),
        read=lambda data: unit(unpack(data[len(sums) :], dim)),
        write=lambda directions: write(unit(np.nan_to_num(directions))),
    )


class Visiting(Scheme):
    """A scheme whose model is improved by one set of samples after another."""

    batched: ClassVar[bool] = True
    compresses: ClassVar[bool] = True

    batches: Count = Field(800, description="Steps in the whole run, each on a batch of samples.")
    remembered: int = Field(
        10,
        ge=5,
        description="How many visits' usage holds the model steady, by the end of a run. "
        "More suits long runs over many sites, but slows the escape from a poor start.",
    )
    rounding: float = Field(
        0.004, gt=0, le=1, description="The share by which rounding the result may raise its error."
    )

    def needs(self) -> set[Need]:
        return {*FOR_A_TREE}

    def ends_alike(self) -> bool:
        return True

    def first_cargo(self, site: Site, rows: Rows) -> Cargo:
        """The directions of `init`; or else samples, if the model allows, or its own start."""
        model, first = self.model, self.initial_dictionary(site, rows.shape[1])
        drawn, usage = rows.sample(site.rng, model.size), np.zeros(model.size + model.tallies)
        if not self.init:
            return Cargo(from_rows(model, drawn, first), usage, 0.0)
        if not model.tallies:  # counted as used, or the first site would bend them all to itself
            usage += np.nansum(drawn**2) * len(rows) / max(1, len(drawn)) / model.size
        return Cargo(first, usage, 0.0)

    async def visit(self, site: Site, rows: Rows, cargo: Cargo, number: int, visits: int) -> Cargo:
        """The cargo after these rows, as one of so many `visits`."""
        progress = number / max(1, visits - 1)
        visit = Visit(self.model, cargo, progress, self.remembered, renew=not self.init)
        least = LEAST_BATCHES * min(1, len(rows) / self.model.batch)
        count = math.ceil(max(least, self.batches / visits))
        for flops in visit.steps(rows, count, site.rng):
            await site.compute(flops)
        return visit.result

    def receive(self, site: Site, state: State, data: bytes) -> Cargo:
        """Take up a cargo. If it has lost directions, the site's last ones stand in for them."""
        model, (peak, error) = self.model, SCALES.unpack_from(data)
        kind = "<f4" if model.tallies else np.uint8
        levels = np.frombuffer(data, kind, model.size + model.tallies, SCALES.size)
        state.usage = peak * (levels.astype(float) if model.tallies else 2.0 ** (levels / -8))
        directions = unpack(data[SCALES.size + levels.nbytes :], state.dictionary.shape[1])
        if not directions.any(axis=1).all():
            site.warn("a model arrived with directions of length zero, so a site is faulty or lies")
        state.dictionary = model.settled(directions, state.dictionary)
        return Cargo(state.dictionary, state.usage, error)

    def check(self, topology: Topology, task: Any) -> list[str]:
        size, rows = self.model.size, task.training_samples
        from_samples = self.model.interchangeable and not self.init
        if from_samples and rows < 2 * size and len(task.setting.hosted) == topology.sites:
            raise InputError(
                f"{rows:,} training rows are too few for {size:,} atoms, which would be copies of "
                f"them; bring more rows, or learn at most {rows // 2:,}"
            )
        unused = f"{self.kind} rounds what it sends by itself, so algorithm.compression is not used"
        return super().check(topology, task) + [unused] * bool(self.compression)

    def memory(self, topology: Topology, task: Any) -> float:
        dictionaries = (4 * topology.sites + 8) * self.model.size * task.dim
        return 8 * (dictionaries + 3 * max(BLOCK, self.model.batch * task.dim) + self.model.size**2)


def trial_rows(task: Representation, count: int) -> np.ndarray:
    """Up to so many of all sites' samples, from which to estimate traffic."""
    rows = Rows.joined([task.data.rows(index) for index in task.setting.hosted])
    return np.nan_to_num(rows.sample(np.random.default_rng(0), count))
