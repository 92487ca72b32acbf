"""What a site may assume of a channel that it shares."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from netsim.base.units import SECOND
from netsim.graphs.topology import SiteId, Topology
from netsim.network.prior import Prior

LIGHT_LOAD = 0.1  # the share of time on the air at which four unsensed frames in five get through
SILENT_FRAMES = 8  # the most of a message for which a timeout allows


def rivals(topology: Topology) -> np.ndarray:
    """How many sites may be taking turns with each, itself included."""
    hops = topology.first.matrix(np.ones(topology.first.links))
    return np.maximum(2, np.diff((hops @ hops + hops).indptr))


class RadioPrior(Prior):
    """A delay is what a message takes if every site within two hops sends one like it.

    Protocols set their pace and their timeouts by it. The time on an idle channel would have them
    send again what is only waiting its turn, and so jam the channel for good.
    """

    def round_trip(self, site: SiteId, peer: SiteId, size: int) -> float:
        """A long message is no silence: both ends can tell that it is still going out."""
        radio = self._specs.links.radio
        assert radio
        return super().round_trip(site, peer, min(size, SILENT_FRAMES * radio.room))

    def _delays(self, size: int, links: int | slice = slice(None)) -> Any:
        radio = self._specs.links.radio
        assert radio
        frames = size / radio.room
        airtime = radio.airtime(radio.header_bytes) + frames * radio.airtime(radio.frame_bytes)
        load = LIGHT_LOAD if radio.access == "aloha" else 1
        shared = radio.turns(size) * self._rivals[links] / load
        # An answer also waits while its sender rests from a frame to each of its neighbours.
        resting = airtime * (1 / radio.duty_cycle - 1) * self._degrees[links]
        return super()._delays(size, links) + (radio.stagger or 0) + (shared + resting) / SECOND

    @cached_property
    def _rivals(self) -> np.ndarray:
        return self._by_link(rivals(self._topology))

    @cached_property
    def _degrees(self) -> np.ndarray:
        return self._by_link(np.maximum(1, self._topology.first.degree))

    def _by_link(self, by_site: np.ndarray) -> np.ndarray:
        return by_site[self._topology.sender]
