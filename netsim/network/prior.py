"""Facts about the whole network that a site may assume. The result lists those that were used."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np

from netsim.base.units import SECOND
from netsim.graphs.topology import SiteId, Topology
from netsim.network.link_specs import LinkSpecs


class Prior:
    """`site.prior`: facts about the whole network, for free. The result lists those used."""

    def __init__(self, topology: Topology, specs: LinkSpecs) -> None:
        self._topology = topology
        self._specs = specs
        self.used: set[str] = set()
        self._longest: dict[int, float] = {}

    @property
    def diameter(self) -> int:
        """The most hops between two sites without faults, or on a large graph a bound above."""
        self.used.add("diameter")
        return self._topology.diameter

    @property
    def spectrum(self) -> tuple[float, float]:
        """A lower and an upper bound on the eigenvalues of the weight matrix, apart from its 1."""
        self.used.add("spectral bounds")
        return self._topology.mixing.lowest, self._topology.mixing.highest

    @property
    def header_bytes(self) -> int:
        """The most that any link adds to a message."""
        self.used.add("header size")
        return int(self._specs.header.max(initial=0))

    def delay(self, sender: SiteId, receiver: SiteId, size: int = 0) -> float:
        """The nominal time, in seconds, that `size` bytes take over an idle link."""
        empty, per_byte = self._line(self._topology.link(sender, receiver))
        return empty + size * per_byte

    def round_trip(self, site: SiteId, peer: SiteId, size: int) -> float:
        """The nominal seconds of silence before an answer, if `size` bytes may go each way."""
        return self.delay(site, peer, size) + self.delay(peer, site, size)

    def longest_delay(self, size: int = 0) -> float:
        """The most that `delay` is on any link."""
        if size not in self._longest:  # every site asks, and it takes a pass over all links
            self._longest[size] = float(self._delays(size).max(initial=0))
        return self._longest[size]

    def first_to_bring(self, site: SiteId, size: int) -> SiteId | None:
        """At a real site: the neighbour that site 0's flood would come from first, if emulated."""
        return None

    def _line(self, link: int) -> tuple[float, float]:
        """A link's delay for an empty message, and what each byte adds."""
        return self._lines[0][link], self._lines[1][link]

    @cached_property
    def _lines(self) -> tuple[Any, Any]:
        empty = self._delays(0)
        return empty.data, (self._delays(1) - empty).data

    def _delays(self, size: int, links: int | slice = slice(None)) -> Any:
        specs, topology = self._specs, self._topology
        rates = specs.uplink[topology.sender[links]], specs.downlink[topology.receiver[links]]
        return self._over(specs, links, rates, size)

    def _over(self, specs: LinkSpecs, links: int | slice, rates: Iterable[Any], size: int) -> Any:
        self.used.add("nominal link delays")
        shared = sum(8 * SECOND / np.where(rate, rate, np.inf) for rate in rates)
        per_byte = specs.per_byte[links] + shared
        return (specs.nominal[links] + (size + specs.header[links]) * per_byte) / SECOND
