"""Atoms taken from the data: all of them at the start, and later those that are of little use."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
from pydantic import Field

from algorithms.coding import POWER_STEPS
from algorithms.coding.atoms import needless, quick_unit, unit
from algorithms.common.learner import Learner, State
from algorithms.models.sums import Parameters
from algorithms.models.visit import EARLY
from netsim import InputError, Site, Topology
from netsim.protocols import Encoded, Traffic

OCCASIONS = 12  # of renewal, at most
AT_ONCE = 10  # one atom in so many is renewed on one occasion, at most
LAST = 2**31  # in a round's step, later than any that a method uses within an iteration
Merge = Callable[[list[bytes]], bytes]


class Offers:
    """Messages with a site's best-ranked rows, and how much it uses each atom.

    Merging takes the best rows and the largest usages. Order and repeats make no difference, so
    sites that have all heard from each other, by whatever paths, hold the same bytes.
    """

    def __init__(self, rows: int, dim: int, atoms: int = 0) -> None:
        self._rows = rows
        row = [("rank", "<f8"), ("origin", "<f4"), ("values", "<f2", (dim,))]
        self.layout = np.dtype([("rows", row, (rows,)), ("usage", "<f4", (atoms,))])

    def pack(self, ranks: np.ndarray, origins: np.ndarray, rows: np.ndarray, usage: Any) -> bytes:
        """Only the best row of each origin is offered, and no zero row."""
        names, best = origins.astype("f4").tolist(), dict[float, int]()
        order = (-ranks).argsort()
        for place in order[rows[order].any(axis=1)].tolist():
            best.setdefault(names[place], place)
            if len(best) == self._rows:
                break
        offer, places = np.zeros((), self.layout), np.fromiter(best.values(), int)
        taken = offer["rows"][: len(places)]
        for name, column in (("rank", ranks), ("origin", origins), ("values", rows)):
            taken[name] = column[places]
        offer["usage"] = usage
        message = offer.tobytes()
        return Encoded(message, self._rows_in, partial(self._with_rows, message))

    def _rows_in(self, message: bytes) -> np.ndarray:
        return np.frombuffer(message, self.layout)["rows"]["values"][0].astype(float)

    def _with_rows(self, message: bytes, rows: np.ndarray) -> bytes:
        offer = np.frombuffer(message, self.layout).copy()
        offer["rows"]["values"] = unit(np.nan_to_num(rows))
        return offer.tobytes()

    def merge(self, messages: list[bytes]) -> bytes:
        if len(messages) == 1:
            return messages[0]
        offers = np.frombuffer(b"".join(messages), self.layout)
        rows, usage = offers["rows"].ravel(), offers["usage"].max(axis=0)
        return self.pack(rows["rank"], rows["origin"], rows["values"], usage)

    def unpack(self, message: bytes) -> tuple[np.ndarray, np.ndarray]:
        """The rows, best first and at unit length, and the usages."""
        rows, usage = self._rows_in(message), np.frombuffer(message, self.layout)["usage"][0]
        return quick_unit(rows[rows.any(axis=1)]), usage


class Sampling(Learner):
    """A learner that can start from samples."""

    from_samples: bool = Field(
        False,
        description="Start from samples drawn across the network. Every site sees those.",
    )

    async def begin(self, site: Site, link: Any, state: State) -> None:
        if self.from_samples and not state.done:
            await self.draw_atoms(site, link, state)

    async def draw_atoms(self, site: Site, link: Any, state: State) -> None:
        """The samples with the highest random ranks are a fair draw from all of them."""
        samples = unit(np.nan_to_num(await self.samples_seen(site, 0)))
        dim = self.sample_length(site)
        origins = samples @ np.cos(np.arange(dim))  # equal only for copies of one sample
        offers = Offers(self.model.size, dim)
        own = offers.pack(site.rng.random(len(samples)), origins, samples, usage=0)
        with site.phase("from_samples"):
            drawn, _ = offers.unpack(await self.pool(site, link, own, offers.merge, 0))
        random = self.initial_dictionary(site, dim)
        atoms = self.model.settled(np.vstack([drawn, random[len(drawn) :]]), random)
        vars(state).update({"dictionary": atoms} | self.start(site, atoms))

    async def samples_seen(self, site: Site, done: int) -> np.ndarray:
        """Those that the site can offer after so many iterations."""
        return site.data

    async def pool(self, site: Site, link: Any, own: bytes, merge: Merge, done: int) -> bytes:
        """All sites' offers, merged. Each round takes them one hop further."""
        for hop in range(site.prior.diameter):
            heard = await link.exchange(own, step=(done - 1, LAST, hop))
            own = merge([own, *heard.values()])
        return own

    def pooled_sizes(self, dim: int) -> list[int]:
        """The bytes of an offer, for each time that a run pools them."""
        return [Offers(self.model.size, dim).layout.itemsize] * self.from_samples

    def pooling_traffic(self, topology: Topology, dim: int) -> Traffic:
        """Of all that pooling."""
        sizes = self.pooled_sizes(dim)
        if not sizes:
            return Traffic(0, 0)
        once = Traffic.of_rounds(topology, topology.diameter, 0)
        return Traffic(len(sizes) * once.messages, sum(sizes) * once.messages, once.exact)

    def check(self, topology: Topology, task: Any) -> list[str]:
        if self.from_samples and self.init:
            raise InputError("`init` gives the first atoms already; keep one", "from_samples")
        return super().check(topology, task)


class Renewing(Sampling):
    """A learner that can also move its least needed atoms to where others are overworked."""

    renew: bool = Field(
        False, description="Early in the run, replace atoms that are little used or twins."
    )

    async def between(self, site: Site, link: Any, state: State) -> None:
        if state.done in self.occasions():
            await self.renew_atoms(site, link, state)

    async def renew_atoms(self, site: Site, link: Any, state: State) -> None:
        own, offers = await self._offer(site, state), self._offers(state.dictionary.shape[1])
        with site.phase("renewal"):
            rows, usage = offers.unpack(await self.pool(site, link, own, offers.merge, state.done))
        rows = self.model.project(rows)
        spare = needless(quick_unit(state.dictionary), np.exp(usage.astype(float)))
        for k, row in zip(spare, rows[rows.any(axis=1)], strict=False):
            self.replace(state, k, row)

    async def _offer(self, site: Site, state: State) -> bytes:
        atoms = quick_unit(state.dictionary)
        codes = self.model.encode(await self.samples_seen(site, state.done), Parameters(atoms))
        await site.compute(codes.flops + 4 * POWER_STEPS * codes.width * codes.residual.size)
        (gains, helpers), offers = codes.helpers(), self._offers(atoms.shape[1])
        with np.errstate(divide="ignore"):  # a logarithm fits in single precision at any scale
            return offers.pack(gains, np.arange(len(atoms)), helpers, np.log(codes.pull()[1]))

    def replace(self, state: State, k: int, atom: np.ndarray) -> None:
        """Put `atom` in place k. A method also forgets what it knew of the one that was there."""
        state.dictionary[k] = atom

    def occasions(self) -> range:
        """The numbers of iterations after which atoms are renewed."""
        last = int(EARLY * self.iterations) if self.renew else 0
        return range(last, 0, -max(1, math.ceil(last / OCCASIONS)))

    def pooled_sizes(self, dim: int) -> list[int]:
        renewals = [self._offers(dim).layout.itemsize] * len(self.occasions())
        return super().pooled_sizes(dim) + renewals * self.model.interchangeable

    def _offers(self, dim: int) -> Offers:
        return _offers(self.model.size // AT_ONCE or 1, dim, self.model.size)


_offers = cache(Offers)
