"""The state of every link, and the way from Python to the link function."""

from __future__ import annotations

import math
import struct
from collections import defaultdict
from collections.abc import Callable, Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from netsim.base.units import SECOND, nanoseconds
from netsim.graphs.topology import Topology
from netsim.network.link_specs import LinkSpecs
from netsim.network.links import Packet

# What became of a message on one link: its arrival, or when it would have arrived; the cause, if
# it was dropped; and the arrival of a duplicate, or -1. A user's model gives its verdict
# beforehand, as the delay in `arrival`, and `refused`.
CROSSING = np.dtype([("arrival", "i8"), ("cause", "i8"), ("echo", "i8"), ("refused", "?")], True)
_FIRST_CROSSING = struct.Struct("3q?").unpack_from
Crossing = tuple[int, int, int, bool]


class WireArrays(NamedTuple):
    """What the link function reads, from `LinkSpecs`, and what it keeps. Most are by link."""

    laws: np.ndarray
    profile: np.ndarray
    key: np.ndarray
    low: np.ndarray
    nominal: np.ndarray
    samples: np.ndarray
    uplink: np.ndarray  # by site, or 0
    number: np.ndarray  # of the next message
    free_at: np.ndarray
    uplink_free_at: np.ndarray  # by site
    last_arrival: np.ndarray
    departures: np.ndarray  # the latest few, as a ring whose length is a power of two
    departed: np.ndarray  # how many have gone into that ring
    crowded: np.ndarray  # one flag: a ring is full of messages that have yet to leave
    burst: np.ndarray  # see `fate.in_burst`
    crossings: np.ndarray  # of the latest send, by its links


class Wires:
    """All the state of a link belongs to its sending end."""

    def __init__(self, topology: Topology, specs: LinkSpecs) -> None:
        self.specs = specs
        self._topology = topology
        self._modelled = specs.uses("modelled")
        self._notes: dict[int, dict[str, Any]] = defaultdict(dict)  # of a user's model, by link
        links = topology.links
        self.number = np.zeros(links, np.int64)
        self.arrays = WireArrays(
            laws=specs.laws,
            profile=specs.profile.astype(np.uint32),
            key=specs.key,
            low=specs.low,
            nominal=specs.nominal,
            samples=specs.samples,
            uplink=specs.uplink,
            number=self.number,
            free_at=np.zeros(links, np.int64),
            uplink_free_at=np.zeros(topology.sites, np.int64),
            last_arrival=np.zeros(links, np.int64),
            departures=np.zeros((links, 2 * specs.uses("queue")), np.int64),
            departed=np.zeros(links, np.int64),
            crowded=np.zeros(1, bool),
            burst=np.full(links, -1),
            crossings=np.zeros(topology.degree.max(), CROSSING),
        )
        # Every message goes by these, which are quicker to read than arrays.
        self._crowded, self._crossings = self.arrays.crowded.data, self.arrays.crossings.data
        self._cross: Callable[..., None] | None = None

    def constant_delays(self) -> list[int] | None:
        """Each link's delay, if nothing else can happen to a message on any of them."""
        specs = self.specs
        varied = specs.uses("span", "loss", "per_byte", "law", "to_good", "duplicate", "reorder")
        return None if varied or self._modelled or specs.uplink.any() else specs.low.tolist()

    def cross(self, site: int, links: Sequence[int], size: int, now: int) -> list[Crossing]:
        """Send a message on some of a site's links, which are in rising order."""
        first, count = links[0], len(links)
        if count == 1 or self._modelled or links[-1] - first >= count:
            return [self.cross_one(site, link, size, now) for link in links]
        if self._crowded[0]:
            self.widen()
        (self._cross or self._compile())(self.arrays, site, first, first + count, size, now)
        return self.arrays.crossings[:count].tolist()

    def cross_one(self, site: int, link: int, size: int, now: int) -> Crossing:
        if self._crowded[0]:
            self.widen()
        if self._modelled:
            self._ask_model(link, size, now)
        (self._cross or self._compile())(self.arrays, site, link, link + 1, size, now)
        return _FIRST_CROSSING(self._crossings)

    def widen(self) -> None:
        """Double the rings of departures, which grow only as long as the longest real queue."""
        rings, arrays = self._rings(slice(None)), self.arrays
        self.arrays = arrays._replace(departures=np.hstack([np.zeros_like(rings), rings]))
        arrays.departed[:] = arrays.crowded[0] = 0

    def take_over(self, fewer: Wires) -> None:
        """Go on from the state of those, whose links are the first of these."""
        width = fewer.arrays.departures.shape[1]
        self.arrays = self.arrays._replace(departures=np.zeros((len(self.number), width), np.int64))
        for name in WireArrays._fields[WireArrays._fields.index("number") : -1]:
            if (old := getattr(fewer.arrays, name)).any():
                getattr(self.arrays, name)[: len(old)] = old
        self._notes = fewer._notes

    def save(self, site: int) -> Any:
        """The state of a site's links, for a checkpoint."""
        links, arrays = range(*self._topology.starts[site : site + 2]), self.arrays
        columns = [a[links] for a in (arrays.number, arrays.free_at, arrays.last_arrival)]
        notes = {link: self._notes[link] for link in links if link in self._notes}
        return columns, arrays.uplink_free_at[site], self._rings(links), notes

    def restore(self, site: int, saved: Any) -> None:
        columns, uplink_free_at, rings, notes = saved
        while self.arrays.departures.shape[1] < rings.shape[1]:
            self.widen()
        links, arrays = range(*self._topology.starts[site : site + 2]), self.arrays
        arrays.number[links], arrays.free_at[links], arrays.last_arrival[links] = columns
        arrays.uplink_free_at[site] = uplink_free_at
        spare = arrays.departures.shape[1] - rings.shape[1]
        arrays.departures[links], arrays.departed[links] = np.pad(rings, ((0, 0), (spare, 0))), 0
        self._notes.update(notes)

    def _rings(self, links: range | slice) -> np.ndarray:
        """Their latest departures, earliest first."""
        return np.sort(self.arrays.departures[links], axis=1)

    def _compile(self) -> Callable[..., None]:
        # Compiled, so slow to import, and plain links don't need it.
        from netsim.base.compiling import unchecked
        from netsim.network.crossing import cross_from_python

        self._cross = unchecked(cross_from_python, self.arrays, 0, 0, 0, 0, 0)
        return self._cross

    def _ask_model(self, link: int, size: int, now: int) -> None:
        specs, topology, arrays = self.specs, self._topology, self.arrays
        settings = specs.profiles[specs.profile[link]]
        if not settings.model or (
            settings.queue and (arrays.departures[link] > now).sum() >= settings.queue
        ):
            return
        ends = topology.ids[topology.sender[link]], topology.ids[topology.receiver[link]]
        number, key, size = (
            self.number.item(link),
            specs.key.item(link),
            size + settings.header_bytes,
        )
        packet = Packet(*ends, number, size, now / SECOND, self._notes[link], key)
        delay: Any = settings.model.transit(packet)
        if delay is None:
            arrays.crossings[0] = specs.nominal[link], 0, 0, True
        elif isinstance(delay, bool) or not (
            isinstance(delay, Real) and 0 <= float(delay) < math.inf
        ):
            raise ValueError(
                f"the link model {settings.model.kind} gave a delay of {delay!r}; "
                "return seconds, or None to drop the packet"
            )
        else:
            arrays.crossings[0] = nanoseconds(float(delay)), 0, 0, False
